import re
from itertools import product

import arviz
import numpy as np
import pandas as pd
import pytest
from helpers import choose, grouped_frame, slow, survey_frame
from scipy.special import log_expit, logsumexp

import polytomy
from polytomy import PolytomyError, Prior, Survey
from polytomy.checks import findings, held_out


def planted(curve=0.0, interaction=0.0, seed=0, rows=1500):
    rng = np.random.default_rng(seed)
    x, z, sex = rng.standard_normal(rows), rng.standard_normal(rows), rng.integers(2, size=rows)
    log_odds = np.column_stack([0 * x, 0.8 * x + curve * x**2, 0.5 * z - 0.5 * sex + interaction * z * sex])
    extras = {"w": rng.lognormal(0, 0.7, rows), "c": np.arange(rows) % 50}
    return pd.DataFrame({"y": choose(rng, log_odds), "x": x, "z": z, "sex": np.array(["F", "M"])[sex]} | extras)


SETTINGS = {
    "flat": ("y ~ x + z + sex", {}),
    "survey": ("y ~ x + z + sex", {"survey": Survey("w", clusters="c")}),
    "groups": ("y ~ x + z + sex + (1 | c)", {}),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_planted_faults_are_named(setting):
    formula, options = SETTINGS[setting]
    curved = polytomy.fit(formula, planted(curve=0.5), draws=1000, **options).check()
    crossed = polytomy.fit(formula, planted(interaction=1.5), draws=1000, **options).check()
    assert "cr(x, df=4)" in curved.findings[0]
    assert "z * sex" in crossed.findings[0]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.slow
def test_true_models_are_left_in_peace(setting):
    """Two families of tests at 1% each: two alarms in six fits would happen under 1% of the time."""
    formula, options = SETTINGS[setting]
    fits = [
        polytomy.fit(f"{formula} + I(x**2) + z:sex", planted(0.5, 1.5, seed, rows=600), draws=1000, **options)
        for seed in range(6)
    ]
    assert sum(bool(fit.check().findings) for fit in fits) <= 1


@pytest.mark.slow
def test_small_groups_are_not_taken_for_poor_calibration():
    """At 1% a fit, two alarms in two would be a one in ten thousand event."""
    fits = [polytomy.fit("y ~ x + (1 | g)", grouped_frame(800, 200, 0.8, seed), draws=1000) for seed in range(2)]
    assert sum(any("calibrated" in finding for finding in fit.check().findings) for fit in fits) <= 1


def test_observations_that_every_draw_is_sure_of_need_no_refit(monkeypatch):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-1, 1, 60), rng.uniform(4, 9, 20)])
    fit = polytomy.fit("y ~ x", pd.DataFrame({"x": x, "y": 5 * x + rng.logistic(size=80) > 0}))
    quick = fit.loo()
    is_spared = (quick.pareto_k > 0.7) & (x > 1)
    assert is_spared.sum() > 5 and not quick.notes
    monkeypatch.setattr(held_out, "_EVEN", 2)
    assert quick.pointwise[is_spared] == pytest.approx(fit.loo().pointwise[is_spared], abs=1e-4)


def test_power_scaling_matches_a_refit():
    data = survey_frame(80)
    fits = [polytomy.fit("y ~ x", data, prior=Prior(sd, sd), draws=100_000) for sd in 0.25 * np.exp([0, 0.1, -0.1])]
    table, found = fits[0].coefficients().table(), fits[0].check()
    expected = (fits[2].coefficients().mean() - fits[1].coefficients().mean()) / 0.4 / table["sd"]
    assert found.sensitivity["shift"].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.07)
    assert "The prior drives" in found.findings[-1]


def test_shares_calibration_and_scores_add_up():
    data = planted()
    fit = polytomy.fit("y ~ x + z + sex", data)
    found = fit.check()
    shares = found.shares.query("variable == 'sex'")
    assert shares["observed"].to_numpy() == pytest.approx(
        pd.crosstab(data.sex, data.y, normalize="index").to_numpy().ravel()
    )
    assert shares["predicted"].to_numpy() == pytest.approx(fit.predict(by="sex").mean(), abs=0.005)
    assert found.calibration.groupby("outcome")["count"].sum().tolist() == [1500] * 3
    assert found.log_score == pytest.approx(fit.loo().elpd / 1500)
    guesses = np.array(fit.categories)[fit.predict().mean().reshape(-1, 3).argmax(axis=1)]
    assert -0.02 < found.accuracy - (guesses == data.y).mean() <= 0


def test_loo_matches_arviz():
    fit = polytomy.fit("y ~ x + g", survey_frame(150), tree=["a", ["b", "c"]])
    ours, theirs = fit.loo(), arviz.loo(fit.to_arviz(), pointwise=True, reff=1)
    assert (ours.elpd, ours.se, ours.p_loo) == pytest.approx((theirs.elpd, theirs.se, theirs.p), abs=0.05)
    assert ours.pareto_k == pytest.approx(np.asarray(theirs.pareto_k), abs=0.05)


