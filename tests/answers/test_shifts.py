"""Many settings from one pass over the rows, against a pass for each."""

import numpy as np
import pytest
from helpers import survey_frame

import polytomy
from polytomy import Survey
from polytomy.answers import averaging
from polytomy.posterior import predictor

pytestmark = pytest.mark.usefixtures("brief_chains")
DATA = survey_frame(300, 4).assign(c=np.arange(300) % 10, w=np.linspace(1, 3, 300))


def both_ways(monkeypatch, ask):
    """Also whether the first was by multiplying."""
    calls, sums = [], predictor.Predictor.shifted_sums
    monkeypatch.setattr(predictor.Predictor, "shifted_sums", lambda *own: calls.append(1) or sums(*own))
    quick = ask().draws()
    monkeypatch.setattr(averaging, "_WORTH_MULTIPLYING", np.inf)
    return quick, ask().draws(), bool(calls)


@pytest.mark.parametrize(
    ("terms", "options", "at", "is_additive"),
    [
        ("x + g", {"reference": "c"}, {"g": "all"}, True),
        ("cr(age, df=3) * g + x", {}, {"age": [20, 50, 80], "g": "all"}, True),
        ("x * sex + g", {}, {"g": "all", "sex": "F"}, True),
        ("x + (1 | c)", {}, {"c": [1, 2, 99]}, True),
        ("x + g", {"survey": Survey("w", clusters="c")}, {"g": "all"}, True),
        ("x * g", {}, {"g": "all"}, False),
        ("I(x * age) + g", {}, {"x": [0, 1]}, False),
        ("age + (1 + x || g)", {}, {"g": "all"}, False),
        ("age + (0 + x | g)", {}, {"x": [0, 1]}, False),
        ("x + g", {"tree": ["a", ["b", "c", "d"]]}, {"g": "all"}, False),
    ],
)
@pytest.mark.filterwarnings("ignore::polytomy.ConvergenceWarning")
def test_the_same_draws(terms, options, at, is_additive, monkeypatch):
    fit, by = polytomy.fit(f"y ~ {terms}", DATA, draws=400, **options), [] if "sex" in at else "sex"
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", np.inf)
    # Of 18 cells, that makes batches which split a setting.
    monkeypatch.setattr(averaging, "_BLOCK_ELEMENTS", 9 * 4 * fit._fitted.posterior.count)
    quick, plain, multiplied = both_ways(monkeypatch, lambda: fit.predict(at=at, by=by))
    assert multiplied == is_additive
    assert quick == pytest.approx(plain, abs=1e-12)


@pytest.mark.parametrize("far", [3, 20, 200, 5000])
@pytest.mark.parametrize("stretch", [1, 60])
def test_far_settings_and_rows_keep_their_digits_in_single_precision(far, stretch, monkeypatch):
    fit, rows = polytomy.fit("y ~ x + age", DATA, draws=400), DATA.assign(age=50 + stretch * (DATA.age - 50))
    monkeypatch.setattr(predictor, "_WORTH_FLOAT32", 0)
    quick, plain, multiplied = both_ways(monkeypatch, lambda: fit.predict(rows, at={"x": [0, far, -far]}))
    assert multiplied == (far < 5000)
    assert quick.min() > 0
    assert quick == pytest.approx(plain, rel=1e-3, abs=1e-15)
