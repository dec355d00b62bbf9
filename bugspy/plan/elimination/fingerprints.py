"""What can be told of each element of a plate before it runs: its value, or at least which others equal it.

Elements with one formula on the same nodes get one 64-bit code, whatever deterministic cells lie between.
"""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra.expr import NOWHERE, PRIMITIVES, Expr, picked_cells, walk
from bugspy.algebra.plates import Apply, Assign
from bugspy.algebra.tensor import Workspace
from bugspy.jit import jit


def mix(*parts: Any) -> np.ndarray:
    """A code for a sequence of integers or arrays of them, element by element."""
    code: Any = np.uint64(0x9E3779B97F4A7C15)
    for part in parts:
        code = np.asarray(code ^ np.asarray(part).astype(np.uint64, copy=False), order="C")
        _scramble(code.reshape(-1))
    return np.asarray(code)


@jit
def scrambled(code: np.uint64) -> np.uint64:
    code *= np.uint64(0xBF58476D1CE4E5B9)
    code ^= code >> np.uint64(32)
    code *= np.uint64(0x94D049BB133111EB)  # after one round, two changes of sign could cancel
    return code ^ code >> np.uint64(29)


@jit
def _scramble(codes: np.ndarray) -> None:
    for i in range(len(codes)):
        codes[i] = scrambled(codes[i])


def row_codes(codes: np.ndarray) -> np.ndarray:
    return mix(codes, np.arange(codes.shape[1]), 0).sum(axis=1)


class Partial(NamedTuple):
    value: np.ndarray  # NaN where it is not known
    code: np.ndarray


def _partial(value: Any, code: Any) -> Partial:
    value = np.asarray(value, np.float64)
    unknown = np.isnan(value)
    if unknown.all():
        return Partial(np.array(np.nan), code)
    return Partial(value, np.where(unknown, code, value.view(np.uint64)))


class Fingerprints:
    """The partial values of all cells, given scheduled statements."""

    def __init__(self, space: Workspace, statements: Iterable[Any]) -> None:
        self.value = np.where(space.known, space.values, np.nan)
        self.code = _partial(self.value, mix(np.arange(space.size), 0)).code
        for plate in statements:
            if isinstance(plate, Assign) and not plate.value.random:
                self.value[plate.cells], self.code[plate.cells] = self.of(plate.value, plate.size)
            elif isinstance(plate, Apply):
                table = 0 if plate.routine.table is None else zlib.crc32(plate.routine.table.tobytes())
                rows = mix(zlib.crc32(plate.routine.name.encode()), table, row_codes(self.code[plate.inputs]))
                self.code[plate.outputs] = mix(rows[:, None], np.arange(plate.outputs.shape[1]))

    def of(self, expr: Expr, size: int) -> Partial:
        order = walk([expr])
        last_user = {arg: node for node in order for arg in node.args}
        found: dict[Expr, Partial] = {}
        with np.errstate(all="ignore"):
            for node in order:
                found[node] = self._node(node, [found[arg] for arg in node.args])
                for arg in node.args:
                    if last_user[arg] is node:
                        found.pop(arg, None)
        return Partial(*(np.broadcast_to(part, size) for part in found[expr]))

    def each(self, nodes: list[Expr]) -> dict[Expr, Partial]:
        """Of nodes that come after their arguments."""
        found: dict[Expr, Partial] = {}
        with np.errstate(all="ignore"):
            for node in nodes:
                found[node] = self._node(node, [found[arg] for arg in node.args])
        return found

    def _node(self, node: Expr, args: list[Partial]) -> Partial:
        if node.op == "const":
            return Partial(node.data, node.data.view(np.uint64))
        if node.op == "load":
            return Partial(self.value[node.data], self.code[node.data])
        if node.op == "pick":
            column = args[1]
            cells = picked_cells(node, column.value)
            code = self.code[cells]
            if (cells == NOWHERE).any():
                rows = row_codes(self.code[node.data])[node.args[0].data.astype(np.intp)]
                code = np.where(np.isnan(column.value), mix(rows, column.code), code)
            return Partial(self.value[cells], code)
        code = mix(zlib.crc32(node.op.encode()), *(arg.code for arg in args))
        if node.op == "where":
            test, a, b = args
            unknown, holds = np.isnan(test.value), test.value != 0
            value = np.where(unknown, np.nan, np.where(holds, a.value, b.value))
            return Partial(value, np.where(unknown, code, np.where(holds, a.code, b.code)))
        if node.op in ("add", "mul"):
            for one, other in (args, args[::-1]):
                if (neutral := one.value == (node.op == "mul")).any():
                    code = np.where(neutral, other.code, code)
        return _partial(_fold(node.op, [arg.value for arg in args]), code)


def _fold(op: str, values: list[np.ndarray]) -> np.ndarray:
    unknown: Any = False
    for value in values:
        unknown = unknown | np.isnan(value)
    result = np.array(np.nan) if unknown.all() else np.where(unknown, np.nan, PRIMITIVES[op].numpy(*values))
    for position, value in enumerate(values):  # one operand may decide the result
        if op in ("mul", "and") or (op == "div" and position == 0):
            result = np.where(value == 0, 0.0, result)
        elif op == "add":
            result = np.where(value == -np.inf, -np.inf, result)
        elif op == "or":
            result = np.where(abs(value) > 0, 1.0, result)
    return result
