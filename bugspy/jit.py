"""Numba functions that compile on first use, and the C calling convention between them and emitted model code."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core.ccallback import CFunc

from bugspy.errors import BugsError
from bugspy.kernel_cache import KernelCache

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise BugsError("bugspy cannot run without numba's compiler.", remedy="Unset NUMBA_DISABLE_JIT.")

# What a kernel's parameters may be annotated with. Pointers are indexed like flat arrays, unchecked.
Floats = Annotated[Any, types.CPointer(types.float64)]
Ints = Annotated[Any, types.CPointer(types.int32)]
Rng = Annotated[Any, types.voidptr]  # numpy's `bitgen_t *`
Code = Annotated[Any, types.CPointer(types.int64)]  # an emitted procedure; see `invoke`

# Typed loosely, because their callers pass neither numba's typing context nor types that mypy knows.
intrinsic: Callable[[Any], Any] = extending.intrinsic
_njit: Any = numba.njit

_SCALARS = {int: types.int64, float: types.float64}


def jit(function: Callable[..., Any]) -> Any:
    """A numba function that Python calls, without the GIL. Kernels may call it too."""
    dispatcher = _njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def subroutine(function: Callable[..., Any]) -> Any:
    """A numba function that only other numba code calls. It compiles faster, having no Python wrapper."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "fastmath": {"contract", "reassoc"}}
    return _njit(error_model="numpy", **options)(function)


def bare_subroutine(function: Callable[..., Any]) -> Any:
    """A subroutine with exact arithmetic that allocates nothing, so counts no references to its arrays."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return _njit(error_model="numpy", **options)(function)


class Kernel:
    """A numba function that emitted code calls by address. It returns nothing and must not raise."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.parameters = {
            name: _SCALARS.get(p.annotation) or p.annotation.__metadata__[0]
            for name, p in inspect.signature(function).parameters.items()
        }

    @functools.cached_property
    def _compiled(self) -> Any:
        signature = tuple(self.parameters.values()), types.void
        callback: Any = CFunc(self.function, signature, locals={}, options={"error_model": "numpy"})
        callback._cache = KernelCache(self.function)
        callback.compile()
        return callback

    @property
    def address(self) -> int:
        return int(self._compiled.address)

    def __repr__(self) -> str:
        return f"<kernel {self.function.__name__}>"


def kernel(function: Callable[..., None]) -> Kernel:
    """Declare a kernel. Its annotations (`Floats`, `Ints`, `Rng`, `Code`, `int`, `float`) are its C types."""
    return Kernel(function)


@intrinsic
def invoke(_context: Any, code: Any, memory: Any, rng: Any) -> Any:
    """Run an emitted procedure on one chain.

    `code` points at the procedure's run-time arguments, the first of which is its own address. Its C type is
    `void (int64 *code, double *memory, bitgen_t *rng)`.
    """

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        pointer = ir.FunctionType(ir.VoidType(), [arg.type for arg in args]).as_pointer()
        builder.call(builder.inttoptr(builder.load(args[0]), pointer), args)

    return types.void(code, memory, rng), emit


@intrinsic
def advance(_context: Any, pointer: Any, count: Any) -> Any:
    """`pointer + count`, as in C."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def pointer_like(_context: Any, address: Any, kind: Any) -> Any:
    """An address or a pointer, as a pointer: `pointer_like(array.ctypes.data, numba.float64)`."""
    result = types.CPointer(kind.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        convert = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
        return convert(args[0], context.get_value_type(result))

    return result(address, kind), emit
