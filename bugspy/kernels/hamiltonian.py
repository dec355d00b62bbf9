"""Hamiltonian transitions in whitened coordinates: multinomial NUTS, and trajectories of a jittered length.

A *point* is three padded vectors (whitened position, force, momentum) and then a lane that starts with the log
density.
"""

import math

import numba

from bugspy.jit import Code, Floats, Ints, Rng, advance, invoke, kernel, subroutine
from bugspy.kernels.lanes import WIDTH, blend, get, put, splat, total
from bugspy.kernels.metric import (
    BEND_COUNT,
    CENTRE,
    COUNTS,
    GROUP_COUNT,
    METRIC_FIELDS,
    PADDED,
    POSITION,
    SIZE,
    colour,
    dot,
    whiten,
)
from bugspy.variates import exponential, normal, uniform

# The fields of a layout that follow the metric's. SMOOTH is a flag, and the others are cells.
SMOOTH, LOG_DENSITY, WANT_DENSITY, CONTROLS, POINTS, MARKS, WATCHED, SURVEY, FIELDS = range(
    METRIC_FIELDS, METRIC_FIELDS + 9
)
# The cells at CONTROLS: settings,
STEP = 0
STIFFNESS = 1  # the curvature for which the integrator is exact
LENGTH = 2  # the mean number of steps; 0 for NUTS
DEPTH = 3  # the most doublings of a NUTS trajectory
HALVINGS = 4  # the most halvings of the step, when a trajectory of fixed length fails
AIM = 5  # the acceptance rate that the step adapts to; 0 for no adaptation
AGE = 6  # transitions since that adaptation began
LARGEST_STEP = 7  # of NUTS
CURRENT = 8  # whether the first point is the target's position
KEEP_GRADIENT = 9  # whether the target's gradient must be left up to date
STRIDE = 10  # the steps between a survey's stations; 0 for no survey
WATCH_COUNT = 11
NUTS_SHARE = 12  # the chance of a NUTS transition among those of fixed length
REPEATS = 13  # transitions in one call
# and statistics of the last transition.
DIVERGING, STEPS, ENERGY, ACCEPTANCE, STEP_TAKEN, DENSITY, CONTROL_COUNT = range(14, 21)

POINT_COUNT, MOST_DEPTH, MOST_STATIONS = 4, 10, 16
STEP_JITTER, LENGTH_JITTER = 0.2, 0.3
FAILURE = 4.0  # the energy error at which a trajectory is tried again with half the step
DIVERGENCE = 1000.0


# Numba optimises a callee again inside each caller, so fewer callers of `_integrate` compile sooner.
_part = numba.njit(inline="always")


@subroutine
def _copy(source: Floats, to: Floats, count: int) -> None:
    for i in range(0, count, WIDTH):
        put(to, i, get(source, i))


@subroutine
def _evaluate(memory: Floats, layout: Ints, evaluate: Code, rng: Rng, point: Floats) -> None:
    width = numba.int64(layout[PADDED])
    log_jacobian = colour(memory, layout, point, memory[layout[WANT_DENSITY]])
    invoke(evaluate, memory, rng)
    whiten(memory, layout, point, advance(point, width))
    point[3 * width] = memory[layout[LOG_DENSITY]] + log_jacobian


@subroutine
def _energy(point: Floats, width: int) -> float:
    """Infinite unless the density and the momentum, which has felt every gradient, are finite."""
    momentum = advance(point, 2 * width)
    energy = 0.5 * dot(momentum, momentum, width) - point[3 * width]
    return energy if abs(energy) < math.inf else math.inf


