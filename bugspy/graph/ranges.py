"""Interval arithmetic element by element: what each value can be, whatever the unknowns are.

A range is a pair of arrays. Infinite ends are open unless both are the same. NaN stands for a value that is
always NaN, and the reversed pair (inf, -inf) for one that is infinite with either sign.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bugspy.algebra.distinct import along_rows
from bugspy.algebra.expr import PRIMITIVES, Expr, accesses, walk
from bugspy.algebra.flow import owners
from bugspy.algebra.plates import Apply, Assign
from bugspy.algebra.tensor import Workspace

Range = tuple[Any, Any]

_CHUNK = 1 << 15  # instances at a time, which bounds the memory for intermediate results
_INCREASING = frozenset(
    ["exp", "expm1", "ilogit", "softplus", "phi", "log_phi", "floor", "rint", "min", "max", "logaddexp"]
)
_DOMAIN_FROM = {"log": 0.0, "log1p": -1.0}


class Ranges:
    """A range for every cell. One that is neither known nor set may be anything."""

    def __init__(self, space: Workspace) -> None:
        self.space = space
        self._set = np.zeros(space.size, bool)
        self._lo, self._hi = np.zeros(space.size), np.zeros(space.size)
        self._tables: dict[Any, Range] = {}  # of each row of candidates, until a cell is set

    def set(self, cells: np.ndarray, lo: Any, hi: Any) -> None:
        self._set[cells], self._lo[cells], self._hi[cells] = True, lo, hi
        self._tables.clear()

    def of_cells(self, cells: np.ndarray) -> Range:
        known, is_set, values = self.space.known[cells], self._set[cells], self.space.values[cells]
        return (
            np.where(known, values, np.where(is_set, self._lo[cells], -np.inf)),
            np.where(known, values, np.where(is_set, self._hi[cells], np.inf)),
        )

    def propagate(self, plates: Sequence[Assign | Apply], wanted: Iterable[Expr]) -> None:
        """Set the cells of those plates, taken in order, on which the wanted expressions depend."""
        owner = owners(plates, self.space.size)
        needed = np.zeros(len(plates) + 1, bool)
        for node in accesses(wanted):
            needed[owner[node.data]] = True
        for number in range(len(plates), 0, -1):
            for read in plates[number - 1].reads() if needed[number] else ():
                needed[owner[read.cells]] = True
        for plate in (plate for plate, need in zip(plates, needed[1:], strict=True) if need):
            if isinstance(plate, Assign):
                self.set(plate.cells, *self.of(plate.value, plate.size))
                continue
            self.set(plate.outputs, *plate.routine.bounds[:2])
            lo, hi = self.of_cells(plate.inputs)
            if (fixed := (lo == hi).all(axis=1)).any():
                with np.errstate(all="ignore"):
                    values = plate.routine.numpy(lo[fixed])
                self.set(plate.outputs[fixed], values, values)

    def of(self, expr: Expr, size: int) -> Range:
        """The range of a one-dimensional expression at each of its instances."""
        if expr.op == "const":
            return (np.broadcast_to(expr.data, size),) * 2
        order, lo, hi = walk([expr]), np.empty(size), np.empty(size)
        with np.errstate(all="ignore"):
            for start in range(0, size, _CHUNK):
                rows = slice(start, start + _CHUNK) if expr.shape else slice(None)
                lo[rows], hi[rows] = self._evaluate(order, rows)
                if not expr.shape:
                    break
        return lo, hi

    def _of_candidates(self, node: Expr) -> Range:
        if node.content not in self._tables:
            lo, hi = _unreversed(self.of_cells(node.data))
            self._tables[node.content] = along_rows(np.fmin, lo), along_rows(np.fmax, hi)
        return self._tables[node.content]

    def _evaluate(self, order: list[Expr], rows: slice) -> Range:
        found: dict[Expr, Range] = {}
        for node in order:
            args = [found[arg] for arg in node.args]
            if node.op == "pick":
                row = args[0][0].astype(np.intp)
                lo, hi = self._of_candidates(node)
                found[node] = lo[row], hi[row]
            elif args:
                found[node] = _apply(node.op, args)
            else:
                column = node.data[rows] if node.shape else node.data
                found[node] = (column, column) if node.op == "const" else self.of_cells(column)
        return found[order[-1]]


def never_finite(values: Range) -> np.ndarray:
    return ~((values[0] < np.inf) & (values[1] > -np.inf))


def _unreversed(a: Range) -> Range:
    return np.minimum(*a), np.maximum(*a)


def _apply(op: str, args: list[Range]) -> Range:
    lo, hi = _rule(op, args if op in ("add", "mul") else [_unreversed(arg) for arg in args])
    if (lost := np.isnan(lo) | np.isnan(hi)).any():
        lo, hi = np.where(lost, -np.inf, lo), np.where(lost, np.inf, hi)
    undefined = [np.isnan(arg[0]) for arg in args]
    if any(mask.any() for mask in undefined) and op not in ("and", "or", "pow"):
        nan = functools.reduce(np.logical_or, undefined)
        if op == "mul":  # zero times anything is zero
            nan = nan & ~_is_zero(args[0]) & ~_is_zero(args[1])
        elif op == "where":
            nan = (undefined[1] | _is_zero(args[0])) & (undefined[2] | _is_true(args[0]))
        result = 0.0 if op in ("lt", "le", "eq") else np.nan
        lo, hi = np.where(nan, result, lo), np.where(nan, result, hi)
    points = functools.reduce(np.logical_and, ((a == b) | nan for (a, b), nan in zip(args, undefined, strict=True)))
    if points.any():
        exact = PRIMITIVES[op].numpy(*(arg[0] for arg in args))
        lo, hi = np.where(points, exact, lo), np.where(points, exact, hi)
    return lo, hi


def _is_zero(a: Range) -> Any:
    return (a[0] == 0) & (a[1] == 0)


def _is_true(a: Range) -> Any:
    return (a[0] > 0) | (a[1] < 0)


def _rule(op: str, args: list[Range]) -> Range:
    a, b = args[0], args[-1]
    function = PRIMITIVES[op].numpy
    if op in _INCREASING:
        return function(*(arg[0] for arg in args)), function(*(arg[1] for arg in args))
    if op in _DOMAIN_FROM:
        return function(np.maximum(a[0], _DOMAIN_FROM[op])), function(np.maximum(a[1], _DOMAIN_FROM[op]))
    match op:
        case "add":  # an infinite term settles the sum
            lo = np.where(np.maximum(a[0], b[0]) == np.inf, np.inf, a[0] + b[0])
            return lo, np.where(np.minimum(a[1], b[1]) == -np.inf, -np.inf, a[1] + b[1])
        case "mul":
            return _product(a, b)
        case "div":
            one_sided = _is_true(b) | ((b[0] == 0) & (b[1] > 0))
            inverse = np.where(one_sided, 1 / b[1], -np.inf), np.where(one_sided, 1 / (b[0] + 0.0), np.inf)
            return _product(a, (np.where(_is_zero(b), np.inf, inverse[0]), inverse[1]))
        case "pow":
            corners = [np.where(a[0] >= 0, (x + 0.0) ** y, np.nan) for x in a for y in b]
            return functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)
        case "abs":
            return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])
        case "lt" | "le":
            return function(a[1], b[0]), function(a[0], b[1])
        case "eq":
            return np.float64(0), 1.0 * ((a[0] <= b[1]) & (b[0] <= a[1]))
        case "and" | "or":
            return function(_is_true(a), _is_true(b)), function(~_is_zero(a), ~_is_zero(b))
        case "where":
            yes, no = _is_true(a), _is_zero(a)
            lo = np.where(yes, args[1][0], np.where(no, b[0], np.minimum(args[1][0], b[0])))
            return lo, np.where(yes, args[1][1], np.where(no, b[1], np.maximum(args[1][1], b[1])))
    return np.float64(-np.inf), np.float64(np.inf)


def _product(a: Range, b: Range) -> Range:
    corners = [PRIMITIVES["mul"].numpy(x, y) for x in a for y in b]
    lo, hi = functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)
    # A factor that ranges over both signs is taken as continuous, and so as never exactly zero.
    for x, y in ((a, b), (b, a)):
        if (infinite := never_finite(x) & ~np.isnan(x[0])).any():
            wild = infinite & (y[0] != 0) & (y[1] != 0) & (lo < hi)
            lo, hi = np.where(wild, np.inf, lo), np.where(wild, -np.inf, hi)
    return lo, hi
