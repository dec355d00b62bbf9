"""Counting the stored draws at which something is legal but suspect, or a prediction is undefined.

None of this is part of the density, so it has no bearing on the choice of updates.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bugspy.algebra.distinct import distinct
from bugspy.algebra.expr import NOWHERE, load
from bugspy.algebra.plates import Loop
from bugspy.algebra.tensor import Tensor
from bugspy.errors import Span
from bugspy.graph import Nodes
from bugspy.library import Condition, Law
from bugspy.plan.elimination.series import LARGEST_COUNT
from bugspy.plan.evidence import adopted
from bugspy.plan.factor import ONE, ZERO, Sum
from bugspy.plan.merge import merge
from bugspy.plan.problem import Problem, cells_of
from bugspy.plan.slicing import mark_reads, mask_of
from bugspy.syntax import show

_HUGE_COUNT = LARGEST_COUNT / 100


class _Test(NamedTuple):
    holds: Tensor
    span: Span
    finding: str  # follows "at 3 of 4,000 draws, "
    only_if_drawn: bool  # whether it is dropped if it reads a node that no output needs


class Cautions:
    """`reads` marks the cells that a draw's other output needs: a prediction is checked only if it is made."""

    def __init__(self, problem: Problem, reads: np.ndarray) -> None:
        self.problem, space, definitions = problem, problem.space, problem.definitions
        tests = [test for test in _tests(problem, reads) if test.holds.expr is not ONE]
        definitions.add(space.drain())
        unused = mask_of(space.size, cells_of(problem.latents), *(nodes.cells for nodes in problem.roles.forward))
        unused[: len(reads)] &= ~reads
        failures: dict[tuple[Span, str], list[Sum]] = {}
        for holds, span, finding, only_if_drawn in tests:
            whole = Sum(int(np.prod(holds.shape)), load(NOWHERE), (~holds).flat())
            sums = merge([part for part in definitions.inline(whole) if part.value is not ZERO])
            if sums and not (only_if_drawn and (self._reads(sums) & unused).any()):
                failures.setdefault((span, finding), []).extend(sums)
        self.findings = list(failures)
        self.flags = space.allocate(len(failures))
        self.totals = space.allocate(len(failures) + bool(failures))  # of the flags, and of 1
        self.sums = [
            replace(term, target=load(flag))
            for flag, terms in zip(self.flags, failures.values(), strict=True)
            for term in terms
        ]

    def _reads(self, sums: list[Sum]) -> np.ndarray:
        return mark_reads([*self.problem.definitions.needed(sums), *sums], mask_of(self.problem.space.size))

    def tally(self) -> list[Loop]:
        """Statements that add this draw to the totals, once `sums` have run."""
        if not self.sums:
            return []
        return [
            Loop(len(self.flags), sums=((load(self.totals[:-1]), load(self.flags) > 0),)),
            Loop(1, sums=((load(self.totals[-1]), ONE),)),
        ]

    def messages(self, totals: np.ndarray) -> Iterator[str]:
        for (span, finding), count in zip(self.findings, totals[:-1].tolist(), strict=True):
            if count:
                yield f"Line {span.line}: at {count:,.0f} of {totals[-1]:,.0f} draws, {finding}."


def _tests(problem: Problem, reads: np.ndarray) -> Iterator[_Test]:
    space, roles = problem.space, problem.roles
    predicted = [nodes for nodes in roles.forward if reads[nodes.cells].any()]
    for nodes in (adopted(nodes, space) for nodes in (*roles.sampled, *predicted) if not nodes.hidden):
        for condition in _cautions(nodes, problem):
            finding = f"{nodes.origin.text()} broke the rule that {condition.message}"
            yield _Test(condition.holds, nodes.origin.span, finding, False)
    for nodes in predicted:
        for condition in adopted(nodes, space).law.parameter_conditions():
            finding = f"{nodes.origin.text()} had an invalid parameter ({condition.message}), so do not trust its draws"
            yield _Test(condition.holds, nodes.origin.span, finding, True)
    for latent in problem.latents:
        if latent.discrete and latent.bounds.hi > _HUGE_COUNT and _may_run_off(latent.nodes):
            finding = (
                f"{latent.nodes.origin.text()} was above {_HUGE_COUNT:.0e}. Rounding spoils the density of a "
                f"count near {LARGEST_COUNT:.0e}, so the posterior may be cut off there. Check for too vague a prior"
            )
            yield _Test(space.read(latent.cells) <= _HUGE_COUNT, latent.nodes.origin.span, finding, True)
    for reference, written, value, extent in problem.graph.doubtful_subscripts:
        finding = (
            f"{show(written)} was outside 1 to {extent}, so {show(reference)} had no value (NaN). "
            f"Extend {reference.name}, or keep {show(written)} in range"
        )
        yield _Test(space.adopt((value >= 1) & (value <= extent)), written.span, finding, True)


def _may_run_off(counts: Nodes) -> bool:
    return not counts.hidden and any(parameter.constant is None for parameter in counts.law.parameters)


def _cautions(nodes: Nodes, problem: Problem) -> Iterator[Condition]:
    """Those on the parameters. One that data alone settle was checked when the graph was built."""
    law, value = nodes.law, problem.space.read(nodes.cells)
    first = law.parameters[0] if law.parameters else None
    if first is not None and first.expr.op == "pick" and len(first.shape) == 2 and _chooses_rows(first):
        # Checking each row that a random subscript may choose needs no value of the subscript, which may be
        # summed out, and costs nothing for each node.
        others = (parameter.take([0]) for parameter in law.parameters[1:])
        by_row = Law(law.distribution, (problem.space.read(_rows(first)), *others))
        yield from (c for c in by_row.cautions(value.take([0])) if c.parameters)
    else:
        yield from (c for c in law.cautions(value) if c.parameters and c.holds.constant is None)


def _chooses_rows(vectors: Tensor) -> bool:
    return vectors.expr.args[1].shape[-1:] in ((), (1,))


def _rows(vectors: Tensor) -> np.ndarray:
    """The cells of each whole vector that a pick may give."""
    rows = np.broadcast_to(vectors.expr.args[0].data.astype(np.intp), vectors.shape)
    cells = vectors.expr.data[rows[distinct(rows.T, len(rows)).first()]].swapaxes(1, 2).reshape(-1, rows.shape[1])
    return cells[(cells != NOWHERE).all(axis=1)]
