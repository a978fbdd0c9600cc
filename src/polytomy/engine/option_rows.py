"""Some choice tasks of the design."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polytomy.engine.design_rows import DesignRows


@dataclass(frozen=True)
class OptionRows:
    """Each slot of a task has a row of the design, which gives its option's utility."""

    pairs: DesignRows  # task after task, and slot after slot
    options: np.ndarray  # (tasks, slots)
    is_offered: np.ndarray  # (tasks, slots): a task's first slots are

    def __len__(self) -> int:
        return len(self.options)

    def take(self, which: slice | np.ndarray) -> OptionRows:
        slots = self.options.shape[1]
        if isinstance(which, slice):
            start, stop, _ = which.indices(len(self))
            chosen: slice | np.ndarray = slice(start * slots, stop * slots)
        else:
            chosen = (which[:, None] * slots + np.arange(slots)).ravel()
        return OptionRows(self.pairs.take(chosen), self.options[which], self.is_offered[which])

    def only(self, columns: np.ndarray) -> np.ndarray:
        """(columns, pairs), less each task's mean, which no choice depends on."""
        values, is_offered = self.pairs.only(columns).reshape(len(columns), *self.options.shape), self.is_offered
        means = (values * is_offered).sum(axis=2, keepdims=True) / is_offered.sum(axis=1, keepdims=True)
        return ((values - means) * is_offered).reshape(len(columns), -1)

    def shares(self, utilities: np.ndarray) -> np.ndarray:
        """(tasks, slots, draws), from (pairs, draws), which it overwrites."""
        shares = utilities.reshape(*self.options.shape, -1)
        shares[~self.is_offered] = -np.inf
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares


def sparse_matrix(rows: DesignRows, columns: int) -> Any:
    """(rows, columns)."""
    from scipy import sparse

    places = np.vstack([np.broadcast_to(np.arange(len(rows.dense))[:, None], rows.dense.shape), rows.slots])
    values, starts = np.vstack([rows.dense, rows.values]), len(places) * np.arange(len(rows) + 1)
    return sparse.csr_array((values.T.ravel(), places.T.ravel(), starts), (len(rows), columns))
