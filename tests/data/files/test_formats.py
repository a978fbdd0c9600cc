import datetime
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import typed

from polytomy import read
from polytomy.data.labels import label_text
from polytomy.data.request import LABELS as AS_LABELS
from polytomy.data.request import NUMBER
from polytomy.errors import PolytomyError

h5py = pytest.importorskip("h5py")
openpyxl = pytest.importorskip("openpyxl")
pyreadstat = pytest.importorskip("pyreadstat")

OUTSIDE = Path(__file__).resolve().parents[4] / "shared" / "data"
needs_outside_data = pytest.mark.skipif(not OUTSIDE.is_dir(), reason="the outside data is absent")
READERS = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".xpt": pyreadstat.read_xport,
    ".sas7bdat": pyreadstat.read_sas7bdat,
}
CATALOGUES = {"haven_hadley": "haven_formats.sas7bcat", "haven_tagged-na": "haven_tagged-na.sas7bcat"}
SURVEY = pd.DataFrame({"vote": [2, 1, 9, 3, 2], "age": [30, 89, 45, 51, 99]})
LABELS = {"vote": {1: "Trump", 2: "Biden", 3: "Other", 9: "Refused"}, "age": {89: "89 or older"}}


@pytest.fixture
def spss(tmp_path):
    path = tmp_path / "survey.sav"
    missing = {"vote": [9], "age": [{"lo": 98, "hi": 99}]}
    pyreadstat.write_sav(SURVEY, str(path), variable_value_labels=LABELS, missing_ranges=missing)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_labels_become_categories_in_code_order_and_age_stays_a_number(spss):
    frame = read(spss)
    assert list(frame["vote"].cat.categories) == ["Trump", "Biden", "Other"]
    assert frame["vote"].cat.codes.tolist() == [1, 0, -1, 2, 1]
    np.testing.assert_array_equal(frame["age"], [30, 89, 45, 51, np.nan])
    assert "'Refused'" in frame.attrs["notes"][0]
    assert "89 = 89 or older" in frame.attrs["notes"][-1]


def test_roles_choose_between_codes_and_labels(spss):
    frame = typed(spss, roles={"VOTE": NUMBER, "age": AS_LABELS})
    np.testing.assert_array_equal(frame["VOTE"], [2, 1, np.nan, 3, 2])
    assert list(frame["age"].cat.categories) == ["30", "45", "51", "89 or older"]


def test_codes_are_named_by_value_or_by_label(spss):
    for missing in (3, "Other"):
        assert list(read(spss, missing={"vote": [missing]})["vote"].cat.categories) == ["Trump", "Biden"]
    frame = read(spss, labels={"vote": {"Biden": "D", 1: "R", 7: "Other"}})
    assert frame["vote"].dropna().tolist() == ["D", "R", "Other", "D"]


def test_small_integers_are_widened(tmp_path):
    pd.DataFrame({"age": np.array([89, 18], np.int8)}).to_stata(tmp_path / "a.dta", write_index=False)
    pd.DataFrame({"age": np.array([89, 18], np.int8)}).to_parquet(tmp_path / "a.parquet")
    for name in ("a.dta", "a.parquet"):
        assert (read(tmp_path / name)["age"] ** 2).tolist() == [7921, 324]


def test_parquet_keeps_its_types(tmp_path):
    path = tmp_path / "survey.parquet"
    columns = {
        "size": pd.Categorical(["low", "high", None], ["low", "high"]),
        "country": ["NA ", "DE", None],
        "n": pd.array([1, None, 3], "Int16"),
        "day": [datetime.date(2024, 3, 25)] * 3,
        "time": pd.to_datetime(["2024-03-25 10:00"] * 3),
        "tags": [[1], [2, 3], None],
    }
    pd.DataFrame(columns, index=[7, 3, 5]).to_parquet(path)
    frame = read(path)
    assert list(frame) == list(columns)
    assert list(frame["size"].cat.categories) == ["low", "high"]
    assert list(frame["country"].cat.categories) == ["DE", "NA"]
    np.testing.assert_array_equal(frame["n"], [1, np.nan, 3])
    for name in ("day", "time"):
        assert frame[name].dtype.kind == "M"
        with pytest.raises(PolytomyError, match=f"'{name}', row 1: '2024-03-25.* is a date"):
            typed(path, name)


