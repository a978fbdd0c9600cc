import numpy as np
import pandas as pd
import pytest
from helpers import typed

from polytomy import PolytomyError, read
from polytomy.data.request import LABELS, NUMBER, PREDICTOR


@pytest.fixture
def column(saved):
    """A file with these cells in its column `x`."""
    return lambda *cells, separator=",": saved(
        f"id{separator}x\n" + "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
    )


def for_fit(path, role=PREDICTOR, **recoding):
    return typed(path, roles={"x": role}, **recoding)["x"]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,5", "2"], ",", [1.5, 2]),
        (["1,200", "950"], ",", [1200, 950]),
        (["1.200", "950"], ",", [1.2, 950]),
        (["1.200", "2.500.000"], ";", [1200, 2_500_000]),
        (["1,200", "0,950"], ";", [1.2, 0.95]),
        (["1'200", "12,34,567", "−3", "+1e2"], ",", [1200, 1_234_567, -3, 100]),
        (["45%", "7.5 %"], ",", [45, 7.5]),
        (["-€5", "1.200,50 €"], ";", [-5, 1200.5]),
        (["1", "NA", "n/a", ".", "", ".a"], ",", [1, *[np.nan] * 5]),
    ],
)
def test_spellings_of_numbers(column, cells, separator, expected):
    np.testing.assert_array_equal(for_fit(column(*cells, separator=separator)), expected)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["950", "1.200"], ";", "row 3: '1.200' may be 1.2 or 1200"),
        (["950", "1,200"], ";", "row 3: '1,200' may be 1.2 or 1200"),
        (["950", "1,200"], "\t", "row 3: '1,200' may be 1.2 or 1200"),
        (["1.5", "2,5"], ";", "row 3: '2,5' has a decimal comma, but '1.5'"),
        (["30", "40", "refused"], ",", r"row 4: 'refused' is not a number.*missing=\{'x': \['refused'\]\}"),
        (["45%", "0.45", "0.5"], ",", "row 2: '45%' is not a number"),
        (["1.5", "-inf"], ",", "row 3: '-inf' is infinite"),
        (["1,5", "2", "Infinity"], ",", "row 4: 'Infinity' is infinite"),
        (["Yes", "No", "yes", "Yes"], ",", "row 4: 'yes' differs only in case from 'Yes'.*labels="),
        (["Yes", "Yes", "Yes."], ",", "row 4: 'Yes.' differs only in how it is typed"),
    ],
)
def test_doubtful_cells_stop_a_model_but_not_read(column, cells, separator, message):
    path = column(*cells, separator=separator)
    with pytest.raises(PolytomyError, match=f"survey.csv: Column 'x', {message}"):
        for_fit(path)
    frame = read(path)
    assert frame["x"].tolist() == cells
    assert "for a model that uses it to judge" in frame.attrs["notes"][0]
    with pytest.raises(PolytomyError, match=message.partition(": ")[2]):
        for_fit(frame[frame["id"] >= 0])


def test_a_word_far_down_a_long_file_is_found(saved):
    path = saved("id,x\n" + "1,2.50\n" * 300_000 + "1,oops\n")
    with pytest.raises(PolytomyError, match="row 300002: 'oops'"):
        for_fit(path)


@pytest.mark.parametrize("size", [3, 3000])
def test_markers_among_numbers_are_counted(column, size):
    frame = read(column("NA", "n/a", *range(size)))
    assert frame["x"].isna().sum() == 2
    assert frame.attrs["notes"][0].startswith("'x': 2 values read as missing ('NA', 'n/a')")


def test_na_among_labels_is_missing_unless_it_is_named(column):
    path = column("EU", "NA", "None", "N/A")
    frame = read(path)
    assert list(frame["x"].cat.categories) == ["EU", "N/A", "None"]
    assert "1 value read as missing ('NA')" in frame.attrs["notes"][0]
    assert read(path, labels={"x": {"EU": "Europe", "NA": "America"}})["x"][1] == "America"


