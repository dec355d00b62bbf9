"""The sparse metric: the Cholesky factor of the mean curvature, corrected from the draws.

The factor's last rows, the *tail*, belong to coordinates that touch most others, and are stored in full. The
curvature says least about them, so their covariance is taken from the draws.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bugspy.inference.hamiltonian.metric import DENSE_ENTRY, SHEAR, Metric, Scatter, fit_matrix, fit_scale, mean_square
from bugspy.kernels.sparse import factorise_and_solve
from bugspy.plan.ordering import Elimination, analyse

MOST_TAIL, MOST_PROBES = 64, 400
_GOLDEN = (5**0.5 - 1) / 2
NUDGE = 1e-5  # a finite difference, in standard deviations
NEGLIGIBLE = 0.01  # an entry of the factor, relative to the norm of its row
ROW_ERROR = 0.005  # the variance that a row's omitted entries may add to the whitened coordinates, in all


@dataclass(frozen=True, eq=False)
class Sparsity:
    """How to measure and factorise the curvature of one target."""

    elimination: Elimination
    tail: int
    colours: np.ndarray  # coordinates of one colour are nudged together
    # Each entry of the lower triangle is the change in the gradient at `felt` when `nudged` moves.
    nudged: np.ndarray
    felt: np.ndarray
    slots: np.ndarray

    @property
    def probes(self) -> int:
        return int(self.colours.max()) + 1

    def bands(self, plate: np.ndarray) -> np.ndarray:
        """0, 1 or 2 for each coordinate, from the fine detail of its plate to the coarse.

        In a series or a field the prior governs the detail and the data the outline, so they warp differently.
        """
        heights = self.elimination.heights[self.elimination.place]
        bands = np.zeros(len(plate), int)
        for number in np.flatnonzero(np.bincount(plate) >= 40):
            own = heights[plate == number]
            bands[plate == number] = (own[:, None] > np.quantile(own, [0.7, 0.92])).sum(axis=1)
        return bands

    @cached_property
    def shears(self) -> np.ndarray:
        """The slots of the factor that are neither on the diagonal nor in the tail.

        They are scattered within each height, so that the processor seldom waits for the shear before.
        """
        rows, columns = self.elimination.rows, self.elimination.columns
        slots = np.flatnonzero((rows != columns) & (rows < self.elimination.size - self.tail))
        return slots[np.argsort(self.elimination.heights[columns[slots]] + slots * _GOLDEN % 1)]


def find_sparsity(pattern: Any, most_work: float) -> Sparsity | None:
    """None if the metric would add more than `most_work` operations to a step, or be too dear to measure."""
    elimination = analyse(pattern, most_work / (2 * DENSE_ENTRY), max(1e7, most_work), shallow=True)
    if elimination is None:
        return None
    size = elimination.size
    in_row = np.bincount(elimination.rows, minlength=size)[::-1][:MOST_TAIL] - 1
    saving = np.concatenate([[0], np.cumsum(SHEAR * in_row - DENSE_ENTRY * size)])
    tail = min(int(saving.argmax()), size - 1)
    if 2 * (SHEAR * (elimination.nonzeros - size) - saving[tail]) > most_work:
        return None
    entries = pattern.tocoo()
    both = np.concatenate([[entries.row, entries.col], [entries.col, entries.row], [np.arange(size)] * 2], axis=1)
    nudged, felt = np.divmod(np.unique(both[0].astype(np.int64) * size + both[1]), size)
    colours, own = _colour(nudged, felt, size)
    if colours.max() >= MOST_PROBES:
        return None
    keep = np.where(own[nudged] == own[felt], nudged <= felt, own[nudged])
    nudged, felt = nudged[keep], felt[keep]
    return Sparsity(elimination, tail, colours, nudged, felt, elimination.slot(nudged, felt))


def _colour(columns: np.ndarray, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Colours such that no row meets one twice (Curtis, Powell and Reid 1974), and who has a colour alone.

    The fullest columns get colours of their own. Symmetry gives their rows, which then constrain nothing.
    """
    rank = np.argsort(np.argsort(-np.bincount(columns), kind="stable"))
    first = np.minimum(rank[columns], rank[rows])
    counts = np.unique(np.geomspace(1, min(size, MOST_PROBES), 24).astype(int)) - 1
    alone = min(counts, key=lambda count: count + np.bincount(columns[first >= count]).max())
    starts = np.searchsorted(columns[first >= alone], np.arange(size + 1)).tolist()
    rest = rows[first >= alone].tolist()
    colours, met = rank.copy(), [0] * size  # for each row, the colours that it has met, as bits
    for column, (start, stop) in enumerate(itertools.pairwise(starts)):
        if start < stop:
            taken = 0
            for row in rest[start:stop]:
                taken |= met[row]
            free = ~taken & (taken + 1)
            for row in rest[start:stop]:
                met[row] |= free
            colours[column] = alone + free.bit_length() - 1
    return colours, rank < alone


