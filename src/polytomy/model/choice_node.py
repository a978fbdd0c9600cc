"""The one node of a choice model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from types import ModuleType
from typing import Any

import numpy as np

from polytomy.engine.choice_blocks import make_choice_blocks
from polytomy.engine.families.base import Likelihood
from polytomy.engine.families.choice import ChoiceLikelihood
from polytomy.engine.option_rows import OptionRows, sparse_matrix
from polytomy.engine.priors.base import PriorBlock, UnitNormal
from polytomy.engine.priors.half_normal import HalfNormalScales
from polytomy.engine.priors.normal import Normal
from polytomy.engine.stores import Store
from polytomy.model.design.matrix import Group
from polytomy.model.design.options import BY_TASK, EACH, INTERCEPT, SHARED, OptionColumns
from polytomy.model.node_model import NodeModel
from polytomy.model.prior import LEARNED_SLOPES_SCALE
from polytomy.model.regression import Regression


@dataclass(frozen=True)
class ChoiceRegression(Regression):
    """Its rows are `OptionRows`."""

    def blocks(self, rows: Any, counts: np.ndarray, dtype: type, xp: ModuleType = np) -> list[Any]:
        by_slot = counts[self._branches(rows), np.arange(len(rows))[:, None]] * rows.is_offered
        return make_choice_blocks(rows, by_slot, self.parameters, dtype)

    def likelihood(self, store: Store, dtype: type, xp: ModuleType = np) -> Likelihood:
        return ChoiceLikelihood(store, self.parameters, dtype)

    def probabilities(self, position: np.ndarray, rows: Any) -> np.ndarray:
        found = np.zeros((len(self.fork.branches), len(rows)))
        shares = rows.shares(sparse_matrix(rows.pairs, len(position)) @ position)[..., 0]
        np.add.at(found, (self._branches(rows), np.arange(len(rows))[:, None]), shares)
        return found

    def score_totals(self, position: np.ndarray, rows: Any, taken: np.ndarray, summing: Any) -> np.ndarray:
        from scipy import sparse

        matrix, slots = sparse_matrix(rows.pairs, len(position)), rows.options.shape[1]
        residuals = (self._branches(rows) == taken[:, None]) * rows.is_offered - rows.shares(matrix @ position)[..., 0]
        by_task = sparse.csr_array((residuals.ravel(), np.arange(residuals.size), slots * np.arange(len(rows) + 1)))
        totals = summing @ (by_task @ matrix)
        return totals if isinstance(totals, np.ndarray) else totals.toarray()

    def _branches(self, rows: OptionRows) -> np.ndarray:
        return self.fork.branch_of(len(self.fork.branches))[rows.options]


@dataclass(frozen=True)
class ChoiceNode(NodeModel):
    """It has one logit: the utility of an option."""

    @property
    def logits(self) -> int:
        return 1

    @property
    def fixed(self) -> OptionColumns:
        columns: Any = self.design.fixed
        return columns

    def shared(self, form: str) -> np.ndarray:
        return np.zeros(self.fixed.count, bool)

    @property
    def regression(self) -> Regression:
        return ChoiceRegression(self.fork, self.parameters, self.design.rows)

    @property
    def learns_slopes(self) -> bool:
        return self.stated.slopes == "learn" and bool(self._slope_units)

    @cached_property
    def fixed_priors(self) -> list[PriorBlock]:  # type: ignore[override]
        units, sd = self._slope_units, self.stated.slopes
        slopes: list[PriorBlock] = []
        if self.learns_slopes:
            slopes.append(HalfNormalScales(1, units, np.zeros(len(units), int), LEARNED_SLOPES_SCALE))
        elif not isinstance(sd, str):
            slopes += [Normal(len(list(run)), unit, sd) for unit, run in groupby(units)]
        if INTERCEPT not in self.fixed.kind:
            return slopes
        return [*slopes, Normal(1, self._unit(INTERCEPT, self.stated.symmetric), self.stated.intercept)]

    @cached_property
    def slope_prior(self) -> PriorBlock | None:
        """The first of the slopes' blocks, which are all described alike."""
        return self.fixed_priors[0] if self._slope_units else None

    def group_units(self, group: Group) -> list[UnitNormal]:
        columns: Any = group.varying
        return [self._unit(kind, symmetric=True) for _, kind in columns.used]

    @property
    def _slope_units(self) -> list[UnitNormal]:
        return [self._unit(kind, self.stated.symmetric) for _, kind in self.fixed.used if kind != INTERCEPT]

    def _unit(self, kind: int | None, symmetric: bool) -> UnitNormal:
        size = len(self.fork.branches)
        if kind in (BY_TASK, INTERCEPT):
            return UnitNormal(size - 1, symmetric)
        return UnitNormal({SHARED: 1, EACH: size}[kind], symmetric=False)  # type: ignore[index]

    def _rotation(self) -> None:
        return None
