import operator
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import slow, softmax_by_hand, survey_frame
from scipy.stats import rankdata

import polytomy
from polytomy import PolytomyError
from polytomy.answers import answer, operations, source

DATA = survey_frame(150)
FIT = polytomy.fit("y ~ x + age + g * sex", DATA, draws=1)
ROWS = DATA[:6].assign(x=[0, 1, np.nan, 0, 2, 0], age=30, g="u", sex="F").set_axis([5, 3, 9, 8, 1, 2])
QUESTIONS = [
    lambda: FIT.predict(by=["g", "sex"]),
    lambda: FIT.predict(at={"age": [30, 50, 70]}, by="sex"),
    lambda: FIT.predict(by=[]),
    lambda: FIT.predict(ROWS),
    lambda: FIT.effects("sex", by="g"),
    lambda: FIT.coefficients(),
]
SIGNS = [operator.add, operator.sub, operator.mul, operator.truediv]


def frame(estimates):
    """The keys, and each row's draws as one cell."""
    table, draws = estimates.table(), estimates.draws()
    keys = table.iloc[:, : list(table).index("mean")]
    return keys.assign(draws=list(draws.reshape(-1, len(table)).T))


def step(rng, estimates, expected):
    """One random operation, on the estimates and by hand."""
    keys, kind = list(expected.columns[:-1]), rng.choice(["number", "other", "one", "some", "sum", "contrast", "rank"])
    sign, key = SIGNS[rng.integers(4)], rng.choice(keys) if keys else None
    rest = [own for own in keys if own != key]
    groups = [part for _, part in expected.groupby(rest, sort=False)] if rest else [expected]
    if kind == "other":
        other = FIT.predict(by=rng.choice(["g", "sex"]).item())
        other = other if set(expected.get("outcome", "abc")) == set("abc") else other["a"]
        theirs = frame(other)
        shared = [own for own in keys if own in theirs]
        if all(set(expected[own]) == set(theirs[own]) for own in shared):
            both = expected.merge(theirs, **({"on": shared} if shared else {"how": "cross"}))
            draws = [sign(*pair) for pair in zip(both.pop("draws_x"), both.pop("draws_y"))]
            return sign(estimates, other), both.assign(draws=draws)
    elif key and kind in ("one", "some"):
        values = rng.permutation(expected[key].unique())[: 1 if kind == "one" else 2].tolist()
        kept = expected[expected[key].isin(values)]
        if kind == "one":
            return estimates.select(**{key: values[0]}), kept.drop(columns=key)
        return estimates.select(**{key: values}), kept
    elif key and kind == "sum":
        rows = [own[:1].drop(columns=key).assign(draws=[np.sum(list(own["draws"]), axis=0)]) for own in groups]
        return estimates.sum(key), pd.concat(rows)
    elif key and kind == "rank":
        ranks = [
            own.assign(draws=list(rankdata(-np.stack(own["draws"]), "min", axis=0, nan_policy="omit")))
            for own in groups
        ]
        return estimates.rank(key), pd.concat(ranks)
    elif key and kind == "contrast" and len(groups[0]) > 1 and not expected[key].astype(str).str.contains(" ").any():
        pairs, rows = rng.random() < 0.5, []
        for own in groups:
            for first in range(len(own) - 1 if pairs else 1):
                start, later = own.iloc[first], own[first + 1 :]
                names = [f"{label} - {start[key]}" for label in later[key]]
                rows.append(later.assign(**{key: names}, draws=[values - start["draws"] for values in later["draws"]]))
        return estimates.contrast(key, pairs), pd.concat(rows)
    if rng.random() < 0.5 or sign is operator.truediv:
        return sign(estimates, 2.5), expected.assign(draws=[sign(own, 2.5) for own in expected["draws"]])
    return sign(np.float64(2.5), estimates), expected.assign(draws=[sign(2.5, own) for own in expected["draws"]])


