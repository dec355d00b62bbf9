"""What is known of an expression's values before it runs: bounds, and whether they are whole numbers.

The bounds describe real arithmetic, not its rounding: `TINY` as a lower bound means "above zero", `BELOW_ONE`
means "below one", and `BIG` means "finite".
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TINY = 5e-324
BIG = sys.float_info.max
BELOW_ONE = 1 - 2.0**-53


class Interval(NamedTuple):
    lo: float
    hi: float
    integer: bool = False

    @property
    def finite(self) -> bool:
        return self.lo > -math.inf and self.hi < math.inf

    @property
    def holds_zero(self) -> bool:
        return self.lo <= 0 <= self.hi

    def within(self, other: "Interval") -> bool:
        return other.lo <= self.lo and self.hi <= other.hi


ANYTHING = Interval(-math.inf, math.inf)  # NaN too
REAL = Interval(-BIG, BIG)
POSITIVE = Interval(TINY, BIG)
NON_NEGATIVE = Interval(0.0, math.inf)
UNIT = Interval(TINY, BELOW_ONE)
BOOLEAN = Interval(0.0, 1.0, True)


def of_values(values: np.ndarray) -> Interval:
    if values.size == 0:
        return BOOLEAN
    lo, hi = (float(values.min()), float(values.max())) if values.ndim else (float(values),) * 2
    if math.isnan(lo):
        return ANYTHING
    return Interval(lo, hi, lo.is_integer() and (lo == hi or bool((values == np.rint(values)).all())))


def hull(*parts: Interval) -> Interval:
    return Interval(min(p.lo for p in parts), max(p.hi for p in parts), all(p.integer for p in parts))


def _result(lo: float, hi: float, a: Interval, b: Interval) -> Interval:
    if math.isnan(lo) or math.isnan(hi):
        return ANYTHING
    if a.finite and b.finite:
        lo, hi = max(lo, -BIG), min(hi, BIG)
    return Interval(lo, hi, a.integer and b.integer)


def add(a: Interval, b: Interval) -> Interval:
    hi = a.hi + b.hi
    if hi == 1 and (a.hi, b.hi) in ((1, -TINY), (-TINY, 1)):
        hi = BELOW_ONE
    return _result(a.lo + b.lo, hi, a, b)


def mul(a: Interval, b: Interval) -> Interval:
    def product(x: float, y: float) -> float:
        return 0.0 if x == 0 or y == 0 else x * y or math.copysign(TINY, x * y)

    corners = [product(x, y) for x in a[:2] for y in b[:2]]
    return _result(min(corners), max(corners), a, b)


def reciprocal(a: Interval) -> Interval:
    if a.lo >= 0 and a.hi > 0:
        return Interval(max(1 / a.hi, TINY), min(1 / a.lo, BIG) if a.lo else math.inf)
    if a.hi < 0:
        return Interval(max(1 / a.hi, -BIG), min(1 / a.lo, -TINY))
    return ANYTHING


def absolute(a: Interval) -> Interval:
    return Interval(max(a.lo, -a.hi, 0.0), max(-a.lo, a.hi), a.integer)


def power(a: Interval, b: Interval) -> Interval:
    if b.lo == b.hi and b.integer and b.lo % 2 == 0:
        a = absolute(a)
    integer = a.integer and b.integer and b.lo >= 0
    if a.lo < 0:
        return Interval(-BIG, BIG, integer) if a.finite and b.integer and b.lo >= 0 else ANYTHING
    with np.errstate(all="ignore"):
        corners = np.power.outer(np.array(a[:2]), np.array(b[:2]))
    lo, hi = float(corners.min()), float(corners.max())
    if a.hi < 1 and b.lo > 0:
        hi = min(hi, BELOW_ONE)
    bounded = a.finite and b.finite and (a.lo > 0 or b.lo >= 0)
    return Interval(max(lo, TINY) if a.lo > 0 else lo, min(hi, BIG) if bounded else hi, integer)


def increasing(
    function: Callable[[float], float], domain: Interval = ANYTHING, image: Interval = ANYTHING
) -> Callable[[Interval], Interval]:
    """The rule for an increasing function that maps finite points of `domain` into `image`."""

    def rule(a: Interval) -> Interval:
        if not a.within(domain):
            return ANYTHING
        with np.errstate(all="ignore"):
            lo, hi = float(function(a.lo)), float(function(a.hi))
        # The extreme bounds stand for open ends, whose images are further out than their rounded values.
        if a.lo == TINY and function is np.log:
            lo = -BIG
        lo = min(max(lo, image.lo), image.hi) if a.lo > -math.inf else lo
        hi = max(min(hi, image.hi), image.lo) if a.hi < math.inf else hi
        return Interval(lo, hi, image.integer)

    return rule


def less(a: Interval, b: Interval) -> Interval:
    return _verdict(a.hi < b.lo, a.lo >= b.hi, a, b)


def less_equal(a: Interval, b: Interval) -> Interval:
    return _verdict(a.hi <= b.lo, a.lo > b.hi, a, b)


def equal(a: Interval, b: Interval) -> Interval:
    return _verdict(a.lo == a.hi == b.lo == b.hi, a.hi < b.lo or b.hi < a.lo, a, b)


def _verdict(always: bool, never: bool, a: Interval, b: Interval) -> Interval:
    # A comparison with NaN is false, so one with an unknown side is never certain to hold.
    always = always and ANYTHING[:2] not in (a[:2], b[:2])
    return Interval(float(always), float(not never), True)
