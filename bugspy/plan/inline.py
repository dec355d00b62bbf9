"""Substituting deterministic nodes into their users, so that later passes see whole formulas.

Whatever this makes several instances compute again, `hoist` takes back out.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bugspy.algebra import interval
from bugspy.algebra.distinct import Classes, classes_of, refine, values_among
from bugspy.algebra.expr import CELL, Expr, accesses, const, redirect, rewrite, take, walk
from bugspy.algebra.flow import schedule
from bugspy.algebra.interval import ANYTHING, BELOW_ONE, BIG, TINY, Interval
from bugspy.algebra.plates import Apply, Assign, Recurrence
from bugspy.algebra.tensor import Workspace
from bugspy.plan.slicing import mark_reads, mask_of, needed

_MOST_NODES = 700  # in a formula that is substituted
_MOST_COPIED = 240  # nodes, in all the copies of one formula in another
MOST_PIECES = 8  # that a plate is split into, where its instances read cells of different formulas
_KNOWN, _UNDEFINED = -1, 0
# Bounds in a recurrence are widened to these, so that they settle.
_LANDMARKS = [-math.inf, -BIG, -1.0, 0.0, TINY, BELOW_ONE, 1.0, BIG, math.inf]


class Definitions:
    """Deterministic plates in running order, each in terms of cells that have no formula to substitute."""

    def __init__(self, space: Workspace, most_pieces: int = MOST_PIECES) -> None:
        self.space = space
        self.most_pieces = most_pieces
        self.statements: list[Any] = []
        self._source = np.zeros(space.size, CELL)  # of each cell: its place in the lists below
        self._instance = np.zeros(space.size, CELL)
        self._formulas: list[Expr | None] = [None]
        self._sizes = [0]
        self._bounds: list[Interval] = [ANYTHING]

    def declare(self, cells: np.ndarray, bounds: Interval, formula: Expr | None = None) -> None:
        """Say what is known of cells."""
        self._grow()
        self._source[cells] = len(self._formulas)
        if formula is not None:
            self._instance[cells] = np.arange(len(cells), dtype=CELL)
        self._formulas.append(formula)
        self._sizes.append(0 if formula is None else len(walk([formula])))
        self._bounds.append(bounds)

    def add(self, plates: Sequence[Any]) -> None:
        """Take in more plates, in any order. They may read one another's cells and those of earlier ones."""
        for statement in schedule(plates, self.space.size):
            if isinstance(statement, Recurrence):
                self._add_recurrence(statement)
            elif isinstance(statement, Apply):
                self.declare(statement.outputs, statement.routine.bounds)
                self.statements.append(statement)
            else:
                for piece in self.inline(statement):
                    value = piece.value
                    opaque = piece.apart or value.random or len(walk([value])) > _MOST_NODES
                    self.declare(piece.cells, value.bounds, None if opaque else value)
                    self.statements.append(piece)

    def _add_recurrence(self, recurrence: Recurrence) -> None:
        # Guess bounds for the plates' own cells, and widen them until the formulas stay inside.
        first = len(self._bounds)
        for plate in recurrence.plates:
            self.declare(plate.writes(), plate.routine.bounds if isinstance(plate, Apply) else Interval(1, 1, True))
        while True:
            pieces = [[p] if isinstance(p, Apply) else self.inline(p) for p in recurrence.plates]
            before = self._bounds[first:]
            self._bounds[first:] = [
                _widened(interval.hull(old, *(p.value.bounds for p in parts if isinstance(p, Assign))))
                for old, parts in zip(before, pieces, strict=True)
            ]
            if self._bounds[first:] == before:
                break
        self.statements += schedule([p for parts in pieces for p in parts], self.space.size)

    def inline(self, plate: Any, most_pieces: int | None = None) -> list[Any]:
        """A plate with formulas in place of loads, split where its instances need different ones."""
        self._grow()
        pieces = Classes(np.zeros(plate.size, CELL), 1)
        for node in accesses(plate.exprs):
            if node.op == "load" and node.shape:
                sources = self._sources(node.data)
                present = values_among(sources)
                formulas = [s for s in present if s != _KNOWN and self._formulas[s] is not None]
                if formulas and len(present) > 1:
                    kinds = classes_of(np.where(np.isin(sources, [_KNOWN, *formulas]), sources, _UNDEFINED))
                    finer = refine(pieces, kinds)
                    pieces = finer if finer.total <= (most_pieces or self.most_pieces) else pieces
        parts = [plate] if pieces.total == 1 else [plate.take(members) for members in pieces.members()]
        return [part.with_exprs(self.resolve(part.exprs)) for part in parts]

    def resolve(self, exprs: Iterable[Expr]) -> list[Expr]:
        """Substitute wherever no split is needed, and give the other loads their bounds."""
        self._grow()
        exprs = list(exprs)
        uses = Counter(int(self._source[n.data.flat[0]]) for n in accesses(exprs) if n.op == "load")
        # Substituting into a reduction would turn a vectorised loop into as many copies of its formula.
        most = _MOST_COPIED if any(expr.shape for expr in exprs) else _MOST_COPIED // 4
        kept = {s for s, count in uses.items() if count > 2 and count * (self._sizes[s] - 1) > most}
        tables: dict[Any, Interval] = {}  # the elements of a vector are picked from one table, which may be large

        def resolved(node: Expr) -> Expr | None:
            if node.op == "load":
                return self._resolve_load(node, kept)
            if node.op != "pick":
                return None
            if node.content not in tables:
                tables[node.content] = self._bounds_of(node.data, self._sources(node.data))
            return _narrowed(node, tables[node.content])

        return rewrite(exprs, resolved)

    def _resolve_load(self, node: Expr, kept: set[int]) -> Expr:
        cells = node.data
        sources = self._sources(cells)
        source = int(sources.flat[0])
        if (sources == source).all():
            if source == _KNOWN:
                return const(self.space.values[cells])
            if (formula := self._formulas[source]) is not None and source not in kept:
                instances = self._instance[cells]
                same = formula.shape == cells.shape and np.array_equal(instances, np.arange(cells.size, dtype=CELL))
                return formula if same and cells.ndim == 1 else take(formula, instances)
        return _narrowed(node, self._bounds_of(cells, sources))

    def _bounds_of(self, cells: np.ndarray, sources: np.ndarray) -> Interval:
        present = values_among(sources)
        known = [interval.of_values(self.space.values[cells[sources == _KNOWN]])] if _KNOWN in present else []
        return interval.hull(*known, *(self._bounds[source] for source in present if source != _KNOWN))

    def needed(self, readers: Iterable[Any], *cells: np.ndarray) -> list[Any]:
        """The plate instances that the readers and the cells come from."""
        return needed(self.statements, mark_reads(readers, mask_of(self.space.size, *cells)))

    def _sources(self, cells: np.ndarray) -> np.ndarray:
        return np.where(self.space.known[cells], _KNOWN, self._source[cells])

    def _grow(self) -> None:
        if (used := len(self._source)) < self.space.size:
            old = self._source, self._instance
            self._source, self._instance = np.zeros((2, self.space.size * 5 // 4), CELL)
            for new, values in zip((self._source, self._instance), old, strict=True):
                np.copyto(new[:used], values, where=values != 0)  # untouched pages cost no memory


def _narrowed(node: Expr, found: Interval) -> Expr:
    """A load or a pick, with what is known of its cells added to its own bounds."""
    own = node.bounds
    return redirect(
        node, node.data, Interval(max(found.lo, own.lo), min(found.hi, own.hi), found.integer or own.integer)
    )


def _widened(bounds: Interval) -> Interval:
    lo = _LANDMARKS[bisect.bisect_right(_LANDMARKS, bounds.lo) - 1]
    return Interval(lo, _LANDMARKS[bisect.bisect_left(_LANDMARKS, bounds.hi)], bounds.integer)
