import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import choose, named_draws, softmax_by_hand, survey_frame
from scipy.special import expit

import polytomy
from polytomy import PolytomyError
from polytomy.answers import averaging
from polytomy.posterior import predictor

DATA = survey_frame(categories=4).assign(region=lambda data: np.array(["N", "S", "E"])[data.index % 3])
TREE = ["a", [["b", "c"], "d"]]


@pytest.fixture(scope="module", params=[None, TREE], ids=["flat", "tree"])
def fit(request):
    return polytomy.fit("y ~ x + bs(age, df=4) + g * sex", DATA, tree=request.param, draws=1000)


def by_row(fit, data):
    return fit.predict(data).draws().reshape(*fit.coefficients().draws().shape[:2], len(data), -1)


def test_softmax_by_hand():
    fit = polytomy.fit("y ~ center(age) * g", DATA)
    older = 70 - DATA.age.mean()
    expected = softmax_by_hand(fit, {"Intercept": 1, "center(age)": older, "g[w]": 1, "center(age):g[w]": older})
    assert fit.predict({"age": 70, "g": "w"}).draws() == pytest.approx(expected)
    assert fit.predict(at={"age": np.array(70), "g": ["w"]}).draws() == pytest.approx(expected)


def test_a_tree_multiplies_along_its_paths():
    fit = polytomy.fit("y ~ x", DATA, tree=TREE)
    draws = named_draws(fit)
    a, bc, b = (expit(draws[name, "Intercept"] + 2 * draws[name, "x"]) for name in ("a", "b or c", "b"))
    expected = np.stack([a, (1 - a) * bc * b, (1 - a) * bc * (1 - b), (1 - a) * (1 - bc)], axis=-1)
    assert fit.predict(at={"x": 2}).draws() == pytest.approx(expected)


@pytest.mark.parametrize("categories", [2, 3, 7])
def test_every_method_at_every_size(categories):
    data = survey_frame(categories=categories)
    fit = polytomy.fit("y ~ x + g + poly(age, 2)", data, draws=1000)
    assert len(fit.coefficients()) == 6 * (categories - 1)
    assert fit.predict(data[:1]).mean() == pytest.approx(fit.predict().mean()[:categories])
    assert fit.effects().mean().reshape(4, categories).sum(axis=1) == pytest.approx(0, abs=1e-7)
    assert fit.simulate(n=5).shape == (len(data), 5)
    assert fit.check().confusion.to_numpy().sum() == len(data)


def test_rows_keep_their_order_index_and_gaps(fit):
    data = DATA.iloc[[9, 3, 3, 5]].assign(x=[0.1, 0.2, np.nan, 0.4])
    estimates = fit.predict(data)
    table = estimates.table()
    assert table["row"].tolist() == np.repeat([9, 3, 3, 5], 4).tolist()
    assert table["mean"].isna().tolist() == np.repeat([False, False, True, False], 4).tolist()
    assert estimates.mean() == pytest.approx(table["mean"].to_numpy(), nan_ok=True)
    assert estimates.mean()[12:] == pytest.approx(fit.predict(data[3:]).mean())
    assert len(fit.predict(data[:0]).table()) == 0


def test_averages_are_means_of_rows(fit):
    data = DATA[:40].assign(w=np.arange(40.0))
    found = fit.predict(data, at={"sex": ["M", "F"]}, by="region", weights="w")
    expected = [
        np.average(by_row(fit, own.assign(sex=sex)), axis=2, weights=own.w)
        for sex in "MF"
        for _, own in data.groupby("region")
    ]
    assert found.draws() == pytest.approx(np.concatenate(expected, axis=2))
    assert found.table()[["sex", "region"]].iloc[::4].sum(axis=1).tolist() == ["ME", "MN", "MS", "FE", "FN", "FS"]


def test_by_reaches_columns_outside_the_model(fit):
    assert fit.predict(by="region").mean() == pytest.approx(fit.predict(DATA, by="region").mean())


