"""The posterior as the updates see it: unobserved nodes, and plates of factors over them."""

import functools
import math
import operator
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bugspy.algebra import interval, ops
from bugspy.algebra.distinct import distinct
from bugspy.algebra.expr import NO_CELLS, NOWHERE, Expr, const, load
from bugspy.algebra.flow import schedule
from bugspy.algebra.interval import BIG, REAL, Interval
from bugspy.algebra.plates import Assign, flatten
from bugspy.algebra.tensor import Tensor
from bugspy.graph.families import variables_of
from bugspy.graph.graph import Graph, Nodes
from bugspy.library import Condition, Domain, Limits, intersect
from bugspy.library.domains import Simplex
from bugspy.plan.equalities import solve_equalities
from bugspy.plan.evidence import Roles, adopted, assign_roles
from bugspy.plan.factor import ONE, ZERO, Factor, Sum, reading, select
from bugspy.plan.inline import Definitions
from bugspy.plan.merge import merge
from bugspy.plan.slicing import mark_dependents, mark_reads, mask_of, needed
from bugspy.plan.space import Space
from bugspy.plan.terms import Domains, from_terms, operands, product, terms


@dataclass(frozen=True, eq=False)
class Latent:
    """A plate of unobserved nodes that the chain updates.

    With a `domain`, `cells` is (instances, *shape of a node). Otherwise each cell is a scalar between `limits`.
    """

    nodes: Nodes
    cells: np.ndarray
    bounds: Interval
    limits: Limits = (None, None)
    domain: Domain | None = None

    @property
    def size(self) -> int:
        return len(self.cells)

    @property
    def discrete(self) -> bool:
        return self.nodes.law.distribution.discrete

    @property
    def whole(self) -> bool:
        """Whether each instance is an instance of `nodes`, rather than an element of one."""
        return self.cells.shape == self.nodes.cells.shape

    def take(self, instances: Any) -> Self:
        lower, upper = (None if limit is None else limit.take(instances) for limit in self.limits)
        nodes = self.nodes.take(instances) if self.whole else self.nodes
        domain = self.domain and nodes.law.domain(nodes.size)
        return replace(self, nodes=nodes, cells=self.cells[instances], limits=(lower, upper), domain=domain)


def cells_of(latents: Iterable[Latent]) -> np.ndarray:
    return np.concatenate([NO_CELLS, *(latent.cells.ravel() for latent in latents)])


@dataclass(frozen=True)
class Blanket:
    """The factors that depend on some cells, and the plates that they read."""

    factors: list[Factor]
    plates: list[Any]
    varying: np.ndarray  # a mask of the cells, and of those computed from them


@dataclass(frozen=True, eq=False)
class Problem:
    graph: Graph
    space: Space
    roles: Roles
    definitions: Definitions  # every deterministic cell, and the draws of nodes that need no update
    latents: list[Latent]
    factors: list[Factor]  # their product is the joint density, with all its constants
    likelihood: list[tuple[Nodes, Factor]] = field(repr=False)  # the factors of the deviance
    counters: dict[int, Nodes] = field(repr=False)  # see `Factor.counter`

    @cached_property
    def terms(self) -> list[Factor]:
        return [term for factor in self.factors for term in reduced(factor)]

    @cached_property
    def statements(self) -> list[Any]:
        return schedule(self.definitions.needed(self.terms), self.space.size)

    def blanket(self, cells: np.ndarray) -> Blanket:
        return blanket(self.space, self.statements, self.terms, cells)

    def resolved(self, tensor: Tensor, *shape: int) -> Expr:
        """A tensor of the graph as a flat expression, with formulas in place of deterministic nodes."""
        return self.definitions.resolve([tensor.broadcast(*shape).flat()])[0]


def blanket(space: Space, statements: list[Any], factors: list[Factor], cells: np.ndarray) -> Blanket:
    varying = mark_dependents(statements, mask_of(space.size, cells))
    touched = [part for factor in factors for part in select(factor, reading(factor, varying))]
    return Blanket(touched, needed(statements, mark_reads(touched, mask_of(space.size))), varying)


_reductions: "weakref.WeakKeyDictionary[Factor, list[Factor]]" = weakref.WeakKeyDictionary()


def reduced(factor: Factor) -> list[Factor]:
    """A factor as merged densities and separate constraints, which touch as few nodes as they can."""
    if factor not in _reductions:
        whole = Sum(factor.size, load(NOWHERE), factor.log_density)
        found = [Factor(part.size, part.value) for part in merge([whole])]
        for test in operands(factor.valid, "and"):
            if test is not ONE:
                constraint = replace(factor, log_density=ZERO, valid=test)
                if factor.confines is None:
                    constraint = constraint.take(np.sort(Domains(factor.size).of(test).first()))
                found.append(constraint)
        _reductions[factor] = found
    return _reductions[factor]


