"""Leave-one-out predictions from one refit that left several observations out.

Those that bear most on each one are put back by importance weights. A weight is a probability, and so has no long tail.
"""

import numpy as np

from polytomy.checks.observations import Observations
from polytomy.parallel import spans

_MOST_RESTORED = 8  # for each observation
_RELATED = 0.2  # the correlation of two log likelihoods: several times its Monte Carlo error
_LEAST_EFFECTIVE = 0.08  # of the draws
_MOST_MISSING = 0.15  # as from one correlation of 0.4
_MOST_COMPARED = 2000  # observations, as the work grows with their square


def restored_means(observations: Observations) -> tuple[np.ndarray, np.ndarray]:
    """(observations, categories), from a posterior that saw none of them. Also whether each has its kin back."""
    means, are_whole = [], []
    for span in spans(len(observations), _MOST_COMPARED):
        weights, missing = _weights(observations.likelihoods(span).astype(float))
        are_whole.append(missing < _MOST_MISSING)
        for own in observations.spans(observations.categories, span):
            within = slice(own.start - span.start, own.stop - span.start)
            means.append(np.matvec(observations.predictor.by_row(own), weights[within]))
    return np.concatenate(means), np.concatenate(are_whole)


def _weights(likelihoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From and to (observations, draws). Also each one's summed squared correlations with kin still left out."""
    deviations = np.log(likelihoods)
    deviations -= deviations.mean(axis=1, keepdims=True)
    deviations /= np.maximum(np.linalg.norm(deviations, axis=1, keepdims=True), np.finfo(float).tiny)
    closeness = abs(deviations @ deviations.T)
    np.fill_diagonal(closeness, 0)
    closeness[closeness < _RELATED] = 0
    weights = np.full(likelihoods.shape, 1 / likelihoods.shape[1])
    for other in np.argsort(-closeness, axis=1)[:, :_MOST_RESTORED].T:
        trial = weights * likelihoods[other]
        trial /= trial.sum(axis=1, keepdims=True)
        is_related = closeness[np.arange(len(other)), other] > 0
        is_kept = is_related & (1 / np.vecdot(trial, trial) > _LEAST_EFFECTIVE * trial.shape[1])
        weights[is_kept] = trial[is_kept]
        closeness[is_kept, other[is_kept]] = 0
    return weights, np.vecdot(closeness, closeness)
