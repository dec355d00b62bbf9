"""The finite nodes that each cell and factor depends on, and plates repeated for each of their states."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bugspy.algebra.distinct import segments
from bugspy.algebra.expr import CELL, Expr, const, load, pick, rewrite
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Apply, Assign, Read, flatten
from bugspy.jit import jit
from bugspy.plan.elimination.network import Network, offsets
from bugspy.plan.factor import Factor, reading, select
from bugspy.plan.inline import Definitions
from bugspy.plan.problem import Latent, Problem
from bugspy.plan.slicing import mark_dependents, mask_of

_WIDEST = 16  # variables of one factor


@dataclass(frozen=True, eq=False)
class Variables:
    """Scalar nodes with finitely many values. Variable `v` takes `sizes[v]` whole numbers, from `lows[v]`."""

    cells: np.ndarray
    lows: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def of(latents: list[Latent], most_states: int, definitions: Definitions | None = None) -> "Variables":
        """The latent nodes that have at most so many states. `definitions` bound the limits that are random."""
        columns = [np.zeros((3, 0))]
        for latent in latents:
            if latent.discrete and latent.nodes.cells.ndim == 1:
                ends: list[Any] = list(latent.bounds[:2])
                for side, limit in enumerate(latent.limits):
                    if limit is not None and limit.constant is not None:
                        ends[side] = limit.constant
                    elif limit is not None and definitions is not None:
                        end = definitions.resolve([limit.flat()])[0].bounds[side]
                        ends[side] = np.clip(end, *latent.bounds[:2])
                low, high = np.ceil(ends[0]), np.floor(ends[1])
                columns.append(np.array(np.broadcast_arrays(latent.cells, low, high)))
        cells, lows, highs = np.concatenate(columns, axis=1)
        finite = (lows <= highs) & (highs < lows + most_states)
        return Variables(cells[finite].astype(CELL), lows[finite], (highs[finite] - lows[finite]).astype(int) + 1)

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, chosen: np.ndarray) -> "Variables":
        return Variables(self.cells[chosen], self.lows[chosen], self.sizes[chosen])

    @property
    def values(self) -> np.ndarray:
        """The value of each state of each variable."""
        variable, state = segments(self.sizes)
        return self.lows[variable] + state


@dataclass(frozen=True)
class _Reader:
    """A plate or a factor as `Flow` sees it, without the reads of what does not vary."""

    plate: Any
    vertices: np.ndarray
    varying: np.ndarray

    def writes(self) -> np.ndarray:
        return self.vertices

    def reads(self) -> list[Read]:
        return [read for read in self.plate.reads() if self.varying[read.cells].any()]


class Scopes:
    """A problem's factors, as those that depend on some variables and the `others`."""

    def __init__(self, problem: Problem, variables: Variables) -> None:
        self.problem, self.variables = problem, variables
        size = problem.space.size
        self.varying = mark_dependents(problem.definitions.statements, mask_of(size, variables.cells))
        touched = [(factor, reading(factor, self.varying)) for factor in problem.factors]
        self.factors: list[Factor] = [part for factor, hit in touched for part in select(factor, hit)]
        self.others: list[Factor] = [part for factor, hit in touched for part in select(factor, ~hit)]
        needed = flatten(problem.definitions.needed(self.factors))
        self.plates = [part for plate in needed for part in select(plate, self.varying[plate.writes()[:, 0]])]

        # Each instance of a factor is a vertex after the cells.
        starts = size + offsets(np.array([factor.size for factor in self.factors], int))
        self.tables = np.arange(size, starts[-1])
        self._vertices = np.split(self.tables, starts[1:-1] - size)[: len(self.factors)]
        readers = [_Reader(plate, plate.writes(), self.varying) for plate in self.plates]
        readers += [_Reader(f, own[:, None], self.varying) for f, own in zip(self.factors, self._vertices, strict=True)]
        self._flow = flow = Flow(readers, int(starts[-1]))
        self._row = np.zeros(flow.vertices, CELL)  # 0 for what depends on no variable
        self._row[variables.cells] = 1 + np.arange(len(variables))
        rows = 1 + len(variables) + sum(plate.writes().size for plate in self.plates) + flow.vertices - size
        members, counts = np.full((rows, _WIDEST + 1), len(variables), CELL), np.zeros(rows, CELL)
        members[1 : 1 + len(variables), 0], counts[1 : 1 + len(variables)] = np.arange(len(variables)), 1
        edges = flow.children.indptr.astype(CELL), flow.children.indices.astype(CELL)
        waiting = np.bincount(edges[1], minlength=flow.vertices).astype(CELL)
        _unite(*edges, waiting, np.flatnonzero(waiting == 0), 1 + len(variables), self._row, members, counts)
        # Rows are ascending, and padded with a variable that has one state.
        self._members = np.sort(members[:, : max(counts.max(), 1)])
        self._sizes = np.append(variables.sizes, 1)
        self._entries = np.where(counts > _WIDEST, np.inf, 1.0)
        for column in self._members.T:
            self._entries *= self._sizes[column]

    def entries(self, vertices: np.ndarray) -> np.ndarray:
        """The number of joint states of each scope."""
        return self._entries[self._row[vertices]]

    def of(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the members of the scopes, packed together."""
        members = self._members[self._row[vertices]]
        real = members < len(self.variables)
        return offsets(real.sum(axis=1)), members[real]

    def behind(self, vertices: np.ndarray) -> np.ndarray:
        """A mask of the variables on which any of the vertices depends."""
        return self._flow.upstream(vertices)[self.variables.cells]

    def connected(self, vertices: np.ndarray) -> np.ndarray:
        """A mask of the variables in the same components as the scopes of the vertices."""
        no_entries = np.zeros(len(self.tables) + 1, int), np.zeros(0, np.int32)
        component = Network(self.variables.sizes, *self.of(self.tables), *no_entries).components()
        return np.isin(component, component[self.of(vertices)[1]])

    def expanded_factors(self) -> list[tuple[Factor, np.ndarray]]:
        """Each factor with an instance for each joint state of each scope, and the number of that state.

        The copies of the deterministic plates that they read join the problem's definitions.
        """
        copies: list[Any] = []
        for plate in self.plates:
            instance, state = segments(self.entries(plate.writes()[:, 0]).astype(int))
            scope = plate.writes()[instance, :1]
            written = self._rename(plate.writes()[instance], scope, state[:, None])
            if isinstance(plate, Apply):
                read = self._rename(plate.inputs[instance], scope, state[:, None])
                inputs = self.problem.space.allocate(read.size).reshape(read.shape)
                columns = zip(inputs.T, read.T, strict=True) if len(read) > read.shape[1] else [(inputs, read)]
                copies += [Assign(to.ravel(), load(source.ravel())) for to, source in columns]
                outputs = self.problem.space.allocate(written.size).reshape(written.shape)  # after the inputs
                copies.append(Apply(plate.routine, inputs, outputs))
                copies.append(Assign(written.ravel(), load(outputs.ravel())))
            else:
                value = self._substituted(plate.take(instance), scope[:, 0], state).value
                copies.append(Assign(written[:, 0], value))
        found = []
        for factor, vertices in zip(self.factors, self._vertices, strict=True):
            instance, state = segments(self.entries(vertices).astype(int))
            found.append((self._substituted(factor.take(instance), vertices[instance], state), state))
        self.problem.definitions.add(copies)
        return found

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray]:
        """For each cell that varies, what stands for it in the first state, and the step to the next state's.

        Known cells stand for the variables themselves.
        """
        space = self.problem.space
        first, stride = np.zeros(len(self.varying), CELL), np.ones(len(self.varying), CELL)
        values = np.unique(self.variables.values)
        literals = space.allocate(len(values))
        space.fix(literals, values)
        first[self.variables.cells] = literals[np.searchsorted(values, self.variables.lows)]
        for plate in self.plates:
            written = plate.writes()
            stride[written] = width = written.shape[1]
            starts = offsets(self.entries(written[:, 0]).astype(int) * width)
            first[written] = space.allocate(starts[-1])[0] + starts[:-1, None] + np.arange(width)
        return first, stride

    def _substituted(self, plate: Any, vertices: np.ndarray, state: np.ndarray) -> Any:
        space = self.problem.space

        def rule(node: Expr) -> Expr | None:
            if node.op not in ("load", "pick") or not self.varying[node.data].any():
                return None
            if node.op == "load":
                cells = self._rename(node.data, vertices, state)
                return const(space.values[cells]) if space.known[cells].all() else load(cells, node.bounds)
            rows = node.data[np.broadcast_to(node.args[0].data.astype(np.intp), plate.size)]
            table = self._rename(rows, vertices[:, None], state[:, None])
            return pick(table, np.arange(plate.size), node.args[1], node.bounds)

        return plate.with_exprs(rewrite(plate.exprs, rule))

    def _rename(self, cells: np.ndarray, vertices: np.ndarray, state: np.ndarray) -> np.ndarray:
        """What stands for `cells` in the given joint state of the scope of `vertices`."""
        first, stride = self._copies
        cells, vertices, state = np.broadcast_arrays(cells, vertices, state)
        inner, outer = self._row[cells].ravel(), self._row[vertices].ravel()
        own = np.zeros(cells.size, np.int64)
        _project(self._members, self._sizes, inner, outer, state.flatten(), own)
        renamed = first[cells] + own.reshape(cells.shape) * stride[cells]
        return np.where(inner.reshape(cells.shape) > 0, renamed, cells).astype(CELL)


@jit
def _unite(
    first: np.ndarray,
    children: np.ndarray,
    waiting: np.ndarray,
    sources: np.ndarray,
    rows: int,
    row: np.ndarray,
    members: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Give each vertex the union of its parents' variables. A full row means that there are too many."""
    stack, top = np.empty(len(waiting), np.int64), len(sources)
    for k in range(top):
        stack[k] = sources[k]
    while top:
        top -= 1
        parent = stack[top]
        for child in children[first[parent] : first[parent + 1]]:
            if row[parent] and not row[child]:
                row[child] = rows
                rows += 1
            own = row[child]
            for variable in members[row[parent], : counts[row[parent]]]:
                known = counts[own] == members.shape[1]
                for k in range(counts[own]):
                    known |= members[own, k] == variable
                if not known:
                    members[own, counts[own]] = variable
                    counts[own] += 1
            waiting[child] -= 1
            if not waiting[child]:
                stack[top] = child
                top += 1


@jit
def _project(
    members: np.ndarray,
    sizes: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    state: np.ndarray,
    own: np.ndarray,
) -> None:
    """From the joint state of each outer scope to that of the inner scope, which is a part of it."""
    padding = len(sizes) - 1
    for i in range(len(own)):
        rest, stride, j = state[i], 1, members.shape[1] - 1
        while j >= 0 and members[inner[i], j] == padding:
            j -= 1
        for k in range(members.shape[1] - 1, -1, -1):
            variable = members[outer[i], k]
            if variable != padding:
                rest, digit = divmod(rest, sizes[variable])
                if j >= 0 and members[inner[i], j] == variable:
                    own[i] += digit * stride
                    stride *= sizes[variable]
                    j -= 1
