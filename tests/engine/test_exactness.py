"""The draws are the posterior: against quadrature, and by simulation-based calibration."""

import numpy as np
import pandas as pd
import pytest
from calibration_study import MODELS, p_values, replicates
from helpers import assert_mean, assert_same_posterior, grouped_frame, survey_frame
from scipy.special import expit, log_expit, log_softmax, softmax, xlogy
from scipy.stats import norm
from sklearn.datasets import load_iris, load_wine

import polytomy
from polytomy import Prior
from polytomy.engine.samplers import independence, levelwise, stand_in
from polytomy.model.design.matrix import Design
from polytomy.model.prior import LEARNED_SLOPES_SCALE


def axes(*points):
    return np.meshgrid(*points, sparse=True)


def assert_matches_grid(draws, grids, log_density, coarseness=5e-4):
    """The mean, the variance and both tails along each of a grid's `axes`. `coarseness` is its own error in a tail."""
    joint = softmax(log_density)
    for index, grid in enumerate(grids):
        values, own = grid.ravel(), draws[..., index : index + 1]
        mass = joint.sum(axis=tuple(np.flatnonzero(np.array(grid.shape) == 1))).ravel()
        mean = mass @ values
        assert_mean(own, mean)
        assert_mean((own - mean) ** 2, mass @ (values - mean) ** 2)
        below = np.cumsum(mass)
        for cut in np.searchsorted(below, [0.02, 0.98]):
            assert_mean(own < values[cut : cut + 2].mean(), below[cut], slack=coarseness)


LOGISTIC = {
    "separated": ([-2, -1, -0.5, 0.5, 1, 2], [0, 0, 0, 1, 1, 1], [1] * 6, 10),
    "skewed": ([0, 0, 1, 1], [0, 1, 0, 1], [30, 1, 3, 8], 5),
    "mildly skewed": ([0, 0, 1, 1], [0, 1, 0, 1], [40, 6, 9, 8], 2),
    "rare indicator among a million": ([0, 0, 1], [0, 1, 0], [500_000, 500_000, 12], 5),
}


@pytest.mark.parametrize("name", LOGISTIC)
def test_logistic_against_quadrature(name):
    x, y, n, sd = map(np.array, LOGISTIC[name])
    prior = Prior(float(sd), float(sd), standardize=False, symmetric=False)
    fit = polytomy.fit("y ~ x", {"x": x, "y": y, "n": n}, counts="n", prior=prior, draws=16_000)
    reach = 0.02 if n.max() > 1000 else 5 * sd
    a, b = axes(np.linspace(-reach, reach, 801), np.linspace(-5 * sd, 5 * sd, 801))
    density = log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)) @ n - (a**2 + b**2) / (2 * sd**2)
    assert_matches_grid(fit.coefficients().draws(), [a, b], density)


def test_symmetric_prior_with_an_empty_category_against_quadrature():
    data = pd.DataFrame({"y": pd.Categorical(["a"] * 5 + ["b"], list("abc"))})
    fit = polytomy.fit("y ~ 1", data, keep_empty=True, draws=16_000)
    b, c = axes(*[np.linspace(-30, 15, 901)] * 2)
    density = log_softmax(np.stack(np.broadcast_arrays(0, b, c), axis=-1), axis=-1) @ [5, 1, 0] - (
        b**2 - b * c + c**2
    ) / (1.5 * 25)
    assert_matches_grid(fit.coefficients().draws(), [b, c], density)


@pytest.mark.parametrize("successes", [[5, 5, 4, 6, 5, 5], [0, 10, 1, 9, 0, 7]])
def test_group_sd_against_quadrature(successes):
    rows = [(g, y, count) for g, k in enumerate(successes) for y, count in enumerate([10 - k, k])]
    data = pd.DataFrame(rows, columns=["g", "y", "n"])
    fit = polytomy.fit("y ~ (1 | g)", data, counts="n", prior=Prior(intercept=2), draws=16_000)
    a, t = axes(np.linspace(-6, 6, 161), (np.arange(240) + 0.5) / 40)
    z = np.linspace(-7, 7, 141)
    odds = a[..., None] + t[..., None] * z
    density, log_of_none = -(a**2) / 8 - t**2 / 2, 10 * log_expit(-odds)
    for k in set(successes):
        density += successes.count(k) * np.log(np.exp(k * odds + log_of_none) @ norm.pdf(z))
    assert_matches_grid(fit.coefficients().draws()[..., [0, -1]], [a, t], density)


ALIKE, FAR_APART = [14, 28, 30, 16, 4], [45, 12, 8, 9, 18]


