"""The plate graph: the model as the user wrote it, with every element resolved to a cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bugspy.algebra.plates import Assign, Read, flatten
from bugspy.algebra.tensor import Tensor, Workspace
from bugspy.errors import Problem
from bugspy.graph import names
from bugspy.graph.names import Variable
from bugspy.graph.scope import Origin
from bugspy.library import Law, Limits
from bugspy.syntax import Program, tree

__all__ = ["Axis", "Cut", "Graph", "Nodes", "Origin", "Variable"]


class Cut(Assign):
    """A copy through which no evidence flows back."""


class RandomSubscript(NamedTuple):
    reference: tree.Variable
    written: tree.Expression
    value: Tensor
    extent: int


class Axis(NamedTuple):
    """What indexes one axis of a variable, as far as the model and the data say."""

    counter: str | None = None  # the loop counter that is its subscript on the left
    column: str | None = None  # the text column, or the data's own dimension, whose labels it has
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Nodes:
    """Instances of one `~` statement that have one shape, and are all observed or all not.

    A vector with some elements missing is unobserved; its other cells are known in the workspace.
    """

    law: Law  # holds the truncation, whose normaliser is part of the density
    cells: np.ndarray  # (instances, *shape of one node)
    observed: bool
    # Limits that confine an unobserved node with no normaliser: `C`, WinBUGS's `I`, or an observed
    # `dinterval` on the node itself, which then has no `Nodes` of its own. Shapes are (instances or 1, ...).
    censoring: Limits = (None, None)
    # Whether these add to the deviance: -2 log density if observed, else -2 log P(censoring interval).
    in_deviance: bool = False
    origin: Any = field(default=None, repr=False)
    hidden: bool = False  # made by the builder, so that its cells belong to no variable

    @property
    def size(self) -> int:
        return len(self.cells)

    @property
    def censored(self) -> bool:
        return any(limit is not None for limit in self.censoring)

    def tensors(self) -> list[Tensor]:
        """Everything that the distribution of the nodes depends on."""
        return [*self.law.tensors(), *(limit for limit in self.censoring if limit is not None)]

    def writes(self) -> np.ndarray:
        return self.cells.reshape(self.size, math.prod(self.cells.shape[1:]))

    def reads(self) -> list[Read]:
        return [read for tensor in self.tensors() for read in tensor.reads(self.size)]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """Change each of the `tensors`, in their order."""
        law = self.law.map(change)
        lower, upper = (None if limit is None else change(limit) for limit in self.censoring)
        return replace(self, law=law, censoring=(lower, upper))

    def take(self, instances: Any) -> Self:
        return replace(self.map(lambda tensor: tensor.take(instances)), cells=self.cells[instances])


@dataclass(frozen=True, eq=False)
class Graph:
    """A checked model. Nothing changes it once it is built.

    Data, and all that follows from data alone, are known cells of `space` and appear in expressions as
    constants; a load remains only where some instance reads an unknown.
    """

    space: Workspace
    variables: dict[str, Variable]
    deterministic: list[Any]  # scheduled `Assign`, `Apply` and `Recurrence`: every unknown `<-` or helper cell
    stochastic: list[Nodes]
    cuts: list[Assign]  # copies through which no evidence flows back; they are not among `deterministic`
    program: Program | None = field(default=None, repr=False)  # with its colons read as the dialect reads them
    dialect: str | None = None
    dialect_reason: str = ""  # worded to follow "because"
    notes: tuple[str, ...] = ()  # how the model and the data were read
    warnings: tuple[Problem, ...] = ()  # what is legal, but probably not meant
    # Data that may be replaced: their cells (`NOWHERE` for a missing value) hold values but are not known.
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    sorted_names: frozenset[str] = frozenset()  # stochastic vectors that are used only through `sort`
    axes: dict[str, tuple[Axis, ...]] = field(default_factory=dict)
    # Nodes that are one another's parents, as written. `stochastic` holds their joint distribution instead.
    conditionals: list[Nodes] = field(default_factory=list)
    doubtful_subscripts: list[RandomSubscript] = field(default_factory=list)  # not known to stay in range

    @property
    def data_names(self) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.is_data]

    def given(self) -> np.ndarray:
        """A mask of the cells that have values before sampling: the known ones and the inputs."""
        given = self.space.known.copy()
        for cells in self.inputs.values():
            given[cells] = True
        return given

    def resolve(self, reference: str) -> tuple[Variable, np.ndarray]:
        """The variable that `b`, `b[2]` or `b[1:2,]` names, and the elements' positions in C order."""
        return names.resolve(self.variables, reference)

    def element_of(self, cell: int) -> tuple[Variable, int] | None:
        """The variable that holds a cell and its position in C order, or None for a helper cell."""
        for variable in self.variables.values():
            if cell and len(found := np.flatnonzero(variable.cells == cell)):
                return variable, int(found[0])
        return None

    def name_of(self, cell: int) -> str:
        """Such as `b[2,1]`. A helper cell is described by its statement."""
        if found := self.element_of(cell):
            return found[0].element(found[1])
        for plate in (*flatten(self.deterministic), *self.cuts, *self.stochastic):
            if plate.origin is not None and (plate.writes() == cell).any():
                return f"a part of {plate.origin.text()} on line {plate.origin.span.line}"
        return "a constant" if cell else "an undefined element"
