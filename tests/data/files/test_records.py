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
    for seed in range(40):
        options = write(path, seed, faulty)
        with monkeypatch.context() as patch:
            patch.setattr(Records, "tidy", lambda *_: None)
            patch.setattr(Records, "mostly_tidy", lambda *_: None)
            expected = outcome(path, options)
        with monkeypatch.context() as patch:
            if not faulty and not isinstance(expected, str):
                patch.delattr(Records, "row_by_row")
            assert outcome(path, options) == expected, seed


def test_rows_keep_their_numbers_past_blanks_and_line_breaks(tmp_path):
    rows = [f"{row},{'ab'[row % 2]},{20 + row % 50},fine" for row in range(400)]
    rows[10], rows[20], rows[200] = "", '8,a,30,"two\nlines"', "5,a,3O,"
    (tmp_path / "survey.csv").write_text("\n".join([HEADER, *rows]))
    with pytest.raises(PolytomyError, match="row 202: '3O'"):
        polytomy.fit("vote ~ age", tmp_path / "survey.csv")
