"""`Answer`: the exact posterior under some evidence, in the names and labels that the user wrote."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.answers.probabilities import (
    MOST_ROWS,
    Configuration,
    JointTable,
    Labels,
    Marginal,
    State,
    shortened,
    show_exp,
    show_probability,
    state_of,
    value_of,
)
from bugspy.errors import BugsError
from bugspy.graph.names import count_of, join
from bugspy.inference.exact.junction import Junction, Prior
from bugspy.inference.exact.limits import TooLarge, named
from bugspy.inference.exact.network import Element, Network
from bugspy.inference.exact.propagation import MOST_CULPRITS, Impossible, Posterior
from bugspy.model import Model

if TYPE_CHECKING:
    import pandas as pd


def references_in(nodes: Any) -> tuple[str, ...] | None:
    if nodes is None:
        return None
    listed = nodes if isinstance(nodes, Iterable) and not isinstance(nodes, str) else [nodes]
    split = (re.split(r",(?![^\[]*\])", item) if isinstance(item, str) else [item] for item in listed)
    return tuple(part.strip() if isinstance(part, str) else part for parts in split for part in parts)


@dataclass(frozen=True, eq=False, repr=False)
class Answer(Mapping[str, Any]):
    """`answer["x"]` maps each value of `x` to its probability. For an array it maps each element's name to that.

    An answer never changes: `observe`, `retract` and `next_case` give new ones that share its junction tree.
    """

    model: Model
    _network: Network
    _nodes: tuple[str, ...] | None
    _evidence: dict[Element, float]
    _prior: JointTable | None
    _posteriors: list[Posterior] = field(default_factory=list, init=False)

    def __getitem__(self, node: str) -> Any:
        marginals = self._marginals(self._network.elements(node))
        variable, flat = self._network.graph.resolve(node)
        is_one = len(flat) == 1 and (not variable.shape or "[" in node)
        return marginals[0] if is_one else {marginal.node: marginal for marginal in marginals}

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for name, _ in self._asked) if self._nodes is None else self._nodes)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, node: object) -> bool:
        try:
            return bool(self._network.elements(node))  # type: ignore[arg-type]
        except BugsError:
            return False

    @property
    def log_probability(self) -> float:
        """Of the data and the evidence together. It is a log density if some of these are continuous."""
        return self._posterior([]).log_probability

    @property
    def probability(self) -> float:
        return float(np.exp(self.log_probability))

    @property
    def evidence(self) -> dict[str, State]:
        """All findings, whether from the data or added since."""
        network = self._network
        found = {e: v for name in network.graph.variables for e, v in network.observations(name).items()}
        return {network.name(e): self._state(e, value) for e, value in (found | self._evidence).items()}

    def observe(self, evidence: Mapping[str, Any]) -> "Answer":
        """The answer with more findings, such as `{"xray[2]": 1}`. A finding of None is retracted."""
        if not isinstance(evidence, Mapping):
            raise BugsError("Evidence must map nodes to states.", remedy='Write {"xray": 1, "risk[2]": "low"}.')
        findings: dict[Element, Any] = {}
        for reference, given in evidence.items():
            variable, flat = self._network.graph.resolve(reference)
            states = np.array(given, object).ravel().tolist()
            if len(states) not in (1, len(flat)):
                raise BugsError(f"{reference} has {count_of(len(flat), 'element')}, not {len(states)}.")
            states *= len(flat) // len(states)
            defined = set(self._network.elements(reference))
            pairs = (((variable.name, k), state) for k, state in zip(flat.tolist(), states, strict=True))
            findings |= {element: state for element, state in pairs if element in defined}
        compiler, fixed = self._network.compiler, set()
        for element in findings:
            if compiler.given[cell := self._network.cell(element)]:
                if not compiler.stochastic[cell]:
                    raise BugsError(f"{self._network.name(element)} is a constant, so it takes no evidence.")
                fixed.add(element[0])
        answer = self._opening(fixed)
        values = dict(answer._evidence)
        for element, state in findings.items():
            values.pop(element, None)
            if state is not None and state == state:
                labels = answer._labels(element) if isinstance(state, str) else {}
                values[element] = value_of(answer._network.name(element), state, labels)
        return replace(answer, _evidence=values)._solved()

    def retract(self, *nodes: str) -> "Answer":
        """The answer without the findings on these nodes, or with none named, without any."""
        if nodes:
            return self.observe(dict.fromkeys(references_in(nodes) or ()))
        return replace(self._opening(self._observed), _evidence={})._solved()

    def next_case(self, *nodes: str) -> "Answer":
        """An answer with no findings, whose prior for `nodes` is their joint posterior in this one."""
        return replace(self._opening(self._observed), _evidence={}, _prior=self.joint(*nodes))._solved()

    def joint(self, *nodes: str | Iterable[str]) -> JointTable:
        network = self._network
        references = [reference for given in nodes for reference in references_in(given) or ()]
        elements = list(dict.fromkeys(e for reference in references for e in network.elements(reference)))
        if not 0 < len(elements) <= 32:
            raise BugsError(f"A joint table takes from 1 to 32 nodes, not {len(elements):,}.")
        axes, array = self._posterior(elements).joint([network.cell(e) for e in elements])
        return JointTable(tuple(map(network.name, elements)), axes, array, list(map(self._labels, elements)))

    def most_probable(self) -> Configuration:
        """The likeliest joint states of the finite stochastic nodes. It need not hold each one's likeliest."""
        values, log_probability = self._complete.most_probable
        pairs = ((element, values.get(self._network.cell(element))) for element in self._unknowns())
        found = Configuration({self._network.name(e): self._state(e, v) for e, v in pairs if v is not None})
        found.log_probability = log_probability
        return found

    def cliques(self) -> list[tuple[str, ...]]:
        """The maximal cliques of the junction tree. Nodes that the data fix are in none."""
        names = {self._network.cell(element): self._network.name(element) for element in self._unknowns()}
        cliques = self._posterior([]).junction.cliques()
        return [tuple(names[cell] for cell in cells.tolist() if cell in names) for cells, _ in cliques]

    def rows(self) -> Iterator[tuple[str, State, float]]:
        """The node, state and probability of each state of the nodes asked for."""
        for element in self._asked:
            marginal = self._marginal(self._of_asked, element)
            yield from ((marginal.node, state, p) for state, p in marginal.items())

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(list(self.rows()), columns=["node", "state", "probability"])

    def text(self, most: int | None = MOST_ROWS) -> str:
        """The table of marginals, with at most so many rows, and the probability of the evidence."""

        def lines() -> Iterator[list[str]]:
            yield ["node", "state", "probability"]
            last = ""
            for node, state, p in self.rows():
                yield [node * (node != last), str(state), show_probability(p)]
                last = node

        parts = [shortened(lines(), most) if self._asked else "", self.evidence_text()]
        if self._nodes is None:
            shown = {element[0] for element in self._asked} | {element[0] for element in self._evidence}
            if left := [name for name in dict(self._unknowns()) if name not in shown]:
                parts.append(f"Left out, as not finite or too large to tabulate: {join(left)}.")
        return "\n\n".join(filter(None, parts)) or "The model has no unknowns and no evidence."

    __repr__ = text

    def evidence_text(self) -> str:
        if not self._evidence and not self._network.compiler.observed.any():
            return ""
        word, log = "density" if self._is_density() else "probability", self.log_probability
        return f"The evidence has {word} {show_exp(log)} (log {log:z.4f})."

    def cliques_text(self, most: int | None = MOST_ROWS) -> str:
        cliques = self.cliques()
        lines = [f"  {', '.join(clique)}" for clique in sorted(cliques, key=len, reverse=True)[:most]]
        more = ["  ... and smaller ones"] * (len(lines) < len(cliques))
        return "\n".join([f"The junction tree has {count_of(len(cliques), 'clique')}.", *lines, *more])

    def _is_density(self) -> bool:
        compiler = self._network.compiler
        seen = compiler.stochastic & compiler.given
        seen[list(self._cells)] = True
        return any(seen[n.cells].any() for n in compiler.graph.stochastic if not n.law.distribution.discrete)

    @property
    def _observed(self) -> set[str]:
        return {name for name in self._network.graph.variables if self._network.observations(name)}

    def _opening(self, names: set[str]) -> "Answer":
        """The same answer, with the data on these variables as evidence that can change."""
        if not names:
            return self
        data = {e: value for name in sorted(names) for e, value in self._network.observations(name).items()}
        return replace(self, _network=self._network.opening(names), _evidence=data | self._evidence)

    def _unknowns(self, among: np.ndarray | bool = True) -> list[Element]:
        marked = ~self._network.compiler.given & among
        variables = self._network.graph.variables.items()
        return [(name, k) for name, v in variables for k in np.flatnonzero(marked[v.cells]).tolist()]

    @cached_property
    def _asked(self) -> list[Element]:
        """By default, every unknown that is finite and can be tabulated."""
        if self._nodes is not None:
            return [element for node in self._nodes for element in self._network.elements(node)]
        compiler = self._network.compiler
        potentials = self._posterior([]).junction.potentials
        wanted = ~potentials.undetermined(self._cells)
        wanted[list(self._cells)] = False
        if not wanted.all() and not self._unknowns(wanted) and not self._evidence:
            return self._unknowns()  # which gets the message that names the cause
        try:
            self._posterior(everything := self._unknowns(wanted))
        except TooLarge:
            return self._unknowns(wanted & compiler.stochastic)
        return everything

    @cached_property
    def _asked_set(self) -> set[Element]:
        return set(self._asked)

    @cached_property
    def _of_asked(self) -> Posterior:
        return self._posterior(self._asked)

    @property
    def _complete(self) -> Posterior:
        """The posterior of all finite nodes, even if the question needed only some."""
        posterior, compiler = self._posterior([]), self._network.compiler
        if posterior.junction.potentials.kept.all():
            return posterior
        return self._posterior(self._unknowns(compiler.stochastic))

    @cached_property
    def _cells(self) -> dict[int, float]:
        return {self._network.cell(element): value for element, value in self._evidence.items()}

    @cached_property
    def _prior_table(self) -> Prior | None:
        if (table := self._prior) is None:
            return None
        found = [self._network.elements(node) for node in table.nodes]
        if any(len(elements) != 1 for elements in found):
            raise BugsError(f"Each node of the prior must be one element, unlike {join(table.nodes, 'or')}.")
        if (table.array < 0).any() or not abs(table.array.sum() - 1) < 1e-3:
            raise BugsError(f"The prior's probabilities must be at least 0 and sum to 1, not {table.array.sum():g}.")
        cells = np.array([self._network.cell(elements[0]) for elements in found])
        return Prior(cells, list(table.axes), table.array / table.array.sum())

    def _solved(self) -> "Answer":
        """The answer, once any fault in the question has been raised."""
        for element in {element[0]: element for element in self._asked}.values():
            self._marginal(self._of_asked, element)
        self._posterior([])
        return self

    def _junction(self, elements: list[Element]) -> Junction:
        cells = np.array([self._network.cell(element) for element in elements], int)
        return self._network.compiler.junction(cells, self._cells, self._prior_table)

    def _posterior(self, elements: list[Element]) -> Posterior:
        if self._posteriors and not elements:
            return self._posteriors[0]
        junction = self._junction(elements)
        if not self._posteriors or self._posteriors[0].junction is not junction:
            try:
                self._posteriors[:] = [Posterior(junction, self._cells, self._prior_table)]
            except Impossible as conflict:
                raise self._impossible(conflict.cells) from None
        return self._posteriors[0]

    def _impossible(self, cells: list[int]) -> BugsError:
        network, observed = self._network, self._observed
        remedy = "Check the findings, and the zeros in the model's tables."
        if observed:  # the data may share the blame, which only the network that lacks them can tell
            try:
                self._opening(observed)._posterior([])
            except BugsError as error:
                if error.problems[0].remedy == remedy:
                    return error
        elements = {network.cell(element): element for element in self._evidence}
        findings = [f"{network.name(elements[c])} = {self._state(elements[c], self._cells[c])}" for c in cells]
        if len(findings) > MOST_CULPRITS:
            findings = [f"the findings on {named(network.graph, np.array(cells))}"]
        findings += [f"the data on {join(sorted(observed))}"] if observed else []
        subject = join(findings) if findings else "every state of the nodes"
        together = " together" * (len(findings) > 1)
        return BugsError(
            f"The evidence is impossible: the model gives probability 0 to {subject}{together}.", remedy=remedy
        )

    def _marginals(self, elements: list[Element]) -> list[Marginal]:
        if self._asked_set.issuperset(elements):
            posterior = self._of_asked
        else:
            try:  # the other elements may be next, and would each take a new circuit
                posterior = self._posterior(self._network.elements(elements[0][0]))
            except BugsError:
                posterior = self._posterior(elements)
        return [self._marginal(posterior, element) for element in elements]

    def _marginal(self, posterior: Posterior, element: Element) -> Marginal:
        values, probabilities = posterior.marginal(self._network.cell(element))
        if np.isnan(values[-1]):
            if probabilities[-1] > 0:
                name = self._network.name(element)
                raise BugsError(f"{name} is undefined with probability {probabilities[-1]:.4g}.")
            values, probabilities = values[:-1], probabilities[:-1]
        return Marginal(self._network.name(element), values, probabilities, self._labels(element))

    def _state(self, element: Element, value: float) -> State:
        return state_of(value, self._labels(element))

    def _labels(self, element: Element) -> Labels:
        """A list of labels is matched, once, with all the values that the variable can take."""
        network, name = self._network, element[0]
        given = network.labels.get(name, {})
        if isinstance(given, tuple):
            elements = network.elements(name)
            junction, known = self._junction(elements), network.compiler.given
            cells = [network.cell(e) for e in elements]
            cells = [c for c in cells if network.compiler.stochastic[c] or not known[c]] or cells
            values = np.unique(np.concatenate([junction.values(cell, self._cells) for cell in cells]))
            values = values[~np.isnan(values)]
            if len(values) != len(given):
                shown = ", ".join(f"{value:g}" for value in values[:12]) + ", ..." * (len(values) > 12)
                raise BugsError(
                    f"{name} has {count_of(len(given), 'label')} but {count_of(len(values), 'value')}: {shown}.",
                    remedy="Give one label for each value, in ascending order.",
                )
            given = network.labels[name] = dict(zip(values.tolist(), given, strict=True))
        return given


def ask(model: Model, nodes: Any, evidence: Any, labels: dict[str, Any], prior: JointTable | None = None) -> Answer:
    network = Network(model.document.program, model.dataset, model.graph, labels)
    return Answer(model, network, references_in(nodes), {}, prior).observe(evidence)