@pytest.mark.parametrize("seed", [*range(21), *map(slow, range(21, 40))])
def test_every_operation_equals_the_same_on_the_draws(seed, monkeypatch):
    if seed % 3 == 0:  # nothing is kept, and every block is a few quantities
        monkeypatch.setattr(answer, "_WORTH_KEEPING", 0)
        for module in (source, operations):
            monkeypatch.setattr(module, "BLOCK_ELEMENTS", 7000)
    rng = np.random.default_rng(seed)
    estimates = QUESTIONS[rng.integers(len(QUESTIONS))]()
    expected = frame(estimates)
    for _ in range(3):
        estimates, expected = step(rng, estimates, expected)
        found, keys = frame(estimates), list(expected.columns[:-1])
        both = expected.merge(found, on=keys) if keys else expected.merge(found, how="cross")
        assert len(both) == len(expected) == len(found) == len(estimates)
        assert np.allclose(np.stack(both["draws_x"]), np.stack(both["draws_y"]), rtol=1e-9, atol=1e-12, equal_nan=True)
        expected = found
    draws = np.stack(expected["draws"])
    assert np.allclose(estimates.mean(), draws.mean(axis=1), equal_nan=True)
    between = np.where(np.isnan(draws[:, 0]), np.nan, ((draws > 0) & (draws < 1)).mean(axis=1))
    assert np.allclose(estimates.probability(above=0, below=1)["probability"], between, equal_nan=True)
    assert np.array_equal(pickle.loads(pickle.dumps(estimates)).draws(), estimates.draws(), equal_nan=True)
    assert estimates.title in " ".join(str(estimates).split())


def test_rows_keep_their_order_and_results_say_what_they_are():
    by_g, overall = FIT.predict(by="g"), FIT.predict(by=[])
    assert np.allclose((overall - by_g).draws(), np.tile(overall.draws(), 3) - by_g.draws())
    assert list(by_g.contrast("g").table()["g"]) == ["v - u"] * 3 + ["w - u"] * 3
    lead = by_g["a"] - by_g["b"]
    assert lead.title == "Probability of y: a - b"
    assert lead.notes == by_g.notes
    assert lead["v"].title == "Probability of y: a - b, for g = v"
    assert by_g[["a", "b"]].sum("outcome").title == "Probability of y: a + b"
    assert lead.rank("g").title.startswith("Rank by g (1 is the largest)")
    units = [own._answer.unit for own in (lead, -lead, 100 * lead, 1 - by_g, by_g / overall, by_g / overall - 1)]
    assert units == ["difference", "difference", "", "probability", "ratio", "skewed"]


def test_ratios_are_summarised_by_their_logs_unless_they_can_be_negative():
    by_g = FIT.predict(by="g")
    ratio = by_g["a"] / by_g["b"]
    assert (1 / ratio).table()["lower"].to_numpy() == pytest.approx(1 / ratio.table()["upper"].to_numpy())
    assert "median" in str(ratio) and "mean" not in str(ratio)
    signed = (by_g["a"] - by_g["a"].mean()[0])["u"] / by_g["b"]["u"]
    assert signed.table()["lower"][0] < 0 < signed.table()["upper"][0]


def test_edges():
    assert not len((2 * FIT.predict(DATA[:0])).sum("outcome").table())
    assert "age" in FIT.predict(at={"age": [20, 30, 40]}).select(age={20: 0, 30: 0}.keys()).table()
    assert sum([BY_G["a"], BY_G["b"]])._answer.unit == "probability"
    weighted = polytomy.fit("y ~ x", DATA, survey=polytomy.Survey("age"), draws=1)
    assert "both sides" in (weighted.predict(DATA, weights="age") - weighted.predict(by=[])).notes[-1]


def test_a_repeated_index_keeps_its_people_apart():
    rows = FIT.predict(DATA[:4].set_axis([7, 7, 8, 7]))
    assert rows.sum("outcome").mean() == pytest.approx(np.ones(4))
    assert np.allclose((rows / rows["a"]).draws()[..., 4], rows.draws()[..., 4] / rows.draws()[..., 3])


