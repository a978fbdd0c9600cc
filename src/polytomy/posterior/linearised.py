"""Sums over many rows to the first order in the coefficients, and how much each row strays from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.matrices import Matrix, linear_predictors
from polytomy.parallel import spans

RowFunction = Callable[[np.ndarray], np.ndarray]  # (logits, points, rows), which it may overwrite, to (outputs, ...)
# From logits and the rows' weights, to weighted values and their slopes (outputs, logits, points, rows).
Tangent = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
Parts = list[tuple[slice | np.ndarray, Matrix]]  # of each design: the columns that some rows touch, and their matrix

_PROBES = 6  # draws, each with its mirror image in the mean
_ALIKE = 0.7  # in log odds: no probability differs by more than twice
_NUDGE = 0.01  # of a logit. A slope need only be close, as the sample makes up the difference


@dataclass(frozen=True)
class Spread:
    """Coefficients (columns, logits, draws), with their mean and a few draws around it."""

    draws: np.ndarray
    mean: np.ndarray  # (columns, logits)
    probes: np.ndarray  # (columns, logits * points): the mean, then the probes, then their images

    @classmethod
    def of(cls, draws: np.ndarray) -> Spread:
        mean = draws.mean(axis=2, keepdims=True)
        probes = draws[..., np.linspace(0, draws.shape[2] - 1, _PROBES).astype(int)]
        return cls(
            draws, mean[..., 0], np.concatenate([mean, probes, 2 * mean - probes], axis=2).reshape(len(draws), -1)
        )

    def deviations(self, columns: slice | np.ndarray, draws: slice) -> np.ndarray:
        return self.draws[columns, :, draws] - self.mean[columns, :, None]


@dataclass(frozen=True)
class LogOdds:
    """Of some rows, as a sum of designs times their coefficients. Each of any settings shifts them all alike."""

    designs: tuple[DesignRows, ...]
    coefficients: tuple[Spread, ...]
    shifts: Spread | None = None  # with a setting in the place of a column

    @property
    def settings(self) -> int:
        return 1 if self.shifts is None else len(self.shifts.mean)

    def take(self, rows: slice | np.ndarray) -> LogOdds:
        return replace(self, designs=tuple(own.take(rows) for own in self.designs))

    def unlike(self) -> np.ndarray:
        """Settings that stand for all: under each of the others, the rows stray about as under one of these."""
        if self.shifts is None:
            return np.zeros(1, int)
        probes = np.pad(self.shifts.probes.reshape(self.settings, self._logits, -1), [(0, 0), (0, 1), (0, 0)])
        chosen = [0]
        for setting in range(1, self.settings):
            if np.ptp(probes[chosen] - probes[setting], axis=1).max(axis=1).min() > _ALIKE:
                chosen.append(setting)
        return np.array(chosen)

    def under(self, settings: np.ndarray) -> LogOdds:
        return replace(self, shifts=self.shifts and Spread(*(own[settings] for own in vars(self.shifts).values())))

    def moved(self, distances: np.ndarray, slopes: np.ndarray) -> LogOdds:
        """By distances (terms, rows) along slopes (terms, logits, draws)."""
        moving = DesignRows(distances, self.designs[0].slots[:0], self.designs[0].values[:0])
        return replace(self, designs=(*self.designs, moving), coefficients=(*self.coefficients, Spread.of(slopes)))

    def at_probes(self, function: RowFunction, dtype: type) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows, and the function's values (outputs * settings, points, rows) on them."""
        probes, points = [own.probes.astype(dtype) for own in self.coefficients], 1 + 2 * _PROBES
        shifts = self.shifts and self.shifts.probes.astype(dtype)
        for span, parts in self._tiles(points * (self._logits + 1), dtype):
            yield span, function(self._at(probes, shifts, parts)).reshape(-1, points, span.stop - span.start)

    def linear_sum(
        self, tangent: Tangent, weights: np.ndarray, draws: slice, outputs: int, dtype: type
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum at the mean (settings, outputs, 1), and some draws' first-order changes in it."""
        shape, means = (outputs, self._logits, self.settings), [own.mean.astype(dtype) for own in self.coefficients]
        shifts, weights = self.shifts and self.shifts.mean.astype(dtype), weights.astype(dtype, copy=False)
        level, by_shift = np.zeros((outputs, self.settings)), np.zeros(shape)
        gradients = [np.zeros((len(own), by_shift.size)) for own in means]
        for span, parts in self._tiles((self._logits + 1) * outputs, dtype):
            values, slopes = tangent(self._at(means, shifts, parts), weights[span])
            level += values.sum(axis=2)
            slopes = slopes.reshape(by_shift.size, -1)
            if self.shifts:
                by_shift += (slopes @ np.ones(slopes.shape[1], dtype)).reshape(shape)
            for gradient, (columns, matrix) in zip(gradients, parts):
                gradient[columns] += matrix @ slopes.T
        change = 0 if self.shifts is None else by_shift.transpose(2, 0, 1) @ self.shifts.deviations(slice(None), draws)
        for gradient, own in zip(gradients, self.coefficients):
            touched = np.flatnonzero(gradient.any(axis=1))
            by_setting = gradient[touched].reshape(-1, *shape).transpose(3, 1, 0, 2)
            change = change + np.tensordot(by_setting, own.deviations(touched, draws), axes=2)
        return level.T[..., None], np.asarray(change)

    @property
    def _logits(self) -> int:
        return self.coefficients[0].mean.shape[1]

    def _tiles(self, elements_a_row: int, dtype: type) -> Iterator[tuple[slice, Parts]]:
        for span in spans(len(self.designs[0]), max(2 * CACHE_ELEMENTS // (elements_a_row * self.settings), 32)):
            yield span, [own.take(span).compact(dtype) for own in self.designs]

    def _at(self, tables: list[np.ndarray], shifts: np.ndarray | None, parts: Parts) -> np.ndarray:
        """(logits, settings * points, rows)."""
        first, *others = (linear_predictors(own[at], matrix, self._logits) for own, (at, matrix) in zip(tables, parts))
        for own in others:
            first += own
        if shifts is None:
            return first
        by_logit = shifts.reshape(len(shifts), self._logits, -1, 1).swapaxes(0, 1)
        return np.add(first[:, None], by_logit, order="C").reshape(self._logits, -1, first.shape[2])


def by_nudging(function: RowFunction, logits: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A `Tangent`, for a function whose slopes are not known."""
    values = function(logits + _NUDGE * np.eye(len(logits), len(logits) + 1, 1)[..., None])
    slopes = values[:, 1:] - values[:, :1]
    slopes *= weights / _NUDGE
    return values[:, :1] * weights, slopes


def strays(
    sides: Sequence[LogOdds], dtype: type, unit: float, drift: float = 0, *, function: RowFunction, weights: np.ndarray
) -> np.ndarray:
    """(outputs, rows): the mean square by which each row's weighted term leaves a line, in `unit` sds of the sum.

    The outputs are the function's on the first side, and then its change to any second one. If that has a sample
    of its own, a row's chance differs by the share `drift`, which brings as much of its first stray into the change.
    """
    bends, sums = [], 0.0
    for (span, values), *others in zip(*(own.at_probes(function, dtype) for own in sides)):
        if others:
            values = np.concatenate([values, others[0][1] - values])
        values[:, 1:] -= values[:, :1]
        sums = sums + (values[:, 1:] @ weights[span].astype(values.dtype)).astype(float)
        even = values[:, 1 : 1 + _PROBES] + values[:, 1 + _PROBES :]
        bends.append(np.einsum("opr,opr->or", even, even))
    variances = np.maximum(np.var(sums, axis=1), 1e-60)
    squares = np.hstack(bends)
    if drift:
        squares[len(squares) // 2 :] += drift**2 * squares[: len(squares) // 2]
    return squares * weights**2 / (4 * _PROBES * unit**2 * variances[:, None])
