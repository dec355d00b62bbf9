"""Checking the options of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bugspy.errors import BugsError, whole_number
from bugspy.graph import Graph
from bugspy.monitors import Monitor, Monitors, choose_monitors
from bugspy.results.labels import references
from bugspy.runs.engine import Engine
from bugspy.runs.extras import Extras
from bugspy.runs.stopping import FIRST_DRAWS
from bugspy.runs.store import check_room

MOST_CHAINS = 1024


def check_updates(updates: Any) -> None:
    if updates is not None and not isinstance(updates, str | Mapping):
        raise BugsError(
            f"updates must be a name or a mapping, not {updates!r}.",
            remedy='Write updates="gibbs", or updates={"beta": "slice"}.',
        )


@dataclass
class Settings(Extras):
    """What `fit` is asked to store, and for how long. A checkpoint keeps them, so they are in JSON's types."""

    monitor: Monitor = None
    moments: Monitor = None
    draws: int | None = None
    warmup: int | None = None
    thin: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.monitor = None if self.monitor is None else references(self.monitor)
        self.moments = None if self.moments is None else references(self.moments)
        self.draws = None if self.draws is None else whole_number("draws", self.draws, 1)
        self.warmup = None if self.warmup is None else whole_number("warmup", self.warmup, 0)
        self.thin = whole_number("thin", self.thin, 1)

    def monitors(self, graph: Graph) -> Monitors:
        return self.with_parents(graph, choose_monitors(graph, self.monitor, self.moments, deviance=True))

    def check_room(self, engine: Engine, folder: Path | None = None) -> None:
        """Refuse, before warm-up, a run whose draws could not be stored."""
        check_room(len(engine.chains), self.draws or FIRST_DRAWS, self.monitors(engine.model.graph).width, folder)
