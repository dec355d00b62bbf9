"""A new value through a cut may leave the nodes below it impossible."""

import pytest
from posteriors import assert_mean, sample
from scipy import stats


def test_metropolis_leaves_an_impossible_state():
    model = """model {
      a ~ dgamma(2, 0.1);  k ~ dpois(a / 1000);  c <- cut(a)
      e ~ dexp(5);  one ~ dbern(step(e - c));  excess <- e - c
      j ~ dnegbin(0.02, 3);  v ~ dnorm(j, 1.0E-9);  size <- cut(j)
      n ~ dbin(0.99, size);  x ~ dnorm(n, 1.0E-9);  failures <- size - n
    }"""
    fit = sample(model, {"k": 0, "one": 1, "v": 0, "x": 0}, dict.fromkeys("en", "metropolis"), draws=500)
    assert min(fit["excess"].min(), fit["failures"].min()) >= 0
    assert_mean(fit["excess"], 0.2)
    assert_mean(fit["failures"] - 0.01 * fit["size"], 0)


@pytest.mark.parametrize("method", ["slice", "metropolis"])
def test_a_node_does_not_linger_on_a_limit_that_passed_it(method):
    model = """model { a ~ dgamma(2, 1);  k ~ dpois(a);  c <- cut(a)
      m ~ dnorm(0, 1) T(2 * c, );  w ~ dt(m, 1.0E-9, 3) }"""
    fit = sample(model, {"k": 1, "w": 0}, {"m": method}, seed=2)
    exponential = stats.norm.logsf(2 * fit["c"]) - stats.norm.logsf(fit["m"])
    assert_mean(exponential, 1)
    assert (exponential < 1e-4).sum() < 6  # 0.8 are expected


@pytest.mark.parametrize("updates", [None, {"n": "metropolis"}])
def test_many_nodes_with_one_child_may_be_impossible_at_once(updates):
    model = """model {
      for (i in 1:12) { j[i] ~ dpois(30);  v[i] ~ dnorm(j[i], 1.0E-9);  size[i] <- cut(j[i])
        n[i] ~ dbin(0.9, size[i]);  failures[i] <- size[i] - n[i] }
      x ~ dnorm(sum(n), 1.0E-9)
    }"""
    fit = sample(model, {"v": [0] * 12, "x": 0}, updates, draws=200)
    assert fit["failures"].min() >= 0
    assert_mean((fit["failures"] - 0.1 * fit["size"]).mean(axis=-1), 0)
