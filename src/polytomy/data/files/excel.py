"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from polytomy.data.files import numbers
from polytomy.data.files.header import SAMPLE_ROWS, count_requested, find_header
from polytomy.data.files.request import Request, Table, reading_as
from polytomy.data.files.sheet import sheet_positions, sheet_table
from polytomy.data.files.spelling import trimmed
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, listing, require


def read_table(path: Path, request: Request) -> Table:
    calamine = require("python_calamine", "files", "Reading a workbook")
    with reading_as("a workbook"), path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
        tops = {
            name: [_texts(row) for row in _rows(sheet, calamine, SAMPLE_ROWS)]
            for name, sheet in sheets.items()
            if sheet.height
        }
        if not tops:
            raise PolytomyError("The workbook is empty. Save it again with its data.")
        name = max(tops, key=lambda name: _promise(tops[name], sheets[name], request))
        rows = _rows(sheets[name], calamine, None)
    top = tops[name]
    header = find_header(top, request)
    body = rows[header + 1 :]

    def whole_rows(indices: Sequence[int]) -> dict[int, list[str]]:
        return {index: _texts(body[index]) for index in indices}

    wanted = sheet_positions(top[header], request)
    written = (cell for row in body[:SAMPLE_ROWS] for cell in row if isinstance(cell, str))
    decimal = numbers.decimal_mark(map(trimmed, written))
    columns = {position: _column([row[position] for row in body]) for position in wanted}
    table = sheet_table(top, header, columns, whole_rows)
    table.decimal = decimal
    if len(tops) > 1:
        table.notes.insert(0, f"Read the sheet {name!r}, not {listing(other for other in tops if other != name)}.")
    return table


def _rows(sheet: Any, calamine: ModuleType, most: int | None) -> list[list[Any]]:
    """Errors such as #DIV/0! come as their text, as they would in a CSV, and not as empty cells."""
    rows = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    return [[cell.value if type(cell) is calamine.CellError else cell for cell in row] for row in rows]


def _promise(top: list[list[str]], sheet: Any, request: Request) -> tuple[int, int]:
    """The data is on the sheet that has the wanted columns, and is longer than a cover or a codebook."""
    return max(count_requested(row, request) for row in top), sheet.height


def _texts(row: list[Any]) -> list[str]:
    return [trimmed(label_text(cell)) for cell in row]


def _column(cells: list[Any]) -> pd.Series:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pd.Series([None if cell == "" else cell for cell in cells], dtype=float)
    return pd.Series([_written(cell) for cell in cells], dtype=object)


def _written(cell: Any) -> str:
    """A true number among text gets a fourth decimal, lest 1.234 be taken for thousands."""
    text = label_text(cell)
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
