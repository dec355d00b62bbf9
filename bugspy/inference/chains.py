"""The chains' states, and running them side by side in threads."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bugspy.algebra.expr import CELL, NO_CELLS
from bugspy.algebra.tensor import Workspace
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.codegen.team import helpers
from bugspy.inference.interrupts import CtrlC, held
from bugspy.kernels.sweeps import run_sweeps
from bugspy.variates import stream_address

# Python regains control this often, for progress and Ctrl-C. The draws do not depend on it.
_SLICE_SECONDS = 0.02
# Shorter runs finish before threads would have started.
_THREADS_AFTER_SECONDS = 0.002
_GROWTH = 16  # of one slice over the last, in case the first sweeps were unusually cheap
_LINE = 8  # cells in a cache line, which is also the widest vector
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

_NOTHING = Procedure([])
_NO_COLUMNS = np.zeros((1, 0))


@dataclass(frozen=True, eq=False)
class Chain:
    memory: np.ndarray
    rng: np.random.Generator
    output_rng: np.random.Generator  # for draws made only for output, so that monitors change nothing

    @cached_property
    def streams(self) -> tuple[int, int]:
        return stream_address(self.rng), stream_address(self.output_rng)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. Every chain has made the first `complete` draws."""

    def __init__(self, complete: int) -> None:
        self.complete = complete


@dataclass
class Pace:
    """How long a step took lately, and so how many will fit in a given time."""

    seconds: float = 0.0
    most: int = 1

    def steps_in(self, seconds: float) -> int:
        return max(1, min(self.most, int(seconds / max(self.seconds, 1e-12))))

    def note(self, steps: int, seconds: float) -> None:
        self.seconds, self.most = seconds / steps, max(self.most, _GROWTH * steps)


