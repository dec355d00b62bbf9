"""The stored draws, or the running moments, of one variable."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bugspy.inference.diagnostics import Statistics, describe

# Draws in a trace. Fewer are not worth a thread, and more would keep Ctrl-C waiting for over a second.
_FEWEST_SHARED, _MOST_SHARED = 2**17, 2**22


@dataclass(frozen=True, eq=False)
class Trace:
    """The draws of one variable.

    `elements` are the flat C-order indices of its monitored, defined cells ([0] for a scalar).
    `values` is (chain, draw, len(elements)), may be a view or a memory map, and must not change.
    """

    name: str
    shape: tuple[int, ...]
    elements: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)

    @classmethod
    def from_array(cls, name: str, draws: np.ndarray) -> "Trace":
        """The trace of every cell of a (chain, draw, *shape) array."""
        draws = np.asarray(draws, dtype=float)
        size = int(np.prod(draws.shape[2:]))
        return cls(name, draws.shape[2:], np.arange(size), draws.reshape(*draws.shape[:2], size))

    @cached_property
    def statistics(self) -> Statistics:
        """Kept, so that the summary reuses the work of the stopping rule."""
        return describe(self.values)

    def dense(self) -> np.ndarray:
        """The draws as (chain, draw, *shape), with NaN in the cells that were not stored."""
        return scatter(self.values, self.elements, self.shape)

    def take(self, columns: np.ndarray) -> "Trace":
        """The trace of some of the stored cells, given by their places in `elements`."""
        if np.array_equal(columns, np.arange(len(self.elements))):
            return self
        return replace(self, elements=self.elements[columns], values=self.values[:, :, columns])


def share_statistics(traces: Iterable[Trace], cores: int) -> None:
    """Work out the `statistics` of long traces on several cores. With many monitors they cost more than sampling."""
    long = [trace for trace in traces if _FEWEST_SHARED <= trace.values.size <= _MOST_SHARED]
    if cores < 2 or len(long) < 2:
        return
    long.sort(key=lambda trace: -trace.values.size)
    with ThreadPoolExecutor(cores) as pool:
        # Not through the property, which before Python 3.12 holds one lock for all traces.
        for trace, statistics in zip(long, pool.map(describe, [t.values for t in long]), strict=True):
            vars(trace)["statistics"] = statistics


@dataclass(frozen=True, eq=False)
class Moments:
    """Running moments of a variable too large to store.

    `mean` and `variance` (divisor `count` - 1) are (chain, len(elements)), over `count` draws a chain.
    """

    name: str
    shape: tuple[int, ...]
    elements: np.ndarray = field(repr=False)
    count: int
    mean: np.ndarray = field(repr=False)
    variance: np.ndarray = field(repr=False)

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each element over all chains."""
        return pool_moments(np.full(len(self.mean), self.count), self.mean, self.variance)


def pool_moments(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the union of groups, from those of each group along the first axis."""
    n = counts.reshape(-1, *[1] * (means.ndim - 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(n > 0, n * means, 0).sum(axis=0) / n.sum()
        squares = np.where(n > 1, (n - 1) * variances, 0) + np.where(n > 0, n * (means - mean) ** 2, 0)
        return mean, squares.sum(axis=0) / (n.sum() - 1)


def covers(elements: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether the elements are all the cells of the shape, in order."""
    return len(elements) == np.prod(shape) and np.array_equal(elements, np.arange(len(elements)))


def scatter(values: np.ndarray, elements: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Spread the last axis of `values` over an array of `shape`, with NaN in the other cells."""
    if not covers(elements, shape):
        values, stored = np.full((*values.shape[:-1], int(np.prod(shape))), np.nan), values
        values[..., elements] = stored
    return np.asarray(values).reshape((*values.shape[:-1], *shape))
