"""Rank-normalised split R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

All quantities are done at once, because one at a time would cost more than most fits. Input is
(quantities, chains, draws).
"""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from polytomy.parallel import parallel_map, spans

RHAT_LIMIT = 1.01
_FEW_LAGS = 24


@dataclass(frozen=True)
class Diagnostics:
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    rhat: np.ndarray

    @classmethod
    def join(cls, parts: list[Diagnostics]) -> Diagnostics:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts))))

    @property
    def least_ess(self) -> float:
        return float(min(self.ess_bulk.min(), self.ess_tail.min()))

    def passes(self, ess: float) -> bool:
        return self.least_ess >= ess and bool(self.rhat.max() < RHAT_LIMIT)


def diagnose(draws: np.ndarray) -> Diagnostics:
    pieces = spans(len(draws), 100_000 // draws[0].size)
    return Diagnostics.join(parallel_map(lambda span: _diagnose(np.ascontiguousarray(draws[span])), pieces))


def within_copies(draws: np.ndarray, copies: int) -> np.ndarray:
    """Chains on different imputed copies are meant to differ, so give each copy's the same mean and spread."""
    if copies == 1:
        return draws
    split = draws.reshape(len(draws), copies, -1)
    deviations = split - split.mean(axis=2, keepdims=True)
    spreads = np.maximum(abs(deviations).mean(axis=2, keepdims=True), np.finfo(float).tiny)
    return (deviations / spreads * spreads.mean(axis=1, keepdims=True)).reshape(draws.shape)


def standard_error(draws: np.ndarray) -> np.ndarray:
    """The Monte Carlo standard error of the mean."""
    sd = draws.std(axis=(1, 2), ddof=1, keepdims=True)
    standardised = (draws - draws.mean(axis=(1, 2), keepdims=True)) / np.where(sd > 0, sd, 1)
    return sd.ravel() / np.sqrt(_effective_size(_split(standardised)))


def _diagnose(draws: np.ndarray) -> Diagnostics:
    halves = _split(draws)
    scores, order = _normal_scores(halves)
    last = order.shape[1] - 1
    ranks = [last // 2, last // 2 + 1, int(0.05 * last), int(0.95 * last)]
    below, above, *ends = halves.take(order[:, ranks].T)[..., None, None]
    folded, _ = _normal_scores(abs(halves - (below + above) / 2))
    tails = [_effective_size(halves <= end) for end in ends]
    return Diagnostics(_effective_size(scores), np.minimum(*tails), np.maximum(_rhat(scores), _rhat(folded)))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)


@lru_cache(maxsize=8)
def _score_table(size: int) -> np.ndarray:
    """The normal score of every whole and half rank."""
    quantile = NormalDist().inv_cdf
    lower = np.array([quantile(share) for share in ((np.arange(size) / 2 + 0.625) / (size + 0.25)).tolist()])
    return np.concatenate([lower, -lower[-2::-1]]).astype(np.float32)


def _normal_scores(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores in the draws' places, with ties at their average rank, and the flat places of each one's sorted draws.

    Sorting numbers is several times as quick as sorting places by them, so each carries its place in its last bits.
    """
    flat = draws.reshape(len(draws), -1)
    count, size = flat.shape
    last_bits = (1 << size.bit_length()) - 1
    packed = np.subtract(flat, flat.min(axis=1, keepdims=True), dtype=float).view(np.int64)  # in the same order
    packed &= ~last_bits
    packed |= np.arange(size)
    packed.sort(axis=1)
    order = ((packed & last_bits) + np.arange(0, flat.size, size)[:, None]).ravel()
    packed &= ~last_bits
    new = np.empty(flat.size + 1, bool)
    np.not_equal(packed.ravel()[1:], packed.ravel()[:-1], out=new[1:-1])
    new[::size] = True
    edges = np.flatnonzero(new)
    lengths = np.diff(edges)
    doubled_ranks = np.repeat(edges[:-1] + edges[1:] - 1, lengths).reshape(count, size)
    doubled_ranks -= np.arange(0, 2 * flat.size, 2 * size)[:, None]
    scores = np.empty(flat.size, np.float32)
    scores[order] = _score_table(size).take(doubled_ranks).ravel()
    return scores.reshape(draws.shape), order.reshape(count, size)


def _rhat(draws: np.ndarray) -> np.ndarray:
    """Of normal scores, whose size leaves a sum of squares no digits to lose."""
    length = draws.shape[2]
    means = (draws @ np.ones(length, draws.dtype)).astype(float) / length
    within = (np.vecdot(draws, draws) - length * means**2).mean(axis=1) / (length - 1)
    return np.sqrt((length - 1) / length + means.var(axis=1, ddof=1) / np.maximum(within, 1e-30))


def _effective_size(draws: np.ndarray) -> np.ndarray:
    """Geyer's initial monotone sequence estimate, over several chains.

    The sequence mostly ends within a few lags, which cost far less one by one than all do by Fourier's transform.
    """
    count, chains, length = draws.shape
    centred = np.zeros((count, chains, length + _FEW_LAGS), np.float32)  # zeros keep a lag from joining two chains
    centred[..., :length] = draws
    means = centred @ np.ones(length + _FEW_LAGS, np.float32) / length
    centred[..., :length] -= means[..., None]
    flat, between = centred.reshape(count, -1), means.var(axis=1, ddof=1, dtype=float)
    products = [np.vecdot(flat[:, lag:], flat[:, : flat.shape[1] - lag]) for lag in range(min(_FEW_LAGS, length))]
    time, has_ended = _correlation_time(np.array(products, float).T / (chains * length), between, length)
    if not has_ended.all():
        padded = 1 << (2 * length - 1).bit_length()
        spectrum = np.fft.rfft(centred[~has_ended, :, :length], padded).view(np.float32)
        power = np.einsum("qcf,qcf->qf", spectrum, spectrum).astype(float)
        covariance = np.fft.irfft(power[:, ::2] + power[:, 1::2], padded)[:, :length] / (chains * length)
        time[~has_ended] = _correlation_time(covariance, between[~has_ended], length)[0]
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def _correlation_time(covariance: np.ndarray, between: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """From the covariances (quantities, lags) within chains. Also whether the sequence ended among those lags."""
    count, lags = covariance.shape
    pooled = np.maximum(covariance[:, :1] + between[:, None], 1e-30)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / pooled
    correlation[:, 0] = 1

    last = min((length - 3) // 2, lags // 2 - 1)
    pairs = correlation[:, 0 : 2 * last + 2 : 2] + correlation[:, 1 : 2 * last + 2 : 2]
    ended = pairs <= 0
    has_ended = ended.any(axis=1)
    ended[:, last] = True
    stop = ended.argmax(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(last + 1) < stop[:, None])
    return 2 * kept.sum(axis=1) - 1 + np.maximum(correlation[np.arange(count), 2 * stop], 0), has_ended
