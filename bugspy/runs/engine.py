"""The compiled chains of one model: their starts, their warm-up, the code for their output, and their state."""

import contextlib
import copy
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bugspy.codegen.procedure import Procedure
from bugspy.data import ChainInits
from bugspy.graph import Nodes
from bugspy.inference.blas import one_blas_thread
from bugspy.inference.chains import Chain, Chains, Pace
from bugspy.inference.runaway import refuse_runaways
from bugspy.inference.starts import find_starts
from bugspy.inference.update import NO_CELLS
from bugspy.inference.warmup import Tuned, warm_up
from bugspy.model import Model
from bugspy.monitors import DEVIANCE, Monitors
from bugspy.plan.cautions import Cautions
from bugspy.plan.choice import Choice
from bugspy.plan.moments import RunningMoments
from bugspy.plan.outputs import Deviance, outputs
from bugspy.plan.planner import Planner
from bugspy.plan.problem import cells_of, lower
from bugspy.plan.rolling import rolled
from bugspy.progress import progress_bar
from bugspy.results.checkpoint_files import Columns
from bugspy.runs.description import describe_model

# Each chain's streams of random numbers.
SWEEPS, OUTPUTS, STARTS = range(3)


@dataclass(frozen=True, eq=False)
class Output:
    """The code that runs at each stored draw, and where it leaves its results."""

    monitors: Monitors
    procedure: Procedure
    layout: list[Columns]
    cells: np.ndarray  # of each column
    deviance: Deviance | None
    moments: RunningMoments
    cautions: Cautions
    paces: dict[int, Pace] = field(default_factory=dict)  # of the draws, for each thinning

    @cached_property
    def tallies(self) -> np.ndarray:
        """The cells that add up over the draws."""
        return np.concatenate([part.totals for part in (self.moments, self.deviance, self.cautions) if part])


class Snapshot(NamedTuple):
    """All that one chain needs to go on, in any process whose warm-up gave the same `Engine.digest`."""

    memory: np.ndarray  # as far as warm-up laid it out; the output's cells may lie anywhere after that
    streams: list[dict[str, Any]]
    tallies: np.ndarray


def generator(seed: int | None, chain: int, stream: int, *key: int) -> np.random.Generator:
    entropy = np.random.SeedSequence([seed or 0, chain], spawn_key=(stream, *key))
    return np.random.Generator(np.random.SFC64(entropy))


def stream_states(chain: Chain) -> list[dict[str, Any]]:
    """The states of a chain's generators, in JSON's types."""
    states = chain.rng.bit_generator.state, chain.output_rng.bit_generator.state
    return [{**state, "state": {"state": state["state"]["state"].tolist()}} for state in states]


