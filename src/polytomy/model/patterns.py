"""What the fitted rows show about the predictors, so that a question never asks about rows that could not exist."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.table import Column, Labels, Table, as_labels, shown
from polytomy.errors import PolytomyError, listing
from polytomy.model.coding import Marginal
from polytomy.model.derived import FEW, Derived, find_derived

_WITNESSES = 2000  # rows
_UNLIKELY = np.log(1e-4)  # that unrelated columns agree so well
_SHAREABLE = 20  # observations a level; with fewer, a level's values would describe single people


@dataclass(frozen=True)
class Patterns:
    """Plain data, so that it goes to JSON and back."""

    values: dict[str, list[float]] = field(default_factory=dict)  # of each number that has only a few
    quartiles: dict[str, list[float]] = field(default_factory=dict)
    # predictor -> one that it determines -> its value at each level, as a state determines its region.
    implied: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    derived: list[Derived] = field(default_factory=list)

    @classmethod
    def find(cls, table: Table, weights: np.ndarray, marginal: Marginal) -> "Patterns":
        """`table` holds the predictors, on all the fitted rows or on the `witnesses` of them."""
        numeric = [name for name, column in table.columns.items() if not isinstance(column, Labels)]
        values = {name: found for name in numeric if (found := _few_values(np.asarray(table[name])))}
        quartiles = {name: _quartiles(name, marginal) for name in numeric}
        some = table.take(_some(len(table), _WITNESSES))
        implied: dict[str, dict[str, dict[str, Any]]] = {}
        for name, candidates in _candidates(some, values).items():
            labels = as_labels(table[name])
            for other in candidates:
                if mapping := _mapping(labels, table[other], weights):
                    implied.setdefault(name, {})[other] = mapping
        return cls(values, quartiles, implied, find_derived(some.take(slice(500))))

    def to_plain(self, observations: int) -> dict[str, Any]:
        """For a file with no rows, which must not give away each person's values under their id."""
        implied = {
            name: {other: own if observations >= _SHAREABLE * len(own) else {} for other, own in others.items()}
            for name, others in self.implied.items()
        }
        return asdict(replace(self, implied=implied))

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Patterns":
        return cls(plain["values"], plain["quartiles"], plain["implied"], [Derived(**own) for own in plain["derived"]])

    def moving_with(self, name: str, values: Column, fixed: Sequence[str]) -> dict[str, list[Any]]:
        """The values of the predictors that this one determines, apart from those that are `fixed`."""
        moving = {other: mapping for other, mapping in self.implied.get(name, {}).items() if other not in fixed}
        levels = as_labels(values).text().tolist() if moving else []
        for other, mapping in moving.items():
            if unknown := [level for level in dict.fromkeys(levels) if level not in mapping]:
                raise PolytomyError(
                    f"In the fitted rows {name!r} determines {other!r}, but the fit does not hold its value for "
                    f"{listing(unknown)}. Set {other!r} in at too, or pass rows that have both."
                )
        return {other: [mapping[level] for level in levels] for other, mapping in moving.items()}

    def refuse_alone(self, names: Sequence[str], slope: bool = False) -> None:
        """Raise if these predictors cannot change while the others stay as they are. A slope crosses no step."""
        for own in self.derived:
            members = [*own.sources, own.name]
            touched = [name for name in (own.sources if own.is_step else members) if name in names]
            if touched and not set(members) <= set(names) and not (slope and own.is_step):
                raise PolytomyError(
                    f"{own.name!r} is computed from {' and '.join(map(repr, own.sources))}, so {touched[0]!r} cannot "
                    f"change on its own. Refit with {own.term} in place of {own.name}, and they will move together."
                )


def witnesses(table: Table, weights: np.ndarray) -> tuple[Table, np.ndarray]:
    """Few rows in which `Patterns.find` sees what it would in all: random ones, every level, and the exceptions."""
    chosen = _some(len(table), _WITNESSES)
    some, rows = table.take(chosen), [chosen]
    values = {}
    for name, column in table.columns.items():
        if isinstance(column, Labels) or _few_values(column[chosen]):
            first = table.distinct([name])[0]
            rows.append(first if isinstance(column, Labels) else first[: FEW + 1])
            values[name] = first.tolist()
    # Here a column may be constant, and yet determine another across the partitions.
    for name, candidates in _candidates(some, values, varying=False).items():
        rows += [table.distinct([name, other])[0][: len(values[name]) + 1] for other in candidates]
    kept = pd.unique(np.concatenate(rows))
    return Table(table.take(kept).columns, np.arange(len(kept))), weights[kept]


def _some(count: int, most: int) -> np.ndarray:
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def _few_values(values: np.ndarray) -> list[float]:
    for part in (values[:_WITNESSES], values):
        if len(distinct := pd.unique(part)) > FEW:
            return []
    return sorted(distinct.tolist())


def _quartiles(name: str, marginal: Marginal) -> list[float]:
    """Rounded for reading, unless the values may be codes."""
    table, weights = marginal([name])
    rows = slice(None) if len(weights) <= 50_000 else _some(len(weights), 50_000)
    values = np.asarray(table[name])[rows].astype(float)
    ends = np.quantile(values, [0.25, 0.75], weights=weights[rows], method="inverted_cdf").tolist()
    if ends[0] == ends[1] or len(pd.unique(values)) <= 100:
        return ends
    return [round(end, 2 - int(np.floor(np.log10(min(ends[1] - ends[0], 10 * abs(end) or 1))))) for end in ends]


def _numbers(column: Column) -> np.ndarray:
    return column.codes if isinstance(column, Labels) else column


def _candidates(some: Table, values: dict[str, list[Any]], varying: bool = True) -> dict[str, list[str]]:
    """For each categorical or two-valued predictor, the others that are constant within its levels on these rows."""
    names, found = np.array(list(some.columns), object), {}
    matrix = np.array([_numbers(column) for column in some.columns.values()], float)
    for place, (name, column) in enumerate(some.columns.items()):
        if isinstance(column, Labels) or 1 + varying <= len(values.get(name, ())) <= 2:
            first, level = some.distinct([name])
            others = np.delete(np.arange(len(names)), place)
            for rows in (np.arange(min(len(some), 100)), np.arange(len(some))):  # the first rows settle most
                others = others[
                    (matrix[np.ix_(others, rows)] == matrix[np.ix_(others, first[level[rows]])]).all(axis=1)
                ]
            if len(others):
                found[name] = names[others].tolist()
    return found


def _mapping(labels: Labels, other: Column, weights: np.ndarray) -> dict[str, Any]:
    """The other column's one value at each level; empty if it has several, or if chance could explain that."""
    held, first, level = np.unique(labels.codes, return_index=True, return_inverse=True)
    values = _numbers(other)
    if (values != values[first][level]).any():
        return {}
    sizes, kind = np.bincount(level, weights), pd.factorize(values[first])[0]
    shares = np.bincount(kind, sizes)[kind] / sizes.sum()
    if np.maximum(sizes - 1, 0) @ np.log(shares) > _UNLIKELY:
        return {}
    return dict(zip((labels.levels[code] for code in held), shown(other[first]).tolist()))
