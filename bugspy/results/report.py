"""A fit as HTML: a fragment for notebooks, and a report that is one self-contained page."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING

import bugspy
from bugspy.errors import BugsError
from bugspy.results.comparison import for_arviz, waic
from bugspy.results.summary import COLUMNS, DIC_COLUMNS, dic_rows, formatted_rows, headline, remarks, summary_table

if TYPE_CHECKING:
    from bugspy.graph import Graph
    from bugspy.results.fit import Fit

_MOST_ROWS = 2000
_CAPTIONS = {
    "trace": "Each chain's draws against the iteration. The chains should overlap, with no trend.",
    "density": "The posterior of each node, by chain. The chains should agree.",
    "autocorrelation": "The sooner it falls to zero, the more each draw is worth.",
    "rank": "Where each chain's draws rank among all draws. Well-mixed chains are flat.",
    "pair": "Joint draws. A narrow ridge means that the data determine only a combination of two nodes.",
    "caterpillar": "Medians and intervals on one scale.",
    "predictive": "The data against replicates from the fitted model, which they should resemble.",
}
_CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd }
pre { background: #f5f5f5; padding: 1rem; overflow: auto; font-size: 14px; tab-size: 4 }
img { max-width: 100% }
.table { overflow: auto; max-height: 40rem }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .15rem .45rem; text-align: right }
thead th { position: sticky; top: 0; background: #fff; box-shadow: 0 1px #888 }
tbody th { text-align: left; font-weight: normal }
tbody tr:nth-child(even) { background: #f5f5f5 }
"""
_GOOD = "background: #e6f4e6; color: #14401a"
_BAD = "background: #fde7e4; color: #7a1408"


def fragment(fit: Fit, max_rows: int) -> str:
    """The verdict, the advice and the summary table."""
    whole = summary_table(fit)
    table = whole.shortened(max_rows)
    rows = [row for part in table.short_and_long() for row in formatted_rows(part)]
    colours = _GOOD if fit.converged else _BAD
    parts = [
        f'<p role="status" style="{colours}; padding: .6em 1em"><b>{escape(str(fit.verdict))}</b></p>',
        *_paragraphs([*fit.advice(), headline(fit)]),
        _table(["node", *COLUMNS], rows, {o.label for o in fit.verdict.offenders}),
        *_paragraphs(remarks(fit, len(whole.rows) - len(table.rows))),
    ]
    return "\n".join(parts)


def page(fit: Fit, title: str) -> str:
    parts = [f"<h1>{escape(title)}</h1>", fragment(fit, _MOST_ROWS), *_criteria(fit)]
    if fit.model_text:
        parts += ["<h2>Model</h2>", f"<pre>{escape(fit.model_text)}</pre>"]
    if recipe := fit.recipe:
        parts += ["<h2>Graph</h2>", _graph(lambda: recipe.graph(fit.model_text))]
    parts += [*_pictures(fit), f"<footer><small>Made by bugspy {bugspy.__version__}.</small></footer>"]
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>{escape(title)}</title>",
        f"<style>{_CSS}</style>",
    ]
    return "\n".join(
        ['<!DOCTYPE html>\n<html lang="en">\n<head>', *head, "</head>\n<body>", *parts, "</body>\n</html>\n"]
    )


def model_fragment(title: str, text: str, graph: Graph) -> str:
    """A model's graph, and its text folded away."""
    source = f"<details><summary>Text</summary><pre>{escape(text)}</pre></details>"
    return "\n".join([f"<p><b>{escape(title)}</b></p>", _graph(lambda: graph), source])


def _graph(build: Callable[[], Graph]) -> str:
    """As an image, in which a browser runs no script and fetches nothing; or else why there is none."""
    from bugspy.analysis.diagram import directed
    from bugspy.results.picture import picture_of

    try:
        return _image(picture_of(directed(build())).render(), "svg+xml", "The model's graph")
    except BugsError as error:
        return _paragraphs([error])[0]


def _criteria(fit: Fit) -> Iterator[str]:
    fit = for_arviz(fit)
    if fit.dic or fit.log_likelihood:
        yield "<h2>Information criteria</h2>"
    if dic := fit.dic:
        yield _table(["variable", *DIC_COLUMNS], dic_rows(fit), set())
        yield from _paragraphs([f"pD is {dic.estimator}."])
    if fit.log_likelihood:
        try:
            yield from _paragraphs([waic(fit), fit.likelihood_note])
        except BugsError as error:
            yield from _paragraphs([error])


def _pictures(fit: Fit) -> Iterator[str]:
    import matplotlib.pyplot as plt

    for kind, caption in _CAPTIONS.items():
        try:
            figure = fit.plot(kind)
        except BugsError:  # this fit has nothing for that kind of plot
            continue
        picture = BytesIO()
        figure.savefig(picture, format="png")
        plt.close(figure)
        yield f"<h2>{kind.capitalize()}</h2>\n<p>{caption}</p>"
        yield _image(picture.getvalue(), "png", f"{kind} plot")


def _paragraphs(items: Iterable[object]) -> list[str]:
    return [f"<p>{escape(str(item))}</p>" for item in items]


def _image(content: bytes, subtype: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{subtype};base64,{b64encode(content).decode()}">'


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]], flagged: set[str]) -> str:
    head = "".join(f"<th>{escape(column)}</th>" for column in columns)
    lines = []
    for name, *cells in rows:
        style = f' style="{_BAD}"' if name in flagged else ""
        lines.append(f"<tr{style}><th>{escape(name)}</th>{''.join(f'<td>{escape(c)}</td>' for c in cells)}</tr>\n")
    body = f"<thead><tr>{head}</tr></thead><tbody>\n{''.join(lines)}</tbody>"
    return f'<div class="table"><table>{body}</table></div>'
