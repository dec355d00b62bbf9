"""Spare cores help a chain with its large plates, and change no draw."""

import contextlib
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import bugspy
from bugspy.cli.app import app
from bugspy.codegen import team
from bugspy.inference import chains

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")

MODEL = """model {
    for (i in 1:N) { y[i] ~ dbern(ilogit(a + b * x[i])) }
    a ~ dnorm(0, 1)
    b ~ dnorm(0, 1)
}"""
LARGE = 40_000


def data_of(size):
    rng = np.random.default_rng(0)
    return {"N": size, "x": rng.normal(size=size).tolist(), "y": rng.integers(0, 2, size).tolist()}


@pytest.fixture
def lent(monkeypatch):
    """The sizes of the teams of helpers that were given work, on a machine said to have three cores."""
    sizes = set()

    @contextlib.contextmanager
    def watched(memory, count):
        with team.helpers(memory, count):
            yield
            if team._teams[team._teams[:, team.MEMORY] == memory.ctypes.data, team.POSTED].any():
                sizes.add(count)

    monkeypatch.setattr(chains, "helpers", watched)
    monkeypatch.setattr(chains, "available_cores", lambda: 3)
    return sizes


@pytest.mark.parametrize("updates", ["hamiltonian", "gibbs"])
def test_fit_gives_the_same_draws_on_any_number_of_cores(lent, updates):
    settings = {"chains": 1, "warmup": 40, "draws": 40, "seed": 1, "updates": updates}
    fits = [bugspy.fit(MODEL, data_of(LARGE), cores=cores, **settings) for cores in (1, 2, 3)]
    assert lent == {1, 2}
    assert len({fit["b"].tobytes() for fit in fits}) == 1 and fits[0]["b"].std() > 0


def test_so_does_the_command(lent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.txt").write_text(MODEL)
    (tmp_path / "data.json").write_text(json.dumps(data_of(LARGE)))
    for cores in (1, 3):
        line = f"run model.txt --data data.json --chains 1 --warmup 40 --draws 40 --seed 1 --cores {cores}"
        CliRunner().invoke(app, [*line.split(), "--out", f"{cores}.nc"], catch_exceptions=False)
    assert lent == {2}
    np.testing.assert_array_equal(bugspy.load("1.nc")["b"], bugspy.load("3.nc")["b"])


def test_a_small_model_starts_no_helpers(monkeypatch):
    monkeypatch.setattr(chains, "available_cores", lambda: 64)
    monkeypatch.setattr(chains, "helpers", lambda *_: pytest.fail("helpers would only contend for the GIL"))
    assert bugspy.fit(MODEL, data_of(100), chains=1, draws=20_000, seed=1, cores=64).draws == 20_000


def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "_CPU_QUOTA", quota := tmp_path / "cpu.max")
    every = chains.available_cores()
    for text, expected in [("max 100000\n", every), ("50000 100000\n", 1), ("100000000 100000\n", every)]:
        quota.write_text(text)
        assert chains.available_cores() == expected
