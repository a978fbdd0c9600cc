"""Files as survey platforms and statistics packages write them."""

import csv
import gzip
import io
import re
import shlex
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from helpers import survey_frame, typed

import polytomy
from polytomy import PolytomyError, read
from polytomy.cli import main

pytestmark = pytest.mark.usefixtures("brief_chains")
DATA = survey_frame(60)
ANSWERS = pd.DataFrame(
    {
        "StartDate": "2024-03-25 10:00:00",
        "Duration (in seconds)": DATA.age * 7,
        "ResponseId": [f"R_{row}" for row in range(60)],
        "Q1": DATA.age,
        "Q2": DATA.y.map({"a": "Bus", "b": "Car", "c": "On foot"}),
    }
)
QUESTIONS = ["Start Date", "Duration (in seconds)", "Response ID", "Your age", "How do you\ncommute?"]
IMPORT_IDS = [f'{{"ImportId":"QID{place}"}}' for place in range(5)]


@pytest.fixture(params=["csv", "tsv", "xlsx"])
def export(request, tmp_path):
    def write(*rows):
        path = tmp_path / f"export.{request.param}"
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([None if cell == "" else cell for cell in row])
            book.save(path)
        else:
            text = io.StringIO()
            csv.writer(text, delimiter="," if request.param == "csv" else "\t").writerows(rows)
            path.write_bytes(text.getvalue().encode("utf-8" if request.param == "csv" else "utf-16"))
        return path

    return write


@pytest.mark.parametrize("extra", [[QUESTIONS, IMPORT_IDS], [QUESTIONS]], ids=["ids", "no ids"])
@pytest.mark.parametrize("kept", [slice(None), slice(3, 5), slice(4, 5)])
def test_qualtrics(export, extra, kept):
    path = export(*(row[kept] for row in [list(ANSWERS), *extra, *ANSWERS.to_numpy().tolist()]))
    frame = read(path)
    assert frame["Q2"].tolist() == ANSWERS["Q2"].tolist()
    assert frame.attrs["titles"]["Q2"] == "How do you commute?"
    fit = polytomy.fit("Q2 ~ 1", path, draws=1000)
    assert (fit.nobs, fit.categories, fit.titles) == (60, ["Bus", "Car", "On foot"], {"Q2": "How do you commute?"})


def test_skip_names_rows_as_a_spreadsheet_shows_them(export):
    path = export(list(ANSWERS), QUESTIONS, IMPORT_IDS, *ANSWERS.to_numpy().tolist())
    frame = read(path, ["Q2", "Q1"], skip=[2, 3, 5])
    assert (list(frame), frame["Q1"].tolist()) == (["Q2", "Q1"], DATA.age.drop(1).tolist())
    assert frame.attrs["titles"] == {"Q1": "Your age", "Q2": "How do you commute?"}
    assert len(read(path, skip=[])) == 62
    with pytest.raises(PolytomyError, match="row 99, but the last is row 63"):
        read(path, skip=99)


@pytest.mark.parametrize("first", [["refused", "Bus"], ["", "By canoe, mostly"], ["n/a", "Why do you ask?"]])
def test_an_odd_first_respondent_is_kept(export, first):
    assert len(read(export(["Q1", "Q2"], first, *ANSWERS[["Q1", "Q2"]].to_numpy().tolist()))) == 61


@pytest.mark.parametrize("ticks", [True, False])
def test_surveymonkey(export, ticks):
    kept = [0, 1, 2, 3, 4, 5] if ticks else [0, 1, 2]
    rows = [
        ["Respondent ID", "Commute", "Age", "Which pets?", "", ""],
        ["", "Response", "Open-Ended Response", "Cat", "Dog", "Other (please specify)"],
        *(
            [10**10 + row, y, age, "Cat" * (row % 2), "Dog" * (row % 3 > 0), ""]
            for row, (y, _, age, *_) in enumerate(DATA.values)
        ),
    ]
    path = export(*([row[place] for place in kept] for row in rows))
    frame = read(path)
    assert list(frame)[:5] == ["Respondent ID", "Commute", "Age", "Which pets? - Cat", "Which pets? - Dog"][: len(kept)]
    assert (frame["Commute"].tolist(), frame["Age"].tolist()) == (DATA.y.tolist(), DATA.age.tolist())
    if ticks:
        with pytest.raises(PolytomyError, match="holds only 'Cat' and 30 blanks.*'': 'No'"):
            polytomy.fit("Commute ~ `Which pets? - Cat`", path)
        labels = {"Which pets? - Cat": {"": "No", "Cat": "Yes"}}
        assert polytomy.fit("Commute ~ `Which pets? - Cat`", path, labels=labels).nobs == 60


def test_one_doubtful_column_stops_only_a_model_that_uses_it(saved):
    data = DATA.assign(job=["Cook", "cook", "Nurse"] * 20, kids=["0", "1", "2", "3+"] * 15, mark=["-", "a", "b"] * 20)
    path = saved(pd.concat([data, data["x"]], axis=1).to_csv(index=False))
    frame = read(path)
    assert (frame.shape, list(frame["kids"].cat.categories)) == ((60, 9), ["0", "1", "2", "3+"])
    for source in (path, frame):
        assert "kids[3+]" in set(polytomy.fit("y ~ age + kids", source).coefficients().table()["term"])
        for name, message in {"job": "only in case", "x": "fits columns 2, 9", "mark": "placeholder"}.items():
            with pytest.raises(PolytomyError, match=message):
                polytomy.fit(f"y ~ {name}", source)


