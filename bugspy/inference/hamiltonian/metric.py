"""Metrics, and fitting them to draws and their gradients.

The fit minimises the Fisher divergence from a standard normal (arXiv 2603.18845). For a normal target the noise
of the draws cancels that of the gradients, so a few draws are enough.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from bugspy.inference.hamiltonian.bends import Bends
from bugspy.kernels.lanes import padded

MOST_RANK, MOST_GROUPS, LARGEST_DENSE = 32, 4, 200
SMALLEST_GROUP = 5
# Operations, as `algebra.cost` counts them, for each entry that a metric reads once.
DENSE_ENTRY, SHEAR = 2.0, 16.0


@dataclass(frozen=True, eq=False)
class Warp:
    """Each group is multiplied by `exp(slopes @ point)`, where the origin of points is at `centre`."""

    groups: np.ndarray  # (group, coordinate), true for members
    slopes: np.ndarray  # (group, coordinate), 0 for the members of every group
    centre: np.ndarray

    def factors(self, points: np.ndarray) -> np.ndarray:
        return np.exp(points @ self.slopes.T @ self.groups)


@dataclass(frozen=True, eq=False)
class Metric:
    """The map from a whitened point to a position. `kernels.metric` says how the parts combine."""

    scale: np.ndarray
    dense: np.ndarray | None = None
    directions: np.ndarray | None = None  # orthonormal rows, each stretched by 1 + its weight
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    warp: Warp | None = None
    bends: Bends | None = None
    heads: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # the coordinate that multiplies each row
    rows: np.ndarray | None = None
    # For each shear, the coordinate that it adds to and the one that it reads.
    ends: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    shears: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def groups(self) -> int:
        return len(self.warp.groups) if self.warp else 0

    @property
    def bent(self) -> int:
        return len(self.bends.coordinates) if self.bends else 0

    @property
    def work(self) -> float:
        """The operations that it adds to a leapfrog step."""
        size = len(self.scale)
        vectors = len(self.heads) + 3 * self.groups + (2 * len(self.weights) if self.dense is None else size)
        return (
            2 * (vectors * (DENSE_ENTRY * padded(size) + 8) + SHEAR * len(self.shears))
            + 200 * self.groups
            + 100 * self.bent
        )

    @property
    def finite(self) -> bool:
        parts = (self.scale, self.dense, self.directions, self.weights, self.rows, self.shears)
        return all(part is None or np.isfinite(part).all() for part in parts)

    def point(self, position: np.ndarray) -> np.ndarray:
        """The whitened point of an unbent position. Only a warp fixes an origin."""
        assert self.warp
        x = position - self.warp.centre
        x = x - np.bincount(self.ends[:, 0], self.shears * x[self.ends[:, 1]], len(x))
        if self.rows is not None:
            units = self.scale[self.heads]
            among_heads = (np.eye(len(units)) + self.rows[:, self.heads].T) * units / units[:, None]
            x -= units * np.linalg.solve(among_heads, x[self.heads] / units) @ self.rows
        x /= self.scale
        x /= self.warp.factors(x)
        if self.dense is not None:
            return np.linalg.solve(self.dense, x)
        if self.directions is not None:
            x -= self.directions @ x * self.weights / (1 + self.weights) @ self.directions
        return x

    def __repr__(self) -> str:
        counts = len(self.weights), len(self.heads), len(self.shears), self.groups, self.bent
        names = "rank", "rows", "shears", "warped", "bent"
        found = [f"{count} {name}" for count, name in zip(counts, names, strict=True) if count]
        return f"<{', '.join(found + ['dense'] * (self.dense is not None)) or 'diagonal'} metric>"


@dataclass(frozen=True, eq=False)
class Scatter:
    """Draws and their gradients, as rows in order of time, each less their mean."""

    draws: np.ndarray
    gradients: np.ndarray
    # The least product of the variances of a draw and its gradient. Without walls it is 1 in the long run,
    # and a lower floor lets scales grow past the range explored so far.
    floor: float
    centre: np.ndarray | None  # the mean position. None where the chains disagree, and each has its own mean.

    def scaled(self, scale: np.ndarray) -> "Scatter":
        return replace(self, draws=self.draws / scale, gradients=self.gradients * scale)

    def through(self, root: np.ndarray) -> "Scatter":
        """In the coordinates `z` of `draw = root @ z`."""
        return replace(self, draws=self.draws @ np.linalg.inv(root).T, gradients=self.gradients @ root)

    def along(self, directions: np.ndarray) -> "Scatter":
        return replace(self, draws=self.draws @ directions.T, gradients=self.gradients @ directions.T)

    def __getitem__(self, index: object) -> "Scatter":
        return replace(self, draws=self.draws[index], gradients=self.gradients[index])  # type: ignore[call-overload]


def scatter_of(positions: np.ndarray, gradients: np.ndarray, floor: float, *, pool: bool) -> Scatter:
    """From arrays of (chain, draw, coordinate)."""

    def rows(values: np.ndarray) -> np.ndarray:
        # The first subtraction leaves exact zeros for a chain that has not moved.
        values = values - (values[0, 0] if pool else values[:, :1])
        values -= values.mean(axis=(0, 1) if pool else 1, keepdims=True)
        return values.swapaxes(0, 1).reshape(-1, values.shape[2])

    return Scatter(rows(positions), rows(gradients), floor, positions.mean(axis=(0, 1)) if pool else None)


def mean_square(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values) / len(values)


def fit_scale(scatter: Scatter, otherwise: np.ndarray | float = 1.0) -> np.ndarray:
    variance = mean_square(scatter.draws)
    scale = np.sqrt(variance / np.sqrt(np.maximum(variance * mean_square(scatter.gradients), scatter.floor)))
    return np.where((scale > 1e-150) & (scale < 1e150), scale, otherwise)


def fit_matrix(scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """The best covariance for roughly scaled draws, as the standard deviations along its axes, and those as rows."""
    count, size = scatter.draws.shape
    ridge = np.eye(size) * (1e-9 if count > 3 * size else 1e-3)
    values, vectors = np.linalg.eigh(scatter.draws.T @ scatter.draws / count + ridge)
    root = vectors * np.sqrt(np.maximum(values, 1e-12))
    values, vectors = np.linalg.eigh(root.T @ (scatter.gradients.T @ scatter.gradients / count + ridge) @ root)
    axes, deviations, _ = np.linalg.svd(root @ vectors * np.maximum(values, scatter.floor) ** -0.25)
    return deviations, axes.T


def with_dense(metric: Metric, whitened: Scatter) -> Metric:
    """Correct a metric by a full matrix, given draws that it has whitened."""
    deviations, axes = fit_matrix(whitened)
    return replace(metric, dense=axes.T * deviations @ axes)


def _misfit_directions(whitened: Scatter, count: int) -> np.ndarray:
    """The leading principal components of draw plus gradient, which is 0 wherever the metric is right."""
    residuals = whitened.draws + whitened.gradients
    basis = residuals[np.linspace(0, len(residuals) - 1, min(count + 8, len(residuals))).astype(int)]
    for _ in range(2):
        basis = np.linalg.qr(residuals.T @ (residuals @ basis.T))[0].T
    projected = residuals @ basis.T
    return np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :count].T @ basis


def with_low_rank(metric: Metric, whitened: Scatter, least_stretch: float) -> Metric:
    """Correct a metric along the few directions that it stretches wrongly, given draws that it has whitened."""
    count, size = whitened.draws.shape
    most = min(MOST_RANK, size, count // 5)
    if not most:
        return metric
    # Directions picked from noise look wrong only in the draws that picked them.
    split = 3 * count // 5
    later = whitened[split:]
    misfit = mean_square(later.draws + later.gradients)
    found = later.along(_misfit_directions(whitened[:split], most))
    needed = max((least_stretch - 1 / least_stretch) ** 2, 2 * float(np.median(misfit)) * (size > most))
    rank = int((mean_square(found.draws + found.gradients) > needed).sum())
    if not rank:
        return metric
    basis = _misfit_directions(whitened, min(most, rank + 2))
    deviations, axes = fit_matrix(whitened.along(basis))
    keep = np.abs(np.log(deviations)) > np.log(least_stretch)
    return replace(metric, directions=axes[keep] @ basis, weights=deviations[keep] - 1) if keep.any() else metric


def with_warp(metric: Metric, whitened: Scatter, labels: np.ndarray) -> tuple[Metric, Scatter] | None:
    """Let the other coordinates rescale the groups whose spread they govern, if there are any such groups.

    In a funnel the gradient by the log scale is mostly the group's sum of draws times gradients. A warp subtracts
    a multiple of that sum, so least squares gives the slopes that leave the gradient calmest.
    """
    draws, gradients = whitened.draws, whitened.gradients
    groups = labels == np.argsort(np.bincount(labels), kind="stable")[::-1][: 2 * MOST_GROUPS, None]
    groups[:, metric.heads] = False
    groups = groups[groups.sum(axis=1) >= SMALLEST_GROUP]
    if whitened.centre is None or not len(groups) or len(draws) < 8 * len(groups) + 20:
        return None
    others = np.flatnonzero(~groups.any(axis=0))
    felt, sums = gradients[:, others], (draws * gradients + 1) @ groups.T
    features = sums - sums.mean(axis=0)
    slopes = -np.linalg.lstsq(features, felt)[0]
    explained = slopes**2 * mean_square(features)[:, None] / mean_square(felt)
    unexplained = mean_square(felt + features @ slopes) / mean_square(felt)
    slopes *= explained > np.maximum(0.01, 12 * unexplained / len(draws))
    gains = (explained * (explained.sum(axis=0) > max(0.25, 20 / len(draws))) * (slopes != 0)).max(axis=1, initial=0)
    keep = [g for g in np.argsort(-gains)[:MOST_GROUPS] if gains[g]]
    if not keep:
        return None
    warp = Warp(groups[keep], np.zeros((len(keep), len(labels))), whitened.centre)
    warp.slopes[:, others] = slopes[keep]
    factors = warp.factors(draws)
    if not np.abs(np.log(factors)).max() < 12:  # the draws have yet to settle
        return None
    gradients = gradients * factors + (sums[:, keep] - sums[:, keep].mean(axis=0)) @ warp.slopes
    warped = replace(whitened, draws=draws / factors, gradients=gradients)
    scale = np.ones(len(labels))
    scale[others] = fit_scale(warped[:, others])
    metric = replace(metric, scale=metric.scale * scale, warp=replace(warp, slopes=warp.slopes * scale))
    return metric, warped.scaled(scale)


def hastened(metric: Metric, whitened: Scatter, chosen: np.ndarray) -> Metric:
    """Scale the chosen coordinates by their draws alone, unless `mix` moves them.

    A hyperparameter's gradient is noisy with its children, so the fit makes it the slowest coordinate. Among many
    others it adds little to the energy error by moving faster.
    """
    if metric.directions is not None:
        chosen = chosen & ((metric.weights @ metric.directions**2) ** 2 < 0.1)
    variance = mean_square(whitened.draws)
    factor = np.where(chosen & (variance < 4), np.sqrt(np.clip(variance, 1, 2.2)), 1)
    warp = metric.warp and replace(metric.warp, slopes=metric.warp.slopes * factor)
    return replace(metric, scale=metric.scale * factor, warp=warp)
