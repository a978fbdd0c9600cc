import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from helpers import typed

from polytomy.data.recoding import Recoding
from polytomy.errors import PolytomyError


def recoded(values, **arguments):
    frame = typed(pd.DataFrame({"x": values}), "x", **arguments)
    return frame["x"], frame.attrs["notes"]


def test_labels_keep_their_order_and_may_be_shared():
    values, notes = recoded([1.0, 2, 3, 4, 4, np.nan], labels={"x": {2: "Trump", "1": "Else", "3.0": "Else"}})
    assert list(values.cat.categories) == ["Trump", "Else"]
    assert values.cat.codes.tolist() == [1, 0, 1, -1, -1, -1]
    assert notes == ["'x': 2 values set to missing for want of a label ('4')."]


def test_a_value_that_is_already_a_label_is_kept_but_a_code_comes_first():
    assert recoded(["Biden", 1], labels={"x": {1: "Biden"}})[0].tolist() == ["Biden", "Biden"]
    assert recoded([1, 2], labels={"x": {1: 2, 2: 1}})[0].tolist() == ["2", "1"]


@pytest.mark.parametrize(
    "values",
    [
        [30, -9, 40],
        [30.0, -9.0, 40.0],
        pd.array([30, -9, 40], "Int8"),
        pd.Categorical([30, -9, 40]),
        [30, "DK", 40],
    ],
)
def test_missing_codes(values):
    result, notes = recoded(values, missing={"x": ["-9", "DK"]})
    assert result.dropna().tolist() == (["30", "40"] if isinstance(values, pd.Categorical) else [30, 40])
    assert "1 value set to missing" in notes[0]


def test_the_callers_frame_is_untouched():
    frame = pd.DataFrame({"x": [1, 9]}, index=[5, 5])
    result = typed(frame, "x", labels={"x": {1: "a"}}, missing={"x": 9})
    assert frame["x"].tolist() == [1, 9]
    assert result["x"].cat.codes.tolist() == [0, -1]


def test_json_restores_it():
    recoding = Recoding.of({"x": {np.int8(2): "b", 1.0: "a"}}, {"y": range(8, 10), "z": "DK"}, "cp1250")
    assert Recoding(**json.loads(json.dumps(asdict(recoding)))) == recoding
    assert recoding.missing == {"y": ["8", "9"], "z": ["DK"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": {1: "Biden"}}, "by column name"),
        ({"labels": {"x": ["a", "b"]}}, "Map codes to labels"),
        ({"labels": {"x": {1: "a", "1": "b"}}}, "twice"),
        ({"labels": {"x": {1: None}}}, "empty label"),
        ({"missing": [9]}, "by column name"),
        ({"encoding": "klingon"}, "no encoding 'klingon'"),
        ({"encoding": "zip"}, "no encoding 'zip'"),
    ],
)
def test_mistaken_arguments(arguments, message):
    with pytest.raises(PolytomyError, match=message):
        Recoding.of(**arguments)
