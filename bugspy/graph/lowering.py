"""One pass over a block of statements: variables in dependency order, then the nodes."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bugspy.algebra.flow import Cycle, components
from bugspy.errors import BugsError, Problem
from bugspy.graph import faults, node_functions
from bugspy.graph.cycles import describe_cycle
from bugspy.graph.expressions import Evaluator
from bugspy.graph.folding import fold, settled
from bugspy.graph.graph import Nodes
from bugspy.graph.laws import distribution_of, in_shape, is_multivariate
from bugspy.graph.layout import lay_out
from bugspy.graph.names import describe_shape
from bugspy.graph.nodes import lower_stochastic
from bugspy.graph.scope import NotYet, Origin, Scope, Skipped, free_names, in_parts
from bugspy.library import find_function
from bugspy.syntax import show, tree

_INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}


@dataclass(eq=False)
class Lowering:
    """Lowers every statement that it can, and keeps a problem for each cause of failure."""

    ev: Evaluator
    declarations: dict[str, tree.Declaration]
    problems: list[Problem] = field(default_factory=list)
    stochastic: list[Nodes] = field(default_factory=list)

    def run(self) -> None:
        """Afterwards `ev.space.plates` computes every unknown `<-` and helper cell."""
        ev = self.ev
        ev.pending = {*ev.definitions, *self.declarations}
        written = sorted(ev.pending, key=self._start)
        number = {name: k for k, name in enumerate(written)}
        needs = [[number[other] for other in self._needs(name) if other in number] for name in written]
        for group, recursive in components(needs, as_listed=True):
            names = [written[k] for k in group]
            self._lay_out(names)
            self._compute([name for name in names if name in ev.variables and name not in ev.pending], recursive)
        self._lower_nodes()

    def _start(self, name: str) -> int:
        found = self.ev.definitions.get(name)
        return (found[0][0] if found else self.declarations[name]).span.start

    def _needs(self, name: str) -> set[str]:
        """The names that settle a variable's shape, and the values of its `<-` elements."""
        needs = free_names(*self.declarations[name].sizes) if name in self.declarations else set()
        for relation, loops in self.ev.definitions.get(name, ()):
            target = relation.target
            parts: list[tree.Node] = [*(loop.values for loop in loops), *tree.children(target)]
            if isinstance(relation, tree.Deterministic):
                parts += [relation.value, *self._distributions_in(relation.value)]
            elif is_multivariate(relation) and (not target.subscripts or None in target.subscripts):
                parts.append(relation.distribution)
            needs |= free_names(*parts) - ({loop.counter for loop in loops} - free_names(*parts[:1]))
        return needs

    def _distributions_in(self, node: tree.Expression) -> Iterator[tree.Relation]:
        for call in tree.walk(node):
            if isinstance(call, tree.Call) and call.name in node_functions.OF_DISTRIBUTION:
                for name in free_names(*call.arguments[:1]):
                    yield from (relation for relation, _ in self.ev.definitions.get(name, ()))

    @contextlib.contextmanager
    def _reporting(self, name: str, problems: list[Problem]) -> Iterator[None]:
        """Record a fault in a variable's statements, with any unknown names in them, and carry on."""
        try:
            yield
        except (BugsError, Skipped) as error:
            problems += error.problems if isinstance(error, BugsError) else ()
            first_fault = name not in self.ev.broken
            self.ev.broken.add(name)
            for relation, loops in self.ev.definitions.get(name, ()) if first_fault else ():
                unknown = _unknown_names(self.ev, relation, loops, self.declarations)
                problems += itertools.islice(unknown, faults.MOST_PROBLEMS + 1)
                if len({problem.message for problem in self.problems}) > faults.MOST_PROBLEMS:
                    faults.raise_any(self.problems)

    def _lay_out(self, names: list[str]) -> None:
        ev, waiting, stuck = self.ev, list(names), False
        while waiting:
            count = len(waiting)
            for name in list(waiting):
                with contextlib.suppress(NotYet):
                    with self._reporting(name, self.problems):
                        self._lay_out_one(name, stuck)
                        ev.pending.discard(name)
                    waiting.remove(name)
                    stuck = False
            if stuck:
                span = next(
                    ev.definitions[name][0][0].span if name in ev.definitions else self.declarations[name].span
                    for name in waiting
                )
                message = f"The size of {waiting[0]} depends on {waiting[0]} itself, which is a cycle."
                self.problems.append(Problem(message, span, (), "Give the loop bounds and subscripts as data."))
                ev.broken.update(waiting)
                return
            stuck = len(waiting) == count

    def _lay_out_one(self, name: str, scalar: bool) -> None:
        with self.ev.trial(keep=True):
            lay_out(self.ev, name, self.declarations.get(name), scalar=scalar)

    def _compute(self, names: list[str], recursive: bool) -> None:
        """Lower the `<-` statements of variables that may need one another, and fold their constants.

        Constants that this finds may settle subscripts in the same statements, so it then starts again.
        """
        ev, space = self.ev, self.ev.space
        origins = [o for name in names for o in ev.variables[name].origins if not o.stochastic]
        checkpoint, first = ev.checkpoint(), len(space.plates)

        def count_known() -> int:
            return sum(int(space.known[origin.cells].sum()) for origin in origins)

        while origins:
            problems: list[Problem] = []
            known = count_known()
            for origin in origins:
                with self._reporting(origin.name, problems):
                    _lower_deterministic(ev, origin)
            self._fold(first, problems)
            if not recursive or known == count_known():
                self.problems += problems
                return
            ev.roll_back(checkpoint)
            ev.broken.difference_update(names)

    def _fold(self, first: int, problems: list[Problem]) -> None:
        space = self.ev.space
        if plates := space.plates[first:]:
            try:
                space.plates[first:] = fold(plates, space)
            except Cycle as cycle:
                problems.append(describe_cycle(self.ev, cycle.cells))
                self.ev.broken.update(plate.origin.name for plate in plates)
                del space.plates[first:]

    def _lower_nodes(self) -> None:
        ev, space = self.ev, self.ev.space
        first, given = len(space.plates), space.known.copy()
        for cells in ev.inputs.values():
            given[cells] = True
        origins = [origin for variable in ev.variables.values() for origin in variable.origins]
        computed = np.zeros(space.size, bool)
        for origin in origins:
            if not origin.stochastic:
                computed[origin.cells] = True
        for origin in sorted((o for o in origins if o.stochastic), key=lambda origin: origin.span.start):
            with self._reporting(origin.name, self.problems):
                if computed[origin.cells].any():
                    _check_transformation(ev, origin)
                self.stochastic += lower_stochastic(ev, origin, given)
        self._fold(first, self.problems)
        if (space.known[: len(given)] & ~given).any():  # an unobserved `dinterval` or `dsum` of data
            self._fold(0, self.problems)
        self.stochastic = [nodes.map(settled) for nodes in self.stochastic]
        ev.replicates = [(nodes.map(settled), from_prior) for nodes, from_prior in ev.replicates]