def test_effects_are_differences_of_predictions(fit):
    data = DATA[:30]

    def average(**columns):
        return by_row(fit, data.assign(**columns)).mean(axis=2)

    slopes = [(average(**{n: data[n] + 1e-4}) - average(**{n: data[n] - 1e-4})) / 2e-4 for n in ("x", "age")]
    contrasts = [average(g="v") - average(g="u"), average(g="w") - average(g="u"), average(sex="M") - average(sex="F")]
    found = fit.effects(["x", "age", "g", "sex"], data)
    np.testing.assert_allclose(found.draws(), np.concatenate(slopes + contrasts, axis=2), atol=1e-6)
    assert found.table()["contrast"][::4].tolist() == ["slope", "slope", "v - u", "w - u", "M - F"]
    found = fit.effects({"age": (30, 60)}, data)
    np.testing.assert_allclose(found.draws(), average(age=60) - average(age=30), atol=1e-12)
    assert found.table()["contrast"][0] == "60 - 30"


def test_small_blocks_and_single_precision_change_nothing(fit, monkeypatch):
    def ask():
        return fit.effects(at={"age": [30, 50]}, by="region").table(interval="eti")

    expected = ask()
    monkeypatch.setattr(averaging, "_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(averaging, "_CHUNK_ROWS", 50)
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", 0)
    pd.testing.assert_frame_equal(ask(), expected, atol=1e-5)


def test_a_slope_never_spans_a_step():
    fit = polytomy.fit("y ~ age + I(age >= 50) + I(x > 0)", DATA)
    table = fit.effects(at={"age": 50}).table()
    assert abs(table["mean"][table["term"] == "age"]).max() < 0.05
    assert "slope" not in table["contrast"][table["term"] == "x"].tolist()


def test_a_spline_goes_on_straight_with_a_note():
    fit = polytomy.fit("y ~ bs(age, df=5)", DATA)
    estimates = fit.predict(at={"age": [89, 94, 99]})
    log_odds = np.diff(np.log(estimates.draws()).reshape(-1, 3, 4), axis=2)
    np.testing.assert_allclose(np.diff(log_odds, 2, axis=1), 0, atol=1e-8)
    assert "straight line" in str(estimates)


def test_crossover_is_the_root_of_the_log_odds():
    rng = np.random.default_rng(0)
    x, sex = rng.uniform(0, 10, 3000), rng.choice(["F", "M"], 3000)
    data = {"y": choose(rng, np.column_stack([0 * x, 0.3 * x - 1.5 - 2 * (sex == "F"), 0 * x])), "x": x, "sex": sex}
    fit = polytomy.fit("y ~ x + sex", data)
    draws = named_draws(fit)
    roots = -np.stack([draws["b", "Intercept"], draws["b", "Intercept"] + draws["b", "sex[M]"]], -1)
    roots /= draws["b", "x"][..., None]
    found = fit.crossover("x", ("a", "b"), at={"sex": ["F", "M"]})
    np.testing.assert_allclose(found.draws(), np.where(roots < x.max(), roots, np.nan), atol=1e-6)
    assert found.table()["p_cross"].tolist() == (roots < x.max()).mean(axis=(0, 1)).tolist()
    assert "sex = F, the crossover probably lies outside" in found.notes[0]
    middle = fit.crossover("x", ("a", "b")).table()["median"][0]
    assert np.median(np.diff(fit.predict(at={"x": middle}).draws()[..., :2])) == pytest.approx(0, abs=1e-4)


def test_several_crossings_give_the_first():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 3000)
    fit = polytomy.fit("y ~ poly(x, 2)", {"y": x**2 - 1 + rng.logistic(size=3000) > 0, "x": x})
    assert fit.crossover("x").mean() == pytest.approx(-1, abs=0.15)
    assert "more than once" in str(fit.crossover("x"))
    assert fit.crossover("x", within=(0, 3)).mean() == pytest.approx(1, abs=0.15)


