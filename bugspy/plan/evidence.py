"""Which nodes bear on the posterior, and which can simply be drawn after it."""

from dataclasses import dataclass

import numpy as np

from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Assign
from bugspy.graph.graph import Graph, Nodes
from bugspy.plan.factor import select
from bugspy.plan.slicing import mark_reads, mask_of, needed
from bugspy.plan.space import Space


@dataclass(frozen=True)
class Roles:
    sampled: list[Nodes]  # observed nodes, and the unobserved ones that the chain must update
    integrated: list[Nodes]  # censored leaves: only the probability of their interval is evidence
    forward: list[Nodes]  # nodes with no evidence below them
    cuts: list[Assign]  # those with evidence below them; the others are plain copies
    copies: list[Assign]


def assign_roles(graph: Graph, space: Space, *, integrate: bool = True) -> Roles:
    unobserved = [nodes for nodes in graph.stochastic if not nodes.observed]
    observed = [nodes for nodes in graph.stochastic if nodes.observed]
    # Plates that only observed nodes read are most of a large model, and need no graph of their own.
    size, statements = graph.space.size, graph.deterministic
    below_data = mark_reads(observed, mask_of(size))
    needed(statements, below_data)
    between = needed(statements, mark_reads([*unobserved, *graph.cuts], mask_of(size)))
    flow = Flow([*between, *graph.cuts, *unobserved], size)

    # A node on a cycle, or one that is partly observed, has no distribution of its own to draw from.
    # Only nodes that limit one another form cycles.
    stuck, cyclic = mask_of(size), flow.on_cycles() if any(n.censored for n in unobserved) else mask_of(size)
    for nodes in unobserved:
        first = nodes.writes()[:, 0]
        stuck[first] = cyclic[first] | graph.space.known[nodes.writes()].any(axis=1)
    ends = mask_of(size, *(nodes.cells for nodes in unobserved), *(cut.cells for cut in graph.cuts)) & below_data
    ends |= mask_of(size, *(nodes.writes()[:, 0] for nodes in unobserved if nodes.censored))
    while True:
        evidence = flow.upstream(np.flatnonzero(ends | stuck))
        informed = flow.read_by(evidence) | stuck | below_data
        roles = Roles(list(observed), [], [], [], [])
        for nodes in unobserved:
            first = nodes.writes()[:, 0]
            leaf = ~informed[first] & (integrate and nodes.cells.ndim == 1 and nodes.law.distribution.has_cdf)
            roles.sampled.extend(select(nodes, evidence[first] & ~leaf))
            roles.integrated.extend(select(nodes, evidence[first] & leaf))
            roles.forward.extend(select(nodes, ~evidence[first]))
        undrawable = [nodes for nodes in (*roles.integrated, *roles.forward) if not _can_draw(nodes, space)]
        if not undrawable:
            break
        for nodes in undrawable:
            stuck[nodes.writes()[:, 0]] = True
    for cut in graph.cuts:
        roles.cuts.extend(select(cut, evidence[cut.cells]))
        roles.copies.extend(select(cut, ~evidence[cut.cells]))
    return roles


def adopted(nodes: Nodes, space: Space) -> Nodes:
    return nodes.map(space.adopt)


def _can_draw(nodes: Nodes, space: Space) -> bool:
    sample = adopted(nodes.take(np.arange(1)), space)
    drawn = sample.law.draw(1, sample.censoring)
    space.drain()
    return drawn is not None
