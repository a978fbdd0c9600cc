"""Each answer is summarised on its own terms, and never describes rows that could not exist."""

import re
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, brief, choose, named_draws, needs_shared, survey_frame
from matplotlib.text import Text
from scipy.special import expit

import polytomy
from polytomy import PolytomyError
from polytomy.display.report import _SECTIONS

DATA = survey_frame(1000)


def contrasts(estimates):
    return list(dict.fromkeys(estimates.table()[["term", "contrast"]].itertuples(index=False, name=None)))


def report(fit, folder):
    """The text of the sections about predictors."""
    with patch("polytomy.display.report._SECTIONS", {own: _SECTIONS[own] for own in ("Effects", "Probabilities")}):
        fit.report(folder / "report.html")
    return re.sub(r'src="[^"]*"', "", (folder / "report.html").read_text())


def test_a_two_valued_number_is_contrasted(tmp_path):
    data = {"y": list("abcabc"), "x": [0, 0, 0, 1, 1, 1], "n": [860, 70, 870, 62, 106, 32]}
    fit = polytomy.fit("y ~ x", data, counts="n")
    assert contrasts(fit.effects()) == [("x", "1 - 0")]
    assert fit.effects().mean()[0] == pytest.approx(62 / 200 - 860 / 1800, abs=0.005)
    assert fit.plot.curves("x").axes[0].get_yticklabels()[1].get_text() == "x = 1"
    fit.save(tmp_path / "fit.nc", data=False)
    assert contrasts(polytomy.load(tmp_path / "fit.nc").effects(data=data)) == [("x", "1 - 0")]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("I((age >= 30) & (age < 60))", ["30 - 29", "60 - 59"]),
        ("age + I(age >= 70)", ["slope", "70 - 69"]),
        ("I(age > 64.5):sex", ["64.6 - 64.5"]),
        ("I((age > 40) & (sex == 'M'))", ["41 - 40"]),
        ("C(age // 30)", ["30 - 29", "60 - 59"]),
        ("I(age == 50)", ["50 - 49", "51 - 50"]),
    ],
)
def test_each_step_is_contrasted(terms, expected):
    fit = polytomy.fit(f"y ~ {terms}", DATA, draws=1000)
    found = fit.effects("age")
    assert [contrast for _, contrast in contrasts(found)] == expected
    after, before = map(float, expected[-1].split(" - "))
    sides = fit.predict(at={"age": [before, after]}).mean()
    assert found.mean()[-3:] == pytest.approx(sides[3:] - sides[:3])
    assert abs(found.mean()[-3:]).max() > 0


@pytest.mark.usefixtures("rough_pictures")
def test_the_report_tells_each_step(tmp_path):
    page = report(polytomy.fit("y ~ x + age + I(age >= 70)", DATA, draws=1000), tmp_path)
    assert "With age at 70 rather than 69" in page
    assert re.search(r"With x at -?\d\.\d{1,3} rather", page)


def test_an_odds_ratio_agrees_with_its_log_odds():
    fit = polytomy.fit("y ~ g + (1 | sex)", DATA[:60])
    logs, odds = (fit.coefficients(scale=scale).table() for scale in ("log_odds", "odds"))
    is_sd, columns = logs["versus"] == "each other", ["median", "lower", "upper", "mode"]
    np.testing.assert_allclose(odds[columns][~is_sd], np.exp(logs[columns][~is_sd]))
    pd.testing.assert_frame_equal(odds[is_sd], logs[is_sd])
    heading = str(fit.coefficients(scale="odds")).splitlines()[2].split()
    assert heading == ["term", "median", "lower", "upper"]
    assert fit.plot.posterior(scale="odds").axes[0].get_xscale() == "log"


@needs_shared
def test_the_odds_ratio_of_low_status():
    fit = polytomy.fit("prog ~ ses + write + schtyp", SHARED / "classic/hsbdemo.csv")
    table = fit.coefficients(scale="odds").table().set_index(["outcome", "term"])
    found = table.loc[("general", "ses[low]"), ["median", "lower", "upper"]].to_numpy(float)
    np.testing.assert_allclose(found, [3.0, 1.1, 8.8], rtol=0.12)


