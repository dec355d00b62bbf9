"""Full conditionals of single nodes, evaluated for a whole colour of a plate in one pass."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bugspy.algebra import ops
from bugspy.algebra.expr import load
from bugspy.algebra.flow import SEVERAL
from bugspy.algebra.plates import Assign, fill, flatten
from bugspy.plan.colouring import colour, owner_of_instances
from bugspy.plan.factor import Factor, select
from bugspy.plan.merge import merge
from bugspy.plan.problem import Latent, Problem, blanket
from bugspy.plan.program import compute, loops, optimise, zero
from bugspy.plan.reparameterise import Block, reparameterise
from bugspy.plan.space import Space

_FEW_COLOURS = 8  # more are worth separate code only if each holds many nodes
_MOST_VALUES = 24  # of a count that is enumerated. Categories have no order, so they always are.


@dataclass(frozen=True, eq=False)
class Conditional:
    """After `prepare`, `evaluate` puts the log full conditional of each of `cells` in `densities`.

    If the nodes are not conditionally independent, `densities` is one cell for their joint density, and they
    must be changed one at a time. A `partial` one lacks the factors that nodes share, so it serves only to bring
    impossible nodes back.
    """

    cells: np.ndarray
    densities: np.ndarray
    prepare: list[Any]
    evaluate: list[Any]
    partial: bool = False


@dataclass(frozen=True, eq=False)
class SingleSite:
    """`method` is "slice", "metropolis" or "enumeration". `enter` and `leave` go to and from coordinates."""

    method: str
    latents: list[Latent]
    conditionals: list[Conditional]
    enter: list[Any]
    leave: list[Any]


def is_enumerable(latent: Latent) -> bool:
    span = latent.bounds.hi - latent.bounds.lo
    categorical = latent.bounds.lo == 1 and latent.cells.size * span < 1e7
    return latent.discrete and (span < _MOST_VALUES or categorical)


def single_site(problem: Problem, latent: Latent, method: str = "slice", *, enumerate: bool = True) -> SingleSite:
    block = _coordinates(problem, [latent])
    parts = conditionals(problem.space, block.statements, block.factors, block.position)
    if problem.roles.cuts and len(parts[0].densities) < len(parts[0].cells):
        parts = [*_unshared(problem.space, block), *parts]
    method = "enumeration" if enumerate and is_enumerable(latent) else method
    enter = _within_limits(problem, latent, block) if problem.roles.cuts else block.enter
    return SingleSite(method, [latent], parts, enter, block.leave)


def _within_limits(problem: Problem, latent: Latent, block: Block) -> list[Any]:
    """Statements that enter the coordinates, but keep the last one of a node that a cut has moved a limit past.

    It would otherwise start on the limit, whose coordinate is too far out to come back from in a few steps.
    """
    if latent.discrete or latent.domain or all(end is None or end.constant is not None for end in latent.limits):
        return block.enter
    space, value = problem.space, load(latent.cells)
    lower, upper = (value if end is None else problem.resolved(end, latent.size) for end in latent.limits)
    last, position = space.allocate(latent.size), block.position
    kept = Assign(space.allocate(latent.size), ops.where((value < lower) | (value > upper), load(last), load(position)))
    choose = compute(space, [*problem.definitions.needed([kept]), kept], wanted=kept.cells)
    return [fill(last, load(position)), *block.enter, *choose, fill(position, load(kept.cells))]


def joint_site(problem: Problem, latents: list[Latent]) -> SingleSite:
    """One density for all the nodes, which are continuous or else a single discrete plate."""
    block = _coordinates(problem, latents)
    part = conditional(problem.space, block.statements, block.factors, block.position, independent=False)
    return SingleSite(
        "enumeration" if is_enumerable(latents[0]) else "slice", latents, [part], block.enter, block.leave
    )


def _coordinates(problem: Problem, latents: list[Latent]) -> Block:
    if latents[0].discrete:
        return Block(latents[0].cells, problem.statements, problem.terms, [], [], [], [])
    return reparameterise(problem, latents, joint=False)


def _unshared(space: Space, block: Block) -> list[Conditional]:
    """A cut may leave several nodes impossible at once, and then no single move shows in their joint density."""
    near = blanket(space, block.statements, block.factors, block.position)
    owners = owner_of_instances(near.plates, near.factors, block.position, space.size)
    own = [part for f, owner in zip(near.factors, owners, strict=True) for part in select(f, owner != SEVERAL)]
    return [replace(conditional(space, block.statements, own, block.position), partial=True)] if own else []


def conditionals(space: Space, statements: list[Any], factors: list[Factor], cells: np.ndarray) -> list[Conditional]:
    whole = blanket(space, statements, factors, cells)
    classes = colour(whole.plates, whole.factors, cells, space.size)
    if classes is None or (len(classes) > _FEW_COLOURS and len(cells) < 4 * len(classes)):
        return [conditional(space, statements, factors, cells, independent=False)]
    return [conditional(space, statements, factors, cells[members]) for members in classes]


def conditional(
    space: Space, statements: list[Any], factors: list[Factor], cells: np.ndarray, *, independent: bool = True
) -> Conditional:
    near = blanket(space, statements, factors, cells)
    densities = space.allocate(len(cells) if independent else 1)
    if len(densities) > 1:
        owners = owner_of_instances(near.plates, near.factors, cells, space.size)
        targets = [load(densities[owner - 1]) for owner in owners]
    else:
        targets = [load(densities[0])] * len(near.factors)
    sums = [s for factor, target in zip(near.factors, targets, strict=True) for s in factor.sums(target)]
    # Not only the blanket's plates: those that keep the nodes' logs are needed once the sums read them.
    program = optimise(space, flatten(statements), merge(sums, constants=False), varying=cells)
    evaluate = [*zero(densities), *loops(space, program.varying, program.sums)]
    return Conditional(cells, densities, loops(space, program.constant), evaluate)
