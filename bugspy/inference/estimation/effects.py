"""Telling random effects and missing values from parameters, since the likelihood would have to integrate them out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bugspy.algebra.expr import NO_CELLS
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import flatten
from bugspy.errors import BugsError
from bugspy.graph import Graph
from bugspy.graph.graph import Nodes
from bugspy.graph.scope import free_names
from bugspy.inference.exact import limits
from bugspy.plan.factor import reading, select
from bugspy.plan.slicing import mark_reads, mask_of
from bugspy.syntax import tree

_LINEAR_CALLS = ("sum", "mean", "t", "c", "ifelse", "inprod")
_LINEAR_OPERATORS = {"+", "-", "*", "/", "%*%"}


def dependent(continuous: list[Nodes], unknown: np.ndarray) -> list[Nodes]:
    """The nodes with an unknown among the parameters of their distribution. Limits only order nodes."""
    found = []
    for nodes in continuous:
        bare = replace(nodes, law=replace(nodes.law, truncation=(None, None)), censoring=(None, None))
        found += select(bare, reading(bare, unknown))
    return found


def refuse_effects(graph: Graph, flow: Flow, sampled: list[Nodes], continuous: list[Nodes]) -> None:
    unknown = flow.downstream(unknown_cells(graph, (nodes for nodes in sampled if not nodes.observed)))
    partly_data = [v.cells for v in graph.variables.values() if v.is_data and graph.given()[v.cells[v.cells > 0]].any()]
    marked = mask_of(graph.space.size, *partly_data)
    for culprits, what, priors in (
        (dependent(continuous, unknown), "random effects", "priors with fixed constants"),
        ([n for n in continuous if marked[n.cells].any()], "missing values", "priors with fixed constants"),
        (_non_centred(graph, flow, sampled, continuous), "random effects", "vague priors, such as dnorm(0, 0.001)"),
    ):
        if culprits:
            raise BugsError(
                f"Maximum likelihood cannot integrate out continuous {what}: "
                f"{limits.named(graph, unknown_cells(graph, culprits))}.",
                culprits[0].origin and culprits[0].origin.span,
                remedy=f"{limits.SAMPLE_INSTEAD} To estimate them as parameters, give them {priors}.",
            )


def unknown_cells(graph: Graph, plates: Iterable[Nodes]) -> np.ndarray:
    cells = np.concatenate([NO_CELLS, *(nodes.cells.ravel() for nodes in plates)])
    return cells[~graph.space.known[cells]]


def _non_centred(graph: Graph, flow: Flow, sampled: list[Nodes], continuous: list[Nodes]) -> list[Nodes]:
    """Arrays with a standard prior that another unknown scales on their way to the data, as in `sigma * e[i]`.

    This reads the statements as written, since the algebra of the densities makes products of its own.
    """
    used = flow.upstream(np.flatnonzero(mark_reads(sampled, mask_of(graph.space.size))))
    plates = [plate for plate in flatten(graph.deterministic) if used[plate.writes()].any()]
    statements = list({plate.origin.statement: None for plate in (*plates, *sampled) if plate.origin})
    found = []
    for name in dict.fromkeys(nodes.origin.name for nodes in continuous if _is_standard(nodes)):
        others = flow.downstream(unknown_cells(graph, (n for n in continuous if n.hidden or n.origin.name != name)))
        scales = {other for other, variable in graph.variables.items() if others[variable.cells].any()}
        if _Paths(name, scales, statements).is_scaled():
            found += [nodes for nodes in continuous if _is_standard(nodes) and nodes.origin.name == name]
    return found


def _is_standard(nodes: Nodes) -> bool:
    """Whether several nodes share a prior about 0 with a precision of at least 1, which cannot be meant as vague."""
    law = nodes.law
    if nodes.hidden or nodes.cells.size < 2 or law.distribution.location_scale is None:
        return False
    location, precision, transformed = law.distribution.location_scale(*law.parameters)
    centre = 0.0 if location is None else location.constant  # an intrinsic field has none
    if transformed or law.truncated or nodes.censored or centre is None or precision.constant is None:
        return False
    return not np.any(centre) and bool(np.max(precision.constant) >= 1)


class _Paths:
    """The expressions that are linear in the array `name`. `scales` name what depends on other unknowns."""

    def __init__(self, name: str, scales: set[str], statements: list[tree.Relation]) -> None:
        self._name, self._scales, self._statements = name, scales, statements
        self._linear: set[str] = set()
        formulas = [s for s in statements if isinstance(s, tree.Deterministic) and not s.link]
        while more := {s.target.name for s in formulas if self._is_linear(s.value)} - self._linear:
            self._linear |= more

    def is_scaled(self) -> bool:
        for node in tree.walk(*self._statements):
            factors = _factors(node)
            for k, factor in enumerate(factors):
                if self._is_linear(factor) and free_names(*factors[:k], *factors[k + 1 :]) & self._scales:
                    return True
        return False

    def _is_linear(self, node: tree.Expression) -> bool:
        match node:
            case tree.Variable(name, subscripts) if name == self._name:
                # An element that is picked by its number, such as b[2], is a coefficient in its own right.
                return not subscripts or not all(isinstance(subscript, tree.Number) for subscript in subscripts)
            case tree.Variable(name):
                return name in self._linear
            case tree.Negation(operand):
                return self._is_linear(operand)
            case tree.Call(name, arguments) if name in _LINEAR_CALLS:
                return any(map(self._is_linear, arguments))
            case tree.Chain(operands, operators) if _LINEAR_OPERATORS.issuperset(operators):
                pairs = zip(("*", *operators), operands, strict=True)
                return any(operator != "/" and self._is_linear(operand) for operator, operand in pairs)
        return False


def _factors(node: tree.Node) -> tuple[tree.Expression, ...]:
    """The operands of a product or a quotient."""
    if isinstance(node, tree.Chain) and node.operators[0] in ("*", "/", "%*%"):
        return node.operands
    return node.arguments if isinstance(node, tree.Call) and node.name == "inprod" else ()
