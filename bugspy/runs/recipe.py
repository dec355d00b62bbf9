"""Plain data from which another process, or a later one, makes the same sampler.

Machine code and plans are never saved or sent. Warm-up is deterministic, so it is simply replayed.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from bugspy.analysis.recipe import coded_like
from bugspy.data import ChainInits, Dataset, read_document
from bugspy.errors import BugsWarning, Source
from bugspy.model import Model
from bugspy.plan.choice import Choice
from bugspy.runs.engine import Engine


@dataclass(frozen=True, eq=False)
class Recipe:
    source: Source
    dataset: Dataset
    options: dict[str, Any]  # the other keywords of `Model`
    inits: list[ChainInits]
    seed: int
    updates: Choice
    warmup: int | None

    @classmethod
    def of(cls, engine: Engine, warmup: int | None) -> "Recipe":
        model, choice = engine.model, engine.planner.choice
        updates = choice if choice is None or isinstance(choice, str) else dict(choice)
        source = model.document.program.source
        return cls(source, model.dataset, model.options, engine.inits, engine.seed, updates, warmup)

    def model(self) -> Model:
        return Model(self.source, self.dataset, **self.options)

    def difference(self, model: Any, data: Any) -> str | None:
        """How a model or data, in any form that `fit` takes, differ from these. None stands for no claim."""
        if isinstance(model, Model):
            model, data = model.document.program.source, model.dataset if data is None else data
        if model is not None and read_document(model, {}).program != read_document(self.source, {}).program:
            return "the model is not the one that it began with"
        if data is None:
            return None
        old, arrays = self.dataset.arrays, coded_like(self.dataset.labels, data).arrays
        for name in old | arrays:
            if name not in old or name not in arrays or not np.array_equal(old[name], arrays[name], equal_nan=True):
                return f"the data differ in {name} from those that it began with"
        return None

    def replay(self) -> Engine:
        """The engine as it stood after warm-up."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BugsWarning)  # the user has had them
            engine = Engine(self.model(), self.inits, self.seed, self.updates, cores=1, progress=False)
        engine.warm_up(self.warmup)
        return engine
