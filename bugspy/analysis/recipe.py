"""What it takes, beside a model's text, to build its graph again."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.errors import BugsWarning, Source

if TYPE_CHECKING:
    from bugspy.data import Dataset
    from bugspy.graph import Graph
    from bugspy.syntax import Program


@dataclass(frozen=True, eq=False)
class GraphRecipe:
    """Plain data, so that a fit which holds one can be saved or sent to another process."""

    arrays: dict[str, np.ndarray] = field(repr=False)
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of data that were given as text
    dialect: str | None = None  # the one that was asked for
    dialect_hint: str | None = None
    seed: int = 0  # of the data block

    @classmethod
    def of(cls, program: Program, dataset: Dataset, dialect: str | None, seed: int) -> GraphRecipe:
        """With only the data that the model uses."""
        from bugspy.graph.scope import free_names

        used = free_names(*program.model, *program.data, *program.declarations)
        arrays = {name: values for name, values in dataset.arrays.items() if name in used}
        labels = {name: labels for name, labels in dataset.labels.items() if name in used}
        return cls(arrays, labels, dialect, dataset.dialect_hint, seed)

    def graph(self, model: str | Program) -> Graph:
        """The graph of a model's text or tree. Its warnings were given when it was first built."""
        from bugspy.data import Dataset
        from bugspy.graph import build
        from bugspy.syntax import parse

        program = parse(Source("model", model)) if isinstance(model, str) else model
        dataset = Dataset(self.arrays, self.labels, dialect_hint=self.dialect_hint)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BugsWarning)
            return build(program, dataset, self.dialect, seed=self.seed, for_sampling=False)


def coded_like(labels: Mapping[str, Sequence[str]], data: Any) -> Dataset:
    """New data, in which text has the codes that it had in earlier data with these `labels`."""
    from bugspy.data import gather

    dataset = gather(data)
    levels = {name: labels[name] for name in dataset.labels if name in labels}
    return gather(dataset, levels=levels) if levels else dataset
