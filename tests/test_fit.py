import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_same_posterior, brief, learned, named_draws, survey_frame
from scipy.optimize import minimize
from scipy.special import log_expit

import polytomy
from polytomy import PolytomyError, Prior
from polytomy.display import progress
from polytomy.engine.samplers import sampling
from polytomy.engine.target import Target
from polytomy.fitting.identification import empty_cells
from polytomy.parallel import parallel_map
from polytomy.progress import stage

DATA = survey_frame()


def notes(fit):
    return " ".join(fit.notes)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, -1, 0], ["-1", "0", "1"]),
        ([10.0, 2.0, 1.5], ["1.5", "2", "10"]),
        (["10", "9", "1"], ["1", "9", "10"]),
        ([True, False, True], ["False", "True"]),
        (["None", "Didn't vote", "?"], ["?", "Didn't vote", "None"]),
        (["ab", "a_b", "a b"], ["a b", "a_b", "ab"]),
    ],
)
def test_the_same_labels_come_from_every_entry_point(values, labels):
    data = DATA.assign(y=DATA.y.map(dict(zip("abc", values))))
    fit = polytomy.fit("y ~ x", data, reference=values[0])
    assert fit.categories == labels
    for table in (fit.predict(data[:1]).table(), fit.effects().table(), polytomy.tabulate(data, "y")):
        assert table["outcome"].tolist() == labels
    assert set(fit.coefficients().table()[["outcome", "versus"]].to_numpy().ravel()) == set(labels)
    assert set(fit.simulate(n=1)[0]) == set(labels)


def test_every_kind_of_table_gives_the_same_draws(tmp_path):
    data = DATA.assign(x=DATA.x.round(4), g=pd.Categorical(DATA.g, ["w", "u", "v"]))
    data.to_parquet(tmp_path / "data.parquet")
    polars = pl.from_pandas(DATA.assign(x=data.x)).with_columns(pl.col("g").cast(pl.Enum(["w", "u", "v"])))
    expected = polytomy.fit("y ~ x + g + sex", data).coefficients().draws()
    for table in (pa.Table.from_pandas(data), polars, polars.lazy(), tmp_path / "data.parquet"):
        assert np.array_equal(polytomy.fit("y ~ x + g + sex", table).coefficients().draws(), expected)
    assert not np.array_equal(polytomy.fit("y ~ x + g + sex", data, seed=1).coefficients().draws(), expected)


def test_baselines_of_trees_and_references():
    data = survey_frame(categories=4)

    def pairs(**options):
        table = polytomy.fit("y ~ 1", data, **options).coefficients().table()
        return list(zip(table["outcome"], table["versus"]))

    assert pairs() == [("b", "a"), ("c", "a"), ("d", "a")]
    assert pairs(tree=list("abcd")) == [("a", "d"), ("b", "d"), ("c", "d")]
    assert pairs(tree=["a", [["d", "c"], "b"]]) == [("a", "d or c or b"), ("d or c", "b"), ("d", "c")]
    assert pairs(tree=[["a", "b"], ["c", "d"]], reference="a") == [("c or d", "a or b"), ("b", "a"), ("c", "d")]


def test_coefficients_on_other_scales_and_pairs():
    fit = polytomy.fit("y ~ age + sex", DATA)
    base = named_draws(fit)
    assert named_draws(fit, reference="c")["b", "age"] == pytest.approx(base["b", "age"] - base["c", "age"])
    assert named_draws(fit, scale="odds")["b", "sex[M]"] == pytest.approx(np.exp(base["b", "sex[M]"]))
    assert named_draws(fit, scale="standardized")["c", "age"] == pytest.approx(base["c", "age"] * DATA.age.std())
    table = fit.coefficients(pairs=True).table()
    assert len(table) == 9
    assert list(table) == "outcome versus term mean sd median lower upper mode mcse ess_bulk ess_tail rhat".split()  # noqa: SIM905


def test_two_categories_are_logistic_regression():
    data = survey_frame(5000, categories=2)
    table = polytomy.fit("y ~ x + age", data).coefficients().table()
    signed = np.column_stack([np.ones(5000), data.x, data.age]) * np.where(data.y == "b", 1, -1)[:, None]
    best = minimize(lambda slopes: -log_expit(signed @ slopes).sum(), np.zeros(3)).x
    assert np.all(abs(table["mean"] - best) < 0.15 * table["sd"])


