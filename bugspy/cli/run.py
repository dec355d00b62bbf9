"""`bugspy run`: sample a model's posterior, print its summary and write the files asked for."""

import warnings
from typing import TYPE_CHECKING, Annotated

import typer

from bugspy.cli.console import FAILED, INTERRUPTED, note
from bugspy.cli.options import Chains, Cores, Inits, ModelOptions, Quiet, Seed, option, parse_updates, split_nodes
from bugspy.cli.outputs import Outputs
from bugspy.cli.summary import show_summary

if TYPE_CHECKING:
    from bugspy.results import Fit
    from bugspy.runs.checkpoint import Checkpoint


def run(
    given: ModelOptions,
    inits: Inits = None,
    monitor: Annotated[
        list[str] | None,
        option(
            "--monitor",
            "-m",
            metavar="NODES",
            help="What to keep, such as alpha,b[1:3]. May be repeated. "
            "By default, every unobserved variable of at most 1,000 elements.",
        ),
    ] = None,
    moments: Annotated[
        list[str] | None,
        option("--moments", metavar="NODES", help="Keep only the running mean and sd of these. May be repeated."),
    ] = None,
    log_likelihood: Annotated[
        bool, option("--log-likelihood", help="Store each observation's log-likelihood, and monitor what it needs.")
    ] = False,
    predictive: Annotated[
        bool, option("--predictive", help="Store replicates of the observations, and monitor what they need.")
    ] = False,
    chains: Chains = 4,
    draws: Annotated[
        int | None,
        option("--draws", metavar="N", min=1, help="Draws to keep in each chain. By default, until converged."),
    ] = None,
    warmup: Annotated[
        int | None,
        option("--warmup", metavar="N", min=0, help="Iterations that tune the updates and are not kept."),
    ] = None,
    thin: Annotated[int, option("--thin", metavar="N", min=1, help="Keep one iteration in N.")] = 1,
    seed: Seed = None,
    cores: Cores = None,
    updates: Annotated[
        list[str] | None,
        option(
            "--updates",
            metavar="CHOICE",
            help="Overrule the choice of updates: single-site, gibbs, collapsed or hamiltonian; "
            "or for one variable, NAME=slice, metropolis, conjugate or hamiltonian, which may be repeated.",
        ),
    ] = None,
    *,
    outputs: Outputs,
    restart: Annotated[bool, option("--restart", help="Discard an unfinished run with the same --out.")] = False,
    quiet: Quiet = False,
) -> None:
    """Sample the posterior and print its summary.

    Ctrl-C stops the run and keeps the draws so far. With --out, `bugspy resume` can finish a run that was
    stopped or killed.
    """
    outputs.check(chains, [*given.files, *(inits or [])])
    chosen_updates = parse_updates(updates or [])
    model = given.read(quiet=quiet, seed=seed)

    from bugspy.fitting import fit
    from bugspy.runs.checkpoint import Checkpoint, beside

    checkpoint = None
    if outputs.out:
        folder = beside(outputs.out)
        checkpoint = Checkpoint(folder, outputs.recorded(folder.expanduser().absolute().parent), restart=restart)
    without_repeated_warnings()
    result = fit(
        model,
        inits=given.initial_values(inits, chains),
        monitor=split_nodes(monitor),
        moments=split_nodes(moments),
        log_likelihood=log_likelihood or None,
        predictive=predictive,
        chains=chains,
        draws=draws,
        warmup=warmup,
        thin=thin,
        seed=seed,
        cores=cores,
        updates=chosen_updates,
        progress=False if quiet else None,
        checkpoint=checkpoint,
    )
    finish(result, outputs, given.model.name, quiet, checkpoint)


def without_repeated_warnings() -> None:
    warnings.filterwarnings("ignore", "NOT CONVERGED|Interrupted at|Line [0-9]+: ")  # the summary says so


def finish(fit: "Fit", outputs: Outputs, title: str, quiet: bool, checkpoint: "Checkpoint | None" = None) -> None:
    """Write the files, print the summary and set the exit status."""
    if fit.interrupted and not fit.draws:
        note("Interrupted before the first draw. Nothing was written.")
        raise typer.Exit(INTERRUPTED)
    if fit.interrupted and not quiet:
        note(f"Stopped at {fit.draws:,} draws a chain.")
    written = outputs.write(fit, title, quiet)
    if checkpoint and checkpoint.command and written and not fit.interrupted:
        checkpoint.remove()
    elif checkpoint and checkpoint.command and checkpoint.saved_draws():
        note(f"To finish the run: bugspy resume {checkpoint.name}")
    show_summary(fit)
    if fit.interrupted or not written:
        raise typer.Exit(INTERRUPTED if written else FAILED)
