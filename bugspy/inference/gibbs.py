"""The plan's exact and single-site steps, each bound to its kernel."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from bugspy.algebra.cost import work
from bugspy.algebra.expr import NO_CELLS
from bugspy.codegen.procedure import At, Procedure, call
from bugspy.inference.chains import Chains
from bugspy.inference.update import Update, Window
from bugspy.kernels import conjugate, gaussian, single_site
from bugspy.plan.conjugate import Conjugate, DirectDraw
from bugspy.plan.gaussian import Gaussian
from bugspy.plan.single_site import Conditional, SingleSite
from bugspy.plan.space import LOG, LOG_COMPLEMENT, Space
from bugspy.plan.steps import Collapsed

# Each family's code, and the operations of one draw.
_FAMILIES = {"normal": (conjugate.NORMAL, 90), "gamma": (conjugate.GAMMA, 250), "beta": (conjugate.BETA, 450)}
_METHODS = {"slice": single_site.SLICE, "metropolis": single_site.METROPOLIS}
_NORMAL_DRAW = 50
_BOOKKEEPING = 70  # operations of a single-site kernel, for each node and evaluation


class Exact(Update):
    """A draw with nothing to learn."""

    def __init__(self, plates: list[Any], draw: list[Any], drawing: float) -> None:
        self._procedure = Procedure([*plates, *draw])
        self._work = work(plates) + drawing

    def statements(self) -> list[Any]:
        return [self._procedure]

    def work(self, chains: Chains) -> float:
        return self._work


def conjugate_update(step: Conjugate, space: Space) -> Update:
    companions = (space.companions(step.cells, kind) for kind in (LOG, LOG_COMPLEMENT))
    cells = np.concatenate([step.cells, *(0 * step.cells if row is None else row for row in companions)])
    family, cost = _FAMILIES[step.family]
    draw = call(
        conjugate.draw_conjugate,
        family=family,
        exponent=step.exponent,
        count=len(step.cells),
        cells=cells,
        coefficients=At(step.coefficients[0, 0]),
    )
    return Exact(step.statements, [draw], cost * len(step.cells))


def direct_update(step: DirectDraw, space: Space) -> Update:
    return Exact(step.statements, [], 0)


def _block_arguments(block: Gaussian) -> dict[str, Any]:
    regions = {name: At(getattr(block, name)[0]) for name in ("precision", "linear", "scratch")}
    return {"structure": block.elimination.structure, "cells": block.cells, **regions}


def _solving(block: Gaussian) -> float:
    return block.elimination.factor_work + 2 * block.elimination.solve_work


def gaussian_update(block: Gaussian, space: Space) -> Update:
    draw = call(gaussian.draw_gaussian, **_block_arguments(block))
    return Exact(block.statements, [draw], _solving(block) + _NORMAL_DRAW * len(block.cells))


class _Colour(NamedTuple):
    """Nodes that one kernel call updates, with their density's code and the cells of what they learn."""

    conditional: Conditional
    evaluate: Procedure
    tally: np.ndarray
    scales: np.ndarray


