"""Numbers as spreadsheets write them in any country, and as single precision stores them."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Programs write these for a missing value, and no questionnaire offers them as an answer.
MISSING_AMONG_LABELS = frozenset({"NA", "<NA>", "NaN", "nan", "NULL", "#N/A", "#NULL!", ".", "\\N"})
_MISSING = frozenset({"n/a", "n.a.", *map(str.lower, MISSING_AMONG_LABELS), *(f".{tag}" for tag in ascii_lowercase)})
_GROUP_SPACES = " \u202f\u2009'’"
_UNITS = "$€£¥₹%"
_SAMPLE = 200
MOST_CODES = 50  # a column with more different numbers than this holds measurements


def _spelling(decimal: str, group: str) -> re.Pattern[str]:
    # Groups of two digits are the Indian lakh and crore.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_GROUP_SPACES}]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(
        rf"[-+−]?(?:(?:\d+|{grouped})(?:{decimal}\d+)?|{decimal}\d+|\d+\.(?!.))(?:[eE][-+]?\d+)?", re.ASCII
    )


_SPELLINGS = {".": _spelling(r"\.", ","), ",": _spelling(",", r"\.")}
INFINITY = re.compile(r"[-+−]?(inf|infinity|∞)", re.IGNORECASE)


def is_number(text: str) -> bool:
    return bool(_SPELLINGS["."].fullmatch(text) or _SPELLINGS[","].fullmatch(text))


def is_marker(text: str) -> bool:
    """Whether, among numbers, this stands for a missing one."""
    return text.lower() in _MISSING


def fits_among_numbers(text: str) -> bool:
    return is_number(text) or is_marker(text)


def proofs(texts: Iterable[str]) -> dict[str, str]:
    """Each decimal mark that a text proves, with one such text. `1,5` proves the comma; `1,500` proves nothing."""
    found: dict[str, str] = {}
    for text in texts:
        if "." in text or "," in text:
            fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
            if len(fitting) == 1:
                found.setdefault(fitting[0], text)
    return found


def parse(texts: Iterable[str], decimal: str) -> np.ndarray:
    """NaN where a text is not a number with this decimal mark."""
    group = "," if decimal == "." else "."
    plain = str.maketrans({decimal: ".", "−": "-", **dict.fromkeys(group + _GROUP_SPACES)})
    fits = _SPELLINGS[decimal].fullmatch
    return np.array([float(text.translate(plain)) if fits(text) else np.nan for text in texts], float)


def without_unit(texts: list[str]) -> tuple[list[str], str]:
    """Take off the currency or percent sign that numbers share."""
    unit = next((sign for sign in _UNITS if sign in "".join(texts[:_SAMPLE])), "")
    signed = re.compile(rf"^([-+−]?){re.escape(unit)} ?| ?{re.escape(unit)}$")
    bare = [signed.sub(r"\1", text) for text in texts] if unit else texts
    # 45% beside 0.45 may be the same share or not.
    mixed = unit == "%" and any(text == number and is_number(text) for text, number in zip(texts, bare))
    return (texts, "") if mixed or bare == texts else (bare, unit)


def plain_numbers(values: pd.Series) -> tuple[np.ndarray, list[str], int] | None:
    """A long column of text converted at once, with its markers of missing values and their count.

    None unless every cell is a number that reads only one way; the cells are then judged one by one.
    """
    if len(values) < 10 * _SAMPLE or not isinstance(values.array, pd.arrays.ArrowExtensionArray):
        return None
    text = pa.chunked_array(pa.array(values.array))
    if text.type not in (pa.string(), pa.large_string()):
        return None
    sample = {cell for start in (0, len(text) // 2) for cell in text[start : start + _SAMPLE // 2].to_pylist()} - {None}
    if not all(map(fits_among_numbers, sample)):
        return None
    markers, blanks, marks = sorted(filter(is_marker, sample)), text.null_count, list(proofs(sample))
    if markers:
        text = pc.if_else(pc.is_in(text, pa.array(markers, text.type)), None, text)
    if len(marks) > 1 or (marks and len(sample) <= MOST_CODES):
        return None
    if marks == [","]:
        text = pa.chunked_array(map(_marks_swapped, text.chunks))
    try:
        numbers = np.asarray(text.cast(pa.float64() if marks else pa.int64()))
    except pa.ArrowInvalid:
        return None
    if not marks:
        # Any character beyond the digits that the numbers need is padding, as in a code.
        sizes, largest = abs(numbers), max(np.nanmax(numbers, initial=0), -np.nanmin(numbers, initial=0))
        further = sum(np.count_nonzero(sizes >= 10**power) for power in range(1, len(f"{largest:.0f}")))
        needed = len(text) - text.null_count + np.count_nonzero(numbers < 0) + further
        if largest >= 1e15 or pc.sum(pc.binary_length(text), min_count=0).as_py() != needed:
            return None
    return numbers, markers, text.null_count - blanks


def _marks_swapped(text: pa.Array) -> pa.Array:
    """Commas become points, and points commas, which the cast then refuses. Arrow's own replace is ten times slower."""
    *layout, octets = text.buffers()
    octets = np.frombuffer(octets or b"", np.uint8)
    swapped = octets ^ ((octets | 2) == ord(".")) * np.uint8(2)  # the two differ in one bit
    return pa.Array.from_buffers(text.type, len(text), [*layout, pa.py_buffer(swapped)], offset=text.offset)


def as_entered(numbers: np.ndarray) -> np.ndarray:
    """Single precision stores 99.9 as 99.90000153, which formats with only doubles then copy. This gives 99.9 back."""
    if numbers.dtype.kind != "f":
        return numbers
    if numbers.dtype.itemsize > 4 and not (_widened(numbers[:_SAMPLE]) and _widened(numbers, proof=True)):
        return numbers
    shortest = pa.array(numbers.astype(np.float32)).cast(pa.string()).cast(pa.float64())
    return np.where(numbers == np.trunc(numbers), numbers, np.asarray(shortest))


def _widened(numbers: np.ndarray, proof: bool = False) -> bool:
    """Halves and quarters are exact in any precision, so `proof` asks for a finer fraction."""
    with np.errstate(over="ignore", invalid="ignore"):
        if proof and not (numbers * 256 % 1 > 0).any():
            return False
        # Spreadsheets keep only 15 digits.
        return not (abs(numbers.astype(np.float32) - numbers) > 1e-14 * abs(numbers)).any()
