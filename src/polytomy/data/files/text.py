"""CSV and its kin. pandas parses the plain numbers; every other cell reaches `cells.py` as text."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files import numbers
from polytomy.data.files.decoding import read_text
from polytomy.data.files.header import SAMPLE_ROWS, find_header, trimmed
from polytomy.data.files.request import Request, Table, reading_as
from polytomy.data.files.sheet import sheet_positions, sheet_table
from polytomy.errors import PolytomyError

# In order of preference: commas also turn up inside the numbers and words of the other dialects.
SEPARATORS = "\t;|,"


def read_table(path: Path, request: Request) -> Table:
    notes: list[str] = []
    data = read_text(path, request.recoding.encoding, notes).encode(errors="replace")
    with reading_as("delimited text"):
        separator = _separator(data)
        reader = _records(data, separator)
        top, line_counts = [], [0]
        for row in islice(reader, SAMPLE_ROWS):
            top.append([trimmed(cell) for cell in row])
            line_counts.append(reader.line_num)
        header = find_header(top, request)
        body = data[sum(map(len, islice(io.BytesIO(data), line_counts[header]))) :]
        wanted = sheet_positions(top[header], request)
        sample = top[header + 1 :]
        decimal = _decimal_mark(sample, separator)
        columns = _columns(body, separator, decimal, sample, wanted, len(top[header]), header)

        def whole_rows(indices: Sequence[int]) -> dict[int, list[str]]:
            chosen = set(indices)
            rows = islice(_records(body, separator), 1, max(chosen, default=-1) + 2)
            return {
                index: [trimmed(cell) for cell in row] for index, row in enumerate(rows) if index in chosen
            }

        uneven = _uneven_rows(body, separator, len(top[header]), len(columns[0]))
        table = sheet_table(top, header, columns, whole_rows, uneven)
    table.decimal = decimal
    table.notes[:0] = notes
    return table


def _separator(data: bytes) -> str:
    """The sniffer wants even rows, so it is shown only which separators each row has outside quotes."""
    start = re.sub(r'"[^"]*"', "", data[:200_000].decode(errors="ignore"))
    lines = [line for line in start.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    marks = ["".join(mark for mark in SEPARATORS if mark in line) for line in lines]
    marks = [line for line in marks if line]
    if not marks:
        return ","  # one column
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    middle = marks[len(marks) // 3 : len(marks) - len(marks) // 4]  # clear of titles and footnotes
    try:
        return sniffer.sniff("\n".join(middle[:: len(middle) // 10 + 1]), SEPARATORS).delimiter
    except csv.Error:
        raise PolytomyError(
            "The rows do not share one separator. Save the file with commas, semicolons or tabs throughout."
        ) from None


def _records(data: bytes, separator: str) -> Any:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _decimal_mark(sample: list[list[str]], separator: str) -> str | None:
    """Where the first rows show no decimal mark, a comma between cells means a point within them."""
    cells = (cell.strip(numbers.UNITS + " ") for row in sample for cell in row)
    return numbers.decimal_mark(set(cells), otherwise="." if separator == "," else None)


def _columns(
    body: bytes,
    separator: str,
    decimal: str | None,
    sample: list[list[str]],
    wanted: list[int],
    width: int,
    header: int,
) -> dict[int, pd.Series]:
    def parse(positions: list[int], as_text: dict[int, Any]) -> dict[int, pd.Series]:
        try:
            with warnings.catch_warnings():
                # Mixed types and overlong rows are both dealt with here.
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                warnings.simplefilter("ignore", pd.errors.ParserWarning)
                frame = pd.read_csv(
                    io.BytesIO(body),
                    sep=separator,
                    decimal="," if decimal == "," and separator != "," else ".",
                    header=0,
                    names=range(width),
                    index_col=False,
                    usecols=positions,
                    dtype=as_text,
                    keep_default_na=False,
                    na_values={position: [""] for position in positions if position not in as_text},
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
        except pd.errors.ParserError as error:
            if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                raise PolytomyError(
                    f"A quote opens in row {int(unclosed[1]) + header + 1} and never closes. "
                    "The file may be cut off. Close the quote or remove it."
                ) from error
            raise
        return {position: frame[position] for position in positions}

    def is_doubtful(values: pd.Series) -> bool:
        if values.dtype.kind == "f" and decimal != "." and (decimal is None or separator == ","):
            return bool((values.fillna(0) % 1 != 0).any())  # 1.200 may be twelve hundred
        return values.dtype.kind not in "iuf" and not isinstance(values.dtype, pd.CategoricalDtype)

    labels = {position: "category" for position in wanted if _holds_labels(sample, position)}
    columns = parse(wanted, labels)
    # pandas types a long file piece by piece, so a late word leaves a mixture of numbers and text.
    doubtful = [
        position
        for position, values in columns.items()
        if is_doubtful(values) and pd.api.types.infer_dtype(values) != "string"
    ]
    return columns | parse(doubtful, dict.fromkeys(doubtful, object)) if doubtful else columns


def _holds_labels(sample: list[list[str]], position: int) -> bool:
    """Words that repeat parse fastest as a pandas category."""
    cells = {row[position] for row in sample if position < len(row)} - {""}
    return 0 < len(cells) <= SAMPLE_ROWS / 2 and not all(map(numbers.is_number, cells))


def _uneven_rows(body: bytes, separator: str, width: int, size: int) -> list[int]:
    """The rows with too few or too many cells, which pandas would pad or trim in silence."""
    kept = f'{separator}"\n'.encode()
    outline = body.translate(None, bytes(set(range(256)) - set(kept))).replace(b'""', b"")
    outline = re.sub(rb'"[^"]*"', b"", outline) + (b"" if body.endswith(b"\n") else b"\n")
    if outline == (separator * (width - 1) + "\n").encode() * (size + 1):
        return []
    return [index for index, row in enumerate(_records(body, separator), -1) if len(row) != width]
