"""Warm-up: adapt each promising plan in turn, and keep the one with the most effective draws for its work."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bugspy.codegen.procedure import Procedure
from bugspy.inference.chains import Chains
from bugspy.inference.diagnostics import describe
from bugspy.inference.hamiltonian.update import NEGLIGIBLE
from bugspy.inference.sweep import Sweep, efficiency, spread_over
from bugspy.inference.update import NO_CELLS, Window
from bugspy.inference.windows import windows
from bugspy.plan.planner import Planner
from bugspy.plan.problem import cells_of
from bugspy.plan.steps import Plan
from bugspy.plan.target import Target

_GIBBS_WINDOWS = (50, 150, 300)
_MOST_EXTENSIONS = 8
_LEAST_FOR_TRIALS = 100  # sweeps: a shorter warm-up cannot judge, and takes the first plan
_TRIAL_WORK, _TRIAL_SWEEPS = 3e7, (200, 1000)
_GAIN = 1.3  # that a plan must be able to give, to be worth compiling
# An iteration is several sweeps where these are cheap and mix slowly, since storing and judging draws costs too.
_WANTED_EFFICIENCY, _ITERATION_WORK = 0.2, 5e5
_DIVERGENCE_PENALTY, _SLOWNESS = 100, 0.03
_SECOND_STARTS, _SECOND_START_WORK, _SECOND_START_SWEEPS = 5, 3e9, 10_000
_STUCK = 0.02  # effective draws for each sweep
_DISAGREEING, _DISAGREEMENT_PENALTY = 1.3, 10


@dataclass(frozen=True, eq=False)
class Tuned:
    plan: Plan
    sweep: Sweep
    iterations: int  # of adaptation
    sweeps: int = 1  # in each iteration
    cost: float = 0.0  # operations for one effective draw, if there was a trial
    apart: bool = False  # whether the chains disagreed in the trial
    astray: frozenset[int] = frozenset()  # those of them that had found no mode that seems to matter
    restarted: frozenset[int] = frozenset()  # chains that were astray earlier

    def notes(self) -> list[str]:
        again = [
            f"In warm-up, chain {c + 1} stuck or stopped at a far lower density than another, and was started again."
            for c in sorted(self.restarted)
        ]
        return [*again, *self.sweep.notes()]


def warm_up(
    planner: Planner, chains: Chains, length: int | None, restart: Callable[[int], None]
) -> tuple[Tuned, list[Tuned]]:
    """The best plan, ready to sample, and all that were tried. `restart` puts one chain back at its start."""
    candidates, space = planner.candidates(), planner.problem.space
    judge = length is None or length >= _LEAST_FOR_TRIALS
    tried: list[Tuned] = []
    for candidate in candidates if judge else candidates[:1]:
        cost = min((tuned.cost for tuned in tried), default=math.inf)
        if not candidate.hurdle < cost <= candidate.ceiling or (plan := candidate.build()) is None:
            continue
        sweep = Sweep(plan.steps, space)
        chains.grow(space)
        if tried and not _uses_gradients(plan) and _GAIN * sweep.work(chains) > cost:
            continue
        _hand_over(chains, tried[-1].sweep if tried else None, sweep)
        tuned = Tuned(plan, sweep, _adapt(plan, sweep, chains, length, cost))
        if tried and (work := sweep.work(chains)) > cost:
            tried.append(replace(tuned, cost=work))
            continue
        # Gradient updates pick their own length, so they need a trial only against a rival.
        alone = len(candidates) == 1 and _uses_gradients(plan)
        tried.append(_trial(tuned, chains) if judge and not alone and sweep.statements() else tuned)
    restarted = frozenset[int]()
    if length is None and min(tried, key=lambda tuned: tuned.cost).apart:
        for _ in range(_SECOND_STARTS):
            tried += _second_start(tried, chains, restart)
            restarted |= tried[-1].restarted
            if not tried[-1].astray:
                break
    best = min(tried, key=lambda tuned: tuned.cost)
    if best is not tried[-1]:
        _hand_over(chains, tried[-1].sweep, best.sweep)
    return replace(best, restarted=restarted), tried


def _hand_over(chains: Chains, old: Sweep | None, new: Sweep) -> None:
    if old is not None:
        chains.each(Procedure(old.settle()))
    new.start(chains)


def _second_start(tried: list[Tuned], chains: Chains, restart: Callable[[int], None]) -> list[Tuned]:
    """Where the chains are still apart, start those astray again, burn in by slices, and adapt afresh.

    Trajectories rush over a narrow mode and far out on the plateau beyond it, where slices walk. Other chains stay
    where they are, so modes that matter keep their chains and R-hat still shows them.
    """
    gibbs = next((tuned for tuned in tried if not _uses_gradients(tuned.plan)), None)
    joint = [tuned for tuned in tried if _uses_gradients(tuned.plan)]
    if gibbs is None or not joint:
        return []
    plan = joint[0].plan
    chains.each(Procedure(tried[-1].sweep.settle()))
    for chain in joint[-1].astray:
        restart(chain)
    gibbs.sweep.start(chains)
    count = int(min(_SECOND_START_WORK / gibbs.sweep.work(chains), _SECOND_START_SWEEPS))
    gibbs.sweep.begin(chains, Window(0, count, 0))
    chains.run(gibbs.sweep.procedure(), count, NO_CELLS)
    gibbs.sweep.freeze(chains)
    sweep = Sweep(plan.steps, plan.problem.space)
    chains.grow(plan.problem.space)
    _hand_over(chains, gibbs.sweep, sweep)
    tuned = _trial(Tuned(plan, sweep, _adapt(plan, sweep, chains, None)), chains)
    return [replace(tuned, restarted=joint[-1].astray)]


def readapt(untaught: Tuned, chains: Chains, length: int | None = None) -> Tuned:
    """A plan that was chosen before, adapted to new chains. `untaught` has a sweep that has never started."""
    sweep = untaught.sweep.fresh()
    sweep.start(chains)
    iterations = _adapt(untaught.plan, sweep, chains, length)
    # There is no trial to serve as further burn-in, and a slow plan needs as much more as it is slower.
    chains.run(sweep.procedure(), iterations * (untaught.sweeps - 1), NO_CELLS)
    return replace(untaught, sweep=sweep, iterations=iterations, restarted=frozenset())


def _uses_gradients(plan: Plan) -> bool:
    return any(isinstance(step.update, Target) for step in plan.steps)


def _adapt(plan: Plan, sweep: Sweep, chains: Chains, length: int | None, rival: float = math.inf) -> int:
    """Gives up late in warm-up if one sweep costs far more than the `rival` plan's effective draw."""
    lengths = list(windows(length) if length is not None or _uses_gradients(plan) else _GIBBS_WINDOWS)
    extra, number, total = _MOST_EXTENSIONS if length is None else 0, 0, 0
    while lengths:
        window = Window(number, lengths.pop(0), len(lengths))
        cells = sweep.begin(chains, window)
        chains.grow(plan.problem.space)
        recorded = chains.run(sweep.procedure(), window.sweeps, cells)
        if sweep.learn(chains, window, recorded) and extra and len(lengths) < 3:
            lengths, extra = windows()[-3:], extra - 1
        number, total = number + 1, total + window.sweeps
        if len(lengths) < 3 and sweep.work(chains) > 2 * rival:
            return total
    sweep.freeze(chains)
    return total


