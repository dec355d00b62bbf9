"""The symbolic half of a sparse Cholesky factorisation: an order of elimination and the factor's structure."""

import heapq
import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

# Ordering costs about 30 ns for each multiplication of the factorisation, so this bounds it at a few seconds.
MOST_MULTIPLICATIONS = 5e7


@dataclass(frozen=True, eq=False)
class Elimination:
    """The structure of `L`, where `L @ L.T == A[order][:, order]`.

    Column `j` has the values `starts[j]:starts[j + 1]`, in the ascending `rows` that begin with its diagonal.
    """

    order: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    heights: np.ndarray  # of each column in the elimination tree; those of one height are independent

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def nonzeros(self) -> int:
        """The length of the array of values, and the multiplications of one triangular solve."""
        return len(self.rows)

    @property
    def multiplications(self) -> float:
        """Those of one factorisation."""
        counts = np.diff(self.starts).astype(float)
        return float((counts * (counts + 1) / 2).sum())

    @property
    def factor_work(self) -> float:
        """Operations of one factorisation, as `algebra.cost` counts them."""
        return 6 * self.multiplications + 25.0 * self.nonzeros + 60.0 * self.size

    @property
    def solve_work(self) -> float:
        return 6.0 * self.nonzeros + 20.0 * self.size

    @cached_property
    def place(self) -> np.ndarray:
        """The inverse of `order`: where each of the matrix's rows stands in the factor."""
        return np.argsort(self.order).astype(np.int32)

    @cached_property
    def columns(self) -> np.ndarray:
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.starts))

    def slot(self, rows: Any, columns: Any) -> np.ndarray:
        """Where entries of the unpermuted matrix go among the values. `(i, j)` and `(j, i)` share a slot."""
        i, j = self.place[rows].astype(np.int64), self.place[columns].astype(np.int64)
        keys = self.columns.astype(np.int64) * self.size + self.rows
        wanted = np.minimum(i, j) * self.size + np.maximum(i, j)
        found = np.searchsorted(keys, wanted)
        if not np.array_equal(keys[found], wanted):
            raise ValueError("an entry lies outside the analysed pattern")
        return found.astype(np.int32)

    @cached_property
    def structure(self) -> np.ndarray:
        """The one array that `kernels.sparse` reads.

        It holds the size, `starts`, `rows`, and then the entries below the diagonal row by row: where each row
        starts, and for each entry its slot and the end of its column.
        """
        below = np.flatnonzero(self.rows != self.columns)
        below = below[np.argsort(self.rows[below], kind="stable")]
        row_starts = np.searchsorted(self.rows[below], np.arange(self.size + 1))
        pairs = np.column_stack([below, self.starts[self.columns[below] + 1]]).ravel()
        return np.concatenate([[self.size], self.starts, self.rows, row_starts, pairs]).astype(np.int32)


def analyse(
    pattern: Any,
    most_nonzeros: float = math.inf,
    most_multiplications: float = MOST_MULTIPLICATIONS,
    *,
    shallow: bool = False,
) -> Elimination | None:
    """Order a square scipy.sparse pattern by minimum degree. None if the factor is past either budget.

    Every stored entry counts, with its mirror image and the diagonal. A `shallow` order accepts some fill to
    avoid long chains of columns that wait for one another, as in a time series.
    """
    size = pattern.shape[0]
    if pattern.nnz > 2 * most_nonzeros:
        return None
    neighbours = _neighbours(pattern)
    # As in AMD (Amestoy, Davis and Duff 1996), the few nodes that touch very many go last, and count as one clique.
    # Keeping their neighbours up to date would be most of the work.
    dense = {node for node, others in enumerate(neighbours) if len(others) > 10 * math.sqrt(size)}
    nonzeros, multiplications = math.comb(len(dense) + 1, 2), math.comb(len(dense) + 2, 3)
    heights, most_height = [0] * size, 12 * shallow
    # Eight levels of height weigh as one of degree. A key that rises is put right when its node reaches the
    # top, which saves most pushes.
    queued = [8 * len(others) for others in neighbours]
    heap = sorted((key, node) for node, key in enumerate(queued) if node not in dense)
    order: list[int] = []
    while heap:
        key, node = heapq.heappop(heap)
        if key != queued[node]:
            continue
        clique = neighbours[node]
        degree, height = len(clique), heights[node]
        if key < (current := 8 * degree + min(height, most_height)):
            queued[node] = current
            heapq.heappush(heap, (current, node))
            continue
        queued[node] = -1
        order.append(node)
        nonzeros += degree + 1
        multiplications += (degree + 1) * (degree + 2) // 2
        waiting = clique - dense
        # Their columns are still to come.
        if (
            nonzeros + len(waiting) ** 2 / 2 > most_nonzeros
            or multiplications + len(waiting) ** 3 / 6 > most_multiplications
        ):
            return None
        for other in waiting:
            joined = neighbours[other]
            joined |= clique
            joined.discard(other)
            joined.discard(node)
            if heights[other] <= height:
                heights[other] = height + 1
            if (key := 8 * len(joined)) < queued[other] - most_height:
                queued[other] = key
                heapq.heappush(heap, (key, other))
    if nonzeros > most_nonzeros or multiplications > most_multiplications:
        return None
    last, top = sorted(dense, key=lambda node: (len(neighbours[node]), node)), max(heights, default=0)
    for position, node in enumerate(last):
        neighbours[node], heights[node] = set(last[position + 1 :]), top + 1 + position
    order += last

    place = np.argsort(order)
    counts = np.array([len(neighbours[node]) + 1 for node in order], np.int64)
    members = itertools.chain.from_iterable((node, *neighbours[node]) for node in order)
    keys = np.repeat(np.arange(size), counts) * size + place[np.fromiter(members, np.int64, nonzeros)]
    starts = np.concatenate([[0], np.cumsum(counts)])
    rows = np.sort(keys) % max(size, 1)
    return Elimination(
        np.array(order, np.int32), starts.astype(np.int32), rows.astype(np.int32), np.array(heights)[order]
    )


def _neighbours(pattern: Any) -> list[set[int]]:
    entries, size = pattern.tocoo(), pattern.shape[0]
    apart = entries.row != entries.col
    rows = np.concatenate([entries.row[apart], entries.col[apart]])
    by_row = np.argsort(rows, kind="stable")
    columns = np.concatenate([entries.col[apart], entries.row[apart]])[by_row].tolist()
    starts = np.searchsorted(rows[by_row], np.arange(size + 1)).tolist()
    return [set(columns[start:stop]) for start, stop in itertools.pairwise(starts)]
