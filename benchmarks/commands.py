"""Time `bugspy run` with no options on each workload, and every command and public function on two sizes of input."""

import argparse
import csv
import json
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import bugspy
from benchmarks import processes
from benchmarks.cases import WORKLOADS, comma_list, find_cases
from benchmarks.report import figure, table
from benchmarks.simulate import write_simulated
from bugspy.cli.saved import Kind

MODELS = processes.ROOT / "models"
PARTS = ("defaults", "commands", "functions")
SIZES = ("small", "large")
TARGET_SECONDS, TIMEOUT = 30, 300
SCALE, PATIENTS = 3, 10_000
INPUTS = f"""Small: the lines model, and the chest clinic with 3 patients for `query` and `optimize`.
Large: varying-slopes with {SCALE} times its data, and the chest clinic with {PATIENTS:,} patients."""

MODEL, NETWORK = "model.bug --data data.json", "--data patients.json"
COMMANDS = {
    "--help": "",
    "check": MODEL,
    "run": f"{MODEL} --seed 1",
    "run --out": f"saved.nc {MODEL} --seed 1",
    "resume": "checkpoint",
    "script": "script.jags --seed 1",
    "explain": f"{MODEL} --seed 1",
    "explain --node": f"{{node}} {MODEL}",
    "graph": f"{MODEL} --out graph.svg",
    "simulate": f"{MODEL} --seed 1 --out simulated.json",
    "query": f"finite.bug {NETWORK} --nodes theta.L",
    "optimize": f"continuous.bug {NETWORK}",
    "summary": "run.nc",
    "plot": "run.nc",
    "export": "run.nc --out draws.csv",
    "compare": "run.nc other.nc",
    "r-file": "",
}
SCRIPT = """model in "model.bug"
data in "data.json"
compile, nchains(4)
initialize
update 1000
monitor {node}
update 1000
coda *
"""


