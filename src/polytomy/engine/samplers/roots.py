"""Square roots of a covariance: `white @ root` has that covariance when `white` is standard normal."""

from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from polytomy.engine.devices import Array
from polytomy.engine.parameters import Parameters
from polytomy.engine.whitening import inverse_cholesky
from polytomy.machine import cores
from polytomy.parallel import parallel_map, spans

_WORTH_THREADS = 900  # parameters
_WORTH_BLOCKS, _MOST_LEFT = 600, 0.3  # parameters, and the share of them that is in no block
_SWEEPS = 3  # of subspace iteration
_NEGLIGIBLE = 0.05  # a relative error in a precision


@dataclass(frozen=True)
class DenseRoot:
    matrix: Array

    def colour(self, white: Array) -> Array:
        return _product(white, self.matrix)

    def pull_back(self, gradient: Array) -> Array:
        return _product(gradient, self.matrix.T)

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Before any stretching, when the matrix is still triangular."""
        from scipy.linalg import solve_triangular

        return solve_triangular(self.matrix, vectors.T, lower=True, trans="T").T

    def stretched(self, directions: np.ndarray, factors: np.ndarray) -> DenseRoot:
        """Along orthonormal white directions (parameters, count)."""
        return DenseRoot(self.matrix + (directions * (factors - 1)) @ (directions.T @ self.matrix))

    def on(self, xp: ModuleType, dtype: type) -> DenseRoot:
        return DenseRoot(xp.asarray(self.matrix, dtype))


def _product(vectors: Array, matrix: Array) -> Array:
    vectors = vectors.astype(matrix.dtype, copy=False)
    if len(matrix) < _WORTH_THREADS or not isinstance(matrix, np.ndarray):
        return vectors @ matrix
    shares = spans(len(matrix), -(-len(matrix) // cores()))
    return np.hstack(parallel_map(lambda own: vectors @ matrix[:, own], shares))


@dataclass(frozen=True)
class BlockRoot:
    """Small blocks along the diagonal, plus `left @ right`. Its cost grows only linearly with a factor's levels."""

    places: np.ndarray  # (levels, side): of each block's parameters. The rest of the diagonal holds ones
    blocks: np.ndarray  # (levels, side, side)
    left: np.ndarray  # (parameters, rank)
    right: np.ndarray  # (rank, parameters)

    @classmethod
    def of(cls, curvature: np.ndarray, prior_precision: np.ndarray, places: np.ndarray) -> BlockRoot:
        """The curvature is an arrowhead. The prior also ties the levels together, but in only a few directions."""
        size, own = len(curvature), (places[:, :, None], places[:, None])
        rest = np.setdiff1d(np.arange(size), places)
        blocks = inverse_cholesky(curvature[own] + prior_precision[own])
        explained = blocks @ curvature[places.reshape(-1, 1), rest].reshape(*places.shape, -1)
        flat = explained.reshape(places.size, -1)
        schur = curvature[np.ix_(rest, rest)] + prior_precision[np.ix_(rest, rest)] - flat.T @ flat
        factor = inverse_cholesky(schur[None])[0]

        left, right = np.zeros((size, len(rest))), np.zeros((len(rest), size))
        left[rest] = np.eye(len(rest))
        right[:, rest] = factor - np.eye(len(rest))
        right[:, places.ravel()] = -factor @ (blocks.mT @ explained).reshape(flat.shape).T
        arrowhead = cls(places, blocks, left, right)
        return arrowhead._corrected(curvature + prior_precision, count=4 * places.shape[1] + 8)

    def _corrected(self, precision: np.ndarray, count: int) -> BlockRoot:
        """In those of `count` directions where it is furthest from a root of this precision's inverse."""
        basis = np.random.default_rng(0).standard_normal((count, len(precision)))
        for _ in range(_SWEEPS):
            error = self.pull_back(self.colour(basis) @ precision) - basis
            basis = np.linalg.qr(error.T)[0].T
        coloured = self.colour(basis)
        precisions, axes = np.linalg.eigh(coloured @ precision @ coloured.T)
        is_off = abs(precisions - 1) > _NEGLIGIBLE
        return self.stretched(basis.T @ axes[:, is_off], precisions[is_off] ** -0.5)

    def colour(self, white: np.ndarray) -> np.ndarray:
        white = white.astype(self.left.dtype, copy=False)
        return self._by_block(white, self.blocks) + white @ self.left @ self.right

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        gradient = gradient.astype(self.left.dtype, copy=False)
        return self._by_block(gradient, self.blocks.mT) + gradient @ self.right.T @ self.left.T

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """By Woodbury's identity."""
        inverses = np.linalg.inv(self.blocks)
        white, right = self._by_block(vectors, inverses), self._by_block(self.right, inverses)
        core = np.eye(len(right)) + right @ self.left
        return white - white @ self.left @ np.linalg.solve(core, right)

    def stretched(self, directions: np.ndarray, factors: np.ndarray) -> BlockRoot:
        left = np.hstack([self.left, directions * (factors - 1)])
        return replace(self, left=left, right=np.vstack([self.right, self.colour(directions.T)]))

    def on(self, xp: ModuleType, dtype: type) -> BlockRoot:
        assert xp is np
        return BlockRoot(self.places, *(own.astype(dtype) for own in (self.blocks, self.left, self.right)))

    def _by_block(self, vectors: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        result = vectors.copy()
        result[:, self.places] = (vectors[:, self.places].swapaxes(0, 1) @ blocks).swapaxes(0, 1)
        return result


type Root = DenseRoot | BlockRoot


def level_places(curvature: np.ndarray, parameters: Parameters) -> np.ndarray | None:
    """The parameters (columns, logits) of columns that share no row, as a factor's do. None if they are too few."""
    if parameters.size < _WORTH_BLOCKS:
        return None
    places = parameters.places[~parameters.shared]
    meets = curvature[np.ix_(places[:, 0], places[:, 0])] != 0
    is_free, chosen = np.ones(len(places), bool), []
    for column in np.argsort(meets.sum(axis=1), kind="stable"):
        if is_free[column]:
            chosen.append(column)
            is_free &= ~meets[column]
    places = places[np.sort(np.array(chosen, int))]
    return places if places.size > (1 - _MOST_LEFT) * parameters.size else None
