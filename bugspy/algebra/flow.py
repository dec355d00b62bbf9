"""Which cells depend on which, element by element, and an order in which plates can run."""

import graphlib
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from bugspy.algebra.distinct import classes_of, values_among
from bugspy.algebra.expr import CELL, NO_CELLS
from bugspy.algebra.plates import Plate, Recurrence
from bugspy.jit import jit

NONE, SEVERAL = 0, -1  # labels with a meaning of their own in `Flow.spread`


class Cycle(Exception):
    """`cells` each need the next one, and the last needs the first."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells


class Flow:
    """The dependencies of some plates, as a directed graph.

    Its first `size` vertices are the cells. An instance is the vertex of the first cell that it writes, which
    leads to the others. Further vertices stand for shared sets of candidates.
    """

    def __init__(self, plates: Sequence[Any], size: int) -> None:
        self.size = self.vertices = size
        self._sources, self._targets = [NO_CELLS], [NO_CELLS]
        for plate in plates:
            written = plate.writes()
            self._link(written[:, :1], written[:, 1:])
            for cells, row in plate.reads():
                if row is None:
                    self._link(cells, written[:, :1])
                else:
                    hubs = np.arange(self.vertices, self.vertices + len(cells), dtype=CELL)
                    self.vertices += len(cells)
                    self._link(cells, hubs[:, None])
                    self._link(hubs[row], written[:, 0])

    def _link(self, sources: np.ndarray, targets: np.ndarray) -> None:
        sources, targets = np.broadcast_arrays(sources, targets)
        self._sources.append(sources.ravel())
        self._targets.append(targets.ravel())

    @cached_property
    def children(self) -> Any:
        """The graph as a sparse matrix, with a row for each vertex."""
        return self._matrix(self._sources, self._targets) if self._sources else self.parents.T.tocsr()

    @cached_property
    def parents(self) -> Any:
        return self._matrix(self._targets, self._sources) if self._sources else self.children.T.tocsr()

    def _matrix(self, rows: list[np.ndarray], columns: list[np.ndarray]) -> Any:
        """The direction that is asked for first takes the place of the lists of edges."""
        edges = np.concatenate(rows, dtype=CELL), np.concatenate(columns, dtype=CELL)
        self._sources = self._targets = []
        return scipy.sparse.csr_array((np.ones(len(edges[0]), bool), edges), shape=(self.vertices,) * 2)

    def read_by(self, marked: np.ndarray) -> np.ndarray:
        """A mask of the cells on which those under a mask depend directly, or as candidates."""
        extended = np.zeros(self.vertices, bool)
        extended[: self.size] = marked
        extended[self.size :] = (self.parents.T @ extended)[self.size :]
        return (self.parents.T @ extended)[: self.size]

    def spread(self, cells: np.ndarray, labels: Any = 1, *, upstream: bool = False) -> np.ndarray:
        """Carry positive labels from `cells` to all that depends on them, or to all that they depend on.

        Each cell gets `NONE`, the one label that reaches it, or `SEVERAL`.
        """
        graph = self.parents if upstream else self.children
        label = np.zeros(self.vertices, CELL)
        label[cells] = labels
        # A vertex is pushed when it gets a label, and again if that becomes SEVERAL.
        _spread(*adjacency(graph), label, *_stack_of(np.flatnonzero(label), 2 * self.vertices))
        return label[: self.size]

    def downstream(self, cells: np.ndarray) -> np.ndarray:
        """A mask of `cells` and all that depends on them."""
        return self.spread(cells) != NONE

    def upstream(self, cells: np.ndarray) -> np.ndarray:
        """A mask of `cells` and all that they depend on."""
        return self.spread(cells, upstream=True) != NONE

    def on_cycles(self) -> np.ndarray:
        """A mask of the cells that depend on themselves."""
        _, component = connected_components(self.children, connection="strong")
        return ((np.bincount(component) > 1)[component] | self.children.diagonal())[: self.size]

    def levels(self) -> np.ndarray:
        """For each cell, the length of the longest path to it. Raises `Cycle`."""
        graph = self.children
        waiting = np.bincount(graph.indices, minlength=self.vertices).astype(CELL)
        level = np.zeros(self.vertices, CELL)
        _levels(*adjacency(graph), waiting, level, *_stack_of(np.flatnonzero(waiting == 0), self.vertices))
        if waiting.any():
            path: dict[int, int] = {}
            vertex = int(np.flatnonzero(waiting)[0])
            while vertex not in path:
                path[vertex] = len(path)
                before = self.parents.indices[self.parents.indptr[vertex] : self.parents.indptr[vertex + 1]]
                vertex = int(before[waiting[before] > 0][0])
            raise Cycle(np.array([v for v in list(path)[path[vertex] :] if v < self.size]))
        return level[: self.size]


def adjacency(graph: Any) -> tuple[np.ndarray, np.ndarray]:
    """Where each row of a sparse matrix starts, and its columns, in the one type that compiled code takes."""
    return graph.indptr.astype(CELL, copy=False), graph.indices.astype(CELL, copy=False)


def _stack_of(vertices: np.ndarray, room: int) -> tuple[np.ndarray, int]:
    stack = np.empty(room, CELL)
    stack[: len(vertices)] = vertices
    return stack, len(vertices)


@jit
def _spread(first: np.ndarray, neighbours: np.ndarray, label: np.ndarray, stack: np.ndarray, top: int) -> None:
    while top:
        top -= 1
        vertex = stack[top]
        for edge in range(first[vertex], first[vertex + 1]):
            other = neighbours[edge]
            if label[other] != label[vertex] and label[other] != SEVERAL:
                label[other] = label[vertex] if label[other] == NONE else SEVERAL
                stack[top] = other
                top += 1


@jit
def _levels(
    first: np.ndarray, children: np.ndarray, waiting: np.ndarray, level: np.ndarray, stack: np.ndarray, top: int
) -> None:
    """Kahn's algorithm. Vertices on or below a cycle are left waiting."""
    while top:
        top -= 1
        vertex = stack[top]
        for edge in range(first[vertex], first[vertex + 1]):
            child = children[edge]
            level[child] = max(level[child], level[vertex] + 1)
            waiting[child] -= 1
            if waiting[child] == 0:
                stack[top] = child
                top += 1


