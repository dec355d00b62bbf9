"""A problem with its discrete nodes summed out, and what is needed to draw them back."""

from dataclasses import dataclass, replace

import numpy as np

from bugspy.algebra.plates import flatten
from bugspy.plan.elimination.finite import FiniteSum, sum_finite
from bugspy.plan.elimination.series import SeriesSum, sum_series
from bugspy.plan.elimination.series_terms import TOLERANCE
from bugspy.plan.factor import reading, select
from bugspy.plan.problem import Latent, Problem
from bugspy.plan.slicing import mark_dependents, mark_reads, mask_of


@dataclass(frozen=True, eq=False)
class Marginal:
    """The `sums` were made in order, so their nodes are drawn back in reverse."""

    problem: Problem
    sums: list[SeriesSum | FiniteSum]

    @property
    def cells(self) -> np.ndarray:
        cells = np.concatenate([part.cells for part in self.sums])
        return cells[cells < self.problem.space.graph_size]

    @property
    def description(self) -> str:
        return "; ".join(_describe(part, self.problem.space.graph_size) for part in self.sums)


def marginalise(problem: Problem) -> Marginal | None:
    """Sum out the discrete nodes where that is affordable. None if it is for none of them."""
    excluded = _behind_limits(problem)
    sums: list[SeriesSum | FiniteSum] = []
    for latent in problem.latents:
        if latent.discrete and not excluded[latent.cells].any() and (series := sum_series(problem, latent)):
            sums.append(series)
            problem = _without(problem, series)
    if finite := sum_finite(problem, excluded):
        sums.append(finite)
        problem = _without(problem, finite)
    return Marginal(problem, sums) if sums else None


def _behind_limits(problem: Problem) -> np.ndarray:
    """A mask of the cells that the limits of continuous nodes depend on. Their coordinates read these."""
    read = mask_of(problem.space.size)
    for latent in problem.latents:
        for limit in latent.limits:
            for cells, _ in [] if latent.discrete or limit is None else limit.reads(limit.shape[0]):
                read[cells] = True
    return mark_reads(flatten(problem.definitions.needed([], np.flatnonzero(read))), read)


def _without(problem: Problem, summed: SeriesSum | FiniteSum) -> Problem:
    gone = mask_of(problem.space.size, summed.cells)
    stale = mark_dependents(problem.definitions.statements, gone.copy())
    latents = []
    for latent in problem.latents:
        for part in select(latent, ~gone[latent.cells.reshape(latent.size, -1)[:, 0]]):
            orphaned = _scale_reads(part, stale)
            latents += [*select(part, ~orphaned), *map(_orphan, select(part, orphaned))]
    return replace(problem, latents=latents, factors=summed.factors)


def _scale_reads(latent: Latent, marked: np.ndarray) -> np.ndarray:
    """For each instance, whether the location or the precision of its prior reads a marked cell."""
    law, hit = latent.nodes.law, np.zeros(latent.size, bool)
    if latent.whole and law.distribution.location_scale:
        if latent.domain:
            return reading(latent.nodes, marked)
        for tensor in law.distribution.location_scale(*law.parameters)[:2]:  # a t's degrees of freedom may go
            for read in tensor.reads(latent.size):
                hit |= read.any(marked)
    return hit


def _orphan(latent: Latent) -> Latent:
    """Nodes whose parents are summed out have a mixture as their prior, and no location or scale of their own."""
    law = latent.nodes.law
    law = replace(law, distribution=replace(law.distribution, location_scale=None))
    return replace(latent, nodes=replace(latent.nodes, law=law))


def _describe(part: SeriesSum | FiniteSum, graph_size: int) -> str:
    if isinstance(part, SeriesSum):
        return f"each count is a series, summed until its tails are below {TOLERANCE:g} of the total"
    tree, circuit = part.elimination.triangulation, part.elimination.circuit
    fixed = int((tree.sizes[part.cells < graph_size] == 1).sum())
    text = (
        f"variable elimination, in {len(circuit.terms):,} terms with at most {tree.clique_sizes.max():,} joint states"
    )
    return f"{text}; the data leave {fixed:,} with one possible value" if fixed else text
