"""Which cells a run stores."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.errors import BugsError, BugsWarning
from bugspy.graph import Graph
from bugspy.results.labels import references

DEVIANCE = "deviance"
LARGEST_DEFAULT = 1000  # elements of a variable that is monitored without being named

Monitor = str | Iterable[str] | None


@dataclass(frozen=True)
class Monitors:
    elements: dict[str, np.ndarray]  # of each variable, in C order
    deviance: bool
    skipped: tuple[str, ...] = ()
    moments: dict[str, np.ndarray] = field(default_factory=dict)  # elements with only a running mean and variance

    @cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for monitors that are alike."""
        groups = (tuple((name, x.tobytes()) for name, x in own.items()) for own in (self.elements, self.moments))
        return *groups, self.deviance, self.skipped

    @cached_property
    def width(self) -> int:
        """The numbers stored with each draw, besides the sampler's statistics."""
        return sum(map(len, self.elements.values())) + self.deviance

    def cells(self, graph: Graph) -> np.ndarray:
        own = (graph.variables[name].cells.ravel()[elements] for name, elements in self.elements.items())
        return np.concatenate([np.zeros(0, np.int32), *own])


def choose_monitors(graph: Graph, monitor: Monitor, moments: Monitor = None, *, deviance: bool = False) -> Monitors:
    """By default, the variables in `moments` have no draws stored."""
    running = _named(graph, () if moments is None else references(moments), deviance=False)
    if running.deviance:
        raise BugsError("The deviance is one number a draw, so name it under monitor rather than moments.")
    if monitor is not None:
        return replace(_named(graph, references(monitor), deviance), moments=running.elements)
    default = _default(graph, deviance)
    elements = {name: own for name, own in default.elements.items() if name not in running.elements}
    skipped = tuple(name for name in default.skipped if name not in running.elements)
    return Monitors(elements, deviance, skipped, running.elements)


def _named(graph: Graph, nodes: Iterable[str], deviance: bool) -> Monitors:
    chosen: dict[str, np.ndarray] = {}
    for reference in nodes:
        if reference == DEVIANCE and DEVIANCE not in graph.variables:
            deviance = True
            continue
        variable, elements = graph.resolve(reference)
        defined = elements[variable.cells.ravel()[elements] != NOWHERE]
        if not len(defined):
            raise BugsError(f"{reference} cannot be monitored, because the model does not define it.")
        chosen[variable.name] = np.union1d(chosen.get(variable.name, defined), defined)
    return Monitors(chosen, deviance)


def _default(graph: Graph, deviance: bool) -> Monitors:
    """Every variable with an unknown; of one that is partly data, only the missing elements."""
    given, chosen = graph.given(), {}
    for name, variable in graph.variables.items():
        cells = variable.cells.ravel()
        if not given[cells].all():
            chosen[name] = np.flatnonzero(~given[cells] if variable.is_data else cells != NOWHERE)
    if not chosen:  # a model of constants
        chosen = {n: np.flatnonzero(v.cells != NOWHERE) for n, v in graph.variables.items() if not v.is_data}
    skipped = tuple(name for name, elements in chosen.items() if len(elements) > LARGEST_DEFAULT)
    return Monitors({n: e for n, e in chosen.items() if n not in skipped and len(e)}, deviance, skipped)


def can_monitor(graph: Graph, reference: str) -> bool:
    """Whether the model has this node. If not, warn, since the older engines go on without it."""
    if reference == DEVIANCE:
        return True
    try:
        variable, elements = graph.resolve(reference)
        if (variable.cells.flat[elements] == NOWHERE).all():
            raise BugsError("The model does not define it.")
    except BugsError as error:
        warnings.warn(f"{reference} is not monitored. {error}", BugsWarning, stacklevel=3)
        return False
    return True
