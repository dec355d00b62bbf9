"""Subscripts and loop ranges: from `m[g[i], 1:K]` to the cells that each instance means."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from bugspy.algebra import interval, ops
from bugspy.algebra.distinct import classes_of, distinct, segments
from bugspy.algebra.expr import CELL, evaluate, pick
from bugspy.algebra.plates import Read, reads_of
from bugspy.algebra.tensor import Tensor, checked_position
from bugspy.errors import BugsError
from bugspy.graph import faults
from bugspy.graph.graph import RandomSubscript
from bugspy.graph.names import Variable
from bugspy.graph.scope import Scope, Split, check_size, in_parts
from bugspy.graph.trace import values_in
from bugspy.graph.whole import is_whole
from bugspy.syntax import show, tree

if TYPE_CHECKING:
    from bugspy.graph.expressions import Evaluator

_LARGEST = 2**31 - 1
_ROUNDING = 1e-9  # 0.1 * 30 is meant as 3

# For each instance, one whole number or a vector of them: (instances or 1,) or (instances or 1, length).
# A tensor is a random subscript.
Subscript = np.ndarray | Tensor


def whole_numbers(ev: Evaluator, node: tree.Expression, scope: Scope, role: str) -> np.ndarray:
    """The values of an expression that must be fixed and whole. `role` says what it is, for messages."""
    if isinstance(node, tree.Range):
        first, length = range_of(ev, node, scope, role)
        return _spelt_out(ev, node, scope, role, first, length)
    if isinstance(node, tree.Variable) and scope.is_counter(node):
        return scope.counters[node.name]
    if _is_literal(node):
        return np.array([node.value], CELL)
    return _fixed(ev, node, scope, role, ev.index(node, scope))


def _is_literal(node: tree.Expression) -> TypeGuard[tree.Number]:
    """Written-out models have thousands of these, which need no evaluating."""
    return isinstance(node, tree.Number) and node.value.is_integer() and abs(node.value) <= _LARGEST


def _fixed(ev: Evaluator, node: tree.Expression, scope: Scope, role: str, value: Tensor) -> np.ndarray:
    values = value.constant
    if values is None:
        raise faults.not_fixed(ev, node, scope, role)
    shape = tuple(extent for extent in values.shape[1:] if extent != 1)
    if len(shape) > 1:
        raise faults.wrong_shape(node, role, shape, "a number or a vector")
    values = values.reshape(len(values), *(shape or values.shape[1:2]))
    if not value.bounds.integer or not value.bounds.finite:
        with np.errstate(invalid="ignore"):
            fractional = ~(np.abs(values - np.rint(values)) <= _ROUNDING)
        if fractional.any():
            raise faults.not_whole(ev, node, scope, role, values, fractional)
        values = np.rint(values)
    if max(-value.bounds.lo, value.bounds.hi) > _LARGEST:
        return np.clip(values, -(2.0**61), 2.0**61).astype(np.int64)
    return values.astype(CELL)


def range_of(ev: Evaluator, node: tree.Range, scope: Scope, role: str) -> tuple[np.ndarray, np.ndarray]:
    """Each instance's first value and count of values, which is 0 or less if the range is empty."""
    first, last = (one_number(ev, end, scope, role).astype(np.int64) for end in (node.first, node.last))
    return first, last - first + 1


def one_number(ev: Evaluator, node: tree.Expression, scope: Scope, role: str) -> np.ndarray:
    try:
        values = whole_numbers(ev, node, scope, role)
    except Split as split:  # a loop's bounds are worked out for all its instances together
        values = np.empty(scope.size, np.int64)
        for part in classes_of(split.labels).members():
            values[part] = one_number(ev, node, scope.take(part), role)
    if values.size != len(values):
        raise faults.wrong_shape(node, role, values.shape[1:], "one number")
    return values.reshape(-1)


def _spelt_out(
    ev: Evaluator, node: tree.Range, scope: Scope, role: str, first: np.ndarray, length: np.ndarray
) -> np.ndarray:
    if (length < 1).any():
        raise faults.empty_range(ev, node, scope, role, first, length)
    check_size(np.broadcast_to(length, len(length)).sum(dtype=float), f"The range {show(node)}", node.span)
    if (length != length[0]).any():
        raise Split(length)
    return (first[:1] if (first == first[0]).all() else first)[:, None] + np.arange(length[0])


def enter_loop(ev: Evaluator, loop: tree.Loop, outer: Scope) -> Scope:
    """The instances of a loop's body."""
    if loop.counter in outer.counters:
        raise faults.counter_reused(loop)
    if outer.size == 0:
        return Scope(0, {**outer.counters, loop.counter: np.zeros(0, CELL)})
    role = f"a bound of the loop over {loop.counter}"
    if isinstance(loop.values, tree.Range):
        first, length = range_of(ev, loop.values, outer, role)
        length = np.broadcast_to(np.maximum(length, 0), outer.size)
        if (total := length.sum(dtype=float)) > 10_000:
            where = values_in(ev, [loop.values], outer.take([int(length.argmax())]))
            check_size(total, f"The loop over {loop.counter}", loop.span, where)
        parent, values = segments(length)
        values += first if len(first) == 1 else first[parent]
    else:
        parent, values = _loop_over_vector(ev, loop, outer, role)
    if len(values) and np.abs(values).max() < _LARGEST:
        values = values.astype(CELL)
    return Scope(len(values), {**outer.take(parent).counters, loop.counter: values})


