"""Probabilities row by row, where each imputed copy of a row meets that copy's own draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polytomy.data.table import Table
from polytomy.engine.design_rows import DesignRows
from polytomy.posterior.choice_predictor import predictor_for
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.predictor import Predictor


@dataclass(frozen=True)
class RowPredictor:
    predictors: Sequence[Predictor]
    tables: Sequence[Table]  # one for each

    @classmethod
    def of(cls, posterior: Posterior, copies: Sequence[Table]) -> RowPredictor:
        """A single table meets all the draws."""
        pairs = zip(posterior.by_copy() if copies[1:] else [posterior], copies, strict=True)
        new_levels, work = posterior.model.design.new_levels, len(copies) * len(copies[0])
        return cls([predictor_for(own, work, new_levels(table)) for own, table in pairs], copies)

    def __len__(self) -> int:
        return len(self.tables[0])

    @property
    def count(self) -> int:
        """Of the draws."""
        return sum(own.count for own in self.predictors)

    def thinned(self, draws: int) -> RowPredictor:
        each = -(-draws // len(self.predictors))
        return self._with_fewer([own.posterior.thinned(each) for own in self.predictors])

    def batch(self, first: int, batches: int) -> RowPredictor:
        return self._with_fewer([own.posterior.batch(first, batches) for own in self.predictors])

    def _with_fewer(self, posteriors: list[Posterior]) -> RowPredictor:
        """In the same precision."""
        pairs = zip(self.predictors, posteriors)
        fewer = [replace(own, posterior=few, work=own.work * own.count / few.count) for own, few in pairs]
        return replace(self, predictors=fewer)

    def by_row(self, span: slice | np.ndarray) -> np.ndarray:
        """(rows, categories, draws)."""
        return _joined(self._each(lambda predictor, rows: predictor.by_row(rows), span))

    def of_outcomes(self, span: slice, outcomes: np.ndarray) -> np.ndarray:
        """(rows, draws): the probability of one category for each row."""
        return _joined(self._each(lambda predictor, rows: predictor.of_outcomes(rows, outcomes), span))

    def means(self, span: slice) -> np.ndarray:
        """(rows, categories)."""
        return np.mean(self._each(lambda predictor, rows: predictor.means(rows), span), axis=0)

    def _each(
        self, function: Callable[[Predictor, DesignRows], np.ndarray], span: slice | np.ndarray
    ) -> list[np.ndarray]:
        return [function(own, own.design(table.take(span))) for own, table in zip(self.predictors, self.tables)]


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts, axis=-1) if parts[1:] else parts[0]
