"""Independence Metropolis: the route for posteriors that are very nearly normal, as on tall data.

Proposals do not depend on the chains' states, so thousands are evaluated at once and without gradients. The
method sticks wherever the posterior is heavier than the proposal; it therefore watches its importance weights
and gives up when they are uneven.
"""

import math
from collections.abc import Callable

import numpy as np

_PILOT = 128
_MOST_SPREAD = 0.55  # sd of log weights: seven proposals in ten are still accepted
_MOST_WEIGHT = 12.0  # times the mean weight


def student_points(rng: np.random.Generator, count: int, size: int, freedom: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws (count, size) from a spherical Student t, and their log density."""
    constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom * math.pi)
    white = rng.standard_normal((count, size)) / np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
    return white, constant - 0.5 * (freedom + size) * np.log1p((white * white).sum(axis=1) / freedom)


class Independence:
    def __init__(self, density: Callable[[np.ndarray], np.ndarray], size: int, rng: np.random.Generator) -> None:
        self._density, self._rng = density, rng
        self.white, self._weights = self._weigh(_PILOT, size)
        self.spread = float(self._weights.std())
        self.works = self.spread < _MOST_SPREAD and _even(self._weights)

    def begin(self, chains: int) -> None:
        """Resampling the trial proposals by weight starts each chain in the posterior, so nothing needs discarding."""
        chosen = np.argsort(self._weights + self._rng.gumbel(size=_PILOT))[np.arange(-chains, 0) % _PILOT]
        self.white, self._weights = self.white[chosen], self._weights[chosen]

    def run(self, length: int) -> np.ndarray:
        """White draws (chains, length, size). They must be thrown away if `works` is false afterwards."""
        chains, size = self.white.shape
        white, weights = self._weigh(length * chains, size)
        self.works = _even(weights)
        white, weights = np.vstack([self.white, white]), np.concatenate([self._weights, weights])
        hurdles = (weights[chains:] + self._rng.standard_exponential(length * chains)).reshape(length, chains)
        offered = np.arange(chains, len(white)).reshape(length, chains)
        held, current = np.empty_like(offered), np.arange(chains)
        for index in range(length):
            held[index] = current = np.where(hurdles[index] > weights[current], offered[index], current)
        self.white, self._weights = white[current], weights[current]
        return white[held.T]

    def _weigh(self, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        # Tails as heavy as costs next to nothing in this many dimensions.
        white, proposal = student_points(self._rng, count, size, 6 * size + 30)
        return white, self._density(white) - proposal


def _even(log_weights: np.ndarray) -> bool:
    return bool(np.exp(log_weights - log_weights.max()).mean() * _MOST_WEIGHT > 1)
