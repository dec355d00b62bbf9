"""Point estimates against closed forms and scipy."""

from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from scipy import special, stats

import bugspy
from bugspy import BugsError, BugsWarning, optimize
from bugspy.inference.estimation.climb import m_step
from bugspy.inference.estimation.density import formulate
from bugspy.inference.estimation.objective import Objective

pytestmark = pytest.mark.filterwarnings("error::bugspy.errors.BugsWarning")
SMOKING = Path(__file__).parents[2] / "models" / "smoking"
RNG = np.random.default_rng
MIXTURE = """model { for (i in 1:length(y)) { z[i] ~ dcat(w[])\n y[i] ~ dnorm(mu[z[i]], tau) }
  for (k in 1:3) { mu[k] ~ dnorm(0, 1.0E-6) }\n w[1:3] ~ ddirch(c(1, 1, 1))\n tau ~ dgamma(0.01, 0.01) }"""
MIXED = {"y": RNG(1).normal(np.repeat([100, 104, 111], [60, 90, 50]), 1.2)}
INFLATED = """model { for (i in 1:length(y)) { z[i] ~ dbern(psi)\n y[i] ~ dpois(z[i] * exp(a + b * x[i])) }
  psi ~ dunif(0, 1)\n a ~ dnorm(0, 0.01)\n b ~ dnorm(0, 0.01) }"""
X = RNG(2).normal(size=200)
COUNTS = {"x": X, "y": RNG(3).poisson(np.exp(0.5 + 0.7 * X)) * (RNG(4).random(200) < 0.6)}
OCCUPANCY = """model { for (i in 1:80) { z[i, 1] ~ dbern(psi)
    for (t in 2:4) { z[i, t] ~ dbern(z[i, t - 1] * phi + (1 - z[i, t - 1]) * gamma) }
    for (t in 1:4) { y[i, t] ~ dbin(z[i, t] * p, 3) } }
  psi ~ dunif(0, 1)\n phi ~ dbeta(2, 2)\n gamma ~ dunif(0, 1)\n p ~ dunif(0, 1) }"""
SEEN = {"y": RNG(5).binomial(3, 0.4 * (RNG(6).random((80, 1)) + 0.5 * RNG(7).random((80, 4)) < 0.7))}


def reference(log_density, start):
    """The maximum by scipy, its height, and standard errors from second differences."""
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 20_000, "maxiter": 20_000}
    with np.errstate(all="ignore"):
        found = scipy.optimize.minimize(lambda x: -log_density(x), start, method="Nelder-Mead", options=options)
    steps = 1e-4 * np.eye(len(start))
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    second = [[sum(s * t * log_density(found.x + s * a + t * b) for s, t in corners) for a in steps] for b in steps]
    return found.x, -found.fun, np.linalg.inv(-np.array(second) / 4e-8).diagonal() ** 0.5


def assert_matches(result, names, log_density, start):
    estimates, height, errors = reference(log_density, start)
    assert result.objective == pytest.approx(height, abs=1e-6)
    assert [result[name] for name in names] == pytest.approx(estimates, rel=1e-5, abs=1e-6)
    assert [result.se[name] for name in names] == pytest.approx(errors, rel=2e-3)


