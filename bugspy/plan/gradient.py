"""Reverse differentiation of a plate program: its schedule run backwards."""

from typing import Any

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.derive import adjoints
from bugspy.algebra.expr import Expr, load, redirect
from bugspy.algebra.interval import BOOLEAN, REAL
from bugspy.algebra.plates import Adjoint, Apply, Loop, Recurrence, flatten
from bugspy.plan.factor import Sum, touches
from bugspy.plan.program import Program, fuse, layers, share, zero
from bugspy.plan.slicing import mark_reads, mask_of
from bugspy.plan.space import CellMap, Space


def differentiate(
    space: Space, program: Program, position: np.ndarray, density: int, wanted: int
) -> tuple[list[Any], np.ndarray]:
    """Statements for the gradient, by the consecutive cells `position`, of the sums into `density`.

    Also gives the cells of the gradient. The sums themselves run only while the cell `wanted` is not 0.
    """
    plates = flatten(program.varying)
    # A routine finds the adjoints of its inputs and outputs at one offset, so it takes their whole span.
    spans = [np.arange(p.inputs.min(), p.outputs.max() + 1) for p in plates if isinstance(p, Apply)]
    active = mask_of(space.size, position, *(p.writes() for p in plates))
    cells = np.flatnonzero(active | mask_of(space.size, *spans))
    unread = space.allocate(1)[0]  # takes what is added for other cells
    adjoint = CellMap(cells, space.allocate(len(cells)), unread)

    def pull_back(size: int, value: Expr, seed: Expr | None) -> list[Sum]:
        return [
            Sum(size, redirect(n, adjoint[n.data]), derivative)
            for n, derivative in adjoints(value, lambda n: touches(n, active), seed).items()
        ]

    def reverse(plate: Any) -> list[Any]:
        if isinstance(plate, Recurrence):
            steps = [fuse(reverse(p)) or [Loop(p.size)] for p in plate.plates]
            return [Recurrence(tuple(step for (step,) in steps), plate.steps[::-1].copy())]
        if isinstance(plate, Apply):
            first = plate.inputs.flat[0]
            return [Adjoint(plate, int(adjoint[first] - first))] if plate.routine.reverse else []
        return pull_back(plate.size, plate.value, load(adjoint[plate.cells], REAL))

    forward = layers(program.varying, space.size)
    gate = load(wanted, BOOLEAN)
    middle = []
    for loop in fuse(program.sums):
        gated = [Sum(loop.size, target, ops.where(gate, value, 0.0)) for target, value in loop.sums]
        own = [value for target, value in loop.sums if target is load(density)]
        middle += fuse([*gated, *(s for value in own for s in pull_back(loop.size, value, None))])
    statements = [
        *(loop for run in _runs_to_clear(program, cells, space.size) for loop in zero(adjoint[run])),
        *zero(np.array([density])),
        *(loop for layer in forward for loop in fuse(layer)),
        *middle,
        *(loop for layer in reversed(forward) for loop in fuse(s for plate in layer for s in reverse(plate))),
    ]
    return share(space, statements, gate), adjoint[position]


def _runs_to_clear(program: Program, cells: np.ndarray, size: int) -> list[np.ndarray]:
    """The cells whose adjoints start at zero. Nothing adds to those of a routine's long unread outputs."""
    plates = flatten(program.varying)
    spare = mask_of(size, *(p.outputs for p in plates if isinstance(p, Apply) and p.outputs.shape[1] > 256))
    if not spare.any():
        return [cells]
    kept = np.flatnonzero(~spare[cells] | mark_reads([*plates, *program.sums], mask_of(size))[cells])
    return np.split(cells[kept], np.flatnonzero(np.diff(kept) > 256) + 1)