def test_counts_are_repeated_rows():
    counted = DATA.groupby(["y", "g", "age"]).size().reset_index(name="n")
    first, second = polytomy.fit("y ~ g + age", DATA), polytomy.fit("y ~ .", counted, counts="n")
    assert second.nobs == first.nobs == len(second.simulate(n=1))
    assert_same_posterior(first.coefficients(), second.coefficients())
    assert_same_posterior(first.effects(), second.effects())
    assert first.loo().elpd == pytest.approx(second.loo().elpd, abs=0.3)
    assert first.loo().se == pytest.approx(second.loo().se, abs=0.05)


def test_missing_rows_are_counted_by_column():
    data = DATA.assign(y=DATA.y.mask(DATA.index < 3), x=DATA.x.mask(DATA.index.isin([2, 9])), age=np.nan)
    fit = polytomy.fit("y ~ x", data)
    assert fit.nobs == len(DATA) - 4
    assert "4 of 400 rows with missing values: 'y' in 3, 'x' in 2" in notes(fit)


def test_empty_categories_and_levels():
    data = DATA.assign(y=pd.Categorical(DATA.y, list("abcz")), g=pd.Categorical(DATA.g, list("tuvw")))
    fit = polytomy.fit("y ~ g", data)
    assert fit.categories == list("abc")
    assert "nobody chose: 'z'" in notes(fit)
    assert "no fitted row has: 't'" in notes(fit)
    with pytest.raises(PolytomyError, match="'t'.*never saw"):
        fit.predict(at={"g": "t"})
    assert polytomy.fit("y ~ g", data, keep_empty=True).categories == list("abcz")
    assert polytomy.fit("y ~ g", data, tree=["z", list("abc")]).predict(by=[]).mean()[3] < 0.01
    zero = polytomy.fit("y ~ x", DATA.assign(n=DATA.y != "b"), counts="n")
    assert (zero.categories, "nobody chose: 'b'" in notes(zero)) == (["a", "c"], True)


@pytest.mark.parametrize(
    ("formula", "data", "expected"),
    [
        ("y ~ g", DATA[(DATA.g != "w") | (DATA.y != "b")], ["'w' never has 'b'", "Separation", "'g[w]'"]),
        ("y ~ x + twin", DATA.assign(twin=3 * DATA.x), ["collinear", "'x', 'twin'"]),
        ("y ~ x + same", DATA.assign(same=7.1), ["constant", "'same'"]),
        ("y ~ x", DATA.assign(y=DATA.x > 0), ["Separation", "'x'"]),
        ("y ~ .", pd.DataFrame(np.random.default_rng(0).random((8, 12))).assign(y=list("ab") * 4), ["Only the prior"]),
    ],
)
def test_what_only_the_prior_holds_is_named(formula, data, expected):
    fit = polytomy.fit(formula, data)
    assert fit.converged
    assert np.isfinite(fit.coefficients().draws()).all()
    assert [part for part in expected if part not in notes(fit)] == []


@brief()
def test_the_search_for_separation_is_not_thrown_by_rounding(monkeypatch):
    def counted(target, position):
        steps[target.prior] += 1
        return curvature(target, position)

    rng, level = np.random.default_rng(0), np.arange(6000) % 5
    data = {
        "x": rng.normal(size=6000),
        "g": np.array(list("pqrst"))[level],
        "y": (level + rng.integers(2, size=6000)) % 4,
    }
    steps, curvature = Counter(), Target.interior_curvature
    monkeypatch.setattr(Target, "interior_curvature", counted)
    assert "Separation" in notes(polytomy.fit("y ~ x + g", data))
    assert max(steps.values()) < 25  # lost, it takes all 60


def test_an_empty_cell_that_no_prior_can_hold_is_refused():
    data = DATA[(DATA.g != "w") | (DATA.y != "b")].assign(year=lambda data: 2020 + data.age % 3)
    with pytest.raises(PolytomyError, match="'year:g'.*'w' never has 'b'.*center"):
        polytomy.fit("y ~ year:g", data)
    assert polytomy.fit("y ~ year * g", data).converged


def test_a_sound_fit_has_no_notes():
    assert polytomy.fit("y ~ x * g + age", DATA).notes == []


def test_near_twin_labels_in_a_frame_are_kept_with_a_note():
    fit = polytomy.fit("y ~ 1", DATA.assign(y=DATA.y.replace("c", "A ")))
    assert "'A ', 'a'" in notes(fit)
    assert len(fit.categories) == 3


