"""Which checks depend on which unknowns. It is worked out only when a proposal needs mending."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from bugspy.algebra.expr import CELL
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Assign, Read
from bugspy.inference.starts.checks import Check, Verdict


class Dependence:
    """Graphs from the cells under the mask `unknown`, through those that `plates` compute, to the checks."""

    def __init__(self, plates: Sequence[Any], checks: Sequence[Check], unknown: np.ndarray) -> None:
        self._unknown, self._cells = unknown, len(unknown)
        ends = self._cells + np.cumsum([0, *(check.nodes.size for check in checks)])
        # For each check, the vertices that stand for its instances. They lie past the memory.
        self.vertices = [np.arange(first, stop, dtype=CELL) for first, stop in pairwise(ends)]
        self._plates = [*plates, *(Assign(own, c.expr) for c, own in zip(checks, self.vertices, strict=True))]
        self._size = int(ends[-1])

    @cached_property
    def flow(self) -> Flow:
        """It leaves out the reads that no unknown can change, which may be nearly all of a large model."""
        varying = np.zeros(self._size, bool)
        varying[: self._cells] = self._unknown
        still, reached = self._plates, []
        while still:
            waiting, still = still, []
            for plate in waiting:
                if any(varying[read.cells].any() for read in plate.reads()):
                    varying[plate.writes()] = True
                    reached.append(plate)
                else:
                    still.append(plate)
            if len(still) == len(waiting):
                break
        return Flow([_Varying(plate, varying) for plate in reached], self._size)

    def failing(self, verdict: Verdict) -> np.ndarray:
        return np.concatenate([own[at] for own, at in zip(self.vertices, verdict.broken, strict=True)])

    def behind(self, vertices: np.ndarray) -> np.ndarray:
        """A mask of the unknowns on which some checks or computed cells depend directly."""
        return self.flow.upstream(vertices)[: self._cells] & self._unknown

    def parts(self, cells: np.ndarray) -> np.ndarray:
        """Labels for the vertices, shared by those of `cells` that reach a check in common, and by their checks."""
        flow = self.flow
        reached = np.ones(flow.vertices, bool)
        reached[: flow.size] = flow.downstream(cells)
        reached[flow.size :] = (flow.parents[flow.size :, : flow.size] @ reached[: flow.size]) > 0
        inside = np.flatnonzero(reached)
        part = np.zeros(flow.vertices, np.intp)
        if len(inside):
            part[inside] = 1 + connected_components(flow.children[inside][:, inside], connection="weak")[1]
        return part


class _Varying(NamedTuple):
    """A plate, with only those of its reads that include a marked cell."""

    plate: Any
    marked: np.ndarray

    def writes(self) -> np.ndarray:
        return self.plate.writes()

    def reads(self) -> list[Read]:
        return [read for read in self.plate.reads() if self.marked[read.cells].any()]
