"""Minus the Hessian of a log density, in a form that stays small with many levels of a grouping factor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.engine.parameters import Parameters

_WORTH_SPARSE, _MOSTLY_ZERO = 100_000, 0.15  # elements, and the share of them that are not zero


@dataclass(frozen=True)
class Curvature:
    """A symmetric matrix shaped like an arrowhead, so that its size grows only linearly with the levels."""

    dense: np.ndarray  # (leading parameters, leading parameters)
    cross: np.ndarray  # (remaining parameters, leading parameters)
    diagonal: np.ndarray  # (levels, side, side)

    @classmethod
    def of(cls, full: np.ndarray, parameters: Parameters) -> Curvature:
        """From a whole matrix that has this shape."""
        leading, levels, side = parameters.leading, parameters.levels, parameters.width * parameters.logits
        own = full[leading:, leading:].reshape(levels, side, levels, side)
        return cls(full[:leading, :leading], full[leading:, :leading], np.einsum("gigj->gij", own))

    @cached_property
    def cross_by_side(self) -> np.ndarray:
        """With the first parameter of every level, then the second, and so on."""
        return self.cross.reshape(*self.diagonal.shape[:2], len(self.dense)).swapaxes(0, 1).reshape(self.cross.shape)

    @cached_property
    def coupling(self) -> Any:
        """The same for products, and so sparse where each level meets few of another factor's."""
        if self.cross.size < _WORTH_SPARSE or np.count_nonzero(self.cross) > _MOSTLY_ZERO * self.cross.size:
            return self.cross_by_side
        from scipy import sparse

        return sparse.csr_array(self.cross_by_side)

    @cached_property
    def diagonal_by_side(self) -> np.ndarray:
        """(side, side, levels)."""
        return np.ascontiguousarray(self.diagonal.transpose(1, 2, 0))

    def __add__(self, other: Curvature) -> Curvature:
        return Curvature(self.dense + other.dense, self.cross + other.cross, self.diagonal + other.diagonal)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        head, tail = vectors[:, : len(self.dense)], vectors[:, len(self.dense) :]
        by_side = np.ascontiguousarray(tail.reshape(len(tail), *self.diagonal.shape[:2]).transpose(0, 2, 1))
        own = np.einsum("ijg,cjg->cig", self.diagonal_by_side, by_side).transpose(0, 2, 1)
        return np.hstack([head @ self.dense + tail @ self.cross, head @ self.cross.T + own.reshape(tail.shape)])

    def full(self) -> np.ndarray:
        return self.times(np.eye(len(self.dense) + len(self.cross))) if len(self.cross) else self.dense
