"""Files that released versions saved in format 1 open whole, and answer as they did then.

Version 0.1.0 wrote splines, tree, groups, shared_sd, learned_prior, survey, counts and no_rows. Version 0.2.0 wrote
titles and patterns. Each is that version's own `save` of a fit cut to 4 chains of 10 draws, gzipped, and the JSON
beside it is what that version answered from those draws. Never regenerate these files: they stand for users' own.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polytomy
from polytomy.checks import held_out

FIXTURES = Path(__file__).parent / "fixtures"
WITH_ROWS = ["splines", "tree", "groups", "shared_sd", "learned_prior", "survey", "counts", "titles"]
NAMES = [*WITH_ROWS, "no_rows", "patterns"]


def opened(name, folder):
    path = folder / f"{name}.nc"
    path.write_bytes(gzip.decompress((FIXTURES / f"{name}.nc.gz").read_bytes()))
    return polytomy.load(path)


def assert_answers_as_recorded(fit, name):
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    assert {fact: getattr(fit, fact) for fact in recorded["facts"]} == recorded["facts"]
    assert [line for line in recorded["printed"] if line not in str(fit).splitlines()] == []
    for question in recorded["questions"]:
        table = getattr(fit, question["method"])(**question["arguments"]).table()
        # A slope that is not linear is a finite difference, which keeps about eight digits.
        tolerance = 1e-6 if question["method"] == "effects" else 1e-8
        for column, values in question["table"].items():
            expected = pytest.approx(values, rel=tolerance, abs=1e-11) if column in ("mean", "sd") else values
            assert table[column].tolist() == expected, (question["method"], question["arguments"], column)
    if name in WITH_ROWS:
        table = fit.predict().table()
        for column, labels in recorded["rows"].items():
            assert [str(label) for label in table[column].head(len(labels))] == labels


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_answers_as_it_did(name, tmp_path):
    assert_answers_as_recorded(opened(name, tmp_path), name)


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_can_be_saved_again(name, tmp_path):
    opened(name, tmp_path).save(tmp_path / "again.nc")
    assert_answers_as_recorded(polytomy.load(tmp_path / "again.nc"), name)


@pytest.mark.parametrize("name", WITH_ROWS)
def test_the_rows_can_be_checked(name, tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "_CHEAP", 0)  # so few draws leave many rows in doubt: refit without several at once
    fit = opened(name, tmp_path)
    assert -np.inf < fit.loo().elpd < 0
    assert "Shares observed and predicted" in str(fit.check())


def test_the_index_keeps_its_names_and_time_zone(tmp_path):
    index = opened("titles", tmp_path).simulate(n=1).index
    assert index.names == ["when", "mode"]
    assert str(index.levels[0].tz) == "Europe/Paris"


def test_a_percent_column_is_remembered(tmp_path):
    with pytest.raises(polytomy.PolytomyError, match="held percentages"):
        opened("titles", tmp_path).predict({"x": [1, 2], "share": [0.1, 0.9], "sex": ["f", "m"]})


def test_a_ready_made_square_is_remembered(tmp_path):
    with pytest.raises(polytomy.PolytomyError, match="age2"):
        opened("patterns", tmp_path).effects(
            "age", {"age": [30], "age2": [900], "state": ["Ohio"], "region": ["Midwest"]}
        )


def test_a_factors_effects_stay_independent_with_one_sd(tmp_path):
    """That is what `(0 + sex | g)` means in format 1."""
    fit, count = opened("shared_sd", tmp_path), 500
    coefficients = fit.coefficients()
    table, draws = coefficients.table(), coefficients.draws().reshape(40, -1)
    spreads = table[table["versus"] == "each other"]
    assert spreads["outcome"].tolist() == ["a or b or c", "b or c"]
    assert spreads["term"].tolist() == ["sd(g:sex)"] * 2

    new = pd.DataFrame({"g": np.repeat([f"unseen {level}" for level in range(count)], 2), "sex": ["f", "m"] * count})
    a, b, c = np.moveaxis(fit.predict(new).draws().reshape(40, count, 2, 3), -1, 0)
    for outcome, log_odds, sd in zip("ab", [np.log(a / (b + c)), np.log(b / c)], draws[:, spreads.index].T):
        own = table[table["outcome"] == outcome].reset_index().set_index("term")["index"]
        fixed = draws[:, [own["Intercept"]]] + draws[:, [own["sex[m]"]]] * [0, 1]
        effects = ((log_odds - fixed[:, None]) / sd[:, None, None]).reshape(-1, 2)  # standard normal, if so
        error = 1 / np.sqrt(len(effects))
        assert effects.mean(axis=0) == pytest.approx([0, 0], abs=4 * error)
        assert effects.std(axis=0) == pytest.approx([1, 1], abs=4 * error / np.sqrt(2))
        assert np.corrcoef(effects.T)[0, 1] == pytest.approx(0, abs=4 * error)
