"""Averages over a survey's rows, and its observed shares, are estimates for its population."""

import numpy as np
import pytest
from designs import DATA, DESIGN, influence, total_covariance, widths
from helpers import survey_frame
from scipy import stats
from scipy.special import logit, softmax

import polytomy
from polytomy import PolytomyError, Survey
from polytomy.answers.bounded import audience_for, bounded
from polytomy.answers.predictions import averaged

RNG = np.random.default_rng(2)
# Clusters differ in a strong predictor, so which of them were drawn matters to every average.
STEEP = DATA.assign(x=DATA.x + RNG.normal(0, 0.7, 60)[DATA.s * 3 + DATA.c], u=1.0 * (DATA.sex == "M"))
STEEP["y"] = np.array(list("abc"))[
    (np.outer(STEEP.x + STEEP.u, [0, 1.5, -1]) + RNG.gumbel(size=(3000, 3))).argmax(axis=1)
]


def probabilities(coefficients, x, u):
    table = np.vstack([np.zeros(3), coefficients.reshape(2, 3)])
    return softmax(np.column_stack(np.broadcast_arrays(1, x, u)) @ table.T, axis=1)


@pytest.mark.parametrize(
    ("ask", "value"),
    [
        (lambda fit: fit.predict(at={"u": 1}), lambda b: probabilities(b, STEEP.x, 1)),
        (lambda fit: fit.effects("u"), lambda b: probabilities(b, STEEP.x, 1) - probabilities(b, STEEP.x, 0)),
        (
            lambda fit: fit.effects("x"),
            lambda b: (probabilities(b, STEEP.x + 1e-6, STEEP.u) - probabilities(b, STEEP.x, STEEP.u)) / 1e-6,
        ),
    ],
    ids=["shares", "contrast", "slope"],
)
def test_an_average_has_its_linearised_variance(ask, value):
    fit = polytomy.fit("y ~ x + u", STEEP, survey=DESIGN, draws=8000)
    mean, shares = fit.coefficients().mean(), STEEP.w.to_numpy() / STEEP.w.sum()
    slopes = np.array([shares @ (value(mean + step) - value(mean - step)) / 2e-3 for step in 1e-3 * np.eye(6)])
    by_coefficients, by_rows = influence(fit, STEEP, ["x", "u"])[0] @ slopes, value(mean) - shares @ value(mean)
    expected = total_covariance(by_coefficients + shares[:, None] * by_rows, STEEP).diagonal()
    assert (expected / total_covariance(by_coefficients, STEEP).diagonal()).max() > 1.15
    assert ask(fit).table()["sd"].to_numpy() == pytest.approx(np.sqrt(expected * 40 / 38), rel=0.03)


@pytest.mark.parametrize(
    "survey", [DESIGN, Survey("w"), Survey("w", "band")], ids=["clusters", "weights", "strata of the predictor"]
)
def test_predicted_overall_shares_have_the_observed_shares_intervals(survey):
    data = STEEP.assign(band=STEEP.x.rank() // 301)
    fit = polytomy.fit("y ~ x + u", data, survey=survey, draws=8000)
    observed, predicted = fit.tabulate(), fit.predict(by=[])
    assert widths(predicted) == pytest.approx((observed["upper"] - observed["lower"]).to_numpy(), rel=0.12)
    assert predicted.draws().sum(axis=2) == pytest.approx(1)


def test_rows_that_are_given_are_the_population_itself():
    fit = polytomy.fit("y ~ x + u", STEEP, survey=DESIGN)
    given, fitted = fit.predict(STEEP, weights="w"), fit.predict(by=[])
    assert given.mean() == pytest.approx(fitted.mean())
    assert widths(given)[1] < 0.6 * widths(fitted)[1]
    assert "for the population" in fitted.notes[-1]


def test_effects_are_differences_of_predictions_and_pictures_agree():
    fit = polytomy.fit("y ~ x + u", STEEP, survey=DESIGN)
    predicted = fit.predict(at={"u": [0, 1]})
    assert fit.effects("u").draws() == pytest.approx(predicted.draws()[..., 3:] - predicted.draws()[..., :3], abs=1e-6)
    quick = bounded(averaged, fit._fitted.posterior, audience_for(fit._fitted, {"u": [0, 1]}, []), work=1)
    assert quick.table()["sd"].to_numpy() == pytest.approx(predicted.table()["sd"].to_numpy(), rel=0.15)


def test_tabulated_shares_have_taylor_intervals():
    data = DATA.assign(y=DATA.y.mask(DATA.age < 20))
    table = polytomy.tabulate(data, "y", by="g", survey=Survey("w", "s", "c", 'sex == "F"'), level=0.9)
    assert list(table.columns) == ["g", "outcome", "count", "share", "lower", "upper", "n"]
    assert table["n"].sum() == (data.sex == "F").sum()
    assert table[table["outcome"] == "(missing)"][["share", "lower", "upper"]].isna().all(axis=None)
    for row in table[table["outcome"] != "(missing)"].itertuples():
        weights = data.w * ((data.g == row.g) & (data.sex == "F") & data.y.notna())
        share = weights[data.y == row.outcome].sum() / weights.sum()
        error = total_covariance((weights * ((data.y == row.outcome) - share) / weights.sum()).to_numpy(), data) ** 0.5
        reach = stats.t.ppf(0.95, 40) * error.item() / (share * (1 - share))
        assert logit([row.lower, row.share, row.upper]) == pytest.approx(logit(share) + np.array([-reach, 0, reach]))


def test_an_empty_cell_has_an_upper_bound_and_one_cluster_has_none():
    data = DATA.assign(w=1.0, h=np.where((DATA.s == 0) & (DATA.c == 0), "lone", DATA.g))
    data = data[(data.h != "w") | (data.y != "b")]
    table = polytomy.tabulate(data, "y", by="h", survey=DESIGN).set_index(["h", "outcome"])
    assert table.loc["w", "b"][["lower", "upper"]].tolist() == pytest.approx(
        [0, 1 - 0.025 ** (1 / (data.h == "w").sum())]
    )
    assert table.loc["lone"]["lower"].isna().all()
    assert "one cluster" in table.attrs["notes"][-1]
    with pytest.raises(PolytomyError, match="cannot be combined"):
        polytomy.tabulate(data, "y", weights="w", survey=DESIGN)


def test_the_sampling_error_does_not_swamp_a_tiny_share():
    data = survey_frame(600).assign(w=np.random.default_rng(0).lognormal(size=600))
    data.loc[data.index[data.y != "c"][:10], "g"] = "few"
    fit = polytomy.fit("y ~ x + g", data, survey=Survey("w"))
    sampled, fixed = (
        np.log(fit.predict(**rows, at={"g": ["few", "u"]})["c"].draws())
        for rows in ({}, {"data": data, "weights": "w"})
    )
    assert abs(sampled - fixed).max() < 1
    assert fixed.min() < -9
