"""The root that whitens a factor with many levels, against the dense one."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, assert_same_posterior, grouped_frame, learned

import polytomy
from polytomy.engine.mode import find_mode
from polytomy.engine.samplers import roots
from polytomy.engine.samplers.roots import BlockRoot, level_places
from polytomy.fitting import run
from polytomy.rows.partitions import Partitions

DATA = grouped_frame(400, 40, 2.0)


@pytest.fixture(autouse=True)
def small_factors_count(monkeypatch):
    monkeypatch.setattr(roots, "_WORTH_BLOCKS", 0)


def at_the_mode(formula):
    model, sample = learned(formula, DATA)
    (target,) = run._targets(model, Partitions(sample), "cpu")
    mode = find_mode(target, target.prior.typical)
    curvature = mode.curvature.dense
    return curvature, mode.prior.leading_precision()[0], level_places(curvature, target.likelihood.parameters)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g + x"])
def test_it_is_a_root_of_the_covariance_and_its_methods_agree(formula):
    curvature, prior, places = at_the_mode(formula)
    root, identity = BlockRoot.of(curvature, prior, places), np.eye(len(prior))
    assert len(places) >= 39
    matrix = root.colour(identity)
    assert np.linalg.eigvalsh(matrix @ (curvature + prior) @ matrix.T) == pytest.approx(1, abs=0.15)

    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(len(prior), 2)))[0]
    wider = root.stretched(directions, np.array([2.0, 3.0]))
    assert wider.colour(directions.T) == pytest.approx([[2], [3]] * root.colour(directions.T))
    assert wider.pull_back(identity) == pytest.approx(wider.colour(identity).T)
    assert wider.whiten(wider.colour(identity)) == pytest.approx(identity, abs=1e-8)


def test_columns_that_share_rows_keep_the_dense_root():
    assert at_the_mode("y ~ bs(x, df=6)")[2] is None


def test_the_posterior_is_that_of_the_dense_root(monkeypatch):
    by_blocks = polytomy.fit("y ~ x + g", DATA)
    monkeypatch.setattr(roots, "_WORTH_BLOCKS", np.inf)
    dense = polytomy.fit("y ~ x + g", DATA)
    assert by_blocks.converged and by_blocks._fitted.posterior.shape != dense._fitted.posterior.shape
    assert_same_posterior(by_blocks.coefficients(), dense.coefficients())


@pytest.mark.parametrize("size", [100, 100_000], ids=["mild skew", "nearly normal"])
def test_a_large_factor_whose_cells_are_full(size):
    """With a wide prior and so many counts, each level's shares are nearly Dirichlet."""
    counts = np.random.default_rng(0).poisson(size, (310, 3))
    data = pd.DataFrame(counts, columns=list("abc")).assign(g=[f"g{level:03}" for level in range(310)])
    fit = polytomy.fit("cbind(a, b, c) ~ g", data, draws=1000)
    assert fit.converged
    assert_mean(
        fit.predict(data[:5]).draws(), (counts / counts.sum(axis=1, keepdims=True))[:5].ravel(), slack=0.01 / size
    )
