"""`bugspy resume`: finish a run that was stopped or killed."""

from pathlib import Path
from typing import Annotated

import typer

from bugspy.cli.console import note
from bugspy.cli.options import Cores, Quiet
from bugspy.cli.outputs import Outputs
from bugspy.cli.run import finish, without_repeated_warnings


def resume(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="The file that was given to --out, or its .checkpoint folder.")
    ],
    cores: Cores = None,
    *,
    outputs: Outputs,
    quiet: Quiet = False,
) -> None:
    """Finish a run that was stopped or killed.

    The draws are those of an unbroken run. It writes the files that the run was to write, unless others are
    named.
    """
    from bugspy.fitting import resume
    from bugspy.runs.checkpoint import Checkpoint

    checkpoint = Checkpoint.find(run)
    recipe, _ = checkpoint.read()
    outputs = outputs.or_recorded(checkpoint.command or {}, checkpoint.folder.parent)
    outputs.check(len(recipe.inits), [])
    if not quiet:
        note(f"Resuming {recipe.source.name} from {checkpoint.saved_draws():,} draws a chain.")
    without_repeated_warnings()
    result = resume(checkpoint, cores=cores, progress=False if quiet else None)
    finish(result, outputs, Path(recipe.source.name).name, quiet, checkpoint)
