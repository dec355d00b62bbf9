"""The nodes that need a start, parents first, with the checks that their values must pass."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra.expr import NO_CELLS, Expr, load, rewrite
from bugspy.algebra.flow import Flow, schedule, stages
from bugspy.algebra.interval import Interval
from bugspy.algebra.plates import Assign, Recurrence, flatten, run
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.graph.graph import Graph, Nodes
from bugspy.inference.starts.annex import Annex
from bugspy.inference.starts.checks import Check, Verdict, checks_of
from bugspy.inference.starts.dependence import Dependence
from bugspy.inference.starts.formulas import compute, moved, new_plates, off_the_ends, prepared
from bugspy.inference.starts.leverage import drifts, leverage
from bugspy.inference.starts.proposals import Move, Proposal
from bugspy.inference.starts.search import Search, Unknowns

# Nodes that need one another are proposed all at once, this many times. A time series so starts level, where
# following it step by step would let it drift or explode.
_SWEEPS = 3


class Stage(NamedTuple):
    proposals: list[Proposal]
    statements: list[Any]
    recurrent: bool


class Problem:
    def __init__(self, graph: Graph, nodes: Sequence[Nodes], *, allow_saturation: bool) -> None:
        self.graph, space = graph, Annex(graph.space)
        nodes = [moved(n, space) for n in nodes if n.size]
        self.stages: list[Stage] = []
        self.plates: list[Any] = []
        definitions: list[tuple[np.ndarray | None, Expr]] = []
        for group, recurrent in _needed_stages(graph, nodes):
            proposals = [Proposal(member, space) for member in group if isinstance(member, Nodes)]
            plates = [member for member in group if not isinstance(member, Nodes)]
            statements = schedule(plates, graph.space.size) if recurrent else plates
            if allow_saturation:
                statements = [off_the_ends(statement) for statement in statements]
            self.stages.append(Stage(proposals, prepared(statements), recurrent))
            self.plates += plates
            definitions += [(p.cells, p.centre.tensor.expr) for p in proposals if p.centre is not None]
            definitions += [(p.cells, p.value) for p in flatten(statements) if isinstance(p, Assign)]
            definitions += [pair for s in statements if isinstance(s, Recurrence) for pair in drifts(s)]
        self.proposals = [proposal for stage in self.stages for proposal in stage.proposals]
        definitions += [(None, tensor.expr) for n in nodes for tensor in n.law.parameters]
        self.leverage = leverage(reversed(definitions), space.size)
        new_plates(space)
        self.checks = [check for n in nodes for check in checks_of(n, space)]
        self._helpers = new_plates(space)
        self.size = space.size + PADDING
        self._added, given = space.added_values(), graph.given()
        # Masks of cells. Those of a simplex or a covariance matrix are `joint`: they cannot change singly.
        self.unknown, self.discrete, self.joint = np.zeros((3, self.size), bool)
        for proposal in self.proposals:
            self.unknown[proposal.cells] = ~given[proposal.cells]
            self.discrete[proposal.cells] = proposal.discrete
            self.joint[proposal.cells] = proposal.domain is not None
        self._searches: dict[bytes, Search] = {}

    def with_inputs(self, graph: Graph) -> "Problem":
        """The same problem for a graph that differs only in the values of its inputs."""
        twin = copy.copy(self)
        twin.graph, twin._searches = graph, {}
        for name in ("dependence", "discrete_dependence"):  # they are built on first use, perhaps in another thread
            vars(twin).pop(name, None)
        return twin

    @property
    def has_recursion(self) -> bool:
        """Whether computed cells depend on one another in series."""
        return any(isinstance(s, Procedure | Recurrence) for stage in self.stages for s in stage.statements)

    @property
    def statements(self) -> list[Any]:
        """All that computes cells from the nodes' values, in order."""
        return [*(statement for stage in self.stages for statement in stage.statements), *self._helpers]

    def new_memory(self) -> np.ndarray:
        """The data and constants, and NaN in all other cells."""
        memory, space = np.full(self.size, np.nan), self.graph.space
        np.copyto(memory[: space.size], space.values, where=self.graph.given())
        memory[space.size : -PADDING] = self._added
        return memory

    def propose(
        self,
        memory: np.ndarray,
        rng: np.random.Generator,
        move: Move,
        after: Callable[[Proposal], None] = lambda _: None,
    ) -> None:
        """Give new values to some unknowns, parents first, and bring all computed cells up to date."""
        for stage in self.stages:
            if stage.recurrent and stage.proposals:
                for proposal in () if move.from_current else stage.proposals:
                    memory[proposal.cells[move.cells[proposal.cells]]] = np.nan
                compute(stage.statements, memory)
            for _ in range(_SWEEPS if stage.recurrent and stage.proposals and not move.from_current else 1):
                for proposal in stage.proposals:
                    proposal.propose(memory, rng, move, self.leverage)
                    after(proposal)
                compute(stage.statements, memory)
        run(self._helpers, memory)

    def refresh(self, memory: np.ndarray) -> None:
        compute(self.statements, memory)

    def judge(self, memory: np.ndarray) -> Verdict:
        broken, lowest, earlier = [], 0.0, np.False_
        for check in self.checks:
            value = check.value(memory)
            fails = ~np.isfinite(value) if check.is_density else value == 0
            broken.append(np.flatnonzero(fails & ~earlier))
            earlier = earlier | fails
            if check.is_density:
                lowest, earlier = min(lowest, value.min(where=~fails, initial=0.0)), np.False_
        return Verdict(broken, lowest)

    # The rest is needed only when the first proposal fails.

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence([*self.plates, *self._helpers], self.checks, self.unknown)

    @cached_property
    def discrete_dependence(self) -> Dependence:
        """That on the discrete unknowns alone. It is often far smaller, and usually all that is needed."""
        return Dependence([*self.plates, *self._helpers], self.checks, self.unknown & self.discrete)

    def with_ancestors(self, cells: np.ndarray) -> np.ndarray:
        """A mask of some unknowns, and those on which their distributions depend."""
        found = self._ancestry.upstream(np.flatnonzero(cells))
        return found & self.unknown

    @cached_property
    def _ancestry(self) -> Flow:
        return Flow([*self.plates, *(proposal.nodes for proposal in self.proposals)], self.size)

    def search(self, movable: np.ndarray) -> Search:
        key = np.packbits(movable).tobytes()
        if key not in self._searches:
            self._searches = dict(list(self._searches.items())[-1:])  # each may be as large as the model
            dependence = self.dependence if (movable & ~self.discrete).any() else self.discrete_dependence
            unknowns = _unknowns(self.proposals, self.unknown)
            plates, checks = self._constraints(dependence, movable, unknowns)
            self._searches[key] = Search(plates, checks, dependence.flow, unknowns.take(movable[unknowns.cells]))
        return self._searches[key]

    def _constraints(
        self, dependence: Dependence, movable: np.ndarray, unknowns: Unknowns
    ) -> tuple[list[Assign], list[Assign]]:
        """The formulas and checks that the movable cells reach, simplified by what each cell can hold at all."""
        lo = self.new_memory()
        whole, hi = lo == np.rint(lo), np.fmin(lo, np.inf)
        np.fmax(lo, -np.inf, out=lo)
        lo[unknowns.cells], hi[unknowns.cells], whole[unknowns.cells] = unknowns.lo, unknowns.hi, unknowns.integer
        varying = dependence.flow.downstream(np.flatnonzero(movable))

        def bounded(node: Expr) -> Expr | None:
            if node.op != "load":
                return None
            cells = node.data
            return load(cells, Interval(float(lo[cells].min()), float(hi[cells].max()), bool(whole[cells].all())))

        def simplified(plates: Iterable[Any]) -> list[Assign]:
            reached = (plate for plate in plates if isinstance(plate, Assign) and varying[plate.cells].any())
            return [Assign(plate.cells, rewrite([plate.value], bounded)[0]) for plate in reached]

        checks = simplified(map(Check.constraint, self.checks, dependence.vertices))
        return simplified([*self.plates, *self._helpers]), [check for check in checks if check.value.op != "const"]


