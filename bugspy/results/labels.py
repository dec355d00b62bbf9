"""Names of elements, such as `b[2,1]` or `d[placebo]`, and the cells that such a name selects."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bugspy.errors import BugsError, did_you_mean

_REFERENCE = re.compile(r"\s*([^\[\]]*?)\s*(?:\[(.*)\])?\s*", re.DOTALL)
_ITEM = re.compile(r'(?:[^,\[]|\[(?:"[^"]*"|[^\]])*\]?)+')  # up to a comma outside brackets
_SUBSCRIPT = re.compile(r'\s*("(?:[^"]|"")*"|[^,]*?)\s*,')
_RANGE = re.compile(r"(-?\d+)(?:\s*:\s*(-?\d+))?")
_BARE_LABEL = re.compile(r'[^\s",](?:[^",]*[^\s",])?')


@dataclass(frozen=True)
class Selection:
    """The shape of a slice, the stored columns that fall in it, and the flat place of each within it."""

    shape: tuple[int, ...]
    columns: np.ndarray
    places: np.ndarray


@dataclass(frozen=True)
class Naming:
    """`dims` names the axes of variables (None leaves one unnamed); `coords` labels the named axes."""

    dims: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[object]] = field(default_factory=dict)

    def axis_labels(self, name: str, axis: int, length: int) -> list[str] | None:
        """The labels along one axis, if it has one distinct label for each position."""
        dims = self.dims.get(name, ())
        dim = dims[axis] if axis < len(dims) else None
        labels = [str(label) for label in self.coords.get(dim, ())] if dim else []
        usable = len(labels) == len(set(labels)) == length
        return labels if usable and labels != _positions(length) else None

    def element_names(self, name: str, shape: tuple[int, ...], elements: np.ndarray) -> list[str]:
        """The name of each flat element, counting from 1 where an axis has no labels."""
        if not shape:
            return [name] * len(elements)
        columns = []
        for axis, index in enumerate(np.unravel_index(elements, shape)):
            labels = self.axis_labels(name, axis, shape[axis]) if name in self.dims else None
            columns.append([_quoted(labels[i]) if labels else str(i + 1) for i in index.tolist()])
        return [f"{name}[{','.join(row)}]" for row in zip(*columns, strict=True)]

    def select(self, reference: str, shape: tuple[int, ...], elements: np.ndarray) -> Selection:
        """Which of a variable's stored elements a reference selects."""
        name, subscripts = split_reference(reference)
        if subscripts is None or subscripts == [""] or (not shape and subscripts == ["1"]):
            return Selection(shape, np.arange(len(elements)), elements)
        if len(subscripts) != len(shape):
            extent = f"has size {' x '.join(map(str, shape))}" if shape else "is a scalar"
            raise BugsError(f"{reference} has the wrong number of subscripts: {name} {extent}.")
        inside, places, extents = np.ones(len(elements), dtype=bool), np.zeros_like(elements), []
        for axis, index in enumerate(np.unravel_index(elements, shape)):
            wanted = self._subscript(reference, name, axis, subscripts[axis], shape[axis])
            if isinstance(wanted, int):
                inside &= index == wanted
            else:
                inside &= (wanted.start <= index) & (index < wanted.stop)
                places = places * len(wanted) + index - wanted.start
                extents.append(len(wanted))
        return Selection(tuple(extents), np.flatnonzero(inside), places[inside])

    def _subscript(self, reference: str, name: str, axis: int, text: str, length: int) -> int | range:
        if not text:
            return range(length)
        labels = self.axis_labels(name, axis, length) or []
        if match := _RANGE.fullmatch(text):
            first, last = int(match[1]), int(match[2] or match[1])
            if not 1 <= first <= last <= length:
                raise BugsError(
                    f"{reference} is out of range: subscript {axis + 1} of {name} runs from 1 to {length}.",
                    remedy=f'To use it as a label, write "{text}" in quotes.' if text in labels else None,
                )
            return range(first - 1, last) if match[2] else first - 1
        label = text[1:-1].replace('""', '"') if text[0] == text[-1] == '"' else text
        if label not in labels:
            raise BugsError(
                f"In {reference}, {text} is not a number, a range or a label of {name}.",
                remedy=did_you_mean(label, labels),
            )
        return labels.index(label)


def references(nodes: str | Iterable[str]) -> tuple[str, ...]:
    """The variables and elements in a list, or in a text with commas between them."""
    if isinstance(nodes, str):
        nodes = _ITEM.findall(nodes) or [nodes]
    given = list(nodes) if isinstance(nodes, Iterable) else [nodes]
    for reference in given:
        if not isinstance(reference, str):
            raise _not_a_name(reference)
    found = [reference.strip() for reference in given]
    # A set's order changes from one process to the next.
    return tuple(sorted(found) if isinstance(nodes, set | frozenset) else found)


def _not_a_name(reference: object) -> BugsError:
    return BugsError(f"{reference!r} is not the name of a node.", remedy='Write "b", "b[2,1]" or "b[1:2,]".')


def split_reference(reference: str) -> tuple[str, list[str] | None]:
    """The variable and the subscripts, as text, of `b[1:2,]`; None if there are no brackets."""
    match = _REFERENCE.fullmatch(reference) if isinstance(reference, str) else None
    if match is None:
        raise _not_a_name(reference)
    return match[1], None if match[2] is None else _SUBSCRIPT.findall(match[2] + ",")


def abbreviate(names: Sequence[str], most: int = 6) -> str:
    """A list for a sentence, cut short if it is long."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _positions(length: int) -> list[str]:
    return [str(i) for i in range(1, length + 1)]


def _quoted(label: str) -> str:
    """Quote a label that would otherwise read as a position, or as several subscripts."""
    if _BARE_LABEL.fullmatch(label) and not _RANGE.fullmatch(label):
        return label
    return '"' + label.replace('"', '""') + '"'
