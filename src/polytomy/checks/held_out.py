"""Each observation's probability under a posterior that did not see it. `loo` and `check` both score by this."""

import math
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from polytomy.checks.observations import LEAST_LIKELIHOOD, Observations
from polytomy.checks.restoring import restored_means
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
_FEW = 0.01  # of the observations: so many can be left out at once
# If no draw gives an observation under this share of its mean probability, its weights are even, whatever their k.
_EVEN, _SURELY_EVEN = 0.5, 0.7  # among all the draws, and among a few
# A row that raises its own log probability so much may rest on a tail that no draw reached, so its k must be lower.
_INFLUENTIAL, _FINITE_VARIANCE = 0.7, 0.5
_WORTH_SCREENING, _SCREENING_DRAWS = 1e8, 400  # probabilities
_LEAST_A_COPY = 20  # draws of a batch, as each imputed copy has a mean of its own


@dataclass(frozen=True)
class HeldOut:
    scores: np.ndarray  # each row's log probability of its own category
    guesses: np.ndarray  # the most likely category, if it was asked for
    pareto_k: np.ndarray
    fitted_score: float  # the sum of the scores, in sample
    notes: list[str]


class Scores(NamedTuple):
    """For each of some observations."""

    outside: np.ndarray  # log probabilities
    inside: np.ndarray
    guesses: np.ndarray
    pareto_k: np.ndarray
    evenness: np.ndarray  # the least of the draws' probabilities, over their mean


def held_out(fitted: Fitted, sample: Sample, guess: bool = False) -> HeldOut:
    """For some or all of the fitted rows. With guesses, rows whose weights are even may get no k."""
    observations, folds = Observations.of(fitted.posterior, sample), sample.design.folds()
    if folds is None:
        return _by_importance(fitted, sample, observations, guess)
    scores, guesses = np.empty(len(folds)), np.empty(len(folds), int)
    for fold in np.unique(folds):
        own = folds == fold
        scores[own], guesses[own], _ = _refitted(fitted, sample.weights * ~own, sample.take(own), restore=False)
    inside = np.log(observations.means()[np.arange(len(observations)), observations.outcomes])
    note = f"A survey fit is refitted on {folds.max() + 1} folds of whole clusters, and scored with its weights."
    return HeldOut(scores, guesses, np.full(len(scores), np.nan), float(inside @ observations.weights), [note])


def _refitted(
    fitted: Fitted, weights: np.ndarray, left_out: Sample, draws: int = _QUICK_DRAWS, restore: bool = True
) -> tuple[np.ndarray, ...]:
    """Scores and guesses for rows that the weights leave out. Also whether each is as if it alone were left out."""
    key = sha256(np.concatenate([weights, _row_keys(fitted, left_out), [draws]])).digest()
    if key not in fitted.remembered:
        observations = Observations.of(refit(fitted, weights, draws), left_out)
        if restore:
            means, are_alone = restored_means(observations)
        else:
            means, are_alone = observations.means(), np.zeros(len(observations), bool)
        scores = np.log(means[np.arange(len(means)), observations.outcomes])
        fitted.remembered[key] = tuple(own[observations.place] for own in (scores, means.argmax(axis=1), are_alone))
    return fitted.remembered[key]


def _row_keys(fitted: Fitted, sample: Sample) -> np.ndarray:
    """Rising numbers that name the rows. With cbind(), one row of the data is one for each of its categories."""
    codes = as_labels(sample.table[fitted.model.outcome]).codes
    return sample.table.rows * np.int64(limits.CATEGORIES) + codes * bool(fitted.model.formula.count_columns)


def _by_importance(fitted: Fitted, sample: Sample, observations: Observations, guess: bool) -> HeldOut:
    is_large = len(observations) * fitted.posterior.count * observations.categories > _WORTH_SCREENING
    scores = _screened(observations, guess) if is_large else _scores(observations, guess)
    limit = np.where(
        scores.inside - scores.outside > _INFLUENTIAL, _FINITE_VARIANCE, psis.reliable_k(fitted.posterior.count)
    )
    doubtful, notes = np.flatnonzero((scores.pareto_k > limit) & (scores.evenness < _EVEN)), []
    if len(doubtful):
        rows = sample.take(observations.first[doubtful])
        scores.outside[doubtful], scores.guesses[doubtful], folds = _by_refitting(fitted, rows, len(observations))
        count = observations.weights[doubtful].sum()
        how = "them" if folds == 1 < len(doubtful) else "each" if folds >= len(doubtful) else f"them, in {folds} folds"
        without = "it" if count == 1 else how
        notes.append(
            f"Pareto k is high for {plural(count, 'observation')}, so the model was refitted without {without}."
        )
    place, inside = observations.place, float(scores.inside @ observations.weights)
    return HeldOut(scores.outside[place], scores.guesses[place], scores.pareto_k[place], inside, notes)


