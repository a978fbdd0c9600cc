"""The change of variables that turns a normal approximation into a standard normal.

A quadratic stands in for the log likelihood. With the prior's scales fixed, that gives the coefficients a
normal distribution with precision `curvature + prior precision`. Its Cholesky factor is found level by level
for the largest grouping factor, and densely for what is left (the Schur complement).

White vectors hold the leading parameters, then the first of every level, then the second, and so on.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy.linalg import lapack

from polytomy.engine.curvature import Curvature
from polytomy.engine.priors.joint import NormalPrior
from polytomy.errors import PolytomyError
from polytomy.parallel import spans


class Root(Protocol):
    """Of each chain's covariance of the leading parameters. The methods are those of `Whitening`."""

    def colour(self, white: np.ndarray) -> np.ndarray: ...

    def pull_back(self, gradient: np.ndarray) -> np.ndarray: ...

    def whiten(self, vectors: np.ndarray, pulled_back: np.ndarray) -> np.ndarray:
        """`pulled_back` is the answer if this root is exact."""

    def log_determinant(self) -> np.ndarray: ...

    def where(self, chosen: np.ndarray, other: Self) -> Self: ...


@dataclass(frozen=True)
class Triangular:
    factors: np.ndarray  # (chains, leading, leading): inverse Cholesky factor of the Schur complement

    def colour(self, white: np.ndarray) -> np.ndarray:
        return white @ self.factors[0] if len(self.factors) == 1 else np.vecmat(white, self.factors)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        return gradient @ self.factors[0].T if len(self.factors) == 1 else np.matvec(self.factors, gradient)

    def whiten(self, vectors: np.ndarray, pulled_back: np.ndarray) -> np.ndarray:
        return pulled_back

    def log_determinant(self) -> np.ndarray:
        return np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def where(self, chosen: np.ndarray, other: Triangular) -> Triangular:
        return Triangular(np.where(chosen[:, None, None], self.factors, other.factors))


@dataclass(frozen=True)
class Whitening:
    """A root T of each chain's covariance, so that `T @ standard normal` has that covariance."""

    cross: Any  # a Curvature's `coupling`
    root: Root
    diagonal: np.ndarray  # (side, side, chains, levels): inverse Cholesky factor of each level's block

    @classmethod
    def of(cls, curvature: Curvature, prior: NormalPrior) -> Whitening:
        diagonal = level_factors(curvature, prior)
        schur = prior.leading_precision()
        schur += unexplained(curvature, diagonal)
        return cls(curvature.coupling, Triangular(inverse_cholesky(schur)), diagonal)

    @property
    def dense(self) -> np.ndarray:
        """(chains, leading, leading), of an exact one."""
        assert isinstance(self.root, Triangular)
        return self.root.factors

    def colour(self, white: np.ndarray) -> np.ndarray:
        """T @ white."""
        if not len(self.diagonal):
            return self.root.colour(white)
        (side, _, _, levels), leading = self.diagonal.shape, self.cross.shape[1]
        head = self.root.colour(white[:, :leading])
        shift = self.pull_back_levels((self.cross @ head.T).T.reshape(-1, side, levels))
        own = self.colour_levels(white[:, leading:].reshape(-1, side, levels) - shift)
        return joined(head, own)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """T' @ gradient: the gradient with respect to the white variables."""
        if not len(self.diagonal):
            return self.root.pull_back(gradient)
        (side, _, _, levels), (chains, leading) = self.diagonal.shape, (len(gradient), self.cross.shape[1])
        tail = self.pull_back_levels(gradient[:, leading:].reshape(chains, levels, side).transpose(0, 2, 1))
        head = gradient[:, :leading] - self.colour_levels(tail).reshape(chains, -1) @ self.cross
        return np.concatenate([self.root.pull_back(head), tail.reshape(chains, -1)], axis=1)

    def whiten(self, vectors: np.ndarray, weighted: np.ndarray) -> np.ndarray:
        """The inverse of `colour`. `weighted` is the precision times the vectors."""
        white, leading = self.pull_back(weighted), self.cross.shape[1]
        white[:, :leading] = self.root.whiten(vectors[:, :leading], white[:, :leading])
        return white

    def colour_levels(self, white: np.ndarray) -> np.ndarray:
        """With the leading parameters held. Here and below, both arrays are (chains, side, levels)."""
        return np.einsum("jicg,cjg->cig", self.diagonal, white)

    def pull_back_levels(self, gradient: np.ndarray) -> np.ndarray:
        return np.einsum("ijcg,cjg->cig", self.diagonal, np.ascontiguousarray(gradient))

    def log_determinant(self) -> np.ndarray:
        return sum((np.log(own[at]).sum(axis=1) for at, own in enumerate(self.diagonal)), self.root.log_determinant())

    def where(self, chosen: np.ndarray, other: Whitening) -> Whitening:
        """This one for the chosen chains, and the other for the rest."""
        diagonal = np.where(chosen[:, None], self.diagonal, other.diagonal)
        return replace(self, root=self.root.where(chosen, other.root), diagonal=diagonal)


def joined(leading: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Positions, from their leading parameters and the levels' (chains, side, levels)."""
    (chains, side, levels), first = own.shape, leading.shape[1]
    position = np.empty((chains, first + side * levels))
    position[:, :first] = leading
    for place in range(side):
        position[:, first + place :: side] = own[:, place]
    return position


def level_factors(curvature: Curvature, prior: NormalPrior) -> np.ndarray:
    """A Whitening's `diagonal`."""
    if not len(curvature.diagonal):
        return np.empty((0, 0, len(prior.weights), 0))
    return _inverse_cholesky_of_small(curvature.diagonal_by_side[:, :, None] + prior.level_precision()[..., None])


def unexplained(curvature: Curvature, diagonal: np.ndarray) -> np.ndarray:
    """(chains, leading, leading): the curvature in the leading parameters, once the levels may follow them."""
    side, _, chains, levels = diagonal.shape
    result = np.tile(curvature.dense, (chains, 1, 1))
    cross = np.ascontiguousarray(curvature.cross_by_side.T).reshape(len(curvature.dense), side, levels)
    for span in spans(chains if cross.size else 0, 4_000_000 // max(cross.size, 1)):
        explained = np.einsum("ijcg,ljg->clig", diagonal[:, :, span], cross).reshape(-1, len(cross), side * levels)
        result[span] -= explained @ explained.mT
    return result


def inverse_cholesky(matrices: np.ndarray) -> np.ndarray:
    """In place, through LAPACK, as NumPy has no triangular inverse. A transposed view is in Fortran's order."""
    for matrix in matrices if matrices.size else ():
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failed:
            raise PolytomyError(
                "The posterior is too ill-conditioned for floating point: the prior is vastly wider or narrower "
                "than the data in some direction. Use standardize=True with a moderate sd, or drop collinear terms."
            )
        matrix[...] = lapack.dtrtri(factor, overwrite_c=True)[0].T
    return matrices


def _inverse_cholesky_of_small(matrices: np.ndarray) -> np.ndarray:
    """Gaussian elimination over the first two axes: for thousands of tiny matrices it beats a call for each."""
    result = np.zeros_like(matrices)
    for pivot in range(len(matrices)):
        result[pivot, pivot] = 1
        inverse = 1 / np.sqrt(matrices[pivot, pivot])
        result[pivot, : pivot + 1] *= inverse
        column = matrices[pivot + 1 :, pivot] * inverse
        result[pivot + 1 :, : pivot + 1] -= column[:, None] * result[pivot, : pivot + 1]
        matrices[pivot + 1 :, pivot + 1 :] -= column[:, None] * column
    return result
