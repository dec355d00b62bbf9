"""Nodes tied by a fixed total, as under `dsum` or in an unobserved `dmulti`.

No one of them can move alone. So each equation is solved for one node, which then follows the others, and any
update of those is a joint move. The Jacobian is constant.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from bugspy.algebra.expr import NOWHERE, Expr, const, load
from bugspy.algebra.flow import Flow, schedule
from bugspy.algebra.plates import Assign, flatten
from bugspy.errors import BugsError
from bugspy.graph.graph import Nodes
from bugspy.plan.factor import ONE
from bugspy.plan.slicing import mark_reads, mask_of, needed
from bugspy.plan.space import Space
from bugspy.plan.terms import terms

Row = dict[int, float]  # a linear form: the coefficient of each cell, and the constant under NOWHERE


@dataclass(frozen=True)
class Solved:
    cells: np.ndarray  # now defined by plates that wait in the workspace
    satisfied: set[Nodes]  # observed totals that need no further check


def solve_equalities(space: Space, plates: Sequence[Any], sampled: list[Nodes], latents: list[Any]) -> Solved:
    """`plates` are the graph's deterministic ones."""
    tied = [n for n in sampled if n.law.distribution.balance and (n.law.distribution.observable or not n.observed)]
    if not tied:
        return Solved(np.zeros(0, int), set())
    balances = [n.law.distribution.balance(space.read(n.cells), *n.law.parameters) for n in tied]  # type: ignore[misc]
    equations = [Assign(space.allocate(int(np.prod(b.shape))), b.flat()) for b in balances]
    statements = schedule([*flatten(plates), *space.plates], space.size)
    rows, opaque = _linear_forms(space, needed(statements, mark_reads(equations, mask_of(space.size))), equations)

    # Prefer a node that can take up any change: continuous, with a wide range, and in no other equation.
    inside = Flow([*flatten(plates), *space.plates], space.size).upstream(opaque)
    rank = {
        cell: (not latent.discrete, latent.bounds.hi - latent.bounds.lo)
        for latent in latents
        if latent.domain is None
        for cell in latent.cells[~inside[latent.cells]].tolist()
    }
    uses = Counter(cell for row in rows for cell in row)
    pivots: dict[int, Row] = {}
    owners = np.repeat(np.arange(len(tied)), [equation.size for equation in equations])
    unsolved = set()
    for row, owner in zip(rows, owners.tolist(), strict=True):
        while solved := [cell for cell in row if cell in pivots]:
            weight = row.pop(solved[0])
            for cell, coefficient in pivots[solved[0]].items():
                row[cell] = row.get(cell, 0.0) + weight * coefficient
            row = {cell: c for cell, c in row.items() if abs(c) > 1e-12}
        if choices := [cell for cell in row if cell in rank]:
            pivot = max(choices, key=lambda c: (rank[c][0], abs(row[c]) == 1, -uses[c], rank[c][1], c))
            pivots[pivot] = {cell: -c / row[pivot] for cell, c in row.items() if cell != pivot}
        elif not space.known[list(row)].all():
            unsolved.add(owner)
            _require_discrete(tied[owner], list(row), space, [*flatten(plates), *space.plates], latents)
    _define(space, pivots)
    satisfied = {nodes for k, nodes in enumerate(tied) if nodes.observed and k not in unsolved}
    return Solved(np.array(list(pivots), int), satisfied)


def _linear_forms(space: Space, plates: list[Any], equations: list[Assign]) -> tuple[list[Row], np.ndarray]:
    """The equations as linear forms in nodes, and the helper cells that hold whatever is not linear."""
    entries: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    opaque = [
        np.zeros(0, int),
        *(plate.writes().ravel() for plate in plates if not isinstance(plate, Assign)),
    ]
    defined = [plate for plate in (*plates, *equations) if isinstance(plate, Assign)]
    for plate in defined:
        for core, coefficient in terms(plate.value).items():
            cells = NOWHERE if core is ONE else core.data if core.op == "load" else space.store(core, plate.size)
            opaque += [] if core is ONE or core.op == "load" else [cells]
            entries.append(tuple(np.broadcast_arrays(coefficient, plate.cells, cells)))  # type: ignore[arg-type]
    values, targets, sources = map(np.concatenate, zip(*entries, strict=True))
    step = scipy.sparse.csr_array((values, (targets, sources)), shape=(space.size,) * 2)
    is_defined = mask_of(space.size, *(plate.cells for plate in defined))
    step = step + scipy.sparse.diags_array((~is_defined).astype(float))
    forms = step[np.concatenate([equation.cells for equation in equations])]
    while is_defined[forms.indices].any():
        forms = forms @ step
    forms.eliminate_zeros()
    cells, values, starts = forms.indices.tolist(), forms.data.tolist(), forms.indptr.tolist()
    rows = [dict(zip(cells[a:b], values[a:b], strict=True)) for a, b in itertools.pairwise(starts)]
    return rows, np.concatenate(opaque)


def _define(space: Space, pivots: dict[int, Row]) -> None:
    constants = np.array([row.pop(NOWHERE, 0.0) for row in pivots.values()])
    cells = np.array([cell for row in pivots.values() for cell in row], int)
    weights = np.array([weight for row in pivots.values() for weight in row.values()])
    products: Expr = const(weights) * load(cells) if len(cells) else const(0)
    rest = space.reduce_segments("add", products, np.array([len(row) for row in pivots.values()], int))
    if pivots:
        space.plates.append(Assign(np.array(list(pivots), np.int32), const(constants) + rest))


def _require_discrete(nodes: Nodes, cells: list[int], space: Space, plates: list[Any], latents: list[Any]) -> None:
    """Discrete nodes can still be summed out under the equation as it stands. Continuous ones cannot move."""
    reached = Flow(plates, space.size).upstream(np.array(cells))
    if any(reached[latent.cells].any() for latent in latents if not latent.discrete):
        raise BugsError(
            f"{nodes.origin.text()} fixes a total that cannot be solved for any one node.",
            nodes.origin.span,
            remedy="Make one of its terms a scalar stochastic node that appears in no other term.",
        )
