"""The graph computes what a plain interpreter computes, and has the form that the planner relies on."""

import json
from pathlib import Path

import numpy as np
import pytest
from graph_oracle import check_against_oracle, check_invariants, memory_at
from scipy import stats

import bugspy
from bugspy.algebra.expr import accesses, evaluate
from bugspy.algebra.flow import Flow
from bugspy.algebra.plates import flatten, run
from bugspy.errors import BugsError
from bugspy.graph.explain import explain_cell
from bugspy.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::bugspy.errors.BugsWarning")

RNG = np.random.default_rng(1)
DATA = {
    "N": 5,
    "x": RNG.normal(size=5),
    "long": RNG.normal(size=70),
    "n": [2, 0, 5, 1, 3],
    "g": [2, 1, 2, 3, 1],
    "m": RNG.normal(size=(3, 5)),
    "cube": RNG.normal(size=(3, 3, 5)),
    "p": [0.2, 0.3, 0.5],
    "z": [None, 3, None, 1, None],
    "w": [0.5, None, None, 2.0, -1.0],
}
PRIORS = """
    for (i in 1:N) { z[i] ~ dcat(p[])  w[i] ~ dnorm(0, 1)  v[i] ~ dbern(0.5) }
    for (k in 1:3) { b[k] ~ dnorm(0, 1) }
    for (k in 1:70) { u[k] ~ dnorm(0, 1) }
"""
STATEMENTS = [
    "for (i in 1:N) { for (j in 1:n[i]) { a[i,j] <- b[g[i]] * j + w[j] } }",
    "for (i in 1:N) { for (j in c(i, i + 2)) { a[i,j] <- w[i] - j } }",
    "for (i in 1:N) { for (j in (1:i) * 2) { a[i,j] <- w[i] - j } }",
    "for (t in 1:70) { a[t] <- sum(u[1:t]) + mean(u[t:70] * long[1:(71 - t)]) }",
    "for (t in 2:70) { a[t] <- sd(u[1:t]) + inprod(u[1:t], long[1:t]) + max(exp(-u[1:t])) }",
    "for (t in 1:N) { a[t] <- prod(w[1:t]) + min(w[t:N], b[]) }",
    "for (t in 2:N) { a[t,1:t] <- sort(w[1:t]) }",
    "for (t in 1:N) { a[t] <- sum(m[z[t],1:t]) + sum(b[g[1:t]]) + sum(b[z[1:t]]) }",
    "for (t in 1:N) { a[t] <- sum(m[,1:t]) + sum(w[1:t] * sum(x[1:t])) + sum(m[,t] * w[1:3]) }",
    "for (t in 1:3) { a[t] <- sum(m[1:t,1:t] * w[t]) + sum(w[1:t] - mean(w[1:t])) }",
    "for (i in 1:N) { for (k in 1:3) { a[i,k] <- sum(m[k,] * w[]) + mean(u[]) * i } }",
    "for (i in 1:N) { a[i] <- cube[z[i], v[i] + 1, i] + b[z[i]] + m[z[6 - i], z[i]] }",
    "for (i in 1:N) { a[i,1:5] <- cube[z[i], g[i], ] * w[] }",
    "for (i in 1:N) { k[i] <- 1 + v[i] + step(w[i])  a[i] <- b[k[i]] + x[g[z[i]]] }",
    "a[1:5] <- w[order(w[])]",
    "for (i in 1:N) { for (j in 1:length(x[1:i])) { a[i,j] <- sum(w[1:length(x[j:i])]) } }",
    "a[1] <- 1  for (t in 2:N) { a[t] <- a[t - 1] * x[t] + w[6 - t] }",
    "a[1] <- 0  for (t in 2:N) { c[t] <- sum(a[1:(t - 1)]) + x[t]  a[t] <- c[t] * w[6 - t] }",
    "o[1] <- 0  for (i in 1:N) { o[i + 1] <- o[i] + g[i]  a[i] <- sum(u[(o[i] + 1):o[i + 1]]) }",
    "k[1] <- 1  for (t in 2:N) { k[t] <- g[k[t - 1]] }  for (j in 1:k[N]) { a[j] <- b[k[j]] }",
    "k[1] <- 3  k[2] <- sum(w[1:k[1]])",
    "a <- m %*% w  c <- t(m) %*% a  d <- c[2] + length(a)  e <- m %*% t(m)",
    "for (i in 1:N) { a[1:3,i] <- m[,i] * b + w[i] }",
    "for (i in 1:2) { for (j in 1:2) { s[i,j] <- equals(i, j) + b[i] * b[j] } }  a[1:2,1:2] <- inverse(s[,])",
    "for (i in 1:N) { logit(a[i]) <- w[i]  cloglog(c[i]) <- cut(w[i])  y[i] ~ dnorm(sum(w[1:i]), c[i]) }",
    "for (i in 1:N) { y[i,1:g[i]] ~ ddirch(p[1:g[i]]) }",
]


