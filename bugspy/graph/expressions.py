"""From an expression as written to its value in each instance of a statement."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.tensor import Tensor, Workspace
from bugspy.errors import BugsError, Problem, Span
from bugspy.graph import calls, faults, subscripts
from bugspy.graph.graph import Nodes, RandomSubscript
from bugspy.graph.names import Variable
from bugspy.graph.scope import NotYet, Scope, Skipped, free_names
from bugspy.syntax import show, tree

Definitions = dict[str, list[tuple[tree.Relation, tuple[tree.Loop, ...]]]]


@dataclass(eq=False)
class Evaluator:
    """The variables laid out so far, and the workspace into which expressions over them are lowered."""

    space: Workspace
    variables: dict[str, Variable]
    definitions: Definitions
    dialect: str | None
    explicit: bool = False  # the user asked for the dialect
    reading: str | None = None  # whose meaning to try for text that an open dialect leaves ambiguous
    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # the cells of their values
    data_names: frozenset[str] = frozenset()
    pending: set[str] = field(default_factory=set)  # names still to be laid out
    broken: set[str] = field(default_factory=set)  # names with a fault that has been reported
    replicates: list[tuple[Nodes, bool]] = field(default_factory=list)  # and whether to redraw the parents
    warnings: list[Problem] = field(default_factory=list)
    random_subscripts: list[RandomSubscript] = field(default_factory=list)
    doubtful_subscripts: list[RandomSubscript] = field(default_factory=list)
    open_laws: list[tree.Stochastic] = field(default_factory=list)  # those that node functions are lowering
    whole: set[str] = field(default_factory=set)  # variables that have been shown to hold only whole numbers
    _scopes: dict[int, Scope] = field(default_factory=dict)

    @property
    def strict(self) -> bool:
        """Whether to refuse what JAGS refuses but WinBUGS gives a meaning."""
        return self.explicit and self.dialect == "jags"

    def warn(self, message: str, span: Span, remedy: str | None = None) -> None:
        self.warnings.append(Problem(message, span, (), remedy))

    def evaluate(self, node: tree.Expression, scope: Scope) -> Tensor:
        """The value for each instance. Axis 0 has length 1 if the expression uses no counter."""
        match node:
            case tree.Number():
                return self.space.constant([node.value])
            case tree.Variable() if scope.is_counter(node):
                return self.space.constant(scope.counters[node.name])
            case tree.Variable() if node.name in scope.counters:
                raise faults.unknown_name(self, node, scope)
            case tree.Variable():
                return subscripts.read(self, node, scope)
            case tree.Negation():
                return -self.evaluate(node.operand, scope)
            case tree.Range():
                return self.space.constant(subscripts.whole_numbers(self, node, scope, "a vector"))
            case tree.Call():
                return calls.call(self, node, scope)
        return calls.chain(self, node, scope)

    def index(self, node: tree.Expression, scope: Scope) -> Tensor:
        """The value of a subscript or a loop bound, in which WinBUGS divides without remainder."""
        if self.dialect != "winbugs" or not isinstance(node, tree.Chain):
            return self.evaluate(node, scope)
        value = self.index(node.operands[0], scope)
        for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
            other = self.index(operand, scope)
            divides = symbol == "/" and value.bounds.integer and other.bounds.integer
            value = calls.operate(self, symbol, value, other, node)
            if divides and not value.bounds.integer:
                self.warn(f"The division in {show(node)} drops its remainder, as in WinBUGS.", node.span)
                value = ops.floor(value)
        return value

    def variable(self, node: tree.Variable) -> Variable:
        variable = self.variables.get(node.name)
        if node.name in self.broken and (variable is None or node.name in self.pending):
            raise Skipped
        if variable is None:
            raise NotYet(node) if node.name in self.pending else faults.unknown_name(self, node, Scope())
        return variable

    def scope_of(self, loops: tuple[tree.Loop, ...]) -> Scope:
        """The instances of a statement inside these loops."""
        scope = Scope()
        for loop in loops:
            if id(loop) not in self._scopes:
                self._scopes[id(loop)] = subscripts.enter_loop(self, loop, scope)
            scope = self._scopes[id(loop)]
        return scope

    def checkpoint(self) -> tuple[int, ...]:
        return self.space.size, *map(len, self._logs())

    def _logs(self) -> tuple[list[Any], ...]:
        return self.space.plates, self.replicates, self.warnings, self.random_subscripts

    def roll_back(self, checkpoint: tuple[int, ...]) -> None:
        """Forget the helper cells, plates and warnings made since."""
        size, *lengths = checkpoint
        self.space.shrink(size)
        for log, length in zip(self._logs(), lengths, strict=True):
            del log[length:]

    @contextlib.contextmanager
    def trial(self, *, keep: bool = False) -> Iterator[None]:
        """Evaluate without leaving a trace; with `keep`, only a failure leaves none."""
        checkpoint, failed = self.checkpoint(), True
        try:
            yield
            failed = False
        finally:
            if failed or not keep:
                self.roll_back(checkpoint)

    def cells_at(self, node: tree.Variable, scope: Scope) -> np.ndarray | None:
        """The cells that a reference means at a scope's one instance, if that is settled."""
        try:
            with self.trial():
                return subscripts.cells_of(self, node, scope, "")[0, ...]
        except (BugsError, Skipped, NotYet):
            return None

    def names_behind(self, node: tree.Node, scope: Scope) -> set[str]:
        """The variables in an expression, and those from which they are computed."""
        found = [name for name in free_names(node) if name not in scope.counters]
        for name in found:
            for relation, loops in self.definitions.get(name, ()):
                if isinstance(relation, tree.Deterministic):
                    found += free_names(relation.value) - {*found, *(loop.counter for loop in loops)}
        return set(found)

    def place_of(self, node: tree.Node) -> tuple[tree.Relation | None, tuple[tree.Loop, ...]]:
        """The statement that holds a piece of text, and the loops around it."""
        for definitions in self.definitions.values():
            for relation, loops in definitions:
                if relation.span.start <= node.span.start < relation.span.end:
                    return relation, loops
        return None, ()
