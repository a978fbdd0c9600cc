"""Long and wide tables of choices, and what is wrong with some."""

import numpy as np
import pandas as pd
import pytest
from offers import LONG, WIDE, long_frame, widened

import polytomy
from polytomy import Choices, PolytomyError

DATA, TERMS = long_frame(120), "cost + each(time) + seat + income"


def means(formula, data, choices=LONG, **options):
    return polytomy.fit(formula, data, choices=choices, draws=1000, **options).coefficients().mean()


EXPECTED = means(f"chosen ~ {TERMS}", DATA)


@pytest.mark.parametrize("separator", "._")
def test_wide_and_long_give_the_same_fit(separator, tmp_path):
    wide = widened(DATA, separator)
    wide.to_csv(tmp_path / "wide.csv")
    for data in (wide, tmp_path / "wide.csv"):
        assert means(f"mode ~ {TERMS}", data, WIDE) == pytest.approx(EXPECTED, abs=1e-3)


@pytest.mark.parametrize("marks", [(False, True), ("no", "yes"), ("FALSE", "TRUE"), (0.0, 1.0)])
def test_long_data_as_users_keep_it(marks, tmp_path):
    data = DATA.assign(chosen=np.array(marks)[DATA.chosen]).sort_values("alt", ascending=False, kind="stable")
    data.sort_values("case", kind="stable").to_csv(tmp_path / "long.csv", index=False)
    assert means(f"chosen ~ {TERMS}", tmp_path / "long.csv") == pytest.approx(EXPECTED, abs=1e-3)
    assert means(f"chosen ~ {TERMS}", data) == pytest.approx(EXPECTED, abs=1e-3)


def test_tasks_by_two_columns_and_rows_that_were_not_on_offer():
    absent = DATA.drop_duplicates("case").assign(alt="ship", chosen=0, cost=np.nan, av=0)
    data = pd.concat([DATA.assign(av=1), absent]).eval("round = (case - 1) // 30")
    choices = Choices(task=["person", "round"], option="alt", available="av")
    assert means(f"chosen ~ {TERMS}", data, choices) == pytest.approx(EXPECTED, abs=1e-3)


def test_options_need_no_names():
    named, numbered = (means("chosen ~ 0 + cost + seat", DATA, own) for own in (LONG, Choices(task="case")))
    assert numbered == pytest.approx(named, abs=1e-3)


def test_a_dot_stands_for_neither_the_task_nor_the_option():
    data = DATA[["case", "alt", "chosen", "cost", "income"]]
    assert means("chosen ~ .", data) == pytest.approx(means("chosen ~ cost + income", data))


@pytest.mark.parametrize("name", ["cost", "seat", "income", "chosen"])
def test_a_missing_cell_drops_its_whole_task(name):
    row = DATA.index[(DATA.case == 7) & (DATA.chosen == 0)][-1]
    data = DATA.assign(**{name: DATA[name].mask(DATA.index == row)})
    fit = polytomy.fit(f"chosen ~ {TERMS}", data, choices=LONG, draws=1000)
    assert fit.nobs == 119 and f"Dropped 1 of 120 tasks with missing values: {name!r} in 1." in fit.notes
    assert fit.coefficients().mean() == pytest.approx(means(f"chosen ~ {TERMS}", DATA[DATA.case != 7]), abs=1e-3)


IN_TASK = DATA.case == 7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(chosen=DATA.chosen.mask(IN_TASK, 0)), "task 7, no option was chosen"),
        (DATA.assign(chosen=DATA.chosen.mask(IN_TASK, 1)), "task 7, more than one option was chosen"),
        (DATA.assign(alt=DATA.alt.mask(IN_TASK, "bus")), r"task 7, an option comes more than once \('bus'\)"),
        (DATA.assign(chosen=DATA.chosen.mask(IN_TASK, 2)), "'chosen' must be 1 where .* holds '2'"),
        (DATA.assign(case=DATA.case.mask(IN_TASK)), "'case', which Choices names, is missing"),
        (DATA.assign(n=DATA.n.mask(IN_TASK, DATA.chosen)), "task 7, 'n' differs from option to option"),
        (DATA.assign(person=DATA.person.mask(IN_TASK, DATA.chosen)), "task 7, 'person' differs"),
        (DATA.assign(cost=DATA.cost.mask(DATA.index % 40 == 0, 999)), "999"),
    ],
)
def test_bad_long_data_names_the_task(data, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit("chosen ~ cost + (1 | person)", data, choices=LONG, counts="n")


def test_bad_wide_data_names_the_row_or_the_column():
    wide = widened(DATA).reset_index(drop=True)
    taken = wide["mode"][5]
    for data, message in [
        (
            wide.assign(**{f"av.{taken}": wide[f"av.{taken}"].mask(wide.index == 5, 0)}),
            "row 5, the chosen option was not",
        ),
        (wide.drop(columns="cost.bus"), r"'bus' has the column .* but none for 'cost'"),
        (wide.assign(mode=wide["mode"].mask(wide.index == 5, "ship")), "'ship' in row 5, but there is no column"),
        (wide.assign(cost=1.0), "'cost' beside columns such as 'cost.air'"),
        (wide.rename(columns=lambda name: name.replace("cost.", "cost")), "nor one for each option, named like"),
        (wide.assign(cost_bus=1.0), "are for the same option"),
        (wide.filter(regex="^(?!av)"), r"available='av'\) needs a column for each option"),
    ]:
        with pytest.raises(PolytomyError, match=message):
            polytomy.fit("mode ~ cost + time", data, choices=WIDE)


def test_a_stray_column_is_not_taken_for_an_option():
    wide = widened(long_frame(60, offered=1))
    expected = means("mode ~ 0 + time", wide, Choices())
    assert means("mode ~ 0 + time", wide.assign(time_waiting_bus=1.0), Choices()) == pytest.approx(expected)
    with pytest.raises(PolytomyError, match="Nobody chose 'stamp'"):
        means("mode ~ 0 + time", wide.assign(time_stamp=1.0), Choices())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("chosen ~ cost", {"tree": ["air", ["bus", "car", "rail"]]}, "tree or ordered cannot be used with choices"),
        ("chosen ~ cost", {"ordered": True}, "tree or ordered cannot"),
        ("chosen ~ cost", {"device": "cuda"}, "device='cuda' cannot be used with choices"),
        ("cbind(chosen, n) ~ cost", {}, r"cbind\(\) cannot"),
        ("chosen ~ cost + (1 | alt)", {}, "a group must hold whole tasks"),
        ("chosen ~ cost + (cost | person)", {}, r"Write \(0 \+ price \| person\)"),
        ("chosen ~ cost", {"survey": polytomy.Survey(subset='alt != "air"')}, "cannot be part of the design"),
        ("chosen ~ cost", {"choices": Choices()}, "If the data is long"),
        ("chosen ~ .", {"choices": WIDE}, "in wide data cannot"),
        ("chosen ~ cost", {"choices": "case"}, "must be a polytomy.Choices"),
    ],
)
def test_what_cannot_be_combined_is_refused_by_name(formula, options, message):
    with pytest.raises(PolytomyError, match=message):
        polytomy.fit(formula, DATA, **{"choices": LONG} | options)


