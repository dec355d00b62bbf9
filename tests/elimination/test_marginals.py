"""Models with their discrete nodes summed out, against sums of the original density over all their states."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from bugspy import Sampler
from bugspy.algebra.expr import evaluate
from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import run
from bugspy.codegen.procedure import PADDING, Procedure
from bugspy.inference.redraw import Redraw
from bugspy.kernels.sweeps import run_sweeps
from bugspy.model import Model
from bugspy.plan.elimination import marginalise
from bugspy.plan.hamiltonian import build_target, rough_nodes
from bugspy.plan.problem import cells_of, lower
from bugspy.variates import stream_address

NA = np.nan
PRIORS = "a ~ dunif(0, 1)  b ~ dunif(0, 1)  m ~ dnorm(0, 1)"
# Each has the model's own lines, its data, and the values to sum each discrete variable over.
MODELS = {
    "occupancy": (
        """for (i in 1:4) { z[i] ~ dbern(a)  for (j in 1:3) { y[i, j] ~ dbern(z[i] * ilogit(m + b * j)) } }""",
        {"y": [[0, 0, 0], [0, 1, 0], [0, NA, 0], [0, 0, 0]]},
        {"z": range(2)},
    ),
    "recapture": (
        """for (i in 1:3) { z[i, f[i]] <- 1
             for (t in (f[i] + 1):4) {
               z[i, t] ~ dbern(z[i, t - 1] * ilogit(m + a * t))  y[i, t] ~ dbern(b * z[i, t]) } }""",
        {"y": [[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]], "f": [1, 1, 2]},
        {"z": range(2)},
    ),
    "mixture": (
        """w[1] <- a  w[2] <- b  w[3] <- 0.3  for (k in 1:3) { u[k] ~ dnorm(k, 1) }  s <- sort(u)
           for (i in 1:5) { z[i] ~ dcat(w)  y[i] ~ dnorm(s[z[i]], ifelse(z[i] == 2, exp(m), 1)) }""",
        {"y": [0.1, 2, 2, 3.5, 1], "z": [NA, NA, NA, 3, NA]},
        {"z": range(1, 4)},
    ),
    "many states": (
        """for (k in 1:10) { for (l in 1:10) { P[k, l] <- exp(-a * abs(k - l)) * step(3 - abs(k - l)) } }
           z[1] ~ dcat(P[2, ])  for (t in 2:3) { z[t] ~ dcat(P[z[t - 1], ]) }
           for (t in 1:3) { y[t] ~ dnorm(m + z[t], b) }""",
        {"y": [1, 4, 6]},
        {"z": range(1, 11)},
    ),
    "entry": (
        """for (i in 1:2) { z[i, 1] ~ dbern(a)
             for (t in 2:4) { q[i, t - 1] <- 1 - z[i, t - 1]
               z[i, t] ~ dbern(b * z[i, t - 1] + a * prod(q[i, 1:(t - 1)])) }
             for (t in 1:4) { y[i, t] ~ dbern(z[i, t] * ilogit(m)) } }""",
        {"y": [[0, 0, 0, 0], [0, 1, 0, 0]]},
        {"z": range(2)},
    ),
    "long entry": (
        """z[1] ~ dbern(a)  for (t in 1:11) { y[t] ~ dbern(z[t] * ilogit(m)) }
           for (t in 2:11) { q[t - 1] <- 1 - z[t - 1]  z[t] ~ dbern(b * z[t - 1] + a * prod(q[1:(t - 1)])) }""",
        {"y": [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0]},
        {"z": range(2)},
    ),
    "entry by recursion": (
        """q[1] <- 1 - z[1]  z[1] ~ dbern(a)  y ~ dnorm(m + sum(z), 1)
           for (t in 2:11) { q[t] <- q[t - 1] * (1 - z[t])  z[t] ~ dbern(b * z[t - 1] + a * q[t - 1]) }""",
        {"y": 3},
        {"z": range(2)},
    ),
    "at least so many": (
        """for (i in 1:12) { z[i] ~ dbern(a)  y[i] ~ dnorm(m + z[i], 1)  not[i] <- 1 - z[i] }
           v ~ dbern(b * step(sum(z) - 3))  w ~ dpois(0.5 + min(sum(not), 2))""",
        {"y": np.arange(12) % 5 - 1.5, "v": 1, "w": 2},
        {"z": range(2)},
    ),
    "recurrence and routine": (
        """x[1] <- m  for (t in 1:6) { z[t] ~ dbern(a)  x[t + 1] <- b * x[t] + z[t] }
           s <- sort(x[2:4])  y[1] ~ dnorm(x[7], 1)  y[2] ~ dnorm(s[2], 2)""",
        {"y": [1.2, 0.4]},
        {"z": range(2)},
    ),
    "subscript of a state": (
        """for (k in 1:3) { z[k] ~ dbin(a, 2)  w[k] <- k }  c ~ dcat(w)  y ~ dpois(b + z[c] * exp(m))""",
        {"y": 2},
        {"z": range(3), "c": range(1, 4)},
    ),
    "change point": (
        """for (t in 1:30) { w[t] <- 1  y[t] ~ dpois(exp(m) * ifelse(t < c, a, b)) }  c ~ dcat(w)""",
        {"y": np.arange(30) % 4},
        {"c": range(1, 31)},
    ),
    "random limit": (
        """c ~ dbin(a, 3)  z ~ dbin(b, c)  y ~ dnorm(m + z, 1)  x ~ dnorm(c * m, 1)  v ~ dnorm(x, 1)""",
        {"y": 1, "v": 0},
        {"c": range(4), "z": range(4)},
    ),
    "all fixed": ("z ~ dbern(a)  y ~ dbern(z * b)  v ~ dnorm(m, 1)", {"y": 1, "v": 0}, {"z": range(2)}),
    "invalid state": ("z ~ dbin(a, 2)  y ~ dnorm(m, z - b)", {"y": 1}, {"z": range(3)}),
    "abundance": (
        """for (i in 1:2) { N[i] ~ dpois(exp(m + i))  for (j in 1:3) { y[i, j] ~ dbin(a * b^(j - 1), N[i]) } }""",
        {"y": [[0, 0, NA], [4, 2, 4]]},
        {"N": range(45)},
    ),
    "dispersed abundance": (
        """for (i in 1:2) { N[i] ~ dnegbin(ilogit(m), 2 * b)  for (j in 1:2) { y[i, j] ~ dbin(a, N[i]) } }""",
        {"y": [[0, 0], [3, 1]]},
        {"N": range(45)},
    ),
    "inflated abundance": (
        """for (i in 1:2) { z[i] ~ dbern(b)  N[i] ~ dpois(z[i] * exp(m))  y[i] ~ dbin(a, N[i]) }""",
        {"y": [0, 2]},
        {"N": range(20), "z": range(2)},
    ),
    "removal": (
        """N ~ dbin(b, 40)  y[1] ~ dbin(a, N)  y[2] ~ dbin(a, N - y[1])  y[3] ~ dpois(N * exp(m))""",
        {"y": [6, 3, 9]},
        {"N": range(41)},
    ),
    "detection of any": (
        """for (i in 1:2) { N[i] ~ dpois(exp(m))  v[i] ~ dbin(1 - exp(-a * N[i]), 4)
             for (j in 1:3) { y[i, j] ~ dbern(1 - pow(1 - ilogit(b * j - 2), N[i])) } }""",
        {"y": [[0, 0, 0], [1, 0, 1]], "v": [0, 3]},
        {"N": range(22)},
    ),
    "rare detection": (
        "N ~ dpois(900 * exp(m))  y ~ dbin(1 - pow(1 - a / 1000, N), 20)  v ~ dbin(b / 10, N)",
        {"y": 9, "v": 70},
        {"N": range(1000, 2200)},
    ),
    "limited abundance": ("N ~ dpois(30 * exp(m))T(3, 25)  y ~ dbin(a * b, N)", {"y": 2}, {"N": range(30)}),
    "large abundance": (
        "N ~ dnegbin(0.002, b)  for (j in 1:2) { y[j] ~ dbin(a * ilogit(m), N) }",
        {"y": [310, 290]},
        {"N": range(310, 3000)},
    ),
}


def state(problem, seed=0):
    """Memory in which the continuous nodes have values."""
    rng = np.random.default_rng(seed)
    memory = np.append(problem.space.values, np.zeros(PADDING))
    for latent in problem.latents:
        if not latent.discrete:
            memory[latent.cells] = rng.uniform(0.35, 0.65, latent.cells.shape)
    problem.space.refresh_companions(memory)
    return memory


def density_of(problem):
    statements = schedule(problem.definitions.needed(problem.factors), problem.space.size)
    parts = [(factor.guarded, (factor.size,)) for factor in problem.factors]

    def density(memory):
        run(statements, memory)
        with np.errstate(invalid="ignore"):
            total = sum(evaluate(guarded, memory, shape).sum() for guarded, shape in parts)
        return total if total > -np.inf else -np.inf

    return density


def enumerated(problem, cells, values, memory):
    """All joint states of the cells, and the log density of each. Loads are read without their bounds."""
    bounds = {cell: latent.bounds for latent in problem.latents for cell in latent.cells.flat}
    domains = [values[problem.graph.name_of(int(cell)).partition("[")[0]] for cell in cells]
    domains = [[v for v in own if bounds[c].lo <= v <= bounds[c].hi] for c, own in zip(cells, domains, strict=True)]
    states, density, logs = np.array(list(itertools.product(*domains))), density_of(problem), []
    for row in states:
        memory[cells] = row
        logs.append(density(memory))
    return states, np.array(logs)


def summed(text, data):
    problem = lower(Model(f"model {{ {PRIORS}\n{text} }}", data).graph)
    return problem, marginalise(problem)


def check_gradient(marginal, length=1e-5):
    target = build_target(marginal.problem, marginal.problem.latents, alone=True)
    memory = state(marginal.problem)
    memory[marginal.cells] = np.nan  # nothing may read them
    Procedure([*target.prepare, *target.enter]).run(memory)
    memory[target.want_density] = 1
    step = Procedure(target.evaluate)
    step.run(memory)
    gradient, differences = memory[target.gradient : target.gradient + target.size].copy(), []
    for cell in range(target.position, target.position + target.size):
        heights = []
        for shift in (length, -2 * length, length):
            memory[cell] += shift
            step.run(memory)
            heights.append(memory[target.log_density])
        differences.append((heights[0] - heights[1]) / (2 * length))
    assert gradient == pytest.approx(differences, rel=1e-5, abs=1e-5)


def redrawn(marginal, count):
    settle, nothing = Procedure(Redraw(marginal).settle()), Procedure([])
    memory, rng, draws = state(marginal.problem), np.random.default_rng(1), np.empty((count, len(marginal.cells)))
    stream = stream_address(rng)
    run_sweeps(nothing.address, settle.address, memory, stream, stream, 1, marginal.cells, draws)
    return draws


def check_draws(marginal, states, logs, count=20_000):
    draws = redrawn(marginal, count)
    place = {tuple(row): k for k, row in enumerate(states.tolist())}
    seen = np.bincount([place[tuple(row)] for row in draws.tolist()], minlength=len(states))
    expected = count * np.exp(logs - logsumexp(logs))
    assert not seen[expected == 0].any()
    common = expected > 8
    seen, expected = (np.append(x[common], x[~common].sum() + 8) for x in (seen, expected))
    assert stats.chi2.sf(((seen - expected) ** 2 / expected).sum(), len(seen) - 1) > 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_density_gradient_and_redrawn_states(name):
    text, data, values = MODELS[name]
    problem, marginal = summed(text, data)
    assert sorted(marginal.cells) == sorted(cells_of(x for x in problem.latents if x.discrete))
    assert not any(latent.discrete for latent in marginal.problem.latents)
    states, logs = enumerated(problem, marginal.cells, values, state(problem))
    memory = state(problem)
    memory[marginal.cells] = np.nan
    assert density_of(marginal.problem)(memory) == pytest.approx(logsumexp(logs), abs=1e-9)
    check_gradient(marginal)
    check_draws(marginal, states, logs)


def random_network(rng):
    """A Bayesian network with zeros in its tables, some nodes observed, and a parameter in each table."""
    sizes, lines, data = rng.integers(2, 4, 6), [], {}
    for k, size in enumerate(sizes):
        parents = rng.permutation(k)[: rng.integers(0, 4)]
        data[f"t{k}"] = rng.random((*sizes[parents], size)) * (rng.random((*sizes[parents], size)) < 0.7)
        data[f"t{k}"][..., 0] += 0.1
        row = "".join(f"z{parent}, " for parent in parents)
        lines.append(f"for (s in 1:{size}) {{ p{k}[s] <- t{k}[{row}s] * a^s }}  z{k} ~ dcat(p{k}[])")
        lines.append(f"y{k} ~ dnorm(m * z{k}, b)")
        data |= {f"y{k}": rng.normal()} | ({f"z{k}": 1} if k and rng.random() < 0.25 else {})
    return "\n".join(lines), data, {f"z{k}": range(1, size + 1) for k, size in enumerate(sizes)}


@pytest.mark.parametrize("seed", range(6))
def test_random_networks(seed):
    text, data, values = random_network(np.random.default_rng(seed))
    problem, marginal = summed(text, data)
    states, logs = enumerated(problem, marginal.cells, values, state(problem))
    assert density_of(marginal.problem)(state(problem)) == pytest.approx(logsumexp(logs), abs=1e-9)
    check_draws(marginal, states, logs)


def names(problem, cells):
    return {problem.graph.name_of(int(cell)).partition("[")[0] for cell in cells}


def test_indicators_that_everything_depends_on_stay():
    rng = np.random.default_rng(0)
    text = """for (k in 1:20) { w[k] ~ dbern(b) }
              for (i in 1:100) { z[i] ~ dbern(ilogit(m * inprod(w, x[i, ])))  y[i] ~ dbern(a * z[i]) }"""
    problem, marginal = summed(text, {"x": rng.normal(size=(100, 20)), "y": rng.integers(0, 2, 100)})
    assert names(problem, marginal.cells) == {"z"}


def test_a_state_that_limits_a_continuous_node_stays():
    assert summed("z ~ dbern(a)  x ~ dunif(0, 1 + z)  y ~ dnorm(x + m, b)", {"y": 1})[1] is None


def test_a_grid_is_too_wide():
    text = """for (i in 1:30) { z[i, 1] ~ dbern(a)  z[1, i + 1] ~ dbern(a) }
              for (i in 2:30) { for (j in 2:30) {
                z[i, j] ~ dbern(ilogit(m + z[i - 1, j] + z[i, j - 1]))  y[i, j] ~ dnorm(z[i, j], b) } }"""
    problem, marginal = summed(text, {"y": np.random.default_rng(0).normal(size=(30, 30))})
    assert len(cells_of(x for x in (marginal.problem if marginal else problem).latents if x.discrete)) > 400


@pytest.mark.parametrize("log_mean", [-800, -30, 0, 5, 9, 12, 16, 20, 27])
def test_thinned_poisson_counts_of_any_size(log_mean):
    problem, marginal = summed("N ~ dpois(exp(m))  y ~ dbin(a * b, N)", {"y": 3})
    memory = state(problem)
    a, b, m = (problem.graph.variables[name].cells for name in "abm")
    memory[m] = log_mean
    log_rate = log_mean + np.log(memory[a] * memory[b])
    exact = 3 * log_rate - np.exp(log_rate) - np.log(6) + stats.norm.logpdf(log_mean)
    assert density_of(marginal.problem)(memory) == pytest.approx(exact, rel=1e-11)


# Each has the model's own lines, and the terms of its series by scipy.
LONG_SERIES = {
    "slow tail": (
        "N ~ dnegbin(a / 5000, b)  y ~ dbin(exp(m) / 1.0E5, N)",
        lambda n, a, b, m: stats.nbinom.logpmf(n, b, a / 5000) + stats.binom.logpmf(0, n, np.exp(m) / 1e5),
    ),
    "steep end": (
        "N ~ dnegbin(a / 1.0E5, 3 * b)T(, 300000)  y ~ dpois(N * exp(m) / 1.0E7)",
        lambda n, a, b, m: np.where(
            n <= 300_000,
            stats.nbinom.logpmf(n, 3 * b, a / 1e5) - stats.nbinom.logcdf(3e5, 3 * b, a / 1e5) - n * np.exp(m) / 1e7,
            -np.inf,
        ),
    ),
    "binomial": (
        "N ~ dbin(a, 400000)  y ~ dbin(b * exp(m) / 1.0E5, N)",
        lambda n, a, b, m: stats.binom.logpmf(n, 400_000, a) + stats.binom.logpmf(0, n, b * np.exp(m) / 1e5),
    ),
    "skewed bell": (
        "N ~ dnegbin(a / 50, 3000 * b)  y ~ dpois(N * exp(m) / 1.0E5)",
        lambda n, a, b, m: stats.nbinom.logpmf(n, 3000 * b, a / 50) - n * np.exp(m) / 1e5,
    ),
    "rare detection": (
        "N ~ dnegbin(a / 5000, exp(m))  v ~ dbin(1 - pow(1 - b / 20000, N), 9)  y ~ dbin(0, N)",
        lambda n, a, b, m: (
            stats.nbinom.logpmf(n, np.exp(m), a / 5000) + stats.binom.logpmf(4, 9, 1 - (1 - b / 20000) ** n)
        ),
    ),
}


def parameters(problem):
    return (state(problem)[problem.graph.variables[name].cells] for name in "abm")


def assert_uniform(levels):
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("name", LONG_SERIES)
def test_long_series_against_all_their_terms(name):
    text, log_terms = LONG_SERIES[name]
    problem, marginal = summed(text, {"y": 0, "v": 4} if "v ~" in text else {"y": 0})
    a, b, m = parameters(problem)
    logs = log_terms(np.arange(500_000), a, b, m)
    exact = logsumexp(logs) + stats.norm.logpdf(m)
    assert density_of(marginal.problem)(state(problem)) == pytest.approx(exact, abs=2e-9)
    check_gradient(marginal, 1e-3)  # rounding grows with the counts
    below, draws = np.append(0, np.cumsum(np.exp(logs - logsumexp(logs)))), redrawn(marginal, 2000).astype(int)
    assert_uniform(np.random.default_rng(0).uniform(below[draws], below[draws + 1]))


@pytest.mark.parametrize("size", [1e6, 1e8, 1e11])
def test_huge_counts_that_are_seldom_detected(size):
    """Thinning keeps both families, and the animals that were missed are of the same family too."""
    thinning = f"y ~ dbin(a / {size:.1E}, N)"
    problem, poisson = summed(f"N ~ dpois({size:.1E} * b * exp(m))  {thinning}", {"y": 3})
    a, b, m = parameters(problem)
    exact = stats.poisson.logpmf(3, a * b * np.exp(m)) + stats.norm.logpdf(m)
    assert density_of(poisson.problem)(state(problem)) == pytest.approx(exact, abs=1e-14 * size)
    assert_uniform(stats.norm.cdf(redrawn(poisson, 2000) - 3, mean := (size - a) * b * np.exp(m), mean**0.5))

    problem, dispersed = summed(f"N ~ dnegbin(1 / (1 + {size:.1E} * exp(m)), b)  {thinning}", {"y": 3})
    a, b, m = parameters(problem)
    exact = stats.nbinom.logpmf(3, b, 1 / (1 + a * np.exp(m))) + stats.norm.logpdf(m)
    assert density_of(dispersed.problem)(state(problem)) == pytest.approx(exact, abs=1e-14 * size)
    assert_uniform(stats.gamma.cdf(redrawn(dispersed, 2000) * (np.exp(-m) + a) / size, b + 3))


def test_a_vague_prior_lets_abundance_run_off():
    text = "model { m ~ dunif(0, top)  N ~ dpois(exp(m))  y ~ dbin(exp(-m), N) }"  # y is Poisson(1), whatever m
    fit = Sampler(Model(text, {"y": 1, "top": 22}), chains=2, seed=1, updates="hamiltonian").sample(1500, ["m", "N"])
    assert (fit["m"] > 18).mean() == pytest.approx(4 / 22, abs=0.04) and not fit.notes
    fit = Sampler(Model(text, {"y": 1, "top": 26}), chains=2, seed=1, updates="hamiltonian").sample(200)
    assert any("was above 1e+10" in note for note in fit.notes)


@pytest.mark.parametrize("log_mean", [30, 300, 800, np.nan])
def test_absurd_counts_have_zero_density(log_mean):
    problem, marginal = summed("N ~ dpois(exp(m))  y ~ dbin(a * b, N)", {"y": 3})
    memory = state(problem)
    memory[problem.graph.variables["m"].cells] = log_mean
    assert density_of(marginal.problem)(memory) == -np.inf


def test_invalid_parameters_of_a_summed_state_are_reported():
    model = Model("model { p ~ dunif(0, 2)  z ~ dbern(0.5)  y ~ dbern(z * p) }", {"y": 0})
    fit = Sampler(model, chains=2, seed=1, updates="hamiltonian").sample(4000, ["p", "z"])
    assert any("invalid parameters" in note for note in fit.notes)
    assert fit["z"].mean() == pytest.approx(0.25 / 1.25, abs=0.03)  # P(y = 0 | z = 1) averages 1/4 over p


def test_a_product_over_all_earlier_states_is_narrow():
    text = MODELS["long entry"][0].replace("11", "20")
    problem, marginal = summed(text, {"y": np.zeros(20)})
    memory = state(problem)
    a, b, m = (memory[problem.graph.variables[name].cells] for name in "abm")
    # The same chain, with the states "not yet entered", "alive" and "dead".
    step = np.array([[1 - a, a, 0], [0, b, 1 - b], [0, 0, 1]]) * [1, 1 / (1 + np.exp(m)), 1]
    exact = np.log(np.linalg.matrix_power(step, 20)[0].sum()) + stats.norm.logpdf(m)
    assert density_of(marginal.problem)(memory) == pytest.approx(exact)
    assert not rough_nodes(marginal.problem, marginal.problem.latents)


def test_partial_sums_keep_only_the_states_that_matter():
    text = """for (i in 1:48) { z[i] ~ dbern(a)  y[i] ~ dnorm(m * z[i], b) }  one ~ dbern(step(sum(z) - 1))"""
    problem, marginal = summed(text, {"y": (y := np.linspace(-2, 1, 48)), "one": 1})
    a, b, m = parameters(problem)
    absent, present = (1 - a) * stats.norm.pdf(y, 0, b**-0.5), a * stats.norm.pdf(y, m, b**-0.5)
    exact = np.log((absent + present).prod() - absent.prod()) + stats.norm.logpdf(m)
    assert density_of(marginal.problem)(state(problem)) == pytest.approx(exact, abs=1e-10)
    assert len(marginal.sums[0].elimination.circuit.terms) < 8 * 48


@pytest.mark.parametrize("seed", range(8))
def test_random_functions_of_sums(seed, monkeypatch):
    monkeypatch.setattr("bugspy.plan.elimination.finite._NARROW", 0)  # sums short enough to enumerate are narrowed too
    rng = np.random.default_rng(seed)
    forms = ["step(%s - 4)", "equals(%s, 2)", "min(%s, 3)", "max(%s, 5)", "abs(%s - 3)", "%s"]
    first, second = (
        rng.choice(forms) % " + ".join(f"{rng.choice([1, 1, -1])} * z[{i + 1}]" for i in rng.permutation(11)[:count])
        for count in (11, 6)
    )
    text = f"""for (i in 1:11) {{ z[i] ~ dbern(a / i) }}
               y ~ dnorm(m * ({first}), 1)  v ~ dpois(b * abs({second}))"""
    problem, marginal = summed(text, {"y": 1, "v": int(rng.integers(2))})
    states, logs = enumerated(problem, marginal.cells, {"z": range(2)}, state(problem))
    assert density_of(marginal.problem)(state(problem)) == pytest.approx(logsumexp(logs), abs=1e-9)
    check_draws(marginal, states, logs)


def test_many_chains_in_several_cache_blocks():
    """Against the 16 paths of each site."""
    sites, rng = 3000, np.random.default_rng(0)
    text = f"""for (i in 1:{sites}) {{ z[i, 1] ~ dbern(a)  for (t in 1:4) {{ y[i, t] ~ dnorm(m + z[i, t], 4) }}
                 for (t in 2:4) {{ z[i, t] ~ dbern(0.9 * z[i, t - 1] + b / 10) }} }}"""
    problem, marginal = summed(text, {"y": (y := rng.normal(1, 0.7, (sites, 4)))})
    a, b, m = parameters(problem)
    paths = np.array(list(itertools.product((0, 1), repeat=4)))
    chances = np.column_stack([np.full(16, a), 0.9 * paths[:, :-1] + b / 10])
    logs = (stats.bernoulli.logpmf(paths, chances) + stats.norm.logpdf(y[:, None], m + paths, 0.5)).sum(axis=2)
    totals = logsumexp(logs, axis=1)
    assert density_of(marginal.problem)(state(problem)) == pytest.approx(totals.sum() + stats.norm.logpdf(m))
    draws = np.zeros((200, problem.space.graph_size))
    draws[:, marginal.cells] = redrawn(marginal, 200)
    exact = np.exp(logs - totals[:, None]) @ paths
    assert abs(draws[:, problem.graph.variables["z"].cells].mean(axis=0) - exact).max() < 0.17  # 4.8 sd at most
    check_gradient(marginal)
