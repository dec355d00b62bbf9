"""A greedy order of elimination, and the cliques that it makes."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bugspy.jit import jit
from bugspy.plan.elimination.network import Network, cache_blocks

_BIT = 1024  # log sizes are whole numbers in this unit, so that ties stay ties as neighbours come and go


@dataclass(frozen=True, eq=False)
class Triangulation:
    """Step `k` sums over the variable `order[k]`, which leaves a table over its separator.

    The variable and its separator are a clique. Its parent in the junction tree is the clique of the separator's
    earliest variable.
    """

    sizes: np.ndarray
    order: np.ndarray
    separator_starts: np.ndarray
    separators: np.ndarray

    @property
    def left(self) -> np.ndarray:
        """The variables that were not reached, because their cliques would be too large."""
        return np.flatnonzero(np.bincount(self.order, minlength=len(self.sizes)) == 0)

    @property
    def message_sizes(self) -> np.ndarray:
        """The entries of the table that each step leaves."""
        sizes = np.ones(len(self.order), np.int64)
        steps = np.repeat(np.arange(len(sizes)), np.diff(self.separator_starts))
        np.multiply.at(sizes, steps, self.sizes[self.separators])
        return sizes

    @property
    def clique_sizes(self) -> np.ndarray:
        return self.message_sizes * self.sizes[self.order]

    @cached_property
    def _places(self) -> np.ndarray:
        """Two rows: for each step, its depth in its junction tree, and the step of that tree's root."""
        places = np.zeros((2, len(self.sizes)), np.int64)
        _descend(self.order, self.separator_starts, self.separators, *places)
        return places[:, self.order]

    @property
    def root_steps(self) -> np.ndarray:
        return self._places[1]

    @property
    def from_roots(self) -> np.ndarray:
        """The steps of the variables with several states, each after those of its separator.

        A block of junction trees goes level by level, so that the processor can overlap their draws.
        """
        free = np.flatnonzero(self.sizes[self.order] > 1)
        depths, roots = self._places[:, free]
        return free[np.lexsort([depths, cache_blocks(roots)])]

    def clique(self, step: int) -> np.ndarray:
        separator = self.separators[self.separator_starts[step] : self.separator_starts[step + 1]]
        return np.append(self.order[step], separator)


def triangulate(network: Network, most_entries: float) -> Triangulation:
    """Take the variable with the smallest separator next, while its clique has at most `most_entries`.

    Ties go to the last variable. So chains are summed from their ends, and those that end alike share the work.
    """
    weights = np.rint(_BIT * np.log2(np.maximum(network.sizes, 1))).astype(np.int64)
    most = int(_BIT * np.log2(most_entries)) + 16
    order, starts, separators = _greedy(weights, network.scope_starts, network.scopes.astype(np.int64), most)
    return Triangulation(network.sizes, order, starts, separators.astype(np.int32))


@jit
def _connect(clique: np.ndarray, weights: np.ndarray, graph: tuple) -> None:
    """Link all pairs. Each variable's neighbours are a linked list, from which nothing is ever removed."""
    edges, head, following, neighbour, burden = graph
    for a in clique:
        for b in clique:
            if a < b:
                known = len(edges)
                # Sets hash an integer to itself, and regular keys would collide.
                key = (a << 32 | b) * 0x2545F4914F6CDD1D
                edges.add(key ^ (key >> 32 & 0xFFFFFFFF))
                if len(edges) > known:
                    for here, there in ((a, b), (b, a)):
                        following.append(head[here])
                        head[here] = len(neighbour)
                        neighbour.append(there)
                        burden[here] += weights[there]


@jit
def _greedy(weights: np.ndarray, scope_starts: np.ndarray, scopes: np.ndarray, most: int) -> tuple:
    count = len(weights)
    head, burden, done = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    following, neighbour = [0], [0]
    graph = {0}, head, following, neighbour, burden
    for table in range(len(scope_starts) - 1):
        _connect(scopes[scope_starts[table] : scope_starts[table + 1]], weights, graph)
    heap = [burden[v] << 32 | count - v for v in range(count)]
    heapq.heapify(heap)
    order, starts, clique = np.zeros(count, np.int64), np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
    separators, steps = [0], 0
    while heap:
        key = heapq.heappop(heap)
        v = count - (key & 0xFFFFFFFF)
        if done[v] or key >> 32 != burden[v] or burden[v] + weights[v] > most:
            continue
        done[v], width, link = 1, 0, head[v]
        while link:
            if not done[neighbour[link]]:
                clique[width] = neighbour[link]
                width += 1
            link = following[link]
        _connect(clique[:width], weights, graph)
        for other in clique[:width]:
            separators.append(other)
            burden[other] -= weights[v]
            heapq.heappush(heap, burden[other] << 32 | count - other)
        order[steps], starts[steps + 1] = v, starts[steps] + width
        steps += 1
    return order[:steps], starts[: steps + 1], np.array(separators)[1:]


@jit
def _descend(
    order: np.ndarray, starts: np.ndarray, separators: np.ndarray, depths: np.ndarray, roots: np.ndarray
) -> None:
    for step in range(len(order) - 1, -1, -1):
        roots[order[step]] = roots[separators[starts[step]]] if starts[step] < starts[step + 1] else step
        for k in range(starts[step], starts[step + 1]):
            depths[order[step]] = max(depths[order[step]], depths[separators[k]] + 1)
