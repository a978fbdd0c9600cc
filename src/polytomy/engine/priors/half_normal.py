"""Coefficients whose sds are learned, each under a half-normal prior."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag

from polytomy.engine.priors.base import PriorBlock, UnitNormal


class HalfNormalScales(PriorBlock):
    description = "Normal(0, sd)"

    def __init__(self, sets: int, units: Sequence[UnitNormal], scale_of: np.ndarray, spread: float) -> None:
        """`units` has one for each of a set's columns, and `scale_of` says which scale is each one's sd."""
        self.sets, self._units, self._spread = sets, units, spread
        self._scale_of = np.repeat(scale_of, [unit.logits for unit in units])  # for each parameter
        self._members = members = self._scale_of == np.arange(scale_of.max() + 1)[:, None]
        self.mean, self.unit_precision = np.zeros(members.shape[1]), block_diag(*(unit.precision for unit in units))
        self.pieces = members[..., None] * self.unit_precision
        self._sizes = sets * members.sum(axis=1)  # coefficients under each scale
        self._powers = 1.0 - self._sizes  # of each scale in the density of its log
        self.typical_scales = np.full(len(members), 0.5 * spread)
        self.scale_description = f"HalfNormal({spread:g})"

    def weights(self, scales: np.ndarray) -> np.ndarray:
        return scales**-2.0

    def draw(self, rng: np.random.Generator, scales: np.ndarray) -> np.ndarray:
        unit = [
            own.draw(rng, len(list(run)), len(scales)).reshape(-1, len(scales)) for own, run in groupby(self._units)
        ]
        return np.vstack(unit) * scales.T[self._scale_of]

    def draw_scales(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return abs(rng.normal(0, self._spread, (count, len(self.pieces))))

    def scale_density(self, scales: np.ndarray) -> np.ndarray:
        return np.log(scales) @ self._powers + self._hyperprior(scales)

    def update(self, deviations: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Propose from the conditional under a flat prior on the log, and correct for the half-normal."""
        squares = np.tensordot(deviations.transpose(0, 2, 1) @ deviations, self.pieces, ((1, 2), (1, 2)))
        proposed = np.sqrt(squares / rng.chisquare(self._sizes, scales.shape))
        ratio = np.log(proposed / scales) - 0.5 * (proposed**2 - scales**2) / self._spread**2
        return np.where(ratio > -rng.standard_exponential(scales.shape), proposed, scales)

    def roots(self, scales: np.ndarray) -> np.ndarray:
        return scales[:, self._scale_of, None] * np.eye(len(self.mean))

    def free_density(self, scales: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pull = slope.diagonal(axis1=1, axis2=2) @ self._members.T
        return np.log(scales).sum(axis=1) + self._hyperprior(scales), 1 + scales * (pull - scales / self._spread**2)

    def stated_density(self, deviations: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return self._hyperprior(scales)

    def _hyperprior(self, scales: np.ndarray) -> np.ndarray:
        return np.vecdot(scales, scales) * (-0.5 / self._spread**2)
