"""Bucket elimination (Dechter 1999), recorded as a circuit in which equal subformulas are one node."""

from dataclasses import dataclass

import numpy as np

from bugspy.jit import jit
from bugspy.plan.elimination.circuit import Circuit
from bugspy.plan.elimination.network import CERTAIN, FIRST_INPUT, IMPOSSIBLE, Network, offsets
from bugspy.plan.elimination.triangulate import Triangulation


@dataclass(frozen=True, eq=False)
class Elimination:
    """The circuit for a network's total, and the way back from its terms to the states of the variables.

    Given the states of its separator (in C order), step `k` has a choice, from `choice_starts[k]` on. It is the
    node whose terms are the variable's states, or `~state` where only one is possible.
    """

    circuit: Circuit
    triangulation: Triangulation
    choice_starts: np.ndarray
    choices: np.ndarray

    def most_probable(self, log_inputs: np.ndarray) -> tuple[np.ndarray, float]:
        """The states with the largest product, and its log."""
        circuit, tree = self.circuit, self.triangulation
        value = np.zeros(circuit.nodes)
        value[IMPOSSIBLE], value[FIRST_INPUT : circuit.first] = -np.inf, log_inputs
        best, states = np.zeros(circuit.nodes, np.int64), np.zeros(len(tree.sizes), np.int64)
        _maximise(circuit.first, circuit.starts, circuit.terms, value, best)
        chosen = np.where(self.choices < 0, ~self.choices, best[np.maximum(self.choices, 0)])
        _trace_back(tree.sizes, tree.order, tree.separator_starts, tree.separators, self.choice_starts, chosen, states)
        return states, float(value[circuit.roots] @ circuit.weights)


def eliminate(network: Network, triangulation: Triangulation, inputs: int) -> Elimination:
    """Sum the network's product over all its variables, which the triangulation must cover."""
    tree, steps = triangulation, len(triangulation.order)
    choice_starts = offsets(tree.message_sizes)
    # Each step's message joins the tables, and each table goes to the bucket of its earliest variable.
    scope_starts = np.append(network.scope_starts[:-1], len(network.scopes) + tree.separator_starts)
    scopes = np.append(network.scopes, tree.separators)
    entry_starts = np.append(network.entry_starts[:-1], len(network.entries) + choice_starts)
    entries = np.append(network.entries, np.zeros(choice_starts[-1], np.int32))
    arities = np.diff(scope_starts)
    bucket = np.full(len(arities), steps)
    np.minimum.at(bucket, np.repeat(np.arange(len(arities)), arities), np.argsort(tree.order)[scopes])
    members = np.lexsort([arities, bucket])  # small tables are multiplied first
    counts = np.bincount(bucket, minlength=steps + 1)

    first, room = FIRST_INPUT + inputs, int(tree.clique_sizes @ np.maximum(counts[:-1], 1)) + 1
    starts, terms = np.zeros(first + room + 1, np.int64), np.empty((room, 3), np.int32)
    count, choices = np.array([first]), np.empty(choice_starts[-1], np.int32)
    store = starts, terms, count, np.zeros(2 << room.bit_length(), np.int32)
    widest = int(tree.clique_sizes.max(initial=1))
    scratch = np.zeros(len(network.sizes), np.int64), np.empty(widest, np.int64), np.empty((widest, 2), np.int64)
    tables = scope_starts, scopes, entry_starts, entries
    _sum_buckets(network.sizes, tree.order, offsets(counts), members, tables, store, scratch, choices)

    finished = np.flatnonzero(arities == 0)
    roots, first_table, weights = np.unique(entries[entry_starts[finished]], return_index=True, return_counts=True)
    # Inputs lie in the order of the variables, so each root ranks by the last variable in its junction tree.
    last_variable = np.zeros(len(arities), np.int64)
    np.maximum.at(last_variable, network.tables + tree.root_steps, tree.order)
    whole = Circuit(inputs, starts[: count[0] + 1], terms[: starts[count[0]]], roots, weights)
    circuit, number = whole.compacted(ranks=last_variable[finished[first_table]])
    return Elimination(circuit, tree, choice_starts, np.where(choices < 0, choices, number[np.maximum(choices, 0)]))