def graph_of(statements, data=None, **options):
    return Model(f"model {{ {statements} }}", data, **options).graph


def value(graph, name, memory=None):
    return (graph.space.values if memory is None else memory)[graph.variables[name].cells]


def nodes_of(graph, name):
    return [nodes for nodes in graph.stochastic if nodes.origin.name == name]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_values_match_a_plain_interpreter(statements):
    graph = graph_of(PRIORS + statements, DATA)
    check_invariants(graph)
    for seed in range(2):
        check_against_oracle(graph, seed)


@pytest.mark.parametrize(
    "case",
    sorted((Path(__file__).parents[2] / "benchmarks/workloads").glob("*/case.json")),
    ids=lambda p: p.parent.name,
)
def test_workloads_build(case):
    fields = json.loads(case.read_text(encoding="utf-8"))
    graph = Model(case.parent / fields["model"], [case.parent / name for name in fields["data"]]).graph
    check_invariants(graph)
    assert not graph.warnings


def test_cells_are_consecutive_with_instances_fastest():
    data = {"y": [1, None, None, 2, None], "a": [1, 1, 1]}
    graph = graph_of("for (i in 1:5) { y[i] ~ dnorm(0, 1)  p[i,1:3] ~ ddirch(a[]) }", data)
    observed, missing = nodes_of(graph, "y")
    assert observed.observed and observed.in_deviance and not missing.observed and not missing.in_deviance
    assert (np.diff(missing.cells) == 1).all()
    assert (np.diff(nodes_of(graph, "p")[0].cells.T.ravel()) == 1).all()


def test_ragged_sums_and_random_subscripts_stay_small():
    graph = graph_of(
        """for (k in 1:500) { mu[k] ~ dnorm(0, 1)  s[k] <- sum(mu[1:k])  p[k] <- 1 / 500 }
        for (i in 1:2000) { z[i] ~ dcat(p[])  y[i] ~ dnorm(mu[z[i]], 1) }"""
    )
    assert len(graph.deterministic) < 5
    mean, precision = nodes_of(graph, "y")[0].law.parameters
    assert [node.data.shape for node in accesses([mean.expr]) if node.op == "pick"] == [(1, 500)]
    assert precision.shape == (1,)


def test_a_random_subscript_out_of_range_gives_nan():
    graph = graph_of("j ~ dpois(1)  k ~ dpois(1)  a <- m[j,k]", DATA)
    for j, k in [(2, 3), (1, 6), (2, 0), (0, 3), (4, 1)]:
        memory = graph.space.values.copy()
        memory[[graph.variables["j"].cells, graph.variables["k"].cells]] = j, k
        run(graph.deterministic, memory)
        np.testing.assert_equal(value(graph, "a", memory), DATA["m"][1, 2] if (j, k) == (2, 3) else np.nan)


def test_dinterval_becomes_limits():
    data = {"band": [0, 1, 2, 1, None], "t": [None, None, None, 3, None], "cuts": [2, 6.5]}
    for law, expected in (
        ("dexp(r)", {"t[1]": (None, 2), "t[2]": (2, 6.5), "t[3]": (6.5, None), "t[5]": (None, None)}),
        ("dpois(r)", {"t[1]": (None, 2), "t[2]": (3, 6), "t[3]": (7, None), "t[5]": (None, None)}),
    ):
        graph = graph_of(f"for (i in 1:5) {{ band[i] ~ dinterval(t[i], cuts)  t[i] ~ {law} }}  r ~ dexp(1)", data)
        check_invariants(graph)
        assert not nodes_of(graph, "band")
        latent = [nodes for nodes in nodes_of(graph, "t") if not nodes.observed]
        limits = {
            graph.name_of(nodes.cells[0]): tuple(None if x is None else x.expr.scalar for x in nodes.censoring)
            for nodes in latent
        }
        assert limits == expected
        assert all(nodes.in_deviance == nodes.censored for nodes in latent)


