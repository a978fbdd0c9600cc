"""Predictors that the user computed from others before the fit, such as a ready-made `age2`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from math import lgamma

import numpy as np

from polytomy.data.table import Labels, Table
from polytomy.model.expressions import spelt

FEW = 12  # values
_EXACT, _ROUNDED = 1e-10, 1e-4  # shares of a column's variance that its formula leaves unexplained
_MOST_MULTIPLIED = 80  # columns
_UNLIKELY = np.log(1e6)  # against a step arising by chance
_CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I({}**2)": np.square,
    "I({}**3)": lambda values: values**3,
    "log({})": np.log,
    "log({} + 1)": np.log1p,
    "sqrt({})": np.sqrt,
    "I({}**4)": lambda values: values**4,
    "I(1 / {})": np.reciprocal,
}


@dataclass(frozen=True)
class Derived:
    name: str
    sources: list[str]
    term: str  # what the formula should say in its place
    is_step: bool = False


def find_derived(table: Table) -> list[Derived]:
    """From a few hundred random rows. Straight lines are left out: the posterior's own width shows those."""
    numbers = {name: column.astype(float) for name, column in table.columns.items() if not isinstance(column, Labels)}
    numbers = {name: values for name, values in numbers.items() if np.ptp(values)}
    if not numbers or len(table.columns) < 2:
        return []
    found: dict[frozenset[str], Derived] = {}
    with np.errstate(all="ignore"):  # a curve that is undefined gives NaN, and matches nothing
        for own in (*_curves(numbers), *_products(table, numbers), *_steps(table, numbers)):
            found.setdefault(frozenset([own.name, *own.sources]), own)
    return list(found.values())


def _unit(rows: np.ndarray) -> np.ndarray:
    """Centred and of length one, so that a product of two rows is their correlation."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _curves(numbers: dict[str, np.ndarray]) -> Iterator[Derived]:
    names, matrix = list(numbers), np.array(list(numbers.values()))
    if len(names) < 2:
        return
    unit, distinct = _unit(matrix), np.array([len(np.unique(values)) for values in matrix])[:, None]
    straight = 1 - (unit @ unit.T) ** 2  # (source, derived)

    def found(term: str, matches: np.ndarray) -> Iterator[Derived]:
        for source, place in np.argwhere(matches & (straight > _EXACT)):
            yield Derived(names[place], [names[source]], term.format(spelt(names[source])))

    for term, curve in _CURVES.items():
        left = 1 - (_unit(curve(matrix)) @ unit.T) ** 2
        exact = (left < _EXACT) & (left < 1e-3 * straight) & (distinct > 2)
        yield from found(term, exact | ((left < _ROUNDED) & (left < straight / 100) & (distinct > 15)))
    # A power of the column after it was centred.
    left, lower = straight, [unit]
    for degree in (2, 3):
        power = _unit(unit**degree)
        for own in lower:
            power = _unit(power - own * np.vecdot(power, own)[:, None])
        left, lower = left - (power @ unit.T) ** 2, [*lower, power]
        yield from found(f"I({{}}**{degree})", (left < _EXACT) & (distinct > degree + 2))


def _products(table: Table, numbers: dict[str, np.ndarray]) -> Iterator[Derived]:
    factors = list(numbers.items())
    for name, column in table.columns.items():
        if isinstance(column, Labels) and len(column.levels) <= FEW:
            factors += [(name, (column.codes == code).astype(float)) for code in range(len(column.levels))]
    pairs = [(a, b) for a, b in combinations(factors[:_MOST_MULTIPLIED], 2) if a[0] != b[0] and a[0] in numbers]
    if len(numbers) < 2 or not pairs:
        return
    products, names = np.array([a[1] * b[1] for a, b in pairs]), list(numbers)
    unit = _unit(np.array(list(numbers.values())))
    for pair, place in np.argwhere(1 - (_unit(products) @ unit.T) ** 2 < _EXACT):
        (first, one), (second, other) = pairs[pair]
        is_copy = (1 - (_unit(np.array([one, other])) @ unit[place]) ** 2 < _EXACT).any()
        if not is_copy and np.count_nonzero(products[pair]) >= 10:
            yield Derived(names[place], [first, second], f"{spelt(first)}:{spelt(second)}")


def _steps(table: Table, numbers: dict[str, np.ndarray]) -> Iterator[Derived]:
    """A column of few values that changes only as a number passes some thresholds, as an age group does."""
    coded = {name: table.distinct([name])[1] for name in table.columns}
    coded = {name: codes for name, codes in coded.items() if 0 < codes.max() < FEW}
    if not coded:
        return
    matrix, names = np.array(list(coded.values())), list(coded)
    for source, values in numbers.items():
        distinct, first, place = np.unique(values, return_index=True, return_inverse=True)
        changes = np.diff(matrix[:, first]) != 0
        for row in np.flatnonzero(changes.sum(axis=1) <= matrix.max(axis=1) + 1):
            sizes = np.bincount(matrix[row, first])
            arrangements = lgamma(len(first) + 1) - sum(lgamma(size + 1) for size in sizes)
            is_function = (matrix[row] == matrix[row, first][place]).all() and np.bincount(matrix[row]).min() >= 5
            if is_function and len(first) >= 2 * len(sizes) and arrangements > _UNLIKELY:
                term = " + ".join(f"I({spelt(source)} >= {edge:g})" for edge in distinct[1:][changes[row]])
                yield Derived(names[row], [source], term, is_step=True)
