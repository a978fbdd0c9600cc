"""Rows of totals, which would be fitted as one enormous observation."""

import re

import numpy as np
import pandas as pd

from polytomy.data import numbers
from polytomy.data.labels import label_text, trimmed
from polytomy.data.request import Source
from polytomy.errors import PolytomyError

TOTAL = re.compile(
    r"(?P<certain>(grand|sub)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|suma|somme|gesamt|insgesamt|"
    r"gesamtergebnis|total général|(?P<statistic>mean|median|st(an)?d(ard)?[. ]*dev(iation)?))( ?\(.*\))?:?",
    re.IGNORECASE,
)


def refuse_totals(source: Source) -> None:
    """`Total` may be an answer, as in total agreement, so the word needs a second sign."""
    last = len(source.lines) - 1
    if last < 2:
        return
    for position, stored in source.columns.items():
        for word in _words(stored.values):
            if not (match := TOTAL.fullmatch(word.strip())):
                continue
            rows = np.flatnonzero(stored.values.isin([word])).tolist()
            row = rows[-1]
            if match["statistic"]:
                if len(rows) == 1 and row > max(last - 5, 20):
                    raise _fault(source, position, row, "marks")
                continue
            alone = len(rows) == 1 and (row == last or _has_gap(source, row))
            if match["certain"] or alone or _summed_column(source, rows, 1) is not None:
                raise _fault(source, position, row, "marks")
    if _has_gap(source, last) and (summed := _summed_column(source, [last], 2)) is not None:
        raise _fault(source, summed, last, "is the sum of the cells above it, which marks")


def _words(values: pd.Series) -> list[str]:
    """Text that starts out as numbers is passed over: a word in it stops the typing pass."""
    distinct = (
        values.cat.categories if values.dtype == "category" else values.unique() if values.dtype == object else []
    )
    return [value for value in distinct if isinstance(value, str)]


def _text(source: Source, position: int, row: int) -> str:
    cell = source.columns[position].values.iloc[row]
    return "" if pd.isna(cell) else trimmed(label_text(cell))


def _has_gap(source: Source, row: int) -> bool:
    return any(source.names[position] and not _text(source, position, row) for position in source.columns)


def _summed_column(source: Source, rows: list[int], margin: float) -> int | None:
    """A column in which these rows add up to as much as all the others."""
    for position, stored in source.columns.items():
        # Small codes add up to one another by chance, so the sum must stand well clear of the cells near it.
        near = np.setdiff1d(np.arange(max(rows[-1] - 100, 0), min(rows[-1] + 100, len(source.lines))), rows)
        total = _amounts(stored.values.iloc[rows]).sum()
        is_clear = len(near) > 1 and total > margin * abs(_amounts(stored.values.iloc[near])).max()
        if is_clear and np.isclose(_amounts(stored.values).sum() - total, total, rtol=1e-4):
            return position
    return None


def _amounts(values: pd.Series) -> np.ndarray:
    texts = [trimmed(label_text(value)) for value in values.tolist()]
    return np.nan_to_num(numbers.parse(texts, next(iter(numbers.proofs(texts)), ".")), posinf=0, neginf=0)


def _fault(source: Source, position: int, row: int, sign: str) -> PolytomyError:
    return PolytomyError(
        f"Column {source.names[position] or position + 1!r}, row {source.lines[row]}: "
        f"{_text(source, position, row)!r} {sign} a row of totals. Delete it, or name it in skip=. "
        "If it is an answer, give skip=[]."
    )
