"""Tables over finite variables, and the states that their zeros rule out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from bugspy.algebra.distinct import segments
from bugspy.jit import jit

# An entry of a table is one of these constants, or `FIRST_INPUT` plus the number of an input.
IMPOSSIBLE, CERTAIN, FIRST_INPUT = 0, 1, 2
_BLOCK = 4096


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where consecutive segments start, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def gather(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the chosen segments once they are packed together, and the places of their elements."""
    lengths = starts[chosen + 1] - starts[chosen]
    segment, place = segments(lengths)
    return offsets(lengths), starts[chosen][segment] + place


def cache_blocks(component: np.ndarray) -> np.ndarray:
    """For each item, the number of a run of whole components whose items fit the processor's cache together."""
    return offsets(np.bincount(component))[component] // _BLOCK


@dataclass(frozen=True, eq=False)
class Network:
    """A product of tables. Variable `v` has the states 0 to `sizes[v] - 1`.

    Table `t` is over the distinct variables `scopes[scope_starts[t] : scope_starts[t + 1]]`. Its entries start at
    `entry_starts[t]`, in C order. They name inputs, whose values come later, so one circuit serves for all values.
    """

    sizes: np.ndarray
    scope_starts: np.ndarray
    scopes: np.ndarray
    entry_starts: np.ndarray
    entries: np.ndarray

    @staticmethod
    def of(sizes: np.ndarray, blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> "Network":
        """From blocks of like tables: their scopes (tables, variables), and their entries (tables, ...)."""
        pairs = [(np.asarray(scopes), np.asarray(entries)) for scopes, entries in blocks if len(scopes)]

        def packed(arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            lengths = np.repeat([a[0].size for a in arrays], np.array([len(a) for a in arrays], int))
            return offsets(lengths), np.concatenate([[], *(a.ravel() for a in arrays)]).astype(np.int32)

        return Network(np.asarray(sizes, np.int64), *packed([s for s, _ in pairs]), *packed([e for _, e in pairs]))

    @property
    def tables(self) -> int:
        return len(self.scope_starts) - 1

    @property
    def arities(self) -> np.ndarray:
        return np.diff(self.scope_starts)

    @cached_property
    def state_starts(self) -> np.ndarray:
        """Where each variable's states start, in a list of all states."""
        return offsets(self.sizes)

    def take(self, tables: np.ndarray) -> "Network":
        scope_starts, members = gather(self.scope_starts, tables)
        entry_starts, places = gather(self.entry_starts, tables)
        return Network(self.sizes, scope_starts, self.scopes[members], entry_starts, self.entries[places])

    def components(self) -> np.ndarray:
        """The number of each variable's connected component."""
        first = self.scopes[np.repeat(self.scope_starts[:-1], self.arities)]
        links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, self.scopes)), (len(self.sizes),) * 2)
        return connected_components(links, directed=False)[1]

    def possible_states(self) -> np.ndarray:
        """A mask over all states of those that each table supports (arc consistency)."""
        possible = np.ones(self.state_starts[-1], bool)
        scratch = np.arange(self.tables), np.ones(self.tables, bool), np.zeros_like(possible)
        _propagate(self.arrays(), *self.users(), possible, scratch)
        return possible

    def restricted(self, possible: np.ndarray) -> "Network":
        """The network on a mask of states, which are numbered afresh. Variables with one state leave the scopes."""
        kept = np.zeros(len(self.entries), bool)
        _mark_entries(self.arrays(), possible, kept)
        sizes = np.diff(offsets(possible)[self.state_starts])
        free = sizes[self.scopes] > 1
        scope_starts, entry_starts = offsets(free)[self.scope_starts], offsets(kept)[self.entry_starts]
        return Network(sizes, scope_starts, self.scopes[free], entry_starts, self.entries[kept])

    def users(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts of each variable's tables, and those tables."""
        tables = np.repeat(np.arange(self.tables), self.arities)[np.argsort(self.scopes, kind="stable")]
        return offsets(np.bincount(self.scopes, minlength=len(self.sizes))), tables

    def arrays(self) -> tuple[np.ndarray, ...]:
        """The network as jitted code takes it."""
        return self.state_starts, self.scope_starts, self.scopes, self.entry_starts, self.entries


@jit
def is_possible(state_starts: np.ndarray, scope: np.ndarray, entry: int, possible: np.ndarray) -> bool:
    for k in range(len(scope) - 1, -1, -1):
        first = state_starts[scope[k]]
        entry, state = divmod(entry, state_starts[scope[k] + 1] - first)
        if not possible[first + state]:
            return False
    return True


@jit
def _mark_entries(arrays: tuple, possible: np.ndarray, kept: np.ndarray) -> None:
    state_starts, scope_starts, scopes, entry_starts, _ = arrays
    for table in range(len(scope_starts) - 1):
        scope, first = scopes[scope_starts[table] : scope_starts[table + 1]], entry_starts[table]
        for entry in range(entry_starts[table + 1] - first):
            kept[first + entry] = is_possible(state_starts, scope, entry, possible)


@jit
def _propagate(arrays: tuple, user_starts: np.ndarray, users: np.ndarray, possible: np.ndarray, scratch: tuple) -> None:
    state_starts, scope_starts, scopes, entry_starts, entries = arrays
    stack, waiting, supported = scratch
    top = len(stack)
    while top:
        top -= 1
        table = stack[top]
        waiting[table] = False
        scope, first = scopes[scope_starts[table] : scope_starts[table + 1]], entry_starts[table]
        for entry in range(entry_starts[table + 1] - first):
            if entries[first + entry] != IMPOSSIBLE and is_possible(state_starts, scope, entry, possible):
                rest = entry
                for k in range(len(scope) - 1, -1, -1):
                    rest, state = divmod(rest, state_starts[scope[k] + 1] - state_starts[scope[k]])
                    supported[state_starts[scope[k]] + state] = True
        for variable in scope:
            changed = False
            for state in range(state_starts[variable], state_starts[variable + 1]):
                changed |= possible[state] and not supported[state]
                possible[state], supported[state] = supported[state], False
            if changed:
                for user in users[user_starts[variable] : user_starts[variable + 1]]:
                    if not waiting[user]:
                        waiting[user], stack[top] = True, user
                        top += 1
