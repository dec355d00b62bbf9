"""Machine code against `plates.run`, on seeded random programs."""

import numpy as np
import pytest
from codegen_support import BINARY, UNARY, agree

from bugspy.algebra import ops
from bugspy.algebra.expr import apply, const, load, pick
from bugspy.algebra.flow import schedule
from bugspy.algebra.interval import REAL
from bugspy.algebra.plates import Assign, Loop, Recurrence
from bugspy.codegen import machine, split
from bugspy.codegen.arrange import arrange
from bugspy.codegen.layout import Pattern
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.codegen.team import helpers

INPUTS = 400


def random_cells(rng, size, first, count):
    """Subscripts of the kinds that models have."""
    i, group = np.arange(size), int(rng.integers(1, 20))
    kinds = [
        i * 0,
        i,
        i // group,
        i % group,
        rng.integers(0, 30, size),
        np.sort(rng.integers(0, 30, size)),
        -i,
    ]
    return first + (kinds[rng.integers(len(kinds))] + rng.integers(5)) % count


def random_pick(rng, size, first, count):
    table = np.arange(12).reshape(3, 4) * rng.integers(1, 3) if rng.random() < 0.5 else rng.integers(0, 24, (3, 4))
    column = ops.floor(load(random_cells(rng, size, 0, INPUTS)) + 2)
    return pick(first + table % count, rng.integers(0, 3, size if rng.random() < 0.5 else ()), column)


def random_expr(rng, size, depth):
    if depth == 0:
        kind = rng.integers(8)
        if kind < 2:
            return const(rng.choice([0, 1, -1, 0.5, 2, 3.7], size if kind else ()))
        if kind == 2:
            return random_pick(rng, size, 1, INPUTS)
        return load(random_cells(rng, size, 1, INPUTS), REAL)
    a, b, c = (random_expr(rng, size, rng.integers(depth)) for _ in range(3))
    kind = rng.integers(10)
    if kind == 0:
        return ops.where(a < 0.3, b, c)
    if kind == 1:
        return a ** rng.choice([2, 3, -1, -2, 0.5, -0.5, 1.7])
    return apply(rng.choice(UNARY), a) if kind < 5 else apply(rng.choice(["add", "mul", *BINARY]), a, b)


def random_loop(rng, size):
    stores, sums, free = [], [], INPUTS + 1
    for _ in range(rng.integers(3)):
        cells = free + (np.arange(size) if rng.random() < 0.6 else rng.permutation(size))
        stores.append((load(cells * (rng.random(size) < rng.choice([0.8, 1, 1]))), random_expr(rng, size, 3)))
        free += size
    for _ in range(rng.integers(1, 5)):
        first = rng.choice([INPUTS + 1, free])
        target = random_pick(rng, size, first, 50) if rng.random() < 0.15 else load(random_cells(rng, size, first, 50))
        value = apply("atan", random_expr(rng, size, 3)) if rng.random() < 0.2 else random_expr(rng, size, 1)
        sums.append((target, ops.where(load(rng.integers(1, 3)) > 0, value, 0) if rng.random() < 0.4 else value))
    return Loop(size, tuple(stores), tuple(sums)), free + 50


@pytest.mark.parametrize("seed", range(120))
def test_random_loops(seed, monkeypatch):
    monkeypatch.setattr(machine, "native_width", lambda: 8 if seed % 5 == 0 else 4)
    rng = np.random.default_rng(seed)
    loop, cells = random_loop(rng, int(rng.choice([1, 2, 3, 4, 5, 8, 13, 40, 67, 300, 1001])))
    agree([loop], rng.normal(size=cells))