def test_loo_matches_refits_also_for_an_outlier():
    data = survey_frame(30, categories=2)
    data.loc[0, "x"] = 12.0 * (1 if (data.y[0] == "b") != (data.x[data.y == "b"].mean() > data.x.mean()) else -1)
    found = polytomy.fit("y ~ x", data, prior=Prior(2, 2, standardize=False), draws=8000).loo()
    # The posterior without each row, by quadrature.
    a, b = (own.reshape(-1, 1) for own in np.meshgrid(*[np.linspace(-8, 8, 321)] * 2))
    by_row = log_expit(np.where(data.y == "b", 1, -1) * (a + b * data.x.to_numpy()))
    density = by_row.sum(axis=1, keepdims=True) - (a**2 + b**2) / 8
    exact = logsumexp(density) - logsumexp(density - by_row, axis=0)
    assert found.pareto_k[0] > 0.7
    assert "refitted" in found.notes[0]
    assert found.pointwise == pytest.approx(exact, abs=0.04, rel=0.05)


def test_compare_ranks_and_refuses_other_rows():
    data = planted(curve=0.5)
    fits = {"line": polytomy.fit("y ~ x", data, draws=1000), "curve": polytomy.fit("y ~ poly(x, 2)", data, draws=1000)}
    table = polytomy.compare(fits)
    gaps = fits["line"].loo().pointwise - fits["curve"].loo().pointwise
    assert list(table) == ["model", "elpd", "difference", "se", "weight"]
    assert table["model"].tolist() == ["curve", "line"]
    assert table.loc[1, ["difference", "se"]].tolist() == pytest.approx([gaps.sum(), gaps.std() * np.sqrt(1500)])
    assert table["weight"][0] > 0.85
    for other in (data[1:], data.assign(y=data.y[::-1].to_numpy()), data.set_axis(data.index + 1)):
        with pytest.raises(PolytomyError, match="same rows"):
            polytomy.compare(fits | {"other": polytomy.fit("y ~ x", other, draws=1000)})


def best_mixture(densities, counts):
    """The weights on a grid that give the highest log score, for densities (model, row). The score is concave."""
    best = 0
    for steps, reach in [(20, 1), (200, 0.1)]:
        grid = np.array([own for own in product(range(steps + 1), repeat=len(densities) - 1) if sum(own) <= steps])
        grid = np.column_stack([grid, steps - grid.sum(axis=1)]) / steps
        grid = grid[abs(grid - best).max(axis=1) <= reach]
        best = grid[np.argmax([np.log(weights @ densities) @ counts for weights in grid])]
    return best


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize(
    "shares", [slow({"u": 0.42, "v": 0.58}), {"u": 0.3, "v": 0.32, "w": 0.38}], ids=["two", "three"]
)
def test_stacking_finds_the_best_mixture(shares, counted):
    """Each row follows one predictor and each model knows one, so the best mixture needs all the models."""
    rng, rows = np.random.default_rng(0), 3000
    data = pd.DataFrame({name: rng.standard_normal(rows) for name in shares})
    followed = rng.choice(len(shares), rows, p=list(shares.values()))
    data["y"] = choose(rng, data.to_numpy()[np.arange(rows), followed, None] * [0, 4, -4])
    data["n"] = 1 + counted * (followed == 0) * rng.integers(2, size=rows)  # counts that move the best mixture
    fits = {name: polytomy.fit(f"y ~ {name}", data, counts="n" if counted else None, draws=1000) for name in shares}
    expected = best_mixture(np.exp([fit.loo().pointwise for fit in fits.values()]), data.n.to_numpy())
    found = polytomy.compare(fits).set_index("model")["weight"]
    assert found[list(shares)].to_numpy() == pytest.approx(expected, abs=0.01)  # two steps of the grid
    # Neither a single winner nor equal weights would do.
    assert expected.min() > 0.1
    assert np.ptp(expected) > 0.1


def test_the_range_of_a_share_is_that_of_replicated_data():
    """Where the rows' probabilities differ widely, it is far narrower than a binomial's."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(600)
    fit = polytomy.fit("y ~ x", {"x": x, "y": choose(rng, x[:, None] * [0, 8, -8])}, draws=1000)
    overall = fit.check().shares.iloc[1]
    low, high = (fit.simulate(n=1000) == overall["outcome"]).mean().quantile([0.025, 0.975])
    assert overall["upper"] - overall["lower"] == pytest.approx(high - low, rel=0.2)


def test_compare_tells_counted_rows_from_missing_ones():
    counted = pd.DataFrame({"y": list("ab"), "n": [30, 20]})
    long = counted.loc[counted.index.repeat(counted.n)]
    with pytest.raises(PolytomyError, match="same number of observations in different rows"):
        polytomy.compare({"counted": polytomy.fit("y ~ 1", counted, counts="n"), "long": polytomy.fit("y ~ 1", long)})


def test_a_rare_share_is_not_printed_as_zero():
    counts = pd.DataFrame({"y": list("abc"), "n": [60_000, 40_000, 21]})
    assert re.search(r"c +0\.00021 +0\.0002\d", str(polytomy.fit("y ~ 1", counts, counts="n").check()))


def test_a_check_is_made_once_and_each_caller_gets_a_copy(monkeypatch):
    fit = polytomy.fit("y ~ x", planted(rows=200), draws=1000)
    first = fit.check()
    printed = str(first)
    first.confusion.iloc[0, 0] = -1
    monkeypatch.delattr(findings, "held_out")
    assert str(fit.check()) == printed