def test_simulated_outcomes_follow_the_predictions(fit):
    shares = fit.simulate(DATA[:1], n=4000).iloc[0].value_counts(normalize=True).reindex(fit.categories)
    assert shares.to_numpy() == pytest.approx(fit.predict(DATA[:1]).mean(), abs=4.5 * 0.5 / np.sqrt(4000))
    flat = polytomy.fit("y ~ x", DATA[(DATA.y == "a") | (DATA.index % 9 == 0)])
    shares = flat.simulate(DATA[:1], n=4000, prior=True).iloc[0].value_counts(normalize=True)
    assert shares.to_numpy() == pytest.approx(0.25, abs=4.5 * 0.44 / np.sqrt(4000))


def test_columns_named_like_results_gain_an_underscore():
    data = DATA.rename(columns={"x": "mean", "g": "outcome", "sex": "mean_"})
    table = polytomy.fit("y ~ mean + outcome + mean_", data).predict(at={"mean": [1]}, by=["outcome", "mean_"]).table()
    assert list(table)[:5] == ["mean__", "outcome_", "mean_", "outcome", "mean"]


def test_memory_does_not_grow_with_draws_times_rows():
    data = survey_frame(17_000)  # enough for single precision
    fit = polytomy.fit("y ~ x + g", data)
    tracemalloc.start()
    answers = fit.effects(), fit.predict().mean(), str(fit.predict()), fit.loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(answers[1]) == 51_000
    assert peak < 17_000 * 4000 * 4 / 2


def test_tabulate_keeps_missing_values_apart():
    data = {"y": ["a", "b", "a", None, "b"], "age": [18, 19, 89, 89, np.nan], "w": [1, 3, 1, 1, 1]}
    table = polytomy.tabulate(data, "y", by="age", width=5, weights="w")
    assert table["age"].tolist() == ["15 to 19"] * 2 + ["85 to 89"] * 3 + ["(missing)"] * 2
    assert table["count"].tolist() == [1, 3, 1, 0, 1, 0, 1]
    assert table["share"].to_numpy() == pytest.approx([0.25, 0.75, 1, 0, np.nan, 0, 1], nan_ok=True)
    assert polytomy.tabulate({"y": [1, 2], "x": [0.3, 0.29]}, "y", "x", 0.1)["x"][::2].tolist() == [
        "[0.2, 0.3)",
        "[0.3, 0.4)",
    ]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(DATA.drop(columns="age")), "no column 'age'"),
        (lambda fit: fit.predict(DATA.assign(g="z")), "'g' has the level 'z' in rows 0, 1, 2"),
        (lambda fit: fit.predict(DATA.assign(x="low")), "'low' is not a number"),
        (lambda fit: fit.predict(at={"agee": 3}), "Did you mean 'age'"),
        (lambda fit: fit.predict(at={"age": ["old"]}), "finite numbers"),
        (lambda fit: fit.predict(at={"age": []}), "no value"),
        (lambda fit: fit.predict(at={"age": range(10**9)}), "limit"),
        (lambda fit: fit.predict(at={"g": "u"}, by="g"), "both at and by"),
        (lambda fit: fit.predict(by="nowhere"), "no column 'nowhere'"),
        (lambda fit: fit.predict(DATA, by=[], weights="x"), "negative"),
        (lambda fit: fit.effects("y"), "not a predictor"),
        (lambda fit: fit.effects({"age": (1, 2, 3)}), "exactly two"),
        (lambda fit: fit.crossover("g", ("a", "b")), "categorical"),
        (lambda fit: fit.crossover("x", ("a", "z")), "'z'"),
        (lambda fit: fit.crossover("x"), "between"),
        (lambda fit: fit.coefficients(scale="odd"), "'odds'"),
        (lambda fit: fit.coefficients().table(level=95), "0.95"),
    ],
)
def test_bad_questions(fit, ask, message):
    with pytest.raises(PolytomyError, match=message):
        ask(fit)


def test_an_average_counts_only_the_rows_that_it_used():
    data = survey_frame()
    answer = polytomy.fit("y ~ x", data).predict(data.assign(x=data.x.mask(data.index < 3)), by=[])
    assert "Averaged over 397 of the 400 rows given." in answer.notes
