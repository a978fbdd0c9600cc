"""Out-of-sample predictive accuracy, and the comparison of fits by it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from polytomy.checks.held_out import held_out
from polytomy.data.table import as_labels
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted
from polytomy.rows.sample import Sample


@dataclass(frozen=True)
class Loo:
    """Expected log predictive density, summed over observations. Higher is better."""

    elpd: float
    se: float
    p_loo: float  # the effective number of parameters
    pareto_k: np.ndarray = field(repr=False)  # for each fitted row; NaN for a survey fit
    pointwise: np.ndarray = field(repr=False)  # for each fitted row, of a single observation
    notes: list[str]

    def __repr__(self) -> str:
        head = f"elpd {self.elpd:,.1f} (se {self.se:,.1f}), p_loo {self.p_loo:,.1f}"
        return "\n".join([head, *(f"Note: {note}" for note in self.notes)])


def loo(fitted: Fitted) -> Loo:
    sample = fitted.rows("Leave-one-out")
    found = held_out(fitted, sample)
    elpd, notes = float(found.scores @ sample.weights), [*found.notes, *fitted.warnings]
    return Loo(
        elpd, _standard_error(found.scores, sample), found.fitted_score - elpd, found.pareto_k, found.scores, notes
    )


def _standard_error(pointwise: np.ndarray, sample: Sample) -> float:
    deviations = pointwise - np.average(pointwise, weights=sample.weights)
    return float(np.sqrt(sample.design.variances(deviations, sample.weights, np.zeros(len(pointwise), int))[0]))


def compare(fits: Mapping[str, Fitted]) -> pd.DataFrame:
    (first_name, first), *others = fits.items()
    sample = first.rows("compare()")
    for name, other in others:
        if reason := _difference(first, other):
            raise PolytomyError(f"{first_name!r} and {name!r} were not fitted to the same rows: {reason}.")
    found = {name: loo(fitted) for name, fitted in fits.items()}
    names = sorted(found, key=lambda name: -found[name].elpd)
    pointwise = np.array([found[name].pointwise for name in names])
    table = pd.DataFrame(
        {
            "model": names,
            "elpd": [found[name].elpd for name in names],
            "difference": [found[name].elpd - found[names[0]].elpd for name in names],
            "se": [_standard_error(own - pointwise[0], sample) for own in pointwise],
            "weight": _stacking(np.exp(pointwise - pointwise.max(axis=0)), sample.weights / sample.weights.sum()),
        }
    )
    table.attrs["notes"] = [f"{name}: {note}" for name in names for note in found[name].notes]
    return table


def _difference(first: Fitted, second: Fitted) -> str | None:
    one, other = first.rows("compare()"), second.rows("compare()")
    if len(one.table) != len(other.table) and first.record.nobs == second.record.nobs:
        return "they count the same number of observations in different rows. Fit both to one table"
    if len(one.table) != len(other.table):
        return (
            f"they have {len(one.table):,} and {len(other.table):,} rows. Drop the rows with a missing value in "
            "any model's columns first, and fit both to the result"
        )
    if not one.table.index().equals(other.table.index()):
        return "the rows' index differs"
    mine, theirs = as_labels(one.table[first.model.outcome]), as_labels(other.table[second.model.outcome])
    if not np.array_equal(mine.codes, theirs.codes_in(mine.levels)):
        return "their outcomes differ"
    if not np.allclose(one.weights, other.weights):
        return "their counts or weights differ"
    return None if one.design.same_as(other.design) else "their survey designs differ"


def _stacking(densities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The mixture of the models that predicts best (Yao, Vehtari, Simpson and Gelman, 2018)."""
    from scipy.optimize import minimize

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixture = np.maximum(weights @ densities, 1e-300)
        return -np.log(mixture) @ shares, -densities @ (shares / mixture)

    count = len(densities)
    found = minimize(
        loss,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-14,
    ).x.clip(0)
    return found / found.sum()