def test_the_mode_has_no_jacobian_and_the_likelihood_no_prior():
    text = (
        "model { p ~ dbeta(3, 5)\n y ~ dbin(p, 20)\n rate ~ dgamma(4, 2)\n n ~ dpois(3 * rate)\n odds <- p / (1 - p) }"
    )
    mode, likelihood = (optimize(text, {"y": 7, "n": 5}, method=method) for method in ("mode", "likelihood"))
    assert (mode["p"], mode["rate"]) == pytest.approx((9 / 26, 8 / 5))
    assert (likelihood["p"], likelihood["rate"], likelihood["odds"]) == pytest.approx((0.35, 5 / 3, 7 / 13))
    for result in (mode, likelihood):
        expected = stats.binom.logpmf(7, 20, result["p"]) + stats.poisson.logpmf(5, 3 * result["rate"])
        assert result.log_likelihood == pytest.approx(expected)
        assert result.aic == pytest.approx(4 - 2 * expected)
    prior = stats.beta.logpdf(9 / 26, 3, 5) + stats.gamma.logpdf(1.6, 4, scale=0.5)
    assert mode.objective == pytest.approx(mode.log_likelihood + prior)
    assert likelihood.se["p"] == pytest.approx(np.sqrt(0.35 * 0.65 / 20))
    assert likelihood.se["odds"] == pytest.approx(likelihood.se["p"] / 0.65**2)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_regression_on_an_uncentred_year_is_least_squares(scale):
    year = np.arange(2000.0, 2012)
    y = scale * (3 + 0.4 * (year - 2000) + RNG(0).normal(size=12))
    text = """model { for (i in 1:12) { y[i] ~ dnorm(b[1] + b[2] * year[i], tau) }
      for (k in 1:2) { b[k] ~ dnorm(0, 0.001) }\n tau ~ dgamma(0.001, 0.001)\n sigma <- 1 / sqrt(tau) }"""
    result, line = optimize(text, {"y": y, "year": year}, method="ml"), stats.linregress(year, y)
    assert result["b"] == pytest.approx([line.intercept, line.slope], rel=1e-5)
    assert result.se["b"] == pytest.approx(np.sqrt(10 / 12) * np.array([line.intercept_stderr, line.stderr]), rel=1e-3)
    assert result.se["sigma"] == pytest.approx(result["sigma"] / np.sqrt(24), rel=1e-3)
    assert result.bic == pytest.approx(3 * np.log(12) - 2 * result.log_likelihood)


def test_the_fully_observed_chain_gives_the_empirical_proportions():
    x, z, y = bugspy.read_data(SMOKING / "simulated-cases.csv").values()
    for model, data in (("chain", "cases"), ("chain-counts", "counts")):
        result = optimize(SMOKING / f"{model}.bug", SMOKING / f"simulated-{data}.csv", method="likelihood")
        tar, cancer = [z[x == k].mean() for k in (0, 1)], [y[z == k].mean() for k in (0, 1)]
        assert [result["p.X"], *result["p.Z"], *result["p.Y"]] == pytest.approx([x.mean(), *tar, *cancer], abs=1e-8)
        risk = [cancer[0] + t * (cancer[1] - cancer[0]) for t in tar]
        assert result["log.relative.risk"] == pytest.approx(np.log(risk[1] / risk[0]))
        assert (result.parameters, result.cases) == (5, 1000)


@pytest.mark.parametrize(("model", "data"), [("confounder", "cases"), ("confounder-counts", "counts")])
def test_restarts_agree_on_the_front_door_effect(model, data):
    n = bugspy.read_data(SMOKING / "simulated-counts.csv")["count"].reshape(2, 2, 2)
    with pytest.warns(BugsWarning, match="NOT IDENTIFIED.*p.U.*2 directions"):
        result = optimize(SMOKING / f"{model}.bug", SMOKING / f"simulated-{data}.csv", method="likelihood")
    smoking, tar = n.sum(axis=(1, 2)) / 1000, n.sum(axis=2) / n.sum(axis=(1, 2))[:, None]
    intervened, seen = tar @ (smoking @ (n[..., 1] / n.sum(axis=2))), n[..., 1].sum(axis=1) / n.sum(axis=(1, 2))
    saturated = (n * np.log(n / 1000)).sum() + (data == "counts") * (
        special.gammaln(1001) - special.gammaln(n + 1).sum()
    )
    for restart in result.restarts:
        assert restart.path[-1] == pytest.approx(saturated, abs=1e-7)
        assert restart.values["log.causal.risk"] == pytest.approx(np.log(intervened[1] / intervened[0]), abs=1e-5)
    assert result["log.relative.risk"] == pytest.approx(np.log(seen[1] / seen[0]))
    assert result.parameters == 9 and len(result.optima) == 1
    assert "p.U" in result.unidentified and np.isnan(result.se["p.U"]) and result.se["log.causal.risk"] > 0


