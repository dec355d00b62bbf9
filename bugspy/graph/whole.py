"""Whether the form of an expression shows that it takes only whole values, as a random subscript must."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING

from bugspy.library import DISTRIBUTIONS
from bugspy.syntax import tree

if TYPE_CHECKING:
    from bugspy.graph.expressions import Evaluator

_ALWAYS_WHOLE = {"round", "trunc", "step", "equals", "rank", "order", "dinterval", "length", "dim"}
_ALWAYS_WHOLE |= {"post.p.value", "prior.p.value", "p.valueM"}
_KEEPS_WHOLE = {"abs", "min", "max", "sum", "prod", "inprod", "inprod2", "pow", "dsum", "dround", "ifelse"}
_KEEPS_WHOLE |= {"cut", "sort", "ranked", "c", "rep", "t", "replicate.post"}


def is_whole(ev: Evaluator, node: tree.Expression, counters: Container[str]) -> bool:
    assumed: set[str] = set()
    if (whole := _is_whole(ev, node, counters, assumed)) and not ev.pending:
        ev.whole |= assumed
    return whole


def _is_whole(ev: Evaluator, node: tree.Node, counters: Container[str], assumed: set[str]) -> bool:
    """`assumed` grows by the variables that have been met, which ends the search of a recurrence."""
    match node:
        case tree.Number():
            return node.value.is_integer()
        case tree.Variable():
            return node.name in counters or _holds_whole_numbers(ev, node.name, assumed)
        case tree.Call(name) if name not in _KEEPS_WHOLE:
            return name in _ALWAYS_WHOLE
        case tree.Call("ifelse"):
            return all(_is_whole(ev, arm, counters, assumed) for arm in node.arguments[1:])
        case tree.Chain() if "/" in node.operators:
            return False
        case tree.Chain() if node.operators[0] not in ("+", "-", "*", "^", "%*%"):
            return True
    return all(_is_whole(ev, part, counters, assumed) for part in tree.children(node))


def _holds_whole_numbers(ev: Evaluator, name: str, assumed: set[str]) -> bool:
    if name in assumed or name in ev.whole or (variable := ev.variables.get(name)) is None:
        return True
    assumed.add(name)
    known = ev.space.known
    if (ev.space.values[variable.cells[known[variable.cells]]] % 1 > 0).any():
        return False
    for origin in variable.origins:
        if known[origin.cells].all():
            continue
        if isinstance(statement := origin.statement, tree.Stochastic):
            entry = DISTRIBUTIONS.get(statement.distribution.name)
            whole = entry is None or entry.discrete or entry.observable
        else:
            whole = not statement.link and _is_whole(ev, statement.value, origin.scope.counters, assumed)
        if not whole:
            return False
    return True
