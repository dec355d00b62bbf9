"""Finding cycles among cells, and telling them in the user's terms."""

from typing import Any

import numpy as np
import scipy.sparse

from bugspy.algebra.expr import NO_CELLS
from bugspy.algebra.flow import Cycle, Flow, stages
from bugspy.algebra.plates import Read
from bugspy.errors import BugsError, Problem
from bugspy.graph import faults
from bugspy.graph.expressions import Evaluator

MOST_LINKS = 20_000_000


def describe_cycle(ev: Evaluator, cells: np.ndarray, *, stochastic: bool = False) -> Problem:
    """A cycle through cells that each need the next, told in the user's nodes."""
    origins = [origin for variable in ev.variables.values() for origin in variable.origins]
    owner = np.full(ev.space.size, -1)
    for number, origin in enumerate(origins):
        owner[origin.cells] = number
    cells = cells[owner[cells] >= 0]
    starts = np.array([origin.span.start for origin in origins])
    steps = []
    for cell in np.roll(cells, -int(starts[owner[cells]].argmin()))[:7]:
        variable = ev.variables[origins[owner[cell]].name]
        steps.append((variable.element(int(variable.positions(cell)[0])), origins[owner[cell]].statement))
    return faults.cycle(steps, len(cells), stochastic)


def find_cycles(plates: list[Any], size: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask of the cells that depend on themselves, and one cycle of them if there is any."""
    cyclic = np.zeros(size, bool)
    tangled = [plate for group, recurrent in stages(plates, size) if recurrent for plate in group]
    if not tangled:
        return cyclic, None
    flow = Flow(tangled, size)
    try:
        flow.levels()
    except Cycle as cycle:
        return flow.on_cycles(), cycle.cells
    return cyclic, None


def ancestors(reads: list[tuple[np.ndarray, Read]], flow: Flow) -> Any:
    """A sparse matrix whose row for each instance's first cell marks all that it depends on."""
    rows, columns = [NO_CELLS], [NO_CELLS]
    for written, (cells, row) in reads:
        check_links(len(written) * cells.shape[1])
        rows.append(np.repeat(written[:, 0], cells.shape[1]))
        columns.append((cells if row is None else cells[row]).ravel())
    index, shape = (np.concatenate(rows), np.concatenate(columns)), (flow.size, flow.vertices)
    found = frontier = scipy.sparse.csr_array((np.ones(len(index[0]), bool), index), shape=shape)
    while frontier.nnz:
        check_links(np.diff(flow.parents.indptr)[frontier.indices].sum() + found.nnz)
        frontier = (frontier @ flow.parents) > found
        found = found + frontier
    return found[:, : flow.size]


def check_links(count: float) -> None:
    if count > MOST_LINKS:
        raise BugsError(
            f"The links between nodes are too many to list: the limit is {MOST_LINKS:,}.",
            remedy="Use fewer rows of data.",
        )
