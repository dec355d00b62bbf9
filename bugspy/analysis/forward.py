"""Drawing forward from stored draws: replicates of the observations, and predictions for new data."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import CELL, NOWHERE
from bugspy.algebra.flow import Flow
from bugspy.analysis.recipe import GraphRecipe, coded_like
from bugspy.analysis.replay import Draws, Replay, cells_in, formulas, stochastic_parents
from bugspy.errors import BugsError, BugsWarning, Problem, Source, did_you_mean
from bugspy.graph import Graph, Nodes
from bugspy.graph.cloning import cells_read
from bugspy.graph.expressions import Evaluator
from bugspy.graph.laws import TRICKS
from bugspy.graph.names import join
from bugspy.graph.scope import Scope, free_names
from bugspy.plan.evidence import assign_roles
from bugspy.plan.factor import select
from bugspy.plan.slicing import mask_of
from bugspy.plan.space import Space
from bugspy.syntax import parse, show, tree

REPLICATE = "A replicate of the data"
_STATISTICS = ("mean", "sd")  # by which covariates are centred and scaled


def is_trick(graph: Graph, nodes: Nodes) -> bool:
    """Whether the observations only carry a likelihood or a constraint, so that they have no replicates."""
    name, cells = nodes.law.distribution.name, graph.variables[nodes.origin.name].cells
    values = graph.space.values[cells[graph.space.known[cells] & (cells != NOWHERE)]]
    return name == "dloglik" or (name in TRICKS and bool((values == TRICKS[name]).all()))


def replicated(graph: Graph) -> list[Nodes]:
    return [n for n in graph.stochastic if n.observed and n.in_deviance and not is_trick(graph, n)]


def checked(graph: Graph) -> list[Nodes]:
    """Those to set against their replicates. The values of a censored variable that were seen are no fair sample."""
    censored = {nodes.origin.name for nodes in graph.stochastic if nodes.in_deviance and not nodes.observed}
    return [nodes for nodes in replicated(graph) if nodes.origin.name not in censored]


def replicates(graph: Graph, draws: Draws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The observed cells, and for each draw a new value of each, given its parents as they were observed."""
    replay = Replay(graph, draws)
    copies = _draw_copies(replay, checked(graph))
    if not len(cells := np.flatnonzero(copies != np.arange(len(copies)))):
        raise BugsError("There are no replicates: the observations are censored, or have no distribution to draw from.")
    return cells, replay.evaluate(copies[cells], REPLICATE, rng)


def parents(graph: Graph) -> np.ndarray:
    """A mask of the nodes whose draws give the replicates."""
    return stochastic_parents(graph, checked(graph))


def _draw_copies(replay: Replay, observed: Iterable[Nodes]) -> np.ndarray:
    """For each cell, the one that holds its replicate, or else itself."""
    copies = np.arange(replay.graph.space.size, dtype=CELL)
    for nodes in observed:
        cells = replay.space.allocate(nodes.cells.size).reshape(nodes.cells.shape)
        if replay.draw(nodes, cells):
            copies[nodes.cells] = cells
    return copies


def unobserved(recipe: GraphRecipe, graph: Graph, names: Iterable[str]) -> GraphRecipe:
    """The data with the observations of some variables missing. Their constant elements stay."""
    arrays = dict(recipe.arrays)
    for name in arrays.keys() & set(names):
        variable = graph.variables[name]
        defined = mask_of(graph.space.size, *(o.cells for o in variable.origins if o.stochastic))
        arrays[name] = np.where(defined[variable.cells].reshape(arrays[name].shape), np.nan, arrays[name])
    return replace(recipe, arrays=arrays)


