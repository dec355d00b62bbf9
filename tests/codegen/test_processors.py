"""The same text must serve processors and systems other than this one."""

import platform
import re
from collections import OrderedDict

import llvmlite.binding as llvm
import numpy as np
import pytest
from codegen_support import ARITIES, agree

from bugspy.algebra import ops
from bugspy.algebra.expr import apply, load
from bugspy.algebra.plates import Assign, Loop
from bugspy.codegen import machine, split
from bugspy.codegen.ir import Function
from bugspy.codegen.machine import Processor
from bugspy.codegen.statements import functions_of

OTHERS = {
    "macOS": Processor("arm64-apple-darwin", "apple-m1", ""),
    "Linux on Arm": Processor("aarch64-unknown-linux-gnu", "generic", ""),
    "Windows": Processor("x86_64-pc-windows-msvc", "skylake-avx512", "+avx512f"),
    "old Windows": Processor("x86_64-pc-windows-msvc", "x86-64", ""),
}


def sample(size=203):
    x, group = load(16 + np.arange(size)), load(1 + np.arange(size) % 7)
    value = ops.floor(x) + x**group + ops.log_phi(x) + ops.lgamma(x) + ops.softplus(group - x) + ops.rint(x)
    return Loop(size, sums=((load(8 + np.arange(size) % 7), value), (load(15), ops.log(x))))


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="runs x86 code")
def test_a_processor_with_no_fused_multiply_add_or_rounding_instruction(monkeypatch):
    monkeypatch.setattr(machine, "_cache", OrderedDict())
    oldest = machine.host()._replace(name="x86-64", features="")
    monkeypatch.setattr(machine, "host", lambda: oldest)
    agree([sample()], np.random.default_rng(0).uniform(0.1, 4, 219), 1e-13)


def every_kind_of_function():
    """All the built-in primitives, a draw, and a loop that threads share."""
    x = load(1 + np.arange(9))
    values = [apply(name, *[x + k for k in range(arity)]) for name, arity in ARITIES.items()]
    plates = [sample(5000), Assign(20 + np.arange(9), sum(values, ops.random_binomial(x, 5)))]
    found = [code for plate in plates for code in functions_of(plate)]
    for code in found:
        found += [callee for callee in code.arguments if isinstance(callee, Function) and callee not in found]
    return found


@pytest.mark.parametrize(
    ("system", "start", "instructions"),
    [
        ("macOS", b"\xcf\xfa\xed\xfe", ["fmla", "ldaddal", "swpal", "lda(p)?r"]),
        ("Linux on Arm", b"\x7fELF", ["fmla", "ldaxr", "stlxr", "ldar"]),
        ("Windows", b"\x7fELF", ["%zmm", "lock", "__chkstk"]),  # the last touches each page of a large stack frame
        ("old Windows", b"\x7fELF", ["mulpd", "lock", "__chkstk"]),
    ],
)
def test_other_systems_get_vectors_ordered_memory_and_objects_that_llvm_loads(system, start, instructions, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = machine.target_machine(OTHERS[system])
    except RuntimeError:
        pytest.skip("this LLVM was built without that target")
    monkeypatch.setattr(machine, "host", lambda: OTHERS[system])
    monkeypatch.setattr(split, "LEAST_PART_WORK", 100)
    functions = every_kind_of_function()
    assembly = target.emit_assembly(llvm.parse_assembly(machine.module_text(functions)))
    assert [pattern for pattern in instructions if not re.search(pattern, assembly)] == []
    called = set(re.findall(r"\b(?:bl|callq)\s+_*([a-z]\w*)", assembly))
    assert called <= {"chkstk", "floor", "rint", "fma"}  # what every C library has
    assert target.emit_object(llvm.parse_assembly(machine.module_text(functions[:1]))).startswith(start)
