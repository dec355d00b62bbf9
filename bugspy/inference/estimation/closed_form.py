"""M-steps in closed form: the modes of beta, gamma, normal and Dirichlet kernels, from sufficient statistics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bugspy.codegen.procedure import Procedure
from bugspy.library.domains import Simplex
from bugspy.plan.conjugate import family_of, kinds_of, scalar_statistics, two_coefficients
from bugspy.plan.expand import LOG
from bugspy.plan.problem import Latent, Problem
from bugspy.plan.statistics import assignments

_LOG = (LOG, 1.0)


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """Nodes whose part of the objective is `a * s(x) + b * t(x)`. `mode(a, b)` is NaN where that has no peak."""

    cells: np.ndarray
    gather: Procedure
    coefficients: np.ndarray  # the cells of a and b
    mode: Callable[[np.ndarray, np.ndarray], np.ndarray]
    limits: tuple[Any, Any]

    def maximise(self, memory: np.ndarray) -> None:
        self.gather.run(memory)
        with np.errstate(all="ignore"):
            mode = np.clip(self.mode(*memory[self.coefficients]), *self.limits)
        memory[self.cells] = np.where(np.isfinite(mode), mode, memory[self.cells])


def closed_forms(problem: Problem) -> list[ClosedForm]:
    return [found for latent in problem.latents if (found := _closed_form(problem, latent))]


def _closed_form(problem: Problem, latent: Latent) -> ClosedForm | None:
    is_simplex, cells = isinstance(latent.domain, Simplex), latent.cells.ravel()
    ends = [d if limit is None else limit.constant for limit, d in zip(latent.limits, (-np.inf, np.inf), strict=True)]
    if (latent.domain is not None and not is_simplex) or any(end is None for end in ends):
        return None
    if not (found := scalar_statistics(problem.blanket(cells), cells)):
        return None
    mode: Callable[..., np.ndarray]
    if is_simplex and kinds_of(found) == {_LOG}:
        first, mode = _LOG, partial(_dirichlet, latent.cells.shape)
    elif not is_simplex and (match := family_of(found, latent.bounds)):
        family, first, exponent = match
        if family == "gamma" and _LOG not in kinds_of(found):  # monotone, so its top is at a limit
            return None
        mode = partial(_gamma, exponent) if family == "gamma" else _beta if family == "beta" else _normal
    else:
        return None
    gathering, *coefficients = two_coefficients(problem, found, first, cells)
    table = problem.space.allocate(2 * len(cells)).reshape(2, -1)
    for row, coefficient in zip(table, coefficients, strict=True):
        problem.space.assign(row, coefficient)
    gather = Procedure([*gathering, *assignments(problem, table.ravel())])
    return ClosedForm(cells, gather, table, mode, (ends[0], ends[1]))


def _beta(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a >= 0) & (b >= 0), a / (a + b), np.nan)


def _normal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(b < 0, -a / (2 * b), np.nan)


def _gamma(exponent: float, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((b < 0) & (a * exponent >= 0), (-a / (b * exponent)) ** (1 / exponent), np.nan)


def _dirichlet(shape: tuple[int, ...], a: np.ndarray, _: np.ndarray) -> np.ndarray:
    counts = a.reshape(shape)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return np.where((counts >= 0).all(axis=1, keepdims=True), shares, np.nan).ravel()