@pytest.mark.parametrize(
    ("text", "data", "open_steps"), [(MIXTURE, MIXED, 0), (INFLATED, COUNTS, 2), (OCCUPANCY, SEEN, None)]
)
@pytest.mark.parametrize("priors", [True, False])
def test_no_em_step_lowers_the_objective(text, data, open_steps, priors):
    objective = Objective(formulate(bugspy.Model(text, data).graph, priors=priors))
    assert open_steps in (None, objective.is_open.sum())
    for seed in range(3):
        position, path = RNG(seed).normal(size=objective.size), []
        for _ in range(25):
            path.append(objective.e_step(position))
            position = m_step(objective, position)
        assert np.diff(path).min() > -1e-9 and path[-1] > path[0]


def test_a_mixture_with_a_simplex():
    def log_likelihood(x):
        return np.log(stats.norm.pdf(MIXED["y"][:, None], x[:3], x[5] ** -0.5) @ [*x[3:5], 1 - sum(x[3:5])]).sum()

    result = optimize(MIXTURE, MIXED, method="likelihood")
    order = np.argsort(result["mu"]) + 1
    names = [*(f"mu[{k}]" for k in order), *(f"w[{k}]" for k in order[:2]), "tau"]
    assert_matches(result, names, log_likelihood, [100, 104, 111, 0.3, 0.45, 0.7])
    assert result.parameters == 6 and result.em_steps > 0 and "swap" in str(result)
    assert all((np.diff(restart.path) >= 0).all() for restart in result.restarts)
    shares = result["w"] * stats.norm.pdf(MIXED["y"][70], result["mu"], result["tau"] ** -0.5)
    assert list(result.query("z")["z[71]"].values()) == pytest.approx(shares / shares.sum())
    with pytest.raises(BugsError, match="hidden"):
        result["z"]


def test_zero_inflation_needs_a_numerical_m_step():
    def log_density(x):
        counts = x[0] * stats.poisson.pmf(COUNTS["y"], np.exp(x[1] + x[2] * X)) + (1 - x[0]) * (COUNTS["y"] == 0)
        return np.log(counts).sum() + stats.norm.logpdf(x[1:], 0, 10).sum()

    assert_matches(optimize(INFLATED, COUNTS, restarts=3), ["psi", "a", "b"], log_density, [0.6, 0.5, 0.7])


def test_a_hidden_markov_model():
    def log_density(x):
        forward, moves = np.array([1 - x[0], x[0]]), np.array([[1 - x[2], x[2]], [1 - x[1], x[1]]])
        for t in range(4):
            forward = (forward @ moves if t else forward) * stats.binom.pmf(SEEN["y"][:, t, None], 3, [0, x[3]])
        return np.log(forward.sum(axis=1)).sum() + stats.beta.logpdf(x[1], 2, 2)

    assert_matches(
        optimize(OCCUPANCY, SEEN, restarts=3), ["psi", "phi", "gamma", "p"], log_density, [0.5, 0.7, 0.2, 0.4]
    )


def test_unbounded_counts():
    y = RNG(1).binomial(RNG(0).poisson(5, (40, 1)), 0.5, (40, 3))
    text = """model { for (i in 1:40) { n[i] ~ dpois(rate)\n for (j in 1:3) { y[i, j] ~ dbin(p, n[i]) } }
      rate ~ dgamma(1, 0.1)\n p ~ dunif(0, 1) }"""

    def log_likelihood(x):
        n = np.arange(80)
        return np.log(stats.binom.pmf(y[..., None], n, x[1]).prod(axis=1) @ stats.poisson.pmf(n, x[0])).sum()

    assert_matches(optimize(text, {"y": y}, method="ml", restarts=3), ["rate", "p"], log_likelihood, [5, 0.5])


def test_boundaries():
    text = """model { for (k in 1:3) { p[k] ~ dunif(0, 1)\n y[k] ~ dbin(p[k], 10) }
      w[1:4] ~ ddirch(c(1, 1, 1, 1))\n n[1:4] ~ dmulti(w[], 20)
      m ~ dunif(2, 5)\n x ~ dt(m, 1, 4)\n rate ~ dexp(1)\n zero ~ dpois(rate) }"""
    result = optimize(text, {"y": [0, 4, 10], "n": [5, 0, 12, 3], "x": 1, "zero": 0})
    assert result["p"][[0, 2]].tolist() == [0, 1] and (result["w[2]"], result["m"], result["rate"]) == (0, 2, 0)
    assert result["w"] == pytest.approx([0.25, 0, 0.6, 0.15])
    assert set(result.remarks) == {"p[1]", "p[3]", "w[2]", "m", "rate"}
    assert (result.se["p[2]"], result.se["w[3]"]) == pytest.approx(np.sqrt([0.024, 0.012]), rel=1e-4)


