"""Choosing the finite nodes that are worth summing out, and summing them."""

import contextlib
from dataclasses import dataclass

import numpy as np

from bugspy.algebra.plates import Apply, flatten
from bugspy.plan.elimination.buckets import Elimination, eliminate
from bugspy.plan.elimination.divorce import divorced
from bugspy.plan.elimination.emit import density, kernel_plate
from bugspy.plan.elimination.network import FIRST_INPUT
from bugspy.plan.elimination.scopes import Scopes, Variables
from bugspy.plan.elimination.tabulate import Tables
from bugspy.plan.elimination.triangulate import triangulate
from bugspy.plan.factor import Factor, reading
from bugspy.plan.problem import Problem, cells_of
from bugspy.plan.slicing import mark_dependents, mark_reads, mask_of

_MOST_STATES = 2000
# Entries of tables, or of cliques, that planning may go through: so many, and so many more for each factor.
_ENTRIES, _ENTRIES_EACH = 2e6, 40
_NARROW, _NARROW_EACH = 2000, 12  # entries past which it is worth trying to narrow the factors
# Terms that one evaluation may take: so many, and a multiple of what one sweep of single-site updates takes.
_TERMS, _SWEEPS = 20_000, 16
_TERMS_PER_POTENTIAL = 4
_FEW_NEIGHBOURS = 64  # discrete nodes that stay, and whose every update may run the whole circuit
_CAREFUL_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class FiniteSum:
    """`plate` runs the circuit. `values` has those of the states that are possible, variable by variable.

    The nodes' `cells` may be followed by those of variables that stand for formulas.
    """

    cells: np.ndarray
    values: np.ndarray
    elimination: Elimination
    plate: Apply
    factors: list[Factor]  # of the whole problem, without the variables


class _TooDear(Exception):
    def __init__(self, culprits: np.ndarray, *, all_must_go: bool = False) -> None:
        self.culprits, self.all_must_go = culprits, all_must_go


def sum_finite(problem: Problem, excluded: np.ndarray) -> FiniteSum | None:
    """Sum out all the finite nodes that can be afforded, other than the cells under the mask `excluded`.

    Where that is too dear, the smallest plate among the culprits stays first: a few nodes that all others depend
    on, such as model indicators, are cheap to update one at a time.
    """
    variables = Variables.of(problem.latents, _MOST_STATES, problem.definitions)
    variables = variables.take(~excluded[variables.cells])
    plate = np.zeros(problem.space.size, np.int32)
    for number, latent in enumerate(problem.latents):
        plate[latent.cells] = number
    attempt = 0
    while len(variables):
        try:
            scopes = Scopes(problem, variables)
            entries = scopes.entries(scopes.tables)
            if entries.sum() > _NARROW + _NARROW_EACH * len(entries) and (narrow := divorced(scopes)):
                with contextlib.suppress(_TooDear):
                    if narrow.entries(narrow.tables).sum() < entries.sum():
                        return _sum(narrow, formulas=len(narrow.variables) - len(variables))
            return _sum(scopes)
        except _TooDear as refusal:
            stay, attempt = refusal.culprits, attempt + 1
            if attempt > 3 * _CAREFUL_ROUNDS:
                break
            if attempt <= _CAREFUL_ROUNDS and not refusal.all_must_go:
                counts = np.bincount(plate[variables.cells[stay]])[plate[variables.cells[stay]]]
                stay = stay[counts == counts.min()]
            variables = variables.take(~mask_of(len(variables), stay))
    return None


def _sum(scopes: Scopes, formulas: int = 0) -> FiniteSum | None:
    variables = scopes.variables
    repeated = np.concatenate([scopes.tables, *(plate.writes().ravel() for plate in scopes.plates)])
    entries = scopes.entries(repeated)
    most_entries = _ENTRIES + _ENTRIES_EACH * len(entries)
    if entries.sum() > most_entries:
        raise _TooDear(np.flatnonzero(scopes.behind(repeated[_heaviest(entries, most_entries)])))
    _check_neighbours(scopes)
    tables = Tables(scopes, formulas=formulas)
    if not tables.feasible:
        return None
    tree = triangulate(tables.network, most_entries)
    if len(tree.left):
        raise _TooDear(tree.left)

    def too_dear(most: float) -> _TooDear:
        steps = np.flatnonzero(_heaviest(tree.clique_sizes, most)).tolist()
        return _TooDear(np.unique(np.concatenate([tree.clique(step) for step in steps])))

    if tree.clique_sizes.sum() > most_entries:
        raise too_dear(most_entries)
    elimination = eliminate(tables.network, tree, tables.inputs)
    circuit = elimination.circuit
    terms = len(circuit.terms) + _TERMS_PER_POTENTIAL * tables.sums.shape[1] + tables.sums.nnz
    if terms > _TERMS + _SWEEPS * variables.sizes[scopes.of(scopes.tables)[1]].sum():
        raise too_dear(0)
    tables.keep_only(mask_of(circuit.nodes, circuit.terms[:, :2], circuit.roots)[FIRST_INPUT : circuit.first])
    plate = kernel_plate(tables, circuit, np.arange(tables.inputs))
    factors = [*scopes.others, *tables.fixed_factors(), *tables.warnings(), *density(tables, circuit, plate)]
    return FiniteSum(variables.cells, variables.values[tables.possible], elimination, plate, factors)


def _heaviest(costs: np.ndarray, budget: float) -> np.ndarray:
    """A mask of the largest costs: enough of them that the others fit a budget, if one is given."""
    ordered = np.sort(costs)
    return costs >= (ordered[np.argmax(np.cumsum(ordered) > budget)] if budget else ordered[-1] / 2)


def _check_neighbours(scopes: Scopes) -> None:
    """Refuse variables that share factors with many discrete nodes which are not summed out."""
    problem, size = scopes.problem, scopes.problem.space.size
    discrete = cells_of(x for x in problem.latents if x.discrete)
    others = discrete[~mask_of(size, scopes.variables.cells)[discrete]]
    most = min(_FEW_NEIGHBOURS, len(scopes.variables) // 4)
    if len(others) <= most:
        return
    read = mark_reads([*flatten(problem.definitions.needed(scopes.factors)), *scopes.factors], mask_of(size))
    if read[others].sum() > most:
        varying = mark_dependents(problem.definitions.statements, mask_of(size, others))
        shared = np.concatenate([reading(factor, varying) for factor in scopes.factors])
        raise _TooDear(np.flatnonzero(scopes.connected(scopes.tables[shared])), all_must_go=True)
