"""Drawing back the nodes that were summed out, from the results of the forward passes."""

import numba
import numpy as np

from bugspy import variates
from bugspy.jit import Floats, Ints, Rng, advance, kernel, pointer_like, subroutine
from bugspy.plan.elimination import series_terms as series
from bugspy.plan.elimination.series_panels import MOST_SINGLE_TERMS, invert_panels


@subroutine
def _uniform(seed: float, number: int) -> float:
    """SplitMix64 (Steele, Lea and Flood 2014). Calling the chain's generator would take longer than a step."""
    z = np.uint64(seed * 2.0**64) + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ z >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@kernel
def draw_states(
    memory: Floats,
    rng: Rng,
    count: int,
    steps: Ints,
    choices: Ints,
    term_states: Ints,
    values: Floats,
    sums: Floats,
    terms: Floats,
    scratch: Floats,
) -> None:
    """Draw each variable given its separator, whose states are drawn before it. No branch depends on a draw.

    A step is the variable's cell, the places of its first value and first choice, the most terms that a choice
    has before its last, the length of its separator, and for each member of that its step and its size.
    A choice is a node, its first term, its terms before the last, and the place of its first term's state.
    """
    step, states, seed = steps, pointer_like(scratch, numba.int64), variates.uniform(rng)
    for number in range(count):
        row = states[step[5]] if step[4] else 0
        if step[4] > 1:  # the tests spare chains, and nodes with two states, the overhead of a loop
            for k in range(1, step[4]):
                row = row * step[6 + 2 * k] + states[step[5 + 2 * k]]
        choice = advance(choices, 4 * (step[2] + row))
        own = advance(terms, choice[1])
        level = _uniform(seed, number) * sums[choice[0]] - own[0]
        chosen = int((level >= 0) & (choice[2] > 0))
        if step[3] > 1:
            for k in range(1, step[3]):
                level -= own[k]
                chosen += (level >= 0) & (choice[2] > k)
        states[number] = state = term_states[choice[3] + chosen]
        memory[step[0]] = values[step[1] + state]
        step = advance(step, 5 + 2 * step[4])


@kernel
def draw_counts(
    memory: Floats, rng: Rng, count: int, cells: Ints, x: Floats, y: Floats, m: int, k: int, table: Ints
) -> None:
    """Invert the distribution function of each series, whose inputs and outputs are rows of `m` and `k` cells."""
    seed = variates.uniform(rng)
    for site in range(count):
        record, chances = series.open_row(x, m, table)
        n, term = y[series.START], 1.0
        rest = _uniform(seed, site) * y[series.SUM] - term
        # The derivative by the slope is the mean, less the lowest count.
        is_long = record[series.LOW] + y[series.BY_SLOPE] - n > MOST_SINGLE_TERMS
        while rest > 0:
            if is_long or n >= y[series.START] + MOST_SINGLE_TERMS:
                n = invert_panels(record, x, chances, y, n + 1, rest)
                break
            term *= series.ratio_at(record, x, chances, x[series.SHIFT], n)
            if not term > 0:  # only rounding is left
                break
            n += 1
            rest -= term
        memory[cells[site]] = n
        x, y = advance(x, m), advance(y, k)