@jit
def _intern(store: tuple, length: int) -> int:
    """The node for the `length` terms that have been written after the last node's."""
    starts, terms, count, slots = store
    begin, code = starts[count[0]], 0
    for t in range(begin, begin + length):
        for k in range(3):
            code = (code ^ code >> 29 ^ terms[t, k]) * 0x2545F4914F6CDD1D
    slot = code >> 24 & len(slots) - 1
    while slots[slot]:
        node = slots[slot]
        same = starts[node + 1] - starts[node] == length
        for t in range(length if same else 0):
            for k in range(3):
                same &= terms[starts[node] + t, k] == terms[begin + t, k]
        if same:
            return node
        slot = slot + 1 & len(slots) - 1
    slots[slot] = count[0]
    count[0] += 1
    starts[count[0]] = begin + length
    return slots[slot]


@jit
def _product(store: tuple, a: int, b: int) -> int:
    if min(a, b) == IMPOSSIBLE:
        return IMPOSSIBLE
    if min(a, b) == CERTAIN:
        return max(a, b)
    starts, terms, count, _ = store
    t = starts[count[0]]
    terms[t, 0], terms[t, 1], terms[t, 2] = a, b, 0
    return _intern(store, np.int64(1))


@jit
def _sum_buckets(
    sizes: np.ndarray,
    order: np.ndarray,
    member_starts: np.ndarray,
    members: np.ndarray,
    tables: tuple,
    store: tuple,
    scratch: tuple,
    choices: np.ndarray,
) -> None:
    scope_starts, scopes, entry_starts, entries = tables
    starts, terms, count, _ = store
    stride, index, pairs = scratch
    first_message = len(scope_starts) - 1 - len(order)
    for step in range(len(order)):
        message, size = first_message + step, sizes[order[step]]
        rows = entry_starts[message + 1] - entry_starts[message]
        for entry in range(rows * size):
            pairs[entry, 0] = pairs[entry, 1] = CERTAIN
        for table in members[member_starts[step] : member_starts[step + 1]]:
            length = 1
            for k in range(scope_starts[table + 1] - 1, scope_starts[table] - 1, -1):
                stride[scopes[k]] = length
                length *= sizes[scopes[k]]
            # Where each entry of the clique stands in the table. The step's own variable runs fastest.
            index[0], length = entry_starts[table], 1
            for k in range(scope_starts[message + 1], scope_starts[message] - 1, -1):
                variable = order[step] if k == scope_starts[message + 1] else scopes[k]
                for entry in range(length, length * sizes[variable]):
                    index[entry] = index[entry - length] + stride[variable]
                length *= sizes[variable]
                stride[variable] = 0
            for entry in range(length):
                pairs[entry, 0] = _product(store, pairs[entry, 0], pairs[entry, 1])
                pairs[entry, 1] = entries[index[entry]]
        for row in range(rows):
            begin = end = starts[count[0]]
            for state in range(size):
                a, b = pairs[row * size + state, 0], pairs[row * size + state, 1]
                if min(a, b) != IMPOSSIBLE:
                    terms[end, 0], terms[end, 1], terms[end, 2] = a, b, state
                    end += 1
            node = choice = IMPOSSIBLE
            if end - begin > 1:
                node = choice = _intern(store, end - begin)
            elif end > begin:
                choice = ~terms[begin, 2]
                node = _product(store, np.int64(terms[begin, 0]), np.int64(terms[begin, 1]))
            entries[entry_starts[message] + row] = node
            choices[entry_starts[message] - entry_starts[first_message] + row] = choice


@jit
def _maximise(first: int, starts: np.ndarray, terms: np.ndarray, value: np.ndarray, best: np.ndarray) -> None:
    for node in range(first, len(value)):
        value[node], best[node] = -np.inf, terms[starts[node], 2]
        for t in range(starts[node], starts[node + 1]):
            if value[terms[t, 0]] + value[terms[t, 1]] > value[node]:
                value[node], best[node] = value[terms[t, 0]] + value[terms[t, 1]], terms[t, 2]


@jit
def _trace_back(
    sizes: np.ndarray,
    order: np.ndarray,
    separator_starts: np.ndarray,
    separators: np.ndarray,
    choice_starts: np.ndarray,
    chosen: np.ndarray,
    states: np.ndarray,
) -> None:
    for step in range(len(order) - 1, -1, -1):
        row = 0
        for variable in separators[separator_starts[step] : separator_starts[step + 1]]:
            row = row * sizes[variable] + states[variable]
        states[order[step]] = chosen[choice_starts[step] + row]
