"""Deciding what a column of text cells is: numbers, dates, truth values or categories."""

from string import ascii_lowercase

import numpy as np
import pandas as pd

from polytomy.data.files import numbers
from polytomy.data.files.column import Column
from polytomy.data.files.dates import DATE, parse_dates
from polytomy.data.files.distinct import Cells
from polytomy.data.files.spelling import folded
from polytomy.errors import PolytomyError, listing, plural

# Programs write these for a missing value, and no questionnaire offers them as an answer.
MISSING_AMONG_LABELS = frozenset({"NA", "<NA>", "NaN", "nan", "NULL", "#N/A", "#NULL!", ".", "\\N"})
MISSING_AMONG_NUMBERS = frozenset(
    {"n/a", "n.a.", *map(str.lower, MISSING_AMONG_LABELS), *(f".{tag}" for tag in ascii_lowercase)}
)


def type_cells(values: pd.Series, column: Column, decimal: str | None, typed: bool) -> pd.Series:
    cells = Cells.of(values)
    if column.name in column.recoding.missing:
        # Before typing, because this is how the user says that a word among numbers is no answer.
        cells = Cells.of(column.recoding.blank_missing(column.name, cells.series(cells.texts), column.notes, {}))
    keeps_signs = column.categorical or column.relabelled
    bare, unit = (cells.texts, None) if keeps_signs else numbers.without_unit(cells.texts)
    is_number = cells.where(map(numbers.is_number, bare))
    is_word = ~is_number & ~cells.where(text.lower() in MISSING_AMONG_NUMBERS for text in cells.texts)
    if not is_word.any() and (is_number.any() or not keeps_signs):
        if unit:
            column.note(f"read as numbers, without the sign {unit}.")
        cells = _without_markers(cells.renamed(bare), MISSING_AMONG_NUMBERS, column, fold=True)
        return _numbers(cells, column, decimal)
    if not typed:
        kept = _without_markers(cells, MISSING_AMONG_LABELS, column, fold=False)
        remaining = set(kept.texts)
        stays = cells.where(text in remaining for text in cells.texts)
        cells, is_number, is_word = kept, is_number[stays], is_word[stays]
    if column.relabelled:
        return cells.series(cells.texts)
    if cells.texts and {text.lower() for text in cells.texts} <= {"true", "false"}:
        return _truth_values(cells.renamed(map(str.title, cells.texts)), column)
    if (dates := _dates(cells, column)) is not None:
        return dates
    free_text = not column.used and _is_free_text(cells, is_word)
    if not free_text:
        _refuse_words_among_numbers(cells, is_number, is_word, column)
        _refuse_twins(cells, column)
    elif is_number.any():
        column.note("holds numbers among many different words, and was kept as text.")
    by_number = is_number.any() and not free_text
    return cells.series(sorted(cells.texts, key=_numbers_first if by_number else None))


def _without_markers(cells: Cells, markers: frozenset[str], column: Column, fold: bool) -> Cells:
    labels = column.recoding.labels.get(column.name, {})
    named = {*labels, *labels.values()}
    marked = cells.where((text.lower() if fold else text) in markers for text in cells.texts)
    marked &= cells.where(text not in named for text in cells.texts)
    if not marked.any():
        return cells
    found = listing(text for text, hit in zip(cells.texts, marked) if hit)
    way_out = "" if fold else " If it is an answer, name it with the others in labels=."
    column.note(f"{plural(cells.count(marked), 'cell')} with {found} read as missing.{way_out}")
    return cells.renamed("" if hit else text for text, hit in zip(cells.texts, marked))


def _numbers(cells: Cells, column: Column, decimal: str | None) -> pd.Series:
    if column.relabelled and not all(map(numbers.is_number, cells.texts)):
        return cells.series(cells.texts)
    mark = numbers.decimal_mark(cells.texts, otherwise=decimal)
    if mark == "," and decimal != ",":
        column.note("commas were read as decimal marks.")
    elif mark == "." and any("," in text for text in cells.texts):
        column.note("commas were read as thousands separators.")
    if mark:
        return pd.Series(cells.spread(numbers.parse(cells.texts, mark), np.nan))
    by_point, by_comma = numbers.parse(cells.texts, "."), numbers.parse(cells.texts, ",")
    if np.isnan(by_point).any():
        _, with_point = cells.first(np.isnan(by_comma))
        raise column.fault(
            *cells.first(np.isnan(by_point)),
            f"has a decimal comma, but {with_point!r} has a decimal point. Use one throughout the column.",
        )
    if (by_point != by_comma).any():
        row, text = cells.first(by_point != by_comma)
        low, high = sorted((reading[cells.rows[row]] for reading in (by_point, by_comma)), key=abs)
        raise column.fault(
            row,
            text,
            f"may be {low:g} or {high:g}, and nothing in the file says which. Save the column without "
            "thousands separators, or with other than three decimals.",
        )
    return pd.Series(cells.spread(by_point, np.nan))


