"""Indexing, summaries, DIC, exports and joining."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bugspy.errors import BugsError
from bugspy.results import DevianceRecord, Fit, Moments, Trace, join
from bugspy.results.labels import references
from bugspy.results.trace import share_statistics


@pytest.mark.parametrize(
    ("reference", "index"),
    [
        ("b[2,1]", np.s_[1, 0]),
        ("b[1:2,]", np.s_[:, :]),
        (" b [ , 2:3 ] ", np.s_[:, 1:3]),
        ("b[2,]", np.s_[1, :]),
        ("b[2:2,3]", np.s_[1:2, 2]),
        ("b[]", np.s_[:, :]),
    ],
)
def test_references_select_as_numpy_does(fit, reference, index):
    assert np.isnan(fit["b"][:, :, 1, 1]).all()
    np.testing.assert_allclose(fit["b"][:, :, 1, 2].mean(), 23, atol=0.1)
    np.testing.assert_array_equal(fit[reference], fit["b"][:, :, *index], strict=True)


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("b[3,1]", "from 1 to 2"),
        ("b[0,1]", "from 1 to 2"),
        ("b[1]", "size 2 x 3"),
        ("b[2,2]", "undefined"),
        ("b[1", "not the name"),
        (3, "not the name"),
        ("mu[2]", "scalar"),
        ("sigma_y", "Did you mean sigma.y"),
        ("d[plasebo]", "Did you mean placebo"),
        ("resid", "too large"),
        ("big", "running mean"),
    ],
)
def test_bad_references_are_explained(fit, reference, words):
    assert reference not in fit
    with pytest.raises(BugsError, match=words):
        fit[reference]


@pytest.mark.parametrize("labels", [[3, 1, 2], ["a, b", 'say "x"', "c]"], ["", " d", "1:2"], ["x", "x", "y"]])
def test_every_printed_name_selects_its_own_cell(fit, labels):
    fit.coords["treatment"] = labels
    names = fit.summary("d").index
    assert len(set(names)) == 3
    for k, name in enumerate(names):
        np.testing.assert_array_equal(fit[name], fit["d"][:, :, k])


def test_summary(fit):
    table = fit.summary()
    assert table.index[-1] == "deviance" and "b[2,2]" not in table.index and "d[placebo]" in table.index
    assert table.loc["b[2,1]", "97.5%"] == pytest.approx(np.quantile(fit["b[2,1]"], 0.975))
    assert table.attrs["DIC"] == float(fit.dic)
    assert list(fit.summary(["d[3]", "mu", "big[2,1]"], labels=False).index) == ["d[3]", "mu", "big[2,1]"]
    assert fit.summary("big")["sd"].between(0.9, 1.1).all()


def test_text_ends_with_the_verdict_and_keeps_every_variable():
    rng = np.random.default_rng(0)
    draws = {"x": rng.normal(size=(2, 60, 500)), "year": 2000 + 1e-3 * rng.normal(size=(2, 60))}
    text = repr(Fit({name: Trace.from_array(name, values) for name, values in draws.items()}))
    assert "461 more rows" in text and "2000.00" in text
    assert text.split("\n\n")[-1].startswith("NOT CONVERGED")


@pytest.mark.parametrize("shape", [(2, 0), (1, 1), (2, 3), (1, 60, 0), (1, 60)])
@pytest.mark.parametrize("value", [1.5, np.nan, np.inf])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_fits_print_and_export(shape, value, tmp_path):
    for fit in (Fit({"deviance": Trace.from_array("deviance", np.full(shape, value))}), Fit({})):
        assert "chain" in repr(fit) and "<table>" in fit._repr_html_()
        assert len(fit.summary()) <= 1 and len(fit.to_dataframe()) == fit.chains * fit.draws


def test_dic_of_a_normal_mean(fit):
    # With unit variance, Dbar - Dhat is n var(mu).
    assert fit.dic.pD == pytest.approx(5 * fit["mu"].var())
    assert fit.dic.pV == pytest.approx(fit["deviance"].var(ddof=1) / 2)
    assert float(fit.dic) == pytest.approx(fit["deviance"].mean() + fit.dic.pD)
    assert list(fit.dic_table().index) == ["y", "total"]


def test_dic_uses_the_variance_when_a_parent_is_discrete(fit):
    fit.deviance_record = replace(fit.deviance_record, discrete_parent=True)
    assert fit.dic.pD == fit.dic.pV and "discrete" in str(fit.dic) and "var(D)/2" in str(fit.dic)


def test_dic_ignores_a_users_node_called_deviance(fit):
    fit.deviance_record = DevianceRecord({"y": 7.0, "w": 3.0}, {"y": 6.0, "w": 1.0}, variance=8.0)
    assert (fit.dic.Dbar, fit.dic.pD, fit.dic.pV, fit.dic.DIC) == (10, 3, 4, 13)


def test_dataframe_and_csv_hold_joint_draws(fit, tmp_path):
    frame = fit.to_dataframe(["mu", "d"])
    assert frame.loc[(3, 1005), "d[<i>B</i>]"] == fit["d[3]"][2, 2]
    fit.to_csv(tmp_path / "draws.csv", ["mu", "d"])
    read = pd.read_csv(tmp_path / "draws.csv", index_col=[0, 1])
    pd.testing.assert_frame_equal(read, frame, check_dtype=False)
    fit.to_csv(tmp_path / "summary.csv", summary=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv", index_col=0), fit.summary())
    assert (tmp_path / "summary.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_csv_names_are_not_formulas(tmp_path):
    names = ["=1+1", "@x", "chain"]
    Fit({n: Trace.from_array(n, [[-1.5]]) for n in names}).to_csv(tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [[".chain", "iteration", "'=1+1", "'@x", "chain"], ["1", "1", "-1.5", "-1.5", "-1.5"]]


def test_join_equals_one_run():
    x = np.random.default_rng(0).normal(size=(2, 30))

    def part(first, last):
        d = x[:, first:last]
        moments = Moments("m", (), np.array([0]), last - first, d.mean(1)[:, None], d.var(1, ddof=1)[:, None])
        return Fit(
            {"x": Trace.from_array("x", d)},
            start=11 + 3 * first,
            thin=3,
            sample_stats={"energy": d},
            moments={"m": moments},
            deviance_record=DevianceRecord({"y": d.mean()}, {"y": 0.0}, variance=d.var(ddof=1)),
        )

    joined = join(part(0, 10), part(10, 30))
    np.testing.assert_array_equal(joined["x"], x)
    np.testing.assert_array_equal(joined.sample_stats["energy"], x)
    np.testing.assert_allclose(joined.moments["m"].pooled(), [[x.mean()], [x.var(ddof=1)]])
    assert (joined.dic.Dbar, joined.dic.pD) == pytest.approx((x.mean(), x.var(ddof=1) / 2))
    with pytest.raises(BugsError, match="starts at iteration 44, not 41"):
        join(part(0, 10), part(11, 30))
    with pytest.raises(BugsError, match="monitor m"):
        join(part(0, 10), replace(part(10, 30), moments={}))


def test_one_text_can_name_several_nodes(fit):
    assert fit.summary("b[2,1], b[1,]").equals(fit.summary(["b[2,1]", "b[1,]"]))
    assert references('a, d["x],[y"] ,b[1, 2]') == ("a", 'd["x],[y"]', "b[1, 2]")
    with pytest.raises(BugsError, match="3 is not the name of a node"):
        fit.summary(3)


def test_statistics_made_on_several_cores_are_those_of_each_trace():
    rng = np.random.default_rng(1)
    traces = [Trace.from_array("x", rng.normal(size=(4, 1000, cells))) for cells in (40, 1, 50)]
    share_statistics(traces, 2)
    assert ["statistics" in vars(trace) for trace in traces] == [True, False, True]
    for trace in traces:
        np.testing.assert_equal(vars(trace.statistics), vars(replace(trace).statistics))
