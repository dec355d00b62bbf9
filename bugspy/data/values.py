"""Python, numpy, pandas and xarray objects to arrays."""

import datetime
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bugspy.data.dataset import MAX_AXES, Array, Contents, Text, Value, listed
from bugspy.errors import BugsError

# "None" and "-" are not here: they are as likely to be the name of a treatment or a test result.
MISSING_WORDS = ("", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|Inf|inf)")


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without importing a heavy library: if it is not loaded, nothing is of its classes."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name) for name in classes))


def as_number(text: str) -> float | None:
    text = text.replace("\u2212", "-")
    return float(text) if _NUMBER.fullmatch(text) else None


def is_source(value: object) -> bool:
    """Whether a value holds named variables."""
    return isinstance(value, Mapping) or is_a(value, "pandas", "DataFrame")


def read_mapping(mapping: Any, origin: str) -> Contents:
    """The variables of a mapping or an xarray Dataset, or the columns of a DataFrame."""
    contents = Contents(origin)
    for name, value in mapping.items():
        if not isinstance(name, str):
            raise BugsError(
                f"The name {name!r} in {contents.origin} is not text.",
                remedy='Use the names in the model. To pass a table as a matrix, write {"X": table}.',
            )
        add_variable(contents, name.strip(), value)
    if is_a(mapping, "pandas", "DataFrame"):
        for name in mapping.index.names:
            if isinstance(name, str) and name not in contents.values:
                add_variable(contents, name, mapping.index.get_level_values(name))
    elif is_a(mapping, "xarray", "Dataset"):
        for name, value in mapping.coords.items():
            add_variable(contents, str(name), value)
    return contents


def read_records(records: Sequence[Mapping[str, Any]], origin: str) -> Contents:
    """A table written as one mapping for each row."""
    names = dict.fromkeys(name for record in records for name in record)
    return read_mapping({name: [record.get(name) for record in records] for name in names}, origin)


def add_variable(contents: Contents, name: str, value: Any) -> None:
    contents.add(str(name), to_value(value, f"{name} in {contents.origin}"))
    if is_a(value, "xarray", "DataArray"):
        # xarray calls unnamed axes dim_0, dim_1..., which different variables must not share.
        dims = tuple(f"{name}_{d}" if re.fullmatch(r"dim_\d+", str(d)) else str(d) for d in value.dims)
        contents.dims[name] = dims
        for dim, own in zip(dims, value.dims, strict=True):
            if own in value.coords:
                contents.coords[dim] = tuple(map(str, value.coords[own].values))