def owners(plates: Sequence[Plate], size: int) -> np.ndarray:
    """For each cell, one more than the position of the plate that writes it, or 0."""
    owner = np.zeros(size, np.min_scalar_type(len(plates)))
    for number, plate in enumerate(plates, 1):
        owner[plate.writes()] = number
    return owner


def schedule(plates: Sequence[Plate], size: int) -> list[Any]:
    """The plates in an order that computes each cell before it is read. Raises `Cycle`.

    Plates that need one another, or themselves, come back inside a `Recurrence`.
    """
    ordered: list[Any] = []
    for group, recurrent in stages(plates, size):
        ordered += _interleave(group, size) if recurrent else group
    return ordered


def stages(plates: Sequence[Plate], size: int) -> list[tuple[list[Any], bool]]:
    """Groups of plates that need no later group, each with whether it needs itself. If not, it is one plate."""
    plates = [plate for plate in plates if plate.size]
    owner = owners(plates, size)
    needs: list[set[int]] = [set() for _ in plates]
    for needed, plate in zip(needs, plates, strict=True):
        for read in plate.reads():
            cells = read.cells[:1] if read.cells.strides[0] == 0 else read.cells
            needed.update(number - 1 for number in values_among(owner[cells]) if number)
    if all(max(needed, default=-1) < number for number, needed in enumerate(needs)):
        return [([plate], False) for plate in plates]
    return [([plates[number] for number in group], recurrent) for group, recurrent in components(needs)]


def components(needs: Sequence[Collection[int]], *, as_listed: bool = False) -> list[tuple[list[int], bool]]:
    """Groups of items that need one another, each after those that it needs, and whether it needs itself.

    With `as_listed`, groups that need no other come in the order of their first items.
    """
    if not needs:
        return []
    edges = np.array([(a, b) for a, needed in enumerate(needs) for b in needed], int).reshape(-1, 2)
    matrix = scipy.sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(needs),) * 2)
    _, component = connected_components(matrix, connection="strong")
    members = [group.tolist() for group in classes_of(component).members()]
    order = dict.fromkeys(component.tolist()) if as_listed else range(len(members))
    before = {c: {int(component[b]) for a in members[c] for b in needs[a]} for c in order}
    sorter = graphlib.TopologicalSorter({c: sorted(others - {c}) for c, others in before.items()})
    return [(members[c], c in before[c]) for c in sorter.static_order()]


def _interleave(plates: list[Plate], size: int) -> list[Any]:
    level = Flow(plates, size).levels()
    ordered, rows = [], []
    for number, plate in enumerate(plates):
        own = level[plate.writes()[:, 0]]
        ordered.append(plate.take(np.argsort(own, kind="stable")))
        heights, counts = np.unique(own, return_counts=True)
        stops = np.cumsum(counts)
        rows.append(np.column_stack([heights, np.full(len(stops), number), stops - counts, stops]))
    table = np.concatenate(rows)
    steps = table[np.argsort(table[:, 0], kind="stable"), 1:]
    if len(steps) <= len(plates) + 1:  # hardly a recurrence, and plain plates are easier to optimise
        return [ordered[number].take(np.arange(start, stop)) for number, start, stop in steps]
    return [Recurrence(tuple(ordered), steps)]
