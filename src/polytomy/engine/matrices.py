"""A block's matrix (columns, rows), dense or indexed, and the three products that a likelihood takes with it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.engine.devices import Array


@dataclass(frozen=True)
class Indexed:
    """Dense columns, then scattered ones, then those of *stacked* levels.

    Stacked rows run (depth, levels): the first row of every level, then the second. A level's effect is then added by
    broadcasting and its gradient is a sum along an axis, which is far cheaper than indexing.
    """

    dense: np.ndarray  # (columns, rows)
    scattered: Any = None  # a sparse (columns, rows)
    stacked: np.ndarray | None = None  # (width, depth, levels): each row's values in its level's columns

    @property
    def shape(self) -> tuple[int, int]:
        levels = 0 if self.stacked is None else self.stacked[:, 0].size
        return self.leading + levels, self.dense.shape[1]

    @cached_property
    def sparse(self) -> Any:
        """All but the dense columns."""
        from scipy import sparse

        parts = [] if self.scattered is None else [self.scattered]
        if self.stacked is not None:
            place, depth, level = np.indices(self.stacked.shape).reshape(3, -1)
            width, _, levels = self.stacked.shape
            parts.append(sparse.csr_array((self.stacked.ravel(), (level * width + place, depth * levels + level))))
        return sparse.vstack(parts, "csr")

    def add_products(self, coefficients: np.ndarray, out: np.ndarray) -> None:
        """Of all but the dense columns: `out += coefficients.T @ matrix`."""
        if self.scattered is not None:
            out += (self._scattered_rows @ coefficients[len(self.dense) : self.leading]).T
        if self.stacked is not None:
            width, depth, levels = self.stacked.shape
            effects = np.ascontiguousarray(coefficients[self.leading :].reshape(levels, width, -1).transpose(1, 2, 0))
            by_depth = out.reshape(-1, depth, levels)
            for own, values in zip(effects[:, :, None], self._values):
                by_depth += own if values is None else own * values

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """`weights` is (rows, count), and best the transpose of a contiguous array."""
        parts = [self.dense @ weights]
        if self.scattered is not None:
            parts.append(self.scattered @ np.ascontiguousarray(weights))
        if self.stacked is not None:
            by_depth = weights.T.reshape(-1, *self.stacked.shape[1:])
            sums = [(by_depth if values is None else by_depth * values).sum(axis=1).T for values in self._values]
            parts.append(np.stack(sums, axis=1).reshape(-1, len(by_depth)))
        return np.concatenate(parts)

    def grams(self, weights: np.ndarray) -> np.ndarray:
        """(count, leading columns, columns): their products under each of the weights (count, rows)."""
        first, grams = len(self.dense), np.empty((len(weights), self.leading, self.shape[0]))
        for gram, own in zip(grams, weights):
            if first:
                gram[:first] = (self @ (self.dense * own).T).T
            if self.scattered is not None:
                gram[first:, :first] = gram[:first, first : self.leading].T
                gram[first:, first:] = (self.scattered.multiply(own) @ self.sparse.T).toarray()
        return grams

    def level_information(self, weights: np.ndarray) -> np.ndarray:
        """(levels, width, logits, width, logits), from each row's weights (logits, logits, rows)."""
        assert self.stacked is not None
        by_depth = weights.reshape(*weights.shape[:2], *self.stacked.shape[1:])
        return np.einsum("ijdg,abdg->giajb", self.stacked[:, None] * self.stacked.astype(float), by_depth)

    @cached_property
    def leading(self) -> int:
        """How many columns are not stacked."""
        return len(self.dense) + (0 if self.scattered is None else self.scattered.shape[0])

    @cached_property
    def _scattered_rows(self) -> Any:
        return self.scattered.T

    @cached_property
    def _values(self) -> list[np.ndarray | None]:
        """None for an intercept's, which need no product."""
        assert self.stacked is not None
        return [None if (own == 1).all() else own for own in self.stacked]


Matrix = Array  # or an Indexed


def dense(matrix: Matrix) -> Array:
    return np.vstack([matrix.dense, matrix.sparse.toarray()]) if isinstance(matrix, Indexed) else matrix


def largest_sizes(matrix: Matrix) -> Array:
    """Of each column."""
    if isinstance(matrix, Indexed):
        return np.concatenate([largest_sizes(matrix.dense), abs(matrix.sparse).max(axis=1).toarray().ravel()])
    return np.maximum(matrix.max(axis=1), -matrix.min(axis=1))


def linear_predictors(coefficients: Array, matrix: Matrix, logits: int, out: Array = None) -> Array:
    """(columns, logits * chains) and (columns, rows) give (logits, chains, rows), in the flat `out` if given."""
    shape = (coefficients.shape[1], matrix.shape[1])
    out = None if out is None else out[: math.prod(shape)].reshape(shape)
    if isinstance(matrix, Indexed):
        product = np.matmul(coefficients[: len(matrix.dense)].T, matrix.dense, out=out)
        matrix.add_products(coefficients, product)
    else:
        product = np.matmul(coefficients.T, matrix, out=out)
    return product.reshape(logits, -1, shape[1])


def block_information(matrix: Matrix, weights: Array) -> Array:
    """(columns, logits, columns, logits), from each row's weights (logits, logits, rows) and in their precision.

    The first axis leaves out any stacked columns, which meet only those of their own level.
    """
    is_indexed, logits = isinstance(matrix, Indexed), len(weights)
    weights = weights.copy()  # contiguous
    result = np.empty_like(
        weights, shape=(matrix.leading if is_indexed else len(matrix), logits, matrix.shape[0], logits)
    )
    matrix = matrix if is_indexed else matrix.astype(weights.dtype, copy=False)
    if isinstance(matrix, np.ndarray) and 4 * len(matrix) < logits * (logits + 1):
        return _by_products(matrix, weights)
    for first in range(logits):
        grams = matrix.grams(weights[first, first:]) if is_indexed else _grams(matrix, weights[first, first:])
        result[:, first, :, first:] = grams.transpose(1, 2, 0)
        result[:, first:, :, first] = grams.transpose(1, 0, 2)
    return result


def _by_products(matrix: Array, weights: Array) -> Array:
    """The same in one matrix product, which is half the work. It pays where the weights outnumber the columns."""
    products = np.concatenate([matrix[: place + 1] * column for place, column in enumerate(matrix)])
    distinct = np.concatenate([own[: place + 1] for place, own in enumerate(weights)])
    return (products @ distinct.T)[_in_triangle(len(matrix))[:, None, :, None], _in_triangle(len(weights))[:, None]]


def _in_triangle(size: int) -> np.ndarray:
    """(size, size): each entry's place among those of a symmetric matrix's lower triangle."""
    rows, columns = np.indices((size, size))
    larger = np.maximum(rows, columns)
    return larger * (larger + 1) // 2 + np.minimum(rows, columns)


def _grams(matrix: Array, weights: Array) -> Array:
    """(count, columns, columns): the products of the columns under each of the weights (count, rows)."""
    columns, rows = matrix.shape
    return ((weights[:, None] * matrix).reshape(-1, rows) @ matrix.T).reshape(-1, columns, columns)