@pytest.mark.parametrize(("length", "series"), [(3000, 1), (30, 2), (20, 7), (6, 50)])
def test_recurrences(length, series):
    x, y = 3 + np.arange(2 * length * series).reshape(2, length, series)
    rng = np.random.default_rng(length)
    forward = [
        Assign(x[1:].ravel(), load(1) * load(y[:-1].ravel()) + rng.normal(size=x[1:].size)),
        Assign(y[1:].ravel(), ops.ilogit(load(x[1:].ravel()) + load(y[:-1].ravel()))),
    ]
    single = Assign(x[1:].ravel(), 0.5 * load(x[:-1].ravel()) + load(2))
    for system in (forward, [single]):
        statements = schedule(system, y.max() + 1)
        assert isinstance(statements[0], Recurrence)
        agree(statements, rng.normal(size=y.max() + 1))
    later, earlier = load(x[:0:-1].ravel()), load(x[-2::-1].ravel())
    backward = Loop(x[1:].size, sums=((earlier, 0.9 * later), (load(1), later), (load(2), const(1.5))))
    starts = np.arange(length - 1) * series
    steps = np.column_stack([0 * starts, starts, starts + series])
    agree([Recurrence((backward,), steps)], rng.normal(size=y.max() + 1))


def hierarchical(rng, first, second):
    """A logistic likelihood with two sets of effects, and its gradient."""
    size, u, w = len(first), 10 + first, 10 + first.max() + 1 + second
    offset, x = int(w.max()) + 1, rng.normal(size=len(first))
    eta = load(u) + load(w) * x + load(2)
    slope = ops.ilogit(eta)
    sums = [(load(u + offset), slope), (load(w + offset), slope * x), (load(3), slope), (load(5), load(2))]
    sums.append((load(4), ops.where(load(1) < 9, ops.softplus(eta), 0)))
    return Loop(size, sums=tuple(sums)), 2 * offset


def designs(rng, size):
    i, groups = np.arange(size), size // 50
    kept = np.sort(rng.choice(size + size // 20, size, replace=False))
    unbalanced = rng.choice(groups, size, p=rng.dirichlet(np.ones(groups)))
    return {
        "grid": np.divmod(i, 15),
        "grid with gaps": np.divmod(kept, 15),
        "shuffled grid": np.divmod(rng.permutation(size), 40),
        "unbalanced": (unbalanced, unbalanced),
        "nested": (unbalanced * 2, unbalanced // 3),
    }


@pytest.mark.parametrize("design", ["grid", "grid with gaps", "shuffled grid", "unbalanced", "nested"])
def test_layouts_avoid_scatters(design):
    rng = np.random.default_rng(0)
    loop, cells = hierarchical(rng, *designs(rng, 4500)[design])
    layout = arrange(loop)
    assert all(layout.access(t.data).pattern is not Pattern.SCATTERED for t, _ in loop.sums[:2])
    assert layout.slots < 1.4 * loop.size
    agree([loop], rng.normal(size=cells))


def test_more_groups_than_one_radix_pass_sorts():
    rng = np.random.default_rng(0)
    group = rng.permutation(280_000) % 70_000
    loop, cells = hierarchical(rng, group, group)
    agree([loop], rng.normal(size=cells))


@pytest.mark.parametrize("seed", range(20))
def test_random_loops_in_parts(seed, monkeypatch):
    monkeypatch.setattr(split, "LEAST_PART_WORK", 100)
    monkeypatch.setattr(split, "_MOST_OVERHEAD", 1000)
    rng = np.random.default_rng(seed)
    loop, cells = random_loop(rng, int(rng.integers(1100, 1500)))
    agree([loop], rng.normal(size=cells))


@pytest.mark.parametrize("design", ["grid", "unbalanced", "series"])
def test_results_are_the_same_for_any_number_of_threads(design):
    rng, size = np.random.default_rng(0), 100_003
    if design == "series":
        x, y, z = 10 + np.arange(3 * size).reshape(3, -1)
        value = ops.exp(load(x))
        loop, cells = Loop(size, ((load(y), value),), ((load(z), value), (load(3), value))), z[-1] + 1
    else:
        loop, cells = hierarchical(rng, *designs(rng, size)[design])
    assert split.split(loop, arrange(loop)) is not None
    start = rng.normal(size=cells)
    agree([loop], start)
    procedure, results = Procedure([loop]), []
    for count in (0, 1, 3):
        memory = np.concatenate([start, np.zeros(PADDING)])
        with helpers(memory, count):
            for _ in range(60):
                procedure.run(memory)
        results.append(memory.tobytes())
    assert len(set(results)) == 1
