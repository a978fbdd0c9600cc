"""Coefficients with one joint normal distribution."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from polytomy.engine.priors.base import PriorBlock


class Multivariate(PriorBlock):
    sets, description = 1, "Normal"

    def __init__(self, mean: np.ndarray, precision: np.ndarray) -> None:
        self.mean, self.pieces = mean, precision[None]

    @classmethod
    def restating(
        cls, blocks: Sequence[PriorBlock], matrix: np.ndarray, means: np.ndarray, sds: np.ndarray
    ) -> Multivariate:
        """These blocks, but with independent normal priors on `matrix @ coefficients`.

        Given those, the other coefficients keep the distribution that they had.
        """
        mean = np.concatenate([np.tile(own.mean, own.sets) for own in blocks])
        precision = block_diag(*(np.kron(np.eye(own.sets), own.pieces[0]) for own in blocks))
        sizes = np.linalg.norm(matrix, axis=1)  # so that a term's units cost no digits
        matrix, means, sds = matrix / sizes[:, None], means / sizes, sds / sizes
        shared = np.linalg.solve(precision, matrix.T)
        before = np.linalg.inv(matrix @ shared)
        restated = precision + matrix.T @ (np.diag(sds**-2.0) - before) @ matrix
        return cls(mean + shared @ before @ (means - matrix @ mean), (restated + restated.T) / 2)

    def draw(self, rng: np.random.Generator, scales: np.ndarray) -> np.ndarray:
        white = rng.standard_normal((len(self.mean), len(scales)))
        return self.mean[:, None] + solve_triangular(np.linalg.cholesky(self.pieces[0]).T, white)
