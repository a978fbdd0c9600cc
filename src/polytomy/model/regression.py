"""One node's regression, in the engine's terms."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from polytomy.data.table import Table
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.families.base import Likelihood, Shares
from polytomy.engine.matrices import linear_predictors
from polytomy.engine.parameters import Parameters
from polytomy.engine.stores import Store
from polytomy.model.tree import Fork


@dataclass(frozen=True)
class Regression:
    fork: Fork
    parameters: Parameters
    design_rows: Callable[[Table], DesignRows]

    def blocks(self, rows: DesignRows, counts: np.ndarray, dtype: type, xp: ModuleType = np) -> list[Any]:
        """`counts` is (branches, rows)."""
        return self.fork.family.blocks(rows, counts, self.parameters, dtype, xp)

    def likelihood(self, store: Store, dtype: type, xp: ModuleType = np) -> Likelihood:
        return self.fork.family.likelihood(store, self.parameters, dtype, xp)

    def probabilities(self, position: np.ndarray, rows: DesignRows) -> np.ndarray:
        """(branches, rows), at one position."""
        return np.array(self._shares(position, *rows.compact(np.float64)).branches)[:, 0]

    def score_totals(self, position: np.ndarray, rows: DesignRows, taken: np.ndarray, summing: Any) -> np.ndarray:
        """(totals, parameters): `summing @ scores`. `taken` is each row's branch, or -1 if it does not come here."""
        columns, matrix = rows.compact(np.float64, allow_sparse=False)
        scores = self._shares(position, columns, matrix).scores(np.maximum(taken, 0))[:, 0] * (taken >= 0)
        totals = np.zeros((summing.shape[0], self.parameters.size))
        for score, places in zip(scores, self.parameters.places[columns].T):
            totals[:, places] += summing @ (matrix * score).T
        return totals

    def _shares(self, position: np.ndarray, columns: Any, matrix: Any) -> Shares:
        coefficients = self.parameters.table(position)[columns]
        return self.fork.family.shares(linear_predictors(coefficients, matrix, self.parameters.logits))
