"""Simulated data and comparisons that the tests share."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from polytomy.data.loading import load
from polytomy.data.recoding import Recoding
from polytomy.data.request import PREDICTOR, Request
from polytomy.data.table import Labels
from polytomy.engine import diagnostics
from polytomy.engine.diagnostics import standard_error
from polytomy.engine.samplers import sampling
from polytomy.model.specification import Specification
from polytomy.rows.preparation import prepare

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the outside data is absent")


@contextmanager
def brief():
    """A tenth of the draws, judged as leniently as so few must be. It also serves as a decorator."""
    sample = sampling.sample
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "chain_shape", lambda draws, most, copies: (4, max(draws // (80 * copies), 40) * 2))
        patch.setattr(sampling, "sample", lambda samplers, length, ess, *rest: sample(samplers, length, 40, *rest))
        for module in (diagnostics, sampling):
            patch.setattr(module, "RHAT_LIMIT", 1.15)
        yield


def slow(*values):
    """A case like others of its test, which CI has no time for."""
    return pytest.param(*values, marks=pytest.mark.slow)


def typed(data, *predictors, roles=None, **recoding):
    """The columns as a model gets them, in a data frame."""
    request = Request(dict.fromkeys(predictors, PREDICTOR) | (roles or {}), recoding=Recoding.of(**recoding))
    table = load(data, request)
    frame = pd.DataFrame(
        {
            name: pd.Categorical.from_codes(own.codes, list(own.levels)) if isinstance(own, Labels) else own
            for name, own in table.columns.items()
        }
    )
    frame.attrs.update(notes=list(map(str, table.notes)), lines=list(table.origin.lines))
    return frame


def learned(formula, data, **options):
    """The model before any sampling, and its rows."""
    prepared = prepare(Specification.of(formula, **options), data)
    return prepared.learn()[0], prepared.samples.here


def choose(rng, log_odds, labels="abcdefghijklmnop"):
    return np.array(list(labels))[(log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)]


def survey_frame(rows=400, categories=3, seed=0):
    """An outcome `y`, numbers `x` and `age`, a three-level `g` and a two-level `sex`."""
    rng = np.random.default_rng(seed)
    x, age = rng.standard_normal(rows), rng.integers(18, 90, rows)
    g, sex = rng.integers(3, size=rows), rng.integers(2, size=rows)
    features = np.column_stack([np.ones(rows), x, (age - 50) / 20, g == 1, g == 2, sex])
    y = choose(rng, features @ rng.normal(0, 0.5, (6, categories)))
    return pd.DataFrame({"y": y, "x": x, "age": age, "g": np.array(list("uvw"))[g], "sex": np.array(list("FM"))[sex]})


SCALE = ["Poor", "Fair", "Good", "Great"]


def ordered_frame(rows=600, seed=0, by_cut=(0, 0, 0)):
    """`survey_frame` with an outcome on SCALE, as text. `by_cut` is added to the slope of sex at each cut."""
    data, rng = survey_frame(rows, seed=seed), np.random.default_rng([seed, 1])
    latent = 0.8 * data.x - 0.02 * (data.age - 50) + 0.5 * (data.g == "w") + rng.logistic(size=rows)
    cuts = np.array([-1.2, 0, 1.3]) - np.outer(data.sex == "M", by_cut)
    extras = {"w": rng.lognormal(0, 0.5, rows), "c": np.arange(rows) % 40}
    return data.assign(y=np.array(SCALE)[(latent.to_numpy()[:, None] > cuts).sum(axis=1)], **extras)


def grouped_frame(rows, levels, sd, seed=0):
    rng = np.random.default_rng(seed)
    x, g, h = rng.standard_normal(rows), rng.integers(levels, size=rows), rng.integers(4, size=rows)
    log_odds = x[:, None] * [0, 0.5, -0.5] + rng.normal(0, sd / np.sqrt(2), (levels, 3))[g]
    return pd.DataFrame({"y": choose(rng, log_odds), "x": x, "g": [f"g{i}" for i in g], "h": [f"h{i}" for i in h]})


def mcse(draws):
    """Of the mean of draws (chain, draw, quantity)."""
    return standard_error(np.ascontiguousarray(np.moveaxis(draws, 2, 0), dtype=float))


def assert_mean(draws, expected, errors=4.5, slack=0.0):
    assert np.all(abs(draws.mean(axis=(0, 1)) - expected) <= errors * mcse(draws) + slack)


def assert_same_posterior(first, second, errors=4.5):
    """Two sets of estimates agree in their means and variances, within Monte Carlo error."""
    a, b = (own if isinstance(own, np.ndarray) else own.draws() for own in (first, second))
    centre = (a.mean(axis=(0, 1)) + b.mean(axis=(0, 1))) / 2
    for power in (1, 2):
        one, other = (a - centre) ** power, (b - centre) ** power
        gap = abs(one.mean(axis=(0, 1)) - other.mean(axis=(0, 1)))
        assert np.all(gap <= errors * np.hypot(mcse(one), mcse(other)))


def named_draws(fit, **asked):
    """Coefficient draws (chain, draw) by outcome and term."""
    estimates = fit.coefficients(**asked)
    table = estimates.table()
    return dict(zip(zip(table["outcome"], table["term"]), np.moveaxis(estimates.draws(), 2, 0)))


def softmax_by_hand(fit, values, chains=slice(None)):
    """Probabilities (chain, draw, category) of a flat model, from a value for each term."""
    draws = {key: own[chains] for key, own in named_draws(fit).items()}
    zero = np.zeros_like(next(iter(draws.values())))
    log_odds = [sum(draws.get((k, term), zero) * value for term, value in values.items()) for k in fit.categories]
    return softmax(np.stack(log_odds, axis=-1), axis=-1)
