"""Slice, Metropolis and enumeration updates of many nodes at once.

`evaluate` puts each node's log full conditional in `densities`. The nodes go in batches of `batch`: all of
them if they are conditionally independent, and otherwise one, which then has `densities[0]`. A density that is
NaN counts as zero. `tally` holds (adapting, calls, evaluations).

The code of `evaluate` takes it for granted that a discrete node is between `least` and `most`, so a proposal
outside them is refused here, and never stored.
"""

import math
from typing import NamedTuple

from bugspy import variates
from bugspy.jit import Code, Floats, Ints, Rng, advance, bare_subroutine, invoke, kernel, subroutine

ADAPTING, STEPS, EVALUATIONS, TALLY_SIZE = range(4)
SLICE, METROPOLIS, RESCUE = range(3)
SCRATCH_ROWS = 7

_MOST_STEPS = 32
_MOST_ROUNDS = 250
# A slice six times the mean jump wide needs no stepping out, except now and then to cross into a tail.
_WIDTH_IN_JUMPS = 6.0
_STEP_OUT_SHARE = 0.2
_BEST_ACCEPTANCE = 0.44  # in one dimension (Gelman, Roberts and Gilks 1996)
_SEARCH_GROWTH = 1.1
_DONE = -1.0
_DEGREES, _PROPOSALS, _SLICE_SHARE = 5.0, 3, 0.08  # of the independence update


class _Batch(NamedTuple):
    """Nodes that move at the same time. `densities` are up to date when a move begins."""

    evaluate: Code
    size: int
    cells: Ints
    scales: Floats
    densities: Floats
    discrete: int
    least: float
    most: float
    scratch: Floats


@subroutine
def _gain(tally: Floats) -> float:
    """The weight of this step in the adaptation."""
    tally[STEPS] += 1
    return tally[ADAPTING] * max(1 / (tally[STEPS] + 1), 0.005)


@subroutine
def _row(batch: _Batch, number: int) -> Floats:
    return advance(batch.scratch, number * batch.size)


