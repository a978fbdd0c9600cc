"""A guard or a fact holds on every path to an answer."""

import pickle
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import slow, survey_frame

import polytomy
from polytomy import PolytomyError
from polytomy.checks import held_out
from polytomy.display import sentences
from polytomy.rows.patterns import Patterns

REGIONS = ["North", "South", "East", "West", "Centre", "Islands"]
DATA = survey_frame(600).assign(region=np.resize(REGIONS, 600), n=1)


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def spread(data):
    return dd.from_pandas(data, npartitions=4)


@pytest.fixture(scope="module")
def fit():
    return polytomy.fit("y ~ x + (1 | region)", DATA, draws=1000)


@pytest.mark.parametrize("slip", ["south", "SOUTH.", "Suoth", "Sout"])
def test_a_misspelt_group_is_refused_on_every_path(fit, slip):
    census = DATA.replace("South", slip).sort_values("region", ignore_index=True)
    few = census[census.region.isin(["North", slip])]
    for ask in (
        lambda: fit.effects({"region": ("North", slip)}),
        lambda: fit.predict(at={"region": slip}),
        lambda: fit.crossover("x", ("a", "b"), at={"region": slip}),
        lambda: fit.plot.curves("x", at={"region": slip}),
        lambda: fit.effects("x", census, weights="n"),
        lambda: fit.predict(spread(census), weights="n"),
        lambda: fit.effects("x", spread(census)),
        lambda: fit.predict(few, weights="n"),
        lambda: fit.predict(few),
        lambda: fit.simulate(few),
    ):
        with pytest.raises(PolytomyError, match="Did you mean 'South'"):
            ask()


def test_a_census_that_names_groups_otherwise_is_refused(fit):
    census = DATA.replace("South", "S.")
    for table in (census, spread(census), census[census.region.isin(["North", "S."])]):
        for ask in (fit.predict, lambda data, weights: fit.effects("x", data, weights=weights)):
            with pytest.raises(PolytomyError, match="levels of 'region' do not match"):
                ask(table, weights="n")


def test_a_truly_new_group_is_drawn_and_noted(fit):
    assert "'Overseas'" in fit.effects({"region": ("North", "Overseas")}).notes[0]
    assert "'Overseas'" in fit.predict(DATA.assign(region="Overseas"), weights="n").notes[0]
    both = pd.concat([DATA, DATA[:1].assign(region="Eest")])
    assert "'Eest'" in fit.predict(both, weights="n").notes[0]
    schools = polytomy.fit("y ~ (1 | s)", DATA.assign(s=[f"School {'ABCDEF'[row % 6]}" for row in range(600)]))
    assert "New levels" in schools.predict({"s": "School G"}).notes[0]


def test_dask_gives_the_notes_of_the_whole_table(fit):
    rows = DATA.assign(x=DATA.x.mask(DATA.index % 50 == 0).mask(DATA.index == 3, 7.0))
    assert fit.predict(spread(rows), by="sex").notes == fit.predict(rows, by="sex").notes
    options = {"missing": {"age": [18, 17], "g": "u"}, "draws": 1000}
    assert (
        polytomy.fit("y ~ age + g", spread(DATA), **options).notes == polytomy.fit("y ~ age + g", DATA, **options).notes
    )


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (DATA.x.mask(DATA.index == 599, 999), "999 in 1 row"),
        (DATA.age.astype(str).mask(DATA.index >= 590, "refused"), "'refused' is not a number"),
        (DATA.g.mask(DATA.index >= 590, "-"), "placeholder"),
    ],
)
def test_dask_stops_where_a_data_frame_does(column, message):
    data = pd.concat([DATA.assign(k=column), DATA.assign(k=column.iloc[0] if column.dtype != float else DATA.x / 2)])
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("y ~ k", dd.from_pandas(data.reset_index(drop=True), npartitions=2))