@subroutine
def _integrate(memory: Floats, layout: Ints, evaluate: Code, rng: Rng, point: Floats, step: float, count: int) -> float:
    """Move a point by `count` leapfrog steps, and give its energy.

    The drift is shortened so that the three shears of a step are an exact rotation for a normal target of the
    set stiffness. The energy error then grows only with the departure from that normal, not with its dimension.
    """
    width = numba.int64(layout[PADDED])
    force, momentum = advance(point, width), advance(point, 2 * width)
    drift = splat(step / (1.0 + 0.25 * memory[layout[CONTROLS] + STIFFNESS] * step * step))
    kick = splat(0.5 * step)
    for remaining in range(count, 0, -1):
        for i in range(0, width, WIDTH):
            moved = get(momentum, i) + kick * get(force, i)
            put(momentum, i, moved)
            put(point, i, get(point, i) + drift * moved)
        memory[layout[WANT_DENSITY]] = remaining == 1
        _evaluate(memory, layout, evaluate, rng, point)
        kick = splat(step)
    kick = splat(0.5 * step)
    for i in range(0, width, WIDTH):
        put(momentum, i, get(momentum, i) + kick * get(force, i))
    return _energy(point, width)


@subroutine
def _mark(point: Floats, mark: Floats, width: int) -> None:
    """Keep a point's position and momentum. A tree's two marks interleave, each skipping the place of the force."""
    _copy(point, mark, width)
    _copy(advance(point, 2 * width), advance(mark, 2 * width), width)


@subroutine
def _turned(start: Floats, end: Floats, width: int, direction: float) -> bool:
    """Whether the trajectory between two points has begun to shrink at either end."""
    first = second = splat(0.0)
    for i in range(0, width, WIDTH):
        span = get(end, i) - get(start, i)
        first = first + span * get(start, 2 * width + i)
        second = second + span * get(end, 2 * width + i)
    return direction * total(first) < 0.0 or direction * total(second) < 0.0


@subroutine
def _joint_turned(tree: Floats, end: Floats, width: int, direction: float) -> bool:
    """Whether a marked tree and the next, which stops at `end`, turn together or each with the other's nearest leaf.

    Under a good metric all coordinates share a period, and doubling can step from just short of a half turn to just
    past a whole one. The two extra checks, which Stan also makes, catch that.
    """
    return (
        _turned(tree, end, width, direction)
        or _turned(tree, advance(tree, 4 * width), width, direction)
        or _turned(advance(tree, width), end, width, direction)
    )


@_part
def _nuts(memory: Floats, layout: Ints, evaluate: Code, rng: Rng, step: float, energy: float) -> int:
    """The no-U-turn sampler (Hoffman and Gelman 2014) with multinomial draws (Betancourt 2017)."""
    width = numba.int64(layout[PADDED])
    span = 3 * width + WIDTH
    controls, state = advance(memory, layout[CONTROLS]), advance(memory, layout[POINTS])
    ahead, behind, candidate = advance(state, span), advance(state, 2 * span), advance(state, 3 * span)
    marks = advance(memory, layout[MARKS])  # the first and last leaves of each tree that awaits its other half
    _copy(state, ahead, span)
    _copy(state, behind, span)
    weight, least = 1.0, 0.0  # weights are relative to the least energy error so far
    accepted, steps, stopped = 0.0, 0, False
    for depth in range(int(controls[DEPTH])):
        direction = 1.0 if uniform(rng) < 0.5 else -1.0
        end, other = (ahead, behind) if direction > 0 else (behind, ahead)
        _mark(other, marks, width)
        _mark(end, advance(marks, width), width)
        added, tree, previous = 0.0, marks, _energy(end, width) - energy
        for leaf in range(1 << depth):
            error = _integrate(memory, layout, evaluate, rng, end, direction * step, numba.int64(1)) - energy
            steps += 1
            # A jump's error stays however small the step is, so there only single steps are judged.
            accepted += math.exp(-max(error, 0.0) if layout[SMOOTH] else -2.0 * abs(error - previous))
            previous = error
            if error > DIVERGENCE:
                # Among trajectories of fixed length, those go where this one cannot.
                if layout[SMOOTH] and not controls[LENGTH]:
                    controls[DIVERGING] = 1.0
                stopped = True
                break
            # Far from the typical set, this also picks the leaf that has fallen furthest.
            mass = math.exp(-abs(error - least))
            if error < least:
                weight, added, least, mass = weight * mass, added * mass, error, 1.0
            added += mass
            if uniform(rng) * added <= mass:
                _copy(end, candidate, span)
            if leaf % 2 == 0:
                tree = advance(tree, 4 * width)
                _mark(end, tree, width)
                continue
            stopped, closing = _turned(tree, end, width, direction), leaf >> 1
            while closing % 2 and not stopped:
                tree, closing = advance(tree, -4 * width), closing >> 1
                stopped = _joint_turned(tree, end, width, direction)
            if stopped:
                break
            _mark(end, advance(tree, width), width)
        if stopped:
            break
        if uniform(rng) * weight < added:
            _copy(candidate, state, span)
        weight += added
        if _joint_turned(marks, end, width, direction):
            break
    controls[ACCEPTANCE] = accepted / steps
    return steps


