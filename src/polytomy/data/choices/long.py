"""Rows that each hold one option of a task, gathered into tasks."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from polytomy.data.choices.form import TaskRequest
from polytomy.data.table import Column, Labels, Origin, Table, as_labels, differs, is_missing, shown
from polytomy.errors import PolytomyError, listing

_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")


def flags(table: Table, name: str, meaning: str) -> np.ndarray:
    """1, 0, or -1 where the cell is missing."""
    labels = as_labels(table[name])
    known = [1 if own.lower() in _YES else 0 if own.lower() in _NO else 2 for own in labels.levels]
    found = np.array([*known, -1])[labels.codes]
    if (is_odd := found == 2).any():
        raise PolytomyError(
            f"{name!r} must be 1 where an option was {meaning} and otherwise 0, but holds "
            f"{listing(labels[is_odd].present(), 3)} in {table.locate(is_odd)}."
        )
    return found


@dataclass(frozen=True)
class Offers:
    """The rows of a long table, and what each is."""

    table: Table
    tasks: Table  # with no columns; it names them
    task: np.ndarray  # (rows,)
    option: Labels
    is_available: np.ndarray
    chosen: np.ndarray | None  # as `flags` gives them

    def refuse(self, flagged_tasks: np.ndarray, fault: str, remedy: str) -> None:
        if flagged_tasks.any():
            raise PolytomyError(f"In {self.tasks.locate(flagged_tasks)}, {fault}. {remedy}")

    def count(self, flagged_rows: np.ndarray) -> np.ndarray:
        """In each task."""
        return np.bincount(self.task[flagged_rows], minlength=len(self.tasks))


def long_offers(table: Table, asked: TaskRequest) -> Offers:
    choices, names = asked.choices, asked.choices.task_columns
    for name in choices.columns:
        if (absent := is_missing(table[name])).any():
            raise PolytomyError(f"The column {name!r}, which Choices names, is missing in {table.locate(absent)}.")
    first, task = table.distinct([asked.copies, *names] if asked.copies else names)
    keys = [_ids(table[name][first]) for name in names]
    index = pd.MultiIndex.from_arrays(keys, names=names) if names[1:] else pd.Index(keys[0], name=names[0])
    origin = replace(table.origin or Origin(index), index=index, file=None, lines=(), noun="task")
    if choices.option is None:
        place = pd.Series(task).groupby(task).cumcount().to_numpy(np.int32)
        option = Labels(place, tuple(map(str, range(1, place.max(initial=0) + 2))))
    else:
        option = as_labels(table[choices.option])
    is_available = flags(table, choices.available, "on offer") == 1 if choices.available else np.ones(len(table), bool)
    chosen = flags(table, asked.outcome, "chosen") if asked.outcome in table.columns else None
    return Offers(table, Table({}, np.arange(len(first)), origin, table.notes), task, option, is_available, chosen)


def _ids(column: Column) -> np.ndarray:
    """A grouping is read as labels, but its whole numbers must name a task as they would in any other column."""
    if isinstance(column, Labels) and all(re.fullmatch(r"0|[1-9][0-9]{0,17}", own) for own in column.levels):
        return np.array(list(map(int, column.levels)), np.int64)[column.codes]
    return shown(column)


def gathered(offers: Offers, asked: TaskRequest, is_wanted: Callable[[str], bool]) -> Table:
    """A row for each task. Columns that were not wanted by name are left out if they vary."""
    _check(offers, len(asked.choices.task_columns) == 1)
    rows, option = _slots(offers), asked.choices.option_column
    columns: dict[str, Column] = {option: offers.option[rows]}
    if offers.chosen is not None:
        codes = np.full(len(rows), -1, np.int32)
        codes[offers.task[offers.chosen == 1]] = offers.option.codes[offers.chosen == 1]
        codes[offers.count((offers.chosen < 0) & offers.is_available) > 0] = -1
        columns[asked.outcome] = Labels(codes, offers.option.levels)
    for name, column in offers.table.columns.items():
        if name in columns:
            continue
        by_slot, first = column[rows], column[rows[:, 0]]
        is_incomplete = is_missing(by_slot)
        varies = differs(by_slot, column[rows[:, :1]]) & ~is_incomplete
        if asked.may_vary(name) and (varies.any() or asked.attributes is not None):
            columns[name] = by_slot
        elif not varies.any():
            columns[name] = _blanked(first, is_incomplete)
        elif is_wanted(name):
            reason = "It must describe the whole task." if asked.attributes is None else _ONE_VALUE
            offers.refuse(varies, f"{name!r} differs from option to option", reason)
    return replace(offers.tasks, columns=columns)


_ONE_VALUE = "Only the fit's attributes can: any other column must describe the whole task."


def _check(offers: Offers, is_one_column: bool) -> None:
    is_repeat = pd.Series(offers.task * len(offers.option.levels) + offers.option.codes).duplicated().to_numpy()
    several = (
        "If tasks are numbered within each person, give both columns, as in task=['person', 'task']. " * is_one_column
        + "If the table stacks imputed copies, give imputations=."
    )
    if is_repeat.any():
        fault = f"an option comes more than once ({listing(offers.option[is_repeat][:1].text())})"
        offers.refuse(
            offers.count(is_repeat) > 0, fault, f"If options have no names of their own, leave option= out. {several}"
        )
    if offers.chosen is not None:
        count, has_gap = offers.count(offers.chosen == 1), offers.count(offers.chosen < 0) > 0
        offers.refuse(count > 1, "more than one option was chosen", f"Each task needs exactly one. {several}")
        remedy = "If none was a possible answer, give it a row as an option of its own. Otherwise drop the task."
        offers.refuse((count == 0) & ~has_gap, "no option was chosen", remedy)
        is_impossible = (offers.chosen == 1) & ~offers.is_available
        offers.refuse(offers.count(is_impossible) > 0, "the chosen option was not available", "Mend or drop the task.")
    offers.refuse(offers.count(offers.is_available) == 0, "no option is available", "Mend or drop the task.")


def _slots(offers: Offers) -> np.ndarray:
    """(tasks, slots): the row in each."""
    offered = np.flatnonzero(offers.is_available)
    offered = offered[np.lexsort((offers.option.codes[offered], offers.task[offered]))]
    sizes = offers.count(offers.is_available)[:, None]
    slot = np.arange(sizes.max(initial=1))
    return offered[np.cumsum(sizes, axis=0) - sizes + np.where(slot < sizes, slot, 0)]


def _blanked(column: Column, flagged: np.ndarray) -> Column:
    if isinstance(column, Labels):
        return Labels(np.where(flagged, -1, column.codes), column.levels)
    return np.where(flagged, np.nan, column) if flagged.any() else column