def test_partitions_read_a_column_as_the_whole_would():
    data = DATA.assign(
        y=pd.Categorical(np.resize(["high", "dk", "low", "mid"], 600), ["low", "mid", "high", "dk"]),
        code=np.repeat(["06", "12", "13", "14"], 150),
        height=np.repeat(["1,730", "1,5", "1,625", "2"], 150),
        flag=DATA.index % 2,
    ).rename(columns={"x": 7})[["y", "code", "height", "flag", 7]]
    local, found = (polytomy.fit("y ~ .", own, missing={"y": "dk"}, draws=1000) for own in (data, spread(data)))
    assert found.categories == ["low", "mid", "high"]
    assert found._fitted.model.variables["height"].high == 2
    keys = ["term", "contrast", "outcome"]
    pd.testing.assert_frame_equal(found.effects().table()[keys], local.effects().table()[keys], check_dtype=False)
    assert found._fitted.patterns.implied == local._fitted.patterns.implied != {}


def test_row_by_row_on_dask_works_as_its_message_says(fit):
    data = spread(DATA)
    with pytest.raises(PolytomyError) as refusal:
        fit.predict(data)
    found = data.map_partitions(lambda rows: fit.predict(rows).table(), meta=fit.predict(data.head(0)).table())
    assert "lambda rows: fit.predict(rows).table(), meta=fit.predict(data.head(0)).table()" in str(refusal.value)
    assert found.compute()["mean"].to_numpy() == pytest.approx(fit.predict(DATA).mean())


def test_by_uses_the_fitted_rows_own_values():
    columns, frame = {name: DATA[name].to_numpy().copy() for name in ("y", "x", "age")}, DATA.copy()
    fits = [polytomy.fit("y ~ x", own, draws=1000) for own in (columns, frame, pl.from_pandas(DATA).lazy())]
    columns["age"].sort()
    frame.loc[:, "age"] = 0
    for fit in fits:
        assert fit.predict(by="age").mean() == pytest.approx(fit.predict(DATA, by="age").mean())


def test_a_lazy_table_that_comes_back_in_another_order_is_refused():
    fit = polytomy.fit("y ~ x", pl.from_pandas(DATA).lazy().sort(pl.int_range(pl.len()).shuffle()), draws=1000)
    with pytest.raises(PolytomyError, match="changed since the fit"):
        fit.predict(by="region")


@pytest.mark.parametrize("rows", [60, 3000, slow(20_000)])
def test_check_and_loo_give_one_score(rows, monkeypatch):
    data = survey_frame(rows).assign(x=lambda own: own.x.mask(own.index == 0, rows))
    data.loc[0, "y"] = (
        polytomy.fit("y ~ x", data[1:], draws=1000).predict(at={"x": 50}).table().sort_values("mean")["outcome"].iloc[0]
    )
    fit = polytomy.fit("y ~ x", data, draws=1000)
    found = fit.loo()
    assert "refitted" in found.notes[0]
    monkeypatch.setattr(held_out, "refit", lambda *own: pytest.fail("it refitted again"))
    assert fit.check().log_score == pytest.approx(found.elpd / rows)


def test_every_answer_pickles(fit, monkeypatch):
    monkeypatch.setattr("polytomy.answers.answer._WORTH_KEEPING", 0)
    for answer in (fit.predict(DATA[:5]), fit.predict(by="region"), fit.effects(), fit.coefficients(scale="odds")):
        copy = pickle.loads(pickle.dumps(answer))
        pd.testing.assert_frame_equal(copy.table(), answer.table())
        assert np.array_equal(copy.mean(), answer.mean())


def test_the_report_of_a_dask_fit_averages_over_its_rows():
    fit = polytomy.fit("y ~ sex + g + x", spread(DATA), draws=1000)
    story, expected = sentences.tell(fit._fitted, 1e8), fit.effects("sex").table()
    assert (abs(story.table["mean"][:3] / 100 - expected["mean"]) < 0.3 * expected["sd"]).all()
    assert "Averaged over the 600" in " ".join(fit.plot.curves("x", by="sex").get_supxlabel().split())


def test_a_file_with_neither_rows_nor_patterns_learns_from_the_rows_given():
    data = DATA.assign(age2=DATA.age**2)
    fitted = polytomy.fit("y ~ age + age2", data, draws=1000)._fitted
    with pytest.raises(PolytomyError, match="in place of age2"):
        polytomy.Fit(replace(fitted, sample=None, given=None, kept_patterns=Patterns())).predict(data, at={"age": 30})
