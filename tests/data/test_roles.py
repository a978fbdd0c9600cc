"""A column's role decides its type, in a file as in a data frame, and no other column has a say."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from helpers import slow, survey_frame, typed

import polytomy
from polytomy import PolytomyError, read
from polytomy.data.request import LABELS, NUMBER

pytestmark = pytest.mark.usefixtures("brief_chains")
DATA = survey_frame()
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
}
KINDS = ["frame", *WRITERS]


@pytest.fixture
def stored(tmp_path):
    def store(frame, kind, name="data"):
        if kind == "frame":
            return frame
        WRITERS[kind](frame, path := tmp_path / f"{name}.{kind}")
        return path

    return store


def fit(formula, data, **options):
    return polytomy.fit(formula, data, draws=1000, **options)


def random_table(rng, rows=120):
    def with_gaps(values, gap):
        return pd.Series(values).mask(rng.random(rows) < 0.05, gap)

    return pd.DataFrame(
        {
            "y": with_gaps(rng.choice(rng.choice(["1.1", "1.10", "010", "0010", "2", "1,2"], 3, False), rows), ""),
            "state": with_gaps(rng.choice(["01", "06", "12", "36"], rows), ""),
            "site": rng.choice(["007", "7", "1e3", "1000", "90210"], rows),
            "dose": with_gaps(rng.choice([0.1, 0.2, 0.3, 99.9], rows), np.nan).astype(np.float32),
            "x": with_gaps(rng.normal(size=rows) * 10.0 ** rng.integers(-3, 4), np.nan).astype(np.float32),
            "age": with_gaps(rng.integers(18, 90, rows), np.nan),
        }
    )


def unused_columns(rng, rows):
    cells = {
        "ticked": ["1,2", "1", "2,10"],
        "german": ["1,5", "1.200,50"],
        "note": ["a; b", "c; d | e", 'x; "y"\nz'],
        "twins": ["Cook", "cook", "-", "NA", "Total"],
        "when": ["01/02/2024", "refused", "999"],
    }
    return {name: rng.choice(cells[name], rows) for name in rng.choice(list(cells), 2, False).tolist()}


@pytest.mark.parametrize("seed", [0, slow(1)])
def test_every_pairing_of_formats_gives_one_answer_whatever_else_the_table_holds(stored, seed):
    rng = np.random.default_rng(seed)
    table, formula = random_table(rng), "y ~ x + I(dose <= 0.2) + age + state + C(site)"
    wider = pd.DataFrame(unused_columns(rng, len(table))).join(table)
    wider = wider[rng.permutation(wider.columns)]
    sources = [stored(own, kind, name) for name, own in (("plain", table), ("wider", wider)) for kind in KINDS]
    sources += [read(source) for source in sources[1:6]]
    expected = fit(formula, table, missing={"dose": [99.9]})
    assert expected.categories == sorted(set(table["y"]) - {""}, key=expected.categories.index)
    assert expected.nobs == len(table.replace("", np.nan).dropna().query("dose < 1"))
    predictions = expected.predict(table).mean()
    for source in sources:
        found = fit(formula, source, missing={"dose": [99.9]})
        assert found.categories == expected.categories
        np.testing.assert_array_equal(found.coefficients().draws(), expected.coefficients().draws())
        for other in sources[:6]:
            np.testing.assert_array_equal(found.predict(other).mean(), predictions)
    for source in sources[6:]:
        np.testing.assert_array_equal(expected.predict(source).mean(), predictions)


def test_no_column_sets_anothers_decimal_mark(saved):
    path = saved('income,ticked,weight\n"76,600","1,2",1.049\n"12,000",1,2.250\n950,2,1.100\n')
    for frame in (typed(path, "income", "weight"), read(path)):
        assert (frame["income"].tolist(), frame["weight"].tolist()) == ([76600, 12000, 950], [1.049, 2.25, 1.1])
    assert read(path)["ticked"].tolist() == ["1,2", "1", "2"]
    with pytest.raises(PolytomyError, match="'1,2' may be a list of ticked options.*C\\(ticked\\)"):
        typed(path, "ticked")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("codes", [["1.1", "1.10", "2"], ["0010", "010", "11"]])
def test_labels_are_text_as_written(stored, kind, codes):
    source = stored(DATA.assign(y=DATA.y.map(dict(zip("abc", codes)))), kind)
    assert fit("y ~ x", source).categories == codes
    assert fit("y ~ x", source, labels={"y": dict(zip(codes[:2], "ab"))}).nobs == (DATA.y != "c").sum()
    assert fit("y ~ x", source, missing={"y": [codes[0]]}).categories == codes[1:]


def test_a_spreadsheets_two_spellings_of_a_whole_code_are_one(saved):
    assert typed(saved("y\n1\n1.0\n2.00\n"), roles={"y": LABELS})["y"].tolist() == ["1", "1", "2"]


@pytest.mark.parametrize("kind", ["frame", "csv"])
def test_labels_name_lists_of_ticked_options(stored, kind):
    labels = {"1": "one", "2": "two", "1,2": "both", "1,10": "first and last"}
    found = fit("y ~ x", stored(DATA[:100].assign(y=list(labels) * 25), kind), labels={"y": labels})
    assert (found.nobs, found.categories) == (100, list(labels.values()))


@pytest.mark.parametrize("levels", [["06", "12", "36"], ["NA", "EU", "AS"], ["1.50", "2.25", "3"]])
def test_the_fits_levels_decide_how_new_rows_are_read(stored, levels):
    data = DATA.assign(g=DATA.g.map(dict(zip("uvw", levels))))
    found = fit("y ~ (1 | g)", data)
    from_file = found.predict(stored(data, "csv"), by=[])
    assert from_file.mean() == pytest.approx(found.predict(by=[]).mean())
    assert len(from_file.notes) == 1
    if levels[0] != "NA":  # as pandas.read_csv would leave it
        assert found.predict({"g": float(levels[0])}).mean() == pytest.approx(found.predict(at={"g": levels[0]}).mean())


def test_a_second_spelling_is_a_new_code_where_the_fit_tells_spellings_apart():
    found = fit("y ~ C(g)", DATA.assign(g=DATA.g.map({"u": "010", "v": "011", "w": "012"})))
    with pytest.raises(PolytomyError, match="'0010'.*never saw"):
        found.predict({"g": "0010"})


@pytest.mark.parametrize("kind", ["csv", "parquet", "frame", "polars", "read"])
def test_long_ids_keep_every_digit(stored, kind):
    ids = pd.array([*np.repeat(10**17 + np.arange(200), 2)[:-1], None], "Int64")
    data = DATA.assign(id=ids)
    source = (
        pl.from_pandas(data)
        if kind == "polars"
        else read(stored(data, "csv"))
        if kind == "read"
        else stored(data, kind)
    )
    assert len(typed(source, roles={"id": LABELS})["id"].cat.categories) == 200


def test_ids_that_a_float_has_already_merged_are_refused():
    with pytest.raises(PolytomyError, match="'id'.*more digits"):
        fit("y ~ (1 | id)", DATA.assign(id=1e17 + np.arange(400)))


@pytest.mark.parametrize("kind", KINDS)
def test_single_precision_matches_the_number_that_was_entered(stored, kind):
    source = stored(pd.DataFrame({"bmi": np.array([0.2, 23.456789, 99.9], np.float32)}), kind)
    frame = typed(source, "bmi", missing={"bmi": [99.9, 77]})
    assert frame["bmi"].dropna().tolist() == [0.2, 23.456789]
    assert "no cell holds '77'" in frame.attrs["notes"][-1]


def test_text_in_a_frame_is_read_as_in_a_file():
    assert typed({"height": ["1,73", "1,8", "2"]}, "height")["height"].tolist() == [1.73, 1.8, 2]
    with pytest.raises(PolytomyError, match="'when', row 0: '2024-01-01' is a date"):
        fit("y ~ when", DATA.assign(when=pd.date_range("2024", periods=400).astype(str)))


def test_a_categorical_column_is_taken_as_it_stands():
    levels = ["1,73", "-", "2024-01-01", "NA", "1.0", "1"]
    assert list(typed({"x": pd.Categorical(levels, levels)}, "x")["x"].cat.categories) == levels


def test_missing_codes_leave_the_order_of_categories():
    rungs = pd.Categorical(np.resize(["high", "dk", "low", "mid"], 400), ["low", "mid", "high", "dk"])
    assert fit("y ~ x", DATA.assign(y=rungs), missing={"y": "dk"}).categories == ["low", "mid", "high"]


def test_an_unlisted_code_does_not_join_a_label_that_is_the_same_number():
    frame = typed({"k": [0, 1, 2, 2, 3]}, "k", labels={"k": {0: 1, 1: 2, 3: 3}})
    assert frame["k"].cat.codes.tolist() == [0, 1, -1, -1, 2]
    assert frame.attrs["notes"] == ["'k': 2 values set to missing for want of a label ('2')."]


def test_new_rows_may_come_in_another_encoding(saved):
    data = DATA.assign(g=DATA.g.map({"u": "Łódź", "v": "Kraków", "w": "Poznań"}))
    legacy = saved(data.to_csv(index=False).encode("cp1250"))
    found = fit("y ~ (1 | g)", legacy, encoding="cp1250")
    for source in (legacy, *(saved(data.to_csv().encode(own), f"{own}.csv") for own in ("utf-8", "utf-16"))):
        assert found.predict(source).mean() == pytest.approx(found.predict(data).mean())


def test_percentages_never_meet_shares_in_silence(stored):
    signed, shares = (
        stored(DATA.assign(x=DATA.age.astype(str) + "%"), "csv"),
        stored(DATA.assign(x=DATA.age / 100), "xlsx"),
    )
    for fitted, other in ((signed, shares), (read(signed), shares), (shares, signed)):
        with pytest.raises(PolytomyError, match="shows 90% holds 0.9"):
            fit("y ~ x", fitted).predict(other)
    found = fit("y ~ x", signed)
    assert found.predict(DATA.assign(x=DATA.age)).mean() == pytest.approx(found.predict(signed).mean())


def test_the_fitted_range_settles_one_rows_decimal_mark():
    found = fit("y ~ height", DATA.assign(height=[f"1,{age + 10}" for age in DATA.age]))
    assert found.predict({"height": "1,730"}).mean() == pytest.approx(found.predict(at={"height": 1.73}).mean())


@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_index_is_no_predictor(stored, name):
    filtered = DATA.loc[DATA.age > 30, ["y", "x"]].rename_axis(name)
    for source in (pa.Table.from_pandas(filtered), stored(filtered, "parquet")):
        assert set(fit("y ~ .", source).coefficients().table()["term"]) == {"Intercept", "x"}


def test_other_containers_keep_their_categories(stored):
    data = DATA.assign(k=pd.Categorical(DATA.age % 3), g=pd.Categorical(DATA.g, ["w", "u", "v"]))
    arrow = pa.Table.from_pandas(data).replace_schema_metadata()
    expected = ["Intercept", "k[1]", "k[2]", "g[u]", "g[v]"]
    for source in (stored(data, "parquet"), arrow, arrow.to_batches()[0]):
        assert list(fit("y ~ k + g", source).coefficients().table()["term"][:5]) == expected
    unordered = pl.DataFrame({"g": pl.Series(["z", "a"], dtype=pl.Categorical)})
    assert list(typed(unordered, "g")["g"].cat.categories) == ["a", "z"]


def test_one_row_as_a_series():
    found = fit("y ~ x + age + g", DATA)
    pd.testing.assert_frame_equal(found.predict(DATA.iloc[7]).table(), found.predict(DATA[7:8]).table())


@pytest.mark.parametrize(
    ("spelling", "value", "date"),
    [
        ("%td", 23460, "2024-03-25"),
        ("%tdCCYY-NN-DD", 23460, "2024-03-25"),
        ("%tm", 770, "2024-03"),
        ("%tq", 257, "2024-04"),
    ],
)
def test_statas_dates_are_dates(tmp_path, spelling, value, date):
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(pd.DataFrame({"when": [value, np.nan], "n": 1}), str(path), variable_format={"when": spelling})
    assert read(path)["when"].tolist() == [pd.Timestamp(date), pd.NaT]
    with pytest.raises(PolytomyError, match="is a date"):
        typed(path, "when")


def test_inside_i_a_labelled_scale_is_its_codes(tmp_path):
    data, path = DATA.assign(rung=DATA.age % 3 * 2), tmp_path / "a.dta"
    pyreadstat.write_dta(data, str(path), variable_value_labels={"rung": {0: "low", 2: "mid", 4: "high"}})
    expected = fit("y ~ rung", data).coefficients().draws()
    for source in (path, read(path)):
        np.testing.assert_array_equal(fit("y ~ I(rung)", source).coefficients().draws(), expected)
    assert "rung[high]" in set(fit("y ~ rung", path).coefficients().table()["term"])


@pytest.mark.parametrize("cell", ["007", "1,5", "1e999", "0x1F", "refused", "NA", " 12", "12345678901234567890"])
@pytest.mark.parametrize("usual", ["{}", "{}.25", '"{},25"'])
def test_a_long_column_is_read_as_a_short_one(saved, cell, usual):
    def outcome(rows):
        path = saved("n,x\n" + "".join(f"1,{usual.format(10 + row % 77)}\n" for row in range(rows)) + f'1,"{cell}"\n')
        try:
            return typed(path, "x")["x"].astype(object).iloc[[0, -1]].map(str).tolist()
        except PolytomyError as error:
            return str(error).partition(f"{rows + 2}:")[2]

    assert outcome(4001) == outcome(200)


def test_a_number_role_takes_padded_and_listed_cells_as_numbers():
    assert typed({"x": ["06", "1,2", "1", "2"]}, roles={"x": NUMBER})["x"].tolist() == [6, 1.2, 1, 2]


def test_a_number_cannot_choose_between_two_fitted_spellings():
    found = fit("y ~ C(g)", DATA.assign(g=DATA.g.map({"u": "1.1", "v": "1.10", "w": "2"})))
    with pytest.raises(PolytomyError, match="several fitted labels"):
        found.predict({"g": 1.1})
