"""Averages over many rows, from all of them once and a sample for every draw, against the same from every pair."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import SCALE, brief, choose, grouped_frame, ordered_frame, slow, survey_frame

import polytomy
from polytomy import Node, Survey
from polytomy.answers import averaging
from polytomy.posterior import predictor, subsampled
from polytomy.posterior.predictor import Predictor

ROWS = 20_000
DATA = survey_frame(ROWS).assign(w=np.random.default_rng(0).lognormal(0, 1, ROWS))
DATA["rare"] = 1.0 * DATA.index.isin(DATA.index[DATA.y != "b"][:12])
DATA["g"] = DATA.g.where(DATA.index % 700 > 0, "few")
STEEP = DATA.assign(y=choose(np.random.default_rng(1), DATA.x.to_numpy()[:, None] * [0, 20, 40] - [0, -10, 0]))
FAR = STEEP.assign(x=DATA.x + (DATA.sex == "M"))
FIRM = DATA.assign(y=choose(np.random.default_rng(1), DATA.x.to_numpy()[:, None] * [0, 0.9, 1.8]))
AGES, SEXES = {"age": [30, 70]}, {"sex": ["F", "M"]}


@cache
@brief()
def fitted(name):
    formula, data, options = {
        "flat": ("y ~ x * g + poly(age, 2) + sex + rare", DATA, {}),
        "linear": ("y ~ x + age", DATA, {}),
        "tree": ("y ~ x + age + sex", DATA, {"tree": ["a", Node(["b", "c"], without="age")]}),
        "scale": ("y ~ x + age + each(sex)", ordered_frame(ROWS), {"ordered": SCALE}),
        "survey": ("y ~ x + age", DATA, {"survey": Survey("w")}),
        "steep": ("y ~ x + age", STEEP, {}),
        "steep levels": ("y ~ x + g", STEEP, {}),
        "steep and far": ("y ~ x + sex", FAR, {}),
        "firm": ("y ~ x + age", FIRM, {}),
        "groups": ("y ~ x + (1 | g)", grouped_frame(ROWS, 8, 0.5), {}),
    }[name]
    whole = polytomy.fit(formula, data, **options)._fitted
    return polytomy.Fit(replace(whole, posterior=whole.posterior.thinned(200)))  # each draw is judged by itself


QUESTIONS = {
    "slopes and contrasts": ("flat", lambda fit: fit.effects(["x", "age", "sex"])),
    "a rare indicator": ("flat", lambda fit: fit.effects("rare")),
    "its risk ratio": ("flat", lambda fit: fit.effects("rare", scale="ratio")),
    "a small group": ("flat", lambda fit: fit.predict(by="g")),
    "a grid": ("flat", lambda fit: fit.predict(at={"age": [25, 80]}, by="sex")),
    "uneven weights": ("flat", lambda fit: fit.predict(DATA, weights="w")),
    "two close scenarios": (
        "flat",
        lambda fit: fit.predict(DATA.assign(x=DATA.x + 0.2), by=[]) - fit.predict(DATA, by=[]),
    ),
    "a tiny step": ("linear", lambda fit: fit.effects({"x": "+0.00001"})),
    "a close pair": ("linear", lambda fit: fit.effects({"x": (0, 0.00001)})),
    "a long grid": ("linear", lambda fit: fit.predict(at={"age": np.linspace(-50, 150, 25)})),
    "a close grid": ("linear", lambda fit: fit.predict(at={"age": [50, 50.0002]}).contrast("age")),
    "a steep slope": ("steep", lambda fit: fit.effects()),
    "a steep step": ("steep", lambda fit: fit.effects({"x": "+0.01"})),
    "a tiny step beside a steep slope": ("steep", lambda fit: fit.effects({"age": "+0.0001"})),
    "a close pair beside a steep slope": ("steep", lambda fit: fit.effects({"age": (50, 50.0001)})),
    "a steep grid": ("steep", lambda fit: fit.predict(at={"x": [0.5, 0.501]}).contrast("x")),
    "steep scenarios": (
        "steep",
        lambda fit: fit.predict(STEEP.assign(x=STEEP.x + 0.002), by=[]) - fit.predict(STEEP, by=[]),
    ),
    "steep scenarios on a grid": (
        "steep",
        lambda fit: fit.predict(STEEP.assign(x=STEEP.x + 0.002), at=AGES, by=[]) - fit.predict(STEEP, at=AGES, by=[]),
    ),
    "levels beside a steep slope": ("steep levels", lambda fit: fit.effects("g")),
    "levels that move a steep boundary": ("steep and far", lambda fit: fit.effects("sex")),
    "steep scenarios at those levels": (
        "steep and far",
        lambda fit: fit.predict(FAR.assign(x=FAR.x + 0.002), at=SEXES, by=[]) - fit.predict(FAR, at=SEXES, by=[]),
    ),
    "a firm slope": ("firm", lambda fit: fit.effects()),
    "a firm step": ("firm", lambda fit: fit.effects({"x": "+0.01"})),
    "a tree": ("tree", lambda fit: fit.effects()),
    "a scale": ("scale", lambda fit: fit.effects()),
    "a crossover": ("scale", lambda fit: fit.crossover("age", ("Poor", "Great"))),
    "a survey": ("survey", lambda fit: fit.effects()),
    "groups": ("groups", lambda fit: fit.effects("x")),
}


ALIKE = ("steep scenarios", "a steep step", "a tiny step", "a close pair", "a long grid", "a firm step")


@pytest.mark.parametrize("name", [slow(name) if name in ALIKE else name for name in QUESTIONS])
def test_the_added_error_is_under_monte_carlo_error(name, monkeypatch):
    model, ask = QUESTIONS[name]
    fit, met, log_odds = fitted(model), [], Predictor._log_odds

    def counted(self, rows):
        met.append(len(rows) * self.count)
        return log_odds(self, rows)

    monkeypatch.setattr(Predictor, "_log_odds", counted)
    monkeypatch.setattr(averaging, "WORTH_SAMPLING", np.inf)
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", np.inf if model in ("linear", "firm") or "steep" in model else 0)
    exact, work = ask(fit).draws(), sum(met)
    met.clear()
    monkeypatch.setattr(averaging, "WORTH_SAMPLING", 0)
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", 0)
    monkeypatch.setattr(subsampled, "_LEAST_BATCH", 12)  # as many batches as a whole fit has
    quick = ask(fit).draws()
    if "ratio" in name:
        exact, quick = np.log(exact), np.log(quick)
    errors = (quick - exact) / exact.std(axis=(0, 1))
    assert abs(errors.mean(axis=(0, 1))).max() < 1 / np.sqrt(4000)
    # Noise adds half its variance to an sd, whose own Monte Carlo error is one over the root of twice the draws.
    assert errors.var(axis=(0, 1)).max() / 2 < 1 / np.sqrt(2 * 4000)
    if name == "a steep grid":  # so far from linear that a sample saves nothing
        assert sum(met) <= work
    else:  # each side of a pair has its own pass, and a survey's resamples meet every row
        most = 0.7 if "steep" in model or model == "survey" else 0.1
        assert sum(met) < most * work * (2 if "pair" in name else 1)


def test_tiny_shares_stay_positive_and_all_add_up(monkeypatch):
    monkeypatch.setattr(averaging, "WORTH_SAMPLING", 0)
    draws = fitted("flat").predict(at={"rare": 1}).draws()
    assert 0 < draws.min() < 1e-3
    assert draws.sum(axis=2) == pytest.approx(1, abs=1e-5)


def test_no_share_rounds_past_one(monkeypatch):
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", 0)
    assert fitted("steep").predict(at={"x": [-3, -1, 1, 3]}, by=["g", "sex"]).draws().max() <= 1
