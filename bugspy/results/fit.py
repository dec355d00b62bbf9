"""The result of a run, as plain data, with a method for each thing that can be done with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.analysis.recipe import GraphRecipe
from bugspy.errors import BugsError, did_you_mean
from bugspy.results import comparison, export, layout, summary
from bugspy.results.advice import Advice, advise
from bugspy.results.coda_summary import CodaSummary, coda_summary
from bugspy.results.dic import DIC, DevianceRecord, information_criterion
from bugspy.results.files import PathLike, replacing
from bugspy.results.labels import Naming, Selection, abbreviate, references, split_reference
from bugspy.results.trace import Moments, Trace, scatter
from bugspy.results.verdict import Verdict, judge

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd
    from matplotlib.figure import Figure

Nodes = str | Iterable[str] | None
_ROWS_ON_DISPLAY = 40


@dataclass(eq=False, repr=False)
class Fit:
    """Posterior draws and what is known of the run that made them. Making one computes nothing."""

    traces: dict[str, Trace]
    _: KW_ONLY
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)  # (chain, draw), under ArviZ's names
    observed: dict[str, np.ndarray] = field(default_factory=dict)  # NaN in cells that are not observed
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    start: int = 1  # the iteration number of the first stored draw
    thin: int = 1
    seed: int | None = None
    model_text: str = ""
    dims: dict[str, tuple[str | None, ...]] = field(default_factory=dict)  # variable: names of its axes
    coords: dict[str, list] = field(default_factory=dict)  # axis name: its labels
    skipped: tuple[str, ...] = ()  # variables too large for the default monitor
    sorted_names: tuple[str, ...] = ()  # vectors used only through sort, and so judged sorted
    deterministic: tuple[str, ...] = ()  # variables defined only by `<-`, which advice does not blame
    notes: tuple[str, ...] = ()  # sentences for the user: rejected states, why the run stopped
    interrupted: bool = False
    prior_limits: dict[str, np.ndarray] = field(default_factory=dict)  # (2, *shape); NaN unless uniform
    deviance_record: DevianceRecord | None = None
    moments: dict[str, Moments] = field(default_factory=dict)
    log_likelihood: dict[str, Trace] = field(default_factory=dict)  # a multivariate node uses its first cell
    predictive: dict[str, Trace] = field(default_factory=dict)  # replicates of the observed variables
    likelihood_note: str = ""  # how the terms of the log-likelihood were made
    exports_log_likelihood: bool = True  # whether `to_arviz` computes it if it is absent
    recipe: GraphRecipe | None = None  # with `model_text`, what the model can be built from again

    @property
    def chains(self) -> int:
        return self._extent()[0]

    @property
    def draws(self) -> int:
        """The number of stored draws in each chain."""
        return self._extent()[1]

    @property
    def iterations(self) -> np.ndarray:
        """The iteration number of each stored draw."""
        return self.start + self.thin * np.arange(self.draws)

    @property
    def naming(self) -> Naming:
        return Naming(self.dims, self.coords)

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the run has converged, and which nodes have not."""
        return judge(self.traces.values(), self.sorted_names, self.naming)

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    @property
    def dic(self) -> DIC | None:
        """The mean deviance, pD and DIC; None if the deviance was not recorded."""
        return information_criterion(self.deviance_record, self.traces.get("deviance"))

    def __getitem__(self, reference: str) -> np.ndarray:
        """The draws of `"b"`, `"b[2,1]"` or `"b[1:2,]"` as (chain, draw, *shape); NaN where not stored."""
        trace, selection = self._locate(reference)
        if selection.shape == trace.shape:
            return trace.dense()
        return scatter(trace.values[:, :, selection.columns], selection.places, selection.shape)

    def __contains__(self, reference: str) -> bool:
        try:
            self._locate(reference)
        except BugsError:
            return False
        return True

    def __iter__(self) -> Iterator[str]:
        return iter(self.traces)

    def __repr__(self) -> str:
        return self.summary_text(max_rows=_ROWS_ON_DISPLAY)

    def _repr_html_(self) -> str:
        from bugspy.results.report import fragment

        return fragment(self, _ROWS_ON_DISPLAY)

    def summary(self, nodes: Nodes = None, *, labels: bool = True) -> pd.DataFrame:
        """A row for each node, the deviance last, with pD and DIC in `attrs`."""
        return summary.summary_frame(self, nodes, labels)

    def summary_text(self, nodes: Nodes = None, *, max_rows: int | None = None) -> str:
        """The summary for a terminal, followed by DIC, notes, advice and the verdict."""
        return summary.summary_text(self, nodes, max_rows)

    def coda_summary(self, nodes: Nodes = None) -> CodaSummary:
        """The summary that R's coda gives, with naive and time-series standard errors."""
        return coda_summary(self, nodes)

    def advice(self) -> list[Advice]:
        """The likely causes of trouble in this run, each with what to try; empty if none was seen."""
        return advise(self)

    def dic_table(self) -> pd.DataFrame:
        """Dbar, Dhat, pD and DIC of each observed variable, then the total."""
        return summary.dic_table(self).to_dataframe("variable")

    def with_log_likelihood(self) -> Fit:
        """This fit with the log-likelihood of each observation, computed from the stored draws if it is absent."""
        from bugspy.results import derived

        return self if self.log_likelihood else derived.with_log_likelihood(self)

    def with_predictive(self, *, seed: int | None = None) -> Fit:
        """This fit with a replicate of the observations for each draw."""
        from bugspy.results import derived

        return self if self.predictive and seed is None else derived.with_predictive(self, seed)

    def predict(self, nodes: Nodes = None, data: Any = None, *, redraw: Nodes = None, seed: int | None = None) -> Fit:
        """Draws of other nodes, by default of replicate observations, from the stored draws of their parents.

        `data` replaces some of the fitted data. The variables in `redraw` are drawn from their parents, as for
        new groups; by default they are those with an element for each replaced row of data.
        """
        from bugspy.results import derived

        return derived.predict(self, nodes, data, redraw, seed)

    def waic(self, variables: Nodes = None) -> comparison.WAIC:
        """WAIC over all the observed variables, or the named ones."""
        return comparison.waic(self, variables)

    def loo(self, variables: Nodes = None) -> Any:
        """ArviZ's leave-one-out cross-validation over all the observed variables, or the named ones."""
        return comparison.loo(self, variables)

    def to_arviz(self) -> Any:
        """What the installed ArviZ takes: an `InferenceData` before 1.0, then an `xarray.DataTree`."""
        return layout.to_arviz(comparison.for_arviz(self))

    def to_dataframe(self, nodes: Nodes = None) -> pd.DataFrame:
        """One row for each joint draw, indexed by chain (from 1) and iteration."""
        return export.to_dataframe(self, nodes)

    def to_csv(self, path: PathLike, nodes: Nodes = None, *, summary: bool = False) -> None:
        """Write one row for each joint draw, or with `summary` one for each node."""
        export.write_csv(self, path, nodes, summary)

    def to_coda(
        self,
        stem: PathLike | None = None,
        nodes: Nodes = None,
        *,
        style: str = "jags",
        digits: int | None = None,
    ) -> list[Path]:
        """Write CODA files in the style of "jags", "openbugs" or "winbugs"; return their paths."""
        from bugspy.results.coda_files import write_coda

        return write_coda(self, stem, nodes, style, digits)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file that `load` and ArviZ open. A failure leaves an existing file as it was."""
        from bugspy.results import netcdf

        netcdf.save(self, path)

    def report(self, path: PathLike, *, title: str = "bugspy report") -> None:
        """Write one self-contained HTML page with the verdict, tables, model and plots."""
        from bugspy.results.report import page

        text = page(self, title)
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))

    def plot(self, kind: str = "trace", nodes: Nodes = None, *, path: PathLike | None = None) -> Figure:
        """Draw trace, density, autocorrelation, rank, pair, caterpillar or predictive; save it to `path`."""
        from bugspy.results.plots import plot

        return plot(self, kind, nodes, path)

    def plot_trace(self, nodes: Nodes = None, *, path: PathLike | None = None) -> Figure:
        return self.plot("trace", nodes, path=path)

    def plot_density(self, nodes: Nodes = None, *, path: PathLike | None = None) -> Figure:
        return self.plot("density", nodes, path=path)

    def select(self, nodes: Nodes = None) -> list[Trace]:
        """The traces of the named variables or elements. By default all, with the deviance last."""
        if nodes is None:
            return sorted(self.traces.values(), key=lambda trace: trace.name == "deviance")
        chosen: dict[str, list[int]] = {}
        for reference in references(nodes):
            trace, selection = self._locate(reference)
            chosen.setdefault(trace.name, []).extend(selection.columns.tolist())
        return [self.traces[name].take(np.array([*dict.fromkeys(c)], dtype=int)) for name, c in chosen.items()]

    def _locate(self, reference: str) -> tuple[Trace, Selection]:
        name, subscripts = split_reference(reference)
        if name not in self.traces:
            raise BugsError(f"There are no draws of {name}.", remedy=self._why_absent(name))
        trace = self.traces[name]
        selection = self.naming.select(reference, trace.shape, trace.elements)
        if subscripts and not len(selection.columns):
            raise BugsError(f"There are no draws of {reference}: it is undefined or was not monitored.")
        return trace, selection

    def _why_absent(self, name: str) -> str:
        if name in self.moments:
            return "Only its running mean and variance were kept; the summary shows them."
        if name in self.skipped:
            return "It is too large to be monitored by default. Name it among the monitored nodes."
        return did_you_mean(name, self.traces) or f"Monitored: {abbreviate([*self.traces], 20) or 'nothing'}."

    def _extent(self) -> tuple[int, int]:
        traces = [*self.traces.values(), *self.log_likelihood.values(), *self.predictive.values()]
        shapes = [t.values.shape for t in traces] + [values.shape for values in self.sample_stats.values()]
        shapes += [(len(m.mean), m.count) for m in self.moments.values()]
        return (shapes[0][0], shapes[0][1]) if shapes else (0, 0)
