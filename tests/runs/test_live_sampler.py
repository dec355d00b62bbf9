import signal

import numpy as np
import pytest
from runs_support import CASES, LINES, LINES_DATA, assert_same, at_round, case, ctrl_c, ctrl_c_after

import bugspy
from bugspy import BugsError, BugsWarning, Sampler
from bugspy.inference import chains, diagnostics
from bugspy.runs import stopping

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")


@pytest.mark.parametrize("name", CASES)
def test_monitors_pauses_and_looking_never_change_the_chain(name):
    node = {"gibbs": "sigma", "summed out": "psi"}.get(name, "s")
    whole = Sampler(**case(name)).sample(60)[node]
    sampler = Sampler(**case(name))
    np.testing.assert_array_equal(sampler.sample(10, [node])[node], whole[:, :10])
    np.testing.assert_array_equal([own[node] for own in sampler.state()], whole[:, 9])
    sampler.update(10)
    sampler.sample(10, ["deviance"], moments=[node])
    thinned = sampler.sample(10, [node, "deviance"], thin=3)
    np.testing.assert_array_equal(thinned[node], whole[:, 32::3])


@pytest.mark.parametrize("name", CASES)
def test_an_extended_fit_is_the_longer_run(name):
    options = {"monitor": ["deviance", "alpha" if name == "gibbs" else "new"], "thin": 2}
    options["moments"] = ["mu" if name == "gibbs" else "p"]
    sampler = Sampler(**case(name))
    first = sampler.sample(20, **options)
    before = first["deviance"].copy()
    sampler.state()
    second = sampler.extend(first, 5)
    assert_same(sampler.extend(second, 25), Sampler(**case(name)).sample(50, **options))
    np.testing.assert_array_equal(first["deviance"], before)
    with pytest.raises(BugsError, match="latest fit"):
        sampler.extend(second, 5)


@pytest.mark.parametrize("name", ["slice", "hamiltonian"])
def test_draws_depend_on_neither_cores_nor_slices(name, monkeypatch):
    alone = bugspy.fit(**case(name, cores=1, draws=50, thin=7))
    monkeypatch.setattr(chains, "_THREADS_AFTER_SECONDS", 0)
    assert_same(bugspy.fit(**case(name, cores=2, draws=50, thin=7)), alone)
    monkeypatch.setattr(chains.Pace, "steps_in", lambda *_: 3)
    assert_same(bugspy.fit(**case(name, cores=1, draws=50, thin=7)), alone)


def test_spare_cores_help_and_change_no_draw(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200_000), "y": rng.integers(0, 2, 200_000)}
    model = bugspy.Model("model { for (i in 1:200000) { y[i] ~ dbern(ilogit(b * x[i])) }; b ~ dnorm(0, 1) }", data)
    lent, helpers = [], chains.helpers
    monkeypatch.setattr(chains, "available_cores", lambda: 2)
    monkeypatch.setattr(chains, "helpers", lambda memory, count: lent.append(count) or helpers(memory, count))
    fits = [bugspy.fit(model, chains=1, seed=1, cores=n, warmup=5, draws=10, updates="gibbs") for n in (1, 2)]
    assert set(lent) == {1}
    assert_same(*fits)


