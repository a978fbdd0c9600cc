"""The prior of correlated effects, and the sampler that learns their covariance."""

import numpy as np
import pandas as pd
import pytest
from helpers import SCALE, assert_mean, assert_same_posterior, grouped_frame, ordered_frame, slow
from scipy import stats
from scipy.special import expit

import polytomy
from polytomy import PolytomyError, Prior
from polytomy.engine.diagnostics import Diagnostics
from polytomy.engine.priors.base import UnitNormal
from polytomy.engine.priors.correlated import Correlated
from polytomy.engine.priors.half_normal import HalfNormalScales
from polytomy.engine.samplers import base, levelwise, sampling
from polytomy.engine.samplers.carriage import Carriage
from polytomy.engine.samplers.interweaving import InterweavingSampler

UNIT = UnitNormal(2, symmetric=True)


def assert_is_the_prior(block, scales):
    factors = block.factors(scales)
    sds = np.linalg.norm(factors, axis=2)
    correlations = ((factors @ factors.mT) / sds[..., None] / sds[:, None])[:, *np.tril_indices(3, -1)]
    assert stats.kstest(2 * stats.t(2).cdf(sds / 1.5) - 1, "uniform").pvalue.min() > 1e-4
    assert stats.kstest((correlations + 1) / 2, "uniform").pvalue.min() > 1e-4


def test_sds_are_half_t_and_correlations_uniform_and_the_update_keeps_them_so():
    block, rng = Correlated(4, UNIT, 3, 1.5), np.random.default_rng(0)
    scales = block.draw_scales(rng, 20_000)
    for _ in range(4):
        assert_is_the_prior(block, scales)
        scales = block.update(np.stack([block.draw(rng, scales).T for _ in range(4)], axis=1), scales, rng)


@pytest.mark.parametrize(
    "block", [Correlated(5, UNIT, 3, 1.5), HalfNormalScales(5, [UNIT] * 3, np.array([0, 1, 1]), 1)]
)
def test_a_carriages_gradient_is_that_of_its_density(block):
    rng = np.random.default_rng(0)
    count, roots = len(block.typical_scales), rng.normal(size=(5, 6, 6))
    means, slopes, white, score = (rng.normal(size=shape) for shape in [(5, 6), (2, 5, 6), (1, 5, 6), (1, 5, 6)])
    carriage = Carriage.of(block, block.typical_scales[None], roots @ roots.mT, means, slopes)

    def density(point):
        frame = carriage.at(block.from_free(point[:, :count]), point[:, count:])
        effects = frame.colour(white)
        assert frame.whiten(effects) == pytest.approx(white)
        value, *gradients = frame.log_prior(white, effects, score)
        return value[0] + (score * effects).sum(), np.hstack(gradients)[0]

    point, steps = rng.normal(0, 0.5, (1, count + 2)), 1e-6 * np.eye(count + 2)
    assert block.free(block.from_free(point[:, :count])) == pytest.approx(point[:, :count])
    numeric = [(density(point + step)[0] - density(point - step)[0]) / 2e-6 for step in steps]
    assert density(point)[1] == pytest.approx(numeric, abs=1e-5)


