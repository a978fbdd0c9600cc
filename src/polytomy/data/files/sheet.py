"""What CSV and Excel have in common: rows under the header that are not data."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files.header import Header, texts
from polytomy.data.files.totals import refuse_totals
from polytomy.data.request import UNKNOWN, Request, Source, Stored
from polytomy.errors import PolytomyError, listing, plural

_FOOTNOTE = re.compile(r"(sources?|notes?|quelle|fuente)\b.*:|[#*†©]", re.IGNORECASE)
Numbered = tuple[int, list[Any]]


def sheet_positions(header: Header, request: Request) -> list[int]:
    """The first column is always read, because that is where totals and footnotes announce themselves."""
    names = header.names
    unnamed = [position for position, name in enumerate(names) if not name and request.others == UNKNOWN]
    return sorted({0, header.first, *unnamed, *request.select(names)})


def sheet_source(
    header: Header,
    columns: dict[int, pd.Series],
    lines: np.ndarray | range,
    notes: list[str],
    skip: frozenset[int] | None,
    decimals: Mapping[int, str | None],
) -> Source:
    stored = {at: Stored(own, header.titles[at], decimal=decimals[at], written=True) for at, own in columns.items()}
    source = Source(header.names, stored, lines, [*notes, *header.notes])
    if skip != frozenset():
        refuse_totals(source)
    for position, values in columns.items():
        if not header.names[position] and values.notna().any():
            source.notes.append(f"Column {position + 1} has no name and was skipped.")
    return source


def data_rows(
    rows: Iterable[Numbered], header: Header, skip: frozenset[int] | None, notes: list[str]
) -> Iterator[Numbered]:
    """The respondents' rows with their numbers, each as wide as the header."""
    width, short = len(header.names), []
    named = max(position for position, name in enumerate(header.names) if name) + 1
    for line, row in _without_extras(rows, header, skip, notes):
        if len(row) > width and (extra := list(filter(None, texts(row[width:])))):
            raise PolytomyError(
                f"Row {line} has {len(row)} cells but there are {plural(width, 'column name')}, so "
                f"{listing(extra, 3)} has no column. Put quotes around any value that holds the separator, or name "
                "every column."
            )
        if len(row) < named:
            short.append((line, row[-1], len(row)))
        yield line, row if len(row) >= width else row + [""] * (width - len(row))
    if len(short) == 1:
        line, cell, count = short[0]
        raise PolytomyError(
            f"Row {line} ends at {cell[:80]!r}, after {count} of {named} cells. "
            "The file may be cut off, or a separator lost. Complete the row, delete it, or name it in skip=."
        )
    if short:  # many short rows are a habit of the program that wrote them, not an accident
        notes.append(f"Rows {listing((own[0] for own in short), 4)} end early; the cells that they lack are missing.")


def _without_extras(
    rows: Iterable[Numbered], header: Header, skip: frozenset[int] | None, notes: list[str]
) -> Iterator[Numbered]:
    """Blank rows, repeats of the header, and closing rows of one cell that follow a blank or start like a note."""
    tidy, skip, repeats, line = skip != frozenset(), skip or frozenset(), 0, 0
    leads = {row[0] for row in header.repeats if tidy}
    has_notes = tidy and sum(map(bool, header.names)) > 1
    closing: list[Numbered] = []  # held back until a fuller row shows that the table goes on
    for line, row in rows:
        if line <= header.last or line in skip:
            continue
        cells = list(filter(None, texts(row))) if len(row) - row.count("") <= 2 else row
        is_lone = len(cells) == 1 and has_notes and cells[0] not in header.answers
        if cells and str(row[0]).strip() in leads and texts(row) in header.repeats:
            repeats += 1
        elif not cells or (is_lone and (closing or _FOOTNOTE.match(cells[0]))):
            closing.append((line, row))
        else:
            yield from ((number, own) for number, own in closing if any(texts(own)))
            closing.clear()
            yield line, row
    if max(skip, default=0) > line:
        raise PolytomyError(f"skip= names row {max(skip)}, but the last is row {line}.")
    if repeats:
        notes.append(f"Skipped {plural(repeats, 'row')} repeating the header. If they are data, give skip=[].")
    for number, row in closing:
        if any(texts(row)):
            notes.append(f"Skipped row {number}, under the table: {max(texts(row))[:80]!r}.")
