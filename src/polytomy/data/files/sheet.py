"""What CSV and Excel have in common: titles above the table, and rows in it that are not data."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from polytomy.data.files.header import positions
from polytomy.data.files.request import Request, Table
from polytomy.data.files.spelling import equal_to
from polytomy.data.files.totals import refuse_totals
from polytomy.errors import PolytomyError, listing, plural

FOOTNOTE = re.compile(r"(sources?|notes?|quelle|fuente)\b.*:|[#*†©]", re.IGNORECASE)

# Gives every cell, trimmed, of the rows at these indices under the header.
WholeRows = Callable[[Sequence[int]], dict[int, list[str]]]


def sheet_positions(names: list[str], request: Request) -> list[int]:
    """The first column is always read, because that is where totals and footnotes announce themselves."""
    first = next(position for position, name in enumerate(names) if name)
    unnamed = [position for position, name in enumerate(names) if not name and request.everything]
    return sorted({0, first, *unnamed, *positions(names, request)})


def sheet_table(
    top: list[list[str]],
    header: int,
    columns: dict[int, pd.Series],
    whole_rows: WholeRows,
    uneven: Sequence[int] = (),
) -> Table:
    """`top` holds the file's first rows, and `uneven` the rows that have too few or too many cells."""
    names, size = top[header], len(columns[0])
    table = Table(names, columns, range(header + 2, header + 2 + size), typed=False)
    if titles := [cell for row in top[:header] for cell in row if cell]:
        table.notes.append(f"The column names are in row {header + 1}; skipped above it: {listing(titles, 2)}.")
    odd = whole_rows(sorted({*uneven, *_suspects(table)}))
    skipped = {index for index, row in odd.items() if not any(row)}
    if repeats := [index for index, row in odd.items() if row == names]:
        table.notes.append(f"Skipped {plural(len(repeats), 'row')} repeating the column names.")
    footnotes = _footnotes(odd, size, names)
    for index in footnotes:
        table.notes.append(f"Skipped row {table.lines[index]}, under the table: {max(odd[index])[:80]!r}.")
    skipped.update(repeats, footnotes)
    kept = np.delete(np.arange(size), list(skipped)) if skipped else range(size)
    if skipped:
        table.columns = {at: values.iloc[kept].reset_index(drop=True) for at, values in columns.items()}
        table.lines = np.asarray(kept) + header + 2
    if len(kept):
        refuse_totals(table)
        _check_widths({index + header + 2: odd[index] for index in uneven if index not in skipped}, table)
    for position, values in table.columns.items():
        if not names[position] and not equal_to(values, "").all():
            table.notes.append(f"Column {position + 1} has no name and was skipped.")
    return table


def _suspects(table: Table) -> list[int]:
    """Rows that, by the columns read, may be blank, a footnote or the header again."""
    first = next(position for position, name in enumerate(table.names) if name)
    others = [values for position, values in table.columns.items() if position > first]
    blank = np.flatnonzero(equal_to(others[0], "")) if others else np.arange(len(table.lines))
    for values in others[1:]:
        blank = blank[equal_to(values.iloc[blank], "")]
    lead = table.columns[first]
    # A footnote is text in the first column, among the last rows.
    is_last = (blank >= len(lead) - 50) & (table.columns[0].dtype.kind == "O" or lead.dtype.kind == "O")
    blank = blank[is_last | equal_to(lead.iloc[blank], "")]
    return [*blank.tolist(), *np.flatnonzero(equal_to(lead, table.names[first])).tolist()]


def _footnotes(odd: dict[int, list[str]], size: int, names: list[str]) -> list[int]:
    """Closing rows of one cell each, which stand under a blank row or start like a note."""
    if sum(map(bool, names)) < 2:
        return []
    start = size
    while start - 1 in odd and sum(map(bool, odd[start - 1])) <= 1:
        start -= 1
    for index in range(start, size):
        if not any(odd[index]) or FOOTNOTE.match(max(odd[index])):
            return [row for row in range(index, size) if any(odd[row])]
    return []


def _check_widths(rows: dict[int, list[str]], table: Table) -> None:
    width = len(table.names)
    for line, row in rows.items():
        if any(row[width:]):
            raise PolytomyError(
                f"Row {line} has {len(row)} cells but there are {plural(width, 'column name')}, so "
                f"{listing(filter(None, row[width:]), 3)} has no column. Put quotes around any value that "
                "holds the separator, or name every column."
            )
    named = max(position for position, name in enumerate(table.names) if name) + 1
    short = [line for line, row in rows.items() if len(row) < named]
    if len(short) == 1:
        row = rows[short[0]]
        raise PolytomyError(
            f"Row {short[0]} ends at {row[-1][:80]!r}, after {len(row)} of {named} cells. "
            "The file may be cut off, or a separator lost. Complete the row or delete it."
        )
    if short:
        # Many short rows are a habit of the program that wrote them, not an accident.
        table.notes.append(f"Rows {listing(short, 4)} end early; the cells that they lack are missing.")
