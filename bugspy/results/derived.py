"""What a fit's model gives from the stored draws: the log-likelihood, replicates and predictions."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.analysis import forward, pointwise
from bugspy.analysis.replay import Draws, cells_in, list_cells
from bugspy.errors import BugsError, whole_number
from bugspy.plan.slicing import mask_of
from bugspy.results.labels import references
from bugspy.results.trace import Trace

if TYPE_CHECKING:
    from bugspy.graph import Graph
    from bugspy.results.fit import Fit, Nodes

MOST_VALUES = 2**28  # that one call makes, which take 2 GB
# What is done unasked stays within 256 MB and a few seconds. Criteria and plots thin the draws to fit.
UNASKED_VALUES, UNASKED_TERMS = 2**25, 5e8
_LEAST_DRAWS, _AMPLE_DRAWS = 400, 4000


def graph_of(fit: Fit, purpose: str) -> Graph:
    if fit.recipe is None:
        raise BugsError(f"{purpose} needs the model and its data, which this fit does not hold.")
    return fit.recipe.graph(fit.model_text)


def with_log_likelihood(fit: Fit, *, unasked: bool = False, thinned: bool = False) -> Fit:
    graph = graph_of(fit, pointwise.PURPOSE)
    count = sum(nodes.size for nodes in pointwise.observations(graph))
    if thinned:
        affordable = UNASKED_VALUES // max(count, 1)
        fit = _thinned(fit, max(_LEAST_DRAWS, min(affordable, _AMPLE_DRAWS), affordable // 8))
    _check_room(fit, count, pointwise.PURPOSE, UNASKED_VALUES if unasked else MOST_VALUES)
    terms = pointwise.pointwise(graph, _draws(fit, graph), UNASKED_TERMS if unasked else math.inf)
    return replace(fit, log_likelihood=_traces(graph, terms.cells, terms.values), likelihood_note=terms.note)


def with_predictive(fit: Fit, seed: int | None = None, *, most_draws: float = math.inf) -> Fit:
    graph, fit = graph_of(fit, forward.REPLICATE), _thinned(fit, most_draws)
    _check_room(fit, len(cells_in(forward.checked(graph))), forward.REPLICATE, MOST_VALUES)
    return replace(fit, predictive=_traces(graph, *forward.replicates(graph, _draws(fit, graph), _rng(fit, seed))))


def predict(fit: Fit, nodes: Nodes, data: Any, redraw: Nodes, seed: int | None) -> Fit:
    fitted = graph_of(fit, "A prediction")
    assert fit.recipe is not None
    chosen = references(() if nodes is None else nodes) or tuple(
        dict.fromkeys(n.origin.name for n in forward.replicated(fitted))
    )
    if not chosen:
        raise BugsError("The model has no observations to predict.", remedy="Name the nodes to compute.")
    names = [fitted.resolve(reference.partition("[")[0])[0].name for reference in chosen]
    draws = _draws(fit, fitted)
    stored = draws.mask(fitted.space.size)
    plan = forward.forecast(
        fit.recipe, fit.model_text, fitted, stored, data, None if redraw is None else references(redraw)
    )
    graph = plan.graph
    wanted = np.unique(np.concatenate([v.cells.ravel()[flat] for v, flat in map(graph.resolve, chosen)]))
    if not len(wanted := wanted[wanted != NOWHERE]):
        raise BugsError(f"The model does not define {chosen[0]}.")
    purpose = f"Computing {', '.join(chosen)}"
    _check_room(fit, len(wanted), purpose, MOST_VALUES)
    traces = _traces(graph, wanted, plan.evaluate(draws, wanted, purpose, _rng(fit, seed)))
    fresh = mask_of(graph.space.size, cells_in(plan.needed(wanted)))
    # An axis keeps its labels only while it stands for the same things.
    dims = {
        name: tuple(
            dim if old == new else None
            for dim, old, new in zip(fit.dims[name], fitted.variables[name].shape, traces[name].shape, strict=False)
        )
        for name in traces.keys() & fit.dims.keys() - plan.rows
    }
    return type(fit)(
        {name: traces[name] for name in dict.fromkeys(names) if name in traces},
        start=fit.start,
        thin=fit.thin,
        seed=fit.seed,
        dims=dims,
        coords=fit.coords,
        notes=(f"Drawn afresh for each draw of the fit: {list_cells(graph, fresh)}.",) * bool(fresh.any()),
    )


def _rng(fit: Fit, seed: int | None) -> np.random.Generator:
    """By default a stream of the run's own seed, so that a fit always gives the same draws."""
    root = (fit.seed or 0) if seed is None else whole_number("seed", seed, 0, 2**64)
    return np.random.default_rng([root, fit.start])


def _draws(fit: Fit, graph: Graph) -> Draws:
    traces = (trace for name, trace in fit.traces.items() if name in graph.variables)
    parts = [(graph.variables[t.name].cells.ravel()[t.elements], t.values) for t in traces]
    return Draws(fit.chains, fit.draws, parts)


def _traces(graph: Graph, cells: np.ndarray, values: np.ndarray) -> dict[str, Trace]:
    """The values of some cells, variable by variable."""
    column = np.full(graph.space.size, -1)
    column[cells] = np.arange(len(cells))
    traces = {}
    for name, variable in graph.variables.items():
        columns = column[variable.cells.ravel()]
        if len(elements := np.flatnonzero(columns >= 0)):
            own = columns[elements]
            chosen = slice(own[0], own[-1] + 1) if (np.diff(own) == 1).all() else own
            traces[name] = Trace(name, variable.shape, elements, values[:, :, chosen])
    return traces


def _thinned(fit: Fit, most: float) -> Fit:
    """A fit with at most about `most` draws in all."""
    if (step := math.ceil(fit.chains * fit.draws / most)) <= 1:
        return fit

    def thin(traces: dict[str, Trace]) -> dict[str, Trace]:
        return {name: replace(trace, values=trace.values[:, ::step]) for name, trace in traces.items()}

    return replace(
        fit,
        traces=thin(fit.traces),
        log_likelihood=thin(fit.log_likelihood),
        predictive=thin(fit.predictive),
        sample_stats={name: values[:, ::step] for name, values in fit.sample_stats.items()},
        moments={},
        thin=fit.thin * step,
    )


def _check_room(fit: Fit, count: int, purpose: str, most: int) -> None:
    if (values := fit.chains * fit.draws * count) > most:
        raise pointwise.TooDear(
            f"{purpose} would take {values / 2**17:,.0f} MB for {count:,} values in each of "
            f"{fit.chains * fit.draws:,} draws, and the limit is {most // 2**17:,} MB.",
            remedy="Store fewer draws, with a larger thin.",
        )
