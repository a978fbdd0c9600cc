"""The rows above the data: titles, the column names, and the extra rows that survey platforms write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from polytomy.data.dates import DATE
from polytomy.data.labels import folded, label_text, trimmed
from polytomy.data.numbers import fits_among_numbers, is_number
from polytomy.data.request import Request
from polytomy.errors import PolytomyError, listing

SAMPLE_ROWS = 200
Row = list[str]

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")  # Qualtrics
_RESPONSE = {"response", "open-ended response"}  # SurveyMonkey


@dataclass(frozen=True)
class Header:
    names: Row
    titles: Row
    last: int  # the number of the last row above the data
    notes: list[str]
    repeats: list[Row]  # the header's own rows, which come again where exports were pasted together
    answers: set[str]  # cells of the first respondents

    @property
    def first(self) -> int:
        return next(position for position, name in enumerate(self.names) if name)


def texts(row: Sequence[Any]) -> Row:
    return [trimmed(label_text(cell)) for cell in row]


def count_requested(row: Row, request: Request) -> int:
    return len({folded(name) for name in request.roles} & {folded(cell) for cell in row})


def find_header(top: Sequence[Sequence[Any]], request: Request, skip: frozenset[int] | None) -> Header:
    """`top` holds a file's first rows. With `skip=[]`, every row under the names is data."""
    written = [texts(row) for row in top]
    rows = [[] if number in (skip or ()) else row for number, row in enumerate(written, 1)]
    if not any(map(any, rows)):
        raise PolytomyError("The file is empty. Save or download it again.")
    # A second export under the first must not make the first one's header look like answers.
    start = next(index for index, row in enumerate(rows) if any(row))
    again = [index for index in range(start + 3, len(rows)) if rows[index] == rows[start] != rows[index - 1]]
    if again and rows[again[0] + 1 : again[0] + 2] == [rows[start + 1]]:
        rows, written = rows[: again[0]], written[: again[0]]
    exports = range(min(len(rows) - 1, 10) if skip != frozenset() else 0)
    options = next((index for index in exports if _has_options_below(rows, index)), None)
    index = _names_row(rows, request) if options is None else options
    names, titles, last, notes = rows[index], [], index + 1, []
    if above := [cell for row in rows[:index] for cell in row if cell]:
        notes.append(f"The column names are in row {index + 1}; skipped above it: {listing(above, 2)}.")
    if options is not None:
        names, last = _joined(names, rows[last]), last + 1
        notes.append(f"Row {last} continues the column names, as SurveyMonkey writes them, and was joined to them.")
    elif exports:
        ids = [any(map(_IMPORT_ID.match, row)) for row in written[last : last + 2]]
        if ids[1:] == [True] or (ids[:1] == [False] and _is_questions(names, written[last], written[last + 1 :])):
            titles, last = written[last], last + 1
            notes.append(f"Row {last} describes the columns, and gave their titles. If it is data, give skip=[].")
        if any(ids):
            last += 1
            notes.append(f"Skipped row {last}, which holds Qualtrics' own ids.")
    block = [row for row in written[index:last] if any(row)]
    below = [row for row in rows[last:] if row not in block]
    answers = {cell for row in below if sum(map(bool, row)) > 1 for cell in row}
    # Where the names are answers too, as options that were ticked are, a row that equals them is a respondent.
    repeats = [
        row
        for row in block
        if sum(cell in cells_at(below, at) for at, cell in enumerate(row) if cell) <= sum(map(bool, row)) / 2
    ]
    return Header(names, titles + [""] * len(names), last, notes, repeats, answers)


def _names_row(rows: list[Row], request: Request) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    header = _header_by_shape(rows, filled)
    if count_requested(rows[header], request) < len(request.roles):
        scores = [count_requested(row, request) for row in rows]
        named = max(range(len(rows)), key=lambda index: (scores[index], filled[index]))
        if scores[named] > scores[header]:
            return named
    if all(is_number(cell) for cell in rows[header] if cell):
        raise PolytomyError(
            f"Row {header + 1} holds numbers ({listing(rows[header], 4)}) where the column names should be. "
            "Add a row of names above it."
        )
    return header


