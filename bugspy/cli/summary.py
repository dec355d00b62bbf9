"""Printing the summary of a fit, for a terminal or for a file."""

import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bugspy.cli.console import emphasised, folded, show, warn

if TYPE_CHECKING:
    from bugspy.results import Fit


def show_summary(fit: "Fit", nodes: list[str] | None = None) -> None:
    """A failure to converge comes last and in red, and also reaches a user who redirects."""
    if sys.stdout.isatty():
        *paragraphs, verdict = on_screen(fit, nodes, shutil.get_terminal_size().columns)
        show("\n\n".join([*paragraphs, emphasised(verdict, "green" if fit.converged else "red", sys.stdout)]))
        return
    if not fit.converged:
        warn(str(fit.verdict))
    show(fit.summary_text(nodes))


def on_screen(fit: "Fit", nodes: list[str] | None, width: int) -> Iterator[str]:
    """The summary's paragraphs. Long arrays come first, so that they do not push the parameters off the screen."""
    from bugspy.results.summary import COLUMNS, aligned, conclusions, formatted_rows, headline, summary_table

    yield headline(fit)
    short, long = summary_table(fit, nodes).short_and_long()
    for table in (part for part in (long, short) if part.rows):
        rows = [["", *COLUMNS], *formatted_rows(table)]
        if (text := aligned(rows)).index("\n") <= width:
            yield text
        else:  # the estimates, and then the diagnostics
            cut = rows[0].index("mcse")
            yield aligned([row[:cut] for row in rows])
            yield aligned([row[:1] + row[cut:] for row in rows])
    yield from (folded(text, min(width, 100)) for text in conclusions(fit))
