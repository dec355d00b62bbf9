"""Whether starts found for one data set will serve for another, decided in machine code."""

from collections.abc import Sequence

import numpy as np

from bugspy.algebra.expr import NO_CELLS
from bugspy.algebra.plates import Assign
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.graph.graph import Graph
from bugspy.inference.starts.checks import FAR_OUT
from bugspy.inference.starts.problem import Problem

_WORSENING = 4  # how many times lower than before the least log density may be


class StartTrial:
    """Each of `starts` holds one chain's values of `cells`, which include the unknowns and the inputs."""

    def __init__(self, problem: Problem, cells: np.ndarray, starts: Sequence[np.ndarray]) -> None:
        self._cells, self._starts = cells, starts
        results = problem.dependence.vertices
        pairs = list(zip(problem.checks, results, strict=True))
        self._procedure = Procedure([*problem.statements, *(Assign(own, check.expr) for check, own in pairs)])
        self._densities, self._conditions = (
            np.concatenate([NO_CELLS, *(own for check, own in pairs if check.is_density == wanted)])
            for wanted in (True, False)
        )
        self._memory = np.append(problem.new_memory(), np.zeros(sum(map(len, results)) + PADDING))
        self._limits = [min(FAR_OUT, _WORSENING * self._lowest(start, problem.graph)[0]) for start in starts]

    def starts_for(self, graph: Graph) -> list[np.ndarray] | None:
        """The starts with the graph's inputs in them, or None if any is then invalid or much further out."""
        found = []
        for start, limit in zip(self._starts, self._limits, strict=True):
            lowest, values = self._lowest(start, graph)
            if not (np.isfinite(lowest) and lowest >= limit):
                return None
            found.append(values)
        return found

    def _lowest(self, start: np.ndarray, graph: Graph) -> tuple[float, np.ndarray]:
        """The least log density of any node, or NaN if the start is invalid; and the start with new inputs."""
        memory = self._memory.copy()
        memory[self._cells] = start
        for cells in graph.inputs.values():
            memory[cells] = graph.space.values[cells]
        self._procedure.run(memory)
        densities = memory[self._densities]
        valid = np.isfinite(densities).all() and (memory[self._conditions] == 1).all()
        return float(densities.min(initial=0)) if valid else np.nan, memory[self._cells]
