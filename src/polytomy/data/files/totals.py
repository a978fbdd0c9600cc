"""Rows of totals, which would be fitted as one enormous observation."""

import re

import numpy as np
import pandas as pd

from polytomy.data.files import numbers
from polytomy.data.files.distinct import Cells
from polytomy.data.files.request import Table
from polytomy.data.files.spelling import distinct_texts, equal_to, trimmed
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError

TOTAL = re.compile(
    r"(?P<certain>(grand|sub)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt|insgesamt|"
    r"gesamtergebnis|total général)( ?\(.*\))?:?",
    re.IGNORECASE,
)


def refuse_totals(table: Table) -> None:
    """`Total` may be an answer, as in total agreement, so the word needs a second sign."""
    last = len(table.lines) - 1
    if last < 2:
        return
    for position, values in table.columns.items():
        for match in filter(None, map(TOTAL.fullmatch, map(trimmed, distinct_texts(values)))):
            rows = np.flatnonzero(equal_to(values, match[0])).tolist()
            if not rows:
                continue
            row = rows[-1]
            alone = len(rows) == 1 and (row == last or _has_gap(table, row))
            if match["certain"] or alone or _summed_column(table, rows) is not None:
                raise _fault(table, position, row, "marks")
            table.notes.append(
                f"Row {table.lines[row]} holds {match[0]!r}. If such rows are totals of others, delete them."
            )
    if _has_gap(table, last) and (summed := _summed_column(table, [last])) is not None:
        raise _fault(table, summed, last, "is the sum of the cells above it, which marks")


def _text(table: Table, position: int, row: int) -> str:
    cell = table.columns[position].iloc[row]
    return "" if pd.isna(cell) else trimmed(label_text(cell))


def _has_gap(table: Table, row: int) -> bool:
    return any(table.names[position] and not _text(table, position, row) for position in table.columns)


def _summed_column(table: Table, rows: list[int]) -> int | None:
    """A column in which these rows add up to as much as all the others."""
    for position, values in table.columns.items():
        if not numbers.is_number(_text(table, position, rows[-1])):
            continue
        if values.dtype.kind == "O":
            cells = Cells.of(values)
            column = cells.spread(numbers.parse(cells.texts, numbers.decimal_mark(cells.texts) or "."), np.nan)
        else:
            column = values.to_numpy(float)
        column = np.nan_to_num(column, posinf=0, neginf=0)
        total, others = column[rows].sum(), np.delete(column, rows)
        # Small codes add up to one another by chance, so the sum must stand well clear of every cell.
        clear = len(others) > len(rows) and total > 2 * np.abs(others).max()
        if clear and np.isclose(others.sum(), total, rtol=1e-4):
            return position
    return None


def _fault(table: Table, position: int, row: int, sign: str) -> PolytomyError:
    return PolytomyError(
        f"Column {table.names[position] or position + 1!r}, row {table.lines[row]}: "
        f"{_text(table, position, row)!r} {sign} a row of totals, not an observation. Delete the row."
    )
