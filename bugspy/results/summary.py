"""The table of posterior summaries, as data and as text for a terminal."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bugspy.inference.diagnostics import QUANTILES
from bugspy.results.labels import Naming, abbreviate, references, split_reference

if TYPE_CHECKING:
    import pandas as pd

    from bugspy.results.fit import Fit, Nodes

QUANTILE_COLUMNS = tuple(f"{100 * p:g}%" for p in QUANTILES)
COLUMNS = ("mean", "sd", *QUANTILE_COLUMNS, "mcse", "ess_bulk", "ess_tail", "r_hat")
DIC_COLUMNS = ("Dbar", "Dhat", "pD", "DIC")
_TEXT_WIDTH = 100
_LONG_ARRAY = 50  # rows


@dataclass(frozen=True)
class Table:
    """Numbers with a name for each row and column: a DataFrame without the wait for pandas."""

    rows: list[str]
    columns: tuple[str, ...]
    values: np.ndarray

    def to_dataframe(self, index: str = "node") -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.values, index=pd.Index(self.rows, name=index), columns=list(self.columns))

    def short_and_long(self) -> tuple[Table, Table]:
        """The rows of scalars and short arrays, which are mostly the parameters, and those of long arrays."""
        names = [row.partition("[")[0] for row in self.rows]
        counts = Counter(names)
        is_long = np.array([counts[name] > _LONG_ARRAY for name in names], dtype=bool)
        return self._take(np.flatnonzero(~is_long).tolist()), self._take(np.flatnonzero(is_long).tolist())

    def _take(self, places: list[int]) -> Table:
        return Table([self.rows[i] for i in places], self.columns, self.values[places])

    def shortened(self, most: int | None) -> Table:
        """At most `most` rows, shared out so that one long array does not crowd out other variables."""
        if most is None or len(self.rows) <= most:
            return self
        return self._take(sorted(in_turns(self.rows)[:most]))


def in_turns(labels: Sequence[str]) -> list[int]:
    """The places of the labels, taking one element of each variable in turn."""
    seen: dict[str, int] = {}
    turns = []
    for label in labels:
        name = label.partition("[")[0]
        seen[name] = seen.get(name, 0) + 1
        turns.append(seen[name])
    return sorted(range(len(labels)), key=turns.__getitem__)


def summary_table(fit: Fit, nodes: Nodes = None, labels: bool = True) -> Table:
    """One row for each defined cell. Variables kept as running moments have only a mean and an sd."""
    naming = fit.naming if labels else Naming()
    of_moments, of_traces = [*fit.moments], None
    if nodes is not None:
        wanted = references(nodes)
        untraced = fit.moments.keys() - fit.traces.keys()
        of_moments = [node for node in wanted if split_reference(node)[0] in untraced]
        of_traces = [node for node in wanted if node not in of_moments]

    parts: list[tuple[str, list[str], np.ndarray]] = []
    for trace in fit.select(of_traces):
        s = trace.statistics
        values = np.column_stack([s.mean, s.sd, s.quantiles, s.mcse, s.ess_bulk, s.ess_tail, s.rhat])
        names = naming.element_names(trace.name, trace.shape, trace.elements[~s.undefined])
        parts.append((trace.name, names, values[~s.undefined]))
    for reference in of_moments:
        moments = fit.moments[split_reference(reference)[0]]
        if moments.name not in fit.traces:
            chosen = fit.naming.select(reference, moments.shape, moments.elements).columns
            mean, variance = moments.pooled()
            values = np.full((len(mean), len(COLUMNS)), np.nan)
            values[:, 0], values[:, 1] = mean, np.sqrt(variance)
            names = naming.element_names(moments.name, moments.shape, moments.elements[chosen])
            parts.append((moments.name, names, values[chosen]))
    if nodes is None:
        parts.sort(key=lambda part: part[0] == "deviance")
    rows = [name for _, names, _ in parts for name in names]
    return Table(rows, COLUMNS, np.concatenate([np.empty((0, len(COLUMNS))), *(part[2] for part in parts)]))


def summary_frame(fit: Fit, nodes: Nodes, labels: bool) -> pd.DataFrame:
    frame = summary_table(fit, nodes, labels).to_dataframe()
    if dic := fit.dic:
        frame.attrs.update(Dbar=dic.Dbar, pD=dic.pD, pV=dic.pV, DIC=dic.DIC, estimator=dic.estimator)
    return frame


def dic_table(fit: Fit) -> Table:
    """Dbar, Dhat, pD and DIC of each observed variable, then the total; empty if there is no DIC."""
    dic = fit.dic
    rows = [*dic.variables.items(), ("total", (dic.Dbar, dic.Dhat, dic.pD, dic.DIC))] if dic else []
    values = np.array([row for _, row in rows]).reshape(-1, 4)
    return Table([name for name, _ in rows], DIC_COLUMNS, values)


def summary_text(fit: Fit, nodes: Nodes = None, max_rows: int | None = None) -> str:
    """The table, DIC and notes, ending with the verdict so that it is the last thing on the screen."""
    whole = summary_table(fit, nodes)
    table = whole.shortened(max_rows)
    body = aligned([["", *COLUMNS], *formatted_rows(table)])
    paragraphs = conclusions(fit, len(whole.rows) - len(table.rows))
    wrapped = [textwrap.fill(text, _TEXT_WIDTH, break_on_hyphens=False) for text in paragraphs]
    return "\n\n".join([headline(fit), body, *wrapped])


def conclusions(fit: Fit, rows_left_out: int = 0) -> list[str]:
    """The paragraphs below the table."""
    return [*remarks(fit, rows_left_out), *map(str, fit.advice()), str(fit.verdict)]


def headline(fit: Fit) -> str:
    text = f"{fit.chains} chain{'s' * (fit.chains != 1)} of {fit.draws:,} draw{'s' * (fit.draws != 1)}"
    if fit.draws:
        text += f", iterations {fit.start}:{fit.iterations[-1]}"
    return text + f", thin {fit.thin}" * (fit.thin != 1) + f", seed {fit.seed}" * (fit.seed is not None)


def remarks(fit: Fit, rows_left_out: int) -> Iterator[str]:
    """What a reader of the table should also know."""
    if rows_left_out:
        yield f"{rows_left_out:,} more rows are not shown; Fit.summary() has them all."
    if dic := fit.dic:
        yield str(dic)
    if fit.log_likelihood and fit.likelihood_note:
        yield fit.likelihood_note
    if fit.skipped:
        yield f"Too large to be monitored by default: {abbreviate(fit.skipped, 30)}. Name them to keep them."
    if judged_sorted := [name for name in fit.sorted_names if name in fit.traces]:
        yield f"Used only through sort, and so judged sorted: {abbreviate(judged_sorted)}."
    if fit.verdict.nonfinite:
        yield f"Some draws are NaN or infinite: {abbreviate(fit.verdict.nonfinite)}."
    if fit.interrupted:
        yield "The run was interrupted; these are the draws made until then."
    yield from fit.notes


def formatted_rows(table: Table) -> Iterator[list[str]]:
    """The rows of a summary table as text, each to the precision that its spread calls for."""
    for name, (*estimates, mcse, bulk, tail, rhat) in zip(table.rows, table.values.tolist(), strict=True):
        form = _number_format(estimates)
        cells = [(x, form) for x in estimates] + [(mcse, ".2g" if mcse < 10 else form)]
        cells += [(np.floor(bulk), ".0f"), (np.floor(tail), ".0f"), (rhat, ".3f")]
        yield [name, *("-" if math.isnan(x) else format(x, spec) for x, spec in cells)]


def _number_format(estimates: list[float]) -> str:
    """Three digits of the spread; the quartiles measure it where heavy tails inflate the sd."""
    _, sd, _, lower, _, upper, _ = estimates
    size = max((abs(x) for x in estimates if math.isfinite(x)), default=0)
    spread = min((x for x in (sd, upper - lower) if x > 1e-12 * size), default=math.inf)
    if not 1e-5 < spread < math.inf or size > 1e9:
        return ".4g" if 1e-2 * size < spread < math.inf else ".7g"
    return f"z.{max(0, 2 - math.floor(math.log10(spread)))}f"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Columns of text: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def dic_rows(fit: Fit) -> list[list[str]]:
    """`dic_table` as text."""
    table = dic_table(fit)
    cells = (["-" if math.isnan(x) else f"{x:.2f}" for x in row] for row in table.values)
    return [[name, *row] for name, row in zip(table.rows, cells, strict=True)]