def lower(graph: Graph, *, integrate: bool = True) -> Problem:
    """The graph's joint density. With `integrate`, censored leaves count by the probability of their interval."""
    space = Space(graph.space)
    roles = assign_roles(graph, space, integrate=integrate)
    space.folded = _folded(graph)
    definitions = Definitions(space)
    for cells in graph.inputs.values():
        definitions.declare(cells, REAL)
    sampled = [adopted(nodes, space) for nodes in roles.sampled]
    integrated = [adopted(nodes, space) for nodes in roles.integrated]
    unknowns = [latent for nodes in sampled if not nodes.observed for latent in _latents(nodes, space)]
    solved = solve_equalities(space, graph.deterministic, sampled, unknowns)
    is_solved = mask_of(space.size, solved.cells)
    followers = [part for x in unknowns if x.domain is None for part in select(x, is_solved[x.cells])]
    latents = [part for x in unknowns for part in ([x] if x.domain else select(x, ~is_solved[x.cells]))]
    for latent in latents:
        _declare(latent, definitions, space)

    counters = dict(zip(space.allocate(len(sampled)).tolist(), sampled, strict=True))
    written = [(nodes, factor) for counter, nodes in counters.items() for factor in _factors(nodes, counter, space)]
    written += [(latent.nodes, factor) for latent in latents for factor in _confinement(latent, space)]
    written = [(nodes, Factor(f.size) if nodes in solved.satisfied else f) for nodes, f in written]
    written += [(latent.nodes, _follower_factor(latent)) for latent in followers]
    written += [(nodes, _interval_factor(nodes)) for nodes in integrated]
    censored = [(nodes, _interval_factor(nodes)) for nodes in sampled if nodes.in_deviance and not nodes.observed]
    for nodes in (*integrated, *(adopted(nodes, space) for nodes in roles.forward)):
        value = nodes.law.draw(nodes.size, nodes.censoring)
        assert value is not None
        space.plates.append(Assign(nodes.cells.ravel(), value.broadcast(*nodes.cells.shape).flat()))
    definitions.add([*flatten(graph.deterministic), *roles.copies, *space.drain()])

    def inlined(pairs: list[tuple[Nodes, Factor]]) -> list[tuple[Nodes, Factor]]:
        return [(nodes, part) for nodes, factor in pairs for part in definitions.inline(factor)]

    written, censored, leaves = inlined(written), inlined(censored), set(integrated)
    likelihood = [(n, f) for n, f in written if n.in_deviance and (n.observed or n in leaves)] + censored
    factors = [f if f.variables is None else replace(f, variables=None) for _, f in written]
    return Problem(graph, space, roles, definitions, latents, factors, likelihood, counters)


def _folded(graph: Graph) -> np.ndarray:
    """A mask of the known cells that stand only as constants."""
    known = graph.space.known
    partly_known = (nodes.cells for nodes in graph.stochastic if not known[nodes.cells].all())
    readers = [*flatten(graph.deterministic), *graph.cuts, *graph.stochastic]
    return known & ~mark_reads(readers, mask_of(len(known), NOWHERE, *partly_known))


def _declare(latent: Latent, definitions: Definitions, space: Space) -> None:
    definitions.declare(latent.cells, latent.bounds)
    if not latent.discrete:
        space.add_companions(latent.cells, latent.bounds)
    if isinstance(latent.domain, Simplex):
        space.add_simplexes(latent.cells)


def _latents(nodes: Nodes, space: Space) -> list[Latent]:
    law = nodes.law
    limits = intersect(law.support(), nodes.censoring)
    known = space.known[nodes.writes()].any(axis=1)
    found = []
    if not law.distribution.discrete and not nodes.censored and nodes.cells.ndim > 1 and not known.all():
        (whole,) = select(nodes, ~known)
        domain = whole.law.domain(whole.size)
        bounds = Interval(0 if not domain.active.all() else interval.TINY, 1) if isinstance(domain, Simplex) else REAL
        found.append(Latent(whole, whole.cells, bounds, domain=domain))
        if not known.any():
            return found
        nodes = nodes.take(np.flatnonzero(known))
        limits = intersect(nodes.law.support(), nodes.censoring)
    free = np.flatnonzero(~space.known[nodes.cells.ravel()])
    lower, upper = (None if limit is None else _elementwise(limit, nodes.cells.shape, free) for limit in limits)
    lo, hi = -BIG if lower is None else lower.bounds.lo, BIG if upper is None else upper.bounds.hi
    if law.distribution.discrete:
        lo, hi = float(np.ceil(lo)), float(np.floor(hi))
    else:
        lo, hi = (
            math.nextafter(lo, 1e308) if lo > -BIG else lo,
            math.nextafter(hi, -1e308) if hi < BIG else hi,
        )
    bounds = Interval(max(lo, -BIG), min(hi, BIG), law.distribution.discrete)
    return [*found, *_by_natural_limits(Latent(nodes, nodes.cells.ravel()[free], bounds, (lower, upper)))]


