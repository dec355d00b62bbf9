"""The stages of a model with `cut`, each of which conditions on those before it (Plummer 2015)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from bugspy.algebra.expr import NO_CELLS
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Assign, flatten
from bugspy.plan.factor import select
from bugspy.plan.problem import Latent, Problem
from bugspy.plan.program import compute


@dataclass(frozen=True, eq=False)
class Stage:
    copies: list[Any]  # statements that pass values through the cuts into this stage
    latents: list[Latent]


def stages(problem: Problem) -> list[Stage]:
    """Nodes that the density connects, other than through a cut, share a stage."""
    cuts = problem.roles.cuts
    if not cuts:
        return [Stage([], problem.latents)]
    graph = problem.graph
    deterministic = problem.definitions.needed(problem.factors)
    sinks = [Assign(problem.space.allocate(f.size), f.guarded) for f in problem.factors]
    flow = Flow([*deterministic, *sinks], problem.space.size)
    unknown = np.ones(flow.vertices, bool)
    unknown[: graph.space.size] = ~graph.space.known
    _, component = connected_components(flow.children.multiply(unknown[:, None]).tocsr() > 0, directed=False)

    depth = _depths(problem, component)
    found = []
    for level in np.unique(depth):
        copies = [p for cut in cuts for p in select(cut, depth[component[cut.cells]] == level)]
        copies = [part for copy in copies for part in problem.definitions.inline(copy)]
        latents = [
            part
            for latent in problem.latents
            for part in select(latent, depth[component[latent.cells.reshape(latent.size, -1)[:, 0]]] == level)
        ]
        cells = np.concatenate([NO_CELLS, *(copy.cells for copy in copies)])
        plates = [*problem.definitions.needed(copies), *copies]
        found.append(Stage(compute(problem.space, plates, wanted=cells), latents))
    return found


def _depths(problem: Problem, component: np.ndarray) -> np.ndarray:
    """For each component, the longest path to it through cuts."""
    graph, links = problem.graph, []
    forward = Flow(flatten(graph.deterministic), graph.space.size)
    for cut in problem.roles.cuts:
        read, targets = np.concatenate([r.cells.ravel() for r in cut.reads()]), component[cut.cells]
        links.append((np.setdiff1d(component[np.flatnonzero(forward.upstream(read))], targets), targets))
    depth = np.zeros(component.max() + 1, int)
    for _ in links:  # bounded, in case the density leads from a cut back to its own source
        before = depth.sum()
        for sources, targets in links:
            depth[targets] = np.maximum(depth[targets], depth[sources].max(initial=0) + 1)
        if depth.sum() == before:
            break
    return depth
