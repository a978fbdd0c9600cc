"""Probabilities, row by row or averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polytomy.answers.answer import Answer
from polytomy.answers.averaging import Averager, averager_for
from polytomy.answers.crossings import crossing_notes
from polytomy.answers.population import Population, check_design
from polytomy.answers.source import BLOCK_ELEMENTS, Source
from polytomy.data.table import Table
from polytomy.parallel import parallel_map, spans
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.predictor import Predictor
from polytomy.posterior.row_predictor import RowPredictor
from polytomy.rows.counting import collapse, collapse_copies

_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class DistinctRows:
    """A population's complete rows, each once."""

    predictor: RowPredictor
    place: np.ndarray  # of each of the population's rows among them; -1 if incomplete
    categories: int

    @classmethod
    def of(cls, posterior: Posterior, copies: Sequence[Population]) -> DistinctRows:
        model, complete = posterior.model, np.all([own.complete for own in copies], axis=0)
        tables = [own.table.select(model.variables) for own in copies]
        distinct = collapse_copies(tables if complete.all() else [own.take(complete) for own in tables])
        for own in distinct:
            check_design(model, own.table)
        place = np.full(len(complete), -1)
        place[complete] = distinct[0].place
        return cls(RowPredictor.of(posterior, [own.table for own in distinct]), place, len(model.categories))

    def notes(self) -> list[str]:
        notes = []
        for own, table in zip(self.predictor.predictors, self.predictor.tables):
            notes += [*own.notes, *crossing_notes(own, partial(_distinct_chunks, table))]
        return list(dict.fromkeys(notes))

    def spans(self) -> list[slice]:
        return spans(len(self.predictor), BLOCK_ELEMENTS // (self.predictor.count * self.categories))

    @property
    def blocks(self) -> list[slice]:
        """As a `Source`, whose quantities are each row's categories."""
        return [slice(own.start * self.categories, own.stop * self.categories) for own in self.spans()]

    def __call__(self, quantities: np.ndarray) -> np.ndarray:
        row, category = np.divmod(quantities, self.categories)
        rows, place = np.unique(row, return_inverse=True)
        found = self.predictor.by_row(rows)
        is_all = np.array_equal(place * self.categories + category, np.arange(len(rows) * self.categories))
        return found.reshape(len(quantities), -1) if is_all else found[place, category]

    def means(self) -> np.ndarray:
        """(rows * categories,)."""
        rows = len(self.predictor)
        parts = parallel_map(self.predictor.means, spans(rows, min(_CHUNK_ROWS, max(rows // 2, 128))))
        return np.concatenate([np.empty((0, self.categories)), *parts]).ravel()


def _distinct_chunks(table: Table, names: set[str]) -> Iterator[Table]:
    table = collapse(table, names).table
    return map(table.take, spans(len(table), _CHUNK_ROWS))


def averaged(posterior: Posterior, population: Population) -> Answer:
    categories, averager = posterior.model.categories, averager_for(population, posterior.model)
    predictor, size = averager.predictor(posterior), len(categories)
    keys = averager.keys(size) | {"outcome": list(categories) * len(averager)}
    source = averager.batches(partial(_batch, averager, predictor), size, size * posterior.count)
    answer = _answer(posterior, keys, source, averager.notes(predictor))
    return replace(answer, weighing=averager.weighing(size)).settled()


def _batch(averager: Averager, predictor: Predictor, cells: slice) -> np.ndarray:
    return averager.probabilities(predictor, cells).reshape(-1, predictor.count)


def _answer(posterior: Posterior, keys: dict[str, Any], source: Source, notes: list[str]) -> Answer:
    model, shape = posterior.model, posterior.shape
    title = f"Probability of {model.subject}"
    return Answer("predictions", title, keys, source, shape, notes=notes, unit="probability", titles=model.titles)


def row_by_row(posterior: Posterior, copies: Sequence[Population]) -> Answer:
    categories, rows = posterior.model.categories, DistinctRows.of(posterior, copies)
    size, place = len(categories), rows.place[:, None]
    index = copies[0].table.index().to_flat_index()
    keys = {"row": index.repeat(size), "outcome": np.tile(np.array(categories, dtype=object), len(index))}
    answer = _answer(posterior, keys, rows, rows.notes())
    take = np.where(place < 0, -1, place * size + np.arange(size)).ravel()
    repeats = (
        None
        if index.is_unique
        else pd.Series(0, index).groupby(pd.factorize(index)[0]).cumcount().to_numpy().repeat(size)
    )
    return replace(answer, take=take, quick_means=rows.means, repeats=repeats)