def available_cores() -> int:
    """Those that this process may use. A container sees all of the machine's, but has a quota of their time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
        quota, period = map(int, _CPU_QUOTA.read_bytes().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def aligned_zeros(size: int) -> np.ndarray:
    memory = np.zeros(size + _LINE)
    first = -(memory.__array_interface__["data"][0] // memory.itemsize) % _LINE
    return memory[first : first + size]


class Chains:
    def __init__(self, chains: list[Chain], cores: int) -> None:
        self.chains = chains
        self.cores = cores
        self.on_progress: Callable[[int], None] = lambda _: None  # told of sweeps done, summed over chains
        self._laid_out = 0
        self._latest: tuple[Procedure, Procedure, int] | None = None  # what `_paces` were measured on
        self._paces: list[Pace] = []

    def __iter__(self) -> Iterator[Chain]:
        return iter(self.chains)

    def __len__(self) -> int:
        return len(self.chains)

    def get(self, cells: np.ndarray | int | slice) -> np.ndarray:
        return np.array([chain.memory[cells] for chain in self.chains])

    def set(self, cells: np.ndarray | int | slice, values: np.ndarray | float) -> None:
        """Give cells the same values in every chain."""
        for chain in self.chains:
            chain.memory[cells] = values

    def put(self, cells: np.ndarray | slice, rows: np.ndarray) -> None:
        """The inverse of `get`."""
        for chain, row in zip(self.chains, rows, strict=True):
            chain.memory[cells] = row

    def grow(self, space: Workspace) -> None:
        """Make room for the cells that the plan has laid out since, and fill in those that are known."""
        if self._laid_out == space.size:
            return
        for number, chain in enumerate(self.chains):
            if len(chain.memory) < space.size + PADDING:
                memory = aligned_zeros(space.size + space.size // 8 + 4096)
                # Pages that were never written stay untouched, and cost nothing.
                np.copyto(memory[: len(chain.memory)], chain.memory, where=chain.memory != 0)
                self.chains[number] = replace(chain, memory=memory)
        new = slice(self._laid_out, space.size)
        needed, folded = space.known[new].copy(), getattr(space, "folded", space.known[:0])[new]
        needed[: len(folded)] &= ~folded
        for chain in self.chains:
            np.copyto(chain.memory[new], space.values[new], where=needed)
        self._laid_out = space.size

    def each(self, procedure: Procedure) -> None:
        for chain in self.chains:
            procedure.run(chain.memory, chain.rng)

    def run(
        self,
        sweep: Procedure,
        count: int,
        cells: np.ndarray,
        *,
        output: Procedure | None = None,
        thin: int = 1,
        into: np.ndarray | None = None,
        grace: float = 0.0,
    ) -> np.ndarray:
        """`count` draws of `cells` from each chain, as (chain, draw, cell).

        Ctrl-C raises `Interrupted`, after up to `grace` more seconds in which the draws may yet be completed.
        """
        draws = np.empty((len(self), count, len(cells))) if into is None else into
        work = sweep, output or _NOTHING, thin
        if work != self._latest:
            self._latest, self._paces = work, [Pace() for _ in self.chains]
        run = _Run(self, *work, np.ascontiguousarray(cells, CELL), draws, self._paces)
        try:
            with held() if grace else contextlib.nullcontext(CtrlC()) as ctrl_c:
                run.finish(ctrl_c, grace)
        except KeyboardInterrupt:
            raise Interrupted(min(run.done) // thin) from None
        if ctrl_c:
            raise Interrupted(min(run.done) // thin)
        return draws


class _Run:
    """One call of `Chains.run`, cut into slices that any thread may take."""

    def __init__(
        self,
        chains: Chains,
        sweep: Procedure,
        output: Procedure,
        thin: int,
        cells: np.ndarray,
        draws: np.ndarray,
        paces: list[Pace],
    ) -> None:
        self.chains, self.thin, self.cells, self.draws, self.paces = chains, thin, cells, draws, paces
        self.sweep, self.output, self.no_output = sweep.address, output.address, _NOTHING.address
        self.parts = max(sweep.parts, output.parts)
        if not run_sweeps.overloads:  # loading it would spoil the first pace
            self._call(chains.chains[0], self.no_output, 0, NO_CELLS, _NO_COLUMNS)
        self.sweeps = draws.shape[1] * thin
        self.done = [0] * len(chains)  # sweeps
        self._waiting = set(range(len(chains))) if self.sweeps else set()
        self._lock = threading.Lock()

    def finish(self, ctrl_c: CtrlC, grace: float) -> None:
        def serve(seconds: float = _SLICE_SECONDS) -> None:
            while not ctrl_c.older_than(grace) and time.perf_counter() < deadline and self._take_turn(seconds):
                pass

        cores, count = self.chains.cores, len(self.chains)
        deadline = math.inf
        if cores == 1:
            return serve()
        if self.sweeps * sum(pace.seconds for pace in self.paces) < _THREADS_AFTER_SECONDS:
            deadline = time.perf_counter() + _THREADS_AFTER_SECONDS
            serve(_THREADS_AFTER_SECONDS)
        if not self._waiting:
            return
        with contextlib.ExitStack() as stack:
            for chain in self.chains if self.parts > 1 else ():  # helpers spin, so each needs a real core
                stack.enter_context(helpers(chain.memory, min(min(cores, available_cores()) // count, self.parts) - 1))
            pool, deadline = stack.enter_context(ThreadPoolExecutor(min(cores, count))), math.inf
            try:
                workers = [pool.submit(serve) for _ in range(min(cores, count))]
                while wait(workers, _SLICE_SECONDS).not_done:  # a timeout lets signals through
                    pass
            finally:
                deadline = -math.inf
        for worker in workers:
            worker.result()

    def _take_turn(self, seconds: float) -> bool:
        """Give a slice to the chain furthest behind, so that all end together. False if none is waiting."""
        with self._lock:
            if not self._waiting:
                return False
            self._waiting.remove(c := min(self._waiting, key=self.done.__getitem__))
        began = time.perf_counter()
        sweeps = self._advance(c, self.paces[c].steps_in(seconds))
        self.paces[c].note(sweeps, time.perf_counter() - began)
        self.done[c] += sweeps
        self.chains.on_progress(sweeps)
        if self.done[c] < self.sweeps:
            with self._lock:
                self._waiting.add(c)
        return True

    def _advance(self, c: int, most: int) -> int:
        """Make up to `most` sweeps, which under a large `thin` are only a part of one draw."""
        chain, (draw, made) = self.chains.chains[c], divmod(self.done[c], self.thin)
        if most < (left := self.thin - made):
            self._call(chain, self.no_output, most, NO_CELLS, _NO_COLUMNS)
            return most
        rows = self.draws[c, draw : draw + (1 if made else most // left)]
        self._call(chain, self.output, left, self.cells, rows)
        return len(rows) * left

    def _call(self, chain: Chain, output: int, thin: int, cells: np.ndarray, rows: np.ndarray) -> None:
        run_sweeps(self.sweep, output, chain.memory, *chain.streams, thin, cells, rows)
