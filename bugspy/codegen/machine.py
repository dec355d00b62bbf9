"""Machine code for the host processor, from the text of functions, with a cache of the latest."""

import functools
import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba.core.registry import cpu_target

from bugspy.codegen.ir import Function

CACHED_FUNCTIONS = 2048
# Where a processor lacks an instruction, LLVM calls the C library through a table of addresses. llvmlite's
# memory manager aborts unless it has reserved a writable page for that table, which the variable makes it do.
_PREAMBLE = """@spare = global i64 1
attributes #0 = { "min-legal-vector-width"="512" }"""

_lock = threading.RLock()
_cache: "OrderedDict[bytes, Compiled]" = OrderedDict()


class Compiled(NamedTuple):
    address: int
    engine: Any  # the code is freed with it


class Processor(NamedTuple):
    triple: str
    name: str
    features: str


@functools.cache
def host() -> Processor:
    """As numba sees it, so that `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` govern all machine code."""
    return Processor(*cpu_target.target_context.codegen().magic_tuple())


def native_width() -> int:
    """The doubles in a vector. Where registers hold 128 bits it takes two, which keeps them busy."""
    return 8 if "+avx512f" in host().features else 4


def target_machine(processor: Processor) -> Any:
    # LLVM's loader wants ELF objects on Windows too, which llvmlite arranges only for its default code model.
    triple = processor.triple + "-elf" * ("windows" in processor.triple)
    return llvm.Target.from_triple(triple).create_target_machine(
        processor.name, processor.features, opt=1, reloc="pic", codemodel="small", jit=True
    )


def compile_all(functions: Sequence[Function]) -> list[Compiled]:
    """Machine code for each function. Those not seen before are compiled together."""
    keys = [hashlib.sha256(function.text().encode()).digest() for function in functions]
    with _lock:
        missing = {key: code for key, code in zip(keys, functions, strict=True) if key not in _cache}
        if missing:
            _cache.update(zip(missing, _compile(list(missing.values())), strict=True))
        found = [_cache[key] for key in keys]
        for key in keys:
            _cache.move_to_end(key)
        while len(_cache) > CACHED_FUNCTIONS:
            _cache.popitem(last=False)
    return found


def module_text(functions: Sequence[Function]) -> str:
    """A module that names the functions f0, f1 and so on."""
    declarations = sorted(set().union(*(code.declarations for code in functions)))
    definitions = [f"define void @f{number}{code.text()}" for number, code in enumerate(functions)]
    return "\n".join([_PREAMBLE, *declarations, *definitions])


def _compile(functions: list[Function]) -> list[Compiled]:
    machine = target_machine(host())
    # A context of its own takes the module's types and constants with it when it goes.
    with llvm.create_context() as context, llvm.parse_assembly(module_text(functions), context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        image = machine.emit_object(module)
    # llvmlite's memory manager keeps code and constants together, as the small code model requires.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(image))
    engine.finalize_object()
    return [Compiled(engine.get_function_address(f"f{number}"), engine) for number in range(len(functions))]
