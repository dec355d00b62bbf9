import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bugspy
from bugspy.results import Fit, Trace
from bugspy.runs.description import describe_model

RNG = np.random.default_rng(5)
SHAPE = (2, 7)


def fit_of(text, data, **draws):
    """A fit with made-up draws, so that each term can be checked exactly."""
    traces = {name: Trace.from_array(name, values) for name, values in draws.items()}
    return Fit(traces, **describe_model(bugspy.Model(text, data)))


def terms(fit, name="y"):
    return fit.with_log_likelihood().log_likelihood[name].dense()


def test_plain_terms_match_scipy_and_skip_missing_values():
    text = (
        "model { for (i in 1:4) { y[i] ~ dnorm(a + b * x[i], 1 / s^2) }\n a ~ dflat(); b ~ dflat(); s ~ dunif(0, 9) }"
    )
    x, y = np.arange(4.0), np.array([1, np.nan, 0.5, 3])
    a, b, s = RNG.normal(size=(*SHAPE, 1)), RNG.normal(size=(*SHAPE, 1)), RNG.uniform(1, 2, (*SHAPE, 1))
    fit = fit_of(text, {"x": x, "y": y}, a=a[..., 0], b=b[..., 0], s=s[..., 0])
    np.testing.assert_allclose(terms(fit), stats.norm.logpdf(y, a + b * x, s), rtol=1e-10)
    np.testing.assert_allclose(terms(pickle.loads(pickle.dumps(fit))), terms(fit))


def test_a_vector_is_one_observation_and_truncation_counts():
    text = """model { for (i in 1:2) { y[i, 1:2] ~ dmnorm(m[], P[,]); w[i] ~ dnorm(m[1], 1) T(0,) }
    for (k in 1:2) { m[k] ~ dnorm(0, 1) } }"""
    y, precision, m = np.array([[0, 1], [2, -1.0]]), np.array([[2, 0.5], [0.5, 1]]), RNG.normal(size=(*SHAPE, 2))
    fit = fit_of(text, {"y": y, "P": precision, "w": [1, 2]}, m=m)
    expected = stats.multivariate_normal.logpdf(y - m[:, :, None], cov=np.linalg.inv(precision))
    np.testing.assert_allclose(terms(fit)[..., 0], expected, rtol=1e-10)
    expected = stats.truncnorm.logpdf([1, 2], -m[..., :1], np.inf, loc=m[..., :1])
    np.testing.assert_allclose(terms(fit, "w"), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("body", "data"),
    [
        ("y[i] ~ dexp(r) C(c[i],)", {"c": [0, 2, 3]}),
        ("y[i] ~ dexp(r); late[i] ~ dinterval(y[i], c[i])", {"c": [5, 2, 3], "late": [0, 1, 1]}),
    ],
)
def test_a_censored_value_counts_by_its_interval(body, data):
    r = RNG.uniform(0.5, 2, SHAPE)
    fit = fit_of(f"model {{ for (i in 1:3) {{ {body} }}\n r ~ dgamma(1, 1) }}", {"y": [1.5, None, None], **data}, r=r)
    np.testing.assert_allclose(terms(fit), np.stack([np.log(r) - 1.5 * r, -2 * r, -3 * r], -1), rtol=1e-10)
    assert "probability of its interval" in fit.with_log_likelihood().likelihood_note


def test_mixture_labels_are_summed_out_even_if_far_apart():
    text = """model { for (i in 1:5) { z[i] ~ dcat(p[]); y[i] ~ dnorm(mu[z[i]], 4) }
    for (k in 1:3) { mu[k] ~ dnorm(0, 1) }\n p ~ ddirch(a) }"""
    y, p = RNG.normal(size=5), RNG.dirichlet(np.ones(3), SHAPE)
    mu = RNG.normal(size=(*SHAPE, 3)) * [1, 30, 1e9]
    fit = fit_of(text, {"y": y, "a": [1, 1, 1]}, mu=mu, p=p, z=np.ones((*SHAPE, 5)))
    expected = logsumexp(stats.norm.logpdf(y[:, None], mu[:, :, None], 0.5), b=p[:, :, None], axis=-1)
    np.testing.assert_allclose(terms(fit), expected, atol=1e-6)
    assert "z is summed out." in fit.with_log_likelihood().likelihood_note


