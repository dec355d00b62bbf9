"""The gradient-based update of one block, and its warm-up.

Each chain first finds its own scales. Then the chains pool their draws to learn the centring and a metric, under
NUTS. In the last two windows, surveys choose among the metrics and set the step and the length of trajectory.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from bugspy.algebra.tensor import Workspace
from bugspy.inference.chains import Chain, Chains
from bugspy.inference.hamiltonian.block import Block, Setting
from bugspy.inference.hamiltonian.fitting import (
    APART,
    FINAL,
    NOTES,
    POOLED,
    SETTLED,
    Draws,
    agree,
    candidates,
    recentre,
    watched,
)
from bugspy.inference.hamiltonian.metric import Metric
from bugspy.inference.hamiltonian.survey import ACCEPTANCE, SPARE_WORK, Survey
from bugspy.inference.update import Update, Window
from bugspy.inference.windows import DEFAULT_WINDOWS
from bugspy.kernels import hamiltonian as h
from bugspy.plan.target import Target

APART_SWEEPS = 20  # until then the chains may be anywhere
SETTLING_SWEEPS = 90
LEAST_SWEEPS = 150  # a shorter warm-up is made up within the block
NEGLIGIBLE = 30  # a difference in log mass
# A long fall turns into speed, and throws coordinates that were well placed onto far plateaus.
FALLING_DEPTH = 3
ELSEWHERE = 10  # standard deviations of a window's draws
LONG = 9  # steps
CHEAP = 1e4  # operations of a step, for each step of a trajectory that a second try might shorten


class HamiltonianUpdate(Update):
    def __init__(self, target: Target, space: Workspace) -> None:
        self.target = target
        self.block = block = Block(target, space)
        self.other_work = 0.0  # the operations of the rest of a sweep, which make long trajectories cheaper
        self.setting = Setting(Metric(np.ones(target.size)), 1.0)
        self._sweeps = 0
        self._steps = 1.0
        self._promising: dict[str, bool] | None = None  # for each metric surveyed, whether it came close
        self._chosen = False
        self._rescued: frozenset[int] = frozenset()
        self._second_tries = 2 if target.smooth else 0
        coordinates = np.arange(target.size)
        self._cells = np.concatenate(
            [block.controls + np.array(NOTES), target.position + coordinates, target.gradient + coordinates]
        )

    def fresh(self) -> Self:
        twin = super().fresh()
        twin.block = self.block.fresh()
        return twin

    def statements(self) -> list[Any]:
        block = self.block
        return [block.transition] if self.target.alone else [block.prepare, block.enter, block.transition, block.leave]

    def settle(self) -> list[Any]:
        return [self.block.leave] if self.target.alone else []

    def notes(self) -> list[str]:
        return [
            f"In warm-up, chain {c + 1} stopped where the posterior has next to no mass, and was moved to another."
            for c in sorted(self._rescued)
        ]

    def statistics(self) -> dict[str, int]:
        names = {
            "diverging": h.DIVERGING,
            "n_steps": h.STEPS,
            "step_size": h.STEP_TAKEN,
            "energy": h.ENERGY,
            "acceptance_rate": h.ACCEPTANCE,
        }
        return {name: self.block.controls + control for name, control in names.items()}

    def work(self, chains: Chains) -> float:
        setting = self.setting
        steps = setting.length * (1 + 2 * setting.nuts_share) if self._chosen else self._steps
        each = float(self.block.draw_work(setting.metric, steps))
        return each + (setting.repeats - 1) * (each - self.block.boundary_work)

    def start(self, chains: Chains) -> None:
        block = self.block
        block.cores = chains.cores
        for chain in chains:
            self._enter(chain)
            if not chain.memory[block.controls + h.STEP]:
                gradient = block.gradients(chain, chain.memory[None, block.position])[0]
                scale = 1 / np.sqrt(1 + np.abs(np.nan_to_num(gradient, posinf=0, neginf=0)))
                block.explore(chain, Setting(Metric(scale), 0.25, stiffness=0.0), depth=FALLING_DEPTH)

    def begin(self, chains: Chains, window: Window) -> np.ndarray:
        for chain in chains:
            self.block.control(chain, {h.KEEP_GRADIENT: self.target.alone})
        return self._cells if self.target.alone else self._cells[: len(NOTES)]

    def learn(self, chains: Chains, window: Window, recorded: np.ndarray) -> bool:
        if not window.sweeps:
            return False
        self._steps = float(recorded[..., NOTES.index(h.STEPS)].mean())
        if self.target.alone:
            return self._learn(list(chains), self._split(recorded), window.remaining)
        # What matters is the block's distribution given the rest, which the sweeps do not show.
        for chain in chains:
            self._enter(chain)
        before = self.setting
        again = self._learn(list(chains), self._draw(list(chains), min(window.sweeps, 100)), window.remaining)
        # They do show whether the step suits all the values that the rest takes.
        rejected = 1 - float(recorded[..., NOTES.index(h.ACCEPTANCE)].mean())
        if before.length and self.setting.length and self.target.smooth and rejected > 2 * (1 - ACCEPTANCE):
            factor = max(0.3, np.sqrt((1 - ACCEPTANCE) / rejected))
            for chain in chains:
                chain.memory[self.block.controls + np.array([h.STEP, h.LENGTH])] *= factor, 1 / factor
        return again

    def freeze(self, chains: Chains) -> None:
        if not self._chosen:
            for chain in chains:
                if not self.target.alone:
                    self._enter(chain)
            while not self._chosen:
                count = min(max(DEFAULT_WINDOWS[0], self._sweeps // 2), 200)
                self._learn(list(chains), self._draw(list(chains), count), 0)
        for chain in chains:
            self.block.control(chain, {h.AIM: 0, h.KEEP_GRADIENT: 0})

    def _enter(self, chain: Chain) -> None:
        self.block.prepare.run(chain.memory, chain.rng)
        self.block.enter.run(chain.memory, chain.rng)
        self.block.moved(chain)

    def _split(self, recorded: np.ndarray) -> Draws:
        return Draws(*np.split(recorded, [len(NOTES), len(NOTES) + self.target.size], axis=2))

    def _draw(self, chains: list[Chain], count: int) -> Draws:
        for chain in chains:
            self.block.control(chain, {h.KEEP_GRADIENT: 1})
        return self._split(self.block.run(chains, count, self._cells))

    def _learn(self, chains: list[Chain], draws: Draws, remaining: int) -> bool:
        self._sweeps += draws.count
        if draws.count < 4:
            return False
        stage = APART if self._sweeps <= APART_SWEEPS else POOLED if self._sweeps < SETTLING_SWEEPS else SETTLED
        if remaining <= 1 and self._sweeps >= LEAST_SWEEPS:
            stage = FINAL
        with np.errstate(all="ignore"):
            draws = draws if stage == APART else self._topped_up(chains, draws, stage)
            rescued = stage >= SETTLED and self.target.alone and self._rescue(chains, draws)
            groups = [[c] for c in range(len(chains))] if stage == APART else self._groups(draws)
            far = self._far(draws) if stage > APART else np.ones(len(chains), bool)
            unsettled = stage >= SETTLED and (rescued or bool(far.any()) or _crawling(draws))
            if unsettled and remaining:
                stage = SETTLED
            if len(groups) > 1 or unsettled:
                self._promising = None
            for group in reversed(groups):  # the main group comes last, and leaves its setting
                own = draws if len(group) == len(chains) else draws[group]
                unsettled |= self._tune([chains[c] for c in group], own, stage, last=not remaining, far=any(far[group]))
        self._chosen = stage == FINAL and not remaining
        for chain in chains:
            self.block.leave.run(chain.memory, chain.rng)
        # Long trajectories often mean that the centring or the metric was learnt too early.
        length = self.setting.length
        if self._chosen and length > LONG and self._second_tries and self.block.step_work < CHEAP * length:
            self._second_tries, self._promising = self._second_tries - 1, None
            return True
        return unsettled

    def _topped_up(self, chains: list[Chain], draws: Draws, stage: int) -> Draws:
        each = self.block.draw_work(self.setting.metric, draws.note(h.STEPS).mean()) + 1500 * self.target.size
        count = int(min(SPARE_WORK * {POOLED: 0.1, SETTLED: 0.5, FINAL: 2}[stage] / each, 3000) / len(chains))
        return self._draw(chains, count) if count > 1.5 * draws.count else draws

    def _rescue(self, chains: list[Chain], draws: Draws) -> bool:
        """Move chains that are lost where there is next to no mass to the best chain, and give them its draws.

        A region's log mass is its mean log density plus its entropy. The spread of the draws bounds the entropy
        from above and that of the gradients from below, so a mode that could matter keeps its chain.
        """
        if self._sweeps < LEAST_SWEEPS or not self.target.smooth:
            return False
        late = draws[:, draws.count // 2 :].thinned(100 * len(chains))
        density = late.note(h.DENSITY).mean(axis=1)
        least = density - np.log(late.gradients.std(axis=1)).sum(axis=1)
        best = int(np.nan_to_num(least, nan=-np.inf, posinf=-np.inf).argmax())
        spread = np.maximum(late.positions.std(axis=1), late.positions[best].std(axis=0))
        lost = density + np.log(spread).sum(axis=1) < least[best] - NEGLIGIBLE - self.target.size
        # One that is still climbing may be on its way to a better mode, and gets more time.
        lost &= ~self._far(draws) | (self._sweeps > 1.5 * LEAST_SWEEPS)
        for c in np.flatnonzero(lost):
            for cells in (self.block.position, self.block.centring):
                chains[c].memory[cells] = chains[best].memory[cells]
            self.block.explore(chains[c], self.setting, depth=7)
            for values in (draws.notes, draws.positions, draws.gradients):
                values[c] = values[best]
        self._rescued |= set(np.flatnonzero(lost).tolist())
        return bool(lost.any())

    def _groups(self, draws: Draws) -> list[list[int]]:
        """The chains that can pool their draws, and then each of those that is somewhere else."""
        late = draws[:, draws.count // 2 :]
        steps = np.median(late.note(h.STEP), axis=1)
        together = steps > steps.max() / 20
        if self.target.alone:
            density = np.nan_to_num(np.median(late.note(h.DENSITY), axis=1), nan=-np.inf)
            best = int(density.argmax())
            together = (steps > steps[best] / 20) & (density >= density[best] - 30 - 3 * self.target.size)
        return [np.flatnonzero(together).tolist(), *([int(c)] for c in np.flatnonzero(~together))]

    def _far(self, draws: Draws) -> np.ndarray:
        """For each chain, whether its density is still climbing, or its gradient keeps pointing one way."""
        gradients = draws.thinned(100).gradients
        pulled = (gradients.mean(axis=1) ** 2 > 25 * gradients.var(axis=1)).any(axis=1)
        return (_trend(draws) > 1) | pulled & self.target.smooth

    def _tune(self, chains: list[Chain], draws: Draws, stage: int, *, last: bool, far: bool) -> bool:
        """Give the chains a new setting. True if they have since left the region that it was fitted to."""
        block, before = self.block, self.setting
        step = float(np.clip(np.median(draws.note(h.STEP)[:, -1]), 0.1, 1))
        if stage < FINAL:
            draws = draws[:, draws.count // 5 :]
        slowest = watched(block, draws) if stage == FINAL else None
        draws = draws.thinned(max(200, min(400, 1e7 / self.target.size), 1e5 / self.target.size))
        # The last draws serve the metric alone, since re-expressing them is slow.
        if self.target.effects and self._sweeps > DEFAULT_WINDOWS[0] and not (last and self._promising):
            draws = recentre(block, chains, draws.thinned(300), min(self._sweeps / 8, 24))
        metrics = candidates(block, chains, draws, stage, before.metric, far=far)
        if slowest is None:
            # The plain leapfrog loses energy on the way down, where an exact rotation may gain it.
            self.setting = Setting(next(iter(metrics.values())), step, stiffness=0.0 if far else 1.0)
            for chain in chains:
                block.explore(chain, self.setting, depth=(FALLING_DEPTH + (stage == SETTLED)) if far else 5 + stage)
            return False
        pooled = self.target.alone and agree(draws.positions)
        survey = Survey(block, chains, slowest, draws.positions[..., slowest], pooled, self.other_work)
        if self._promising:
            first = next(iter(metrics))
            metrics = {name: m for name, m in metrics.items() if name == first or self._promising.get(name, True)}
        if len(metrics) == 1 and self._promising and before.length:
            self.setting = replace(before, metric=next(iter(metrics.values())))
        else:
            scores, self.setting = survey.choose(metrics, step)
            self._promising = {name: score >= 0.75 * max(scores.values()) for name, score in scores.items()}
        # A survey's long trajectories can end a slow drift at once, and its choice does not suit the new place.
        now = np.array([chain.memory[block.position][slowest] for chain in chains])
        shifts = (now - survey.typical.mean(axis=1)) / survey.typical.std(axis=(0, 1))
        if not last and (np.abs(shifts) > ELSEWHERE).any():
            self.setting, self._promising = Setting(Metric(self.setting.metric.scale), step), None
            for chain in chains:
                block.explore(chain, self.setting, depth=5)
            return True
        self.setting = survey.polish(self.setting) if last else replace(self.setting, nuts_share=0.1)
        for chain in chains:
            block.install(chain, self.setting)
        return False


def _trend(draws: Draws) -> np.ndarray:
    """For each chain, the change in its density over the window. Noise stays between -1 and 1."""
    first, _, last = np.array_split(draws.note(h.DENSITY), 3, axis=1)
    return (last.mean(axis=1) - first.mean(axis=1)) / (3 * last.std(axis=1) + 1)


def _crawling(draws: Draws) -> bool:
    """Whether a density is falling, or the chains' densities are far apart.

    A scale that thousands of centred nodes share moves by tiny steps, and can take a thousand sweeps to arrive.
    """
    late = draws.note(h.DENSITY)[:, draws.count // 2 :]
    apart = np.ptp(late.mean(axis=1)) > 4 * np.median(late.std(axis=1)) + NEGLIGIBLE
    return bool(apart or (_trend(draws) < -1).any())