def test_raw_years_and_cents_under_a_raw_prior():
    data = DATA.assign(year=DATA.age + 1930, cents=DATA.x * 1e7)
    raw = polytomy.fit("y ~ year + I(year**2) + cents", data, prior=Prior(1e4, 1e4, standardize=False))
    assert_same_posterior(raw.predict(data[:3]), polytomy.fit("y ~ poly(age, 2) + x", data).predict(data[:3]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tree": ["a", "b"]}, "leaves out 'c'"),
        ({"tree": ["a", ["b", "c", "a"]]}, "'a' 2 times"),
        ({"tree": ["a", ["b", "cc"]]}, "'cc'.*Did you mean 'c'"),
        ({"tree": ["a", "b", "c", []]}, "empty list"),
        ({"tree": "abc"}, "not a tree"),
        ({"reference": "z"}, "reference names 'z'"),
        ({"prior": 5}, "polytomy.Prior"),
        ({"counts": "x"}, "'x' is negative"),
        ({"counts": "half"}, "not a whole number"),
        ({"counts": "gap"}, "'gap' is missing in row 5"),
        ({"counts": "g"}, "'g', row 0: '.' is not a number"),
        ({"counts": "age", "survey": polytomy.Survey("age")}, "cannot be combined"),
        ({"draws": 0}, "draws must be"),
        ({"seed": -1}, "seed must be"),
        ({"device": "tpu"}, "'tpu'"),
        ({"data": [1, 2]}, "not list"),
        ({"data": DATA[:0]}, "no usable rows"),
        ({"data": DATA.assign(x=np.nan)}, "no usable rows.*'x' in 400"),
        ({"data": DATA.assign(y="a")}, "one category 'a'"),
        ({"data": DATA.assign(x=DATA.x.mask(DATA.index == 7, np.inf))}, "'x', row 7: 'inf' is infinite"),
        (
            {"data": DATA.assign(x=DATA.x.astype(object).mask(DATA.index == 7, "refused"))},
            "row 7: 'refused' is not a number",
        ),
        ({"data": DATA.assign(x=pd.Timestamp("2020-01-01"))}, "is a date"),
        ({"data": DATA.rename(columns={"age": "x"})}, "'x' fits columns 2, 3"),
    ],
)
def test_bad_input_is_refused_before_sampling(options, message, monkeypatch):
    monkeypatch.setattr(sampling, "start", None)
    data = DATA.assign(half=0.5, gap=DATA.age.mask(DATA.index == 5))
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("y ~ x", **{"data": data} | options)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_column_subtracted_from_the_dot_is_not_read_but_must_exist(as_file, tmp_path):
    data = DATA[["y", "x", "sex"]].assign(when=pd.Timestamp("2020-01-01"))
    if as_file:
        data.to_csv(data := tmp_path / "data.csv", index=False)
    assert set(polytomy.fit("y ~ . - when", data).coefficients().table()["term"]) == {"Intercept", "x", "sex[M]"}
    assert len(polytomy.fit("y ~ 1", data).predict(data)) == 3 * len(DATA)
    with pytest.raises(PolytomyError, match="Did you mean 'when'"):
        polytomy.fit("y ~ . - whn", data)
    with pytest.raises(PolytomyError, match="Did you mean 'sex'"):
        polytomy.fit("y ~ x", data, labels={"sexx": {"M": "Male"}})


def test_a_tree_that_contains_itself_is_refused():
    tree = ["a"]
    tree.append(tree)
    with pytest.raises(PolytomyError, match="deeper than the limit"):
        polytomy.fit("y ~ x", DATA, tree=tree)


@pytest.mark.parametrize("draws", [1, 1500, 9000])
def test_draws_is_the_least_kept(draws):
    coefficients = polytomy.fit("y ~ x", DATA, draws=draws).coefficients()
    assert coefficients.draws()[..., 0].size >= draws
    assert coefficients.table()["ess_tail"].min() >= draws / 4


def test_failure_to_converge_is_said_everywhere(monkeypatch):
    monkeypatch.setattr(sampling.Diagnostics, "passes", lambda self, ess: False)
    monkeypatch.setattr(sampling, "MOST_RUNS", 10)
    with pytest.warns(polytomy.ConvergenceWarning):
        fit = polytomy.fit("y ~ x", DATA)
    assert not fit.converged
    assert fit.coefficients().draws().shape[1] <= 1000
    answers = [fit.coefficients(), fit.predict(), fit.effects(), fit.crossover("x", ("a", "b")), fit.loo(), fit.check()]
    assert all("did not converge" in str(shown) for shown in [fit, *answers])