@subroutine
def _whole(batch: _Batch, point: float) -> float:
    return min(max(point // 1, batch.least), batch.most)


@bare_subroutine
def _rescue(memory: Floats, rng: Rng, batch: _Batch) -> int:
    """Move the nodes whose density is zero, as a new value through a cut may leave it, to where it is not.

    Each searches further and further out. The result is the number of evaluations.
    """
    start, reach = _row(batch, 0), 0.5
    for rounds in range(_MOST_ROUNDS + 1):
        lost = False
        for i in range(batch.size):
            if not abs(batch.densities[i]) < math.inf:
                lost = True
                if rounds == 0:
                    start[i] = memory[batch.cells[i]]
                jump = reach * batch.scales[i] * (2 * variates.uniform(rng) - 1) if rounds < _MOST_ROUNDS else 0.0
                point = start[i] + jump
                memory[batch.cells[i]] = _whole(batch, point + 0.5) if batch.discrete else point
        if not lost:
            return rounds
        invoke(batch.evaluate, memory, rng)
        reach *= _SEARCH_GROWTH
    return _MOST_ROUNDS + 1


@bare_subroutine
def _slice(memory: Floats, rng: Rng, batch: _Batch, steps: int, gain: float) -> int:
    """Neal's (2003) stepping out and shrinkage. Each evaluation moves every unfinished node one step on.

    A discrete node is the floor of a continuous one. The result is the number of evaluations.
    """
    size, nodes, widths, densities, discrete = batch.size, batch.cells, batch.scales, batch.densities, batch.discrete
    start, level, left, right = _row(batch, 0), _row(batch, 1), _row(batch, 2), _row(batch, 3)
    to_left, to_right, point = _row(batch, 4), _row(batch, 5), _row(batch, 6)
    for i in range(size):
        start[i] = memory[nodes[i]] + (variates.uniform(rng) if discrete else 0.0)
        level[i] = densities[i] - variates.exponential(rng) if densities[i] < math.inf else -math.inf
        left[i] = start[i] - widths[i] * variates.uniform(rng)
        right[i] = left[i] + widths[i]
        to_left[i] = int(steps * variates.uniform(rng)) if steps > 1 else 0
        to_right[i] = steps - 1 - to_left[i]
    unfinished, rounds = size, 0
    while unfinished:
        rounds += 1
        for i in range(size):
            if to_left[i] != _DONE:
                if to_left[i] > 0 or to_right[i] > 0:
                    point[i] = left[i] if to_left[i] > 0 else right[i]
                else:
                    point[i] = left[i] + (right[i] - left[i]) * variates.uniform(rng)
                memory[nodes[i]] = _whole(batch, point[i]) if discrete else point[i]
        invoke(batch.evaluate, memory, rng)
        for i in range(size):
            inside = level[i] < densities[i] < math.inf and (not discrete or batch.least <= point[i] < batch.most + 1)
            if to_left[i] == _DONE:
                continue
            if to_left[i] > 0:
                left[i] -= widths[i] * inside
                to_left[i] = to_left[i] - 1 if inside else 0
            elif to_right[i] > 0:
                right[i] += widths[i] * inside
                to_right[i] = to_right[i] - 1 if inside else 0
            elif inside or rounds > _MOST_ROUNDS or level[i] == -math.inf:
                if inside:
                    widths[i] += gain * (_WIDTH_IN_JUMPS * abs(point[i] - start[i]) - widths[i])
                else:
                    memory[nodes[i]] = start[i] // 1 if discrete else start[i]
                widths[i] = min(max(widths[i], 4.0 if discrete else 1e-100), 1e100)
                to_left[i] = _DONE
                unfinished -= 1
            elif point[i] < start[i]:
                left[i] = point[i]
            else:
                right[i] = point[i]
    return rounds


@bare_subroutine
def _metropolis(memory: Floats, rng: Rng, batch: _Batch, gain: float) -> int:
    """A normal random walk, whose scale for each node follows a Robbins-Monro recursion in warm-up."""
    size, nodes, steps, densities, discrete = batch.size, batch.cells, batch.scales, batch.densities, batch.discrete
    start, level = _row(batch, 0), _row(batch, 1)
    for i in range(size):
        start[i] = memory[nodes[i]]
        level[i] = densities[i] - variates.exponential(rng) if densities[i] < math.inf else -math.inf
        jump = steps[i] * variates.normal(rng)
        memory[nodes[i]] += math.copysign(1 + abs(jump) // 1, jump) if discrete else jump
        if discrete and not batch.least <= memory[nodes[i]] <= batch.most:
            memory[nodes[i]], level[i] = start[i], math.inf
    invoke(batch.evaluate, memory, rng)
    for i in range(size):
        accepted = level[i] < densities[i] < math.inf
        if not accepted:
            memory[nodes[i]] = start[i]
        if gain > 0:
            steps[i] = max(steps[i] * math.exp(2 * math.sqrt(gain) * (accepted - _BEST_ACCEPTANCE)), 0.7 * discrete)
    return 1


@kernel
def move_locally(
    memory: Floats,
    rng: Rng,
    evaluate: Code,
    method: int,
    count: int,
    batch: int,
    cells: Ints,
    densities: Floats,
    discrete: int,
    least: float,
    most: float,
    scales: Floats,
    tally: Floats,
    scratch: Floats,
) -> None:
    """One update of each node, by the method `SLICE` or `METROPOLIS`. `RESCUE` moves only impossible nodes."""
    gain = _gain(tally)
    steps = _MOST_STEPS if method == SLICE and (gain > 0 or variates.uniform(rng) < _STEP_OUT_SHARE) else 1
    for first in range(0, count, batch):
        own = _Batch(
            evaluate, batch, advance(cells, first), advance(scales, first), densities, discrete, least, most, scratch
        )
        invoke(evaluate, memory, rng)
        tally[EVALUATIONS] += 1 + _rescue(memory, rng, own)
        if method == SLICE:
            tally[EVALUATIONS] += _slice(memory, rng, own, steps, gain)
        elif method == METROPOLIS:
            tally[EVALUATIONS] += _metropolis(memory, rng, own, gain)


@kernel
def enumerate_values(
    memory: Floats,
    rng: Rng,
    evaluate: Code,
    count: int,
    batch: int,
    cells: Ints,
    densities: Floats,
    least: float,
    values: int,
    tally: Floats,
    scratch: Floats,
) -> None:
    """An exact draw from the whole numbers `least` to `least + values - 1`. `scratch` is (batch, values + 1)."""
    tally[STEPS] += 1
    for first in range(0, count, batch):
        nodes = advance(cells, first)
        for i in range(batch):
            scratch[i * (values + 1) + values] = memory[nodes[i]]
        for k in range(values):
            for i in range(batch):
                memory[nodes[i]] = least + k
            invoke(evaluate, memory, rng)
            for i in range(batch):
                scratch[i * (values + 1) + k] = densities[i] if densities[i] < math.inf else -math.inf
        for i in range(batch):
            row = advance(scratch, i * (values + 1))
            highest, total = -math.inf, 0.0
            for k in range(values):
                highest = max(highest, row[k])
            for k in range(values):
                total += 1.0 if row[k] == highest else math.exp(row[k] - highest)
                row[k] = total
            mark, chosen = total * variates.uniform(rng), 0
            while chosen < values - 1 and row[chosen] <= mark:
                chosen += 1
            memory[nodes[i]] = least + chosen if highest > -math.inf else row[values]
        tally[EVALUATIONS] += values


@kernel
def independence(
    memory: Floats,
    rng: Rng,
    evaluate: Code,
    slices: Code,
    count: int,
    cells: Ints,
    density: Floats,
    fit: Floats,
    tally: Floats,
    scratch: Floats,
) -> None:
    """Metropolis-Hastings for all the nodes at once, with proposals from a multivariate t (Tierney 1994).

    `fit` holds its centre and then its lower triangular scale. `slices` runs instead until there is a fit, and
    now and then afterwards, since it can leave a tail that the proposals seldom reach.
    """
    scale, kept, standard = advance(fit, count), scratch, advance(scratch, count)
    if not scale[0] > 0 or variates.uniform(rng) < _SLICE_SHARE:
        invoke(slices, memory, rng)
        return
    tally[STEPS] += 1
    tally[EVALUATIONS] += 1 + _PROPOSALS
    weight = -math.inf  # the log of the target over the proposal, at the point that is kept
    for attempt in range(1 + _PROPOSALS):
        spread = math.sqrt(_DEGREES / (2 * variates.gamma(rng, _DEGREES / 2))) if attempt else 0.0
        squares = 0.0
        for i in range(count):
            centre = fit[i]
            for j in range(i):
                centre += scale[i * count + j] * standard[j]
            if attempt:
                memory[cells[i]] = centre + scale[i * count + i] * spread * variates.normal(rng)
            standard[i] = (memory[cells[i]] - centre) / scale[i * count + i]
            squares += standard[i] ** 2
        invoke(evaluate, memory, rng)
        proposed = density[0] + 0.5 * (_DEGREES + count) * math.log1p(squares / _DEGREES)
        if attempt == 0 or weight - variates.exponential(rng) < proposed < math.inf:
            weight = proposed if proposed < math.inf else -math.inf
            for i in range(count):
                kept[i] = memory[cells[i]]
    for i in range(count):
        memory[cells[i]] = kept[i]
