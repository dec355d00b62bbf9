"""`optimize`: the posterior mode or the maximum-likelihood estimate, on the scale that the user wrote."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bugspy.answers.estimate import Estimate, NodeValues, Optimum, Restart
from bugspy.data import gather_inits
from bugspy.errors import BugsError, BugsWarning, whole_number
from bugspy.graph import Graph
from bugspy.graph.names import count_of, join
from bugspy.inference.estimation.climb import MOST_DENSE, Climb
from bugspy.inference.estimation.density import formulate, log_prior
from bugspy.inference.estimation.objective import Objective
from bugspy.inference.estimation.restarts import climbs, collapses
from bugspy.inference.estimation.uncertainty import Nodes, Uncertainty, assess
from bugspy.inference.exact.limits import named
from bugspy.model import as_model

MOST_RESTARTS = 1000
_METHODS = {"mode": "mode", "map": "mode", "likelihood": "likelihood", "ml": "likelihood", "mle": "likelihood"}
_SAME_HEIGHT = 1e-4


def optimize(
    model: Any,
    data: Any = None,
    inits: Any = None,
    *,
    method: str = "mode",
    restarts: int = 10,
    seed: int = 0,
    cases: int | None = None,
    **reading: Any,
) -> Estimate:
    """Maximise over the continuous unknowns, with the discrete ones summed out.

    `method` is "mode" for the posterior mode, or "likelihood", which keeps only the support of each prior.
    `restarts` counts the starts, of which the first are the `inits`. `cases` is the n of BIC. A result that
    should not be trusted raises a `BugsWarning`. `Model` takes the other options.
    """
    if (chosen := _METHODS.get(str(method).lower())) is None:
        raise BugsError(f'method must be "mode" or "likelihood", not {method!r}.')
    restarts, seed = whole_number("restarts", restarts, 1, MOST_RESTARTS), whole_number("seed", seed, 0, 2**64)
    cases = None if cases is None else whole_number("cases", cases, 1)
    model = as_model(model, data, **reading)
    graph = model.graph
    starts = _initial_values(model.document.inits if inits is None else inits, restarts)
    objective = Objective(formulate(graph, priors=chosen == "mode"))
    with threadpool_limits(1), np.errstate(all="ignore"):
        runs = climbs(graph, objective, starts, np.random.default_rng(seed))
        further = collapses(objective, _best(runs))
        best, nodes = _best(runs + further), Nodes(objective)
        found = assess(nodes, best)
        reached = {run: nodes.at(run.position) for run in runs + further} | {best: found.values}
        objective.leave(best.position)
        prior = log_prior(graph, objective.nodes, objective.memory) if chosen == "mode" else 0.0

    def by_name(values: np.ndarray) -> NodeValues:
        return NodeValues(graph, nodes.cells, values, graph.space.values)

    runaway = np.unique(np.concatenate([objective.coordinates.nodes[run.unbounded] for run in runs + further]))
    groups = _by_height([run for run in runs + further if run.converged])
    rivals = [reached[run] for run in groups[0]] if groups and best in groups[0] else []
    result = Estimate(
        model=model,
        method=chosen,
        estimates=by_name(found.values),
        se=NodeValues(graph, nodes.cells, found.errors, 0.0),
        objective=best.value,
        log_likelihood=best.value - prior,
        path=np.array(best.path),
        em_steps=best.em_steps if objective.hidden else 0,
        parameters=objective.coordinates.parameters,
        cases=cases or _count_cases(graph),
        converged=best.converged,
        optima=[Optimum(g[0].value, sum(run in runs for run in g), by_name(reached[g[0]])) for g in groups],
        restarts=[Restart(np.array(run.path), run.converged, by_name(reached[run])) for run in runs],
        remarks=_remarks(graph, nodes.cells, found),
        unbounded=tuple(map(graph.name_of, runaway)),
        warnings=tuple(_warnings(nodes, found, best, runaway, best in further)),
        notes=tuple(_notes(nodes, found, best, rivals)),
        seed=seed,
        _parameters=objective.nodes,
    )
    for text in result.warnings:
        warnings.warn(text, BugsWarning, stacklevel=2)
    return result


def _initial_values(inits: Any, restarts: int) -> list[dict[str, np.ndarray]]:
    """Each distinct set that is given, and then empty ones."""
    distinct: dict[bytes, dict[str, np.ndarray]] = {}
    for own in gather_inits(inits, restarts):
        if own.arrays:
            distinct.setdefault(b"".join(n.encode() + a.tobytes() for n, a in own.arrays.items()), own.arrays)
    return [*distinct.values(), *[{}] * (restarts - len(distinct))]


def _best(runs: list[Climb]) -> Climb:
    """The highest. If the objective is unbounded, that means little, and the highest true peak comes first."""
    if any(len(run.unbounded) for run in runs):
        return max(runs, key=lambda run: (run.converged, len(run.unbounded) > 0, run.value))
    return max(runs, key=lambda run: run.value)


def _by_height(runs: list[Climb]) -> list[list[Climb]]:
    groups: list[list[Climb]] = []
    for run in sorted(runs, key=lambda run: -run.value):
        if not groups or groups[-1][0].value - run.value > _SAME_HEIGHT:
            groups.append([])
        groups[-1].append(run)
    return groups


def _count_cases(graph: Graph) -> int:
    """The most observations of any one variable. A multinomial count is as many observations as its total."""
    counts: dict[str, float] = {}
    for nodes in graph.stochastic:
        if nodes.in_deviance and (nodes.observed or nodes.censored):
            is_table = nodes.observed and nodes.law.distribution.discrete and nodes.cells.ndim > 1
            own = graph.space.values[nodes.cells].sum() if is_table else nodes.size
            counts[nodes.origin.name] = counts.get(nodes.origin.name, 0) + own
    return int(max([1, *counts.values()]))


def _remarks(graph: Graph, cells: np.ndarray, found: Uncertainty) -> dict[str, str]:
    kinds = {
        "on a boundary": found.boundary,
        "not identified": found.unidentified,
        "no finite estimate": found.infinite,
    }
    return {
        variable.element(k): remark
        for remark, mask in kinds.items()
        if mask.any()
        for variable in graph.variables.values()
        for k in variable.positions(cells[mask])
    }


def _parameters(nodes: Nodes, mask: np.ndarray) -> str:
    """The names of the parameters under a mask of the nodes, or nothing."""
    cells = np.intersect1d(nodes.cells[mask], nodes.objective.nodes)
    return named(nodes.objective.density.problem.graph, cells) if len(cells) else ""


def _warnings(nodes: Nodes, found: Uncertainty, best: Climb, runaway: np.ndarray, remote: bool) -> Iterator[str]:
    if len(runaway):
        yield (
            f"UNBOUNDED: the objective grows without limit as {_parameters(nodes, np.isin(nodes.cells, runaway))} "
            f"{'goes' if len(runaway) == 1 else 'go'} to an end of the range, so it has no maximum. "
            + (
                "The values are only where the search stopped. "
                if not best.converged
                else "The values are the best local maximum. "
            )
            + "Sample the posterior with fit (bugspy run), or use priors that vanish there."
        )
    if remote and best.converged:
        yield (
            "DEGENERATE: the highest peak was reached by no start, only by pushing a scale of the random effects "
            "to an extreme. The other optima may be more plausible; the posterior itself needs fit (bugspy run)."
        )
    if not best.converged and not len(best.unbounded):
        yield "NOT CONVERGED: the objective was still rising. Give initial values, or rescale the data."
    if names := _parameters(nodes, found.unidentified):
        yield (
            f"NOT IDENTIFIED: other values of {names} fit equally well. The objective is flat in "
            f"{count_of(found.flat_directions, 'direction')}, which AIC and BIC still count. Nodes with a standard "
            "error do not change that way."
        )
    if names := _parameters(nodes, found.infinite):
        yield f"NO FINITE ESTIMATE: the objective keeps rising towards infinite values of {names}."


def _notes(nodes: Nodes, found: Uncertainty, best: Climb, rivals: list[np.ndarray]) -> Iterator[str]:
    objective = nodes.objective
    graph, density = objective.density.problem.graph, objective.density
    if len(density.summed):
        steps = f", in {count_of(best.em_steps, 'EM step')} and then gradient steps" * bool(objective.hidden)
        hidden = (name for name, variable in graph.variables.items() if len(variable.positions(density.summed)))
        yield f"Summed over the unobserved values of {join(hidden)}{steps}."
    if names := _parameters(nodes, found.boundary):
        yield f"On a boundary: {names}. The other standard errors treat that as known."
    if rivals and (names := _parameters(nodes, np.ptp(rivals, axis=0) > 0.1 * found.errors + 1e-9)):
        yield f"Equally high optima differ in {names}, as when classes swap their labels."
    if len(density.effects):
        yield (
            f"The mode is joint with {named(graph, density.effects)}, whose prior is itself unknown. Such a mode can "
            "lie far from the bulk of the posterior, and AIC and BIC count each of these as a parameter."
        )
    if not found.smooth:
        yield "There are no standard errors, because the maximum is at a kink or a wall of the objective."
    if objective.size > MOST_DENSE:
        yield f"Standard errors and checks of identification stop at {MOST_DENSE:,} parameters."
