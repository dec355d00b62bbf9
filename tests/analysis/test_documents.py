"""The commands and the Python examples of the documents, run in order in a copy of the models."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bugspy.cli.app import app

ROOT = Path(__file__).parents[2]
TOPICS = ["tutorial", "examples", "inspecting", "command-line", "python", "results", "long-runs", "scripts"]
TOPICS += ["exact", "estimation"]
PAGES = ["README.md", *(f"docs/{topic}.md" for topic in TOPICS)]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def commands(block):
    lines = (line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("bugspy ")]


@pytest.mark.filterwarnings("error:NOT CONVERGED")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    namespace, ran = {}, 0
    for language, block in blocks(page):
        if language == "python":
            exec(compile(block, page, "exec"), namespace)
            ran += 1
        for arguments in commands(block) if language in ("sh", "bash", "console") else []:
            if arguments[0] == "graph" and not shutil.which("dot"):
                continue
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0 and "NOT CONVERGED" not in result.output, (arguments, result.output)
            ran += 1
    assert ran


def test_every_model_has_a_command():
    words = {word for page in PAGES[1:3] for _, block in blocks(page) for line in commands(block) for word in line}
    models = [*(ROOT / "models").rglob("*.bug"), ROOT / "models/linesModel.txt"]
    assert {path.relative_to(ROOT).as_posix() for path in models} <= words


def test_the_tutorial_shows_its_model_as_it_is():
    shown = next(block for _, block in blocks("docs/tutorial.md") if block.startswith("model {"))
    assert (ROOT / "models/trial/model.bug").read_text().endswith(shown)
