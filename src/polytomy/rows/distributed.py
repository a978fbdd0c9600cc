"""Partitions that stay with Dask's workers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from operator import call
from typing import Any

import dask
import numpy as np
import pandas as pd

from polytomy.data.loading import load
from polytomy.data.recoding import Recoding
from polytomy.data.request import PREDICTOR, Request, Role, by_position
from polytomy.data.table import Labels, Marginal, Table
from polytomy.engine.dask_store import DaskStore
from polytomy.engine.stores import LocalStore, Store
from polytomy.rows.partitions import Partitions, Weighted
from polytomy.rows.sketch import Key, Sketch

_STAND_IN = 10_000  # rows
_FAN_IN = 8
WORTH_GATHERING = 4e6  # elements of blocks: a pass over these here costs less than a round trip


class DaskPartitions[Held](Partitions[Held]):
    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = parts

    @property
    def here(self) -> None:
        return None

    def map[Result](self, function: Callable[[Held], Result]) -> DaskPartitions[Result]:
        return DaskPartitions(dask.persist(*self._apply(function)))

    def collect[Result](self, function: Callable[[Held], Result]) -> list[Result]:
        return list(dask.compute(*self._apply(function)))

    def reduce[Result](self, function: Callable[[Held], Result], merge: Callable[[Sequence[Result]], Result]) -> Result:
        merging, shared = (dask.delayed(own, traverse=False) for own in (merge, function))
        # Each result is merged at once, which leaves it nothing that refers to its rows.
        parts = [dask.delayed(_merged_alone)(merging, shared, own) for own in self._parts]
        while len(parts) > 1:
            parts = [dask.delayed(call)(merging, parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()

    def marginal(self, weighted: Callable[[Held], Weighted], keys: list[Key], exact: frozenset[str]) -> Marginal:
        return Sketch.merge(self.collect(partial(_sketch, weighted, keys, exact))).marginal

    def release(self) -> None:
        self._parts = []

    def stores(self, count: int, threaded: bool, elements: float) -> list[Store]:
        if elements > WORTH_GATHERING:
            return [DaskStore(self._parts, index) for index in range(count)]
        return [LocalStore(list(chain(*lists))) for lists in zip(*dask.compute(*self._parts))]

    def _apply(self, function: Callable[[Held], Any]) -> list[Any]:
        shared = dask.delayed(function, traverse=False)  # sent once, whatever it carries
        return [dask.delayed(call)(shared, part) for part in self._parts]


def _merged_alone(merge: Callable[[list[Any]], Any], function: Callable[[Any], Any], held: Any) -> Any:
    return merge([function(held)])


def _sketch(weighted: Callable[[Any], Weighted], keys: list[Key], exact: frozenset[str], held: Any) -> Sketch:
    return Sketch.of(*weighted(held), keys, exact)


def load_frame(frame: Any, request: Request) -> tuple[DaskPartitions[Table], Table]:
    frame, request = _settled(frame, request)
    tables = DaskPartitions[pd.DataFrame](frame.to_delayed())._apply(partial(load, request=request))
    return DaskPartitions(tables), load(frame._meta, request)


def _settled(frame: Any, request: Request) -> tuple[Any, Request]:
    """The wanted columns, and a request that leaves the partitions nothing to decide about their text."""
    every = [str(name) for name in frame.columns]
    names = request.select(every)
    roles = {name: request.roles.get(name, PREDICTOR) for name in names.values()}
    labels, missing = (
        {names[at]: codes for at, codes in by_position(own, every, not request.new_rows).items() if at in names}
        for own in (request.recoding.labels, request.recoding.missing)
    )
    frame = frame[[frame.columns[position] for position in names]]
    frame.columns = list(roles)
    text = [name for name, kind in frame.dtypes.items() if kind.kind in "OU" and kind != "category"]
    text = [name for name in text if roles[name].kind != "labels" and name not in labels]
    for name, counts in zip(text, dask.compute(*(frame[name].value_counts() for name in text))):
        shrunk = np.ceil(counts.to_numpy(float) * min(_STAND_IN / max(counts.sum(), 1), 1)).astype(int)
        cells = pd.DataFrame({name: counts.index.repeat(shrunk)}).set_axis([None] * shrunk.sum())
        column = load(cells, Request({name: roles[name]}, recoding=Recoding(labels, missing), new_rows=True))[name]
        if isinstance(column, Labels):
            roles[name] = Role("labels", column.levels)
        elif roles[name].kind != "number":
            roles[name] = Role(
                "number",
                size=float(np.nanmax(abs(column), initial=0)),
                percent=any("%" in str(cell) for cell in counts.index[:100]),
            )
    return frame, Request(roles, recoding=Recoding(labels, missing), new_rows=request.new_rows)
