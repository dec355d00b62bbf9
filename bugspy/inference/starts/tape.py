"""Plates as tapes of instructions, and the range of one instance's value given the ranges of its cells.

Each operation is monotone in floating point as it is in real arithmetic, so the ranges enclose the rounded
results. NaN at both ends means that the value is surely NaN.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra.expr import NO_CELLS, Expr, evaluate, walk
from bugspy.algebra.plates import Assign
from bugspy.jit import bare_subroutine

_NAMES = (
    *("const", "load", "pick", "other", "where", "add", "mul", "div", "pow", "abs"),
    *("lt", "le", "eq", "and", "or", "min", "max", "logaddexp"),
    *("log", "log1p", "exp", "expm1", "ilogit", "softplus", "phi", "log_phi", "floor", "rint"),
)
CONST, LOAD, PICK, OTHER, WHERE, ADD, MUL, DIV, POW, ABS, LT, LE, EQ, AND, OR, MIN, MAX, LOGADDEXP = range(18)
LOG, LOG1P, EXP, EXPM1, ILOGIT, SOFTPLUS, PHI, LOG_PHI, FLOOR, RINT = range(18, 28)

# `a`, `b` and `c` are the instructions that give the arguments. Instance `i` of a leaf is at
# `start + i * stride` in its pool; a pick's table has rows of `stride` cells. `lo`, `hi` and `cell` hold the
# result of the latest pass, and the domain that it read (0 for none).
_INSTRUCTION = np.dtype(
    [(name, np.int64) for name in ("op", "a", "b", "c", "start", "stride", "cell")]
    + [("lo", np.float64), ("hi", np.float64)]
)
_MOST_CANDIDATES = 256  # a random subscript with more choices than this could give anything


class Tape(NamedTuple):
    code: np.ndarray
    starts: np.ndarray  # plate `p` is `code[starts[p] : starts[p + 1]]`, and ends with its result
    numbers: np.ndarray
    places: np.ndarray  # the domain that a leaf reads, or `~cell` for a cell that has none
    memory: np.ndarray  # the values of such cells


class Recording:
    """The tape of some plates. `domain` gives the position of each cell's domain, or 0 if the cell is held.

    Parts that read only held cells are left to numpy, as columns of numbers.
    """

    def __init__(self, plates: Sequence[Assign], domain: np.ndarray) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._columns: list[Expr] = []
        self._places = [NO_CELLS]
        self._placed: dict[Expr, int] = {}  # the checks of one plate share their leaves
        self._numbers_used = self._places_used = 0
        starts = [0]
        for plate in plates:
            self._record(plate.value, domain)
            starts.append(len(self._rows))
        self._fixed = np.array(self._rows, _INSTRUCTION), np.array(starts), np.concatenate(self._places)
        self._places.clear()

    def tape(self, memory: np.ndarray) -> Tape:
        code, starts, places = self._fixed
        numbers = [np.zeros(0), *(evaluate(column, memory).ravel() for column in self._columns)]
        return Tape(code, starts, np.concatenate(numbers), places, memory)

    def _record(self, root: Expr, domain: np.ndarray) -> None:
        position: dict[Expr, int] = {}
        moving: set[Expr] = set()
        for node in walk([root]):
            reads = node.op in ("load", "pick") and domain[node.data].any()
            if reads or node is root or any(arg in moving for arg in node.args):
                moving.add(node)
                for arg in node.args:
                    if arg not in position:
                        position[arg] = self._column(arg)
                position[node] = self._instruction(node, [position[arg] for arg in node.args], domain)

    def _column(self, node: Expr) -> int:
        self._rows.append((CONST, 0, 0, 0, self._numbers_used, len(node.shape), 0, 0.0, 0.0))
        self._columns.append(node)
        self._numbers_used += math.prod(node.shape)
        return len(self._rows) - 1

    def _instruction(self, node: Expr, args: list[int], domain: np.ndarray) -> int:
        if node.op == "const":
            return self._column(node)
        op = _NAMES.index(node.op) if node.op in _NAMES else OTHER
        start = stride = 0
        if op in (LOAD, PICK):
            start, stride = self._place(node, domain), len(node.shape) if op == LOAD else node.data.shape[1]
        self._rows.append((op, *[*args, 0, 0, 0][:3], start, stride, 0, node.bounds.lo, node.bounds.hi))
        return len(self._rows) - 1

    def _place(self, leaf: Expr, domain: np.ndarray) -> int:
        if leaf not in self._placed:
            cells = leaf.data.ravel()
            self._placed[leaf] = self._places_used
            self._places.append(np.where(domain[cells], domain[cells], ~cells))
            self._places_used += len(cells)
        return self._placed[leaf]


@bare_subroutine
def _range_at(tape: Tape, cells: np.ndarray, place: int) -> tuple[float, float]:
    return (tape.memory[~place], tape.memory[~place]) if place < 0 else (cells[place].lo, cells[place].hi)


@bare_subroutine
def enclose(tape: Tape, cells: np.ndarray, plate: int, instance: int) -> tuple[float, float, bool]:
    """The range of an instance's value, and whether it may be NaN as well."""
    code = tape.code
    doubtful = False
    lo = hi = 0.0
    for position in range(tape.starts[plate], tape.starts[plate + 1]):
        step = code[position]
        op, a, b = step.op, code[step.a], code[step.b]
        if op == CONST:
            lo = hi = tape.numbers[step.start + instance * step.stride]
        elif op == LOAD:
            place = tape.places[step.start + instance * step.stride]
            step.cell = max(place, 0)
            lo, hi = _range_at(tape, cells, place)
        elif op == PICK:
            lo = hi = math.nan
            step.cell = 0
            if b.hi >= 0 and b.lo < step.stride:
                first, last = int(max(b.lo, 0.0)), int(min(b.hi, step.stride - 1.0))
                doubtful |= b.lo < 0 or b.hi >= step.stride
                row = step.start + int(a.lo) * step.stride
                if first == last:
                    step.cell = max(tape.places[row + first], 0)
                if last - first > _MOST_CANDIDATES:
                    lo, hi = -math.inf, math.inf
                else:
                    for column in range(first, last + 1):
                        least, greatest = _range_at(tape, cells, tape.places[row + column])
                        doubtful |= math.isnan(least)
                        lo, hi = np.fmin(lo, least), np.fmax(hi, greatest)
        elif op == WHERE:
            c = code[step.c]
            if a.lo == 0 and a.hi == 0:
                lo, hi = c.lo, c.hi
            elif a.lo <= 0 <= a.hi:
                doubtful |= math.isnan(b.lo) or math.isnan(c.lo)
                lo, hi = np.fmin(b.lo, c.lo), np.fmax(b.hi, c.hi)
            else:
                lo, hi = b.lo, b.hi
        elif op == OTHER:
            lo, hi = step.lo, step.hi
        elif op >= LOG:
            least = 0.0 if op == LOG else -1.0 if op == LOG1P else -math.inf
            if a.hi >= least:
                doubtful |= a.lo < least
                hi = _increasing(op, a.hi)
                lo = hi if a.lo == a.hi else _increasing(op, max(a.lo, least))
            else:
                lo = hi = math.nan
        else:
            doubtful |= op == POW and a.lo < 0
            lo, hi = _arithmetic(op, a.lo, a.hi, b.lo, b.hi)
        step.lo, step.hi = lo, hi
    return lo, hi, doubtful


