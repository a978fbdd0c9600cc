"""The quick ways through a CSV file give what reading it row by row does."""

import numpy as np
import pytest

import polytomy
from polytomy import PolytomyError
from polytomy.data.files.records import Records

HEADER = "id,vote,age,comment"
ORDINARY = ["", ",,,", ",,,só", "7,,,", HEADER, '8,a,30,"two\nlines"', '9,b,31,"said ""no""\n\nthen yes"', "6,b,-9,"]
FAULTY = ["1,a", "2,a,3,4,5", "3,a,20,5'10\"", '4,a,20,"open', "Total,,9999,", "5,a,old,", " ", "Note: made up"]


def write(path, seed, faulty):
    rng = np.random.default_rng(seed)
    rows = [f"{row},{rng.choice(['a', 'b'])},{rng.integers(18, 90)},fine" for row in range(400)]
    for extra in [*rng.choice(ORDINARY, rng.integers(1, 12)), *rng.choice(FAULTY, faulty)]:
        rows.insert(rng.integers(3, len(rows) + 1), extra)
    rows += [[], [",,,"] * 150, ["", "Source: a survey"], ["7,,,", *[""] * 120]][rng.integers(4)]
    text = "\n".join([*[[], ["A title", ""]][rng.integers(2)], HEADER, *rows]) + rng.choice(["", "\n"])
    path.write_bytes(
        text.replace("\n", rng.choice(["\n", "\r\n"])).encode(rng.choice(["utf-8", "utf-8-sig", "cp1252"]))
    )
    return {"columns": [None, ["vote", "age"]][rng.integers(2)], "skip": [None, None, [], [50, 390]][rng.integers(4)]}


def outcome(path, options):
    try:
        frame = polytomy.read(path, **options)
    except PolytomyError as error:
        return str(error)
    return frame.to_csv(), frame.dtypes.astype(str).tolist(), frame.attrs


@pytest.mark.parametrize("faulty", [0, 1, 2])
def test_every_way_reads_alike(faulty, tmp_path, monkeypatch):
    path = tmp_path / "survey.csv"
    for seed in range(25):
        options = write(path, seed, faulty)
        with monkeypatch.context() as patch:
            patch.setattr(Records, "tidy", lambda *_: None)
            patch.setattr(Records, "mostly_tidy", lambda *_: None)
            expected = outcome(path, options)
        with monkeypatch.context() as patch:
            if not faulty and not isinstance(expected, str):
                patch.delattr(Records, "row_by_row")
            assert outcome(path, options) == expected, seed


def with_rows(folder, changed, end=()):
    rows = [changed.get(row, f"{row},{'ab'[row % 2]},{20 + row % 50},fine") for row in range(400)]
    (folder / "survey.csv").write_text("\n".join([HEADER, *rows, *end]))
    return folder / "survey.csv"


def test_rows_keep_their_numbers_past_blanks_and_line_breaks(tmp_path):
    path = with_rows(tmp_path, {10: "", 20: '8,a,30,"two\nlines"', 200: "5,a,3O,"})
    with pytest.raises(PolytomyError, match="row 202: '3O'"):
        polytomy.fit("vote ~ age", path)


def test_two_stray_quotes_do_not_swallow_the_rows_between(tmp_path):
    with pytest.raises(PolytomyError, match="A quote in row 152"):
        polytomy.read(with_rows(tmp_path, {150: '1,a,30,"tall', 160: '2,b,40,wide"'}))


def test_a_row_of_one_cell_amid_the_data_is_no_footnote(tmp_path):
    path = with_rows(tmp_path, {150: "", 151: ",,,left early"}, end=[",,,"] * 150)
    assert len(polytomy.read(path, columns=["vote", "age"])) == 399
