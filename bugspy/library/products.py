"""Matrix products: written out where they are small, and through BLAS where they are large."""

import numpy as np
from numba import carray

from bugspy.algebra.plates import Routine
from bugspy.algebra.tensor import Tensor, concatenate
from bugspy.jit import Floats, kernel
from bugspy.library.arrays import elements

# A product with a thin side stays written out, so that the planner sees that it is linear.
_MOST_TERMS, _THIN = 100_000, 16


@kernel
def _forward(x: Floats, y: Floats, m: int, k: int) -> None:
    """Inputs: the two matrices, then the number of rows of the first."""
    rows = int(x[m - 1])
    columns = k // rows
    inner, inputs = (m - 1) // (rows + columns), carray(x, m - 1)
    a, b = inputs[: rows * inner].reshape(rows, inner), inputs[rows * inner :].reshape(inner, columns)
    np.dot(a, b, carray(y, (rows, columns)))


@kernel
def _reverse(x: Floats, y: Floats, dy: Floats, dx: Floats, m: int, k: int) -> None:
    rows = int(x[m - 1])
    columns = k // rows
    inner, inputs, adjoint = (m - 1) // (rows + columns), carray(x, m - 1), carray(dy, (rows, columns))
    a, b = inputs[: rows * inner].reshape(rows, inner), inputs[rows * inner :].reshape(inner, columns)
    da, db = np.dot(adjoint, b.T), np.dot(a.T, adjoint)
    for i in range(da.size):
        dx[i] += da[i // inner, i % inner]
    for i in range(db.size):
        dx[da.size + i] += db[i // columns, i % columns]


def _routine(rows: int, inner: int, columns: int) -> Routine:
    def multiply(x: np.ndarray) -> np.ndarray:
        a, b = x[:, : rows * inner].reshape(-1, rows, inner), x[:, rows * inner : -1].reshape(-1, inner, columns)
        return (a @ b).reshape(len(x), -1)

    return Routine("matrix product", multiply, _forward, _reverse, cost=lambda m: m + rows * inner * columns)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    (_, rows, inner), columns = a.shape, b.shape[2]
    left, right = a.constant, b.constant
    if left is not None and right is not None and a.bounds.finite and b.bounds.finite:
        return a.space.constant(left @ right)
    if min(rows, inner, columns) < _THIN or rows * inner * columns <= _MOST_TERMS:
        return (a[:, :, None, :] * b.transposed[:, None, :, :]).sum()
    inputs = concatenate([elements(a), elements(b), a.space.constant([[rows]])])
    return a.space.call(_routine(rows, inner, columns), inputs, rows * columns).reshape(-1, rows, columns)