def _loop_over_vector(ev: Evaluator, loop: tree.Loop, outer: Scope, role: str) -> tuple[np.ndarray, np.ndarray]:
    def expand(part: Scope, instances: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        values = whole_numbers(ev, loop.values, part, role)
        values = values.reshape(len(values), -1)
        check_size(part.size * values.shape[1], f"The loop over {loop.counter}", loop.span)
        parent = np.repeat(np.arange(outer.size)[instances], values.shape[1])
        return parent, np.broadcast_to(values, (part.size, values.shape[1])).ravel()

    parent, values = (np.concatenate(parts) for parts in zip(*in_parts(outer, expand), strict=True))
    order = np.argsort(parent, kind="stable")
    return parent[order], values[order]


def shaped_for(variable: Variable, node: tree.Variable) -> np.ndarray:
    """A variable's cells, with as many axes as the node has subscripts. One element fits any number."""
    if len(node.subscripts) == variable.cells.ndim or not node.subscripts:
        return variable.cells
    if variable.cells.size == 1:
        return variable.cells.reshape((1,) * len(node.subscripts))
    raise faults.wrong_rank(node, variable.shape)


def spread(subscripts: list[Subscript]) -> list[Subscript]:
    """The subscripts with an axis for each vector among them, so that they broadcast to the slice's shape."""
    rank = sum(len(subscript.shape) - 1 for subscript in subscripts)
    result, axis = [], 1
    for subscript in subscripts:
        shape = [subscript.shape[0]] + [1] * rank
        if len(subscript.shape) == 2:
            shape[axis] = subscript.shape[1]
            axis += 1
        result.append(subscript.reshape(*shape) if rank else subscript)
    return result


def read(ev: Evaluator, node: tree.Variable, scope: Scope) -> Tensor:
    """The value of a variable or a part of one."""
    table, subscripts = _resolve(ev, node, scope)
    if any(isinstance(subscript, Tensor) for subscript in subscripts):
        return _read_at_random(ev, node, scope, table, subscripts)
    cells = _cells(table, subscripts)
    if not cells.all():
        raise faults.undefined(ev, node, scope, table, subscripts)
    return ev.space.read(cells)


def cells_of(ev: Evaluator, node: tree.Variable, scope: Scope, role: str) -> np.ndarray:
    """The cells, defined or not, that fixed subscripts name: (instances or 1, *shape)."""
    table, subscripts = _resolve(ev, node, scope)
    for subscript, written in zip(subscripts, node.subscripts, strict=False):
        if isinstance(subscript, Tensor) and written is not None:
            raise faults.not_fixed(ev, written, scope, role)
    return _cells(table, subscripts)


def _cells(table: np.ndarray, subscripts: list[Subscript]) -> np.ndarray:
    return table[tuple(subscripts)] if subscripts else table[None]  # type: ignore[arg-type]


def _resolve(ev: Evaluator, node: tree.Variable, scope: Scope) -> tuple[np.ndarray, list[Subscript]]:
    """The variable's cells and the spread subscripts. Fixed ones are checked, and count from 0."""
    table = shaped_for(ev.variable(node), node)
    if table.size == 0:
        raise BugsError(f"{node.name} is used, but it has no elements.", node.span)
    subscripts: list[Subscript] = []
    for axis, written in enumerate(node.subscripts):
        if written is None:
            subscripts.append(np.arange(table.shape[axis])[None])
            continue
        subscript = _subscript(ev, node, written, scope)
        if isinstance(subscript, np.ndarray):
            if subscript.min() < 1 or subscript.max() > table.shape[axis]:
                raise faults.out_of_range(ev, node, scope, axis, subscript, table.shape)
            subscript = subscript - 1
        else:
            ev.random_subscripts.append(RandomSubscript(node, written, subscript, table.shape[axis]))
        subscripts.append(subscript)
    subscripts = spread(subscripts)
    if subscripts and len(subscripts[0].shape) > 1:
        count = math.prod(np.broadcast_shapes(*(subscript.shape for subscript in subscripts)))
        check_size(count, f"Over its loops, {node.span.text}", node.span)
    return table, subscripts


def _subscript(ev: Evaluator, node: tree.Variable, written: tree.Expression, scope: Scope) -> Subscript:
    role = f"a subscript of {node.name}"
    if isinstance(written, tree.Range) or scope.is_counter(written) or _is_literal(written):
        return whole_numbers(ev, written, scope, role)
    value = ev.index(written, scope)
    if value.constant is not None:
        return _fixed(ev, written, scope, role, value)
    shape = tuple(extent for extent in value.shape[1:] if extent != 1)
    if len(shape) > 1:
        raise faults.wrong_shape(written, role, shape, "a number or a vector")
    if ev.inputs and ev.inputs.keys() & ev.names_behind(written, scope):
        raise faults.not_fixed(ev, written, scope, role)
    if not is_whole(ev, written, scope.counters):
        if ev.dialect != "winbugs":
            raise faults.continuous_subscript(node, written)
        ev.warn(f"The subscript {show(written)} is not always whole, so its fraction is dropped.", written.span)
        value = ops.floor(value)
    return value.reshape(value.shape[0], *shape)


def _read_at_random(
    ev: Evaluator, node: tree.Variable, scope: Scope, table: np.ndarray, subscripts: list[Subscript]
) -> Tensor:
    """One row of candidates for each distinct choice of the fixed subscripts.

    Where a random subscript is observed, its row repeats the one cell meant, so that dependencies stay exact.
    """
    shape = np.broadcast_shapes(*(subscript.shape for subscript in subscripts))
    keys, column = [], ev.space.constant(np.zeros((1,) * len(shape)))
    for axis, (subscript, extent) in enumerate(zip(subscripts, table.shape, strict=True)):
        if isinstance(subscript, Tensor):
            column = column * extent + checked_position(subscript, extent)
            subscript = _where_observed(ev, node, scope, axis, subscript, table.shape)
        keys.append(subscript)
    spread_keys = np.broadcast_arrays(*keys)
    kinds = distinct((key.ravel() for key in spread_keys), spread_keys[0].size)
    random = [axis for axis, subscript in enumerate(subscripts) if isinstance(subscript, Tensor)]
    width = math.prod(table.shape[axis] for axis in random)
    check_size(kinds.total * width, f"The candidates for {node.span.text}", node.span)
    choices = dict(zip(random, np.indices([table.shape[a] for a in random]).reshape(len(random), -1), strict=True))
    first = kinds.first()
    rows = [key.ravel()[first][:, None] for key in spread_keys]
    index = [np.where(row < 0, choices[a], row) if a in choices else row for a, row in enumerate(rows)]
    candidates = table[tuple(index)]
    if not candidates.any(axis=1).all():
        empty = ~candidates.any(axis=1)[kinds.label].reshape(spread_keys[0].shape)
        lowest = [np.where(empty, np.maximum(key, 0), key) for key in spread_keys]
        raise faults.undefined(ev, node, scope, table, list(lowest), empty)
    known = ev.space.known[candidates].all()
    bounds = interval.of_values(ev.space.values[candidates]) if known else interval.ANYTHING
    row = kinds.label.reshape(spread_keys[0].shape)
    return Tensor(pick(candidates, row, column.expr, bounds), shape, ev.space)


def _where_observed(
    ev: Evaluator, node: tree.Variable, scope: Scope, axis: int, subscript: Tensor, shape: tuple[int, ...]
) -> np.ndarray:
    """A random subscript's position where it reads only known cells, and -1 elsewhere."""
    flat, size = subscript.flat(), math.prod(subscript.shape)
    observed = np.ones(size, bool)
    for access in reads_of([flat], size):
        observed &= access.all(ev.space.known)
    if not observed.any():
        return np.full((1,) * len(subscript.shape), -1)
    values = np.where(observed, evaluate(flat, ev.space.values, (size,)), 1).reshape(subscript.shape)
    if not ((values >= 1) & (values <= shape[axis]) & (values == np.rint(values))).all():
        raise faults.out_of_range(ev, node, scope, axis, values.reshape(len(values), -1), shape)
    return np.where(observed.reshape(subscript.shape), values - 1, -1).astype(CELL)


def shape_of(ev: Evaluator, node: tree.Variable, scope: Scope) -> tuple[int, ...]:
    """The shape of a reference, whether or not its elements are defined."""
    if not any(node.subscripts):
        return shaped_for(ev.variable(node), node).shape
    table, subscripts = _resolve(ev, node, scope)
    return np.broadcast_shapes(*(s.shape for s in subscripts))[1:] if subscripts else table.shape


def candidates(ev: Evaluator, node: tree.Variable, scope: Scope) -> Read:
    """The cells that a reference may mean in each instance, whether or not they are known."""
    table, subscripts = _resolve(ev, node, scope)
    if any(isinstance(subscript, Tensor) for subscript in subscripts):
        value = _read_at_random(ev, node, scope, table, subscripts)
        return value.reads(scope.size)[-1]  # those before it are the subscripts' own
    cells = _cells(table, subscripts)
    shared = np.zeros(scope.size, CELL) if len(cells) < scope.size else None
    return Read(cells.reshape(len(cells), -1), shared)
