"""What must hold for the density of some nodes to be positive and finite, and how badly it fails."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.expr import Expr, const, evaluate, load
from bugspy.algebra.plates import Assign
from bugspy.algebra.tensor import Tensor, Workspace
from bugspy.graph.graph import Nodes
from bugspy.library import intersect
from bugspy.library.arrays import every
from bugspy.plan.terms import operands

FAR_OUT = -1e3  # a node's log density that is worth some work to improve


@dataclass(frozen=True, eq=False)
class Check:
    """One condition on each instance of some nodes."""

    nodes: Nodes
    expr: Expr  # true where the condition holds, or the log density
    is_density: bool = False

    def value(self, memory: np.ndarray) -> np.ndarray:
        return evaluate(self.expr, memory, (self.nodes.size,))

    def constraint(self, cells: np.ndarray) -> Assign:
        """The test for propagation. That of a density looks only at the terms that can be minus infinity."""
        if not self.is_density:
            return Assign(cells, self.expr)
        tests = [term > -math.inf for term in reversed(operands(self.expr, "add")) if term.bounds.lo == -math.inf]
        return Assign(cells, functools.reduce(lambda a, b: a & b, tests, const(1)))

    def distance(self, memory: np.ndarray) -> np.ndarray:
        """For each instance, a measure that falls as the condition comes closer to holding."""
        distance = evaluate(self._distance, memory, (self.nodes.size,))
        return np.log1p(np.fmin(distance, 1e300))

    @functools.cached_property
    def _distance(self) -> Expr:
        return const(1) if self.is_density else _distance(self.expr, 0)


class Verdict(NamedTuple):
    broken: list[np.ndarray]  # for each check, the instances that fail it and no earlier check
    lowest: float  # the least finite log density of any node

    @property
    def valid(self) -> bool:
        return not any(len(instances) for instances in self.broken)


def checks_of(nodes: Nodes, space: Workspace) -> list[Check]:
    """The checks, each of which means something only where those before it hold."""
    law = nodes.law
    value = space.read(nodes.cells) if nodes.observed else Tensor(load(nodes.cells), nodes.cells.shape, space)
    tests = [condition.holds for condition in (*law.parameter_conditions(), *law.value_conditions(value))]
    if not nodes.observed:
        strict = not law.distribution.discrete and nodes.cells.ndim == 1
        lower, upper = intersect(law.support(), nodes.censoring) if strict else nodes.censoring
        for low, high in ((lower, value), (value, upper)):
            if low is not None and high is not None:
                tests.append(every(low < high if strict else low <= high))
    found = [Check(nodes, test.flat()) for test in tests if test.expr.scalar != 1]
    return [*found, Check(nodes, law.log_density(value).flat(), is_density=True)]


def _distance(test: Expr, depth: int) -> Any:
    if test.op in ("lt", "le", "eq"):
        gap = test.args[0] - test.args[1]
        return ops.where(test, 0.0, abs(gap))
    if test.op in ("and", "or") and depth < 50:
        a, b = (_distance(arg, depth + 1) for arg in test.args)
        return a + b if test.op == "and" else ops.minimum(a, b)
    return ~test
