"""Calls, routines, draws, and the reuse of machine code."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
from codegen_support import ARITIES, computed, memory_of

from bugspy.algebra import ops
from bugspy.algebra.expr import PRIMITIVES, apply, const, evaluate, load, pick
from bugspy.algebra.plates import Adjoint, Apply, Assign, Loop, Recurrence, Routine
from bugspy.codegen import machine
from bugspy.codegen.procedure import At, Procedure, call
from bugspy.jit import Code, Floats, Ints, Kernel, Rng, invoke


def repeat(body: Code, memory: Floats, rng: Rng, times: int, scale: float, which: Ints, by: Floats, out: Floats):
    for _ in range(times):
        invoke(body, memory, rng)
    out[0] = scale * by[which[0]] * memory[1]


def squares(x: Floats, y: Floats, m: int, k: int):
    y[0] = 0.0
    for j in range(m):
        y[0] += x[j] ** 2


def squares_reverse(x: Floats, y: Floats, dy: Floats, dx: Floats, m: int, k: int):
    for j in range(m):
        dx[j] += 2 * x[j] * dy[0]


def test_kernels_get_their_arguments_and_see_later_changes():
    step = Procedure([Assign(np.array([1]), load(1) + 1)])
    by = np.array([10.0, 20.0])
    outer = Procedure([step, call(Kernel(repeat), body=step, times=3, scale=2, which=np.array([1]), by=by, out=At(2))])
    memory = memory_of(0, 0)
    outer.run(memory)
    assert memory[2] == 2 * 20 * 4
    by[1] = 1
    outer.run(memory)
    assert memory[2] == 2 * 1 * 8
    with pytest.raises(TypeError, match="times"):
        Procedure([call(Kernel(repeat), body=step)]).run(memory)


def test_routines_run_forwards_and_backwards():
    routine = Routine("squares", lambda x: (x**2).sum(1, keepdims=True), Kernel(squares), Kernel(squares_reverse))
    plate = Apply(routine, 1 + np.arange(6).reshape(2, 3), np.array([[7], [8]]))
    steps = np.array([[0, 1, 2], [1, 1, 2], [0, 0, 1], [1, 0, 1]])
    for statements in ([plate, Adjoint(plate, 8)], [Recurrence((plate, Adjoint(plate, 8)), steps)]):
        memory = memory_of(np.arange(6.0), np.zeros(8), [1, 10])
        Procedure(statements).run(memory)
        assert memory[7:15].tolist() == [5, 50, 0, 2, 4, 60, 80, 100]


EDGES = np.array([np.nan, -np.inf, -800, -3, -1, -0.5, 0, 1e-300, 0.3, 0.5, 1, 2, 2.5, 40, 800, np.inf])


@pytest.mark.parametrize("name", ARITIES)
def test_primitives_at_their_edges(name):
    columns = [grid.ravel() for grid in np.meshgrid(*[EDGES] * ARITIES[name])]
    with np.errstate(all="ignore"):
        expected = PRIMITIVES[name].numpy(*columns)
    np.testing.assert_allclose(computed(lambda *x: apply(name, *x), *columns), expected, 1e-13, 1e-320)
    singly = [computed(lambda *x: apply(name, *x), *row[:, None])[0] for row in np.array(columns).T[:256]]
    np.testing.assert_allclose(singly, expected[:256], 1e-13, 1e-320)


@pytest.mark.parametrize(
    ("name", "arity"),
    [("betainc", 3), ("hyp0f1", 2), ("ive", 2), ("nctdtr", 3), ("stdtr", 2), ("gammaincc", 2), ("erf", 1)],
)
def test_special_functions_registered_later(name, arity):
    function = (lambda *x: apply(name, *x)) if name in PRIMITIVES else ops.special(name)
    columns = np.random.default_rng(0).random((arity, 21))
    np.testing.assert_allclose(computed(function, *columns), getattr(scipy.special, name)(*columns), 1e-13)


@pytest.mark.parametrize("size", [1, 3, 21, 203])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform", ()),
        ("normal", ()),
        ("exponential", ()),
        ("gamma", (2.5,)),
        ("poisson", (30,)),
        ("binomial", (0.4, 90)),
    ],
)
def test_draws_follow_numpys_stream(name, args, size):
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    found = computed(lambda: apply(name, *args), rng=ours, size=size)
    np.testing.assert_array_equal(found, evaluate(apply(name, *args), np.zeros(1), (size,), theirs))
    assert ours.random() == theirs.random()


def test_invalid_parameters_draw_nan():
    bad = np.array([-1, np.nan, np.inf])
    for draw in (
        ops.random_gamma,
        ops.random_poisson,
        lambda x: ops.random_binomial(x, 3),
        lambda x: ops.random_binomial(0.5, x),
    ):
        assert np.isnan(computed(draw, bad, rng=np.random.default_rng(0))).all()


@pytest.mark.parametrize("row", [0, np.arange(9) % 2])
def test_picks_out_of_range_read_nan_and_write_nothing(row):
    columns = np.array([0, 1, 2, -1, np.nan, np.inf, 1e300, -1e300, 1])
    chosen = pick(np.array([[10, 11]] * 2), row, load(1 + np.arange(9)))
    written = pick(np.array([[21, 22]] * 2), row, load(1 + np.arange(9)))
    memory = memory_of(columns, [5, 6], spare=11)
    Procedure([Loop(9, stores=((written, const(3)), (load(12 + np.arange(9)), chosen)))]).run(memory)
    np.testing.assert_array_equal(memory[12:23], [5, 6, *[np.nan] * 6, 6, 3, 3])
    assert np.isnan(memory[0])


def test_a_product_is_rounded_before_a_jump():
    assert computed(lambda x, y: ops.equal(x * y - 1, 0), np.full(9, 0.1), np.full(9, 10.0)).all()


def scaled(size, factor):
    return Procedure([Assign(1 + np.arange(size), factor * load(1 + np.arange(size)) + np.arange(size) / 7)])


def test_new_data_reuse_the_code():
    assert scaled(1001, 3.3).address
    before = len(machine._cache)
    memory = memory_of(np.ones(2003))
    scaled(2003, 7.7).run(memory)
    assert len(machine._cache) == before
    np.testing.assert_allclose(memory[1:2004], 7.7 + np.arange(2003) / 7)


def test_code_outlives_the_cache_and_compiles_in_threads(monkeypatch):
    monkeypatch.setattr(machine, "CACHED_FUNCTIONS", 1)
    procedures = [scaled(5, factor) for factor in (1.5, 2, 2.5, 3)]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda p: p.address, procedures * 3))) == 4
    gc.collect()
    assert len(machine._cache) == 1
    memory = memory_of(np.ones(5))
    for procedure in procedures:
        procedure.run(memory)
    assert memory[1] == 1.5 * 2 * 2.5 * 3


def test_a_plate_is_laid_out_once_and_freed_with_its_last_user():
    cells = 1 + np.arange(40)
    plate = Assign(cells, load(cells) + np.arange(40.0))
    first, second, memory = Procedure([plate]), Procedure([plate, plate]), memory_of(np.zeros(40))
    first.run(memory)
    del first
    gc.collect()
    second.run(memory)
    assert memory[cells].tolist() == list(range(0, 120, 3))
    column = weakref.ref(plate.value.args[0].data)
    del plate, second
    gc.collect()
    assert column() is None


@pytest.mark.parametrize("size", [1, 9, 300])
def test_a_guarded_sum_does_no_work_while_its_test_fails(size):
    term = ops.where(load(1), ops.log(load(3 + np.arange(size))) + ops.log(load(3)), 0)
    loop, memory = Loop(size, sums=((load(2), term),)), memory_of(0, -0.0, np.full(size, np.e))
    Procedure([loop]).run(memory)
    assert np.signbit(memory[2])  # even adding 0 would have cleared the sign
    memory[1] = 1
    Procedure([loop]).run(memory)
    assert memory[2] == pytest.approx(2 * size)


def test_draws_are_shared_by_a_loops_effects_and_differ_between_instances():
    x, y = 1 + np.arange(600).reshape(2, -1)
    draw, memory = ops.random_gamma(1 + ops.exp(ops.random_normal())), memory_of(spare=600)
    Procedure([Loop(300, ((load(x), draw),), ((load(y[::-1]), ops.log(draw)),))]).run(memory, np.random.default_rng(0))
    np.testing.assert_allclose(np.log(memory[x]), memory[y[::-1]])
    assert len(set(memory[x])) == 300
