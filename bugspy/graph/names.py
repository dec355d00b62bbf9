"""Named arrays, and the names of their elements as users write them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.errors import BugsError, did_you_mean
from bugspy.graph.scope import Origin

_MOST_LISTED = 5
_REFERENCE = re.compile(r"\s*([^\s\[\]]+)\s*(?:\[([^\[\]]*)\])?\s*")
_SUBSCRIPT = re.compile(r"\s*(?:(\d{1,15})\s*(?::\s*(\d{1,15}))?)?\s*")


@dataclass(frozen=True, eq=False)
class Variable:
    """A named array. `cells` has its shape (`()` for a scalar), with `NOWHERE` for undefined elements."""

    name: str
    cells: np.ndarray
    is_data: bool = False  # the data, or the data block, give it; some elements may be missing
    origins: tuple[Origin, ...] = field(default=(), repr=False)  # the statements that define it

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def stochastic(self) -> bool:
        """Whether some element stands on the left of `~`."""
        return any(origin.stochastic for origin in self.origins)

    def element(self, flat: int) -> str:
        """The name of an element, given its position in C order."""
        return element_name(self.name, np.unravel_index(flat, self.shape) if self.shape else ())

    def elements(self, flat: np.ndarray) -> str:
        """A short list of elements, with ranges where they run together."""
        if not self.shape:
            return self.name
        return list_elements(self.name, np.column_stack(np.unravel_index(flat, self.shape)))

    def positions(self, cells: np.ndarray) -> np.ndarray:
        """Where in C order the given cells are."""
        return np.flatnonzero(np.isin(self.cells, cells) & (self.cells != NOWHERE))

    def definition(self, cell: int, stochastic: bool) -> tuple[Origin, int] | None:
        """The `~` or the `<-` statement that defines a cell, and its instance."""
        for origin in self.origins:
            if origin.stochastic == stochastic and (instance := origin.instance_of(cell)) is not None:
                return origin, instance
        return None


def element_name(name: str, index: Iterable[Any]) -> str:
    """`b[2,1]` for the index (1, 0)."""
    subscripts = ",".join(str(int(k) + 1) for k in index)
    return f"{name}[{subscripts}]" if subscripts else name


def list_elements(name: str, indices: np.ndarray) -> str:
    """Rows of indices that count from 0, as `y[2], y[4:9] and 3 more`."""
    if not indices.shape[1]:
        return name
    indices = np.unique(indices, axis=0) if len(indices) < 10_000 else indices
    lowest, highest = indices.min(axis=0), indices.max(axis=0)
    if np.prod((highest - lowest + 1).astype(float)) == len(indices):
        return _box(name, lowest, highest)
    step = np.diff(indices, axis=0)
    starts = np.flatnonzero(np.r_[True, (step[:, -1] != 1) | step[:, :-1].any(axis=1)])
    stops = np.r_[starts[1:], len(indices)][:_MOST_LISTED]
    parts = [_box(name, indices[a], indices[b - 1]) for a, b in zip(starts, stops, strict=False)]
    return join([*parts, f"{len(indices) - stops[-1]:,} more"] if stops[-1] < len(indices) else parts)


def _box(name: str, first: np.ndarray, last: np.ndarray) -> str:
    ranges = (f"{a + 1}" if a == b else f"{a + 1}:{b + 1}" for a, b in zip(first, last, strict=True))
    return f"{name}[{','.join(ranges)}]"


def join(parts: Iterable[str], word: str = "and") -> str:
    *most, last = parts
    return f"{', '.join(most)} {word} {last}" if most else last


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_shape(shape: tuple[int, ...]) -> str:
    """Such as "one number", "a vector of 3" or "a 2 x 3 matrix"."""
    if not shape:
        return "one number"
    if len(shape) == 1:
        return f"a vector of {shape[0]}"
    return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"


def show_value(value: float) -> str:
    if np.isnan(value):
        return "undefined"
    if np.isinf(value):
        return "infinite" if value > 0 else "minus infinity"
    rounded = f"{value + 0.0:.7g}"
    # A value that merely rounds to a whole number must not be shown as one.
    return repr(float(value)) if float(rounded).is_integer() and value % 1 else rounded


def resolve(variables: Mapping[str, Variable], text: str) -> tuple[Variable, np.ndarray]:
    """The variable that `b`, `b[2]` or `b[1:2,]` names, and the elements' positions in C order."""
    match = _REFERENCE.fullmatch(text) if isinstance(text, str) else None
    subscripts = [_SUBSCRIPT.fullmatch(s) for s in match[2].split(",")] if match and match[2] else []
    if match is None or not all(subscripts):
        raise BugsError(f"{text!r} is not the name of a node.", remedy="Write it as b, b[2] or b[1:2,].")
    if (variable := variables.get(match[1])) is None:
        names = sorted(variables)
        listed = f"Its variables are {', '.join(names[:30])}{', ...' * (len(names) > 30)}."
        raise BugsError(f"The model has no variable {match[1]}.", remedy=did_you_mean(match[1], names) or listed)
    if not subscripts:
        return variable, np.arange(variable.cells.size)
    shape = (1,) * len(subscripts) if variable.cells.size == 1 else variable.shape
    ends = [(int(s[1] or 1), int(s[2] or s[1] or n)) for s, n in zip(subscripts, shape, strict=False) if s]
    if len(subscripts) != len(shape) or not all(1 <= a <= b <= n for (a, b), n in zip(ends, shape, strict=True)):
        raise BugsError(f"There is no {text.strip()}: {variable.name} is {describe_shape(variable.shape)}.")
    return variable, np.ravel_multi_index(np.ix_(*(np.arange(a - 1, b) for a, b in ends)), shape).ravel()
