"""Some rows of the design."""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.matrices import Indexed, Matrix

_SPARSE_BEYOND = 64  # columns; below this a dense product wins even on indicators


@dataclass(frozen=True)
class DesignRows:
    """A factor with many levels costs one slot a row, not one column a level."""

    dense: np.ndarray  # (dense columns, rows): the design's first columns
    slots: np.ndarray  # (slots, rows): the index of a further column
    values: np.ndarray  # (slots, rows): its value there

    def __len__(self) -> int:
        return self.dense.shape[1]

    def take(self, which: slice | np.ndarray) -> DesignRows:
        return DesignRows(self.dense[:, which], self.slots[:, which], self.values[:, which])

    def only(self, columns: np.ndarray) -> np.ndarray:
        """The dense matrix (columns, rows) of some columns, given in order."""
        matrix, is_dense = np.zeros((len(columns), len(self))), columns < len(self.dense)
        matrix[is_dense] = self.dense[columns[is_dense]]
        slot, row = np.nonzero(np.isin(self.slots, columns[~is_dense]))
        matrix[np.searchsorted(columns, self.slots[slot, row]), row] = self.values[slot, row]
        return matrix

    def widened(self, columns: int) -> DesignRows:
        """With every one of the design's columns dense."""
        return DesignRows(self.only(np.arange(columns)), self.slots[:0], self.values[:0])

    def compact(self, dtype: type, allow_sparse: bool = True) -> tuple[slice | np.ndarray, Matrix]:
        """The columns that these rows touch, and the (touched columns, rows) matrix over them."""
        first = len(self.dense)
        if not len(self.slots):
            return slice(0, first), np.ascontiguousarray(self.dense, dtype)
        touched, local = np.unique(self.slots, return_inverse=True)
        columns = np.concatenate([np.arange(first), touched])
        where = local.reshape(self.slots.shape), np.broadcast_to(np.arange(len(self)), self.slots.shape)
        if allow_sparse and len(touched) > _SPARSE_BEYOND:
            from scipy import sparse

            entries = (self.values.ravel(), (where[0].ravel(), where[1].ravel()))
            scattered = sparse.csc_array(entries, shape=(len(touched), len(self)), dtype=dtype)
            return columns, Indexed(np.ascontiguousarray(self.dense, dtype), scattered)
        matrix: np.ndarray = np.zeros((len(columns), len(self)), dtype)
        matrix[:first] = self.dense
        matrix[first:][where] = self.values
        return columns, matrix
