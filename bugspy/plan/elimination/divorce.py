"""Narrowing wide factors, by making variables of what they compute from other variables (Olesen et al. 1989).

"Has not yet entered", `prod(1 - z[1:t])`, depends on `t` nodes, but on only two once each partial product is a
variable of its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.expr import CELL, Expr, load, pick, rebuild, take, walk
from bugspy.algebra.flow import schedule
from bugspy.algebra.interval import Interval
from bugspy.algebra.plates import Assign
from bugspy.plan.elimination.fingerprints import Fingerprints
from bugspy.plan.elimination.network import offsets
from bugspy.plan.elimination.scopes import Scopes, Variables
from bugspy.plan.factor import Factor
from bugspy.plan.slicing import mask_of

_MOST_VALUES = 32


def _is_small(bounds: Interval) -> bool:
    return bounds.integer and bounds.hi - bounds.lo < _MOST_VALUES


def _discrete_nodes(exprs: list[Expr], discrete: np.ndarray) -> list[Expr]:
    """The nodes, in order, that read no cell outside a mask."""
    found: dict[Expr, None] = {}
    for node in walk(exprs):
        if all(arg in found for arg in node.args) and (node.op not in ("load", "pick") or discrete[node.data].all()):
            found[node] = None
    return list(found)


def divorced(scopes: Scopes) -> Scopes | None:
    """The same density over more variables, each of which a new factor ties to its formula. Both come last."""
    problem, space, plates = scopes.problem, scopes.problem.space, scopes.plates
    if not all(isinstance(plate, Assign) for plate in plates):
        return None
    promoted = [plate for plate in plates if _is_small(plate.value.bounds)]
    while True:
        discrete = space.known | mask_of(space.size, scopes.variables.cells, *(plate.cells for plate in promoted))
        kept = [plate for plate in promoted if plate.value in _discrete_nodes([plate.value], discrete)]
        if len(kept) == len(promoted):
            break
        promoted = kept
    users = [*plates, *scopes.factors]
    # Each join is an operation on two or more variables. Equal ones share a variable, whose formula is the first.
    prints = Fingerprints(space, schedule(plates, space.size))
    joins: dict[tuple[int, Expr], np.ndarray] = {}
    for user in users:
        nodes = _discrete_nodes(user.exprs, discrete)
        partial = prints.each(nodes)
        for node in nodes:
            if _is_small(node.bounds) and sum(arg.op != "const" for arg in node.args) > 1:
                joins[user.size, node] = np.broadcast_to(partial[node].code, user.size)
    if not joins and not promoted:
        return None
    codes = np.concatenate([np.zeros(0, np.uint64), *joins.values()])
    _, first, label = np.unique(codes, return_index=True, return_inverse=True)
    starts, owns = offsets(np.array([size for size, _ in joins], int)), mask_of(len(codes), first)
    cells = space.allocate(len(first))[np.searchsorted(np.sort(first), first)][label]
    places = {key: slice(start, start + key[0]) for key, start in zip(joins, starts, strict=False)}

    moved = np.arange(space.size, dtype=CELL)  # plates are copied, so that they can read the new variables
    for plate in plates:
        moved[plate.cells] = space.allocate(plate.size)
    ties: list[tuple[np.ndarray, Expr, Interval]] = []

    def narrowed(user: Any) -> Any:
        done: dict[Expr, Expr] = {}
        for node in walk(user.exprs):
            args = tuple(done[arg] for arg in node.args)
            if node.op == "pick":
                done[node] = pick(moved[node.data], args[0], args[1], node.bounds)
            else:
                done[node] = load(moved[node.data], node.bounds) if node.op == "load" else rebuild(node, args)
            if (place := places.get((user.size, node))) is not None:
                if len(own := np.flatnonzero(owns[place])):
                    ties.append((cells[place][own], take(done[node], own), node.bounds))
                    owns[place] = False
                done[node] = load(cells[place], node.bounds)
        return user.with_exprs([done[expr] for expr in user.exprs])

    copies = []
    for plate in plates:
        copy = replace(narrowed(plate), cells=moved[plate.cells])
        if plate in promoted:
            ties.append((copy.cells, copy.value, plate.value.bounds))
        else:
            copies.append(copy)
    factors = [*scopes.others, *map(narrowed, scopes.factors)]
    columns = [np.array([scopes.variables.cells, scopes.variables.lows, scopes.variables.sizes])]
    for own, value, bounds in ties:
        problem.definitions.declare(own, bounds)
        factors.append(Factor(len(own), valid=ops.equal(load(own, bounds), value)))
        columns.append(np.array(np.broadcast_arrays(own, bounds.lo, bounds.hi - bounds.lo + 1)))
    problem.definitions.add(copies)
    members, lows, sizes = np.concatenate(columns, axis=1)
    return Scopes(replace(problem, factors=factors), Variables(members.astype(CELL), lows, sizes.astype(int)))
