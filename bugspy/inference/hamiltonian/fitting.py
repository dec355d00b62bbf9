"""From a window's draws to the metrics worth trying."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bugspy.inference.chains import Chain
from bugspy.inference.hamiltonian.bends import Bends, fit_bends
from bugspy.inference.hamiltonian.block import MOST_WATCHED, Block
from bugspy.inference.hamiltonian.centring import fit_centring
from bugspy.inference.hamiltonian.metric import (
    LARGEST_DENSE,
    SMALLEST_GROUP,
    Metric,
    Scatter,
    fit_scale,
    hastened,
    mean_square,
    scatter_of,
    with_dense,
    with_low_rank,
    with_warp,
)
from bugspy.inference.hamiltonian.sparse import fit_sparse, mean_curvature
from bugspy.kernels import hamiltonian as h

NOTES = (h.DENSITY, h.STEPS, h.ACCEPTANCE, h.STEP)
LARGE = 50
CURVATURE_GRADIENTS = 250  # to spend on measuring the curvature in an early window
# How far warm-up has come: each chain alone, chains pooled, near the typical set, choosing for good.
APART, POOLED, SETTLED, FINAL = range(4)


@dataclass(frozen=True, eq=False)
class Draws:
    """Recorded transitions, as (chain, draw, cell)."""

    notes: np.ndarray
    positions: np.ndarray
    gradients: np.ndarray

    def __getitem__(self, index: Any) -> "Draws":
        return Draws(self.notes[index], self.positions[index], self.gradients[index])

    def note(self, control: int) -> np.ndarray:
        return self.notes[..., NOTES.index(control)]

    @property
    def count(self) -> int:
        return self.notes.shape[1]

    def thinned(self, most: float) -> "Draws":
        """At most about so many draws in all, evenly spaced and ending with the last."""
        each = int(np.clip(np.ceil(most / len(self.notes)), 1, self.count))
        return self if each == self.count else self[:, np.linspace(self.count - 1, 0, each).astype(int)[::-1]]


def recentre(block: Block, chains: list[Chain], draws: Draws, measured: float) -> Draws:
    """Learn the centring from `measured` of the draws, and give them all in the new coordinates."""
    centring = fit_centring(block, chains, draws.thinned(measured).positions)
    positions = [block.recentre(c, centring, rows) for c, rows in zip(chains, draws.positions, strict=True)]
    gradients = [block.gradients(c, rows) for c, rows in zip(chains, positions, strict=True)]
    return Draws(draws.notes, np.array(positions), np.array(gradients))


def candidates(
    block: Block, chains: list[Chain], draws: Draws, stage: int, old: Metric, *, far: bool
) -> dict[str, Metric]:
    """Metrics by name, the likeliest to need few steps first. Before the final stage there may be only that."""
    target, size = block.target, block.target.size
    # Without a fixed target there is no lasting origin for a bend or a warp.
    nonlinear = target.alone and stage >= SETTLED
    positions, gradients = draws.positions, np.nan_to_num(draws.gradients, posinf=0, neginf=0)
    bends = None
    if nonlinear and target.smooth and agree(positions):
        sample = draws.thinned(500)
        bends = fit_bends(sample.positions.reshape(-1, size), sample.gradients.reshape(-1, size), block.plates)
    if bends:
        positions = bends.unbend(positions)
        gradients = bends.pull_back(positions, gradients)
    floor = 1e-4 if target.smooth else 0.05 if stage < SETTLED else 0.7
    scatter = scatter_of(positions, gradients, floor, pool=target.alone and agree(positions))
    scale = fit_scale(scatter, 1e-3 * old.scale)
    scatter, diagonal = scatter.scaled(scale), Metric(scale, bends=bends)
    found: dict[str, Metric] = {}
    plate = np.repeat(np.arange(len(block.plates)), block.plates)

    hurried = (np.bincount(plate)[plate] < SMALLEST_GROUP) & (nonlinear and size >= LARGE)

    def add(
        name: str, metric: Metric, whitened: Scatter, labels: np.ndarray, *, full: bool, least_stretch: float
    ) -> None:
        warped = with_warp(metric, whitened, labels) if nonlinear else None
        for prefix, pair in (("warped ", warped), ("", (metric, whitened))):
            if pair and full:
                found[f"{prefix}dense"] = with_dense(*pair)
            if pair and (size > 8 or not full):
                low_rank = with_low_rank(*pair, least_stretch)
                for suffix, fitted in [(" and low rank", low_rank)] * (low_rank is not pair[0]) + [("", pair[0])]:
                    found[prefix + name + suffix] = hastened(fitted, pair[1], hurried)

    # Draws from far out can be too wild for any matrix, and then the diagonal has to do.
    with contextlib.suppress(np.linalg.LinAlgError):
        if block.sparsity and stage > APART:
            # A scale's coupling to its plate is mostly noise at one point, and what is left of that hides a warp.
            count = np.clip(CURVATURE_GRADIENTS / block.sparsity.probes, 4, 32) * (4 if stage == FINAL else 1)
            points = draws.thinned(count).positions
            curvature = mean_curvature(
                block.sparsity,
                bends.unbend(points) if bends else points,
                scale,
                lambda chain, rows: _gradients(block, chains[chain], bends, rows),
            )
            if curvature is not None and (
                fitted := fit_sparse(block.sparsity, curvature, scale, scatter, drifting=far)
            ):
                labels = 3 * plate + block.sparsity.bands(plate)
                add(
                    "sparse",
                    replace(fitted[0], bends=bends),
                    fitted[1],
                    labels,
                    full=False,
                    least_stretch=2.0,
                )
        if size > 1 and (stage == FINAL or not found):
            full = size <= LARGEST_DENSE and len(scatter.draws) > 3 * size
            add("diagonal", diagonal, scatter, plate, full=full, least_stretch=1.5)
    return {name: metric for name, metric in found.items() if metric.finite} or {"diagonal": diagonal}


def agree(positions: np.ndarray) -> bool:
    """Whether the chains are in one place, as far as (chain, draw, coordinate) values show."""
    return bool((positions.mean(axis=1).var(axis=0) < 2 * positions.var(axis=1).mean(axis=0)).all())


def _gradients(block: Block, chain: Chain, bends: Bends | None, points: np.ndarray) -> np.ndarray:
    if bends is None:
        return block.gradients(chain, points)
    return bends.pull_back(points, block.gradients(chain, bends.bend(points)))


def watched(block: Block, draws: Draws) -> np.ndarray:
    """The coordinates to judge mixing by: those of small plates and the slowest first, then some others."""
    size = block.target.size
    scatter = scatter_of(draws.positions, draws.gradients, 0.0, pool=False)
    moves = np.diff(draws.positions, axis=1).reshape(-1, size)
    slowness = mean_square(scatter.draws) / mean_square(moves) / np.repeat(block.plates, block.plates) ** 0.25
    order, half = np.argsort(-np.nan_to_num(slowness), kind="stable"), MOST_WATCHED // 2
    if size <= MOST_WATCHED:
        return order
    return order[np.concatenate([np.arange(half), np.linspace(half, size - 1, half).astype(int)])]
