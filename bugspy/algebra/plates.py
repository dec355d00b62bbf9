"""Plates: statements that run once for each of their instances, on a flat memory of cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from bugspy.algebra.distinct import along_rows, values_among
from bugspy.algebra.expr import CELL, NOWHERE, Expr, accesses, evaluate, load, map_columns, picked_cells, take
from bugspy.algebra.interval import ANYTHING, Interval
from bugspy.jit import Kernel


class Read(NamedTuple):
    """Instance `i` may read every cell of `cells[row[i]]`. Sharing rows keeps random subscripts linear."""

    cells: np.ndarray  # (rows, candidates)
    row: np.ndarray | None  # None: instance `i` has row `i`

    def used(self) -> np.ndarray:
        """The rows of `cells` that some instance reads."""
        return self.cells if self.row is None else self.cells[values_among(self.row)]

    def any(self, marked: np.ndarray) -> np.ndarray:
        """For each instance, whether it reads a marked cell."""
        hit = along_rows(np.logical_or, marked[self.cells])
        return hit if self.row is None else hit[self.row]

    def all(self, marked: np.ndarray) -> np.ndarray:
        """For each instance, whether it reads only marked cells."""
        hit = along_rows(np.logical_and, marked[self.cells])
        return hit if self.row is None else hit[self.row]


def reads_of(exprs: Iterable[Expr], size: int) -> list[Read]:
    """What one-dimensional expressions read."""
    found = []
    for node in accesses(exprs):
        if node.op == "pick":
            found.append(Read(node.data, np.broadcast_to(node.args[0].data.astype(CELL), size)))
        else:
            cells = node.data if node.data.size == size else np.broadcast_to(node.data, size)
            found.append(Read(cells.reshape(size, 1), None))
    return found


class Plate(Protocol):
    """What scheduling and dependency analysis need to know."""

    @property
    def size(self) -> int: ...

    def writes(self) -> np.ndarray:
        """The cells that each instance defines: (instances, cells)."""

    def reads(self) -> list[Read]: ...

    def take(self, instances: Any) -> Self: ...


@dataclass(frozen=True, eq=False)
class Assign:
    """`memory[cells] = value`."""

    cells: np.ndarray
    value: Expr
    origin: Any = field(default=None, repr=False)  # the user's statement, for messages
    apart: bool = False  # whether its readers must load its cells, and not take in its formula

    @property
    def size(self) -> int:
        return len(self.cells)

    def writes(self) -> np.ndarray:
        return self.cells[:, None]

    def reads(self) -> list[Read]:
        return reads_of([self.value], self.size)

    def take(self, instances: Any) -> Self:
        return replace(self, cells=self.cells[instances], value=take(self.value, instances))

    @property
    def exprs(self) -> list[Expr]:
        return [self.value]

    def with_exprs(self, exprs: Sequence[Expr]) -> Self:
        return replace(self, value=exprs[0])


@dataclass(frozen=True)
class Routine:
    """A function of whole vectors that no scalar formula gives, such as a matrix inverse or a sort.

    `numpy` maps (instances, m) inputs to (instances, k) outputs. The kernel `forward(x, y, m, k)` does one
    instance, and `reverse(x, y, dy, dx, m, k)` adds the adjoints of its inputs to `dx`. Invalid input gives
    NaN. Without `reverse` the outputs count as piecewise constant.
    """

    name: str
    numpy: Callable[[np.ndarray], np.ndarray] = field(repr=False)
    forward: Kernel = field(repr=False)
    reverse: Kernel | None = field(default=None, repr=False)
    bounds: Interval = field(default=ANYTHING, repr=False)
    cost: Callable[[int], float] = field(default=lambda m: 200 + 10 * m**1.5, repr=False)
    table: np.ndarray | None = field(default=None, repr=False, compare=False)  # a last argument for both kernels


@dataclass(frozen=True, eq=False)
class Apply:
    """A routine on each row of `inputs`, giving that row of `outputs`. Each row is consecutive cells."""

    routine: Routine
    inputs: np.ndarray
    outputs: np.ndarray
    origin: Any = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return len(self.inputs)

    def writes(self) -> np.ndarray:
        return self.outputs

    def reads(self) -> list[Read]:
        return [Read(self.inputs, None)]

    def take(self, instances: Any) -> Self:
        return replace(self, inputs=self.inputs[instances], outputs=self.outputs[instances])


@dataclass(frozen=True, eq=False)
class Loop:
    """Several effects that share one pass over the instances, and their common subexpressions.

    Targets are loads or picks. `stores` overwrite their cells; `sums` add to theirs, which many instances may
    share. Instances run in any order, so no instance reads a cell that this loop writes.
    """

    size: int
    stores: tuple[tuple[Expr, Expr], ...] = ()
    sums: tuple[tuple[Expr, Expr], ...] = ()

    def take(self, instances: np.ndarray) -> "Loop":
        effects = [*self.stores, *self.sums]
        flat = map_columns([expr for effect in effects for expr in effect], lambda column: column[instances])
        pairs = tuple(zip(flat[::2], flat[1::2], strict=True))
        return Loop(len(instances), pairs[: len(self.stores)], pairs[len(self.stores) :])


@dataclass(frozen=True, eq=False)
class Adjoint:
    """The reverse pass of an `Apply`. The adjoint of cell `c` is cell `c + offset`."""

    plate: Apply
    offset: int


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Plates whose instances depend on one another, such as `x[t]` on `x[t - 1]`.

    Each row `(plate, start, stop)` of `steps` runs a range of one plate's instances, and needs only earlier
    rows. Each instance stands in exactly one row.
    """

    plates: tuple[Any, ...]
    steps: np.ndarray


def flatten(statements: Iterable[Any]) -> list[Any]:
    """The plates, with those of each recurrence in its place."""
    return [p for s in statements for p in (s.plates if isinstance(s, Recurrence) else [s])]


def run(statements: Sequence[Any], memory: np.ndarray, rng: np.random.Generator | None = None) -> None:
    """Run scheduled statements in numpy. Machine code must do the same."""
    for statement in statements:
        if isinstance(statement, Recurrence):
            for plate, start, stop in statement.steps:
                run([statement.plates[plate].take(np.arange(start, stop))], memory, rng)
        elif isinstance(statement, Apply):
            with np.errstate(all="ignore"):
                memory[statement.outputs] = statement.routine.numpy(memory[statement.inputs])
        elif isinstance(statement, Assign):
            memory[statement.cells] = evaluate(statement.value, memory, (statement.size,), rng)
            memory[NOWHERE] = np.nan
        else:
            shape = (statement.size,)
            for target, value in statement.stores:
                memory[_targets(target, memory, shape)] = evaluate(value, memory, shape, rng)
                memory[NOWHERE] = np.nan
            for target, value in statement.sums:
                np.add.at(memory, _targets(target, memory, shape), evaluate(value, memory, shape, rng))


def _targets(target: Expr, memory: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    cells = target.data if target.op == "load" else picked_cells(target, evaluate(target.args[1], memory))
    return np.broadcast_to(cells, shape)


def fill(cells: np.ndarray, value: Expr) -> Loop:
    return Loop(len(cells), stores=((load(cells), value),))
