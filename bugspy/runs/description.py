"""What a `Fit` is told about its model: the data, the names of axes, and the limits of uniform priors."""

from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.graph import Graph
from bugspy.model import Model
from bugspy.monitors import LARGEST_DEFAULT


def describe_model(model: Model) -> dict[str, Any]:
    """The fields of a `Fit` that do not depend on the draws."""
    graph, values = model.graph, model.graph.space.values
    is_observed = np.zeros(graph.space.size, bool)
    limits: dict[int, Any] = {}
    for nodes in graph.stochastic:
        if nodes.observed:
            is_observed[nodes.cells] = True
        elif nodes.law.distribution.name == "dunif" and nodes.size <= LARGEST_DEFAULT:
            ends = [np.nan if end.constant is None else end.constant for end in nodes.law.parameters]
            limits |= dict(zip(nodes.cells.tolist(), np.broadcast(*ends, nodes.cells), strict=True))
    observed, constants, prior_limits = {}, {}, {}
    for name, variable in graph.variables.items():
        cells = variable.cells
        if is_observed[cells].any():
            observed[name] = np.where(is_observed[cells], values[cells], np.nan)
        elif variable.is_data and name in model.dataset.arrays:
            constants[name] = model.dataset.arrays[name]
        elif cells.size <= LARGEST_DEFAULT and not limits.keys().isdisjoint(cells.ravel().tolist()):
            pairs = [limits.get(cell, (np.nan, np.nan))[:2] for cell in cells.ravel().tolist()]
            prior_limits[name] = np.array(pairs).T.reshape(2, *cells.shape)
    dims, coords = dimensions(graph)
    inputs = {name: values[cells] for name, cells in graph.inputs.items()}
    return {
        "observed": observed,
        "constants": constants,
        "prior_limits": prior_limits,
        "dims": dims,
        "coords": coords,
        "model_text": model.text,
        "recipe": replace(model.recipe, arrays=model.recipe.arrays | inputs),
        "sorted_names": tuple(sorted(graph.sorted_names)),
        "deterministic": tuple(n for n, v in graph.variables.items() if not v.stochastic and not v.is_data),
    }


def dimensions(graph: Graph) -> tuple[dict[str, tuple[str | None, ...]], dict[str, list]]:
    """An axis is named after the text column that labels it, or else after its loop counter."""
    extents: dict[str | None, set[int]] = {}
    for name, axes in graph.axes.items():
        for axis, extent in zip(axes, graph.variables[name].shape, strict=False):
            extents.setdefault(axis.column or axis.counter, set()).add(extent)
    dims: dict[str, tuple[str | None, ...]] = {}
    coords: dict[Any, list] = {}
    for name, axes in graph.axes.items():
        names = [axis.column or axis.counter for axis in axes]
        usable = [n is not None and len(extents.get(n, ())) == 1 and names.count(n) == 1 for n in names]
        if any(usable) and len(axes) == len(graph.variables[name].shape):
            dims[name] = tuple(n if good else None for n, good in zip(names, usable, strict=True))
            coords |= {a.column: list(a.labels) for a, good in zip(axes, usable, strict=True) if good and a.labels}
    return dims, coords
