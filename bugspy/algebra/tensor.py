"""Vectors and matrices for each instance of a plate, lowered to scalar plates as they are used."""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bugspy.algebra import interval, ops
from bugspy.algebra.distinct import distinct, segments
from bugspy.algebra.expr import (
    CELL,
    NOWHERE,
    PRIMITIVES,
    Expr,
    Operand,
    as_expr,
    build,
    common_shape,
    const,
    load,
    map_columns,
    pick,
    take,
    walk,
)
from bugspy.algebra.interval import ANYTHING, Interval
from bugspy.algebra.plates import Apply, Assign, Read, Routine

_IDENTITY = {"add": 0.0, "mul": 1.0, "and": 1.0, "or": 0.0, "min": math.inf, "max": -math.inf}
_IDENTITY["logaddexp"] = -math.inf
_UFUNC: dict[str, Any] = {"mul": np.multiply, "and": np.logical_and, "or": np.logical_or}
# Short reductions are written out, which lets later passes see through them. These bound the code size.
_MOST_TERMS, _MOST_NODES = 24, 400
_MOST_BRANCHES = 8
_HANDING_OVER = threading.Lock()


@dataclass(frozen=True, eq=False)
class Tensor(Operand):
    """An expression with a shape. Axis 0 counts instances, and has length 1 if all share one value.

    Operations broadcast as in numpy, so a scalar for each instance meets a vector as `x[:, None]`.
    """

    expr: Expr
    shape: tuple[int, ...]
    space: "Workspace"

    def lift(self, name: str, args: tuple[Any, ...]) -> "Tensor":
        exprs = [a.expr if isinstance(a, Tensor) else as_expr(a) for a in args]
        shape = common_shape(getattr(a, "shape", ()) for a in args)
        return Tensor(build(name, *exprs), shape, self.space)

    @property
    def bounds(self) -> Interval:
        return self.expr.bounds

    @property
    def constant(self) -> np.ndarray | None:
        """The values, if all are known."""
        return np.broadcast_to(self.expr.data, self.shape) if self.expr.op == "const" else None

    def like(self, value: Any) -> "Tensor":
        """A number or an expression, such as a random draw, in this tensor's shape."""
        return Tensor(as_expr(value), self.shape, self.space)

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "Tensor":
        """Apply a numpy function that only moves elements: indexing, reshaping, transposing, repeating."""
        source = self.stored() if self.expr.random else self
        shape = change(np.broadcast_to(np.False_, self.shape)).shape
        (expr,) = map_columns([source.expr], lambda column: change(np.broadcast_to(column, self.shape)))
        return Tensor(expr, shape, self.space)

    def __getitem__(self, index: Any) -> "Tensor":
        return self.rearranged(lambda array: array[index])

    def reshape(self, *shape: int) -> "Tensor":
        return self.rearranged(lambda array: array.reshape(shape))

    def broadcast(self, *shape: int) -> "Tensor":
        return Tensor(self.expr, common_shape([self.shape, shape]), self.space)

    @property
    def transposed(self) -> "Tensor":
        return self.rearranged(lambda array: array.swapaxes(-1, -2))

    def take(self, instances: Any) -> "Tensor":
        return self if self.shape[0] == 1 else self[instances]

    def flat(self) -> Expr:
        """All elements in C order, as a one-dimensional expression."""
        if not self.expr.shape:
            return self.expr
        return map_columns([self.expr], lambda column: np.broadcast_to(column, self.shape).ravel())[0]

    def reduce(self, op: str) -> "Tensor":
        """Combine along the last axis by "add", "mul", "min", "max", "and", "or" or "logaddexp"."""
        return self.space.reduce(op, self.stored() if self.expr.random else self)

    def sum(self) -> "Tensor":
        return self.reduce("add")

    def cells(self) -> np.ndarray:
        """The cells that hold the values, which are stored first if they are in none."""
        if self.expr.op == "load":
            return np.broadcast_to(self.expr.data, self.shape)
        return self.space.store(self.flat(), math.prod(self.shape)).reshape(self.shape)

    def stored(self) -> "Tensor":
        """The same values, computed once and read from memory."""
        return self if self.expr.op == "const" else self.like(load(self.cells(), self.bounds))

    def select(self, index: "Tensor") -> "Tensor":
        """Element `index` of the last axis, counting from 1, or NaN if there is none.

        `index` has one axis fewer than this tensor.
        """
        extent = self.shape[-1]
        shape = np.broadcast_shapes(self.shape[:-1], index.shape)
        position = checked_position(index, extent).broadcast(*shape)
        if (fixed := position.constant) is not None:
            chosen = np.nan_to_num(fixed).astype(np.intp)[..., None]
            whole = self.broadcast(*shape, extent)
            found = whole.rearranged(lambda array: np.take_along_axis(array, chosen, -1)[..., 0])
            return ops.where(np.isnan(fixed), np.nan, found)
        if extent <= _MOST_BRANCHES and self.expr.op not in ("load", "const"):
            found = ops.where(position <= extent, self[..., -1], np.nan)
            for k in reversed(range(extent - 1)):
                found = ops.where(ops.equal(position, k), self[..., k], found)
            return found
        table = self.cells().reshape(-1, extent)
        row = np.arange(len(table)).reshape(self.shape[:-1])
        return Tensor(pick(table, row, position.expr, self.bounds), shape, self.space)

    def reads(self, size: int) -> list[Read]:
        """What each of `size` instances reads."""
        found = []
        for node in walk([self.expr]):
            if node.op == "load":
                cells = np.broadcast_to(node.data, np.broadcast_shapes(node.shape, (1,) * len(self.shape)))
                shared = np.broadcast_to(CELL(0), size) if len(cells) == 1 else None
                found.append(Read(cells.reshape(len(cells), -1), shared))
            elif node.op == "pick":
                rows = np.broadcast_to(node.args[0].data.astype(CELL), self.shape).reshape(self.shape[0], -1)
                kinds = distinct(rows.T, len(rows))
                cells = node.data[rows[kinds.first()]].reshape(kinds.total, -1)
                found.append(Read(cells, np.broadcast_to(kinds.label, size)))
        return found