def test_later_edits_of_the_data_change_nothing():
    data = DATA.copy()
    fit = polytomy.fit("y ~ x", data)
    before = fit.predict().mean()
    data.loc[:, "x"] = 0.0
    assert np.array_equal(fit.predict().mean(), before)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).predict().mean(), before)


def test_an_id_that_settles_the_outcome_is_refused_with_what_to_write():
    country = np.arange(1200) % 120
    data = pd.DataFrame({"region": country % 5, "home country": [f"c{own}" for own in country], "x": country / 7})
    with pytest.raises(PolytomyError, match=r"120 of its 120 levels.*\(1 \| `home country`\).*C\(`home country`\)"):
        polytomy.fit("region ~ `home country`", data)
    with pytest.raises(PolytomyError, match="'person' looks like an id.*its 400 levels have about 3 observations each"):
        polytomy.fit("region ~ person", data.assign(person=[f"p{own // 3}" for own in range(1200)]))
    players = pd.DataFrame({"league": np.arange(6000) // 5 % 7, "player": [f"p{own // 10}" for own in range(6000)]})
    with pytest.raises(PolytomyError, match="600 levels leave 3,000 of 4,200 cells"):
        polytomy.fit("league ~ player", players)
    half = players[:2400].assign(shirt=lambda own: own.player.shift(5, fill_value="p0"))
    with pytest.raises(PolytomyError, match="'shirt' looks.* of 1,680 cells .*, beside 1,200 in 'player'"):
        polytomy.fit("league ~ player + shirt", half)
    rare = pd.DataFrame(
        {"region": np.arange(9000) % 601 == 0, "home country": [f"c{own % 450}" for own in range(9000)]}
    )
    for formula, rows in [
        ("region ~ C(`home country`)", data),
        ("region ~ `home country`", data[country < 40]),
        ("region ~ `home country`", rare),
    ]:
        model, sample = learned(formula, rows)
        (note,) = empty_cells(model, model.marginal(sample.table, sample.weights))
        assert "a group term would serve better: (1 | `home country`)" in note


def test_progress_shows_only_where_wanted(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 0)
    polytomy.fit("y ~ x", DATA)
    assert capsys.readouterr().err == ""
    polytomy.fit("y ~ x", DATA, progress=True)
    assert "\rSampling " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("label", "call"),
    [
        ("Averaging", lambda fit: fit.effects()),
        ("Averaging", lambda fit: fit.crossover("x", ("a", "b"))),
        ("Predicting", lambda fit: fit.predict(at={"x": [0, 1]})),
        ("Summarising", lambda fit: fit.predict().table()),
        ("Scoring", lambda fit: fit.loo()),
        ("Checking", lambda fit: fit.check()),
        ("Drawing", lambda fit: fit.plot.curves("x")),
    ],
)
def test_slow_questions_show_progress_on_a_terminal(label, call, monkeypatch, capsys):
    fit = polytomy.fit("y ~ x + age", DATA)
    monkeypatch.setattr(progress, "_DELAY", 0)
    call(fit)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    call(fit)
    shown = capsys.readouterr().err
    assert f"\r{label} " in shown and shown.endswith(" \r")


def test_the_bar_follows_the_outermost_stage_and_never_goes_back(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0.001)
    with progress.ProgressLine(True, is_planned=False) as line, stage(4) as step:
        step()
        parallel_map(abs, range(100))
        line.plan(100)
        step()
        time.sleep(0.2)
    assert capsys.readouterr().err.split("\r")[-3].startswith("Sampling [######                  ]  25% ")


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_a_fit_and_leaves_the_process_usable(monkeypatch):
    from threadpoolctl import threadpool_info

    polytomy.fit("y ~ x", DATA)
    gc.collect()  # Python drops an interrupt that lands in a callback of the collector
    before, timer = threadpool_info(), threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    monkeypatch.setattr(progress.ProgressLine, "plan", lambda self, amount: timer.ident or timer.start())
    with pytest.raises(KeyboardInterrupt):
        polytomy.fit("y ~ x", survey_frame(50_000), draws=500_000)
    monkeypatch.undo()
    assert threadpool_info() == before
    assert polytomy.fit("y ~ x", survey_frame(20_000)).converged


def test_a_plain_fit_loads_no_heavy_library():
    code = "import sys, polytomy; print(polytomy.fit('party ~ age', polytomy.datasets.anes96()), *sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "Converged:" in loaded
    assert not loaded & {"matplotlib", "h5py", "xarray", "arviz", "sklearn", "dask", "pyreadstat", "scipy.stats"}
