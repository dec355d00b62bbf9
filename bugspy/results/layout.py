"""A fit arranged in ArviZ's groups and named dimensions, for both `to_arviz` and the saved file."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import bugspy
from bugspy.results.trace import Trace, covers

if TYPE_CHECKING:
    import xarray as xr

    from bugspy.results.fit import Fit

SAMPLE_DIMS = ("chain", "draw")
TRACE_GROUPS = {
    "posterior": "traces",
    "log_likelihood": "log_likelihood",
    "posterior_predictive": "predictive",
}
ARRAY_GROUPS = {"sample_stats": "sample_stats", "observed_data": "observed", "constant_data": "constants"}
_MOST_CONVERTED = 1 << 25  # values; more may live on disk, and a copy would not


@dataclass(frozen=True)
class Variable:
    """`key` is the name that ArviZ sees. A trace is spread over its whole shape, with NaN in the gaps."""

    key: str
    dims: tuple[str, ...]
    data: Trace | np.ndarray


@dataclass
class Group:
    variables: dict[str, Variable] = field(default_factory=dict)
    coords: dict[str, np.ndarray] = field(default_factory=dict)
    attrs: dict[str, str] = field(default_factory=dict)


def arrange(fit: Fit) -> dict[str, Group]:
    """The groups that have any variables, by ArviZ's names for them."""
    sources = {group: getattr(fit, source) for group, source in (TRACE_GROUPS | ARRAY_GROUPS).items()}
    taken = {*SAMPLE_DIMS, *(name for variables in sources.values() for name in variables)}
    counts = _predicted_counts(fit)
    groups = {}
    for title, variables in sources.items():
        group = Group(attrs={"note": fit.likelihood_note} if title == "log_likelihood" and fit.likelihood_note else {})
        leading = SAMPLE_DIMS if title in (*TRACE_GROUPS, "sample_stats") else ()
        group.coords.update(zip(leading, (np.arange(fit.chains), np.arange(fit.draws)), strict=False))
        for name, data in variables.items():
            key = _free_name(name, taken - {name} | set(SAMPLE_DIMS))
            if isinstance(data, Trace) and _is_listed(data, title):
                names = fit.naming.element_names(name, data.shape, data.elements)
                axes = [(f"{key}_element", np.array([n[len(name) + 1 : -1] for n in names], dtype=object))]
                data = np.asarray(data.values)
            else:
                data = data if isinstance(data, Trace) else np.asarray(data)
                axes = _axes(fit, name, data.shape if isinstance(data, Trace) else data.shape[len(leading) :])
            if name in counts and title in ("observed_data", "posterior_predictive"):
                data = (data.dense() if isinstance(data, Trace) else data).astype(np.int64)
            dims = list(leading)
            for axis, (dim, labels) in enumerate(axes):
                dim = _free_name(dim, {*SAMPLE_DIMS, *variables})  # data of that name are in another group
                if dim in dims or not np.array_equal(group.coords.get(dim, labels), labels):
                    dim = _free_name(f"{key}_dim_{axis}", taken | group.coords.keys())
                group.coords[dim] = labels
                dims.append(dim)
            group.variables[name] = Variable(key, tuple(dims), data)
        if variables:
            groups[title] = group
    return groups


def _predicted_counts(fit: Fit) -> set[str]:
    """ArviZ's predictive checks take only integer arrays for discrete, and those cannot have gaps."""

    def is_whole(values: np.ndarray) -> bool:
        return values.size <= _MOST_CONVERTED and bool(((np.abs(values) < 2**53) & (values == np.rint(values))).all())

    return {
        name
        for name, trace in fit.predictive.items()
        if name in fit.observed
        and covers(trace.elements, trace.shape)
        and is_whole(fit.observed[name])
        and is_whole(trace.values)
    }


def _is_listed(trace: Trace, group: str) -> bool:
    """Whether to list the stored cells on one axis: gaps spoil LOO, and could dwarf a few monitored cells."""
    size, stored = int(np.prod(trace.shape)), len(trace.elements)
    return stored < size if group == "log_likelihood" else size > max(1000, 4 * stored)


def _axes(fit: Fit, name: str, shape: tuple[int, ...]) -> list[tuple[str, np.ndarray]]:
    """The preferred name and the labels of each axis."""
    dims = (*fit.dims.get(name, ()), *[None] * len(shape))
    axes = []
    for axis, length in enumerate(shape):
        labels = np.arange(1, length + 1)
        if text := fit.naming.axis_labels(name, axis, length):
            given = np.asarray(fit.coords[dims[axis] or ""])
            labels = given if given.dtype.kind in "iuf" else np.array(text, dtype=object)
        axes.append((dims[axis] or f"{name}_dim_{axis}", labels))
    return axes


def _free_name(name: str, taken: set[str]) -> str:
    """A name that NetCDF allows and that is not taken: a dimension cannot share a variable's name."""
    name = re.sub(r"[^\w.]", "_", name)
    while name in taken:
        name += "_"
    return name


def attributes() -> dict[str, str]:
    return {"inference_library": "bugspy", "inference_library_version": bugspy.__version__}


def to_datatree(fit: Fit) -> xr.DataTree:
    import xarray as xr

    datasets = {}
    for title, group in arrange(fit).items():
        arrays = {
            v.key: (v.dims, v.data.dense() if isinstance(v.data, Trace) else v.data) for v in group.variables.values()
        }
        datasets[title] = xr.Dataset(arrays, coords=group.coords, attrs=attributes() | group.attrs)
    return xr.DataTree.from_dict(datasets)


def to_arviz(fit: Fit) -> Any:
    """An `InferenceData` under ArviZ 0.x, and a `DataTree` under 1.x."""
    from importlib.metadata import version

    tree = to_datatree(fit)
    if not version("arviz").startswith("0."):
        return tree
    import arviz

    groups: dict[str, Any] = {title: node.to_dataset() for title, node in tree.children.items()}
    return arviz.InferenceData(**groups)
