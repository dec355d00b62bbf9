import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bugspy
from bugspy import BugsError
from bugspy.results import Fit, Trace
from bugspy.runs.description import describe_model

RNG = np.random.default_rng(6)
SHAPE = (2, 1000)


def fit_of(text, data, **draws):
    traces = {name: Trace.from_array(name, values) for name, values in draws.items()}
    return Fit(traces, seed=1, **describe_model(bugspy.Model(text, data)))


def is_standard_normal(values):
    return stats.kstest(np.ravel(values), "norm").pvalue > 1e-3


LINE = """model { for (i in 1:N) { y[i] ~ dnorm(mu[i], 4); mu[i] <- a + b * (x[i] - centre) }
centre <- mean(x[]); a ~ dflat(); b ~ dflat(); next ~ dnorm(a, 1) }"""
A, B = RNG.normal(size=(2, *SHAPE, 1))


@pytest.fixture(scope="module")
def line():
    return fit_of(LINE, {"N": 3, "x": [1, 2, 6], "y": [1, 2, 3]}, a=A[..., 0], b=B[..., 0])


def test_other_nodes_come_from_the_stored_draws(line):
    found = line.predict(["mu[2:3]", "next", "centre"])
    np.testing.assert_allclose(found["mu[2:3]"], A + B * [-1, 3])
    assert is_standard_normal(found["next"] - A[..., 0])
    assert (found["centre"] == 3).all()
    assert is_standard_normal(2 * (line.predict()["y"] - A - B * [-2, -1, 3]))
    np.testing.assert_array_equal(line.predict()["y"], line.predict()["y"])
    assert not np.array_equal(line.predict(seed=2)["y"], line.predict()["y"])


@pytest.mark.parametrize("x", [[10, 20], [7, 8, 9], [1, 2, 6, 9, 11]])
def test_new_data_keep_the_fitted_centring(line, x, tmp_path):
    line.save(tmp_path / "line.nc")
    found = bugspy.load(tmp_path / "line.nc").predict(["mu", "y"], {"N": len(x), "x": x})
    np.testing.assert_allclose(found["mu"], A + B * (np.array(x) - 3))
    assert is_standard_normal(2 * (found["y"] - found["mu"]))


def test_mistakes_are_named(line):
    with pytest.raises(BugsError, match="Computing mu needs draws of b, which were not stored"):
        fit_of(LINE, {"N": 1, "x": [1], "y": [1]} | {"N": 2, "x": [1, 2], "y": [1, 2]}, a=A[..., 0]).predict("mu")
    with pytest.raises(BugsError, match="does not use X"):
        line.predict("mu", {"X": [1, 2, 3]})
    with pytest.raises(BugsError, match="no variable Mu"):
        line.predict("Mu")
    with pytest.raises(BugsError, match="does not hold"):
        Fit(line.traces).predict("mu")


GROUPS = """model { for (i in 1:length(site)) { e[i] ~ dnorm(0, 1); mu[i] <- u[site[i]] + e[i]; y[i] ~ dnorm(mu[i], 1) }
for (s in 1:S) { u[s] ~ dnorm(50, 1) } }"""


def test_groups_keep_their_effects_and_new_rows_get_their_own():
    u, e = RNG.normal(size=(*SHAPE, 2)), np.full((*SHAPE, 3), 100.0)
    fit = fit_of(GROUPS, [pd.DataFrame({"site": ["oak", "ash", "oak"], "y": [1, 2, 3]}), {"S": 2}], u=u, e=e)
    found = fit.predict("mu", pd.DataFrame({"site": ["oak", "oak"]}))
    assert is_standard_normal(found["mu"] - u[..., 1:])
    assert found.notes == ("Drawn afresh for each draw of the fit: e.",)
    assert is_standard_normal(fit.predict("mu", redraw="u")["mu[1]"] - 150)
    assert is_standard_normal(fit.predict("u", {"S": 3})["u[3]"] - 50)
    with pytest.raises(BugsError, match="elm"):
        fit.predict("mu", {"site": ["elm"]})


