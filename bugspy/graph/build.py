"""From a parsed model and its data to the checked graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import flatten
from bugspy.algebra.tensor import Workspace
from bugspy.data import Dataset, check_codings
from bugspy.errors import BugsError, Problem, Span, did_you_mean
from bugspy.graph import censoring, usage
from bugspy.graph.cycles import describe_cycle, find_cycles
from bugspy.graph.expressions import Definitions, Evaluator
from bugspy.graph.faults import raise_any
from bugspy.graph.forward import draw_once, redraw_parents
from bugspy.graph.graph import Cut, Graph, Nodes
from bugspy.graph.laws import AMBIGUOUS, has_unknown_parameters
from bugspy.graph.layout import add_data
from bugspy.graph.lowering import Lowering
from bugspy.graph.names import join
from bugspy.graph.scope import MAX_SUBSCRIPTS, free_names
from bugspy.graph.undirected import as_joint
from bugspy.graph.uninformed import misspelt_responses, uninformed_flat_priors
from bugspy.graph.validity import check_values
from bugspy.library import find_distribution
from bugspy.syntax import Program, choose_dialect, read_colons, show, tree
from bugspy.syntax.dialect import DIALECTS, Mark

_LARGEST_UNUSED = 10_000  # a table may have many long columns that the model does not use


def build(
    program: Program,
    dataset: Dataset,
    dialect: str | None = None,
    *,
    inputs: Iterable[str] = (),
    seed: int = 0,
    for_sampling: bool = True,
) -> Graph:
    """The graph of a program as `parse` gives it, or a `BugsError` with every independent fault.

    The data variables in `inputs` can be replaced later: nothing is folded from them. `seed` serves the draws
    of a data block. Only a graph `for_sampling` must have data below each flat prior.
    """
    inputs = frozenset(inputs)
    if absent := sorted(inputs - dataset.arrays.keys()):
        raise BugsError(f"The data have no variable {absent[0]}.", remedy=did_you_mean(absent[0], dataset.arrays))
    for node in tree.walk(*program.declarations, *program.data, *program.model):
        if len(getattr(node, "subscripts", getattr(node, "sizes", ()))) > MAX_SUBSCRIPTS:
            raise BugsError(f"An array may have at most {MAX_SUBSCRIPTS} subscripts.", node.span)
    chosen, reason = choose_dialect(program, dialect, dataset.dialect_hint)
    job = _Job(program, dataset, inputs, seed=seed, explicit=dialect is not None, for_sampling=for_sampling)
    outcome = job.attempt(chosen)
    if job.marks and dialect is None and chosen != "winbugs":
        # Some of what only WinBUGS accepts shows only in the graph.
        chosen, reason = choose_dialect(program, None, dataset.dialect_hint, list(job.marks))
        if chosen == "jags":
            chosen, reason = None, "the model mixes JAGS and WinBUGS features"
        outcome = job.attempt(chosen)
    if isinstance(outcome, BugsError):
        raise outcome
    return replace(outcome, dialect_reason=reason)


@dataclass(frozen=True)
class _Job:
    program: Program
    dataset: Dataset
    inputs: frozenset[str]
    seed: int
    explicit: bool  # the user asked for the dialect
    for_sampling: bool
    marks: list[Mark] = field(default_factory=list)  # signs of WinBUGS, as they are found

    def attempt(self, dialect: str | None) -> Graph | BugsError:
        """Under an open dialect, ambiguous text is read both ways, and only one may make sense."""
        ambiguous = _ambiguities(self.program)
        if dialect is not None or not ambiguous:
            return self._read_as(dialect, dialect)
        jags, winbugs = (self._read_as(None, reading) for reading in DIALECTS)
        text, span = ambiguous[0]
        if isinstance(jags, Graph) and isinstance(winbugs, Graph):
            if _same_model(jags, winbugs):
                return jags
            return BugsError(
                f"The dialects read this differently, and both readings make sense: {text}.",
                span,
                remedy='Choose the dialect "jags" or "winbugs"' + (", or add brackets." if ":" in text else "."),
            )
        for graph, name in ((jags, "JAGS"), (winbugs, "WinBUGS")):
            if isinstance(graph, Graph):
                note = f"Line {span.line} is read as {name} reads it, since only that makes sense ({text})."
                return replace(graph, notes=(*graph.notes, note))
        # The reading with fewer faults is the likelier, and people who write 1:N-1 mostly mean 1:(N-1).
        return min((winbugs, jags), key=lambda error: len(getattr(error, "problems", ())))

    def _read_as(self, dialect: str | None, reading: str | None) -> Graph | BugsError:
        try:
            return self._build(read_colons(self.program, reading), dialect, reading)
        except BugsError as error:
            return error
        except MemoryError:
            return BugsError("The model does not fit in memory.", remedy="Check the loop bounds and array sizes.")

    def _build(self, program: Program, dialect: str | None, reading: str | None) -> Graph:
        notes = [*self.dataset.notes, *check_codings(program, self.dataset)]
        arrays = dict(self.dataset.arrays)
        warnings = []
        if program.data:
            if used := sorted(self.inputs & free_names(*program.data)):
                raise BugsError(f"{used[0]} cannot be replaced later, because the data block uses it.")
            block = self._lower(program, program.data, arrays, dialect, reading)
            raise_any(block.problems + check_values(block.ev, block.stochastic))
            arrays |= draw_once(block.ev, block.stochastic, self.seed)
            warnings = block.ev.warnings
            if any(not nodes.observed for nodes in block.stochastic):
                notes.append(f"The data block's random values were drawn once, with seed {self.seed}.")
        model = self._lower(program, program.model, arrays, dialect, reading)
        ev, space = model.ev, model.ev.space
        stochastic = [*model.stochastic, *(nodes for nodes, _ in ev.replicates)]
        cyclic = self._check_cycles(ev, stochastic, model.problems)
        notes += self._describe_bounds(model.stochastic)
        raise_any(model.problems + check_values(ev, model.stochastic))
        stochastic = [p for nodes in model.stochastic for p in censoring.with_winbugs_limits(ev, nodes, cyclic)]
        conditionals: list[Nodes] = []
        if cyclic.any():
            stochastic, conditionals = as_joint(stochastic, space)
            warnings += _cycle_warnings(ev, stochastic)
            notes += self._describe_conditionals(ev, conditionals)
        for nodes, from_prior in ev.replicates:
            stochastic += redraw_parents(nodes, stochastic, ev) if from_prior else [nodes]
        stochastic = censoring.absorb_intervals(stochastic, space)
        raise_any([*misspelt_responses(ev, stochastic, program, self.dataset)])
        raise_any([*uninformed_flat_priors(ev, stochastic)] if self.for_sampling else [])
        cuts = [plate for plate in space.plates if isinstance(plate, Cut)]
        deterministic = schedule([plate for plate in space.plates if not isinstance(plate, Cut)], space.size)
        space.plates, space.origin = [], None
        warnings += [*ev.warnings, *usage.cautions(program, dialect)]
        return Graph(
            space,
            usage.in_order_of_appearance(program, ev.variables),
            deterministic,
            stochastic,
            list(cuts),
            program=program,
            dialect=dialect,
            notes=(*notes, *usage.unused_data(program, self.dataset)),
            warnings=tuple({problem.message: problem for problem in warnings}.values()),
            inputs={name: cells.reshape(ev.variables[name].shape) for name, cells in ev.inputs.items()},
            sorted_names=usage.sorted_names(program, ev.variables),
            axes=usage.axes(program, self.dataset, ev.variables),
            conditionals=conditionals,
            doubtful_subscripts=ev.doubtful_subscripts,
        )

    def _lower(
        self,
        program: Program,
        block: tuple[tree.Statement, ...],
        arrays: Mapping[str, np.ndarray],
        dialect: str | None,
        reading: str | None,
    ) -> Lowering:
        definitions: Definitions = {}
        for relation, loops in tree.relations(block):
            definitions.setdefault(relation.target.name, []).append((relation, loops))
        ev = Evaluator(
            Workspace(), {}, definitions, dialect, explicit=self.explicit, reading=reading, data_names=frozenset(arrays)
        )
        used = free_names(*block)
        needed = used | free_names(*program.declarations) | self.inputs
        for name, values in arrays.items():
            if name in needed or values.size <= _LARGEST_UNUSED:
                add_data(ev, name, values)
        for name in sorted(self.inputs):
            ev.inputs[name] = cells = ev.variables[name].cells
            ev.space.known[cells[cells != NOWHERE]] = False
        lowering = Lowering(ev, {d.name: d for d in program.declarations if d.name in used})
        lowering.run()
        return lowering

    def _check_cycles(self, ev: Evaluator, stochastic: list[Nodes], problems: list[Problem]) -> np.ndarray:
        """The cells on cycles through stochastic nodes, which only WinBUGS allows."""
        latent = [nodes for nodes in stochastic if not nodes.observed]
        cyclic, cycle = find_cycles([*ev.space.plates, *latent], ev.space.size)
        if cycle is None:
            return cyclic
        problem = describe_cycle(ev, cycle, stochastic=True)
        assert problem.span is not None
        is_slip = ev.dialect != "winbugs" and sum(np.isin(nodes.cells, cycle).sum() for nodes in latent) == 1
        if ev.strict or is_slip:
            problems.append(problem)
            return cyclic
        self.marks.append(Mark("winbugs", "a cycle through ~", problem.span))
        return cyclic

    def _describe_conditionals(self, ev: Evaluator, conditionals: list[Nodes]) -> list[str]:
        """A note, or a warning unless WinBUGS is surely meant."""
        if not conditionals:
            return []
        names = join(dict.fromkeys(nodes.origin.name for nodes in conditionals))
        reading = f"The cycle through {names} is read as full conditional priors, as in WinBUGS."
        if self.explicit or self.dataset.dialect_hint == "winbugs":
            return [reading]
        ev.warn(reading, conditionals[0].origin.span, "Check that the cycle is meant.")
        return []

    def _describe_bounds(self, stochastic: list[Nodes]) -> list[str]:
        notes = []
        for nodes in stochastic:
            bounds = nodes.origin.statement.bounds
            if bounds and bounds.kind == "I" and tree.children(bounds) and has_unknown_parameters(nodes.law):
                self.marks.append(Mark("winbugs", "I(,) with unknown parameters", bounds.span))
                notes.append(
                    f"On line {bounds.span.line}, {show(bounds)} means censoring, as in WinBUGS. It is not "
                    "truncation, which is written T(,)."
                )
        return list(dict.fromkeys(notes))


def _cycle_warnings(ev: Evaluator, stochastic: list[Nodes]) -> list[Problem]:
    """Limits that bound one another are the usual way to order nodes, but any other cycle is suspect."""
    unbounded = [replace(nodes, censoring=(None, None)) for nodes in stochastic if not nodes.observed]
    cycle = find_cycles([*ev.space.plates, *unbounded], ev.space.size)[1]
    remedy = "As in WinBUGS, the model is the product of all the densities. Check that this is meant."
    return [] if cycle is None else [replace(describe_cycle(ev, cycle), remedy=remedy)]


def _ambiguities(program: Program) -> list[tuple[str, Span]]:
    found = [(usage.two_readings(colon), colon.span) for colon in program.ambiguous_colons]
    for relation, _ in tree.relations((*program.data, *program.model)):
        if isinstance(relation, tree.Stochastic) and relation.distribution.name in AMBIGUOUS:
            call = relation.distribution
            forms = (find_distribution(call.name, len(call.arguments), d, call.span).signature for d in DIALECTS)
            found.append(("JAGS has {} and WinBUGS has {}".format(*forms), call.span))
    return found


def _same_model(a: Graph, b: Graph) -> bool:
    def content(graph: Graph) -> list[object]:
        plates = flatten([*graph.deterministic, *graph.cuts])
        return [
            graph.space.values[graph.space.known].tobytes(),
            [(name, v.shape, v.cells.tobytes()) for name, v in graph.variables.items()],
            [(plate.writes().tobytes(), getattr(plate, "value", None)) for plate in plates],
            [(n.law.distribution, n.cells.tobytes(), [t.expr for t in n.tensors()]) for n in graph.stochastic],
        ]

    return content(a) == content(b)
