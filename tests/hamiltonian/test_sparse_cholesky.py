"""The ordering and the sparse factorisation, against dense linear algebra."""

import numba
import numpy as np
import pytest
from scipy import sparse

from bugspy.jit import pointer_like
from bugspy.kernels.sparse import factorise_and_solve, solve_upper
from bugspy.plan.ordering import analyse


@numba.njit
def upper(structure, values, x):
    solve_upper(
        pointer_like(structure.ctypes.data, numba.int32),
        pointer_like(values.ctypes.data, numba.float64),
        pointer_like(x.ctypes.data, numba.float64),
    )


@pytest.mark.parametrize(("seed", "full_rows"), [*((seed, 0) for seed in range(12)), (40, 1), (50, 7), (30, 151)])
def test_solves_agree_with_numpy(seed, full_rows):
    rng = np.random.default_rng(seed)
    size = 1 + 5 * seed
    root = rng.normal(size=(size, size)) * (rng.random((size, size)) < 2 / size)
    root[rng.permutation(size)[:full_rows]] = rng.normal(size=(full_rows, size))
    matrix = root @ root.T + np.eye(size)
    elimination = analyse(sparse.csr_array(matrix))
    rows, columns = np.nonzero(matrix)
    values = np.zeros(elimination.nonzeros)
    values[elimination.slot(rows, columns)] = matrix[rows, columns]
    right = rng.normal(size=size)
    x = right[None, elimination.order].copy()
    assert factorise_and_solve(elimination.structure, values, np.empty(size), x)
    upper(elimination.structure, values, x[0])
    np.testing.assert_allclose(x[0, elimination.place], np.linalg.solve(matrix, right), atol=1e-10)


def test_an_indefinite_matrix_is_refused():
    elimination = analyse(sparse.csr_array(np.ones((2, 2))))
    assert not factorise_and_solve(elimination.structure, np.array([1.0, 2, 1]), np.empty(2), np.empty((0, 2)))


def test_a_long_series_with_a_shared_parent_has_no_fill():
    size = 20_000
    pattern = sparse.eye_array(size, k=1, format="lil")
    pattern[0, :] = 1
    assert analyse(pattern).nonzeros == 3 * size - 3


def test_fill_past_the_budget_gives_none():
    pattern = sparse.random_array((2000, 2000), density=0.005, rng=np.random.default_rng(0))
    assert analyse(pattern, most_nonzeros=50_000) is None
