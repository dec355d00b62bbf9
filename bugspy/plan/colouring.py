"""Colouring the moral graph: nodes of one colour share no factor, so they can be updated together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bugspy.algebra.distinct import classes_of
from bugspy.algebra.expr import CELL
from bugspy.algebra.flow import NONE, SEVERAL, Flow, adjacency
from bugspy.algebra.plates import Read
from bugspy.jit import jit
from bugspy.plan.factor import Factor

_MOST_COLOURS = 62  # bits of a mask


def owner_of_instances(plates: Sequence[Any], factors: Sequence[Factor], cells: np.ndarray, size: int) -> list:
    """For each factor instance, which of `cells` it depends on: its position plus 1, `NONE` or `SEVERAL`."""
    numbers = np.arange(1, len(cells) + 1, dtype=CELL)
    if plates:
        label = Flow(plates, size).spread(cells, numbers)
    else:
        label = np.zeros(size, CELL)
        label[cells] = numbers
    found = []
    for factor in factors:
        least, most = np.full(factor.size, len(cells) + 1, CELL), np.zeros(factor.size, CELL)
        for read in factor.reads():
            seen, row = label[read.cells], slice(None) if read.row is None else read.row
            least = np.minimum(least, np.where(seen == NONE, len(cells) + 1, seen).min(axis=1)[row])
            most = np.maximum(most, seen.max(axis=1)[row])
        found.append(np.where(least < most, SEVERAL, np.where(least == SEVERAL, SEVERAL, most)))
    return found


def colour(plates: Sequence[Any], factors: Sequence[Factor], cells: np.ndarray, size: int) -> list | None:
    """The positions in `cells` of each colour, or None if there would be very many."""
    if len(cells) == 1 or all((owner != SEVERAL).all() for owner in owner_of_instances(plates, factors, cells, size)):
        return [np.arange(len(cells))]
    starts = size + np.cumsum([0, *(factor.size for factor in factors)])
    sinks = [Sink(factor, start) for factor, start in zip(factors, starts, strict=False)]
    graph = Flow([*plates, *sinks], int(starts[-1])).children
    colours, vertices = np.zeros(len(cells), CELL), graph.shape[0]
    scratch = np.zeros(vertices, np.int64), np.zeros(vertices, CELL), np.empty(vertices, CELL)
    enough = _greedy(*adjacency(graph), cells.astype(CELL), colours, *scratch)
    return classes_of(colours).members() if enough else None


@dataclass(frozen=True)
class Sink:
    """A factor as a plate, with a vertex for each instance."""

    factor: Factor
    first: int

    def writes(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.factor.size, dtype=CELL)[:, None]

    def reads(self) -> list[Read]:
        return self.factor.reads()


@jit
def _greedy(
    first: np.ndarray,
    children: np.ndarray,
    cells: np.ndarray,
    colours: np.ndarray,
    used: np.ndarray,
    visitor: np.ndarray,
    queue: np.ndarray,
) -> bool:
    """Give each cell the first colour that nothing downstream of it has seen."""
    for member in range(len(cells)):
        queue[0], head, tail, taken = cells[member], 0, 1, 0
        while head < tail:
            vertex = queue[head]
            head += 1
            taken |= used[vertex]
            for edge in range(first[vertex], first[vertex + 1]):
                child = children[edge]
                if visitor[child] != member + 1:
                    visitor[child] = member + 1
                    queue[tail] = child
                    tail += 1
        chosen = 0
        while taken >> chosen & 1:
            chosen += 1
        if chosen >= _MOST_COLOURS:
            return False
        colours[member] = chosen
        for k in range(tail):
            used[queue[k]] |= 1 << chosen
    return True