@pytest.mark.parametrize(
    ("levels_with", "with_the_scales"),
    [
        pytest.param(ALIKE, 64, id="alike-one move for the rest"),
        pytest.param(ALIKE, 0, id="alike-two moves"),
        pytest.param(FAR_APART, 64, id="far apart-one move for the rest"),
        pytest.param(FAR_APART, 0, id="far apart-two moves", marks=pytest.mark.slow),
    ],
)
def test_many_small_groups_against_quadrature(levels_with, with_the_scales, monkeypatch):
    """So many levels have none, one, two, three and four successes in four."""
    monkeypatch.setattr(levelwise, "_MOST_WITH_THE_SCALES", with_the_scales)
    successes = np.repeat(range(5), levels_with)
    data = {"g": np.arange(len(successes)).repeat(4), "y": (np.arange(4) < successes[:, None]).ravel()}
    fit = polytomy.fit("y ~ (1 | g)", data, prior=Prior(intercept=2), draws=12_000)
    kind = "Metropolis" if levels_with is ALIKE and with_the_scales else "Hamiltonian Monte Carlo"
    assert fit._fitted.record.methods[0].startswith(f"{kind} level by level")
    a, t = axes(np.linspace(-3.5, 1.5, 201), (np.arange(250) + 0.5) / 50)
    z = np.linspace(-7, 7, 141)
    odds = np.exp(a[..., None] + t[..., None] * z)
    joint = [norm.pdf(z) / (1 + odds) ** 4]
    for _ in range(4):
        joint.append(joint[-1] * odds)
    density = sum(count * np.log(own.sum(axis=2)) for count, own in zip(levels_with, joint)) - a**2 / 8 - t**2 / 2
    draws, mass = fit.coefficients().draws(), softmax(density)
    assert_matches_grid(draws[..., [0, -1]], [a, t], density)
    for power in (1, 2):
        expected = [(mass * t**power * (own @ z**power) / own.sum(axis=2)).sum() for own in joint]
        by_kind = [(draws[..., 1:-1][..., successes == k] ** power).mean(axis=2) for k in range(5)]
        assert_mean(np.stack(by_kind, axis=2), expected)


def test_learned_slopes_under_separation_against_quadrature():
    x, y = np.array([-2, -1, -0.5, -0.1, 0.1, 0.5, 1, 2]), np.arange(8) > 3
    prior = Prior(3, "learn", standardize=False, symmetric=False)
    draws = polytomy.fit("y ~ x", {"x": x, "y": y}, prior=prior, draws=8000).coefficients().draws()
    # The slope is its sd times z.
    a, z, t = axes(midpoints(-9, 9, 120), midpoints(-5, 6, 160), midpoints(0, 12, 160))
    density = log_expit((2 * y - 1) * (a[..., None] + (z * t)[..., None] * x)).sum(axis=3)
    density -= a**2 / 18 + z**2 / 2 + t**2 / (2 * LEARNED_SLOPES_SCALE**2)
    draws[..., 1] /= draws[..., 2]
    assert_matches_grid(draws, [a, z, t], density, 2e-3)


def test_crossed_factors_give_one_posterior_by_every_route(monkeypatch):
    data = grouped_frame(700, 100, 0.7).assign(k=np.arange(700) % 30)

    def fit():
        return polytomy.fit("y ~ x + (1 | g) + (1 | h) + (1 | k)", data, draws=2000).coefficients()

    quick = fit()
    monkeypatch.setattr(stand_in, "_MOST_FACTORISED", np.inf)
    monkeypatch.setattr(levelwise, "LEAST_LEVELS", np.inf)
    assert_same_posterior(quick, fit(), errors=5)


def ordered_log_likelihood(lower, upper, counts):
    """Of three categories, whose cuts less the terms are `lower` and `upper`."""
    shares = [expit(lower), expit(upper) - expit(lower), expit(-upper)]
    return sum(xlogy(count, share) for count, share in zip(counts, shares))


def fit_counts(formula, counts, sd):
    rows = [(x, y, count) for x, own in enumerate(counts) for y, count in enumerate(own)]
    prior, data = Prior(sd, sd, standardize=False), pd.DataFrame(rows, columns=["x", "y", "n"])
    return polytomy.fit(formula, data, counts="n", ordered=[0, 1, 2], prior=prior, draws=16_000)


