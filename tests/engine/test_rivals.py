"""Steering by each row's rivals, and the curvature among walls. Neither may change the posterior."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_posterior, choose, grouped_frame, learned, survey_frame

import polytomy
from polytomy.engine import pairs, rivals
from polytomy.engine.pairs import PairLikelihood
from polytomy.engine.samplers import fixed_scales
from polytomy.engine.samplers.gaussian import Gaussian
from polytomy.engine.samplers.roots import DenseRoot
from polytomy.engine.samplers.steering import steering
from polytomy.fitting import run
from polytomy.rows.partitions import Partitions


def target_of(formula, data, **options):
    model, sample = learned(formula, data, **options)
    return run._targets(model, Partitions(sample), "cpu")[0]


def settled_frame(rows=400):
    """Five categories that two numbers nearly settle, and a few rows that lie very far out."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((rows, 2)) * np.where(np.arange(rows) < 6, 30, 1)[:, None]
    angles = 2 * np.pi * np.arange(5) / 5
    outcome = choose(rng, 40 * values @ [np.cos(angles), np.sin(angles)])
    return pd.DataFrame({"y": outcome, "a": values[:, 0], "b": values[:, 1]})


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ x + age", survey_frame(300, 5)),
        ("y ~ x", survey_frame(300, 2)),
        ("y ~ g + sex", survey_frame(300, 4)),
        ("y ~ x + C(g)", grouped_frame(900, 40, 0.5)),
        ("y ~ 0 + C(g)", grouped_frame(900, 200, 0.5)),
    ],
    ids=["numbers", "two categories", "counts", "many levels", "no dense column"],
)
def test_every_pair_gives_the_whole_likelihood(formula, data, monkeypatch):
    monkeypatch.setattr(pairs, "CACHE_ELEMENTS", 1000)
    target = target_of(formula, data)
    whole, rng = target.likelihood, np.random.default_rng(0)
    design = rivals._design(whole.store.blocks, whole.parameters.columns)
    counts = np.hstack([block.counts for block in whole.store.blocks]).astype(float)
    others = 1.0 * (np.arange(len(counts))[:, None] != counts.argmax(axis=0))
    position = rng.normal(0, 0.5, (3, whole.parameters.size))
    for found, expected in zip(PairLikelihood(whole, design, counts, others, 3)(position), whole(position)):
        assert found == pytest.approx(expected, abs=2e-3)

    slopes = others * np.maximum(rng.uniform(-1, 1, others.shape), 0)
    some, step = PairLikelihood(whole, design.astype(float), counts, slopes, 3), rng.normal(0, 0.01, position.shape)
    change = (some(position + step)[0] - some(position - step)[0]) / 2
    assert change == pytest.approx(np.vecdot(some(position)[1], step), abs=2e-3)

    if whole.parameters.size < 100:
        size, prior = whole.parameters.size, target.prior.typical
        gaussian = Gaussian(position[0], DenseRoot(rng.normal(0, 0.1, (size, size))))
        found = []
        for limit in (0, np.inf):
            monkeypatch.setattr(rivals, "_SMALL", limit)
            found.append(steering(rivals.Rivals(whole, design, counts, slopes, 3), prior, gaussian)(position, True))
        by_pairs, folded = found
        assert np.diff(folded[0]) == pytest.approx(np.diff(by_pairs[0]), abs=2e-3)
        assert folded[1] == pytest.approx(by_pairs[1], abs=2e-3)


@pytest.mark.parametrize(
    ("budget", "is_folded"), [(None, True), (1.0, True), (1.0, False)], ids=["as it is", "crudely", "by pairs"]
)
def test_steering_leaves_the_posterior_as_it_was(budget, is_folded, monkeypatch):
    def fit():
        return polytomy.fit("y ~ a + b", settled_frame(), prior=polytomy.Prior(10, 10, standardize=False))

    def recorded(*arguments):
        made.append(rivals.among_rivals(*arguments))
        return made[-1]

    made = []
    monkeypatch.setattr(fixed_scales, "among_rivals", lambda *arguments: None)
    plain = fit()
    monkeypatch.setattr(fixed_scales, "among_rivals", recorded)
    monkeypatch.setattr(rivals, "_WORTH_LOOKING", 0)
    monkeypatch.setattr(rivals, "_A_CALL", 0)
    if not is_folded:
        monkeypatch.setattr(rivals, "_SMALL", 0)
    if budget:
        monkeypatch.setattr(rivals, "_LEFT_OUT", budget)
        monkeypatch.setattr(rivals, "_SOFTENED", budget)
    steered = fit()
    assert made[-1].pairs.cost < 0.3 * 400 * 4 and made[-1].is_small == is_folded
    assert_same_posterior(steered.coefficients(), plain.coefficients())
    rows = settled_frame()[:40]
    assert_same_posterior(steered.predict(rows, by=[]), plain.predict(rows, by=[]))


def test_where_every_branch_is_plausible_nothing_is_left_out():
    likelihood = target_of("y ~ x + age", survey_frame(5000)).likelihood
    draws = np.random.default_rng(0).normal(0, 0.1, (50, likelihood.parameters.size))
    assert rivals.among_rivals(likelihood, draws, steps=10, chains=16) is None


@pytest.mark.parametrize("is_separated", [True, False])
def test_the_draws_curvature_is_about_their_precision(is_separated):
    iris = pytest.importorskip("sklearn.datasets").load_iris(as_frame=True).frame.rename(columns={"target": "y"})
    data, prior = iris if is_separated else survey_frame(), polytomy.Prior(20, 20, symmetric=False)
    draws = polytomy.fit("y ~ .", data, prior=prior)._fitted.posterior.positions(0)
    target = target_of("y ~ .", data, prior=prior)
    root = np.linalg.cholesky(target.curvature(draws[::7]).dense + target.prior.typical.leading_precision()[0])
    sds = np.sqrt(np.linalg.eigvalsh(np.cov((draws @ root).T)))
    assert sds.min() > 0.75
    assert sds.max() < 1.7  # on iris, the plain average gives over 2.5
