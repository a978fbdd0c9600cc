"""The density that Hamiltonian moves steer by, among a softmax's rivals, as a function of the white variables."""

from collections.abc import Callable

import numpy as np

from polytomy.engine.families.base import SAFE_LOG_ODDS
from polytomy.engine.pairs import beyond_own
from polytomy.engine.priors.joint import NormalPrior
from polytomy.engine.rivals import Rivals
from polytomy.engine.samplers.gaussian import Gaussian
from polytomy.engine.target import Target

Steering = Callable[[np.ndarray, bool], tuple[np.ndarray | None, np.ndarray]]  # (white, whether the density is wanted)


def steering(rivals: Rivals, prior: NormalPrior, gaussian: Gaussian) -> Steering:
    if rivals.is_small:
        return Folded(rivals, prior, gaussian)
    target = Target(rivals.pairs, prior.joint)

    def by_pairs(white: np.ndarray, value: bool) -> tuple[np.ndarray | None, np.ndarray]:
        density, gradient = target(gaussian.colour(white), prior, value)
        return density, gaussian.pull_back(gradient)

    return by_pairs


class Folded:
    """On a small problem the cost is NumPy's calls, so the whitening, the design and the prior become one matrix."""

    def __init__(self, rivals: Rivals, prior: NormalPrior, gaussian: Gaussian) -> None:
        dtype, centre = rivals.whole.dtype, gaussian.centre
        root = gaussian.root.colour(np.eye(len(centre)))
        self._totals, slopes, margins = _margins(rivals)
        self._shape = -1, *slopes.shape
        self._offsets = np.where(slopes.ravel(), centre @ margins, -np.inf).astype(dtype)
        self._linear = root @ (beyond_own(rivals.design, rivals.counts) + prior(centre[None])[1][0])
        self._margins = (root @ margins).astype(dtype)
        self._precision = root @ prior.leading_precision()[0] @ root.T

    def __call__(self, white: np.ndarray, value: bool) -> tuple[np.ndarray | None, np.ndarray]:
        odds = white.astype(self._margins.dtype) @ self._margins
        odds += self._offsets
        np.exp(odds.clip(-SAFE_LOG_ODDS, SAFE_LOG_ODDS, out=odds), out=odds)
        by_row = odds.reshape(self._shape)
        total = np.add.reduce(by_row, axis=1, initial=1)
        by_row *= (self._totals / total)[:, None]
        pull = self._linear - white @ self._precision
        density = np.vecdot(white, pull + self._linear) / 2 - np.log(total) @ self._totals if value else None
        return density, pull - odds @ self._margins.T


def _margins(rivals: Rivals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the rows with a rival: totals, slopes (rivals, rows), and the map (parameters, rivals * rows) to margins."""
    rows, branches = np.flatnonzero(rivals.slopes.any(axis=0)), len(rivals.slopes)
    slopes, counts = rivals.slopes[:, rows], rivals.counts[:, rows]
    others = np.argsort(slopes == 0, axis=0, kind="stable")[: np.count_nonzero(slopes, axis=0).max()]
    slopes, indicators = np.take_along_axis(slopes, others, axis=0), np.eye(branches, branches - 1)
    contrasts = slopes[..., None] * (indicators[others] - indicators[counts.argmax(axis=0)])
    margins = np.einsum("rc,orl->clor", rivals.design[rows].toarray(), contrasts)
    return counts.sum(axis=0).astype(rivals.whole.dtype), slopes, margins.reshape(-1, slopes.size)
