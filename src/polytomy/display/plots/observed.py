"""The observed shares that pictures set beside the estimates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.data.labels import short_text
from polytomy.data.table import Labels, Table, shown
from polytomy.fitting.result import Fitted
from polytomy.rows.counting import crosstab

type Bins = int | np.ndarray | None  # the most, their edges, or as the number of rows suggests


def joined(columns: Sequence[np.ndarray], names: Sequence[str], count: int) -> list[str]:
    """One label for each row of some key columns. A bare number would say little, so it gets its name."""

    def text(name: str, value: object) -> str:
        if pd.isna(value):
            return f"{name} missing"
        return value if isinstance(value, str) and not value.isdigit() else f"{name} = {short_text(value)}"

    texts = [[text(name, value) for value in column.tolist()] for name, column in zip(names, columns)]
    return [", ".join(parts) for parts in zip(*texts)] if texts else [""] * count


def key_labels(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return joined([table[name].to_numpy() for name in names], names, len(table))


@dataclass(frozen=True)
class Observed:
    table: Table  # with any imputed copies stacked
    outcomes: Labels
    weights: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, table: Table | None = None) -> Observed:
        """`table` holds the fitted rows with further columns."""
        (rows, weights), model = fitted.rows("Observed shares").stacked(), fitted.model
        return cls(rows if table is None else table, Labels(model.outcomes(rows), model.categories), weights)

    def shares(self, by: Sequence[str], along: np.ndarray | None = None, bins: Bins = 1) -> pd.DataFrame:
        """Columns group, x, outcome, count and share, for each group of `by` and each bin of `along`.

        A bin's x is the mean of its members.
        """
        first, group = self.table.distinct(by, sort=True)
        values = np.zeros(len(self.table)) if along is None else np.asarray(along, float)
        codes = _bin_codes(values, int(np.clip(self.weights.sum() / len(first) / 40, 7, 15)) if bins is None else bins)
        count, size = codes.max() + 1, len(self.outcomes.levels)
        cell = group * count + codes
        counts = crosstab(cell, self.outcomes.codes, self.weights, (len(first) * count, size))
        held = np.flatnonzero(counts.any(axis=1))
        totals = counts[held].sum(axis=1)
        labels = np.array(joined([shown(self.table[name][first]) for name in by], by, len(first)), dtype=object)
        return pd.DataFrame(
            {
                "group": labels[held // count].repeat(size),
                "x": (np.bincount(cell, values * self.weights)[held] / totals).repeat(size),
                "outcome": list(self.outcomes.levels) * len(held),
                "count": totals.repeat(size),
                "share": (counts[held] / totals[:, None]).ravel(),
            }
        )


def checked_bins(bins: object) -> Bins:
    if bins is None:
        return None
    return arguments.edges("bins", bins) if isinstance(bins, Iterable) else arguments.whole_number("bins", bins, 1, 200)


def _bin_codes(values: np.ndarray, bins: int | np.ndarray) -> np.ndarray:
    if isinstance(bins, np.ndarray):
        return np.digitize(values, bins)
    codes, distinct = pd.factorize(values, sort=True)
    if len(distinct) <= bins:
        return codes
    # The outer bins take in the tails, where bins of one or two rows would only show noise.
    low, high = np.quantile(values[:: len(values) // 10_000 + 1], [0.01, 0.99])
    return np.digitize(values, np.linspace(low, high, bins + 1)[1:-1])


def shares_name(fitted: Fitted) -> str:
    return "weighted observed shares" if fitted.model.specification.survey_weights else "observed shares"


def areas(counts: np.ndarray | pd.Series, largest: float) -> np.ndarray:
    """Marker areas in proportion to the counts, but never too small to see."""
    return np.maximum(largest * np.asarray(counts) / np.max(counts), 3)
