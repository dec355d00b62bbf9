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
    path.parent.mkdir(exist_ok=True)  # it may have been deleted meanwhile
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
    return str(kind), getattr(kind, "fields", None), [_type_facts(member) for member in getattr(kind, "types", ())]


def fingerprint(function: Any) -> str:
    """A digest of a function's code, and of the constants and the functions of its package that it can reach."""
    return _digest(_Reach(function.__module__.partition(".")[0]).facts(function))


class _Reach:
    """A walk over all that numba freezes into compiled code. Other packages count by name, and by their release."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.seen: set[FunctionType] = set()

    def facts(self, value: Any) -> object:
        """What decides the code for a value, in a form whose `repr` is the same in every process."""
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", None), [self.facts(item) for item in value]
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, types.ExternalFunction):
            return value.symbol, value.sig
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, self.facts(value.co_consts)
        if not hasattr(value, "__qualname__"):
            return repr(value)
        name, plain = (getattr(value, "__module__", None), value.__qualname__), inspect.unwrap(value)
        if not isinstance(plain, FunctionType) or not self._is_own(plain.__module__) or plain in self.seen:
            return name, getattr(value, "_fields", None)
        self.seen.add(plain)
        return name, _decoration(value, plain), self.facts([plain.__code__, plain.__defaults__, self._used_by(plain)])

    def _is_own(self, module: str) -> bool:
        return module.partition(".")[0] == self.package

    def _used_by(self, function: FunctionType) -> list[Any]:
        names = list(_names(function.__code__))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for module in [x for x in used if isinstance(x, ModuleType) and self._is_own(x.__name__)]:
            used += [vars(module)[name] for name in names if name in vars(module)]
        return used + [cell.cell_contents for cell in function.__closure__ or ()]


def _decoration(decorated: Any, plain: FunctionType) -> object:
    """A jitted function's options; or an intrinsic's whole file, which may also teach numba types and operators."""
    if options := getattr(decorated, "targetoptions", None):
        return [(key, sorted(x) if isinstance(x, set) else x) for key, x in sorted(options.items())]
    return None if decorated is plain else Path(plain.__code__.co_filename).read_bytes()


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function and those inside it mention."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
