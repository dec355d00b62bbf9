"""Drawing the nodes that are summed out, jointly, when an output needs them."""

from functools import cached_property
from typing import Any

import numpy as np

from bugspy.algebra.distinct import segments
from bugspy.algebra.expr import const
from bugspy.algebra.plates import Apply, fill
from bugspy.codegen.procedure import At, call
from bugspy.inference.chains import Chains
from bugspy.inference.update import Update
from bugspy.kernels.redraw import draw_counts, draw_states
from bugspy.plan.elimination import Marginal
from bugspy.plan.elimination.finite import FiniteSum
from bugspy.plan.elimination.network import gather, offsets
from bugspy.plan.elimination.series import SeriesSum
from bugspy.plan.program import compute


class Redraw(Update):
    def __init__(self, marginal: Marginal) -> None:
        self._problem, self._sums = marginal.problem, marginal.sums

    def statements(self) -> list[Any]:
        return []

    def settle(self) -> list[Any]:
        return self._statements

    def work(self, chains: Chains) -> float:
        return 0.0

    @cached_property
    def _statements(self) -> list[Any]:
        found = []
        for part in reversed(self._sums):
            found += self._counts(part) if isinstance(part, SeriesSum) else self._states(part)
        return found

    def _forward(self, plate: Apply) -> list[Any]:
        wanted = plate.outputs[:, 0]
        return compute(self._problem.space, self._problem.definitions.needed([], wanted), wanted=wanted)

    def _counts(self, part: SeriesSum) -> list[Any]:
        plate = part.plate
        rows = {"x": At(plate.inputs[0, 0]), "y": At(plate.outputs[0, 0])}
        widths = {"m": plate.inputs.shape[1], "k": plate.outputs.shape[1]}
        draw = call(draw_counts, count=plate.size, cells=part.cells, table=plate.routine.table, **rows, **widths)
        return [*self._forward(plate), draw]

    def _states(self, part: FiniteSum) -> list[Any]:
        tree, circuit = part.elimination.triangulation, part.elimination.circuit
        first_value, fixed = offsets(tree.sizes)[:-1], tree.sizes == 1
        statements = [fill(part.cells[fixed], const(part.values[first_value[fixed]]))] if fixed.any() else []
        if fixed.all():
            return statements
        free = tree.from_roots
        draw = call(
            draw_states,
            count=len(free),
            **_walk(part, free),
            term_states=np.append(circuit.terms[:, 2], np.arange(tree.sizes.max())),
            values=part.values,
            sums=At(part.plate.outputs[0, circuit.first_sum]),
            terms=At(part.plate.outputs[0, circuit.first_term]),
            scratch=At(self._problem.space.allocate(len(free) + tree.sizes.max())[0]),  # reads overrun
        )
        return [*statements, *self._forward(part.plate), draw]


def _walk(part: FiniteSum, free: np.ndarray) -> dict[str, np.ndarray]:
    """The steps and choices that `draw_states` reads, for the given steps of the elimination."""
    elimination = part.elimination
    tree, circuit = elimination.triangulation, elimination.circuit
    choice_starts, places = gather(elimination.choice_starts, free)  # in the order in which they are read
    choices = elimination.choices[places]
    node = np.maximum(choices, 0)
    first, passed = circuit.starts[node], np.maximum(np.diff(circuit.starts)[node] - 1, 0)
    # Where only one state is possible, it is read from the list of all states that follows the terms' own.
    state = np.where(choices < 0, len(circuit.terms) + ~choices, first)
    most_passed = np.maximum.reduceat(passed, choice_starts[:-1])

    variables = tree.order[free]
    step_of = np.zeros(len(tree.sizes), int)
    step_of[variables] = np.arange(len(free))
    member_starts, places = gather(tree.separator_starts, free)
    lengths, members = np.diff(member_starts), tree.separators[places]
    starts = offsets(5 + 2 * lengths)
    steps = np.zeros(starts[-1], np.int32)
    heads = part.cells[variables], offsets(tree.sizes)[variables], choice_starts[:-1], most_passed, lengths
    steps[starts[:-1, None] + np.arange(5)] = np.column_stack(heads)
    step, place = segments(lengths)
    pairs = np.column_stack([step_of[members], tree.sizes[members]])
    steps[(starts[step] + 5 + 2 * place)[:, None] + np.arange(2)] = pairs
    return {"steps": steps, "choices": np.column_stack([node, first, passed, state]).ravel()}