def test_excel_finds_its_sheet_and_header(tmp_path):
    rows = [[], [None, "Poll"], [], [None, "Vote ", "x"], [None, "a", 1.234], [], [None, "b", "n/a"]]
    path = workbook(tmp_path / "survey.xlsx", cover=[["About"]] * 20, data=rows)
    loaded = typed(path, "vote", "x")
    assert loaded["vote"].tolist() == ["a", "b"]
    np.testing.assert_array_equal(loaded["x"], [1.234, np.nan])
    assert loaded.attrs["lines"] == [5, 7]
    assert "'data', not 'cover'" in loaded.attrs["notes"][0]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (["Total", 6], "row 5: 'Total' marks"),
        (["a", datetime.date(2024, 1, 5)], "row 5: '2024-01-05' is not a number"),
        (["a", "#DIV/0!"], "row 5: '#DIV/0!' is not a number"),
        (["a", True], "row 5: 'True' is not a number"),
    ],
)
def test_excel_cells_are_judged_as_text_is(tmp_path, last, message):
    path = workbook(tmp_path / "survey.xlsx", data=[["vote", "n"], ["a", 1], ["b", 2], ["c", 3], last])
    with pytest.raises(PolytomyError, match=message):
        typed(path, "vote", "n")


def test_hdf5_gives_numbers_and_never_unpickles(tmp_path):
    path = tmp_path / "survey.h5"
    with h5py.File(path, "w") as file:
        group = file.create_group("survey")
        group.attrs.update(pandas_type=np.bytes_("frame"), nblocks=2)
        group["axis0"], group["axis1"] = np.array([b"age", b"name", b"vote"]), [0, 1]
        group["block0_items"], group["block0_values"] = np.array([b"age", b"vote"]), [[30.5, 1], [40, 2]]
        group["block1_items"] = np.array([b"name"])
        group.create_dataset("block1_values", (1,), h5py.vlen_dtype(np.uint8))
    assert read(path, "vote").to_dict("list") == {"vote": [1, 2]}
    with pytest.raises(PolytomyError, match="'name' is stored as pickled"):
        read(path)


@pytest.mark.parametrize("suffix", [*READERS, ".xlsx", ".xls", ".parquet", ".h5"])
def test_the_wrong_kind_of_file(saved, suffix):
    with pytest.raises(PolytomyError, match=f"survey{suffix}: "):
        read(saved("vote,age\na,30\n", f"survey{suffix}"))


@pytest.mark.parametrize("suffix", [".dta", ".sav", ".por", ".xpt"])
def test_a_cut_off_file(tmp_path, suffix):
    path = tmp_path / f"survey{suffix}"
    write = getattr(pyreadstat, READERS[suffix].__name__.replace("read", "write"))
    write(pd.concat([SURVEY] * 200), str(path))
    assert len(read(path)) == 1000
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.raises(PolytomyError, match="cut off"):
        read(path)


def test_a_missing_extra_is_named(spss, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(PolytomyError, match=r'pip install "polytomy\[files\]"'):
        read(spss)


def test_a_plain_csv_loads_no_format_library(saved):
    script = (
        "import sys; from polytomy import read; read(sys.argv[1]);"
        "heavy = {'pyreadstat', 'h5py', 'python_calamine', 'pyarrow.parquet'};"
        "print(heavy & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, saved("a,b\n1,x\n")], text=True)
    assert printed.strip() == "set()"


@needs_outside_data
@pytest.mark.parametrize(
    "path",
    [path for path in sorted(OUTSIDE.glob("formats/*")) if path.suffix in READERS],
    ids=lambda path: path.name,
)
def test_real_files_agree_with_pyreadstat(path):
    catalogue = {"catalog_file": str(path.with_name(CATALOGUES[path.stem]))} if path.suffix == ".sas7bdat" else {}
    theirs, about = READERS[path.suffix](str(path), **catalogue)
    labelled = typed(path, roles=dict.fromkeys(theirs, AS_LABELS), missing={name: [] for name in theirs})
    assert list(labelled) == list(theirs)
    for name, values in theirs.items():
        present = values.notna() & (values != "")
        assert labelled[name].notna().tolist() == present.tolist(), name
        if labels := about.variable_value_labels.get(name):
            expected = [label_text(labels.get(code, code)).strip() for code in values[present]]
            assert [label_text(value) for value in labelled[name].dropna()] == expected, name
        elif values.dtype.kind in "if":
            np.testing.assert_allclose(read(path, name)[name], values, rtol=1e-7)


@needs_outside_data
def test_real_files_agree_across_formats():
    text = read(OUTSIDE / "classic/hsbdemo.csv")
    assert read(OUTSIDE / "formats/hsbdemo.dta").to_dict("list") == text.to_dict("list")
    assert read(OUTSIDE / "formats/hsbdemo.xlsx").shape == (200, 11)
    gss = read(OUTSIDE / "gss/gss_extract_2022_4.hdf", ["year", "age"])
    expected = read(OUTSIDE / "gss/gss2022_resampled.csv")["age"]
    np.testing.assert_array_equal(gss["age"][gss["year"] == 2022], expected)
