"""The one collapse of equal rows, and the one crosstab."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polytomy.data.table import Table


@dataclass(frozen=True)
class Collapsed:
    """A table's distinct rows."""

    source: Table
    first: np.ndarray  # a row of the source for each
    place: np.ndarray  # of each of the source's rows among them

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def table(self) -> Table:
        is_unchanged = len(self) == len(self.source) and bool((np.diff(self.first) > 0).all())
        return self.source if is_unchanged else self.source.take(self.first)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.place, weights, len(self))

    def sorted_by(self, key: np.ndarray) -> Collapsed:
        """`key` has a value for each distinct row."""
        order = np.argsort(key, kind="stable")
        return Collapsed(self.source, self.first[order], np.argsort(order)[self.place])


def collapse(table: Table, names: Iterable[str] | None = None) -> Collapsed:
    """Rows are equal if they agree in the named columns, or else in all."""
    return Collapsed(table, *table.distinct(table.columns if names is None else names))


def collapse_copies(copies: Sequence[Table]) -> list[Collapsed]:
    """Rows are equal only if they are so in every imputed copy."""
    wide = {f"{index} {name}": column for index, own in enumerate(copies) for name, column in own.columns.items()}
    found = collapse(replace(copies[0], columns=wide))
    return [replace(found, source=own) for own in copies]


def crosstab(down: np.ndarray, across: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]) -> np.ndarray:
    """The total weight of each pair of codes."""
    return np.bincount(down.astype(np.int64) * shape[1] + across, weights, shape[0] * shape[1]).reshape(shape)