class SingleSiteUpdate(Update):
    """Slice, Metropolis or enumeration, one colour after another. With `block`, that is integrated out."""

    def __init__(self, site: SingleSite, space: Space, block: Gaussian | None = None) -> None:
        self._tallies = space.allocate(len(site.conditionals) * single_site.TALLY_SIZE)
        self._tallies = self._tallies.reshape(len(site.conditionals), -1)
        self._scales = [space.allocate(len(part.cells)) for part in site.conditionals]
        self._fixed_work = work([*site.enter, *site.leave, *(s for part in site.conditionals for s in part.prepare)])
        self._evaluation_work = []
        self._least_evaluations = [2 * len(part.cells) // len(part.densities) for part in site.conditionals]
        statements = list(site.enter)
        for part, tally, scales in zip(site.conditionals, self._tallies, self._scales, strict=True):
            evaluate = [*part.evaluate, *([*site.leave, *block.statements] if block else [])]
            self._evaluation_work.append(work(evaluate) + _BOOKKEEPING * len(part.densities))
            if block:
                evaluate.append(
                    call(gaussian.integrate_gaussian, density=At(part.densities[0]), **_block_arguments(block))
                )
                self._evaluation_work[-1] += _solving(block)
            statements += [*part.prepare, self._move(site, _Colour(part, Procedure(evaluate), tally, scales), space)]
        self._procedure = Procedure([*statements, *site.leave])

    def _move(self, site: SingleSite, colour: _Colour, space: Space) -> Any:
        return _site_call(site, colour, space)

    def statements(self) -> list[Any]:
        return [self._procedure]

    def start(self, chains: Chains) -> None:
        for scales in self._scales:
            if not chains.get(scales).all():
                chains.set(scales, 4.0)

    def begin(self, chains: Chains, window: Window) -> np.ndarray:
        chains.set(self._tallies, 0.0)
        chains.set(self._tallies[:, single_site.ADAPTING], 1.0)
        return NO_CELLS

    def freeze(self, chains: Chains) -> None:
        chains.set(self._tallies, 0.0)

    def work(self, chains: Chains) -> float:
        tallies = chains.get(self._tallies).mean(axis=0)
        sweeps = np.maximum(tallies[:, single_site.STEPS], 1)
        evaluations = np.maximum(tallies[:, single_site.EVALUATIONS] / sweeps, self._least_evaluations)
        return self._fixed_work + float(evaluations @ self._evaluation_work)


def _site_call(site: SingleSite, colour: _Colour, space: Space) -> Any:
    part, bounds = colour.conditional, site.latents[0].bounds
    batch = len(part.densities)
    common = {"evaluate": colour.evaluate, "count": len(part.cells), "batch": batch, "cells": part.cells}
    common |= {"densities": At(part.densities[0]), "tally": At(colour.tally[0]), "least": bounds.lo}
    if site.method == "enumeration" and not part.partial:
        values = int(bounds.hi - bounds.lo) + 1
        scratch = At(space.allocate(batch * (values + 1))[0])
        return call(single_site.enumerate_values, values=values, scratch=scratch, **common)
    return call(
        single_site.move_locally,
        method=single_site.RESCUE if part.partial else _METHODS[site.method],
        discrete=site.latents[0].discrete,
        most=bounds.hi,
        scales=At(colour.scales[0]),
        scratch=At(space.allocate(batch * single_site.SCRATCH_ROWS)[0]),
        **common,
    )


class FittedProposal(SingleSiteUpdate):
    """Moves a few continuous nodes together, by proposals from a t distribution fitted in warm-up.

    Each evaluation of a collapsed density takes a factorisation, and these need far fewer than slices do.
    """

    _LEAST_SWEEPS, _WIDENING = 100, 1.15

    def _move(self, site: SingleSite, colour: _Colour, space: Space) -> Any:
        part = colour.conditional
        self._cells, count = part.cells, len(part.cells)
        self._fit, self._least_evaluations = space.allocate(count + count**2), [3]
        return call(
            single_site.independence,
            evaluate=colour.evaluate,
            slices=Procedure([_site_call(site, colour, space)]),
            count=count,
            cells=part.cells,
            density=At(part.densities[0]),
            fit=At(self._fit[0]),
            tally=At(colour.tally[0]),
            scratch=At(space.allocate(2 * count)[0]),
        )

    def begin(self, chains: Chains, window: Window) -> np.ndarray:
        super().begin(chains, window)
        return self._cells

    def learn(self, chains: Chains, window: Window, recorded: np.ndarray) -> bool:
        if window.sweeps >= self._LEAST_SWEEPS:
            draws = recorded.reshape(-1, len(self._cells))
            with contextlib.suppress(np.linalg.LinAlgError):  # slices alone carry on
                factor = np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)))
                chains.set(self._fit, np.append(draws.mean(axis=0), self._WIDENING * factor))
        return False


def collapsed_update(step: Collapsed, space: Space) -> Update:
    kind = SingleSiteUpdate if step.site.latents[0].discrete else FittedProposal
    return kind(step.site, space, step.block)