def _lower_deterministic(ev: Evaluator, origin: Origin) -> None:
    statement = origin.statement
    assert isinstance(statement, tree.Deterministic)
    wanted = ~ev.space.known[origin.cells].reshape(len(origin.cells), -1).all(axis=1)
    if not wanted.any():
        return
    if not wanted.all():
        origin = replace(origin, scope=origin.scope.take(wanted), cells=origin.cells[wanted])

    def lower(scope: Scope, instances: Any) -> None:
        cells = origin.cells[instances]
        ev.space.origin = replace(origin, scope=scope, cells=cells)
        with ev.trial(keep=True):
            value = ev.evaluate(statement.value, scope)
            if statement.link:
                value = find_function(_INVERSE_LINKS[statement.link], 1, ev.dialect)(value)
            if (fitted := in_shape(value, cells.shape[1:])) is None:
                raise _shapes_differ(statement, cells.shape[1:], value.shape[1:])
            if cells.ndim > 1:  # in the order of the cells
                fitted = fitted.broadcast(*cells.shape).rearranged(lambda array: np.moveaxis(array, 0, -1))
                cells = np.moveaxis(cells, 0, -1)
            ev.space.assign(cells.ravel(), fitted.flat() if cells.ndim > 1 else fitted.expr)

    for _ in in_parts(origin.scope, lower):
        pass


def _shapes_differ(statement: tree.Deterministic, left: tuple[int, ...], right: tuple[int, ...]) -> BugsError:
    if np.prod(right) == 1:
        remedy = "A single number is not repeated. Write a loop, or use rep()."
    elif np.prod(left) == 1:
        remedy = "Check that each array on the right has all its subscripts, or reduce it with sum() or inprod()."
    else:
        remedy = "Make the ranges on both sides the same size."
    return BugsError(
        f"{show(statement.target)} is {describe_shape(left)}, but its right side is {describe_shape(right)}.",
        statement.span,
        remedy=remedy,
    )


def _check_transformation(ev: Evaluator, origin: Origin) -> None:
    """A node may stand under both `<-` and `~` only if the first computes it from data."""
    variable = ev.variables[origin.name]
    for other in variable.origins:
        if other.stochastic or not (both := np.intersect1d(other.cells, origin.cells)).size:
            continue
        if origin.name in ev.broken or ev.names_behind(other.statement, other.scope) & ev.broken:
            raise Skipped
        if not ev.space.known[origin.cells].all():
            listed = variable.elements(variable.positions(both))
            ev.warn(
                f"{listed} is set with <- on line {other.span.line}, so here it counts as observed.",
                origin.statement.target.span,
                "If it should only be fixed, leave it out of this loop.",
            )
        if ev.strict or (both := both[~ev.space.known[both]]).size:
            raise BugsError(
                f"{variable.elements(variable.positions(both))} is defined twice, with <- and with ~.",
                origin.statement.target.span,
                details=[f"Line {other.span.line} has {other.text(int(both[0]))}"],
                remedy="In JAGS, compute transformed data in a data { } block."
                if ev.strict
                else "That is allowed only to transform fixed and complete data. Remove one of the two.",
            )


def _unknown_names(
    ev: Evaluator,
    relation: tree.Relation,
    loops: tuple[tree.Loop, ...],
    declared: dict[str, tree.Declaration],
) -> Iterator[Problem]:
    known = {*ev.variables, *ev.definitions, *declared, *(loop.counter for loop in loops)}
    distribution = relation.distribution if isinstance(relation, tree.Stochastic) else None
    for node in tree.walk(*(loop.values for loop in loops), relation):
        try:
            if isinstance(node, tree.Variable) and node.name not in known:
                raise faults.unknown_name(ev, node, Scope())
            if distribution is not None and node is distribution:
                distribution_of(ev, distribution)
            elif isinstance(node, tree.Call) and node.name not in node_functions.ARITIES and node.name not in known:
                find_function(node.name, len(node.arguments), ev.dialect, node.span)
        except BugsError as error:
            yield from error.problems
