"""A problem's factors as a network of tables, and the plates that compute the tables' entries."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse

from bugspy.algebra import ops
from bugspy.algebra.distinct import classes_of, segments
from bugspy.algebra.expr import CELL, Expr, const, load, take
from bugspy.algebra.plates import Assign
from bugspy.plan.elimination.fingerprints import Fingerprints, mix
from bugspy.plan.elimination.lumping import lumped
from bugspy.plan.elimination.network import CERTAIN, FIRST_INPUT, IMPOSSIBLE, Network, gather, offsets
from bugspy.plan.elimination.scopes import Scopes
from bugspy.plan.factor import ONE, ZERO, Factor
from bugspy.plan.inline import Definitions
from bugspy.plan.slicing import mask_of

_FEW_STATES, _LONG = 4, 24  # a plate is split by state if the pieces are this few, or on average this long
SHORT_SUM, _LONG_SUM = 6, 32  # terms that are written out in a formula: always, and in a long plate
_WORTH_MERGING = 0.7


class Tables:
    """The factors that depend on the variables of `scopes`, for each joint state of their own variables.

    With `prune`, states that the tables' zeros rule out are dropped. A factor whose variables are then all fixed
    is in `fixed_factors`. The others are multiplied where they have one scope, and make up `network`. Each input of
    the network is a sum of *potentials*, which are the distinct log densities of single factors in single states.

    The last `formulas` variables stand for formulas (see `divorce`). One of their states may stand for several.
    """

    def __init__(self, scopes: Scopes, *, prune: bool = True, formulas: int = 0) -> None:
        self.definitions = definitions = scopes.problem.definitions
        self._expanded = scopes.expanded_factors()
        factors = [factor for factor, _ in self._expanded]
        self._starts = offsets(np.array([factor.size for factor in factors], int))
        value, self._codes = _fingerprints(definitions, factors)
        # Until the tables are multiplied, an entry's input is its instance among the expanded factors.
        entries = np.where(value == -np.inf, IMPOSSIBLE, FIRST_INPUT + np.arange(len(value))).astype(np.int32)
        entry_starts = offsets(scopes.entries(scopes.tables).astype(int))
        whole = Network(scopes.variables.sizes, *scopes.of(scopes.tables), entry_starts, entries)
        self.possible = whole.possible_states() if prune else np.ones(whole.state_starts[-1], bool)
        if formulas:
            whole, self.possible = lumped(whole, self.possible, self._codes, formulas)
        kept = whole.restricted(self.possible)
        self._fixed = kept.take(np.flatnonzero(kept.arities == 0)).entries - FIRST_INPUT
        self.feasible = bool(kept.sizes.all() and (self._fixed >= 0).all())
        self._multiply(kept.take(np.flatnonzero(kept.arities > 0)), value == 0)

    @property
    def inputs(self) -> int:
        return int(self.sums.shape[0])

    def _multiply(self, network: Network, neutral: np.ndarray) -> None:
        scope_codes = np.zeros(network.tables, np.uint64)
        np.add.at(scope_codes, segments(network.arities)[0], mix(network.scopes, 0))
        same_scope = classes_of(scope_codes)
        joint = network.take(same_scope.first())
        table, place = segments(np.diff(network.entry_starts))
        row = joint.entry_starts[same_scope.label[table]] + place
        instance = network.entries - FIRST_INPUT
        impossible = np.zeros(len(joint.entries), bool)
        impossible[row[instance < 0]] = True
        counted = ~impossible[row] & ~neutral[instance]
        row, instance = row[counted], instance[counted]

        same_code = classes_of(self._codes[instance])
        first = same_code.first()
        self._instances = np.sort(instance[first])  # one for each potential
        potential = classes_of(instance[first]).label[same_code.label]
        shape = len(joint.entries), len(first)
        sums = scipy.sparse.csr_array((np.ones(len(row)), (row, potential)), shape=shape)
        sum_codes = np.zeros(len(joint.entries), np.uint64)
        np.add.at(sum_codes, row, mix(potential, 0))
        filled = np.flatnonzero(np.diff(sums.indptr))
        same_sum = classes_of(sum_codes[filled])
        rows = filled[same_sum.first()]
        last = self._instances[sums.indices[sums.indptr[rows + 1] - 1]]
        state = np.concatenate([np.zeros(0, int), *(state for _, state in self._expanded)])[last]
        factor = np.searchsorted(self._starts, last, side="right")
        order = np.lexsort([last, state, factor, np.diff(sums.indptr)[rows]])  # as the potentials are stored
        entries = np.where(impossible, IMPOSSIBLE, CERTAIN).astype(np.int32)
        entries[filled] = FIRST_INPUT + np.argsort(order)[same_sum.label]
        self.network = replace(joint, entries=entries)
        self.sums = sums[rows[order]]  # (input, potential), short rows first

    def keep_only(self, inputs: np.ndarray) -> None:
        """Make the inputs outside a mask constant. Their states never occur, and may make no sense."""
        self.sums.data *= np.repeat(inputs, np.diff(self.sums.indptr))
        self.sums.eliminate_zeros()

    def _groups(self, instances: np.ndarray) -> list[tuple[Factor, np.ndarray]]:
        """Ascending instances as plates, each with its places among them. One state's constants simplify well."""
        found = []
        ends = np.searchsorted(instances, self._starts)
        for k, (factor, state) in enumerate(self._expanded):
            if len(own := instances[ends[k] : ends[k + 1]] - self._starts[k]):
                states = classes_of(state[own])
                split = states.total <= _FEW_STATES or len(own) >= _LONG * states.total <= _LONG * 16
                for members in states.members() if split else [np.arange(len(own))]:
                    found.append((factor.take(own[members]), ends[k] + members))
        return found

    def fixed_factors(self) -> list[Factor]:
        instances, weights = [np.zeros(0, int)], [np.zeros(0, int)]
        fixed = np.sort(self._fixed)
        for own in np.split(fixed, np.searchsorted(fixed, self._starts[1:-1])):
            same_code = classes_of(self._codes[own])
            first, counts = same_code.first(), np.bincount(same_code.label)
            merged = len(first) <= _WORTH_MERGING * len(own)
            instances.append(own[np.sort(first)] if merged else own)
            weights.append(counts[np.argsort(first)] if merged else np.ones(len(own), int))
        weight, found = np.concatenate(weights), []
        for factor, places in self._groups(np.concatenate(instances)):
            weighted = replace(factor, log_density=weight[places] * factor.log_density, confines=None)
            found += self.definitions.inline(weighted)
        return [factor for factor in found if factor.log_density is not ZERO or factor.valid is not ONE]

    def warnings(self) -> list[Factor]:
        """Factors that only count the invalid parameters of states, to which the tables give no weight."""
        used = self._instances[mask_of(len(self._instances), self.sums.indices)]
        checks = [factor for factor, _ in self._groups(used) if factor.counter is not None]
        inlined = (part for factor in checks for part in self.definitions.inline(factor))
        return [replace(factor, log_density=ZERO, advisory=True) for factor in inlined if factor.valid is not ONE]

    @cached_property
    def potentials(self) -> "Potentials":
        plates = []
        for factor, places in self._groups(self._instances):
            barrier = ops.where(factor.valid, 0.0, -np.inf)
            plates += self.definitions.inline(Assign(places, factor.log_density + barrier))
        return Potentials(self.definitions, plates, len(self._instances))

    def input_cells(self, inputs: np.ndarray) -> np.ndarray:
        """New consecutive cells that the definitions fill with the logs of the given ascending inputs."""
        return self.potentials.store(self.sums[inputs])

    @cached_property
    def forms(self) -> tuple[np.ndarray, np.ndarray]:
        """For each input, a code that those with one `formula` share, and the potentials in that formula."""
        lengths = np.diff(self.sums.indptr)
        row, place = segments(lengths)
        codes = np.zeros(self.inputs, np.uint64)
        np.add.at(codes, row, mix(self.potentials.plate[self.sums.indices], place, 0))
        alike = classes_of(codes).label
        short = lengths <= np.where(np.bincount(alike)[alike] >= _LONG, _LONG_SUM, SHORT_SUM)
        return np.where(short, codes, 0), np.where(short, lengths, SHORT_SUM - 1)

    def formula(self, inputs: np.ndarray) -> Expr:
        """The logs of inputs that have one form."""
        sums = self.sums[inputs]
        if self.forms[0][inputs[0]] == 0:
            distinct, place = np.unique(inputs, return_inverse=True)
            return load(self.input_cells(distinct)[place])
        columns = zip(sums.data.reshape(len(inputs), -1).T, sums.indices.reshape(len(inputs), -1).T, strict=True)
        return sum((const(weight) * self.potentials.formula(which) for weight, which in columns), ZERO)


