"""The objective in machine code, as a function of the coordinates, with the E-step that gives its gradient."""

from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra.expr import NO_CELLS, load
from bugspy.algebra.flow import Cycle, schedule
from bugspy.algebra.plates import Apply, flatten, run
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.errors import BugsError
from bugspy.inference.estimation.closed_form import closed_forms
from bugspy.inference.estimation.coordinates import FARTHEST, choose_coordinates
from bugspy.inference.estimation.density import Density
from bugspy.inference.exact.limits import named
from bugspy.plan.conjugate import without_limits
from bugspy.plan.factor import Factor
from bugspy.plan.gradient import differentiate
from bugspy.plan.inline import Definitions
from bugspy.plan.merge import merge
from bugspy.plan.problem import cells_of
from bugspy.plan.program import compute, loops, optimise, zero
from bugspy.plan.slicing import mask_of


class Objective:
    """Call it for the value and the gradient. The value is minus infinity wherever either is not finite."""

    def __init__(self, density: Density) -> None:
        self.density, self.hidden = density, density.hidden
        problem, space = density.problem, density.problem.space
        self.coordinates = coordinates = choose_coordinates(problem)
        self.size, self.nodes = len(coordinates.cells), cells_of(problem.latents)
        self.limit = np.where(coordinates.is_log, FARTHEST, np.inf)
        potentials = self.hidden.potentials if self.hidden else NO_CELLS
        weights = self.hidden.weights if self.hidden else NO_CELLS

        def inlined(plates: list[Any]) -> list[Any]:
            return [q for p in plates for q in ([p] if isinstance(p, Apply) else problem.definitions.inline(p))]

        forward, backward = inlined(coordinates.forward), inlined(coordinates.backward)
        local = Definitions(space, most_pieces=1)
        try:
            local.add([*forward, *problem.definitions.needed([*forward, *problem.factors], potentials)])
        except Cycle as cycle:
            raise BugsError(
                f"{named(problem.graph, cycle.cells)} set one another's limits, which optimize cannot follow.",
                remedy="Keep the limits in one direction only, each node above the one before it.",
            ) from None
        self._backward = schedule([*backward, *problem.definitions.needed(backward)], space.size)
        total, wanted = space.allocate(2).tolist()

        def sums(factors: list[Factor]) -> list[Any]:
            own = (replace(f, counter=None) for f in without_limits(factors, mask_of(space.size, self.nodes)))
            return merge(s for factor in own for part in local.inline(factor) for s in part.sums(load(total)))

        varying = np.append(coordinates.cells, weights)
        program = optimise(
            space, flatten(local.statements), sums(problem.factors), varying=varying, differentiated=True
        )
        evaluate, self._gradient = differentiate(space, program, coordinates.cells, total, wanted)
        self._expected, self._total = Procedure(evaluate), total
        # The nodes, and with hidden ones also the potentials and the rest of the density.
        rest, filled = sums(density.observed) if self.hidden else [], np.append(coordinates.written, potentials)
        self._leave = Procedure([*zero(np.array([total])), *compute(space, local.needed(rest, filled), rest, filled)])
        prepare = Procedure(loops(space, program.constant))
        self.closed = closed_forms(problem)
        self.is_open = ~np.isin(coordinates.nodes, np.concatenate([NO_CELLS, *(c.cells for c in self.closed)]))
        self.memory = np.append(space.values, np.zeros(PADDING))
        for cells in problem.graph.inputs.values():
            self.memory[cells] = problem.graph.space.values[cells]
        self.memory[wanted] = 1.0
        prepare.run(self.memory)
        if self.hidden:
            self._users = self.hidden.sums.T.tocsr()

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        if self.hidden is None:
            return self.expected(position)
        # Fisher's identity: the gradient is that of the expected complete-data log density.
        value = self.e_step(position)
        expected, gradient = self.expected(position)
        return (value, gradient) if np.isfinite(value + expected) else (-np.inf, np.zeros(self.size))

    def e_step(self, position: np.ndarray, noise: np.ndarray | float = 0.0) -> float:
        """Set the nodes, and the weights that the hidden nodes' posterior gives. Returns the objective."""
        self.leave(position)
        if self.hidden is None:
            return self.expected(position)[0]
        log_inputs = self.hidden.sums @ self.memory[self.hidden.potentials] + noise
        log_total, counts = self.hidden.circuit.expected_counts(log_inputs)
        self.memory[self.hidden.weights] = self._users @ counts
        value = log_total + float(self.memory[self._total])
        return value if np.isfinite(value) else -np.inf

    def expected(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """What the M-step maximises, under the latest weights, and its gradient."""
        self.memory[self.coordinates.cells] = position
        self._expected.run(self.memory)
        value, gradient = float(self.memory[self._total]), self.memory[self._gradient]
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (-np.inf, np.zeros(self.size))

    def leave(self, position: np.ndarray) -> None:
        """Set the nodes from the coordinates."""
        self.memory[self.coordinates.cells] = position
        self._leave.run(self.memory)

    def enter(self) -> np.ndarray:
        """The coordinates of the nodes as they stand."""
        run(self._backward, self.memory)
        return self.clipped(self.memory[self.coordinates.cells])

    def clipped(self, position: np.ndarray) -> np.ndarray:
        return np.clip(position, -self.limit, self.limit)
