"""The files that commands write, and checking before any long work that they can be written."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bugspy.cli.console import complain, note
from bugspy.cli.options import option
from bugspy.errors import BugsError

if TYPE_CHECKING:
    from bugspy.results import Fit

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff")


def check_output(path: Path | None, option: str, suffixes: Sequence[str] = (), inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that could not be written, has none of the `suffixes`, or is one of the `inputs`."""
    if path is None:
        return
    target = Path(os.path.realpath(path.expanduser()))

    def refuse(reason: str, remedy: str | None = None) -> BugsError:
        return BugsError(f"Cannot write {path} ({option}): {reason}.", remedy=remedy)

    if target.is_dir():
        raise refuse("it is a folder", "Give the name of a file.")
    if target.exists() and any(f.expanduser().exists() and target.samefile(f.expanduser()) for f in inputs):
        raise refuse("it is one of the inputs", "Choose another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise refuse("its format is not known", f"End the name in {' or '.join(suffixes[:3])}.")
    if not target.parent.is_dir():
        raise refuse(f"there is no folder {path.parent}", "Make the folder first.")
    if target.exists() and not os.access(target, os.W_OK):
        raise refuse("it is read-only")
    if (target.is_file() or not target.exists()) and not os.access(target.parent, os.W_OK | os.X_OK):
        raise refuse(f"the folder {target.parent} is read-only")


def coda_stem(stem: str, style: str) -> str:
    """What the names of CODA files start with. A folder gets the engine's usual names."""
    from bugspy.results.coda_files import STYLES

    stem = os.path.expanduser(stem)
    return os.path.join(stem, STYLES[style].default_stem) if os.path.isdir(stem) else stem


def check_coda(stem: str, style: str, chains: int, inputs: Sequence[Path] = ()) -> None:
    from bugspy.results.coda_files import STYLES

    for ending in [STYLES[style].index, *(STYLES[style].chain.format(k + 1) for k in range(chains))]:
        check_output(Path(coda_stem(stem, style) + ending), "--coda", inputs=inputs)


@dataclass(frozen=True)
class Outputs:
    """The files that a run may write."""

    out: Annotated[
        Path | None,
        option("--out", "-o", metavar="FILE", help="Save the run as .nc, or only its draws as .csv."),
    ] = None
    plot: Annotated[Path | None, option("--plot", metavar="FILE", help="Draw the traces as .png, .svg or .pdf.")] = None
    report: Annotated[Path | None, option("--report", metavar="FILE", help="Write a self-contained .html page.")] = None
    coda: Annotated[
        str | None,
        option("--coda", metavar="STEM", help="Write STEMindex.txt and STEMchain1.txt, ..., as JAGS does."),
    ] = None

    def check(self, chains: int, inputs: Sequence[Path]) -> None:
        check_output(self.out, "--out", (".nc", ".csv"), inputs)
        check_output(self.plot, "--plot", PICTURES, inputs)
        check_output(self.report, "--report", (".html", ".htm"), inputs)
        if self.coda is not None:
            check_coda(self.coda, "jags", chains, inputs)

    def recorded(self, folder: Path) -> dict[str, str]:
        """The files, for a checkpoint. Those under `folder` are relative to it, so that it can be moved."""
        found = {}
        for option_name, given in vars(self).items():
            if given is not None:
                path = os.path.join(os.getcwd(), os.path.expanduser(given))  # keeps the / that ends a stem
                found[option_name] = path.removeprefix(os.path.join(folder, ""))
        return found

    def or_recorded(self, recorded: dict[str, str], folder: Path) -> "Outputs":
        """These files, and for each kind that is not named, the one in `recorded`."""
        base = "" if folder == Path.cwd() else folder
        paths = {name: os.path.join(base, path) for name, path in recorded.items() if getattr(self, name) is None}
        typed: dict[str, Any] = {name: path if name == "coda" else Path(path) for name, path in paths.items()}
        return replace(self, **typed)

    def write(self, fit: "Fit", title: str, quiet: bool) -> bool:
        """Write the draws and then the pictures. One that fails costs no other; return whether all worked."""
        jobs: list[tuple[object, Callable[[], object]]] = []
        if out := self.out:
            jobs.append((out, lambda: fit.to_csv(out) if out.suffix.lower() == ".csv" else fit.save(out)))
        if self.coda is not None:
            stem = coda_stem(self.coda, "jags")
            jobs.append((f"{stem}index.txt and its chains", lambda: fit.to_coda(stem)))
        if self.plot:
            jobs.append((self.plot, lambda: fit.plot_trace(path=self.plot)))
        if report := self.report:
            jobs.append((report, lambda: fit.report(report, title=title)))
        worked = True
        for name, job in jobs:
            try:
                job()
            except BugsError as error:
                complain(error)
                worked = False
            else:
                if not quiet:
                    note(f"Wrote {name}.")
        return worked
