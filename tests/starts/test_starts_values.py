"""Starts are central and dispersed, and the user's values are kept, completed or refused."""

import numpy as np
import pytest
from starts_support import starts, with_evidence

from bugspy.errors import BugsError, BugsWarning
from bugspy.inference.starts import Problem, find_starts
from bugspy.model import Model

NA = np.nan
NORMAL = "y ~ dnorm(mu, tau)\ntau <- pow(sigma, -2)\nsigma ~ dunif(0, 5)\nmu ~ dnorm(0, 0.01)"
OCCUPANCY = "for (i in 1:3) { z[i] ~ dbern(0.1); y[i] ~ dbern(z[i] * 0.5) }"


@pytest.mark.parametrize(
    ("prior", "low", "high"),
    [
        ("dgamma(0.001, 0.001)", 0.3, 3),
        ("dunif(0, 1000)", 200, 800),
        ("dflat()", -1, 1),
        ("dnorm(0, 1.0E-6)", -1, 1),
        ("dnorm(50, 1.0E6)", 49.998, 50.002),
        ("dt(50, 1.0E6, 3)", 49.99, 50.01),
        ("dbeta(0.001, 0.001)", 0.2, 0.8),
        ("dbeta(9000, 1000)", 0.89, 0.91),
        ("dlnorm(0, 1.0E-6)", 0.3, 3),
        ("dnorm(0, 1) T(30, )", 30, 30.2),
        ("dnorm(0, 1.0E-6) I(0, )", 0.3, 3),
    ],
)
def test_starts_are_spread_about_the_centre_of_the_prior(prior, low, high):
    x = starts(f"x ~ {prior}; y ~ dnorm(x, 0.001)", {"y": 1}, chains=12)["x"]
    assert (low < x).all() and (x < high).all()
    assert np.ptp(x) > (high - low) / 40


def test_a_vague_wishart_starts_near_the_identity():
    matrix = starts(
        "P[1:3,1:3] ~ dwish(R[,], 3); y[1:3] ~ dmnorm(m[], P[,])",
        {"R": np.eye(3) / 1000, "y": [1, NA, 1], "m": np.zeros(3)},
    )
    assert (np.abs(np.log(np.linalg.eigvalsh(matrix["P"]))) < 2.5).all()
    assert (matrix["y"][:, [0, 2]] == 1).all() and len(set(matrix["y"][:, 1])) == 4


def test_only_the_coefficient_of_a_large_covariate_has_its_jitter_shrunk():
    found = starts(
        """for (i in 1:3) { y[i] ~ dpois(mu[i]); log(mu[i]) <- a + b * year[i] + c * year[i] }
        a ~ dnorm(0, 0.001); b ~ dnorm(0, 0.001); c ~ dunif(0, 10)""",
        {"y": [1, 2, 3], "year": [1990, 2000, 2010]},
        chains=8,
    )
    assert np.abs(np.log(found["mu"])).max() < 5 and np.ptp(found["a"]) > 0.5


def test_long_series_neither_drift_nor_explode():
    found = starts(
        """h[1] ~ dnorm(3, 1); g[1] <- 0
        for (t in 2:3000) { h[t] ~ dnorm(r + 1.1 * h[t-1], 1); g[t] <- g[t-1] + d }
        for (t in 1:3000) { y[t] ~ dpois(exp(h[t] + g[t])) }; r ~ dnorm(1, 1); d ~ dnorm(0, 1)""",
        {"y": np.ones(3000)},
    )
    assert np.abs(found["h"]).max() < 25 and np.abs(found["g"]).max() < 30


def test_a_seed_gives_the_same_starts_and_the_graph_is_untouched():
    graph = Model(f"model {{ {OCCUPANCY} }}", {"y": [1, 0, 1]}).graph
    before = graph.space.values.copy(), len(graph.space.plates)
    a, b = (find_starts(graph, with_evidence(graph), [{}], [np.random.default_rng(4)]) for _ in range(2))
    np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(graph.space.values, before[0])
    assert len(graph.space.plates) == before[1] and len(a[0]) == graph.space.size


def test_values_pass_through_a_cut():
    found = starts("a ~ dexp(1); x ~ dpois(a); b <- cut(a); c ~ dunif(0, b); y ~ dnorm(c, 1)", {"x": 1, "y": 0})
    assert (found["a"] == found["b"]).all() and (found["c"] < found["a"]).all()


def test_partial_inits_are_kept_and_completed():
    z = starts(OCCUPANCY, {"y": [1, 0, 0]}, {"z": [NA, 1, 0]})["z"]
    assert (z == [1, 1, 0]).all()


def test_parents_make_room_for_the_inits_of_their_children():
    found = starts("top ~ dexp(1); x ~ dunif(0, top); y ~ dnorm(x, 1)", {"y": 0}, {"x": 80})
    assert (found["x"] == 80).all() and (found["top"] > 80).all()


