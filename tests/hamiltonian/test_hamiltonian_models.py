"""Gradient-based updates of whole models: the learnt centring, funnels, and what the planner tells the update."""

import numpy as np
import pytest
from scipy import interpolate, stats
from test_hamiltonian_targets import assert_follows

import bugspy
from bugspy.inference.hamiltonian.update import HamiltonianUpdate

GROUPS = """model {
  for (j in 1:length(y)) {
    x[j] ~ dnorm(mu, tau)
    y[j] ~ dnorm(x[j], p[j])
  }
  mu ~ dnorm(0, 0.01)
  tau ~ dgamma(0.001, 0.001)
}"""
SERIES = """model {
  x[1] ~ dnorm(0, 0.01)
  for (t in 2:length(y)) { x[t] ~ dnorm(x[t - 1], tau) }
  for (t in 1:length(y)) { y[t] ~ dnorm(x[t], 1) }
  tau ~ dgamma(0.001, 0.001)
}"""


def warmed_up(text, data, seed=1):
    sampler = bugspy.Sampler(bugspy.Model(text, data), chains=2, seed=seed, cores=1, updates="hamiltonian")
    sampler.warmup()
    (update,) = (u for u in sampler.tuned.sweep.updates if isinstance(u, HamiltonianUpdate))
    return sampler, update


class LogPrecision:
    """The posterior of log(tau) by quadrature, for normal data whose covariance is `fixed + random / tau`."""

    def __init__(self, y, fixed, random):
        grid = np.linspace(-10, 11, 420)
        density = np.array([stats.multivariate_normal.logpdf(y, cov=fixed + random / np.exp(v)) for v in grid])
        density += 0.001 * (grid - np.exp(grid))
        mass = np.exp(density - density.max())
        self.ppf = interpolate.interp1d((mass.cumsum() - mass / 2) / mass.sum(), grid)


@pytest.mark.parametrize(("spread", "seed"), [(0.0, 1), (1.2, 2), (1.2, 3), (10.0, 4)])
def test_the_funnel_of_a_vague_gamma_prior(spread, seed):
    rng = np.random.default_rng(5)
    p = np.geomspace(0.2, 5, 8)
    y = 3 + spread * rng.normal(size=8) + rng.normal(size=8) / np.sqrt(p)
    sampler, update = warmed_up(GROUPS, {"y": y, "p": p}, seed)
    fit = sampler.sample(20_000, ["tau"])
    assert_follows(np.log(fit["tau"]), LogPrecision(y, np.diag(1 / p) + 100, np.eye(8)), 1500)
    assert not fit.sample_stats["diverging"].any()

    # The children are normal, so the learnt likelihood is the true one.
    (effects,) = update.target.effects
    np.testing.assert_allclose(sampler.chains.get(effects.information)[0], p, rtol=1e-3)
    np.testing.assert_allclose(sampler.chains.get(effects.shift)[0], p * y, rtol=1e-3)


def test_the_scale_of_a_random_walk():
    rng, times = np.random.default_rng(2), np.arange(150)
    y = np.cumsum(0.3 * rng.normal(size=150)) + rng.normal(size=150)
    sampler, _ = warmed_up(SERIES, {"y": y})
    fit = sampler.sample(6000, ["tau"])
    assert_follows(np.log(fit["tau"]), LogPrecision(y, np.eye(150) + 100, np.minimum.outer(times, times)), 600)


@pytest.mark.parametrize(
    ("mean", "smooth"),
    [("ifelse(a < 0.2, a / 0.2, 1)", True), ("ifelse(a < 0.2, a / 0.3, 1)", False), ("step(a)", False)],
)
def test_only_branches_that_meet_are_smooth(mean, smooth):
    _, update = warmed_up(f"model {{ a ~ dnorm(0, 1)\n y ~ dnorm({mean}, 1) }}", {"y": 0.5})
    assert update.target.smooth == smooth


def test_subtracting_a_mean_leaves_the_pattern_sparse():
    text = """model {
      for (j in 1:200) {
        b[j] ~ dnorm(0, 1)
        y[j] ~ dpois(exp(a + b[j] - mean(b[])))
      }
      a ~ dnorm(0, 0.1)
    }"""
    _, update = warmed_up(text, {"y": np.arange(200) % 7})
    assert update.target.sparsity().nnz < 5 * 200


def test_the_metric_stays_exact_for_effects_with_many_weak_children():
    """Each entry that links a group to one child is tiny, but together they are the group's whole ridge."""
    text = """model {
      for (i in 1:length(y)) {
        y[i] ~ dnorm(level + group[g[i]] + noise[i], p[i])
        noise[i] ~ dnorm(0, 9)
      }
      for (j in 1:20) { group[j] ~ dnorm(0, 4) }
      level ~ dnorm(0, 1)
    }"""
    rng = np.random.default_rng(0)
    g, p = np.repeat(np.arange(20), 300), np.tile(np.repeat([100, 2], [50, 250]), 20)
    weights = 1 / (1 / p + 1 / 9)
    y = rng.normal(0, 0.5, 20)[g] + rng.normal(0, weights**-0.5)
    sampler, update = warmed_up(text, {"y": y, "g": g + 1, "p": p})
    assert update.setting.length < 3
    precision = 20 / (1 / 4 + 20 / weights.sum())
    exact = stats.norm(np.average(y, weights=weights) * precision / (precision + 1), (precision + 1) ** -0.5)
    assert_follows(sampler.sample(500, ["level"])["level"], exact, 400)
