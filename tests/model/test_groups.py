import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, grouped_frame, named_draws, slow, softmax_by_hand

import polytomy
from polytomy import PolytomyError

DATA = grouped_frame(600, 12, 1)


@pytest.fixture(scope="module")
def fit():
    return polytomy.fit("y ~ x + (1 + x || g) + (1 | h)", DATA)


def test_one_row_is_the_sum_of_its_effects(fit):
    expected = softmax_by_hand(fit, {"Intercept": 1, "x": 2, "g[g3]": 1, "g[g3]:x": 2, "h[h1]": 1})
    assert fit.predict({"x": [2], "g": ["g3"], "h": ["h1"]}).draws() == pytest.approx(expected)


def test_each_term_has_one_sd_in_each_node(fit):
    assert [term for _, term in named_draws(fit) if term.startswith("sd(")] == ["sd(g)", "sd(g:x)", "sd(h)"]
    tree = polytomy.fit("y ~ (1 | h/g)", DATA, tree=["a", ["b", "c"]], draws=1000)
    scales = [key for key in named_draws(tree) if key[1].startswith("sd(")]
    assert scales == [(node, term) for node in ("a or b or c", "b or c") for term in ("sd(h)", "sd(h:g)")]
    assert ("a", "h:g[h0:g1]") in named_draws(tree)


def test_a_new_level_is_drawn_from_the_groups():
    fit = polytomy.fit("y ~ (1 | g)", DATA)
    estimates, draws = fit.predict({"g": ["new", "other", "new"]}), named_draws(fit)
    logs = np.log(estimates.draws()).reshape(*draws["b", "Intercept"].shape, 3, 3)
    assert np.array_equal(logs[:, :, 0], logs[:, :, 2])
    assert not np.allclose(logs[:, :, 0], logs[:, :, 1])
    assert np.log(fit.predict(at={"g": "other"}).draws()) == pytest.approx(logs[:, :, 1])
    effects = logs[:, :, 0, 2] - logs[:, :, 0, 1] - draws["c", "Intercept"] + draws["b", "Intercept"]
    scores = effects / draws["a or b or c", "sd(g)"]
    assert_mean(np.stack([scores, scores**2], axis=-1), [0, 1])
    assert "'new', 'other'" in estimates.notes[0]


@pytest.mark.parametrize(
    ("rows", "levels", "sd"),
    [(60, 6, 0), (60, 12, 1), (60, 10, 4), slow(20_000, 40, 0), (3000, 150, 0.7)],
)
def test_they_converge_at_the_defaults(rows, levels, sd):
    assert polytomy.fit("y ~ x + (1 | g)", grouped_frame(rows, levels, sd)).converged


def sd_draws(rows, levels, sd):
    fit = polytomy.fit("y ~ x + (1 | g)", grouped_frame(rows, levels, sd), draws=1000)
    return named_draws(fit)["a or b or c", "sd(g)"]


@pytest.mark.parametrize("sd", [0.5, 1.5])
@pytest.mark.slow
def test_many_levels_pin_down_the_sd(sd):
    """400 levels give 800 contrasts, and so the sd to 2.5%, or to about 4% through the noise of 50 rows a level."""
    draws = sd_draws(20_000, 400, sd)
    # Narrow enough that neither the prior (sd 0.6) nor a factor of sqrt(2) fits inside four errors.
    assert 0.02 < draws.std() / sd < 0.05
    assert abs(draws.mean() - sd) < 4 * draws.std()


def test_equal_levels_leave_an_sd_near_zero():
    """A level's log odds have a noise variance of 6 / 500. Over 78 contrasts, four errors of it are an sd of 0.09."""
    assert sd_draws(20_000, 40, 0).mean() < 0.09


def test_poststratification_weights_the_cells(fit):
    census = pd.MultiIndex.from_product([[0.0], sorted(set(DATA.g)), ["h0", "h1", "h2", "h3"]], names=list("xgh"))
    census = census.to_frame(index=False).assign(n=np.arange(48))
    cells = fit.predict(census).mean().reshape(12, 4, 3)
    expected = np.average(cells, axis=1, weights=np.broadcast_to(census.n.to_numpy().reshape(12, 4, 1), cells.shape))
    assert fit.predict(census, by="g", weights="n").mean() == pytest.approx(expected.ravel())
    with pytest.raises(PolytomyError, match="levels of 'h' do not match.*'first'.*lacks 'h1'"):
        fit.predict(census.replace("h1", "first"), by="g", weights="n")
    extended = pd.concat([census, census[-1:].assign(g="unsampled")])
    assert "'unsampled'" in fit.predict(extended, by="g", weights="n").notes[0]
