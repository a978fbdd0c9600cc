"""The route for tall data: its bound, its estimate, and its posterior against that from every row."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SCALE,
    assert_mean,
    assert_same_posterior,
    choose,
    grouped_frame,
    learned,
    ordered_frame,
    slow,
    survey_frame,
)
from scipy.special import logsumexp, polygamma, softmax

import polytomy
from polytomy import Prior
from polytomy.engine.blocks import make_blocks
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.diagnostics import Diagnostics
from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.mode import find_mode
from polytomy.engine.parameters import Parameters
from polytomy.engine.samplers import base, sampling
from polytomy.engine.stores import LocalStore
from polytomy.engine.tall import expansion, route
from polytomy.engine.tall.bound import Bound, remainders
from polytomy.engine.tall.expansion import Expansion
from polytomy.fitting import run
from polytomy.rows.partitions import Partitions


def blocks_of(matrix, counts, dtype=np.float64):
    return make_blocks(DesignRows(matrix, np.empty((0, matrix.shape[1]), int), matrix[:0]), counts, dtype)


def remainders_by_hand(matrix, centre, moved):
    """From the definition: the log likelihood of one observation, less its Taylor series to the second order."""
    before, after = (np.vstack([own.T @ matrix, np.zeros(matrix.shape[1])]) for own in (centre, moved))
    shares, change = softmax(before, axis=0), after - before
    mean = (shares * change).sum(axis=0)
    variance = (shares * (change - mean) ** 2).sum(axis=0)
    return mean + variance / 2 - (logsumexp(after, axis=0) - logsumexp(before, axis=0))


@pytest.mark.parametrize("seed", range(40))
def test_the_bound_holds_on_adversarial_rows(seed):
    """Rows along the displacement itself, with one branch rare, are where it is tightest."""
    rng = np.random.default_rng(seed)
    columns, logits = rng.integers(1, 5), rng.integers(1, 5)
    centre = rng.normal(0, rng.choice([0.3, 3, 10]), (columns, logits))
    step = rng.normal(0, rng.choice([0.03, 0.5, 4]), (columns, logits)) * (rng.random(logits) < 0.7)
    step[0, 0] += 0.02
    aligned = np.hstack([step, step - step[:, ::-1]])
    matrix = np.hstack([rng.standard_t(2, (columns, 500)), *(aligned * own for own in np.linspace(-3, 3, 40))])
    whitening = np.eye(columns) + (seed % 2) * np.tril(rng.normal(0, 1, (columns, columns)), -1)
    totals = rng.lognormal(0, 1, matrix.shape[1])
    (block,) = blocks_of(matrix, np.outer(np.eye(logits + 1)[0], totals))
    most = np.quantile(((whitening @ matrix) ** 2).sum(axis=0), 0.9)
    bound = Bound(centre, whitening, rng.dirichlet(np.ones(logits + 1)), rng.lognormal(0, 0.3, logits + 1), most)

    rows, displacements = bound.rows(block), bound.displacements((centre + step).ravel()[None])
    light, true = rows.leverages <= most, remainders_by_hand(matrix, centre, centre + step)
    rates = bound.scales(displacements) * bound.weights(rows, totals)
    assert np.all(abs(totals * true)[light] <= rates[light] / 1.2 + 1e-11)
    assert not rates[~light].any()
    changes = displacements[0].T @ rows.white
    mild = abs(changes).max(axis=0) < 8
    assert remainders(changes[:, mild], rows.shares[:-1, mild]) == pytest.approx(true[mild], abs=1e-9)


def test_the_bound_is_reached_so_no_smaller_one_would_do():
    matrix, centre, step = np.ones((1, 1)), np.array([[-12.0]]), 2.0
    (block,) = blocks_of(matrix, np.array([[1.0], [0.0]]))
    bound = Bound(centre, np.eye(1), np.array([0.0, 1.0]), np.array([1.0, 1e-12]), 1.0)
    rate = bound.scales(bound.displacements(centre + step)) * bound.weights(bound.rows(block), np.ones(1))
    assert -remainders_by_hand(matrix, centre, centre + step) == pytest.approx(rate / 1.2, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_far", [False, True], ids=["from drawn rows", "from every row"])
def test_the_estimates_mean_is_the_full_likelihood(dtype, is_far, monkeypatch):
    monkeypatch.setattr(expansion, "GATHERED_COST", 1e9 * is_far)
    rng = np.random.default_rng(0)
    matrix = np.vstack([np.ones(6000), rng.standard_t(4, 6000), np.arange(6000) < 15])
    counts = rng.multinomial(rng.integers(1, 4, 6000), [0.1, 0.3, 0.6]).T.astype(float)
    exact = SoftmaxLikelihood(LocalStore(blocks_of(matrix, counts, dtype)), Parameters(2, np.zeros(3, bool)), dtype)
    centre = np.array([[-1.8, -0.7], [0.1, 0.2], [0, 0]])
    bound = Bound(centre, np.eye(3, dtype=dtype) * np.array([1, 1, 9], dtype), np.ones(3) / 3, np.ones(3), 12.0)
    quadratic = Expansion(exact, bound, 0.01, rng)  # which draws too few rows, and must go back for more
    positions = (centre + np.array([[[0, 0], [0, 0], [0, 0]], [[0.2, 0], [0.05, -0.03], [0.01, 0]]])).reshape(2, -1)
    shortfall = np.diff(exact(positions)[0] - quadratic(positions)[0])[0]
    assert abs(shortfall) > 0.3

    estimates = np.exp(quadratic.remainder(positions[[1] * 2000]) - shortfall)
    assert (estimates.std() > 0.02) != is_far
    assert estimates.mean() == pytest.approx(
        1, abs=4.5 * estimates.std() / np.sqrt(2000) + 0.01 * (dtype is np.float32) + 1e-8
    )


def with_a_rare_indicator(data):
    return data.assign(rare=data.index.isin(data.index[data.y != data.y.min()][:12]))


def with_a_rare_category(data):
    return data.assign(y=data.y.where(np.random.default_rng(0).random(len(data)) > 0.025, "z"))


ROWS = 12_000
MODELS = {
    "plain": ("y ~ x + g", survey_frame(ROWS), {}),
    "rare indicator": ("y ~ x + rare", with_a_rare_indicator(survey_frame(ROWS)), {}),
    "rare category": ("y ~ x", with_a_rare_category(survey_frame(ROWS)), {}),
    "long tail": ("y ~ x + sex", survey_frame(ROWS).sort_values("x").assign(x=lambda own: np.exp(own.x)), {}),
    "collinear": ("y ~ x + z", survey_frame(ROWS).assign(z=lambda own: 2 * own.x), {}),
    "counts": ("y ~ x", survey_frame(ROWS).assign(n=np.arange(ROWS) % 7), {"counts": "n"}),
    "ordered": ("y ~ x + each(sex)", ordered_frame(ROWS), {"ordered": SCALE}),
    "groups": ("y ~ x + (1 | g)", grouped_frame(ROWS, 5, 0.5), {}),
    "learned slopes": ("y ~ x + sex", survey_frame(ROWS), {"prior": Prior(slopes="learn")}),
    "survey": ("y ~ x", survey_frame(ROWS).assign(w=np.arange(ROWS) % 3 + 1), {"survey": polytomy.Survey("w")}),
}


def is_expanded(fit):
    return all("pseudo-marginal" in method for method in fit._fitted.record.methods)


@pytest.mark.parametrize("name", [slow(name) if name in ("collinear", "learned slopes") else name for name in MODELS])
def test_the_same_posterior_and_notes_as_from_every_row(name, monkeypatch):
    formula, data, options = MODELS[name]
    whole = polytomy.fit(formula, data, **options)
    monkeypatch.setattr(route, "LEAST_ROWS", 0)
    monkeypatch.setattr(route, "GATHERED_COST", 1)
    expanded = polytomy.fit(formula, data, **options)
    assert is_expanded(expanded) and not is_expanded(whole)
    assert_same_posterior(expanded.coefficients(), whole.coefficients())
    assert expanded.notes == whole.notes


def test_the_remainder_gives_the_skew_that_the_quadratic_lacks(monkeypatch):
    """Forty events in rows that hardly differ: their rate has a gamma posterior."""
    monkeypatch.setattr(route, "_MOST_IN_A_TAIL", np.inf)
    data = pd.DataFrame({"y": np.arange(40_000) < 40, "x": np.linspace(-1e-9, 1e-9, 40_000)})
    fit = polytomy.fit("y ~ x", data, prior=Prior(1000, 1, standardize=False), draws=16_000)
    assert is_expanded(fit)
    assert_mean(np.exp(fit.coefficients().draws()[..., :1]) * (40_000 - 40), 40)


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_a_tail_that_the_quadratic_would_hide_is_sampled_from_its_rows(seed):
    """With ten in the top category, its cut is minus the log of a gamma."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(45_000)
    y = np.digitize(0.7 * x + rng.logistic(size=45_000), [-1, 0, 1])
    y[np.flatnonzero(y == 3)[:10]] = 4
    cut = (
        polytomy.fit("y ~ x", {"x": x, "y": y}, ordered=True, prior=Prior(100), seed=seed)
        .coefficients()
        .draws()[..., -1:]
    )
    assert_mean((cut - cut.mean()) ** 2, polygamma(1, 10))


