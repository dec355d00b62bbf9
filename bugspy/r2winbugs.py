"""`bugs`: a call with the arguments of R2WinBUGS, counted as it counts them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from bugspy.errors import BugsError, whole_number
from bugspy.fitting import fit
from bugspy.model import as_model
from bugspy.monitors import can_monitor
from bugspy.results import Fit
from bugspy.results.labels import references

LEAST_WARMUP = 1000  # a burn-in that suited another engine may be too short to tune our updates
_MODEL_OPTIONS = ("dialect", "levels", "array_order", "model_number", "data_number")


def bugs(
    data: Any,
    inits: Any = None,
    parameters_to_save: str | Iterable[str] | None = None,
    model_file: Any = "model.bug",
    n_chains: int = 3,
    n_iter: int = 2000,
    n_burnin: int | None = None,
    n_thin: int | None = None,
    **options: Any,
) -> Fit:
    """Run `n_iter` iterations a chain, burn-in included, and keep one in `n_thin` of those after it.

    By default half are burn-in, and thinning leaves about 1,000 draws in all. A parameter that the model
    lacks is skipped with a warning. Other keywords, such as `seed`, are those of `fit`.
    """
    n_chains, n_iter = whole_number("n_chains", n_chains, 1), whole_number("n_iter", n_iter, 1)
    n_burnin = n_iter // 2 if n_burnin is None else whole_number("n_burnin", n_burnin, 0)
    usual_thin = max(1, n_chains * (n_iter - n_burnin) // 1000)
    n_thin = usual_thin if n_thin is None else whole_number("n_thin", n_thin, 1)
    draws = -n_burnin // n_thin - -n_iter // n_thin  # each is rounded up to whole thinning intervals
    if draws < 1:
        raise BugsError(
            f"{n_iter} iterations with a burn-in of {n_burnin} and thinning by {n_thin} leave no draws.",
            remedy="The number of iterations includes the burn-in.",
        )
    reading = {name: options.pop(name) for name in _MODEL_OPTIONS if name in options}
    model = as_model(model_file, data, options.get("seed"), **reading)
    monitor = None
    if parameters_to_save is not None:
        names = references(parameters_to_save)
        monitor = [name for name in dict.fromkeys(names) if can_monitor(model.graph, name)] or ["deviance"]
    result = fit(
        model,
        inits=inits,
        monitor=monitor,
        chains=n_chains,
        draws=draws,
        warmup=max(n_burnin, LEAST_WARMUP),
        thin=n_thin,
        **options,
    )
    return replace(result, start=n_burnin + 1)