class Engine:
    """`inits` has an entry for each chain, whose `seed` fixes that chain's random numbers."""

    def __init__(
        self, model: Model, inits: list[ChainInits], seed: int, updates: Choice, cores: int, progress: bool | None
    ) -> None:
        self.model, self.inits, self.seed, self.progress = model, inits, seed, progress
        self.iteration = 0  # of each chain so far, warm-up included
        self.tuned: Tuned | None = None
        self.tried: list[Tuned] = []
        graph = model.graph if isinstance(updates, Mapping) else rolled(model.graph)  # a mapping needs the names
        self.problem = lower(graph, integrate=updates != "single-site")
        self.planner = Planner(self.problem, updates)
        self._outputs: dict[Any, Output] = {}
        self._settle: Procedure | None = None
        self.start(self._find_starts([own.arrays for own in inits]), cores)

    @property
    def started_nodes(self) -> list[Nodes]:
        return [*self.problem.roles.sampled, *self.problem.roles.integrated]

    @cached_property
    def given_cells(self) -> np.ndarray:
        """The cells that a start fills in."""
        cuts, inputs = self.problem.roles.cuts, self.model.graph.inputs.values()
        groups = [cells_of(self.problem.latents), *(cut.cells for cut in cuts), *inputs]
        return np.concatenate([cells.ravel() for cells in groups])

    def start(self, values: Sequence[np.ndarray], cores: int, *key: int) -> None:
        """Make new chains, with `values` in their `given_cells`. Each `key` gives other random numbers."""
        self.starts = values
        chains = [
            Chain(np.zeros(0), generator(own.seed, c, SWEEPS, *key), generator(own.seed, c, OUTPUTS, *key))
            for c, own in enumerate(self.inits)
        ]
        self.chains = Chains(chains, cores)
        self.chains.grow(self.problem.space)
        self._place(values)

    def move_to(self, nodes: list[dict[str, np.ndarray]]) -> None:
        """Put warmed-up chains at values like those of `state`."""
        assert self.tuned is not None
        self._place(self._find_starts(nodes))
        self.tuned.sweep.start(self.chains)

    def warm_up(self, length: int | None) -> None:
        try:
            with self.showing("Warming up", None), one_blas_thread():
                tuned, self.tried = warm_up(self.planner, self.chains, length, lambda c: self._place(self.starts, [c]))
            sweep = tuned.sweep.procedure()
            self.chains.run(sweep, 0, NO_CELLS)  # compiles now, while Ctrl-C is not held back
        except KeyboardInterrupt:  # adaptation may have left the nodes anywhere
            self.start(self.starts, self.chains.cores)
            raise
        refuse_runaways(self.model.graph, self.chains)
        self.adopt(tuned, sweep)

    def adopt(self, tuned: Tuned, sweep: Procedure) -> None:
        """End the warm-up."""
        self.chains.set(self.counters, 0.0)
        self.sweep, self._state_size = sweep, self.problem.space.size
        self.iteration, self.tuned = tuned.iterations, tuned

    def digest(self) -> str:
        """Taken straight after warm-up, this tells whether two processes have made the very same sampler."""
        assert self.tuned is not None
        steps = [step.method for step in self.tuned.plan.steps]
        digest = hashlib.sha256(repr((steps, self.tuned.sweeps, self.iteration)).encode())
        for chain in self.chains:
            digest.update(chain.memory[: self._state_size].data)
            digest.update(repr(stream_states(chain)).encode())
        return digest.hexdigest()

    def snapshot(self, chain: Chain, output: Output) -> Snapshot:
        """Its memory is a view, to be used before the chain moves."""
        return Snapshot(chain.memory[: self._state_size], stream_states(chain), chain.memory[output.tallies])

    def restore(self, chain: Chain, output: Output, snapshot: Snapshot) -> None:
        memory = chain.memory[: self._state_size]
        np.copyto(memory, snapshot.memory, where=memory.view(np.int64) != snapshot.memory.view(np.int64))
        chain.memory[output.tallies] = snapshot.tallies
        chain.rng.bit_generator.state, chain.output_rng.bit_generator.state = snapshot.streams

    def state(self) -> list[dict[str, np.ndarray]]:
        """Each chain's current values of the nodes that it updates, as initial values (NaN elsewhere)."""
        if self.tuned is not None and self._settle is None:
            self._settle = Procedure(self.tuned.sweep.settle())
            self.chains.grow(self.problem.space)
        for chain in self.chains if self._settle else ():
            assert self._settle is not None
            self._settle.run(chain.memory, copy.deepcopy(chain.output_rng))  # looking changes no later draw
        updated = np.zeros(self.problem.space.size, bool)
        updated[cells_of(self.problem.latents)] = True
        variables = {n: v.cells for n, v in self.model.graph.variables.items() if updated[v.cells].any()}
        return [
            {name: np.where(updated[cells], chain.memory[cells], np.nan) for name, cells in variables.items()}
            for chain in self.chains
        ]

    def output(self, monitors: Monitors) -> Output:
        if monitors.key not in self._outputs:
            self._outputs[monitors.key] = self._compile(monitors)
        self.chains.grow(self.problem.space)
        return self._outputs[monitors.key]

    def _compile(self, monitors: Monitors) -> Output:
        assert self.tuned is not None
        variables, sweep = self.model.graph.variables, self.tuned.sweep
        stored = [
            (Columns("traces", name, variables[name].shape, elements), variables[name].cells.ravel()[elements])
            for name, elements in monitors.elements.items()
        ]
        moments = RunningMoments(
            self.problem.space, replace(monitors, elements=monitors.moments).cells(self.model.graph)
        )
        deviance = self._deviance if monitors.deviance else None
        wanted = np.concatenate([moments.cells, *(cells for _, cells in stored)])
        program = outputs(self.problem, wanted, deviance, checked=True)
        assert program.cautions is not None
        procedure = Procedure([*sweep.settle(program.reads), *program.statements, *moments.tally()])
        if deviance:  # a node of the user's with that name wins
            group = "" if DEVIANCE in monitors.elements else "traces"
            stored.append((Columns(group, DEVIANCE), np.array([deviance.cell])))
        stored += [(Columns("sample_stats", name), np.array([cell])) for name, cell in sweep.statistics().items()]
        cells = np.concatenate([np.zeros(0, int), *(cells for _, cells in stored)]).astype(np.int32)
        _ = procedure.address  # compiled now, while Ctrl-C is not held back
        return Output(
            monitors, procedure, [columns for columns, _ in stored], cells, deviance, moments, program.cautions
        )

    @cached_property
    def counters(self) -> np.ndarray:
        return np.array(list(self.problem.counters), int)

    @cached_property
    def description(self) -> dict[str, Any]:
        return describe_model(self.model)

    @contextlib.contextmanager
    def showing(self, title: str, sweeps: int | None) -> Iterator[None]:
        total = None if sweeps is None else sweeps * len(self.chains)
        with progress_bar(title, total, self.progress) as self.chains.on_progress:
            yield

    @cached_property
    def _deviance(self) -> Deviance:
        return Deviance(self.problem)

    def _find_starts(self, inits: list[dict[str, np.ndarray]]) -> list[np.ndarray]:
        rngs = [generator(own.seed, c, STARTS) for c, own in enumerate(self.inits)]
        return find_starts(self.model.graph, self.started_nodes, inits, rngs, self.given_cells)

    def _place(self, values: Sequence[np.ndarray], chains: Iterable[int] | None = None) -> None:
        for c in range(len(values)) if chains is None else chains:
            memory = self.chains.chains[c].memory
            memory[self.given_cells] = values[c]
            self.problem.space.refresh_companions(memory)
