"""Long series, summed and inverted a panel of terms at a time.

On a panel the terms are nearly a polynomial, which the Gauss rule of the discrete Chebyshev polynomials sums
from a few points (Gautschi 2004, section 1.5.2). Panels grow with the series, so its length hardly matters.
A bell that is far from both ends needs still fewer: the trapezoid rule converges geometrically on it (Trefethen
and Weideman 2014), so one term stands for each panel.
"""

import math

import numpy as np

from bugspy.jit import Floats, advance, subroutine
from bugspy.plan.elimination import series_terms as terms
from bugspy.plan.elimination.series_terms import (
    BY_SHIFT,
    BY_SLOPE,
    HIGH,
    INPUTS,
    LOW,
    OUTPUTS,
    PARTNER,
    SHIFT,
    START,
    SUM,
    TOLERANCE,
)

MOST_SINGLE_TERMS = 3000  # cost about as much as the panels of a series
_POINTS = 8
_LEGENDRE = tuple(np.polynomial.legendre.leggauss(_POINTS)[0].tolist())  # the points of an endless panel
_SHORTEST = 32.0  # of a panel, other than a single term
_LOG_RANGE = 4.0  # of the terms in a panel, for which the rule errs by less than the tolerance
_STRIDES_IN_SD = 1.5  # on a normal curve, the trapezoid rule then errs by exp(-44)
_LAST_WHOLE = 2.0**53


@subroutine
def _gauss_point(length: float, k: int) -> tuple[float, float]:
    """A point of the rule for a sum over 0 to `length - 1`, and its weight, by Newton's method."""
    if length == 1:
        return 0.0, 1.0
    point, weight = _LEGENDRE[k], 0.0
    for _ in range(4):
        before, value, slope_before, slope, norm = 1.0, point, 0.0, 1.0, 1.0
        for j in range(1, _POINTS):
            beta = (j * j - (j * j / length) ** 2) / (4 * j * j - 1)
            slope_before, slope = slope, value + point * slope - beta * slope_before
            before, value = value, point * value - beta * before
            norm *= beta
        point, weight = point - value / slope, norm / (before * slope)
    return (length * (1 + point) - 1) / 2, length * weight


@subroutine
def _panel_length(record: Floats, x: Floats, chances: int, n: float) -> float:
    """Of the panel from `n`. The poles of the terms lie beyond the ends of the series, a panel or more away."""
    length = np.floor(min(n - record[LOW], (record[HIGH] - n) / 2))
    steepness = abs(math.log(terms.ratio_at(record, x, chances, x[SHIFT], n)))
    length = np.floor(min(length, _LOG_RANGE / steepness))
    while length >= _SHORTEST:
        if length * abs(math.log(terms.ratio_at(record, x, chances, x[SHIFT], n + length))) <= _LOG_RANGE:
            return length
        length = np.floor(0.7 * length)
    return 1.0


@subroutine
def _share(record: Floats, x: Floats, chances: int, start: float, n: float, length: float, k: int) -> tuple:
    """The count at point `k` of the panel from `n`, and its part of the sum, relative to the term at `start`."""
    offset, weight = _gauss_point(length, k)
    return n + offset, weight * math.exp(terms.log_term(record, x, chances, x[SHIFT], start, n + offset))


@subroutine
def _is_last(record: Floats, x: Floats, chances: int, start: float, n: float, total: float) -> bool:
    """Whether the terms from `n` on are negligible."""
    if n > record[HIGH]:
        return True
    bound = terms.ratio_at(record, x, chances, max(x[SHIFT], record[PARTNER]), n)
    return bound < 1 and _share(record, x, chances, start, n, 1.0, 0)[1] <= TOLERANCE * total * (1 - bound)


@subroutine
def bell_stride(record: Floats, x: Floats, chances: int, start: float, mode: float) -> float:
    """The step between the terms that are enough for a wide bell that rises from `start`, or 0 for other series."""
    rise = mode - start
    if not (2 * rise < start - record[LOW] and 4 * rise < record[HIGH] - mode):
        return 0.0
    sd = math.sqrt(rise / math.log(terms.ratio_at(record, x, chances, x[SHIFT], start)))
    return np.floor(sd / _STRIDES_IN_SD) if _SHORTEST < sd < rise else 0.0


@subroutine
def sum_panels(record: Floats, x: Floats, chances: int, start: float, stride: float, y: Floats) -> bool:
    """Fill in the sum from `start` and its derivatives. False if the terms overflow, or outlast whole numbers."""
    low, shifted, by_chance = record[LOW], not math.isnan(record[PARTNER]), advance(y, OUTPUTS)
    n, total, moment, by_shift = start, 0.0, 0.0, 0.0
    for j in range(chances):
        by_chance[j] = 0.0
    while not _is_last(record, x, chances, start, n, total):
        length = 1.0 if stride else _panel_length(record, x, chances, n)
        for k in range(_POINTS if length > 1 else 1):
            count, share = _share(record, x, chances, start, n, length, k)
            share *= max(stride, 1.0)
            total += share
            moment += share * (count - start)
            by_shift += share * terms.digamma(count + x[SHIFT]) if shifted else 0.0
            for j in range(chances):
                by_chance[j] += share * terms.log_any_success_slope(x[INPUTS + 2 * j], count)
        n += max(stride, length)
        if not (total < math.inf and n < _LAST_WHOLE):
            return False
    y[SUM], y[START], y[BY_SLOPE] = total, start, start - low + moment / total
    y[BY_SHIFT] = by_shift / total - terms.digamma(low + x[SHIFT]) if shifted else 0.0
    for j in range(chances):
        chance, hits = x[INPUTS + 2 * j], x[INPUTS + 2 * j + 1]
        by_chance[j] = hits * (by_chance[j] / total - terms.log_any_success_slope(chance, low))
    return True


@subroutine
def invert_panels(record: Floats, x: Floats, chances: int, y: Floats, n: float, rest: float) -> float:
    """The count at which the terms from `n` on add up to `rest`. The panel that holds it is halved."""
    start, longest = y[START], math.inf
    while not _is_last(record, x, chances, start, n, y[SUM]):
        length = min(_panel_length(record, x, chances, n), longest if longest >= _SHORTEST else 1.0)
        panel = 0.0
        for k in range(_POINTS if length > 1 else 1):
            panel += _share(record, x, chances, start, n, length, k)[1]
        if panel < rest:
            n, rest = n + length, rest - panel
            longest = longest if length > 1 else 2 * longest  # rounding may have left the count in a later panel
        elif length == 1:
            break
        else:
            longest = np.floor(length / 2)
    return min(n, record[HIGH])
