"""Excel and OpenDocument workbooks."""

from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files.file import File, reading_as
from polytomy.data.files.header import SAMPLE_ROWS, count_requested, find_header, texts
from polytomy.data.files.sheet import data_rows, sheet_positions, sheet_source
from polytomy.data.labels import folded
from polytomy.data.request import Request, Source
from polytomy.errors import PolytomyError, listing, require, suggestion

_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


def read_source(file: File, request: Request) -> Source:
    calamine, notes = require("python_calamine", "files", "Reading a workbook"), list[str]()
    with reading_as("a workbook"), file.path.open("rb") as opened:
        if opened.read(2) != b"PK" and _ENCRYPTED in opened.read():
            raise PolytomyError("The workbook is locked with a password. Open it, and save a copy without one.")
        opened.seek(0)
        rows = _rows(_sheet(calamine, calamine.CalamineWorkbook.from_filelike(opened), file, request, notes), calamine)
    header = find_header(rows[:SAMPLE_ROWS], request, file.skip)
    body = list(data_rows(enumerate(rows, 1), header, file.skip, notes))
    cells = {position: [row[position] for _, row in body] for position in sheet_positions(header, request)}
    # A true fraction among numbers written as text shows which mark the column's text will have here.
    decimals = {at: "." if any(type(cell) is float and cell % 1 for cell in own) else None for at, own in cells.items()}
    columns = {position: _column(own) for position, own in cells.items()}
    return sheet_source(header, columns, np.array([line for line, _ in body], np.int64), notes, file.skip, decimals)


def _sheet(calamine: ModuleType, book: Any, file: File, request: Request, notes: list[str]) -> Any:
    """The one named or else, as against a cover or a codebook, the longest that has the wanted columns."""
    listed = [own for own in book.sheets_metadata if own.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [own.name for own in listed if own.visible == calamine.SheetVisibleEnum.Visible]
    if file.sheet is not None:
        names = [own.name for own in listed if folded(own.name) == folded(file.sheet)]
        if not names:
            raise PolytomyError(
                f"There is no sheet {file.sheet!r}. {suggestion(file.sheet, (own.name for own in listed))}"
            )
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}
    if not sheets:
        raise PolytomyError(
            f"The {'workbook' if file.sheet is None else 'sheet'} is empty. Save it again with its data."
        )

    def promise(name: str) -> tuple[int, int]:
        top = _rows(sheets[name], calamine, SAMPLE_ROWS)
        return max(count_requested(texts(row), request) for row in top), sheets[name].height

    best = max(sheets, key=promise) if len(sheets) > 1 else next(iter(sheets))
    if others := [name for name in sheets if name != best]:
        notes.append(f"Read the sheet {best!r}, not {listing(others)}. sheet= picks another.")
    return sheets[best]


def _rows(sheet: Any, calamine: ModuleType, most: int | None = None) -> list[list[Any]]:
    """Errors such as #DIV/0! come as their text, as they would in a CSV, and not as empty cells."""
    rows = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    return [[cell.value if type(cell) is calamine.CellError else cell for cell in row] for row in rows]


def _column(cells: list[Any]) -> pd.Series:
    # True equals 1, and would be merged with it.
    return pd.Series(
        [None if cell == "" else str(cell) if type(cell) is bool else cell for cell in cells], dtype=object
    )