def _truth_values(cells: Cells, column: Column) -> pd.Series:
    is_true = cells.where(text == "True" for text in cells.texts)
    if (cells.rows >= 0).all():
        return pd.Series(cells.spread(is_true, False))
    if column.numeric:
        return pd.Series(cells.spread(is_true.astype(float), np.nan))
    return cells.series(sorted(cells.texts))


def _dates(cells: Cells, column: Column) -> pd.Series | None:
    is_date = cells.where(map(DATE.fullmatch, cells.texts))
    if cells.count(is_date) <= cells.count(~is_date):
        return None
    if column.used:
        raise column.date_fault(*cells.first(is_date))
    dates = parse_dates(cells.texts)
    if dates is None:
        column.note("holds dates or times that cannot be read in just one way, and was kept as text.")
        return cells.series(sorted(cells.texts))
    return pd.Series(dates.take(cells.rows, allow_fill=True, fill_value=pd.NaT))


def _is_free_text(cells: Cells, is_word: np.ndarray) -> bool:
    """Answers in people's own words are many, or seldom repeat."""
    words = int(is_word.sum())
    return words > 100 or words >= max(5, cells.count(is_word) / 2)


def _refuse_words_among_numbers(cells: Cells, is_number: np.ndarray, is_word: np.ndarray, column: Column) -> None:
    dressed = is_word & cells.where(map(numbers.DRESSED.fullmatch, cells.texts))
    # Without any plain number, a few such cells are the open ends of bands, such as <18 and 65+.
    numeric = is_number | (dressed & (is_number.any() or dressed.sum() > 4))
    other = is_word & ~numeric
    mostly_numbers = numeric.sum() > other.sum() or cells.count(numeric) >= cells.count(other)
    if not is_word.any() or not (column.numeric or (mostly_numbers and not column.categorical)):
        return
    row, word = cells.first(is_word)
    if numbers.INFINITY.fullmatch(word):
        raise infinity_fault(column, row, word)
    others = [text for text, hit in zip(cells.texts, is_word) if hit and text != word]
    problem = f"is not a number (nor {'is' if len(others) == 1 else 'are'} {listing(others, 4)})"
    advice = f"Correct it, or make it missing with {column.how_to_blank(word)}."
    if not column.numeric:
        way_out = f"write C({column.name}) in the formula" if column.used else "name them in labels="
        advice += f" If the column's values are categories, {way_out}."
    raise column.fault(row, word, f"{problem if others else 'is not a number'}. {advice}")


def infinity_fault(column: Column, row: int, text: str) -> PolytomyError:
    return column.fault(row, text, f"is infinite. Correct it, or make it missing with {column.how_to_blank(text)}.")


def _refuse_twins(cells: Cells, column: Column) -> None:
    seen: dict[str, str] = {}
    for text in cells.texts:
        twin = seen.setdefault(folded(text).removesuffix("."), text)
        if twin != text:
            pair = (cells.where(other == spelling for other in cells.texts) for spelling in (twin, text))
            rare, common = sorted(pair, key=cells.count)
            row, usual = cells.first(common)
            row_of_rare, unusual = cells.first(rare)
            how = "case" if twin.casefold() == text.casefold() else "how it is typed"
            raise column.fault(
                row_of_rare,
                unusual,
                f"differs only in {how} from {usual!r} in row {column.lines[row]}. Correct the file, or list "
                "the column's values in labels= (in the shell, --labels), giving these two the same label "
                "to merge them or different ones to keep them apart.",
            )


def _numbers_first(text: str) -> tuple[float, str]:
    value = numbers.parse([text], ".")[0]
    return (np.inf if np.isnan(value) else value), text
