"""Large data are shared or taken in blocks, and that changes no value."""

import numpy as np
import pytest
from scipy import stats

import bugspy
from bugspy.algebra.expr import evaluate, walk
from bugspy.algebra.tensor import Workspace
from bugspy.plan.problem import lower
from bugspy.plan.space import CellMap, Space

LINES = """model {
  for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b * x[i], w[i]) }
  for (j in 1:3) { a[j] ~ dflat() }
  b ~ dflat()
}"""


def test_squares_that_are_factored_in_blocks_keep_their_sum():
    rng, size = np.random.default_rng(0), 100_000
    x, y, w, g = (
        rng.normal(size=size),
        rng.normal(size=size),
        rng.gamma(2, size=size),
        rng.choice(3, size, p=[0.5, 0.4, 0.1]),
    )
    model = bugspy.Model(LINES, {"N": size, "x": x, "y": y, "w": w, "g": g + 1})
    problem, a = lower(model.graph), np.array([0.3, -1, 2])
    memory = problem.space.values.copy()
    memory[model.graph.variables["a"].cells], memory[model.graph.variables["b"].cells] = a, 0.7
    assert sum(term.size for term in problem.terms) < 20
    total = sum(evaluate(term.guarded, memory, (term.size,)).sum() for term in problem.terms)
    assert total == pytest.approx(stats.norm.logpdf(y, a[g] + 0.7 * x, w**-0.5).sum(), rel=1e-12)

    columns = [node.data for node in walk(f.log_density for f in problem.factors) if node.op == "const"]
    assert any(np.shares_memory(column, model.dataset.arrays["x"]) for column in columns)
    assert x.flags.writeable and not any(np.shares_memory(column, x) for column in columns)


def test_spaces_that_continue_one_workspace_grow_apart():
    base = Workspace()
    base.fix(base.allocate(2), [1, 2])
    spaces = [Space(base), Space(base), base]
    assert np.shares_memory(spaces[0].values, base.values)
    for number, space in enumerate(spaces):
        space.fix(space.allocate(1), 10 + number)
    assert [space.values[1:].tolist() for space in spaces] == [[1, 2, 10], [1, 2, 11], [1, 2, 12]]


def test_cells_that_are_given_back_are_blank_again():
    space = Workspace()
    space.fix(space.allocate(3), 5)
    space.shrink(2)
    space.allocate(2)
    assert space.values[1:].tolist() == [5, 0, 0] and space.known[1:].tolist() == [True, False, False]


def test_a_cell_map_gives_the_default_on_both_sides_and_between():
    found = CellMap(np.array([7, 4]), np.array([20, 21]), 99)[np.arange(10).reshape(2, 5)]
    assert found.tolist() == [[99, 99, 99, 99, 21], [99, 99, 20, 99, 99]]
