"""Faults that gave a wrong posterior, each against its right answer."""

import numpy as np
import pytest
from posteriors import assert_mean, assert_probabilities, sample
from scipy import special, stats

import bugspy


@pytest.mark.parametrize("method", ["slice", "metropolis"])
def test_discrete_proposals_stay_inside_fixed_limits(method):
    model = """model {
      n ~ dpois(3) T(2, 5);  y ~ dnorm(n, 0.1)
      z ~ dbern(0.3);  w ~ dnorm(z, 1)
      k ~ dcat(p[]);  v ~ dnorm(m[k], 1)
    }"""
    data = {"y": 3, "w": 1, "v": 0.5, "p": [0.2, 0.5, 0.3], "m": [0, 2, 1]}
    fit = sample(model, data, dict.fromkeys("nzk", method))
    n, k = np.arange(2, 6), np.arange(1, 4)
    assert_probabilities(fit["n"], n, stats.poisson.pmf(n, 3) * stats.norm.pdf(3, n, 0.1**-0.5))
    assert_probabilities(fit["z"], [0, 1], np.array([0.7, 0.3]) * stats.norm.pdf(1, [0, 1]))
    assert_probabilities(fit["k"], k, data["p"] * stats.norm.pdf(0.5, data["m"]))


@pytest.mark.parametrize("updates", ["single-site", "gibbs", "hamiltonian"])
def test_a_count_censored_at_fractions_stays_whole(updates):
    fit = sample("model { n ~ dpois(3) C(1.5, 4.5);  y ~ dnorm(n, 1) }", {"y": 3}, updates)
    n = np.arange(2, 5)
    assert_probabilities(fit["n"], n, stats.poisson.pmf(n, 3) * stats.norm.pdf(3, n))


@pytest.mark.parametrize("updates", ["gibbs", "hamiltonian", None])
def test_a_cut_passes_on_the_current_value(updates):
    model = "model { a ~ dnorm(0, 1);  y ~ dnorm(a, 1);  c <- cut(a);  b ~ dnorm(c, 1);  w ~ dnorm(b, 1) }"
    fit = sample(model, {"y": 3, "w": 1}, updates)
    assert_mean(fit["a"], 1.5)
    assert_mean(fit["b"], 1.25)
    assert_mean((fit["a"] - 1.5) * (fit["b"] - 1.25), 0.25)
    assert_mean((fit["b"] - 1.25) ** 2, 0.625)


@pytest.mark.parametrize("updates", ["hamiltonian", "single-site"])
def test_a_cut_may_leave_the_nodes_below_it_impossible(updates):
    model = """model {
      a ~ dgamma(2, 1);  k ~ dpois(a);  c <- cut(a)
      u ~ dunif(0, c);  y ~ dt(u, 1.0E-6, 3);  share <- u / c
      e ~ dexp(1);  one ~ dbern(step(e - c));  excess <- e - c
      m ~ dnorm(0, 1) T(2 * c, );  w ~ dnorm(m, 1.0E-9);  above <- m - 2 * c
      j ~ dpois(30);  v ~ dnorm(j, 1.0E-9);  size <- cut(j)
      n ~ dbin(0.9, size);  x ~ dnorm(n, 1.0E-9);  failures <- size - n
    }"""
    fit = sample(model, {"k": 1, "y": 0, "one": 1, "w": 0, "v": 0, "x": 0}, updates, draws=500)
    assert_mean(fit["share"], 0.5)
    assert_mean(fit["excess"], 1)
    assert_mean(stats.norm.logsf(fit["m"]) - stats.norm.logsf(2 * fit["c"]), -1)
    assert_mean(fit["failures"] - 0.1 * fit["size"], 0)
    assert min(fit[name].min() for name in ("excess", "above", "failures")) >= 0


@pytest.mark.parametrize("updates", ["gibbs", "hamiltonian"])
def test_huge_limits_cost_no_digits(updates):
    model = """model {
      a ~ dunif(-1.0E20, 1.0E20);  y[1] ~ dlogis(a, 1)
      b ~ dnorm(0, 1.0E-6) T(-1.0E20, );  y[2] ~ dlogis(b, 1)
      for (i in 1:3) { c[i] ~ dnorm(0, 1.0E-6) T(low[i], high[i]);  y[i + 2] ~ dlogis(c[i], 1) }
    }"""
    data = {"y": [3, 3, 0, 0, 3], "low": [-1e20, 0, -1e20], "high": [0, 1e20, 1e20]}
    fit = sample(model, data, updates, inits={"a": 0})
    assert_mean(np.dstack([fit["a"], fit["b"], fit["c"]]), [3, 3, -2 * np.log(2), 2 * np.log(2), 3])
    assert_mean((fit["a"] - 3) ** 2, np.pi**2 / 3)


@pytest.mark.parametrize("updates", ["hamiltonian", dict.fromkeys("pr", "slice")])
def test_a_spike_survives_truncation_elsewhere(updates):
    model = """model {
      p ~ dbeta(2, 0.02) T(0.5, );  k ~ dbin(p, 3);  log.q <- log(1 - p)
      for (i in 1:2) { r[i] ~ dgamma(0.001, 1) T(low[i], );  n[i] ~ dpois(r[i]) }
      log.r <- log(r[1])
    }"""
    fit = sample(model, {"k": 3, "n": [0, 0], "low": [0, 1]}, updates, thin=3)
    assert_mean(fit["log.q"], special.digamma(0.02) - special.digamma(5.02), slack=0.02)
    assert_mean(fit["log.r"], special.digamma(0.001) - np.log(2))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_node_between_close_walls_does_not_hold_back_the_others(seed):
    text = """model {
      for (i in 1:4) {
        y[i] ~ dnorm(0, 100) T(edge, edge + 1.2)
        u[i] ~ dunif(0, top[z[i]])
        z[i] ~ dcat(w[])
      }
      edge ~ dnorm(0, 1)
      for (j in 1:2) { top[j] ~ dunif(0.4, 3) }
      w[1:2] ~ ddirch(ones[])
      for (j in 1:8) {
        free[j] ~ dnorm(0, 1)
        v[j] ~ dnorm(free[j], 1)
      }
    }"""
    data = {"y": [1.1, 1.3, 1.2, 1.09], "u": [1.2, 0.2, 0.1, 0.9], "ones": [1, 1], "v": [2] * 8}
    fit = bugspy.Sampler(bugspy.Model(text, data), seed=seed, cores=1).sample(2000, ["w", "free"])
    assert (fit.summary()["ess_bulk"] > 1500).all()
    # The components are exchangeable, and `free` is conjugate.
    assert fit["w"][..., 0].mean() == pytest.approx(0.5, abs=0.02)
    assert (fit["free"].mean(), fit["free"].var()) == pytest.approx((1, 0.5), abs=0.02)