def test_a_precision_matrix_and_censoring():
    y = RNG(0).multivariate_normal([1, 5], [[1, 0.6], [0.6, 2]], 50)
    text = """model { for (i in 1:50) { y[i, 1:2] ~ dmnorm(mu[], K[, ]) }
      mu[1:2] ~ dmnorm(c(0, 0), R[, ])\n K[1:2, 1:2] ~ dwish(R[, ], 3)\n S[1:2, 1:2] <- inverse(K[, ])
      for (i in 1:4) { t[i] ~ dexp(rate) C(c[i], ) }\n rate ~ dgamma(2, 2) }"""
    data = {"y": y, "R": np.eye(2), "t": [1, 2.5, None, None], "c": [0, 0, 3, 1.5]}
    result = optimize(text, data, method="likelihood", restarts=2)
    assert result["S"] == pytest.approx(np.cov(y.T, bias=True))
    assert result.se["mu"] == pytest.approx(y.std(axis=0) / np.sqrt(50), rel=1e-4)
    assert result["rate"] == pytest.approx(2 / 8) and result.parameters == 6


def test_walls_and_kinks():
    text = "model { for (i in 1:5) { y[i] ~ %s }\n a ~ dunif(0, 100) }"
    for law, expected in (("dunif(0, a)", 9), ("ddexp(a, 1)", 4)):
        result = optimize(text % law, {"y": [1, 2, 4, 7, 9]}, restarts=2)
        assert result["a"] == pytest.approx(expected, abs=1e-5)
        assert np.isnan(result.se["a"]) and "kink" in str(result)


@pytest.mark.parametrize("mean", ["a + b", "a * b"])
def test_a_ridge_is_reported(mean):
    text = f"model {{ for (i in 1:3) {{ y[i] ~ dnorm(m, 1) }}\n m <- {mean}\n a ~ dnorm(0, 1)\n b ~ dnorm(0, 1) }}"
    with pytest.warns(BugsWarning, match="NOT IDENTIFIED.*a and b"):
        result = optimize(text, {"y": [1, 2, 6]}, method="likelihood")
    assert (result["m"], result.se["m"]) == pytest.approx((3, 3**-0.5), rel=1e-4)


def test_separation_is_reported():
    text = "model { for (i in 1:6) { y[i] ~ dbern(ilogit(a + b * x[i])) }\n a ~ dnorm(0, 1)\n b ~ dnorm(0, 1) }"
    with pytest.warns(BugsWarning, match="NO FINITE ESTIMATE.*b"):
        result = optimize(text, {"y": [0, 1, 0, 1, 1, 1], "x": [0, 0, 0, 1, 1, 1]}, method="likelihood")
    assert result["a"] == pytest.approx(np.log(0.5), abs=1e-5) and np.isnan(result.se["b"])


HIERARCHY = """model { for (j in 1:8) { y[j] ~ dnorm(b[j], 1)\n b[j] ~ dnorm(mu, 1 / sigma^2) }
  mu ~ dnorm(0, 0.001)\n sigma ~ %s }"""


@pytest.mark.parametrize("spread", [0.3, 10])
def test_a_hierarchical_mode_is_unbounded(spread):
    data = {"y": spread * RNG(0).normal(size=8)}
    with pytest.warns(BugsWarning, match="UNBOUNDED.*sigma"):
        result = optimize(HIERARCHY % "dunif(0, 100)", data)
    assert result.unbounded == ("sigma",) and result.converged == (spread == 10)
    assert optimize(HIERARCHY % "dlnorm(0, 4)", data).unbounded == ()


