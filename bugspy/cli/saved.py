"""`summary`, `plot`, `export` and `compare`: commands on a saved run, or on CODA files from any engine."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from bugspy.cli.console import note, show, warn
from bugspy.cli.options import Nodes, option, split_nodes
from bugspy.cli.outputs import PICTURES, check_coda, check_output, coda_stem
from bugspy.cli.summary import show_summary
from bugspy.errors import BugsError

if TYPE_CHECKING:
    from bugspy.results import Fit

Run = Annotated[
    list[Path],
    typer.Argument(
        metavar="RUN",
        help="A file from run --out, or CODA output: any of its files, its stem or its folder. "
        "For CODA files with other names, give the index and then each chain.",
    ),
]
Kind = Literal["trace", "density", "autocorrelation", "rank", "pair", "caterpillar", "predictive"]

# The columns of `compare`, with the format of each.
_COMPARED = {
    "elpd_loo": ".1f",
    "se": ".1f",
    "p_loo": ".1f",
    "elpd_diff": "z.1f",
    "se_diff": ".1f",
    "weight": ".2f",
    "high_pareto_k": "d",
    "WAIC": ".1f",
    "DIC": ".1f",
    "pD": ".1f",
}


def summary(
    run: Run,
    nodes: Nodes = None,
    coda: Annotated[bool, option("--coda", help="In the form of R's coda, with time-series standard errors.")] = False,
    dic: Annotated[bool, option("--dic", help="Only the DIC, for each observed variable.")] = False,
) -> None:
    """Print the summary of a saved run."""
    fit = read_run(run)
    if dic:
        _show_dic(fit)
    elif coda:
        show(repr(fit.coda_summary(split_nodes(nodes))))
        if not fit.converged:
            warn(str(fit.verdict))
    else:
        show_summary(fit, split_nodes(nodes))


def plot(
    run: Run,
    kind: Annotated[Kind, option("--kind", "-k", help="What to draw.")] = "trace",
    nodes: Nodes = None,
    out: Annotated[
        Path | None,
        option("--out", "-o", metavar="FILE", help="A .png, .svg or .pdf file. By default RUN-KIND.png."),
    ] = None,
) -> None:
    """Draw a picture of a saved run."""
    out = out or Path(f"{run[0].resolve().stem}-{kind}.png")
    check_output(out, "--out", PICTURES, run)
    read_run(run).plot(kind, split_nodes(nodes), path=out)
    note(f"Wrote {out}.")


def export(
    run: Run,
    nodes: Nodes = None,
    out: Annotated[
        Path | None,
        option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .csv file, a .nc file for ArviZ, or an .html report. By default CSV is printed.",
        ),
    ] = None,
    summary: Annotated[bool, option("--summary", help="One CSV row for each node, not each draw.")] = False,
    coda: Annotated[str | None, option("--coda", metavar="STEM", help="Write CODA files.")] = None,
    style: Annotated[
        Literal["jags", "openbugs", "winbugs"], option("--style", help="Whose CODA files to write.")
    ] = "jags",
) -> None:
    """Write a saved run as CSV, CODA, NetCDF or a report."""
    check_output(out, "--out", (".csv", ".nc", ".html"), run)
    suffix = out.suffix.lower() if out else ".csv"
    if suffix != ".csv" and (nodes or summary):
        raise BugsError(f"A {suffix} file holds the whole run.", remedy="Leave out --nodes and --summary.")
    fit, chosen = read_run(run), split_nodes(nodes)
    if coda is not None:
        check_coda(coda, style, fit.chains, run)
        paths = fit.to_coda(coda_stem(coda, style), chosen, style=style)
        note(f"Wrote {', '.join(map(str, paths))}.")
    if out is not None:
        if suffix == ".csv":
            fit.to_csv(out, chosen, summary=summary)
        elif suffix == ".nc":
            from bugspy.results.comparison import for_arviz

            for_arviz(fit).save(out)
        else:
            fit.report(out, title=run[0].name)
        note(f"Wrote {out}.")
    elif coda is None:
        from bugspy.results.export import draws_csv, summary_csv

        for line in (summary_csv if summary else draws_csv)(fit, chosen):
            show(line)


def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="Runs on the same data.")],
    variables: Annotated[
        list[str] | None,
        option("--variables", metavar="NAMES", help="Count only these observed variables."),
    ] = None,
) -> None:
    """Rank saved runs by LOO, WAIC and DIC, best first."""
    if len({os.path.realpath(path) for path in runs}) < 2:
        raise BugsError("A comparison needs two or more runs.", remedy="Write bugspy compare a.nc b.nc.")

    from bugspy import results
    from bugspy.results.summary import aligned

    table = results.compare({str(path): read_run([path]) for path in runs}, split_nodes(variables))
    columns = [column for column in _COMPARED if column in table]
    rows = [[name, *(format(table.at[name, c], _COMPARED[c]) for c in columns)] for name in table.index]
    show(aligned([["", *columns], *rows]))
    show("\nHigher elpd_loo is better." if "elpd_loo" in table else "\nLower DIC is better.")
    notes = table.attrs.get("notes", {})
    for text in dict.fromkeys(notes.values()):
        show(f"{', '.join(name for name in notes if notes[name] == text)}: {text}")
    if "high_pareto_k" in table and table["high_pareto_k"].any():
        show("LOO is unreliable for the observations counted under high_pareto_k.")
    if "pD_estimator" in table:
        for estimator, group in table[table["pD_estimator"] != ""].groupby("pD_estimator"):
            show(f"pD is {estimator} for {', '.join(group.index)}.")
    if unsettled := table.index[~table["converged"]].tolist():
        show(f"NOT CONVERGED: {', '.join(unsettled)}. Do not rely on this ranking.")


def read_run(paths: list[Path]) -> "Fit":
    """One saved run; or a CODA index with its chains, in any order that a shell's wildcard gives."""
    from bugspy.data.files import existing
    from bugspy.results import load, read_coda

    if len(paths) == 1:
        return load(paths[0])
    if any(path.suffix.lower() == ".nc" for path in paths):
        raise BugsError(
            f"Give one saved run, not {' and '.join(map(str, paths))}.", remedy="Choose nodes with --nodes."
        )
    files = [existing(path) for path in paths]
    index = next((f for f in files if f.name.lower().endswith(("index.txt", ".ind"))), files[0])
    return read_coda(index, [file for file in files if file != index])


def _show_dic(fit: "Fit") -> None:
    from bugspy.results.summary import DIC_COLUMNS, aligned, dic_rows

    if fit.dic is None:
        raise BugsError("This run has no deviance, and so no DIC.")
    show(f"{aligned([['', *DIC_COLUMNS], *dic_rows(fit)])}\n\n{fit.dic}")