def checked_position(subscript: Any, extent: int) -> Any:
    """A subscript counted from 0, or NaN unless it is a whole number from 1 to `extent`."""
    return ops.where((subscript >= 1) & (subscript <= extent) & ops.is_whole(subscript), subscript - 1, np.nan)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """Join tensors along their last axis."""
    lead = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    space = parts[0].space
    known = all(part.constant is not None for part in parts)
    arrays = [np.broadcast_to(p.expr.data if known else p.cells(), (*lead, p.shape[-1])) for p in parts]
    joined = np.concatenate(arrays, axis=-1)
    expr = const(joined) if known else load(joined, interval.hull(*(part.bounds for part in parts)))
    return Tensor(expr, joined.shape, space)


class Workspace:
    """Memory being laid out: its cells, those whose values are known, and the plates that fill the others."""

    def __init__(self) -> None:
        self.size = NOWHERE + 1
        self._values = np.zeros(1024)
        self._known = np.zeros(1024, bool)
        self.plates: list[Assign | Apply] = []
        self.origin: Any = None  # recorded on each new plate
        self._kept: list[Expr] = []
        self.fix(np.array([NOWHERE]), np.nan)

    @property
    def values(self) -> np.ndarray:
        return self._values[: self.size]

    @property
    def known(self) -> np.ndarray:
        return self._known[: self.size]

    def fork(self) -> "Workspace":
        """A copy that can grow without changing this one. It starts with no plates."""
        twin = Workspace()
        twin.size, twin._values, twin._known = self.size, self.values.copy(), self.known.copy()
        return twin

    def continue_from(self, base: "Workspace") -> None:
        """Take on the cells of a finished workspace, whose values neither may change from now on.

        The values are shared, not copied. The room after them goes to the first that asks, so any other
        workspace, and the base itself, moves to memory of its own when it grows.
        """
        with _HANDING_OVER:
            self.size, self._values, base._values = base.size, base._values, base.values
        self._known = np.zeros(len(self._values), bool)
        self._known[: self.size] = base.known

    def adopt(self, tensor: Tensor) -> Tensor:
        """A tensor of the workspace from which this one came, whose helper cells will be laid out here."""
        return Tensor(tensor.expr, tensor.shape, self)

    def keep(self, values: np.ndarray) -> None:
        """Make an array read-only, and let constants that equal it use its memory."""
        self._kept.append(const(values.view()))  # equal expressions are one object for as long as one is held
        values.flags.writeable = False

    def allocate(self, count: int) -> np.ndarray:
        """New consecutive cells."""
        start, self.size = self.size, self.size + int(count)
        if self.size > len(self._values):
            # np.zeros touches no page, so cells that never get a value cost no memory.
            values, known = np.zeros(2 * self.size), np.zeros(2 * self.size, bool)
            np.copyto(known[:start], True, where=self._known[:start])
            np.copyto(values[:start], self._values[:start], where=self._values[:start] != 0)
            self._values, self._known = values, known
        return np.arange(start, self.size, dtype=CELL)

    def shrink(self, size: int) -> None:
        """Give back the latest cells."""
        if size < self.size:
            self.values[size:][self.known[size:]] = 0
            self.known[size:], self.size = False, size

    def fix(self, cells: np.ndarray, values: ArrayLike) -> None:
        self._values[cells] = values
        self._known[cells] = True

    def constant(self, values: ArrayLike) -> Tensor:
        """Known values as a tensor. Axis 0 counts instances."""
        return Tensor(const(values), np.shape(values), self)

    def read(self, cells: np.ndarray, bounds: Interval = ANYTHING) -> Tensor:
        """The contents of cells: constants if all are known."""
        known = self._known[cells].all()
        return Tensor(const(self._values[cells]) if known else load(cells, bounds), np.shape(cells), self)

    def store(self, value: Expr, size: int) -> np.ndarray:
        """New cells that hold a one-dimensional expression."""
        cells = self.allocate(size)
        self.assign(cells, value)
        return cells

    def assign(self, cells: np.ndarray, value: Expr) -> None:
        if value.op == "const":
            self.fix(cells, value.data)
        elif len(cells):
            self.plates.append(Assign(cells, value, self.origin))

    def call(self, routine: Routine, argument: Tensor, outputs: int) -> Tensor:
        """A routine on each instance's vector: (instances, m) gives (instances, outputs)."""
        count, width = argument.shape
        if not argument.expr.random:
            columns = [np.broadcast_to(n.data, argument.shape) for n in walk([argument.expr]) if not n.args]
            kinds = distinct((c for table in columns if table.strides[0] for c in table.T), count)
            if kinds.total < count:
                return self.call(routine, argument[kinds.first()], outputs)[kinds.label]
        if (values := argument.constant) is not None:
            with np.errstate(all="ignore"):
                return self.constant(routine.numpy(np.array(values)))
        inputs = self.store(argument.flat(), count * width).reshape(count, width)
        results = self.allocate(count * outputs).reshape(count, outputs)
        self.plates.append(Apply(routine, inputs, results, self.origin))
        return self.read(results, routine.bounds)

    def reduce(self, op: str, tensor: Tensor) -> Tensor:
        *lead, extent = tensor.shape
        if extent == 1 and op in ("and", "or"):
            return tensor[..., 0].lift(op, (tensor[..., 0], _IDENTITY[op]))
        if tensor.expr.op != "const" and 0 < extent <= _arity(tensor.expr):
            return functools.reduce(lambda a, b: a.lift(op, (a, b)), (tensor[..., k] for k in range(extent)))
        count = math.prod(lead)
        total = self.reduce_segments(op, tensor.flat(), np.full(count, extent))
        return Tensor(total, (count,), self).reshape(*lead)

    def reduce_segments(self, op: str, terms: Expr, lengths: np.ndarray) -> Expr:
        """Combine consecutive segments of a one-dimensional expression, which may be ragged or empty.

        Long segments go through a tree of plates. So every cell has one formula, and no later pass needs a
        notion of reduction.
        """
        starts, filled = np.cumsum(lengths) - lengths, lengths > 0
        if terms.op == "const" or not filled.any():
            totals = np.full(len(lengths), _IDENTITY[op])
            if filled.any():
                values = np.broadcast_to(terms.data, int(lengths.sum()))
                totals[filled] = _UFUNC.get(op, PRIMITIVES[op].numpy).reduceat(values, starts[filled])
            return const(totals)
        arity = min(_arity(terms), int(lengths.max()))
        blocks = np.maximum(-(-lengths // arity), 1)
        segment, block = segments(blocks)
        partial = const(_IDENTITY[op])
        for slot in range(arity):
            # Strided blocks keep neighbouring instances on neighbouring cells.
            place = block + slot * blocks[segment]
            present = place < lengths[segment]
            instance = np.minimum(starts[segment] + np.where(present, place, block), lengths.sum() - 1)
            term = ops.where(present, take(terms, instance), _IDENTITY[op])
            partial = build(op, partial, term) if slot else term
        if len(segment) == len(lengths):
            return partial
        return self.reduce_segments(op, load(self.store(partial, len(segment)), partial.bounds), blocks)


def _arity(term: Expr) -> int:
    return max(2, min(_MOST_TERMS, _MOST_NODES // len(walk([term]))))