def test_draws_that_do_not_cross_lie_beyond_the_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 1500)
    fit = polytomy.fit("y ~ x", {"y": rng.random(1500) < expit(0.15 * (x - 9.7)), "x": x})
    draws = named_draws(fit)
    roots = (-draws["True", "Intercept"] / draws["True", "x"]).ravel()
    for within in (None, (9, 9.01), (30, 40)):
        low, high = within or (x.min(), x.max())
        censored = np.where(roots > high, np.inf, np.where(roots < low, -np.inf, roots))
        expected = np.quantile(censored, [0.5, 0.025, 0.975], method="nearest")
        assert np.isinf(expected).any()
        table = fit.crossover("x", within=within).table()
        np.testing.assert_allclose(table[["median", "lower", "upper"]].iloc[0], expected, atol=0.02)
    assert re.search(r"beyond 9\.\d+", str(fit.crossover("x")))
    assert "below 30" in str(fit.crossover("x", within=(30, 40)))


def test_a_crossing_at_a_narrow_step_is_found():
    x = np.tile(np.arange(1000), 4)
    fit = polytomy.fit("y ~ I(x == 503)", {"y": (x == 503) | (np.arange(4000) % 7 == 0), "x": x})
    assert 502 < fit.crossover("x").table()["median"][0] < 503


@needs_shared
def test_downeys_crossover():
    labels, prior = {"pres20": {1: "Biden", 2: "Trump", 3: "Other"}}, polytomy.Prior(1, 1, 1, False, False)
    fit = polytomy.fit(
        "pres20 ~ center(age)", SHARED / "gss/gss2022_resampled.csv", None, "Other", prior, labels=labels
    )
    row = fit.crossover("age", ("Biden", "Trump")).table().iloc[0]
    assert (row["median"], row["lower"], row["upper"]) == (
        pytest.approx(83, abs=1.5),
        pytest.approx(68, abs=1.5),
        np.inf,
    )


@pytest.fixture(scope="module")
def states():
    rng = np.random.default_rng(0)
    state = rng.integers(12, size=1500)
    data = pd.DataFrame({"state": [f"s{own}" for own in state], "region": np.where(state < 6, "North", "South")})
    data = data.assign(rain=np.sin(state), x=rng.normal(size=1500))
    data["y"] = rng.random(1500) < expit(np.where(state < 6, -2, 2) + data.rain)
    return data, polytomy.fit("y ~ x + rain + region + (1 | state)", data, draws=1000)


def test_what_a_state_determines_moves_with_it(states, tmp_path):
    data, fit = states
    own = [
        fit.predict(data.assign(state=f"s{k}", region=name, rain=np.sin(k)), by=[]).mean()
        for k, name in ((0, "North"), (7, "South"))
    ]
    found = fit.predict(at={"state": ["s0", "s7"]})
    assert found.mean() == pytest.approx(np.concatenate(own))
    assert list(found.table())[:2] == ["state", "outcome"]
    assert fit.effects({"state": ("s0", "s7")}).mean() == pytest.approx(own[1] - own[0])
    with pytest.warns(UserWarning, match="each level of 'state'"):
        fit.save(tmp_path / "fit.nc", data=False)
    shared, whole = polytomy.load(tmp_path / "fit.nc"), {"state": "s7", "region": "South", "rain": np.sin(7)}
    assert shared.predict(data, at=whole).mean() == pytest.approx(own[1])
    for figure in (shared.plot.curves("x"), shared.plot.regions("x", "rain", draws=0)):
        assert "state = a new level" in " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())
    moved = fit.predict(data.assign(state="s0", region="South", rain=0), by=[]).mean()
    assert fit.predict(at={"state": "s0", "region": "South"}).mean() == pytest.approx(moved)
    with pytest.raises(PolytomyError, match="'state' determines 'rain', 'region'.*'s99'"):
        fit.predict(at={"state": "s99"})


