"""The sum of a series over a count, with its derivatives, to a tolerance that the current parameters decide."""

import math

import numba
import numpy as np

from bugspy.algebra.plates import Routine
from bugspy.jit import Floats, Ints, advance, jit, kernel, pointer_like, subroutine
from bugspy.plan.elimination.series_panels import MOST_SINGLE_TERMS, bell_stride, sum_panels
from bugspy.plan.elimination.series_terms import (
    BY_SHIFT,
    BY_SLOPE,
    INPUTS,
    LOG_START,
    LOW,
    OUTPUTS,
    PARTNER,
    RATE,
    RATIOS,
    REACH,
    SHIFT,
    SLOPE,
    START,
    SUM,
    TABLED,
    TOLERANCE,
    any_success,
    digamma,
    fixed_ratio,
    log_any_success_slope,
    log_term,
    open_row,
    output_width,
    ratio_at,
)

_LARGEST = 1e280


@subroutine
def _late_start(record: Floats, x: Floats, chances: int) -> tuple[float, float]:
    """A late count whose earlier terms are negligible together, and the mode. NaN if that is out of reach."""
    low, raised = record[LOW], max(x[SHIFT], record[PARTNER])
    below, mode = low, low + record[REACH]
    if not ratio_at(record, x, chances, raised, mode) <= 1:
        return math.nan, math.nan
    while mode - below > 1:
        middle = np.floor((below + mode) / 2)
        below, mode = (middle, mode) if ratio_at(record, x, chances, raised, middle) > 1 else (below, middle)
    # With the raised shift the terms are no smaller, and they rise all the way to the mode.
    level = log_term(record, x, chances, x[SHIFT], low, mode) + math.log(TOLERANCE / (mode - low))
    start, above = low, mode
    while above - start > max(1.0, (mode - above) / 32):
        middle = np.floor((start + above) / 2)
        negligible = log_term(record, x, chances, raised, low, middle) < level
        start, above = (middle, above) if negligible else (start, middle)
    return start, mode


@subroutine
def _climb_tabled(record: Floats, rate: float, y: Floats) -> bool:
    """The commonest case, four terms at a time: only the rate varies, and the tabled ratios are enough."""
    term, total, moment = 1.0, 1.0, 0.0
    for k in range(0, TABLED, 4):
        ratios = advance(record, RATIOS + k)
        last = rate * ratios[3]
        first = rate * ratios[0]
        second = first * (rate * ratios[1])
        third = second * (rate * ratios[2])
        fourth = third * last
        block = term * (first + second + third + fourth)
        total += block
        moment += k * block + term * (first + 2 * second + 3 * third + 4 * fourth)
        term *= fourth
        if term * last <= TOLERANCE * total * (1 - last):
            y[LOG_START], y[SUM], y[START] = 0.0, total, record[LOW]
            y[BY_SLOPE], y[BY_SHIFT] = moment / total, 0.0
            return total < _LARGEST
    return False


@subroutine
def _climb(record: Floats, x: Floats, chances: int, start: float, most: int, y: Floats) -> bool:
    """Sum upwards from `start`. False if `most` terms were too few, or overflowed."""
    low, shift, raised = record[LOW], x[SHIFT], max(x[SHIFT], record[PARTNER])
    shifted = not math.isnan(record[PARTNER])
    # For each chance: the probability of any success in n trials, and of none in n - 1.
    by_chance, some, none = advance(y, OUTPUTS), advance(y, OUTPUTS + chances), advance(y, OUTPUTS + 2 * chances)
    for j in range(chances):
        chance = x[INPUTS + 2 * j]
        by_chance[j], some[j], none[j] = 0.0, any_success(chance, start), (1 - chance) ** int(start - 1)
    n, term, total, moment, harmonic, by_shift = start, 1.0, 1.0, start, 0.0, 0.0
    for k in range(int(start - low), int(start - low) + most):
        ratio = x[RATE] * (record[RATIOS + k] if k < TABLED else fixed_ratio(record, n))
        for j in range(chances):
            chance, hits, inverse = x[INPUTS + 2 * j], x[INPUTS + 2 * j + 1], 1 / some[j]
            by_chance[j] += term * n * none[j] * inverse
            none[j] *= 1 - chance
            some[j] += none[j] * chance
            ratio *= some[j] * inverse if hits == 1 else (some[j] * inverse) ** int(hits)
        bound = ratio * (n + raised) if shifted else ratio
        if term * bound <= TOLERANCE * total * (1 - bound):
            y[LOG_START], y[SUM], y[START] = 0.0, total, start
            y[BY_SLOPE], y[BY_SHIFT] = moment / total - low, by_shift / total
            for j in range(chances):
                chance, hits = x[INPUTS + 2 * j], x[INPUTS + 2 * j + 1]
                by_chance[j] = hits * (by_chance[j] / total - log_any_success_slope(chance, low))
            return True
        term *= ratio * (n + shift) if shifted else ratio
        if shifted and term > 0:
            harmonic += 1 / (n + shift)
            by_shift += term * harmonic
        n += 1
        total += term
        moment += term * n
        if not total < _LARGEST:
            break
    return False


