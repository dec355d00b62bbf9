"""Cached machine code is never stale, foreign or damaged, and a cache that fails costs only time."""

import errno
import importlib
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bugspy import kernel_cache

PACKAGE = {
    "__init__": "",
    "settings": """
from typing import NamedTuple
import numpy as np
SCALE, SHIFT, TABLE = 2.0, 30.0, np.array([400.0])
class Pair(NamedTuple):
    a: float
    b: float
""",
    "helpers": """
from bugspy.jit import subroutine
from toy import settings
@subroutine
def shifted(x, more=5000.0):
    return x + settings.SHIFT + more
""",
    "main": """
from bugspy.jit import Floats, jit, kernel
from toy.helpers import shifted
from toy.settings import SCALE, TABLE
@jit
def total(x):
    return shifted(SCALE * x) + TABLE[0]
@jit
def first(pair):
    return pair.a
@kernel
def scale(memory: Floats) -> None:
    memory[0] *= SCALE
""",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Imports a small package afresh at each call, as a new process would, with a cache of its own."""
    (tmp_path / "toy").mkdir()
    for name, text in PACKAGE.items():
        (tmp_path / "toy" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("BUGSPY_CACHE", str(tmp_path / "cache"))

    def forget():
        kernel_cache.cache_folder.cache_clear()
        kernel_cache._report.cache_clear()
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]

    yield lambda: forget() or importlib.import_module("toy.main")
    forget()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def total_and_hit(main):
    return main.total(1.0), bool(main.total.stats.cache_hits)


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("settings", "2.0", "3.0", (5433, False)),
        ("settings", "30.0", "40.0", (5442, False)),
        ("settings", "400.0", "500.0", (5532, False)),
        ("helpers", "5000.0", "6000.0", (6432, False)),
        ("helpers", "x +", "-x +", (5428, False)),
        ("helpers", "@subroutine", "# a comment\n@subroutine", (5432, True)),
    ],
)
def test_an_upgrade_compiles_what_it_changes(toy, tmp_path, file, old, new, expected):
    assert total_and_hit(toy()) == (5432, False)
    edit(tmp_path / "toy" / f"{file}.py", old, new)
    assert total_and_hit(toy()) == expected


def test_a_named_tuple_whose_fields_change_places(toy, tmp_path):
    assert toy().first(sys.modules["toy.settings"].Pair(a=1.0, b=2.0)) == 1
    edit(tmp_path / "toy" / "settings.py", "a: float\n    b: float", "b: float\n    a: float")
    assert toy().first(sys.modules["toy.settings"].Pair(a=1.0, b=2.0)) == 1


def test_kernels_are_cached_too(toy, tmp_path):
    def run():
        memory, compiled = np.ones(1), toy().scale._compiled
        compiled.ctypes(memory.ctypes.data_as(compiled.ctypes.argtypes[0]))
        return memory[0], compiled.cache_hits

    assert [run(), run()] == [(2, 0), (2, 1)]
    edit(tmp_path / "toy" / "settings.py", "2.0", "3.0")
    assert run() == (3, 0)


@pytest.mark.parametrize(
    "fact",
    [
        "sys.version",
        "numba.config.BOUNDSCHECK",
        *(f"{library}.__version__" for library in ("numba", "llvmlite", "numpy", "scipy")),
    ],
)
def test_another_compiler_has_another_folder(toy, monkeypatch, fact):
    toy()
    before = kernel_cache.cache_folder()
    with monkeypatch.context() as patch:
        patch.setattr(fact, "another")
        assert kernel_cache.cache_folder.__wrapped__() != before


@pytest.mark.parametrize("damage", [lambda _: b"", lambda x: x[: len(x) // 2], lambda x: x[:900] + bytes(99) + x[999:]])
def test_a_damaged_entry_is_replaced(toy, damage):
    toy().total(1.0)
    (entry,) = kernel_cache.cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [total_and_hit(toy()), total_and_hit(toy())] == [(5432, False), (5432, True)]


def test_a_full_disk_is_mentioned_once_and_leaves_nothing(toy, monkeypatch, capsys):
    def fail(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    main = toy()
    monkeypatch.setattr(Path, "write_bytes", fail)
    assert (main.total(1.0), main.total(2)) == (5432, 5434)
    assert capsys.readouterr().err.count("cannot keep its compiled kernels (No space left on device)") == 1
    assert not list(kernel_cache.cache_folder().iterdir())


def test_no_fingerprint_depends_on_the_process():
    """One that did, through an address or the order of a set, would be compiled again at every start."""
    program = """
import importlib, pathlib, bugspy
from bugspy.jit import Kernel
from bugspy.kernel_cache import fingerprint
root = pathlib.Path(bugspy.__file__).parent
for path in sorted(root.rglob("*.py")):
    if b"bugspy.jit" in path.read_bytes():
        module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
        for name, value in vars(module).items():
            if isinstance(value, Kernel) or hasattr(value, "py_func"):
                print(name, fingerprint(getattr(value, "function", value)))
"""
    command = [sys.executable, "-c", program]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert b"run_sweeps" in first and first.splitlines() == second.splitlines()


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="names x86 processors")
def test_processes_that_start_at_once_on_different_processors(toy, tmp_path):
    program = "from toy.main import total; print(total(1.0), total(2), len(total.stats.cache_hits))"

    def run_together(*processors):
        environments = [os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": ""} for name in processors]
        command = [sys.executable, "-B", "-c", program]
        started = [subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE) for env in environments]
        return [process.communicate(timeout=600)[0].split() for process in started]

    assert run_together("x86-64", "x86-64-v2") == [[b"5432.0", b"5434.0", b"0"]] * 2
    assert run_together("x86-64", "x86-64-v2") == [[b"5432.0", b"5434.0", b"2"]] * 2
    assert len(list((tmp_path / "cache").glob("*/*"))) == 4
