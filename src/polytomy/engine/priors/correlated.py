"""Coefficients whose whole covariance is learned, under the prior of Huang and Wand (2013).

Each sd is half-t and each correlation uniform, whatever the order of the columns. The block's scales are the lower
triangle of the covariance's Cholesky factor. Its free coordinates are the log sds, and then for each entry below the
diagonal the inverse sinh of its ratio to the diagonal's.
"""

import numpy as np

from polytomy.engine.priors.base import PriorBlock, UnitNormal

_FREEDOM = 2  # of the half-t; it alone makes the correlations uniform


class Correlated(PriorBlock):
    description = "Normal(0, covariance)"

    def __init__(self, sets: int, unit: UnitNormal, columns: int, spread: float) -> None:
        self.sets, self._unit, self.columns, self._spread = sets, unit, columns, spread
        self._lower, self._below = np.tril_indices(columns), np.tril_indices(columns, -1)
        self.mean, self.unit_precision = np.zeros(columns * unit.logits), np.kron(np.eye(columns), unit.precision)
        entries = self.factors(np.eye(len(self._lower[0])))
        self.pieces = np.kron(np.maximum(entries, entries.mT), unit.precision)
        self.typical_scales = 0.5 * spread * np.eye(columns)[self._lower]
        self.scale_description = f"HalfStudentT({_FREEDOM}, {spread:g})"

    def factors(self, scales: np.ndarray) -> np.ndarray:
        """(chains, columns, columns)."""
        factors = np.zeros((len(scales), self.columns, self.columns))
        factors[:, *self._lower] = scales
        return factors

    def scales_of(self, covariances: np.ndarray) -> np.ndarray:
        return np.linalg.cholesky(covariances)[:, *self._lower]

    def weights(self, scales: np.ndarray) -> np.ndarray:
        return self._precisions(scales)[:, *self._lower]

    def roots(self, scales: np.ndarray) -> np.ndarray:
        return np.kron(self.factors(scales), np.eye(self._unit.logits))

    def draw(self, rng: np.random.Generator, scales: np.ndarray) -> np.ndarray:
        unit = self._unit.draw(rng, self.columns, len(scales))
        return np.einsum("cij,jlc->ilc", self.factors(scales), unit).reshape(-1, len(scales))

    def draw_scales(self, rng: np.random.Generator, count: int) -> np.ndarray:
        rates = rng.gamma(0.5, self._spread**2, (count, self.columns))
        return self._inverse_wishart(
            rng, _FREEDOM + self.columns - 1, 2 * _FREEDOM * rates[..., None] * np.eye(self.columns)
        )

    def update(self, deviations: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The prior is a mixture of inverse Wisharts, so draw which one, and then from its conjugate posterior."""
        rates = rng.gamma((_FREEDOM + self.columns) / 2, 1 / self._tails(self._precisions(scales)))
        weighted = (deviations.mT @ (deviations @ self.unit_precision)).reshape(
            len(scales), self.columns, -1, self.columns, self._unit.logits
        )
        squares = weighted.trace(axis1=2, axis2=4) + 2 * _FREEDOM * rates[..., None] * np.eye(self.columns)
        return self._inverse_wishart(rng, _FREEDOM + self.columns - 1 + self.sets * self._unit.logits, squares)

    def stated_density(self, deviations: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Of the sds alone, as a flat prior on each correlation has no pull to test."""
        variances = (self.factors(scales) ** 2).sum(axis=2)
        return -(_FREEDOM + 1) / 2 * np.log1p(variances / (_FREEDOM * self._spread**2)).sum(axis=1)

    @property
    def sds(self) -> int:
        return self.columns

    def free(self, scales: np.ndarray) -> np.ndarray:
        factors = self.factors(scales)
        ratios = factors / factors.diagonal(axis1=1, axis2=2)[..., None]
        return np.hstack([np.log(np.linalg.norm(factors, axis=2)), np.arcsinh(ratios[:, *self._below])])

    def from_free(self, free: np.ndarray) -> np.ndarray:
        ratios = np.tile(np.eye(self.columns), (len(free), 1, 1))
        ratios[:, *self._below] = np.sinh(free[:, self.columns :])
        diagonal = np.exp(free[:, : self.columns]) / np.linalg.norm(ratios, axis=2)
        return (ratios * diagonal[..., None])[:, *self._lower]

    def free_density(self, scales: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors, logits, power = self.factors(scales), self._unit.logits, 1 - _FREEDOM - self.columns
        inverses, diagonal = np.linalg.inv(factors), factors.diagonal(axis1=1, axis2=2)
        precisions = inverses.mT @ inverses
        tails, ratios = self._tails(precisions), (factors / diagonal[..., None])[:, *self._below]
        density = (power * np.log(diagonal) - (_FREEDOM + self.columns) / 2 * np.log(tails)).sum(axis=1)
        density += 0.5 * np.log1p(ratios**2).sum(axis=1)

        gradient = slope.reshape(len(scales), self.columns, logits, self.columns, logits).trace(axis1=2, axis2=4)
        gradient += (precisions * (_FREEDOM * (_FREEDOM + self.columns) / tails)[:, None]) @ inverses.mT
        gradient += np.eye(self.columns) * (power / diagonal)[..., None]
        along = np.vecdot(gradient, factors)  # in the log sds
        across = (gradient - factors * (along / np.vecdot(factors, factors))[..., None]) * diagonal[..., None]
        secants = np.sqrt(1 + ratios**2)
        return density, np.hstack([along, across[:, *self._below] * secants + ratios / secants])

    def _precisions(self, scales: np.ndarray) -> np.ndarray:
        inverses = np.linalg.inv(self.factors(scales))
        return inverses.mT @ inverses

    def _tails(self, precisions: np.ndarray) -> np.ndarray:
        return _FREEDOM * precisions.diagonal(axis1=1, axis2=2) + self._spread**-2

    def _inverse_wishart(self, rng: np.random.Generator, freedom: int, squares: np.ndarray) -> np.ndarray:
        """Bartlett's decomposition with its columns reversed, which gives the Cholesky factor itself."""
        noise = np.tril(rng.standard_normal(squares.shape), -1)
        diagonal = np.sqrt(rng.chisquare(freedom - np.arange(self.columns)[::-1], squares.shape[:2]))
        noise += diagonal[..., None] * np.eye(self.columns)
        return (np.linalg.cholesky(squares) @ np.linalg.inv(noise))[:, *self._lower]