def mean_curvature(
    sparsity: Sparsity,
    positions: np.ndarray,
    scale: np.ndarray,
    gradients: Callable[[int, np.ndarray], np.ndarray],
) -> np.ndarray | None:
    """The mean negative Hessian by `position / scale`, in the factor's slots.

    `positions` is (chain, draw, coordinate), and `gradients(chain, rows)` evaluates.
    """
    probes = np.arange(-1, sparsity.probes)[:, None] == sparsity.colours
    total, count = np.zeros(len(sparsity.slots)), 0
    # Random signs cancel what the pattern leaves out.
    rng, probe = np.random.default_rng(0), sparsity.colours[sparsity.nudged] + 1
    for chain, rows in enumerate(positions):
        for position in rows:
            signs = np.where(rng.random(len(scale)) < 0.5, 1.0, -1.0)
            found = gradients(chain, position + probes * (NUDGE * scale * signs))
            change = (found[0, sparsity.felt] - found[probe, sparsity.felt]) * signs[sparsity.nudged]
            if np.isfinite(change).all():
                total += change
                count += 1
    if not count:
        return None
    values = np.zeros(sparsity.elimination.nonzeros)
    values[sparsity.slots] = total * scale[sparsity.felt] / (NUDGE * count)
    return values


def _factorise(sparsity: Sparsity, curvature: np.ndarray, gradients: np.ndarray) -> np.ndarray | None:
    """The factor with its diagonal inverted, after the least ridge that allows one. Solves for `gradients`."""
    elimination = sparsity.elimination
    diagonal = elimination.starts[:-1]
    for ridge in (1e-9, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3):
        values = curvature.copy()
        values[diagonal] = np.maximum(np.abs(values[diagonal]), 0.01) * (1 + ridge)
        values[diagonal[elimination.size - sparsity.tail :]] = 1e30  # the tail's own block is not used
        if factorise_and_solve(elimination.structure, values, np.empty(elimination.size), gradients):
            return values
    return None


