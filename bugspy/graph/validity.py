"""Values that are wrong whatever the unknowns are: bad constants, invalid parameters and impossible data."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra.expr import Expr, walk
from bugspy.algebra.interval import TINY
from bugspy.algebra.plates import Assign
from bugspy.algebra.tensor import Tensor
from bugspy.errors import BugsError, Problem
from bugspy.graph import explain
from bugspy.graph.expressions import Evaluator
from bugspy.graph.families import MANY_PLATES, joined_nodes
from bugspy.graph.faults import also_at
from bugspy.graph.graph import Nodes, RandomSubscript
from bugspy.graph.laws import blaming, limits_of
from bugspy.graph.names import show_value
from bugspy.graph.ranges import Ranges, never_finite
from bugspy.graph.scope import Skipped, Split
from bugspy.graph.trace import Culprit, find_culprit, values_in
from bugspy.library import Condition, Limits, intersect
from bugspy.syntax import show, tree


class _Test(NamedTuple):
    """`subject` fails where it is always 0 or, unless `is_truth`, where it is never finite."""

    nodes: Nodes
    kind: explain.Kind
    subject: Tensor
    condition: Condition | None = None
    is_truth: bool = True


def check_values(ev: Evaluator, stochastic: list[Nodes]) -> list[Problem]:
    """The faults, each cause once. Cautions go to `ev.warnings`."""
    causes: dict[Any, Problem] = {id(culprit.node): problem for culprit, problem in _bad_constants(ev)}
    flagged: dict[Nodes, np.ndarray] = {}
    for test, failing in _failures(ev, stochastic, causes):
        earlier = flagged.setdefault(test.nodes, np.zeros(test.nodes.size, bool))
        if not (failing := failing & ~earlier).any():
            continue
        origin = test.nodes.origin
        problem, culprit = explain.describe(ev, origin, failing, test.kind, test.condition)
        if test.kind == "caution":
            ev.warnings.append(problem)
        else:
            earlier |= failing
            causes.setdefault(id(culprit.node) if culprit else (id(origin.statement), test.kind), problem)
    for nodes in stochastic:
        _check_ignored_limits(ev, nodes)
    return list(causes.values())


def _bad_constants(ev: Evaluator) -> Iterator[tuple[Culprit, Problem]]:
    """Computed constants that are undefined or divide by zero. WinBUGS lets a division by zero pass."""
    for origin in (origin for variable in ev.variables.values() for origin in variable.origins):
        if not isinstance(statement := origin.statement, tree.Deterministic):
            continue
        cells = origin.cells.reshape(len(origin.cells), -1)
        if np.isfinite(ev.space.values[cells]).all():
            continue
        values = np.where(ev.space.known[cells], ev.space.values[cells], 0)
        for bad in (np.isnan(values).any(axis=1), np.isinf(values).any(axis=1)):
            if not bad.any():
                continue
            at = origin.scope.take([int(bad.argmax())])
            culprit = find_culprit(ev, statement.value, at)
            if culprit is None or culprit.statement is not None:
                continue
            only_infinite = math.isinf(culprit.value) and not np.isnan(values[bad]).any()
            allowed = ev.dialect == "winbugs" if culprit.divides_by_zero else only_infinite
            if allowed:
                continue
            message = f"{show(statement.target, at.at(0))} cannot be computed: {culprit}."
            details = (*values_in(ev, [culprit.node], at), *also_at(origin.scope, bad))
            yield culprit, Problem(message, culprit.node.span, details, explain.remedy_for(culprit))


def _failures(ev: Evaluator, stochastic: list[Nodes], causes: dict[Any, Problem]) -> list[tuple[_Test, np.ndarray]]:
    """Alike statements are tested together first, and one by one only if that finds something to report."""
    families = joined_nodes(stochastic) if len(stochastic) >= MANY_PLATES else {n: [n] for n in stochastic}
    ranges, failures, errors = _run_tests(ev, stochastic, list(families))
    faulty = {*errors, *(test.nodes for test, _ in failures)}
    if len(families) < len(stochastic) and faulty:
        suspects = {nodes for whole in faulty for nodes in families.get(whole, [whole])}
        ranges, failures, errors = _run_tests(ev, stochastic, [nodes for nodes in stochastic if nodes in suspects])
    causes |= errors
    for subscript in ev.random_subscripts:
        _check_subscript(ev, ranges, subscript)
    return failures


class _Findings(NamedTuple):
    ranges: Ranges
    failures: list[tuple[_Test, np.ndarray]]  # with a mask of the instances
    errors: dict[Nodes, Problem]  # what the library itself refuses


def _run_tests(ev: Evaluator, stochastic: list[Nodes], tested: list[Nodes]) -> _Findings:
    space, errors = ev.space, {}
    formulas = [plate.value for plate in space.plates if isinstance(plate, Assign)]
    wild = _has_wild_constant([*formulas, *(t.expr for nodes in stochastic for t in nodes.law.parameters)])
    wild = wild or not np.isfinite(space.values[1:]).all()

    @contextlib.contextmanager
    def reporting(nodes: Nodes) -> Iterator[None]:
        try:
            with blaming(nodes.origin.statement.distribution):
                yield
        except BugsError as error:
            errors[nodes] = error.problems[0]

    tests, supports = [], []
    with ev.trial():
        for nodes in tested:
            with reporting(nodes):
                tests += list(_tests(ev, nodes, wild))
        for nodes in stochastic:
            if not nodes.observed and nodes not in errors:
                with reporting(nodes):
                    supports.append((nodes, intersect(nodes.law.support(), nodes.censoring)))
        tests = [test for test in tests if not (test.is_truth and test.subject.expr.scalar == 1)]
        ranges = Ranges(space)
        for nodes, (lower, upper) in supports:
            _confine(ranges, nodes, lower, upper)
        subjects = [*(test.subject for test in tests), *(subscript.value for subscript in ev.random_subscripts)]
        ranges.propagate(space.plates, [subject.expr for subject in subjects])
        failures = [(test, failing) for test in tests if (failing := _failing(ranges, test)).any()]
    return _Findings(ranges, failures, errors)


def _has_wild_constant(exprs: list[Expr]) -> bool:
    return any(node.op == "const" and not node.bounds.finite for node in walk(exprs))


def _tests(ev: Evaluator, nodes: Nodes, wild: bool) -> Iterator[_Test]:
    """The dearer tests are left out where the others cover them."""
    law, entry = nodes.law, nodes.law.distribution
    if wild and not entry.discrete and not entry.observable:
        for name, parameter in zip(entry.parameters, law.parameters, strict=False):
            yield _Test(nodes, "parameter", parameter, Condition(parameter, f"{name} must be finite", (name,)), False)
    for condition in law.parameter_conditions():
        yield _Test(nodes, "parameter", condition.holds, condition)
    lower, upper = intersect(law.support(), nodes.censoring) if nodes.censored else (None, None)
    if lower is not None and upper is not None:
        yield _Test(nodes, "limits", lower <= upper if entry.discrete else lower < upper)
    if not nodes.observed:
        return
    value = ev.space.constant(ev.space.values[nodes.cells])
    if not value.bounds.finite:
        finite = abs(value) < math.inf
        yield _Test(nodes, "value", finite, Condition(finite, "the value must be finite"))
    for condition in law.value_conditions(value):
        yield _Test(nodes, "value", condition.holds, condition)
    if entry.discrete or entry.observable or _on_boundary(value, law.support()):
        yield _Test(nodes, "density", law.log_density(value), is_truth=False)
    for condition in law.cautions(value):
        yield _Test(nodes, "caution", condition.holds, condition)


def _on_boundary(value: Tensor, support: Limits) -> bool:
    """Whether some value is at an end of a continuous support, where the density may be zero or infinite."""
    ends = (end.constant for end in support if end is not None and len(end.shape) in (1, len(value.shape)))
    return any(end is not None and (end.T == np.asarray(value.constant).T).any() for end in ends)


def _check_subscript(ev: Evaluator, ranges: Ranges, subscript: RandomSubscript) -> None:
    """A state whose subscript is out of range is rejected, which changes the model without a word."""
    node, written, value, extent = subscript
    lo, hi = ranges.of(value.flat(), math.prod(value.shape))
    if not ((lo >= 1) & (hi <= extent)).all():
        ev.doubtful_subscripts.append(subscript)
    beyond = np.r_[lo[np.isfinite(lo) & (lo < 1)], hi[np.isfinite(hi) & (hi > extent)]]
    if len(beyond):
        ev.warn(
            f"{show(written)} may be {show_value(beyond[0])}, but in {show(node)} "
            f"it must be from 1 to {extent}. Such values have zero probability, or in a prediction give NaN.",
            written.span,
            f"If it counts from 0, write {show(written)} + 1." if beyond[0] == 0 else None,
        )


def _confine(ranges: Ranges, nodes: Nodes, lower: Tensor | None, upper: Tensor | None) -> None:
    def end(limit: Tensor | None, side: int) -> np.ndarray:
        if limit is None:
            return np.array(np.inf if side else -np.inf)
        if limit.expr.scalar is not None:
            return limit.expr.data
        values = ranges.of(limit.flat(), math.prod(limit.shape))[side].reshape(limit.shape)
        return values.reshape(limit.shape + (1,) * (nodes.cells.ndim - len(limit.shape)))

    if lower is None and upper is None:
        return
    lo, hi = end(lower, 0), end(upper, 1)
    sound = lo <= hi  # a fault here is reported at this node, and must not spread to its children
    if not nodes.law.distribution.discrete:
        lo = np.where((lo == 0) & (hi > 0), TINY, lo)
    ranges.set(nodes.cells, np.where(sound, lo, -np.inf), np.where(sound, hi, np.inf))


def _failing(ranges: Ranges, test: _Test) -> np.ndarray:
    subject = test.subject
    lo, hi = ranges.of(subject.flat(), math.prod(subject.shape))
    failing = (lo == 0) & (hi == 0) if test.is_truth else never_finite((lo, hi))
    return np.broadcast_to(failing.reshape(subject.shape[0], -1).any(axis=1), test.nodes.size)


def _check_ignored_limits(ev: Evaluator, nodes: Nodes) -> None:
    """WinBUGS ignores `I(,)` on an observed node, even one outside the limits."""
    origin, bounds = nodes.origin, nodes.origin.statement.bounds
    if not nodes.observed or nodes.law.truncated or bounds is None or bounds.kind != "I":
        return
    try:
        with ev.trial():
            limits = limits_of(ev, bounds, origin.scope, nodes.cells.shape[1:])
    except (BugsError, Skipped, Split):  # limits that are ignored need not exist
        return
    values, outside = ev.space.values[nodes.cells], np.zeros(nodes.cells.shape, bool)
    for limit, beyond in zip(limits, (np.less, np.greater), strict=True):
        if limit is not None and limit.constant is not None:
            outside |= beyond(values, limit.constant)
    if outside.any():
        variable = ev.variables[origin.name]
        listed = variable.elements(variable.positions(nodes.cells[outside]))
        ev.warn(
            f"{show(bounds)} has no effect on observed values, and does not hold for {listed}.",
            bounds.span,
            "Set a censored value to NA, or use T(,) to truncate.",
        )