@_part
def _survey(memory: Floats, layout: Ints, evaluate: Code, rng: Rng, step: float, energy: float) -> None:
    """Follow one long trajectory, noting the energy error and the watched cells at each station."""
    span = 3 * numba.int64(layout[PADDED]) + WIDTH
    controls, state = advance(memory, layout[CONTROLS]), advance(memory, layout[POINTS])
    point, notes, count = advance(state, span), advance(memory, layout[SURVEY]), int(controls[WATCH_COUNT])
    _copy(state, point, span)
    error = 0.0
    for station in range(int(2 * controls[LENGTH] / controls[STRIDE]) + 1):
        if station:
            error = _integrate(memory, layout, evaluate, rng, point, step, int(controls[STRIDE])) - energy
        else:
            colour(memory, layout, point, 0.0)
        notes[0] = error
        notes[1] = point[span - WIDTH]
        for k in range(count):
            notes[2 + k] = memory[int(memory[layout[WATCHED] + k])]
        notes = advance(notes, 2 + count)


@subroutine
def _failed(layout: Ints, error: float) -> bool:
    """Whether a shorter step might do better. It does not get past a wall."""
    return abs(error) >= FAILURE and (layout[SMOOTH] != 0 or error < math.inf)


@_part
def _fixed_length(memory: Floats, layout: Ints, evaluate: Code, rng: Rng, step: float, energy: float) -> bool:
    """Metropolis on the end of a trajectory. True if the target was last evaluated at the new state.

    A trajectory that fails is repeated with half the step, so necks and light tails are entered and left. That is
    reversible if the way back fails at every coarser step too (Biron-Lattes and others 2024).
    """
    span = 3 * numba.int64(layout[PADDED]) + WIDTH
    controls, state = advance(memory, layout[CONTROLS]), advance(memory, layout[POINTS])
    end, ghost = advance(state, span), advance(state, 2 * span)
    count = max(1, int(controls[LENGTH] * (1.0 + LENGTH_JITTER * (2.0 * uniform(rng) - 1.0)) + uniform(rng)))
    steps, split = 0, 1
    while True:
        _copy(state, end, span)
        error = _integrate(memory, layout, evaluate, rng, end, step / split, count * split) - energy
        steps += count * split
        if not _failed(layout, error) or split >= 1 << int(controls[HALVINGS]):
            break
        split *= 2
    if error > DIVERGENCE and layout[SMOOTH]:
        controls[DIVERGING] = 1.0
    controls[ACCEPTANCE] = 1.0 if error < 0.0 else math.exp(-error)
    accept = uniform(rng) < controls[ACCEPTANCE]
    coarser = split // 2
    while accept and coarser:
        _copy(end, ghost, span)
        back = _integrate(memory, layout, evaluate, rng, ghost, -step / coarser, count * coarser)
        steps += count * coarser
        accept = _failed(layout, back - energy - error)
        coarser //= 2
    if accept:
        _copy(end, state, span)
    controls[STEPS] += steps
    return accept and split == 1


