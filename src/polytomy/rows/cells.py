"""Rows with equal predictors, which the likelihood needs only once, as each node's blocks."""

from collections.abc import Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from polytomy.data.choices.tasks import slots
from polytomy.data.table import Table
from polytomy.model.model import Model
from polytomy.parallel import spans
from polytomy.rows.counting import collapse, crosstab
from polytomy.rows.sample import Sample

_CHUNK_ELEMENTS = 1 << 20


class Cells:
    def __init__(self, model: Model, sample: Sample) -> None:
        cells = collapse(sample.table, model.variables)
        if locality := model.design.locality:
            cells = cells.sorted_by(collapse(sample.table.select(locality).take(cells.first)).place)
        self._model, self._cells, self._weights = model, cells, sample.weights
        self._members = np.argsort(cells.place, kind="stable")

    def __len__(self) -> int:
        return len(self._cells)

    def totals_squared(self) -> float:
        return float((self._cells.totals(self._weights) ** 2).sum())

    def sizes(self) -> np.ndarray:
        """`totals_squared`, and about how many elements the blocks have."""
        model = self._model
        width = min(model.design.columns, model.design.fixed.dense_count + 128) + len(model.categories)
        return np.array([self.totals_squared(), len(self) * width * len(model.nodes)])

    def chunks(self, width: int = 0) -> Iterator[tuple[Table, np.ndarray]]:
        """Some cells and their counts (categories, cells): few enough for the design and `width` more columns."""
        model, cells, size = self._model, self._cells, len(self._model.categories)
        outcomes, places = model.outcomes(cells.source), cells.place[self._members]
        row_size = (model.design.fixed.dense_count + 8 + width) * slots(cells.source)
        for span in spans(len(cells), _CHUNK_ELEMENTS // max(row_size, size)):
            inside = slice(*np.searchsorted(places, [span.start, span.stop]))
            members, shape = self._members[inside], (size, span.stop - span.start)
            counts = crosstab(outcomes[members], places[inside] - span.start, self._weights[members], shape)
            yield cells.source.take(cells.first[span]), counts

    def blocks(self, dtype: type, xp: ModuleType = np) -> Sequence[list[Any]]:
        """For each node, of the rows that reach it."""
        regressions = [node.regression for node in self._model.nodes]
        blocks: list[list[Any]] = [[] for _ in regressions]
        for table, counts in self.chunks():
            rows = cache(lambda design_rows, table=table: design_rows(table))  # nodes often share a design
            for own, regression in zip(blocks, regressions):
                own += regression.blocks(rows(regression.design_rows), regression.fork.counts(counts), dtype, xp)
        return blocks
