"""Numba's machine code on disk: one file for each function, named after all that the code depends on.

Numba's own cache will not do. It notices edits to a function's own file only, and it numbers its data files, so
processes that compile at once can load each other's code for another CPU or other argument types.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import secrets
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import scipy
from numba import types
from numba.core import compiler, serialize

from bugspy.compiling import writable_cache

_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "USING_SVML")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def cache_folder() -> Path:
    """A folder for this compiler: the releases of Python and the libraries, and the options that they are given."""
    releases = [sys.version, *(library.__version__ for library in (numba, llvmlite, np, scipy))]
    settings = [getattr(numba.config, name, None) for name in _SETTINGS]
    sources = [resources.files("bugspy").joinpath(name).read_bytes() for name in ("jit.py", "kernel_cache.py")]
    return writable_cache(_digest(releases, settings, sources))


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


class KernelCache:
    """The cache of one function, with the methods that numba calls on its own."""

    def __init__(self, function: Any) -> None:
        self.function = function

    @property
    def cache_path(self) -> str:
        return str(cache_folder())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """None if there is no whole entry. LLVM would crash on damaged code, hence the checksum."""
        context.refresh()
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() != checksum:
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        content = serialize.dumps(result._reduce())
        try:
            _write(self._path(signature, result.codegen), hashlib.sha256(content).digest() + content)
        except OSError as error:
            _report(error.strerror)

    def _path(self, signature: Any, codegen: Any) -> Path:
        arguments = getattr(signature, "args", signature)
        digest = _digest(fingerprint(self.function), [_type_facts(kind) for kind in arguments], codegen.magic_tuple())
        return cache_folder() / f"{self.function.__name__}-{digest}"


def _write(path: Path, content: bytes) -> None:
    """Other processes see all of the file or none of it."""
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f"{secrets.token_hex(8)}.part")
    try:
        temporary.write_bytes(content)
        os.replace(temporary, path)
    except OSError:
        with contextlib.suppress(OSError):
            temporary.unlink()
        if not path.is_file():  # Windows cannot replace a file that another process is reading
            raise


@functools.cache
def _report(reason: str) -> None:
    """Not a warning, which numba would catch or a filter turn into an error."""
    if sys.stderr is not None:
        remedy = "Set BUGSPY_CACHE to another folder."
        print(f"bugspy cannot keep its compiled kernels ({reason}). {remedy}", file=sys.stderr)


def _type_facts(kind: Any) -> object:
    """The name of a named tuple's type leaves out its fields."""
    members = [_type_facts(member) for member in kind] if isinstance(kind, types.BaseTuple) else None
    return str(kind), getattr(kind, "fields", None), members


def fingerprint(function: Any) -> str:
    """A digest of a function's code, and of the constants and the functions of its package that it can reach."""
    package = function.__module__.partition(".")[0]
    seen: set[FunctionType] = set()

    def is_own(module: str) -> bool:
        return module.partition(".")[0] == package

    def facts(value: Any) -> object:
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", None), [facts(item) for item in value]
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, types.ExternalFunction):
            return value.symbol, value.sig
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable, facts(value.co_consts)
        if not hasattr(value, "__qualname__"):
            return repr(value)
        name, plain = (getattr(value, "__module__", None), value.__qualname__), inspect.unwrap(value)
        if not isinstance(plain, FunctionType) or not is_own(plain.__module__) or plain in seen:
            return name, getattr(value, "_fields", None)
        seen.add(plain)
        names = list(_names(plain.__code__))
        used = [plain.__globals__[key] for key in names if key in plain.__globals__]
        for module in [x for x in used if isinstance(x, ModuleType) and is_own(x.__name__)]:
            used += [vars(module)[key] for key in names if key in vars(module)]
        enclosed = [cell.cell_contents for cell in plain.__closure__ or ()]
        # An intrinsic's file may also teach numba types and operators, which no function names.
        is_intrinsic = plain is not value and not hasattr(value, "py_func")
        source = Path(plain.__code__.co_filename).read_bytes() if is_intrinsic else None
        options = sorted((key, sorted(x) if isinstance(x, set) else x) for key, x in _options(value).items())
        return name, source, options, facts([plain.__code__, plain.__defaults__, enclosed, used])

    return _digest(facts(function))


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function and those inside it mention."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _options(function: Any) -> dict[str, Any]:
    return getattr(function, "targetoptions", {})