def test_row_by_row_arithmetic_stays_in_blocks():
    rows = FIT.predict(survey_frame(12_000))  # all its draws would take 290 MB
    tracemalloc.start()
    (rows["a"] - rows["b"]).probability(above=0), rows["a"].sum("row").table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


def test_effects_as_ratios_pairs_and_steps():
    levels = FIT.predict(at={"g": "all"})
    for scale in ("difference", "ratio"):
        found, expected = FIT.effects("g", scale=scale, pairs=True), levels.contrast("g", True, scale)
        assert np.allclose(found.draws(), expected.draws())
        assert list(found.table()["contrast"]) == list(expected.table()["g"])
    now, later = (FIT.predict(DATA.assign(age=DATA.age + years), by="sex") for years in (0, 10))
    assert np.allclose(FIT.effects({"age": "+10"}, by="sex").draws(), (later - now).draws())
    assert np.allclose(FIT.effects({"age": "+10"}, by="sex", scale="ratio").draws(), (later / now).draws())
    assert list(FIT.effects(scale="ratio").table()["contrast"].unique()) == ["+1", "v / u", "w / u", "M / F"]


def test_at_takes_all_and_mean():
    found = FIT.predict(at={"g": "u", "sex": "all", "age": "mean", "x": ["mean", 0]})
    assert list(found.table()["sex"].unique()) == ["F", "M"]
    assert np.allclose(
        found.draws()[..., :3], softmax_by_hand(FIT, {"Intercept": 1, "age": DATA.age.mean(), "x": DATA.x.mean()})
    )
    named = polytomy.fit("y ~ g", DATA.assign(g=DATA.g.replace("u", "all")), draws=1)
    assert len(named.predict(at={"g": "all"})) == 3


def test_a_saved_fits_answers_combine_with_the_originals(tmp_path):
    FIT.save(tmp_path / "fit.nc")
    assert not (polytomy.load(tmp_path / "fit.nc").predict(by="g") - FIT.predict(by="g")).draws().any()


BY_G = FIT.predict(by="g")
CROSSING = FIT.crossover("age", ("a", "b"), at={"sex": "all"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BY_G - polytomy.fit("y ~ g", DATA, draws=1).predict(by="g"), "different fits"),
        (lambda: BY_G - BY_G[["u", "v"]], "g = w, outcome = a has no partner"),
        (lambda: BY_G.select(g="x"), "No row has g = 'x'"),
        (lambda: BY_G.select(sex="F"), "not a key"),
        (lambda: BY_G["mean"], r"Use table\(\)"),
        (lambda: FIT.coefficients(pairs=True)["b"], "both 'outcome' and 'versus'"),
        (lambda: BY_G[["u"]].contrast("g"), "nothing to contrast"),
        (lambda: FIT.effects(["x", "g"]).contrast("term"), "no partner"),
        (lambda: BY_G + np.ones(9), "not ndarray"),
        (lambda: FIT.effects("sex", scale="ratio")[["a", "b"]].sum("outcome"), "Sum the probabilities first"),
        (lambda: BY_G.rank(), "needs the name of a key"),
        (lambda: BY_G / 0, "divided by zero"),
        (lambda: BY_G > 0.5, "probability"),
        (lambda: BY_G.probability(), "above, below or both"),
        (lambda: CROSSING.contrast("sex"), "do not cross"),
        (lambda: CROSSING.probability(above=500), "not sought that far"),
        (lambda: FIT.effects({"age": 10}), "'\\+10'"),
        (lambda: FIT.effects({"g": "+1"}), "categorical"),
        (lambda: FIT.predict(at={"g": "mean"}), "no mean"),
        (lambda: FIT.predict(at={"x": "all"}), "too many values"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(PolytomyError, match=message):
        call()
