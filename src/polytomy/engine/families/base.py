"""What every family provides. Predictions, survey scores, score tests and held-out scores all derive from this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.devices import Array
from polytomy.engine.parameters import Parameters
from polytomy.engine.stores import Store

# Within this size, exponentials and their ratios neither overflow nor become slow float32 denormals.
SAFE_LOG_ODDS = 40.0


class Shares(Protocol):
    """A node's probabilities on some rows. A score is the derivative of a log probability in each logit."""

    branches: Sequence[Array]  # each (draws, rows)

    def scores(self, taken: np.ndarray) -> np.ndarray:
        """(logits, draws, rows), of the branch that each row took."""

    def summed_scores(self, branches: np.ndarray, weights: Array, rows: slice) -> np.ndarray:
        """(branches, logits, draws): these branches' scores, summed over rows with weights (branches, draws, rows)."""


class Constrained(Protocol):
    """Free positions, carried into the region where the likelihood is defined."""

    position: np.ndarray  # (chains, parameters)
    log_jacobian: np.ndarray  # (chains,)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the free positions, the log Jacobian's included."""

    def jacobian(self) -> np.ndarray:
        """Of the map, on the leading parameters and averaged over the chains."""


class Constraint(Protocol):
    start: np.ndarray  # (parameters,): well inside the region
    places: np.ndarray  # of the parameters that it bears on

    def __call__(self, free: np.ndarray) -> Constrained: ...

    def inverse(self, position: np.ndarray) -> np.ndarray:
        """The free positions that give these."""

    def barrier(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A concave value that falls to minus infinity at the region's walls, and its gradient."""

    def barrier_curvature(self, position: np.ndarray) -> np.ndarray:
        """On the leading parameters. It says how near the walls are, in every direction."""


class Likelihood(ABC):
    """The log likelihood of one node, for many chains at once."""

    parameters: Parameters
    dtype: type
    xp: ModuleType
    rows: int  # that it passes over
    cost: int  # logits computed for one chain
    constraint: Constraint | None = None
    is_estimated = False  # it has a `remainder`

    @abstractmethod
    def __call__(
        self, position: Array, value: bool = True, gradient: bool = True, by_level: np.ndarray | None = None
    ) -> tuple[Array, Array]:
        """The value (chains,) and the gradient (chains, parameters), or None where not asked for.

        `by_level` (chains, levels) receives the terms of the value that hold each level of the largest factor. Only a
        likelihood on the host that is not estimated can give them.
        """

    @abstractmethod
    def curvature(self, position: np.ndarray) -> Curvature:
        """Minus the Hessian, typical of these chains."""

    def remainder(self, position: Array) -> Array:
        """(chains,): the log of a fresh, unbiased estimate of the factor that the value leaves out."""
        return np.zeros(len(position))

    def in_double(self) -> Likelihood:
        """The same, with no pass over the rows in single precision."""
        return self if self.row_pass is self else self.with_row_pass(self.row_pass.in_double())

    @property
    def row_pass(self) -> Likelihood:
        """The term of it that passes over every row."""
        return self

    def with_row_pass(self, other: Likelihood) -> Likelihood:
        """With something else in that term's place."""
        return other


class Family(ABC):
    name: str  # of the regression
    link: str  # from logits to probabilities, in a word
    is_scale: bool  # its branches stand in order, and its logits share a slope unless the formula says each()

    @abstractmethod
    def shares(self, logits: Array, safe: bool = False) -> Shares:
        """From (logits, draws, rows), which it may overwrite. `safe` promises that none passes SAFE_LOG_ODDS."""

    @abstractmethod
    def blocks(
        self, rows: DesignRows, counts: np.ndarray, parameters: Parameters, dtype: type, xp: ModuleType = np
    ) -> list[Any]:
        """What its likelihood needs of some rows and their counts (branches, rows)."""

    @abstractmethod
    def likelihood(self, store: Store, parameters: Parameters, dtype: type, xp: ModuleType = np) -> Likelihood:
        """On a store of its own blocks."""

    def rearranged(self, table: np.ndarray, parameters: Parameters) -> np.ndarray | None:
        """Coefficients (..., columns, logits), permuted so as to obey the constraint. None if no permutation can."""
        return table