def to_value(value: Any, what: str) -> Value:
    """A new array, or coded text. `what` names the value in messages."""
    if isinstance(value, Text):
        return value
    if is_a(value, "pandas", "DataFrame"):
        return _matrix(value, what)
    if is_a(value, "pandas", "Series", "Index", "Categorical") or is_a(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        return from_column(value)
    if is_a(value, "scipy.sparse", "sparray", "spmatrix"):
        value = value.toarray()
    if isinstance(value, np.ma.MaskedArray):
        numeric = value.dtype.kind in "biuf"
        value = np.where(np.ma.getmaskarray(value), np.nan if numeric else None, value.data)  # type: ignore[arg-type]
    elif isinstance(value, list | tuple) and _has_masked_rows(value):
        value = [to_value(row, what) for row in value]
    kind = np.asarray(value).dtype.kind if hasattr(value, "dtype") else "O"
    if kind == "c":
        raise BugsError(f"{what} holds complex numbers.", remedy="Pass the real and imaginary parts separately.")
    if kind in "Mm":
        return to_value(np.char.replace(np.asarray(value).astype(str), "NaT", ""), what)
    if kind in "biuf" or (kind == "O" and not _starts_with_text(value)):
        try:
            return np.array(value, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            pass
        except OverflowError:
            raise BugsError(f"{what} holds a number that is too large.") from None
    return _mixed(value, what)


def _has_masked_rows(rows: Sequence[Any]) -> bool:
    """numpy drops the masks of arrays inside a list."""
    is_nested = bool(rows) and isinstance(rows[0], list | tuple | np.ndarray)
    return is_nested and np.ma.MaskedArray in set(map(type, rows))


def _starts_with_text(value: Any) -> bool:
    for _ in range(MAX_AXES):
        if isinstance(value, list | tuple) and value:
            value = value[0]
    return isinstance(value, str | bytes)


def from_column(column: Any, decimal_point: bool = True) -> Value:
    """A pandas column. Where the decimal mark is not a point, `1.234` stays text: it could be thousands."""
    import pandas as pd

    column = pd.Series(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy() + 1.0
        return Text(np.where(codes > 0, codes, np.nan), tuple(map(label_of, column.cat.categories)), True)
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    positions, words = pd.factorize(column.map(label_of, na_action="ignore") if column.dtype == object else column)
    return from_words(positions, [*map(label_of, words), ""], decimal_point)


def _matrix(frame: Any, what: str) -> Array:
    columns = {str(name): from_column(column) for name, column in frame.items()}
    if text := [name for name, column in columns.items() if isinstance(column, Text)]:
        raise BugsError(
            f"{what} is a table with text in {listed(text)}, so it cannot be a matrix.",
            remedy="Pass the table itself as a data source: each column is then a variable.",
        )
    return frame.to_numpy(dtype=np.float64, na_value=np.nan).copy(order="C")


def tidy_label(label: str) -> str:
    """One spelling for labels that look the same."""
    return unicodedata.normalize("NFC", " ".join(label.split()))


def label_of(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return str(item).removesuffix(".0") if isinstance(item, float) else str(item)


def _mixed(value: Any, what: str) -> Value:
    """The slow path, for values with text in them or with rows of different lengths."""
    try:
        items = np.array(value, dtype=object)
    except ValueError:
        raise _ragged(value, what) from None
    if items.ndim > MAX_AXES:
        raise BugsError(f"{what} has more than {MAX_AXES} dimensions.")
    flat = items.ravel().tolist()
    for kind in set(map(type, flat)):
        if issubclass(kind, list | tuple | np.ndarray) and kind is not type(np.ma.masked):
            raise _ragged(value, what)
        scalar = (str, bytes, numbers.Number, np.generic, datetime.date, type(None), type(np.ma.masked))
        if (not issubclass(kind, scalar) and kind.__name__ != "NAType") or issubclass(kind, complex):
            raise BugsError(
                f"{what} holds a {kind.__name__}, which is not data.",
                remedy="Give a number, text, or a list or array of them.",
            )
    seen: dict[str, int] = {}
    words = (item if type(item) is str else _word(item) for item in flat)
    positions = np.array([seen.setdefault(word, len(seen)) for word in words], dtype=np.intp)
    return from_words(positions.reshape(items.shape), list(seen))


def _word(item: Any) -> str:
    if item is None or item is np.ma.masked:
        return ""
    return str(int(item)) if isinstance(item, bool | np.bool_) else label_of(item)


def _ragged(value: Any, what: str) -> BugsError:
    def length(row: Any) -> int:
        return len(row) if isinstance(row, list | tuple) or np.ndim(row) else 1

    lengths = [length(row) for row in value]
    odd = next((k for k, n in enumerate(lengths) if n != lengths[0]), None)
    return BugsError(
        f"{what} is not rectangular.",
        details=[] if odd is None else [f"Row 1 has {lengths[0]} values and row {odd + 1} has {lengths[odd]}."],
        remedy="Pad the short rows with missing values, or use one long vector with group numbers.",
    )


def from_words(positions: Any, words: Sequence[str], decimal_point: bool = True) -> Value:
    """The value whose elements are `words[positions]`: numbers if they all are, or else sorted labels."""
    words = [tidy_label(word) for word in words]
    labels = sorted(set(words).difference(MISSING_WORDS), key=lambda label: (label.casefold(), label))
    if not labels or all(as_number(x) is not None and (decimal_point or "." not in x) for x in labels):
        values = [math.nan if word in MISSING_WORDS else as_number(word) for word in words]
        return np.array(np.array(values, dtype=np.float64)[positions])
    codes = {label: k for k, label in enumerate(labels, 1)}
    table = np.array([codes.get(word, math.nan) for word in words], dtype=np.float64)
    return Text(np.array(table[positions]), tuple(labels))
