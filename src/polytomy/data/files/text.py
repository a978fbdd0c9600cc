"""CSV and its kin. pandas parses the plain numbers; every other cell reaches `cells.py` as text."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from polytomy.data.files import numbers
from polytomy.data.files.cells import MISSING_AMONG_NUMBERS
from polytomy.data.files.decoding import Source, head, opened, utf8_source
from polytomy.data.files.header import SAMPLE_ROWS, find_header
from polytomy.data.files.records import find_separator, records, refuse_nul, uneven_rows
from polytomy.data.files.request import Request, Table, reading_as
from polytomy.data.files.sheet import sheet_positions, sheet_table
from polytomy.data.files.spelling import trimmed
from polytomy.errors import listing, plural


@dataclass(frozen=True)
class Layout:
    source: Source
    separator: str
    header: int
    width: int
    decimal: str | None
    uneven: list[int]

    def whole_rows(self, indices: Sequence[int]) -> dict[int, list[str]]:
        chosen, start = set(indices), self.header + 1
        rows = records(self.source, self.separator, start, start + max(chosen) + 1) if chosen else ()
        return {index: [trimmed(cell) for cell in row] for index, row in enumerate(rows) if index in chosen}

    def parse(self, types: dict[int, Any], markers: dict[int, list[str]]) -> dict[int, pd.Series]:
        """`types` has the columns to read, with None for those that pandas should type."""
        with warnings.catch_warnings():
            # Mixed types and overlong rows are both dealt with in this package.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("ignore", pd.errors.ParserWarning)
            frame = pd.read_csv(
                self.source.absolute() if isinstance(self.source, Path) else opened(self.source),
                compression=None,
                sep=self.separator,
                decimal="," if self.decimal == "," != self.separator else ".",
                skiprows=self.header,
                header=0,
                names=range(self.width),
                index_col=False,
                usecols=list(types) if self.uneven or len(types) < self.width else None,
                dtype={position: kind for position, kind in types.items() if kind},
                keep_default_na=False,
                na_values={at: ["", *markers.get(at, [])] for at, kind in types.items() if not kind},
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        return {position: frame[position] for position in types}

    def may_be_misread(self, values: pd.Series) -> bool:
        if values.dtype.kind == "f" and self.decimal in (None, self.separator):
            return bool((values.fillna(0) % 1 != 0).any())  # 1.200 may be twelve hundred
        # pandas types a long file piece by piece, so a late word leaves a mixture of numbers and text.
        return values.dtype.kind not in "iuf"


def read_table(path: Path, request: Request) -> Table:
    notes: list[str] = []
    source = utf8_source(path, request.recoding.encoding, notes)
    refuse_nul(head(source))
    with reading_as("delimited text"):
        separator = find_separator(source)
        top = [[trimmed(cell) for cell in row] for row in records(source, separator, 0, SAMPLE_ROWS)]
        header = find_header(top, request)
        sample, width = top[header + 1 :], len(top[header])
        uneven = uneven_rows(source, separator, header, width)
        layout = Layout(source, separator, header, width, _decimal_mark(sample, separator), uneven)
        types, markers = _plan(sample, sheet_positions(top[header], request))
        columns = layout.parse(types, markers)
        if again := [at for at, kind in types.items() if not kind and sample and layout.may_be_misread(columns[at])]:
            columns |= layout.parse(dict.fromkeys(again, object), {})
        table = sheet_table(top, header, columns, layout.whole_rows, uneven)
    for position in markers.keys() - again:
        count = plural(table.columns[position].isna().sum(), "cell")
        table.column_notes[position] = f"{count} with {listing(markers[position])} or nothing read as missing."
    table.decimal = layout.decimal
    table.notes[:0] = notes
    return table


def _decimal_mark(sample: list[list[str]], separator: str) -> str | None:
    """Where the first rows show no decimal mark, a comma between cells means a point within them."""
    cells = {cell.strip(numbers.UNITS + " ") for row in sample for cell in row}
    return numbers.decimal_mark(cells, otherwise="." if separator == "," else None)


def _plan(sample: list[list[str]], wanted: list[int]) -> tuple[dict[int, Any], dict[int, list[str]]]:
    """The quickest way to parse each column, judged by its first rows, and the missing markers in it."""
    types: dict[int, Any] = dict.fromkeys(wanted)
    markers = {}
    for position in wanted:
        cells = {row[position] for row in sample if position < len(row)} - {""}
        words = sorted(cell for cell in cells if not numbers.is_number(cell))
        if not words:
            continue
        if len(cells) <= SAMPLE_ROWS / 2:
            types[position] = "category"
        elif all(word.lower() in MISSING_AMONG_NUMBERS for word in words):
            markers[position] = words
        else:
            types[position] = object
    return types, markers