def test_a_forecast_carries_on_from_the_observed_series():
    text = "model { y[1] ~ dnorm(0, 1); for (t in 2:T) { y[t] ~ dnorm(r * y[t - 1], 1) }\n r ~ dunif(0, 1) }"
    r = RNG.random(SHAPE)
    found = fit_of(text, {"T": 3, "y": [1, 5, 40]}, r=r).predict("y", {"T": 5})
    assert is_standard_normal(found["y[3]"] - 5 * r)
    assert is_standard_normal(found["y[4]"] - 40 * r)
    assert is_standard_normal(found["y[5]"] - found["y[4]"] * r)


def test_the_predictive_plot_needs_no_stored_replicates(line, tmp_path):
    line.plot("predictive", path=tmp_path / "check.png")
    assert (tmp_path / "check.png").read_bytes().startswith(b"\x89PNG")


def test_simulated_data_follow_the_fixed_parameters_and_keep_their_gaps():
    x, y = np.linspace(0, 1, 3000), np.r_[np.nan, np.zeros(2999)]
    data = bugspy.simulate(LINE, {"N": 3000, "x": x, "y": y}, {"a": 2, "b": -3}, seed=1)
    assert set(data) == {"N", "x", "y"} and np.isnan(data["y"][0])
    np.testing.assert_allclose(data.truth["mu"], 2 - 3 * (x - 0.5))
    assert is_standard_normal(2 * (data["y"] - data.truth["mu"])[1:])
    fit = bugspy.fit(LINE, data, monitor=["a", "b"], draws=1000, seed=1)
    assert fit["b"].mean() == pytest.approx(-3, abs=4 * fit["b"].std())


def test_the_prior_gives_the_leaves_and_a_series_is_drawn_in_order():
    text = "model { m ~ dnorm(5, 1); y[1] ~ dnorm(m, 1); for (t in 2:2000) { y[t] ~ dnorm(m + 0.9 * y[t - 1], 1) } }"
    for given in (None, {"y": np.zeros(2000)}):
        data = bugspy.simulate(text, given, seed=3)
        assert data.simulated == ("y",)
        assert is_standard_normal(data["y"][1:] - 0.9 * data["y"][:-1] - data.truth["m"])
    np.testing.assert_array_equal(bugspy.simulate(text, seed=3)["y"], bugspy.simulate(text, seed=3)["y"])
    assert set(bugspy.simulate(text, {"m": 1})) == {"m", "y"}


def test_simulated_survival_times_are_censored_as_the_model_says():
    text = "model { for (i in 1:500) { t[i] ~ dexp(r); late[i] ~ dinterval(t[i], 1) }\n r ~ dgamma(1, 1) }"
    for given in (None, {"t": [0.5] * 499 + [None], "late": [0] * 499 + [1]}):
        data = bugspy.simulate(text, given, {"r": 1}, seed=1)
        np.testing.assert_array_equal(data["late"], data.truth["t"] > 1)
        np.testing.assert_array_equal(data["t"], np.where(data["late"], np.nan, data.truth["t"]))
        bugspy.Model(text, data)


@pytest.mark.parametrize(
    ("text", "data", "parameters", "message"),
    [
        ("model { m ~ dflat(); y ~ dnorm(m, 1) }", None, None, "no way to draw m"),
        ("model { m ~ dnorm(0, 1); y ~ dnorm(m, 1) }", None, {"M": 1}, "no variable M"),
        ("model { m ~ dnorm(0, 1); k <- m; y ~ dnorm(k, 1) }", None, {"k": 1}, "k cannot be fixed"),
        ("model { m ~ dnorm(-9, 1); y ~ dbern(m) }", None, None, "draw of y"),
        ("model { m ~ dunif(0, 1); for (i in 1:2) { z[i] ~ dpois(m) } }", {"z": [0, 0]}, None, "trick"),
    ],
)
def test_what_cannot_be_simulated_is_refused(text, data, parameters, message):
    with pytest.raises(BugsError, match=message):
        bugspy.simulate(text, data, parameters, seed=1)