def test_zero_inflation_is_summed_out_where_the_indicator_is_missing():
    text = (
        """model { for (i in 1:4) { z[i] ~ dbern(q); y[i] ~ dpois(z[i] * m) }\n q ~ dbeta(1, 1); m ~ dgamma(1, 1) }"""
    )
    y, q, m = np.array([0, 3, 0, 1]), RNG.random((*SHAPE, 1)), RNG.uniform(1, 3, (*SHAPE, 1))
    fit = fit_of(text, {"y": y}, q=q[..., 0], m=m[..., 0])
    np.testing.assert_allclose(terms(fit), np.log(q * stats.poisson.pmf(y, m) + (1 - q) * (y == 0)), rtol=1e-9)


HIDDEN_CHAIN = """model { for (i in 1:2) {
  z[i, 1] ~ dcat(start[])
  for (t in 2:3) { z[i, t] ~ dcat(move[z[i, t - 1], ]) }
  w[i] ~ dbern(q)
  for (t in 1:3) { y[i, t] ~ dpois((z[i, t] - 1) * (1 + w[i]) * m) }
}
q ~ dbeta(1, 1); m ~ dgamma(1, 1) }"""


def test_a_hidden_chain_is_summed_out_given_the_other_observations():
    start, move = np.array([0.2, 0.5, 0.3]), np.array([[1, 0, 0], [0.3, 0.3, 0.4], [0.1, 0.6, 0.3]])
    y, q, m = np.array([[2, 0, 3], [1, 0, 0]]), RNG.random(SHAPE), RNG.uniform(0.5, 2, SHAPE)
    fit = fit_of(HIDDEN_CHAIN, {"y": y, "start": start, "move": move}, q=q, m=m)
    whole, without = 0, 0
    for a, b, c, w in np.ndindex(3, 3, 3, 2):
        prior = (start[a] * move[a, b] * move[b, c] * (q if w else 1 - q))[..., None, None]
        each = stats.poisson.pmf(y, np.array([a, b, c]) * (1 + w) * m[..., None, None])
        whole += prior * each.prod(-1, keepdims=True)
        without += prior * np.stack([np.delete(each, t, -1).prod(-1) for t in range(3)], -1)
    np.testing.assert_allclose(terms(fit), np.log(whole / without), rtol=1e-9, atol=1e-12)
    assert "z and w are summed out, given the other" in fit.with_log_likelihood().likelihood_note


def test_labels_of_random_effects_and_global_switches_are_not_summed():
    text = """model { for (i in 1:4) { z[i] ~ dbern(0.5); b[i] ~ dnorm(z[i], 1); y[i] ~ dnorm(g * b[i], 1) }
    g ~ dbern(0.5) }"""
    b, g = RNG.normal(size=(*SHAPE, 4)), RNG.integers(2, size=SHAPE)
    fit = fit_of(text, {"y": np.ones(4)}, b=b, g=g)
    np.testing.assert_allclose(terms(fit), stats.norm.logpdf(1, g[..., None] * b))
    assert fit.with_log_likelihood().likelihood_note.endswith("observations. The terms are conditional on b.")


N_MIXTURE = """model { for (i in 1:3) { N[i] ~ dpois(lambda); for (j in 1:2) { y[i, j] ~ dbin(p, N[i]) } }
lambda ~ dgamma(1, 0.01); p ~ dbeta(1, 1) }"""


@pytest.mark.parametrize(("limit", "most"), [("", 600), ("C(, 60)", 60), ("T(, 60)", 60)])
def test_a_count_is_summed_out_given_the_other_visits(limit, most):
    y, p, mean = np.array([[0, 2], [40, 31], [7, np.nan]]), RNG.uniform(0.1, 0.6, SHAPE), RNG.uniform(5, 90, SHAPE)
    fit = fit_of(N_MIXTURE.replace("(lambda)", f"(lambda) {limit}"), {"y": y}, p=p, **{"lambda": mean})
    n = np.arange(most + 1)
    each = np.nan_to_num(stats.binom.logpmf(y[..., None], n, p[..., None, None, None]), neginf=-np.inf)
    prior = stats.poisson.logpmf(n, mean[..., None, None, None])
    expected = logsumexp(prior + each.sum(-2, keepdims=True), axis=-1) - logsumexp(prior + each[..., ::-1, :], axis=-1)
    np.testing.assert_allclose(terms(fit), expected + 0 * y, rtol=1e-9)
    assert list(fit.with_log_likelihood().log_likelihood) == ["y"]
    if not limit:
        np.testing.assert_allclose(terms(fit)[:, :, 2, 0], stats.poisson.logpmf(7, mean * p), rtol=1e-9)


