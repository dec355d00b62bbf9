"""The plan's own memory layout, which extends the graph's."""

import numpy as np

from bugspy.algebra import interval, ops
from bugspy.algebra.expr import CELL, Expr, redirect, rewrite
from bugspy.algebra.interval import Interval
from bugspy.algebra.simplify import negated
from bugspy.algebra.tensor import Tensor, Workspace

LOG, LOG_COMPLEMENT = 0, 1
_LONG = 24  # terms


class CellMap:
    """A table from `cells` to `targets`, and from all other cells to `default`. It covers only their span."""

    def __init__(self, cells: np.ndarray, targets: np.ndarray, default: int) -> None:
        first, last = (int(cells.min()), int(cells.max())) if cells.size else (0, 0)
        self._before = first - 1
        self._table = np.full(last - first + 3, default, CELL)
        self._table[cells - self._before] = targets

    def __getitem__(self, cells: np.ndarray) -> np.ndarray:
        return self._table.take(cells - self._before, mode="clip")


class Space(Workspace):
    """Adds two things that the plan knows about unobserved nodes.

    A positive node keeps `log(x)` in a companion cell, and a unit-interval node `log(1 - x)` too. Densities
    read those, so a draw that rounds to 0 or 1 keeps its true density. And a Dirichlet node sums to 1.
    """

    def __init__(self, base: Workspace) -> None:
        super().__init__()
        self.continue_from(base)
        self.graph_size = base.size
        self._long_sums: list[tuple[np.ndarray, Tensor]] = []
        self.folded = np.zeros(0, bool)  # known cells of the graph that no plate reads, and no chain needs
        self._companions = np.zeros((2, base.size), CELL)
        self._simplex = np.zeros(base.size, CELL)  # the first cell of each one
        self._simplex_sizes = np.zeros(base.size, CELL)

    def drain(self) -> list:
        """The plates made since the last call."""
        plates, self.plates = self.plates, []
        return plates

    def add_companions(self, cells: np.ndarray, bounds: Interval) -> None:
        kinds = [] if bounds.lo < 0 else [LOG] if bounds.hi > 1 else [LOG, LOG_COMPLEMENT]
        for kind in kinds:
            self._companions[kind, np.sort(cells.ravel())] = self.allocate(cells.size)

    def companions(self, cells: np.ndarray, kind: int) -> np.ndarray | None:
        """The companion of each cell, or None unless all have one. Known cells get theirs on demand."""
        if cells.max() >= self.graph_size:
            return None
        missing = self._companions[kind, cells] == 0
        if missing.any():
            lacking = np.unique(cells[missing])
            if missing.all() or not self.known[lacking].all():
                return None
            made = self._companions[kind, lacking] = self.allocate(len(lacking))
            with np.errstate(all="ignore"):
                values = self.values[lacking]
                self.fix(made, np.log(values) if kind == LOG else np.log1p(-values))
        return self._companions[kind, cells]

    def companion_values(self, cells: np.ndarray, value: Expr) -> list[tuple[np.ndarray, Expr]]:
        """What else to store when unobserved nodes take a value."""
        logs = {LOG: ops.log(value), LOG_COMPLEMENT: ops.log1p(-value)}
        found = ((self.companions(cells, kind), log) for kind, log in logs.items())
        return [(companions, log) for companions, log in found if companions is not None]

    def refresh_companions(self, memory: np.ndarray) -> None:
        """Set the companions from the nodes' own cells."""
        with np.errstate(all="ignore"):
            for kind, function in ((LOG, np.log), (LOG_COMPLEMENT, lambda x: np.log1p(-x))):
                cells = np.flatnonzero(self._companions[kind])
                memory[self._companions[kind, cells]] = function(memory[cells])

    def read_logs(self, exprs: list[Expr]) -> list[Expr]:
        """Make logs of nodes read their companions."""
        return rewrite(exprs, self._read_log)

    def _read_log(self, node: Expr) -> Expr | None:
        if node.op == "pow" and node.args[0].bounds.lo >= 0 and _is_general(node.args[1]):
            log = ops.log(node.args[0])
            return ops.exp(node.args[1] * self.read_logs([log])[0])
        if node.op not in ("log", "log1p"):
            return None
        kind, read = (LOG, node.args[0]) if node.op == "log" else (LOG_COMPLEMENT, negated(node.args[0]))
        if read is None or read.op not in ("load", "pick") or (cells := self.companions(read.data, kind)) is None:
            return None
        return redirect(read, cells, node.bounds)

    def add_simplexes(self, cells: np.ndarray) -> None:
        self._simplex[cells] = cells[:, :1]
        self._simplex_sizes[cells[:, 0]] = cells.shape[1]

    def reduce(self, op: str, tensor: Tensor) -> Tensor:
        if op == "add" and tensor.shape[-1] and self._sums_to_one(tensor):
            return self.constant(np.ones(tensor.shape[:-1]))
        total = super().reduce(op, tensor)
        if op == "add" and tensor.shape[-1] > _LONG and total.expr.op != "const" and not tensor.expr.random:
            total = total.stored()
            self._long_sums.append((total.cells().ravel(), tensor.reshape(-1, tensor.shape[-1])))
        return total

    def summands(self, total: Expr, size: int) -> Tensor | None:
        """The terms of each instance, if an expression is the result of a long sum that was lowered here."""
        for cells, terms in self._long_sums if total.op == "load" else ():
            if cells[0] <= total.data.min() and total.data.max() <= cells[-1]:
                return terms[np.searchsorted(cells, np.broadcast_to(total.data, size))]
        return None

    def _sums_to_one(self, tensor: Tensor) -> bool:
        expr = tensor.expr
        if expr.op not in ("load", "pick") or expr.data.max() >= self.graph_size:
            return False
        rows = np.atleast_1d(expr.data if expr.op == "load" else expr.args[0].data.astype(np.intp))
        if rows.shape[-1] != tensor.shape[-1] or not self._simplex[expr.data].any():
            return False
        rows = rows.reshape(-1, rows.shape[-1])
        if expr.op == "pick":
            if expr.args[1].shape[-1:] not in ((), (1,)):
                return False
            rows = expr.data[np.unique(rows, axis=0)].swapaxes(1, 2).reshape(-1, rows.shape[-1])
        rows = np.sort(rows, axis=1)
        known, simplex = self.known[rows], self._simplex[rows]
        first = simplex.max(axis=1)
        members = (simplex == first[:, None]) & (simplex > 0)
        members[:, 1:] &= rows[:, 1:] != rows[:, :-1]
        whole = members.sum(axis=1) == self._simplex_sizes[first]
        total = np.where(known, self.values[rows], 0).sum(axis=1) + (first > 0)
        return bool(((members | known).all(axis=1) & whole & (np.abs(total - 1) < 1e-12)).all())


def _is_general(exponent: Expr) -> bool:
    """Whether a power needs a log anyway. Whole powers must stay exact, and halves are square roots."""
    bounds = interval.mul(exponent.bounds, Interval(2, 2, True))
    half = exponent.scalar is not None and bounds.lo.is_integer()
    return not (exponent.bounds.integer or half) and exponent.bounds[:2] != interval.ANYTHING[:2]