def test_the_role_of_a_column_decides_about_words(column):
    path = column(10, 2, "12+", 2)
    assert list(for_fit(path, LABELS).cat.categories) == ["2", "10", "12+"]
    with pytest.raises(PolytomyError, match=r"C\(x\)"):
        for_fit(column(10, 2, "many", 2))
    with pytest.raises(PolytomyError, match="row 2: 'low' is not a number"):
        for_fit(column("low", "high"), NUMBER)
    assert for_fit(column("25%", "50%"), LABELS).tolist() == ["25%", "50%"]


def test_the_ways_out_work(column):
    np.testing.assert_array_equal(
        read(column(30, "refused", -9, "inf"), missing={"X": ["refused", -9, "inf"]})["x"],
        [30, *[np.nan] * 3],
    )
    path = column("Yes", "yes", "No")
    merged = read(path, labels={"x": {"yes": "Yes", "No": "No"}})
    assert merged["x"].tolist() == ["Yes", "Yes", "No"]
    assert read(path, labels={"x": {word: word for word in ("Yes", "yes", "No")}})["x"].nunique() == 3


def test_recoding_a_column_that_the_file_lacks(column):
    with pytest.raises(PolytomyError, match="no column 'xx'. Did you mean 'x'"):
        for_fit(column(1, 2), missing={"xx": [1]})


def test_free_text_does_not_stop_read(column):
    path = column("teacher", "Teacher", "nurse", "retired", "ask my wife", *range(8))
    assert read(path)["x"].nunique() == 13
    with pytest.raises(PolytomyError, match="not a number"):
        for_fit(path)


def test_truth_values(column):
    assert read(column("TRUE", "false"))["x"].tolist() == [True, False]
    assert list(read(column("TRUE", "", "FALSE"))["x"].cat.categories) == ["False", "True"]
    np.testing.assert_array_equal(for_fit(column("TRUE", "", "FALSE"), NUMBER), [1, np.nan, 0])


@pytest.mark.parametrize("date", ["2024-03-25", "25/03/2024", "3/25/2024", "25.03.2024", "25mar2024"])
def test_read_keeps_dates_that_a_fit_refuses(column, date):
    path = column("", date)
    assert read(path)["x"].tolist() == [pd.NaT, pd.Timestamp("2024-03-25")]
    with pytest.raises(PolytomyError, match=f"Column 'x', row 3: '{date}' is a date.*the year"):
        for_fit(path)


def test_an_ambiguous_date_is_not_guessed(column):
    frame = read(column("01/02/2024", "03/04/2024"))
    assert frame["x"].tolist() == ["01/02/2024", "03/04/2024"]
    assert "left as it is written" in frame.attrs["notes"][0]


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["45,000"] * 30 + ["30000", "38,5"], ",", "may be 45 or 45000"),
        (["55,000", "38.000", "40000"], ",", "may be 55 or 55000"),
        (["1.200 €", "950 €"], ",", "may be 1.2 or 1200"),
        (["20,000", "45,000"], ";", "may be 20 or 20000"),
        (["25", "025", "7"], ",", "'025' is padded"),
        (["1", "2", "3", "3,1"], ",", "ticked options"),
        (["1", "2", "3", "4", "3-4"], ",", "'3-4' is not a number"),
        (["1", "2", "3", "4", "3+"], ",", "'3\\+' is not a number"),
        ([f"{age} years" for age in range(20, 60)], ",", "amounts or times"),
        (["Don't know", "Don’t know", "Yes"], ",", "how it is typed"),
        (["2021/01/01 10:00:00 AM GMT+1"], ",", "is a date"),
        (["1 - Not at all", "2", "3", "4", "5 - Very"], ",", "labelled point"),
    ],
)
def test_more_cells_that_no_guess_is_made_at(column, cells, separator, message):
    with pytest.raises(PolytomyError, match=message):
        for_fit(column(*cells, separator=separator))


def test_a_labelled_point_and_a_relabelled_band_can_be_numbers(column):
    assert for_fit(column("1 - Not at all", 2, "3 (very)"), NUMBER).tolist() == [1, 2, 3]
    assert for_fit(column(1, "2+"), NUMBER, labels={"x": {1: 1, "2+": 2.5}}).tolist() == [1, 2.5]


def test_bands_take_their_place_among_numbers(column):
    assert list(for_fit(column("10+", "2", "3-9", "under 2")).cat.categories) == ["under 2", "2", "3-9", "10+"]
