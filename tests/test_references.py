"""Published and independently computed results."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, needs_shared
from scipy import stats

import polytomy

pytestmark = needs_shared
REFERENCES = json.loads((SHARED / "references.json").read_text()) if SHARED.is_dir() else {}
MORE = json.loads((SHARED / "more_references.json").read_text()) if SHARED.is_dir() else {}
ORDERED = {name: entry for name, entry in MORE.items() if "ordered" in entry.get("options", ())}
BY_DESIGN = [name for name, entry in MORE.items() if "survey" in entry]
TOLERANCES = {"posterior": (0.2, 0.12), "maximum likelihood": (0.6, 0.25), "design-based": (0.6, 0.3)}
EXCEPTIONS = {"alligator": (0.6, 0.45), "cces_groups": (0.15, 0.12)}
CHOICES = ["travelmode", "fishing", "swissmetro"]
EXCEPTIONS |= dict.fromkeys(CHOICES, (0.45, 0.15))


def fit_reference(name):
    entry = (REFERENCES | MORE)[name]
    data = polytomy.read(SHARED / entry["data"], labels=entry.get("labels"))
    for column, first in entry.get("baselines", {}).items():
        data[column] = data[column].cat.reorder_categories([first, *data[column].cat.categories.drop(first)])
    survey = polytomy.Survey(**entry["survey"]) if "survey" in entry else None
    prior = polytomy.Prior(**entry["prior"])
    choices = polytomy.Choices(**entry["choices"]) if "choices" in entry else None
    return polytomy.fit(entry["formula"], data, prior=prior, survey=survey, choices=choices, **entry.get("options", {}))


def assert_matches(name, estimates, rows, keys):
    shift, spread = (0.35, 0.15) if name in ORDERED else EXCEPTIONS.get(name) or TOLERANCES[REFERENCES[name]["kind"]]
    both = pd.DataFrame(rows, columns=[*keys, "expected", "expected_sd"]).merge(estimates.table(), how="left")
    assert both["mean"].notna().all()
    np.testing.assert_array_less(abs(both["mean"] - both["expected"]) / both["expected_sd"], shift)
    np.testing.assert_array_less(abs(both["sd"] / both["expected_sd"] - 1), spread)


@pytest.mark.parametrize("name", REFERENCES)
def test_coefficients(name):
    fit, entry = fit_reference(name), REFERENCES[name]
    assert fit.converged
    assert fit.nobs == entry.get("nobs", fit.nobs)
    assert_matches(name, fit.coefficients(), entry["coefficients"], ["outcome", "versus", "term"])


@pytest.mark.parametrize("name", ORDERED)
def test_ordered_models_match_r(name):
    fit, entry = fit_reference(name), ORDERED[name]
    assert fit.converged
    assert_matches(name, fit.coefficients(), entry["coefficients"], ["outcome", "term"])
    if "scales" in entry:
        assert_matches(name, fit.coefficients(), entry["scales"], ["term"])
    if "effects" in entry:
        rows = []
        for outcome, term, *figures in entry["effects"]:
            column, _, level = term.removesuffix("]").partition("[")
            rows.append([outcome, column, f"{level} - {entry['baselines'][column]}" if level else "slope", *figures])
        assert_matches(name, fit.effects(), rows, ["outcome", "term", "contrast"])
    if "proportional_odds_p" in entry:
        found = fit.check().proportional_odds.set_index("term")["p"]
        # R's are likelihood-ratio tests, which agree with score tests to first order.
        assert np.log(found).to_dict() == pytest.approx(
            np.log(pd.Series(entry["proportional_odds_p"])).to_dict(), rel=0.2
        )


def beside(fit, entry):
    rows = [[row[0], *row[-3:]] for row in entry["coefficients"]]
    expected = pd.DataFrame(rows, columns=["outcome", "term", "expected", "error"])
    both = expected.merge(fit.coefficients().table(interval="eti"), how="left")
    assert fit.converged
    assert fit.nobs == entry.get("nobs", fit.nobs)
    np.testing.assert_array_less(abs(both["mean"] - both["expected"]) / both["error"], 0.6)
    return both


@pytest.mark.parametrize("name", BY_DESIGN)
def test_design_based_intervals_match_r(name):
    fit, entry = fit_reference(name), MORE[name]
    both, freedom = beside(fit, entry), entry["degrees_of_freedom"]
    ratios = ((both["upper"] - both["lower"]) / (2 * stats.t.ppf(0.975, freedom) * both["error"])).to_numpy()
    assert f"{freedom} degrees of freedom" in " ".join(str(fit).split())
    assert ratios.mean() == pytest.approx(1, abs=0.05 if name == "nhanes2_80" else 0.08)
    assert ratios == pytest.approx(1, abs=0.12 if name == "nhanes2_80" else 0.25)
    if expected := entry.get("test"):
        (found,) = fit.test(expected["term"]).itertuples()
        assert (found.df, found.statistic) == (expected["df"], pytest.approx(expected["statistic"], rel=0.15))
        assert np.log(found.p) == pytest.approx(np.log(expected["p"]), rel=0.2)


def test_imputed_copies_match_mice():
    both = beside(fit_reference("pbc_imputed"), MORE["pbc_imputed"])
    assert (both["sd"] / both["error"]).to_numpy() == pytest.approx(1, abs=0.1)


def test_average_slopes_match_stata():
    assert_matches("anes96", fit_reference("anes96").effects(), REFERENCES["anes96"]["effects"], ["outcome", "term"])


def test_tree_predictions_match_nestedlogit():
    expected = pd.DataFrame(REFERENCES["womenlf_tree"]["predictions"]).rename(columns={"category": "outcome"})
    at = {"hincome": [0, 15, 30, 45], "children": ["absent", "present"]}
    both = expected.merge(fit_reference("womenlf_tree").predict(at=at).table(), how="left")
    np.testing.assert_array_less(abs(both["mean"] - both["p"]) / both["se"], 0.6)


def test_weighted_predictions_match_r():
    predicted = fit_reference("gss_marital").predict(at={"sex": ["Male", "Female"]})
    assert_matches("gss_marital", predicted, REFERENCES["gss_marital"]["predictions_at_sex"], ["sex", "outcome"])


def test_group_scales_and_poststratified_shares_match_nuts():
    fit, entry = fit_reference("cces_groups"), REFERENCES["cces_groups"]
    assert_matches("cces_groups", fit.coefficients(), entry["scales"], ["term"])
    national = fit.predict(SHARED / "survey/acs_poststrat.csv", by=[], weights="n")
    assert_matches("cces_groups", national, entry["national"], ["outcome"])


def test_crossover_ages():
    at = {"sexnow1": ["Male", "Female"]}
    crossover = fit_reference("downey_age_gender").crossover("age", ("Biden", "Trump"), at=at)
    men, women = crossover.table().itertuples()
    assert men.median == pytest.approx(58, abs=2)
    assert 1 - women.p_cross == pytest.approx(0.9, abs=0.04)
    assert any("Female" in note and "outside" in note and "above" in note for note in crossover.notes)


@pytest.mark.parametrize(
    ("name", "tree"),
    [
        ("SoftmaxRegData1", ["1", "2", "3", "4"]),
        ("SoftmaxRegData2", ["1", "2", "3", "4"]),
        ("CondLogistRegData1", ["1", ["2", ["3", "4"]]]),
        ("CondLogistRegData2", [["1", "2"], ["3", "4"]]),
    ],
)
def test_search_finds_kruschkes_structures(name, tree):
    assert polytomy.search_trees("Y ~ X1 + X2", SHARED / f"kruschke/{name}.csv")["tree"][0] == tree


@pytest.mark.parametrize("name", CHOICES)
def test_conditional_logits_with_their_scenarios(name):
    fit, entry = fit_reference(name), MORE[name]
    data, attribute = pd.read_csv(SHARED / entry["data"]), entry["attribute"]
    dearer, removed = entry["dearer"]["option"], entry["removed"]["option"]
    if "task" in entry["choices"]:
        changed = data.assign(**{attribute: data[attribute].mask(data["alt"] == dearer, 1.2 * data[attribute])})
        fewer = data[data["alt"] != removed]
    else:
        changed = data.assign(**{f"{attribute}.{dearer}": 1.2 * data[f"{attribute}.{dearer}"]})
        fewer = data.drop(columns=data.filter(like=f".{removed}"))
    assert_matches(name, fit.coefficients(), entry["coefficients"], ["outcome", "term"])
    assert_matches(name, fit.predict(by=[]), entry["shares"], ["outcome"])
    assert_matches(name, fit.predict(changed, by=[]), entry["dearer"]["shares"], ["outcome"])
    left = [row for row in entry["removed"]["shares"] if row[0] != removed]
    assert_matches(name, fit.predict(fewer, by=[]), left, ["outcome"])
    assert_matches(name, fit.effects(attribute, scale="elasticity"), entry["elasticities"], ["option", "outcome"])
    for term, *figures in entry.get("willingness_to_pay", ()):
        ratio = fit.coefficients()[term] / fit.coefficients()[attribute]
        assert_matches(name, ratio, [["an option", *figures]], ["outcome"])


def test_a_mixed_logit_with_correlated_coefficients():
    fit, entry = fit_reference("electricity_correlated"), MORE["electricity_correlated"]
    means = fit.coefficients().table().set_index("term")["mean"]
    assert fit.converged
    assert all(abs(means[term] - value) < 1.2 * error for _, term, value, error in entry["coefficients"])
    assert all(abs(means[term] - value) < 2 * error for term, value, error in entry["scales"])
