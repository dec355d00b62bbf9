"""What the readers produce: the contents of one source, and the data gathered from all of them."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bugspy.errors import BugsWarning, Problem, Span

Array = NDArray[np.float64]

# The most values that a data file may ask for without writing them out, as `1:n` and `rep()` do.
MAX_GENERATED = 100_000_000
MAX_AXES = 32


@dataclass(frozen=True)
class Text:
    """Text or a factor: `codes` count from 1 into `labels`. A factor's order was `declared` by the user."""

    codes: Array
    labels: tuple[str, ...]
    declared: bool = False


Value = Array | Text


@dataclass
class Contents:
    """The variables of one source, before text is coded."""

    origin: str
    values: dict[str, Value] = field(default_factory=dict)
    dialect_hint: str | None = None
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coords: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_table: bool = False

    def add(self, name: str, value: Value) -> None:
        if name in self.values and not same_value(self.values[name], value):
            warn(f"{name} is given twice in {self.origin}; the last value is used.")
        self.values[name] = value


@dataclass(frozen=True)
class Dataset:
    """Named arrays. `m[i, j]` is `arrays["m"][i - 1, j - 1]`; a scalar has no axes; NaN is missing."""

    arrays: dict[str, Array] = field(default_factory=dict)
    # For text and factors: code k stands for labels[name][k - 1].
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The names whose labels were put in alphabetical order because nothing declared an order.
    guessed: frozenset[str] = frozenset()
    # Where a source names them: each variable's axes, and the labels along each axis.
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coords: dict[str, tuple[str, ...]] = field(default_factory=dict)
    dialect_hint: str | None = None
    notes: tuple[str, ...] = ()
    # Where each name came from, worded to follow "in".
    origins: dict[str, str] = field(default_factory=dict)


def same_value(a: Value, b: Value) -> bool:
    if isinstance(a, Text) and isinstance(b, Text):
        return a.labels == b.labels and same_value(a.codes, b.codes)
    return not isinstance(a, Text) and not isinstance(b, Text) and np.array_equal(a, b, equal_nan=True)


def warn(message: str, span: Span | None = None) -> None:
    warnings.warn(str(Problem(message, span)), BugsWarning, stacklevel=2)


def listed(items: "list[str] | tuple[str, ...]", most: int = 6) -> str:
    """Items for a message, cut short if there are many."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
