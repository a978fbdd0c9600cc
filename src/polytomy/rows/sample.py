"""The rows that a model is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from polytomy.data.table import Column, Table, concatenate
from polytomy.model.model import Model
from polytomy.model.regression import Regression
from polytomy.survey.base import SampleDesign, ScoreTotals


def stack(copies: Sequence[Table], weights: np.ndarray) -> tuple[Table, np.ndarray]:
    if len(copies) == 1:
        return copies[0], weights
    whole = replace(copies[0], columns=concatenate(copies).columns, rows=np.tile(copies[0].rows, len(copies)))
    return whole, np.tile(weights / len(copies), len(copies))


@dataclass(frozen=True)
class Sample:
    table: Table  # the outcome and then the predictors, on complete rows with positive weight
    weights: np.ndarray  # counts, or survey weights that average one
    design: SampleDesign = field(default_factory=SampleDesign)
    imputed: Sequence[dict[str, Column]] = ()  # for each copy after the first, the columns that were imputed

    def by_copy(self) -> list[Sample]:
        if not self.imputed:
            return [self]
        return [Sample(self.table.assign(own), self.weights, self.design) for own in ({}, *self.imputed)]

    def stacked(self) -> tuple[Table, np.ndarray]:
        """The rows of every copy, with weights that share each observation among them."""
        return stack([own.table for own in self.by_copy()], self.weights)

    @property
    def predictors(self) -> Table:
        return self.table.select(list(self.table.columns)[1:])

    def reweighted(self, weights: np.ndarray) -> Sample:
        return replace(self, weights=weights)

    def take(self, rows: np.ndarray) -> Sample:
        imputed = [{name: column[rows] for name, column in own.items()} for own in self.imputed]
        return Sample(self.table.take(rows), self.weights[rows], self.design.take(rows), imputed)

    def score_totals(
        self, model: Model, regressions: Sequence[Regression], positions: Sequence[np.ndarray]
    ) -> ScoreTotals:
        """Over these regressions' parameters end to end: the same clusters tie them together."""
        outcomes, size = model.outcomes(self.table), len(model.categories)

        def totals(members: np.ndarray, summing: Any) -> np.ndarray:
            table, parts = self.table.take(members), []
            rows = cache(lambda design_rows: design_rows(table))
            for regression, position in zip(regressions, positions):
                taken = regression.fork.branch_of(size)[outcomes[members]]
                parts.append(regression.score_totals(position, rows(regression.design_rows), taken, summing))
            return np.hstack(parts)

        return totals

    def score_covariance(
        self, model: Model, regressions: Sequence[Regression], positions: Sequence[np.ndarray]
    ) -> np.ndarray | None:
        """By the design."""
        totals = self.score_totals(model, regressions, positions)
        return self.design.score_covariance(totals, self.weights, sum(map(len, positions)))
