"""Moving proposed values to nearby ones that meet the constraints, one cell at a time, propagating each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bugspy.algebra.expr import CELL, NO_CELLS, NOWHERE
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import Assign
from bugspy.inference.starts.narrowing import (
    DOMAIN,
    MOST_ENUMERATED,
    NO_PLATE,
    SAVED,
    TALLY,
    Network,
    count,
    enqueue,
    is_small,
    members,
    narrow,
    next_member,
    propagate,
    restore,
)
from bugspy.inference.starts.tape import Recording
from bugspy.jit import bare_subroutine, jit

_TRIES = 16  # values of one cell
# How far each choice is propagated. The first propagation has no limit, which is all that a chain needs.
_LOOKAHEAD_ROUNDS = 24
_WORK_PER_EDGE, _LEAST_WORK = 200, 2_000_000
_GOLDEN = (math.sqrt(5) - 1) / 2


class Unknowns(NamedTuple):
    """Cells in the order in which they are chosen, and the values that each can have at all."""

    cells: np.ndarray
    lo: np.ndarray
    hi: np.ndarray
    integer: np.ndarray

    def take(self, chosen: np.ndarray) -> "Unknowns":
        return Unknowns(*(column[chosen] for column in self))


class Ranges(NamedTuple):
    cells: np.ndarray
    lo: np.ndarray
    hi: np.ndarray
    contradictory: bool

    def distance(self, memory: np.ndarray) -> np.ndarray:
        """How far each cell lies outside its range."""
        value = memory[self.cells]
        return np.fmax(np.maximum(self.lo - value, value - self.hi), 0.0)


class Search:
    """Values of `unknowns` at which every check gives 1. `flow` is that of `plates` and `checks`."""

    def __init__(self, plates: Sequence[Assign], checks: Sequence[Assign], flow: Flow, unknowns: Unknowns):
        checked = np.concatenate([NO_CELLS, *(check.cells for check in checks)])
        varying = flow.downstream(unknowns.cells)
        active = varying & flow.upstream(checked[varying[checked]])
        unknowns = unknowns.take(active[unknowns.cells])
        assigns = [p for p in (*plates, *checks) if active[p.cells].any()]
        # Only the active cells have domains. The first domain stands for all others, and never changes.
        self._cells = np.append(NOWHERE, np.flatnonzero(active))
        position = np.zeros(flow.size, CELL)
        position[self._cells] = np.arange(len(self._cells))
        self._order = position[unknowns.cells].astype(np.int64)
        self._recording = Recording(assigns, position)
        kept = np.append(self._cells, np.arange(flow.size, flow.vertices))
        self._readers = flow.children[kept][:, kept]
        self._domains = domains = np.zeros(len(self._cells), DOMAIN)
        domains["lo"], domains["hi"], domains["allowed"], domains["plate"] = -np.inf, np.inf, -1, NO_PLATE
        for number, plate in enumerate(assigns):
            instances = np.flatnonzero(active[plate.cells])
            own = position[plate.cells[instances]]
            domains["plate"][own], domains["instance"][own] = number, instances
            domains["integer"][own] = plate.value.bounds.integer
        domains["lo"][position[checked]] = domains["hi"][position[checked]] = 1
        domains["lo"][0] = domains["hi"][0] = np.nan
        for name in ("lo", "hi", "integer"):
            domains[name][self._order] = getattr(unknowns, name)

    def run(self, memory: np.ndarray, rng: np.random.Generator, stride: float) -> np.ndarray:
        """Change the unknowns in `memory`, and return those that moved: `stride` natural steps into their range."""
        cells = self._cells[self._order]
        values = memory[cells]
        if len(cells):
            _assign(self._network(memory), self._order, values, rng.random(len(cells)), stride)
        moved = cells[values != memory[cells]]
        memory[cells] = values
        return moved

    def ranges(self, memory: np.ndarray) -> Ranges:
        """What propagation alone shows of the cells that the unknowns can change."""
        network = self._network(memory)
        _assign(network, np.zeros(0, np.int64), np.zeros(0), np.zeros(0), 1.0)
        in_memory = slice(1, np.searchsorted(self._cells, len(memory)))
        found, contradictory = network.cells[in_memory], bool(network.tally["conflicts"][0])
        return Ranges(self._cells[in_memory], found["lo"], found["hi"], contradictory)

    def _network(self, memory: np.ndarray) -> Network:
        tape, graph, size = self._recording.tape(memory), self._readers, len(self._cells)
        tally = np.zeros(1, TALLY)
        tally["work"] = _LEAST_WORK + _WORK_PER_EDGE * len(graph.indices)
        return Network(
            tape,
            self._domains.view(np.uint8).copy().view(DOMAIN),  # far quicker than copying records
            graph.indptr.astype(CELL, copy=False),
            graph.indices.astype(CELL, copy=False),
            queue=np.empty(size, np.int64),
            changed=np.empty(size, np.int64),
            trail=np.empty(size, SAVED),
            tally=tally,
            leaves=np.empty(len(tape.code), np.int64),
            before=np.empty(MOST_ENUMERATED, SAVED),
            supported=np.empty(MOST_ENUMERATED, np.int64),
        )


@jit
def _assign(net: Network, order: np.ndarray, values: np.ndarray, noise: np.ndarray, stride: float) -> None:
    """Fix the domains in `order` one by one, each as near as it can be to its entry in `values`, which it replaces."""
    cells, tally = net.cells, net.tally[0]
    tally.epoch = 1
    for index in range(len(cells)):
        enqueue(cells, net.queue, tally, index)
    propagate(net, np.int64(2**62), np.bool_(True))
    for position in range(len(order)):
        index = order[position]
        cell = cells[index]
        tries = 0 if cell.lo == cell.hi else count(members(cell)) + 1 if is_small(cell) else _TRIES
        for attempt in range(tries + 1 if tries else 0):
            value = _choose(cell, values[position], attempt % tries, noise[position], stride)
            tally.epoch += 1
            tally.saved = 0
            narrow(net, index, value, value, np.int64(-1))
            # When every value has failed the first is kept, and the caller finds what is still broken.
            if propagate(net, np.int64(_LOOKAHEAD_ROUNDS), attempt == tries):
                break
            restore(cells, net.trail, tally.saved)
        values[position] = cell.lo


@bare_subroutine
def _choose(cell: np.void, proposed: float, attempt: int, noise: float, stride: float) -> float:
    """The proposed value if it is possible. Otherwise one near it, or further off at later attempts."""
    lo, hi, integer = cell["lo"], cell["hi"], cell["integer"]
    inside = lo <= proposed <= hi if integer else lo < proposed < hi
    if is_small(cell):
        bits, value = members(cell), np.int64(-1)
        if attempt == 0 and inside and bits >> int(proposed) & 1:
            return proposed
        for _ in range((int(noise * count(bits)) + attempt) % count(bits) + 1):
            value = next_member(bits, value)
        return float(value)
    if attempt == 0 and inside:
        return proposed
    base = min(max(proposed if math.isfinite(proposed) else 0.0, lo), hi)
    upwards = base == lo or (base < hi and (attempt + int(1024 * noise)) % 2 == 0)
    # The first step is short, or a chain of order constraints would grow geometrically.
    reach = max(1.0, math.sqrt(abs(base)) if attempt == 0 else 0.2 * abs(base)) * 2.0 ** max(attempt - 3, 0)
    step = (0.1 + 0.8 * ((noise + attempt * _GOLDEN) % 1)) * min(reach, hi - base if upwards else base - lo)
    if attempt == 0:
        step *= stride
    if integer:
        step = np.rint(step) if attempt == 0 else np.ceil(step)
    return min(max(base + step if upwards else base - step, lo), hi)
