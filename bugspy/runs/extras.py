"""What `fit` adds to a run's draws on request: the log-likelihood, replicates, and names for the axes."""

import contextlib
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bugspy.errors import BugsError, BugsWarning
from bugspy.graph import Graph
from bugspy.monitors import Monitors
from bugspy.results import Fit
from bugspy.results.dimensions import plain_coords, plain_dims, renamed
from bugspy.runs.description import dimensions


@dataclass(kw_only=True)
class Extras:
    log_likelihood: bool | None = None  # None leaves it until something needs it
    predictive: bool = False
    dims: Any = field(default_factory=dict)
    coords: Any = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("log_likelihood", "predictive"):
            if not isinstance(value := getattr(self, name), bool | np.bool_ | None):
                raise BugsError(f"{name} must be True or False, not {value!r}.")
            setattr(self, name, None if value is None else bool(value))
        self.dims, self.coords = plain_dims(self.dims), plain_coords(self.coords)

    def with_parents(self, graph: Graph, monitors: Monitors) -> Monitors:
        """The monitors, and the nodes that the extras are computed from. Bad names are refused before the run."""
        self._names(graph)
        if not (self.log_likelihood or self.predictive):
            return monitors
        from bugspy.analysis import forward, pointwise
        from bugspy.analysis.replay import elements_of

        if not pointwise.observations(graph):
            raise BugsError("The model has no observations, so it has no log-likelihood and no replicates.")
        parents = np.zeros(graph.space.size, bool)
        if self.log_likelihood:
            parents |= pointwise.parents(graph)
        if self.predictive:
            parents |= forward.parents(graph)
        elements = dict(monitors.elements)
        for name, flat in elements_of(graph, parents).items():
            elements[name] = np.union1d(elements.get(name, flat), flat)
        return replace(monitors, elements=elements, skipped=tuple(n for n in monitors.skipped if n not in elements))

    def finish(self, graph: Graph, fit: Fit) -> Fit:
        """The fit with what was asked for. A failure or Ctrl-C here must not cost the draws."""
        if names := self._names(graph):
            fit = replace(fit, **names)
        fit.exports_log_likelihood = self.log_likelihood is not False
        with contextlib.suppress(KeyboardInterrupt):
            for wanted, add in ((self.log_likelihood, Fit.with_log_likelihood), (self.predictive, Fit.with_predictive)):
                try:
                    fit = add(fit) if wanted and not fit.interrupted else fit
                except BugsError as error:
                    warnings.warn(str(error), BugsWarning, stacklevel=4)
        return fit

    def _names(self, graph: Graph) -> dict[str, Any]:
        if not (self.dims or self.coords):
            return {}
        shapes = {name: variable.shape for name, variable in graph.variables.items()}
        return renamed(*dimensions(graph), shapes, self.dims, self.coords)
