"""The `bugspy` command: the list of its subcommands, and its entry point."""

import gc
from collections.abc import Callable
from typing import Annotated

import typer

import bugspy
from bugspy.cli import check, inspecting, optimize, query, resume, run, saved, script
from bugspy.cli.console import show
from bugspy.cli.options import command

# In the order of `--help`. A command is named after its function.
COMMANDS: list[Callable[..., None]] = [
    run.run,
    resume.resume,
    check.check,
    query.query,
    optimize.optimize,
    inspecting.explain,
    inspecting.graph,
    inspecting.simulate,
    saved.summary,
    saved.plot,
    saved.export,
    saved.compare,
    script.script,
    script.r_file,
]

app = typer.Typer(
    name="bugspy",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # b[i] in a help text or a usage error is not a style
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for function in COMMANDS:
    app.command(context_settings={"allow_extra_args": True})(command(function))  # which explains them


def _print_version(wanted: bool) -> None:
    if wanted:
        show(f"bugspy {bugspy.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Run WinBUGS, OpenBUGS and JAGS models unchanged.

    \b
    Start with:  bugspy run model.txt --data data.txt
    """


def main() -> None:
    # The libraries make objects by the hundred thousand. Searching those for cycles, again and again while they
    # load and once more at exit, took a quarter of a small run.
    gc.set_threshold(20_000)
    try:
        app(prog_name="bugspy")
    finally:
        gc.freeze()
