"""Exact draws from full conditionals of a known family, given their sufficient statistics.

A rule applies when every factor of the blanket expands (see `expand`) into the statistics of its family, and
no constraint but the nodes' own limits involves them. So a truncated child whose normaliser depends on the
node rules conjugacy out by itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.expr import CELL, Expr, const
from bugspy.algebra.interval import NON_NEGATIVE, REAL, Interval
from bugspy.algebra.plates import Apply, Assign
from bugspy.algebra.tensor import Tensor
from bugspy.library import LOGDET, draw_dirichlet, draw_log_dirichlet, draw_wishart, draws
from bugspy.library.domains import PositiveDefinite, Real, Simplex
from bugspy.plan.colouring import colour
from bugspy.plan.expand import LOG, LOG_COMPLEMENT, POWER
from bugspy.plan.factor import Factor, reading, select
from bugspy.plan.merge import merge
from bugspy.plan.problem import Blanket, Latent, Problem
from bugspy.plan.slicing import mask_of
from bugspy.plan.statistics import Statistic, accumulate, add_up, assignments, node_totals, slots, statistics

Kind = tuple[str, float]  # a function of a node, such as (POWER, 2.0)
_MOST_COLOURS = 16


@dataclass(frozen=True, eq=False)
class Conjugate:
    """Scalars whose log full conditional is `a * s(x) + b * t(x)` between two limits.

    (s, t) is (x, x**2) for "normal", (log x, x**exponent) for "gamma", and (log x, log(1 - x)) for "beta".
    `statements` fill the rows a, b, lower and upper of `coefficients`, for a kernel to draw from.
    """

    family: str
    cells: np.ndarray
    exponent: float
    coefficients: np.ndarray
    statements: list[Any]


@dataclass(frozen=True, eq=False)
class DirectDraw:
    """Nodes whose draw is a formula, so that `statements` do it all."""

    family: str
    cells: np.ndarray
    statements: list[Any]


def conjugate_updates(problem: Problem, latent: Latent) -> list[Any] | None:
    """Updates that together draw a plate, or None."""
    if latent.discrete:
        return None
    blanket = problem.blanket(latent.cells)
    if isinstance(latent.domain, Simplex):
        return _dirichlet(problem, latent, blanket)
    if isinstance(latent.domain, PositiveDefinite):
        return _wishart(problem, latent, blanket)
    if isinstance(latent.domain, Real):
        latent = Latent(latent.nodes, latent.cells.ravel(), latent.bounds)
    elif latent.domain is not None:
        return None
    if (found := _scalar(problem, latent, blanket)) is not None:
        return [found()]
    classes = colour(blanket.plates, blanket.factors, latent.cells, problem.space.size)
    if classes is None or not 1 < len(classes) <= _MOST_COLOURS:
        return None
    builders = []
    for part in map(latent.take, classes):
        if (found := _scalar(problem, part, problem.blanket(part.cells))) is None:
            return None
        builders.append(found)
    return [build() for build in builders]


def _scalar(problem: Problem, latent: Latent, blanket: Blanket) -> Callable[[], Any] | None:
    space, size = problem.space, latent.size
    limits = [
        const(default) if limit is None else problem.resolved(limit, size)
        for limit, default in zip(latent.limits, (-np.inf, np.inf), strict=True)
    ]
    if any(reading(Assign(latent.cells, limit), blanket.varying).any() for limit in limits):
        return None
    if (found := scalar_statistics(blanket, latent.cells)) is None or not (match := family_of(found, latent.bounds)):
        return None
    family, first, exponent = match

    def build() -> Conjugate | DirectDraw:
        gathering, a, b = two_coefficients(problem, found, first, latent.cells)
        value = _formula(family, exponent, Tensor(a, (size,), space), Tensor(b, (size,), space), limits)
        if value is not None:
            return DirectDraw(family, latent.cells, [*gathering, *_store(problem, latent.cells, value)])
        table = space.allocate(4 * size).reshape(4, size)
        for cells, row in zip(table, (a, b, *limits), strict=True):
            space.assign(cells, row)
        statements = [*gathering, *assignments(problem, table.ravel())]
        return Conjugate(family, latent.cells, exponent, table, statements)

    return build


def _formula(family: str, exponent: float, a: Tensor, b: Tensor, limits: list[Expr]) -> Expr | None:
    """The draw, where it is certain that no limit binds, the family is proper and nothing underflows."""
    if limits[1].scalar != np.inf or b.bounds.hi >= 0:
        return None
    if family == "normal" and limits[0].scalar == -np.inf:
        sd, noise = (-2 * b) ** -0.5, draws.normal(a)
        return ((a * sd + (noise.stored() if a.shape[0] > 1 else noise)) * sd).flat()
    if family == "gamma" and limits[0].scalar == 0 and exponent == 1 and a.bounds.lo >= 0:
        return draws.gamma(a + 1, -b).stored().flat()
    return None


def _store(problem: Problem, cells: np.ndarray, value: Expr) -> list[Any]:
    """Statements that give nodes, and their companions, a value."""
    stores = [(cells, value), *problem.space.companion_values(cells, value)]
    for store in stores:
        problem.space.assign(*store)
    return assignments(problem, np.concatenate([target for target, _ in stores]))


def without_limits(factors: list[Factor], own: np.ndarray) -> list[Factor]:
    """The factors, without those that only keep the cells under the mask `own` inside their limits."""
    return [p for f in factors for p in ([f] if f.confines is None else select(f, ~own[f.confines]))]


def scalar_statistics(blanket: Blanket, cells: np.ndarray) -> list[Statistic] | None:
    """The terms of a blanket, if each is a function of one of the cells. Their own limits are left out."""
    own = mask_of(len(blanket.varying), cells)
    found = statistics(without_limits(blanket.factors, own), own, blanket.varying)
    return None if found is None or any(len(s.atoms) != 1 for s in found) else found


def kinds_of(found: list[Statistic]) -> set[Kind]:
    return {s.atoms[0][1:] for s in found}


def two_coefficients(
    problem: Problem, found: list[Statistic], first: Kind, cells: np.ndarray
) -> tuple[list[Any], Expr, Expr]:
    """Statements that gather each node's terms, its coefficient of the kind `first`, and that of the other kind."""
    (before, a), (after, b) = (
        node_totals(problem, [s for s in found if (s.atoms[0][1:] == first) == wanted], cells)
        for wanted in (True, False)
    )
    return [*before, *after], a, b


