"""Arithmetic circuits (Darwiche 2003): a network's total, whose derivatives are its marginals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bugspy.algebra.plates import Routine
from bugspy.jit import jit
from bugspy.plan.elimination import passes
from bugspy.plan.elimination.network import FIRST_INPUT, cache_blocks, gather


@dataclass(frozen=True, eq=False)
class Circuit:
    """Nodes that are sums of products of two earlier nodes. The first nodes are 0, 1 and the inputs.

    Node `n` has the rows `starts[n]:starts[n + 1]` of `terms`: two operands, and the state that the term stands
    for. The total is the product of the `roots`, each to the power of its weight.
    """

    inputs: int
    starts: np.ndarray
    terms: np.ndarray
    roots: np.ndarray
    weights: np.ndarray

    @property
    def first(self) -> int:
        """The first node that has terms."""
        return FIRST_INPUT + self.inputs

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    def log_total(self, log_inputs: np.ndarray) -> float:
        return float(self._forward(log_inputs)[0])

    def expected_counts(self, log_inputs: np.ndarray) -> tuple[float, np.ndarray]:
        """The log total, and its derivative by each log input: the expected number of tables that select it.

        For an input that stands in one entry, this is the probability of that entry's states.
        """
        values, counts = self._forward(log_inputs), np.zeros(self.inputs)
        passes.run_reverse(self.program, values, np.ones(1 + self.nodes), counts)
        return float(values[0]), counts

    def compacted(self, *, keep_inputs: bool = True, ranks: np.ndarray | None = None) -> tuple["Circuit", np.ndarray]:
        """The circuit without what no root needs, and each node's new number (0 if it is gone).

        Within a block of roots, nodes are sorted by depth and length, so that the processor can overlap them and
        predict its branches. Blocks follow the roots' `ranks`, which should be close where their inputs are.
        """
        owner, depth = np.full(self.nodes, len(self.roots)), np.zeros(self.nodes, np.int64)
        owner[self.roots if ranks is None else self.roots[np.argsort(ranks)]] = np.arange(len(self.roots))
        _survey(self.starts, self.terms, owner, depth)
        used = owner < len(self.roots)
        used[: self.first if keep_inputs else FIRST_INPUT] = True
        inner = self.first + np.flatnonzero(used[self.first :])
        inner = inner[np.lexsort([np.diff(self.starts)[inner], depth[inner], cache_blocks(owner[inner])])]
        kept = np.append(np.flatnonzero(used[: self.first]), inner)
        number = np.zeros(self.nodes, np.int32)
        number[kept] = np.arange(len(kept))
        starts, rows = gather(self.starts, kept)
        terms = self.terms[rows]
        terms[:, :2] = number[terms[:, :2]]
        inputs = int(used[FIRST_INPUT : self.first].sum())
        return Circuit(inputs, starts, terms, number[self.roots], self.weights), number

    @cached_property
    def program(self) -> np.ndarray:
        """The one array that `passes` reads."""
        header = [self.first, self.nodes, len(self.roots)]
        parts = header, self.starts, self.roots, self.weights, self.terms[:, :2].ravel()
        return np.concatenate(parts).astype(np.int32)

    @property
    def outputs(self) -> int:
        """The length of a forward pass's result, which begins with the log total."""
        return self.first_term + len(self.terms)

    @property
    def first_sum(self) -> int:
        """Where a forward pass leaves the sum of each node's terms."""
        return 1 + 2 * self.nodes

    @property
    def first_term(self) -> int:
        """Where it leaves the terms, each on the scale of its node's sum."""
        return 1 + 3 * self.nodes

    def routine(self) -> Routine:
        """The forward pass, from the log inputs, for use in a plate."""
        work = 20.0 * self.inputs + 15.0 * (self.nodes - self.first + len(self.terms) + len(self.roots))
        return Routine(
            "circuit",
            lambda rows: np.array([self._forward(row) for row in rows]),
            passes.forward,
            passes.reverse,
            cost=lambda _: work,
            table=self.program,
        )

    def _forward(self, log_inputs: np.ndarray) -> np.ndarray:
        if len(log_inputs) != self.inputs:
            raise ValueError(f"the circuit has {self.inputs} inputs, not {len(log_inputs)}")
        values = np.zeros(self.outputs)
        passes.run_forward(self.program, np.array(log_inputs, np.float64), values)
        return values


@jit
def _survey(starts: np.ndarray, terms: np.ndarray, owner: np.ndarray, depth: np.ndarray) -> None:
    """Give each node the first root that needs it, and its height above the inputs."""
    for node in range(len(owner) - 1, -1, -1):
        for t in range(starts[node], starts[node + 1]):
            for k in range(2):
                owner[terms[t, k]] = min(owner[terms[t, k]], owner[node])
    for node in range(len(owner)):
        for t in range(starts[node], starts[node + 1]):
            depth[node] = max(depth[node], depth[terms[t, 0]] + 1, depth[terms[t, 1]] + 1)
