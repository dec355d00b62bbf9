"""The simplifier, the bounds and the derivatives, against plain numpy on seeded random formulas."""

import numpy as np
import pytest

from bugspy.algebra import ops
from bugspy.algebra.derive import adjoints
from bugspy.algebra.expr import (
    PRIMITIVES,
    apply,
    const,
    evaluate,
    load,
    pick,
    rewrite,
    substitute,
    take,
    walk,
)
from bugspy.algebra.interval import ANYTHING, BOOLEAN, NON_NEGATIVE, POSITIVE, REAL, UNIT, Interval

SIZE = 24
UNARY = ["abs", "floor", "rint", "exp", "exp", "expm1", "log", "log", "log1p", "ilogit", "softplus", "phi"]
UNARY += ["log_phi", "lgamma", "sin", "atan", "tanh"]
BINARY = ["add", "add", "mul", "mul", "div", "pow", "lt", "le", "eq", "and", "or", "min", "max", "logaddexp"]
NUMBERS = [0, 1, 1, -1, -1, 2, 0.5, -0.5, 3, -2, 1.7]


def leaves(rng):
    """Memory, and loads of it whose bounds are true."""
    kinds = [
        (REAL, rng.normal(size=SIZE)),
        (ANYTHING, rng.normal(size=SIZE)),
        (POSITIVE, rng.gamma(2, size=SIZE)),
        (UNIT, rng.random(SIZE)),
        (NON_NEGATIVE, rng.gamma(2, size=SIZE) * rng.integers(0, 2, SIZE)),
        (BOOLEAN, rng.integers(0, 2, SIZE)),
        (Interval(-2, 3, True), rng.integers(-2, 4, SIZE)),
        (Interval(-3, -0.5), rng.uniform(-3, -0.5, SIZE)),
    ]
    memory = np.concatenate([[np.nan], *(values for _, values in kinds)])
    return memory, [load(1 + k * SIZE + np.arange(SIZE), bounds) for k, (bounds, _) in enumerate(kinds)]


def formulas(seed):
    """Expressions, their values in plain numpy, and where those are well defined."""
    rng = np.random.default_rng(seed)
    memory, loads = leaves(rng)
    pool = [(x, memory[x.data], np.ones(SIZE, bool)) for x in loads]
    numbers = [(const(x), np.full(SIZE, float(x)), np.ones(SIZE, bool)) for x in NUMBERS]
    for _ in range(60):
        name = rng.choice([*UNARY, *BINARY, *BINARY, "where"])
        sources = [numbers if rng.random() < 0.3 else pool[-rng.choice([1, 3, 99]) :] for _ in range(3)]
        args = [s[rng.integers(len(s))] for s in sources[: 1 if name in UNARY else 2 if name in BINARY else 3]]
        exprs, values, sound = zip(*args, strict=True)
        with np.errstate(all="ignore"):
            value = PRIMITIVES[name].numpy(*values)
            # Identities hold for real arithmetic, so leave out what rounding decides.
            nudged = [
                PRIMITIVES[name].numpy(
                    *(
                        v if e.bounds.integer or e.op in ("const", "load") else v + sign * 1e-9 * (k + 1) * (1 + abs(v))
                        for k, (e, v) in enumerate(zip(exprs, values, strict=True))
                    )
                )
                for sign in (-1, 1)
            ]
            steady = np.isclose(nudged, value, 1e-5, 1e-7).all(axis=0) & (abs(value) < 1e4)
        pool.append((apply(name, *exprs), value, np.all(sound, axis=0) & steady))
        yield memory, *pool[-1]


@pytest.mark.parametrize("seed", range(100))
def test_simplified_formulas_keep_their_values_and_their_bounds(seed):
    for memory, expr, expected, sound in formulas(seed):
        found = evaluate(expr, memory, (SIZE,))[sound]
        np.testing.assert_allclose(found, expected[sound], 1e-7, 1e-8, err_msg=repr(expr))
        slack = 1e-9 * (1 + abs(found))
        assert ((expr.bounds.lo <= found + slack) & (found - slack <= expr.bounds.hi)).all(), (
            expr,
            expr.bounds,
        )
        assert not expr.bounds.integer or (found == np.rint(found)).all(), expr


@pytest.mark.parametrize("name", [*UNARY, "ndtri", "psi"])
@pytest.mark.parametrize("bounds", [ANYTHING, NON_NEGATIVE, Interval(-np.inf, 0.0), Interval(-1, 1)])
def test_bounds_hold_at_the_ends_of_the_argument(name, bounds):
    expr = apply(name, load(np.array([1, 2]), bounds))
    found = evaluate(expr, np.array([np.nan, *bounds[:2]]))
    assert not ((found < expr.bounds.lo - 1e-15) | (found > expr.bounds.hi + 1e-15)).any()


