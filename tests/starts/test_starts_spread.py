"""Nodes that limit one another start spread out, and near the data."""

import numpy as np
import pytest
from starts_support import starts

import bugspy

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*form a cycle")
seeds = pytest.mark.parametrize("seed", range(3))

# Beds of sediment lie in order, and each holds three finds. The gauge that dates a find has ripples.
BEDS = """
edge[1] ~ dunif(0, edge[2]); for (k in 2:5) { edge[k] ~ dunif(edge[k-1], edge[k+1]) }; edge[6] ~ dunif(edge[5], 9000)
for (i in 1:15) { age[i] ~ dunif(edge[bed[i]], edge[bed[i]+1]); y[i] ~ dnorm(age[i] + 30 * sin(age[i] / 15), 0.0004) }
"""
FINDS = {"bed": np.repeat(np.arange(1, 6), 3), "y": 300.0 * np.arange(1, 16)}


@seeds
def test_flat_ordered_nodes_start_where_the_data_put_them(seed):
    found = starts(BEDS, FINDS, seed=seed, dialect="winbugs")
    assert (np.diff(found["edge"]) > 300).all()
    assert np.abs(found["age"] - FINDS["y"]).max() < 1300
    assert len(set(found["edge"][:, 2])) == 4


def test_flat_ordered_nodes_are_not_trapped_by_ripples():
    model = bugspy.Model(f"model {{ {BEDS} }}", FINDS, dialect="winbugs")
    age = bugspy.Sampler(model, chains=2, seed=1, updates="single-site").sample(1000, ["age"])["age"]
    assert np.abs(age.mean(axis=1) - FINDS["y"]).max() < 100


@pytest.mark.parametrize("prior", ["dflat() I(a[k-1], )", "dnorm(0, 1.0E-10) T(a[k-1], )", "dunif(a[k-1], 1.0E5)"])
@pytest.mark.parametrize("y", [1900 + 20 * np.arange(6), -8000 + 1000 * np.arange(6)])
def test_a_vague_ordered_vector_moves_to_distant_data(prior, y):
    text = (
        f"a[1] ~ dnorm(0, 1.0E-10); for (k in 2:6) {{ a[k] ~ {prior} }}; for (k in 1:6) {{ y[k] ~ dnorm(a[k], 0.1) }}"
    )
    a = starts(text, {"y": y})["a"]
    assert (np.diff(a) > 0).all() and np.abs(a - y).max() < 0.4 * np.ptp(y)


def test_separate_bunches_go_their_own_ways_and_inits_stay():
    y = np.array([[100, 200, 300], [-9000, -6000, -3000], [1, 2, 3]])
    a = starts(
        """for (j in 1:3) { a[j,1] ~ dnorm(0, 1.0E-10); for (k in 2:3) { a[j,k] ~ dnorm(0, 1.0E-10) T(a[j,k-1], ) }
          for (k in 1:3) { y[j,k] ~ dnorm(a[j,k], 1) } }""",
        {"y": y},
        {"a": [[np.nan] * 3, [np.nan] * 3, [7, 8, 9]]},
    )["a"]
    assert np.abs(a[:, :2] / y[:2] - 1).max() < 0.5 and (a[:, 2] == [7, 8, 9]).all()