@dataclass(frozen=True)
class Forecast:
    """The fitted model with other data. `moved` has, for each fitted cell, the cell that takes its draws."""

    graph: Graph
    moved: np.ndarray
    drawn: list[Nodes]
    rows: set[str]  # the variables whose elements stand for other rows of data than in the fit

    def evaluate(self, draws: Draws, wanted: np.ndarray, purpose: str, rng: np.random.Generator) -> np.ndarray:
        draws = replace(draws, parts=[(self.moved[cells], values) for cells, values in draws.parts])
        replay = Replay(self.graph, draws, self.needed(wanted))
        return replay.evaluate(_draw_copies(replay, self._observed(wanted))[wanted], purpose, rng)

    def needed(self, wanted: np.ndarray) -> list[Nodes]:
        """The nodes drawn afresh that the wanted cells come from."""
        read = np.concatenate([wanted, *map(cells_read, self._observed(wanted))])
        return _under(self.drawn, Flow([*formulas(self.graph), *self.drawn], self.graph.space.size).upstream(read))

    def _observed(self, wanted: np.ndarray) -> list[Nodes]:
        """An observation that is asked for gets a replicate."""
        return _under(replicated(self.graph), mask_of(self.graph.space.size, wanted))


def _under(plates: Iterable[Nodes], marked: np.ndarray) -> list[Nodes]:
    return [part for nodes in plates for part in select(nodes, marked[nodes.writes()].any(axis=1))]


def forecast(
    recipe: GraphRecipe,
    text: str,
    fitted: Graph,
    stored: np.ndarray,
    data: Any,
    redraw: Sequence[str] | None,
) -> Forecast:
    """How to predict from a fit. `stored` is a mask of the fitted cells that have draws."""
    given = _new_data(recipe, text, data)
    changed = _changed(recipe, given)
    rows, resized = _new_rows(fitted, recipe, given)
    redrawn = rows if redraw is None else {fitted.resolve(name)[0].name for name in redraw}
    blank = (rows | redrawn) - given.keys()
    program = _with_fitted_statistics(parse(Source("model", text)), fitted, changed)
    arrays, graph = unobserved(recipe, fitted, blank).arrays | given, fitted
    if stale := arrays.keys() & resized - given.keys():
        sized = replace(recipe, arrays={n: a for n, a in arrays.items() if n not in stale}).graph(program)
        arrays |= {name: _padded(arrays[name], sized.variables[name].shape) for name in stale}
    if changed or blank & arrays.keys():
        graph = replace(recipe, arrays=arrays).graph(program)

    # A node keeps its posterior if the data informed it. Stored predictions and formulas hold for the old data.
    size = fitted.space.size
    stochastic = mask_of(size, cells_in(nodes for nodes in fitted.stochastic if not nodes.observed))
    forward = mask_of(size, cells_in(assign_roles(fitted, Space(fitted.space)).forward))
    kept = stochastic & (~forward if changed or redrawn else ~forward | stored)
    moved = _same_elements(fitted, graph, skipped=redrawn)
    moved[~kept if changed else stochastic & ~kept] = NOWHERE
    has_posterior = mask_of(graph.space.size, moved[kept])
    unknown = (nodes for nodes in graph.stochastic if not nodes.observed)
    drawn = [part for nodes in unknown for part in select(nodes, ~has_posterior[nodes.writes()].any(axis=1))]
    # A censoring limit tells what was seen of a fitted node, and is no part of its distribution.
    drawn = [replace(n, censoring=(None, None)) if n.in_deviance else n for n in drawn]
    return Forecast(graph, moved, drawn, rows)


def _new_data(recipe: GraphRecipe, text: str, data: Any) -> dict[str, np.ndarray]:
    """The arrays that the model uses, with text coded as it was in the fit."""
    dataset = coded_like(recipe.labels, data)
    program = parse(Source("model", text))
    used = free_names(*program.model, *program.data, *program.declarations)
    if dataset.arrays and used.isdisjoint(dataset.arrays):
        remedy = did_you_mean(next(iter(dataset.arrays)), used)
        raise BugsError(f"The model does not use {join(dataset.arrays, 'or')}.", remedy=remedy)
    for name in used & dataset.labels.keys() - recipe.labels.keys():
        raise BugsError(f"{name} is text in the new data, but was not in the fitted data.")
    if unused := [name for name in dataset.arrays if name not in used and name not in recipe.arrays]:
        warnings.warn(f"The model does not use {join(unused, 'or')}.", BugsWarning, stacklevel=2)
    return {name: values for name, values in dataset.arrays.items() if name in used}


