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
    assert not fit.verdict.converged
    grid = np.linspace(1.8, 2.2, 2001)
    mass = np.exp(-50 * (grid**2 - 4) ** 2) / grid**10
    assert fit["scale"].mean(axis=1) == pytest.approx(np.average(grid, weights=mass) * np.array([1, -1]), abs=0.003)
