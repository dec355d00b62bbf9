"""WAIC and leave-one-out cross-validation from the pointwise log-likelihood, and tables that compare fits."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.errors import BugsError, BugsWarning
from bugspy.results.labels import abbreviate, references

if TYPE_CHECKING:
    import pandas as pd

    from bugspy.results.fit import Fit, Nodes

_UNRELIABLE_VARIANCE = 0.4  # Vehtari, Gelman and Gabry (2017), section 2.2


@dataclass(frozen=True)
class WAIC:
    """`elpd` (higher is better), its standard error and the penalty `p`. `waic` is on the deviance scale."""

    elpd: float
    se: float
    p: float
    unreliable: int  # observations whose log-likelihood varies too much for the approximation
    elpd_i: np.ndarray = field(repr=False)

    @property
    def waic(self) -> float:
        return -2 * self.elpd

    def __str__(self) -> str:
        text = f"WAIC = {self.waic:.2f} (elpd = {self.elpd:.2f}, se = {self.se:.2f}, p = {self.p:.2f})."
        if self.unreliable:
            text += f" It is unreliable for {self.unreliable} of the observations; prefer LOO."
        return text


def for_arviz(fit: Fit) -> Fit:
    """The fit with its log-likelihood, if that is cheap to compute."""
    if fit.log_likelihood or fit.recipe is None or not (fit.exports_log_likelihood and fit.draws):
        return fit
    from bugspy.results import derived

    try:
        return derived.with_log_likelihood(fit, unasked=True)
    except BugsError:  # `loo` and `with_log_likelihood` give the reason
        return fit


def for_criteria(fit: Fit) -> Fit:
    """The fit with its log-likelihood, thinned if that has to be computed and would be large."""
    if fit.log_likelihood or fit.recipe is None:
        return fit
    from bugspy.results import derived

    return derived.with_log_likelihood(fit, thinned=True)


def pointwise(fit: Fit, variables: Nodes = None) -> tuple[np.ndarray, list[str]]:
    """A copy of the log-likelihood as (chain, draw, observation), with variables in order of name, and its labels."""
    fit = for_criteria(fit)
    if not fit.log_likelihood or fit.draws < 2:
        raise BugsError(
            "This fit has no draws of the pointwise log-likelihood, which WAIC and LOO need.",
            remedy="Run the model again and ask for the log-likelihood.",
        )
    names = set(references(variables or fit.log_likelihood))
    if unknown := sorted(names - fit.log_likelihood.keys()):
        remedy = f"It was stored for {abbreviate([*fit.log_likelihood])}."
        raise BugsError(f"There is no log-likelihood of {abbreviate(unknown)}.", remedy=remedy)
    traces = [fit.log_likelihood[name] for name in sorted(names)]
    labels = [label for t in traces for label in fit.naming.element_names(t.name, t.shape, t.elements)]
    values = np.concatenate([trace.values for trace in traces], axis=2)
    if bad := [labels[i] for i in np.flatnonzero(~np.isfinite(values).all(axis=(0, 1)))]:
        raise BugsError(f"The log-likelihood of {abbreviate(bad)} is not finite in every draw.")
    return values, labels


def waic(fit: Fit, variables: Nodes = None) -> WAIC:
    """Watanabe's criterion, with the sample variance as the penalty, as in R's loo."""
    values, _ = pointwise(fit, variables)
    peak, penalty = values.max(axis=(0, 1)), values.var(axis=(0, 1), ddof=1)
    values -= peak
    elpd = peak + np.log(np.exp(values, out=values).mean(axis=(0, 1))) - penalty
    unreliable = int((penalty > _UNRELIABLE_VARIANCE).sum())
    return WAIC(float(elpd.sum()), _standard_error(elpd), float(penalty.sum()), unreliable, elpd)


def _standard_error(terms: np.ndarray) -> float:
    """Of a sum over observations, as R's loo has it; versions of ArviZ differ on the divisor."""
    return float(np.sqrt(len(terms) * terms.var(ddof=1))) if len(terms) > 1 else np.nan


def loo(fit: Fit, variables: Nodes = None) -> Any:
    """ArviZ's Pareto-smoothed LOO, over the observations of all the variables together."""
    import arviz_stats
    import xarray as xr

    fit = for_criteria(fit)
    values, labels = pointwise(fit, variables)
    if fit.chains * fit.draws < 100:
        raise BugsError(f"LOO needs at least 100 draws in all, and this fit has {fit.chains * fit.draws}.")
    # ArviZ cannot fit a tail to a term that never varies, so such terms get a ripple far below any effect.
    ripple = 1e-9 * np.linspace(-1, 1, fit.chains * fit.draws).reshape(fit.chains, fit.draws, 1)
    values[:, :, np.ptp(values, axis=(0, 1)) < 1e-12] += ripple
    data = xr.Dataset({"all": (("chain", "draw", "observation"), values)}, coords={"observation": labels})
    tree = xr.DataTree.from_dict({"log_likelihood": data})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")  # the result says so, with counts
        return arviz_stats.loo(tree, pointwise=True, reff=_relative_efficiency(fit))


