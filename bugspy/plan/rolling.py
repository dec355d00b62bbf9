"""Rolling a model that is written out statement by statement into a few plates."""

from dataclasses import replace

from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import flatten
from bugspy.algebra.tensor import Workspace
from bugspy.errors import BugsError
from bugspy.graph import Graph, Nodes
from bugspy.graph.families import MANY_PLATES, joined_nodes, joined_plates


def rolled(graph: Graph) -> Graph:
    """The same joint distribution over the same cells. Only the first statement of a plate is remembered."""
    plates = flatten(graph.deterministic)
    if len(plates) + len(graph.stochastic) < MANY_PLATES:
        return graph
    stochastic: list[Nodes] = []
    for whole, family in joined_nodes(graph.stochastic, graph.sorted_names).items():  # warm-up finds those by name
        stochastic += [whole] if len(family) == 1 or _is_legal(whole, graph.space) else family
    return replace(graph, stochastic=stochastic, deterministic=schedule(joined_plates(plates), graph.space.size))


def _is_legal(nodes: Nodes, space: Workspace) -> bool:
    """Whether a loop could hold these. Some vectors, such as a list of neighbours, may not vary within one."""
    if nodes.cells.ndim == 1:
        return True
    scratch = space.fork()
    law = nodes.law.map(scratch.adopt)
    try:
        law.log_density(scratch.read(nodes.cells))
    except BugsError:
        return False
    return all(condition.holds.expr.scalar != 0 for condition in law.parameter_conditions())
