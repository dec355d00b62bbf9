import signal
import subprocess
import sys

import numpy as np
import pytest

import bugspy
from bugspy.cli.options import parse_updates, split_nodes
from bugspy.cli.summary import on_screen
from bugspy.results import Trace
from bugspy.runs.recording import Recording

LINES = "lines.txt --data data.json"


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["run", "--help"], ["r-file"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "bugspy", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "bugspy" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "scipy", "lark"}


def test_lines_matches_quadrature_and_writes_its_files(cli, folder):
    result = cli(f"run {LINES} --seed 1 --draws 5000 -m alpha,beta -m sigma --out run.nc --coda out")
    assert result.stdout.splitlines()[-1].startswith("Converged")
    assert "Wrote run.nc" in result.stderr and "Wrote" not in result.stdout
    fit = bugspy.load("run.nc")
    assert list(fit) == ["alpha", "beta", "sigma", "deviance"]
    assert np.quantile(fit["beta"], [0.25, 0.5, 0.75]) == pytest.approx([0.5691, 0.8, 1.0309], abs=0.03)
    assert bugspy.load("outindex.txt")["beta"] == pytest.approx(fit["beta"], rel=1e-5)


def test_a_short_run_is_flagged_on_both_streams_even_when_quiet(cli):
    result = cli(f"run {LINES} --draws 20 --seed 1 --quiet")
    assert "NOT CONVERGED" in result.stdout.split("\n\n")[-1]
    assert result.stderr.count("NOT CONVERGED") == 1


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--out missing/run.nc", "there is no folder missing"),
        ("--out run.xyz", "End the name in .nc"),
        ("--out .", "it is a folder"),
        ("--data y.csv --out ./y.csv", "one of the inputs"),
        ("--plot trace.doc", ".png"),
        ("--report missing/r.html", "no folder"),
        ("--coda missing/stem", "no folder"),
    ],
)
def test_outputs_are_checked_before_the_model_is_read(cli, folder, option, reason):
    (folder / "y.csv").write_text("y\n1\n")
    assert reason in cli(f"run absent.txt {option}", status=1).stderr


def test_a_failed_run_leaves_the_output_and_shows_text_as_written(cli, folder):
    (folder / "run.nc").write_text("earlier")
    (folder / "bad.txt").write_text("model {\n y[red] ~ dnrom(0, 1) # [/bold] :smile:\n}")
    result = cli("run bad.txt --set red=1 --out run.nc", status=1)
    assert "y[red] ~ dnrom(0, 1)" in result.stderr and "line 2" in result.stderr
    assert not result.stdout and (folder / "run.nc").read_text() == "earlier"


def test_ctrl_c_saves_the_draws_so_far(cli, monkeypatch):
    extend_to = Recording.extend_to

    def interrupted(self, total):
        extend_to(self, 300)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Recording, "extend_to", interrupted)
    assert "interrupted" in cli(f"run {LINES} --out run.nc", status=130).stdout
    assert bugspy.load("run.nc").draws == 300


def test_check_reads_settings_and_initial_values(cli, folder):
    assert "3 observed and 3 unobserved" in cli("check lines.txt --set N=3 --set x=1,2,3 --set Y=1,3,4").stdout
    (folder / "inits.txt").write_text("list(sigma = -1)")
    assert "sigma" in cli(f"check {LINES} --inits inits.txt", status=1).stderr


def test_options_that_hold_lists():
    assert split_nodes(["a,b[1, 2] c", 'd["x],y"]', ""]) == ["a", "b[1, 2]", "c", 'd["x],y"]']
    assert parse_updates([]) is None and parse_updates(["gibbs"]) == "gibbs"
    assert parse_updates(["a=slice, b=metropolis"]) == {"a": "slice", "b": "metropolis"}
    with pytest.raises(bugspy.BugsError):
        parse_updates(["gibbs", "a=slice"])


def test_a_terminal_gets_every_row_with_the_parameters_last():
    rng = np.random.default_rng(1)
    shapes = {"a": (), "u": (60,), "b": (2,)}
    fit = bugspy.Fit({n: Trace.from_array(n, rng.normal(size=(4, 1000, *s))) for n, s in shapes.items()})
    _, long, short, verdict = on_screen(fit, None, 120)
    assert [line.split()[0] for line in short.splitlines()] == ["mean", "a", "b[1]", "b[2]"]
    assert long.count("u[") == 60 and verdict.startswith("Converged")
    narrow = "\n".join(on_screen(fit, None, 70))
    assert max(map(len, narrow.splitlines())) <= 70 and narrow.count("b[2]") == 2


def test_a_data_file_without_its_option_gets_the_remedy(cli):
    assert "write --data data.json" in cli("run lines.txt data.json", status=2).stderr