def _fingerprints(definitions: Definitions, factors: list[Factor]) -> tuple[np.ndarray, np.ndarray]:
    """The partial value and the code of each instance."""
    prints = Fingerprints(definitions.space, definitions.needed(factors))
    partial = [prints.of(factor.guarded, factor.size) for factor in factors]
    codes = np.concatenate([np.zeros(0, np.uint64), *(p.code for p in partial)])
    return np.concatenate([[], *(p.value for p in partial)]), codes


class Potentials:
    """Numbered log densities, given as plates that "assign" to their numbers."""

    def __init__(self, definitions: Definitions, plates: list[Assign], count: int) -> None:
        self._definitions, self._plates = definitions, plates
        self.plate, self._instance = np.zeros((2, count), np.intp)
        for number, plate in enumerate(plates):
            self.plate[plate.cells], self._instance[plate.cells] = number, np.arange(plate.size)

    def formula(self, which: np.ndarray) -> Expr:
        """Potentials of one plate."""
        return take(self._plates[self.plate[which[0]]].value, self._instance[which])

    @cached_property
    def _cells(self) -> np.ndarray:
        cells = np.zeros(len(self.plate), CELL)
        stored = store_each(self._definitions, [(p.size, p.value) for p in self._plates], apart=True)
        for plate, own in zip(self._plates, stored, strict=True):
            cells[plate.cells] = own
        return cells

    def store(self, sums: scipy.sparse.csr_array) -> np.ndarray:
        """New consecutive cells for weighted sums of potentials."""
        cells = self._definitions.space.allocate(sums.shape[0])
        if not sums.nnz:
            self._definitions.space.fix(cells, 0.0)
            return cells
        lengths, first = np.diff(sums.indptr), np.append(sums.indices, 0)[sums.indptr[:-1]]
        # A long run of potentials that no other sum needs is computed in place.
        alone = (lengths == 1) & (np.bincount(sums.indices, minlength=1)[first] == 1)
        alone &= np.bincount(self.plate[first], alone, len(self._plates))[self.plate[first]] >= 4 * _LONG
        plates = []
        for number in np.unique(self.plate[first[alone]]):
            rows = np.flatnonzero(alone & (self.plate[first] == number))
            value = const(sums.data[sums.indptr[rows]]) * self.formula(first[rows])
            plates.append(Assign(cells[rows], value, apart=True))
        self._definitions.add(plates)
        rest = sums[np.flatnonzero(~alone)]
        store_sums(self._definitions, cells[~alone], rest.indptr, self._cells[rest.indices], rest.data)
        return cells


def store_each(definitions: Definitions, values: list[tuple[int, Expr]], *, apart: bool) -> list[np.ndarray]:
    """New cells for each sized expression."""
    cells = [definitions.space.store(value, size) for size, value in values]
    plates, definitions.space.plates = definitions.space.plates, []
    definitions.add([replace(plate, apart=apart) for plate in plates if isinstance(plate, Assign)])
    return cells


def store_sums(
    definitions: Definitions, cells: np.ndarray, starts: np.ndarray, terms: np.ndarray, weights: np.ndarray
) -> None:
    """Define each of `cells` as the weighted sum of one segment of the cells `terms`."""
    space, lengths = definitions.space, np.diff(starts)
    kinds = np.where(lengths <= SHORT_SUM, lengths, SHORT_SUM + np.log2(lengths + 1).astype(int))
    totals = []
    for rows in classes_of(kinds).members() if len(cells) else []:
        places = gather(starts, rows)[1]
        summands = const(weights[places]) * load(terms[places])
        totals.append(Assign(cells[rows], space.reduce_segments("add", summands, lengths[rows])))
    plates, space.plates = [*space.plates, *totals], []
    definitions.add([replace(plate, apart=True) for plate in plates if isinstance(plate, Assign)])