def midpoints(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count


ORDERED = {
    "well observed": [[30, 20, 10], [12, 22, 28]],
    "one in the middle": [[9, 1, 4], [3, 0, 8]],
    "empty middle": [[9, 0, 4], [3, 0, 8]],
    "empty top": [[6, 3, 0], [2, 5, 0]],
    "separated": [[5, 0, 0], [0, 2, 4]],
}


@pytest.mark.parametrize("name", ORDERED)
def test_ordered_against_quadrature(name):
    slope, first, second = np.moveaxis(fit_counts("y ~ x", ORDERED[name], 2).coefficients().draws(), 2, 0)
    # In the log of the gap, the grid resolves the wall at zero.
    b, low, log_gap = axes(midpoints(-7, 10, 150), midpoints(-6, 8, 150), midpoints(-11, 2.6, 150))
    high = low + np.exp(log_gap)
    density = sum(ordered_log_likelihood(low - b * x, high - b * x, own) for x, own in enumerate(ORDERED[name]))
    density += log_gap - (b**2 + low**2 + high**2) / 8
    assert_matches_grid(np.stack([slope, first, np.log(second - first)], axis=2), [b, low, log_gap], density, 4e-3)


@pytest.mark.parametrize("counts", [[[8, 5, 2], [5, 2, 5], [3, 0, 9]], [[6, 0, 3], [4, 0, 4], [2, 0, 7]]])
def test_partial_odds_against_quadrature_where_the_wall_binds(counts):
    """The cuts are in order at x = 0, 1 and 2 if they are at both ends, so the grid is over the cuts at those."""
    table = np.moveaxis(fit_counts("y ~ each(x)", counts, 1.5).coefficients().draws(), 2, 0)
    near, far = table[2:], table[2:] - 2 * table[:2]
    found = [near[0], far[0], np.log(near[1] - near[0]), np.log(far[1] - far[0])]
    grids = axes(*[midpoints(-4.5, 3.5, 44)] * 2, *[midpoints(-10, 2, 48)] * 2)
    near, far = (np.array(np.broadcast_arrays(grids[end], grids[end] + np.exp(grids[2 + end]))) for end in (0, 1))
    slopes = (near - far) / 2
    density = sum(ordered_log_likelihood(*cuts, own) for cuts, own in zip([near, near - slopes, far], counts))
    density += grids[2] + grids[3] - (near**2 + slopes**2).sum(axis=0) / (2 * 1.5**2)
    assert_matches_grid(np.stack(found, axis=2), grids, density, 4e-3)


# For each of three tests. The t tests' tails are a little heavy, so a right sampler fails about once in 10,000 runs.
ALARM = 2e-5


@pytest.mark.parametrize("model", [pytest.param(own, marks=[pytest.mark.slow] * (own != "softmax")) for own in MODELS])
def test_simulation_based_calibration(model):
    """The same draws, distorted, must fail. With 60 replicates each distortion is found about 99% of the time."""
    simulated = replicates(model, 60)
    found = p_values(simulated)
    assert all(p > ALARM for p in found.values()), found
    for stretch, shift, test in [(0.7, 0, "width"), (1.3, 0, "width"), (1, 0.5, "centre"), (1, -0.5, "centre")]:
        distorted = [
            (draws + (stretch - 1) * (draws - draws.mean(axis=0)) + shift * draws.std(axis=0), truth)
            for draws, truth in simulated
        ]
        assert p_values(distorted)[test] < ALARM, (stretch, shift)


def test_the_two_routes_and_both_precisions_agree(monkeypatch):
    def fit():
        return polytomy.fit("y ~ x + g", survey_frame(), draws=16_000)

    quick = fit()
    monkeypatch.setattr(independence, "_MOST_SPREAD", 0)
    monkeypatch.setattr(Design, "precision", lambda self, squares: np.float64)
    careful = fit()
    assert quick._fitted.record.methods != careful._fitted.record.methods
    assert_same_posterior(quick.coefficients(), careful.coefficients())


def test_counts_of_a_trillion_and_uncentred_years_are_not_lost_to_rounding():
    census = polytomy.fit("y ~ 1", {"y": [0, 1], "n": [1e12, 3e12]}, counts="n").coefficients().draws()
    scores = (census - np.log(3)) / np.sqrt(1e-12 + 1e-12 / 3)
    assert_mean(np.concatenate([scores, scores**2], axis=2), [0, 1])
    data = survey_frame(3000).assign(year=lambda data: 2000 + data.x / 100)
    assert polytomy.fit("y ~ year:sex", data).converged


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_separated_classics_converge_at_the_defaults(load):
    features, target = load(return_X_y=True, as_frame=True)
    fit = polytomy.fit("y ~ .", features.assign(y=target))
    table = fit.coefficients().table()
    assert fit.converged
    assert table[["ess_bulk", "ess_tail"]].min().min() >= 1000
    assert table["rhat"].max() < 1.01
    assert any("Separation" in note for note in fit.notes)
