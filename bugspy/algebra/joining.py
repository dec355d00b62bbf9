"""Joining formulas that differ only in their columns into one, over all their instances."""

from collections.abc import Hashable, Sequence

import numpy as np

from bugspy.algebra import interval
from bugspy.algebra.expr import Expr, const, load, pick, rebuild, walk


def form_of(exprs: list[Expr]) -> Hashable:
    """What is left of formulas without their columns."""
    place = {node: i for i, node in enumerate(walk(exprs))}
    steps = ((node.op, *(place[arg] for arg in node.args), _detail(node)) for node in place)
    return (*steps, tuple(place[expr] for expr in exprs))


def _detail(node: Expr) -> Hashable:
    """What must not vary: a fixed exponent, which chooses the code, and the number of candidates."""
    if node.op == "pow":
        return node.args[1].scalar
    return node.data.shape[1] if node.op == "pick" else None


def joined(family: Sequence[list[Expr]], sizes: Sequence[int], rank: int = 1) -> list[Expr]:
    """One list of formulas for several of one form, with no random draws, which have `sizes` instances.

    The formulas have `rank` axes, of which the first counts instances.
    """
    done: dict[Expr, Expr] = {}
    for alike in zip(*map(walk, family), strict=True):
        first = alike[0]
        if is_shared(first, rank) and all(node is first for node in alike):
            done[first] = first
        elif first.op == "const":
            done[first] = const(_stacked([node.data for node in alike], sizes, rank))
        elif first.op in ("load", "pick"):
            bounds = interval.hull(*{node.bounds for node in alike})
            if first.op == "load":
                done[first] = load(_stacked([node.data for node in alike], sizes, rank), bounds)
            else:
                table, rows = _one_table(alike)
                done[first] = pick(table, _stacked(rows, sizes, rank), done[first.args[1]], bounds)
        else:
            done[first] = rebuild(first, tuple(done[arg] for arg in first.args))
    return [done[expr] for expr in family[0]]


def is_shared(expr: Expr, rank: int) -> bool:
    """Whether an expression with `rank` axes is the same for all instances."""
    return len(expr.shape) < rank or expr.shape[0] == 1


def _stacked(columns: list[np.ndarray], sizes: Sequence[int], rank: int) -> np.ndarray:
    shapes = {column.shape for column in columns}
    if shapes == {()}:
        return np.repeat(np.array(columns), sizes).reshape(-1, *(1,) * (rank - 1))
    # An axis along which no member varies keeps the length 1, by which later passes know that.
    rest = np.broadcast_shapes(*(((1,) * rank + shape)[-rank:][1:] for shape in shapes))
    return np.concatenate([np.broadcast_to(c, (size, *rest)) for c, size in zip(columns, sizes, strict=True)])


def _one_table(picks: Sequence[Expr]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The picks' distinct tables one below another, and each pick's rows in that."""
    tables = {node.content: node.data for node in picks}
    starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
    return np.concatenate(list(tables.values())), [node.args[0].data + starts[node.content] for node in picks]
