"""Start an engine on a case in a process of its own, and collect its draws."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import bugspy
from benchmarks import processes
from benchmarks.cases import Case
from benchmarks.engines.protocol import Draws, Request, read_run

SCRIPTS = Path(__file__).resolve().parent / "engines"
INTERPRETERS = {"bugspy": sys.executable, "jags": "Rscript", "nutpie": sys.executable, "nimble": "Rscript"}
IN_R = ("jags", "nimble")


class Refused(Exception):
    """The engine does not accept this model."""


@dataclass(frozen=True)
class Run:
    """One engine's draws on one case, with the CPU seconds and memory they took."""

    draws: Draws
    setup: float
    sampling: float
    megabytes: float
    version: str
    cold: bool
    """Whether numba had to compile a kernel that a later run will find in the cache."""


def request_for(case: Case, seconds: float, **options: Any) -> Request:
    """Return the request to sample a case for about so many CPU seconds."""
    return Request(
        name=case.folder.name,
        model=str(case.model),
        data=[str(path) for path in case.data],
        inits=[str(path) for path in case.inits],
        monitor=case.monitor,
        dialect=case.dialect,
        seconds=seconds,
        **options,
    )


def run_engine(engine: str, request: Request, timeout: float, interpreter: str | None = None) -> Run:
    """Run the request, raising Refused or RunFailed if it gives no draws."""
    interpreter = interpreter or INTERPRETERS[engine]
    program = Path(shutil.which(interpreter) or interpreter).absolute()
    # An R from conda finds its C++ compiler beside itself.
    env = {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if engine == "nimble":
            request = replace(request, inits=[_complete_start(request, folder)])
        if engine in IN_R:
            request = replace(request, data=_for_r(request.data, folder), inits=_for_r(request.inits, folder))
            arguments, cwd = [f"run_{engine}.R"], SCRIPTS
        else:
            arguments, cwd = ["-m", f"benchmarks.engines.run_{engine}"], processes.ROOT
        request.write(folder)
        finished = processes.run([program, *arguments, folder], timeout, cwd=cwd, env=env)
        run, draws = read_run(folder, request.chains)
    if "refusal" in run:
        raise Refused(run["refusal"])
    return Run(draws, run["setup"], run["sampling"], finished.megabytes, run["version"], run.get("cold", False))


def _complete_start(request: Request, folder: Path) -> str:
    """Return a file of valid initial values. NIMBLE's own are draws from the priors, which vague ones make useless."""
    data = {name: value for path in request.data for name, value in bugspy.read_data(path).items()}
    model = bugspy.Model(Path(request.model), data, dialect=request.dialect)
    inits = bugspy.read_data(request.inits[0]) if request.inits else None
    return _write_json(bugspy.Sampler(model, inits, chains=1, seed=request.seed).state()[0], folder / "start.json")


def _for_r(paths: list[str], folder: Path) -> list[str]:
    """Return files that R can read: JSON and R dumps as they are, WinBUGS files rewritten as JSON."""
    return [
        str(path)
        if path.suffix in (".json", ".R")
        else _write_json(bugspy.read_data(path), folder / f"{path.name}.json")
        for path in map(Path, paths)
    ]


def _write_json(values: Mapping[str, Any], path: Path) -> str:
    arrays = {name: np.asarray(value, dtype=float) for name, value in values.items()}
    path.write_text(json.dumps({name: np.where(np.isnan(x), np.array(None), x).tolist() for name, x in arrays.items()}))
    return str(path)
