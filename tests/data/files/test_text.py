import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import typed

from polytomy import read
from polytomy.data.files import File
from polytomy.errors import PolytomyError

CLEAN = "vote,age,income\nPeña,34,1200.5\nNone,51,980.25\nOther,29,45000\nPeña,62,0.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "vote": pd.Categorical(["Peña", "None", "Other", "Peña"]),
        "age": [34, 51, 29, 62],
        "income": [1200.5, 980.25, 45000, 0.5],
    }
)
ALL = ("vote", "age", "income")
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "decimal commas under a title": "Poll, wave 2\nSource: us, 2024\n\n" + SEMICOLONS,
    "padded title": "Poll;;\n;;\n" + SEMICOLONS + ";;\n;;\n",
    "title of two lines": '"Poll\nwave 2",,\n' + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200").replace("45000", "45.000"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u202f200").replace("45000", "45\xa0000"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("45000", '"45,000"'),
    "currency": CLEAN.replace("1200.5", '"$1,200.50"').replace("45000", "$45000"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ñ", "n\u0303", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator under the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "row names": "".join(f"{index or ''},{line}\n" for index, line in enumerate(CLEAN.splitlines())),
    "footnote": CLEAN + "\nCollected in May\n",
    "padded footnote": CLEAN + "Source: our poll,,\n",
    "header again": CLEAN.replace("Other", "vote,age,income\nOther"),
}


@pytest.mark.parametrize("reader", [lambda path: typed(path, *ALL), read], ids=["fit", "read"])
@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(saved, content, reader):
    pd.testing.assert_frame_equal(reader(saved(content)), EXPECTED)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_open_unless_cut_off(saved, suffix, module):
    packed = module.compress(CLEAN.encode())
    pd.testing.assert_frame_equal(read(saved(packed, f"survey.csv.{suffix}")), EXPECTED)
    with pytest.raises(PolytomyError, match="cut off"):
        read(saved(packed[:-12], f"survey.csv.{suffix}"))


def test_a_zip_archive_must_hold_one_file(tmp_path):
    path = tmp_path / "survey.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("survey.csv", CLEAN)
    pd.testing.assert_frame_equal(read(path), EXPECTED)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("codebook.txt", "")
    with pytest.raises(PolytomyError, match="'survey.csv', 'codebook.txt'"):
        read(path)


def test_a_legacy_encoding_is_noted_and_can_be_overridden(saved):
    path = saved("city,n\nŁódź,1\n".encode("cp1250"))
    assert "Windows-1252" in read(path).attrs["notes"][0]
    assert read(path, encoding="cp1250")["city"][0] == "Łódź"
    with pytest.raises(PolytomyError, match="encoding"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_only_accent_may_come_late(saved, encoding):
    path = saved(("vote,age\n" + "Other,30\n" * 70_000 + "Peña,40\n").encode(encoding))
    assert read(path)["vote"].iloc[-1] == "Peña"


def test_a_file_large_enough_to_be_parsed_in_parallel(saved):
    header, rows = SEMICOLONS.split("\n", 1)
    loaded = typed(saved(f"Poll;;\n{header}\n{rows * 100_000}".replace("\n", "\r\n")), *ALL)
    assert loaded.attrs["lines"] == list(range(3, 400_003))
    pd.testing.assert_frame_equal(loaded.iloc[-4:].reset_index(drop=True), EXPECTED)


def test_lines_are_the_rows_of_the_file(saved):
    loaded = typed(saved("Poll\n\nid,vote,age\n1,a,30\n\n2,,\n3,b,40\n"), "vote", "age")
    assert loaded.attrs["lines"] == [4, 6, 7]
    assert loaded["age"].isna().tolist() == [False, True, False]


def test_names_match_in_any_case_and_only_wanted_columns_are_judged(saved):
    path = saved("VOTE , Age,x,x,weight\na,30,1,oops,2\nb,40,inf,2,3\n")
    frame = typed(path, "vote", "age", "Weight")
    assert list(frame) == ["vote", "age", "Weight"]


def test_one_column_and_one_row(saved):
    assert read(saved("party\nStrong Democrat\nOther\n"))["party"].tolist() == ["Strong Democrat", "Other"]
    assert read(saved("age;x\n30,5;1,5")).to_dict("list") == {"age": [30.5], "x": [1.5]}


def test_rows_that_habitually_end_early_are_padded(saved):
    frame = read(saved("vote,age,remark\na,30\nb,40,late\na,50\n"))
    assert frame["remark"].isna().tolist() == [True, False, True]
    assert "end early" in frame.attrs["notes"][0]


def test_total_may_be_an_answer(saved):
    frame = read(saved("trust,age\nTotal,30\nSome,41\nNone,52\nTotal,35\n"))
    assert frame["trust"].tolist() == ["Total", "Some", "None", "Total"]


REFUSED = {
    "empty": (b"", "empty"),
    "blank": ("\n \n", "empty"),
    "header only": ("vote,age,income\n", "no rows"),
    "no header": ("1,2,3\n4,5,6\n", "Row 1 holds numbers"),
    "misspelt": (CLEAN.replace("income", "incme"), "no column 'income'. Did you mean 'incme'"),
    "duplicated": ("vote,age,income,age\na,1,2,3\n", "'age' fits columns 2, 4"),
    "cut off": (CLEAN[:-6], "Row 5 ends at '6'.*cut off"),
    "cut off in quotes": (CLEAN + '"Oth', "row 6"),
    "stray quote": (CLEAN.replace("None", '"None').replace("Peña,62", '"Peña",62'), "quote in row 3"),
    "unquoted comma": (CLEAN.replace("Other", "Other, none"), "Row 4 has 4 cells"),
    "a long row and a short one": (CLEAN.replace("34,", "34,1,").replace("29,", ""), "Row 2 has 4 cells"),
    "totals": (CLEAN + "Total,,47181.25\n", "'vote', row 6: 'Total'.*Delete"),
    "totals on top": (CLEAN.replace("\n", "\nTotal,176,47181.25\n", 1), "row 2: 'Total'"),
    "unlabelled totals": (CLEAN + ",176,47181.25\n", "'age', row 6: '176' is the sum"),
    "subtotals": (CLEAN.replace("Other", "Subtotal,85,2180.75\nOther"), "row 4: 'Subtotal'"),
    "workbook": (b"PK\x03\x04....", "Excel"),
    "pickle": (b"\x80\x04\x95\x00\x00\x00", "not plain text"),
    "utf-16 without its mark": ("a,b\n1,2\n".encode("utf-16-le"), "encoding="),
    "web page": ("<!DOCTYPE html>\n<html>", "not a table"),
    "json": ('[{"vote": "a", "age": 3}]', "not a table"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_by_name(saved, content, message):
    with pytest.raises(PolytomyError, match=f"survey.csv: .*{message}"):
        typed(saved(content), *ALL)


def test_a_path_is_a_local_file(saved, tmp_path):
    saved(CLEAN)
    for path, message in [
        (tmp_path / "surevy.csv", "Did you mean 'survey.csv'"),
        (tmp_path, "folder"),
        ("https://example.invalid/survey.csv", "Download"),
        (3, "path"),
    ]:
        with pytest.raises(PolytomyError, match=message):
            read(path)


def random_table(chance):
    labels = ["Didn't vote", "None", "a, b", "c; d", 'the "other"', "Peña", "two\nlines", "50%", "?"]
    size = chance.choice([3, 8, 40, 260])
    columns = {
        "vote": pd.Categorical([chance.choice(labels) for _ in range(size - 1)] + ["Other"]),
        "my age": [chance.randint(-5, 3000) for _ in range(size)],
        "x": [0.5] + [chance.choice([np.nan, *[round(chance.gauss(0, 900), 3)] * 5]) for _ in range(size - 1)],
    }
    return pd.DataFrame({name: columns[name] for name in chance.sample(list(columns), 3)})


def random_dialect(frame, chance):
    separator, decimal = chance.choice([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"])
    marker = chance.choice(["", "NA", "n/a", "."])
    grouping = chance.choice(["", ","])
    marks = str.maketrans(".,", ".," if decimal == "." else ",.")

    def spelt(cell):
        return cell if isinstance(cell, str) else marker if np.isnan(cell) else f"{cell:{grouping}}".translate(marks)

    titles = chance.choice([[], [["Poll, wave 2"], []], [["Poll", "", ""]]])
    rows = [[spelt(cell) for cell in row] for row in frame.itertuples(index=False)]
    if chance.random() < 0.3:
        rows.insert(chance.randrange(len(rows)), [])
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows([*titles, list(frame), *rows])
    lines = text.getvalue().replace("\n", chance.choice(["\n", "\r\n", "\r"]))
    # Grouped whole numbers such as 1,135 show no decimal mark of their own.
    return lines.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), decimal if grouping else None


def test_a_random_table_in_a_random_dialect_reads_back_the_same(saved):
    for seed in range(100):
        chance = random.Random(seed)
        frame = random_table(chance)
        content, decimal = random_dialect(frame, chance)
        file = File.of(path := saved(content), decimal=decimal)
        loaded = typed(file, *frame, missing={"vote": []}) if chance.random() < 0.5 else read(path, decimal=decimal)
        pd.testing.assert_frame_equal(loaded, frame, obj=f"seed {seed}")


@pytest.mark.parametrize("negative", ["({})", "{}-", "{}*"])
def test_numbers_amid_signs_never_become_categories(saved, negative):
    cells = [negative.format(value) for value in (0.5, 1.5, 2.5)] + ["0.5"]
    with pytest.raises(PolytomyError, match="row 2.*is not a number"):
        typed(saved("y,x\n" + "".join(f"a,{cell}\n" for cell in cells)), "y", "x")


def test_bands_stay_categories(saved):
    frame = typed(saved("y,x\na,<18\na,18-64\nb,65+\n"), "y", "x")
    assert set(frame["x"]) == {"<18", "18-64", "65+"}


def test_a_header_alone_is_named_when_few_columns_are_wanted(saved):
    with pytest.raises(PolytomyError, match="no rows"):
        typed(saved("a,b,c,d\n"), "b", "d")
