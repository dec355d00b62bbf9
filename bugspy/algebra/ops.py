"""The primitives of the algebra, each with its numpy form, its bounds and its derivatives."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bugspy.algebra import interval
from bugspy.algebra.expr import PRIMITIVES, Primitive, apply
from bugspy.algebra.interval import (
    ANYTHING,
    BIG,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    TINY,
    UNIT,
    Interval,
    increasing,
)

Function = Callable[..., Any]
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_WHOLE = Interval(-math.inf, math.inf, True)


def primitive(name: str, numpy: Function, **fields: Any) -> Function:
    """Add an operation to the algebra, and return the function that applies it."""
    PRIMITIVES[name] = Primitive(name, numpy, **fields)
    return functools.partial(apply, name)


def _scipy(name: str) -> Function:
    def call(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return call


def special(name: str, partials: Function | None = None, bounds: Interval = ANYTHING) -> Function:
    """A function of `scipy.special` as a primitive.

    Where `partials` is None, or gives None for an argument, the derivative is a central difference. That keeps
    Hamiltonian updates exact, because their acceptance step uses only the density.
    """

    def derivatives(result: Any, *args: Any) -> tuple[Any, ...]:
        known = partials(result, *args) if partials else [None] * len(args)
        return tuple(_difference(name, args, i) if d is None else d for i, d in enumerate(known))

    return primitive(name, _scipy(name), bounds=lambda *_: bounds, partials=derivatives, cost=400, special=name)


def _difference(name: str, args: tuple[Any, ...], i: int) -> Any:
    if args[i].op == "const":
        return 0.0
    step = 1e-5 * abs(args[i]) + 1e-12
    above, below = (apply(name, *args[:i], args[i] + h, *args[i + 1 :]) for h in (step, -step))
    return (above - below) / (2 * step)


def _multiply(a: Any, b: Any) -> Any:
    """Zero times anything is zero, as in JAGS: residual deviances rely on `0 * log(0)`."""
    product = np.multiply(a, b)
    return np.where((a == 0) | (b == 0), 0.0, product) if np.isnan(product).any() else product


def _truth(test: Function) -> Function:
    return lambda *args: np.asarray(test(*args), np.float64)


def _connective(combine: Function) -> Function:
    def bounds(a: Interval, b: Interval) -> Interval:
        surely = combine(not side.holds_zero for side in (a, b))
        possibly = combine(side[:2] != (0, 0) for side in (a, b))
        return Interval(float(surely), float(possibly), True)

    return bounds


def _extreme(choose: Function) -> Function:
    return lambda a, b: Interval(choose(a.lo, b.lo), choose(a.hi, b.hi), a.integer and b.integer)


def _probability(x: Interval) -> Interval:
    """The bounds of a distribution function, which reaches 0 or 1 only at infinity."""
    return UNIT if x.finite else Interval(0, 1) if x[:2] != ANYTHING[:2] else ANYTHING


primitive("add", np.add, bounds=interval.add, partials=lambda _, a, b: (1.0, 1.0))
primitive("mul", _multiply, bounds=interval.mul, partials=lambda _, a, b: (b, a))
primitive(
    "div",
    np.divide,
    bounds=lambda a, b: interval.mul(a, interval.reciprocal(b)),
    partials=lambda y, a, b: (1 / b, -y * (1 / b)),
    cost=8,
)
power = primitive(
    "pow",
    np.power,
    bounds=interval.power,
    partials=lambda y, a, b: (b * a ** (b - 1), y * log(a)),
    cost=10,
)
primitive("abs", np.abs, bounds=interval.absolute, partials=lambda _, a: (where(a < 0, -1.0, 1.0),))

# Comparisons with NaN are false. Any value but 0 is true.
primitive("lt", _truth(np.less), bounds=interval.less)
primitive("le", _truth(np.less_equal), bounds=interval.less_equal)
equal = primitive("eq", _truth(np.equal), bounds=interval.equal)
primitive("and", _truth(np.logical_and), bounds=_connective(all))
primitive("or", _truth(np.logical_or), bounds=_connective(any))
where: Function = primitive(
    "where",
    lambda test, a, b: np.where(test != 0, a, b),
    bounds=lambda _, a, b: interval.hull(a, b),
    partials=lambda _, test, a, b: (0.0, ~~test, ~test),
)
# Both give NaN if either argument is NaN.
minimum = primitive("min", np.minimum, bounds=_extreme(min), partials=lambda _, a, b: (a <= b, b < a))
maximum = primitive("max", np.maximum, bounds=_extreme(max), partials=lambda _, a, b: (b <= a, a < b))
floor = primitive("floor", np.floor, bounds=increasing(np.floor, image=_WHOLE))
detached = primitive("detached", np.positive, bounds=lambda x: x, cost=0)  # passes on no derivative
# `rint` with the derivative 1, for counts that a gradient guides.
nearest = primitive("nearest", np.rint, bounds=increasing(np.rint, image=_WHOLE), partials=lambda *_: (1.0,))
rint = primitive("rint", np.rint, bounds=increasing(np.rint, image=_WHOLE))  # halves go to even

exp = primitive(
    "exp",
    np.exp,
    bounds=increasing(np.exp, image=Interval(TINY, math.inf)),
    partials=lambda y, _: (y,),
    cost=24,
)
expm1 = primitive("expm1", np.expm1, bounds=increasing(np.expm1), partials=lambda _, x: (exp(x),), cost=30)
log: Function = primitive(
    "log", np.log, bounds=increasing(np.log, NON_NEGATIVE), partials=lambda _, x: (1 / x,), cost=32
)
log1p = primitive(
    "log1p",
    np.log1p,
    bounds=increasing(np.log1p, Interval(-1, math.inf)),
    partials=lambda _, x: (1 / (1 + x),),
    cost=36,
)
ilogit: Function = primitive(
    "ilogit",
    _scipy("expit"),
    bounds=_probability,
    partials=lambda y, x: (y * ilogit(-x),),
    cost=34,
)
softplus = primitive(  # log(1 + exp(x))
    "softplus",
    lambda x: np.logaddexp(0, x),
    bounds=lambda x: POSITIVE if x.finite else ANYTHING,
    partials=lambda _, x: (ilogit(x),),
    cost=56,
)
logaddexp = primitive(  # log(exp(a) + exp(b)); minus infinity if both are
    "logaddexp",
    np.logaddexp,
    bounds=lambda a, b: Interval(max(a.lo, b.lo), max(a.hi, b.hi) + 1),
    partials=lambda _, a, b: (ilogit(gap(a, b)), ilogit(-gap(a, b))),
    cost=60,
)
phi = primitive(  # the standard normal distribution function
    "phi",
    _scipy("ndtr"),
    bounds=_probability,
    partials=lambda _, x: (exp(-0.5 * x**2 - LOG_SQRT_2PI),),
    cost=70,
    special="ndtr",
)
log_phi = primitive(
    "log_phi",
    _scipy("log_ndtr"),
    bounds=lambda x: Interval(-BIG if x.finite else -math.inf, 0.0),
    partials=lambda y, x: (exp(-0.5 * x**2 - LOG_SQRT_2PI - y),),
    cost=100,
    special="log_ndtr",
)
lgamma = primitive(
    "lgamma",
    _scipy("gammaln"),
    bounds=lambda x: Interval(-1, BIG) if x.within(POSITIVE) else ANYTHING,
    partials=lambda _, x: (digamma(x),),
    cost=100,
    special="gammaln",
)
digamma: Function = special("psi")
probit = special("ndtri", lambda y, _: (exp(0.5 * y**2 + LOG_SQRT_2PI),))

# Machine code takes these from the C maths library, under their names here.
sin = primitive("sin", np.sin, bounds=lambda _: Interval(-1, 1), partials=lambda _, x: (cos(x),), cost=150)
cos: Function = primitive("cos", np.cos, bounds=lambda _: Interval(-1, 1), partials=lambda _, x: (-sin(x),), cost=150)
tan = primitive("tan", np.tan, partials=lambda y, _: (1 + y**2,), cost=150)
asin = primitive("asin", np.arcsin, partials=lambda _, x: ((1 - x**2) ** -0.5,), cost=150)
acos = primitive("acos", np.arccos, partials=lambda _, x: (-((1 - x**2) ** -0.5),), cost=150)
atan = primitive("atan", np.arctan, bounds=increasing(np.arctan), partials=lambda _, x: (1 / (1 + x**2),), cost=150)
sinh = primitive("sinh", np.sinh, bounds=increasing(np.sinh), partials=lambda _, x: (cosh(x),), cost=150)
cosh: Function = primitive("cosh", np.cosh, partials=lambda _, x: (sinh(x),), cost=150)
tanh = primitive("tanh", np.tanh, bounds=increasing(np.tanh), partials=lambda y, _: (1 - y**2,), cost=150)
asinh = primitive("asinh", np.arcsinh, partials=lambda _, x: ((1 + x**2) ** -0.5,), cost=150)
acosh = primitive("acosh", np.arccosh, partials=lambda _, x: ((x**2 - 1) ** -0.5,), cost=150)
atanh = primitive("atanh", np.arctanh, partials=lambda _, x: (1 / (1 - x**2),), cost=150)


def sqrt(x: Any) -> Any:
    return power(x, 0.5)


def is_whole(x: Any) -> Any:
    return equal(x, floor(x))


def gap(a: Any, b: Any) -> Any:
    """`a - b`, and 0 where both are the same infinity."""
    return a - b if a.bounds.finite or b.bounds.finite else where(equal(a, b), 0.0, a - b)


def _random(name: str, numpy: Function, bounds: Interval) -> Function:
    return primitive(name, numpy, bounds=lambda *_: bounds, cost=100, random=True)


def _checked(draw: Function, valid: Function) -> Function:
    """A random primitive gives NaN for invalid parameters, where numpy would raise."""

    def checked(rng: np.random.Generator, shape: tuple[int, ...], *args: Any) -> Any:
        good = valid(*args)
        return np.where(good, draw(rng, shape, *(np.where(good, arg, 0) for arg in args)), np.nan)

    return checked


LARGEST_COUNT = 2.0**53

# Each call makes a new, independent draw for every instance of the plate that ends up holding it.
random_uniform = _random("uniform", lambda rng, shape: rng.random(shape), Interval(0, interval.BELOW_ONE))
random_normal = _random("normal", lambda rng, shape: rng.standard_normal(shape), REAL)
random_exponential = _random("exponential", lambda rng, shape: rng.standard_exponential(shape), Interval(0, BIG))
random_gamma = _random(
    "gamma",
    _checked(lambda rng, shape, a: rng.standard_gamma(a, shape), lambda a: (a >= 0) & (a <= BIG)),
    Interval(0, BIG),
)
random_poisson = _random(
    "poisson",
    _checked(lambda rng, shape, mean: rng.poisson(mean, shape), lambda mean: (mean >= 0) & (mean <= LARGEST_COUNT)),
    Interval(0, BIG, True),
)
random_binomial = _random(
    "binomial",
    _checked(
        lambda rng, shape, p, n: rng.binomial(n.astype(np.int64), p, shape),
        lambda p, n: (p >= 0) & (p <= 1) & (n >= 0) & (n <= LARGEST_COUNT),
    ),
    Interval(0, BIG, True),
)
