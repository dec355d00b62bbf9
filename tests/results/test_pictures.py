"""Plots and the HTML report."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from bugspy.errors import BugsError
from bugspy.results import Fit, Trace


def titles(figure):
    return [axes.get_title().strip() for axes in figure.axes if axes.get_title()]


def test_many_nodes_are_cut_down_to_include_the_worst(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 200, 500))
    x[1, :, 300] += 5
    figure = Fit({"x": Trace.from_array("x", x)}).plot_trace(path=tmp_path / "a.png")
    assert len(titles(figure)) == 12 and "x[301]" in titles(figure)
    assert "12 of 500" in figure.get_suptitle() and (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_caterpillar_labels_sit_beside_their_own_intervals(fit, tmp_path):
    axes = fit.plot("caterpillar", "b", path=tmp_path / "a.svg").axes[-1]
    drawn = {y: x for points in axes.collections for x, y in points.get_offsets().tolist()}
    shown = {label.get_text(): drawn[label.get_position()[1]] for label in axes.get_yticklabels()}
    assert shown == pytest.approx(fit.summary("b")["50%"].to_dict())


@pytest.mark.parametrize("kind", ["trace", "density", "autocorrelation", "rank"])
def test_one_short_chain(make_fit, tmp_path, kind):
    figure = make_fit(chains=1, draws=9).plot(kind, ["mu", "z", "d[2]"], path=tmp_path / "a.png")
    assert titles(figure) == ["mu", "z", 'd["A, 5 µg/$kg$"]'.replace("/", "\N{DIVISION SLASH}")]


@pytest.mark.parametrize(
    ("kind", "nodes", "path", "words"),
    [
        ("trase", None, None, "Did you mean trace"),
        ("trace", "d[1]", None, "nothing to plot"),
        ("pair", "mu", None, "two or more"),
        ("predictive", "mu", None, "stored for y"),
        ("trace", None, "a.docx", "png"),
    ],
)
def test_bad_requests_are_explained(fit, kind, nodes, path, words):
    with pytest.raises(BugsError, match=words):
        fit.plot(kind, nodes, path=path)


def test_report_is_self_contained_and_keeps_text_as_text(fit, tmp_path):
    small = replace(fit, traces={name: fit.traces[name] for name in ("d", "deviance")})
    small.report(tmp_path / "r.html", title="<u>Trial</u>")
    pages = [(tmp_path / "r.html").read_text(encoding="utf-8")]
    if browser := shutil.which("chromium"):
        options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        command = [browser, *options, f"--user-data-dir={tmp_path}/profile", (tmp_path / "r.html").as_uri()]
        pages.append(subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout)
    for page in pages:
        assert not re.search(r"<(script|u|i|svg|link)\b", page)
        assert "café &lt;script&gt;" in page and "&lt;b&gt;the cap" in page and "Converged" in page
        assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 7
