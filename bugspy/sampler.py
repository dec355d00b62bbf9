"""`Sampler`: the chains of one model, alive between calls."""

import weakref
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from bugspy.data import gather_inits
from bugspy.errors import BugsError, whole_number
from bugspy.inference.chains import Interrupted, available_cores
from bugspy.inference.update import NO_CELLS
from bugspy.inference.warmup import Tuned
from bugspy.model import Model, fresh_seed
from bugspy.monitors import Monitor, Monitors, choose_monitors
from bugspy.plan.choice import Choice
from bugspy.results import Fit
from bugspy.results.labels import references
from bugspy.runs.engine import Engine
from bugspy.runs.options import MOST_CHAINS, check_updates
from bugspy.runs.recording import Recording
from bugspy.runs.remote import Remote, check_executor
from bugspy.runs.store import check_room


class Sampler(Engine):
    """Chains for a `Model`. Making one checks the initial values and completes them, but compiles nothing.

    `updates` overrides the planner: "single-site", "gibbs", "collapsed" or "hamiltonian" throughout, or a
    mapping from a variable's name to "slice", "metropolis", "conjugate" or "hamiltonian". `progress=None`
    shows a bar on a terminal. With an `executor`, its workers make the stored draws.
    """

    def __init__(
        self,
        model: Model,
        inits: Any = None,
        *,
        chains: int = 4,
        seed: int | None = None,
        cores: int | None = None,
        updates: Choice = None,
        progress: bool | None = None,
        executor: Executor | None = None,
    ) -> None:
        count = whole_number("chains", chains, 1, MOST_CHAINS)
        cores = available_cores() if cores is None else whole_number("cores", cores, 1)
        check_updates(updates)
        check_executor(executor)
        model = model if isinstance(model, Model) else Model(model, data_seed=seed)
        root = whole_number("seed", model.fresh_seed or fresh_seed() if seed is None else seed, 0, 2**64)
        given = gather_inits(model.document.inits if inits is None else inits, count)
        # A seed in the initial values, as JAGS users give it, serves unless the call names one.
        given = [own if seed is None and own.seed is not None else replace(own, seed=root) for own in given]
        super().__init__(model, given, root, updates, cores, progress)
        self.executor = executor
        self._remote: Remote | None = None
        self._chosen: dict[object, Monitors] = {}
        self._latest: weakref.WeakKeyDictionary[Fit, Recording] = weakref.WeakKeyDictionary()

    def warmup(self, n: int | None = None) -> None:
        """Choose and adapt the updates, for `n` iterations or as many as they need. Later calls burn in."""
        n = None if n is None else whole_number("warmup", n, 0)
        if self.tuned is not None:
            self.update(n or 0)
            return
        self.warm_up(n)
        if self.executor is not None:
            self._remote = Remote(self.executor, self, n)

    def update(self, n: int) -> None:
        """Advance every chain by `n` iterations, storing nothing."""
        n, sweeps = whole_number("The number of iterations", n, 0), self._ready().sweeps
        if n:
            self._latest.clear()
        try:
            with self.showing("Updating", n * sweeps):
                self.chains.run(self.sweep, n, NO_CELLS, thin=sweeps)
        except Interrupted as stop:
            self.iteration += stop.complete
            raise KeyboardInterrupt from None
        self.iteration += n

    def sample(self, draws: int, monitor: Monitor = None, thin: int = 1, *, moments: Monitor = None) -> Fit:
        """The next `draws` stored draws of each chain. Ctrl-C returns those made so far.

        Of the nodes in `moments`, only a running mean and variance are kept.
        """
        key = tuple(None if nodes is None else references(nodes) for nodes in (monitor, moments))
        if key not in self._chosen:
            self._chosen[key] = choose_monitors(self.model.graph, *key)
        return self.record(self._chosen[key], draws, thin)

    def extend(self, fit: Fit, draws: int) -> Fit:
        """The latest `Fit` of this sampler, with `draws` more draws of the same nodes."""
        draws = whole_number("draws", draws, 1)
        if not isinstance(fit, Fit) or fit not in self._latest:
            raise BugsError("Only the latest fit of a sampler can be extended, before any other update.")
        recording = self._latest[fit]
        check_room(len(self.chains), draws, recording.output.monitors.width)
        return self._fill(recording, recording.store.count + draws)

    def record(self, monitors: Monitors, draws: int, thin: int = 1, *, continuing: bool = False) -> Fit:
        """`sample` for monitors already chosen. When `continuing`, DIC also covers the previous call."""
        draws, thin = whole_number("draws", draws, 1), whole_number("thin", thin, 1)
        check_room(len(self.chains), draws, monitors.width)
        return self._fill(self.recording(monitors, thin, continuing=continuing), draws)

    def recording(self, monitors: Monitors, thin: int, *, continuing: bool = False) -> Recording:
        """A recording from the next iteration on, with no draws yet."""
        self._ready()
        output = self.output(monitors)
        self._latest.clear()
        return Recording(self, output, thin, self._remote, continuing=continuing)

    def _fill(self, recording: Recording, total: int) -> Fit:
        fit = recording.extend_to(total)
        self._latest.clear()
        self._latest[fit] = recording
        return fit

    def _ready(self) -> Tuned:
        if self.tuned is None:
            self.warmup()
        assert self.tuned is not None
        return self.tuned
