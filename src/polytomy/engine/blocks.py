"""Rows of the design, cut into blocks that fit the processor's cache."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from polytomy.engine.devices import Array
from polytomy.machine import cores
from polytomy.parallel import parallel_map, spans

CACHE_ELEMENTS = 1 << 17  # half a megabyte of float32
GPU_ELEMENTS = 1 << 26
_WORTH_A_THREAD = 100_000
_INDEXED_ROWS = 1024
_SPARSE_BEYOND = 128  # columns; below this a dense product wins even on indicators


@dataclass(frozen=True)
class DesignRows:
    """A factor with many levels costs one slot a row, not one column a level."""

    dense: np.ndarray  # (dense columns, rows): the design's first columns
    slots: np.ndarray  # (slots, rows): the index of a further column
    values: np.ndarray  # (slots, rows): its value there

    def __len__(self) -> int:
        return self.dense.shape[1]

    def take(self, which: slice | np.ndarray) -> "DesignRows":
        return DesignRows(self.dense[:, which], self.slots[:, which], self.values[:, which])

    def only(self, columns: np.ndarray) -> np.ndarray:
        """The dense matrix (columns, rows) of some columns, given in order."""
        matrix, is_dense = np.zeros((len(columns), len(self))), columns < len(self.dense)
        matrix[is_dense] = self.dense[columns[is_dense]]
        slot, row = np.nonzero(np.isin(self.slots, columns[~is_dense]))
        matrix[np.searchsorted(columns, self.slots[slot, row]), row] = self.values[slot, row]
        return matrix

    def widened(self, columns: int) -> "DesignRows":
        """With every one of the design's columns dense."""
        return DesignRows(self.only(np.arange(columns)), self.slots[:0], self.values[:0])

    def compact(self, dtype: type, allow_sparse: bool = True) -> tuple[slice | np.ndarray, Any]:
        """The columns that these rows touch, and the (touched columns, rows) matrix over them."""
        first = len(self.dense)
        if not len(self.slots):
            return slice(0, first), np.ascontiguousarray(self.dense, dtype)
        touched, local = np.unique(self.slots, return_inverse=True)
        columns = np.concatenate([np.arange(first), touched])
        where = local.reshape(self.slots.shape), np.broadcast_to(np.arange(len(self)), self.slots.shape)
        if allow_sparse and len(touched) > max(_SPARSE_BEYOND, 4 * first):
            from scipy import sparse

            entries = (self.values.ravel(), (where[0].ravel(), where[1].ravel()))
            indexed = sparse.coo_array(entries, shape=(len(touched), len(self)))
            return columns, sparse.vstack([sparse.coo_array(self.dense), indexed], "csc", dtype)
        matrix: np.ndarray = np.zeros((len(columns), len(self)), dtype)
        matrix[:first] = self.dense
        matrix[first:][where] = self.values
        return columns, matrix


@dataclass(frozen=True)
class Block:
    columns: Any  # a slice or an index array
    matrix: Any  # (touched columns, rows), dense or sparse
    totals: Array  # (rows,): observations on each row
    observed: Array  # (touched columns, logits): matrix @ counts, all that the likelihood needs of the outcome
    counts: np.ndarray  # (branches, rows), on the host: for choosing some of the rows


def make_blocks(
    rows: DesignRows, counts: np.ndarray, dtype: type, xp: ModuleType = np, places: np.ndarray | None = None
) -> list[Block]:
    """`counts` is (branches, rows), with the baseline last. Rows that reach no branch are left out.

    `places` renumbers the columns, and must keep their order.
    """
    totals = counts.sum(axis=0)
    if not totals.all():
        reached = np.flatnonzero(totals)
        rows, counts, totals = rows.take(reached), counts[:, reached], totals[reached]
    most = max((CACHE_ELEMENTS if xp is np else GPU_ELEMENTS) // (16 * (len(counts) - 1)), 128)
    if len(rows.slots):
        most = min(most, _INDEXED_ROWS if xp is np else 8 * _INDEXED_ROWS)
    blocks = []
    for span in spans(len(rows), most):
        columns, matrix = rows.take(span).compact(dtype, allow_sparse=xp is np)
        columns = columns if places is None else places[columns]
        rounded: np.ndarray = totals[span].astype(dtype)
        # From the rounded numbers, so that both halves of the log likelihood describe the same data.
        observed = matrix.astype(np.float64) @ (counts[:-1, span] * (rounded / totals[span])).T
        if xp is not np:
            columns = columns if isinstance(columns, slice) else xp.asarray(columns)
            matrix, rounded, observed = xp.asarray(matrix), xp.asarray(rounded), xp.asarray(observed)
        blocks.append(Block(columns, matrix, rounded, observed, counts[:, span].astype(dtype)))
    return blocks


def linear_predictors(coefficients: Array, matrix: Any, logits: int, out: Array = None) -> Array:
    """(columns, logits * chains) and (columns, rows) give (logits, chains, rows), in the flat `out` if given."""
    shape = (coefficients.shape[1], matrix.shape[1])
    if hasattr(matrix, "toarray"):
        product = (coefficients.T @ matrix).copy()  # a sparse product comes back transposed
    else:
        product = np.matmul(coefficients.T, matrix, out=None if out is None else out[: math.prod(shape)].reshape(shape))
    return product.reshape(logits, -1, shape[1])


def dense(matrix: Any) -> Array:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


Kernel = Callable[..., tuple[Array, ...]]


class Store(Protocol):
    """Whatever holds the blocks: this process, a GPU or other machines."""

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        """Sum `kernel(blocks, *arguments)` over all blocks. `work` estimates the elements touched.

        If an argument is a random generator, each share of the blocks gets an independent one.
        """


def for_each_share(arguments: tuple[Any, ...], shares: int) -> list[tuple[Any, ...]]:
    columns = [own.spawn(shares) if isinstance(own, np.random.Generator) else [own] * shares for own in arguments]
    return [tuple(column[share] for column in columns) for share in range(shares)]


def add_up(parts: Sequence[tuple[Array, ...]]) -> tuple[Array, ...]:
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*parts))


@dataclass(frozen=True)
class OfKind:
    """Those of a store's blocks that have one class."""

    store: Store
    kind: type

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        return self.store.total(_of_kind, work, self.kind, kernel, *arguments)

    def gathered(self) -> list[Any]:
        return self.total(_listed, 0)[0]


def _of_kind(blocks: list[Any], kind: type, kernel: Kernel, *arguments: Any) -> tuple[Array, ...]:
    return kernel([block for block in blocks if type(block) is kind], *arguments)


def _listed(blocks: list[Any]) -> tuple[list[Any]]:
    return (blocks,)


class LocalStore:
    def __init__(self, blocks: list[Any], threaded: bool = True) -> None:
        self.blocks = blocks
        # By cores, not by threads: the order of the sum decides the draws, which a cap must not change.
        shares = min(cores(), len(blocks)) if threaded else 1
        self._shares = [blocks[first::shares] for first in range(shares)]

    def total(self, kernel: Kernel, work: float, *arguments: Any) -> tuple[Array, ...]:
        if work < _WORTH_A_THREAD * len(self._shares) or len(self._shares) < 2:
            return kernel(self.blocks, *arguments)
        calls = list(zip(self._shares, for_each_share(arguments, len(self._shares))))
        return add_up(parallel_map(lambda call: kernel(call[0], *call[1]), calls))
