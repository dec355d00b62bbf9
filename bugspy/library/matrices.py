"""Routines on symmetric positive definite matrices: Cholesky factor, log determinant and inverse.

Each reads the mean of a matrix and its transpose, and gives NaN unless they agree and are positive definite.
"""

import contextlib
import math
from typing import Any

import numpy as np

from bugspy.algebra.plates import Routine
from bugspy.algebra.tensor import Tensor
from bugspy.jit import Floats, kernel, subroutine

_ASYMMETRY = 1e-7  # allowed, as a share of the geometric mean of the two diagonal elements


def square(rows: np.ndarray) -> np.ndarray:
    order = math.isqrt(rows.shape[1])
    return rows.reshape(len(rows), order, order)


def _factors(rows: np.ndarray) -> np.ndarray:
    matrices = square(rows)
    roots, flipped = np.sqrt(matrices.diagonal(axis1=1, axis2=2)), matrices.swapaxes(1, 2)
    valid = (abs(matrices - flipped) <= _ASYMMETRY * roots[:, :, None] * roots[:, None, :]).all(axis=(1, 2))
    symmetric, factors = (matrices + flipped) / 2, np.full(matrices.shape, np.nan)
    try:
        factors[valid] = np.linalg.cholesky(symmetric[valid])
    except np.linalg.LinAlgError:  # numpy does not say which of them failed
        for i in np.flatnonzero(valid):
            with contextlib.suppress(np.linalg.LinAlgError):
                factors[i] = np.linalg.cholesky(symmetric[i])
    return factors


def _logdets(rows: np.ndarray) -> np.ndarray:
    return 2 * np.log(_factors(rows).diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)


def _inverses(rows: np.ndarray) -> np.ndarray:
    factors = _factors(rows)
    valid = ~np.isnan(factors[:, 0, 0])
    factors[valid] = np.linalg.inv(factors[valid])
    return (factors.swapaxes(1, 2) @ factors).reshape(rows.shape)


@subroutine
def side(count: int) -> int:
    return int(math.sqrt(count) + 0.5)


@subroutine
def _dot(a: Any, i: int, b: Any, j: int, count: int) -> float:
    # Unsigned subscripts spare arrays the test for a negative one, which would stop vectorisation.
    result = 0.0
    for step in range(count):
        result += a[np.uint64(i + step)] * b[np.uint64(j + step)]
    return result


@subroutine
def _four_dots(a: Any, i: int, j: int, n: int, count: int) -> tuple[float, float, float, float]:
    """The products of the run at `i` with the run at `j` and those in the next three rows.

    They share their loads and do not wait for one another, so they cost little more than one.
    """
    first = second = third = fourth = 0.0
    for step in range(count):
        shared, at = a[np.uint64(i + step)], j + step
        first, second = first + shared * a[np.uint64(at)], second + shared * a[np.uint64(at + n)]
        third, fourth = third + shared * a[np.uint64(at + 2 * n)], fourth + shared * a[np.uint64(at + 3 * n)]
    return first, second, third, fourth


@subroutine
def _element(x: Any, i: int, j: int, n: int) -> float:
    """The mean of an element and its mirror image, or NaN if they disagree."""
    below, above = x[i * n + j], x[j * n + i]
    agree = (below - above) ** 2 <= _ASYMMETRY**2 * x[i * n + i] * x[j * n + j]
    return 0.5 * (below + above) if agree else math.nan


@subroutine
def _factorise(x: Any, factor: Any, n: int) -> bool:
    """Put the Cholesky factor in the lower triangle, column by column. Returns whether there is one."""
    for j in range(n):
        rest = x[j * n + j] - _dot(factor, j * n, factor, j * n, j)
        if not 0 < rest < math.inf:
            return False
        factor[j * n + j] = pivot = math.sqrt(rest)
        i = j + 1
        while i + 4 <= n:
            for known in _four_dots(factor, j * n, i * n, n, j):
                factor[i * n + j], i = (_element(x, i, j, n) - known) / pivot, i + 1
        for row in range(i, n):
            factor[row * n + j] = (_element(x, row, j, n) - _dot(factor, j * n, factor, row * n, j)) / pivot
    return True


@subroutine
def _invert(x: Any, y: Any, n: int) -> None:
    """The inverse, with no memory but `y`."""
    if not _factorise(x, y, n):
        for i in range(n * n):
            y[i] = math.nan
        return
    # The transposed inverse of the factor goes in the upper triangle, so that every sum runs along rows.
    # Each row of the factor is cleared once it is used, so that sums over several rows can start together.
    for i in range(n):
        y[i * n + i] = scale = 1 / y[i * n + i]
        j = 0
        while j + 4 <= i:
            for known in _four_dots(y, i * n + j, j * n + j, n, i - j):
                y[j * n + i], j = -known * scale, j + 1
        for row in range(j, i):
            y[row * n + i] = -_dot(y, i * n + row, y, row * n + row, i - row) * scale
        for column in range(i):
            y[i * n + column] = 0.0
    for i in range(n):
        j = 0
        while j + 4 <= i:
            for product in _four_dots(y, i * n + i, j * n + i, n, n - i):
                y[i * n + j], j = product, j + 1
        for row in range(j, i + 1):
            y[i * n + row] = _dot(y, i * n + i, y, row * n + i, n - i)
    for i in range(n):
        for j in range(i):
            y[j * n + i] = y[i * n + j]


