"""Pareto-smoothed importance sampling for leave-one-out (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

All observations are done at once. Leaving one out weights each draw by 1 / p, so below the tail every weighted
probability is exactly one, and only the sum of those weights is needed.
"""

import numpy as np


def reliable_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7)


def leave_one_out(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's log predictive probability and Pareto k, from its probabilities (observations, draws)."""
    draws = probabilities.shape[1]
    size = int(min(draws / 5, 3 * np.sqrt(draws)))
    parted = np.partition(probabilities, size, axis=1)
    smallest = np.sort(parted[:, :size], axis=1)[:, ::-1].astype(float)
    least = smallest[:, -1:]  # ratios are taken relative to the largest, which is therefore one
    cutoff, tail = least / parted[:, size : size + 1], least / smallest
    body = (least.astype(parted.dtype) / parted[:, size:]).sum(axis=1)

    excess = tail - cutoff
    varied = excess[:, size // 4] > 0
    shape, smoothed = np.zeros(len(tail)), tail.copy()
    shape[varied], scale = _fit_pareto(excess[varied])
    own = shape[varied, None]
    quantiles = np.expm1(-own * np.log1p(-(np.arange(size) + 0.5) / size)) / own
    smoothed[varied] = np.minimum(cutoff[varied] + scale[:, None] * quantiles, 1)
    weighted = (draws - size) * least[:, 0] + (smoothed * smallest).sum(axis=1)
    return np.log(weighted / (body + smoothed.sum(axis=1))), shape


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens' (2009) estimate from sorted rows, with the shape drawn weakly towards one half."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    quartile = np.maximum(excess[:, [int(size / 4 + 0.5) - 1]], 1e-30 * excess[:, -1:])
    relative = excess / excess[:, -1:]
    grid = 1 + (1 - np.sqrt(points / (np.arange(points) + 0.5))) * excess[:, -1:] / (3 * quartile)
    # Most processors vectorise log but not log1p, so keep the grid off zero, where only log1p has digits left.
    grid = np.copysign(np.maximum(abs(grid), 1e-3), grid)
    shapes, narrow = np.empty_like(grid), relative.astype(np.float32)
    for point, slope in enumerate(np.minimum(grid, 1 - 1e-7).astype(np.float32).T):
        shapes[:, point] = np.log(1 - slope[:, None] * narrow).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        profile = np.nan_to_num(size * (np.log(-grid / shapes) - shapes - 1), nan=-np.inf, posinf=-np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    slope = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-slope[:, None] * relative).mean(axis=1)
    return (size * shape + 5) / (size + 10), -shape / slope * excess[:, -1]