@pytest.mark.parametrize("seed", range(3))
def test_the_quadratic_is_taken_at_the_mode_of_a_rare_cut_too(seed):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(45_000)
    model, sample = learned("y ~ x", {"x": x, "y": np.digitize(x + rng.logistic(size=45_000), [0, 9])}, ordered=True)
    (target,) = run._targets(model, Partitions(sample), "cpu")
    mode, guess = (
        find_mode(target, target.prior.typical),
        route.cheapest(target, 100, np.random.default_rng(seed)).guess,
    )
    assert np.all(abs(guess - mode.position) < 0.5 * np.linalg.norm(mode.whitening.dense[0], axis=0))


def test_chains_that_find_the_remainder_large_go_back_to_every_row(monkeypatch):
    monkeypatch.setattr(route, "LEAST_ROWS", 0)
    monkeypatch.setattr(base, "MOST_REMAINDER", 0)
    verdicts, extend = iter([False]), sampling._Trace.extend
    monkeypatch.setattr(Diagnostics, "passes", lambda self, ess: next(verdicts, True))
    monkeypatch.setattr(sampling._Trace, "extend", lambda self, iterations, _: extend(self, 1, 10))
    assert not is_expanded(polytomy.fit("y ~ x", survey_frame(ROWS)))
    assert is_expanded(polytomy.fit("y ~ x", survey_frame(ROWS)))


def test_the_route_is_chosen_by_cost():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((40_000, 3))).add_prefix("x")
    common = data.assign(y=choose(rng, data.to_numpy() * 0.3))
    assert is_expanded(polytomy.fit("y ~ .", common))
    assert not is_expanded(polytomy.fit("y ~ .", data.assign(y=data.index < 4), draws=400))
