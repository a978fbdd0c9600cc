"""A table of tasks, whose attributes are columns of the shape (tasks, slots).

A task's options fill its slots in order. One with fewer options repeats its first in the slots that are left, so that
padding adds no empty cell, and the column of options alone says what is on offer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from polytomy.data.table import Column, Labels, Marginal, Table, as_labels, values_of

type Settings = Mapping[str, tuple[str, str]]  # a name such as cost.air -> its attribute and its option


def is_attribute(column: Column) -> bool:
    return values_of(column).ndim == 2


def slots(table: Table) -> int:
    """One, unless the rows are tasks."""
    return max((values_of(own).shape[1] for own in table.columns.values() if is_attribute(own)), default=1)


def on_offer(options: np.ndarray) -> np.ndarray:
    """(tasks, slots)."""
    return (options != options[:, :1]) | (np.arange(options.shape[1]) == 0)


def pairs(table: Table) -> Table:
    """A row for each slot of each task."""
    task = np.repeat(np.arange(len(table)), slots(table))
    slot = np.tile(np.arange(slots(table)), len(table))
    columns = {name: own[task, slot] if is_attribute(own) else own[task] for name, own in table.columns.items()}
    return replace(table, columns=columns, rows=table.rows[task])


def offered_pairs(table: Table, weights: np.ndarray, option: str) -> tuple[Table, np.ndarray]:
    """A row for each option on offer, with its task's weight."""
    is_offered = on_offer(values_of(table[option])).ravel()
    return pairs(table).take(is_offered), weights.repeat(slots(table))[is_offered]


def by_option(marginal: Marginal, option: str) -> Marginal:
    """One that counts the options on offer where an attribute is asked about, and otherwise the tasks."""
    offered = cache(lambda: offered_pairs(*marginal([option]), option))

    def counted(names: Sequence[str]) -> tuple[Table, np.ndarray]:
        table, weights = marginal(names)
        return offered() if any(is_attribute(table[name]) for name in names) else (table, weights)

    return counted


def with_settings(table: Table, option: str, settings: Settings) -> Table:
    """Columns such as cost.air, moved into their attributes."""
    names = [name for name in table.columns if name in settings]
    for name in names:
        (attribute, label), options, given = settings[name], as_labels(table[option]), table[name]
        is_own, old = options.codes_in((label,)) == 0, table[attribute]
        if isinstance(old, Labels):
            codes = np.where(is_own, as_labels(given).codes_in(old.levels)[:, None], old.codes)
            table = table.assign({attribute: Labels(codes, old.levels)})
        else:
            table = table.assign({attribute: np.where(is_own, values_of(given)[:, None], old)})
    return table.select(name for name in table.columns if name not in names)
