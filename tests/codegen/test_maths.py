"""The inlined maths against mpmath, in units in the last place."""

import mpmath as mp
import numpy as np
import pytest
from codegen_support import computed

from bugspy.algebra import ops
from bugspy.algebra.expr import apply, load
from bugspy.algebra.interval import Interval
from bugspy.algebra.plates import Loop
from bugspy.codegen.ir import Function
from bugspy.codegen.statements import functions_of

rng = np.random.default_rng(0)
COUNT = 300


def between(lo, hi):
    return rng.uniform(lo, hi, COUNT)


def decades(lo, hi):
    return 10 ** between(lo, hi)


def ulps(found, exact, *columns):
    with mp.workdps(40):
        expected = [exact(*map(mp.mpf, row)) for row in zip(*columns, strict=True)]
        return np.max([float(abs(x - y) / np.spacing(abs(float(y)))) for x, y in zip(found, expected, strict=True)])


TINY = [decades(-323, 0), -decades(-323, 0), decades(-18, 0), -decades(-18, 0)]
WIDE = [between(-750, 709.78), between(-40, 40), between(-2, 2), *TINY]
NEAR_ONE = [1 + decades(-16, 0), 1 - decades(-16, -0.1)]
GAMMA = [
    decades(-300, 300),
    between(0, 3),
    between(0, 20),
    *NEAR_ONE,
    2 - decades(-15, 0),
    1.4616321449 + decades(-12, 0),
]
CASES = {
    "exp": (mp.exp, WIDE, 1.5),
    "expm1": (mp.expm1, WIDE, 3),
    "log": (mp.log, [decades(-323, 308), between(0, 4), *NEAR_ONE], 2),
    "log1p": (
        mp.log1p,
        [decades(0, 308.2), between(-1, 3), decades(-15, 0) - 1, *TINY, between(1, 1.79) * 1e308],
        2,
    ),
    "ilogit": (lambda x: 1 / (1 + mp.exp(-x)), WIDE, 4),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), WIDE, 4),
    "lgamma": (mp.loggamma, GAMMA, 8),
    "psi": (mp.digamma, GAMMA, 8),
    "phi": (mp.ncdf, [between(-39, 9), between(-3, 3), *TINY], 8),
    "log_phi": (
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        [between(-39, 39), between(-3, 3), -decades(0, 100)],
        8,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_accuracy(name):
    exact, ranges, most = CASES[name]
    x = np.concatenate(ranges)
    assert ulps(computed(lambda x: apply(name, x), x), exact, x) <= most
    assert ulps(computed(lambda x: apply(name, x), x[::20], singly=True), exact, x[::20]) <= most


@pytest.mark.parametrize("name", ["log", "lgamma", "psi"])
def test_bounds_drop_checks_but_pass_nan_on(name):
    x = np.append(between(0.5, 30), np.nan)
    found = computed(lambda x: apply(name, x), x, bounds=Interval(0.5, 30))
    np.testing.assert_array_equal(found, computed(lambda x: apply(name, x), x))
    assert np.isnan(found[-1])


def test_gamma_functions_of_negative_numbers():
    x = between(-30, 0)
    np.testing.assert_allclose(computed(ops.digamma, x), [float(mp.digamma(v)) for v in x], 1e-13, 1e-14)
    np.testing.assert_allclose(computed(ops.lgamma, x), [float(mp.loggamma(v).real) for v in x], 1e-13, 1e-14)


def test_logaddexp():
    a, b = between(0, 50), between(-50, 50)
    assert ulps(computed(ops.logaddexp, a, b), lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), a, b) <= 4


def test_powers():
    x = np.concatenate([decades(-320, 300), between(0, 3), between(0.9, 1.1), -between(0, 9)])
    y = np.concatenate([between(-0.9, 1), between(-40, 40), between(-3000, 3000), np.rint(between(-20, 20))])
    assert ulps(computed(ops.power, x, y), mp.power, x, y) <= 6
    x = decades(-20, 20)
    for exponent in (-8, -2.5, -1, -0.5, 0.3, 0.5, 1.5, 2, 3, 7, 9):
        assert ulps(computed(lambda x, n=exponent: x**n, x), mp.power, x, np.full(COUNT, float(exponent))) <= 6


def test_small_whole_powers_are_exact():
    pairs = [(x, n) for x in range(-12, 13) for n in range(40) if abs(x) ** n < 2**48]
    pairs += [(0.5, 30), (1.5, 5), (2, -20), (10, -1), (10, -3), (0.1, 1), (0.1, 2)]
    assert computed(ops.power, *np.array(pairs, float).T).tolist() == [x**n for x, n in pairs]


@pytest.mark.parametrize("shift", [0, 0.7])
def test_logistic_functions_of_either_sign_share_their_work(shift):
    a, b = load(1 + np.arange(8)), load(11 + np.arange(8))
    gap = shift + a
    logistic = [ops.softplus(gap), ops.softplus(-gap), ops.ilogit(gap), ops.ilogit(-gap)]
    mixture = [ops.logaddexp(a, b), ops.ilogit(ops.gap(a, b)), ops.ilogit(-ops.gap(a, b))]
    for values in (logistic, mixture):
        (code,) = functions_of(Loop(8, sums=tuple((load(30 + k), value) for k, value in enumerate(values))))
        callees = [x for x in code.arguments if isinstance(x, Function)]
        assert len(callees) == 2  # one exponential and one log1p
        assert code.text().count("= fdiv") == 1
