"""The meaning of censoring: `dinterval` as limits on its node, and limits that are themselves unknown."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.distinct import classes_of, values_among
from bugspy.algebra.expr import CELL
from bugspy.algebra.flow import owners
from bugspy.algebra.tensor import Tensor, Workspace
from bugspy.errors import BugsError
from bugspy.graph.expressions import Evaluator
from bugspy.graph.folding import select, settled
from bugspy.graph.graph import Nodes
from bugspy.graph.laws import has_unknown_parameters
from bugspy.graph.node_functions import cut
from bugspy.syntax import show


def with_winbugs_limits(ev: Evaluator, nodes: Nodes, in_cycle: np.ndarray) -> list[Nodes]:
    """In WinBUGS an unknown limit learns nothing from its node, unless each bounds the other."""
    unknown = [limit for limit in nodes.censoring if limit is not None and limit.constant is None]
    if not unknown or nodes.origin.statement.bounds.kind == "T":
        return [nodes]
    mutual = in_cycle[nodes.writes()].any(axis=1)
    if mutual.all():
        return [nodes]
    bounds = nodes.origin.statement.bounds
    if ev.dialect != "winbugs" and bounds.kind == "I" and not has_unknown_parameters(nodes.law):
        raise BugsError(
            f"{show(bounds)} has an unknown limit, which the node informs in JAGS but not in WinBUGS.",
            bounds.span,
            remedy='Write T(,) for the meaning of JAGS, or choose the dialect "jags" or "winbugs".',
        )
    ev.space.origin = nodes.origin
    one_way = nodes.take(np.flatnonzero(~mutual))
    lower, upper = (None if limit is None else cut(limit) for limit in one_way.censoring)
    return [replace(one_way, censoring=(lower, upper)), *select(nodes, mutual)]


def absorb_intervals(stochastic: list[Nodes], space: Workspace) -> list[Nodes]:
    """Turn each observed `dinterval` on an unobserved node into limits, and drop those that data settle."""
    intervals = [nodes for nodes in stochastic if _is_interval(nodes, space)]
    if not intervals:
        return stochastic
    pieces = [[nodes] for nodes in stochastic if not _is_interval(nodes, space)]
    owner = owners([nodes for (nodes,) in pieces], space.size)
    position = np.full(space.size, -1, CELL)  # of each cell among the instances of the interval in hand
    kept: list[Nodes] = []
    for interval in intervals:
        subject, cuts = interval.law.parameters
        left = np.ones(interval.size, bool)
        if cuts.constant is not None and subject.expr.op in ("load", "const"):
            left &= subject.expr.op == "load" and ~space.known[subject.expr.data]
        if subject.expr.op == "load":
            cells = np.broadcast_to(subject.expr.data, interval.size)
            position[cells] = np.arange(interval.size)
            for own in (pieces[number - 1] for number in values_among(owner[cells]) if number):
                own[:] = [part for nodes in own for part in _censor(nodes, interval, position, left)]
            position[cells] = -1
        kept += select(interval, left)
    return [*(nodes for own in pieces for nodes in own), *kept]


def _is_interval(nodes: Nodes, space: Workspace) -> bool:
    return nodes.observed and nodes.law.distribution.name == "dinterval" and bool(space.known[nodes.cells].all())


def _censor(nodes: Nodes, interval: Nodes, position: np.ndarray, left: np.ndarray) -> Iterator[Nodes]:
    """Split `nodes` by the sides on which `interval` limits them, and unmark those instances in `left`."""
    if nodes.observed or nodes.censored or nodes.cells.ndim > 1 or (position[nodes.cells] < 0).all():
        yield nodes
        return
    cuts, rows = interval.law.parameters[1], position[nodes.cells]
    band = cuts.space.values[interval.cells[rows]].astype(np.intp)
    sides = np.where(rows < 0, 0, (band > 0) + 2 * (band < cuts.shape[1]))
    left[rows[rows >= 0]] = False
    for members in classes_of(sides).members():
        (part,) = select(nodes, np.isin(np.arange(nodes.size), members))
        row = rows[members] if cuts.shape[0] > 1 else np.zeros(len(members), np.intp)
        side, own = int(sides[members[0]]), band[members]
        lower: Tensor | None = settled(cuts[row, own - 1]) if side & 1 else None
        upper: Tensor | None = settled(cuts[row, own]) if side & 2 else None
        if nodes.law.distribution.discrete:  # the interval is open below
            lower = None if lower is None else ops.floor(lower) + 1
            upper = None if upper is None else ops.floor(upper)
        counted = bool(side) and nodes.law.distribution.has_cdf
        yield replace(part, censoring=(lower, upper), in_deviance=counted)
