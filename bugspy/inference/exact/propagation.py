"""Posteriors from a graph's junction tree, which is compiled again only for a question that it cannot answer."""

import bisect
import math
from functools import cached_property

import numpy as np

from bugspy.algebra.expr import NO_CELLS
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import flatten
from bugspy.errors import BugsError
from bugspy.graph import Graph
from bugspy.inference.exact.junction import Evidence, Junction, Potentials, Prior
from bugspy.inference.exact.limits import MOST_STATES, TooLarge, named, refuse_cuts
from bugspy.plan.slicing import mask_of

MOST_JOINT_ENTRIES = 1_000_000
_MOST_JOINT_TERMS = 2e9  # of the circuit, over all the passes that one joint table takes
MOST_CULPRITS = 12  # findings that a message lists


class Impossible(Exception):
    """The evidence has probability 0. With the data, that on `cells` is enough to make it so."""

    def __init__(self, cells: list[int]) -> None:
        self.cells = cells


class Compiler:
    """Keeps the junction tree of a graph. It covers all nodes, or if that is too large, those that matter."""

    def __init__(self, graph: Graph) -> None:
        refuse_cuts(graph, "queried exactly")
        self.graph, self.given = graph, graph.given()
        self.flow = Flow([*flatten(graph.deterministic), *graph.stochastic], graph.space.size)
        self.stochastic = mask_of(graph.space.size, *(nodes.cells for nodes in graph.stochastic))
        self.observed = self.stochastic & self.given
        for nodes in graph.stochastic:
            self.observed[nodes.cells] |= nodes.censored
        self._junction: Junction | None = None
        self._partial = False

    def junction(self, asked: np.ndarray, evidence: Evidence, prior: Prior | None) -> Junction:
        cells = np.concatenate([asked, list(evidence)]).astype(int)
        cells = np.unique(cells[~self.given[cells]])
        replaced = NO_CELLS if prior is None else prior.cells
        derived = cells[~self.stochastic[cells]].tolist()
        old = self._junction
        if old and old.potentials.kept[cells].all() and np.array_equal(old.potentials.replaced, replaced):
            self._check(old.potentials, cells, evidence)
            current = all(evidence.get(cell) == value for cell, value in old.read.items())
            if current and all(cell in old.derived for cell in derived):
                return old
            try:
                self._junction = Junction(old.potentials, sorted({*derived, *old.derived}), evidence)
                return self._junction
            except TooLarge:
                pass
        if not self._partial:
            try:
                return self._compile(np.ones(self.flow.size, bool), replaced, cells, evidence)
            except TooLarge:
                pass
        relevant = self.flow.upstream(np.concatenate([cells, replaced, np.flatnonzero(self.observed)]))
        junction = self._compile(relevant, replaced, cells, evidence)
        self._partial = True
        return junction

    def _compile(self, kept: np.ndarray, replaced: np.ndarray, cells: np.ndarray, evidence: Evidence) -> Junction:
        potentials = Potentials(self.graph, self.flow, kept, replaced)
        if len(replaced):
            self._check_prior(potentials, replaced)
        self._check(potentials, cells, evidence)
        self._junction = Junction(potentials, cells[~self.stochastic[cells]].tolist(), evidence)
        return self._junction

    def _check(self, potentials: Potentials, cells: np.ndarray, evidence: Evidence) -> None:
        """Refuse unknowns that are not finite, if they bear on the answer."""
        if not len(slots := potentials.open_slots(evidence)):
            return
        needed = self.observed | mask_of(self.flow.size, cells)
        for nodes in self.graph.stochastic:  # a part of a vector has no density without the rest
            needed[nodes.writes()] = needed[nodes.writes()].any(axis=1, keepdims=True)
        slots = slots[self.flow.upstream(np.flatnonzero(needed))[slots]]
        marked = mask_of(self.flow.size, slots)
        if culprits := [nodes for nodes in self.graph.stochastic if marked[nodes.cells].any()]:
            kinds = {nodes.law.distribution.discrete for nodes in culprits}
            words = ["continuous"] * (False in kinds) + [f"able to take over {MOST_STATES:,} values"] * (True in kinds)
            raise BugsError(
                f"An exact answer needs finite unknowns, but {named(self.graph, slots)} "
                f"{'is' if len(slots) == 1 else 'are'} {' or '.join(words)}.",
                culprits[0].origin and culprits[0].origin.span,
                remedy="Give values as data or evidence, "
                + "bound a count with T(,), " * (True in kinds)
                + "or use fit (bugspy run) or optimize instead.",
            )

    def _check_prior(self, potentials: Potentials, cells: np.ndarray) -> None:
        if (wrong := potentials.variable[cells] < 0).any():
            raise BugsError(
                f"A prior table is for unobserved finite nodes on the left of ~, not {named(self.graph, cells[wrong])}."
            )
        parents = self.flow.upstream(cells) & self.stochastic & ~self.given & ~mask_of(self.flow.size, cells)
        if parents.any():
            raise BugsError(
                f"The prior table leaves out {named(self.graph, np.flatnonzero(parents))}, on which "
                f"the model's prior for {named(self.graph, cells)} depends.",
                remedy="Add those nodes to the table.",
            )


