"""From plates and sums to the few loops that machine code runs."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import CELL, NO_CELLS, PRIMITIVES, Expr, load, replace_outermost, walk
from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import Apply, Assign, Loop, fill, flatten
from bugspy.algebra.tensor import Workspace
from bugspy.plan.factor import ZERO, Sum, select
from bugspy.plan.hoist import Hoister
from bugspy.plan.merge import batch
from bugspy.plan.slicing import mark_dependents, mark_reads, mask_of, needed
from bugspy.plan.space import Space

_WORTH_STORING = 20  # the cost of a primitive whose result is better read back than computed again


@dataclass(frozen=True)
class Program:
    """`constant` runs once, and then `varying` and `sums` each time the varying cells have changed."""

    constant: list[Any]
    varying: list[Any]
    sums: list[Sum]


def optimise(
    space: Space,
    plates: Sequence[Any],
    sums: Sequence[Sum] = (),
    *,
    wanted: np.ndarray = NO_CELLS,
    varying: np.ndarray | None = None,
    differentiated: bool = False,
) -> Program:
    """A program for the sums and the `wanted` cells. `varying` are the cells that change; None means all."""
    sums = batch(s.with_exprs(space.read_logs(s.exprs)) for s in sums)
    plates = [p if isinstance(p, Apply) else p.with_exprs(space.read_logs(p.exprs)) for p in plates]
    plates = needed(schedule(plates, space.size), mark_reads(sums, mask_of(space.size, wanted)))
    statements = schedule(plates, space.size)
    mask = None if varying is None else mark_dependents(statements, mask_of(space.size, varying))
    hoist = Hoister(space, mask, differentiated=differentiated)
    sums = [hoist(s) for s in sums]
    plates = [p if isinstance(p, Apply) else hoist(p) for p in flatten(statements)]
    statements = schedule([*hoist.plates, *plates], space.size)
    if varying is None:
        return Program([], statements, sums)
    mask = mark_dependents(statements, mask_of(space.size, varying))
    constant, changing = [], []
    for plate in flatten(statements):
        changes = mask[plate.writes()[:, 0]]
        constant += select(plate, ~changes)
        changing += select(plate, changes)
    return Program(schedule(constant, space.size), schedule(changing, space.size), sums)


def layers(statements: Sequence[Any], size: int) -> list[list[Any]]:
    """Scheduled statements in groups, each of which needs only earlier groups."""
    depth = np.zeros(size, CELL)
    found: list[list[Any]] = []
    for statement in statements:
        plates = flatten([statement])
        layer = max((int(depth[read.cells].max(initial=0)) for p in plates for read in p.reads()), default=0)
        for plate in plates:
            depth[plate.writes()] = layer + 1
        found += [[] for _ in range(layer + 1 - len(found))]
        found[layer].append(statement)
    return found


def fuse(statements: Iterable[Any]) -> list[Any]:
    """Independent statements, with the assignments and sums of each size in one loop."""
    others: list[Any] = []
    loops: dict[int, tuple[list[tuple[Expr, Expr]], dict[Expr, Expr]]] = {}
    for statement in statements:
        if isinstance(statement, Assign) and statement.value.random:
            others.append(statement)  # its draws keep their order in the stream
        elif isinstance(statement, Assign | Sum):
            stores, sums = loops.setdefault(statement.size, ([], {}))
            if isinstance(statement, Assign):
                stores.append((load(statement.cells), statement.value))
            else:
                sums[statement.target] = sums.get(statement.target, ZERO) + statement.value
        else:
            others.append(statement)
    return [*(Loop(n, tuple(stores), tuple(sums.items())) for n, (stores, sums) in loops.items()), *others]


def loops(space: Workspace, statements: Sequence[Any], sums: Sequence[Sum] = ()) -> list[Any]:
    """Scheduled plates, and then sums, as fused loops."""
    fused = [loop for layer in layers(statements, space.size) for loop in fuse(layer)]
    return share(space, [*fused, *fuse(sums)])


def compute(space: Space, plates: Sequence[Any], sums: Sequence[Sum] = (), wanted: np.ndarray = NO_CELLS) -> list[Any]:
    """Statements that run the sums and fill the `wanted` cells, from scratch."""
    program = optimise(space, plates, sums, wanted=wanted)
    return loops(space, program.varying, program.sums)


def zero(cells: np.ndarray) -> list[Loop]:
    return [fill(cells, ZERO)] if len(cells) else []


def share(space: Workspace, statements: list[Any], skipped: Expr | None = None) -> list[Any]:
    """Store a costly value in the first loop that computes it, and read it in later ones.

    What a loop computes only under `where(skipped, ...)` may not be computed at all.
    """
    statements = list(statements)
    providers: dict[tuple[int, Expr], int] = {}
    stored: dict[tuple[int, Expr], Expr] = {}

    def read_back(size: int, node: Expr) -> Expr | None:
        if (key := (size, node)) in providers and key not in stored:
            provider = statements[providers[key]]
            stored[key] = load(space.allocate(size), node.bounds)
            statements[providers[key]] = replace(provider, stores=(*provider.stores, (stored[key], node)))
        return stored.get(key)

    for number, loop in enumerate(statements):
        if not isinstance(loop, Loop):
            continue
        effects = [*loop.stores, *loop.sums]
        values = replace_outermost([value for _, value in effects], functools.partial(read_back, loop.size))
        pairs = list(zip((target for target, _ in effects), values, strict=True))
        statements[number] = Loop(loop.size, tuple(pairs[: len(loop.stores)]), tuple(pairs[len(loop.stores) :]))
        for node in walk(value for _, value in pairs if value.op != "where" or value.args[0] is not skipped):
            if node.op in PRIMITIVES and PRIMITIVES[node.op].cost >= _WORTH_STORING and not node.random:
                providers.setdefault((loop.size, node), number)
    return statements