def _scores(observations: Observations, guess: bool, is_batch: bool = False) -> Scores:
    def score(span: slice) -> Scores:
        if guess:
            draws = observations.predictor.by_row(span)
            likelihoods = np.maximum(draws[np.arange(len(draws)), observations.outcomes[span]], LEAST_LIKELIHOOD)
            guesses = np.matvec(draws, 1 / likelihoods).argmax(axis=1)
        else:
            likelihoods = observations.likelihoods(span)
            guesses = np.zeros(len(likelihoods), int)
        mean = likelihoods.mean(axis=1).astype(float)
        if is_batch:  # so short a tail would be smoothed too heavy, which adds up over the rows
            outside = -np.log((1 / likelihoods).mean(axis=1), dtype=float)
            shapes = np.full(len(mean), np.nan) if guess else psis.leave_one_out(likelihoods)[1]
        else:
            outside, shapes = psis.leave_one_out(likelihoods)
        return Scores(outside, np.log(mean), guesses, shapes, likelihoods.min(axis=1) / mean)

    return Scores(*map(np.concatenate, zip(*observations.map(score, observations.categories if guess else 1))))


def _screened(observations: Observations, guess: bool) -> Scores:
    """A row with even weights needs only a batch of the draws. The batches take turns, so their errors cancel."""
    size = max(_SCREENING_DRAWS, _LEAST_A_COPY * len(observations.predictor.tables))
    batches = int(np.clip(observations.predictor.count // size, 1, len(observations)))
    parts = [_scores(observations.batch(first, batches), guess, is_batch=True) for first in range(batches)]
    order = np.argsort(np.argsort(np.arange(len(observations)) % batches, kind="stable"))
    scores = Scores(*(np.concatenate(own)[order] for own in zip(*parts)))
    is_even = scores.evenness > _SURELY_EVEN
    if len(again := np.flatnonzero(~is_even | (scores.pareto_k > _FINITE_VARIANCE))):
        for whole, part in zip(scores, _scores(observations.take(again), guess)):
            whole[again] = part
    scores.evenness[is_even] = 1  # for check and loo alike, so that they share their refits
    return scores


def _by_refitting(fitted: Fitted, doubtful: Sample, distinct: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Scores and guesses for these rows, and how many refits it took."""
    everyone, count = fitted.rows("Refitting"), len(doubtful.table)
    places = np.searchsorted(_row_keys(fitted, everyone), _row_keys(fitted, doubtful))
    scores, guesses = np.empty(count), np.empty(count, int)

    def leave_out(own: np.ndarray, draws: int) -> np.ndarray:
        weights = everyone.weights - np.bincount(places[own], minlength=len(everyone.weights))
        scores[own], guesses[own], are_alone = _refitted(fitted, weights, doubtful.take(own), draws)
        return are_alone

    # One refit for each while that is cheap. Otherwise several are left out together, but no more than a tenth.
    work, share, waiting = distinct * fitted.model.size, count / everyone.weights.sum(), np.arange(count)
    affordable = int(_CHEAP / work) if count <= _MOST_REFITS else 0
    if is_tried_at_once := share < _FEW and affordable < _FEWEST_FOLDS and count > 1:
        waiting = waiting[~leave_out(waiting, _QUICK_DRAWS)]
    folds = min(max(_FEWEST_FOLDS, math.ceil(FOLDS * share), affordable), len(waiting))
    is_small = folds * max(4 * work, fitted.model.size**2) <= _CHEAP  # the longer runs, and their whitening
    for fold in range(folds):
        leave_out(waiting[fold::folds], _CAREFUL_DRAWS if is_small else _QUICK_DRAWS)
    return scores, guesses, folds + int(is_tried_at_once)
