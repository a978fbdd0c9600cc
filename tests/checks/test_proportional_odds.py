import numpy as np
import pandas as pd
import pytest
from helpers import SCALE, ordered_frame, slow
from scipy.stats import binom, kstest

import polytomy
from polytomy import Node, Survey
from polytomy.checks.score_tests import score_tests

SETTINGS = {
    "plain": ("y ~ x + age + g + sex", {}),
    "survey": ("y ~ x + age + g + sex", {"survey": Survey("w", clusters="c")}),
    "groups": ("y ~ x + age + g + sex + (1 | c)", {}),
}


def check(formula, data, **options):
    return polytomy.fit(formula, data, **{"ordered": SCALE, "draws": 1000} | options).check()


@pytest.mark.parametrize("setting", ["plain", "survey", slow("groups")])
def test_the_term_that_breaks_it_is_named_and_each_mends_it(setting):
    (formula, options), data = SETTINGS[setting], ordered_frame(2000, by_cut=(0.6, 0, -0.6))
    assert "Try each(sex)." in check(formula, data, **options).findings[0]
    mended = check(f"{formula} + each(sex)", data, **options)
    assert mended.proportional_odds[["term", "df"]].to_numpy().tolist() == [["x", 2], ["age", 2], ["g", 4]]
    assert not any("each(" in finding for finding in mended.findings)


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.slow
def test_true_models_are_rejected_no_more_often_than_stated(thin):
    """With a thin category the tests may be cautious, but never rash."""
    found = []
    for seed in range(50):
        data = ordered_frame(500, seed)
        if thin:  # a random few of one category: about a third cut close to another
            chosen = (data.y == "Good") & (np.random.default_rng(seed).random(500) < 0.03)
            data["y"] = data.y.mask(chosen, "Rare")
        order = ["Poor", "Fair", "Rare", "Good", "Great"] if thin else SCALE
        fitted = polytomy.fit("y ~ x + age + g + sex", data, ordered=order, keep_empty=True, draws=1000)._fitted
        found += [test.p_value for test in score_tests(fitted.posterior, fitted.sample)[0] if test.node is not None]
    assert len(found) == 200
    assert binom.sf((np.array(found) < 0.05).sum() - 1, len(found), 0.05) > 1e-3
    assert thin or kstest(found, "uniform").pvalue > 1e-3


def test_the_advice_is_a_term_that_can_be_pasted():
    data = ordered_frame(3000, by_cut=(0.8, 0, -0.8)).rename(columns={"sex": "the sex"})
    data["y"] = data.y.mask(data.index % 8 == 0, "Unsure")
    options = {"ordered": False, "tree": ["Unsure", Node(SCALE, ordered=True, without="x")]}
    formula = "y ~ x + C(`the sex`, base='M') + cr(age, df=2)"
    found = check(formula, data, **options)
    assert "on the scale Poor to Great" in found.findings[0]
    term = found.findings[0].rpartition("Try ")[2].removesuffix(".")
    assert check(f"{formula} + {term}", data, **options).proportional_odds["term"].tolist() == ["cr(age, df=2)"]
    assert "Tests of proportional odds" in str(found)


def test_curves_and_interactions_are_found_on_a_scale_too():
    data = ordered_frame(2000)
    latent = 0.5 * data.x**2 + 1.2 * (data.sex == "M") * (data.g == "u") + np.random.default_rng(0).logistic(size=2000)
    findings = " ".join(check("y ~ x + g + sex", data.assign(y=pd.qcut(latent, 4, SCALE))).findings)
    assert "cr(x, df=4)" in findings and "g * sex" in findings


def test_compare_sets_a_scale_beside_a_softmax():
    data = ordered_frame(2000, by_cut=(0.8, 0, -0.8))
    fits = {
        "partial": polytomy.fit("y ~ x + age + each(sex)", data, ordered=SCALE, draws=1000),
        "proportional": polytomy.fit("y ~ x + age + sex", data, ordered=SCALE, draws=1000),
        "softmax": polytomy.fit("y ~ x + age + sex", data, draws=1000),
    }
    table = polytomy.compare(fits).set_index("model")
    assert table.loc["proportional", "difference"] < -4 * table.loc["proportional", "se"]
    inside = np.log(fits["partial"].predict().mean().reshape(-1, 4)[np.arange(2000), data.y.map(SCALE.index)]).sum()
    assert inside - table.loc["partial", "elpd"] == pytest.approx(8, abs=1)  # its number of parameters
