"""Binary data files: R's .rds and .RData, and numpy's .npz."""

import warnings
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bugspy.data.dataset import MAX_GENERATED, Contents, listed
from bugspy.data.values import add_variable, is_a, is_source, read_mapping
from bugspy.errors import BugsError


def read_npz(path: Path) -> Contents:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise BugsError(
            f"{path} cannot be read as an .npz file: {error}",
            remedy="Save arrays of numbers or text with numpy.savez. Pickled objects are never loaded.",
        ) from None
    return read_mapping(arrays, str(path))


def read_r_file(path: Path) -> list[Contents]:
    """The variables of an .rds or .RData file. An unnamed list of lists gives one entry for each."""
    try:
        with warnings.catch_warnings():
            # rdata warns about each class that it has no converter for, and returns the plain values.
            warnings.simplefilter("ignore")
            value = _convert(_parse(path))
    except Exception as error:  # a damaged file can make the parser fail in any way
        raise BugsError(
            f"{path} cannot be read as an R file: {str(error) or type(error).__name__}",
            remedy="Save a named list or a data frame with saveRDS(), or the variables with save().",
        ) from None
    only = next(iter(value.values())) if isinstance(value, Mapping) and len(value) == 1 else value
    if isinstance(only, list) and only and all(map(is_source, only)):
        return [_contents(item, f"list {k} of {path}") for k, item in enumerate(only, 1)]
    # An .rds file of one vector or matrix holds no name, so the file's own name serves.
    return [_contents(value if is_source(value) else {path.stem: value}, str(path))]


def _parse(path: Path) -> Any:
    """R stores `10:1` as its length, start and step, from which rdata makes 10 down to 3."""
    import rdata

    def sequence(state: Any) -> tuple[Any, np.ndarray]:
        length, start, step = state.value
        info, _ = rdata.parser.DEFAULT_ALTREP_MAP[b"compact_intseq"](replace(state, value=np.ones(3)))
        if length > MAX_GENERATED:
            raise ValueError(f"it holds a sequence of more than {MAX_GENERATED:,} values")
        return info, (start + step * np.arange(int(length))).astype(np.int32)

    constructors = {**rdata.parser.DEFAULT_ALTREP_MAP, b"compact_intseq": sequence}
    return rdata.parser.parse_file(path, altrep_constructor_dict=constructors)


def _convert(parsed: Any) -> Any:
    """A workspace is converted object by object, so a function or a fitted model in it spoils nothing."""
    import rdata

    # A time series is only numbers here, and rdata refuses one with several columns.
    classes = {name: build for name, build in rdata.conversion.DEFAULT_CLASS_MAP.items() if name != "ts"}
    converter = rdata.conversion.SimpleConverter(classes, default_encoding=parsed.extra.encoding or "utf-8")
    _drop_unusable_axis_names(parsed.object, converter)
    pair, objects = parsed.object, {}
    if pair.info.type is not rdata.parser.RObjectType.LIST:
        return converter.convert(pair)
    while pair.info.type is rdata.parser.RObjectType.LIST:
        name, (value, pair) = converter.convert(pair.tag), pair.value
        try:
            objects[name] = converter.convert(value)
        except Exception:
            objects[name] = value  # not an array, so it is listed as left out
    return objects


def _drop_unusable_axis_names(root: Any, converter: Any) -> None:
    """rdata fails where axes share a name, as in `table(a, b)`, or where one has a name but no labels."""
    from rdata.parser import RObjectType

    pending = [root]
    while pending:
        item = pending.pop()
        if item.info.type in (RObjectType.LIST, RObjectType.VEC):
            pending += item.value
        attribute = item.attributes
        while attribute is not None and attribute.info.type is RObjectType.LIST:
            value, following = attribute.value
            if converter.convert(attribute.tag) == "dimnames":
                axes = converter.convert(value)
                if isinstance(axes, dict) and sum(bool(n) and x is not None for n, x in axes.items()) < len(
                    value.value
                ):
                    value.attributes = None
            attribute = following


def _contents(objects: Any, origin: str) -> Contents:
    contents, skipped = Contents(origin), list[str]()
    _add_objects(contents, objects, skipped)
    if skipped:
        contents.notes.append(f"Left out of {origin}, because they are not arrays: {listed(skipped)}.")
    return contents


def _add_objects(contents: Contents, objects: Any, skipped: list[str]) -> None:
    """A workspace holds more than data, so what cannot be an array is left out instead of refused."""
    for name, value in objects.items():
        if isinstance(value, dict) or is_a(value, "pandas", "DataFrame"):
            _add_objects(contents, value, skipped)
            if isinstance(value, dict) or name in contents.values or any(t.kind not in "biuf" for t in value.dtypes):
                continue
        try:
            # R has no scalars: a vector of length 1 stands for one.
            is_scalar = isinstance(value, np.ndarray) and value.shape == (1,)
            add_variable(contents, str(name), value.reshape(()) if is_scalar else value)
        except BugsError:
            skipped.append(str(name))
