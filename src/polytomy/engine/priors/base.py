"""A block of a prior: sets of coefficients that are independent and normal, given the scales that it learns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class UnitNormal:
    """The distribution of one column's coefficients at an sd of one.

    Symmetric logits are correlated by one half, which gives the difference between any two branches, the baseline
    included, that same sd.
    """

    logits: int
    symmetric: bool

    @property
    def precision(self) -> np.ndarray:
        identity = np.eye(self.logits)
        return 2 * (identity - 1 / (self.logits + 1)) if self.symmetric else identity

    def draw(self, rng: np.random.Generator, columns: int, count: int) -> np.ndarray:
        """(columns, logits, count)."""
        noise = rng.standard_normal((columns, self.logits + 1, count))
        return (noise[:, :-1] - noise[:, -1:]) / np.sqrt(2) if self.symmetric else noise[:, :-1]


class PriorBlock(ABC):
    """Its methods take and give its own scales, as (chains, scales). These defaults suit a block that has none."""

    sets: int  # such as the levels of a factor
    mean: np.ndarray  # (width,), of every set
    pieces: np.ndarray  # (pieces, width, width): a set's precision is their sum, times `weights`
    unit_precision: np.ndarray  # (width, width), of a block that learns its scales, where they are one
    typical_scales = np.empty(0)
    description: str
    scale_description = ""

    def weights(self, scales: np.ndarray) -> np.ndarray:
        """(chains, pieces)."""
        return np.ones((len(scales), 1))

    @abstractmethod
    def draw(self, rng: np.random.Generator, scales: np.ndarray) -> np.ndarray:
        """One new set for each chain, (width, chains)."""

    def draw_scales(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.empty((count, 0))

    def scale_density(self, scales: np.ndarray) -> np.ndarray:
        """The terms of the log prior that hold only scales, as a density over their logs."""
        return np.zeros(len(scales))

    def update(self, deviations: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Markov step of the scales, given the sets' deviations from their mean (chains, sets, width)."""
        return scales

    def roots(self, scales: np.ndarray) -> np.ndarray:
        """(chains, width, width): a set is this times one that has `unit_precision`."""
        raise NotImplementedError

    @property
    def sds(self) -> int:
        """How many of the `free` coordinates, from the first, are log sds."""
        return len(self.typical_scales)

    def free(self, scales: np.ndarray) -> np.ndarray:
        """As many coordinates, on the whole line."""
        return np.log(scales)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return np.exp(free)

    def free_density(self, scales: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scales' own log prior over those, and its gradient plus that of a function with this slope in `roots`."""
        raise NotImplementedError

    def stated_density(self, deviations: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """The log density (chains,) of what the user stated, as against a distribution that the model learns."""
        return -0.5 * (deviations @ self.pieces[0] * deviations).sum(axis=(1, 2))
