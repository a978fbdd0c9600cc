"""The cells that stop a model, because any guess at their meaning could be wrong."""

import re

import numpy as np

from polytomy.data import numbers
from polytomy.data.labels import BAND, folded, label_text
from polytomy.data.reading import Doubt, Reading
from polytomy.data.recoding import both_ways
from polytomy.data.table import Labels
from polytomy.errors import listing

_MOST_BANDED = 25  # numbers beside an open band that are still categories, and not a top-coded measurement
# One number amid signs, as in (1.5), 1.5- or 1.5*.
_DRESSED = re.compile(r"[^\w]*\d[\d.,]*[^\w]*")
_PLACEHOLDER = re.compile(r"[-–—−_.]+")
_NO_ANSWER = re.compile(
    r"refus|do ?(n.?t|not) know|not (applic|asked|answered|ascertain|stated|reported|available|sure)|inapplic|missing|"
    r"unknown|no (answer|response|reply|opinion)|prefer not|declined|skip|can.?t (say|choose)|^(dk|na|n/a|iap|niu)\b",
    re.IGNORECASE,
)


def word_among_numbers(cells: Labels, words: list[str], reading: Reading) -> Doubt:
    word, name = words[0], reading.name
    shell = f"--missing {f'{name}={word[:80]}'!r}"
    advice = f"Correct it, or make it missing with missing={{{name!r}: [{word[:80]!r}]}} (in the shell, {shell})."
    if numbers.INFINITY.fullmatch(word):
        return reading.doubt_cell(cells, word, "is infinite", advice)
    if reading.role.kind != "number":
        advice += f" If the column's values are categories, write C({name}) in the formula, or name them in labels=."
    if reading.stored.written and cells.codes[0] == cells.levels.index(word):
        advice += f" If the row is no respondent, read the file with skip=[{reading.origin.name(0)}]."
    others = f" (nor {'is' if len(words) == 2 else 'are'} {listing(words[1:], 4)})" if words[1:] else ""
    return reading.doubt_cell(cells, word, f"is not a number{others}", advice)


def refuse_mostly_numbers(cells: Labels, words: list[str], reading: Reading) -> None:
    """Words among numbers would otherwise make a category of every number. Bands such as `3+` are categories."""
    plain = len(cells.levels) - len(words)
    bands = set(filter(BAND.fullmatch, words)) if plain <= _MOST_BANDED else set()
    strays = [word for word in words if word not in bands]
    if not strays or not (plain or any(map(_DRESSED.fullmatch, strays))):
        return
    dressed = set(filter(_DRESSED.fullmatch, strays))
    wordy = set(words) - dressed if plain or len(dressed) > 4 else set(words)
    is_word, counts = np.array([text in wordy for text in cells.levels]), cells.counts()
    if (~is_word).sum() > is_word.sum() or counts[~is_word].sum() >= counts[is_word].sum():
        raise word_among_numbers(cells, strays, reading)


def refuse_codes_among_decimals(cells: Labels, values: np.ndarray, reading: Reading) -> None:
    """Numbers that may be codes: `1.1` beside `1.10`, and the ticked options `1,2` beside `1` and `2`."""
    texts, name = cells.levels, reading.name
    advice = f"Write C({name}) in the formula if the values are categories, or I({name}) if they are numbers."
    if len(texts) <= numbers.MOST_CODES:
        seen: dict[float, str] = {}
        for text, value in zip(texts, values):
            if (twin := seen.setdefault(value, text)) != text and value % 1 and text.rstrip("0") == twin.rstrip("0"):
                raise reading.doubt_cell(cells, text, f"is the same number as {twin!r}, but spelt otherwise", advice)
        if padded := [text for text in texts if len(text) > 1 and text[0] == "0" and text.isdecimal()]:
            raise reading.doubt_cell(cells, padded[0], "is padded as a code is, among other numbers", advice)
    lists = {text: text.split(",") for text in texts if "," in text}
    rising = all(re.fullmatch(r"[1-9]\d?,[1-9]\d?", text) and int(own[0]) < int(own[-1]) for text, own in lists.items())
    halves = all(own[-1] == "5" for own in lists.values())
    if rising and not halves and (ticked := [text for text, own in lists.items() if set(own) <= set(texts)]):
        raise reading.doubt_cell(cells, ticked[0], "may be a list of ticked options, or have a decimal comma", advice)


def refuse_placeholders(cells: Labels, reading: Reading) -> None:
    """A dash among labels would become a category, and the baseline of all the others."""
    texts = cells.levels
    if reading.missing == [] or any(text.startswith("+") and not text.strip("+") for text in texts):
        return
    words = not all(map(numbers.is_number, texts))
    found = [
        text
        for text in texts
        if _PLACEHOLDER.fullmatch(text)
        or (text == "?" and reading.role.kind in ("predictor", "unknown"))
        or (words and re.fullmatch("-99+", text))
    ]
    if found := [text for text in found if text not in reading.role.levels]:
        advice = both_ways(reading.name, [*(reading.missing or ()), *found], "a category")
        raise reading.doubt_cell(cells, found[0], "looks like a placeholder", advice)


def refuse_twins(cells: Labels, reading: Reading) -> None:
    """In a file. A data frame's labels are the user's own, and are only remarked on."""
    seen: dict[str, str] = {}
    for text in cells.levels:
        if (twin := seen.setdefault(folded(text).removesuffix("."), text)) == text:
            continue
        if not reading.stored.from_file:
            reading.note("the labels {values} differ only in how they are typed, and were kept apart.", [twin, text])
            continue
        counts = dict(zip(cells.levels, cells.counts()))
        rare, usual = sorted([text, twin], key=counts.__getitem__)
        raise reading.doubt_cell(
            cells,
            rare,
            f"differs only in {'case' if twin.casefold() == text.casefold() else 'how it is typed'} from {usual!r}",
            "Correct the file, or list the column's values in labels= (in the shell, --labels), giving these two the "
            "same label to merge them or different ones to keep them apart.",
        )


def refuse_labelled_no_answers(values: np.ndarray, codes: list[str], reading: Reading) -> None:
    """`codes` are the labelled ones that occur in this column of numbers."""
    labels = reading.stored.value_labels
    if reading.missing != [] and (found := [code for code in codes if _NO_ANSWER.search(labels[code])]):
        problem = f"is labelled {labels[found[0]]!r}, but would be used as a number"
        advice = both_ways(reading.name, [*(reading.missing or ()), *found], "a real number")
        raise reading.doubt(values == float(found[0]), found[0], problem, advice)


def refuse_other_percent(values: np.ndarray, reading: Reading) -> None:
    """`90%` is read as 90, but a spreadsheet cell that shows 90% holds 0.9."""
    role, magnitudes = reading.role, np.nan_to_num(abs(values))
    largest = magnitudes.max(initial=0)
    if role.percent and not reading.percent and 0 < largest < role.size / 20:
        problem = "may be a share, but the fitted column held percentages, with 90% read as 90"
        advice = (
            "A spreadsheet cell that shows 90% holds 0.9. Multiply the column by 100, or write it as text with its %."
        )
    elif reading.percent and not role.percent and role.size and (role.size <= 2 or largest > 3 * role.size):
        problem = f"has a percent sign, but the fitted column held plain numbers of up to {role.size:g}"
        advice = "A spreadsheet cell that shows 90% holds 0.9. Give the column in the fitted units, without the sign."
    else:
        return
    raise reading.doubt(magnitudes == largest, label_text(float(largest)), problem, advice)
