"""What CSV and Excel have in common: titles above the table, and rows in it that are not data."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from polytomy.data.files import numbers
from polytomy.data.files.header import positions, trimmed
from polytomy.data.files.request import Request, Table
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, listing, plural

TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt|insgesamt|"
    r"gesamtergebnis|total général|average|mean)( ?\(.*\))?:?",
    re.IGNORECASE,
)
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
        table.notes.append(
            f"The column names are in row {header + 1}; skipped above it: {listing(titles, 2)}."
        )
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
        _refuse_totals(table)
        _check_widths({index + header + 2: odd[index] for index in uneven if index not in skipped}, table)
    for position, values in table.columns.items():
        if not names[position] and not _equal_to(values, "").all():
            table.notes.append(f"Column {position + 1} has no name and was skipped.")
    return table


def _equal_to(values: pd.Series, text: str) -> np.ndarray:
    """Which cells read as this text, where a missing one reads as empty."""
    if values.dtype.kind != "O":
        return values.isna().to_numpy() & (not text)
    spellings = [
        value for value in values.dropna().unique() if isinstance(value, str) and trimmed(value) == text
    ]
    return (values.isin(spellings) | (values.isna() & (not text))).to_numpy()


def _suspects(table: Table) -> list[int]:
    """Rows that, by the columns read, may be blank, a footnote or the header again."""
    first = next(position for position, name in enumerate(table.names) if name)
    blank = np.arange(len(table.lines))
    for position, values in table.columns.items():
        if position > first:
            blank = blank[_equal_to(values.iloc[blank] if len(blank) < len(values) else values, "")]
    lead = table.columns[first]
    # A footnote is text in the first column, among the last rows.
    is_last = (blank >= len(lead) - 50) & (table.columns[0].dtype.kind == "O" or lead.dtype.kind == "O")
    blank = blank[is_last | _equal_to(lead.iloc[blank], "")]
    return [*blank.tolist(), *np.flatnonzero(_equal_to(lead, table.names[first])).tolist()]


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
            f"Row {short[0]} ends at {row[-1][:80]!r}, after {len(row)} of {named} cells. The file may be cut "
            "off, or a separator lost. Complete the row or delete it."
        )
    if short:
        # Many short rows are a habit of the program that wrote them, not an accident.
        table.notes.append(f"Rows {listing(short, 4)} end early; the cells that they lack are missing.")


def _refuse_totals(table: Table) -> None:
    """A last row is one of totals if it shows two of three signs, or a label of totals found nowhere else."""
    last = {position: values.iloc[-1] for position, values in table.columns.items()}
    texts = {position: "" if pd.isna(cell) else trimmed(label_text(cell)) for position, cell in last.items()}
    labelled = next((position for position, text in texts.items() if TOTAL.fullmatch(text)), None)
    has_gap = any(not text and table.names[position] for position, text in texts.items())
    if len(table.lines) < 3 or (labelled is None and not has_gap):
        return
    summed = next((at for at, text in texts.items() if _ends_in_sum(table.columns[at], text)), None)
    if labelled is not None and _equal_to(table.columns[labelled], texts[labelled]).sum() == 1:
        position, sign = labelled, "marks"
    elif summed is not None:
        position, sign = summed, "is the sum of the cells above it, which marks"
    else:
        return
    raise PolytomyError(
        f"Column {table.names[position] or position + 1!r}, row {table.lines[-1]}: {texts[position]!r} {sign} "
        "a row of totals, not an observation. Delete the row."
    )


def _ends_in_sum(values: pd.Series, last: str) -> bool:
    if not numbers.is_number(last):
        return False
    if values.dtype.kind == "O":
        rows, distinct = pd.factorize(values)
        texts = [trimmed(label_text(value)) for value in distinct]
        cells = np.append(numbers.parse(texts, numbers.decimal_mark(texts) or "."), np.nan)[rows]
    else:
        cells = values.to_numpy(float)
    above = cells[:-1][np.isfinite(cells[:-1])]
    # Small codes add up to one another by chance, so the sum must stand well clear of every cell.
    clear = len(above) > 2 and cells[-1] > 2 * np.abs(above).max()
    return bool(clear and np.isclose(above.sum(), cells[-1], rtol=1e-4))