def _needed_stages(graph: Graph, nodes: Sequence[Nodes]) -> Iterator[tuple[list[Any], bool]]:
    """The unobserved nodes and the plates that any of the nodes need, parents first."""
    plates = [*flatten(graph.deterministic), *graph.cuts, *(n for n in nodes if not n.observed)]
    needed = np.zeros(graph.space.size, bool)

    def need(plate: Any) -> None:
        for read in plate.reads():
            needed[read.cells[:1] if read.cells.strides[0] == 0 else read.cells] = True

    for n in nodes:
        need(n)
    kept = []
    for group, recurrent in reversed(stages(plates, graph.space.size)):
        if any(isinstance(plate, Nodes) or needed[plate.writes()].any() for plate in group):
            kept.append((group, recurrent))
            for plate in group:
                if not isinstance(plate, Nodes):
                    need(plate)
    return reversed(kept)


def _unknowns(proposals: Sequence[Proposal], unknown: np.ndarray) -> Unknowns:
    parts = [Unknowns(NO_CELLS, np.zeros(0), np.zeros(0), np.zeros(0, bool))]
    for proposal in proposals:
        lower, upper = proposal.outer_limits
        largest = 2.0**53 if proposal.discrete else 1e300
        columns = max(lower, -largest), min(upper, largest), proposal.discrete
        cells = proposal.cells[unknown[proposal.cells]]
        parts.append(Unknowns(cells, *(np.full(len(cells), column) for column in columns)))
    return Unknowns(*map(np.concatenate, zip(*parts, strict=True)))
