"""Copies of plates and laws that read other cells in place of some."""

from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import CELL, NO_CELLS, Expr, load, redirect, rewrite
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Apply, Assign
from bugspy.algebra.tensor import Workspace
from bugspy.graph.folding import fold, settled
from bugspy.graph.graph import Nodes
from bugspy.library import Law


def cells_read(nodes: Nodes) -> np.ndarray:
    return np.concatenate([NO_CELLS, *(read.used().ravel() for read in nodes.reads())])


def substituted(nodes: Nodes, old: np.ndarray, new: np.ndarray, space: Workspace) -> Law:
    """The nodes' law if the cells `old` held what `new` holds. The plates between are copied."""
    flow = Flow(space.plates, space.size)
    between = flow.downstream(old) & flow.upstream(cells_read(nodes))
    moved = np.arange(space.size, dtype=CELL)
    moved[old] = new
    plates = [plate.take(np.flatnonzero(between[plate.writes()].any(axis=1))) for plate in space.plates]
    plates = [plate for plate in plates if plate.size]
    for plate in plates:
        moved[plate.writes()] = space.allocate(plate.writes().size).reshape(plate.writes().shape)

    def move(node: Expr) -> Expr | None:
        return redirect(node, moved[node.data], node.bounds) if node.op in ("load", "pick") else None

    copies: list[Any] = []
    for plate in plates:
        if isinstance(plate, Apply):  # its inputs must be consecutive
            inputs = space.allocate(plate.inputs.size)
            copies.append(Assign(inputs, load(moved[plate.inputs].ravel()), plate.origin))
            copies.append(replace(plate, inputs=inputs.reshape(plate.inputs.shape), outputs=moved[plate.outputs]))
        else:
            copies.append(replace(plate, cells=moved[plate.cells], value=rewrite([plate.value], move)[0]))
    space.plates += fold(copies, space)
    return nodes.law.map(lambda tensor: settled(tensor.like(rewrite([tensor.expr], move)[0])))
