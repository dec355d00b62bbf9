"""Merging the states of a formula's variable that nothing below it tells apart (lumping; Kemeny and Snell 1960).

Under `sum(z[]) > 0`, each partial sum keeps two states, zero and more, so the circuit is linear in the nodes.
"""

from dataclasses import replace

import numpy as np

from bugspy.jit import jit
from bugspy.plan.elimination.fingerprints import scrambled
from bugspy.plan.elimination.network import IMPOSSIBLE, Network, is_possible


def lumped(network: Network, possible: np.ndarray, codes: np.ndarray, formulas: int) -> tuple[Network, np.ndarray]:
    """The same total over fewer possible states. Entries have equal `codes` only where they are equal.

    The last `formulas` variables are functions of others, as the last `formulas` tables say in the same order.
    """
    merged, possible = replace(network, entries=network.entries.copy()), possible.copy()
    _lump(merged.arrays(), *network.users(), formulas, codes.copy(), possible, np.zeros(len(possible), np.uint64))
    return merged, possible


@jit
def _stride(arrays: tuple, table: int, variable: int) -> int:
    """The step between a table's entries for successive states of one of its variables."""
    state_starts, scope_starts, scopes, _, _ = arrays
    stride, k = 1, scope_starts[table + 1] - 1
    while scopes[k] != variable:
        stride *= state_starts[scopes[k] + 1] - state_starts[scopes[k]]
        k -= 1
    return stride


@jit
def _determines(arrays: tuple, table: int, variable: int) -> bool:
    """Whether a table leaves a variable at most one state, given its other variables. Merging is then exact."""
    state_starts, scope_starts, scopes, entry_starts, entries = arrays
    found = False
    for k in range(scope_starts[table], scope_starts[table + 1]):
        found |= scopes[k] == variable
    if not found:
        return False
    stride, size = _stride(arrays, table, variable), state_starts[variable + 1] - state_starts[variable]
    for block in range(entry_starts[table], entry_starts[table + 1], stride * size):
        for row in range(block, block + stride):
            allowed = 0
            for state in range(size):
                allowed += entries[row + state * stride] != IMPOSSIBLE
            if allowed > 1:
                return False
    return True


@jit
def _lump(
    arrays: tuple,
    user_starts: np.ndarray,
    users: np.ndarray,
    formulas: int,
    codes: np.ndarray,
    possible: np.ndarray,
    signatures: np.ndarray,
) -> None:
    state_starts, scope_starts, scopes, entry_starts, entries = arrays
    for back in range(1, formulas + 1):  # a formula's users come after it
        variable, tie = len(state_starts) - 1 - back, len(scope_starts) - 1 - back
        if tie < 0 or not _determines(arrays, tie, variable):
            continue
        first, size = state_starts[variable], state_starts[variable + 1] - state_starts[variable]
        for table in users[user_starts[variable] : user_starts[variable + 1]]:
            scope, stride = scopes[scope_starts[table] : scope_starts[table + 1]], _stride(arrays, table, variable)
            for entry in range(entry_starts[table + 1] - entry_starts[table] if table != tie else 0):
                place, state = entry_starts[table] + entry, entry // stride % size
                if entries[place] != IMPOSSIBLE and is_possible(state_starts, scope, entry, possible):
                    row = scrambled(np.uint64(place - state * stride + 1))
                    signatures[first + state] += scrambled(row ^ codes[place])
        stride = _stride(arrays, tie, variable)
        for place in range(entry_starts[tie], entry_starts[tie + 1]):
            state, kept = (place - entry_starts[tie]) // stride % size, 0
            if entries[place] != IMPOSSIBLE and possible[first + state]:
                while not (possible[first + kept] and signatures[first + kept] == signatures[first + state]):
                    kept += 1
                target = place - (state - kept) * stride
                entries[target], codes[target] = entries[place], codes[place]
        for state in range(first, first + size):
            for kept in range(first, state):
                possible[state] &= not (possible[kept] and signatures[kept] == signatures[state])
