"""`bugspy query`: exact probabilities in a network whose unknowns are all finite."""

import re
from pathlib import Path
from typing import Annotated

from bugspy.cli.console import note, show
from bugspy.cli.options import AllRows, ModelOptions, Quiet, note_reading, option, split_nodes
from bugspy.cli.outputs import check_output
from bugspy.errors import BugsError

_BETWEEN_FINDINGS = re.compile(r",(?=\s*[A-Za-z][\w.]*\s*(?:\[[^\]]*\])?\s*=)")


def query(
    given: ModelOptions,
    nodes: Annotated[
        list[str] | None,
        option("--nodes", "-n", metavar="NODES", help="Such as a,b[1:3]. By default, every finite unknown."),
    ] = None,
    evidence: Annotated[
        list[str] | None,
        option(
            "--evidence",
            "-e",
            metavar="NODE=STATE",
            help="A finding, such as xray[2]=1; NA retracts one in the data. May be repeated.",
        ),
    ] = None,
    states: Annotated[
        list[str] | None,
        option("--states", metavar="NAME=A,B", help="Labels for a variable's values, in ascending order."),
    ] = None,
    joint: Annotated[bool, option("--joint", help="One joint table of the nodes, not their marginals.")] = False,
    most_probable: Annotated[bool, option("--most-probable", help="Show the likeliest configuration.")] = False,
    cliques: Annotated[bool, option("--cliques", help="Show the cliques of the junction tree.")] = False,
    prior: Annotated[
        Path | None, option("--prior", metavar="FILE", help="A table from --joint --out, as its nodes' prior.")
    ] = None,
    out: Annotated[Path | None, option("--out", "-o", metavar="FILE", help="Write the table as .csv.")] = None,
    all_rows: AllRows = False,
    quiet: Quiet = False,
) -> None:
    """Give exact probabilities, where all unknowns are finite.

    Propagates the data and the evidence on a junction tree. Nothing is sampled.
    """
    check_output(out, "--out", (".csv",), given.files)
    findings, chosen = parse_findings(evidence or []), split_nodes(nodes)
    if joint and not chosen:
        raise BugsError("--joint needs the nodes of the table.", remedy="Add --nodes a,b.")

    from bugspy.answers.probabilities import MOST_ROWS, write_csv
    from bugspy.data import parse_levels
    from bugspy.querying import query as ask

    for text in states or []:
        if not all(map(str.strip, text.partition("="))):
            raise BugsError(f"--states {text} names no states.", remedy="Write --states risk=low,medium,high.")
    labels = parse_levels(states or [])
    answer = ask(
        given.model, given.sources(), chosen, evidence=findings, states=labels, prior=prior, **given.keywords()
    )
    if not quiet:
        note_reading(answer.model)
    most = None if all_rows else MOST_ROWS
    table = answer.joint(chosen or []) if joint else None
    parts = [answer.text(most) if table is None else f"{table.text(most)}\n\n{answer.evidence_text()}".strip()]
    if most_probable:
        parts.append(answer.most_probable().text(most))
    if cliques:
        parts.append(answer.cliques_text(most))
    show("\n\n".join(parts))
    if out is not None:
        if table is None:
            write_csv(out, ["node", "state", "probability"], answer.rows())
        else:
            table.to_csv(out)
        if not quiet:
            note(f"Wrote {out}.")


def parse_findings(options: list[str]) -> dict[str, list[str | None]]:
    """The `evidence` for options such as `a=1,b[2]=low` and `xray=1,NA,0`."""
    findings = {}
    for item in (item for text in options for item in _BETWEEN_FINDINGS.split(text)):
        node, _, states = (part.strip() for part in item.partition("="))
        if not node or not states:
            raise BugsError(f"--evidence {item} is not a finding.", remedy="Write --evidence 'xray[2]=1'.")
        findings[node] = [None if state.strip() == "NA" else state.strip() for state in states.split(",")]
    return findings
