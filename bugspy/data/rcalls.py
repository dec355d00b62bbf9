"""The R functions that data files use to write down vectors, matrices, factors and lists."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bugspy.data.coding import declare_levels
from bugspy.data.dataset import MAX_AXES, Array, Text, warn
from bugspy.data.values import label_of, to_value
from bugspy.errors import BugsError, Span

if TYPE_CHECKING:
    from bugspy.data.rtext import Reader


class Argument(NamedTuple):
    name: str | None
    value: Any
    span: Span


@dataclass(frozen=True)
class RList:
    items: list[Argument]


@dataclass(frozen=True)
class _Call:
    """A call's arguments, and its place for messages."""

    reader: Reader
    function: str
    arguments: list[Argument]
    start: int

    def fail(self, message: str, remedy: str | None = None) -> BugsError:
        return self.reader.fail(message, self.start, remedy)

    def bind(self, *parameters: str) -> list[Any]:
        """The value for each parameter, matched by name and then by position; None if it is not given."""
        bound = {a.name: a.value for a in self.arguments if a.name}
        free = [parameter for parameter in parameters if parameter not in bound]
        positional = [a.value for a in self.arguments if not a.name]
        if len(positional) > len(free) or not set(bound) <= set(parameters):
            raise self.fail(f"{self.function}() is read only with the arguments {', '.join(parameters)}.")
        bound.update(zip(free, positional, strict=False))
        return [bound.get(parameter) for parameter in parameters]

    def vector(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.float64):
            raise self.fail(f"{self.function}() needs a vector here.")
        return np.ravel(value, order="F")

    def sizes(self, value: Any) -> list[int]:
        sizes = numbers(self.reader, value).ravel()
        if not (np.isfinite(sizes) & (sizes >= 0) & (sizes == np.floor(sizes)) & (sizes < 2**53)).all():
            raise self.fail(f"the sizes in {self.function}() must be whole numbers, 0 or more.")
        return [int(size) for size in sizes]

    def size(self, value: Any, default: int) -> int:
        return default if value is None else self.sizes(np.array(number(self.reader, value)))[0]


def apply(reader: Reader, function: str, arguments: list[Argument], start: int) -> Any:
    return FUNCTIONS[function](_Call(reader, function, arguments, start))


def numbers(reader: Reader, value: Any) -> Array:
    if not isinstance(value, np.ndarray | np.float64) or value.dtype == object:
        raise reader.fail("numbers are needed here.", reader.at - 1)
    return np.asarray(value)


def number(reader: Reader, value: Any) -> float:
    values = numbers(reader, value)
    if values.size != 1 or not np.isfinite(values).all():
        raise reader.fail("one number is needed here.", reader.at - 1)
    return float(values.item())


def _combine(call: _Call) -> Any:
    return np.concatenate([np.empty(0), *(call.vector(a.value) for a in call.arguments if a.value is not None)])


def _shaped(call: _Call, values: Any, shape: list[int], order: Any) -> Any:
    if not 0 < len(shape) <= MAX_AXES or math.prod(filter(None, shape)) >= 2**53:
        raise call.fail(f"an array has 1 to {MAX_AXES} dimensions, of a size that fits in memory.")
    if values.size != math.prod(shape):
        raise call.fail(
            f"there are {values.size:,} values, "
            f"but dimensions {' x '.join(map(str, shape))} need {math.prod(shape):,}.",
            "Correct the dimensions, or write NA for each missing value.",
        )
    return values.reshape(shape, order=order)


def _structure(call: _Call) -> Any:
    attributes = {a.name: a for a in call.arguments if a.name}
    unnamed = [a for a in call.arguments if not a.name]
    if len(unnamed) + (".Data" in attributes) != 1:
        raise call.fail("structure() needs one vector of values.", "Write structure(.Data = c(...), .Dim = c(2, 3)).")
    value = (unnamed[0] if unnamed else attributes[".Data"]).value
    dim = attributes.get(".Dim") or attributes.get("dim")
    if misspelt := next((n for n in attributes if n.lower().strip(".") in ("dim", "dims") and not dim), None):
        raise call.fail(f"{misspelt} must be spelt .Dim.")
    if isinstance(value, RList):
        call.reader.written_by_r = True
        if names := attributes.get(".Names") or attributes.get("names"):
            pairs = zip(value.items, call.vector(names.value), strict=False)
            return RList([item._replace(name=str(name)) for item, name in pairs])
        return value
    if dim:
        shape = call.sizes(dim.value)
        order = _order(call, not unnamed, dim) if sum(size > 1 for size in shape) > 1 else "C"
        value = _shaped(call, call.vector(value), shape, order)
    if levels := attributes.get(".Label") or attributes.get("levels"):
        codes, labels = numbers(call.reader, value), tuple(map(label_of, call.vector(levels.value)))
        if not np.isin(codes[~np.isnan(codes)], np.arange(1, len(labels) + 1)).all():
            raise call.fail(f"a factor with {len(labels)} levels must hold codes from 1 to {len(labels)}.")
        return Text(codes, labels, declared=True)
    return value