def timed(job: Callable[[], Any]) -> tuple[float, float]:
    """The job's wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def command(words: list[Any], folder: Path) -> tuple[processes.Finished, float]:
    """Run bugspy in the folder, and give its own CPU seconds too."""
    before = os.times()
    finished = processes.run([sys.executable, "-m", "bugspy", *words], TIMEOUT, cwd=folder)
    after = os.times()
    return finished, after.children_user + after.children_system - before.children_user - before.children_system


class Inputs:
    """A folder with the files of one size, and the objects made from them."""

    def __init__(self, folder: Path, size: str) -> None:
        self.folder = folder
        clinic = MODELS / "chest-clinic"
        folder.mkdir()
        shutil.copy(clinic / "model.bug", folder / "finite.bug")
        shutil.copy(clinic / "continuous.bug", folder / "continuous.bug")
        if size == "small":
            self.node, self.outcome = "beta", "Y"
            shutil.copy(MODELS / "linesModel.txt", folder / "model.bug")
            shutil.copy(MODELS / "data.json", folder / "data.json")
            shutil.copy(clinic / "data.json", folder / "patients.json")
        else:
            self.node, self.outcome = "sigma.y", "y"
            shutil.copy(WORKLOADS / "varying-slopes" / "model.bug", folder)
            write_simulated(WORKLOADS / "varying-slopes", folder, SCALE)
            (folder / "patients.json").write_text(json.dumps(_patients(clinic / "simulated-cases.csv")))
        (folder / "script.jags").write_text(SCRIPT.format(node=self.node))
        self.files = folder / "model.bug", folder / "data.json"

    @cached_property
    def model(self) -> bugspy.Model:
        return bugspy.Model(*self.files)

    @cached_property
    def fit(self) -> bugspy.Fit:
        """Making it also leaves the saved runs and the checkpoint that others read."""
        fit = bugspy.fit(self.model, seed=1, checkpoint=self.folder / "checkpoint")
        fit.save(self.folder / "run.nc")
        shutil.copy(self.folder / "run.nc", self.folder / "other.nc")
        return fit

    def unjudged(self) -> bugspy.Fit:
        """The fit without the statistics that earlier calls left in it."""
        return replace(self.fit, traces={name: replace(trace) for name, trace in self.fit.traces.items()})


def _patients(path: Path) -> dict[str, Any]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    rows = [rows[i % len(rows)] for i in range(PATIENTS)]
    return {"N": PATIENTS} | {name: [int(r[name]) if r[name].isdigit() else None for r in rows] for name in rows[0]}


def functions(given: Inputs) -> dict[str, Callable[[], Any]]:
    """A call of each public function and method."""
    model, fit, folder, node = given.model, given.fit, given.folder, given.node
    patients, outcomes = folder / "patients.json", {given.outcome: fit.observed[given.outcome]}
    sampler = bugspy.Sampler(model, seed=1)

    def refit() -> list[bugspy.Fit]:
        return list(bugspy.refit(bugspy.Model(*given.files, inputs=outcomes), [outcomes] * 2, draws=1000, seed=1))

    return {
        "read_data": lambda: bugspy.read_data(given.files[1]),
        "Model": lambda: bugspy.Model(*given.files),
        "Model.draw": lambda: model.draw(folder / "graph.svg"),
        "Model.parents": lambda: model.parents(given.outcome),
        "Model.children": lambda: model.children(node),
        "Model.markov_blanket": lambda: model.markov_blanket(node),
        "Model.moral_graph": model.moral_graph,
        "Model.full_conditional": lambda: str(model.full_conditional(node)),
        "fit": lambda: bugspy.fit(*given.files, seed=1),
        "bugs": lambda: bugspy.bugs(given.files[1], None, [node], given.files[0], seed=1),
        "resume": lambda: bugspy.resume(folder / "checkpoint"),
        "refit": refit,
        "Sampler": lambda: bugspy.Sampler(model, seed=1),
        "Sampler.warmup": sampler.warmup,
        "Sampler.update": lambda: sampler.update(1000),
        "Sampler.sample": lambda: sampler.sample(1000),
        "Sampler.extend": lambda: sampler.extend(sampler.sample(1), 1000),
        "Sampler.state": sampler.state,
        "explain": lambda: str(bugspy.explain(model, seed=1)),
        "simulate": lambda: bugspy.simulate(model, seed=1),
        "query": lambda: str(bugspy.query(folder / "finite.bug", patients, "theta.L")),
        "optimize": lambda: str(bugspy.optimize(folder / "continuous.bug", patients)),
        "register_function": lambda: bugspy.register_function("twice(x)", lambda x: 2 * x),
        "register_distribution": lambda: bugspy.register_distribution("dkink(m)", lambda y, m: -2 * abs(y - m)),
        "load": lambda: bugspy.load(folder / "run.nc"),
        "compare": lambda: bugspy.compare({"a": fit, "b": fit}),
        "Fit.verdict": lambda: given.unjudged().verdict,
        "Fit.summary": fit.summary,
        "Fit.summary_text": fit.summary_text,
        "Fit.coda_summary": fit.coda_summary,
        "Fit.advice": fit.advice,
        "Fit.select": lambda: fit.select(node),
        "Fit.dic_table": fit.dic_table,
        "Fit.with_log_likelihood": fit.with_log_likelihood,
        "Fit.with_predictive": fit.with_predictive,
        "Fit.predict": fit.predict,
        "Fit.waic": fit.waic,
        "Fit.loo": fit.loo,
        "Fit.to_arviz": fit.to_arviz,
        "Fit.to_dataframe": fit.to_dataframe,
        "Fit.to_csv": lambda: fit.to_csv(folder / "draws.csv"),
        "Fit.to_coda": lambda: fit.to_coda(folder),
        "Fit.save": lambda: fit.save(folder / "saved.nc"),
        "Fit.report": lambda: fit.report(folder / "report.html"),
        **{
            f"Fit.plot {kind}": lambda kind=kind: fit.plot(kind, path=folder / "plot.png")  # type: ignore[misc]
            for kind in get_args(Kind)
        },
    }


Wanted = Callable[[str], bool]


def default_rows(wanted: Wanted) -> Iterator[list[str]]:
    yield ["`bugspy run`, no options", "wall s", "CPU s", "MB", "draws", "converged", f"within {TARGET_SECONDS} s"]
    for case in find_cases([WORKLOADS]):
        if wanted(case.folder.name):
            finished, cpu = command(["run", case.model, *(f"--data={path}" for path in case.data)], case.folder)
            lines = finished.output.splitlines()
            draws = next(line for line in lines if " chains of " in line).split()[3]
            converged = any(line.startswith("Converged: ") for line in lines)
            answers = ("yes" if x else "NO" for x in (converged, converged and finished.seconds <= TARGET_SECONDS))
            yield [case.folder.name, *map(figure, (finished.seconds, cpu, finished.megabytes)), draws, *answers]


def command_rows(wanted: Wanted, inputs: dict[str, Inputs]) -> Iterator[list[str]]:
    yield ["Command", *(f"{size} {unit}" for size in inputs for unit in ("wall s", "CPU s", "MB"))]
    for name in filter(wanted, COMMANDS):
        figures: list[float] = []
        for given in inputs.values():
            _ = given.fit
            finished, cpu = command(f"{name} {COMMANDS[name]}".format(node=given.node).split(), given.folder)
            figures += finished.seconds, cpu, finished.megabytes
        yield [f"`{name}`", *map(figure, figures)]


def function_rows(wanted: Wanted, inputs: dict[str, Inputs]) -> Iterator[list[str]]:
    """The first call pays for the imports that it needs, so the first size is called twice."""
    yield ["Function", "first call wall ms", *(f"{size} {unit}" for size in inputs for unit in ("wall ms", "CPU ms"))]
    first, *others = inputs.values()
    calls = [functions(given) for given in (first, first, *others)]
    for name in filter(wanted, calls[0]):
        (once, _), *costs = (timed(own[name]) for own in calls)
        yield [f"`{name}`", *(figure(1000 * x) for x in (once, *(x for cost in costs for x in cost)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=INPUTS)
    parser.add_argument("--parts", type=comma_list, default=PARTS, metavar="A,B", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--sizes", type=comma_list, default=SIZES, metavar="A,B", help=f"of {', '.join(SIZES)}")
    parser.add_argument("--only", type=comma_list, metavar="A,B", help="the rows whose names start with one of these")
    options = parser.parse_args()
    if unknown := (set(options.parts) - set(PARTS)) | (set(options.sizes) - set(SIZES)):
        parser.error(f"there is no part or size named {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", bugspy.BugsWarning)

    def wanted(name: str) -> bool:
        return name.startswith(tuple(options.only or [""]))

    with tempfile.TemporaryDirectory() as folder:
        inputs = {size: Inputs(Path(folder, size), size) for size in options.sizes}
        parts = default_rows(wanted), command_rows(wanted, inputs), function_rows(wanted, inputs)
        for part in options.parts:
            rows = []
            try:
                for row in parts[PARTS.index(part)]:
                    print(*row, sep="  ", file=sys.stderr, flush=True)
                    rows.append(row)
            except processes.RunFailed as reason:
                raise SystemExit(f"The row after {rows[-1][0]} failed: {reason}") from None
            if len(rows) > 1:
                print(table(rows), end="\n\n", flush=True)
    if set(options.parts) - {"defaults"}:
        print(INPUTS)


if __name__ == "__main__":
    main()
