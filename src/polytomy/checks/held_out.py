"""Each observation's probability under a posterior that did not see it. `loo` and `check` both score by this."""

import math
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from polytomy.checks.observations import LEAST_LIKELIHOOD, Observations
from polytomy.data.table import as_labels
from polytomy.engine import psis
from polytomy.errors import plural
from polytomy.fitting.result import Fitted
from polytomy.fitting.run import refit
from polytomy.model import limits
from polytomy.rows.sample import Sample
from polytomy.survey.base import FOLDS

_MOST_REFITS, _FEWEST_FOLDS = 20, 3
_CHEAP = 5e5  # refits * distinct observations * parameters
_CAREFUL_DRAWS, _QUICK_DRAWS = 4000, 1000
_SURE = 0.9  # if every draw gives an observation this probability, its weights are even, whatever their tail's shape


@dataclass(frozen=True)
class HeldOut:
    scores: np.ndarray  # each row's log probability of its own category
    guesses: np.ndarray  # the most likely category, if it was asked for
    pareto_k: np.ndarray
    fitted_score: float  # the sum of the scores, in sample
    notes: list[str]


def held_out(fitted: Fitted, sample: Sample, guess: bool = False) -> HeldOut:
    """For some or all of the fitted rows."""
    observations, folds = Observations.of(fitted.posterior, sample), sample.design.folds()
    if folds is None:
        return _by_importance(fitted, sample, observations, guess)
    scores, guesses = np.empty(len(folds)), np.empty(len(folds), int)
    for fold in np.unique(folds):
        own = folds == fold
        scores[own], guesses[own] = _refitted(fitted, sample.weights * ~own, sample.take(own), _QUICK_DRAWS)
    inside = np.log(observations.means()[np.arange(len(observations)), observations.outcomes])
    note = f"A survey fit is refitted on {folds.max() + 1} folds of whole clusters, and scored with its weights."
    return HeldOut(scores, guesses, np.full(len(scores), np.nan), float(inside @ observations.weights), [note])


def _refitted(fitted: Fitted, weights: np.ndarray, left_out: Sample, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores and guesses for some rows, from a refit under weights that leave them out."""
    key = sha256(np.concatenate([weights, _row_keys(fitted, left_out), [draws]])).digest()
    if key not in fitted.refitted:
        observations = Observations.of(refit(fitted, weights, draws), left_out)
        means = observations.means()
        scores = np.log(means[np.arange(len(means)), observations.outcomes])
        fitted.refitted[key] = scores[observations.place], means.argmax(axis=1)[observations.place]
    return fitted.refitted[key]


def _row_keys(fitted: Fitted, sample: Sample) -> np.ndarray:
    """Rising numbers that name the rows. With cbind(), one row of the data is one for each of its categories."""
    codes = as_labels(sample.table[fitted.model.outcome]).codes
    return sample.table.rows * np.int64(limits.CATEGORIES) + codes * bool(fitted.model.formula.count_columns)


def _by_importance(fitted: Fitted, sample: Sample, observations: Observations, guess: bool) -> HeldOut:
    def score(span: slice) -> tuple[np.ndarray, ...]:
        if guess:
            draws = observations.predictor.by_row(span)
            likelihoods = np.maximum(draws[np.arange(len(draws)), observations.outcomes[span]], LEAST_LIKELIHOOD)
            guesses = (draws @ (1 / likelihoods)[..., None])[..., 0].argmax(axis=1)
        else:
            likelihoods = observations.likelihoods(span)
            guesses = np.zeros(len(likelihoods), int)
        inside = np.log(likelihoods.mean(axis=1), dtype=float)
        return guesses, likelihoods.min(axis=1), inside, *psis.leave_one_out(likelihoods)

    parts = observations.map(score, len(fitted.model.categories) if guess else 1)
    guesses, least, inside, outside, shapes = map(np.concatenate, zip(*parts))
    limit, notes = psis.reliable_k(fitted.posterior.count), []
    if len(doubtful := np.flatnonzero((shapes > limit) & (least < _SURE))):
        everyone, rows = fitted.rows("Refitting"), observations.first[doubtful]
        places = np.searchsorted(_row_keys(fitted, everyone), _row_keys(fitted, sample)[rows])
        # One refit for each while that is cheap. Otherwise several are left out together, but no more than a tenth.
        work = len(shapes) * fitted.model.size
        affordable = int(_CHEAP / work) if len(doubtful) <= _MOST_REFITS else 0
        folds = max(_FEWEST_FOLDS, math.ceil(FOLDS * len(doubtful) / everyone.weights.sum()), affordable)
        folds = min(folds, len(doubtful))
        is_small = folds * max(4 * work, fitted.model.size**2) <= _CHEAP  # the longer runs, and their whitening
        for fold in range(folds):
            own = np.arange(fold, len(doubtful), folds)
            weights = everyone.weights - np.bincount(places[own], minlength=len(everyone.weights))
            found = _refitted(fitted, weights, sample.take(rows[own]), _CAREFUL_DRAWS if is_small else _QUICK_DRAWS)
            outside[doubtful[own]], guesses[doubtful[own]] = found
        count = plural(observations.weights[doubtful].sum(), "observation")
        how = "each" if folds == len(doubtful) else f"them, in {folds} folds"
        notes.append(f"Pareto k is above {limit:.2f} for {count}, so the model was refitted without {how}.")
    place = observations.place
    return HeldOut(outside[place], guesses[place], shapes[place], float(inside @ observations.weights), notes)
