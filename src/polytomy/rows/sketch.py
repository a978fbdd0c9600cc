"""Small stand-ins for the distribution of a few columns, so that a model can learn from partitions in one pass.

Equal rows are merged, which is exact. A numeric column with too many values is then cut into narrow bins, and
each bin is replaced by two points with its weight, mean and variance. Means and sds therefore stay exact, and
quantiles and other moments very nearly so.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polytomy.data.table import Labels, Table, concatenate
from polytomy.errors import PolytomyError
from polytomy.model.formula.terms import Formula
from polytomy.rows.counting import collapse

Key = tuple[str, ...]

_BINS = 256
_EXTREMES = 10  # values at each end, where codes for no answer lie
_MOST_COMBINATIONS = 4096


@dataclass(frozen=True)
class Sketch:
    parts: dict[Key, tuple[Table, np.ndarray]]

    @staticmethod
    def keys(formula: Formula, labelled: Sequence[str]) -> list[Key]:
        """Every set of columns that learning the model asks about."""
        wanted = [
            *((name,) for name in (formula.outcome, *formula.variables)),
            *(factor.variables for factor in formula.factors),
            *(group.columns for group in formula.groups),
            *((name, formula.outcome) for name in labelled),
        ]
        return list(dict.fromkeys(wanted))

    @classmethod
    def of(cls, table: Table, weights: np.ndarray, keys: list[Key], exact: frozenset[str] = frozenset()) -> Sketch:
        """Columns in `exact` are never binned."""
        return cls({key: _reduced(table.select(key), weights, exact) for key in keys})

    @classmethod
    def merge(cls, sketches: Sequence[Sketch]) -> Sketch:
        parts = {}
        for key in sketches[0].parts:
            tables, weights = zip(*(sketch.parts[key] for sketch in sketches if len(sketch.parts[key][1])))
            parts[key] = concatenate(tables), np.concatenate(weights)
        return cls(parts)

    def marginal(self, names: Sequence[str]) -> tuple[Table, np.ndarray]:
        return self.parts[tuple(names)]


def _reduced(table: Table, weights: np.ndarray, exact: frozenset[str]) -> tuple[Table, np.ndarray]:
    numeric = [name for name, column in table.columns.items() if not isinstance(column, Labels) and name not in exact]
    if len(table.columns) == len(numeric) == 1:
        values = np.asarray(table[numeric[0]])
        order = np.argsort(values)
        values, ordered = values[order].astype(float), weights[order]
        if np.count_nonzero(np.diff(values)) > 2 * _BINS:
            points, mass = _binned(values, ordered)
            return Table({numeric[0]: points}, np.arange(len(points))), mass
    distinct = collapse(table)
    if numeric and len(distinct) > _MOST_COMBINATIONS:
        raise PolytomyError(
            f"A term that combines {' and '.join(map(repr, table.columns))} cannot be used with a Dask DataFrame, "
            "as they have too many combinations to summarise. Add it as a column with assign(), or write a:b."
        )
    return Table(distinct.table.columns, np.arange(len(distinct))), distinct.totals(weights)


def _binned(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From sorted values. The two points lie inside their bin, and the extremes stand for themselves."""
    changes = np.flatnonzero(np.diff(values)) + 1
    even = np.linspace(1, len(values) - 1, _BINS).astype(int)
    starts = np.unique(np.concatenate([[0], changes[:_EXTREMES], even, changes[-_EXTREMES:]]))
    sizes, mass = np.diff(starts, append=len(values)), np.add.reduceat(weights, starts)
    low, high = values[starts], values[starts + sizes - 1]
    offsets = values - low.repeat(sizes)
    first, second = (np.add.reduceat(weights * offsets**power, starts) / mass for power in (1, 2))
    reach = np.divide(second, first, out=np.zeros_like(first), where=first > 0)
    upper = np.minimum(np.divide(first, reach, out=np.zeros_like(first), where=reach > 0), 1)
    return np.concatenate([low, np.minimum(low + reach, high)]), np.concatenate([mass * (1 - upper), mass * upper])