def family_of(found: list[Statistic], bounds: Interval) -> tuple[str, Kind, float] | None:
    """The family with these statistics, its first statistic, and the exponent of its second."""
    kinds = kinds_of(found)
    log, powers = (LOG, 1.0), [exponent for kind, exponent in kinds if kind == POWER]
    if kinds <= {log, (LOG_COMPLEMENT, 1.0)} and bounds.within(Interval(0, 1)):
        return "beta", log, 1.0
    if (POWER, 2.0) in kinds and kinds <= {(POWER, 1.0), (POWER, 2.0)}:
        return "normal", (POWER, 1.0), 2.0
    if len(powers) == 1 and kinds <= {log, (POWER, powers[0])} and bounds.within(NON_NEGATIVE):
        return "gamma", log, powers[0]
    return None


def _dirichlet(problem: Problem, latent: Latent, blanket: Blanket) -> list[Any] | None:
    space, cells = problem.space, latent.cells
    found = statistics(blanket.factors, mask_of(len(blanket.varying), cells), blanket.varying)
    if found is None or any([atom[1] for atom in s.atoms] != [LOG] for s in found):
        return None
    gathering, counts = node_totals(problem, found, cells.ravel())
    assert isinstance(latent.domain, Simplex)
    shapes = ops.where(latent.domain.active, Tensor(counts + 1, (cells.size,), space).reshape(*cells.shape), 0.0)
    # Small shapes can underflow, so those are drawn as logs, which the companions keep.
    large = shapes.bounds.lo >= 1
    value = (draw_dirichlet(shapes).stored() if large else ops.exp(draw_log_dirichlet(shapes).stored())).flat()
    return [DirectDraw("Dirichlet", cells, [*gathering, *_store(problem, cells.ravel(), value)])]


def _wishart(problem: Problem, latent: Latent, blanket: Blanket) -> list[Any] | None:
    """The statistics are the elements and the log determinant, which a routine computes from copies of them."""
    space, cells = problem.space, latent.cells
    size, order = cells.shape[:2]
    original = np.zeros(space.size, CELL)
    node = np.full(space.size, -1)
    node[cells[:, 0, 0]] = np.arange(size)
    determinants, owners = [], []
    for plate in blanket.plates:
        if isinstance(plate, Assign) and plate.value.op == "load":
            original[plate.cells] = plate.value.data
        elif isinstance(plate, Apply) and plate.routine is LOGDET and plate.inputs.shape[1] == order**2:
            sources = original[plate.inputs]
            owner = node[sources[:, 0]]
            whole = (owner >= 0) & (sources == cells.reshape(size, -1)[owner]).all(axis=1)
            determinants.append(plate.outputs[whole, 0])
            owners.append(owner[whole])
    if not determinants:
        return None
    determinant = np.concatenate(determinants)
    found = statistics(blanket.factors, mask_of(len(blanket.varying), cells, determinant), blanket.varying)
    if found is None or any([atom[1:] for atom in s.atoms] != [(POWER, 1.0)] for s in found):
        return None
    totals = space.allocate(cells.size + size)
    linear, weight = totals[: cells.size].reshape(cells.shape), totals[cells.size :]
    slot = slots(space, np.append(cells, determinant), np.append(linear, weight[np.concatenate(owners)]))
    gathering = add_up(problem, merge(accumulate(s, slot) for s in found), totals)
    scale = -space.read(linear, REAL)
    value = draw_wishart(scale + scale.transposed, 2 * space.read(weight, REAL) + (order + 1))
    return [DirectDraw("Wishart", cells, [*gathering, *_store(problem, cells.ravel(), value.flat())])]