def test_dinterval_stays_where_it_is_more_than_a_limit():
    graph = graph_of(
        """t ~ dnorm(0, 1)  a ~ dinterval(2 * t, 1)
        s ~ dnorm(0, 1)  for (i in 1:2) { b[i] ~ dinterval(s, i) }
        c ~ dinterval(0.5, t)""",
        {"a": 1, "b": [1, 0], "c": 1},
    )
    assert [nodes.origin.name for nodes in graph.stochastic if nodes.observed] == ["a", "b", "c"]
    assert nodes_of(graph, "b")[0].size == 1 and nodes_of(graph, "s")[0].censored


def test_an_unknown_limit_follows_the_dialect():
    text = "a ~ dnorm(0, 1)  b ~ dnorm(0, 1) I(a, )"
    assert nodes_of(graph_of(text, dialect="jags"), "b")[0].law.truncated
    graph = graph_of(text, dialect="winbugs")
    assert nodes_of(graph, "b")[0].censoring[0].expr.data == graph.cuts[0].cells[0]
    ordered = graph_of("a ~ dnorm(0, 1) I(, b)  b ~ dnorm(0, 1) I(a, )")
    assert ordered.dialect == "winbugs" and not ordered.cuts and not ordered.warnings
    assert all(nodes.censored and not nodes.law.truncated for nodes in ordered.stochastic)


def test_only_the_tricks_lose_their_checks():
    def allows_negative_rate(counts):
        graph = graph_of("for (i in 1:2) { y[i] ~ dpois(r) }  r ~ dflat()", {"y": counts})
        return not nodes_of(graph, "y")[0].law.parameter_conditions()

    assert allows_negative_rate([0, 0]) and not allows_negative_rate([0, 3])


def test_an_open_dialect_takes_the_only_reading_that_works():
    graph = graph_of("for (i in 1:N-1) { a[i] <- i }", {"N": 4})
    assert value(graph, "a").tolist() == [1, 2, 3] and "WinBUGS" in graph.notes[0]
    assert value(graph_of("for (i in f+1:3) { a[i] <- i }", {"f": 0}), "a").tolist() == [1, 2, 3]
    assert graph_of("y ~ dhyper(5, 6, 4, 1)", {"y": 2}).stochastic[0].law.distribution.dialect == "jags"
    assert graph_of("y ~ dhyper(3, 4, 10, 1)", {"y": 2}).stochastic[0].law.distribution.dialect == "winbugs"


def test_a_data_block_draws_once():
    text = """data { m ~ dnorm(5, 100)  for (i in 1:4000) { y[i] ~ dnorm(m, 4) T(5, ) }
                     s[1] <- 0  for (t in 2:4) { s[t] ~ dnorm(s[t - 1] + 1, 1.0E8) } }
              model { for (i in 1:4000) { y[i] ~ dnorm(mu, 1) }  mu ~ dnorm(0, 1) }"""
    graph = Model(text).graph
    y, m = value(graph, "y"), value(graph, "m")
    assert nodes_of(graph, "y")[0].observed
    assert stats.kstest(y, stats.truncnorm((5 - m) * 2, np.inf, m, 0.5).cdf).pvalue > 0.01
    np.testing.assert_allclose(value(graph, "s"), [0, 1, 2, 3], atol=0.01)
    assert (value(Model(text).graph, "y") == y).all()
    assert (value(Model(text, data_seed=1).graph, "y") != y).all()


def test_node_functions_use_each_instances_own_law():
    graph = graph_of(
        """y[1] ~ dexp(2)  for (i in 2:3) { y[i] ~ dnorm(mu, i) }  mu ~ dnorm(0, 1)
        for (i in 1:3) { f[i] <- cumulative(y[i], y[i])  h[i] <- hrf(y[4 - i], 0.3) }""",
        {"y": [1, 2, 0.5]},
    )
    check_invariants(graph)
    memory = memory_at(graph, np.random.default_rng(0))
    laws = [stats.expon(scale=0.5), *(stats.norm(value(graph, "mu", memory), i**-0.5) for i in (2, 3))]
    np.testing.assert_allclose(value(graph, "f", memory), [d.cdf(y) for d, y in zip(laws, (1, 2, 0.5), strict=True)])
    np.testing.assert_allclose(value(graph, "h", memory), [d.pdf(0.3) / d.sf(0.3) for d in reversed(laws)])


def test_a_prior_replicate_has_parents_of_its_own():
    graph = graph_of(
        """m ~ dnorm(0, 1)  b ~ dnorm(m, 1)  mu <- 2 * b  y ~ dnorm(mu, 1)
        post <- replicate.post(y)  prior <- replicate.prior(y)""",
        {"y": 1},
    )
    check_invariants(graph)
    flow = Flow([*flatten(graph.deterministic), *graph.stochastic], graph.space.size)
    cells = {name: variable.cells for name, variable in graph.variables.items()}
    assert flow.downstream(cells["b"])[cells["post"]] and not flow.downstream(cells["b"])[cells["prior"]]
    assert flow.downstream(cells["m"])[cells["prior"]]


