"""Functions, the routines behind them, and finding entries."""

import numpy as np
import pytest
from library_bench import Bench, call_kernel
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

from bugspy.algebra import ops
from bugspy.codegen.procedure import Procedure
from bugspy.errors import BugsError
from bugspy.library import (
    FUNCTIONS,
    LINKS,
    cholesky,
    find_distribution,
    find_function,
    inverse,
    inversion,
    logdet,
    matrices,
    ordering,
    products,
    spectral,
)

V, M = np.array([3, 9, 1, 3, 4.5]), np.array([[1, 2, 3], [4, 5, 6.0]])
GRID = np.arange(100.0) ** 1.5


def definite(order, seed=0):
    root = np.random.default_rng(seed).normal(size=(order, order + 2))
    return root @ root.T / order


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("-", (M, 1), M - 1),
        ("-", (V,), -V),
        ("*", (0, np.inf), 0),
        ("!=", (V, 3), V != 3),
        ("ifelse", (V > 3, 1, -V), np.where(V > 3, 1, -V)),
        ("round", ([-2.5, 2.5, 2.4],), [-2, 3, 2]),
        ("trunc", ([-2.7, 2.7],), [-2, 2]),
        ("sum", (V, 1, M), 42.5),
        ("max", (2, V, 7), 9),
        ("prod", (V,), 364.5),
        ("mean", (M,), 3.5),
        ("sd", (V + 1e9,), V.std(ddof=1)),
        ("inprod", (GRID, GRID), GRID @ GRID),
        ("geometric.mean", (V,), stats.gmean(V)),
        ("sort", (V,), np.sort(V)),
        ("order", (V,), [3, 1, 4, 5, 2]),
        ("rank", (V,), [2, 5, 1, 3, 4]),
        ("rank", (V, 1), 3),
        ("rank", (V, 6), np.nan),
        ("ranked", (V, 4), 4.5),
        ("c", (M, 7), [1, 4, 2, 5, 3, 6, 7]),
        ("t", (M,), M.T),
        ("%*%", (M, M.T), M @ M.T),
        ("%*%", (M, [1, 0, 2]), [7, 16]),
        ("%*%", ([1, 2], M), [9, 12, 15]),
        ("%*%", (V, V), V @ V),
        ("%*%", (V, V[None]), np.outer(V, V)),
        ("%*%", (definite(50), definite(50, 1)), definite(50) @ definite(50, 1)),
        ("inverse", (definite(4),), np.linalg.inv(definite(4))),
        ("inverse", (4,), [[0.25]]),
        ("logdet", (definite(4),), np.linalg.slogdet(definite(4))[1]),
        ("interp.lin", (3, [1, 2, 4], [10, 20, 60]), 40),
        ("interp.lin", (0, [1, 2, 4], [10, 20, 60]), 10),
        ("interp.lin", (9, [1, 2, 4], [10, 20, 60]), 60),
        ("interp.lin", (2, [1, 4, 3], [10, 20, 60]), np.nan),
        ("interp.lin", (777, GRID, np.sin(GRID)), np.interp(777, GRID, np.sin(GRID))),
        ("dinterval", (1, [1, 2]), 0),
        ("dround", ([1250.5, 0.125], [-2, 2]), [1300, 0.12]),
        ("dsum", (V, V, 1), 2 * V + 1),
        ("gammap", (2.5, 1.5), special.gammainc(2.5, 1.5)),
        ("pnorm", (M, 1, 4), stats.norm.cdf(M, 1, 0.5)),
        ("ppois", ([-1, 2.5], 3), stats.poisson.cdf([-1, 2.5], 3)),
        ("qgamma", ([0, 0.3, 1], 2, 4), stats.gamma.ppf([0, 0.3, 1], 2, scale=0.25)),
        ("qt", ([0, 0.5, 0.9, 1], 0, 1, 3), stats.t.ppf([0, 0.5, 0.9, 1], 3)),
        ("qbin", ([0, 0.25, 0.75, 1], 0.5, 2), [0, 0, 1, 2]),
        ("dgamma", ([-1, 1], 2, 4), stats.gamma.pdf([-1, 1], 2, scale=0.25)),
        ("dnorm", (0, 0, -1), np.nan),
        ("dnorm", (np.nan, 0, 1), np.nan),
        ("dgamma", (np.nan, 1, 1), np.nan),
        ("logdensity.cat", (4, [2, 5, 3]), -np.inf),
        ("logdensity.multi", ([1, 3], [2, 2], 4), np.log(0.25)),
    ],
)
def test_values(name, arguments, expected, constant):
    found = Bench(constant).call(name, *arguments)
    assert found.shape == np.shape(expected)
    assert_allclose(found, np.array(expected, float), atol=1e-12)