def _trial(tuned: Tuned, chains: Chains) -> Tuned:
    plan, sweep = tuned.plan, tuned.sweep
    latents = [x for x in plan.problem.latents if x.nodes.origin.name not in plan.problem.graph.sorted_names]
    cells = spread_over([x.cells for x in latents if not x.discrete] or [x.cells for x in latents])
    statistics = sweep.statistics()
    noted = [statistics[name] for name in ("diverging", "energy") if name in statistics]
    affordable = _TRIAL_WORK / max(sweep.work(chains), 1)
    count = int(np.clip(affordable, *_TRIAL_SWEEPS))
    body, output = (
        Procedure(sweep.statements()),
        Procedure(sweep.settle(np.zeros(plan.problem.space.size, bool))),
    )
    draws = chains.run(body, count, np.append(cells, noted), output=output)
    divergences, energy = draws[:, :, len(cells) :].mean(axis=1).T if noted else np.zeros((2, 1))
    share = efficiency(draws := draws[:, :, : len(cells)])
    # A slow chain's rare excursions, such as into the neck of a funnel, show only in a longer run.
    if share < _WANTED_EFFICIENCY and (thin := int(min(3 / share, 10 * affordable / count))) > 1:
        draws = chains.run(body, count, cells, output=output, thin=thin)
        if (thinned := efficiency(draws)) < 0.5:
            share = min(share, thinned / thin)
    work = sweep.work(chains)
    # Where cost is close, the plan that mixes well and finds the same answer in each chain is the safer one.
    doubt = (1 + _DIVERGENCE_PENALTY * divergences.mean()) * (1 + _SLOWNESS / share)
    apart = bool((describe(draws).rhat > _DISAGREEING).any())
    doubt *= _DISAGREEMENT_PENALTY if apart else 1
    sweeps = max(1, int(min(_WANTED_EFFICIENCY / share, _ITERATION_WORK / max(work, 1))))
    astray = _astray(energy, share, len(cells_of(latents))) if apart else frozenset()
    return Tuned(plan, sweep, tuned.iterations, 1 if noted else sweeps, doubt * work / share, apart, astray)


def _astray(energy: np.ndarray, share: float, size: int) -> frozenset[int]:
    """The chains whose mean energy is far above the least, or else all but that one if they hardly move."""
    gaps = np.nan_to_num(energy - np.nanmin(energy, initial=np.inf), nan=np.inf)
    far = gaps > NEGLIGIBLE + size
    return frozenset(np.flatnonzero(far if far.any() or share > _STUCK else gaps > 0).tolist())
