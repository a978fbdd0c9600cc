"""Out-of-sample predictive accuracy, and the comparison of fits by it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from polytomy.data.table import as_labels
from polytomy.engine import psis
from polytomy.engine.sandwich import ScoreCovariance
from polytomy.errors import PolytomyError, plural
from polytomy.model.sample import Sample
from polytomy.posterior.fitted import Fitted
from polytomy.posterior.inference import refit
from polytomy.posterior.observations import Observations

FOLDS = 10
_MOST_REFITS = 20
_CHEAP = 1e6  # refits * distinct observations * parameters
_REFIT_DRAWS = 4000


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
    observations = Observations.of(fitted, sample)
    if sample.clusters is None:
        inside, outside, shapes, notes = _importance(fitted, sample, observations)
        pointwise, pareto_k = outside[observations.cell], shapes[observations.cell]
    else:
        inside = np.log(observations.means()[np.arange(len(observations.table)), observations.outcomes])
        held_out, note = cross_validate(fitted, sample)
        pointwise = np.log(held_out[np.arange(len(held_out)), fitted.model.outcomes(sample)])
        pareto_k, notes = np.full(len(pointwise), np.nan), [note]
    elpd = float(pointwise @ sample.weights)
    p_loo = float(inside @ observations.weights) - elpd
    return Loo(elpd, _standard_error(pointwise, sample), p_loo, pareto_k, pointwise, [*notes, *fitted.warnings])


def _importance(
    fitted: Fitted, sample: Sample, observations: Observations
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    def block(span: slice) -> tuple[np.ndarray, ...]:
        likelihoods = observations.likelihoods(span)
        return np.log(likelihoods.mean(axis=1), dtype=float), *psis.leave_one_out(likelihoods)

    inside, outside, shapes = map(np.concatenate, zip(*observations.map(block)))
    limit = psis.reliable_k(fitted.draws.count)
    doubtful = np.flatnonzero(shapes > limit)
    if not len(doubtful):
        return inside, outside, shapes, []
    note = f"Pareto k is above {limit:.2f} for {plural(observations.weights[doubtful].sum(), 'observation')}"
    work = len(doubtful) * len(shapes) * fitted.draws.coefficients[0, 0].size
    if len(doubtful) > _MOST_REFITS or work > _CHEAP:
        advice = "too costly to refit, so elpd may be too high. A narrower prior makes single rows matter less."
        return inside, outside, shapes, [f"{note}, {advice}"]
    for cell in doubtful:
        row = observations.first[cell : cell + 1]
        weights = sample.weights - (np.arange(len(sample.weights)) == row)
        without = replace(fitted, draws=refit(fitted, weights, _REFIT_DRAWS))
        outside[cell] = np.log(Observations.of(without, sample.take(row)).likelihoods(slice(1)).mean())
    return inside, outside, shapes, [f"{note}, so the model was refitted without each."]


def cross_validate(fitted: Fitted, sample: Sample) -> tuple[np.ndarray, str]:
    """Held-out probabilities (rows, categories) from refits on folds of whole clusters, and a note that says so."""
    assert sample.clusters is not None
    held, cluster = np.unique(sample.clusters.of_row, return_inverse=True)
    # Dealt out stratum by stratum, and always alike, so that compared fits share their folds.
    order = np.lexsort([np.random.default_rng(0).random(len(held)), sample.clusters.stratum[held]])
    folds = min(FOLDS, len(held))
    fold = (np.argsort(order) % folds)[cluster]
    probabilities = np.empty((len(fold), len(fitted.model.categories)))
    for index in range(folds):
        without = replace(fitted, draws=refit(fitted, sample.weights * (fold != index), draws=1000))
        observations = Observations.of(without, sample.take(fold == index))
        probabilities[fold == index] = observations.means()[observations.cell]
    return (
        probabilities,
        f"A survey fit is refitted on {folds} folds of whole clusters, and scored with its weights.",
    )


def _standard_error(pointwise: np.ndarray, sample: Sample) -> float:
    deviations = pointwise - np.average(pointwise, weights=sample.weights)
    if sample.clusters is None:
        return float(np.sqrt(deviations**2 @ sample.weights))
    strata = sample.clusters.stratum
    covariance = ScoreCovariance(sample.clusters.sizes, 1)
    covariance.add(np.bincount(sample.clusters.of_row, deviations * sample.weights, len(strata))[:, None], strata)
    return float(np.sqrt(max(covariance.result()[0, 0], 0)))


def compare(fits: Mapping[str, Fitted]) -> pd.DataFrame:
    (first_name, first), *others = fits.items()
    sample = first.rows("compare()")
    for name, other in others:
        if reason := _difference(first, other):
            raise PolytomyError(
                f"{first_name!r} and {name!r} were not fitted to the same rows: {reason}. Drop the rows with a "
                "missing value in any model's columns first, and fit both to the result."
            )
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
    if len(one.table) != len(other.table):
        return f"they have {len(one.table):,} and {len(other.table):,} rows"
    if not one.table.index().equals(other.table.index()):
        return "the rows' index differs"
    mine, theirs = as_labels(one.table[first.model.outcome]), as_labels(other.table[second.model.outcome])
    if not np.array_equal(mine.codes, theirs.codes_in(mine.levels)):
        return "their outcomes differ"
    if not np.allclose(one.weights, other.weights):
        return "their counts or weights differ"
    designs = [vars(own.clusters).values() if own.clusters else [0, 0] for own in (one, other)]
    return None if all(map(np.array_equal, *designs)) else "their survey designs differ"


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
