"""Laying out a variable: its shape, and a cell for each element that the data or a statement defines."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bugspy.algebra.cost import is_consecutive
from bugspy.algebra.expr import CELL, NOWHERE
from bugspy.errors import BugsError
from bugspy.graph import faults
from bugspy.graph.expressions import Evaluator
from bugspy.graph.laws import is_multivariate, law_of, value_shape
from bugspy.graph.names import Variable, count_of, describe_shape
from bugspy.graph.scope import Origin, Scope, check_size, in_parts
from bugspy.graph.subscripts import one_number, shaped_for, spread, whole_numbers
from bugspy.syntax import tree

_LONG_COLUMN = 100_000  # values, from which a copy is worth avoiding


@dataclass(frozen=True)
class _Target:
    """Instances of a left side with one shape. Subscripts count from 1; None is a blank one."""

    relation: tree.Relation
    loops: tuple[tree.Loop, ...]
    scope: Scope
    subscripts: list[np.ndarray | None]


def add_data(ev: Evaluator, name: str, values: np.ndarray) -> None:
    """Give each value that is present a cell, which is known unless the variable is an input."""
    present = ~np.isnan(values)
    check_size(ev.space.size + values.size, f"With {name}, the model", None)
    given = ev.space.allocate(int(present.sum()))
    if present.all():  # spares two copies of a large array
        cells = given.reshape(values.shape)
        ev.space.fix(cells, values)
        if values.ndim == 1 and len(values) >= _LONG_COLUMN:
            ev.space.keep(values)
    else:
        cells = np.zeros(values.shape, CELL)
        cells[present] = given
        ev.space.fix(given, values[present])
    ev.variables[name] = Variable(name, cells, is_data=True)


def lay_out(ev: Evaluator, name: str, declaration: tree.Declaration | None, *, scalar: bool = False) -> None:
    """Enter a variable in `ev.variables`, unless it exists only in empty loops.

    With `scalar`, a name that has no subscripts is taken as one number, whatever its right side.
    """
    targets = [target for relation, loops in ev.definitions.get(name, ()) for target in _targets(ev, relation, loops)]
    variable = _declared(ev, declaration) if declaration else ev.variables.get(name)
    if not targets:
        return
    if variable is None:
        shape = () if scalar and not any(t.subscripts for t in targets) else _extent(ev, targets)
        check_size(math.prod(shape), f"{name}, {describe_shape(shape)},", targets[0].relation.target.span)
        variable = Variable(name, np.zeros(shape, CELL))
    cells = variable.cells.copy()
    given = cells != NOWHERE
    origins: list[Origin] = []
    for stochastic in (False, True):  # so that `z <- f(data)` and `z ~ ...` share their cells
        taken = np.zeros(cells.shape, bool)
        for target in targets:
            if isinstance(target.relation, tree.Stochastic) == stochastic:
                origins.append(_define(ev, replace(variable, cells=cells), target, given, taken, origins))
    ev.variables[name] = replace(variable, cells=cells, origins=tuple(origins))


def _targets(ev: Evaluator, relation: tree.Relation, loops: tuple[tree.Loop, ...]) -> list[_Target]:
    node = relation.target
    if any(loop.counter == node.name for loop in loops):
        raise BugsError(f"{node.name} counts a loop, so the loop cannot define it.", node.span)
    role = f"a subscript of {node.name} on the left"

    def resolve(scope: Scope, _: object) -> _Target:
        subscripts = [None if s is None else whole_numbers(ev, s, scope, role) for s in node.subscripts]
        for axis, subscript in enumerate(subscripts):
            if subscript is not None and subscript.min() < 1:
                raise faults.out_of_range(ev, node, scope, axis, subscript, None)
        return _Target(relation, loops, scope, subscripts)

    scope = ev.scope_of(loops)
    return list(in_parts(scope, resolve)) if scope.size else []


def _declared(ev: Evaluator, declaration: tree.Declaration) -> Variable:
    name = declaration.name
    shape = tuple(int(one_number(ev, size, Scope(), f"a size of {name}")[0]) for size in declaration.sizes)
    if min(shape, default=1) < 0:
        raise BugsError(f"{name} is declared with a negative size, {min(shape)}.", declaration.span)
    check_size(math.prod(max(extent, 1) for extent in shape), f"{name}, {describe_shape(shape)},", declaration.span)
    given = ev.variables.get(name)
    if given is None:
        return Variable(name, np.zeros(shape, CELL))
    if [n for n in given.shape if n != 1] != [n for n in shape if n != 1]:
        raise BugsError(
            f"{name} is declared as {describe_shape(shape)}, but the data give {describe_shape(given.shape)}.",
            declaration.span,
            remedy="Correct one of them. The declaration may also be left out.",
        )
    ev.variables[name] = replace(given, cells=given.cells.reshape(shape))
    return ev.variables[name]


def _extent(ev: Evaluator, targets: list[_Target]) -> tuple[int, ...]:
    """The smallest shape that holds every left side. Where none says, a right side does."""
    indexed = [target for target in targets if target.subscripts]
    if not indexed:
        return tuple(n for n in _right_shape(ev, targets[0].relation, targets[0].scope) if n != 1)
    first = indexed[0]
    extents = [0] * len(first.subscripts)
    for target in indexed:
        node = target.relation.target
        if len(target.subscripts) != len(extents):
            raise BugsError(
                f"{node.name} has {count_of(len(node.subscripts), 'subscript')} here, but "
                f"{len(extents)} on line {first.relation.span.line}.",
                node.span,
                remedy="An array has one shape. Correct the subscripts, or use another name.",
            )
        for axis, subscript in enumerate(target.subscripts):
            extents[axis] = max(extents[axis], 0 if subscript is None else int(subscript.max()))
    if 0 in extents:
        axes = [axis for axis, s in enumerate(first.subscripts) if s is None or s.ndim == 2]
        shape = _right_shape(ev, first.relation, first.scope.take([0]))
        if len(shape) != len(axes):
            raise BugsError(
                f"Nothing gives the size of {first.relation.target.name}.",
                first.relation.target.span,
                remedy="Write a range, such as 1:K, in place of the blank subscript.",
            )
        for axis, extent in zip(axes, shape, strict=True):
            extents[axis] = extents[axis] or extent
    return tuple(extents)


def _right_shape(ev: Evaluator, relation: tree.Relation, scope: Scope) -> tuple[int, ...]:
    if isinstance(relation, tree.Stochastic) and not is_multivariate(relation):
        return ()
    with ev.trial():
        if isinstance(relation, tree.Stochastic):
            return value_shape(law_of(ev, relation, scope.take([0])))
        return ev.evaluate(relation.value, scope.take([0])).shape[1:]


def _define(
    ev: Evaluator,
    variable: Variable,
    target: _Target,
    given: np.ndarray,
    taken: np.ndarray,
    earlier: list[Origin],
) -> Origin:
    """Give cells to the target's elements. `taken` marks those under the same kind of statement."""
    relation, scope = target.relation, target.scope
    table = shaped_for(variable, relation.target)
    flat = _positions(ev, target, table.shape)
    store, given, taken = table.reshape(-1), given.reshape(-1), taken.reshape(-1)

    def indices(mask: np.ndarray) -> np.ndarray:
        return np.argwhere(np.isin(np.arange(table.size), flat[mask]).reshape(table.shape))

    if (twice := taken[flat]).any():
        kind, cell = type(relation), store[flat[twice][0]]
        other = next(o for o in earlier if isinstance(o.statement, kind) and o.instance_of(cell) is not None)
        raise faults.defined_twice(relation, other.statement, indices(twice))
    before = np.count_nonzero(taken)
    taken[flat] = True
    if np.count_nonzero(taken) - before < flat.size:
        repeated = int(flat[np.bincount(flat.ravel())[flat] > 1][0])
        index = np.unravel_index(repeated, table.shape) if table.shape else ()
        raise faults.defined_in_each_pass(relation, scope, index, np.nonzero(flat == repeated)[0][:2])
    if isinstance(relation, tree.Deterministic) and (clash := given[flat]).any():
        raise faults.data_for_computed(relation, indices(clash))
    # Instances run fastest, so that each element of a vector is contiguous across them.
    order = np.moveaxis(flat, 0, -1)
    new = order[store[order] == NOWHERE]
    check_size(ev.space.size + len(new), f"With {variable.name}, the model", relation.span)
    store[new] = ev.space.allocate(len(new))
    is_all_in_order = flat.size == store.size and is_consecutive(flat.ravel())  # so that no copy is needed
    return Origin(relation, target.loops, scope, store.reshape(flat.shape) if is_all_in_order else store[flat])


def _positions(ev: Evaluator, target: _Target, shape: tuple[int, ...]) -> np.ndarray:
    """Each instance's elements, as positions in C order: (instances, *shape of the left side)."""
    node, scope = target.relation.target, target.scope
    subscripts = []
    for axis, subscript in enumerate(target.subscripts or [None] * len(shape)):
        if subscript is not None and subscript.max() > shape[axis]:
            raise faults.out_of_range(ev, node, scope, axis, subscript, shape)
        subscripts.append(np.arange(shape[axis])[None] if subscript is None else subscript - 1)
    dims = [subscript.shape[1] for subscript in subscripts if subscript.ndim == 2]
    if 0 in dims:
        raise BugsError(f"{node.name} has no elements to define.", node.span)
    check_size(scope.size * math.prod(dims), f"Over its loops, {node.span.text}", node.span)
    flat = np.zeros((scope.size, *dims), CELL)
    for extent, spread_out in zip(shape, spread(list(subscripts)), strict=True):
        flat *= extent
        flat += spread_out
    return flat
