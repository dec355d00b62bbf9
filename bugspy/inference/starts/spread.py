"""Spreading out nodes that hem one another in, such as ordered cut points, and moving them to the data.

Updates that change one node at a time cannot loosen a tight bunch or carry it far. Here each bunch keeps its
order and gets nearly even gaps, and its two ends are chosen by compass search (Kolda, Lewis and Torczon 2003).
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from bugspy.algebra.expr import CELL
from bugspy.inference.starts.problem import Problem

_REACHES = 8.0 ** np.arange(1, 7)  # widths that are tried first, to step over the ripples of a likelihood
# Steps are in the log of a bunch's width. The search stops early, so that the chains stay apart.
_LEAST_STEP, _FIRST_STEP, _LONGEST_STEP = 0.12, 0.4, 1.6
_OUTWARDS = np.array([(-1, 0), (0, 1)])  # for each end, the direction in which it widens the bunch
_MOST_ROUNDS = 30


def spread(
    problem: Problem, memory: np.ndarray, free: np.ndarray, pushed: np.ndarray, rng: np.random.Generator
) -> None:
    """Improve valid values in place. `pushed` marks the cells that had to move to meet a constraint."""
    for family in _families(problem, free, pushed):
        if len(cells := np.flatnonzero(family)) > 1:
            _Bunches(problem, memory, cells, rng).improve()


def _families(problem: Problem, free: np.ndarray, pushed: np.ndarray) -> list[np.ndarray]:
    """Masks of the variables that limit one another or were pushed. Each family has units of its own."""
    proposals = [p for p in problem.proposals if not p.discrete and p.domain is None and free[p.cells].any()]
    limited = {p: cells for p in proposals if len(cells := p.limiting_cells())}
    # Probabilities that their priors placed are never far from the data, so they do not repay a search.
    wide = [p for p in limited if p.outer_limits[1] - p.outer_limits[0] > 1]
    seeds = [number for number, p in enumerate(proposals) if p in wide or pushed[p.cells].any()]
    if not seeds:
        return []
    names = np.array([p.nodes.origin.name for p in proposals])
    linked = names[:, None] == names
    for number, proposal in enumerate(proposals):
        if proposal in limited:
            behind = problem.dependence.behind(limited[proposal])
            linked[number] |= [behind[other.cells].any() for other in proposals]
    family = connected_components(linked, directed=False)[1]
    masks = {label: np.zeros_like(free) for label in family[seeds]}
    for label, proposal in zip(family, proposals, strict=True):
        if label in masks:
            masks[label][proposal.cells] = free[proposal.cells]
    return list(masks.values())


class _Bunches:
    """One family's cells in order, split into bunches that share no check and so are searched side by side."""

    def __init__(self, problem: Problem, memory: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, self._memory, self._trial = problem, memory, memory.copy()
        part = problem.dependence.parts(cells)
        cells = cells[np.bincount(part[cells])[part[cells]] > 1]
        self._cells = cells = cells[np.lexsort((memory[cells], part[cells]))].astype(CELL)
        labels, first, self._bunch, sizes = np.unique(
            part[cells], return_index=True, return_inverse=True, return_counts=True
        )
        last = first + sizes - 1
        number = np.full(part.max() + 1, len(labels))  # the extra one takes the checks that no bunch reaches
        number[labels] = np.arange(len(labels))
        self._owners = [number[part[vertices]] for vertices in problem.dependence.vertices]
        place = np.cumsum(rng.uniform(0.5, 1.5, len(cells)))
        self._share = (place - place[first][self._bunch]) / (place[last] - place[first])[self._bunch]
        self._ends = np.column_stack([memory[cells[first]], memory[cells[last]]])
        self._best = np.full(len(labels), -np.inf)

    def improve(self) -> None:
        if not len(self._cells):
            return
        old = self._memory[self._cells]
        low, high = self._ends.T.copy()
        self._try(self._ends)
        for reach in _REACHES:
            width = reach * np.maximum(high - low, 1)
            self._try(np.column_stack([low, low + width]))
            self._try(np.column_stack([high - width, high]))
        if not np.isfinite(self._best).any():  # the constraints are of some other kind than order
            return
        self._compass_search()
        better = self._best > self._log_mass(old)
        self._memory[self._cells] = np.where(better[self._bunch], self._values(self._ends), old)
        self._problem.refresh(self._memory)

    def _compass_search(self) -> None:
        step = np.full((len(self._ends), 1), _FIRST_STEP)
        for _ in range(_MOST_ROUNDS):
            if not (going := step > _LEAST_STEP).any():
                return
            wider, narrower = going * np.expm1(step), going * np.expm1(-step)
            moves = [change * end for end in _OUTWARDS for change in (wider, narrower)] + [wider, -wider]
            gained = np.any([self._try(self._ends + move * np.diff(self._ends)) for move in moves], axis=0)
            step = np.where(gained[:, None], np.minimum(2 * step, _LONGEST_STEP), step / 2)

    def _try(self, ends: np.ndarray) -> np.ndarray:
        """Adopt new ends for the bunches that gain by them, and say which did."""
        mass = self._log_mass(self._values(ends))
        gained = mass > self._best
        self._ends[gained], self._best[gained] = ends[gained], mass[gained]
        return gained

    def _values(self, ends: np.ndarray) -> np.ndarray:
        low, high = ends[self._bunch].T
        return low + self._share * (high - low)

    def _log_mass(self, values: np.ndarray) -> np.ndarray:
        """For each bunch, its log density plus the log of the room that its gaps give; minus infinity if invalid.

        The density alone would favour a collapse, since it has no bound as the limits of a uniform close in.
        """
        self._trial[self._cells] = values
        self._problem.refresh(self._trial)
        within, count = np.diff(self._bunch) == 0, len(self._best) + 1
        total = np.bincount(self._bunch[1:][within], np.log(np.diff(values)[within]), count)
        for check, owner in zip(self._problem.checks, self._owners, strict=True):
            value = check.value(self._trial)
            total += np.bincount(owner, value if check.is_density else np.log(value != 0, dtype=float), count)
        return np.where(np.isfinite(total), total, -np.inf)[:-1]
