"""`bugspy optimize`: the posterior mode or the maximum-likelihood estimate."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

from bugspy.cli.console import folded, note, show, warn
from bugspy.cli.options import AllRows, Inits, ModelOptions, Nodes, Quiet, option, split_nodes
from bugspy.cli.outputs import check_output


def optimize(
    given: ModelOptions,
    method: Annotated[
        Literal["mode", "likelihood"],
        option("--method", case_sensitive=False, help="The posterior mode, or maximum likelihood."),
    ] = "mode",
    inits: Inits = None,
    nodes: Nodes = None,
    restarts: Annotated[int, option("--restarts", metavar="N", min=1, help="The number of starts.")] = 10,
    seed: Annotated[int, option("--seed", metavar="N", min=0, help="Of the random starts.")] = 0,
    cases: Annotated[
        int | None,
        option("--cases", metavar="N", min=1, help="The n of BIC. By default, the longest observed variable's."),
    ] = None,
    path: Annotated[bool, option("--path", help="Show the objective after each step.")] = False,
    out: Annotated[Path | None, option("--out", "-o", metavar="FILE", help="Write the table as .csv.")] = None,
    all_rows: AllRows = False,
    quiet: Quiet = False,
) -> None:
    """Find the posterior mode, or maximise the likelihood.

    Hidden discrete nodes are summed out, by EM. The mode is on the scale on which the priors are written.
    """
    check_output(out, "--out", (".csv",), [*given.files, *(inits or [])])
    model, chosen = given.read(quiet=quiet), split_nodes(nodes)
    for node in chosen or []:
        model.graph.resolve(node)

    from bugspy.answers.probabilities import MOST_ROWS, write_csv
    from bugspy.optimizing import optimize as maximise

    warnings.filterwarnings("ignore", "UNBOUNDED|DEGENERATE|NOT CONVERGED|NOT IDENTIFIED|NO FINITE")  # the text says so
    starts = given.initial_values(inits, len(inits or []))
    result = maximise(model, inits=starts, method=method, restarts=restarts, seed=seed, cases=cases)
    for text in () if sys.stdout.isatty() else result.warnings:
        warn(text)
    if path:
        show(result.path_text() + "\n")
    show(folded(result.text(chosen, None if all_rows else MOST_ROWS), 100))
    if out is not None:
        write_csv(out, ["node", "estimate", "se", "remark"], result.rows(chosen))
        if not quiet:
            note(f"Wrote {out}.")
