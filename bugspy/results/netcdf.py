"""Saving and loading a fit as NetCDF.

The file holds ArviZ's groups, and a group `bugspy` for everything else: a JSON attribute, and the
arrays that the JSON names. h5netcdf is used directly, since importing xarray outlasts a small run.
"""

from __future__ import annotations

import json
import math
from dataclasses import asdict, replace
from io import RawIOBase
from typing import Any

import h5netcdf
import h5py
import numpy as np

from bugspy.analysis.recipe import GraphRecipe
from bugspy.errors import BugsError
from bugspy.results.dic import DevianceRecord
from bugspy.results.files import PathLike, check_version, replacing
from bugspy.results.fit import Fit
from bugspy.results.hdf5_output import write_shielded
from bugspy.results.layout import ARRAY_GROUPS, SAMPLE_DIMS, TRACE_GROUPS, Group, Variable, arrange, attributes
from bugspy.results.trace import Moments, Trace, covers, scatter

FORMAT_VERSION = 1
_PLAIN_FIELDS = ("start", "thin", "seed", "model_text", "coords", "interrupted")
_OPTIONAL_FIELDS = ("likelihood_note", "exports_log_likelihood")
_TUPLE_FIELDS = ("skipped", "sorted_names", "deterministic", "notes")
_SLAB_VALUES = 1 << 22  # draws that live on disk are copied this many at a time
_MOST_LOADED = 1 << 25  # a variable with more values stays in its file


def save(fit: Fit, path: PathLike) -> None:
    with replacing(path) as file:
        write_shielded(file, lambda target: _write(fit, target))


def _write(fit: Fit, file: RawIOBase) -> None:
    groups = arrange(fit)
    with h5netcdf.File(file, "w") as root:
        for title, group in groups.items():
            _write_group(root.create_group(title), group)
        own = root.create_group("bugspy")
        own.attrs["format_version"] = FORMAT_VERSION
        own.attrs["fit"] = json.dumps(_describe(fit, groups, own), default=_plain)


def _write_group(target: h5netcdf.Group, group: Group) -> None:
    target.attrs.update(attributes() | group.attrs)
    target.dimensions = {dim: len(labels) for dim, labels in group.coords.items()}
    for dim, labels in group.coords.items():
        target.create_variable(dim, (dim,), h5py.string_dtype() if labels.dtype == object else None, labels)
    for variable in group.variables.values():
        _write_variable(target, variable)


def _write_variable(target: h5netcdf.Group, variable: Variable) -> None:
    data = variable.data
    if isinstance(data, Trace):
        stored = target.create_variable(variable.key, variable.dims, float)
        for slab in _slabs((*data.values.shape[:2], *data.shape)):
            stored[:, slab] = scatter(data.values[:, slab], data.elements, data.shape)
    elif data.dtype == bool:  # NetCDF has no such type; this is xarray's convention
        target.create_variable(variable.key, variable.dims, data=data.astype("i1")).attrs["dtype"] = "bool"
    elif variable.dims[:2] == SAMPLE_DIMS:
        stored = target.create_variable(variable.key, variable.dims, data.dtype)
        for slab in _slabs(data.shape):
            stored[:, slab] = data[:, slab]
    else:
        target.create_variable(variable.key, variable.dims, data=data)


