"""Running small programs as machine code."""

import numpy as np

from bugspy.algebra import plates
from bugspy.algebra.expr import load
from bugspy.algebra.interval import ANYTHING
from bugspy.algebra.plates import Assign
from bugspy.codegen.procedure import PADDING, Procedure

# Primitives that keep moderate arguments well conditioned, so that they can be nested at random.
UNARY = ["abs", "floor", "rint", "exp", "expm1", "log", "log1p", "ilogit", "softplus", "phi", "log_phi", "atan"]
BINARY = ["add", "mul", "div", "lt", "le", "eq", "and", "or", "min", "max", "logaddexp"]
ARITIES = {
    **dict.fromkeys([*UNARY, "lgamma", "psi", "ndtri"], 1),
    **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], 1),
    **dict.fromkeys([*BINARY, "pow"], 2),
    "where": 3,
}


def memory_of(*values, spare=0):
    return np.concatenate([[np.nan], *map(np.atleast_1d, values), np.zeros(spare + PADDING)])


def computed(function, *columns, bounds=ANYTHING, singly=False, rng=None, size=None):
    """A function of the columns, in one plate or with a plate for each instance."""
    size = size or len(columns[0])
    memory = memory_of(*columns, spare=size)
    cells = 1 + np.arange((len(columns) + 1) * size).reshape(-1, size)
    plate = Assign(cells[-1], function(*(load(column, bounds) for column in cells[:-1])))
    Procedure([plate.take([k]) for k in range(size)] if singly else [plate]).run(memory, rng)
    return memory[cells[-1]]


def agree(statements, memory, tolerance=1e-9):
    """Machine code must leave the memory, and its padding, as numpy does."""
    expected = np.concatenate([memory, np.full(PADDING, 7.0)])
    expected[0] = np.nan
    found = expected.copy()
    with np.errstate(invalid="ignore"):
        plates.run(statements, expected)
    Procedure(statements).run(found)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
