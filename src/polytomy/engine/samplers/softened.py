"""Coordinates for sds that may be near zero.

On the log scale such an sd has a long flat tail below and a cliff above, where chains stick. These coordinates are
logarithmic near zero and linear from about half a posterior sd upwards.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

_LOWEST = -40  # the density is nothing there


@dataclass(frozen=True)
class Softened:
    """An sd is `bend * softplus(rate * coordinate)`. At its median, the coordinate moves about as its log does."""

    bends: np.ndarray
    rates: np.ndarray

    @classmethod
    def of(cls, log_sds: np.ndarray) -> Softened:
        """From draws (count, sds)."""
        low, median, high = np.exp(np.quantile(log_sds, [0.25, 0.5, 0.75], axis=0))
        bends = np.maximum((high - low) / 3, median / 20)
        return cls(bends, np.maximum(median / bends, 1))

    def coordinates(self, log_sds: np.ndarray) -> np.ndarray:
        sizes = np.exp(log_sds) / self.bends
        return (sizes + np.log(-np.expm1(-sizes))) / self.rates

    def log_sds(self, coordinates: np.ndarray) -> np.ndarray:
        return np.log(self.bends * np.logaddexp(0, np.maximum(self.rates * coordinates, _LOWEST)))

    def pull_back(self, coordinates: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log Jacobian (chains,), and from a gradient in the log sds, that of both."""
        stretched = np.maximum(self.rates * coordinates, _LOWEST)
        share, sizes = expit(stretched), np.logaddexp(0, stretched)
        return np.log(share / sizes).sum(axis=1), self.rates * ((gradient - 1) * share / sizes + 1 - share)