def _new_rows(graph: Graph, recipe: GraphRecipe, given: Mapping[str, np.ndarray]) -> tuple[set[str], set[str]]:
    """The stochastic variables that belong to replaced rows of data, and those whose size changes.

    Rows are the passes of a loop around an observation. They are replaced if new data that the loop's counter
    subscripts do not begin with the fitted values. Rows that are only added, as in a forecast, replace none.
    """
    changed = _changed(recipe, given)
    replaced = {name for name in changed if not _extends(given[name], recipe.arrays.get(name))}
    origins = [origin for variable in graph.variables.values() for origin in variable.origins]

    def inside(loops: Iterable[tree.Loop]) -> set[str]:
        keys = {id(loop) for loop in loops}
        return {o.name for o in origins if o.stochastic and any(id(loop) in keys for loop in o.loops)}

    def has_new_rows(loop: tree.Loop) -> bool:
        uses = (v for v in tree.walk(*loop.body) if isinstance(v, tree.Variable) and v.name in replaced)
        return any(s == tree.Variable(loop.counter, (), loop.span) for v in uses for s in v.subscripts)

    around = (loop for nodes in graph.stochastic if nodes.in_deviance for loop in nodes.origin.loops)
    ranges = (loop for origin in origins for loop in origin.loops if free_names(loop.values) & changed)
    return inside(filter(has_new_rows, around)), inside(ranges)


def _changed(recipe: GraphRecipe, given: Mapping[str, np.ndarray]) -> frozenset[str]:
    return frozenset(n for n, new in given.items() if not np.array_equal(new, recipe.arrays.get(n, ()), equal_nan=True))


def _extends(new: np.ndarray, old: np.ndarray | None) -> bool:
    if old is None or old.ndim != new.ndim:
        return False
    return np.array_equal(new[tuple(map(slice, old.shape))], old, equal_nan=True)


def _padded(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An array cut, or filled out with missing values, to another shape."""
    if values.ndim != len(shape):
        return values
    padded, common = np.full(shape, np.nan), _common(values.shape, shape)
    padded[common] = values[common]
    return padded


def _common(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(min(m, n)) for m, n in zip(a, b, strict=True))


def _same_elements(old: Graph, new: Graph, skipped: set[str]) -> np.ndarray:
    """For each cell of one graph, the cell with the same name in another."""
    moved = np.zeros(old.space.size, np.int32)
    for name in old.variables.keys() & new.variables.keys() - skipped:
        a, b = old.variables[name].cells, new.variables[name].cells
        if a.ndim == b.ndim:
            moved[a[_common(a.shape, b.shape)]] = b[_common(a.shape, b.shape)]
    moved[NOWHERE] = NOWHERE
    return moved


def _with_fitted_statistics(program: tree.Program, fitted: Graph, changed: frozenset[str]) -> tree.Program:
    """The model with each mean and sd of changed data held at its fitted value, on which the parameters rest."""
    ev = Evaluator(fitted.space.fork(), fitted.variables, {}, fitted.dialect)

    def held(node: Any) -> Any:
        if not (isinstance(node, tree.Call) and node.name in _STATISTICS and free_names(node) & changed):
            return None
        if free_names(node) <= fitted.variables.keys() - counters:
            value = ev.evaluate(node, Scope()).constant
            return None if value is None else tree.Number(value.item(), node.span)
        problem = Problem(
            f"{show(node)} is computed from the new data, and may differ from its value in the fit.",
            node.span,
            remedy="If it centres or scales a covariate, give the fitted value as data.",
        )
        warnings.warn(str(problem), BugsWarning, stacklevel=2)
        return None

    counters = {n.counter for n in tree.walk(*program.model, *program.data) if isinstance(n, tree.Loop)}
    return replace(program, model=_rewritten(program.model, held), data=_rewritten(program.data, held))


def _rewritten(node: Any, rule: Callable[[Any], Any]) -> Any:
    if isinstance(node, tuple):
        return tuple(_rewritten(part, rule) for part in node)
    if not isinstance(node, tree.Node) or not is_dataclass(node):
        return node
    return rule(node) or replace(node, **{f.name: _rewritten(getattr(node, f.name), rule) for f in fields(node)})
