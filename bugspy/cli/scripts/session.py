"""The state behind a script: a model, its chains and monitors, and the iteration that the script is at."""

import math
import os
from dataclasses import dataclass, field, replace

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.cli.console import note, show, warn
from bugspy.cli.scripts.monitors import RUNNING, Monitor
from bugspy.cli.scripts.reading import Action, Input
from bugspy.data import ChainInits, gather_inits, read_document
from bugspy.data.files import existing
from bugspy.errors import BugsError
from bugspy.model import Model
from bugspy.monitors import can_monitor, choose_monitors
from bugspy.results import Fit, join, judge
from bugspy.sampler import Sampler

_BLOCK = 5_000_000  # the most values held at once for monitors that keep only running moments


@dataclass
class Settings:
    """What the BUGS languages set with one command for others to use."""

    thin_updater: int = 1
    precision: int = 4
    beg: int = 1
    end: int = 2**62
    thin: int = 1
    first_chain: int = 1
    last_chain: int = 2**62


@dataclass
class Session:
    engine: str  # "jags", "openbugs" or "winbugs"
    seed: int | None
    cores: int | None
    quiet: bool
    command: str = ""  # the text of the command that is running
    log: list[str] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    interrupted: bool = False
    model_file: str | None = None
    data_files: list[str] = field(default_factory=list)
    inits: list[ChainInits] = field(default_factory=list)  # one for each chain
    iteration: int = 0  # as the script counts: our own warm-up may have been longer
    monitors: list[Monitor] = field(default_factory=list)
    dic_is_set: bool = False
    deviance: Fit | None = None  # since the DIC was set
    _model: Model | None = None
    _sampler: Sampler | None = None
    _restarts: int = 0

    def say(self, text: str) -> None:
        """Add to the log, as the engine would."""
        self.log.append(text)
        show(text)

    def note(self, text: str) -> None:
        if not self.quiet:
            note(text)

    def forget_model(self) -> None:
        self.judge()
        self._model, self._sampler, self.iteration = None, None, 0
        self.monitors, self.dic_is_set, self.deviance = [], False, None

    def compile(self, chains: int) -> None:
        if self.model_file is None:
            raise BugsError("No model has been read yet.")
        self.forget_model()
        dialect = "jags" if self.engine == "jags" else "winbugs"
        self._model = Model(existing(self.model_file), self.data_files, dialect=dialect)
        self.inits = [ChainInits()] * chains
        for text in self._model.notes[1:]:
            self.note(text)

    @property
    def is_compiled(self) -> bool:
        return self._model is not None

    @property
    def model(self) -> Model:
        if self._model is None:
            raise BugsError("The model has not been compiled yet.")
        return self._model

    @property
    def sampler(self) -> Sampler:
        if self._sampler is None:
            seed = None if self.seed is None else self.seed + self._restarts
            progress = False if self.quiet else None
            chains = len(self.inits)
            self._sampler = Sampler(
                self.model, self.inits, chains=chains, seed=seed, cores=self.cores, progress=progress
            )
        return self._sampler

    def restart(self) -> None:
        """Let new values or a new seed take effect. Chains that have run go on from where they are."""
        if self._sampler is not None and self._sampler.tuned is not None:
            self.inits = [ChainInits(dict(state)) for state in self._sampler.state()]
            self._restarts += 1
            self.deviance = None
        self._sampler = None

    def states(self) -> list[dict[str, np.ndarray]]:
        """Each chain's unobserved stochastic nodes, with NaN in the other cells of their variables."""
        graph, states = self.model.graph, self.sampler.state()
        unobserved = np.zeros(graph.space.size, bool)
        for nodes in graph.stochastic:
            unobserved[nodes.cells] = not nodes.observed
        unobserved &= ~graph.given()
        masks = {n: unobserved[v.cells] for n, v in graph.variables.items() if unobserved[v.cells].any()}
        held = sum(np.count_nonzero(~np.isnan(values)) for values in states[0].values())
        if self.sampler.tuned is None or held == np.count_nonzero(unobserved):
            return states
        fit = self.sampler.sample(1, list(masks))  # predictions exist only in a stored draw
        return [
            {name: np.where(mask, fit[name][chain, 0], np.nan) for name, mask in masks.items()}
            for chain in range(fit.chains)
        ]

    def chain_index(self, chain: int) -> int:
        if self.model and not 1 <= chain <= len(self.inits):
            raise BugsError(f"There is no chain {chain}: the model was compiled with {len(self.inits)}.")
        return chain - 1

    def load_inits(self, file: str, chains: list[int]) -> None:
        """Add a file's values to those that the chains have; NA leaves a value as it is."""
        indices = [self.chain_index(chain) for chain in chains]
        new = gather_inits(existing(file), 1)[0]
        self.restart()
        for k in indices:
            old, arrays = self.inits[k], dict(new.arrays)
            for name in arrays.keys() & old.arrays.keys():
                if arrays[name].shape == old.arrays[name].shape:
                    arrays[name] = np.where(np.isnan(arrays[name]), old.arrays[name], arrays[name])
            self.inits[k] = ChainInits(old.arrays | arrays, old.seed if new.seed is None else new.seed, new.origin)

    def monitor(self, reference: str, kind: str, thin: int = 1) -> bool:
        """Start to monitor the elements that are not yet monitored in this way; return whether it could."""
        if not can_monitor(self.model.graph, reference):
            return False
        name, shape, elements = self._resolve(reference)
        for other in self.monitors:
            if (other.name, other.kind) == (name, kind):
                elements = np.setdiff1d(elements, other.elements)
        if len(elements):
            self.monitors.append(Monitor(reference, kind, name, shape, elements, self.iteration + 1, thin))
        return True

    def clear(self, reference: str, kind: str) -> None:
        left = (m.only(~self._matches(m, reference)) if m.kind == kind else m for m in self.monitors)
        self.monitors = [monitor for monitor in left if len(monitor.elements)]

    def monitored(self, reference: str, *kinds: str) -> list[Monitor]:
        """The parts of monitors that a reference or `*` names, if they have draws."""
        found = (m.only(self._matches(m, reference)) for m in self.monitors if m.kind in kinds and m.count)
        return [monitor for monitor in found if len(monitor.elements)]

    def _matches(self, monitor: Monitor, reference: str) -> np.ndarray:
        if reference == "*":
            return np.ones(len(monitor.elements), dtype=bool)
        name, _, elements = self._resolve(reference)
        return np.isin(monitor.elements, elements) & (name == monitor.name)

    def _resolve(self, reference: str) -> tuple[str, tuple[int, ...], np.ndarray]:
        if reference == "deviance" and reference not in self.model.graph.variables:
            return reference, (), np.array([0])
        variable, elements = self.model.graph.resolve(reference)
        return variable.name, variable.shape, elements[variable.cells.flat[elements] != NOWHERE]

    def update(self, iterations: int, sweeps: int = 1) -> None:
        """Advance by `iterations`, each of `sweeps` sweeps, keeping what the monitors ask for."""
        if self.interrupted or not iterations:
            return
        end = self.iteration + iterations
        is_burn_in = not self.monitors and not self.dic_is_set
        if self.sampler.tuned is None:
            self.sampler.warmup()  # as long as it needs, however short the script's burn-in
            if is_burn_in:
                self.iteration = min(end, self.iteration + self.sampler.iteration // sweeps)
        while self.iteration < end and not self.interrupted:
            self._advance(end, sweeps)

    def _advance(self, end: int, sweeps: int) -> None:
        """Sample on the coarsest grid of iterations that holds those of every monitor."""
        active = [monitor for monitor in self.monitors if monitor.due <= end]
        grids = [(m.due, m.thin) for m in active] + [(self.iteration + 1, 1)] * self.dic_is_set
        first = min((due for due, _ in grids), default=end + 1)
        if skipped := first - self.iteration - 1:
            self.sampler.update(skipped * sweeps)
            self.iteration += skipped
        if not grids:
            return
        step = math.gcd(*(thin for _, thin in grids), *(due - first for due, _ in grids))
        draws = (end - first) // step + 1
        if running := sum(len(m.elements) for m in active if m.kind in RUNNING):
            draws = min(draws, 1 + _BLOCK // (running * len(self.inits)))
        references = [m.reference for m in active] + ["deviance"] * self.dic_is_set
        chosen = choose_monitors(self.model.graph, list(dict.fromkeys(references)))
        fit = self.sampler.record(chosen, draws, step * sweeps, continuing=self.deviance is not None)
        if fit.draws:
            iterations = first + step * np.arange(fit.draws)
            for monitor in active:
                monitor.record(fit.traces[monitor.name], iterations)
            if self.dic_is_set:
                part = replace(fit, traces={"deviance": fit.traces["deviance"]}, start=first, thin=1)
                self.deviance = part if self.deviance is None else join(self.deviance, part, part.deviance_record)
            self.iteration = int(iterations[-1])
        if fit.interrupted:
            self.interrupt()

    def interrupt(self) -> None:
        self.interrupted = True
        warn("Interrupted. Further updates are skipped, and the draws so far are written.")

    def judge(self) -> None:
        """The old engines leave convergence to the user, who is told here when it has failed."""
        if kept := {m.reference: m for m in self.monitors if m.blocks}.values():
            verdict = judge([m.fit().traces[m.name] for m in kept], self.model.graph.sorted_names)
            if not verdict.converged:
                warn(str(verdict))


def read_model(session: Session, file: Input) -> None:
    read_document(existing(file), [{}])
    session.forget_model()
    session.model_file = file


def read_data(session: Session, file: Input) -> None:
    session.data_files.append(str(existing(file)))


def set_seed(session: Session, seed: int) -> None:
    session.seed = seed
    session.restart()


def print_folder(session: Session, folder: Input = ".") -> None:
    session.say(os.path.abspath(folder))


def ignore(reason: str) -> Action:
    """An action that takes any arguments, and says why it does nothing."""

    def action(session: Session, *_: str, **__: str) -> None:
        session.note(f"Ignored {session.command}: {reason}.")

    return action
