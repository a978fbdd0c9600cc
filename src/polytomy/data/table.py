"""Typed columns: the one form in which the rest of the package sees data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from polytomy.data.labels import label_text


@dataclass(frozen=True)
class Labels:
    """A categorical column."""

    codes: np.ndarray  # index into `levels`; -1 is missing
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def codes_in(self, levels: tuple[str, ...]) -> np.ndarray:
        """Codes under other levels; -1 where a label is missing or not among them."""
        return self.codes if levels == self.levels else _translation(self.levels, levels)[self.codes]

    def present(self) -> tuple[str, ...]:
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        return tuple(level for level, count in zip(self.levels, used.tolist()) if count)

    def text(self) -> np.ndarray:
        return np.array([*self.levels, None], dtype=object)[self.codes]


Column = np.ndarray | Labels  # numbers keep their dtype, and NaN is missing


@lru_cache(maxsize=32)
def _translation(old: tuple[str, ...], new: tuple[str, ...]) -> np.ndarray:
    position = {level: code for code, level in enumerate(new)}
    return np.array([*(position.get(level, -1) for level in old), -1], np.int32)


def as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if np.isfinite(number) else None


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Numbers as numbers, then words."""
    keyed = ((as_number(label), label) for label in set(labels))
    return tuple(label for _, label in sorted(keyed, key=lambda pair: (pair[0] is None, pair[0] or 0, pair[1])))


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(column, sort=True)
    return Labels(codes.astype(np.int32), tuple(map(label_text, values)))


def is_missing(column: Column) -> np.ndarray:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def shown(column: Column) -> np.ndarray:
    """The column as it appears in a result: labels as text, numbers as they came."""
    return column.text() if isinstance(column, Labels) else column


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, so that results and errors can point back at them."""

    index: pd.Index
    file: str | None = None
    lines: Sequence[int] | np.ndarray = ()


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    rows: np.ndarray  # positions in the origin
    origin: Origin | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def take(self, rows: slice | np.ndarray) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Table(columns, self.rows[rows], self.origin, self.notes)

    def select(self, names: Iterable[str]) -> "Table":
        return replace(self, columns={name: self.columns[name] for name in names})

    def assign(self, columns: dict[str, Column]) -> "Table":
        return replace(self, columns=self.columns | columns)

    def index(self) -> pd.Index:
        return pd.Index(self.rows) if self.origin is None else self.origin.index[self.rows]

    def locate(self, flagged: np.ndarray) -> str:
        """Name the flagged rows for an error message."""
        rows = self.rows[flagged]
        if self.origin is None:
            return "the values asked for"
        if self.origin.file:
            names = [str(self.origin.lines[row]) for row in rows[:3]]
        else:
            names = [repr(label) for label in self.origin.index[rows[:3]].tolist()]
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        where = f" of {self.origin.file}" if self.origin.file else ""
        return f"row{'s' * (len(rows) > 1)} {', '.join(names)}{more}{where}"

    def distinct(self, names: Iterable[str], sort: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """One row for each combination of values in these columns, and every row's combination.

        Sorted combinations put missing values last; otherwise they come in order of appearance.
        """
        key, count = np.zeros(len(self), np.int64), min(len(self), 1)
        for name in names:
            if count == len(self) and not sort:
                break
            column = self.columns[name]
            codes = column.codes if isinstance(column, Labels) else pd.factorize(column, sort=sort)[0]
            size = int(codes.max(initial=0)) + 2
            key, found = pd.factorize(key * size + codes % np.int64(size), sort=sort)
            count = len(found)
        first = np.empty(count, np.int64)
        first[key[::-1]] = np.arange(len(self))[::-1]
        return first, key


def concatenate(tables: Sequence[Table]) -> Table:
    """Stack tables that have the same columns. Levels that differ between them are merged and sorted."""
    columns: dict[str, Column] = {}
    for name in tables[0].columns:
        parts = [table[name] for table in tables]
        if not any(isinstance(part, Labels) for part in parts):
            columns[name] = np.concatenate([np.asarray(part) for part in parts])
            continue
        labelled = [as_labels(part) for part in parts]
        levels = labelled[0].levels
        if any(part.levels != levels for part in labelled):
            levels = sorted_labels(level for part in labelled for level in part.levels)
        columns[name] = Labels(np.concatenate([part.codes_in(levels) for part in labelled]), levels)
    return Table(columns, np.arange(sum(map(len, tables))))
