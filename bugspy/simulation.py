"""`simulate`: a data set drawn from a model, from its priors or from fixed parameters."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.analysis.forward import is_trick, unobserved
from bugspy.analysis.replay import Draws, NotStored, Replay, cells_in, elements_of, list_cells
from bugspy.data import gather
from bugspy.data.coding import look_up
from bugspy.errors import BugsError, whole_number
from bugspy.graph import Graph
from bugspy.graph.blanket import Dependencies
from bugspy.library import DISTRIBUTIONS
from bugspy.model import Model, as_model
from bugspy.plan.slicing import mask_of
from bugspy.results.labels import references
from bugspy.syntax import tree

_FIX = "Give the parameters fixed values (parameters=, or --fix NAME=VALUE)."


class Simulation(dict[str, np.ndarray]):
    """Data that `fit` takes. `simulated` names what was drawn, and `truth` holds the unknowns behind it."""

    simulated: tuple[str, ...]
    truth: dict[str, np.ndarray]


def simulate(
    model: Any,
    data: Any = None,
    parameters: Any = None,
    *,
    nodes: str | Iterable[str] | None = None,
    seed: int | None = None,
    **options: Any,
) -> Simulation:
    """The data with new values of the outcomes, or of the variables in `nodes`.

    `parameters`, in any form that data take, fixes some unknowns, and the others are drawn from their priors.
    See `Model` for the other options.
    """
    built = as_model(model, data, seed, for_sampling=None if isinstance(model, Model) else False, **options)
    original, rng = built.graph, np.random.default_rng(None if seed is None else whole_number("seed", seed, 0, 2**64))
    names = _outcomes(original) if nodes is None else _named(original, nodes)
    fixed = gather(parameters, array_order=options.get("array_order")).arrays
    _check(built, names, fixed)
    recipe = unobserved(built.recipe, original, names)
    graph = replace(recipe, arrays=recipe.arrays | fixed).graph(built.document.program)
    values = _draw(graph, names, rng)

    result = Simulation(built.recipe.arrays)
    for name in names:
        variable, old = graph.variables[name], built.recipe.arrays.get(name)
        defined = mask_of(len(values), *(origin.cells for origin in variable.origins if origin.stochastic))
        new = np.where(defined[variable.cells], values[variable.cells], np.nan)
        keeps_gaps = old is not None and _has_observations(original, name) and name not in _censored(original)
        if old is not None:
            new = np.where(defined[variable.cells] & ~(np.isnan(old) & keeps_gaps), new, old)
        result[name] = new
    _censor(original, built.recipe.arrays, result)
    try:
        replace(recipe, arrays=dict(result)).graph(built.document.program)
    except BugsError as error:
        details = [problem.message for problem in error.problems]
        raise BugsError("The model cannot read back the data that were drawn.", details=details, remedy=_FIX) from None
    # Text keeps its labels if it would be read back in the same order.
    for name in built.dataset.guessed & result.keys() - set(names):
        result[name] = look_up(result[name], built.dataset.labels[name], None)
    unknown = elements_of(graph, ~graph.given()) | elements_of(original, ~original.given())
    result.simulated = tuple(names)
    result.truth = {n: values[v.cells] for n, v in graph.variables.items() if n in fixed or n in unknown}
    return result


def _named(graph: Graph, nodes: str | Iterable[str]) -> list[str]:
    names = list(references(nodes))
    for name in names:
        variable = graph.resolve(name)[0]
        if variable.name != name or not variable.stochastic:
            raise BugsError(f"{name} cannot be simulated.", remedy="Name whole variables on the left of ~.")
    return names


def _has_observations(graph: Graph, name: str) -> bool:
    given = graph.given()
    return any(given[origin.cells].any() for origin in graph.variables[name].origins if origin.stochastic)


def _outcomes(graph: Graph) -> list[str]:
    """The stochastic variables with no observed variable below them: the observed ones, if there are any."""
    dependencies = Dependencies(graph)
    cells = {
        name: dependencies.mask(*(origin.cells for origin in variable.origins if origin.stochastic))
        for name, variable in graph.variables.items()
        if variable.stochastic
    }
    parents = {n: elements_of(graph, dependencies.parents(own)).keys() - {n} for n, own in cells.items()}
    above = {name: set(own) for name, own in parents.items()}
    for middle in above:
        for ancestors in above.values():
            ancestors |= above[middle] if middle in ancestors else set()
    observed = [name for name in cells if _has_observations(graph, name)]
    # A parameter that is set in the data is observed too, but an outcome has parents.
    candidates = observed if any(parents[name] for name in observed) else list(cells)
    last = [n for n in candidates if not any(n in above[other] for other in candidates if other != n)]
    constraints = [name for name in last if any(entry and entry.observable for entry in _entries(graph, name))]
    seen = observed if candidates is observed else _censored(graph)
    return [n for n in cells if n in last or (n in seen and any(n in parents[c] for c in constraints))]


def _entries(graph: Graph, name: str) -> list[Any]:
    statements = (origin.statement for origin in graph.variables[name].origins)
    return [DISTRIBUTIONS.get(s.distribution.name) for s in statements if isinstance(s, tree.Stochastic)]


def _check(model: Model, names: list[str], fixed: dict[str, np.ndarray]) -> None:
    graph = model.graph
    if not names:
        raise BugsError("The model has no stochastic node to simulate.")
    for name in fixed:
        if not graph.resolve(name)[0].stochastic or name in names:
            kind = "is the outcome to simulate" if name in names else "does not stand on the left of ~"
            raise BugsError(f"{name} cannot be fixed, because it {kind}.")
    for name in names:
        if graph.variables[name].is_data and name not in model.recipe.arrays:
            raise BugsError(f"{name} cannot be simulated, because the data block computes it.")
    for nodes in graph.stochastic:
        if nodes.observed and nodes.origin.name in names and nodes.size > 1 and is_trick(graph, nodes):
            raise BugsError(
                f"{nodes.origin.name} has one value throughout, as in the zeros or ones trick, which gives a "
                "likelihood but no way to draw data.",
                nodes.origin.span,
                remedy=f"If it is an ordinary outcome, leave {nodes.origin.name} out of the data.",
            )


def _draw(graph: Graph, names: list[str], rng: np.random.Generator) -> np.ndarray:
    """The value of every cell, with NaN for what cannot be drawn and is not needed."""
    drawn = [nodes for nodes in graph.stochastic if not nodes.observed]
    outcomes = cells_in(o for name in names for o in graph.variables[name].origins if o.stochastic)
    replay = Replay(graph, Draws(1, 1), drawn)
    try:
        replay.plates(outcomes, "")
    except NotStored as absent:
        message = f"There is no way to draw {list_cells(graph, absent.cells)} from the prior."
        raise BugsError(message, remedy=_FIX) from None
    wanted = np.flatnonzero(mask_of(graph.space.size, cells_in(graph.variables.values())) & replay.available())
    values = np.where(graph.space.known, graph.space.values, np.nan)
    values[wanted] = replay.evaluate(wanted, "", rng)[0, 0]
    values[NOWHERE] = np.nan
    if len(bad := outcomes[~np.isfinite(values[outcomes])]):
        raise BugsError(
            f"The draw of {list_cells(graph, mask_of(len(values), bad))} is infinite or has invalid parameters, "
            f"as happens when priors are vague.",
            remedy=_FIX,
        )
    return values


def _censored(graph: Graph) -> dict[str, str]:
    """The indicator of each variable that `dinterval` censors element by element."""
    found = {}
    for origin in (origin for variable in graph.variables.values() for origin in variable.origins):
        statement = origin.statement
        if isinstance(statement, tree.Stochastic) and statement.distribution.name == "dinterval":
            subject, limits = statement.distribution.arguments
            if not isinstance(subject, tree.Variable) or subject.subscripts != statement.target.subscripts:
                continue
            # With several limits and no data, the variable is a latent score, of which only the class is seen.
            if graph.variables[subject.name].is_data or _is_scalar(graph, limits):
                found[subject.name] = origin.name
    return found


def _is_scalar(graph: Graph, node: tree.Expression) -> bool:
    if not isinstance(node, tree.Variable) or node.name not in graph.variables:
        return True
    if not node.subscripts:
        return graph.variables[node.name].cells.size == 1
    return not any(subscript is None or isinstance(subscript, tree.Range) for subscript in node.subscripts)


def _censor(graph: Graph, old: dict[str, np.ndarray], new: Simulation) -> None:
    """Hide each value that falls in an interval where the given data show none, or else above the first limit."""
    for name, indicator in _censored(graph).items():
        if name in new and indicator in new and new[name].shape == new[indicator].shape:
            seen = old[indicator][~np.isnan(old[name])] if old.keys() >= {name, indicator} else [0]
            new[name] = np.where(np.isin(new[indicator], seen), new[name], np.nan)
