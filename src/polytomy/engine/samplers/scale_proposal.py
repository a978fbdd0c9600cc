"""Proposals for the learned scales.

Each scale's log is mapped to a normal score through an approximation of its marginal distribution. That keeps
the long shoulder towards zero, on which a normal or Student-t proposal sticks. Scores then move by a
Crank-Nicolson step, which leaves their normal distribution unchanged: a fresh draw where the approximation
is good, and a cautious step where it is not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_KNOTS = np.linspace(-3.5, 3.5, 29)
_KNOT_SHARES = np.array([0.5 * math.erfc(-score / math.sqrt(2)) for score in _KNOTS])
_REACH = (25.0, 10.0)  # of a log scale, below and above the knots: no posterior lies further out
_GRID = 16
_WIDER = 1.1


@dataclass(frozen=True)
class Marginals:
    quantiles: np.ndarray  # (scales, knots): log scales at the knots' scores, and one score past each end

    _scores = np.concatenate([[_KNOTS[0] - 1], _KNOTS, [_KNOTS[-1] + 1]])

    @classmethod
    def profile(cls, density: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, widths: np.ndarray) -> Marginals:
        """Trace `density` over log scales along each axis in turn, zooming until the grid resolves its peak."""
        from scipy.interpolate import PchipInterpolator

        centre, quantiles = centre.copy(), []
        for axis, width in enumerate(widths):
            grid, heights = _trace(density, centre, axis, width)
            fine = np.linspace(grid[0], grid[-1], 400)
            mass = np.exp(PchipInterpolator(grid, heights - heights.max())(fine))
            inner = np.interp(_KNOT_SHARES, (np.cumsum(mass) - mass / 2) / mass.sum(), fine)
            slopes = np.maximum(np.diff(inner)[[0, -1]], np.diff(inner).mean() / 2) / (_KNOTS[1] - _KNOTS[0])
            inner += np.arange(len(inner)) * 1e-9
            quantiles.append([inner[0] - slopes[0], *inner, inner[-1] + slopes[1]])
            centre[axis] = inner[len(inner) // 2]
        return cls(np.array(quantiles))

    def at(self, score: float) -> np.ndarray:
        return self.log_scales(np.full((1, len(self.quantiles)), score))[0][0]

    def log_scales(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log scales (chains, scales) at these scores, and the log Jacobian (chains,)."""
        segment = np.searchsorted(self._scores[1:-1], scores)
        axes = np.arange(len(self.quantiles))
        low, start = self.quantiles[axes, segment], self._scores[segment]
        slope = (self.quantiles[axes, segment + 1] - low) / (self._scores[segment + 1] - start)
        return low + slope * (scores - start), np.log(slope).sum(axis=1)

    def scores(self, log_scales: np.ndarray) -> np.ndarray:
        """The inverse of `log_scales`. Both go on straight past their ends."""
        segment, axes = (log_scales[..., None] > self.quantiles[:, 1:-1]).sum(axis=2), np.arange(len(self.quantiles))
        low, start = self.quantiles[axes, segment], self._scores[segment]
        return start + (log_scales - low) / (self.quantiles[axes, segment + 1] - low) * (
            self._scores[segment + 1] - start
        )

    def covers(self, log_scales: np.ndarray) -> np.ndarray:
        inside = (log_scales > self.quantiles[:, 0] - _REACH[0]) & (log_scales < self.quantiles[:, -1] + _REACH[1])
        return np.asarray(inside.all(axis=1))


def _trace(
    density: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, axis: int, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Points along one axis that span the density down to exp(-9) of its peak."""
    grid, heights = np.empty(0), np.empty(0)
    low, high = centre[axis] - 1.5 * width, centre[axis] + width
    for _ in range(8):
        points = np.tile(centre, (_GRID, 1))
        points[:, axis] = np.linspace(low, high, _GRID + 2)[1:-1]
        grid, first = np.unique(np.concatenate([grid, points[:, axis]]), return_index=True)
        heights = np.concatenate([heights, density(points)])[first]
        inside = np.flatnonzero(heights > heights.max() - 9)
        if inside[0] == 0:
            low, high = grid[0] - min(np.ptp(grid), 8), grid[0]
        elif inside[-1] == len(grid) - 1:
            low, high = grid[-1], grid[-1] + min(np.ptp(grid), 3)
        elif (heights > heights.max() - 4).sum() < 5:
            low, high = grid[inside[0] - 1], grid[inside[-1] + 1]
        else:
            break
    kept = slice(max(inside[0] - 1, 0), inside[-1] + 2)
    return grid[kept], heights[kept]


@dataclass
class ScoreProposal:
    mean: np.ndarray  # (scales,)
    root: np.ndarray  # (scales, scales)
    angle: float = math.pi / 2  # a quarter turn forgets the current scores

    @classmethod
    def standard(cls, size: int) -> ScoreProposal:
        return cls(np.zeros(size), _WIDER * np.eye(size))

    def refit(self, scores: np.ndarray) -> None:
        """Follow the draws (count, scales), shrinking to the standard normal by as much as is noise."""
        noise = 4 / len(scores)
        mean, excess = scores.mean(axis=0), np.atleast_2d(np.cov(scores.T)) - np.eye(scores.shape[1])
        self.mean = mean * mean**2 / (mean**2 + noise)
        variances, directions = np.linalg.eigh(np.eye(len(mean)) + excess * excess**2 / (excess**2 + 3 * noise))
        # Chains stick where the proposal is too narrow, so it is believed only if it is much narrower.
        variances = np.where(variances < 0.5, np.maximum(1.5 * variances, 0.1), np.maximum(variances, 1))
        self.root = _WIDER * (directions * np.sqrt(variances)).T

    def __call__(self, scores: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """New scores, and the log of the ratio that corrects for the proposal."""
        white = (scores - self.mean) @ np.linalg.inv(self.root)
        angle = self.angle * np.where(rng.random((len(scores), 1)) < 0.1, 0.3, 1.0)
        moved = np.cos(angle) * white + np.sin(angle) * rng.standard_normal(white.shape)
        return self.mean + moved @ self.root, 0.5 * (moved**2 - white**2).sum(axis=1)

    def tune(self, chance: np.ndarray, iteration: int) -> None:
        change = math.exp((float(chance.mean()) - 0.45) / (1 + iteration) ** 0.6)
        self.angle = min(max(self.angle * change, 0.05), 1.15 * math.pi / 2)
