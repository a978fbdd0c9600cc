"""Typed columns: the one form in which the rest of the package sees data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from polytomy.data.labels import label_text, sorted_labels
from polytomy.errors import listing, plural


@dataclass(frozen=True)
class Labels:
    """A categorical column."""

    codes: np.ndarray  # index into `levels`; -1 is missing
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray | tuple[np.ndarray, np.ndarray]) -> Labels:
        return Labels(self.codes[rows], self.levels)

    def codes_in(self, levels: tuple[str, ...]) -> np.ndarray:
        """Codes under other levels; -1 where a label is missing or not among them."""
        return self.codes if levels == self.levels else _translation(self.levels, levels).take(self.codes)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes.ravel() + 1, minlength=len(self.levels) + 1)[1:]

    def present(self) -> tuple[str, ...]:
        return tuple(level for level, count in zip(self.levels, self.counts().tolist()) if count)

    def ordered(self, levels: tuple[str, ...]) -> Labels:
        return Labels(self.codes_in(levels), levels)

    def renamed(self, texts: Iterable[str | None]) -> Labels:
        """A new text for each level. Equal ones merge, and None or an empty one is missing."""
        new = tuple(text or "" for text in texts)
        return Labels(self.codes, new).ordered(tuple(filter(None, dict.fromkeys(new))))

    def renamed_by(self, function: Callable[[str], str]) -> Labels:
        return self.renamed(map(function, self.levels))

    def without(self, flagged: Iterable[object]) -> Labels:
        return self.renamed(None if drop else level for level, drop in zip(self.levels, flagged))

    def text(self) -> np.ndarray:
        return np.array([*self.levels, None], dtype=object)[self.codes]


# Numbers keep their dtype, and NaN is missing. Where rows are choice tasks, an attribute has a second axis of options.
type Column = np.ndarray | Labels
# What set the order of a column's levels: an ordered categorical, codes, a formula's list, or a categorical that may
# just be sorted.
Order = Literal["ordered", "coded", "listed", "categorical"]


@lru_cache(maxsize=8)
def _translation(old: tuple[str, ...], new: tuple[str, ...]) -> np.ndarray:
    position = {level: code for code, level in enumerate(new)}
    return np.array([*(position.get(level, -1) for level in old), -1], np.int32)


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(column.ravel(), sort=True)
    return Labels(codes.astype(np.int32).reshape(column.shape), tuple(map(label_text, values)))


def is_missing(column: Column) -> np.ndarray:
    return _by_row(column.codes < 0 if isinstance(column, Labels) else np.isnan(column))


def differs(one: Column, other: Column) -> np.ndarray:
    if isinstance(one, Labels) or isinstance(other, Labels):
        return _by_row(as_labels(one).codes != as_labels(other).codes_in(as_labels(one).levels))
    return _by_row((one != other) & ~(np.isnan(one) & np.isnan(other)))


def _by_row(flags: np.ndarray) -> np.ndarray:
    return flags if flags.ndim == 1 else flags.any(axis=1)


def values_of(column: Column) -> np.ndarray:
    """Its numbers, or its codes."""
    return column.codes if isinstance(column, Labels) else column


def shown(column: Column) -> np.ndarray:
    """The column as it appears in a result: labels as text, numbers as they came."""
    return column.text() if isinstance(column, Labels) else column


@dataclass(frozen=True)
class Note:
    """What was done to a column, in parts, so that the notes of several partitions can be added up."""

    column: str
    sentence: str  # with places for {count} and {values}
    values: tuple[str, ...] = ()
    count: int = 0

    def __str__(self) -> str:
        return f"{self.column!r}: " + self.sentence.format(
            count=plural(self.count, "value"), values=listing(self.values)
        )


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, so that results and errors can point back at them, and what it says of its columns."""

    index: pd.Index
    file: str | None = None
    lines: Sequence[int] | np.ndarray = ()
    titles: Mapping[str, str] = field(default_factory=dict)
    percent: frozenset[str] = frozenset()  # columns written with a percent sign
    all_real: frozenset[str] = frozenset()  # columns that the user says have no missing codes
    orders: Mapping[str, Order] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # column -> code -> the file's label
    noun: str = "row"

    def name(self, row: int) -> str:
        if self.file:
            return str(self.lines[row])
        return repr(self.index[row : row + 1].tolist()[0]) if self.index[row] is not None else ""


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    rows: np.ndarray  # positions in the origin
    origin: Origin | None = None
    notes: tuple[Note | str, ...] = field(default=(), compare=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def take(self, rows: slice | np.ndarray) -> Table:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Table(columns, self.rows[rows], self.origin, self.notes)

    def select(self, names: Iterable[str]) -> Table:
        return replace(self, columns={name: self.columns[name] for name in names})

    def assign(self, columns: dict[str, Column]) -> Table:
        return replace(self, columns=self.columns | columns)

    def index(self) -> pd.Index:
        return pd.Index(self.rows) if self.origin is None else self.origin.index[self.rows]

    def locate(self, flagged: np.ndarray) -> str:
        """Name the flagged rows for an error message."""
        rows = pd.unique(self.rows[_by_row(flagged)])
        if self.origin is None:
            return "the values asked for"
        names = [self.origin.name(row) for row in rows[:3]]
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        where = f" of {self.origin.file}" if self.origin.file else ""
        return f"{self.origin.noun}{'s' * (len(rows) > 1)} {', '.join(names)}{more}{where}"

    def distinct(self, names: Iterable[str], sort: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """One row for each combination of values in these columns, and every row's combination.

        Sorted combinations put missing values last; otherwise they come in order of appearance.
        """
        key, count = np.zeros(len(self), np.int64), min(len(self), 1)
        for column in (own for name in names for own in _slot_by_slot(self.columns[name])):
            if count == len(self) and not sort:
                break
            if not sort and _has_no_ties(column):
                return np.arange(len(self)), np.arange(len(self))
            codes = column.codes if isinstance(column, Labels) else pd.factorize(column, sort=sort)[0]
            size = int(codes.max(initial=0)) + 2
            key, found = pd.factorize(key * size + codes % np.int64(size), sort=sort)
            count = len(found)
        first = np.empty(count, np.int64)
        first[key[::-1]] = np.arange(len(self))[::-1]
        return first, key


def _slot_by_slot(column: Column) -> Iterable[Column]:
    return [column] if values_of(column).ndim == 1 else values_of(column).T


def _has_no_ties(column: Column) -> bool:
    """Sorting a measurement is quicker than hashing it, and its first rows rule most other columns out."""
    if isinstance(column, Labels) or column.dtype != float:
        return False
    return all((np.diff(np.sort(part)) > 0).all() for part in (column[:4096], column))


# Rows that have the joint distribution of the named columns, and their weights.
Marginal = Callable[[Sequence[str]], tuple[Table, np.ndarray]]


def concatenate(tables: Sequence[Table]) -> Table:
    """Stack tables that have the same columns. Levels are sorted only where no table has the order of them all."""
    columns: dict[str, Column] = {}
    for name in tables[0].columns:
        parts = [table[name] for table in tables]
        if not any(isinstance(part, Labels) for part in parts):
            columns[name] = np.concatenate([np.asarray(part) for part in parts])
            continue
        labelled = [as_labels(part) for part in parts]
        levels = max((part.levels for part in labelled), key=len)
        if any(part.levels != tuple(filter(set(part.levels).__contains__, levels)) for part in labelled):
            levels = sorted_labels(level for part in labelled for level in part.levels)
        columns[name] = Labels(np.concatenate([part.codes_in(levels) for part in labelled]), levels)
    return Table(columns, np.arange(sum(map(len, tables))))
