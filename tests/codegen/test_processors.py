"""The same text must serve processors other than this one."""

import platform
from collections import OrderedDict

import llvmlite.binding as llvm
import numpy as np
import pytest

from bugspy.algebra import ops, plates
from bugspy.algebra.expr import load
from bugspy.algebra.plates import Loop
from bugspy.codegen import machine
from bugspy.codegen.ir import Function
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.codegen.statements import functions_of


def sample():
    x, group = load(1 + np.arange(203)), load(210 + np.arange(203) % 7)
    value = ops.floor(x) + x**group + ops.log_phi(x) + ops.lgamma(x) + ops.softplus(group - x) + ops.rint(x)
    return Loop(203, sums=((load(220 + np.arange(203) % 7), value), (load(230), ops.log(x))))


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="runs x86 code")
def test_a_processor_with_no_fused_multiply_add_or_rounding_instruction(monkeypatch):
    monkeypatch.setattr(machine, "_cache", OrderedDict())
    oldest = machine.host()._replace(name="x86-64", features="")
    monkeypatch.setattr(machine, "host", lambda: oldest)
    expected = np.random.default_rng(0).uniform(0.1, 4, 231 + PADDING)
    expected[0] = np.nan
    found = expected.copy()
    plates.run([sample()], expected)
    Procedure([sample()]).run(found)
    np.testing.assert_allclose(found, expected, 1e-13)


@pytest.mark.parametrize(
    ("triple", "cpu", "instruction"),
    [("arm64-apple-darwin", "apple-m1", "fmla"), ("x86_64-pc-windows-msvc-elf", "skylake-avx512", "%zmm")],
)
def test_other_targets_get_vector_code(triple, cpu, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=1)
    except RuntimeError:
        pytest.skip("this LLVM was built without that target")
    (code,) = functions_of(sample())
    functions = [code, *(x for x in code.arguments if isinstance(x, Function))]
    assert instruction in target.emit_assembly(llvm.parse_assembly(machine.module_text(functions)))
