"""Finding the row of column names, and the wanted columns in it."""

from collections.abc import Sequence

from polytomy.data.files.numbers import is_number
from polytomy.data.files.request import Request
from polytomy.data.files.spelling import folded
from polytomy.errors import PolytomyError, listing, suggestion

SAMPLE_ROWS = 200


def count_requested(row: Sequence[str], request: Request) -> int:
    return len({folded(name) for name in request.columns} & {folded(cell) for cell in row})


def find_header(rows: Sequence[Sequence[str]], request: Request) -> int:
    """The index of the header among a file's first rows, whose cells are trimmed."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise PolytomyError("The file is empty. Save or download it again.")
    header = _header_by_shape(rows, filled)
    if count_requested(rows[header], request) < len(request.columns):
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


def _header_by_shape(rows: Sequence[Sequence[str]], filled: list[int]) -> int:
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


def locate(name: str, names: Sequence[str], required: bool) -> int | None:
    """The position of a column: by its exact name, or else ignoring case and spaces."""
    found = [index for index, candidate in enumerate(names) if candidate == name]
    found = found or [index for index, candidate in enumerate(names) if folded(candidate) == folded(name)]
    if len(found) > 1:
        raise PolytomyError(
            f"The name {name!r} fits columns {listing(index + 1 for index in found)} "
            f"({listing(names[index] for index in found)}). Rename all but one."
        )
    if not found and required:
        raise PolytomyError(f"There is no column {name!r}. {suggestion(name, filter(None, names))}")
    return found[0] if found else None


def select(names: Sequence[str], request: Request) -> dict[str, int]:
    """The name that each wanted column will go by -> its position, in the file's order."""
    found = {name: locate(name, names, required=True) for name in (*request.columns, *request.ignored)}
    chosen = {name: position for name, position in found.items() if position is not None and name in request.columns}
    if request.everything:
        taken = set(found.values())
        for position, name in enumerate(names):
            if name and position not in taken and chosen.setdefault(name, position) != position:
                locate(name, names, required=True)  # raises, naming the duplicates
    return dict(sorted(chosen.items(), key=lambda item: item[1]))


def positions(names: Sequence[str], request: Request) -> list[int]:
    return sorted(set(select(names, request).values()))
