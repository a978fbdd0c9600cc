"""Leave-one-out predictions from one refit that left several observations out.

Those that bear most on each one are put back by importance weights. A weight is a probability, and so has no long tail.
"""

import numpy as np

from polytomy.checks.observations import LEAST_LIKELIHOOD, Observations
from polytomy.parallel import spans

_MOST_RESTORED = 8  # for each observation
_RELATED = 0.2  # the correlation of two rows' log probabilities: several times its Monte Carlo error
_LEAST_EFFECTIVE = 0.08  # of the draws
_MOST_MISSING = 0.15  # as from one correlation of 0.4
_MOST_COMPARED, _MOST_ELEMENTS = 2000, 10_000_000  # observations, as the work grows with their square; probabilities


def restored_means(observations: Observations) -> tuple[np.ndarray, np.ndarray]:
    """(observations, categories), from a posterior that saw none of them. Also whether each has its kin back."""
    means, are_whole = [], []
    most = min(_MOST_COMPARED, _MOST_ELEMENTS // (observations.categories * observations.predictor.count))
    for span in spans(len(observations), most):
        draws = np.maximum(observations.predictor.by_row(span), LEAST_LIKELIHOOD, dtype=float)
        likelihoods = draws[np.arange(len(draws)), observations.outcomes[span]]
        # Two rows of one cell are kin even if they chose differently, which their own likelihoods need not show.
        weights, missing = _weights(likelihoods, np.maximum(_closeness(draws), _closeness(likelihoods[:, None])))
        means.append(np.matvec(draws, weights))
        are_whole.append(missing < _MOST_MISSING)
    return np.concatenate(means), np.concatenate(are_whole)


def _closeness(probabilities: np.ndarray) -> np.ndarray:
    """The correlations of the logs of (observations, categories, draws), pooled over the categories."""
    deviations = np.log(probabilities)
    deviations = (deviations - deviations.mean(axis=2, keepdims=True)).reshape(len(deviations), -1)
    deviations /= np.maximum(np.linalg.norm(deviations, axis=1, keepdims=True), np.finfo(float).tiny)
    closeness = abs(deviations @ deviations.T)
    np.fill_diagonal(closeness, 0)
    return closeness * (closeness > _RELATED)


def _weights(likelihoods: np.ndarray, closeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From and to (observations, draws). Also each one's summed squared closeness to kin still left out."""
    weights = np.full(likelihoods.shape, 1 / likelihoods.shape[1])
    for other in np.argsort(-closeness, axis=1)[:, :_MOST_RESTORED].T:
        trial = weights * likelihoods[other]
        trial /= trial.sum(axis=1, keepdims=True)
        is_related = closeness[np.arange(len(other)), other] > 0
        is_kept = is_related & (1 / np.vecdot(trial, trial) > _LEAST_EFFECTIVE * trial.shape[1])
        weights[is_kept] = trial[is_kept]
        closeness[is_kept, other[is_kept]] = 0
    return weights, np.vecdot(closeness, closeness)