def test_a_density_with_a_pole_is_unbounded():
    for text, data in (
        ("p ~ dbeta(0.5, 0.5)\n y ~ dbin(p, 5)", 0),
        ("s ~ dunif(0, 9)\n m ~ dflat()\n y ~ dnorm(m, s^-2)", 3),
    ):
        with pytest.warns(BugsWarning, match="UNBOUNDED"):
            optimize(f"model {{ {text} }}", {"y": data})


def test_distinct_optima_and_initial_values():
    text, data = "model { m ~ dunif(-10, 10)\n for (i in 1:3) { y[i] ~ dt(m, 4, 1) } }", {"y": [-4, 4, 4.2]}
    assert optimize(text, data, {"m": -4}, restarts=1)["m"] < -3
    result = optimize(text, data, [{"m": -4}, {"m": 3}], restarts=2)
    assert [round(optimum.values["m"]) for optimum in result.optima] == [4, -4]
    assert result["m"] == result.optima[0].values["m"]
    assert (
        optimize(MIXTURE, MIXED, seed=3, restarts=2).path.tolist()
        == optimize(MIXTURE, MIXED, seed=3, restarts=2).path.tolist()
    )


@pytest.mark.parametrize(
    ("text", "data", "options", "message"),
    [
        (HIERARCHY % "dunif(0, 9)", {"y": np.arange(8)}, {"method": "ml"}, r"random effects: b\[1:8\]"),
        (
            "model { for (i in 1:2) { x[i] ~ dnorm(0, 1)\n y[i] ~ dnorm(b * x[i], 1) }\n b ~ dnorm(0, 1) }",
            {"x": [1, None], "y": [1, 2]},
            {"method": "ml"},
            r"missing values: x\[2\]",
        ),
        ("model { z ~ dbern(0.5)\n y ~ dbern(0.2 + z / 2) }", {"y": 1}, {}, "nothing to estimate"),
        ("model { p ~ dunif(0, 1)\n y ~ dbern(cut(p)) }", {"y": 1}, {}, "cut"),
        (MIXTURE, MIXED, {"method": "best"}, "method must be"),
        (MIXTURE, MIXED, {"restarts": 0}, "restarts must be"),
    ],
)
def test_messages(text, data, options, message):
    with pytest.raises(BugsError, match=message):
        optimize(text, data, **options)


GROUPS = """model { for (j in 1:3) { e[j] ~ %s }\n a ~ dnorm(0, 1)\n s ~ dunif(0, 9)
  for (i in 1:6) { y[i] ~ dnorm(mu[i], 1)\n %s } }"""
GROUPED = {"y": [1, 2, 4, 3, 5, 9], "g": [1, 1, 2, 2, 3, 3], "x": [0, 1, 0, 1, 0, 1]}


def groups(prior, formula):
    return GROUPS % (prior, formula), {name: v for name, v in GROUPED.items() if name == "y" or f"{name}[" in formula}


@pytest.mark.parametrize(
    ("prior", "formula"),
    [
        ("dnorm(0, 1)", "mu[i] <- a + s * e[g[i]]"),
        ("dt(0, 1, 4)", "log(mu[i]) <- a - x[i] * e[g[i]] / sqrt(s)"),
        ("dnorm(0, 1)", "u[i] <- e[g[i]] - mean(e[])\n w[i] <- exp(a + s * x[i])\n mu[i] <- u[i] * w[i]"),
        ("dlogis(0, 1)", "for (k in 1:3) { L[i, k] <- exp(-s * abs(i - k)) }\n mu[i] <- a + inprod(L[i, ], e[])"),
    ],
)
def test_non_centred_random_effects_are_refused(prior, formula):
    with pytest.raises(BugsError, match=r"random effects: e\[1:3\]"):
        optimize(*groups(prior, formula), method="ml")


