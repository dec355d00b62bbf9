"""Procedures: lists of statements that become one C function."""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from bugspy.codegen.ir import FLOAT, POINTER, Function, Value
from bugspy.codegen.machine import Compiled, compile_all
from bugspy.codegen.statements import functions_of
from bugspy.jit import Kernel
from bugspy.variates import stream_address

PADDING = 16  # spare cells that a chain's memory must end with, since vector loads run past a plate's end

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_ELEMENTS = {types.float64: np.float64, types.int32: np.int32}
_lock = threading.RLock()
_local = threading.local()


@dataclass(frozen=True)
class At:
    """A kernel argument: a pointer to this cell of the running chain's memory."""

    cell: int


@dataclass(frozen=True, eq=False)
class Call:
    """A statement that calls a kernel.

    `arguments` go by parameter name: numbers, arrays that all chains share, `At`, and `Procedure`s.
    Parameters named `memory` and `rng` are filled in with the running chain's.
    """

    kernel: Kernel
    arguments: dict[str, Any]


def call(kernel: Kernel, **arguments: Any) -> Call:
    return Call(kernel, arguments)


class Procedure:
    """Statements in order: `Assign`, `Apply`, `Adjoint`, `Loop`, `Recurrence`, `Call` or `Procedure`."""

    def __init__(self, statements: Sequence[Any]) -> None:
        self.statements = list(statements)
        self._linked: _Linked | None = None

    @property
    def address(self) -> int:
        """The address of the run-time arguments, which is what `jit.invoke` takes. Compiles on first use."""
        return self._link().address

    @property
    def parts(self) -> int:
        """The most threads that any of its loops can keep busy."""
        return self._link().parts

    def _link(self) -> "_Linked":
        if self._linked is None:
            with _lock:
                _Linker().link(self)
        assert self._linked is not None
        return self._linked

    def run(self, memory: np.ndarray, rng: np.random.Generator | None = None) -> None:
        """Run on one chain's memory, which ends with `PADDING` spare cells."""
        if memory.dtype != np.float64 or not memory.flags.c_contiguous:
            raise TypeError("memory must be a contiguous array of float64")
        address, rng = self.address, rng or _unseeded()
        entry = _ENTRY(ctypes.c_int64.from_address(address).value)
        entry(address, memory.ctypes.data, stream_address(rng))


def _unseeded() -> np.random.Generator:
    if not hasattr(_local, "rng"):
        _local.rng = np.random.default_rng()
    return _local.rng  # type: ignore[no-any-return]


class _Linked:
    """A function's run-time arguments, and all that they point at."""

    def __init__(self, compiled: Compiled, code: Function, arguments: list[Any]) -> None:
        callees = [x for x in arguments if isinstance(x, _Linked)]
        numbers = [x.address if isinstance(x, _Linked) else x for x in arguments]
        self._table = np.array([compiled.address, *numbers], np.int64)
        self._owned = compiled, code.owned, callees
        self.parts: int = max([code.parts, *(callee.parts for callee in callees)])
        self.address: int = self._table.ctypes.data


# Warm-up puts the same plates in one procedure after another, and laying out a large one takes a while.
_plates: "weakref.WeakKeyDictionary[Any, list[_Linked]]" = weakref.WeakKeyDictionary()


class _Linker:
    """Compiles a procedure together with everything under it that has no code yet."""

    def __init__(self) -> None:
        self.entries: dict[Procedure, Function] = {}
        self.plates: dict[Any, list[Function]] = {}
        self.functions: dict[Function, None] = {}  # callees come first
        self.linked: dict[Function, _Linked] = {}

    def link(self, root: Procedure) -> None:
        self._visit(root)
        for code, compiled in zip(self.functions, compile_all(list(self.functions)), strict=True):
            self.linked[code] = _Linked(compiled, code, [self._resolve(x) for x in code.arguments[1:]])
        for plate, functions in self.plates.items():
            _plates[plate] = [self.linked[code] for code in functions]
        for procedure, code in self.entries.items():
            procedure._linked = self.linked[code]

    def _visit(self, item: Any) -> None:
        if isinstance(item, Function) and item not in self.functions:
            for argument in item.arguments:
                self._visit(argument)
            self.functions[item] = None
        elif isinstance(item, Procedure) and item._linked is None and item not in self.entries:
            self.entries[item] = self._sequence(item.statements)
            self._visit(self.entries[item])

    def _resolve(self, argument: Any) -> Any:
        if isinstance(argument, Procedure):
            return argument._linked or self.linked[self.entries[argument]]
        return self.linked[argument] if isinstance(argument, Function) else argument

    def _sequence(self, statements: list[Any]) -> Function:
        """Each statement has a function of its own, so that those that are alike share their code."""
        parts = [part for statement in statements for part in self._parts(statement)]
        if len(parts) == 1 and isinstance(parts[0], Function):
            return parts[0]
        code = Function()
        for part in parts:
            code.invoke(part)
        return code

    def _parts(self, statement: Any) -> Sequence[Any]:
        if isinstance(statement, Procedure):
            return [statement]
        if isinstance(statement, Call):
            return [_kernel_call(statement)]
        if statement not in _plates and statement not in self.plates:
            self.plates[statement] = list(functions_of(statement))
        return _plates.get(statement) or self.plates.get(statement, [])


def _kernel_call(statement: Call) -> Function:
    code, kernel = Function(), statement.kernel
    given = {"memory": code.memory, "rng": code.rng, **statement.arguments}
    if wrong := (kernel.parameters.keys() - given.keys()) | (statement.arguments.keys() - kernel.parameters.keys()):
        raise TypeError(f"{kernel}: missing or unknown arguments {sorted(wrong)}")
    args = [_kernel_argument(code, given[name], kind) for name, kind in kernel.parameters.items()]
    code.argument(kernel.address, POINTER).call(args)
    return code


def _kernel_argument(code: Function, given: Any, kind: Any) -> Value:
    if isinstance(given, Value):
        return given
    if kind == types.int64:
        return code.argument(int(given))
    if kind == types.float64:
        return code.argument(float(given), FLOAT)
    if isinstance(given, At):
        return code.memory.at(code.argument(int(given.cell)))
    if isinstance(given, Procedure):
        return code.argument(given, POINTER)
    return code.array(np.ascontiguousarray(given, _ELEMENTS[kind.dtype]))
