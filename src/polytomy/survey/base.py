"""What a sample's design decides. This one is the trivial design, of independent observations."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

# Given some rows and a matrix (totals, those rows), the totals of their scores (totals, parameters).
ScoreTotals = Callable[[np.ndarray, Any], np.ndarray]

FOLDS = 10


@dataclass(frozen=True)
class Resampling:
    """Shifts of the weights that stand for other samples. Their squared effects on a total sum to its variance."""

    members: Any  # (rows, units), in compressed sparse rows
    shifts: np.ndarray  # (units, resamples), as fractions of the weights

    def merged(self, place: np.ndarray, count: int, weights: np.ndarray | None = None) -> Resampling:
        """For `count` rows, each the weighted sum of those whose place it is."""
        return Resampling(summing(place, count, weights) @ self.members, self.shifts)

    def of(self, rows: slice | np.ndarray) -> np.ndarray:
        """(rows, resamples)."""
        return self.members[rows].astype(self.shifts.dtype) @ self.shifts  # a wider type would copy all the shifts


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """A design's fields are arrays, which a saved file keeps."""

    name: ClassVar[str] = "independent"
    adjusts: ClassVar[bool] = False  # the likelihood misstates the sampling error, so the draws are corrected

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def same_as(self, other: SampleDesign) -> bool:
        return self.name == other.name and all(map(np.array_equal, self.arrays.values(), other.arrays.values()))

    @property
    def degrees_of_freedom(self) -> float:
        return np.inf

    @property
    def units(self) -> np.ndarray | None:
        """Each row's primary sampling unit, or None if every observation is its own."""
        return None

    def notes(self) -> list[str]:
        return []

    def take(self, rows: np.ndarray) -> SampleDesign:
        return self

    def units_in(self, level: np.ndarray) -> np.ndarray:
        """How many independent units have rows in each level of a factor."""
        if (units := self.units) is None:
            return np.bincount(level)
        span = units.max() + 1
        return np.bincount(np.unique(level.astype(np.int64) * span + units) // span)

    def folds(self) -> np.ndarray | None:
        """Each row's fold for cross-validation, or None if single observations can be left out."""
        return None

    def variances(self, deviations: np.ndarray, weights: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Of each group's weighted total, from the rows' deviations from their group's mean."""
        return np.bincount(group, deviations**2 * weights)

    def score_covariance(self, score_totals: ScoreTotals, weights: np.ndarray, size: int) -> np.ndarray | None:
        """Of the weighted score, (size, size), or None if the information is that."""
        return None

    def resampling(self) -> Resampling | None:
        """None if averages are to be about these very rows."""
        return None

    def resampled_scores(
        self, score_totals: ScoreTotals, weights: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score's covariance, and what each resample does to the score (resamples, size)."""
        raise NotImplementedError


def summing(group: np.ndarray, count: int, weights: np.ndarray | None = None) -> Any:
    """The sparse matrix (count, rows) that sums rows into their groups."""
    from scipy import sparse

    weights = np.ones(len(group)) if weights is None else weights
    return sparse.csr_array((weights, (group, np.arange(len(group)))), (count, len(group)))


def dealt(units: np.ndarray, stratum: np.ndarray | None = None) -> np.ndarray:
    """Folds of whole units, dealt out stratum by stratum, and always alike, so that compared fits share them."""
    held, place = np.unique(units, return_inverse=True)
    order = np.lexsort([np.random.default_rng(0).random(len(held)), *([] if stratum is None else [stratum[held]])])
    return (np.argsort(order) % FOLDS)[place]
