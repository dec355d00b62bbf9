"""`fit`: the whole pipeline, from a model's text to draws that have converged; and `resume`."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from bugspy.errors import BugsError, BugsWarning
from bugspy.model import as_model
from bugspy.monitors import Monitor
from bugspy.plan.choice import Choice
from bugspy.results import Fit
from bugspy.results.files import PathLike
from bugspy.runs.checkpoint import Checkpoint
from bugspy.runs.options import Settings
from bugspy.runs.recipe import Recipe
from bugspy.runs.stopping import sample_to_the_end
from bugspy.sampler import Sampler


def fit(
    model: Any,
    data: Any = None,
    inits: Any = None,
    *,
    monitor: Monitor = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    seed: int | None = None,
    cores: int | None = None,
    dialect: str | None = None,
    moments: Monitor = None,
    log_likelihood: bool | None = None,
    predictive: bool = False,
    dims: Mapping[str, Any] | None = None,
    coords: Mapping[str, Any] | None = None,
    updates: Choice = None,
    progress: bool | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    executor: Executor | None = None,
    levels: Mapping[str, Any] | None = None,
    array_order: str | None = None,
    model_number: int | None = None,
    data_number: int | None = None,
) -> Fit:
    """Sample the posterior of a BUGS model, given as a path, as text or as a `Model`.

    `draws` counts the stored draws of each chain; by default they are doubled until the run has converged.
    A run that has not raises a `BugsWarning`. `checkpoint` names a folder from which `resume` can go on.
    `log_likelihood` and `predictive` store those with the draws, and monitor the nodes that they need.
    `dims` names the axes of variables, and `coords` labels them.
    See `Model` and `Sampler` for the other options.
    """
    settings = Settings(
        monitor,
        moments,
        draws,
        warmup,
        thin,
        log_likelihood=log_likelihood,
        predictive=predictive,
        dims=dims,
        coords=coords,
    )
    saving = checkpoint if checkpoint is None or isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    model = as_model(
        model,
        data,
        seed,
        dialect=dialect,
        levels=levels,
        array_order=array_order,
        model_number=model_number,
        data_number=data_number,
    )
    settings.monitors(model.graph)  # refuses an unknown name before the search for starts
    sampler = Sampler(
        model, inits, chains=chains, seed=seed, cores=cores, updates=updates, progress=progress, executor=executor
    )
    if saving is None:
        settings.check_room(sampler)
        return _run(sampler, settings)
    with saving.new_run(Recipe.of(sampler, settings.warmup), settings, model.files):
        settings.check_room(sampler, saving.folder)
        return _run(sampler, settings, saving)


def resume(
    checkpoint: PathLike | Checkpoint,
    model: Any = None,
    data: Any = None,
    *,
    cores: int | None = None,
    progress: bool | None = None,
    executor: Executor | None = None,
) -> Fit:
    """Finish a run from its checkpoint, with the draws that it would have made unbroken.

    The checkpoint holds the model and the data. It is refused if their files have changed or, when `model` or
    `data` is given, if that differs.
    """
    saving = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint.find(checkpoint)
    with saving.locked():
        recipe, settings = saving.read(check_files=model is None or data is None)
        if difference := recipe.difference(model, data):
            raise BugsError(f"The run in {saving.name} cannot be resumed: {difference}.")
        sampler = Sampler(
            recipe.model(),
            recipe.inits,
            chains=len(recipe.inits),
            updates=recipe.updates,
            cores=cores,
            progress=progress,
            executor=executor,
        )
        sampler.seed = recipe.seed  # each chain's own is among its initial values
        return _run(sampler, settings, saving)


def _run(sampler: Sampler, settings: Settings, checkpoint: Checkpoint | None = None) -> Fit:
    sampler.warmup(settings.warmup)
    recording = sampler.recording(settings.monitors(sampler.model.graph), settings.thin)
    if checkpoint:
        checkpoint.attach(recording)
    result = sample_to_the_end(recording, settings.draws)
    if checkpoint:
        checkpoint.save(recording, finished=not result.interrupted)
    result = settings.finish(sampler.model.graph, result)
    for caution in recording.cautions():
        warnings.warn(caution, BugsWarning, stacklevel=3)
    if result.interrupted:
        warnings.warn(f"Interrupted at {result.draws:,} draws a chain.", BugsWarning, stacklevel=3)
    elif not result.converged:
        warnings.warn(str(result.verdict), BugsWarning, stacklevel=3)
    return result