def test_rep_needs_fixed_counts():
    assert_allclose(Bench(constant=True).call("rep", [1, 2], 2), [1, 2, 1, 2])
    assert_allclose(Bench(constant=True).call("rep", [1, 2], [2, 1]), [1, 1, 2])
    with pytest.raises(BugsError, match="must be data"):
        Bench().call("rep", [1, 2], 2)
    with pytest.raises(BugsError, match="more than"):
        Bench(constant=True).call("rep", [1, 2], 1e12)


@pytest.mark.parametrize("link", LINKS)
def test_links_are_undone(link):
    assert Bench().call(link, Bench().call(LINKS[link], 0.3)) == pytest.approx(0.3)


def test_instances_stay_apart():
    bench, rows = Bench(), np.random.default_rng(0).normal(size=(6, 30))
    x = bench.each(rows)
    assert_allclose(bench.value(FUNCTIONS["sort"](x)), np.sort(rows))
    assert_allclose(bench.value(FUNCTIONS["ranked"](x, bench.each(range(1, 7)))), np.sort(rows).diagonal())
    assert_allclose(bench.value(FUNCTIONS["*"](x, bench.each(range(6)))), rows * np.arange(6)[:, None])


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("+", ([1, 2, 3, 4], [1, 2]), "element by element"),
        ("inprod", ([1, 2, 3], [1, 2]), "one size"),
        ("inverse", (M,), "must be square"),
        ("sort", (M,), "must be a vector"),
        ("%*%", (M, M), "cannot multiply a 2 x 3 matrix"),
        ("interp.lin", (1, V, [1, 2]), "xs is a vector of length 5, but ys is a vector of length 2"),
        ("dnorm", (0, 1), "use ~"),
        ("sqrt", (1, 2), "takes 1 argument,"),
        ("sqr", (1,), "Did you mean sqrt"),
        ("ode", (1,), "not supported"),
    ],
)
def test_misuse_is_explained(name, arguments, words):
    with pytest.raises(BugsError, match=words):
        Bench().call(name, *arguments)


def test_readings_follow_alias_arity_and_dialect():
    assert find_distribution("dbinom", 2, None).name == "dbin"
    assert find_distribution("df", 4, "jags").parameters == ("n", "m", "mu", "tau")
    assert find_distribution("dhyper", 4, "winbugs") is not find_distribution("dhyper", 4, "jags")
    assert find_function("rank", 2, None).parameters == ("v", "i")


@pytest.mark.parametrize(
    ("name", "parameters", "y", "other"),
    [
        ("dinterval", (1.5, [1, 2]), 1, 2),
        ("dround", (1.2345, 2), 1.23, 1.24),
        ("dsum", ([0.1, 1], 0.2), [0.3, 1.2], [0.3, 1]),
        ("sum", ([1, 2], 3), 6, 7),
    ],
)
def test_observable_functions_constrain(name, parameters, y, other):
    bench = Bench()
    law = bench.law(name, *parameters)
    assert bench.holds(law.value_conditions(bench.shared(y)))
    assert not bench.holds(law.value_conditions(bench.shared(other)))
    assert bench.value(law.log_density(bench.shared(y))) == 0


def forward(routine, row, outputs):
    row, found = np.array(row, float).ravel(), np.full(outputs, 7.0)
    call_kernel(routine.forward, [row, found], len(row), outputs)
    return found


MATRIX_ROUTINES = [matrices.CHOLESKY, matrices.LOGDET, matrices.INVERSE, spectral.MEXP, spectral.EIGENVALUES]


