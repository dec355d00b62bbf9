"""`refit`: one model fitted to many data sets of the same shape, as in a simulation study."""

import os
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

from bugspy.errors import BugsError, BugsWarning, Problem
from bugspy.model import Model
from bugspy.monitors import Monitor
from bugspy.plan.choice import Choice
from bugspy.results import Fit
from bugspy.runs.inputs import Arrays, Inputs
from bugspy.runs.options import Settings
from bugspy.runs.recipe import Recipe
from bugspy.runs.refitter import Refitter
from bugspy.runs.remote import Shared, check_executor, results_of, warn_of_failure
from bugspy.sampler import Sampler

_TASK_SECONDS, _MOST_IN_A_TASK = 0.2, 64  # quick refits travel in batches
_TASKS_AHEAD = 128

Batch = list[tuple[int, Arrays]]  # each data set with its number, from 1


def refit(
    model: Model,
    datasets: Iterable[Any],
    inits: Any = None,
    *,
    monitor: Monitor = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    seed: int | None = None,
    cores: int | None = None,
    moments: Monitor = None,
    updates: Choice = None,
    executor: Executor | None = None,
) -> Iterator[Fit]:
    """The fit to each data set in turn, with nothing compiled or planned again.

    `model` is a `Model` with `inputs`, and each data set gives new values for some of them. The options are
    those of `fit`, but with a given number of `draws`, only fits 1, 2, 4, 8, ... are judged unasked.
    """
    if not isinstance(model, Model) or not model.graph.inputs:
        raise BugsError(
            "refit needs a Model that names the data to be replaced.",
            remedy='Write Model(model, data, inputs=["y"]).',
        )
    is_one = isinstance(datasets, Mapping | str | os.PathLike) or hasattr(datasets, "columns")
    if is_one or not isinstance(datasets, Iterable):
        raise BugsError("refit takes a list or a generator of data sets.", remedy='Write [{"y": y1}, {"y": y2}].')
    check_executor(executor)
    settings = Settings(monitor=monitor, moments=moments, draws=draws, warmup=warmup, thin=thin)
    sampler = Sampler(model, inits, chains=chains, seed=seed, cores=cores, updates=updates, progress=False)
    settings.check_room(sampler)
    sampler.warmup(settings.warmup)
    study = _Study(Refitter(sampler, settings), Inputs(model), datasets)
    return study.here() if executor is None else study.through(executor)


class _Study:
    def __init__(self, refitter: Refitter, inputs: Inputs, datasets: Iterable[Any]) -> None:
        self.refitter, self.inputs = refitter, inputs
        self.datasets = self._read(datasets)

    def here(self, batch: Iterable[tuple[int, Arrays]] | None = None) -> Iterator[Fit]:
        for number, arrays in self.datasets if batch is None else batch:
            try:
                result = self.refitter.fit(number, arrays, self.refitter.engine.chains.cores)
            except BugsError as error:
                raise _numbered(number, self._explained(arrays) or error) from None
            yield _with_warnings(number, *result)

    def through(self, executor: Executor) -> Iterator[Fit]:
        """Tasks run ahead, and their fits come in order. Those that fail are run again in this process."""
        engine, settings = self.refitter.engine, self.refitter.settings
        shared = Shared(self.refitter, Refitter.replayed, Recipe.of(engine, settings.warmup), settings)
        pending: deque[tuple[Batch, Future]] = deque()
        size, fault, warned = 1, None, False
        try:
            while True:
                while fault is None and len(pending) < _TASKS_AHEAD:
                    batch, fault = self._next_batch(size)
                    if not batch:
                        break
                    pending.append((batch, _submit(executor, shared, batch)))
                if not pending:
                    break
                batch, future = pending.popleft()
                try:
                    ((fits, seconds),) = results_of([future])
                except (Exception, CancelledError) as error:
                    yield from self.here(batch)  # which raises if the data are at fault
                    if not warned:
                        warn_of_failure(error)
                    warned = True
                else:
                    size = max(1, min(int(_TASK_SECONDS * len(fits) / max(seconds, 1e-6)), _MOST_IN_A_TASK))
                    yield from (_with_warnings(number, *own) for (number, _), own in zip(batch, fits, strict=True))
        finally:
            for _, future in pending:
                future.cancel()
        if fault:
            raise fault

    def _next_batch(self, size: int) -> tuple[Batch, BugsError | None]:
        """A fault is handed back, to be raised after the fits that come before it."""
        batch: Batch = []
        try:
            while len(batch) < size and (found := next(self.datasets, None)):
                batch.append(found)
        except BugsError as error:
            return batch, error
        return batch, None

    def _read(self, datasets: Iterable[Any]) -> Iterator[tuple[int, Arrays]]:
        for number, data in enumerate(datasets, 1):
            try:
                arrays = self.inputs.read(data)
            except BugsError as error:
                raise _numbered(number, error) from None
            yield number, arrays

    def _explained(self, arrays: Arrays) -> BugsError | None:
        """The error that `fit` would give for these data."""
        try:
            Sampler(self.inputs.check_fully(arrays), {}, chains=1, seed=self.refitter.engine.seed)
        except BugsError as error:
            return error
        return None


def _with_warnings(number: int, fit: Fit, cautions: list[str]) -> Fit:
    for caution in cautions:
        warnings.warn(f"Data set {number:,}: {caution}", BugsWarning, stacklevel=3)
    return fit


def _numbered(number: int, error: BugsError) -> BugsError:
    return BugsError([Problem(f"Data set {number:,} cannot be fitted."), *error.problems])


def _submit(executor: Executor, shared: Shared[Refitter], batch: Batch) -> Future:
    try:
        return executor.submit(_fit_batch, shared, batch)
    except Exception as error:  # the executor is broken or shut down
        failed: Future = Future()
        failed.set_exception(error)
        return failed


def _fit_batch(shared: Shared[Refitter], batch: Batch) -> tuple[list[tuple[Fit, list[str]]], float]:
    refitter, began = shared.get(), time.perf_counter()
    return [refitter.fit(number, arrays) for number, arrays in batch], time.perf_counter() - began
