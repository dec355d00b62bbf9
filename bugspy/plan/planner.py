"""The ways to sample a problem, in the order in which warm-up should try them.

Each update's preconditions stand with it, in `conjugate`, `gaussian`, `single_site` and `elimination`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bugspy.algebra.cost import work
from bugspy.algebra.expr import NOWHERE, load
from bugspy.algebra.plates import Loop
from bugspy.errors import BugsError
from bugspy.plan.choice import Choice, overrides
from bugspy.plan.conjugate import conjugate_updates
from bugspy.plan.cuts import Stage, stages
from bugspy.plan.elimination import marginalise
from bugspy.plan.factor import ONE, reading
from bugspy.plan.gaussian import Quadratic, gaussian, gaussian_blocks
from bugspy.plan.hamiltonian import build_target, rough_nodes
from bugspy.plan.problem import Latent, Problem, cells_of
from bugspy.plan.single_site import is_enumerable, joint_site, single_site
from bugspy.plan.steps import Collapsed, Plan, Repeated, Step

_FEW_SWITCHES = 16
_LARGE = 500  # continuous nodes
_FEW = 8  # nodes without an exact draw, up to which a Gibbs sweep is likely to beat gradients


@dataclass(frozen=True)
class Candidate:
    """`build` is worth calling only if the best plan so far needs more than `hurdle` operations a draw.

    A plan that only makes a sweep cheaper has a `ceiling` too: it cannot mend one that mixes that badly.
    """

    build: Callable[[], Plan | None]
    hurdle: float = 0.0
    ceiling: float = math.inf


@dataclass(eq=False)
class Planner:
    problem: Problem
    choice: Choice = None
    _exact: dict[Latent, list[Step] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.stages = stages(self.problem)
        self.forced = overrides(self.choice, [latent for stage in self.stages for latent in stage.latents])

    def candidates(self) -> list[Candidate]:
        if self.choice == "single-site":
            return [Candidate(lambda: self.gibbs(blocks=False, method="metropolis"))]
        if self.choice == "gibbs":
            return [Candidate(self.gibbs)]
        if self.choice == "collapsed":
            return [Candidate(lambda: self.gibbs(collapse=True) or self.gibbs())]
        if self.choice == "hamiltonian" or "hamiltonian" in self.forced.values():
            return [Candidate(self.hamiltonian)]
        return self._by_structure()

    def _by_structure(self) -> list[Candidate]:
        continuous = [latent for latent in self.problem.latents if not latent.discrete]
        if self._few_switches():
            # Switches between normal models make modes that only a collapsed update is sure to cross.
            return [Candidate(lambda: self.gibbs(collapse=True) or self.hamiltonian())]
        relaxed = [Candidate(lambda: self.hamiltonian(counts=True))] if self._counts else []
        if not continuous:
            return [*relaxed, Candidate(self.hamiltonian)]
        # The least that gradients could cost for each independent draw.
        gradients = 12 * work([*self.problem.statements, *map(self._as_loop, self.problem.terms)]) + 12_000
        joint = [*relaxed, Candidate(self.hamiltonian, bool(relaxed) * 10 * gradients)]
        # One node's walls can stop every trajectory, and so hold back all the smooth nodes of its block.
        split = [Candidate(lambda: self.hamiltonian(rough=False), 10 * gradients)] if self._rough else []
        if self._marginal is not None and self._has_zeros():
            return [*joint, *split]
        exact = self._mostly_exact(continuous)
        if exact and self._marginal is None and not relaxed:
            return [
                Candidate(self.gibbs),
                Candidate(lambda: self.gibbs(blocks=False) if self._blocked else None, 6000, ceiling=20 * gradients),
                Candidate(lambda: self.gibbs(collapse=True), gradients),
                Candidate(self.hamiltonian, gradients),
            ]
        doubtful = bool(relaxed or rough_nodes(self.problem, continuous))
        # Trajectories lengthen as a block grows, which is no sign that single-site updates would do better.
        failing = 10 * gradients * max(1, math.sqrt(len(cells_of(continuous)) / _LARGE))
        hurdle = gradients / 4 if exact else gradients if doubtful else failing
        return [*joint, Candidate(self.gibbs, hurdle), *split]

    def _few_switches(self) -> bool:
        """Whether the model is a few finite nodes, normal blocks, and nodes with exact draws."""
        discrete = [latent for latent in self.problem.latents if latent.discrete]
        if not 0 < len(cells_of(discrete)) <= _FEW_SWITCHES or not all(map(is_enumerable, discrete)):
            return False
        blocked = self._blocked
        return bool(blocked) and all(x.discrete or x in blocked or self._conjugate(x) for x in self.problem.latents)

    def _has_zeros(self) -> bool:
        """Whether some states of the discrete nodes may be impossible, which can trap single-site updates."""
        factors = self.problem.blanket(cells_of(x for x in self.problem.latents if x.discrete)).factors
        return any(f.valid is not ONE or f.log_density.bounds.lo == -np.inf for f in factors)

    def gibbs(self, *, blocks: bool = True, collapse: bool = False, method: str = "slice") -> Plan | None:
        """Exact draws where the full conditional has a known form, and single-site updates elsewhere."""

        def steps(stage: Stage) -> list[Step]:
            found, left = [], list(stage.latents)
            for block in self._blocks[stage] if blocks else []:
                joint = gaussian(self.problem, block)
                left = [latent for latent in left if latent not in block.latents]
                for above in self._above(block, left) if collapse else []:
                    site = joint_site(self.problem, above)
                    reason = "the normal block below it can be integrated out"
                    found.append(Step(cells_of(above), f"collapsed {site.method}", reason, Collapsed(site, joint)))
                    left = [latent for latent in left if latent not in above]
                found.append(Step(joint.cells, "Gaussian block", "jointly normal given the rest", joint))
            return found + [step for latent in left for step in self._own_steps(self.problem, latent, method)]

        plan = self._staged("collapsed" if collapse else "Gibbs", self.problem, steps)
        return plan if not collapse or any(isinstance(s.update, Collapsed) for s in plan.steps) else None

    def hamiltonian(self, *, counts: bool = False, rough: bool = True) -> Plan:
        """Discrete nodes summed out where they can be, and the continuous ones moved together by gradients.

        With `counts`, nodes with many ordered values move with them. Without `rough`, nodes that meet jumps or walls
        do not.
        """
        marginal = self._marginal
        problem = marginal.problem if marginal else self.problem

        def steps(stage: Stage) -> list[Step]:
            latents = problem.latents if marginal else stage.latents
            block = [x for x in latents if not x.discrete and self.forced.get(x, "hamiltonian") == "hamiltonian"]
            while not rough and (walled := rough_nodes(problem, block, parameters=False)):
                block = [latent for latent in block if latent not in walled]
            others = [latent for latent in latents if latent not in block]
            found = [step for latent in others for step in self._own_steps(problem, latent, "slice")]
            block += [latent for latent in others if counts and latent.discrete and not is_enumerable(latent)]
            if not block:
                return found
            sliced, reason = [latent for latent in block if not latent.discrete], "a cut may leave it far out"
            if not stage.copies:
                sliced = rough_nodes(problem, sliced, parameters=False)
                reason = "the density has jumps or walls along it, which gradients cannot see"
            found += [Step(latent.cells, "slice", reason, single_site(problem, latent)) for latent in sliced]
            # A cut reads the nodes' own cells in every sweep, which a block that is alone leaves behind.
            target = build_target(problem, block, alone=not found and not self.problem.roles.cuts)
            reason = "continuous, with gradients" + (", standardised by group" if target.effects else "")
            return [*found, Step(cells_of(block), "Hamiltonian", reason, target)]

        plan = self._staged("Hamiltonian", problem, steps)
        if marginal:
            plan.steps.append(Step(marginal.cells, "summed out", marginal.description, marginal))
        return plan

    def _staged(self, name: str, problem: Problem, steps: Callable[[Stage], list[Step]]) -> Plan:
        found: list[Step] = []
        for stage in self.stages:
            if stage.copies:
                update = Repeated(stage.copies, steps(stage))
                found.append(Step(cells_of(stage.latents), "repeated", "below a cut", update))
            else:
                found += steps(stage)
        return Plan(name, problem, found)

    def _own_steps(self, problem: Problem, latent: Latent, method: str) -> list[Step]:
        forced = self.forced.get(latent)
        if forced in (None, "conjugate") and problem is self.problem and (exact := self._conjugate(latent)):
            return exact
        if forced == "conjugate":
            raise BugsError(
                f"The full conditional of {latent.nodes.origin.name} has no conjugate form.",
                remedy="Choose slice, metropolis or hamiltonian for it, or leave the choice to bugspy.",
            )
        site = single_site(problem, latent, forced or method, enumerate=forced is None)
        reason = "few possible values" if site.method == "enumeration" else "no exact draw is known"
        return [Step(latent.cells.ravel(), site.method, "as asked" if forced else reason, site)]

    def _conjugate(self, latent: Latent) -> list[Step] | None:
        if latent not in self._exact:
            updates = conjugate_updates(self.problem, latent)
            self._exact[latent] = updates and [
                Step(u.cells.ravel(), f"conjugate {u.family}", f"its full conditional is {u.family}", u)
                for u in updates
            ]
        return self._exact[latent]

    def _mostly_exact(self, continuous: list[Latent]) -> bool:
        inexact = 0
        for latent in sorted(continuous, key=lambda latent: -latent.cells.size):
            if latent not in self._blocked and not self._conjugate(latent):
                inexact += latent.cells.size
                if inexact > _FEW:
                    return False
        return inexact <= 1 or 3 * inexact < len(cells_of(continuous))

    def _above(self, block: Quadratic, latents: list[Latent]) -> list[list[Latent]]:
        """The few nodes that share a factor with a block: each discrete plate, or else the continuous together."""
        factors = self.problem.blanket(cells_of(block.latents)).factors
        near = []
        for latent in latents:
            if latent.cells.size <= (_FEW_SWITCHES if latent.discrete else _FEW) and latent not in self.forced:
                varying = self.problem.blanket(latent.cells).varying
                near += [latent] if any(reading(factor, varying).any() for factor in factors) else []
        switches = [[latent] for latent in near if latent.discrete]
        return switches or ([near] if 0 < len(cells_of(near)) <= 2 * _FEW else [])

    @cached_property
    def _blocks(self) -> dict[Stage, list[Quadratic]]:
        return {
            stage: gaussian_blocks(self.problem, [x for x in stage.latents if x not in self.forced])
            for stage in self.stages
        }

    @cached_property
    def _blocked(self) -> list[Latent]:
        return [latent for blocks in self._blocks.values() for block in blocks for latent in block.latents]

    @property
    def _rough(self) -> bool:
        problem = (self._marginal or self).problem
        return bool(rough_nodes(problem, [x for x in problem.latents if not x.discrete], parameters=False))

    @property
    def _counts(self) -> bool:
        latents = (self._marginal or self).problem.latents
        return any(latent.discrete and not is_enumerable(latent) for latent in latents)

    @cached_property
    def _marginal(self) -> Any:
        discrete = [latent for latent in self.problem.latents if latent.discrete]
        if not discrete or self.problem.roles.cuts or self.forced:
            return None
        return marginalise(self.problem)

    @staticmethod
    def _as_loop(factor: Any) -> Loop:
        return Loop(factor.size, sums=((load(NOWHERE), factor.guarded),))