@subroutine
def _sum_any(record: Floats, x: Floats, chances: int, y: Floats) -> None:
    low, shift = record[LOW], x[SHIFT]
    if _climb(record, x, chances, low, 4 * TABLED, y):
        return
    start, mode = _late_start(record, x, chances)
    stride = bell_stride(record, x, chances, start, mode)
    if not stride and mode - start < MOST_SINGLE_TERMS / 2 and _climb(record, x, chances, start, MOST_SINGLE_TERMS, y):
        if start > low and not math.isnan(record[PARTNER]):
            y[BY_SHIFT] += digamma(start + shift) - digamma(low + shift)
    elif not (start >= low and sum_panels(record, x, chances, start, stride, y)):
        y[LOG_START] = y[SUM] = y[START] = y[BY_SLOPE] = y[BY_SHIFT] = math.nan
        return
    y[LOG_START] = log_term(record, x, chances, shift, low, start) if start > low else 0.0


@subroutine
def _sum(x: Floats, y: Floats, width: int, table: Ints) -> None:
    record, chances = open_row(x, width, table)
    if chances or not math.isnan(record[PARTNER]) or not _climb_tabled(record, x[RATE], y):
        _sum_any(record, x, chances, y)


@kernel
def _forward(x: Floats, y: Floats, m: int, k: int, table: Ints) -> None:
    _sum(x, y, m, table)


@kernel
def _reverse(x: Floats, y: Floats, dy: Floats, dx: Floats, m: int, k: int, table: Ints) -> None:
    """`LOG_START` carries the adjoint of the log of the whole sum."""
    weight = dy[LOG_START]
    if weight != 0:
        dx[SLOPE] += weight * y[BY_SLOPE]
        dx[SHIFT] += weight * y[BY_SHIFT]
        for j in range(open_row(x, m, table)[1]):
            dx[INPUTS + 2 * j] += weight * y[OUTPUTS + j]


@jit
def _sum_rows(inputs: np.ndarray, outputs: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(inputs)):
        x = pointer_like(inputs[row].ctypes.data, numba.float64)
        y = pointer_like(outputs[row].ctypes.data, numba.float64)
        _sum(x, y, inputs.shape[1], pointer_like(table.ctypes.data, numba.int32))


@jit
def _fill_ratios(records: np.ndarray) -> None:
    for row in range(len(records)):
        record = pointer_like(records[row].ctypes.data, numba.float64)
        for k in range(TABLED):
            record[RATIOS + k] = fixed_ratio(record, record[LOW] + k)


def routine(records: np.ndarray) -> Routine:
    """The sum of a series, given one record in each row of an array. This fills in their ratios."""
    _fill_ratios(records)
    table = records.ravel().view(np.int32)

    def numpy(inputs: np.ndarray) -> np.ndarray:
        outputs = np.zeros((len(inputs), output_width(inputs.shape[1])))
        _sum_rows(np.ascontiguousarray(inputs, np.float64), outputs, table)
        return outputs

    return Routine("series", numpy, _forward, _reverse, cost=lambda m: 100.0 + 100 * (m - INPUTS), table=table)
