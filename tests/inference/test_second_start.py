"""Warm-up's second start, for chains that still disagree after the trials."""

import numpy as np
import pytest

import bugspy

# The sign of the loadings is not identified, and no single node can change it.
FACTOR = """model {
  for (j in 1:10) {
    loading[j] ~ dnorm(0, 1.0E-4)
    score[j] ~ dnorm(loading[j] * scale, 100)
  }
  scale ~ dt(0, 1.0E-4, 30)
  size ~ dnorm(scale * scale, 100)
}"""


def test_equal_modes_keep_their_chains_and_are_each_sampled_well():
    inits = [{"scale": sign * 2, "loading": np.full(10, sign * 3)} for sign in (1, -1)]
    model = bugspy.Model(FACTOR, {"score": np.full(10, 6), "size": 4})
    sampler = bugspy.Sampler(model, inits, chains=2, seed=1, cores=1)
    fit = sampler.sample(2000, ["scale"])
    assert [tuned.plan.name for tuned in sampler.tried].count("Hamiltonian") > 1
    assert not fit.verdict.converged and not sampler.tuned.restarted
    grid = np.linspace(1.8, 2.2, 2001)
    mass = np.exp(-50 * (grid**2 - 4) ** 2) / grid**10
    assert fit["scale"].mean(axis=1) == pytest.approx(np.average(grid, weights=mass) * np.array([1, -1]), abs=0.003)


# Time is in days, so from a start near 0 the curves are flat, and the mode lies at a log rate near -6.
GROWTH = """model {
  for (i in 1:6) {
    for (j in 1:8) {
      y[i, j] ~ dnorm(exp(b[i, 1]) / (1 + (exp(b[i, 2]) - 1) * exp(-exp(b[i, 3]) * day[j])), tau)
    }
    b[i, 1:3] ~ dmnorm(mu[], spread[, ])
  }
  for (k in 1:3) { mu[k] ~ dnorm(0, 1.0E-6) }
  spread[1:3, 1:3] ~ dwish(R[, ], 3)
  tau ~ dgamma(0.001, 0.001)
}"""


@pytest.mark.parametrize("seed", range(3))
def test_chains_that_overshoot_a_narrow_mode_start_again(seed):
    rng, day, truth = np.random.default_rng(0), np.linspace(100, 1800, 8), np.array([5.0, 2.3, -5.8])
    size, ratio, rate = np.exp(rng.normal(truth, 0.1, (6, 3))).T[..., None]
    y = rng.normal(size / (1 + (ratio - 1) * np.exp(-rate * day)), 5)
    model = bugspy.Model(GROWTH, {"y": y, "day": day, "R": 0.1 * np.eye(3)})
    sampler = bugspy.Sampler(model, seed=seed, cores=1)
    fit = sampler.sample(500, ["mu"])
    assert fit["mu"].mean(axis=1) == pytest.approx(np.tile(truth, (4, 1)), abs=0.2)
    assert sum("started again" in note for note in fit.notes) == len(sampler.tuned.restarted)
