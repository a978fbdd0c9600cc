"""Numbers as spreadsheets write them in any country."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

GROUP_SPACES = " \u202f\u2009'’"
UNITS = "$€£¥₹%"


def _spelling(decimal: str, group: str) -> re.Pattern[str]:
    # Groups of two digits are the Indian lakh and crore.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{GROUP_SPACES}]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(
        rf"[-+−]?(?:(?:\d+|{grouped})(?:{decimal}\d+)?|{decimal}\d+|\d+\.(?!.))(?:[eE][-+]?\d+)?", re.ASCII
    )


SPELLINGS = {".": _spelling(r"\.", ","), ",": _spelling(",", r"\.")}
# One number amid signs, as in (1.5), 1.5- or 1.5*. A range such as 18-29 has two, and is a label.
DRESSED = re.compile(r"[^\w]*\d[\d.,]*[^\w]*")
INFINITY = re.compile(r"[-+−]?(inf|infinity|∞)", re.IGNORECASE)


def is_number(text: str) -> bool:
    return bool(SPELLINGS["."].fullmatch(text) or SPELLINGS[","].fullmatch(text))


def marks_shown(texts: Iterable[str]) -> set[str]:
    """The decimal marks that these texts prove. `1,5` proves the comma; `1,500` proves nothing."""
    marks = set()
    for text in texts:
        if "." in text or "," in text:
            fitting = [mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(text)]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


def decimal_mark(texts: Iterable[str], otherwise: str | None = None) -> str | None:
    """The one mark that the texts prove: `otherwise` if they prove neither, and None if both."""
    marks = marks_shown(texts)
    return otherwise if not marks else marks.pop() if len(marks) == 1 else None


def parse(texts: Iterable[str], decimal: str) -> np.ndarray:
    """NaN where a text is not a number with this decimal mark."""
    group = "," if decimal == "." else "."
    plain = str.maketrans({decimal: ".", "−": "-", **dict.fromkeys(group + GROUP_SPACES)})
    fits = SPELLINGS[decimal].fullmatch
    cleaned = [text.translate(plain) if fits(text) else None for text in texts]
    # pandas' own conversion, so that every spelling rounds as a clean CSV does.
    return np.asarray(pd.to_numeric(np.array(cleaned, dtype=object), errors="coerce"), dtype=float)


def without_unit(texts: list[str]) -> tuple[list[str], str | None]:
    """Take off the currency or percent sign that numbers share."""
    unit = next((sign for text in texts[:20] for sign in UNITS if sign in text), None)
    if unit is None:
        return texts, None
    signed = re.compile(rf"^([-+−]?){re.escape(unit)} ?| ?{re.escape(unit)}$")
    bare = [signed.sub(r"\1", text) for text in texts]
    # 45% beside 0.45 may be the same share or not.
    mixed = unit == "%" and any(text == number and is_number(text) for text, number in zip(texts, bare))
    return (texts, None) if mixed or bare == texts else (bare, unit)
