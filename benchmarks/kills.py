"""Kill `bugspy run` at random moments, resume it each time, and compare its draws with an unbroken run's."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bugspy
from benchmarks.cases import read_case
from benchmarks.processes import ROOT
from bugspy.runs.checkpoint import Checkpoint, beside

# Checkpoints follow one another closely, so that many kills land in the middle of one.
PROGRAM = (
    "from bugspy.runs import checkpoint, recording; from bugspy.cli import main;"
    "checkpoint.LEAST_SECONDS, checkpoint._SHARE, recording._ROUND_SECONDS = 0, 1e9, 0.02; main()"
)
DRAWS, CHAINS = 1000, 2
PATIENCE = 600
EARLY_SHARE = 0.2  # of the kills, which come before a process has drawn anything
LAST_KILL = 0.95  # as a share of the draws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, nargs="?", help="a folder with case.json (default: the rats model)")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=10, help="of sampling, about (default 10)")
    options = parser.parse_args()
    model, data = ROOT / "models/rats/model.bug", [ROOT / "models/rats/data.json"]
    if options.case:
        case = read_case(options.case)
        model, data = case.model, case.data

    sampler = bugspy.Sampler(bugspy.Model(model, data), chains=CHAINS, seed=1, cores=1)
    sampler.warmup()
    began = time.process_time()
    sampler.update(DRAWS)
    thin = max(1, round(options.seconds / (time.process_time() - began)))
    unbroken = bugspy.fit(model, data, chains=CHAINS, seed=1, draws=DRAWS, thin=thin)

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run.nc")
        run = ["run", model, *(f"--data={path}" for path in data), "--out", out, "--seed=1"]
        run += [f"--chains={CHAINS}", f"--draws={DRAWS}", f"--thin={thin}"]
        kill_repeatedly(run, out, options.kills, options.seconds)
        if start(run, out).wait(PATIENCE):
            raise SystemExit("The last resume failed.")
        resumed = bugspy.load(out)
    same = all(np.array_equal(resumed[name], unbroken[name], equal_nan=True) for name in unbroken)
    if not same or resumed.deviance_record != unbroken.deviance_record:
        raise SystemExit("The draws or the DIC differ from those of the unbroken run.")
    print(f"After {options.kills} kills, the draws and DIC are identical to those of the unbroken run.")


def start(run: list, out: Path) -> subprocess.Popen:
    words = ["resume", out] if (beside(out) / "run.npz").exists() else run
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *words, "--cores=1", "-q"], stdout=subprocess.DEVNULL)


def kill_repeatedly(run: list, out: Path, kills: int, seconds: float) -> None:
    """Kill the run once in each of `kills` stretches of its draws, or now and then in start-up or warm-up."""
    checkpoint, start_up = Checkpoint(beside(out)), 0.0
    for number in range(kills):
        saved, began, process = checkpoint.saved_draws(), time.monotonic(), start(run, out)
        try:
            if start_up and random.random() < EARLY_SHARE:
                time.sleep(random.uniform(0, start_up))
            else:
                wait_for(saved + 1, checkpoint, process)
                start_up = min(start_up or PATIENCE, time.monotonic() - began)
                wait_for(LAST_KILL * DRAWS * (number + random.random()) / kills, checkpoint, process)
                time.sleep(random.uniform(0, seconds / 200))  # or every kill would come just after a checkpoint
            if process.poll() is not None:
                raise SystemExit(f"The run ended with status {process.returncode} before it was killed.")
        finally:
            process.kill()
            process.wait()
        print(f"kill {number + 1}: {checkpoint.saved_draws()} of {DRAWS} draws saved", flush=True)


def wait_for(draws: float, checkpoint: Checkpoint, process: subprocess.Popen) -> None:
    deadline = time.monotonic() + PATIENCE
    while checkpoint.saved_draws() < draws and process.poll() is None:
        if time.monotonic() > deadline:
            raise SystemExit("The run has stopped saving draws.")
        time.sleep(0.02)


if __name__ == "__main__":
    main()