def test_a_top_coded_measurement_is_not_a_category_for_each_value():
    with pytest.raises(PolytomyError, match="'80\\+' is not a number"):
        typed({"age": [*map(str, range(18, 80)), "80+"]}, "age")


@pytest.mark.parametrize("code", [8, "Unsure"])
def test_labels_overrule_a_files_missing_codes(tmp_path, code):
    path, frame = tmp_path / "a.sav", pd.DataFrame({"y": [1, 2, 8, 9]})
    pyreadstat.write_sav(frame, str(path), variable_value_labels={"y": {8: "Unsure"}}, missing_ranges={"y": [8, 9]})
    assert read(path, labels={"y": {1: "a", 2: "b", code: "Unsure"}})["y"].cat.codes.tolist() == [0, 1, 2, -1]


def test_an_open_range_of_missing_codes(tmp_path):
    path, below = tmp_path / "a.sav", {"x": [{"lo": -np.inf, "hi": -1}]}
    pyreadstat.write_sav(pd.DataFrame({"x": [3, -9, 0, -1]}), str(path), missing_ranges=below)
    np.testing.assert_array_equal(read(path)["x"], [3, np.nan, 0, np.nan])


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_variable_labels_are_titles(tmp_path, suffix):
    path, write = tmp_path / f"a.{suffix}", getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write(DATA, str(path), column_labels={"age": "Age in years"})
    assert read(path).attrs["titles"] == {"age": "Age in years"}


@pytest.mark.parametrize("source", ["path", "frame"])
def test_a_labelled_refusal_is_never_a_number(tmp_path, source):
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(DATA.assign(k=[1, 2, 3, 4, 5, 6] * 10), str(path), variable_value_labels={"k": {6: "Refused"}})
    data = path if source == "path" else read(path)
    for formula in ("y ~ scale(k)", "y ~ k"):
        with pytest.raises(PolytomyError, match=r"'Refused'.*missing=\{'k': \[6\]\}.*missing=\{'k': \[\]\}"):
            polytomy.fit(formula, data)
    assert [polytomy.fit("y ~ scale(k)", data, missing={"k": codes}).nobs for codes in ([6], ["Refused"], [])] == [
        50,
        50,
        60,
    ]


@pytest.mark.parametrize("placeholder", ["-", "--", "—", "?", "-99"])
def test_a_placeholder_among_labels_stops(placeholder):
    data = DATA.assign(g=DATA.g.replace("u", placeholder))
    with pytest.raises(PolytomyError, match=r"placeholder.*missing=\{'g': \[\]\}"):
        polytomy.fit("y ~ g", data)
    assert polytomy.fit("y ~ g", data, missing={"g": [placeholder]}, draws=1000).nobs == (DATA.g != "u").sum()
    assert len(polytomy.fit("y ~ g", data, missing={"g": []}, draws=1000).predict(data)) == 180


def test_plus_and_minus_are_labels():
    assert polytomy.fit("y ~ sex", DATA.assign(sex=DATA.sex.map({"F": "+", "M": "-"}))).nobs == 60


def test_a_sheet_is_chosen_by_name(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        DATA.to_excel(book, sheet_name="Main", index=False)
        DATA[:20].to_excel(book, sheet_name="Pilot", index=False)
    assert (len(read(path)), len(read(path, sheet="pilot"))) == (60, 20)
    with pytest.raises(PolytomyError, match="no sheet 'Pilto'. Did you mean 'Pilot'"):
        read(path, sheet="Pilto")


def test_any_format_may_be_packed(tmp_path):
    DATA.to_stata(plain := tmp_path / "a.dta", write_index=False)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(plain, "folder/a.dta")
    (tmp_path / "a.dta.gz").write_bytes(gzip.compress(plain.read_bytes()))
    for name in ("a.zip", "a.dta.gz"):
        pd.testing.assert_frame_equal(read(tmp_path / name), read(plain))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.rds", gzip.compress(b"X\n\0\0\0\3"), "R's own format"),
        ("a.txt", DATA.to_string(index=False), "fixed-width"),
        ("a.dat", "001231045\n002452011\n003671089\n" * 2 + "0041920771234\n" * 9, "fixed-width"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"), "locked with a password"),
    ],
)
def test_other_files_are_named_for_what_they_are(saved, name, content, message):
    with pytest.raises(PolytomyError, match=message):
        read(saved(content, name))


@pytest.mark.parametrize("encoding", ["latin-1", "latin_1", "windows-1252", "utf_8"])
def test_pythons_names_for_encodings_work_on_spss_files(tmp_path, encoding):
    pyreadstat.write_sav(pd.DataFrame({"name": ["PeXXa"]}), str(path := tmp_path / "a.sav"))
    path.write_bytes(path.read_bytes().replace(b"PeXXa", "Peña".encode(encoding).ljust(5)))
    assert read(path, encoding=encoding)["name"][0] == "Peña"