def _header_by_shape(rows: list[Row], filled: list[int]) -> int:
    """Titles fill fewer cells than the table does."""
    counts = sorted(filter(None, filled))
    usual = counts[len(counts) * 3 // 4]
    first = next(index for index, count in enumerate(filled) if count >= usual)
    above = next((index for index in reversed(range(first)) if filled[index]), None)
    if above is None:
        return first
    # A header that leaves some columns unnamed, as over R's row names, is narrower than its data.
    unnamed_index = not rows[above][0] and bool(rows[first][0]) and filled[above] == filled[first] - 1
    words_over_data = any(map(is_number, rows[first])) and not any(map(is_number, rows[above]))
    return above if unnamed_index or (words_over_data and filled[above] > usual / 2) else first


def cells_at(rows: Sequence[Row], position: int) -> Row:
    return [row[position] for row in rows if position < len(row) and row[position]]


def _is_value(cell: str) -> bool:
    return fits_among_numbers(cell) or bool(DATE.fullmatch(cell))


def _has_options_below(rows: list[Row], index: int) -> bool:
    """SurveyMonkey names a question once, and puts `Response` or each of its options in the next row."""
    upper, lower, below = rows[index], rows[index + 1], rows[index + 2 :]
    if sum(map(bool, upper)) < 2 or len(upper) < len(lower) or not any(lower) or any(map(_is_value, upper)):
        return False
    if any(sum(map(bool, row)) >= sum(map(bool, upper)) for row in rows[:index]):
        return False
    marked = [place for place, cell in enumerate(lower) if upper[place] and _is_filler(cell, upper, lower)]
    marked = [place for place in marked if lower[place] not in cells_at(below, place)]
    no_id = bool(upper[0]) and not lower[0] and len(cells_at(below, 0)) >= sum(map(any, below)) > 0
    gaps = [cell for name, cell in zip(upper, lower) if cell and not name]
    words = sum(not _is_value(cell) for cell in lower if cell) > sum(map(bool, lower)) / 2
    return words and (bool(marked and (no_id or all(upper) or len(marked) > 1)) or (no_id and bool(gaps)))


def _is_filler(cell: str, questions: Row, options: Row) -> bool:
    """`Response`, or its translation: one word that stands under most of the questions."""
    under = sum(option == cell for question, option in zip(questions, options) if question)
    return cell.lower() in _RESPONSE or (
        cell.isalpha() and not options[0] and under > max(sum(map(bool, options)) / 2, 1)
    )


def _joined(questions: Row, options: Row) -> Row:
    names, question = [], ""
    for own, option in zip(questions, options + [""] * len(questions)):
        question = own or question
        names.append(
            own if not option or (own and _is_filler(option, questions, options)) else f"{question} - {option}"
        )
    return names


def _is_questions(names: Row, row: Row, below: list[Row]) -> bool:
    """Whether the row describes the columns. A respondent's cells are numbers, or answers that others give too."""
    signs, prompts, answers = set(), 0, 0
    for position, (name, cell) in enumerate(zip(names, row)):
        others = cells_at(below, position)
        if not name or not cell:
            continue
        if _is_value(cell) or cell in others:
            answers += 1
            continue
        is_echo = re.sub(r"\W|_", "", folded(cell)) == re.sub(r"\W|_", "", folded(name))
        over_values = sum(map(_is_value, others)) > 0.9 * len(others)
        is_coded = len(others) >= 30 and re.fullmatch(r"Q\d+(_\w+)?", name)
        is_prompt = "?" in cell[1:] or cell.endswith(":") or len(cell.split()) >= 6
        over_choices = len(set(others)) <= len(others) / 2
        if is_echo or over_values or (over_choices and (is_prompt or is_coded)):
            signs.add(cell)
            prompts += is_prompt
    return row != names and (len(signs) > 1 or (prompts > 0 and not answers)) and answers <= len(signs) / 4
