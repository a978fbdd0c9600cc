"""Samples of rows with unequal chances, which rotate from one batch of draws to the next."""

from typing import Any, NamedTuple

import numpy as np

_LEAST_SAMPLED = 64  # rows, by weight alone
_NEWTON_STEPS = 5


class Subsample(NamedTuple):
    draws: slice
    rows: Any  # their places, or a slice
    weights: np.ndarray  # that the rows stand for

    def where(self, is_kept: np.ndarray) -> Subsample:
        return Subsample(self.draws, self.rows[is_kept], self.weights[is_kept])


class Split(NamedTuple):
    """A run of rows: those that every sample holds, all the others, and each sample of those."""

    certain: Subsample
    uncertain: Subsample
    samples: list[Subsample]

    @classmethod
    def of(cls, samples: list[Subsample], chances: np.ndarray, weights: np.ndarray, run: slice) -> Split:
        certain = run.start + np.flatnonzero(chances[run] == 1)
        return cls(
            Subsample(slice(0), certain, weights[certain]),
            Subsample(slice(None), run, weights[run] * (chances[run] < 1)),
            [own.where((run.start <= own.rows) & (own.rows < run.stop) & (chances[own.rows] < 1)) for own in samples],
        )


def rotating(chances: np.ndarray, weights: np.ndarray, batches: int) -> list[Subsample]:
    """Each row's lottery moves on by an even step, so over all the samples it counts almost exactly once.

    The batches are interleaved, so that no chain has a sample of its own.
    """
    lottery, samples = np.random.default_rng(0).random(len(chances)), []
    for first in range(batches):
        rows = np.flatnonzero(lottery < 1.5 * chances)  # no others have begun to fade in
        inflations = _inflations(chances[rows], lottery[rows])
        samples.append(Subsample(slice(first, None, batches), rows, weights[rows] * inflations).where(inflations > 0))
        lottery += 1 / batches
        lottery -= lottery >= 1
    return samples


def enough(squares: np.ndarray, weights: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    """Chances in proportion to each row's worst stray, and so high that no output's error has a variance above one.

    A row adds `square * (1 / chance - 1)` to that, from squares (outputs, rows). Newton's method finds the rate.
    None falls below the `earlier` chances, which stand if they serve.
    """
    if earlier is not None and (squares @ (1 / earlier - 1)).max() <= 1:
        return earlier
    worst, rate = np.sqrt(squares.max(axis=0)) + np.finfo(float).tiny, 0.0
    for _ in range(_NEWTON_STEPS):
        is_sampled = rate * worst < 1
        rate = max(rate, (squares @ (is_sampled / worst) / (1 + squares @ is_sampled)).max())
    chances = rate * worst + weights * (_LEAST_SAMPLED / weights.sum())
    return np.fmin(chances, 1).clip(np.finfo(float).tiny if earlier is None else earlier)


def _inflations(chances: np.ndarray, lottery: np.ndarray) -> np.ndarray:
    """Under a uniform lottery each has a mean of one, and most are zero.

    A row fades in as its chance grows. Were it to jump in, close scenarios would differ by its whole error.
    """
    fade = np.minimum(chances, 1 - chances).clip(np.finfo(float).tiny)
    return np.clip(chances - lottery + fade / 2, 0, fade) / fade / chances
