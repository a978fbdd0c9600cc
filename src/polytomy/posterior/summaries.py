"""Summaries of many quantities' draws at once. Input is (quantities, draws)."""

import numpy as np

COLUMNS = ("mean", "sd", "median", "lower", "upper")


def summarise(draws: np.ndarray, level: float, interval: str) -> np.ndarray:
    """(quantities, COLUMNS), over the draws that are not NaN."""
    ordered = np.sort(draws, axis=1)
    partial = np.flatnonzero(np.isnan(ordered[:, -1]))
    with np.errstate(over="ignore", invalid="ignore"):  # odds can pass the largest float
        result = _summarise_sorted(ordered, level, interval)
    for row in partial:
        kept = ordered[row][~np.isnan(ordered[row])]
        result[row] = _summarise_sorted(kept[None], level, interval)[0] if len(kept) > 1 else np.nan
    return result


def means(draws: np.ndarray) -> np.ndarray:
    result = draws.mean(axis=1, dtype=float)
    for row in np.flatnonzero(np.isnan(result)):
        kept = draws[row][~np.isnan(draws[row])]
        result[row] = kept.mean() if len(kept) > 1 else np.nan
    return result


def _summarise_sorted(ordered: np.ndarray, level: float, interval: str) -> np.ndarray:
    size = ordered.shape[1]
    mean = ordered.mean(axis=1, dtype=float)
    deviations = ordered - mean[:, None].astype(ordered.dtype)
    sd = np.sqrt(np.vecdot(deviations, deviations) / (size - 1))
    if interval == "eti":
        lower, upper = _quantile(ordered, (1 - level) / 2), _quantile(ordered, (1 + level) / 2)
    else:
        span, rows = int(level * size), np.arange(len(ordered))
        start = (ordered[:, span:] - ordered[:, : size - span]).argmin(axis=1)
        lower, upper = ordered[rows, start], ordered[rows, start + span]
    return np.column_stack([mean, sd, _quantile(ordered, 0.5), lower, upper])


def _quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    rank, fraction = divmod(share * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(rank)], ordered[:, min(int(rank) + 1, ordered.shape[1] - 1)]
    return low + fraction * (high - low)


def densities(draws: np.ndarray, points: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """A grid and a Gaussian kernel density on it, each (quantities, points). Draws are binned, then smoothed."""
    ordered = np.sort(draws, axis=1)
    low, first, third, high = (_quantile(ordered, share) for share in (0.0005, 0.25, 0.75, 0.9995))
    spread = np.maximum(third - first, 1e-300)
    low, high = np.maximum(low, first - 4 * spread), np.minimum(high, third + 4 * spread)
    step = np.maximum(high - low, 1e-300) / points
    edges = low[:, None] + step[:, None] * np.arange(points + 1)
    counts = np.diff([np.searchsorted(values, own) for values, own in zip(ordered, edges)]) / draws.shape[1]
    # Wider than Silverman's rule, as suits finding a mode. Reflection keeps a mode at a boundary there.
    width = spread / 1.35 * draws.shape[1] ** (-1 / 6) / step
    damping = np.exp(-2 * (np.pi * np.fft.rfftfreq(2 * points) * width[:, None]) ** 2)
    smooth = np.fft.irfft(np.fft.rfft(np.hstack([counts, counts[:, ::-1]])) * damping)[:, :points]
    return edges[:, :-1] + step[:, None] / 2, np.maximum(smooth, 0) / step[:, None]


def modes(draws: np.ndarray) -> np.ndarray:
    grid, heights = densities(draws)
    return grid[np.arange(len(grid)), heights.argmax(axis=1)]