def test_one_options_column_can_also_pick_the_tasks():
    wide = widened(long_frame(200, offered=1))
    fit = polytomy.fit("mode ~ cost", wide, choices=Choices(), survey=polytomy.Survey(subset="`cost.air` < 5"))
    assert fit.nobs == (wide["cost.air"] < 5).sum() and fit.categories == ["air", "bus", "car", "rail"]
    with pytest.raises(PolytomyError, match="'cost' beside columns"):
        fit.predict(wide.assign(cost=1.0))


def test_a_mistyped_cell_that_makes_an_attribute_is_noted():
    data = DATA.assign(income=DATA.income.mask(DATA.index == 0, 36))
    assert "only in task 1, but" in " ".join(polytomy.fit("chosen ~ cost + income", data, choices=LONG).notes)


def test_dask_is_refused():
    import dask.dataframe as dd

    with pytest.raises(PolytomyError, match="choices cannot be used with a Dask"):
        polytomy.fit("chosen ~ cost", dd.from_pandas(DATA, npartitions=2), choices=LONG)


WIDENED = widened(long_frame(120, offered=1))


def wide_fit(terms, data, **options):
    return polytomy.fit(f"mode ~ {terms}", data, choices=Choices(), draws=1000, **options)


def test_a_wide_attribute_remembers_its_percent_signs(tmp_path):
    costs = WIDENED.filter(like="cost.")
    WIDENED.assign(**costs.map(lambda own: f"{own:.1f}%")).to_csv(tmp_path / "wide.csv")
    with pytest.raises(PolytomyError, match="held percentages"):
        wide_fit("cost", tmp_path / "wide.csv").predict(WIDENED.assign(**costs / 100))


def test_text_in_one_options_column_does_not_make_categories_of_the_others():
    with pytest.raises(PolytomyError, match="'cost.bus' holds text, such as 'free', where 'cost.air' holds numbers"):
        wide_fit("cost", WIDENED.round().assign(**{"cost.bus": "free"}))
    assert "0" in wide_fit("seat", WIDENED.assign(**{"seat.bus": 0}))._fitted.model.variables["seat"].levels


def test_an_option_whose_name_ends_in_anothers_is_never_passed_over_in_silence():
    data = WIDENED.rename(columns={"cost.bus": "cost.shared_car"}).replace({"mode": {"bus": "shared_car"}})
    with pytest.raises(PolytomyError, match="Passed over 'cost.shared_car'"):
        wide_fit("cost", data)
    assert "Passed over 'cost.shared_car'" in wide_fit("0 + cost", WIDENED).predict(data, by=[]).notes[0]


def test_a_columns_own_missing_codes_add_to_its_attributes():
    data = WIDENED.copy()
    data.loc[1, "cost.air"], data.loc[2, "cost.bus"] = 500, -5
    assert wide_fit("cost", data, missing={"cost": [-5], "cost.air": [500]}).nobs == 118


def test_a_predictor_may_begin_like_an_attribute():
    data = WIDENED.assign(time_of_day=["am", "pm"] * 60)
    fit = wide_fit("time + time_of_day", data)
    assert fit.predict(data).mean() == pytest.approx(fit.predict().mean())
    with pytest.raises(PolytomyError, match="no column 'time'"):
        wide_fit("time + time_of_day", data[["mode", "time_of_day"]])


def test_tasks_may_be_a_parquet_files_index(tmp_path):
    DATA.set_index(["case", "alt"]).to_parquet(tmp_path / "long.parquet")
    assert means(f"chosen ~ {TERMS}", tmp_path / "long.parquet") == pytest.approx(EXPECTED, abs=1e-3)


def test_stacked_copies_can_be_grouped_by_a_column_outside_the_model():
    copies = [DATA.assign(cost=DATA.cost + number * DATA.time / 9, copy=number) for number in (1, 2)]
    fit = polytomy.fit("chosen ~ cost", pd.concat(copies), choices=LONG, imputations="copy", draws=1000)
    assert len(fit.predict(by="person")) == 30 * 4
