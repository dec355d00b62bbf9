"""A compiled junction tree, on which any evidence is propagated without compiling again.

Each value of each node has an indicator among the circuit's inputs (Darwiche 2003). Evidence sets indicators to
zero, and the derivative of the log total by an indicator is the probability of its value.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bugspy.algebra.expr import NO_CELLS, evaluate
from bugspy.algebra.flow import Flow, schedule
from bugspy.algebra.plates import run
from bugspy.errors import BugsError
from bugspy.graph import Graph
from bugspy.inference.exact import limits
from bugspy.inference.exact.derived import Derivation, Values, distinct_values
from bugspy.inference.exact.factors import factorise
from bugspy.plan.elimination.network import FIRST_INPUT, Network, offsets
from bugspy.plan.elimination.scopes import Scopes
from bugspy.plan.elimination.tabulate import Tables
from bugspy.plan.slicing import mask_of

Evidence = Mapping[int, float]  # cells and their values


class Potentials:
    """The tables of the nodes under the mask `kept`, other than the priors of the cells `replaced`."""

    def __init__(self, graph: Graph, flow: Flow, kept: np.ndarray, replaced: np.ndarray) -> None:
        self.graph, self.flow, self.kept, self.replaced = graph, flow, kept, replaced
        self.factored = factored = factorise(graph, flow, kept, replaced)
        self.variables = factored.variables
        self.variable = np.full(flow.size, -1)  # of each cell
        self.variable[self.variables.cells] = np.arange(len(self.variables))
        self.is_slot = mask_of(flow.size, factored.slots)
        self.network = Network.of(self.variables.sizes, [])
        self._cells, self._constants, self._feasible = NO_CELLS, factored.problem.factors, True
        if len(self.variables):
            scopes = Scopes(factored.problem, self.variables)
            limits.check_tables(scopes)
            tables = Tables(scopes, prune=False)
            self.network, self._feasible = tables.network, tables.feasible
            self._cells = tables.input_cells(np.arange(tables.inputs))
            self._constants = [*scopes.others, *(tables.fixed_factors() if tables.feasible else [])]
        space = factored.problem.space
        self._statements = schedule(factored.problem.definitions.needed(self._constants, self._cells), space.size)
        self._latest: tuple[Evidence, tuple[np.ndarray, float]] | None = None

    @property
    def inputs(self) -> int:
        return len(self._cells)

    def in_slots(self, evidence: Evidence) -> dict[int, float]:
        return {cell: value for cell, value in evidence.items() if self.is_slot[cell]}

    def open_slots(self, evidence: Evidence) -> np.ndarray:
        return np.setdiff1d(self.factored.slots, np.array(list(evidence), int))

    def undetermined(self, evidence: Evidence) -> np.ndarray:
        """A mask of the slots without evidence, and of all below them."""
        slots = self.open_slots(evidence)
        return self.flow.downstream(slots) if len(slots) else mask_of(self.flow.size)

    def memory(self, evidence: Evidence) -> np.ndarray:
        factored, given = self.factored, self.in_slots(evidence)
        memory = factored.problem.space.values.copy()
        memory[list(given)] = list(given.values())
        memory[factored.switches] = ~self.undetermined(given)[factored.switched]
        memory[list(factored.penalties)] = -np.inf
        return memory

    def log_values(self, evidence: Evidence, pardoned: Iterable[int] = ()) -> tuple[np.ndarray, float]:
        """The logs of the inputs, and of the factors that hold no variable.

        A `pardoned` penalty lets its nodes' invalid parameters pass.
        """
        given, pardoned = self.in_slots(evidence), list(pardoned)
        if not pardoned and self._latest is not None and self._latest[0] == given:
            return self._latest[1]
        memory = self.memory(given)
        memory[pardoned] = 0.0
        run(self._statements, memory)
        constant = sum(evaluate(f.guarded, memory, (f.size,)).sum() for f in self._constants)
        found = memory[self._cells], float(constant) if self._feasible and constant > -np.inf else -np.inf
        if not pardoned:
            self._latest = given, found
        return found


@dataclass(frozen=True, eq=False)
class Prior:
    """A joint distribution for some nodes, in place of their own: an axis for each, over its `values`."""

    cells: np.ndarray
    values: list[np.ndarray]
    probabilities: np.ndarray


class Junction:
    """The circuit for some potentials, with indicators for all variables and for the cells `derived`.

    Deterministic nodes may read slots, whose values they take from `evidence`.
    """

    def __init__(self, potentials: Potentials, derived: list[int], evidence: Evidence) -> None:
        self.potentials, graph, variables = potentials, potentials.graph, potentials.variables
        self._starts = potentials.inputs + offsets(variables.sizes)
        self.inputs = int(self._starts[-1])
        self.derived: dict[int, tuple[np.ndarray, int]] = {}  # values, and the indicator of the first
        sizes, extra = variables.sizes, []
        self.read: dict[int, float | None] = {}  # the slots whose values are built in
        if derived:
            derivation = Derivation(graph, variables, potentials.memory(evidence))
            behind = potentials.flow.upstream(np.array(derived))
            self.read = {c: evidence.get(c) for c in np.flatnonzero(behind & potentials.is_slot).tolist()}
            try:
                tables = derivation.of(derived)
            except OverflowError:
                raise limits.too_large(graph, np.array(derived), limits.MOST_TABLE_ENTRIES) from None
            for cell, (scope, array) in zip(derived, tables, strict=True):
                values, code = distinct_values(array)
                self.derived[cell] = values, self.inputs
                extra.append(Values(scope, FIRST_INPUT + self.inputs + code))
                self.inputs += len(values)
            sizes, extra = np.array(derivation.sizes, np.int64), [*extra, *derivation.links]
        self._prior = self.inputs
        if len(replaced := potentials.variable[potentials.replaced]):
            entries = int(sizes[replaced].prod())
            extra.append(Values(tuple(replaced), FIRST_INPUT + self.inputs + np.arange(entries)))
            self.inputs += entries
        indicators = Network(
            sizes,
            np.arange(len(variables) + 1),
            np.arange(len(variables)),
            offsets(variables.sizes),
            FIRST_INPUT + np.arange(self._starts[0], self._starts[-1]),
        )
        others = Network.of(sizes, [(np.array([scope], int), array[None]) for scope, array in extra])
        network = _product(sizes, [potentials.network, indicators, others])
        self.elimination = limits.junction_tree(graph, variables.cells, network, self.inputs)
        self.circuit = self.elimination.circuit

    def indicators(self, cell: int) -> tuple[np.ndarray, slice] | None:
        """A node's values and their inputs, or None if it is neither a variable nor derived."""
        if (v := self.potentials.variable[cell]) >= 0:
            variables, first = self.potentials.variables, int(self._starts[v])
            values = variables.lows[v] + np.arange(variables.sizes[v])
        elif cell in self.derived:
            values, first = self.derived[cell]
        else:
            return None
        return values, slice(first, first + len(values))

    def values(self, cell: int, evidence: Evidence) -> np.ndarray:
        """The values that a node can take. One that is fixed and not finite has only its own."""
        if found := self.indicators(cell):
            return found[0]
        factored = self.potentials.factored
        value = evidence.get(cell, self.potentials.graph.space.values[cell])
        low, high = factored.lows[cell], factored.highs[cell]
        finite = high - low < limits.MOST_STATES and value % 1 == 0
        return np.arange(low, high + 1) if finite else np.array([value])

    def log_inputs(
        self, evidence: Evidence, prior: Prior | None, pardoned: Iterable[int] = ()
    ) -> tuple[np.ndarray, float]:
        """The circuit's inputs, and the log of what multiplies its total."""
        potentials, inputs = self.potentials, np.zeros(self.inputs)
        inputs[: potentials.inputs], constant = potentials.log_values(evidence, pardoned)
        dropped = potentials.undetermined(evidence)
        for cell, value in evidence.items():
            if not dropped[cell] and (found := self.indicators(cell)):
                inputs[found[1]] = np.where(np.isclose(found[0], value, rtol=1e-11, atol=0), 0.0, -np.inf)
        # A variable whose factor is switched off must count once, not once for each state.
        spare = np.repeat(dropped[potentials.variables.cells], potentials.variables.sizes)
        spare[self._starts[:-1] - self._starts[0]] = False
        inputs[self._starts[0] : self._starts[-1]][spare] = -np.inf
        if prior is not None:
            with np.errstate(divide="ignore"):
                inputs[self._prior :] = np.log(self._spread(prior)).ravel()
        return inputs, constant

    def log_total(self, evidence: Evidence, prior: Prior | None, pardoned: Iterable[int] = ()) -> float:
        inputs, constant = self.log_inputs(evidence, prior, pardoned)
        return self.circuit.log_total(inputs) + constant

    def _spread(self, prior: Prior) -> np.ndarray:
        """The prior's probabilities over all the states of its variables."""
        variables, graph = self.potentials.variables, self.potentials.graph
        own = self.potentials.variable[prior.cells]
        states = [values - variables.lows[v] for v, values in zip(own, prior.values, strict=True)]
        for cell, v, state in zip(prior.cells, own, states, strict=True):
            if (wrong := ~np.isin(state, np.arange(variables.sizes[v]))).any():
                value = state[wrong][0] + variables.lows[v]
                raise BugsError(f"The prior has the value {value:g}, which {graph.name_of(cell)} cannot take.")
        table = np.zeros(variables.sizes[own])
        table[np.ix_(*(state.astype(int) for state in states))] = prior.probabilities
        return table

    def cliques(self) -> list[tuple[np.ndarray, int]]:
        """The maximal cliques, as the cells of their nodes and their numbers of entries."""
        tree, cells = self.elimination.triangulation, self.potentials.variables.cells
        step_of, widths = np.argsort(tree.order), np.diff(tree.separator_starts)
        members = [tree.clique(step) for step in range(len(tree.order))]
        maximal = np.ones(len(members), bool)
        for clique in members:
            if len(clique) > 1 and widths[parent := step_of[clique[1:]].min()] == len(clique) - 2:
                maximal[parent] = False
        sizes = tree.clique_sizes
        found = [(members[k][members[k] < len(cells)], int(sizes[k])) for k in np.flatnonzero(maximal)]
        return [(cells[np.sort(own)], size) for own, size in found if len(own)]


def _product(sizes: np.ndarray, parts: list[Network]) -> Network:
    return Network(
        sizes.astype(np.int64),
        offsets(np.concatenate([part.arities for part in parts])),
        np.concatenate([part.scopes for part in parts]).astype(np.int32),
        offsets(np.concatenate([np.diff(part.entry_starts) for part in parts])),
        np.concatenate([part.entries for part in parts]).astype(np.int32),
    )
