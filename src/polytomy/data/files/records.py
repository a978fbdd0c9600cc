"""Delimited text as rows of cells: the separator, and the rows that pandas would pad or trim in silence."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from polytomy.data.files.decoding import NOT_A_TABLE, Source, blocks, head, opened
from polytomy.data.files.header import SAMPLE_ROWS
from polytomy.errors import PolytomyError

# In order of preference: commas also turn up inside the numbers and words of the other dialects.
SEPARATORS = "\t;|,"


def find_separator(source: Source) -> str:
    """The sniffer wants even rows, so it is shown only which separators each row has outside quotes."""
    start = re.sub(r'"[^"]*"', "", head(source).decode(errors="ignore"))
    lines = start.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    marks = [found for line in lines if (found := "".join(mark for mark in SEPARATORS if mark in line))]
    if not marks:
        return ","  # one column
    # Clear of titles and footnotes, but with the first line of a table too short to have them.
    middle = marks[len(marks) // 3 : len(marks) - len(marks) // 4]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff("\n".join(middle[:: len(middle) // 10 + 1]), SEPARATORS).delimiter
    except csv.Error:
        raise PolytomyError(
            "The rows do not share one separator. Save the file with commas, semicolons or tabs throughout."
        ) from None


def records(source: Source, separator: str, start: int, stop: int | None, strict: bool = False) -> Iterator[list[str]]:
    with io.TextIOWrapper(opened(source), encoding="utf-8-sig", newline="") as lines:
        yield from islice(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), start, stop)


def refuse_nul(data: bytes) -> None:
    if b"\0" in data:
        raise PolytomyError(
            "The file holds NUL characters, so it is not plain text, or it needs an encoding= such as "
            f'"utf-16-le". {NOT_A_TABLE}'
        )


def uneven_rows(source: Source, separator: str, header: int, width: int) -> list[int]:
    """The indices under the header of the rows that have too few or too many cells."""
    counts = np.concatenate([_cells_in_lines(block, separator) for block in blocks(source)])
    if (counts[header:] == width).all():
        return []
    widths = [len(row) for row in records(source, separator, header + 1, None)]
    if header + 1 + len(widths) < len(counts) or not counts[-1]:
        _refuse_stray_quote(source, separator, header)
    return [index for index, cells in enumerate(widths) if cells != width]


def _refuse_stray_quote(source: Source, separator: str, header: int) -> None:
    """A cell of several lines may be a stray quote that has swallowed the rows after it."""
    row = header + 1
    try:
        for _ in records(source, separator, header, None, strict=True):
            row += 1
    except csv.Error as error:
        raise PolytomyError(
            f"A quote in row {row} does not close at the end of its cell. The file may be cut off. "
            "Close the quote or remove it."
        ) from error


def _cells_in_lines(block: bytes, separator: str) -> np.ndarray:
    """The number of cells in each line, or 0 where a line ends inside quotes.

    The csv module would take ten times as long as parsing does, so this works on one bit for each byte.
    """
    refuse_nul(block)
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    word, bit = ends >> 6, (ends & 63).astype(np.uint64)
    separators = _bits(data == ord(separator))
    closed = np.ones(len(ends), bool)
    if b'"' in block:
        # A running exclusive-or of the quotes is 1 inside them: first within each word, then across words.
        quoted = _bits(data == ord('"'))
        for shift in (1, 2, 4, 8, 16, 32):
            quoted ^= quoted << shift
        quoted[1:] ^= -np.bitwise_xor.accumulate(quoted >> 63)[:-1]
        separators &= ~quoted
        closed = (quoted[word] >> bit) & 1 == 0
    before = np.bitwise_count(separators).cumsum(dtype=np.int32)[word] - np.bitwise_count(separators[word] >> bit)
    return (np.diff(before, prepend=np.int32(0)) + 1) * closed


def _bits(flags: np.ndarray) -> np.ndarray:
    packed = np.packbits(flags, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