def _by_natural_limits(latent: Latent) -> list[Latent]:
    """Nodes that reach down to 0, or up to 1, stand apart: only then do their logs follow without rounding."""
    reaching = [
        np.broadcast_to(limit.expr.data == end, latent.size)
        for limit, end in zip(latent.limits, (0, 1), strict=True)
        if limit is not None and limit.expr.op == "const" and not latent.discrete and latent.bounds.lo >= 0
    ]
    kinds = distinct(reaching, latent.size)
    return [latent] if kinds.total <= 1 else [latent.take(members) for members in kinds.members()]


def _elementwise(limit: Tensor, shape: tuple[int, ...], chosen: np.ndarray) -> Tensor:
    padded = limit.reshape(*limit.shape, *(1,) * (len(shape) - len(limit.shape)))
    flat = padded.broadcast(*shape).reshape(-1)
    return flat if len(chosen) == flat.shape[0] else flat[chosen]


def _all_hold(conditions: Iterable[Condition], size: int) -> Expr:
    tests = (c.holds.broadcast(size).flat() for c in conditions if not c.implied)
    return functools.reduce(operator.and_, tests, ONE)


def _factors(nodes: Nodes, counter: int, space: Space) -> list[Factor]:
    law, size = nodes.law, nodes.size
    value = space.read(nodes.cells)
    parameters = _all_hold(law.parameter_conditions(), size)
    # A scalar's own support is its `_confinement`, and a continuous vector's is its domain.
    checked = nodes.observed or (law.distribution.discrete and nodes.cells.ndim > 1)
    possible = _all_hold(law.value_conditions(value), size) if checked else ONE
    density = law.log_density(value).broadcast(size).flat()
    found = _spread_sums(Factor(size, density, possible, variables=variables_of(nodes)), space)
    return [*found, Factor(size, valid=parameters, counter=counter)] if parameters is not ONE else found


def _spread_sums(factor: Factor, space: Space) -> list[Factor]:
    """Make each term of a long sum, such as the quadratic form of a large vector, an instance of its own.

    Conjugacy and sparsity then show, where a tree of partial sums would hide them.
    """
    parts, spread = terms(factor.log_density), []
    for core in list(parts):
        multipliers = operands(core, "mul")
        for k, total in enumerate(multipliers):
            summands = space.summands(total, factor.size)
            if summands is not None and (total.shape or factor.size == 1):
                weight = const(parts.pop(core)) * product(multipliers[:k] + multipliers[k + 1 :])
                each = (Tensor(weight, (factor.size,), space)[:, None] * summands).flat()
                variables = None if factor.variables is None else factor.variables.repeat(summands.shape[1])
                spread += _spread_sums(Factor(math.prod(summands.shape), each, variables=variables), space)
                break
    return [replace(factor, log_density=from_terms(parts)), *spread] if spread else [factor]


def _confinement(latent: Latent, space: Space) -> list[Factor]:
    value, (lower, upper) = space.read(latent.cells, latent.bounds), latent.limits
    tests = [(a <= b).flat() for a, b in ((lower, value), (value, upper)) if a is not None and b is not None]
    return [Factor(latent.size, valid=test, confines=latent.cells) for test in tests if test is not ONE]


def _follower_factor(latent: Latent) -> Factor:
    """Nothing else keeps a node that an equation defines inside its support."""
    value, (lower, upper) = load(latent.cells), latent.limits
    valid = ops.is_whole(value) if latent.discrete else ONE
    valid &= ONE if lower is None else lower.broadcast(latent.size).flat() <= value
    valid &= ONE if upper is None else value <= upper.broadcast(latent.size).flat()
    return Factor(latent.size, valid=valid)


def _interval_factor(nodes: Nodes) -> Factor:
    mass = nodes.law.log_mass(*nodes.censoring)
    valid = _all_hold(nodes.law.parameter_conditions(), nodes.size)
    density = ZERO if mass is None else mass.broadcast(nodes.size).flat()
    return Factor(nodes.size, density, valid, variables=variables_of(nodes))
