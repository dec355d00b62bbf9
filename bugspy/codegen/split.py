"""Large loops in parts that threads can share.

Each part adds into private cells, which are then added to memory in a fixed order. The parts depend on the
loop alone, so the result does not depend on how many threads there are.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from bugspy.algebra.cost import instance_cost
from bugspy.algebra.expr import NOWHERE, Expr
from bugspy.algebra.plates import Loop
from bugspy.codegen import foreign, team
from bugspy.codegen.chunk import increase
from bugspy.codegen.ir import FLOAT, LONG, POINTER, Function, Value
from bugspy.codegen.layout import Access, Layout, Pattern
from bugspy.codegen.loops import write_loop

LEAST_PART_WORK = 400_000  # in the operations of `algebra.cost`; less would not repay the handing over
_PART_COUNTS = (16, 8, 4, 2)
_MERGING, _MOST_OVERHEAD = 8, 0.03  # the cost of one private cell, and their share of the loop's work
_MERGED = 4  # cells at a time
_CACHE_LINE = 16


class _Plan(NamedTuple):
    rows: np.ndarray  # for each part: start, stop, and for each private target where its cell 0 would be
    merges: np.ndarray  # (private cell, cell of memory, count)
    cells: int  # private ones, in all


def split(loop: Loop, layout: Layout) -> Function | None:
    """The loop as a function that runs it in parts, if that is safe and costs next to nothing."""
    if loop.size < 16 * layout.width**2 or (work := instance_cost(loop) * loop.size) < 2 * LEAST_PART_WORK:
        return None
    if (targets := _private_targets(loop, layout)) is None:
        return None
    plans = (_plan(targets, layout, count) for count in _PART_COUNTS if work >= count * LEAST_PART_WORK)
    plan = next((p for p in plans if _MERGING * p.cells <= _MOST_OVERHEAD * work), None)
    if plan is None:
        return None
    part = Function(POINTER, POINTER)
    row, private = part.parameters
    start, stop, *origins = (row.at(k).fetch(LONG) for k in range(plan.rows.shape[1]))
    write_loop(part, loop, layout, start, stop, {t: private.at(k) for t, k in zip(targets, origins, strict=True)})
    return _driver(part, plan)


def _private_targets(loop: Loop, layout: Layout) -> dict[Expr, Access | None] | None:
    """The targets of sums that parts may have in common. None if the loop cannot be split."""
    if any(target.op == "pick" or value.random for target, value in (*loop.stores, *loop.sums)):
        return None
    for target, _ in loop.stores:
        if (access := layout.access(target.data)).pattern is not Pattern.LINEAR or access.base == NOWHERE:
            return None
    private: dict[Expr, Access | None] = {}
    direct: list[int] = []
    for target in dict.fromkeys(target for target, _ in loop.sums):
        found = layout.access(target.data) if target.shape else None
        if found and found.table is None and all(abs(found.base - base) >= loop.size for base in direct):
            direct.append(found.base)
        else:
            private[target] = found
    return private


def _reach(access: Access, layout: Layout, start: int, stop: int) -> tuple[int, int]:
    """The first cell that these slots touch, and the one after the last."""
    if access.table is None:
        return access.base + start, access.base + stop + layout.width
    step = 1 if access.pattern is Pattern.SCATTERED else layout.width
    table = access.table[start // step : -(-stop // step)]
    return access.base + int(table.min()), access.base + int(table.max()) + layout.width


def _plan(targets: dict[Expr, Access | None], layout: Layout, count: int) -> _Plan:
    """Row 0 is the last chunk. It runs alone, since its dead lanes rewrite cells that belong to others."""
    chunks = layout.slots // layout.width - 1
    edges = [k * chunks // count * layout.width for k in range(count + 1)]
    ends = {target: int(target.data.max()) + 1 for target in targets}
    rows, merges, cells = [], [], 0
    for start, stop in [(edges[-1], layout.stop), *itertools.pairwise(edges)]:
        rows.append([start, stop])
        for target, access in targets.items():
            low, high = _reach(access, layout, start, stop) if access else (ends[target] - 1, ends[target])
            rows[-1].append(cells - low)
            merges.append((cells, low, min(high, ends[target]) - low))
            cells += high - low + _MERGED
        cells += _CACHE_LINE
    return _Plan(np.array(rows, np.int64), np.array(merges, np.int64), cells)


def _driver(part: Function, plan: _Plan) -> Function:
    code = Function()
    code.parts = len(plan.rows) - 1
    zero = code.constant(0, LONG)
    private = foreign.allocate(code, code.argument(plan.cells))
    function, rows = code.argument(part, POINTER), code.array(plan.rows)
    team.share_out(code, function, rows, code.argument(plan.rows.shape[1]), code.argument(code.parts), private)
    team.run_part(code, function, code.memory, rows, private)

    def add(source: Value, target: Value, k: Value) -> None:
        increase(target.at(k), source.at(k).load(FLOAT, _MERGED))

    def merge(i: Value) -> None:
        first, cell, count = (code.array(plan.merges).at(i * 3 + k).fetch(LONG) for k in range(3))
        code.loop(zero, count, functools.partial(add, private.at(first), code.memory.at(cell)), step=_MERGED)

    if len(plan.merges):
        code.loop(zero, code.argument(len(plan.merges)), merge)
    foreign.release(code, private)
    return code
