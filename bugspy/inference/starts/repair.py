"""Turning a proposal of zero density into a valid start, by propagation and then by local search."""

import numpy as np

from bugspy.inference.starts.checks import FAR_OUT, Verdict
from bugspy.inference.starts.problem import Problem
from bugspy.inference.starts.proposals import Move
from bugspy.inference.starts.search import Ranges
from bugspy.inference.starts.spread import spread

# Rounds of local search. A large model gets fewer, so that failure is reported in a time linear in its size.
_MOST_ROUNDS, _LEAST_ROUNDS, _CELL_VISITS = 400, 12, 2e7
_SEARCH_EVERY = 6
_FULL_STRIDES, _LEAST_STRIDE = 10, 0.05
# When a node's log density is below the first number, modest values with this much jitter are worth a try.
_CALMER = ((FAR_OUT, 1.0), (-1e7, 0.1), (-1e7, 1e-3), (-1e7, 1e-5))


class Repair:
    """One chain's values. Only the `free` cells change."""

    def __init__(self, problem: Problem, memory: np.ndarray, free: np.ndarray, rng: np.random.Generator):
        self.problem, self.memory, self.free, self.rng = problem, memory, free, rng
        self.verdict = problem.judge(memory)
        self._ranges: Ranges | None = None
        self._pushed = np.zeros(len(free), bool)  # the cells that a search has moved

    def run(self) -> bool:
        """Whether the values could be made valid."""
        if not self.verdict.valid:
            self._mend_discrete()
        if not self.verdict.valid and self._suspects().any():
            self._mend()
        if self.verdict.valid:
            self._calm()
            spread(self.problem, self.memory, self.free, self._pushed, self.rng)
        return self.verdict.valid

    def _suspects(self) -> np.ndarray:
        dependence = self.problem.dependence
        return dependence.behind(dependence.failing(self.verdict)) & self.free

    def _mend_discrete(self) -> None:
        """The cheapest search: with the continuous values held, most of the model drops out of it."""
        discrete, dependence = self.problem.discrete & self.free, self.problem.discrete_dependence
        if discrete.any() and (dependence.behind(dependence.failing(self.verdict)) & discrete).any():
            self._search(discrete)

    def _mend(self) -> None:
        problem, discrete = self.problem, self.problem.discrete & self.free
        for scale in (1.0, 0.1, 1e-4) if problem.has_recursion else (1.0, 0.1):
            if not self.verdict.valid:
                family = problem.with_ancestors(self._suspects()) & self.free & ~discrete
                self._propose(Move(family, scale, modest=scale < 1))
        if self.verdict.valid:
            return
        suspects = self._suspects()
        # The steps along a chain of order constraints add up, so the more nodes there are the shorter each is.
        stride = float(np.clip(_FULL_STRIDES / max(int((suspects & ~discrete).sum()), 1), _LEAST_STRIDE, 1))
        self._search(discrete | suspects, stride=stride)
        if not self.verdict.valid:
            self._search(self.free, stride=stride)
        if self.verdict.valid:
            return
        self._ranges = problem.search(self.free).ranges(self.memory)
        rounds = np.clip(_CELL_VISITS // problem.dependence.flow.size, _LEAST_ROUNDS, _MOST_ROUNDS)
        for number in range(1, 1 + (_LEAST_ROUNDS if self._ranges.contradictory else int(rounds))):
            if self.verdict.valid:
                break
            self._explore(number)

    def _explore(self, number: int) -> None:
        rng, suspects = self.rng, self._suspects()
        if number % _SEARCH_EVERY == 0:
            family = self.problem.with_ancestors(suspects) & self.free
            trial = self.memory.copy()
            self.problem.propose(trial, rng, Move(family, rng.choice([0.0, 1.0, 3.0])))
            self._search(self.free, trial, stride=rng.choice([1.0, 0.1, 1e-2, 1e-4]))
            return
        some = suspects & (rng.random(len(suspects)) < rng.choice([1.0, 0.5, 2 / max(suspects.sum(), 2)]))
        for proposal in self.problem.proposals:
            if proposal.cells.ndim > 1 and (proposal.discrete or proposal.domain is not None):
                whole = proposal.cells[some[proposal.nodes.writes()].any(axis=1)]
                some[whole] = self.free[whole]
        self._propose(Move(some, 10 ** rng.uniform(-1.5, 1), from_current=number % 3 > 0))

    def _propose(self, move: Move) -> None:
        if move.cells.any():
            trial = self.memory.copy()
            self.problem.propose(trial, self.rng, move)
            self._keep_better(trial)

    def _search(self, movable: np.ndarray, trial: np.ndarray | None = None, stride: float = 1.0) -> None:
        trial = self.memory.copy() if trial is None else trial
        self._pushed[self.problem.search(movable & ~self.problem.joint).run(trial, self.rng, stride)] = True
        self.problem.refresh(trial)
        self._keep_better(trial)

    def _keep_better(self, trial: np.ndarray) -> None:
        """Take the trial's values in each independent part of the model where they are no worse."""
        problem, verdict = self.problem, self.problem.judge(trial)
        if verdict.valid:
            self.memory, self.verdict = trial, verdict
            return
        changed = np.flatnonzero(self.free & (trial != self.memory))
        part = problem.dependence.parts(changed)
        worse = self._violation(trial, verdict, part) > self._violation(self.memory, self.verdict, part)
        taken = changed[~worse[part[changed]]]
        if len(taken) == len(changed):
            self.memory, self.verdict = trial, verdict
        elif len(taken):
            self.memory[taken] = trial[taken]
            problem.refresh(self.memory)
            self.verdict = problem.judge(self.memory)

    def _violation(self, memory: np.ndarray, verdict: Verdict, part: np.ndarray) -> np.ndarray:
        total = np.zeros(part.max() + 1)
        problem = self.problem
        for check, cells, at in zip(problem.checks, problem.dependence.vertices, verdict.broken, strict=True):
            if len(at):
                np.add.at(total, part[cells[at]], 1 + check.distance(memory)[at])
        if self._ranges is not None:  # these show progress where a check is a step function of the unknowns
            np.add.at(total, part[self._ranges.cells], np.log1p(self._ranges.distance(memory)))
        return total

    def _calm(self) -> None:
        """Look for a start less far out in a tail. Even a small drift overflows over a long series."""
        for threshold, scale in _CALMER:
            if self.verdict.lowest > threshold:
                return
            trial = self.memory.copy()
            self.problem.propose(trial, self.rng, Move(self.free & ~self.problem.discrete, scale, modest=True))
            verdict = self.problem.judge(trial)
            if verdict.valid and verdict.lowest > 0.02 * self.verdict.lowest:
                self.memory, self.verdict = trial, verdict