@pytest.mark.parametrize("routine", MATRIX_ROUTINES, ids=lambda routine: routine.name)
@pytest.mark.parametrize(
    "matrix",
    [
        *map(definite, (1, 2, 3, 5, 6, 11, 40)),
        np.eye(6) + 0.5 * np.eye(6, k=-3),
        [[2, 1], [0.5, 3]],
        [[1, 2], [2, 1]],
        [[-1, 0], [0, -1]],
        [[1, 0], [0, np.nan]],
        [[np.inf, 0], [0, 1]],
        np.zeros((2, 2)),
    ],
)
def test_matrix_kernels_match_numpy(routine, matrix):
    with np.errstate(all="ignore"):
        expected = routine.numpy(np.array(matrix, float).reshape(1, -1))[0]
    assert_allclose(forward(routine, matrix, len(expected)), expected, rtol=1e-8, atol=1e-12)


def test_the_determinant_does_not_overflow():
    assert_allclose(forward(matrices.LOGDET, np.eye(50) * 1e-80, 1), 50 * np.log(1e-80))


@pytest.mark.parametrize("function", [cholesky, inverse, logdet, spectral.mexp, spectral.eigenvalues])
def test_matrix_gradients(function):
    bench, rng = Bench(), np.random.default_rng(3)
    root = bench.each(rng.normal(size=(2, 4, 6)) / 2)
    result = function(root[:, :, :4] if function is spectral.mexp else products.matmul(root, root.transposed))
    bench.check_gradient(result * rng.normal(size=result.shape))


def test_the_large_product_and_its_gradient():
    bench, rng = Bench(), np.random.default_rng(4)
    a, b, weights = rng.normal(size=(50, 60)), rng.normal(size=(60, 40)), rng.normal(size=(50, 40))
    product = products.matmul(bench.shared(a), bench.shared(b))
    assert_allclose(forward(bench.space.plates[-1].routine, [*a.flat, *b.flat, 50], 2000), (a @ b).ravel())
    assert_allclose(bench.gradient(product * weights[None]), [*(weights @ b.T).flat, *(a.T @ weights).flat])


@pytest.mark.parametrize("size", [1, 2, 7, 500])
def test_the_sorting_kernel_matches_numpy(size):
    row = np.random.default_rng(size).integers(0, 20, size)
    assert_allclose(forward(ordering.ORDER, row, size), row.argsort(kind="stable") + 1)


def test_the_quantile_kernel_inverts_scipy():
    rng = np.random.default_rng(5)
    for a, b, t in zip(*10 ** rng.uniform(-1, 5, (2, 200)), rng.normal(0, 8, 200), strict=True):
        x = np.exp(forward(inversion.INVERSION, [0, inversion.GAMMA, t, 0, a, 0, 0, 0], 1))
        assert_allclose(np.log(special.gammainc(a, x) / special.gammaincc(a, x)), t, atol=1e-6)
        v = forward(inversion.INVERSION, [0, inversion.BETA, t, 0, a, b, 0, 0], 1)[0]
        shapes, x = (a, b) if v < 0 else (b, a), special.expit(-abs(v))
        assert_allclose(np.log(special.betainc(*shapes, x) / special.betaincc(*shapes, x)), -np.sign(v) * t, atol=1e-6)


def test_machine_code_gives_what_numpy_gives():
    bench = Bench()
    y, results = bench.each([0.4, 0.7, 0.9]), []
    for name, *parameters in [
        ("dt", 0, 1, 4),
        ("dgamma", 2, 3),
        ("dbeta", 2, 3),
        ("dnt", 1, 2, 3),
        ("dnchisqr", 3, 2),
        ("dweib.modified", 1, 2, 0.5),
        ("dnorm", 40, 1),
    ]:
        law = bench.law(name, *parameters, truncation=(0.2, 0.95))
        results += [law.log_density(y), law.quantile(y)]
    results.append(bench.law("dordered.logit", 0.3, [0, 1]).log_density(ops.rint(3 * y)))
    results.append(FUNCTIONS["mexp"](bench.shared(M[:, :2])))
    cells, memory = [result.cells() for result in results], bench.start()
    Procedure(bench.space.plates).run(memory, np.random.default_rng(0))
    for result, place in zip(results, cells, strict=True):
        assert_allclose(memory[place], bench.value(result), rtol=1e-8)
    assert_allclose(memory[cells[-1][0]], linalg.expm(M[:, :2]))
