"""What the fitted rows show about the predictors, so that a question never asks about rows that could not exist."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.choices.tasks import is_attribute
from polytomy.data.labels import label_text
from polytomy.data.table import Column, Labels, Marginal, Table, as_labels, shown, values_of
from polytomy.errors import PolytomyError, listing
from polytomy.rows.derived import FEW, Derived, find_derived

_WITNESSES = 2000  # rows
_UNLIKELY = np.log(1e-4)  # that unrelated columns agree so well
_MISCODED = 0.01
_LEAST_MEETINGS = 8

# predictor -> one that it determines -> its value at each level, as a state determines its region.
# None marks a level at which it must change, but the rows do not say to what. A shared file has no values.
type Implied = dict[str, dict[str, dict[str, Any]]]


@dataclass(frozen=True)
class Patterns:
    values: dict[str, list[float]] = field(default_factory=dict)  # of each number that has only a few
    quartiles: dict[str, list[float]] = field(default_factory=dict)
    implied: Implied = field(default_factory=dict)
    derived: list[Derived] = field(default_factory=list)
    commonest: dict[str, str] = field(default_factory=dict)  # of each categorical predictor

    @classmethod
    def find(cls, table: Table, weights: np.ndarray, marginal: Marginal) -> Patterns:
        """`table` holds the predictors, on all the fitted rows or on the `witnesses` of them."""
        numeric = [name for name, column in table.columns.items() if not isinstance(column, Labels)]
        commonest = {name: _commonest(name, marginal) for name in table.columns if name not in numeric}
        values = {name: found for name in numeric if (found := _few_values(np.ravel(table[name])))}
        quartiles = {name: _quartiles(name, marginal) for name in numeric}
        attributes = [name for name, column in table.columns.items() if is_attribute(column)]
        implied = _implied(table.select(name for name in table.columns if name not in attributes), weights, values)
        if attributes:  # which determine one another within an option
            offered, weights = marginal(attributes)
            table = offered.select(table.columns)
            implied |= _implied(table.select(attributes), weights, values)
        derived = find_derived(table.take(_some(len(table), _WITNESSES)[:500]))
        return cls(values, quartiles, implied, derived, commonest)

    def shareable(self) -> Patterns:
        """For a file with no rows. Nothing tells a state from a person in a panel, so no level keeps its values."""
        implied = {
            name: {other: own if len(own) <= 2 else {} for other, own in others.items()}  # an indicator is no id
            for name, others in self.implied.items()
        }
        return replace(self, implied=implied)

    def moving_with(self, name: str, values: Column, fixed: Sequence[str]) -> dict[str, list[Any]]:
        """The values of the predictors that this one determines, apart from those that are `fixed`."""
        moving = {other: mapping for other, mapping in self.implied.get(name, {}).items() if other not in fixed}
        levels = as_labels(values).text().tolist() if moving else []
        for other, mapping in moving.items():
            if None in mapping.values() and any(mapping.get(level) is None for level in levels):
                raise PolytomyError(
                    f"Every fitted row has one of {listing([name, *self.implied[name]])}, so there is no baseline for "
                    f"{name!r} to switch to. Drop one of them from the formula, or use one column of labels."
                )
            if name in self.values and len(set(mapping.values())) == 1:  # a sibling indicator, at any value between
                moving[other] = dict.fromkeys(levels, next(iter(mapping.values())))
            elif unknown := [level for level in dict.fromkeys(levels) if level not in mapping]:
                lacking = listing(own for own, held in moving.items() if unknown[0] not in held)
                raise PolytomyError(
                    f"In the fitted rows {name!r} determines {lacking}, which the fit does not hold for "
                    f"{listing(unknown)}. Set {lacking} in at too, or name only other predictors in the question."
                )
        return {other: [mapping[level] for level in levels] for other, mapping in moving.items()}

    def refuse_alone(self, names: Sequence[str], but: Sequence[Derived] = ()) -> None:
        """Raise if these predictors cannot change while the others stay as they are."""
        for own in self.derived:
            members = [*own.sources, own.name]
            touched = [name for name in members if name in names]
            if touched and not set(members) <= set(names) and own not in but:
                raise PolytomyError(
                    f"{own.name!r} follows from {' and '.join(map(repr, own.sources))} in the fitted rows, so "
                    f"{touched[0]!r} cannot change on its own. Refit with {own.term} in place of {own.name}, and they "
                    "will move together; or drop one from the formula."
                )


def _implied(table: Table, weights: np.ndarray, values: dict[str, list[float]]) -> Implied:
    some, implied = table.take(_some(len(table), _WITNESSES)), dict[str, dict[str, dict[str, Any]]]()
    for name, candidates in _candidates(some, values).items():
        labels = as_labels(table[name])
        for other in candidates:
            if mapping := _mapping(labels, table[other], weights):
                implied.setdefault(name, {})[other] = mapping
    for siblings in _indicator_sets(some, values):
        has_baseline = not np.any([values_of(table[name]) for name in siblings], axis=0).all()
        for name, other in permutations(siblings, 2):
            off, on = map(label_text, siblings[name])
            switched_off = {off: siblings[other][0] if has_baseline else None, on: siblings[other][0]}
            implied.setdefault(name, {}).setdefault(other, switched_off)
    return implied


def witnesses(table: Table, weights: np.ndarray) -> tuple[Table, np.ndarray]:
    """Few rows in which `Patterns.find` sees what it would in all: random ones, and one of each level."""
    rows = [_some(len(table), _WITNESSES)]
    for name, column in table.columns.items():
        if isinstance(column, Labels) or _few_values(column[rows[0]]):
            first = table.distinct([name])[0]
            rows.append(first if isinstance(column, Labels) else first[: FEW + 1])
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


def _commonest(name: str, marginal: Marginal) -> str:
    table, weights = marginal([name])
    labels = as_labels(table[name])
    return labels.levels[np.bincount(labels.codes, weights).argmax()]


def _candidates(some: Table, values: dict[str, list[float]]) -> dict[str, list[str]]:
    """For each categorical or two-valued predictor, the others that are nearly constant within its levels here."""
    names, found = np.array(list(some.columns), object), {}
    matrix = np.array([values_of(column) for column in some.columns.values()], float).reshape(len(names), len(some))
    varied = matrix != np.median(matrix, axis=1, keepdims=True)
    for place, (name, column) in enumerate(some.columns.items()):
        if isinstance(column, Labels) or len(values.get(name, ())) == 2:
            first, level = some.distinct([name])
            others = np.delete(np.arange(len(names)), place)
            for rows in (np.arange(min(len(some), 200)), np.arange(len(some))):  # the first rows settle most
                strays = matrix[np.ix_(others, rows)] != matrix[np.ix_(others, first[level[rows]])]
                others = others[strays.sum(axis=1) <= varied[np.ix_(others, rows)].sum(axis=1) / 3]
            if len(others):
                found[name] = names[others].tolist()
    return found


def _mapping(labels: Labels, other: Column, weights: np.ndarray) -> dict[str, Any]:
    """The other column's one value at each level, but for a few miscoded rows. Empty if chance could explain it."""
    kinds = pd.factorize(values_of(other))[0]
    _, first, pair = np.unique(labels.codes * np.int64(len(kinds)) + kinds, return_index=True, return_inverse=True)
    mass, totals = np.bincount(pair, weights), np.bincount(kinds, weights)
    order = np.argsort(-mass, kind="stable")
    usual = order[np.unique(labels.codes[first[order]], return_index=True)[1]]
    evidence = np.maximum(mass[usual] - 1, 0) @ np.log(totals[kinds[first[usual]]] / totals.sum())
    if evidence > _UNLIKELY or mass.sum() - mass[usual].sum() > _MISCODED * (totals.sum() - totals.max()):
        return {}
    return dict(zip(labels[first[usual]].text().tolist(), shown(other[first[usual]]).tolist()))


def _indicator_sets(some: Table, values: dict[str, list[float]]) -> list[dict[str, list[Any]]]:
    """Ready-made indicators of one factor, which are never on together. Each comes with its values, off and on."""
    ends: dict[str, list[Any]] = {name: own for name, own in values.items() if own == [0, 1]}
    ends |= {
        name: ["False", "True"]
        for name, own in some.columns.items()
        if isinstance(own, Labels) and own.levels == ("False", "True")
    }
    names = [name for name in some.columns if name in ends]
    on = np.array([values_of(some[name]) for name in names], np.float32).reshape(len(names), len(some))
    together, sets = on @ on.T, list[list[int]]()
    counts = together.diagonal()
    for place in np.argsort(-counts, kind="stable").tolist():
        for members in sets:
            # How often they would have met by chance. A rare one is believed if it stands beside a set in the formula.
            expected = counts[place] * counts[members].sum() / len(some)
            least = 1 if len(members) > 1 and min(members) - 1 <= place <= max(members) + 1 else _LEAST_MEETINGS
            if expected >= least and not together[place, members].any():
                members.append(place)
                break
        else:
            sets.append([place])
    return [{names[place]: ends[names[place]] for place in members} for members in sets if len(members) > 1]
