"""The function to maximise: continuous parameters, the factors that count, and the hidden nodes among them."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from bugspy.algebra.expr import NO_CELLS, load
from bugspy.algebra.flow import Flow, schedule
from bugspy.algebra.interval import BIG, Interval
from bugspy.algebra.plates import flatten, run
from bugspy.algebra.tensor import Tensor
from bugspy.errors import BugsError
from bugspy.graph import Graph
from bugspy.graph.graph import Nodes
from bugspy.inference.estimation.effects import dependent, refuse_effects, unknown_cells
from bugspy.inference.exact import limits
from bugspy.library import Distribution, Law
from bugspy.plan.elimination.circuit import Circuit
from bugspy.plan.elimination.scopes import Scopes, Variables
from bugspy.plan.elimination.series import sum_series
from bugspy.plan.elimination.tabulate import Tables
from bugspy.plan.evidence import Roles, adopted, assign_roles
from bugspy.plan.factor import Factor, reading, select
from bugspy.plan.problem import Problem, cells_of, lower
from bugspy.plan.slicing import mask_of, needed
from bugspy.plan.space import Space

_LARGEST_COUNT = 1e9  # past this, a climb would find peaks in the rounding of the density


@dataclass(frozen=True, eq=False)
class Hidden:
    """Finite nodes, summed out by a circuit whose log inputs are `sums @ potentials`."""

    circuit: Circuit
    sums: scipy.sparse.csr_array
    potentials: np.ndarray  # cells of log densities, each of one node in one state of its parents
    weights: np.ndarray  # cells for the expected number of times that each potential counts


@dataclass(frozen=True, eq=False)
class Density:
    """`problem` has the parameters as its latents, and as its factors the expected complete-data log density."""

    problem: Problem
    nodes: list[Nodes]  # all that count, as written
    observed: list[Factor]  # those of its factors that hold no finite hidden node
    hidden: Hidden | None
    summed: np.ndarray  # the cells of all hidden nodes
    effects: np.ndarray  # the parameters whose prior has a continuous unknown in it
    hyperparameters: np.ndarray  # those unknowns


class _Flat(Law):
    """A prior that only confines its nodes to its support."""

    def log_density(self, y: Tensor) -> Tensor:
        return y.space.constant(np.zeros(y.shape[0]))


def formulate(graph: Graph, *, priors: bool) -> Density:
    """The joint density with the discrete unknowns summed out, or without `priors`, the likelihood."""
    limits.refuse_cuts(graph, "maximised")
    flow = Flow(flatten(graph.deterministic), graph.space.size)
    roles = assign_roles(graph, Space(graph.space))
    idle = _idle_parameters(graph, roles, flow) if priors else []
    sampled = [*roles.sampled, *idle]
    continuous = [n for n in sampled if not n.observed and not n.law.distribution.discrete]
    if not continuous:
        raise BugsError(
            "There is nothing to estimate: no continuous unknown has any data below it.",
            remedy="Check that the data are given. If all unknowns are discrete, use query (bugspy query).",
        )
    cells = unknown_cells(graph, continuous)
    effects = dependent(continuous, flow.downstream(cells))
    read = [read.cells.ravel() for nodes in effects for read in nodes.reads()]
    hyperparameters = cells[flow.upstream(np.concatenate([NO_CELLS, *read]))[cells]]
    if not priors:
        refuse_effects(graph, flow, sampled, continuous)
        graph = replace(graph, stochastic=_without_priors(graph, mask_of(graph.space.size, cells)))
    problem = lower(_anchored(graph, idle))
    summed = cells_of(latent for latent in problem.latents if latent.discrete)
    problem, observed, hidden = _sum_finite(_sum_counts(problem))
    effect_cells = np.concatenate([NO_CELLS, *(nodes.cells.ravel() for nodes in effects)])
    return Density(problem, [*sampled, *roles.integrated], observed, hidden, summed, effect_cells, hyperparameters)


def _idle_parameters(graph: Graph, roles: Roles, flow: Flow) -> list[Nodes]:
    """Parameters with no data below them, whose mode is their prior's: those of an empty group, say.

    A whole variable without data is a prediction or a leftover, and counts only if there is nothing else.
    """

    def continuous(plates: list[Nodes]) -> list[Nodes]:
        return [nodes for nodes in plates if not nodes.observed and not nodes.law.distribution.discrete]

    names = {nodes.origin and nodes.origin.name for nodes in continuous(roles.sampled)}
    unknown = mask_of(graph.space.size, *(nodes.cells for nodes in graph.stochastic)) & ~graph.given()
    random = flow.downstream(np.flatnonzero(unknown))
    chosen = (n for n in continuous(roles.forward) if not names or n.origin.name in names)
    return [part for nodes in chosen for part in select(nodes, ~reading(nodes, random))]


def _anchored(graph: Graph, idle: list[Nodes]) -> Graph:
    """The graph with an observation of no weight below some nodes, which keeps their densities in the problem."""
    if not idle:
        return graph
    space, cells = graph.space.fork(), np.concatenate([nodes.cells.ravel() for nodes in idle])
    law = Law(Distribution("danchor(x)", "", log_density=lambda y, x: 0.0), (space.read(cells),))
    anchors = Nodes(law, space.allocate(len(cells)), observed=True, hidden=True)
    space.fix(anchors.cells, 0.0)
    return replace(graph, space=space, stochastic=[*graph.stochastic, anchors])


def _without_priors(graph: Graph, parameters: np.ndarray) -> list[Nodes]:
    found = []
    for nodes in graph.stochastic:
        chosen, law = parameters[nodes.writes()].any(axis=1), nodes.law
        flat = replace(nodes, law=_Flat(law.distribution, law.parameters, law.truncation))
        found += [*select(flat, chosen), *select(nodes, ~chosen)]
    return found


def _sum_counts(problem: Problem) -> Problem:
    """Counts without an upper bound are summed as series, inside the factors."""
    for latent in problem.latents:
        if latent.discrete and (series := sum_series(problem, latent, _LARGEST_COUNT)):
            others = [other for other in problem.latents if other is not latent]
            problem = replace(problem, latents=others, factors=series.factors)
    return problem


def _sum_finite(problem: Problem) -> tuple[Problem, list[Factor], Hidden | None]:
    graph, space, definitions = problem.graph, problem.space, problem.definitions
    discrete = [latent for latent in problem.latents if latent.discrete]
    if not discrete:
        return problem, problem.factors, None
    variables = Variables.of(discrete, limits.MOST_STATES, definitions)
    if len(left := np.setdiff1d(cells_of(discrete), variables.cells)):
        raise BugsError(
            f"EM cannot sum over {limits.named(graph, left)}: it takes scalar nodes with at most "
            f"{limits.MOST_STATES:,} values, and independent counts.",
            next(x.nodes.origin.span for x in discrete if np.isin(x.cells, left).any()),
            remedy="Bound a count with T(,). " + limits.SAMPLE_INSTEAD,
        )
    scopes = Scopes(problem, variables)
    parameters = [latent for latent in problem.latents if not latent.discrete]
    for latent in parameters:
        ends = [limit for limit in latent.limits if limit is not None]
        if any(read.any(scopes.varying).any() for end in ends for read in end.reads(end.shape[0])):
            raise BugsError(
                f"The limits of {limits.named(graph, latent.cells)} depend on hidden discrete nodes, so EM fails.",
                latent.nodes.origin.span,
                remedy=limits.SAMPLE_INSTEAD,
            )
    limits.check_tables(scopes)
    tables = Tables(scopes)
    if not tables.feasible:
        raise BugsError(
            f"The data are impossible: no values of {limits.named(graph, variables.cells)} agree with them."
        )
    observed = [*scopes.others, *tables.fixed_factors()]
    circuit = limits.junction_tree(graph, variables.cells, tables.network, tables.inputs).circuit
    count = tables.sums.shape[1]
    hidden = Hidden(circuit, tables.sums, space.allocate(count), space.allocate(count))
    expected, plates = [], []
    for plate in np.unique(tables.potentials.plate):
        which = np.flatnonzero(tables.potentials.plate == plate)
        formula = tables.potentials.formula(which)
        space.assign(hidden.potentials[which], formula)
        plates += space.drain()
        expected.append(Factor(len(which), load(hidden.weights[which], Interval(0, BIG)) * formula))
    definitions.add(plates)
    return replace(problem, latents=parameters, factors=[*observed, *expected]), observed, hidden


def log_prior(graph: Graph, parameters: np.ndarray, memory: np.ndarray) -> float:
    """The parameters' own part of the density. NaN if their priors depend on hidden nodes."""
    space, own, total = Space(graph.space), mask_of(graph.space.size, parameters), []
    for whole in graph.stochastic:
        for nodes in select(whole, own[whole.writes()].any(axis=1)):
            density = adopted(nodes, space).law.log_density(space.read(nodes.cells))
            total.append(space.store(density.broadcast(nodes.size).flat(), nodes.size))
    cells, values = np.concatenate(total), np.where(space.known, space.values, np.nan)
    for known in (parameters, *graph.inputs.values()):
        values[known] = memory[known]
    plates = needed([*graph.deterministic, *space.drain()], mask_of(space.size, cells))
    run(schedule(plates, space.size), values)
    return float(values[cells].sum())
