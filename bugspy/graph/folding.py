"""Constant propagation, element by element: whatever follows from known cells becomes a known cell."""

from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import Expr, const, evaluate_rows, substitute, walk
from bugspy.algebra.flow import Flow, schedule
from bugspy.algebra.plates import Apply, Assign, Recurrence, flatten, run
from bugspy.algebra.tensor import Tensor, Workspace
from bugspy.graph.graph import Nodes


def settle(expr: Expr, space: Workspace) -> Expr:
    """The expression with a constant for each load whose cells are all known."""

    def is_known(node: Expr) -> bool:
        return node.op == "load" and bool(space.known[node.data].all())

    replacements = {node: const(space.values[node.data]) for node in walk([expr]) if is_known(node)}
    if not replacements:
        return expr
    (simpler,) = substitute([expr], replacements)
    return settle(simpler, space)  # a random subscript may have become a load


def settled(tensor: Tensor) -> Tensor:
    return tensor if tensor.expr.op == "const" else tensor.like(settle(tensor.expr, tensor.space))


def select(nodes: Nodes, mask: np.ndarray) -> list[Nodes]:
    """The marked instances, if there are any."""
    if mask.all() or not mask.any():
        return [nodes] * bool(mask.any())
    return [nodes.take(np.flatnonzero(mask)).map(settled)]


def fold(plates: list[Any], space: Workspace) -> list[Any]:
    """Compute the instances that need no unknown, and return the plates of the others. Raises `Cycle`."""
    rest: list[Any] = []
    for statement in schedule(plates, space.size):
        if isinstance(statement, Recurrence):
            _compute_recurrence(statement, space)
        else:
            _compute(statement, _constant_instances(statement, space.known), space)
        for plate in flatten([statement]):
            unknown = ~space.known[plate.writes()[:, 0]]
            if unknown.any():
                rest += _settle_plate(plate if unknown.all() else plate.take(np.flatnonzero(unknown)), space)
    return rest


def _constant_instances(plate: Assign | Apply, known: np.ndarray) -> np.ndarray:
    constant = np.ones(plate.size, bool)
    for read in plate.reads():
        constant &= read.all(known)
        if not constant.any():
            break
    return constant


def _compute(plate: Assign | Apply, instances: np.ndarray, space: Workspace) -> None:
    if instances.any():
        part = plate.take(np.flatnonzero(instances))
        run([part], space.values)
        space.known[part.writes()] = True


def _settle_plate(plate: Assign | Apply, space: Workspace) -> list[Any]:
    if isinstance(plate, Apply):
        return [plate]
    value = settle(plate.value, space)
    if value.op == "const":
        space.fix(plate.cells, value.data)
        return []
    return [plate if value is plate.value else replace(plate, value=value)]


def _compute_recurrence(recurrence: Recurrence, space: Workspace) -> None:
    within_reach = space.known.copy()
    for plate in recurrence.plates:
        within_reach[plate.writes()] = True
    if not any(_constant_instances(plate, within_reach).any() for plate in recurrence.plates):
        return
    unknown = Flow(recurrence.plates, space.size).downstream(np.flatnonzero(~within_reach))
    constant = [~unknown[plate.writes()[:, 0]] for plate in recurrence.plates]
    run_recurrence(recurrence, space.values, constant)
    for plate, instances in zip(recurrence.plates, constant, strict=True):
        space.known[plate.writes()[instances]] = True


def run_recurrence(recurrence: Recurrence, memory: np.ndarray, wanted: list[np.ndarray]) -> None:
    """Run the wanted instances. Slicing columns is far quicker than a new plate for each step."""
    orders = [walk([plate.value]) if isinstance(plate, Assign) else [] for plate in recurrence.plates]
    before = [np.r_[0, np.cumsum(mask)].tolist() for mask in wanted]
    with np.errstate(all="ignore"):
        for number, start, stop in recurrence.steps.tolist():
            if before[number][start] == before[number][stop]:
                continue
            plate, rows = recurrence.plates[number], start + np.flatnonzero(wanted[number][start:stop])
            if isinstance(plate, Apply):
                run([plate.take(rows)], memory)
            else:
                memory[plate.cells[rows]] = evaluate_rows(orders[number], memory, rows)
