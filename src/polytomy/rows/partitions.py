"""Rows in partitions, to be mapped and summed wherever they lie. Local data is one partition."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from polytomy.data.frames import is_dask
from polytomy.data.loading import UNMATCHED, load
from polytomy.data.request import Request
from polytomy.data.table import Marginal, Note, Table
from polytomy.engine.stores import LocalStore, Store
from polytomy.errors import PolytomyError
from polytomy.rows.sketch import Key

Weighted = tuple[Table, np.ndarray]


class Partitions[Held]:
    """Functions given to these methods must pickle."""

    def __init__(self, held: Held) -> None:
        self._held = held

    @property
    def here(self) -> Held | None:
        """The one partition, unless the rows are elsewhere."""
        return self._held

    def map[Result](self, function: Callable[[Held], Result]) -> Partitions[Result]:
        """The results stay with their rows."""
        return Partitions(function(self._held))

    def collect[Result](self, function: Callable[[Held], Result]) -> list[Result]:
        return [function(self._held)]

    def reduce[Result](self, function: Callable[[Held], Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
        return function(self._held)

    def marginal(self, weighted: Callable[[Held], Weighted], keys: list[Key], exact: frozenset[str]) -> Marginal:
        """It can be asked about the sets of columns in `keys`. Numbers may be binned, unless they are `exact`."""
        rows = weighted(self._held)
        return lambda names: rows

    def release(self) -> None:
        """Let workers free these partitions, which will not be asked for again."""

    def stores(self, count: int, threaded: bool, elements: float) -> list[Store]:
        """Of partitions that each hold `count` lists of blocks, with about this many `elements` in all."""
        lists: Any = self._held
        return [LocalStore(blocks, threaded) for blocks in lists]


def load_partitions(data: Any, request: Request) -> tuple[Partitions[Table], Table]:
    """The typed rows, and a table with the same columns and origin, which may be empty."""
    if request.tasks:
        refuse_with_dask(data, "choices", "a task's rows may span partitions")
    if is_dask(data):
        from polytomy.rows.distributed import load_frame

        return load_frame(data, request)
    table = load(data, request)
    return Partitions(table), table


def refuse_with_dask(data: Any, name: str, reason: str) -> None:
    if is_dask(data):
        raise PolytomyError(f"{name} cannot be used with a Dask DataFrame: {reason}. Or pass data.compute().")


def added_up(notes: Sequence[Iterable[Note | str]]) -> list[str]:
    """The partitions' notes as those of the whole."""
    parts: dict[tuple[str, str], list[Note]] = {}
    for note in (note for own in notes for note in own if isinstance(note, Note)):
        parts.setdefault((note.column, note.sentence), []).append(note)
    merged = list(dict.fromkeys(note for own in notes for note in own if isinstance(note, str)))
    for (column, sentence), own in parts.items():
        values = list(dict.fromkeys(value for note in own for value in note.values))
        if sentence == UNMATCHED:
            values = [value for value in values if sum(value in note.values for note in own) == len(notes)]
        if values or sentence != UNMATCHED:
            merged.append(str(Note(column, sentence, tuple(values), sum(note.count for note in own))))
    return merged
