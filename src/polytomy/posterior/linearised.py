"""Sums over many rows to the first order in the coefficients, and how much each row strays from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.matrices import Matrix, linear_predictors
from polytomy.parallel import spans

RowFunction = Callable[[np.ndarray], np.ndarray]  # (logits, points, rows), which it may overwrite, to (outputs, ...)
Tangent = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # at one point: the values, and (outputs, logits, ...)

_PROBES = 6  # draws, each with its mirror image in the mean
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


@dataclass(frozen=True)
class LogOdds:
    """Of some rows, as a sum of designs times their coefficients."""

    designs: tuple[DesignRows, ...]
    coefficients: tuple[Spread, ...]

    def take(self, rows: slice | np.ndarray) -> LogOdds:
        return replace(self, designs=tuple(own.take(rows) for own in self.designs))

    def moved(self, distances: np.ndarray, slopes: np.ndarray) -> LogOdds:
        """By distances (terms, rows) along slopes (terms, logits, draws)."""
        moving = DesignRows(distances, self.designs[0].slots[:0], self.designs[0].values[:0])
        return LogOdds((*self.designs, moving), (*self.coefficients, Spread.of(slopes)))

    def at_probes(self, function: RowFunction, dtype: type) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows, and the function's values (outputs, points, rows) on them."""
        probes = [own.probes.astype(dtype) for own in self.coefficients]
        for span, parts in self._tiles((1 + 2 * _PROBES) * (self._logits + 1), dtype):
            yield span, function(self._at(probes, parts))

    def linear_sum(
        self, tangent: Tangent, weights: np.ndarray, draws: slice, outputs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum at the mean (outputs, 1), and each draw's first-order change in it (outputs, draws)."""
        logits, level = self._logits, np.zeros((outputs, 1))
        gradients = [np.zeros((len(own.mean), outputs * logits)) for own in self.coefficients]
        for span, parts in self._tiles((logits + 1) * outputs, float):
            values, slopes = tangent(self._at([own.mean for own in self.coefficients], parts))
            level += (values[:, 0] @ weights[span])[:, None]
            slopes *= weights[span]
            for gradient, (columns, matrix) in zip(gradients, parts):
                gradient[columns] += matrix @ slopes.reshape(outputs * logits, -1).T
        change = 0.0
        for gradient, own in zip(gradients, self.coefficients):
            flat = gradient.reshape(-1, outputs, logits).swapaxes(0, 1).reshape(outputs, -1)
            chosen = own.draws.reshape(flat.shape[1], -1)[:, draws]
            change = change + flat @ chosen - (flat @ own.mean.ravel())[:, None]
        return level, np.asarray(change)

    @property
    def _logits(self) -> int:
        return self.coefficients[0].mean.shape[1]

    def _tiles(
        self, elements_a_row: int, dtype: type
    ) -> Iterator[tuple[slice, list[tuple[slice | np.ndarray, Matrix]]]]:
        for span in spans(len(self.designs[0]), max(2 * CACHE_ELEMENTS // elements_a_row, 64)):
            yield span, [own.take(span).compact(dtype) for own in self.designs]

    def _at(self, tables: list[np.ndarray], parts: list[tuple[slice | np.ndarray, Matrix]]) -> np.ndarray:
        first, *others = (linear_predictors(own[at], matrix, self._logits) for own, (at, matrix) in zip(tables, parts))
        for own in others:
            first += own
        return first


def by_nudging(function: RowFunction, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A `Tangent`, for a function whose slopes are not known."""
    values = function(logits + _NUDGE * np.eye(len(logits), len(logits) + 1, 1)[..., None])
    slopes = values[:, 1:] - values[:, :1]
    slopes /= _NUDGE
    return values[:, :1], slopes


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
