"""Saving, loading and ArviZ."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import arviz
import h5py
import numpy as np
import pytest

from bugspy.errors import BugsError
from bugspy.results import Fit, Moments, Trace, load


def plain(value):
    if isinstance(value, Fit | Trace | Moments):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value)}
    return {key: plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def test_round_trip_keeps_every_field(fit, tmp_path):
    fit.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    np.testing.assert_equal(plain(loaded), plain(fit))
    assert repr(loaded) == repr(fit) and loaded.sample_stats["diverging"].dtype == bool


def test_version_1_sample_still_loads():
    fit = load(Path(__file__).parent / "samples" / "version1.nc")
    assert (fit.chains, fit.draws, fit.start, fit.thin, fit.seed) == (2, 5, 1001, 2, 2**100)
    np.testing.assert_allclose(-2 * fit.log_likelihood["y"].values.sum(axis=2), fit["deviance"])
    assert np.isnan(fit["b[2,]"][..., 1]).all() and not fit["d[placebo]"].any()
    assert "café" in fit.model_text and fit.moments["big"].count == 5


def test_plain_arviz_reads_the_file_and_agrees(fit, tmp_path):
    fit.save(tmp_path / "run.nc")
    for data in (arviz.from_netcdf(tmp_path / "run.nc"), fit.to_arviz()):
        np.testing.assert_array_equal(data.posterior["b"].sel(b_dim_0=2, b_dim_1=1), fit["b[2,1]"])
        assert data.posterior["d"].sel(treatment="placebo").max() == 0
        assert data.sample_stats["diverging"].dtype == bool
        np.testing.assert_array_equal(data.observed_data["y"], fit.observed["y"])
        theirs = arviz.summary(data, var_names=["mu", "sigma.y"], round_to="none")
        ours = fit.summary(["mu", "sigma.y"]).rename(columns={"mcse": "mcse_mean"})
        columns = ["mean", "sd", "mcse_mean", "ess_bulk", "r_hat"]
        np.testing.assert_allclose(theirs[columns].astype(float), ours[columns])
        assert arviz.loo(data, reff=1.0).n_data_points == 5


def test_arviz_sees_predicted_counts_as_discrete(tmp_path):
    counts = np.random.default_rng(0).poisson(3, (2, 9, 3)).astype(float)
    predictive = {"y": Trace.from_array("y", counts), "w": Trace.from_array("w", counts + 0.1)}
    observed = {"y": counts[0, 0], "w": counts[0, 0]}
    fit = Fit({"a": Trace.from_array("a", counts)}, observed=observed, predictive=predictive)
    fit.save(tmp_path / "run.nc")
    for data in (arviz.from_netcdf(tmp_path / "run.nc"), fit.to_arviz()):
        for group in (data.observed_data, data.posterior_predictive):
            assert (group["y"].dtype.kind, group["w"].dtype.kind) == ("i", "f")
    loaded = load(tmp_path / "run.nc")
    np.testing.assert_array_equal(loaded.observed["y"], observed["y"], strict=True)
    np.testing.assert_array_equal(loaded.predictive["y"].values, counts, strict=True)


def test_awkward_names_and_shapes(tmp_path):
    rng = np.random.default_rng(0)
    traces = [
        Trace.from_array("draw", rng.normal(size=(2, 6))),
        Trace.from_array("draw_", rng.normal(size=(2, 6))),
        Trace.from_array("Sigma", rng.normal(size=(2, 6, 2, 2))),
        Trace.from_array("w", rng.normal(size=(2, 6, 3))),
        Trace("x", (10**5, 10**4), np.array([5, 10**8]), rng.normal(size=(2, 6, 2))),
        Trace("none", (3,), np.arange(0), np.empty((2, 6, 0))),
    ]
    dims = {"Sigma": ("a/b", "a/b"), "w": ("a/b",)}
    fit = Fit({t.name: t for t in traces}, dims=dims, coords={"a/b": [2001, 2002]}, constants={"e": np.empty(0)})
    fit.save(tmp_path / "run.nc")
    np.testing.assert_equal(plain(load(tmp_path / "run.nc")), plain(fit))
    for data in (arviz.from_netcdf(tmp_path / "run.nc"), fit.to_arviz()):
        assert len(data.posterior.data_vars) == 6
        np.testing.assert_array_equal(data.posterior["x"].sel(x_element="1,6"), fit["x[1,6]"])


def test_draws_on_disk_and_an_empty_run(tmp_path):
    values = np.memmap(tmp_path / "draws", float, "w+", shape=(8, 2, 3))
    values[:] = np.arange(48).reshape(values.shape)
    for draws in (8, 0):
        fit = Fit({"x": Trace("x", (3,), np.array([0, 2]), values[:draws, :, ::2].transpose(1, 0, 2))})
        fit.save(tmp_path / "run.nc")
        np.testing.assert_array_equal(load(tmp_path / "run.nc")["x"], fit["x"], strict=True)


@pytest.mark.parametrize("limit", [500, 9_000, 200_000])
def test_a_full_disk_leaves_the_old_file(fit, tmp_path, limit):
    pytest.importorskip("resource")
    fit.save(tmp_path / "run.nc")
    before = (tmp_path / "run.nc").read_bytes()
    code = """
import resource, sys
from bugspy.errors import BugsError
from bugspy.results import load
fit = load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
try:
    fit.save(sys.argv[1])
except BugsError as error:
    print(error, "xarray" in sys.modules)
"""
    command = [sys.executable, "-B", "-c", code, tmp_path / "run.nc", str(limit)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Cannot write") and done.stdout.endswith("False\n")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_bad_files_are_explained(fit, tmp_path):
    path = tmp_path / "run.nc"
    with pytest.raises(BugsError, match="No such file"):
        load(path)
    with pytest.raises(BugsError, match="no folder"):
        fit.save(tmp_path / "absent" / "run.nc")
    with pytest.raises(BugsError, match="Cannot write"):
        fit.save(tmp_path)
    fit.save(path)
    with h5py.File(path, "a") as file:
        file["bugspy"].attrs["format_version"] = 2
    with pytest.raises(BugsError, match="version 2"):
        load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(BugsError, match="damaged"):
        load(path)
    h5py.File(path, "w").close()
    with pytest.raises(BugsError, match="not saved by bugspy"):
        load(path)