def _slabs(shape: tuple[int, ...]) -> list[slice]:
    """The draws of a (chain, draw, ...) array, a few at a time."""
    chains, draws, *rest = shape
    step = max(1, _SLAB_VALUES // max(1, chains * math.prod(rest)))
    return [slice(first, min(first + step, draws)) for first in range(0, draws, step)]


def _describe(fit: Fit, groups: dict[str, Group], own: h5netcdf.Group) -> dict[str, Any]:
    """What ArviZ's groups do not say. Arrays go into `own`, and their names into the result."""

    def put(array: np.ndarray) -> str:
        key = f"array{len(own.variables)}"
        dims = {f"{key}_{axis}": length for axis, length in enumerate(np.shape(array))}
        own.dimensions.update(dims)
        own.create_variable(key, tuple(dims), data=np.asarray(array))
        return key

    def cells(item: Trace | Moments) -> dict[str, Any]:
        whole = covers(item.elements, item.shape)
        return {"shape": item.shape, "elements": None if whole else put(item.elements)}

    def data(name: str, array: np.ndarray) -> str | None:
        """None for data that ArviZ's groups hold already."""
        held = (fit.observed | fit.constants).get(name)
        return None if held is not None and np.array_equal(held, array, equal_nan=True) else put(array)

    record, recipe = fit.deviance_record, fit.recipe
    return {
        **{name: getattr(fit, name) for name in (*_PLAIN_FIELDS, *_OPTIONAL_FIELDS, *_TUPLE_FIELDS, "dims")},
        "keys": {title: {name: v.key for name, v in g.variables.items()} for title, g in groups.items()},
        "cells": {
            title: {name: cells(trace) for name, trace in getattr(fit, source).items()}
            for title, source in TRACE_GROUPS.items()
        },
        "prior_limits": {name: put(limits) for name, limits in fit.prior_limits.items()},
        "deviance_record": asdict(record) if record else None,
        "recipe": recipe and vars(recipe) | {"arrays": {n: data(n, a) for n, a in recipe.arrays.items()}},
        "moments": {
            name: {**cells(m), "count": m.count, "mean": put(m.mean), "variance": put(m.variance)}
            for name, m in fit.moments.items()
        },
    }


def _plain(value: object) -> object:
    """JSON's stand-in for numpy's values, and for labels such as dates."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def read(path: PathLike) -> Fit:
    try:
        with h5netcdf.File(path, "r", decode_vlen_strings=True) as root:
            if "bugspy" not in root.groups:
                raise BugsError(f"{path} was not saved by bugspy.", remedy="Try arviz.from_netcdf.")
            check_version(path, root["bugspy"].attrs["format_version"], FORMAT_VERSION)
            return _restore(root)
    except (OSError, KeyError, ValueError, IndexError, RuntimeError) as error:
        raise BugsError(f"Cannot read {path}: it is damaged or incomplete.", details=[str(error)]) from error


def _mapped(path: str, key: str) -> np.ndarray:
    """A variable as a read-only view of the file, unless some other program has stored it in chunks."""
    with h5py.File(path, "r") as file:
        stored = file[key]
        if (offset := stored.id.get_offset()) is None:
            return np.asarray(stored[...])
        return np.asarray(np.memmap(path, stored.dtype, "r", offset, stored.shape))


def _restore(root: h5netcdf.File) -> Fit:
    own = root["bugspy"]
    saved = json.loads(own.attrs["fit"])

    def cells(entry: dict[str, Any]) -> tuple[tuple[int, ...], np.ndarray]:
        shape, key = tuple(entry["shape"]), entry["elements"]
        return shape, own[key][...] if key else np.arange(int(np.prod(shape)))

    def array(title: str, name: str) -> np.ndarray:
        variable = root[title][saved["keys"][title][name]]
        if title in TRACE_GROUPS and math.prod(variable.shape) > _MOST_LOADED:
            return _mapped(root.filename, variable.name)
        kind = float if title == "observed_data" else bool if variable.attrs.get("dtype") == "bool" else None
        return np.asarray(variable[...], dtype=kind)

    def trace(title: str, name: str) -> Trace:
        shape, elements = cells(saved["cells"][title][name])
        stored = Trace.from_array(name, array(title, name))
        if len(stored.elements) != len(elements):
            stored = stored.take(elements)
        return replace(stored, shape=shape, elements=elements)

    fields: dict[str, Any] = {name: saved[name] for name in _PLAIN_FIELDS}
    fields |= {name: tuple(saved[name]) for name in _TUPLE_FIELDS}
    for title, source in (TRACE_GROUPS | ARRAY_GROUPS).items():
        reader = trace if title in TRACE_GROUPS else array
        fields[source] = {name: reader(title, name) for name in saved["keys"].get(title, ())}
    fields |= {name: saved[name] for name in _OPTIONAL_FIELDS if name in saved}
    if recipe := saved.get("recipe"):
        held = fields["observed"] | fields["constants"]
        recipe["arrays"] = {n: np.asarray(own[key][...]) if key else held[n] for n, key in recipe["arrays"].items()}
        fields["recipe"] = GraphRecipe(**recipe)
    return Fit(
        **fields,
        dims={name: tuple(dims) for name, dims in saved["dims"].items()},
        prior_limits={name: own[key][...] for name, key in saved["prior_limits"].items()},
        deviance_record=DevianceRecord(**saved["deviance_record"]) if saved["deviance_record"] else None,
        moments={
            name: Moments(name, *cells(m), m["count"], own[m["mean"]][...], own[m["variance"]][...])
            for name, m in saved["moments"].items()
        },
    )
