import os
import subprocess
import sys

import pytest

# Of all the kernels, this needs only the one that runs sweeps.
PROGRAM = """
import bugspy
from bugspy.kernel_cache import cache_folder
bugspy.Sampler(bugspy.Model("model { a ~ dnorm(0, 1) }"), seed=1).sample(5)
print(cache_folder())
"""
NOTICE = "compiling its kernels"


def start(environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-B", "-c", PROGRAM], env=environment, **pipes)


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out.strip(), err.count(NOTICE)


def test_two_first_runs_at_once_with_no_home_to_write_in(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "home")  # not even root can write under a file
    environment = os.environ | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "BUGSPY_CACHE": nowhere}
    environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path))
    (folder, first), (_, second) = map(finish, [start(environment), start(environment)])
    assert folder.startswith(str(tmp_path)) and max(first, second) == 1
    assert finish(start(environment)) == (folder, 0)


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="temporary folders are private here")
def test_a_temporary_cache_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    from bugspy.compiling import writable_cache

    (tmp_path / "file").touch()
    monkeypatch.setenv("BUGSPY_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    private = writable_cache("kernels").parent
    private.chmod(0o777)
    assert private not in writable_cache("kernels").parents
