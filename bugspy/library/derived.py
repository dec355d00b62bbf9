"""Density, distribution and quantile functions, made from the entries of the distributions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bugspy.algebra.ops import equal, exp, where
from bugspy.algebra.tensor import Tensor
from bugspy.library.arrays import every
from bugspy.library.conditions import all_hold
from bugspy.library.function import Function
from bugspy.library.law import Distribution, Law
from bugspy.library.table import DISTRIBUTION_READINGS, add

GROUP = "Derived"
WITH_TAILS = (
    *("beta", "betabin", "bin", "chisqr", "dexp", "exp", "f", "gamma", "gen.gamma", "hyper", "lnorm", "logis"),
    *("nchisqr", "negbin", "norm", "nt", "par", "pois", "scaled.gamma", "t", "weib"),
)


def _log_density(law: Law, y: Tensor) -> Any:
    possible = all_hold(law.value_conditions(y))
    return where(possible if len(y.shape) > 1 else possible & ~(abs(y) >= math.inf), law.log_density(y), -math.inf)


_KINDS: dict[str, tuple[str, Callable[[Law, Tensor], Any]]] = {
    "logdensity.": ("log density", _log_density),
    "d": ("density", lambda law, y: exp(_log_density(law, y))),
    "p": ("distribution function", lambda law, y: exp(law.log_mass(None, y))),
    "q": ("quantile function", Law.quantile),
}


def _evaluate(entry: Distribution, formula: Callable[[Law, Tensor], Any], *arguments: Tensor) -> Tensor:
    if not entry.value and not any(entry.ranks) and len(arguments[0].shape) > 1:
        shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
        return _evaluate(entry, formula, *(a.broadcast(*shape).reshape(-1) for a in arguments)).reshape(*shape)
    law = Law(entry, arguments[1:])
    valid = all_hold(law.parameter_conditions()) & every(equal(arguments[0], arguments[0]))
    return where(valid, formula(law, arguments[0]), math.nan)


def derive(entry: Distribution, prefix: str, stem: str) -> Function:
    what, formula = _KINDS[prefix]
    first = "probability" if prefix == "q" else f"value[{','.join(str(entry.value))}]" if entry.value else "value"
    rest = entry.signature.partition("(")[2]
    needs = [f"{name} must {allowed.phrase}" for name, allowed in entry.requires.items()]
    return Function(
        f"{prefix}{stem}({first}{', ' * bool(entry.parameters)}{rest}",
        f"The {what} of {entry.name}.",
        dialect="jags",
        formula=functools.partial(_evaluate, entry, formula),
        needs="; ".join(needs + ["the probability must be between 0 and 1"] * (prefix == "q")),
    )


def add_derived() -> None:
    for name, readings in DISTRIBUTION_READINGS.items():
        entry = next((entry for entry in readings if entry.dialect == "jags"), readings[0])
        stem = name.removeprefix("d")
        if stem in WITH_TAILS and stem != name:
            add(GROUP, *(derive(entry, prefix, stem) for prefix in _KINDS))
        elif name == entry.name and not (entry.observable or entry.given_field):
            add(GROUP, derive(entry, "logdensity.", stem))
