"""What is computed only when a draw is stored: monitored nodes, predictions and the deviance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bugspy.algebra.expr import const, evaluate, load
from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import Loop, fill, run
from bugspy.plan.cautions import Cautions
from bugspy.plan.factor import ONE, Factor, Sum
from bugspy.plan.merge import merge
from bugspy.plan.problem import Problem, reduced
from bugspy.plan.program import compute, zero
from bugspy.plan.slicing import mark_reads, mask_of


class Deviance:
    """-2 log likelihood, by observed variable, with the running totals that DIC needs."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        space = problem.space
        factors: dict[str, list[Factor]] = {}  # those that belong to one variable
        mixed: list[tuple[Factor, list[str]]] = []
        for nodes, factor in problem.likelihood:
            if factor.variables is None:
                factors.setdefault(nodes.origin.name, []).append(factor)
            else:
                mixed.append((factor, factor.variables.tolist()))
        self.names = list(dict.fromkeys([*factors, *(name for _, names in mixed for name in names)]))
        self.cell = int(space.allocate(1)[0])
        self.parts = space.allocate(len(self.names))
        part = dict(zip(self.names, self.parts.tolist(), strict=True))
        self.sums = [
            Sum(term.size, load(part[name]), -2 * term.log_density)
            for name, own in factors.items()
            for factor in own
            for term in reduced(factor)
            if term.valid is ONE
        ]
        self.sums += merge(Sum(f.size, load([part[name] for name in names]), -2 * f.log_density) for f, names in mixed)
        self.plates = problem.definitions.needed(self.sums)
        read = mark_reads([*self.plates, *self.sums], mask_of(space.size))
        read &= ~space.known & ~mask_of(space.size, *(plate.writes() for plate in self.plates))
        self.parents = np.flatnonzero(read)
        self.has_discrete_parent = any(read[x.cells].any() for x in problem.latents if x.discrete)
        self.totals = space.allocate(1 + len(self.parts) + len(self.parents))  # of 1, the parts and the parents

    def tally(self) -> list[Loop]:
        """Statements that add up the parts, and add this draw to the totals."""
        parts, tracked = load(self.parts), np.append(self.parts, self.parents)
        if not len(self.parts):
            return []
        return [
            Loop(len(self.parts), sums=((load(self.cell), parts),)),
            Loop(len(tracked), sums=((load(self.totals[1:]), load(tracked)),)),
            Loop(1, sums=((load(self.totals[0]), ONE),)),
        ]

    @cached_property
    def _scheduled(self) -> list[Any]:
        return schedule(self.plates, self.problem.space.size)

    def at_means(self, totals: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each variable's mean deviance, and its deviance at the means of the parents."""
        memory = memory.copy()
        means = totals[1:] / totals[0]
        memory[self.parents] = means[len(self.parts) :]
        run(self._scheduled, memory)
        memory[self.parts] = 0
        for term in self.sums:
            values = evaluate(term.value, memory, (term.size,))
            np.add.at(memory, term.target.data, values if term.target.shape else values.sum())
        return means[: len(self.parts)], memory[self.parts]


@dataclass(frozen=True, eq=False)
class Outputs:
    statements: list[Any]
    reads: np.ndarray  # a mask of the cells that they need, and of the monitored ones
    cautions: Cautions | None


def outputs(problem: Problem, cells: np.ndarray, deviance: Deviance | None, *, checked: bool = False) -> Outputs:
    """Statements that bring `cells` up to date from the state of the chain. If `checked`, they count cautions."""
    space = problem.space
    sums = deviance.sums if deviance else []
    plates = problem.definitions.needed(sums, cells)
    reads = mark_reads([*plates, *sums], mask_of(space.size, cells))
    cautions = Cautions(problem, reads) if checked else None
    if cautions and cautions.sums:
        sums = [*sums, *cautions.sums]
        plates = problem.definitions.needed(sums, cells)
        reads = mark_reads([*plates, *sums], mask_of(space.size, cells))
    constants = cells[space.known[cells]]
    statements = [fill(constants, const(space.values[constants]))] if len(constants) else []
    statements += compute(space, plates, sums, cells)
    if deviance:
        statements = [*zero(np.append(deviance.cell, deviance.parts)), *statements, *deviance.tally()]
    if cautions:
        statements = [*zero(cautions.flags), *statements, *cautions.tally()]
    return Outputs(statements, reads, cautions)
