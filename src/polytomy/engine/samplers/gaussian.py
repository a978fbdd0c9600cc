"""A normal approximation to a posterior, and how warm-up improves it."""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.devices import Array
from polytomy.machine import cores
from polytomy.parallel import parallel_map, spans

_WORTH_THREADS = 900  # parameters


@dataclass(frozen=True)
class Gaussian:
    """`centre + white @ root` is the approximation when `white` is standard normal."""

    centre: Array  # (parameters,)
    root: Array  # (parameters, parameters)

    def colour(self, white: Array) -> Array:
        return self.centre + _product(white, self.root)

    def pull_back(self, gradient: Array) -> Array:
        return _product(gradient, self.root.T)


def _product(vectors: Array, matrix: Array) -> Array:
    vectors = vectors.astype(matrix.dtype, copy=False)
    if len(matrix) < _WORTH_THREADS or not isinstance(matrix, np.ndarray):
        return vectors @ matrix
    shares = spans(len(matrix), -(-len(matrix) // cores()))
    return np.hstack(parallel_map(lambda own: vectors @ matrix[:, own], shares))


def refit(draws: np.ndarray, inverse_factor: np.ndarray) -> tuple[Gaussian, np.ndarray, float]:
    """A Gaussian for draws (count, parameters) that fit badly. Also the draws whitened by it, and their widest sd.

    `inverse_factor` whitens the curvature averaged over the draws, which equals the covariance of the
    gradients but has far less noise. It errs narrow where the draws' covariance errs wide; their geometric
    mean minimises the Fisher divergence. Only directions that stand out from sampling noise are widened.
    """
    from scipy.linalg import solve_triangular

    centre = draws.mean(axis=0)
    white = solve_triangular(inverse_factor, (draws - centre).T, lower=True, trans="T").T
    count, size = white.shape
    if count >= size:
        variances, directions = np.linalg.eigh(white.T @ white / count)
    else:
        variances, weights = np.linalg.eigh(white @ white.T / count)
        directions = white.T @ weights / np.sqrt(count * np.maximum(variances, 1e-12))
    # The Marchenko-Pastur edge, allowing for draws that are correlated along their chain.
    noise = (1 + np.sqrt(3 * size / count)) ** 2
    wide = variances > noise
    directions, stretch = directions[:, wide], (variances[wide] - 3 * size / count) ** 0.25
    root = inverse_factor + (directions * (stretch - 1)) @ (directions.T @ inverse_factor)
    white += (white @ directions * (1 / stretch - 1)) @ directions.T
    return Gaussian(centre, root), white, float(stretch.max(initial=1.0))
