"""Plates that add to a log density, or to cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.expr import Expr, const, load, map_columns
from bugspy.algebra.plates import Read, reads_of

ZERO, ONE = const(0), const(1)


def _count(size: int, instances: Any) -> int:
    return len(np.broadcast_to(np.False_, size)[instances])


@dataclass(frozen=True, eq=False)
class Factor:
    """Terms of the joint log density. An instance whose `valid` is 0 has zero density."""

    size: int
    log_density: Expr = ZERO
    valid: Expr = ONE
    # The cell that counts failures of `valid`, where these mean invalid parameters, which the user should know.
    counter: int | None = None
    # Where `valid` only keeps nodes inside their limits, those nodes: an update that respects limits omits it.
    confines: np.ndarray | None = None
    advisory: bool = False  # `valid` is only counted: it belongs to one of the states that are summed over
    variables: np.ndarray | None = None  # whose deviance each instance adds to, where that is not one variable's

    @property
    def exprs(self) -> list[Expr]:
        return [self.log_density, self.valid]

    def with_exprs(self, exprs: Sequence[Expr]) -> Self:
        return replace(self, log_density=exprs[0], valid=exprs[1])

    @cached_property
    def _reads(self) -> list[Read]:
        return reads_of(self.exprs, self.size)

    def reads(self) -> list[Read]:
        return self._reads

    def take(self, instances: Any) -> Self:
        log_density, valid = map_columns(self.exprs, lambda column: column[instances])
        confines, variables = (None if own is None else own[instances] for own in (self.confines, self.variables))
        size = _count(self.size, instances)
        return replace(self, size=size, log_density=log_density, valid=valid, confines=confines, variables=variables)

    @property
    def guarded(self) -> Expr:
        """The log density, or minus infinity where it is not valid."""
        return self.log_density if self.advisory else ops.where(self.valid, self.log_density, -np.inf)

    def sums(self, target: Expr) -> list["Sum"]:
        """Add the log density to `target`, and count invalid parameters."""
        barrier = ZERO if self.advisory else ops.where(self.valid, 0.0, -np.inf)
        found = [Sum(self.size, target, self.log_density + barrier)]
        if self.counter is not None:
            found.append(Sum(self.size, load(self.counter), ~self.valid))
        return [s for s in found if s.value is not ZERO]


@dataclass(frozen=True, eq=False)
class Sum:
    """`memory[target] += value` for each instance. `target` is a load or a pick."""

    size: int
    target: Expr
    value: Expr

    @property
    def exprs(self) -> list[Expr]:
        return [self.value]

    def with_exprs(self, exprs: Sequence[Expr]) -> Self:
        return replace(self, value=exprs[0])

    def reads(self) -> list[Read]:
        return reads_of([self.value, *self.target.args], self.size)

    def take(self, instances: Any) -> Self:
        target, value = map_columns([self.target, self.value], lambda column: column[instances])
        return replace(self, size=_count(self.size, instances), target=target, value=value)


def reading(plate: Any, marked: np.ndarray) -> np.ndarray:
    """For each instance of a plate, whether it reads a marked cell."""
    hit = np.zeros(plate.size, bool)
    for read in plate.reads():
        hit |= read.any(marked)
    return hit


def select(plate: Any, chosen: np.ndarray) -> list[Any]:
    """The instances under a mask, as a list of no plate or one."""
    return [plate] if chosen.all() else [plate.take(np.flatnonzero(chosen))] if chosen.any() else []


def touches(node: Expr, marked: np.ndarray) -> bool:
    """Whether a node is a load or a pick that may read a marked cell."""
    return node.op in ("load", "pick") and bool(marked[node.data].any())
