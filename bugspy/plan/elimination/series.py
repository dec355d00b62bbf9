"""Counts whose factors make a hypergeometric series, as in N-mixtures, whatever their distributions are called."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.distinct import distinct, segments
from bugspy.algebra.expr import Expr, const, load, substitute, take, walk
from bugspy.algebra.interval import BOOLEAN
from bugspy.algebra.plates import Apply
from bugspy.algebra.simplify import negated
from bugspy.plan.elimination import series_sum
from bugspy.plan.elimination import series_terms as layout
from bugspy.plan.elimination.network import offsets
from bugspy.plan.elimination.tabulate import SHORT_SUM, store_each, store_sums
from bugspy.plan.factor import ONE, ZERO, Factor, reading, select, touches
from bugspy.plan.problem import Latent, Problem
from bugspy.plan.slicing import mark_dependents, mask_of
from bugspy.plan.terms import operands, terms

# The log density of a count is a difference of terms like `n log(n)`. Here their rounding reaches 0.01, whether
# the count is summed out or not.
LARGEST_COUNT = 1e12
_FEW_VALUES = 8  # are as quick to enumerate
_LARGEST_LOW = 1e4  # larger counts make long series, and follow gradients well
_MOST_GAMMAS = 1e7  # in all records together


@dataclass(frozen=True, eq=False)
class SeriesSum:
    """`plate` has an instance for each of `cells`."""

    cells: np.ndarray
    plate: Apply
    factors: list[Factor]  # of the whole problem, without the counts


class _NoSeries(Exception):
    pass


def _require(condition: Any) -> None:
    if not np.all(condition):
        raise _NoSeries


def sum_series(problem: Problem, latent: Latent, largest: float = LARGEST_COUNT) -> SeriesSum | None:
    """Sum out a plate of counts, if no factor holds two of them and each one's terms are a series.

    A series that peaks above `largest` gets zero density.
    """
    if latent.nodes.cells.ndim > 1 or latent.bounds.hi - latent.bounds.lo < _FEW_VALUES:
        return None
    size = problem.space.size
    varying = mark_dependents(problem.definitions.statements, mask_of(size, latent.cells))
    touched = [(factor, reading(factor, varying)) for factor in problem.factors]
    near = [part for factor, hit in touched for part in select(factor, hit)]
    series = _Series(latent, varying)
    try:
        counts = [series.add(factor) for factor in near]
        records, record = series.records(largest)
    except _NoSeries:
        return None
    plate = series.plate(problem, records, record)
    # The kernel's sum is relative to the lowest term, which is the factors themselves at the lowest count.
    lowest = []
    for factor, (n, site) in zip(near, counts, strict=True):
        low = series.low[site]
        # A power is dear unless its exponent is one number.
        powers = any(node.op == "pow" and node.args[1] is n for node in walk(factor.exprs))
        for part in [low == 0, low == 1, low > 1] if powers else [low >= 0]:
            for own in select(factor, part):
                exprs = substitute(own.exprs, {take(n, np.flatnonzero(part)): const(low[part])})
                lowest.append(replace(own, confines=None).with_exprs(exprs))
    others = [part for factor, hit in touched for part in select(factor, ~hit)]
    log_start, relative = (load(plate.outputs[:, k]) for k in (layout.LOG_START, layout.SUM))
    sums = Factor(latent.size, log_start + ops.log(ops.detached(relative)))
    return SeriesSum(latent.cells, plate, [*others, *lowest, sums])


def _linear(root: Expr, n: Expr) -> dict[Expr, Expr]:
    """An expression as {atom: coefficient}. Atoms are 1, `n`, and other functions of `n`."""
    found: dict[Expr, dict[Expr, Expr]] = {n: {n: ONE}}
    positive = n > 0
    for node in walk([root]):
        holds = [arg in found for arg in node.args]
        if not any(holds):
            continue
        parts = [found.get(arg, {ONE: arg}) for arg in node.args]
        if node.op == "add":
            a, b = parts
            found[node] = {atom: a.get(atom, ZERO) + b.get(atom, ZERO) for atom in {**a, **b}}
        elif node.op == "mul" and positive in node.args and _vanishes(node.args[node.args[0] is positive], n):
            found[node] = parts[node.args[0] is positive]
        elif node.op == "mul" and not all(holds):
            found[node] = {atom: node.args[holds[0]] * c for atom, c in parts[holds[1]].items()}
        elif node.op == "div" and not holds[1]:
            found[node] = {atom: c / node.args[1] for atom, c in parts[0].items()}
        elif node.op == "where" and not holds[0]:
            test, (_, a, b) = node.args[0], parts
            found[node] = {atom: ops.where(test, a.get(atom, ZERO), b.get(atom, ZERO)) for atom in {**a, **b}}
        else:
            found[node] = {node: ONE}
    return {atom: c for atom, c in found.get(root, {ONE: root}).items() if c is not ZERO}


def _vanishes(expr: Expr, n: Expr) -> bool:
    """Whether an expression is 0 where `n` is, so that a guard `n > 0` on it changes nothing."""
    return not any(np.any(c) for c in terms(substitute([expr], {n: ZERO})[0]).values())


def _chance(atom: Expr, n: Expr) -> Expr | None:
    """`r`, if the atom is `log(1 - (1 - r)**n)` in some form."""
    inner = negated(atom.args[0]) if atom.op in ("log", "log1p") else None
    if inner is not None and (atom.op, inner.op) == ("log1p", "pow") and inner.args[1] is n:
        _require(n not in walk(inner.args[:1]) and inner.args[0].bounds.within(BOOLEAN))
        return 1 - inner.args[0]
    if inner is not None and (atom.op, inner.op) == ("log", "expm1"):
        slope, rest = _affine(inner.args[0], n)
        _require(rest is ZERO and slope.bounds.hi <= 0)
        return -ops.expm1(slope)
    return None


def _affine(expr: Expr, n: Expr) -> tuple[Expr, Expr]:
    parts = _linear(expr, n)
    _require(parts.keys() <= {n, ONE})
    return parts.get(n, ZERO), parts.get(ONE, ZERO)


def _constant(expr: Expr, size: int) -> np.ndarray:
    _require(expr.op == "const")
    return np.broadcast_to(expr.data, size)


class _Series:
    """Collects the ratio of successive terms of each count. A count's place in its plate is its *site*."""

    def __init__(self, latent: Latent, varying: np.ndarray) -> None:
        self.sites, self.varying = latent.size, varying
        self.site_of = np.full(len(varying), -1, np.int32)
        self.site_of[latent.cells] = np.arange(latent.size)
        self.low = np.full(latent.size, np.ceil(latent.bounds.lo))
        self.high = np.full(latent.size, np.floor(latent.bounds.hi))
        self.power = np.zeros(latent.size)
        self.slopes: list[tuple[np.ndarray, Expr]] = []
        self.chances: list[tuple[np.ndarray, Expr, np.ndarray]] = []  # with their hits
        self.shifts: list[tuple[np.ndarray, Expr]] = []
        self.gammas = [np.zeros((4, 0))]  # site, sign and shift of `lgamma(sign * n + shift)`, and its coefficient

    def add(self, factor: Factor) -> tuple[Expr, np.ndarray]:
        """Take in a factor, and give its load of the count with the site of each instance."""
        loads = [node for node in walk(factor.exprs) if touches(node, self.varying)]
        _require(len(loads) == 1 and loads[0].op == "load")
        n, size = loads[0], factor.size
        site = np.broadcast_to(self.site_of[n.data], size)
        _require(site >= 0)
        for test in operands(factor.valid, "and"):
            if n in walk([test]):
                self._limit(test, n, site)
        for atom, coefficient in _linear(factor.log_density, n).items():
            if atom is n:
                self.slopes.append((site, coefficient))
            elif (chance := _chance(atom, n)) is not None:
                hits = _constant(coefficient, size)
                _require((hits >= 0) & (hits == np.rint(hits)))
                np.maximum.at(self.low, site[hits > 0], 1)
                self.chances.append((site[hits > 0], take(chance, np.flatnonzero(hits)), hits[hits > 0]))
            elif atom is not ONE:
                _require(atom.op in ("log", "lgamma"))
                self._add_atom(atom.op, *_affine(atom.args[0], n), _constant(coefficient, size), site)
        return n, site

    def _limit(self, test: Expr, n: Expr, site: np.ndarray) -> None:
        _require(test.op in ("le", "lt"))
        sign, rest = (_constant(part, len(site)) for part in _affine(test.args[1] - test.args[0], n))
        _require(abs(sign) == 1)
        least = np.ceil(-rest) if test.op == "le" else np.floor(-rest) + 1  # of `sign * n`
        np.maximum.at(self.low, site[sign > 0], least[sign > 0])
        np.minimum.at(self.high, site[sign < 0], -least[sign < 0])

    def _add_atom(self, op: str, scale: Expr, shift: Expr, weight: np.ndarray, site: np.ndarray) -> None:
        if op == "log":
            _require(shift is ZERO and scale.bounds.lo >= 0 and (weight >= 0).all())
            np.add.at(self.power, site, weight)
            np.maximum.at(self.low, site[weight > 0], 1)
        elif shift.op == "const" and (shift.bounds.integer or (weight <= 0).all()):
            sign = _constant(scale, len(site))
            _require((abs(sign) == 1) & (weight == np.rint(weight)))
            self.gammas.append(np.array(np.broadcast_arrays(site, sign, shift.data, weight)))
        else:
            _require(scale is ONE and (weight == 1).all() and len(self.shifts) == 0)
            _require(np.array_equal(site, np.arange(self.sites)))
            self.shifts.append((site, shift))

    def records(self, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """The distinct records, and the number of each site's."""
        _require((self.low >= 0) & (self.low <= np.minimum(self.high, _LARGEST_LOW)))
        gammas = np.concatenate(self.gammas, axis=1)
        same = distinct(gammas[:3], gammas.shape[1])
        site, sign, shift = gammas[:3, same.first()]
        site, weight = site.astype(int), np.bincount(same.label, gammas[3], same.total).astype(int)
        _require((sign > 0) | (weight <= 0))
        # Every gamma function must be finite from the lowest count to the highest.
        _require((weight == 0) | (np.where(sign > 0, self.low[site], -self.high[site]) + shift > 0))
        a = self._rows(site, shift, np.where(sign > 0, np.maximum(weight, 0), 0))
        b = self._rows(site, shift, np.where(sign > 0, np.maximum(-weight, 0), 0))
        c = self._rows(site, shift - 1, np.where(sign < 0, -weight, 0))
        counts = [np.isfinite(rows).sum(axis=1) for rows in (a, b, c)]
        # Each factor `n + a` needs an `n + b` that is no larger, so that their ratio falls; and the shift needs one.
        _require(counts[0] + len(self.shifts) <= counts[1])
        _require(a >= b[:, : a.shape[1]])
        partner = b[np.arange(self.sites), counts[1] - 1] if self.shifts else np.full(self.sites, np.inf)
        numbers = np.hstack([a, b, c])
        numbers = np.take_along_axis(numbers, np.argsort(np.isinf(numbers), axis=1, kind="stable"), axis=1)
        head = np.column_stack([self.low, self.high, np.full(self.sites, reach), partner, self.power, *counts])
        same = distinct(np.hstack([head, numbers]).T, self.sites)
        records = np.hstack([head[same.first()], np.zeros((same.total, layout.TABLED)), numbers[same.first()]])
        records[np.isinf(records[:, layout.PARTNER]), layout.PARTNER] = np.nan
        return np.ascontiguousarray(records), same.label

    def _rows(self, site: np.ndarray, value: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        """Each site's values in ascending order, padded with infinity."""
        lengths = np.bincount(site, repeats, self.sites).astype(int)
        _require(lengths.max() * self.sites <= _MOST_GAMMAS + 4 * lengths.sum())
        order = np.lexsort([value, site])
        rows = np.full((self.sites, lengths.max()), np.inf)
        rows[segments(lengths)] = np.repeat(value[order], repeats[order])
        return rows

    def plate(self, problem: Problem, records: np.ndarray, record: np.ndarray) -> Apply:
        space, definitions = problem.space, problem.definitions
        site = np.concatenate([np.zeros(0, int), *(site for site, _ in self.slopes)])
        lengths, slopes = np.bincount(site, minlength=self.sites), space.allocate(self.sites)
        parts = [(len(own), slope) for own, slope in self.slopes]
        stored = store_each(definitions, parts, apart=lengths.max() > SHORT_SUM)
        cells = np.concatenate([np.zeros(0, int), *stored])[np.argsort(site, kind="stable")]
        store_sums(definitions, slopes, offsets(lengths), cells, np.ones(len(cells)))
        site = np.concatenate([np.zeros(0, int), *(site for site, _, _ in self.chances)])
        counts, column = np.bincount(site, minlength=self.sites), np.zeros(len(site), int)
        column[np.argsort(site, kind="stable")] = layout.INPUTS + 2 * segments(counts)[1]
        width = layout.INPUTS + 2 * int(counts.max())
        inputs = space.allocate(self.sites * width).reshape(self.sites, -1)
        outputs = space.allocate(self.sites * layout.output_width(width)).reshape(self.sites, -1)
        unused = np.arange(width) >= layout.INPUTS + 2 * counts[:, None]
        space.fix(inputs[unused], 0.0)
        for own, chance, hits in self.chances:
            space.assign(inputs[own, column[: len(own)]], chance)
            space.fix(inputs[own, column[: len(own)] + 1], hits)
            column = column[len(own) :]
        space.assign(inputs[:, layout.SLOPE], load(slopes))
        space.assign(inputs[:, layout.RATE], ops.exp(ops.detached(load(slopes))))
        space.assign(inputs[:, layout.SHIFT], self.shifts[0][1] if self.shifts else ZERO)
        space.assign(inputs[:, layout.RECORD], const(record * records.shape[1]))
        plate = Apply(series_sum.routine(records), inputs, outputs)
        definitions.add([*space.drain(), plate])
        return plate
