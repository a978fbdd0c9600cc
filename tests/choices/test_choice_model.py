"""The likelihood and the prior of choice models."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, assert_same_posterior, grouped_frame, learned, slow
from offers import LONG, OPTIONS, long_frame, probabilities_by_hand

import polytomy
from polytomy import Prior
from polytomy.fit import Fit
from polytomy.fitting import run
from polytomy.fitting.result import Fitted, Record
from polytomy.model.model import Model
from polytomy.posterior.posterior import Posterior
from polytomy.rows.partitions import Partitions

DATA = long_frame()
MANY = long_frame(150, [f"o{number:02}" for number in range(60)], offered=0.1)


def terms_of(data):
    seats = {f"seat[{level}]": data.seat == level for level in ("hard", "soft")}
    plain = {name: data[name] for name in ("cost", "time", "income")}
    return {"Intercept": 1, "cost:income": data.cost * data.income, **seats, **plain}


@pytest.mark.parametrize(
    ("terms", "data"),
    [
        ("cost + each(time) + seat + income", DATA),
        ("0 + seat + cost + cost:income", DATA),
        ("0 + each(cost) + income", DATA),
        ("cost + time + (0 + cost + time | person)", DATA),
        ("cost + (1 + cost + income || person)", DATA),
        ("cost + (0 + time | person)", long_frame(9000, people=1, offered=1).eval("person = 1 * (case > 8900)")),
        ("cost + income", MANY),
        ("cost + (0 + cost | person)", MANY),
    ],
)
def test_the_likelihood_is_that_of_the_reported_coefficients(terms, data, monkeypatch):
    monkeypatch.setattr(Model, "precision", lambda self, squares: np.float64)
    model, sample = learned(f"chosen ~ {terms}", data, choices=LONG, counts="n")
    (target,) = run._targets(model, Partitions(sample), "cpu")
    rng, likelihood = np.random.default_rng(0), target.likelihood
    positions = rng.normal(0, 0.3, (40, target.size))
    draws = np.hstack([positions, np.tile(target.prior.typical_scales, (40, 1))]).reshape(2, 20, -1)
    fit = Fit(Fitted(Posterior(model, [draws]), Record(0, 0, True, 0, 0, 0, [], []), sample))
    if data.case.nunique() < 1000:
        by_hand = np.log(probabilities_by_hand(fit, data, terms_of(data))) @ (data.chosen * data.n)
        assert likelihood(positions)[0] == pytest.approx(by_hand)
    predicted = np.log(
        fit.predict()
        .draws()
        .reshape(40, -1, len(fit.categories))[:, np.arange(len(sample.table)), model.outcomes(sample.table)]
    )
    assert likelihood(positions)[0] == pytest.approx(predicted @ sample.weights)

    here, step = positions[:1], 1e-5 * rng.normal(size=(1, target.size))
    (above, rising), (below, falling) = likelihood(here + step), likelihood(here - step)
    assert (above - below) / 2 == pytest.approx(likelihood(here)[1] @ step[0], rel=1e-5)
    assert (falling - rising) / 2 == pytest.approx(likelihood.curvature(here).times(step), rel=1e-4, abs=1e-10)


def test_against_quadrature_on_a_skewed_posterior():
    data = long_frame(8)
    fit = polytomy.fit("chosen ~ 0 + cost", data, choices=LONG, prior=Prior(slopes=2, standardize=False))
    grid = np.linspace(-12, 12, 4001)
    odds = pd.DataFrame(np.exp(np.outer(data.cost, grid)))
    mass = (odds / odds.groupby(data.case).transform("sum"))[data.chosen == 1].prod() * np.exp(-(grid**2) / 8)
    for power in (1, 2):
        assert_mean(fit.coefficients().draws() ** power, np.average(grid**power, weights=mass))


@pytest.mark.parametrize("terms", ["x + h", "x + (1 | g)", slow("x + (1 + x | g)")])
def test_with_no_attributes_it_is_the_plain_softmax(terms):
    data = grouped_frame(120, 15, 1.0)
    choice, plain = (polytomy.fit(f"y ~ {terms}", data, choices=own) for own in (polytomy.Choices(), None))
    assert choice.coefficients().table()["term"].sort_values().tolist() == sorted(plain.coefficients().table()["term"])
    assert_same_posterior(choice.predict(data[:6]), plain.predict(data[:6]))


@pytest.mark.parametrize(
    "terms", ["cost * income + each(time) + seat", slow("0 + cost + seat + (0 + cost + time | person)")]
)
def test_no_prediction_depends_on_units_origins_names_or_order(terms):
    data = long_frame(30, people=5)  # so few that the prior counts
    names = dict(zip(OPTIONS, "dcba"))
    other = data.assign(cost=data.cost * 100 + 5000, time=data.time * -60, alt=data.alt.map(names))
    other = other.assign(seat=data.seat.replace("bed", "z")).sort_values(["case", "alt"])
    first, second = (polytomy.fit(f"chosen ~ {terms}", own, choices=LONG) for own in (data, other))
    asked = [fit.predict(own[own.case <= 4]).draws() for fit, own in ((first, data), (second, other))]
    assert_same_posterior(asked[0], asked[1].reshape(*asked[1].shape[:2], 4, 4)[..., ::-1].reshape(*asked[1].shape))


def test_the_rows_of_the_table_and_another_reference():
    fit = polytomy.fit("chosen ~ cost + each(time) + income", DATA, choices=LONG)
    table = fit.coefficients(reference="car").table().set_index(["outcome", "term"])
    assert set(table.index) == {
        ("an option", "cost"),
        *((option, "time") for option in OPTIONS),
        *((option, term) for option in ("air", "bus", "rail") for term in ("Intercept", "income")),
    }
    against_air = fit.coefficients().table().set_index(["outcome", "term"])["mean"]
    assert table["mean"]["air", "income"] == pytest.approx(-against_air["car", "income"])
    assert fit.nobs == 300 and fit.categories == OPTIONS


def test_a_prior_on_one_attribute_and_learned_slopes():
    fit = polytomy.fit("chosen ~ cost + income", DATA, choices=LONG, prior=Prior(terms={"cost": (1, 1e-3)}))
    assert fit.coefficients()["cost"].mean() == pytest.approx(1, abs=0.01)
    fit = polytomy.fit("chosen ~ cost + each(time) + income", DATA, choices=LONG, prior=Prior(slopes="learn"))
    assert fit.converged and 0.2 < fit.coefficients()["sd(slopes)"].mean() < 2


def test_separation_is_noted():
    cheapest = 1 * (DATA.cost == DATA.groupby("case").cost.transform("min"))
    fit = polytomy.fit("chosen ~ 0 + cost", DATA.assign(chosen=cheapest)[DATA.case < 40], choices=LONG)
    assert fit.converged and any("Separation" in note and "'cost'" in note for note in fit.notes)