def test_a_transport_file_with_two_members_is_refused(tmp_path):
    pyreadstat.write_xport(DATA, str(path := tmp_path / "a.xpt"), file_format_version=5)
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(PolytomyError, match="2 data sets"):
        read(path)


@pytest.mark.usefixtures("rough_pictures")
def test_titles_reach_tables_pictures_the_report_and_the_saved_file(export, tmp_path):
    rows = [list(ANSWERS), [*QUESTIONS[:3], "Your <b>age</b>", "Commute?"], IMPORT_IDS, *ANSWERS.to_numpy().tolist()]
    polytomy.fit("Q2 ~ Q1", read(export(*rows)), draws=1000).save(tmp_path / "fit.nc")
    fit = polytomy.load(tmp_path / "fit.nc")
    assert "Q1: Your <b>age</b>" in str(fit)
    assert "probability of “Commute?”" in str(fit.effects())
    assert fit.plot.curves("Q1").axes[0].get_xlabel() == "Your <b>age</b>"
    if export(*rows).suffix == ".csv":
        fit.report(tmp_path / "fit.html")
        assert "With “Your &lt;b&gt;age&lt;/b&gt;” at" in (tmp_path / "fit.html").read_text()


@pytest.mark.parametrize("extra", [[QUESTIONS, IMPORT_IDS], [QUESTIONS], []])
def test_exports_pasted_together(export, extra):
    frame = read(export(*[list(ANSWERS), *extra, *ANSWERS.to_numpy().tolist()] * 2))
    assert frame["Q2"].tolist() == ANSWERS["Q2"].tolist() * 2


def test_a_header_row_that_pandas_left_in_is_no_answer():
    with pytest.raises(PolytomyError, match="Qualtrics header"):
        polytomy.fit("y ~ 1", {"y": [IMPORT_IDS[0], *DATA.y]})


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("Cat,Dog\n" + "Cat,Dog\nCat,\n,Dog\n" * 20, {}, 60),
        ("mode,age\n" + "Bus,30\nCar,40\n" * 5 + "\n" + "Bus,\n" * 3, {}, 13),
        ("pets\n" + "Cat;Dog\nCat\nDog\n" * 20, {}, 60),
        ("fuel,age\nShell,30\nBP,40\nBP,35\nTotal,50\n", {"skip": []}, 4),
        ("id,A?,B?\n,Antwort,Antwort\n" + "1,ja,nein\n" * 9, {}, 9),
        ("\ufeffy,x\na,1\nb,2\n" * 2, {}, 4),
    ],
)
def test_respondents_and_only_respondents_are_kept(saved, content, options, rows):
    assert len(read(saved(content), **options)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,c\n" + 'B,"great\n' + "B,ok\n" * 9 + 'A,TV is 55"\nB,ok\n', "quote in row 2"),
        ("mode,n\nTotal,100\nBus,20\nCar,30\nFoot,50\n", "row of totals"),
        ("id,x\n" + "1,2\n" * 30 + "Mean,2\nSD,0\n", "'Mean' marks"),
    ],
)
def test_rows_that_would_be_lost_or_invented_stop(saved, content, message):
    with pytest.raises(PolytomyError, match=message):
        read(saved(content))


def test_value_labels_do_not_follow_numbers_that_were_recoded(tmp_path):
    path, labels = tmp_path / "a.sav", {"e": {1: "Never", 5: "Always"}}
    pyreadstat.write_sav(pd.DataFrame({"e": [1, 2, 3, 4, 5] * 4}), str(path), variable_value_labels=labels)
    frame = read(path)
    frame["e"] = (frame["e"] >= 4).astype(int)
    assert polytomy.tabulate(frame, "e")["outcome"].tolist() == ["0", "1"]


def test_a_code_that_is_also_another_codes_label_is_not_guessed(tmp_path):
    path, labels = tmp_path / "a.sav", {"kids": {1: "0", 2: "1", 3: "2"}}
    pyreadstat.write_sav(pd.DataFrame({"kids": [1, 2, 3]}), str(path), variable_value_labels=labels)
    with pytest.raises(PolytomyError, match="one value's code and another's label"):
        read(path, missing={"kids": [1]})
    assert typed(read(path), "kids", missing={"kids": [1]})["kids"].dropna().tolist() == ["0", "2"]


def test_the_advice_works_as_it_is_printed(saved, capsys):
    path = saved('y,"Age, now: ?"\n' + "a,30\nb,40\na,50\nb,35\n" * 9 + 'b,"n/a, sorry"\n')
    words = ["fit", str(path), "y ~ `Age, now: ?`"]
    assert main(words) == 2
    message = capsys.readouterr().err
    assert main([*words, *shlex.split(re.search(r"(--missing .*?)\)\.", message)[1])]) == 0
    assert main([*words[:2], "y ~ " + re.search(r"C\(.*?\)", message)[0]]) == 0
    assert polytomy.fit(words[2], path, skip=38).nobs == 36
