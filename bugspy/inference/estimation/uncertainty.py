"""Standard errors by the delta method, and the nodes that the data do not pin down."""

from dataclasses import dataclass

import numpy as np

from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import run
from bugspy.inference.estimation.climb import MOST_DENSE, Climb, movable, on_boundary, principal_axes
from bugspy.inference.estimation.objective import Objective
from bugspy.plan.slicing import mark_dependents, mask_of

_PROBE = 0.02  # standard errors: so near the peak, a regular objective is quadratic
_SHARE = 1e-3  # of a node's sensitivity that may lie along flat directions by rounding alone


class Nodes:
    """The parameters, and the deterministic nodes that follow from them alone."""

    def __init__(self, objective: Objective) -> None:
        self.objective, problem = objective, objective.density.problem
        graph = problem.graph
        own = mask_of(graph.space.size, objective.nodes)
        others = mask_of(graph.space.size, *(nodes.cells for nodes in graph.stochastic)) & ~own & ~graph.given()
        named = mask_of(graph.space.size, *(variable.cells for variable in graph.variables.values()))
        random = mark_dependents(graph.deterministic, others)
        self.cells = np.flatnonzero(mark_dependents(graph.deterministic, own) & ~random & named)
        self._statements = schedule(problem.definitions.needed([], self.cells), problem.space.size)

    def at(self, position: np.ndarray) -> np.ndarray:
        self.objective.leave(position)
        run(self._statements, self.objective.memory)
        return self.objective.memory[self.cells]


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """For each of the `Nodes`: its estimate, its standard error, and masks of why it may have none."""

    values: np.ndarray
    errors: np.ndarray
    boundary: np.ndarray
    unidentified: np.ndarray
    infinite: np.ndarray
    flat_directions: int = 0
    smooth: bool = True


def assess(nodes: Nodes, best: Climb) -> Uncertainty:
    objective, position = nodes.objective, best.position
    values, nothing = nodes.at(position), np.zeros(len(nodes.cells), bool)
    if not best.converged or objective.size > MOST_DENSE:
        return Uncertainty(values, np.full(len(values), np.nan), nothing, nothing, nothing)
    edge = on_boundary(objective, position, best.value)
    for k in np.flatnonzero(edge).tolist():  # one that matters nowhere is not on a boundary, but unidentified
        inside = np.where(np.arange(objective.size) == k, 0.0, position)
        edge[k] = objective(inside)[0] < best.value - 1e-6
        position = position if edge[k] else inside
    values, boundary, infinite = _at_ends(nodes, position, edge)

    free = np.flatnonzero(movable(objective, position) & ~edge)
    curvatures, axes = principal_axes(objective, position, free)
    variance, along_flat, total = np.zeros((3, len(values)))
    flat, smooth = np.zeros(len(free), bool), True
    for k, curvature in enumerate(curvatures):
        direction = np.zeros(objective.size)
        direction[free] = axes[:, k]
        short = min(1e-3, 1e-5 / abs(direction / np.maximum(abs(position), 1)).max())
        change = nodes.at(position + short * direction) - nodes.at(position - short * direction)
        total += (squared := (change / (2 * short)) ** 2)
        # A small eigenvalue may be a ridge, or only an uncentred covariate. The objective itself tells which.
        reach = _PROBE / np.sqrt(max(curvature, 1e-14)) * direction
        falls = best.value - np.array([objective(position + side * reach)[0] for side in (-1, 1)])
        if (abs(np.log(falls / (_PROBE**2 / 2))) < 1).all():
            variance += squared / curvature
        elif _is_kink(objective, position, best.value, short * direction):
            smooth = False
        elif change.any():
            along_flat += squared
            flat[k] = True
    unidentified = (along_flat > _SHARE**2 * total) & ~infinite & ~boundary
    if flat.any():
        outward = np.zeros(objective.size)
        outward[free] = axes[:, flat] @ np.linalg.solve(axes, position[free])[flat]
        if _runs_off(objective, position, best.value, outward):
            moves = ~np.isclose(nodes.at(position + outward), values, rtol=1e-2, atol=1e-6)
            limiting = unidentified & ~moves & ~np.isin(nodes.cells, objective.nodes)
            infinite, boundary = infinite | (unidentified & moves), boundary | limiting
            unidentified &= ~moves & ~limiting
    regular = ~(boundary | unidentified | infinite) & smooth
    errors = np.where(regular, np.sqrt(variance), np.nan)
    return Uncertainty(values, errors, boundary, unidentified, infinite, int(flat.sum()), smooth)


def _at_ends(nodes: Nodes, position: np.ndarray, edge: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values with boundary parameters exactly at their limits, and masks of the finite and infinite ones."""
    near = nodes.at(position)
    ends = nodes.at(np.where(edge, np.sign(position) * 1e4, position)) if edge.any() else near
    moved = np.isin(nodes.cells, nodes.objective.coordinates.nodes[edge])
    infinite = ~(abs(ends) < 1e3 * (abs(near) + 1)) & np.isfinite(near)
    return np.where(infinite, near, ends), moved & ~infinite, infinite


def _runs_off(objective: Objective, position: np.ndarray, value: float, outward: np.ndarray) -> bool:
    """Whether the objective is level further out but lower further in, as under separation."""
    further, nearer = (objective(objective.clipped(position + side * outward))[0] for side in (1, -1))
    return further > value - 1e-5 and nearer < value - 1e-2


def _is_kink(objective: Objective, position: np.ndarray, value: float, step: np.ndarray) -> bool:
    """Whether the objective falls away in proportion to a tiny step, not to its square."""
    steps = np.outer([1, 4, 0.01, 0.02, 0.03], step)
    near, far, *tiny = (2 * value - objective(position + s)[0] - objective(position - s)[0] for s in steps)
    # Rounding, which is large where counts are, does not shrink with the step.
    rounding = 1e-9 + 1e-12 * abs(value) + 10 * np.abs(tiny).max()
    return bool(near == np.inf or (near > rounding and far < 8 * near))
