"""Forward sampling while a graph is built: the draws of a data block, and replicates from the prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import NO_CELLS, evaluate
from bugspy.algebra.flow import Cycle, Flow, schedule
from bugspy.algebra.plates import Recurrence, run
from bugspy.errors import BugsError
from bugspy.graph.cloning import cells_read, substituted
from bugspy.graph.cycles import describe_cycle
from bugspy.graph.expressions import Evaluator
from bugspy.graph.folding import select
from bugspy.graph.graph import Nodes
from bugspy.graph.laws import blaming
from bugspy.graph.names import join
from bugspy.library import intersect


def draw_once(ev: Evaluator, stochastic: list[Nodes], seed: int) -> dict[str, np.ndarray]:
    """The arrays that a data block defines, with one draw of each unobserved node."""
    space = ev.space
    latent = [nodes for nodes in (*stochastic, *(n for n, _ in ev.replicates)) if not nodes.observed]
    try:
        order = schedule([*space.plates, *latent], space.size)
    except Cycle as cycle:
        raise BugsError([describe_cycle(ev, cycle.cells)]) from None
    rng = np.random.default_rng(seed)
    for statement in order:
        if isinstance(statement, Recurrence):
            for number, start, stop in statement.steps:
                _run(ev, statement.plates[number].take(np.arange(start, stop)), rng)
        else:
            _run(ev, statement, rng)
    defined = (ev.variables[name] for name in ev.definitions if name in ev.variables)
    return {variable.name: np.array(space.values[variable.cells]) for variable in defined}


def _run(ev: Evaluator, plate: Any, rng: np.random.Generator) -> None:
    space = ev.space
    if not isinstance(plate, Nodes):
        run([plate], space.values)
        return
    first, statement = len(space.plates), plate.origin.statement
    with ev.trial(), blaming(getattr(statement, "distribution", statement)):
        draw = None if space.known[plate.cells].any() else plate.law.draw(plate.size, plate.censoring)
        if draw is None:
            raise BugsError(f"A data block cannot draw from {plate.law.distribution.name} here.")
        run(schedule(space.plates[first:], space.size), space.values, rng)
        values = evaluate(draw.expr, space.values, plate.cells.shape, rng)
        if np.isnan(values).any():
            raise BugsError(f"The data block drew parameters that {plate.law.distribution.name} does not allow.")
        space.values[plate.cells] = values


def redraw_parents(replicate: Nodes, stochastic: list[Nodes], ev: Evaluator) -> list[Nodes]:
    """A replicate that reads new draws of its unobserved stochastic parents, and those draws."""
    space = ev.space
    above = Flow(space.plates, space.size).upstream(cells_read(replicate)) & ~space.known
    latent = (nodes for nodes in stochastic if not nodes.observed)
    parents = [part for nodes in latent for part in select(nodes, above[nodes.writes()].any(axis=1))]
    if improper := [nodes.origin.name for nodes in parents if not nodes.law.parameters]:
        raise BugsError(f"{join(improper)} cannot be drawn again from a flat prior.", replicate.origin.span)
    copies = []
    for nodes in parents:
        # Limits become a truncation, so that the new draws are no evidence about anything.
        law = replace(nodes.law, truncation=intersect(nodes.law.truncation, nodes.censoring))
        copies.append(replace(replicate, law=law, cells=space.allocate(nodes.cells.size).reshape(nodes.cells.shape)))
    old, new = (np.concatenate([NO_CELLS, *(n.cells.ravel() for n in part)]) for part in (parents, copies))
    return [*copies, replace(replicate, law=substituted(replicate, old, new, space))]
