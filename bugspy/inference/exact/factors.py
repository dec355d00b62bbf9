"""A graph as factors over its finite nodes, whether or not there is evidence below them."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.expr import CELL, NO_CELLS, Expr, load, take
from bugspy.algebra.flow import Flow
from bugspy.algebra.interval import BOOLEAN, REAL, Interval
from bugspy.algebra.plates import flatten
from bugspy.algebra.tensor import Tensor
from bugspy.graph import Graph
from bugspy.graph.graph import Nodes
from bugspy.inference.exact.limits import MOST_STATES
from bugspy.library import Condition, intersect
from bugspy.plan.elimination.scopes import Variables
from bugspy.plan.evidence import Roles, adopted
from bugspy.plan.factor import ONE, Factor, select
from bugspy.plan.inline import Definitions
from bugspy.plan.problem import Problem
from bugspy.plan.slicing import mask_of
from bugspy.plan.space import Space

_MOST_SINGLE_LIMITS = 500  # of a plate, that are bounded one by one


@dataclass(frozen=True, eq=False)
class Factored:
    """`slots` are the unobserved nodes that are not finite. Their values come with the evidence, or not at all.

    So the factor of a node at or below a slot counts only while the node's switch holds 1.
    """

    problem: Problem
    variables: Variables
    lows: np.ndarray  # of each cell of the graph; infinite unless it is a finite node
    highs: np.ndarray
    slots: np.ndarray
    switched: np.ndarray  # nodes, each by its first cell
    switches: np.ndarray
    # Cells that stand for the log density of a statement's nodes where their parameters are invalid.
    penalties: dict[int, Nodes]


def factorise(graph: Graph, flow: Flow, kept: np.ndarray, replaced: np.ndarray) -> Factored:
    """The nodes under the mask `kept`. Those in the cells `replaced` get their prior elsewhere."""
    space = Space(graph.space)
    for cells in graph.inputs.values():
        space.fix(cells, graph.space.values[cells])
    stochastic = [adopted(p, space) for n in graph.stochastic for p in select(n, kept[n.writes()[:, 0]])]
    definitions, lows, highs = _ranges(graph, space, stochastic)
    unknown = np.concatenate([NO_CELLS, *(nodes.cells.ravel() for nodes in stochastic)])
    unknown = unknown[~space.known[unknown]]
    finite = highs[unknown] - lows[unknown] < MOST_STATES
    cells, slots = unknown[finite], unknown[~finite]
    variables = Variables(cells, lows[cells], np.maximum(highs[cells] - lows[cells], 0).astype(int) + 1)

    doubtful = flow.downstream(slots) if len(slots) else mask_of(flow.size)
    switched = np.concatenate([NO_CELLS, *(n.writes()[:, 0] for n in stochastic)])
    switched = switched[doubtful[switched]]
    switch = np.zeros(flow.size, CELL)
    switch[switched] = space.allocate(len(switched))
    definitions.declare(switch[switched], BOOLEAN)
    own, factors, penalties = ~mask_of(flow.size, replaced), [], {}
    for nodes in (part for whole in stochastic for part in select(whole, own[whole.writes()[:, 0]])):
        penalty = int(space.allocate(1)[0])
        penalties[penalty] = nodes
        for state in (False, True):
            for part in select(nodes, doubtful[nodes.writes()[:, 0]] == state):
                density = _log_density(part, space, load(penalty))
                on = load(switch[part.writes()[:, 0]], BOOLEAN) if state else ONE
                factors.append(Factor(part.size, ops.where(on, density, 0.0)))
    definitions.add(space.drain())
    factors = [part for factor in factors for part in definitions.inline(factor)]
    problem = Problem(graph, space, Roles(stochastic, [], [], [], []), definitions, [], factors, [], {})
    return Factored(problem, variables, lows, highs, slots, switched, switch[switched], penalties)


def _log_density(nodes: Nodes, space: Space, penalty: Expr) -> Expr:
    def every(tests: list[Tensor]) -> Expr:
        return functools.reduce(operator.and_, (test.broadcast(nodes.size).flat() for test in tests), ONE)

    def holding(conditions: list[Condition]) -> list[Tensor]:
        return [condition.holds for condition in conditions]

    law, value, (lower, upper) = nodes.law, space.read(nodes.cells), nodes.censoring
    inside = [a <= b for a, b in ((lower, value), (value, upper)) if a is not None and b is not None]
    inside = [test.reshape(test.shape[0], -1).reduce("and") for test in inside]
    possible = every([*holding(law.value_conditions(value)), *inside])
    density = ops.where(possible, law.log_density(value).broadcast(nodes.size).flat(), -np.inf)
    return ops.where(every(holding(law.parameter_conditions())), density, penalty)


def _ranges(graph: Graph, space: Space, stochastic: list[Nodes]) -> tuple[Definitions, np.ndarray, np.ndarray]:
    """The deterministic nodes, and the least and greatest value of each discrete node."""
    ends = np.repeat([[-np.inf], [np.inf]], graph.space.size, axis=1)
    definitions, pending = Definitions(space), []

    def declare(cells: np.ndarray) -> None:
        low, high = ends[:, cells]
        if (finite := high - low < MOST_STATES).any():
            least = float(low[finite].min())
            definitions.declare(cells[finite], Interval(least, max(least, float(high[finite].max())), True))

    for nodes in stochastic:
        cells = nodes.cells.ravel()
        definitions.declare(cells, REAL)
        limits = intersect(nodes.law.support(), nodes.censoring) if nodes.law.distribution.discrete else ()
        for side, limit in enumerate(limits):
            if limit is not None:
                padded = limit.reshape(*limit.shape, *(1,) * (nodes.cells.ndim - len(limit.shape)))
                end = padded.broadcast(*nodes.cells.shape).flat()
                if end.op == "const":
                    ends[side, cells] = (np.ceil, np.floor)[side](end.data)
                elif not nodes.observed:
                    pending.append((side, cells, end))
        declare(cells)
    definitions.add([*flatten(graph.deterministic), *space.drain()])

    # A limit may be another node, as in x[t] ~ dbin(p, x[t - 1]), so each one found may settle others.
    pending = [
        part
        for side, cells, end in pending
        for part in (
            [(side, cells[k : k + 1], take(end, np.array([k]))) for k in range(len(cells))]
            if end.shape and len(cells) <= _MOST_SINGLE_LIMITS
            else [(side, cells, end)]
        )
    ]
    while pending:
        left = []
        for side, cells, end in pending:
            # The second pass gives the loads of substituted formulas their latest bounds.
            bound = definitions.resolve(definitions.resolve([end]))[0].bounds[side]
            if abs(bound) < 2**53:
                ends[side, cells] = (np.ceil, np.floor)[side](bound)
                declare(cells)
            else:
                left.append((side, cells, end))
        pending = left if len(left) < len(pending) else []
    return definitions, ends[0], ends[1]
