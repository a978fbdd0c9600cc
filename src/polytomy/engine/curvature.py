"""Minus the Hessian of a log density, in a form that stays small with many levels of a grouping factor."""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.parameters import Parameters


@dataclass(frozen=True)
class Curvature:
    """A symmetric matrix shaped like an arrowhead, so that its size grows only linearly with the levels."""

    dense: np.ndarray  # (leading parameters, leading parameters)
    cross: np.ndarray  # (remaining parameters, leading parameters)
    diagonal: np.ndarray  # (levels, side, side)

    @classmethod
    def of(cls, full: np.ndarray, parameters: Parameters) -> "Curvature":
        """From a whole matrix that has this shape."""
        leading, levels, side = parameters.leading, parameters.levels, parameters.width * parameters.logits
        own = full[leading:, leading:].reshape(levels, side, levels, side)
        return cls(full[:leading, :leading], full[leading:, :leading], np.einsum("gigj->gij", own))

    def __add__(self, other: "Curvature") -> "Curvature":
        return Curvature(self.dense + other.dense, self.cross + other.cross, self.diagonal + other.diagonal)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        head, tail = vectors[:, : len(self.dense)], vectors[:, len(self.dense) :]
        own = np.einsum("gij,cgj->cgi", self.diagonal, tail.reshape(len(tail), *self.diagonal.shape[:2]))
        return np.hstack([head @ self.dense + tail @ self.cross, head @ self.cross.T + own.reshape(tail.shape)])

    def full(self) -> np.ndarray:
        return self.times(np.eye(len(self.dense) + len(self.cross))) if len(self.cross) else self.dense
