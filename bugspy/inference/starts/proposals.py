"""Plausible values for one plate of unobserved nodes, given their parents and ignoring their children."""

from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra.expr import NO_CELLS, accesses, load
from bugspy.algebra.tensor import Tensor, Workspace
from bugspy.graph.graph import Nodes
from bugspy.inference.starts.formulas import Formula, formula, new_plates
from bugspy.library import intersect
from bugspy.library.domains import PositiveDefinite, Real

_LARGE = 4.0  # for a start, or for its term in the argument of exp or ilogit
_FLAT = 2.0  # a fall in log density, for each coordinate, to which a prior is indifferent


class Move(NamedTuple):
    """The cells that may change, their jitter as a multiple of the usual, and about which point."""

    cells: np.ndarray  # a mask
    scale: float = 1.0
    from_current: bool = False
    modest: bool = False  # whether every node with a vague prior goes near 1, however wide its range


class Proposal:
    def __init__(self, nodes: Nodes, space: Workspace) -> None:
        self.nodes, self.cells, law = nodes, nodes.cells, nodes.law
        self.discrete = law.distribution.discrete
        lower, upper = intersect(law.support(), nodes.censoring)
        plates = new_plates(space)
        self._limits = [None if limit is None else Formula(plates, limit) for limit in (lower, upper)]
        # Bounds that hold for every instance, whatever the parents are.
        self.outer_limits = (
            -np.inf if lower is None else lower.bounds.lo,
            np.inf if upper is None else upper.bounds.hi,
        )
        self.centre = formula(law.centre())
        self.domain = None if self.discrete else law.domain(nodes.size)
        if isinstance(self.domain, Real):
            self.domain = None
        if self.discrete:
            can_confine = law.distribution.has_cdf
            self._draw = formula(law.draw(nodes.size, nodes.censoring if can_confine else (None, None)))
            return
        self._trial, trial = _scratch(space, self.cells.shape)
        self._density = _formula(law.log_density(trial))
        if self.domain is not None and self.domain.free:
            self._coordinates, coordinates = _scratch(space, (nodes.size, self.domain.free))
            self._unconstrain = _formula(self.domain.unconstrain(trial))
            value, self._jacobian = self.domain.constrain(coordinates)
            self._constrain = Formula(new_plates(space), value)

    def limits(self, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Inclusive bounds for each cell. One that cannot be computed yet is infinite."""
        lower, upper = (np.nan if limit is None else self._shaped(limit.value(memory)) for limit in self._limits)
        return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)

    def limiting_cells(self) -> np.ndarray:
        """The cells that the limits read."""
        reads = accesses(limit.tensor.expr for limit in self._limits if limit is not None)
        return np.concatenate([NO_CELLS, *(read.data.ravel() for read in reads)])

    def propose(self, memory: np.ndarray, rng: np.random.Generator, move: Move, leverage: np.ndarray) -> None:
        moving = move.cells[self.cells]
        if not moving.any():
            return
        current = memory[self.cells]
        if move.from_current:
            centre = current
        else:
            centre = np.zeros_like(current) if self.centre is None else self._shaped(self.centre.value(memory))
        if self.discrete:
            value = self._discrete(memory, rng, centre, move)
        elif self.domain is None:
            value = self._elementwise(memory, rng, np.where(moving, centre, current), move, leverage[self.cells])
        else:
            value = self._joint(memory, rng, centre, move) if self.domain.free else centre
        memory[self.cells] = np.where(moving, value, current)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        missing = self.cells.ndim - values.ndim
        return np.broadcast_to(values.reshape(values.shape + (1,) * missing), self.cells.shape)

    def _log_density(self, memory: np.ndarray, value: np.ndarray) -> np.ndarray:
        memory[self._trial] = value
        return self._density.value(memory)

    def _discrete(self, memory: np.ndarray, rng: np.random.Generator, centre: np.ndarray, move: Move) -> Any:
        lower, upper = self.limits(memory)
        value = centre if self._draw is None else self._draw.value(memory, rng)
        if move.from_current and self.cells.ndim == 1:
            step = move.scale * (1 + np.sqrt(np.abs(centre))) * rng.standard_normal(centre.shape)
            value = centre + np.copysign(np.ceil(np.abs(step)), step)
        value = _filled(np.where(np.isfinite(value), value, centre), 1.0)
        return np.clip(np.rint(value), np.ceil(lower), np.floor(upper))

    def _elementwise(
        self,
        memory: np.ndarray,
        rng: np.random.Generator,
        centre: np.ndarray,
        move: Move,
        leverage: np.ndarray,
    ) -> np.ndarray:
        chart = _Chart(*self.limits(memory))
        origin = chart.unconstrain(_filled(centre, np.nan))
        origin = np.where(np.isfinite(origin), origin, 0.0)
        centre, slope = chart.constrain(origin)
        # The centre of a vague prior can be absurd: 10,000 for a shape, or 5 for the effect of a year.
        one_sided = np.isfinite(chart.lower) != np.isfinite(chart.upper)
        large = np.abs(centre) * np.maximum(leverage, one_sided | move.modest) > _LARGE
        if not move.from_current and (large := large & move.cells[self.cells]).any():
            calm = chart.unconstrain(np.sign(centre) / np.maximum(leverage, 1))
            calm = np.where(np.isfinite(calm) | ~one_sided, calm, np.minimum(origin, 0.0))
            calm = np.where(large & np.isfinite(calm), calm, origin)
            origin = self._if_indifferent(memory, centre, chart.constrain(calm)[0], origin, calm)
            centre, slope = chart.constrain(origin)

        def height(u: np.ndarray) -> np.ndarray:
            value, slope = chart.constrain(u)
            return self._log_density(memory, value) + _by_instance(np.log(slope)).sum(axis=1)

        size = np.minimum(self._shaped(_spread(height, origin, rng)), 1 / (leverage * slope))
        value, _ = chart.constrain(origin + move.scale * size * rng.uniform(-1, 1, origin.shape))
        return np.where((chart.lower < value) & (value < chart.upper), value, centre)

    def _joint(self, memory: np.ndarray, rng: np.random.Generator, centre: np.ndarray, move: Move) -> Any:
        def constrain(u: np.ndarray) -> np.ndarray:
            memory[self._coordinates] = u
            return self._constrain.value(memory)

        def height(u: np.ndarray) -> np.ndarray:
            value = constrain(u)
            return self._log_density(memory, value) + Formula([], self._jacobian).value(memory)

        memory[self._trial] = centre
        origin = np.broadcast_to(self._unconstrain.value(memory), self._coordinates.shape)
        origin = np.where(np.isfinite(origin), origin, 0.0)
        if isinstance(self.domain, PositiveDefinite) and not move.from_current:
            zero = np.zeros_like(origin)
            origin = self._if_indifferent(memory, constrain(origin), constrain(zero), origin, zero)
        # Half the usual size, since the coordinates of a simplex or a matrix act together.
        size = 0.5 * move.scale * _spread(height, origin, rng)[:, None]
        return constrain(origin + size * rng.uniform(-1, 1, origin.shape))

    def _if_indifferent(
        self,
        memory: np.ndarray,
        centre: np.ndarray,
        other: np.ndarray,
        otherwise: np.ndarray,
        then: np.ndarray,
    ) -> np.ndarray:
        """`then` for the instances whose prior gives `other` nearly the density of `centre`."""
        fall = self._log_density(memory, centre) - self._log_density(memory, other)
        flat = fall < _FLAT * then[0].size
        return np.where(flat.reshape(-1, *[1] * (then.ndim - 1)), then, otherwise)


class _Chart:
    """Unconstrained coordinates for numbers between limits, any of which may be infinite."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.lower, self.upper = lower, upper
        self._below, self._above = np.isfinite(lower), np.isfinite(upper)
        self._free = not (self._below.any() or self._above.any())

    def _select(self, both: Any, below: Any, above: Any, neither: Any) -> np.ndarray:
        return np.where(self._below, np.where(self._above, both, below), np.where(self._above, above, neither))

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        if self._free:
            return x
        rise, room = np.log(x - self.lower), np.log(self.upper - x)
        return self._select(rise - room, rise, room, x)

    def constrain(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the size of their derivatives."""
        if self._free:
            return u, np.ones_like(u)
        odds = np.exp(u)
        part = (self.upper - self.lower) / (1 + 1 / odds)
        value = self._select(self.lower + part, self.lower + odds, self.upper - odds, u)
        return value, self._select(part / (1 + odds), odds, odds, 1.0)


def _spread(height: Any, origin: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each instance, roughly the smaller of 1 and the standard deviation, from the curvature."""
    direction = np.where(rng.random(origin.shape) < 0.5, -1.0, 1.0)
    spread, middle = np.ones(len(origin)), height(origin)
    for _ in range(4):  # one pass is enough for a normal density; heavier tails take more
        step = direction * spread.reshape(-1, *[1] * (origin.ndim - 1))
        bend = (2 * middle - height(origin + step) - height(origin - step)) / origin[0].size
        steep = np.isfinite(middle) & ~(bend < 2)
        if not steep.any():
            break
        spread = np.where(steep, spread / np.sqrt(np.where(np.isfinite(bend), np.minimum(bend, 1e8), 100)), spread)
    return spread


def _filled(values: np.ndarray, default: float) -> np.ndarray:
    """A typical value in place of those not yet known, as at the later steps of a time series."""
    known = np.isfinite(values)
    if known.all():
        return values
    return np.where(known, values, np.median(values[known]) if known.any() else default)


def _by_instance(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _scratch(space: Workspace, shape: tuple[int, ...]) -> tuple[np.ndarray, Tensor]:
    cells = space.allocate(int(np.prod(shape))).reshape(shape)
    return cells, Tensor(load(cells), shape, space)


def _formula(tensor: Tensor) -> Formula:
    return Formula(new_plates(tensor.space), tensor)
