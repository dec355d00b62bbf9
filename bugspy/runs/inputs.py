"""New values for a model's inputs: reading them, and checking them as the first ones were checked.

Building the model afresh finds every fault, but takes longer than a small refit. So the conditions that the
data alone decide are worked out once, and only data that fail one have a model built, for its message.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import flatten
from bugspy.analysis.recipe import coded_like
from bugspy.codegen.procedure import PADDING
from bugspy.errors import BugsError, did_you_mean
from bugspy.graph import Graph
from bugspy.graph.names import describe_shape
from bugspy.inference.starts.formulas import compute, moved, prepared
from bugspy.model import Model
from bugspy.plan.slicing import mark_dependents, mask_of, needed

Arrays = dict[str, np.ndarray]


def with_inputs(model: Model, arrays: Arrays) -> Model:
    """The model with other values for some of its inputs, which `Inputs.read` has checked."""
    graph, space = model.graph, model.graph.space.fork()
    for name, values in arrays.items():
        space.values[graph.inputs[name].ravel()] = values.ravel()
    twin = copy.copy(model)
    twin.graph = replace(graph, space=space)
    twin.dataset = replace(model.dataset, arrays=model.dataset.arrays | arrays)
    return twin


class Inputs:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._screen = _Screen(model.graph)

    def read(self, data: Any) -> Arrays:
        """The inputs in one data set. Any other variable there must be as it was."""
        old = self.model.dataset
        dataset = coded_like(old.labels, data)
        arrays = {}
        for name, values in dataset.arrays.items():
            if name not in old.arrays:
                raise BugsError(f"The model's data have no {name}.", remedy=did_you_mean(name, old.arrays))
            if name in dataset.labels and name not in old.labels:
                raise BugsError(f"{name} holds text, where the model's own data have numbers.")
            if name in self.model.graph.inputs:
                arrays[name] = self._like_the_first(name, values)
            elif not np.array_equal(values.squeeze(), old.arrays[name].squeeze(), equal_nan=True):
                raise BugsError(
                    f"{name} differs from the model's own data, and is not one of its inputs.",
                    remedy=f'Add "{name}" to the inputs of Model(...).',
                )
        if not self._screen.passes(arrays):
            self.check_fully(arrays)
        return arrays

    def check_fully(self, arrays: Arrays) -> Model:
        """A model that has these values as its own data, with the errors and warnings that this gives."""
        model = self.model
        dataset = replace(model.dataset, arrays=model.dataset.arrays | arrays)
        options: dict[str, Any] = model.options | {"inputs": ()}
        return Model(model.document.program.source, dataset, **options)

    def _like_the_first(self, name: str, values: np.ndarray) -> np.ndarray:
        first = self.model.dataset.arrays[name]
        if values.squeeze().shape != first.squeeze().shape:
            raise BugsError(
                f"{name} is {describe_shape(values.shape)}, but in the model's own data it is "
                f"{describe_shape(first.shape)}.",
                remedy="Data of another shape need a new Model.",
            )
        values = values.reshape(first.shape).copy()  # the caller may fill one array again and again
        if (moved := np.isnan(values) != np.isnan(first)).any():
            place = int(moved.argmax())
            here, there = ("is missing" if np.isnan(x.flat[place]) else "has a value" for x in (values, first))
            raise BugsError(
                f"{self.model.graph.variables[name].element(place)} {here}, but in the model's own data it {there}.",
                remedy="Data with other values missing need a new Model.",
            )
        return values


class _Screen:
    """The computed cells, conditions and cautions that depend on the inputs and on no unknown.

    Those that also depend on an unknown are checked by the search for a start.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, space = graph, graph.space.fork()
        truths = []
        with np.errstate(all="ignore"):
            for nodes in (moved(nodes, space) for nodes in graph.stochastic):
                conditions = list(nodes.law.parameter_conditions())
                if nodes.observed:
                    value = space.read(nodes.cells)
                    conditions += [*nodes.law.value_conditions(value), *nodes.law.cautions(value)]
                truths += [space.store(c.holds.broadcast(nodes.size).flat(), nodes.size) for c in conditions]
        statements = schedule([*flatten(graph.deterministic), *graph.cuts, *space.plates], space.size)
        unknown = mask_of(space.size, *(nodes.cells for nodes in graph.stochastic))
        unknown[: graph.space.size] &= ~graph.given()
        decided = mark_dependents(statements, mask_of(space.size, *graph.inputs.values()) & ~space.known)
        decided &= ~mark_dependents(statements, unknown)
        named = mask_of(space.size, *(variable.cells for variable in graph.variables.values()))
        self._finite = np.flatnonzero(decided & named)
        self._true = np.flatnonzero(decided & mask_of(space.size, *truths))
        wanted = mask_of(space.size, self._finite, self._true)
        self._statements = prepared(schedule(needed(statements, wanted), space.size))
        self._memory = np.append(space.values, np.zeros(PADDING))

    def passes(self, arrays: Arrays) -> bool:
        memory = self._memory.copy()
        for name, values in arrays.items():
            memory[self.graph.inputs[name].ravel()] = values.ravel()
        with np.errstate(all="ignore"):
            compute(self._statements, memory)
        return bool(np.isfinite(memory[self._finite]).all() and (memory[self._true] == 1).all())
