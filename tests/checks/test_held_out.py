"""The short cuts in leave-one-out, against the long way."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import SCALE, ordered_frame, survey_frame

import polytomy
from polytomy.checks import held_out, restoring
from polytomy.engine import psis


@pytest.fixture(scope="module")
def twins():
    """Each of two levels has just two rows of 'c', which alone speak for each other."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(list("pqr"), 200), "y": rng.choice(list("ab"), 600)})
    data.loc[[0, 1, 200, 201, *range(400, 470)], "y"] = "c"
    return polytomy.fit("y ~ g + x", data.assign(x=rng.normal(size=600)), prior=polytomy.Prior(4, 4))._fitted


def refitted(fitted, rows, cheap, monkeypatch):
    monkeypatch.setattr(held_out, "_CHEAP", cheap)
    fitted.remembered.clear()
    scores, _, refits = held_out._by_refitting(fitted, fitted.sample.take(np.array(rows)), 600)
    return scores, refits


def test_one_refit_serves_rows_that_speak_for_each_other(twins, monkeypatch):
    rows = [0, 1, 200, 201]
    alone, refits = refitted(twins, rows, 1e9, monkeypatch)
    assert refits == 4
    together, refits = refitted(twins, rows, 0, monkeypatch)
    assert refits == 1
    assert together == pytest.approx(alone, abs=0.4)  # four errors of a mean of a hundred such draws
    monkeypatch.setattr(restoring, "_RELATED", 2)
    assert (refitted(twins, rows, 0, monkeypatch)[0] < alone - 0.6).all()


def test_rows_of_one_cell_that_chose_differently_are_kin(monkeypatch):
    data = survey_frame(600, 4)
    data.loc[[0, 1], ["g", "y"]] = [["pair", "a"], ["pair", "b"]]
    fitted = polytomy.fit("y ~ g", data)._fitted
    alone, together = (refitted(fitted, [0, 1], cheap, monkeypatch)[0] for cheap in (1e9, 0))
    assert together == pytest.approx(alone, abs=0.4)


def test_a_row_that_is_alone_in_its_cell_is_refitted_whatever_the_seed(monkeypatch):
    def elpd(seed):
        return polytomy.fit("cbind(A, B, C) ~ x", counts, prior=polytomy.Prior(20, 20), seed=seed).loo().elpd

    counts = pd.DataFrame({"x": list("abc"), "A": [20, 0, 1], "B": [0, 15, 0], "C": [1, 0, 9]})
    found = [elpd(seed) for seed in range(3)]
    monkeypatch.setattr(psis, "reliable_k", lambda draws: -np.inf)
    monkeypatch.setattr(held_out, "_INFLUENTIAL", np.inf)
    assert found == pytest.approx([elpd(0)] * 3, abs=0.8)  # a row that is missed adds about 1.4


def test_kin_that_cannot_be_put_back_are_refitted_apart(twins, monkeypatch):
    alone, _ = refitted(twins, [0, 1], 1e9, monkeypatch)
    monkeypatch.setattr(restoring, "_LEAST_EFFECTIVE", 1)
    apart, refits = refitted(twins, [0, 1], 0, monkeypatch)
    assert refits == 3
    assert apart == pytest.approx(alone, abs=0.4)


def test_screening_spares_only_rows_that_few_draws_can_score(monkeypatch):
    data = survey_frame(1500)
    data.loc[:9, "g"] = "rare"
    fitted = polytomy.fit("y ~ x + g", data)._fitted
    whole = held_out.held_out(fitted, fitted.sample, guess=True)
    monkeypatch.setattr(held_out, "_WORTH_SCREENING", 0)
    quick = held_out.held_out(fitted, fitted.sample, guess=True)
    is_spared = np.isnan(quick.pareto_k)
    assert is_spared.mean() > 0.7 and not is_spared[:10].any()
    assert quick.scores[~is_spared] == pytest.approx(whole.scores[~is_spared], abs=1e-6)
    assert quick.scores == pytest.approx(whole.scores, abs=0.03)
    assert quick.scores.mean() == pytest.approx(whole.scores.mean(), abs=5e-4)
    assert (quick.guesses == whole.guesses).mean() > 0.99


@pytest.mark.parametrize(("copies", "ordered"), [(1, False), (4, True)])
def test_batches_of_draws_give_the_elpd_of_them_all(copies, ordered, monkeypatch):
    data = ordered_frame(3000).assign(g=[f"g{row % 12}" for row in range(3000)])
    given = [data.assign(x=data.x + 0.01 * copy) for copy in range(copies)] if copies > 1 else data
    fit = polytomy.fit("y ~ x + g", given, ordered=ordered and SCALE)
    monkeypatch.setattr(held_out, "_WORTH_SCREENING", np.inf)
    whole = fit.loo()
    monkeypatch.setattr(held_out, "_WORTH_SCREENING", 0)
    quick = fit.loo()
    assert (quick.pareto_k != whole.pareto_k).mean() > 0.4 and np.isfinite(quick.pareto_k).all()
    assert quick.pointwise == pytest.approx(whole.pointwise, abs=0.01)
    # The Monte Carlo error of an elpd from all the draws. One batch for every row would add three times that.
    assert quick.elpd == pytest.approx(whole.elpd, abs=np.sqrt(2 * fit._fitted.model.size / 4000))


def test_a_screened_check_and_loo_share_their_refits(monkeypatch):
    data = survey_frame(600)
    data.loc[:3, "g"] = list("pqrs")
    fit = polytomy.fit("y ~ x + g", data, prior=polytomy.Prior(5, 5), draws=1000)
    monkeypatch.setattr(held_out, "_WORTH_SCREENING", 0)
    monkeypatch.setattr(held_out, "_CHEAP", 0)
    checked = fit.check()
    monkeypatch.delattr(held_out, "refit")
    found = fit.loo()
    assert "refitted" in found.notes[0]
    assert found.elpd == pytest.approx(600 * checked.log_score, abs=0.1)


def test_many_doubtful_rows_are_left_out_in_folds(monkeypatch):
    monkeypatch.setattr(held_out, "_CHEAP", 0)
    fit = polytomy.fit("y ~ x + g", survey_frame(60).assign(g=[f"g{row // 4}" for row in range(60)]), draws=1000)
    assert re.fullmatch(r"Pareto k is high for .* without them, in [3-9] folds\.", fit.loo().notes[0])