def _relative_efficiency(fit: Fit) -> float:
    """The mean ESS for a mean, as a share of the draws: ArviZ's choice, less the cells that have none."""
    sizes = [np.empty(0)]
    for s in (trace.statistics for trace in fit.traces.values()):
        usable = ~s.constant & (s.mcse > 0)
        sizes.append((s.sd[usable] / s.mcse[usable]) ** 2)
    ess = np.concatenate(sizes)
    return float(ess.mean()) / (fit.chains * fit.draws) if len(ess) and fit.chains > 1 else 1.0


def compare(fits: Mapping[str, Fit], variables: Nodes = None) -> pd.DataFrame:
    """One row for each fit, best first: by LOO if all have a log-likelihood, and otherwise by DIC."""
    import pandas as pd

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise BugsError("A comparison needs two or more named fits.", remedy='Give {"a": fit_a, "b": fit_b}.')
    variables = None if variables is None else references(variables)
    _check_same_data(fits, variables)
    complete, reasons = dict(fits), []
    for name, fit in fits.items():
        try:
            complete[name] = for_criteria(fit)
        except BugsError as error:
            reasons.append(f"{name}: {error}")
    lacking = [name for name, fit in complete.items() if not fit.log_likelihood]
    table = pd.DataFrame(index=pd.Index(list(fits), name="model"))
    dics = [fit.dic for fit in fits.values()]
    if lacking and (variables or not all(dics)):
        raise BugsError(f"Cannot compare: {abbreviate(lacking)} stored no pointwise log-likelihood.", details=reasons)
    if variables is None:
        table["DIC"] = [dic.DIC if dic else np.nan for dic in dics]
        table["pD"] = [dic.pD if dic else np.nan for dic in dics]
        table["pD_estimator"] = [dic.estimator if dic else "" for dic in dics]
    table["converged"] = [fit.converged for fit in fits.values()]
    if lacking:
        message = f"Comparing by DIC alone: {abbreviate(lacking)} stored no pointwise log-likelihood."
        warnings.warn("\n".join([message, *reasons]), BugsWarning, stacklevel=2)
        return table.sort_values("DIC")
    table = _loo_table(complete, variables).join(table).sort_values("elpd_loo", ascending=False)
    table.attrs["notes"] = {name: fit.likelihood_note for name, fit in complete.items() if fit.likelihood_note}
    return table


def _loo_table(fits: Mapping[str, Fit], variables: Nodes) -> pd.DataFrame:
    import arviz_stats
    import pandas as pd

    # The weights are as large as the log-likelihood, and ArviZ would copy them all to compare.
    results = {name: replace(loo(fit, variables), log_weights=None) for name, fit in fits.items()}
    counts = {name: result.n_data_points for name, result in results.items()}
    if len(set(counts.values())) > 1:
        details = [f"{name}: {count:,} observations" for name, count in counts.items()]
        raise BugsError("Cannot compare fits of different observations.", details=details)
    best = max(results.values(), key=lambda result: result.elpd)
    for result in results.values():  # the same observations may have other names in another model
        result.elpd_i = best.elpd_i.copy(data=result.elpd_i.values)
    weights = arviz_stats.compare(results)["weight"]
    rows = {}
    for name, result in results.items():
        difference = result.elpd_i.values - best.elpd_i.values
        rows[name] = {
            "elpd_loo": result.elpd,
            "se": _standard_error(result.elpd_i.values),
            "p_loo": result.p,
            "elpd_diff": difference.sum(),
            "se_diff": _standard_error(difference),
            "weight": round(weights[name], 4),
            "high_pareto_k": int((result.pareto_k > result.good_k).sum()),
            "WAIC": waic(fits[name], variables).waic,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _check_same_data(fits: Mapping[str, Fit], variables: tuple[str, ...] | None) -> None:
    """Criteria rank models only on the same observed values."""
    data = {}
    for name, fit in fits.items():
        arrays = [np.ravel(fit.observed[v]) for v in sorted(variables or fit.observed) if v in fit.observed]
        if arrays:
            values = np.concatenate(arrays)
            data[name] = values[~np.isnan(values)]
    names = list(data)
    for name in names[1:]:
        if not np.array_equal(data[name], data[names[0]]):
            raise BugsError(
                f"Cannot compare {names[0]} and {name}: their observed values differ, if only in order.",
                remedy="If they share some observed variables, name those to compare on them alone.",
            )