@_part
def _restart(memory: Floats, layout: Ints, evaluate: Code, rng: Rng) -> None:
    """Make the target's position the origin and the state. Under a nonlinear metric Python sets both."""
    size, width = layout[SIZE], numba.int64(layout[PADDED])
    state, position = advance(memory, layout[POINTS]), advance(memory, layout[POSITION])
    if not (memory[layout[COUNTS] + GROUP_COUNT] or memory[layout[COUNTS] + BEND_COUNT]):
        for i in range(0, width, WIDTH):
            put(memory, layout[CENTRE] + i, blend(size - i, get(position, i), splat(0.0)))
            put(state, i, splat(0.0))
    memory[layout[WANT_DENSITY]] = 1.0
    # A start can sit exactly on a kink or a wall, where there is no gradient. Such points have no mass.
    for attempt in range(20):
        _evaluate(memory, layout, evaluate, rng, state)
        force = advance(state, width)
        if abs(state[3 * width] + dot(force, force, width)) < math.inf:
            return
        reach = math.exp(-5.0 * exponential(rng)) if attempt < 19 else 0.0
        for i in range(size):
            state[i] = reach * normal(rng)


@subroutine
def _adapt_step(controls: Floats) -> None:
    """Robbins and Monro's rule on the log of the step, after doubling it while it is plainly too short."""
    controls[AGE] += 1.0
    change = (controls[ACCEPTANCE] - controls[AIM]) * 2.0 / math.sqrt(controls[AGE] + 2.0)
    if controls[ACCEPTANCE] > 0.99 and controls[AGE] < 10:
        change = 0.7
    controls[STEP] = min(max(controls[STEP] * math.exp(change), 1e-100), controls[LARGEST_STEP])


@kernel
def transition(memory: Floats, rng: Rng, layout: Ints, evaluate: Code, alone: int) -> None:
    """Move the target's position. While `alone`, the state is kept from one call to the next."""
    width = numba.int64(layout[PADDED])
    controls, state = advance(memory, layout[CONTROLS]), advance(memory, layout[POINTS])
    if not (alone and controls[CURRENT]):
        _restart(memory, layout, evaluate, rng)
        controls[CURRENT] = 1.0
    controls[DIVERGING] = controls[STEPS] = 0.0
    evaluated = False
    for _ in range(int(controls[REPEATS])):
        for i in range(layout[SIZE]):
            state[2 * width + i] = normal(rng)
        controls[ENERGY] = energy = _energy(state, width)
        controls[STEP_TAKEN] = step = controls[STEP] * (1.0 + STEP_JITTER * (2.0 * uniform(rng) - 1.0))
        if energy == math.inf:
            controls[DIVERGING], controls[ACCEPTANCE], controls[CURRENT] = 1.0, 0.0, 0.0
        elif controls[LENGTH] and uniform(rng) >= controls[NUTS_SHARE]:
            if controls[STRIDE]:
                _survey(memory, layout, evaluate, rng, step, energy)
            evaluated = _fixed_length(memory, layout, evaluate, rng, step, energy)
        else:
            evaluated = False
            for _attempt in range(40):
                steps = _nuts(memory, layout, evaluate, rng, min(step, controls[LARGEST_STEP]), energy)
                controls[STEPS] += steps
                # While the step is still being sought, one that fails at once is cut without wasting the sweep.
                if not controls[AIM] or controls[AGE] > 5 or steps > 1 or controls[ACCEPTANCE] > 1e-3:
                    break
                step *= 0.25
                controls[STEP] *= 0.25
            if controls[AIM]:
                _adapt_step(controls)
    if not evaluated:
        if controls[KEEP_GRADIENT]:
            _evaluate(memory, layout, evaluate, rng, state)
        else:
            colour(memory, layout, state, 0.0)
    controls[DENSITY] = state[3 * width]