def _regression(residuals: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """Least squares on uncorrelated predictors, each row shrunk as far as the two halves of the draws disagree."""
    halves = [
        x.T @ y / (predictors**2).sum(axis=0)[:, None]
        for x, y in zip(np.array_split(predictors, 2), np.array_split(residuals, 2), strict=True)
    ]
    slopes = halves[0] + halves[1]
    trust = 4 * (halves[0] * halves[1]).sum(axis=1) / ((slopes**2).sum(axis=1) + 1e-300)
    return slopes * np.clip(np.nan_to_num(trust), 0, 1)[:, None]


def fit_sparse(
    sparsity: Sparsity, curvature: np.ndarray, scale: np.ndarray, scatter: Scatter, *, drifting: bool
) -> tuple[Metric, Scatter] | None:
    """The metric, and the draws as it whitens them. `curvature` and `scatter` are by `position / scale`."""
    from scipy import sparse

    elimination, tail = sparsity.elimination, sparsity.tail
    size, order, rows, columns = elimination.size, elimination.order, elimination.rows, elimination.columns
    body = size - tail
    draws, gradients = scatter.draws[:, order], np.ascontiguousarray(scatter.gradients[:, order])
    values = _factorise(sparsity, curvature, gradients)
    if values is None:
        return None
    diagonal = 1 / values[elimination.starts[:-1]]
    values[elimination.starts[:-1]] = diagonal
    factor = sparse.csc_array((values, rows, elimination.starts), (size, size))[:, :body]
    coupling = factor[body:].toarray()
    inner = replace(scatter, draws=draws @ factor, gradients=gradients[:, :body])
    outer = replace(scatter, draws=draws[:, body:], gradients=scatter.gradients[:, order[body:]])

    schur = _tail_block(sparsity, curvature) - coupling @ coupling.T
    stretch = _shrunk_scale(inner)
    inner, coupling = inner.scaled(stretch), coupling / stretch
    root = np.eye(tail)
    if tail:
        # In a drift everything seems to follow the tail, and that false coupling would hold it still.
        if len(draws) > 3 * tail and not drifting:
            axes = np.linalg.eigh(outer.draws.T @ outer.draws)[1]
            slopes = axes @ _regression(inner.draws + inner.gradients, outer.draws @ axes)
            inner, coupling = replace(inner, draws=inner.draws - outer.draws @ slopes), coupling - slopes
        outer = replace(outer, gradients=outer.gradients - inner.gradients @ coupling.T)
        root = _tail_root(outer, schur)
        outer = outer.through(root)

    # From here on in the target's own units, with the factor's diagonal moved into the scale.
    units = scale[order]
    scales = np.concatenate([stretch / diagonal[:body], np.linalg.norm(root, axis=1)]) * units
    dense_rows = np.hstack([-root.T @ coupling * scales[:body], root.T * units[body:]]) / scales[body:, None]
    dense_rows[:, body:] -= np.eye(tail)
    slots = _needed_shears(sparsity, values, mean_square(draws))
    into, source = columns[slots], rows[slots]
    place = elimination.place
    metric = Metric(
        scales[place],
        heads=order[body:],
        rows=dense_rows[:, place],
        ends=np.column_stack([order[into], order[source]]),
        shears=-values[slots] / diagonal[into] * units[into] / units[source],
    )
    whitened = replace(
        scatter,
        draws=np.hstack([inner.draws, outer.draws])[:, place],
        gradients=np.hstack([inner.gradients, outer.gradients])[:, place],
    )
    return metric, whitened


def _tail_block(sparsity: Sparsity, curvature: np.ndarray) -> np.ndarray:
    elimination, tail = sparsity.elimination, sparsity.tail
    body = elimination.size - tail
    slots, lower = slice(elimination.starts[body], None), np.zeros((tail, tail))
    lower[elimination.rows[slots] - body, elimination.columns[slots] - body] = curvature[slots]
    return lower + np.tril(lower, -1).T


def _tail_root(scatter: Scatter, schur: np.ndarray) -> np.ndarray:
    """A square root of the tail's covariance. Until the draws can fill a matrix, the curvature gives its shape."""
    count, size = scatter.draws.shape
    root = np.eye(size)
    if count <= 3 * size:
        units = 1 / np.sqrt(np.abs(np.diag(schur)) + 1e-9)
        values, vectors = np.linalg.eigh(schur * units * units[:, None])
        root = units[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-4)) @ vectors.T
    root = root * fit_scale(scatter.through(root))
    if count > 2 * size:
        deviations, axes = fit_matrix(scatter.through(root))
        root = root @ (axes.T * deviations @ axes)
    return root


def _needed_shears(sparsity: Sparsity, values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The shears worth their cost. `variances` are those of the coordinates, in the order of elimination.

    A row loses its smallest entries first. The long row of an effect with many children has only small ones, which
    together matter.
    """
    elimination, slots = sparsity.elimination, sparsity.shears
    rows, sizes = elimination.rows[slots], np.abs(values[slots])
    norms = np.minimum(np.sqrt(np.bincount(elimination.rows, values**2)), 3 * values[elimination.starts[:-1]])
    small = np.flatnonzero(sizes <= NEGLIGIBLE * norms[rows])
    small = small[np.lexsort((sizes[small], rows[small]))]
    errors = np.minimum(sizes[small] ** 2 * variances[rows[small]], 1)
    before = np.cumsum(errors) - errors
    in_row = before + errors - before[np.searchsorted(rows[small], rows[small])]
    return np.delete(slots, small[in_row <= ROW_ERROR])


def _shrunk_scale(whitened: Scatter) -> np.ndarray:
    """A diagonal correction, shrunk as far as the two halves of the draws disagree about it."""
    half = len(whitened.draws) // 2
    first, second = np.log(fit_scale(whitened[:half])), np.log(fit_scale(whitened[half:]))
    whole = np.log(fit_scale(whitened))
    noise = np.mean((first - second) ** 2) / 4
    signal = np.maximum(np.mean(whole**2), whole**2 / 4) + 1e-300
    return np.exp(whole * np.clip(1 - noise / signal, 0, 1))