def test_running_moments_are_those_of_the_draws():
    text = "model { for (i in 1:1200) { x[i] <- 1e9 + i * a }; a ~ dnorm(0, 1); y ~ dnorm(a, 1) }"
    options = {"model": bugspy.Model(text, {"y": 1}), "seed": 1, "draws": 100}
    fit, x = bugspy.fit(**options, moments="x"), bugspy.fit(**options, monitor="x")["x"]
    assert "x" not in fit and not fit.skipped and fit.moments["x"].count == 100
    np.testing.assert_allclose(fit.moments["x"].mean - 1e9, x.mean(axis=1) - 1e9, atol=1e-5)
    np.testing.assert_allclose(fit.moments["x"].variance, x.var(axis=1, ddof=1), rtol=1e-5)
    assert bugspy.fit(**options, moments="x[3:4]").moments["x"].elements.tolist() == [2, 3]


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_keeps_the_draws_of_an_unbroken_run_and_their_dic(cores):
    sampler = Sampler(**case("gibbs", cores=cores, chains=3))
    options = {"monitor": ["deviance", "sigma"], "moments": "sigma", "thin": 100}
    sampler.sample(1, **options)
    with ctrl_c_after(0.2):
        fit = sampler.sample(10**6, **options)
    assert fit.interrupted and 0 < fit.draws < 10**6
    assert fit.dic.Dbar == pytest.approx(fit["deviance"].mean(), rel=1e-11)
    again = Sampler(**case("gibbs", chains=3))
    again.sample(1, **options)
    assert_same(again.sample(fit.draws, **options), fit)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_round_that_is_abandoned_counts_for_nothing(monkeypatch):
    sampler, run = Sampler(**case("gibbs")), chains.Chains.run
    sampler.warmup()

    def abandoned(self, sweep, count, *args, **options):
        draws = run(self, sweep, count, *args, **options)
        if count > 20:
            raise chains.Interrupted(count - 1)
        return draws

    monkeypatch.setattr(chains.Chains, "run", abandoned)
    fit = sampler.sample(1000, ["deviance", "sigma"], moments="sigma")
    assert fit.interrupted and 0 < fit.draws == fit.moments["sigma"].count
    assert fit.dic.Dbar == pytest.approx(fit["deviance"].mean(), rel=1e-12)
    np.testing.assert_allclose(fit.moments["sigma"].mean[:, 0], fit["sigma"].mean(axis=1))


def test_ctrl_c_ends_a_draw_or_a_warm_up_that_would_take_days():
    sampler = Sampler(**case("gibbs"))
    sampler.sample(1)
    with ctrl_c_after(0.05):
        fit = sampler.sample(5, thin=10**13)
    assert fit.interrupted and fit.draws == 0
    with ctrl_c_after(0.05), pytest.raises(KeyboardInterrupt):
        sampler.update(10**13)
    sampler = Sampler(**case("gibbs"))
    with ctrl_c_after(0.3), pytest.raises(KeyboardInterrupt):
        sampler.warmup(10**13)
    assert_same(sampler.sample(20), Sampler(**case("gibbs")).sample(20))


@pytest.mark.parametrize("draws", [None, 1000])
def test_ctrl_c_during_the_diagnostics_keeps_the_draws(draws, monkeypatch):
    at_round(monkeypatch, 1, lambda: monkeypatch.setattr(diagnostics, "blocks", lambda _: ctrl_c()))
    with pytest.warns(BugsWarning, match="Interrupted at 1,000 draws"):
        assert bugspy.fit(**case("gibbs", draws=draws)).interrupted


def test_the_stopping_rule(monkeypatch):
    fit = bugspy.fit(**case("gibbs", chains=1))
    assert fit.converged and fit.draws in (2000, 4000, 8000)
    assert not bugspy.fit(**case("gibbs", chains=1, draws=fit.draws // 2)).converged
    monkeypatch.setattr(stopping, "MOST_DRAWS", 1000)
    assert "the most it takes" in bugspy.fit(**case("gibbs", chains=1)).notes[-1]
    monkeypatch.undo()
    modes = "model { a ~ dnorm(0, 0.01); y ~ dnorm(a * a, 100) }"
    with pytest.warns(BugsWarning, match="NOT CONVERGED"):
        fit = bugspy.fit(modes, {"y": 100}, [{"a": 10}, {"a": -10}], seed=1, updates="hamiltonian")
    assert fit.draws == 8000 and "stopped improving" in fit.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({name: value}, name) for name in ("chains", "draws", "thin", "cores") for value in (0, 1.5, "2", True)),
        ({"warmup": -1}, "warmup"),
        ({"draws": float("nan")}, "draws"),
        ({"seed": -1}, "seed"),
        ({"seed": [1, 2]}, "seed"),
        ({"chains": 10**6}, "1,024"),
        ({"draws": 10**14}, "GB free"),
        ({"thin": 10**30}, "thin"),
        ({"monitor": 3}, "3 is not the name of a node"),
        ({"monitor": "alpah"}, "alpha"),
        ({"moments": ["sigam"]}, "sigma"),
        ({"moments": "deviance"}, "rather than moments"),
        ({"updates": 3}, "updates"),
        ({"updates": "gibs"}, "gibbs"),
        ({"updates": {"alpha": ["slice"]}}, "slice"),
        ({"executor": 4}, "executor"),
        ({"checkpoint": True}, "path of a folder"),
        ({"checkpoint": LINES}, "it is a file"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(BugsError, match=message):
        bugspy.fit(LINES, LINES_DATA, **options)
