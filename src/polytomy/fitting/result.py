"""A posterior, with the record of its run and the rows that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.data.frames import is_dask
from polytomy.data.table import Table
from polytomy.errors import PolytomyError
from polytomy.model.model import Model
from polytomy.posterior.posterior import Posterior
from polytomy.rows.given import Given
from polytomy.rows.patterns import Patterns
from polytomy.rows.sample import Sample


@dataclass(frozen=True)
class Adjustment:
    """What a survey's design did to the draws."""

    degrees_of_freedom: int
    design_effects: list[float]  # of the fixed coefficients and the cuts, in the table's order
    tempering: float  # what the weights were divided by
    stretches: np.ndarray | None  # (draws,): what gave each its Student tail. Files in format 1 have none


@dataclass(frozen=True)
class Record:
    nobs: int
    draws: int  # as requested
    converged: bool
    least_ess: float
    largest_rhat: float
    divergences: int
    methods: list[str]  # for each node
    notes: list[str]
    adjustment: Adjustment | None = None
    fingerprint: str | None = None  # of all the inputs, when the fit is cached

    @property
    def design_effect(self) -> float:
        """A typical one, and no less than one."""
        effects = self.adjustment.design_effects if self.adjustment else []
        return max(float(np.mean(effects)), 1.0) if effects else 1.0

    @property
    def warnings(self) -> list[str]:
        """What every printed result must say."""
        if self.converged:
            return []
        return [
            f"The sampler did not converge (least ESS {self.least_ess:,.0f}, largest R-hat {self.largest_rhat:.3f}), "
            "so these results are not reliable. A narrower prior or a simpler formula usually helps."
        ]


@dataclass(frozen=True)
class Fitted:
    posterior: Posterior
    record: Record
    sample: Sample | None  # absent after save(data=False) and for a Dask frame
    kept_patterns: Patterns | None = None  # for a fit that holds no rows
    given: Given | None = None  # for columns that the model does not use; never saved

    @property
    def model(self) -> Model:
        return self.posterior.model

    @cached_property
    def patterns(self) -> Patterns:
        """Found when a question first needs them, so that fitting does not wait."""
        if self.kept_patterns:
            return self.kept_patterns
        sample = self.rows("This")
        return self.patterns_in(sample.predictors, sample.weights)

    def patterns_in(self, table: Table, weights: np.ndarray) -> Patterns:
        """The options are left out, as no question can change them."""
        changeable = table.select(name for name in table.columns if name not in self.model.specification.option_columns)
        return Patterns.find(changeable, weights, self.model.marginal(table, weights))

    @cached_property
    def remembered(self) -> dict[bytes | str, Any]:
        """What the checks and their refits found, as loo, check and the report need much the same."""
        return {}

    @property
    def warnings(self) -> list[str]:
        return self.record.warnings

    def by_copy(self) -> list[Fitted]:
        """Each imputed copy's rows, with its own draws."""
        posteriors = self.posterior.by_copy()
        samples: Sequence[Sample | None] = self.sample.by_copy() if self.sample else [None] * len(posteriors)
        return [replace(self, posterior=own, sample=rows, given=None) for own, rows in zip(posteriors, samples)]

    @property
    def is_resampled(self) -> bool:
        """Whether averages over the fitted rows allow for the sampling of those rows."""
        return self.posterior.multipliers is not None

    @property
    def is_distributed(self) -> bool:
        return self.given is not None and is_dask(self.given.data)

    def rows(self, purpose: str) -> Sample:
        if self.sample is None:
            raise PolytomyError(
                f"{purpose} needs the fitted rows, which this fit does not hold: it was saved with data=False or "
                "fitted on a Dask DataFrame."
            )
        return self.sample