@pytest.mark.parametrize("edge", [0, 5])
def test_an_init_on_the_boundary_is_nudged_inside(edge):
    sigma = starts(NORMAL, {"y": 0}, {"sigma": edge})["sigma"]
    assert ((sigma > 0) & (sigma < 5) & (np.abs(sigma - edge) < 0.01)).all()


@pytest.mark.parametrize("given", [[0.5, NA, NA], [0.5, 0.5, 0], [0.5, 0.25, 0.24]])
def test_inits_for_a_simplex_are_made_to_sum_to_one(given):
    p = starts("p[1:3] ~ ddirch(a[]); y ~ dcat(p[])", {"a": [1, 1, 1], "y": 3}, {"p": given})["p"]
    assert (p > 0).all() and np.allclose(p.sum(axis=1), 1) and np.allclose(p[:, 0], 0.5, atol=0.01)


def test_placeholders_in_a_partly_latent_array_are_ignored():
    text = "b[1] <- 0; b[2] ~ dnorm(0, 1); y ~ dnorm(b[1] + b[2], 1)"
    assert (starts(text, {"y": 0}, {"b": [7, 2]})["b"] == [0, 2]).all()


def test_inits_that_agree_with_data_and_computed_nodes_are_accepted():
    assert (starts(NORMAL, {"y": 1}, {"y": 1, "sigma": 2, "tau": 0.25})["sigma"] == 2).all()


def test_an_unknown_name_earns_a_warning():
    with pytest.warns(BugsWarning, match="sigam.*Did you mean sigma"):
        starts(NORMAL, {"y": 1}, {"sigam": 1})


@pytest.mark.parametrize(
    ("text", "data", "inits", "line", "words"),
    [
        (NORMAL, {"y": 1}, {"sigma": 12}, 4, ["initial value of sigma is 12", "5"]),
        (NORMAL, {"y": 1}, {"mu": np.inf}, 5, ["initial value of mu"]),
        (NORMAL, {"y": 1}, {"mu": [1, 2]}, 5, ["mu", "a vector of 2", "one number"]),
        (NORMAL, {"y": 1}, {"y": 2}, 2, ["y", "2", "data"]),
        (NORMAL, {"y": 1}, {"tau": 77}, 3, ["tau", "77", "<-"]),
        (OCCUPANCY, {"y": [0, 1, 0]}, {"z": [0, 0, 0]}, 2, ["initial value z[2] = 0", "y[2]"]),
        (OCCUPANCY, {"y": [0, 0, 0]}, {"z": [0, 0.5, 0]}, 2, ["initial value of z[2] is 0.5", "whole"]),
    ],
)
def test_wrong_inits_are_explained(text, data, inits, line, words):
    with pytest.raises(BugsError) as caught:
        starts(text, data, inits)
    assert caught.value.line == line
    assert all(word in str(caught.value) for word in words)


def test_inits_may_make_a_probability_round_to_one():
    text = "logit(p) <- b; y ~ dbin(p, 10); b ~ dnorm(0, 0.001)"
    assert (starts(text, {"y": 4}, {"b": 60})["b"] == 60).all()


def test_winbugs_models_may_have_discrete_inits_that_conflict():
    with pytest.warns(BugsWarning, match="changed to possible ones"):
        z = starts(OCCUPANCY, {"y": [0, 1, 0]}, {"z": [1, 0, 0]}, dialect="winbugs")["z"]
    assert (z == [1, 1, 0]).all()


@pytest.mark.parametrize("prior", ["dgamma(1, 0.0001)", "dunif(0, 100)", "dnorm(0, 1.0E-6) T(0, )"])
def test_a_shape_with_a_vague_prior_starts_small(prior):
    assert (starts(f"k ~ {prior}; t ~ dweib(k, 1)", {"t": 40})["k"] < 3).all()


def test_inits_for_a_spatial_field_are_centred_and_an_island_stays_at_zero():
    field = starts(
        "S[1:4] ~ car.normal(adj[], w[], num[], 1); for (i in 1:4) { y[i] ~ dpois(exp(S[i])) }",
        {"adj": [2, 1, 3, 2], "w": [1, 1, 1, 1], "num": [1, 2, 1, 0], "y": [1, 1, 1, 1]},
        {"S": [1, 1, 4, NA]},
    )["S"]
    assert (field == [-1, -1, 2, 0]).all()


def test_a_search_among_discrete_nodes_leaves_out_the_tables_that_they_only_read():
    text = """model { for (i in 1:50) { for (s in 1:30) { q[i,s] <- p * equals(s, 30) }
        z[i] ~ dcat(w[]); y[i] ~ dbern(q[i,z[i]]) }; p ~ dunif(0, 1) }"""
    graph = Model(text, {"w": np.ones(30), "y": np.ones(50)}).graph
    problem = Problem(graph, graph.stochastic, allow_saturation=False)
    (start,) = find_starts(graph, graph.stochastic, [{}], [np.random.default_rng(1)], problem=problem)
    assert (start[graph.variables["z"].cells] == 30).all()
    assert problem.discrete_dependence.flow.children.nnz < 10 * 50