@pytest.mark.parametrize(
    ("prior", "formula", "expected"),
    [
        ("dnorm(0, 1)", "mu[i] <- e[g[i]] + s * x[i]\n unused[i] <- s * e[g[i]]", [5 / 6, 17 / 6, 19 / 3]),
        ("dnorm(0, 1)", "mu[i] <- e[1] + e[2] * g[i] + e[3] * x[i]", [-13 / 6, 2.75, 4 / 3]),
        ("dnorm(0, 0.001)", "mu[i] <- e[g[i]] * pow(s, x[i])", None),
    ],
)
def test_fixed_effects_are_estimated(prior, formula, expected):
    if expected is None:  # the best approximation of rank one
        left, sizes, right = np.linalg.svd(np.reshape(GROUPED["y"], (3, 2)))
        expected = left[:, 0] * sizes[0] * right[0, 0]
    assert optimize(*groups(prior, formula), method="ml")["e"] == pytest.approx(expected, rel=1e-5)


def test_a_scaled_spatial_field_is_refused():
    text = """model { u[1:3] ~ car.normal(adj[], w[], num[], 1)\n a ~ dflat()\n s ~ dunif(0, 9)
      for (i in 1:3) { y[i] ~ dnorm(a + s * u[i], 1) } }"""
    with pytest.raises(BugsError, match=r"random effects: u\[1:3\]"):
        optimize(text, {"y": [1, 2, 4], "adj": [2, 1, 3, 2], "w": [1] * 4, "num": [1, 2, 1]}, method="ml")


def test_abundance_with_no_finite_estimate():
    """Counts at a site that are negatively correlated are likeliest as independent Poisson counts."""
    text = """model { a ~ dnorm(0, 0.01)\n b ~ dnorm(0, 0.01)
      for (i in 1:30) { N[i] ~ dpois(exp(a))\n for (j in 1:2) { y[i, j] ~ dbin(ilogit(b), N[i]) } } }"""
    y = np.sort(RNG(1).poisson(2, (2, 30)))
    with pytest.warns(BugsWarning, match="NOT IDENTIFIED|NO FINITE ESTIMATE"):
        result = optimize(text, {"y": np.column_stack([y[0], y[1, ::-1]])}, method="ml", seed=1)
    assert result.log_likelihood == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum(), abs=1e-3)


def test_a_parameter_without_data_has_its_prior_mode_and_a_prediction_changes_nothing():
    text = """model { for (k in 1:3) { p[k] ~ dbeta(3, 2) }\n for (k in 1:2) { y[k] ~ dbin(p[k], 7) }
      gap <- p[3] - p[1]\n new ~ dnorm(0, 100 * p[1])\n unused ~ dgamma(0.001, 0.001) }"""
    result = optimize(text, {"y": [1, 5]})
    assert [*result["p"], result["gap"]] == pytest.approx([0.3, 0.7, 2 / 3, 2 / 3 - 0.3])
    assert result.log_likelihood == pytest.approx(stats.binom.logpmf([1, 5], 7, [0.3, 0.7]).sum())
    assert list(result) == ["p", "gap"]
    assert optimize(text, {"y": [1, 5]}, method="ml").parameters == 2
    assert optimize("model { x ~ dgamma(3, 4) }")["x"] == pytest.approx(0.5)


def test_ordered_parameters_and_structural_zeros():
    text = """model { a ~ dnorm(0, 1)\n b ~ dnorm(0, 1) T(a, )\n x ~ dnorm(a, 1)\n y ~ dnorm(b, 1)
      w[1:3] ~ ddirch(c(2, 0, 2))\n n[1:3] ~ dmulti(w[], 4) }"""
    result = optimize(text, {"x": 3, "y": 1, "n": [1, 0, 3]}, method="ml")
    assert [result["a"], result["b"], *result["w"]] == pytest.approx([2, 2, 0.25, 0, 0.75])
    assert result.remarks == {"b": "on a boundary"} and result.parameters == 3


def test_a_prior_that_depends_on_a_hidden_node():
    def log_density(x):
        return np.log(stats.norm.pdf(x[0], 0, [1, 0.5]).mean()) + stats.norm.logpdf(2, x[0])

    result = optimize("model { z ~ dbern(0.5)\n b ~ dnorm(0, 1 + 3 * z)\n y ~ dnorm(b, 1) }", {"y": 2})
    assert_matches(result, ["b"], log_density, [0.5])
    assert np.isnan(result.log_likelihood) and "AIC" not in str(result)