@brief()
@pytest.mark.filterwarnings("ignore:The file has no rows")
@pytest.mark.parametrize(("term", "waves"), [("(1 | id)", 3), ("(1 | id)", 30), ("C(id)", 30)])
def test_a_file_with_no_rows_does_not_list_each_persons_values(term, waves, tmp_path):
    data = DATA[:300].assign(id=np.arange(300) // waves, pay=1234.5 + (np.arange(300) // waves) ** 2 * 7.25)
    polytomy.fit(f"y ~ age + pay + {term}", data, draws=1000).save(tmp_path / "fit.nc", data=False)
    shared = polytomy.load(tmp_path / "fit.nc")
    assert shared._fitted.patterns.implied == {"id": {"pay": {}}}
    with pytest.raises(PolytomyError, match="'id' determines 'pay'"):
        shared.predict(at={"id": 1})
    if term == "C(id)":
        with pytest.raises(PolytomyError, match="lacks 'pay' for each 'id'"):
            shared.plot.curves("age")


@pytest.mark.parametrize(
    ("made", "term"),
    [
        (DATA.age**2, "I(age**2)"),
        ((DATA.age**2 / 100).round(1), "I(age**2)"),
        ((DATA.age - 50) ** 2, "I(age**2)"),
        (np.log(DATA.age).astype(np.float32), "log(age)"),
        (DATA.age * (DATA.sex == "M"), "age:sex"),
        (DATA.age * DATA.x, "age:x"),
        ((DATA.age - 50) * (DATA.x - 1), "such as age:x,"),
        ((DATA.age**2).mask(DATA.index % 20 == 0, 3000), "I(age**2)"),
        ((DATA.age - 40).clip(lower=0), "I((age - 40) * (age > 40))"),
        (pd.cut(DATA.age, [0, 40, 64, 100]), "I(age >= 41) + I(age >= 65)"),
    ],
)
def test_a_ready_made_term_stops_questions_that_would_leave_it_behind(made, term):
    fit = polytomy.fit("y ~ age + made + sex + x + g", DATA.assign(made=made), draws=1000)
    for ask in (
        lambda: fit.predict(at={"age": [20, 50]}),
        lambda: fit.effects({"age": (20, 50)}),
        lambda: fit.crossover("age", ("a", "b")),
        lambda: fit.plot.curves("age"),
        lambda: fit.plot.regions("age", "x"),
    ):
        with pytest.raises(PolytomyError, match=re.escape(f"{term} in place of made")):
            ask()
    assert len(fit.effects("g")) == 6


@pytest.mark.usefixtures("rough_pictures")
def test_a_ready_made_square_can_be_set_by_hand_and_costs_the_report_little(tmp_path):
    fit = polytomy.fit("y ~ age + age2 + g", DATA.assign(age2=DATA.age**2), draws=1000)
    expected = fit.predict(DATA.assign(age=20, age2=400), by=[]).mean()
    assert fit.predict(at={"age": 20, "age2": 400}).mean() == pytest.approx(expected)
    with pytest.raises(PolytomyError, match="age2"):
        fit.effects()
    page = report(fit, tmp_path)
    assert "I(age**2)" in page and "With g “v”" in page and 'alt="Probabilities by g"' in page


def test_unrelated_columns_are_never_tied_together():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows = int(rng.choice([6, 15, 60, 600]))
        data = survey_frame(rows, seed=seed).assign(k=rng.integers(4, size=rows), rare=rng.random(rows) < 0.03)
        data["y"] = np.resize(["a", "b"], rows)
        patterns = polytomy.fit("y ~ .", data, draws=1, prior=polytomy.Prior(1, 1))._fitted.patterns
        assert (patterns.implied, patterns.derived) == ({}, []), seed


def test_every_predictor_has_an_effect():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"kids": rng.poisson(1.5, 800), "sales": 10 ** rng.uniform(-1, 8, 800)})
    data["y"] = choose(rng, np.column_stack([0 * data.kids, np.sqrt(data.kids) - 0.1 * np.log(data.sales)]))
    fit = polytomy.fit("y ~ sqrt(kids) + log(sales)", data, draws=1000)
    (kids, sales) = contrasts(fit.effects())
    assert (kids, sales[0], sales[1] != "slope") == (("kids", "2 - 1"), "sales", True)


def test_a_slope_under_a_log_is_exact_however_near_zero_a_row_is():
    fit, rows = polytomy.fit("y ~ log(age)", DATA[DATA.y != "c"], draws=1000), {"age": 10.0 ** np.arange(-8, 2)}
    chance, slope = fit.predict(rows).draws()[..., 1::2], named_draws(fit)["b", "log(age)"]
    expected = slope * (chance * (1 - chance) / rows["age"]).mean(axis=2)
    np.testing.assert_allclose(fit.effects("age", rows).draws()[..., 1], expected, rtol=1e-4)


def test_groups_outside_the_model_are_said_to_be():
    fit = polytomy.fit("y ~ x + sex", DATA, draws=1000)
    for shown in (fit.predict(by="g"), fit.effects("x", by="g")):
        assert "'g' is not in the model" in " ".join(shown.notes)
    assert "not in the model" not in str(fit.predict(by="sex"))
    for figure in (fit.predict(by="g").plot(), fit.plot.curves("x", by="g")):
        assert "'g' is not in the model" in " ".join(figure.get_supxlabel().split())


@pytest.mark.parametrize(("level", "named"), [("w", "'g[w]'"), ("u", "'Intercept', 'g[v]', 'g[w]'")])
def test_only_what_is_unbounded_is_named(level, named):
    fit = polytomy.fit("y ~ g + x", DATA[(DATA.g != level) | (DATA.y != "b")], draws=1000)
    assert fit.notes[-1].endswith(f"only the prior bounds {named}.")


