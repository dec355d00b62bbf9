"""Sufficient statistics: finding them in a blanket, and adding them up for each node."""

from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.distinct import distinct
from bugspy.algebra.expr import NO_CELLS, Expr, accesses, const, load, redirect, take, walk
from bugspy.algebra.interval import BIG, Interval
from bugspy.algebra.plates import fill
from bugspy.plan.expand import expand
from bugspy.plan.factor import ONE, ZERO, Factor, Sum, touches
from bugspy.plan.merge import merge
from bugspy.plan.problem import Problem
from bugspy.plan.program import compute
from bugspy.plan.space import CellMap, Space
from bugspy.plan.terms import total

_MOST_PATTERNS = 32
_MOST_WRITTEN_OUT = 120  # nodes of the formula that replaces a loop of sums


class Statistic(NamedTuple):
    """`coefficient` times the product of the atoms, for each instance. An atom is (leaf, kind, exponent)."""

    size: int
    atoms: tuple[tuple[Expr, str, float], ...]
    coefficient: Expr


def statistics(factors: list[Factor], own: np.ndarray, varying: np.ndarray) -> list[Statistic] | None:
    """The terms of the factors that involve the cells under the mask `own`, if they all expand."""
    found = []
    for factor in factors:
        leaves = [node for node in accesses(factor.exprs) if touches(node, varying)]
        if factor.valid is not ONE or any((varying[leaf.data] & ~own[leaf.data]).any() for leaf in leaves):
            return None
        # A load may read the nodes in some instances only, as both x[t] and x[t - 1] do for even t.
        kinds = distinct((own[leaf.data] for leaf in leaves if leaf.op == "load"), factor.size)
        if kinds.total > _MOST_PATTERNS:
            return None
        for part in [factor] if kinds.total == 1 else [factor.take(members) for members in kinds.members()]:
            if (result := expand(part.log_density, lambda node: touches(node, own))) is None:
                return None
            variables, expansion = result
            for key, coefficient in expansion.items():
                atoms = tuple((variables[atom.leaf], atom.kind, atom.exponent) for atom in key)
                found.append(Statistic(part.size, atoms, coefficient))
    return found


def accumulate(statistic: Statistic, slot: CellMap) -> Sum:
    """Add a one-atom statistic's coefficient to the cell that `slot` gives for the cell it is about."""
    leaf = statistic.atoms[0][0]
    return Sum(statistic.size, redirect(leaf, slot[leaf.data]), statistic.coefficient)


def slots(space: Space, cells: np.ndarray, targets: np.ndarray) -> CellMap:
    """A map from `cells` to `targets`. Others, which a random subscript may pick, go to a cell never read."""
    return CellMap(cells, targets, space.allocate(1)[0])


def add_up(problem: Problem, sums: list[Sum], totals: np.ndarray) -> list[Any]:
    """Statements that set the consecutive cells `totals` to the merged sums into them."""
    start, varying = np.zeros(len(totals)), []
    for piece in sums:
        if piece.value.op == "const" and piece.target.op == "load":
            places = np.broadcast_to(piece.target.data - totals[0], piece.size)
            np.add.at(start, places, piece.value.data)
        else:
            varying.append(piece)
    return [fill(totals, const(start)), *compute(problem.space, problem.definitions.needed(varying), varying)]


def node_totals(problem: Problem, found: list[Statistic], cells: np.ndarray) -> tuple[list[Any], Expr]:
    """Each node's sum of the coefficients of one-atom statistics: statements to run, and then a formula.

    Sums with few terms for each node are written out in the formula, which saves a trip through memory.
    """
    totals = problem.space.allocate(len(cells))
    slot = slots(problem.space, cells, totals)
    formulas, looped = [], []
    for piece in merge(accumulate(statistic, slot) for statistic in found):
        if (formula := _written_out(piece, totals)) is None:
            looped.append(piece)
        else:
            formulas.append(formula)
    if not looped:
        return [], total(formulas)
    signs = [piece.value.bounds for piece in looped]
    bounds = Interval(0 if all(b.lo >= 0 for b in signs) else -BIG, 0 if all(b.hi <= 0 for b in signs) else BIG)
    return add_up(problem, looped, totals), total(formulas) + load(totals, bounds)


def _written_out(piece: Sum, totals: np.ndarray) -> Expr | None:
    if piece.target.op != "load":
        return None
    place = np.broadcast_to(piece.target.data - totals[0], piece.size)
    if piece.value.op == "const":
        return const(np.bincount(place, np.broadcast_to(piece.value.data, piece.size), len(totals)))
    counts = np.bincount(place, minlength=len(totals))
    most = counts.max()
    long = most > 4 or (most > 1 and most * len(walk([piece.value])) > _MOST_WRITTEN_OUT)
    if long or most * len(totals) > 2 * piece.size:
        return None
    order, starts = np.argsort(place, kind="stable"), np.cumsum(counts) - counts
    terms = (take(piece.value, order[np.minimum(starts + k, piece.size - 1)]) for k in range(most))
    return total(ops.where(k < counts, term, ZERO) for k, term in enumerate(terms))


def assignments(problem: Problem, wanted: np.ndarray = NO_CELLS) -> list[Any]:
    """Statements for the cells `wanted`, from the plates that wait in the workspace."""
    plates = problem.space.drain()
    return compute(problem.space, [*problem.definitions.needed(plates), *plates], wanted=wanted)
