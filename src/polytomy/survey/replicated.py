"""Replicate weights. Each reweights the scores at the one fit, so none needs a refit or can meet an empty cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from polytomy.data.table import Table
from polytomy.errors import PolytomyError
from polytomy.parallel import spans
from polytomy.survey.base import Resampling, SampleDesign, ScoreTotals, dealt, summing

METHODS = ("sdr", "brr", "fay", "jackknife", "bootstrap")
_CHUNK_ELEMENTS = 1 << 20
_PROBED_ROWS = 20_000
_ROUNDING = 1e-3  # of a weight
_MOVED = 0.62  # of a row's largest shift; no method's shifts fall on it, for rounding to split a cluster
_SUSPECT = 1.8  # a factor; calibrating the replicates moves their spread by less


@dataclass(frozen=True, eq=False)
class Replicated(SampleDesign):
    name, adjusts = "replicated", True

    shifts: np.ndarray  # (replicates, fitted rows): each replicate weight over the full-sample one, less one
    scales: np.ndarray  # (replicates,): what each one's squared deviation is multiplied by
    freedom: np.ndarray  # (1,)

    @classmethod
    def find(cls, table: Table, used: np.ndarray, weights: str, replicates: Sequence[str]) -> Replicated:
        """With scales of one."""
        full, rows = np.asarray(table[weights], float), slice(None) if used.all() else used
        shifts, totals = np.empty((len(replicates), used.sum()), np.float32), np.empty(len(replicates))
        inverse = 1 / full[rows]
        for index, name in enumerate(replicates):
            values = np.asarray(table[name])
            if (missing := np.isnan(values) & used).any():
                raise PolytomyError(
                    f"The replicate weight {name!r} is missing in {table.locate(missing)}. Where a replicate leaves "
                    "a row out, its weight is 0."
                )
            totals[index] = values[rows].sum(dtype=float)
            np.multiply(values[rows], inverse, out=shifts[index], casting="unsafe")
        if (ratio := totals.mean() / full[rows].sum()) <= 0:
            raise PolytomyError("The replicate weights are zero or negative on the whole. Check their names.")
        # The full-sample weights may have been rescaled, and the replicates not.
        shifts /= ratio if abs(np.log(ratio)) > np.log(1.5) else 1.0
        shifts -= 1
        _check_centred(shifts, full[rows], weights)
        return cls(shifts, np.ones(len(shifts)), np.array([_rank(shifts)]))

    def by_method(self, method: str, rho: float) -> Replicated:
        count = len(self.shifts)
        if method == "jackknife":
            return replace(self, scales=self._jackknife_scales())
        scale = {"sdr": 4, "brr": 1, "bootstrap": 1, "fay": (1 - rho) ** -2}[method] / count
        return replace(self, scales=np.full(count, scale))

    @property
    def degrees_of_freedom(self) -> int:
        return int(self.freedom[0])

    @cached_property
    def units(self) -> np.ndarray:
        """Rows that the same replicates raise and lower, which is what the file still shows of its clusters."""
        keys, mixer = [], np.random.default_rng(0).integers(1 << 40, size=len(self.shifts)).astype(float)
        for _, shifts in self._chunks():
            sizes = abs(shifts)
            keys.append(mixer @ (np.sign(shifts) * (sizes > _MOVED * sizes.max(axis=0))))
        return pd.factorize(np.concatenate(keys))[0]

    def notes(self) -> list[str]:
        """Under any method, the scaled squares of a row's shifts sum to about one."""
        spread = float(np.median(self.scales @ _some(self.shifts) ** 2))
        if 1 / _SUSPECT < spread < _SUSPECT:
            return []
        return [
            f"The replicate weights give {spread:.2g} times the variance that they should under this method or scale. "
            "Unless they allow for a large sampling fraction, the intervals are wrong: check the survey's manual."
        ]

    def take(self, rows: np.ndarray) -> Replicated:
        return replace(self, shifts=self.shifts[:, rows])

    def folds(self) -> np.ndarray:
        return dealt(self.units)

    def variances(self, deviations: np.ndarray, weights: np.ndarray, group: np.ndarray) -> np.ndarray:
        values = deviations * weights
        return self.scales @ np.array([np.bincount(group, values * own) for own in self.shifts]) ** 2

    def score_covariance(self, score_totals: ScoreTotals, weights: np.ndarray, size: int) -> np.ndarray:
        return self.resampled_scores(score_totals, weights, size)[0]

    def resampling(self) -> Resampling:
        rows, roots = np.arange(self.shifts.shape[1]), np.sqrt(self.scales, dtype=np.float32)
        return Resampling(summing(rows, len(rows)), np.multiply(self.shifts.T, roots, order="C"))

    def resampled_scores(
        self, score_totals: ScoreTotals, weights: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        totals = np.zeros((len(self.shifts), size))
        for span, shifts in self._chunks(size):
            totals += score_totals(np.arange(span.start, span.stop), shifts * weights[span])
        totals *= np.sqrt(self.scales)[:, None]
        return totals.T @ totals, totals

    def _chunks(self, width: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        for span in spans(self.shifts.shape[1], _CHUNK_ELEMENTS // max(len(self.shifts), width)):
            yield span, self.shifts[:, span]

    def _jackknife_scales(self) -> np.ndarray:
        """(n - 1) / n, where n counts the replicates or, if each changes only its own stratum, that stratum's units.

        A paired jackknife, with one replicate for each stratum, has scales of one.
        """
        count = len(self.shifts)
        scales = np.full(count, (count - 1) / count)
        if np.mean(abs(_some(self.shifts)) < _ROUNDING / count) > 0.25:
            for index, own in enumerate(self.shifts):
                # The rows that it changes most are those that it drops, or else, in a subset, those that it raises.
                if len(changed := np.flatnonzero(abs(own) > 0.99 * abs(own).max())):
                    scales[index] = 1 / max(np.median((_some(self.shifts[:, changed]) ** 2).sum(axis=0)), 1)
        return scales


def _some(values: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, which lie along the last axis."""
    return values[..., :: values.shape[-1] // _PROBED_ROWS + 1].astype(float)


def _check_centred(shifts: np.ndarray, weights: np.ndarray, name: str) -> None:
    shifts, weights = _some(shifts), _some(weights)
    chance = 2 * shifts.std(axis=0) / np.sqrt(len(shifts))
    if np.average(abs(shifts.mean(axis=0)) - chance, weights=weights) > 0.1:
        raise PolytomyError(
            f"The replicate weights do not average to {name!r}, row by row. They may belong to another weight, or be "
            f"factors that must first be multiplied by {name!r}."
        )


def _rank(shifts: np.ndarray) -> int:
    """In how many directions the replicates differ from one another."""
    products = np.zeros((len(shifts), len(shifts)))
    for span in spans(shifts.shape[1], _CHUNK_ELEMENTS // len(shifts)):
        part = shifts[:, span].astype(float)
        products += part @ part.T
    variances = np.linalg.eigvalsh(products)
    if variances[-1] < shifts.size * _ROUNDING**4:
        raise PolytomyError("The replicate weights all equal the weights, so they say nothing about sampling error.")
    return min(int((variances > _ROUNDING**2 * variances[-1]).sum()), len(shifts) - 1)
