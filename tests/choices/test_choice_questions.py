"""Shares, scenarios and effects, and the other verbs, on choice models."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_posterior, brief, survey_frame
from offers import LONG, OPTIONS, WIDE, long_frame, probabilities_by_hand, widened

import polytomy
from polytomy import PolytomyError, Survey
from polytomy.cli import main
from polytomy.display import sentences
from polytomy.posterior import choice_predictor, predictor

DATA = long_frame(150, people=15)


def fitted(terms, data=DATA, **options):
    return polytomy.fit(f"chosen ~ {terms}", data, choices=LONG, **{"draws": 1000} | options)


@pytest.fixture(scope="module")
def fit():
    return fitted("log(cost) + each(time) + seat + income + (0 + cost + time | person)")


def shares(fit, data):
    return fit.predict(data, by=[]).draws()


def changed(option, **columns):
    return DATA.assign(**{name: DATA[name].mask(DATA.alt == option, own) for name, own in columns.items()})


def test_an_option_that_is_not_on_offer_has_no_share():
    fit, rows = fitted("cost + income"), DATA[DATA.alt != "bus"].drop(columns="chosen")
    expected = probabilities_by_hand(fit, rows, {"Intercept": 1, "cost": rows.cost, "income": rows.income})
    table = fit.predict(rows).table().set_index(["row", "outcome"])["mean"]
    assert table[list(zip(rows.case, rows.alt))].to_numpy() == pytest.approx(expected.mean(axis=0))
    assert table.sum() == pytest.approx(rows.case.nunique()) and not table[:, "bus"].any()
    assert fit.predict(rows).mean() == pytest.approx(table.to_numpy())
    assert fit.predict(rows, by=[]).mean() == pytest.approx(table.groupby("outcome").mean().to_numpy())


@pytest.mark.parametrize("option", ["air", "rail"])
def test_effects_are_those_of_changed_rows(fit, option):
    def effect(asked, **options):
        return fit.effects(asked, **options).select(option=option).draws()

    now, nudged = shares(fit, DATA), shares(fit, changed(option, cost=DATA.cost + 1e-6))
    assert effect("cost") == pytest.approx((nudged - now) / 1e-6, abs=1e-5)
    nudged = shares(fit, changed(option, cost=DATA.cost * (1 + 1e-6)))
    assert effect("cost", scale="elasticity") == pytest.approx((nudged / now - 1) / 1e-6, abs=1e-4)
    assert effect({f"time.{option}": "+2"}) == pytest.approx(shares(fit, changed(option, time=DATA.time + 2)) - now)
    bed, hard = (shares(fit, changed(option, seat=level)) for level in ("bed", "hard"))
    assert effect({"seat": ("bed", "hard")}, scale="ratio") == pytest.approx(hard / bed)
    assert fit.predict(at={f"seat_{option}": "bed"}).draws() == pytest.approx(bed)
    assert fit.predict(at={f"cost.{option}": 3}).draws() == pytest.approx(shares(fit, changed(option, cost=3)))


@pytest.mark.parametrize("single", [False, True])
def test_a_vast_step_from_a_sure_choice_loses_no_digits(single, monkeypatch):
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", 0 if single else np.inf)
    fit, rows = fitted("0 + cost"), changed("air", cost=-100)
    expected = shares(fit, changed("air", cost=100)) - shares(fit, rows)
    assert fit.effects({"cost.air": "+200"}, rows).draws() == pytest.approx(expected, abs=1e-5)


def test_what_describes_a_task_changes_for_all_its_options(fit):
    expected = shares(fit, DATA.assign(income=60)) - shares(fit, DATA.assign(income=40))
    assert fit.effects({"income": (40, 60)}).draws() == pytest.approx(expected)
    assert set(fit.effects().table().query("term == 'income'")["option"]) == {"all"}
    grouped = fit.effects("cost", DATA.assign(rich=DATA.income > 50), by="rich", weights="n").select(rich=True)
    assert grouped.draws() == pytest.approx(fit.effects("cost", DATA[DATA.income > 50], weights="n").draws())


def test_an_elasticity_in_a_plain_softmax():
    data = survey_frame()
    fit = polytomy.fit("y ~ age + g", data, draws=1000)
    expected = (shares(fit, data.assign(age=data.age * (1 + 1e-6))) / shares(fit, data) - 1) / 1e-6
    assert fit.effects(scale="elasticity").draws() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(PolytomyError, match="elasticity needs a number"):
        fit.effects("g", scale="elasticity")


def test_a_new_option_needs_only_its_attributes(fit):
    rows = pd.concat([DATA, DATA.drop_duplicates("case").assign(alt="ship", cost=2.0)])
    generic = fitted("0 + cost + time")
    expected = probabilities_by_hand(generic, rows, rows)[:, rows.alt == "ship"].mean(axis=1)
    assert generic.predict(rows, by=[])["ship"].draws().ravel() == pytest.approx(expected)
    assert set(generic.effects("cost", rows).table()["option"]) == {*OPTIONS, "ship"}
    with pytest.raises(PolytomyError, match="never saw the option 'ship'"):
        fit.predict(rows)
    with pytest.raises(PolytomyError, match="'Air'"):
        generic.predict(DATA.replace({"alt": {"air": "Air"}}))


def test_wide_scenarios_are_the_long_ones():
    long, wide = (
        fitted("0 + cost + time"),
        polytomy.fit("mode ~ 0 + cost + time", widened(DATA), choices=WIDE, draws=1000),
    )
    offered = DATA[DATA.groupby("case").alt.transform("size") > 1]
    rows, expected = widened(offered).drop(columns="mode"), shares(long, offered[offered.alt != "bus"])
    for without in (rows.assign(**{"av.bus": 0}), rows.filter(regex="^(?!.*bus)")):
        assert shares(wide, without) == pytest.approx(expected, abs=1e-3)


@brief()
def test_known_people_have_their_own_coefficients_and_new_ones_are_drawn():
    fit = fitted("0 + cost + time + (0 + cost + time | person)")
    expected = probabilities_by_hand(fit, DATA, DATA)[:, DATA.alt == "car"].sum(axis=1) / 150
    assert fit.predict(by=[])["car"].draws().ravel() == pytest.approx(expected)

    task = pd.DataFrame({"case": 1, "alt": ["air", "bus"], "cost": [1, 0], "time": [2, 0], "person": 99})
    shares = fit.predict(task).draws()
    c = {
        term: fit.coefficients()[term].draws()[..., 0] for term in fit.coefficients().table()["term"] if "[" not in term
    }
    one, other = c["sd(person:cost)"], 2 * c["sd(person:time)"]
    spread = np.sqrt(one**2 + other**2 + 2 * one * other * c["cor(person:cost, person:time)"])
    scores = (np.log(shares[..., 0] / shares[..., 1]) - c["cost"] - 2 * c["time"]) / spread
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=4.5 / np.sqrt(scores.size))


def test_counts_are_repeated_tasks():
    repeated = pd.concat(DATA[DATA.n > copy].assign(case=DATA.case + 1000 * copy) for copy in range(3))
    counted, plain = fitted("cost + income", counts="n"), fitted("cost + income", repeated)
    assert counted.nobs == plain.nobs
    assert_same_posterior(counted.effects("cost"), plain.effects("cost"))


def test_a_survey_design_gives_the_sandwich():
    data = long_frame(1500, people=100)
    fit = fitted("0 + cost + time", data, survey=Survey("w", clusters="person"), draws=8000)
    x, table = data[["cost", "time"]], fit.coefficients().table()
    odds = np.exp(x @ table["mean"].to_numpy())
    p = odds / odds.groupby(data.case).transform("sum")
    centred = x - x.mul(p, axis=0).groupby(data.case).transform("sum")
    bread = np.linalg.inv(centred.T @ centred.mul(p * data.w, axis=0))
    scores = centred.mul(data.chosen * data.w, axis=0).groupby(data.person).sum()
    assert np.allclose(bread @ scores.sum(), 0, atol=0.15 * table["sd"].min())
    errors = np.sqrt(np.diag(bread @ (100 * scores.cov()) @ bread))
    assert table["sd"].to_numpy() == pytest.approx(errors, rel=0.05)
    assert fit.test()["p"].max() < 1e-3
    small = fitted("0 + cost + time", survey=Survey("w", clusters="person"))
    assert len(small.effects("cost", scale="elasticity")) == 16


def test_imputed_copies_are_pooled_whether_listed_or_stacked():
    rng = np.random.default_rng(0)
    copies = [DATA.assign(cost=DATA.cost.mask(DATA.case < 60, rng.uniform(1, 9, len(DATA)))) for _ in range(3)]
    listed = fitted("cost + income", copies)
    stacked = fitted("cost + income", pd.concat(own.assign(m=m) for m, own in enumerate(copies, 1)), imputations="m")
    assert listed.effects("cost").mean() == pytest.approx(stacked.effects("cost").mean())
    apart = np.concatenate([fitted("cost + income", own).coefficients().draws() for own in copies])
    assert listed.coefficients().mean() == pytest.approx(
        apart.mean(axis=(0, 1)), abs=0.2 * apart.std(axis=(0, 1)).max()
    )
    assert "which differ in 'cost'" in " ".join(listed.notes)


def test_loo_scores_tasks_and_compare_finds_the_attribute():
    full, short = fitted("0 + cost + time"), fitted("0 + time")
    likelihoods = probabilities_by_hand(full, DATA, DATA)[:, DATA.chosen == 1]
    assert full.loo().pointwise == pytest.approx(-np.log((1 / likelihoods).mean(axis=0)), abs=0.02)
    assert polytomy.compare({"full": full, "short": short})["model"][0] == "full"


def test_check_finds_a_missing_interaction_and_passes_the_true_model():
    data = long_frame(3000)
    assert not fitted("cost + time + seat + income", data).check().findings
    hidden = data.assign(cost=data.cost * np.where(data.income > 50, 3, 1))
    assert "cost * income" in " ".join(fitted("cost + time + seat + income", hidden).check().findings)


def test_simulated_choices_are_among_those_on_offer(fit):
    for prior in (False, True):
        chosen = fit.simulate(n=20, prior=prior).stack()
        assert set(zip(chosen.index.get_level_values(0), chosen)) <= set(zip(DATA.case, DATA.alt))


def test_other_columns_can_group_the_fitted_tasks():
    data = DATA.assign(rich=np.where(DATA.income > 50, "yes", "no"))
    fit = fitted("cost", data)
    assert fit.predict(by="rich").mean() == pytest.approx(fit.predict(data, by="rich").mean())
    assert fit.tabulate(by="rich")["count"].sum() == 150


@pytest.mark.parametrize("with_rows", [True, False])
@pytest.mark.filterwarnings("ignore:The file has no rows")
def test_a_saved_fit_answers_alike(fit, with_rows, tmp_path):
    fit.save(tmp_path / "fit.nc", data=with_rows)
    again = polytomy.load(tmp_path / "fit.nc")
    assert str(again) == str(fit)
    assert np.array_equal(again.effects("cost", None if with_rows else DATA).mean(), fit.effects("cost").mean())


@pytest.mark.usefixtures("rough_pictures")
def test_the_report_and_the_table(fit, tmp_path):
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Mixed logit" in page and "of the option" in page and "Not shown" not in page
    assert "cor(person:cost, person:time)" in str(polytomy.table(fit))
    assert set(fit.to_arviz().posterior.data_vars) == {"coefficient", "sd", "correlation"}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(at={"cost": 3}), "say whose is meant, as in 'cost.air'"),
        (lambda fit: fit.predict(by="seat"), "differs among a task's options"),
        (lambda fit: fit.predict(by="w", data=DATA.assign(w=DATA.cost)), "'w' differs from option to option"),
        (lambda fit: fit.predict(DATA.assign(income=DATA.cost)), "'income' differs from option to option"),
        (lambda fit: fit.crossover("income"), "crossover cannot be used with choices"),
        (lambda fit: fit.plot.regions("income", "cost"), "regions cannot be used with choices"),
    ],
)
def test_questions_that_have_no_meaning_are_refused(fit, ask, message):
    with pytest.raises(PolytomyError, match=message):
        ask(fit)


def test_the_shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("long.csv", index=False)
    widened(DATA).to_csv("wide.csv")
    expected = fitted("cost", draws=4000).effects("cost", at={"cost.air": 2}, scale="elasticity").mean()
    for command in (
        ["long.csv", "chosen ~ cost", "--task", "case", "--option", "alt"],
        ["wide.csv", "mode ~ cost", "--wide", "--available", "av"],
    ):
        assert main(["fit", *command, "--save", "fit.nc"]) == 0
        capsys.readouterr()
        assert (
            main(["effects", "fit.nc", "cost", "--at", "cost.air=2", "--scale", "elasticity", "--format", "csv"]) == 0
        )
        (tmp_path / "out.csv").write_text(capsys.readouterr().out)
        assert pd.read_csv("out.csv")["mean"].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_an_options_mean_range_and_quartiles_are_its_own(tmp_path):
    data = DATA.assign(cost=DATA.cost + 100 * (DATA.alt != "rail"))
    fit, own = fitted("cost", data), data.cost[data.alt == "rail"]
    assert fit.predict(at={"cost.rail": "mean"}).table()["cost.rail"][0] == pytest.approx(own.mean())
    assert fit.plot.curves("cost.rail").axes[0].lines[0].get_xdata().max() == pytest.approx(own.max())
    (sentence,) = sentences.tell(fit._fitted, 1e8).sentences
    option, high, low = re.search(r"“(\w+)” at ([\d.]+) rather than ([\d.]+)", sentence).groups()
    assert [float(low), float(high)] == pytest.approx(data.cost[data.alt == option].quantile([0.25, 0.75]), abs=0.2)


def test_quartiles_count_the_options_on_offer():
    data = long_frame(400, offered=0.3)
    data["cost"] = data.cost.round() + 20 * (data.groupby("case").cumcount() == 0)
    expected = np.quantile(data.cost, [0.25, 0.75], method="inverted_cdf")
    assert fitted("cost", data)._fitted.patterns.quartiles["cost"] == expected.tolist()


def test_the_report_says_why_it_leaves_out_a_fixed_attribute():
    data = DATA.assign(seats=DATA.alt.map(dict(zip(OPTIONS, [200, 50, 4, 400]))))
    notes = sentences.tell(fitted("0 + cost + seats", data)._fitted, 1e8).notes
    assert any("same value: 'seats'" in note for note in notes) and not any("length" in note for note in notes)


def test_vast_draws_are_read_in_place(fit, monkeypatch):
    expected = shares(fit, DATA), fit.effects("cost").draws()
    monkeypatch.setattr(choice_predictor, "VAST", 0)
    monkeypatch.setattr(predictor.StackedDesign, "coefficients", lambda *own: pytest.fail("the draws were copied"))
    assert shares(fit, DATA) == pytest.approx(expected[0])
    assert fit.effects("cost").draws() == pytest.approx(expected[1])


def test_new_people_can_be_weighted(fit):
    rows = DATA.assign(person=DATA.person + 100, w=2.0)
    assert fit.predict(rows, weights="w").mean() == pytest.approx(fit.predict(rows, by=[]).mean())
