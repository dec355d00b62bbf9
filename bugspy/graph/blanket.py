"""Dependencies between nodes as the user wrote them: parents, children, Markov blankets and the moral graph.

The plates cannot tell these, because observed parents have been folded into constants.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bugspy.algebra.expr import CELL, NOWHERE
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Read
from bugspy.errors import BugsError
from bugspy.graph import subscripts
from bugspy.graph.cycles import ancestors, check_links
from bugspy.graph.expressions import Evaluator
from bugspy.graph.graph import Graph
from bugspy.graph.scope import Origin, Scope, in_parts
from bugspy.syntax import tree


@dataclass(frozen=True, eq=False)
class _Reference:
    """A plate in which instances of a statement read what one variable on its right side means."""

    cells: np.ndarray
    read: Read
    stochastic: bool
    is_cut: bool

    @property
    def size(self) -> int:
        return len(self.cells)

    def writes(self) -> np.ndarray:
        return self.cells

    def reads(self) -> list[Read]:
        return [self.read]

    def take(self, instances: Any) -> Self:
        cells, row = self.read
        read = Read(cells[instances], None) if row is None else Read(cells, row[instances])
        return replace(self, cells=self.cells[instances], read=read)


def _variables(node: tree.Node, is_cut: bool = False) -> Iterator[tuple[tree.Variable, bool]]:
    if isinstance(node, tree.Variable):
        yield node, is_cut
    name = node.name if isinstance(node, tree.Call) else None
    for part in () if name in ("length", "dim") else tree.children(node):
        yield from _variables(part, is_cut or name == "cut")


def _references(ev: Evaluator, origin: Origin) -> Iterator[_Reference]:
    def resolve(node: tree.Variable, is_cut: bool) -> Iterator[_Reference]:
        def part(scope: Scope, instances: Any) -> _Reference:
            with ev.trial():
                read = subscripts.candidates(ev, node, scope)
            return _Reference(origin.cells[instances].reshape(scope.size, -1), read, origin.stochastic, is_cut)

        return in_parts(origin.scope, part)

    for side in tree.children(origin.statement)[1:]:
        for node, is_cut in _variables(side):
            variable = None if origin.scope.is_counter(node) else ev.variables.get(node.name)
            if variable is not None and variable.origins:
                # The limits of an observed node are ignored, so they need not exist.
                with contextlib.suppress(BugsError) if isinstance(side, tree.Bounds) else contextlib.nullcontext():
                    yield from resolve(node, is_cut)


class Dependencies:
    """Links between stochastic nodes, observed or not, through `<-` nodes. Sets are masks of cells."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.size = graph, graph.space.size
        ev = Evaluator(graph.space.fork(), graph.variables, {}, graph.dialect)
        origins = [origin for variable in graph.variables.values() for origin in variable.origins]
        self.references = {origin: list(_references(ev, origin)) for origin in origins}
        references = [reference for own in self.references.values() for reference in own]
        self._computed = [reference for reference in references if not reference.stochastic]
        self._drawn = [reference for reference in references if reference.stochastic]
        self._nodes = [o.cells.reshape(len(o.cells), -1) for o in origins if o.stochastic]
        self._stochastic = self.mask(*self._nodes)

    @cached_property
    def _flow(self) -> Flow:
        return Flow(self._computed, self.size)

    @cached_property
    def _evidence_flow(self) -> Flow:
        return Flow([reference for reference in self._computed if not reference.is_cut], self.size)

    def mask(self, *cells: np.ndarray) -> np.ndarray:
        marked = np.zeros(self.size, bool)
        for part in cells:
            marked[part] = True
        marked[NOWHERE] = False
        return marked

    def _whole_nodes(self, marked: np.ndarray) -> np.ndarray:
        return self.mask(*(cells[marked[cells].any(axis=1)] for cells in self._nodes))

    def parents(self, marked: np.ndarray) -> np.ndarray:
        parts = (reference.take(marked[reference.cells].any(axis=1)) for reference in self._drawn)
        read = self.mask(*(part.read.used() for part in parts))
        return self._flow.upstream(np.flatnonzero(read | (marked & ~self._stochastic))) & self._stochastic

    def children(self, marked: np.ndarray, *, across_cuts: bool = True) -> np.ndarray:
        below = (self._flow if across_cuts else self._evidence_flow).downstream(np.flatnonzero(marked))
        references = (reference for reference in self._drawn if across_cuts or not reference.is_cut)
        return self.mask(*(reference.cells[reference.read.any(below)] for reference in references))

    def blanket(self, marked: np.ndarray) -> np.ndarray:
        """The other nodes in the full conditional: parents, children, and the children's other parents."""
        family = self._whole_nodes(marked) | self.children(marked, across_cuts=False)
        return (family | self.parents(family | marked)) & ~marked

    def names(self, marked: np.ndarray) -> dict[int, str]:
        """The name of each marked cell, in the order of the model."""
        return {
            int(variable.cells.flat[flat]): variable.element(flat)
            for variable in self.graph.variables.values()
            for flat in np.flatnonzero(marked[variable.cells]).tolist()
        }

    def moral_graph(self) -> dict[str, list[str]]:
        """For each stochastic element, those that share a density with it."""
        families = self._families()
        check_links((np.diff(families.indptr).astype(float) ** 2).sum())
        names = self.names(self._stochastic)
        labels, order = list(names.values()), np.array(list(names), CELL)
        links = (families.T @ families).tocsr()[order][:, order].sorted_indices()
        rows = np.split(links.indices, links.indptr[1:-1])
        return {name: [labels[j] for j in rows[i].tolist() if j != i] for i, name in enumerate(labels)}

    def _families(self) -> Any:
        """A sparse matrix whose row for each node's first cell marks its cells and its parents."""
        reads = [
            *((cells, Read(cells, None)) for cells in self._nodes),
            *((r.cells, r.read) for r in self._drawn),
        ]
        families = ancestors(reads, self._flow).multiply(self._stochastic).tocsr()
        families.eliminate_zeros()
        return families
