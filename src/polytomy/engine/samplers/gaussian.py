"""A normal approximation to a posterior, and how warm-up improves it."""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.devices import Array
from polytomy.engine.samplers.roots import Root

_CAUTION = 2 / 3  # as a wide direction is often stiffer than the rest, too


@dataclass(frozen=True)
class Gaussian:
    centre: Array  # (parameters,)
    root: Root

    def colour(self, white: Array) -> Array:
        return self.centre + self.root.colour(white)

    def pull_back(self, gradient: Array) -> Array:
        return self.root.pull_back(gradient)


def refit(draws: np.ndarray, root: Root) -> tuple[Gaussian, np.ndarray, float]:
    """A Gaussian for draws (count, parameters) that fit badly. Also the draws whitened by it, and their widest sd.

    `root` whitens the curvature averaged over the draws, which equals the covariance of the
    gradients but has far less noise. It errs narrow where the draws' covariance errs wide; their geometric
    mean minimises the Fisher divergence. Only directions that stand out from sampling noise are widened.
    """
    centre = draws.mean(axis=0)
    white = root.whiten(draws - centre)
    count, size = white.shape
    if count >= size:
        variances, directions = np.linalg.eigh(white.T @ white / count)
    else:
        variances, weights = np.linalg.eigh(white @ white.T / count)
        directions = white.T @ weights / np.sqrt(count * np.maximum(variances, 1e-12))
    # The Marchenko-Pastur edge, allowing for draws that are correlated along their chain.
    noise = (1 + np.sqrt(3 * size / count)) ** 2
    wide = variances > noise
    directions, sds = directions[:, wide], np.sqrt(variances[wide] - 3 * size / count)
    # The step shrinks as the fourth root of the directions' summed fourth powers of stiffness, so among many
    # directions a few can be widened further at little cost.
    stretch = np.maximum(np.sqrt(sds), np.minimum(sds, _CAUTION * (size / max(len(sds), 1)) ** 0.25))
    white += (white @ directions * (1 / stretch - 1)) @ directions.T
    return Gaussian(centre, root.stretched(directions, stretch)), white, float((sds / stretch).max(initial=1.0))