@bare_subroutine
def _increasing(op: int, x: float) -> float:
    if op == LOG:
        return math.log(x)
    if op == LOG1P:
        return math.log1p(x)
    if op == EXP:
        return math.exp(x)
    if op == EXPM1:
        return math.expm1(x)
    if op == ILOGIT:
        return 1 / (1 + math.exp(-x))
    if op == SOFTPLUS:
        return np.logaddexp(0.0, x)
    if op == FLOOR:
        return np.floor(x)
    if op == RINT:
        return np.rint(x)
    p = 0.5 * math.erfc(-x * math.sqrt(0.5))
    return p if op == PHI else math.log(p) if x > -37 else -0.5 * x * x - 5


@bare_subroutine
def _arithmetic(op: int, a: float, A: float, b: float, B: float) -> tuple[float, float]:
    """The range of an operation on `[a, A]` and `[b, B]`."""
    if op == LT:
        return 1.0 * (b > A), 1.0 * (a < B)
    if op == LE:
        return 1.0 * (b >= A), 1.0 * (a <= B)
    if op == EQ:
        return 1.0 * (a == A and b == B and a == b), 1.0 * (a <= B and b <= A)
    if op in (AND, OR):
        surely, possibly = (not a <= 0 <= A, not b <= 0 <= B), (a != 0 or A != 0, b != 0 or B != 0)
        if op == AND:
            return 1.0 * (surely[0] and surely[1]), 1.0 * (possibly[0] and possibly[1])
        return 1.0 * (surely[0] or surely[1]), 1.0 * (possibly[0] or possibly[1])
    if op == MUL and ((a == 0 and A == 0) or (b == 0 and B == 0)):
        return 0.0, 0.0
    if op == ABS or (op == POW and b == B and b % 2 == 0):
        a, A = (a, A) if not a < 0 else (max(-A, 0.0), max(-a, A))
        if op == ABS:
            return a, A
    if math.isnan(a) or math.isnan(b):
        return math.nan, math.nan
    if op == MIN:
        return min(a, b), min(A, B)
    if op == MAX:
        return max(a, b), max(A, B)
    if op == LOGADDEXP:
        return np.logaddexp(a, b), np.logaddexp(A, B)
    if op == ADD:
        lo, hi = a + b, A + B
        if math.isnan(lo) != math.isnan(hi):
            return np.fmax(lo, -math.inf), np.fmin(hi, math.inf)
        return lo, hi
    if op == DIV and b < 0 <= B:
        return -math.inf, math.inf
    if op == POW and a < 0:
        if b != B or (b < 0 <= A and b % 1 == 0):
            return -math.inf, math.inf
        if b % 1 != 0 and A >= 0:
            a = 0.0
    lo = hi = math.nan
    for x, y in ((a, b), (a, B), (A, b), (A, B)):
        corner = x / y if op == DIV else x**y if op == POW else 0.0 if x == 0 or y == 0 else x * y
        lo, hi = np.fmin(lo, corner), np.fmax(hi, corner)
        if a == A and b == B:
            break
    return lo, hi