@subroutine
def _times_transpose(a: Any, b: Any, result: Any, n: int) -> None:
    """a b', two rows of each at a time, which halves the loads. BLAS would bring its threads into a sweep."""
    for i in range(0, n, 2):
        for j in range(0, n, 2):
            k, m = min(i + 1, n - 1), min(j + 1, n - 1)
            ij = im = kj = km = 0.0
            for step in range(n):
                upper, lower = a[np.uint64(i * n + step)], a[np.uint64(k * n + step)]
                left, right = b[np.uint64(j * n + step)], b[np.uint64(m * n + step)]
                ij, im, kj, km = ij + upper * left, im + upper * right, kj + lower * left, km + lower * right
            result[i * n + j], result[i * n + m], result[k * n + j], result[k * n + m] = ij, im, kj, km


@subroutine
def _add_sandwich(outer: Any, inner: Any, weight: float, result: Any, n: int) -> None:
    """Add `weight` times the symmetric part of outer inner outer' to `result`."""
    half, whole = np.empty(n * n), np.empty(n * n)
    _times_transpose(outer, inner, half, n)
    _times_transpose(half, outer, whole, n)
    for i in range(n):
        for j in range(n):
            result[i * n + j] += 0.5 * weight * (whole[i * n + j] + whole[j * n + i])


@kernel
def _cholesky_forward(x: Floats, y: Floats, m: int, k: int) -> None:
    for i in range(m):
        y[i] = 0.0
    if not _factorise(x, y, side(m)):
        for i in range(m):
            y[i] = math.nan


@kernel
def _cholesky_reverse(x: Floats, y: Floats, dy: Floats, dx: Floats, m: int, k: int) -> None:
    """L^-T P L^-1, where P is the lower triangle of L' dL with its diagonal halved (Murray, 2016)."""
    n = side(m)
    inner, outer = np.empty(m), np.empty(m)
    for j in range(n):
        for i in range(n):
            term = 0.0
            for row in range(i, n if j <= i else 0):
                term += y[row * n + i] * dy[row * n + j]
            inner[i * n + j] = 0.5 * term if i == j else term
            outer[j * n + i] = ((i == j) - _dot(y, i * n + j, outer, j * n + j, i - j)) / y[i * n + i]
    _add_sandwich(outer, inner, 1.0, dx, n)


@kernel
def _logdet_forward(x: Floats, y: Floats, m: int, k: int) -> None:
    n, factor = side(m), np.empty(m)
    y[0] = math.nan
    if _factorise(x, factor, n):
        result, product = 0.0, 1.0
        for i in range(n):
            product *= factor[i * n + i]
            if not 1e-100 < product < 1e100:  # one logarithm serves many pivots
                result, product = result + math.log(product), 1.0
        y[0] = 2 * (result + math.log(product))


@kernel
def _logdet_reverse(x: Floats, y: Floats, dy: Floats, dx: Floats, m: int, k: int) -> None:
    if dy[0] != 0:
        inverted = np.empty(m)
        _invert(x, inverted, side(m))
        for i in range(m):
            dx[i] += dy[0] * inverted[i]


@kernel
def _inverse_forward(x: Floats, y: Floats, m: int, k: int) -> None:
    _invert(x, y, side(m))


@kernel
def _inverse_reverse(x: Floats, y: Floats, dy: Floats, dx: Floats, m: int, k: int) -> None:
    _add_sandwich(y, dy, -1.0, dx, side(m))


CHOLESKY = Routine("cholesky", lambda x: _factors(x).reshape(x.shape), _cholesky_forward, _cholesky_reverse)
LOGDET = Routine("logdet", _logdets, _logdet_forward, _logdet_reverse)
INVERSE = Routine("inverse", _inverses, _inverse_forward, _inverse_reverse)


def on_matrix(routine: Routine, matrix: Tensor) -> Tensor:
    """A routine that maps each matrix to one of the same shape."""
    size, order, _ = matrix.shape
    return matrix.space.call(routine, matrix.reshape(size, order**2), order**2).reshape(*matrix.shape)


def cholesky(matrix: Tensor) -> Tensor:
    """The lower triangular factor."""
    return on_matrix(CHOLESKY, matrix)


def inverse(matrix: Tensor) -> Tensor:
    return on_matrix(INVERSE, matrix)


def logdet(matrix: Tensor) -> Tensor:
    return matrix.space.call(LOGDET, matrix.reshape(matrix.shape[0], matrix.shape[1] ** 2), 1)[:, 0]
