"""The likely reasons that a run has not converged, and what to try."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bugspy.inference.diagnostics import describe
from bugspy.results.labels import abbreviate
from bugspy.results.summary import in_turns
from bugspy.results.verdict import ESS_TARGET, Offender

if TYPE_CHECKING:
    from bugspy.results.fit import Fit

_APART = 1.1  # an R-hat at which chains plainly disagree
_TOGETHER = 1.03  # one at which they agree, as far as a short run can tell
_MOST_EXAMINED = 100
_MOST_COMPONENTS = 30  # a longer axis holds group effects, not mixture components or hyperparameters
_LEAST_DRAWS = 50  # with fewer, any pattern may be chance


@dataclass(frozen=True)
class Advice:
    """A likely `cause`, the nodes that show it, what was seen, and what to try."""

    cause: str
    nodes: tuple[str, ...]
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause.capitalize()}: {self.finding} {self.remedy}"


def advise(fit: Fit) -> list[Advice]:
    """Specific causes first; each offending node is put down to the first one that explains it."""
    if fit.draws < _LEAST_DRAWS:
        return [Advice("short run", (), f"the chains have a length of only {fit.draws}.", "Ask for more draws.")]
    advice: list[Advice] = []
    offenders = list(fit.verdict.offenders)
    for find in (_label_switching, _unidentified_pairs, _stray_chain, _poor_mixing):
        if offenders:
            advice += find(fit, offenders)
            explained = {label for item in advice for label in item.nodes}
            offenders = [offender for offender in offenders if offender.label not in explained]
    return [*advice, *_prior_limits(fit), *_divergences(fit)]


def _examined(fit: Fit, offenders: list[Offender]) -> tuple[list[Offender], np.ndarray]:
    """The worst few offenders of each variable, and their draws as (chain, draw, offender)."""
    plain = [o for o in offenders if o.variable not in fit.sorted_names]
    chosen = [plain[i] for i in in_turns([o.variable for o in plain])[:_MOST_EXAMINED]]
    values = np.empty((fit.chains, fit.draws, len(chosen)))
    for place, offender in enumerate(chosen):
        values[:, :, place] = fit.traces[offender.variable].values[:, :, offender.column]
    return chosen, values


def _label_switching(fit: Fit, offenders: list[Offender]) -> Iterator[Advice]:
    """Arrays on which the chains disagree, but agree once the components are sorted in each draw."""
    switching = []
    for name in dict.fromkeys(o.variable for o in offenders if o.rhat > _APART):
        trace = fit.traces[name]
        if name in fit.sorted_names or not len(trace.elements) == np.prod(trace.shape) <= _MOST_EXAMINED:
            continue
        axes = [2 + k for k, length in enumerate(trace.shape) if 2 <= length <= _MOST_COMPONENTS]
        if any(_agree_when_sorted(trace.dense(), axis) for axis in axes):
            switching.append(name)
    if switching:
        yield Advice(
            "label switching",
            # Allocations and weights follow the labels, so the other disagreements need no further cause.
            tuple(o.label for o in offenders if o.variable in switching or o.rhat > _APART),
            f"the chains find the same values of {abbreviate(switching)}, but in different orders.",
            "Order the components in the model (with sort, or positive increments), or report only "
            "quantities that do not depend on their order.",
        )


def _agree_when_sorted(draws: np.ndarray, axis: int) -> bool:
    ordered = np.moveaxis(np.sort(draws, axis=axis), axis, -1)
    s = describe(ordered.reshape(*draws.shape[:2], -1))
    mean, sd = s.mean.reshape(-1, ordered.shape[-1]), s.sd.reshape(-1, ordered.shape[-1])
    # Sorting also hides slow mixing of alike group effects, but those are never so far apart.
    distinct = np.diff(mean) > 1.25 * (sd[:, 1:] + sd[:, :-1])
    return bool(np.fmax.reduce(s.rhat) < _TOGETHER and distinct.any())


def _unidentified_pairs(fit: Fit, offenders: list[Offender]) -> Iterator[Advice]:
    """Two nodes that wander together while some combination of them is well determined."""
    free = [o for o in offenders if o.variable not in (*fit.deterministic, "deviance")]
    chosen, values = _examined(fit, free)
    if len(chosen) < 2:
        return
    ranks = values.reshape(-1, len(chosen)).argsort(axis=0).argsort(axis=0)
    strength = np.triu(np.abs(np.corrcoef(ranks, rowvar=False)), k=1)
    used: set[int] = set()
    for place in np.argsort(-strength, axis=None)[:20]:
        i, j = divmod(int(place), len(chosen))
        if strength[i, j] < 0.95 or len(used) >= 6:
            return
        if not used & {i, j} and (combination := _determined_combination(values[:, :, i], values[:, :, j])):
            used |= {i, j}
            first, second = chosen[i], chosen[j]
            yield Advice(
                "unidentified pair",
                tuple(o.label for o in offenders if o.variable in (first.variable, second.variable)),
                f"{first.label} and {second.label} wander together, and the data seem to determine only {combination}.",
                "Fix one of them, add a constraint such as a sum to zero, centre the covariate, or "
                "give one an informative prior.",
            )


def _determined_combination(a: np.ndarray, b: np.ndarray) -> str | None:
    with np.errstate(all="ignore"):
        slope = np.cov(a.ravel(), b.ravel())[0, 1] / b.var(ddof=1)
        combinations = {
            "their sum": a + b,
            "their difference": a - b,
            "their product": a * b,
            "their ratio": a / b,
            "a weighted sum of them": a - slope * b,
        }
    s = describe(np.stack([a, *combinations.values()], axis=2))
    mixes = (s.rhat < _TOGETHER) & (s.ess_bulk > 5 * s.ess_bulk[0]) & ~s.nonfinite
    return next((name for name, good in zip(combinations, mixes[1:], strict=True) if good), None)


def _stray_chain(fit: Fit, offenders: list[Offender]) -> Iterator[Advice]:
    """One chain without which the others agree."""
    apart = [o for o in offenders if o.rhat > _APART]
    chosen, values = _examined(fit, apart)
    if fit.chains < 3 or not chosen:
        return
    without = [describe(np.delete(values, chain, axis=0)) for chain in range(fit.chains)]
    mended = np.array([(s.rhat < _TOGETHER) | s.constant for s in without])
    chain = int(mended.sum(axis=1).argmax())
    if mended[chain].mean() <= 0.5:
        return
    names = abbreviate([o.label for o, good in zip(chosen, mended[chain], strict=True) if good])
    finding = f"chain {chain + 1} is away from the others, which agree, on {names}."
    if "deviance" in fit.traces:
        means = fit["deviance"].reshape(fit.chains, -1).mean(axis=1)
        finding += f" Its mean deviance is {means[chain]:.1f}, against {np.delete(means, chain).mean():.1f}."
    yield Advice(
        "stray chain",
        tuple(o.label for o in apart),
        finding,
        "If it fits worse, warm up for longer or give initial values near the other chains. If it fits "
        "as well, the posterior has a second mode, and dropping the chain would hide it.",
    )


def _poor_mixing(fit: Fit, offenders: list[Offender]) -> Iterator[Advice]:
    labels = tuple(o.label for o in offenders)
    counts = Counter(o.variable for o in offenders)
    names = abbreviate([name if n == 1 else f"{name} ({n:,} elements)" for name, n in counts.items()])
    if offenders[0].rhat > 1.5:
        yield Advice(
            "chains disagree",
            labels,
            f"the draws of {names} are still drifting, or are caught in separate modes.",
            "Look at the trace plots. For drift, warm up for longer; for modes, check that the model "
            "identifies these nodes and that their priors are not far too wide.",
        )
        return
    least = min(min(o.ess_bulk, o.ess_tail) for o in offenders)
    needed = fit.draws * max(2, 1.5 * ESS_TARGET / least)
    thinning = " at the same thinning" if fit.thin > 1 else ""
    yield Advice(
        "slow mixing",
        labels,
        f"there are too few effective draws of {names}.",
        f"Try at least {float(f'{needed:.2g}'):,.0f} draws a chain{thinning}.",
    )


def _prior_limits(fit: Fit) -> Iterator[Advice]:
    """Posteriors that a uniform prior cuts off, which matters even in a run that has converged."""
    unconverged = {o.variable for o in fit.verdict.offenders}
    for name, limits in fit.prior_limits.items():
        trace = fit.traces.get(name)
        if trace is None or (len(trace.elements) > _MOST_COMPONENTS and name not in unconverged):
            continue
        low, high = np.reshape(limits, (2, -1))[:, trace.elements]
        (lowest, quartile, *_, highest), margin = trace.statistics.quantiles.T, (high - low) / 20
        # A lower limit close to zero stands in for it, unless much of the posterior is right on the limit.
        on_lower = (lowest < low + margin) & ((np.abs(low) > margin) | (quartile < 1.1 * low))
        # Zero, and the ends of a probability or a correlation, are limits by nature and not by choice.
        natural = np.isin(low, (0, -1)) & (high == 1)
        for side, limit, near in (("lower", low, on_lower), ("upper", high, highest > high - margin)):
            pressed = near & ~natural & (limit != 0)
            if pressed.any():
                labels = fit.naming.element_names(name, trace.shape, trace.elements[pressed])
                yield Advice(
                    "prior limit",
                    tuple(labels),
                    f"the posterior of {abbreviate(labels)} is pressed against the {side} limit of its "
                    f"uniform prior ({limit[pressed][0]:g}), so the answer depends on that limit.",
                    "Unless the limit is real, widen it or use a prior that tails off.",
                )


def _divergences(fit: Fit) -> Iterator[Advice]:
    if count := int(np.count_nonzero(fit.sample_stats.get("diverging", 0))):
        yield Advice(
            "divergences",
            (),
            f"{count:,} of {fit.chains * fit.draws:,} draws came from a trajectory that diverged.",
            "If they gather in one place in a pair plot, that region may be under-explored. Compare with "
            'updates="gibbs" (--updates gibbs), or try a tighter prior on a scale parameter.',
        )