def test_a_count_too_large_to_sum_is_conditioned_on():
    y, n = np.full((3, 2), 50_000), np.full((*SHAPE, 3), 100_000)
    fit = fit_of(N_MIXTURE, {"y": y}, p=np.full(SHAPE, 0.5), N=n, **{"lambda": np.full(SHAPE, 1e5)})
    np.testing.assert_allclose(terms(fit), stats.binom.logpmf(50_000, 100_000, 0.5), rtol=1e-7)
    assert "summed" not in fit.with_log_likelihood().likelihood_note


def test_stored_formulas_stand_in_for_absent_parents_and_the_rest_are_named():
    text = "model { for (i in 1:3) { y[i] ~ dbin(p[i], n); logit(p[i]) <- b[i]; b[i] ~ dnorm(0, 1) } }"
    data, b = {"y": [0, 1, 2], "n": 2}, RNG.normal(size=(*SHAPE, 3))
    np.testing.assert_allclose(terms(fit_of(text, data, p=expit(b))), stats.binom.logpmf([0, 1, 2], 2, expit(b)))
    fit = fit_of(text, data, b=b)
    fit.traces["b"] = fit.traces["b"].take(np.array([0]))
    with pytest.raises(bugspy.BugsError, match=r"needs draws of b\[2:3\], which were not stored"):
        fit.waic()
    assert "log_likelihood" not in fit.to_arviz()


NORMAL = "model { for (i in 1:N) { y[i] ~ dnorm(mu, 1) }\n mu ~ dnorm(0, 1); twice <- 2 * mu; other ~ dnorm(0, 1) }"
Y = np.random.default_rng(1).normal(1, 1, 20)


def test_a_plain_fit_gives_arviz_the_exact_leave_one_out_value(tmp_path):
    import arviz as az

    fit = bugspy.fit(NORMAL, {"y": Y, "N": 20}, draws=1000, seed=1)
    assert not fit.log_likelihood
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / 20, np.sqrt(1 + 1 / 20)).sum()
    result = az.loo(fit.to_arviz())
    assert (result.elpd_loo if hasattr(result, "elpd_loo") else result.elpd) == pytest.approx(exact, abs=0.1)
    fit.save(tmp_path / "a.nc")
    assert bugspy.load(tmp_path / "a.nc").loo().elpd == pytest.approx(exact, abs=0.1)
    np.testing.assert_allclose(-2 * terms(fit).sum(-1), fit["deviance"])


def test_asking_for_the_extras_monitors_their_parents_and_saves_them(tmp_path):
    options = {"monitor": "other", "draws": 1000, "seed": 1}
    fit = bugspy.fit(NORMAL, {"y": Y, "N": 20}, log_likelihood=True, predictive=True, **options)
    assert list(fit) == ["other", "mu", "deviance"]
    fit.save(tmp_path / "a.nc")
    loaded = bugspy.load(tmp_path / "a.nc")
    np.testing.assert_allclose(loaded.log_likelihood["y"].values, stats.norm.logpdf(Y, fit["mu"][..., None]))
    assert "20 observations" in loaded.summary_text()
    assert stats.kstest((loaded.predictive["y"].values - fit["mu"][..., None]).ravel(), "norm").pvalue > 1e-3
    assert "log_likelihood" not in bugspy.fit(NORMAL, {"y": Y, "N": 20}, log_likelihood=False, seed=1).to_arviz()


def test_compare_falls_back_on_dic_and_says_why():
    fits = {name: bugspy.fit(NORMAL, {"y": Y, "N": 20}, monitor=name, draws=1000, seed=1) for name in ("mu", "other")}
    with pytest.warns(bugspy.BugsWarning, match="other: The pointwise log-likelihood needs draws of mu"):
        assert "elpd_loo" not in bugspy.compare(fits)


def test_a_refit_holds_its_own_data():
    (fit,) = bugspy.refit(bugspy.Model(NORMAL, {"y": Y, "N": 20}, inputs="y"), [{"y": Y + 3}], draws=1000, seed=1)
    np.testing.assert_allclose(terms(fit), stats.norm.logpdf(Y + 3, fit["mu"][..., None]))


def test_a_resumed_run_keeps_its_extras(tmp_path):
    options = {"log_likelihood": True, "coords": {"i": range(2001, 2021)}, "monitor": "other", "seed": 1}
    fit = bugspy.fit(NORMAL, {"y": Y, "N": 20}, checkpoint=tmp_path / "run", **options)
    resumed = bugspy.resume(tmp_path / "run")
    np.testing.assert_array_equal(resumed.log_likelihood["y"].values, fit.log_likelihood["y"].values)
    assert resumed.coords["i"][0] == 2001