@pytest.mark.parametrize("tree", [None, ["a", ["b", "c"]]])
def test_indicators_that_share_one_pass_give_the_contrasts_of_predictions(tree):
    data = DATA.assign(old=(DATA.age > 50) * 1, half=np.resize([-0.5, 0.5, 0.5], 1000), w=DATA.age)
    fit = polytomy.fit("y ~ x + old + center(half) + (1 | g)", data, tree=tree, draws=1000)
    for rows in (data[:200], data[:200].assign(old=0.25)):
        found = fit.effects(["old", "x", "half"], rows, by="sex", weights="w").draws().reshape(-1, 2, 3, 3)
        for place, (name, values) in {0: ("old", [0, 1]), 2: ("half", [-0.5, 0.5])}.items():
            sides = fit.predict(rows, {name: values}, "sex", "w").draws().reshape(-1, 2, 2, 3)
            np.testing.assert_allclose(found[:, :, place], sides[:, 1] - sides[:, 0], atol=1e-9)


def test_a_ratio_and_a_threshold_on_a_short_count_are_found():
    rng = np.random.default_rng(0)
    data = DATA.assign(
        kg=rng.uniform(50, 110, 1000).round(1), cm=rng.uniform(150, 200, 1000).round(), years=DATA.age // 6
    )
    data = data.assign(bmi=(data.kg / (data.cm / 100) ** 2).round(1), college=(data.years >= 12) * 1)
    fit = polytomy.fit("y ~ kg + cm + bmi + years + college", data, draws=1000)
    with pytest.raises(PolytomyError, match=re.escape("I(kg / cm**2) in place of bmi")):
        fit.effects("kg")
    for at in ({"years": 5}, {"college": 1}):
        with pytest.raises(PolytomyError, match=re.escape("I(years >= 12) in place of college")):
            fit.predict(at=at)
    with pytest.raises(PolytomyError, match="cannot change on its own"):
        polytomy.fit("y ~ bmi + kg + cm", data, draws=1000).effects("kg")


def test_a_treatment_past_a_cut_off_has_its_jump_as_its_effect():
    rng = np.random.default_rng(0)
    score = rng.uniform(-1, 1, 4000)
    data = pd.DataFrame({"score": score, "treated": (score > 0) * 1})
    data["y"] = rng.random(4000) < expit(score + 0.8 * data.treated)
    effects = polytomy.fit("y ~ score + treated", data, draws=1000).effects()
    jump = effects.table().query("term == 'treated'").iloc[-1]
    assert abs(jump["mean"] - (expit(score + 0.8) - expit(score)).mean()) < 4 * jump["sd"]
    assert "its effect is the jump there" in str(effects)


@pytest.mark.parametrize("kind", [bool, int])
def test_ready_made_indicators_of_one_factor_answer_as_the_factor(kind):
    data = pd.get_dummies(DATA, columns=["g"], drop_first=True, dtype=kind)
    fit = polytomy.fit("y ~ x + g_v + g_w", data, draws=1000)
    sides = [fit.predict(data.assign(g_v=kind(0), g_w=kind(on)), by=[]).mean() for on in (0, 1)]
    assert fit.predict(at={"g_w": kind(1)}).mean() == pytest.approx(sides[1])
    assert fit.effects("g_w").mean() == pytest.approx(sides[1] - sides[0])


def test_one_miscoded_row_does_not_part_a_state_from_its_region(states):
    data = states[0].assign(region=lambda own: own.region.mask(own.index == own.state.eq("s0").idxmax(), "South"))
    fit = polytomy.fit("y ~ region + (1 | state)", data, draws=1000)
    assert fit.predict(at={"state": "s0"}).mean() == pytest.approx(
        fit.predict({"state": "s0", "region": "North"}).mean()
    )


def test_a_fit_with_no_rows_answers_what_needs_none(tmp_path):
    fit = polytomy.fit("y ~ age + sex", DATA, draws=1000)
    fit.save(tmp_path / "fit.nc", data=False)
    found = polytomy.load(tmp_path / "fit.nc").effects({"age": (30, 200)}, at={"sex": "M"})
    assert found.mean() == pytest.approx(fit.effects({"age": (30, 200)}, at={"sex": "M"}).mean())
    assert ["extrapolated" in note for note in found.notes] == [True]


def test_given_rows_are_said_to_lack_the_fits_weights():
    fit = polytomy.fit("y ~ x", DATA, counts="age", draws=1000)
    assert "give weights='age'" in fit.predict(DATA, by="g").notes[-1]