class Posterior:
    """One propagation. Raises `Impossible`."""

    def __init__(self, junction: Junction, evidence: Evidence, prior: Prior | None) -> None:
        self.junction, self.evidence, self.prior = junction, evidence, prior
        self._inputs, constant = junction.log_inputs(evidence, prior)
        self._log_total, self._probabilities = junction.circuit.expected_counts(self._inputs)
        self.log_probability = self._log_total + constant
        self._check_parameters(constant)
        if not self.log_probability > -np.inf:
            raise Impossible(self._conflict())

    def _check_parameters(self, constant: float) -> None:
        """Refuse a node whose parameters are invalid in a state that is otherwise possible."""
        junction, penalties = self.junction, self.junction.potentials.factored.penalties
        inputs, pardoned = junction.log_inputs(self.evidence, self.prior, penalties)
        if pardoned == constant and np.array_equal(inputs, self._inputs):
            return

        def matters(cells: list[int]) -> bool:
            return junction.log_total(self.evidence, self.prior, cells) > self.log_probability + 1e-9

        cells = list(penalties)
        if matters(cells):
            nodes = penalties[cells[bisect.bisect(range(len(cells)), 0, key=lambda k: matters(cells[: k + 1]))]]
            conditions = dict.fromkeys(c.message for c in nodes.law.parameter_conditions())
            raise BugsError(
                f"{nodes.origin.text()} has invalid parameters for some possible values of its parents.",
                nodes.origin.span,
                details=[f"For {nodes.law.distribution.signature}, {'; '.join(conditions)}."],
                remedy="Check the parameters, and the subscripts in them, for every state of the parents.",
            )

    def _conflict(self) -> list[int]:
        """A minimal impossible subset: the end of the shortest impossible run of findings belongs to it."""

        def impossible(cells: list[int]) -> bool:
            return not self.junction.log_total({c: self.evidence[c] for c in cells}, self.prior) > -np.inf

        found: list[int] = []
        rest = list(self.evidence)
        while rest and not impossible(found):
            if len(found) == MOST_CULPRITS:
                return sorted(found + rest)
            last = bisect.bisect(range(len(rest) - 1), 0, key=lambda k: impossible(found + rest[: k + 1]))
            found.append(rest[last])
            del rest[last:]
        return sorted(found)

    def marginal(self, cell: int) -> tuple[np.ndarray, np.ndarray]:
        """A node's values and their probabilities."""
        if found := self.junction.indicators(cell):
            probabilities = self._probabilities[found[1]]
            return found[0], probabilities / probabilities.sum()
        values = self.junction.values(cell, self.evidence)
        value = self.evidence.get(cell, self.junction.potentials.graph.space.values[cell])
        return values, (values == value).astype(float)

    def joint(self, cells: list[int]) -> tuple[list[np.ndarray], np.ndarray]:
        """Each node's values, and the table. Conditioning on one node after another needs no wider clique."""
        circuit, values = self.junction.circuit, [self.marginal(cell)[0] for cell in cells]
        passes = math.prod(int((self.marginal(cell)[1] > 0).sum()) for cell in cells[:-1])
        if (entries := math.prod(map(len, values))) > MOST_JOINT_ENTRIES or (
            passes * len(circuit.terms) > _MOST_JOINT_TERMS
        ):
            raise TooLarge(
                f"The joint table of {named(self.junction.potentials.graph, np.array(cells))} is too large: it "
                f"would have {entries:.3g} entries.",
                remedy="Ask for fewer nodes at once.",
            )
        table, inputs = np.zeros([len(v) for v in values]), self._inputs.copy()

        def fill(index: tuple[int, ...], weight: float) -> None:
            cell = cells[len(index)]
            found = self.junction.indicators(cell)
            own = found[1] if found else slice(0)
            shares = circuit.expected_counts(inputs)[1][own] if found else self.marginal(cell)[1]
            if len(index) + 1 == len(cells):
                table[index] = weight * shares
                return
            before = inputs[own].copy()
            for state in np.flatnonzero(shares).tolist():
                inputs[own] = np.where(np.arange(len(before)) == state, before, -np.inf)
                fill((*index, state), weight * shares[state])
            inputs[own] = before

        fill((), 1.0)
        return values, table

    @cached_property
    def most_probable(self) -> tuple[dict[int, float], float]:
        """The likeliest joint values of the finite stochastic unknowns, and the log of their probability."""
        potentials = self.junction.potentials
        states, log_product = self.junction.elimination.most_probable(self._inputs)
        variables, dropped = potentials.variables, potentials.undetermined(self.evidence)
        pairs = zip(variables.cells.tolist(), (variables.lows + states[: len(variables)]).tolist(), strict=True)
        found = {cell: value for cell, value in pairs if not dropped[cell] and cell not in self.evidence}
        return found, log_product - self._log_total
