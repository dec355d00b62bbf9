"""The terms of a series over a count, and the layout of the cells that describe them.

Term `n + 1` is term `n` times

    exp(slope) * (n + shift) * (1 + 1/n)**power * prod(n + a) * prod(c - n) / prod(n + b)

and times the growth of some factors `(1 - (1 - chance)**n)**hits`, for at least one success in `n` trials. Only
the slope, the shift and the chances depend on parameters. The rest is a *record*, which the planner has
checked: once `shift` is raised to the record's `partner`, the ratio never rises with `n`. So it bounds each
tail by a geometric series.
"""

import math

import numba

from bugspy.jit import Floats, Ints, advance, pointer_like, subroutine

TOLERANCE = 1e-12  # of each tail, relative to the sum
TABLED = 64  # ratios that a record holds, from its lowest count on
_ASYMPTOTIC = 30.0  # from here on, three terms of Stirling's series are exact to rounding

# A row of inputs, which ends with pairs (chance, hits). RATE is exp(slope), and RECORD a place in the table.
SLOPE, RATE, SHIFT, RECORD, INPUTS = range(5)
# A row of outputs. The sum is SUM times the term at START, whose log over the lowest term is LOG_START. The
# derivatives are those of the log of the whole. The row ends with a derivative and two spare cells for each chance.
LOG_START, SUM, START, BY_SLOPE, BY_SHIFT, OUTPUTS = range(6)
# A record. PARTNER is NaN if there is no factor `n + shift`. The numbers a, b and c follow the tabled ratios.
# A series whose mode is more than REACH above its lowest count has zero density.
LOW, HIGH, REACH, PARTNER, POWER, A_COUNT, B_COUNT, C_COUNT, RATIOS = range(9)


def output_width(input_width: int) -> int:
    return OUTPUTS + 3 * (input_width - INPUTS) // 2


@subroutine
def open_row(x: Floats, width: int, table: Ints) -> tuple:
    """The record of a row of inputs, and the number of its chances."""
    chances = 0
    while INPUTS + 2 * chances < width and x[INPUTS + 2 * chances + 1] > 0:
        chances += 1
    return advance(pointer_like(table, numba.float64), int(x[RECORD])), chances


@subroutine
def fixed_ratio(record: Floats, n: float) -> float:
    """The factors of the ratio that hold no parameter."""
    ups, downs = int(record[A_COUNT]), int(record[B_COUNT])
    a = advance(record, RATIOS + TABLED)
    ratio = (1 + 1 / n) ** record[POWER] if record[POWER] else 1.0
    for k in range(downs):
        ratio *= (n + a[k] if k < ups else 1.0) / (n + a[ups + k])
    for k in range(int(record[C_COUNT])):
        ratio *= a[ups + downs + k] - n
    return ratio if n < record[HIGH] else 0.0


@subroutine
def any_success(chance: float, n: float) -> float:
    return chance if n == 1 else -math.expm1(n * math.log1p(-chance))


@subroutine
def log_any_success_slope(chance: float, n: float) -> float:
    """The derivative of `log(any_success(chance, n))` by the chance."""
    return n * (1.0 if n == 1 else math.exp((n - 1) * math.log1p(-chance))) / any_success(chance, n)


@subroutine
def ratio_at(record: Floats, x: Floats, chances: int, shift: float, n: float) -> float:
    """Term `n + 1` over term `n`."""
    place = n - record[LOW]
    ratio = x[RATE] * (record[RATIOS + int(place)] if place < TABLED else fixed_ratio(record, n))
    for j in range(chances):
        chance, hits = x[INPUTS + 2 * j], int(x[INPUTS + 2 * j + 1])
        ratio *= (1 - chance + chance / any_success(chance, n)) ** hits
    return ratio if math.isnan(record[PARTNER]) else ratio * (n + shift)


@subroutine
def digamma(z: float) -> float:
    value = 0.0
    while 0 < z < _ASYMPTOTIC:
        value -= 1 / z
        z += 1
    w = 1 / (z * z)
    return value + math.log(z) - 0.5 / z - w * (1 / 12 - w * (1 / 120 - w / 252))


@subroutine
def _stirling_error(z: float) -> float:
    w = 1 / (z * z)
    return (1 / 12 - w * (1 / 360 - w / 1260)) / z


@subroutine
def _log_rise(z: float, step: float) -> float:
    """`lgamma(z + step) - lgamma(z)`, without the cancellation where `z` is large."""
    if min(z, z + step) < _ASYMPTOTIC:
        return math.lgamma(z + step) - math.lgamma(z)
    leading = (z - 0.5) * math.log1p(step / z) + step * (math.log(z + step) - 1)
    return leading + _stirling_error(z + step) - _stirling_error(z)


@subroutine
def _log_rise_over_factorial(a: float, base: float, n: float) -> float:
    """The change in `lgamma(n + a) - lgamma(n + 1)` from `n = base`. It is taken along the shorter step."""
    if abs(1 - a) < n - base:
        return _log_rise(base + a, 1 - a) - _log_rise(n + a, 1 - a)
    return _log_rise(base + a, n - base) - _log_rise(base + 1, n - base)


@subroutine
def log_term(record: Floats, x: Floats, chances: int, shift: float, base: float, n: float) -> float:
    """The log of term `n` over the earlier term `base`. It is smooth in `n`, which need not be whole."""
    ups, downs, shifted = int(record[A_COUNT]), int(record[B_COUNT]), not math.isnan(record[PARTNER])
    a = advance(record, RATIOS + TABLED)
    # The factorials cancel as whole numbers, and not as huge logs.
    log = x[SLOPE] * (n - base) + (ups + shifted - downs) * _log_rise(base + 1, n - base)
    log += record[POWER] * math.log(n / base) if record[POWER] else 0.0
    for k in range(ups + downs):
        log += _log_rise_over_factorial(a[k], base, n) * (1 if k < ups else -1)
    for k in range(int(record[C_COUNT])):
        log += _log_rise(a[ups + downs + k] + 1 - n, n - base)
    for j in range(chances):
        chance, hits = x[INPUTS + 2 * j], x[INPUTS + 2 * j + 1]
        log += hits * math.log(any_success(chance, n) / any_success(chance, base))
    return log + _log_rise_over_factorial(shift, base, n) if shifted else log
