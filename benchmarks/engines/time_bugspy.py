"""Time bugspy on one model and print the figures as JSON: `time_bugspy TASK MODEL FOLDER`.

The folder holds data.npz and inits.npz, so that reading the input costs next to no time or memory.
"""

import gc
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
import psutil

import bugspy
from benchmarks.engines.run_bugspy import prime
from bugspy.algebra.expr import NO_CELLS
from bugspy.inference.hamiltonian.update import HamiltonianUpdate
from bugspy.inference.sweep import Sweep

SECONDS = 0.4
Arrays = dict[str, np.ndarray]


def _seconds_each(run: Callable[[int], object]) -> float:
    """The CPU seconds of one repetition, from a call of `run(count)` that is long enough to time."""
    count = 4
    while True:
        start = process_time()
        run(count)
        if (seconds := process_time() - start) >= SECONDS:
            return seconds / count
        count *= int(np.clip(1.2 * SECONDS / max(seconds, 1e-6), 2, 100))


def _set_up(model: Path, data: Arrays, inits: Arrays | None) -> float:
    """The CPU seconds of all that comes before adaptation: from the text to one compiled sweep of the first plan."""
    start = process_time()
    sampler = bugspy.Sampler(bugspy.Model(model, data), inits, chains=1, seed=1, cores=1)
    chains, space, plan = sampler.chains, sampler.problem.space, sampler.planner.candidates()[0].build()
    assert plan is not None
    sweep = Sweep(plan.steps, space)
    chains.grow(space)
    sweep.start(chains)
    chains.run(sweep.procedure(), 1, NO_CELLS)
    return process_time() - start


def sweeps(model: Path, data: Arrays, inits: Arrays | None) -> dict[str, Any]:
    """CPU seconds of set-up and of the default warm-up, then of the chosen plan's sweep and gradient, for one chain."""
    figures: dict[str, Any] = {"setup": _set_up(model, data, inits), "gradient": None}
    gc.collect()
    sampler = bugspy.Sampler(bugspy.Model(model, data), inits, chains=1, seed=1, cores=1)
    start = process_time()
    sampler.warmup()
    figures["warmup"] = process_time() - start
    chains = sampler.chains
    figures["sweep"] = _seconds_each(partial(chains.run, sampler.sweep, cells=NO_CELLS))
    assert sampler.tuned is not None
    for update in sampler.tuned.sweep.updates:
        if isinstance(update, HamiltonianUpdate):
            chains.set(np.array([update.target.want_density]), 0.0)
            figures["gradient"] = _seconds_each(partial(chains.run, update.block.evaluate, cells=NO_CELLS))
    return figures


def first_draw(model: Path, data: Arrays, inits: Arrays | None) -> dict[str, Any]:
    """Wall-clock seconds until the default four chains have each made a sweep."""
    start = perf_counter()
    bugspy.Sampler(bugspy.Model(model, data), inits, seed=1).warmup(1)
    return {"seconds": perf_counter() - start, "outcome": "sampling"}


def default_fit(model: Path, data: Arrays, inits: Arrays | None) -> dict[str, Any]:
    """Wall-clock seconds of `fit` with its defaults, on two cores."""
    start = perf_counter()
    converged = bugspy.fit(model, data, inits, seed=1, cores=2).verdict.converged
    return {"seconds": perf_counter() - start, "outcome": "converged" if converged else "NOT CONVERGED"}


def spare_cores(model: Path, data: Arrays, inits: Arrays | None) -> dict[str, Any]:
    """Wall-clock seconds of one chain's draws on two cores, and how they compare with the same on one."""
    seconds, draws = [], []
    for cores in (1, 2):
        sampler = bugspy.Sampler(bugspy.Model(model, data), inits, chains=1, seed=1, cores=cores)
        sampler.sample(1, ["deviance"])
        start = perf_counter()
        draws.append(sampler.sample(500, ["deviance"])["deviance"])
        seconds.append(perf_counter() - start)
    same = "the same draws" if np.array_equal(draws[0], draws[1]) else "OTHER DRAWS"
    return {"seconds": seconds[1], "outcome": f"{seconds[0] / seconds[1]:.2f} times as fast as on one, with {same}"}


TASKS: dict[str, Callable[..., dict[str, Any]]] = {
    task.__name__: task for task in (sweeps, first_draw, default_fit, spare_cores)
}


def main(task: str, model: Path, folder: Path) -> None:
    prime()
    idle = psutil.Process().memory_info().rss / 1e6
    data, inits = (dict(np.load(folder / f"{name}.npz")) for name in ("data", "inits"))
    figures = TASKS[task](model, data, inits or None)
    print(json.dumps(figures | {"idle_megabytes": idle}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
