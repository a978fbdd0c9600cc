"""How a block's effects follow its scales: as they would if the data said equally much about every set.

Given the scales, a set is then normal, with a precision that is the data's plus the prior's. Its place in that
distribution is held. So effects that the data pins down stay where they are, and others stretch with their prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from polytomy.engine.priors.base import PriorBlock


@dataclass(frozen=True)
class Carriage:
    block: PriorBlock
    information: np.ndarray  # (width, width): the data's precision
    # In this order a triangular root lets no weakly known direction drag a better known one along.
    basis: np.ndarray  # (width, width): directions, from that of which the data says least
    pulls: np.ndarray  # (sets, width): each set's mean, times its precision
    shifts: np.ndarray  # (drivers, sets * width): how those change with some other coordinates

    @classmethod
    def of(
        cls, block: PriorBlock, scales: np.ndarray, curvatures: np.ndarray, means: np.ndarray, slopes: np.ndarray
    ) -> Carriage:
        """At one chain's scales, from each set's curvature, its mean, and that mean's slopes (drivers, sets, width)."""
        prior = _precisions(block, scales)[0][0]
        precision = np.linalg.inv(np.linalg.inv(curvatures + prior).mean(axis=0))
        sizes, basis = eigh(precision - prior, prior)
        inverse = np.linalg.inv(basis)
        shifts = (slopes @ precision).reshape(len(slopes), means.size)
        return cls(block, inverse.T * sizes.clip(0) @ inverse, basis, means @ precision, shifts)

    def at(self, scales: np.ndarray, drivers: np.ndarray) -> Carried:
        precisions, inverse_roots = _precisions(self.block, scales)
        factors = np.linalg.cholesky(self.basis.T @ (self.information + precisions) @ self.basis)
        roots = np.linalg.inv(factors) @ self.basis.T
        pulls = self.pulls + (drivers @ self.shifts).reshape(-1, *self.pulls.shape)
        return Carried(self, scales, precisions, inverse_roots, factors, roots, pulls @ (roots.mT @ roots))


def _precisions(block: PriorBlock, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a set under the prior. Also the inverses of its `roots`."""
    inverses = np.linalg.inv(block.roots(scales))
    return inverses.mT @ block.unit_precision @ inverses, inverses


@dataclass(frozen=True)
class Carried:
    """A carriage at each chain's scales. Effects are (chains, sets, width)."""

    carriage: Carriage
    scales: np.ndarray
    prior: np.ndarray  # a set's precision under the prior
    inverse_roots: np.ndarray  # of the block's `roots`
    factors: np.ndarray  # Cholesky's, of its whole precision in the carriage's basis
    roots: np.ndarray  # of its covariance
    means: np.ndarray

    def whiten(self, effects: np.ndarray) -> np.ndarray:
        return (effects - self.means) @ np.linalg.inv(self.roots)

    def colour(self, white: np.ndarray) -> np.ndarray:
        return self.means + white @ self.roots

    def log_prior(self, white: np.ndarray, effects: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of the free scales and the white effects; then the whole gradient in the first, and in the drivers.

        `score` is the likelihood's gradient in the effects.
        """
        block, roots, inverses = self.carriage.block, self.roots, self.inverse_roots
        counts, pull = block.sets * np.eye(effects.shape[2]), effects @ self.prior
        slope, squares = score - pull, pull.mT @ effects
        covariance = roots.mT @ roots
        # In the whole precision: through Cholesky's factor with its Jacobian, and through the means.
        through_factor = np.triu(roots @ (slope.mT @ white) + counts) * (1 - np.eye(len(counts)) / 2)
        in_precision = roots.mT @ through_factor @ roots + covariance @ (slope.mT @ self.means)
        in_roots = (self.prior @ (in_precision + in_precision.mT) + squares - counts) @ inverses.mT

        density, gradient = block.free_density(self.scales, in_roots)
        jacobian = np.log(inverses.diagonal(axis1=1, axis2=2) / self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        density += block.sets * jacobian - 0.5 * squares.trace(axis1=1, axis2=2)
        return density, gradient, (slope @ covariance).reshape(len(white), -1) @ self.carriage.shifts.T