@pytest.mark.parametrize("least_levels", [slow(1), 100], ids=["level by level", "all together"])
def test_against_importance_sampling_from_the_prior(least_levels, monkeypatch):
    """The prior is drawn as Huang and Wand state it, apart from the package's own code."""
    monkeypatch.setattr(levelwise, "LEAST_LEVELS", least_levels)
    x, group, count = np.tile([-1.0, 0, 1], 4), np.repeat(np.arange(4), 3), 400_000
    y = np.array([0, 1, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0])
    prior, rng = Prior(1, 1, 0.5, standardize=False), np.random.default_rng(0)
    fit = polytomy.fit("y ~ x + (1 + x | g)", pd.DataFrame({"y": y, "x": x, "g": group}), prior=prior, draws=2000)

    scaling = np.sqrt(4 * rng.gamma(0.5, 0.5**2, (count, 2)))
    noise = rng.standard_normal((count, 2, 3))
    covariances = np.linalg.inv(noise @ noise.mT) * scaling[..., None] * scaling[:, None]
    effects, fixed = (
        np.linalg.cholesky(covariances) @ rng.standard_normal((count, 2, 4)),
        rng.normal(size=(count, 2, 1)),
    )
    own = (fixed + effects)[..., group]
    weights = expit((2 * y - 1) * (own[:, 0] + own[:, 1] * x)).prod(axis=1)
    sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    expected = {
        "x": fixed[:, 1, 0],
        "g[1]": effects[:, 0, 1],
        "sd(g)": sds[:, 0],
        "sd(g:x)": sds[:, 1],
        "cor(g, g:x)": covariances[:, 0, 1] / sds.prod(axis=1),
    }
    for term, values in expected.items():
        for summary in (np.tanh, lambda own: np.tanh(own) ** 2):  # bounded, as the tails are heavy
            mean = np.average(summary(values), weights=weights)
            error = np.linalg.norm(weights * (summary(values) - mean)) / weights.sum()
            assert_mean(summary(fit.coefficients()[term].draws()), mean, slack=3 * error)


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ x + (1 + x || g)", grouped_frame(700, 70, 0.8), {}),
        slow("y ~ x + h + (1 | g) + (0 + x | h)", grouped_frame(350, 70, 0.8), {"prior": Prior(slopes="learn")}),
        ("y ~ each(sex) + x + (1 | c)", ordered_frame(200), {"ordered": SCALE}),
    ],
    ids=["carrying the leading", "several blocks", "a constraint"],
)
def test_on_independent_effects_it_agrees_with_the_other_samplers(formula, data, options, monkeypatch):
    expected = polytomy.fit(formula, data, **options)
    for name in ("LevelwiseSampler", "LearnedScalesSampler"):
        monkeypatch.setattr(sampling, name, InterweavingSampler)
    found = polytomy.fit(formula, data, **options)
    assert found.converged and "interwoven" in found._fitted.record.methods[0]
    keep = [not term.startswith(("g[", "c[")) for term in found.coefficients().table()["term"]]
    assert_same_posterior(found.coefficients().draws()[..., keep], expected.coefficients().draws()[..., keep])


def test_sds_and_correlations_are_on_the_datas_scale_as_in_lme4():
    rng = np.random.default_rng(0)
    group, x = np.repeat(np.arange(150), 60), rng.normal(3, 2, 9000)
    effects = rng.multivariate_normal([0, 0], [[1, -0.24], [-0.24, 0.09]], 150)
    data = pd.DataFrame({"y": effects[group, 0] + effects[group, 1] * x > rng.logistic(size=9000), "x": x, "g": group})
    table = polytomy.fit("y ~ x + (1 + x | g)", data, draws=1000).coefficients().table().set_index("term")
    truth = dict(zip(["sd(g)", "sd(g:x)", "cor(g, g:x)"], [*effects.std(axis=0), np.corrcoef(effects.T)[0, 1]]))
    assert all(abs(table["mean"][term] - value) < 3 * table["sd"][term] < 0.35 for term, value in truth.items())


def test_a_vast_run_goes_on_in_place_and_is_saved_as_it_is(monkeypatch, tmp_path):
    data, formula = grouped_frame(200, 20, 0.5), "y ~ x + (1 | g)"
    expected = polytomy.fit(formula, data)
    for module in (base, sampling):
        monkeypatch.setattr(module, "VAST", 1000)
    monkeypatch.setattr(sampling, "_WORTH_RESTARTING", np.inf)
    verdicts = iter([False, False])
    monkeypatch.setattr(Diagnostics, "passes", lambda self, least: next(verdicts, True))
    extensions, extend = [], sampling._Trace._extend_in_place
    monkeypatch.setattr(sampling._Trace, "_extend_in_place", lambda *both: extensions.append(extend(*both)))
    found = polytomy.fit(formula, data)
    assert len(extensions) == 2 and found._fitted.posterior.shape == expected._fitted.posterior.shape
    assert found._fitted.record.least_ess > 500
    assert_same_posterior(found.predict(data[:3]), expected.predict(data[:3]))
    found.save(tmp_path / "fit.nc")
    (saved,), (drawn,) = (own._fitted.posterior.draws for own in (polytomy.load(tmp_path / "fit.nc"), found))
    assert saved.dtype == np.float32 and np.array_equal(saved, drawn)


def test_a_correlated_term_must_stand_alone():
    with pytest.raises(PolytomyError, match="only term"):
        polytomy.fit("y ~ (1 + x | g) + (0 + h | g)", grouped_frame(100, 5, 1))
