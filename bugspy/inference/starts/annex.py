"""Cells for scratch work, added after those of a graph without copying its data."""

import numpy as np

from bugspy.algebra.interval import ANYTHING, Interval
from bugspy.algebra.tensor import Tensor, Workspace


class Annex(Workspace):
    """A workspace that continues `base` and leaves it unchanged. Its own arrays are blank at the base's cells."""

    def __init__(self, base: Workspace) -> None:
        super().__init__()
        self._base = base
        self.allocate(base.size - self.size)

    @property
    def values(self) -> np.ndarray:
        return np.concatenate([self._base.values, super().values[self._base.size :]])

    @property
    def known(self) -> np.ndarray:
        return np.concatenate([self._base.known, super().known[self._base.size :]])

    def read(self, cells: np.ndarray, bounds: Interval = ANYTHING) -> Tensor:
        if np.max(cells, initial=0) >= self._base.size:
            return super().read(cells, bounds)
        return Tensor(self._base.read(cells, bounds).expr, np.shape(cells), self)

    def added_values(self) -> np.ndarray:
        """The values of the cells after the base's, with NaN for those that are not known."""
        return np.where(super().known[self._base.size :], super().values[self._base.size :], np.nan)
