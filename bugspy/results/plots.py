"""Pictures of the draws, made by ArviZ, with the choice of nodes and the sizes that keep them readable."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arviz_plots as azp
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bugspy.errors import BugsError, did_you_mean
from bugspy.inference.diagnostics import MIN_DRAWS
from bugspy.results.files import PathLike, replacing
from bugspy.results.fit import Fit, Nodes
from bugspy.results.labels import abbreviate, references
from bugspy.results.summary import in_turns

Series = dict[str, np.ndarray]  # (chain, draw) by label

_MOST_POINTS = 2000  # in a chain; more only make a picture slow
_MOST_LABELS = 60
_MOST_PANELS = 36  # ArviZ refuses a grid of more than 40
_STYLE: Any = {
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a label may hold dollar signs
}


def plot(fit: Fit, kind: str, nodes: Nodes = None, path: PathLike | None = None) -> Figure:
    if kind not in KINDS:
        remedy = did_you_mean(kind, KINDS) or f"Choose from {', '.join(KINDS)}."
        raise BugsError(f"There is no plot called {kind!r}.", remedy=remedy)
    if fit.draws < MIN_DRAWS:
        raise BugsError(f"A plot needs at least {MIN_DRAWS} draws a chain, and this fit has {fit.draws}.")
    suffix = Path(path or "").suffix.lower().lstrip(".") or "png"
    if suffix not in ("png", "svg", "pdf", "jpg", "jpeg", "eps", "tif", "tiff"):
        raise BugsError(f"Cannot write a picture as .{suffix}.", remedy="End the name in .png, .svg or .pdf.")
    with plt.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ remarks on each stuck chain, which the picture itself shows
        figure = _predictive(fit, nodes) if kind == "predictive" else _posterior(fit, _POSTERIOR[kind], nodes)
        if path is not None:
            plt.close(figure)
            with replacing(path) as file:
                figure.savefig(file, format=suffix)
    return figure


@dataclass(frozen=True)
class _Kind:
    draw: Callable[[Fit, Series], Figure]
    usual: int  # nodes shown when the user names none
    most: int


def _posterior(fit: Fit, kind: _Kind, nodes: Nodes) -> Figure:
    """Choose the nodes, and say in the picture if some were left out."""
    series, total = {}, 0
    for trace in fit.select(_default_nodes(fit) if nodes is None and kind.draw is _caterpillar else nodes):
        s = trace.statistics
        hidden = s.constant & (kind.draw is not _caterpillar)  # a reference level belongs in a caterpillar
        columns = np.flatnonzero(~s.nonfinite & ~hidden)
        labels = fit.naming.element_names(trace.name, trace.shape, trace.elements[columns])
        series.update({label: trace.values[:, :, k] for label, k in zip(labels, columns, strict=True)})
        total += len(trace.elements)
    if not series:
        raise BugsError("There is nothing to plot: none of these nodes has finite draws that vary.")

    reasons = ["the others are constant or not finite"] if len(series) < total else []
    limit = kind.usual if nodes is None else kind.most
    if len(series) > limit:
        labels = list(series)
        worst = [o.label for o in fit.verdict.offenders if o.label in series]
        worst = [worst[i] for i in in_turns(worst)[: limit // 2]]
        chosen = set(list(dict.fromkeys(worst + [labels[i] for i in in_turns(labels)]))[:limit])
        series = {label: values for label, values in series.items() if label in chosen}
        reasons = ["the least converged are among them"] * bool(worst) + ["name others to see them"]
    figure = kind.draw(fit, series)
    if reasons:
        figure.suptitle(f"{len(series):,} of {total:,} nodes; {'; '.join(reasons)}", fontsize=9, color="0.35")
    return figure


def _default_nodes(fit: Fit) -> list[str]:
    """A caterpillar has one scale, so it shows the longest array, or else all the scalars."""
    names = [name for name in fit.traces if name != "deviance"] or list(fit.traces)
    arrays = [name for name in names if len(fit.traces[name].elements) > 2]
    return [max(arrays, key=lambda name: len(fit.traces[name].elements))] if arrays else names


def _tree(series: Series, draws: np.ndarray | None = None, step: int = 1, **groups: xr.Dataset) -> xr.DataTree:
    """Each element as a scalar variable under its own label, which is how ArviZ then titles it."""
    chains, length = next(iter(series.values())).shape
    coords = {"chain": np.arange(chains), "draw": np.arange(length) if draws is None else draws}
    # The space keeps a node called "draw" or "color" apart from ArviZ's own names.
    arrays = {label.replace("/", "\N{DIVISION SLASH}") + " ": (("chain", "draw"), x) for label, x in series.items()}
    groups["posterior"] = xr.Dataset(arrays)
    thinned = {name: g.assign_coords(coords).isel(draw=slice(None, None, step)) for name, g in groups.items()}
    return xr.DataTree.from_dict(thinned)


def _divergences(fit: Fit) -> dict[str, Any]:
    if "diverging" not in fit.sample_stats:
        return {}
    return {"sample_stats": xr.Dataset({"diverging": (("chain", "draw"), fit.sample_stats["diverging"] != 0)})}


def _grid(panels: int, columns: int = 4, width: float = 2.9, height: float = 2.1) -> dict[str, Any]:
    rows = math.ceil(panels / columns)
    columns = math.ceil(panels / rows)
    size = (max(6, width * columns), height * rows + 0.8)
    return {"backend": "matplotlib", "col_wrap": columns, "figure_kwargs": {"figsize": size}}


def _finish(collection: Any, legend: list[str]) -> Figure:
    figure: Figure = collection.viz["figure"].item()
    if 1 < len(legend) <= 10:
        lines = [Line2D([], [], color=f"C{k}") for k in range(len(legend))]
        figure.legend(lines, legend, loc="outside lower center", ncols=len(legend), frameon=False)
    return figure


def _chains(fit: Fit) -> list[str]:
    return [f"chain {k + 1}" for k in range(fit.chains)]


def _is_count(values: np.ndarray) -> bool:
    """Whether the values are whole numbers over a range short enough for a bar each."""
    return bool((values == np.round(values)).all() and np.ptp(values) <= 60)


def _trace(fit: Fit, series: Series) -> Figure:
    tree = _tree(series, fit.iterations, math.ceil(fit.draws / _MOST_POINTS), **_divergences(fit))
    visuals: Any = {"trace": {"width": 0.5, "alpha": 0.75}, "xlabel": False}
    figure = _finish(azp.plot_trace(tree, visuals=visuals, **_grid(len(series), 3, 3.9, 1.8)), _chains(fit))
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _by_chain(series: Series, kind: str, **stats: object) -> Any:
    """The distribution of each node, drawn once for each chain."""
    return azp.plot_dist(
        _tree(series),
        kind=kind,
        sample_dims=["draw"],
        stats={"dist": stats},
        visuals=dict.fromkeys(["credible_interval", "point_estimate", "point_estimate_text"], False),
        cols=["__variable__"],
        aes={"color": ["chain"]},
        **_grid(len(series)),
    )


def _density(fit: Fit, series: Series) -> Figure:
    """A curve for each chain; bars for a discrete node, and where a stuck chain has no density."""
    trimmed = {label: _without_far_tails(values) for label, values in series.items()}
    barred = {
        label
        for label, x in series.items()
        if _is_count(x) or not (np.nanstd(trimmed[label], axis=1) > 1e-13 * np.abs(np.median(x))).all()
    }
    # ArviZ draws all panels in one way, so those that get bars are first given a place-holder.
    holder = np.random.default_rng(0).random((fit.chains, fit.draws))
    curves = {label: holder if label in barred else values for label, values in trimmed.items()}
    figure = _finish(_by_chain(curves, "kde"), _chains(fit))
    for axes, (label, values) in zip(figure.axes, series.items(), strict=False):
        if label in barred:
            for line in list(axes.lines):
                line.remove()
            axes.relim()
            bins: Any = np.arange(values.min() - 0.5, values.max() + 1) if _is_count(values) else 20
            axes.hist(values.T, bins, density=True)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=_is_count(values)))
    return figure


def _without_far_tails(values: np.ndarray) -> np.ndarray:
    """A few extreme draws would squeeze the whole density into one pixel."""
    low, high = np.quantile(values, [0.025, 0.975])
    margin = (high - low) / 2 or np.inf
    return np.where((values < low - margin) | (values > high + margin), np.nan, values)


def _autocorrelation(fit: Fit, series: Series) -> Figure:
    lags = min(50, fit.draws)
    collection = azp.plot_autocorr(
        _tree(series), max_lag=lags, visuals={"credible_interval": False}, **_grid(len(series))
    )
    return _finish(collection, _chains(fit))


def _rank(fit: Fit, series: Series) -> Figure:
    """Each chain's histogram of the pooled ranks; `plot_rank` of arviz-plots 0.8 can hide a stray chain."""
    legend = _chains(fit) if fit.chains > 1 else ["first half", "second half"]
    rng = np.random.default_rng(0)
    ranks = {}
    for label, values in series.items():
        values = values if fit.chains > 1 else values[0, : fit.draws // 2 * 2].reshape(2, -1)
        order = np.lexsort((rng.random(values.size), values.ravel()))  # ties are broken at random
        ranks[label] = (order.argsort().reshape(values.shape) + 0.5) / values.size
    figure = _finish(_by_chain(ranks, "hist", bins=np.tile(np.linspace(0, 1, 21), (len(legend), 1))), legend)
    for axes in figure.axes[: len(series)]:
        axes.axhline(1, color="k", linestyle="--", linewidth=0.8)
        axes.set(xlabel="rank, as a share", ylim=(0, max(2, axes.get_ylim()[1])))
    return figure


def _pair(fit: Fit, series: Series) -> Figure:
    if len(series) < 2:
        raise BugsError("A pair plot needs two or more nodes that vary.")
    side = max(5, 1.7 * len(series))
    collection = azp.plot_pair(
        _tree(series, None, math.ceil(fit.chains * fit.draws / (2 * _MOST_POINTS)), **_divergences(fit)),
        marginal_kind="hist",
        visuals={"scatter": {"size": 5, "alpha": 0.3}, "divergence": bool(_divergences(fit))},
        backend="matplotlib",
        figure_kwargs={"figsize": (side, side)},
    )
    return _finish(collection, [])


def _caterpillar(fit: Fit, series: Series) -> Figure:
    count, labels = len(series), list(series)
    values = xr.Dataset(
        {"value": (("chain", "draw", "node"), np.stack(list(series.values()), axis=2))},
        coords={"node": np.arange(count)},
    )
    scale = min(1, max(0.3, _MOST_LABELS / count))
    collection = azp.plot_forest(
        xr.DataTree.from_dict({"posterior": values}),
        combined=True,
        point_estimate="median",
        ci_kind="eti",
        ci_probs=(0.5, 0.95),
        labels=[],  # ArviZ would label every node, however many there are
        visuals={
            "twig": {"width": scale},
            "trunk": {"width": 3 * scale},
            "point_estimate": {"size": 14 * scale**2, "color": "k"},
        },
        backend="matplotlib",
        figure_kwargs={"figsize": (7, 1.2 + 0.19 * min(count, _MOST_LABELS + 10)), "width_ratios": [1e-6, 1]},
    )
    figure = _finish(collection, [])
    unused, axes = figure.axes
    unused.set_visible(False)
    places, step = collection.aes["y"]["value"].values.ravel(), math.ceil(count / _MOST_LABELS)
    axes.yaxis.set_visible(True)
    axes.set_yticks(places[::step], labels[::step])
    axes.tick_params(labelleft=True)
    axes.set(xlabel="median, with 50% and 95% intervals", ylim=(places.min() - 1, places.max() + 1))
    return figure


def _predictive(fit: Fit, nodes: Nodes) -> Figure:
    """The distribution of each observed variable against those of its replicates."""
    if not fit.predictive and fit.recipe is not None:
        from bugspy.results.derived import with_predictive

        fit = with_predictive(fit, most_draws=100)
    known = [name for name in fit.predictive if name in fit.observed]
    names = list(references(nodes or known[:12]))
    if not known:
        remedy = "Run the model again and ask for them."
        raise BugsError("This fit has no posterior predictive draws.", remedy=remedy)
    if unknown := [name for name in names if name not in known]:
        remedy = f"They were stored for {abbreviate(known)}."
        raise BugsError(f"There are no posterior predictive draws of {abbreviate(unknown)}.", remedy=remedy)
    names = names[:_MOST_PANELS]
    replicates, observed = {}, {}
    for name in names:
        trace = fit.predictive[name]
        data = np.ravel(fit.observed[name])[trace.elements]
        seen, dim = ~np.isnan(data), f"{name} cell"
        draws = trace.values[:, :: math.ceil(fit.chains * fit.draws / 100)][:, :, seen]
        replicates[name + " "], observed[name + " "] = (("chain", "draw", dim), draws), (dim, data[seen])
    groups = {"posterior_predictive": xr.Dataset(replicates), "observed_data": xr.Dataset(observed)}
    collection = azp.plot_ppc_dist(
        xr.DataTree.from_dict(groups),
        kind="ecdf",  # right for counts and for continuous data alike
        num_samples=min(50, draws.shape[0] * draws.shape[1]),
        visuals={"remove_axis": False},
        **_grid(len(names), 3, 3.9, 3),
    )
    figure = _finish(collection, [])
    lines = [Line2D([], [], color="k"), Line2D([], [], color="C0", alpha=0.5)]
    figure.legend(lines, ["observed", "replicates"], loc="outside lower center", ncols=2, frameon=False)
    if len(names) < len(known):
        figure.suptitle(f"{len(names)} of {len(known)} observed variables", fontsize=9, color="0.35")
    figure.supylabel("cumulative share", fontsize=9)
    return figure


_POSTERIOR = {
    "trace": _Kind(_trace, 12, _MOST_PANELS),
    "density": _Kind(_density, 12, _MOST_PANELS),
    "autocorrelation": _Kind(_autocorrelation, 12, _MOST_PANELS),
    "rank": _Kind(_rank, 12, _MOST_PANELS),
    "pair": _Kind(_pair, 5, 6),
    "caterpillar": _Kind(_caterpillar, _MOST_LABELS, 1000),
}
KINDS = (*_POSTERIOR, "predictive")