def test_inputs_are_not_folded():
    text = "for (i in 1:2) { y[i] ~ dnorm(b * (x[i] - mean(x)), 1) }  b ~ dnorm(0, 1)"
    graph = graph_of(text, {"y": [1, 2], "x": [3, 5]}, inputs={"x", "y"})
    check_invariants(graph)
    (y,) = nodes_of(graph, "y")
    assert y.observed and not graph.space.known[y.cells].any()
    memory = graph.space.values.copy()
    assert memory[graph.inputs["x"]].tolist() == [3, 5]
    memory[graph.inputs["x"]], memory[graph.variables["b"].cells] = [0, 10], 2
    run(graph.deterministic, memory)
    assert evaluate(y.law.parameters[0].expr, memory).tolist() == [-10, 10]


def test_a_missing_input_stays_unobserved():
    graph = graph_of("for (i in 1:2) { y[i] ~ dnorm(0, 1) }", {"y": [1, None]}, inputs={"y"})
    check_invariants(graph)
    assert [nodes.observed for nodes in graph.stochastic] == [True, False]
    assert graph.inputs["y"].tolist() == [graph.variables["y"].cells[0], 0]


def test_names_and_axes():
    graph = graph_of(
        """for (i in 1:3) { y[i] ~ dnorm(b[site[i], 1] + sum(u[]), 1) }
        for (j in 1:2) { for (k in 1:3) { b[j,k] ~ dnorm(0, 1) } }
        for (k in 1:99) { u[k] ~ dnorm(0, 1) }  for (k in 1:2) { raw[k] ~ dnorm(0, 1) }  edge <- sort(raw)""",
        {"y": [1, 2, 3], "site": ["north", "east", "north"]},
    )
    variable, flat = graph.resolve("b[1:2, 3]")
    assert [graph.name_of(cell) for cell in variable.cells.ravel()[flat]] == ["b[1,3]", "b[2,3]"]
    assert graph.resolve("b[2,]")[1].tolist() == [3, 4, 5]
    assert nodes_of(graph, "b")[0].origin.counters(variable.cells[1, 0]) == {"j": 2, "k": 1}
    assert graph.axes["b"] == (("j", "site", ("east", "north")), ("k", None, ()))
    assert graph.sorted_names == {"raw"} and graph.data_names == ["y", "site"]
    helpers = [p for p in flatten(graph.deterministic) if p.origin.name == "y"]
    assert graph.name_of(helpers[0].cells[0]).startswith("a part of y[i] ~ dnorm(")
    for reference, words in (
        ("egde", "Did you mean edge"),
        ("b[3,1]", "2 x 3"),
        ("b[1]", "2 x 3"),
        ("b[", "b\\[2\\]"),
    ):
        with pytest.raises(BugsError, match=words):
            graph.resolve(reference)


def test_zero_density_is_explained_at_given_values():
    graph = graph_of(
        """s ~ dunif(0, 5)  z ~ dcat(p[])  q <- b[z] + s  y ~ dbin(q, 10)  gone ~ dinterval(t, 2)  t ~ dexp(1)
        for (k in 1:3) { b[k] ~ dnorm(0, 1) }""",
        {"y": 3, "gone": 1, "p": DATA["p"]},
    )
    memory = graph.space.values.copy()
    for name, values in {"s": 12, "z": 2, "b": [0, 0.5, 0], "t": 1}.items():
        memory[graph.variables[name].cells] = values
    run(graph.deterministic, memory)
    s, y, t = (explain_cell(graph, memory, int(graph.variables[n].cells), initial=n == "s") for n in "syt")
    assert s.message.startswith("The initial value of s is 12, which dunif(0, 5) cannot give")
    assert "between 0 and 1" in y.message
    assert {"q is 12.5, from line 1: q <- b[z] + s", "b[z] is 0.5", "z is 2", "s is 12"} <= set(y.details)
    assert t.message.endswith("it is known to be at least 2.")


@pytest.mark.parametrize(("mean", "hint"), [("x[i]", "No data were given"), ("j", "The loops here count i")])
def test_only_a_bare_letter_is_taken_for_a_misspelt_counter(mean, hint):
    with pytest.raises(BugsError, match=hint):
        bugspy.Model(f"model {{ for (i in 1:2) {{ yy[i] ~ dnorm({mean}, 1) }} }}")
