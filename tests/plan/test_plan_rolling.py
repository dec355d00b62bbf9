"""Models written out statement by statement are the models that their loops are."""

import numpy as np
import pytest
from scipy import stats

import bugspy
from bugspy.algebra.expr import evaluate
from bugspy.algebra.flow import schedule
from bugspy.algebra.plates import flatten, run
from bugspy.errors import BugsError
from bugspy.plan.problem import cells_of, lower
from bugspy.plan.rolling import rolled

COUNT = 32
RNG = np.random.default_rng(1)
CENSORED = RNG.random(COUNT) < 0.5
DATA = {
    "x": RNG.normal(size=(COUNT, 30)),
    "y": RNG.normal(size=COUNT),
    "c": RNG.integers(1, 3, COUNT),
    "r": RNG.multinomial(9, [0.2, 0.3, 0.5], COUNT),
    "P": RNG.dirichlet([2, 2], (COUNT, 2)),
    "R": [[2, 0.5], [0.5, 1]],
    "big": np.eye(30),
    "late": CENSORED * 1,
    "t": np.where(CENSORED, np.nan, RNG.random(COUNT)),
}
# What stands once, and what stands for each value of #.
MODELS = {
    "mixture": ("for (j in 1:2) { m[j] ~ dnorm(0, 1) }", "z# ~ dcat(P[#, 1, ])  y[#] ~ dnorm(m[z#], 2)"),
    "own tables": ("q ~ dbeta(1, 1)", "z# ~ dbern(q)  c[#] ~ dcat(P[#, z# + 1, ])"),
    "vectors": ("m ~ dnorm(0, 1)", "a#[1:2] ~ dmnorm(x[#, 1:2] + m, R[,])  y[#] ~ dnorm(inprod(a#[], x[#, 3:4]), 1)"),
    "long vectors": ("for (j in 1:30) { m[j] ~ dnorm(0, 1) }", "x[#, ] ~ dmnorm(m[], big[,])"),
    "simplexes": ("", "p#[1:3] ~ ddirch(r[#, ] + 1)  r[#, ] ~ dmulti(p#[], 9)"),
    "routines": ("s ~ dgamma(1, 1)", "y[#] ~ dnorm(logdet(R[,] * (s + #)), 1)"),
    "censoring": ("rate ~ dgamma(1, 1)", "t[#] ~ dexp(rate * #)  late[#] ~ dinterval(t[#], 2)"),
    "loops": ("s ~ dgamma(1, 1)", "for (j in 1:30) { x[#, j] ~ dnorm(j / #, s) }"),
}


@pytest.fixture(autouse=True)
def few_plates_are_many(monkeypatch):
    for module in ("graph.validity", "plan.rolling"):
        monkeypatch.setattr(f"bugspy.{module}.MANY_PLATES", COUNT)


def written_out(once, each, data=DATA):
    return bugspy.Model(
        f"model {{ {once}\n" + "\n".join(each.replace("#", str(k + 1)) for k in range(COUNT)) + "}", data
    )


def log_density(graph):
    """At a point that depends only on the cells, so that it is the same however they are grouped."""
    problem = lower(graph)
    rng, size = np.random.default_rng(2), graph.space.size
    memory, share, state = problem.space.values.copy(), rng.uniform(0.1, 0.9, size), rng.integers(0, 2, size)
    for latent in problem.latents:
        own = latent.cells
        memory[own] = latent.bounds.lo + state[own] if latent.discrete else share[own]
        if latent.domain and latent.bounds.lo >= 0:
            memory[own] /= memory[own].sum(axis=1, keepdims=True)
    run(schedule(problem.definitions.needed(problem.factors), problem.space.size), memory)
    total = sum(evaluate(factor.guarded, memory, (factor.size,)).sum() for factor in problem.factors)
    return total, sorted(cells_of(problem.latents))


@pytest.mark.parametrize("name", MODELS)
def test_rolling_keeps_the_density(name):
    graph = written_out(*MODELS[name]).graph
    short = rolled(graph)
    assert len(short.stochastic) + len(flatten(short.deterministic)) < 20
    (density, cells), (expected, expected_cells) = log_density(short), log_density(graph)
    assert np.isfinite(expected) and density == pytest.approx(expected, rel=1e-12) and cells == expected_cells


def test_each_joined_variable_keeps_its_own_deviance():
    data = {f"y{k + 1}": y for k, y in enumerate(DATA["y"])}
    model = written_out("m ~ dnorm(0, 1)", "y# ~ dnorm(m, #)", data)
    assert len(rolled(model.graph).stochastic) < 5
    fit = bugspy.fit(model, draws=2000, chains=2, seed=1)
    each = -2 * stats.norm.logpdf(DATA["y"], fit["m"].reshape(-1, 1), np.arange(1, COUNT + 1) ** -0.5)
    assert fit["deviance"].ravel() == pytest.approx(each.sum(axis=1))
    at_mean = -2 * stats.norm.logpdf(DATA["y"], fit["m"].mean(), np.arange(1, COUNT + 1) ** -0.5)
    mean, plug_in = np.array([fit.dic.variables[name][:2] for name in data]).T
    assert mean == pytest.approx(each.mean(axis=0)) and plug_in == pytest.approx(at_mean)


def test_fields_with_their_own_neighbours_stay_apart():
    adjacency = np.array([[2, 1, 3, 2], [3, 3, 1, 2]] * (COUNT // 2))
    data = {"adj": adjacency, "num": np.array([[1, 2, 1], [1, 1, 2]] * (COUNT // 2)), "w": np.ones(4), "y": DATA["y"]}
    each = "b#[1:3] ~ car.normal(adj[#, ], w[], num[#, ], 1)  y[#] ~ dnorm(b#[1], 1)"
    graph = rolled(written_out("", each, data).graph)
    assert sum(not nodes.observed for nodes in graph.stochastic) == COUNT


def test_a_fault_among_alike_statements_is_found_on_its_own_line():
    counts = np.where(np.arange(COUNT) == 19, -1, 2)
    with pytest.raises(BugsError, match=r"n\[20\] is -1") as caught:
        written_out("m ~ dgamma(1, 1)", "n[#] ~ dpois(m)", {"n": counts})
    assert [problem.span.line for problem in caught.value.problems] == [21]