def _order(call: _Call, has_dot_data: bool, dim: Argument) -> str:
    """WinBUGS fills an array with the last subscript running fastest, R and JAGS with the first."""
    reader = call.reader
    if reader.array_order:
        return "C" if reader.array_order == "row" else "F"
    in_list = "list" in reader.open_calls
    if has_dot_data and not reader.in_dump:
        return "C"
    if has_dot_data and not in_list:
        warn(
            f"{reader.variable} is filled column by column, as R and JAGS do, although .Data = is the "
            'WinBUGS style. If its values are written row by row, pass array_order="row".',
            Span(reader.source, call.start, call.start + len("structure")),
        )
        return "F"
    shows_r = dim.name == "dim" or "L" in dim.span.text or ":" in dim.span.text
    if not has_dot_data and (reader.in_dump or shows_r):
        reader.written_by_r = True
        return "F"
    raise call.fail(
        "nothing shows whether the array is written row by row, as in WinBUGS, or column by column, as in R.",
        'Pass array_order="row" or "column" (--array-order on the command line).',
    )


def _filled(call: _Call, data: Any, shape: list[int], order: str) -> Any:
    values = np.array([np.nan]) if data is None else call.vector(data)
    if values.size == 1:
        values = np.repeat(values, call.reader.generate(math.prod(map(float, shape))))
    return _shaped(call, values, shape, order)


def _matrix(call: _Call) -> Any:
    data, nrow, ncol, byrow, _ = call.bind("data", "nrow", "ncol", "byrow", "dimnames")
    count = 1 if data is None else call.vector(data).size
    rows = call.size(nrow, -(-count // max(1, call.size(ncol, 1))))
    columns = call.size(ncol, -(-count // max(1, rows)))
    return _filled(call, data, [rows, columns], "C" if call.size(byrow, 0) else "F")


def _array(call: _Call) -> Any:
    data, dim, _ = call.bind("data", "dim", "dimnames")
    return _filled(call, data, call.sizes(dim), "F")


def _bind(call: _Call) -> Any:
    parts = [numbers(call.reader, a.value) for a in call.arguments]
    try:
        return np.vstack(parts) if call.function == "rbind" else np.column_stack(parts)
    except ValueError:
        raise call.fail(f"the parts of {call.function}() differ in length.") from None


def _repeat(call: _Call) -> Any:
    x, times, each = call.bind("x", "times", "each")
    values, copies = call.vector(x), call.size(each, 1)
    counts = [1] if times is None else call.sizes(times)
    call.reader.generate(values.size * copies)
    values = np.repeat(values, copies)
    if len(counts) == 1:
        call.reader.generate(values.size * counts[0])
        return np.tile(values, counts[0] if values.size else 0)
    if len(counts) != values.size:
        raise call.fail("rep() needs one count, or one for each value.")
    call.reader.generate(sum(counts))
    return np.repeat(values, np.array(counts, dtype=np.intp))


def _as_numbers(call: _Call) -> Array:
    (x,) = call.bind("x")
    values = numbers(call.reader, x.codes if isinstance(x, Text) else x)
    values = values.ravel(order="F") if values.ndim else values
    return np.trunc(values) if call.function == "as.integer" else values


def _zeros(call: _Call) -> Array:
    return np.zeros(call.reader.generate(call.size(call.bind("length")[0], 0)))


def _factor(call: _Call) -> Any:
    x, levels, _ = call.bind("x", "levels", "ordered")
    value = to_value(call.vector(x), call.reader.variable)
    if levels is not None:
        return declare_levels(call.reader.variable, value, call.vector(levels).tolist())
    if isinstance(value, Text):
        return value  # R would sort the labels by the rules of its locale, which is unknown here
    return declare_levels(call.reader.variable, value, np.unique(value[~np.isnan(value)]).tolist())


def _list(call: _Call) -> RList:
    return RList(call.arguments)


FUNCTIONS: dict[str, Callable[[_Call], Any]] = {
    "c": _combine,
    "structure": _structure,
    "matrix": _matrix,
    "array": _array,
    "rep": _repeat,
    "factor": _factor,
    **dict.fromkeys(("list", "data.frame"), _list),
    **dict.fromkeys(("cbind", "rbind"), _bind),
    **dict.fromkeys(("as.integer", "as.numeric", "as.double"), _as_numbers),
    **dict.fromkeys(("numeric", "integer", "logical", "character"), _zeros),
}
