"""Finding the instances of a plate that are the same."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Classes(NamedTuple):
    """A partition of instances: `label[i]` numbers the class of instance `i`, from 0 to `total - 1`."""

    label: np.ndarray
    total: int

    def first(self) -> np.ndarray:
        """The first instance of each class."""
        first = np.empty(self.total, np.intp)
        first[self.label[::-1]] = np.arange(len(self.label) - 1, -1, -1)
        return first

    def members(self) -> list[np.ndarray]:
        order = np.argsort(self.label, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.label, minlength=self.total))[:-1])


def classes_of(column: np.ndarray) -> Classes:
    """Classes of equal values, numbered in ascending order of value."""
    if column.dtype.kind in "iub" and len(column):
        least = column.min()
        if (span := int(column.max()) - int(least) + 1) <= 8 * len(column) + 1024:
            shifted = column.astype(np.int64) - least.astype(np.int64)
            present = np.zeros(span, bool)
            present[shifted] = True
            number = np.cumsum(present, dtype=np.int32) - 1
            return Classes(number[shifted], int(number[-1]) + 1)
    values, label = np.unique(column, return_inverse=True)
    return Classes(label.astype(np.int32), len(values))


def values_among(labels: np.ndarray) -> list[int]:
    """The distinct values among small whole numbers, in ascending order."""
    if labels.size <= 64:
        return sorted(set(labels.ravel().tolist()))
    least, most = int(labels.min()), int(labels.max())
    return [least] if least == most else (np.flatnonzero(np.bincount(labels.ravel() - least)) + least).tolist()


def refine(a: Classes, b: Classes) -> Classes:
    """The classes of instances that share a class in both."""
    if b.total == 1 or a.total == len(a.label) or a is b:
        return a
    if a.total == 1 or b.total == len(b.label):
        return b
    both = classes_of(a.label.astype(np.int64) * b.total + b.label)
    return a if both.total == a.total else b if both.total == b.total else both


def distinct(columns: Iterable[np.ndarray], size: int) -> Classes:
    """Classes of instances that agree in every column."""
    found = Classes(np.zeros(size, np.int32), min(size, 1))
    for column in columns:
        if found.total == size:
            break
        if column.ndim:
            found = refine(found, classes_of(column))
    return found


def along_rows(combine: np.ufunc, table: np.ndarray) -> np.ndarray:
    """`combine.reduce(table, axis=1)`, at which numpy is slow where the rows are many and short."""
    if 0 < table.shape[1] <= 8 and len(table) > 100:
        return functools.reduce(combine, table.T)
    return combine.reduce(table, axis=1)


def segments(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For consecutive segments of the given lengths, each element's segment and its place in it."""
    segment = np.repeat(np.arange(len(lengths)), lengths)
    place = np.arange(len(segment))
    if len(lengths) > 1:
        place -= (np.cumsum(lengths) - lengths)[segment]
    return segment, place
