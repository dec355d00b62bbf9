"""Storing draws in short rounds. Between rounds the chains, their draws and their totals all agree."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bugspy.errors import BugsError
from bugspy.graph.laws import is_trick
from bugspy.inference.chains import Interrupted, Pace
from bugspy.inference.interrupts import CtrlC, held
from bugspy.monitors import DEVIANCE
from bugspy.results import DevianceRecord, Fit, Moments
from bugspy.results.checkpoint_files import spread
from bugspy.runs.engine import Engine, Output
from bugspy.runs.remote import Remote
from bugspy.runs.store import DrawStore

_ROUND_SECONDS = 0.35
_REMOTE_ROUND_SECONDS = 3.0  # each chain's state travels there and back
_GRACE_SECONDS = 0.5  # after Ctrl-C, for the round to end


class Recording:
    """Consecutive draws of an engine's chains. With `continuing`, the totals for DIC are not begun afresh."""

    def __init__(
        self, engine: Engine, output: Output, thin: int, remote: Remote | None = None, *, continuing: bool = False
    ) -> None:
        self.engine, self.output, self.thin, self.remote = engine, output, thin, remote
        self.start = engine.iteration + 1
        self.store = DrawStore(len(engine.chains), len(output.cells))
        self.notes: list[str] = []
        self.interrupted = False
        self.in_step = True  # whether the chains stand just where the last stored draw left them
        self.after_round: Callable[[Recording], None] = lambda _: None
        engine.chains.set(output.moments.totals if continuing else output.tallies, 0.0)

    def extend_to(self, total: int) -> Fit:
        """All the draws, once there are `total`. Ctrl-C or a full disk gives fewer, marked as interrupted."""
        with held() as ctrl_c:
            self._fill(total, ctrl_c)
            return self.fit()

    def _fill(self, total: int, ctrl_c: CtrlC) -> None:
        assert self.engine.tuned is not None
        sweeps, store = self.thin * self.engine.tuned.sweeps, self.store
        self.interrupted = False
        try:
            store.reserve(total)
            with self.engine.showing("Sampling", (total - store.count) * sweeps):
                while store.count < total and not ctrl_c:
                    self._round(total - store.count, sweeps)
                    self.after_round(self)
        except KeyboardInterrupt:
            self.interrupted = True
        except (OSError, BugsError) as error:
            reason = f"No more draws could be stored: {getattr(error, 'strerror', None) or error}"
            if not store.count:
                raise error if isinstance(error, BugsError) else BugsError(f"{reason}.") from None
            self.notes.append(reason.splitlines()[0].rstrip(".") + ".")
            self.interrupted = True

    def _round(self, most: int, sweeps: int) -> None:
        engine, output, remote = self.engine, self.output, self.remote
        pace = output.paces.setdefault(sweeps, Pace())
        seconds = _REMOTE_ROUND_SECONDS if remote and remote.working else _ROUND_SECONDS
        draws = self.store.blank(min(most, pace.steps_in(seconds)))
        count, began, tallies = draws.shape[1], time.perf_counter(), engine.chains.get(output.tallies)
        try:
            if not (remote and remote.run(engine, output, sweeps, draws)):
                self._run_here(sweeps, draws)
            self.store.keep(draws)
        except BaseException:
            engine.chains.put(output.tallies, tallies)
            self.in_step = False
            raise
        pace.note(count, time.perf_counter() - began)
        engine.iteration += count * self.thin

    def _run_here(self, sweeps: int, draws: np.ndarray) -> None:
        engine, output, count = self.engine, self.output, draws.shape[1]
        try:
            engine.chains.run(
                engine.sweep,
                count,
                output.cells,
                output=output.procedure,
                thin=sweeps,
                into=draws,
                grace=_GRACE_SECONDS,
            )
        except Interrupted as stop:
            if stop.complete < count:
                raise

    def fit(self) -> Fit:
        """The draws so far. Ctrl-C meanwhile only marks them as interrupted."""
        with held() as ctrl_c:
            draws = self.store.values()
            fit = Fit(
                **spread(self.output.layout, draws),
                start=self.start,
                thin=self.thin,
                seed=self.engine.seed,
                skipped=self.output.monitors.skipped,
                notes=(
                    *(self.engine.tuned.notes() if self.engine.tuned else ()),
                    *self._rejections(),
                    *self._findings(),
                    *self.notes,
                ),
                moments=dict(self._moments()),
                deviance_record=self._deviance_record(draws),
                **self.engine.description,
            )
        fit.interrupted = self.interrupted or bool(ctrl_c)
        return fit

    def cautions(self) -> list[str]:
        """The notes that deserve a warning. Each begins with a line of the model."""
        return [*self._rejections(only_tricks=True), *self._findings()]

    def _findings(self) -> Iterator[str]:
        counted = self.output.cautions
        return counted.messages(self.engine.chains.get(counted.totals).sum(axis=0))

    def _moments(self) -> Iterator[tuple[str, Moments]]:
        if not (chosen := self.output.monitors.moments):
            return
        running, variables = self.output.moments, self.engine.model.graph.variables
        stops = np.cumsum([len(elements) for elements in chosen.values()])[:-1]
        means, variances = (np.split(x, stops, axis=1) for x in running.read(self.engine.chains.get(running.totals)))
        count = int(self.engine.chains.get(running.totals[0])[0])
        for (name, elements), mean, variance in zip(chosen.items(), means, variances, strict=True):
            yield name, Moments(name, variables[name].shape, elements, count, mean, variance)

    def _deviance_record(self, draws: np.ndarray) -> DevianceRecord | None:
        engine, deviance = self.engine, self.output.deviance
        if deviance is None or not draws.size:
            return None
        totals = engine.chains.get(deviance.totals).sum(axis=0)
        if not totals[0]:
            return DevianceRecord({})
        means, at_means = deviance.at_means(totals, engine.chains.chains[0].memory)
        censored = any(not nodes.observed for nodes, _ in engine.problem.likelihood)
        variance = None
        if DEVIANCE in engine.model.graph.variables:
            column = sum(len(part.elements) for part in self.output.layout if part.group != "sample_stats") - 1
            variance = float(draws[:, :, column].var(ddof=1)) if draws[:, :, column].size > 1 else None
        return DevianceRecord(
            dict(zip(deviance.names, means.tolist(), strict=True)),
            dict(zip(deviance.names, at_means.tolist(), strict=True)),
            discrete_parent=deviance.has_discrete_parent,
            counted="Each censored value counts by the probability of its interval." if censored else "",
            variance=variance,
        )

    def _rejections(self, *, only_tricks: bool = False) -> Iterator[str]:
        failures = self.engine.chains.get(self.engine.counters).sum(axis=0)
        counts: dict[Any, float] = {}
        for nodes, count in zip(self.engine.problem.counters.values(), failures.tolist(), strict=True):
            if count and (not only_tricks or is_trick(nodes, self.engine.model.graph.space.values)):
                counts[nodes.origin] = counts.get(nodes.origin, 0) + count
        for origin, count in counts.items():
            yield (
                f"Line {origin.span.line}: {count:,.0f} proposed states gave {origin.text()} invalid parameters "
                "and were rejected, which confines the prior to where the parameters are valid."
            )
