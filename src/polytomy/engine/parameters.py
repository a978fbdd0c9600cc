"""A node's flat vector of parameters, and the table of coefficients that it stands for."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from polytomy.engine.design_rows import DesignRows


@dataclass(frozen=True, eq=False)
class Parameters:
    """Column after column of the design, each with a parameter for every logit or one that they all share.

    The last `levels * width` columns belong to the largest grouping factor, `width` to a level. The rest lead.
    """

    logits: int
    shared: np.ndarray  # (columns,) bool
    levels: int = 0
    width: int = 1

    @property
    def columns(self) -> int:
        return len(self.shared)

    @property
    def leading_columns(self) -> int:
        return self.columns - self.levels * self.width

    @cached_property
    def size(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def leading(self) -> int:
        """How many parameters belong to the leading columns."""
        return int(self._starts[self.leading_columns])

    @cached_property
    def places(self) -> np.ndarray:
        """(columns, logits): which parameter each coefficient is."""
        return self._starts[:-1, None] + np.arange(self.logits) * ~self.shared[:, None]

    def span(self, columns: slice) -> slice:
        return slice(int(self._starts[columns.start]), int(self._starts[columns.stop]))

    def table(self, position: np.ndarray) -> np.ndarray:
        """(..., parameters) to (..., columns, logits)."""
        if self.size == self.places.size:
            return position.reshape(*position.shape[:-1], self.columns, self.logits)
        return position[..., self.places]

    def vector(self, table: np.ndarray) -> np.ndarray:
        """The inverse of `table`."""
        return table[..., ~self.shared[:, None] | (np.arange(self.logits) == 0)]

    def by_side(self, position: np.ndarray) -> np.ndarray:
        """A view (chains, side, levels) of the levels' parameters, of which each has `side`."""
        return position[:, self.leading :].reshape(len(position), self.levels, -1).transpose(0, 2, 1)

    def summed_by_level(self, values: np.ndarray) -> np.ndarray:
        """(chains, parameters) to (chains, levels). NumPy is slow to sum along a short last axis."""
        first, *others = self.by_side(values).swapaxes(0, 1)
        return reduce(np.add, others, first)

    def preceded_by(self, shared: np.ndarray) -> Parameters:
        """With further columns in front."""
        return replace(self, shared=np.concatenate([shared, self.shared]))

    def flattened(self) -> Parameters:
        """The same vector, as the one logit of a design whose columns are the parameters."""
        side = (self.size - self.leading) // self.levels if self.levels else 1
        return Parameters(1, np.zeros(self.size, bool), self.levels, side)

    def flatten(self, rows: DesignRows, logit: np.ndarray) -> DesignRows:
        """Rows of that design, each of which gives one `logit` of a row of this one."""
        owner = np.repeat(np.arange(len(rows.dense)), np.diff(self._starts)[: len(rows.dense)])
        dense = rows.dense[owner]
        for column in np.flatnonzero(~self.shared[: len(rows.dense)]):
            dense[self.places[column]] *= np.arange(self.logits)[:, None] == logit
        return DesignRows(dense, self.places[rows.slots, logit], rows.values)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(np.where(self.shared, 1, self.logits))])
