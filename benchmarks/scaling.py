"""Measure how set-up, the cost of a sweep and memory grow with the data, then run the large models."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import processes
from benchmarks.cases import Case, case_parser, find_cases
from benchmarks.report import figure, table
from benchmarks.simulate import simulated

LARGE = Path(__file__).resolve().parent / "large"
LARGE_RUNS = (
    ("Regression, a million rows", "regression", "first_draw"),
    ("Hierarchical, 425,000 rows and 20,000 effects", "hierarchical", "default_fit"),
    ("Logistic regression, 300,000 rows: 500 draws of one chain on two cores", "logistic", "spare_cores"),
)
COLUMNS = {
    "setup": ("set-up s", 1),
    "gradient": ("gradient µs", 1e6),
    "megabytes": ("peak MB", 1),
    "added_megabytes": ("MB above idle", 1),
    "warmup": ("warm-up s", 1),
    "sweep": ("sweep µs", 1e6),
}


def measure(task: str, folder: Path, scale: int, timeout: float) -> dict[str, Any]:
    """Simulate the folder's data, and run one task of time_bugspy on it in a new process."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, values in zip(("data", "inits"), simulated(folder, scale), strict=True):
            arrays: dict[str, Any] = {key: np.asarray(value, dtype=float) for key, value in values.items()}
            np.savez(Path(scratch, name), **arrays)
        script = [sys.executable, "-m", "benchmarks.engines.time_bugspy"]
        finished = processes.run([*script, task, str(folder / "model.bug"), scratch], timeout)
    figures: dict[str, Any] = json.loads(finished.output.splitlines()[-1])
    added = max(0.0, finished.megabytes - figures["idle_megabytes"])
    return figures | {"megabytes": finished.megabytes, "added_megabytes": added}


def growth_rows(case: Case, scales: list[int], timeout: float) -> list[list[str]]:
    """Return a row for each scale, giving after each figure its ratio to that of the scale before."""
    rows: list[list[str]] = []
    before: dict[str, Any] = {}
    for position, scale in enumerate(scales):
        try:
            if position == 0:  # compiles any kernel that this model needs and the cache lacks
                measure("sweeps", case.folder, scale, timeout)
            figures = measure("sweeps", case.folder, scale, timeout)
        except processes.RunFailed as reason:
            print(f"{case.label} at scale {scale}: {reason}", file=sys.stderr)
            return [*rows, [case.folder.name, str(scale), *["failed"] * len(COLUMNS)]]
        cells = [_cell(figures[key], before.get(key), unit) for key, (_, unit) in COLUMNS.items()]
        rows.append([case.folder.name, str(scale), *cells])
        print("  ".join(rows[-1]), file=sys.stderr)
        before = figures
    return rows


def _cell(value: float | None, before: float | None, unit: float) -> str:
    if value is None:
        return ""
    return figure(value * unit) + (f" (x{value / before:.1f})" if before else "")


def large_row(title: str, name: str, task: str, timeout: float) -> list[str]:
    """Return the row of one large model."""
    try:
        figures = measure(task, LARGE / name, 1, timeout)
    except processes.RunFailed as reason:
        return [title, f"failed: {reason}", "", ""]
    return [title, figures["outcome"], figure(figures["seconds"]), figure(figures["megabytes"])]


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--part", choices=("growth", "large"), help="run only this part")
    parser.add_argument("--timeout", type=float, default=900, help="seconds allowed for a run (default 900)")
    options = parser.parse_args()
    if options.part != "large":
        rows = [["Case", "Scale", *(title for title, _ in COLUMNS.values())]]
        for case in find_cases(options.folders, options.only):
            rows += growth_rows(case, options.scales, options.timeout)
        print(table(rows), end="\n\n")
    if options.part != "growth":
        rows = [large_row(*run, options.timeout) for run in LARGE_RUNS]
        print(table([["Model", "Outcome", "wall s", "peak MB"], *rows]))


if __name__ == "__main__":
    main()
