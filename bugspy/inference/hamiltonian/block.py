"""A target joined to the Hamiltonian kernel: its cells, and the ways warm-up drives it from Python."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from bugspy.algebra import cost
from bugspy.algebra.tensor import Workspace
from bugspy.codegen.procedure import Call, Procedure, call
from bugspy.inference.chains import Chain, Chains
from bugspy.inference.hamiltonian.metric import LARGEST_DENSE, MOST_GROUPS, MOST_RANK, Metric
from bugspy.inference.hamiltonian.sparse import find_sparsity
from bugspy.kernels import hamiltonian as h
from bugspy.kernels import metric as m
from bugspy.kernels.lanes import WIDTH, padded
from bugspy.plan.target import Target

MOST_WATCHED = 24
MOST_STEPS = 2048  # of a trajectory whose step has been halved
SMALLEST_SPARSE = 30  # below this size a dense metric is cheaper


@dataclass(frozen=True)
class Setting:
    """All that a frozen transition depends on, besides the centring."""

    metric: Metric
    step: float
    length: float = 0.0  # the mean number of steps; 0 for NUTS
    stiffness: float = 1.0
    nuts_share: float = 0.0
    repeats: int = 1


def _work(statements: list) -> float:
    inner = sum(_work(s.statements) for s in statements if isinstance(s, Procedure))
    return inner + cost.work(s for s in statements if not isinstance(s, Procedure | Call))


class Block:
    def __init__(self, target: Target, space: Workspace) -> None:
        self.target = target
        size, width = target.size, padded(target.size)
        self.position = slice(target.position, target.position + size)
        self.gradient = slice(target.gradient, target.gradient + size)
        self.centring = np.concatenate(
            [np.zeros(0, int)] + [e.information for e in target.effects] + [e.shift for e in target.effects]
        )
        self.plates = target.plates
        self.step_work = _work(target.evaluate) + 12 * width + 400
        self.boundary_work = _work(target.leave)
        if not target.alone:
            self.boundary_work += _work(target.prepare + target.enter)
        pattern = target.sparsity() if size >= SMALLEST_SPARSE else None
        self.sparsity = None if pattern is None else find_sparsity(pattern, 8 * self.step_work)

        tail, shears = (self.sparsity.tail, len(self.sparsity.shears)) if self.sparsity else (0, 0)
        lengths = {
            m.COUNTS: 5,
            m.BENDS: m.BEND_CELLS * m.MOST_BENDS,
            m.MIXED: width,
            m.WARPED: width + MOST_GROUPS,
            m.GROUPS: width * MOST_GROUPS,
            m.SLOPES: width * MOST_GROUPS,
            m.GROUP_SIZES: MOST_GROUPS,
            m.CENTRE: width,
            m.SCALE: width,
            m.SCRATCH: width + max(MOST_RANK, tail),
            m.WEIGHTS: MOST_RANK,
            m.DIRECTIONS: width * (size if size <= LARGEST_DENSE else MOST_RANK),
            m.ROW_HEADS: tail,
            m.ROWS: tail * width,
            m.SHEAR_ENDS: shears,
            m.SHEARS: shears,
            h.CONTROLS: h.CONTROL_COUNT,
            h.POINTS: h.POINT_COUNT * (3 * width + WIDTH),
            h.MARKS: 4 * width * h.MOST_DEPTH,
            h.WATCHED: MOST_WATCHED,
            h.SURVEY: (h.MOST_STATIONS + 1) * (MOST_WATCHED + 2),
        }
        self.layout = layout = np.zeros(h.FIELDS, np.int32)
        space.allocate(-space.size % WIDTH)
        for name, length in lengths.items():
            layout[name] = space.allocate(padded(length + 1))[0]
        layout[[m.SIZE, m.PADDED, m.POSITION, m.GRADIENT]] = size, width, target.position, target.gradient
        layout[[h.SMOOTH, h.LOG_DENSITY, h.WANT_DENSITY]] = (
            target.smooth,
            target.log_density,
            target.want_density,
        )
        self.controls = int(layout[h.CONTROLS])

        self.prepare, self.enter, self.evaluate, self.leave, self._describe = map(
            Procedure, (target.prepare, target.enter, target.evaluate, target.leave, target.describe)
        )
        self.transition, self._private = (
            call(h.transition, layout=layout, evaluate=self.evaluate, alone=alone) for alone in (target.alone, 1)
        )
        self._installed: dict[np.random.Generator, Metric] = {}  # by each chain's generator
        self._run = Procedure([self._private])
        self.cores = 1

    def fresh(self) -> "Block":
        """The same cells and code, for other chains."""
        twin = copy.copy(self)
        twin._installed = {}
        return twin

    def draw_work(self, metric: Metric, steps: float | np.ndarray) -> float | np.ndarray:
        """The operations of a transition. The momentum and the log density are paid for once."""
        fixed = 110 * self.target.size + 2000 + 0.4 * self.step_work + self.boundary_work
        return fixed + (steps + (not self.target.alone)) * (self.step_work + metric.work)

    def control(self, chain: Chain, values: dict[int, float]) -> None:
        for name, value in values.items():
            chain.memory[self.controls + name] = value

    def install(self, chain: Chain, setting: Setting) -> None:
        metric, size = setting.metric, self.target.size
        width = padded(size)

        def write(name: int, values: np.ndarray) -> None:
            cells = chain.memory[self.layout[name] :]
            if values.ndim == 1:
                cells[: len(values)] = values
            else:
                cells[: len(values) * width].reshape(-1, width)[:, :size] = values

        rank = len(metric.weights) if metric.dense is None else m.DENSE
        write(m.COUNTS, np.array([rank, len(metric.heads), len(metric.shears), metric.groups, metric.bent]))
        write(m.SCALE, metric.scale)
        write(m.WEIGHTS, metric.weights)
        write(m.ROW_HEADS, metric.heads)
        write(m.SHEARS, metric.shears)
        write(m.SHEAR_ENDS, metric.ends.astype(np.int32).ravel().view(np.float64))
        if metric.dense is not None:
            write(m.DIRECTIONS, metric.dense - np.eye(size))
        elif metric.directions is not None:
            write(m.DIRECTIONS, metric.directions)
        if metric.rows is not None:
            write(m.ROWS, metric.rows)
        if warp := metric.warp:
            write(m.SCALE, metric.scale * ~warp.groups.any(axis=0))
            write(m.GROUPS, metric.scale * warp.groups)
            write(m.GROUP_SIZES, warp.groups.sum(axis=1))
            write(m.SLOPES, warp.slopes)
        if bends := metric.bends:
            cells = [bends.coordinates, np.zeros((metric.bent, 2)), bends.values, bends.slopes]
            write(m.BENDS, np.column_stack(cells).ravel())
        self._installed[chain.rng] = metric
        self.moved(chain)
        self.control(
            chain,
            {
                h.STEP: setting.step,
                h.LENGTH: setting.length,
                h.STIFFNESS: setting.stiffness,
                # Halving the step does not get past a wall or a jump.
                h.HALVINGS: min(7, np.log2(MOST_STEPS / (setting.length + 1)) // 1) if self.target.smooth else 1,
                h.AIM: 0,
                h.STRIDE: 0,
                # Between walls a trajectory may never turn.
                h.DEPTH: h.MOST_DEPTH if self.target.smooth else min(np.log2(setting.length + 1) // 1 + 4, 8),
                h.LARGEST_STEP: 1.2 if setting.stiffness else 1e3,
                h.NUTS_SHARE: setting.nuts_share,
                h.REPEATS: setting.repeats,
            },
        )

    def explore(self, chain: Chain, setting: Setting, depth: int) -> None:
        """Run NUTS from now on, with a step that adapts."""
        self.install(chain, replace(setting, length=0.0))
        self.control(chain, {h.AIM: 0.75, h.AGE: 0, h.DEPTH: depth})

    def moved(self, chain: Chain) -> None:
        """Tell the kernel that something else has set the position."""
        self.control(chain, {h.CURRENT: 0})
        metric = self._installed.get(chain.rng)
        if metric and (metric.warp or metric.bends):
            memory, size = chain.memory, self.target.size
            unbent = metric.bends.unbend(memory[self.position]) if metric.bends else memory[self.position]
            memory[self.layout[m.CENTRE] :][:size] = metric.warp.centre if metric.warp else unbent
            memory[self.layout[h.POINTS] :][:size] = metric.point(unbent) if metric.warp else 0

    def run(self, chains: list[Chain], count: int, cells: np.ndarray) -> np.ndarray:
        """Transitions of this block with all else held, as (chain, draw, cell). The nodes are left behind."""
        return Chains(chains, self.cores).run(self._run, count, cells)

    def gradients(self, chain: Chain, positions: np.ndarray) -> np.ndarray:
        memory, found = chain.memory, np.empty_like(positions)
        position, gradient = memory[self.position], memory[self.gradient]
        kept = position.copy()
        memory[self.target.want_density] = 0
        for row, values in enumerate(positions):
            position[:] = values
            self.evaluate.run(memory, chain.rng)
            found[row] = gradient
        position[:] = kept
        return found

    def describe(self, chain: Chain, position: np.ndarray) -> None:
        """Fill the cells of the group effects as they are at a position."""
        kept = chain.memory[self.position].copy()
        chain.memory[self.position] = position
        self.leave.run(chain.memory, chain.rng)
        self._describe.run(chain.memory, chain.rng)
        chain.memory[self.position] = kept

    def recentre(self, chain: Chain, centring: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Change the centring, keeping the chain's nodes, and give `positions` in the new coordinates."""
        memory, old = chain.memory, chain.memory[self.centring]
        moved = np.vstack([positions, memory[self.position]])
        for row in moved:
            memory[self.position], memory[self.centring] = row, old
            self.leave.run(memory, chain.rng)
            memory[self.centring] = centring
            self.enter.run(memory, chain.rng)
            row[:] = memory[self.position]
        self.moved(chain)
        return moved[:-1]