def test_stable_forms_are_chosen():
    x, memory = load(np.array([1, 2]), REAL), np.array([np.nan, -800, 800])
    assert evaluate(ops.log(1 - ops.ilogit(x)), memory).tolist() == [0, -800]
    assert evaluate(ops.exp(x) / (1 + ops.exp(x)), memory).tolist() == [0, 1]
    assert evaluate(ops.log(1 + ops.exp(x)), memory).tolist() == [0, 800]
    assert evaluate(ops.log(ops.phi(x)), memory)[0] == pytest.approx(-320007.6036, abs=1e-3)


def test_equal_expressions_are_one_object_but_draws_are_not():
    x = load(np.arange(1, 100))
    assert ops.exp(x) + 1 is 1 + ops.exp(load(np.arange(1, 100)))
    assert ops.random_normal() is not ops.random_normal()


def test_rewriting():
    x, y, memory = load(np.array([1, 2, 3])), load(4), np.array([np.nan, 1, 2, 3, 10])
    assert evaluate(substitute([x - y], {x: y, y: x})[0], memory).tolist() == [9, 8, 7]
    assert evaluate(rewrite([x * y], lambda node: const(2) if node is y else None)[0], memory).tolist() == [
        2,
        4,
        6,
    ]
    assert evaluate(take(x * np.array([1, 2, 3]), [2, 0]), memory).tolist() == [9, 1]
    assert len(walk([x * y + ops.exp(x * y)])) == 5


def test_picks_out_of_range_are_nan():
    table, memory = np.array([[1, 2]]), np.array([np.nan, 5, 6, 1, 2, -1, np.nan])
    for column in (load(np.arange(3, 7)), const(memory[3:])):
        np.testing.assert_array_equal(evaluate(pick(table, 0, column), memory), [6, np.nan, np.nan, np.nan])


def assert_derivatives(expr, memory, rtol=1e-5):
    slopes = adjoints(expr, lambda _: True)
    for leaf in (node for node in walk([expr]) if node.op == "load"):
        step = np.zeros(len(memory))
        step[leaf.data] = 1e-6
        expected = (evaluate(expr, memory + step) - evaluate(expr, memory - step)) / 2e-6
        np.testing.assert_allclose(evaluate(slopes.get(leaf, const(0)), memory, (SIZE,)), expected, rtol, 1e-6)


def arity(name):
    partials = PRIMITIVES[name].partials
    return partials.__code__.co_argcount - 1 if partials else 2 if name in BINARY else 1


ALGEBRAS_OWN = [
    *UNARY,
    *BINARY,
    "where",
    "cos",
    "tan",
    "asin",
    "acos",
    "sinh",
    "cosh",
    "asinh",
    "acosh",
    "atanh",
]


@pytest.mark.parametrize("name", [*sorted(set(ALGEBRAS_OWN)), "psi", "ndtri"])
def test_derivatives_of_primitives(name):
    rng = np.random.default_rng(0)
    memory = rng.uniform(0.1, 0.9, 1 + 3 * SIZE) + (name == "acosh")
    if name not in ("acosh", "log", "pow", "ndtri"):
        memory *= rng.choice([-1, 1], len(memory))
    args = [load(1 + k * SIZE + np.arange(SIZE)) for k in range(max(arity(name), 1))]
    if name == "where":
        args[0] = args[0] > 0
    assert_derivatives(apply(name, *args), memory)


def test_derivatives_add_up_over_shared_nodes():
    memory, (x, y, scale, p, *_) = leaves(np.random.default_rng(0))
    z = (x - y) / ops.sqrt(scale)
    assert_derivatives(ops.logaddexp(ops.log(p) - z**2, ops.log(1 - p) + ops.log_phi(z)) * z, memory, 1e-4)


def test_a_branch_not_taken_passes_no_derivative():
    x = load(np.array([1, 2]), REAL)
    slope = adjoints(ops.where(x > 0, ops.sqrt(x), 0.0), lambda _: True)[x]
    assert evaluate(slope, np.array([np.nan, -1, 4])).tolist() == [0, 0.25]


def test_a_long_plate_is_evaluated_to_its_last_instance():
    rng, size = np.random.default_rng(0), 70_001
    memory, weights, cells = rng.normal(size=50), rng.normal(size=size), rng.integers(1, 50, size)
    table, rows = np.arange(1, 7).reshape(3, 2), rng.integers(0, 3, size)
    formula = weights * load(cells) + pick(table, rows, load(cells) > 0)
    assert np.array_equal(
        evaluate(formula, memory), weights * memory[cells] + memory[table[rows, 1 * (memory[cells] > 0)]]
    )
