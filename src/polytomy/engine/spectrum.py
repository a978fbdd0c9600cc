"""A whitening for any scales from one eigendecomposition, in place of a factorisation for each.

In a suitable basis both the data's precision and that of one scale's prior are diagonal, so the scale only stretches
the basis. Parameters under any further scales stay *apart*, and are factorised as usual. What the levels of the largest
factor explain is held as it is at one value of their own scales. Any change of variables is valid, so that costs no
exactness.
"""

from dataclasses import dataclass, replace

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.priors.joint import NormalPrior
from polytomy.engine.whitening import Triangular, Whitening, inverse_cholesky, level_factors, unexplained


class Spectrum:
    def __init__(self, curvature: Curvature, prior: NormalPrior) -> None:
        """`prior` is at one chain's scales."""
        self._curvature, leading, weights = curvature, len(curvature.dense), prior.weights[0]
        pieces = prior.joint.leading_pieces.reshape(-1, leading, leading)
        data = unexplained(curvature, level_factors(curvature, prior))[0] + pieces[0]
        governed = pieces.diagonal(axis1=1, axis2=2) > 0
        governed[0] = False  # that piece has no scale
        self._largest = int(governed.sum(axis=1).argmax())
        is_apart = np.delete(governed, self._largest, axis=0).any(axis=0)
        self.apart, inside = np.flatnonzero(is_apart), np.ix_(~is_apart, ~is_apart)

        piece = pieces[self._largest][inside] * governed[self._largest].any()
        factor = inverse_cholesky((data[inside] + weights[self._largest] * piece)[None])[0]
        vectors = np.linalg.eigh(factor @ piece @ factor.T)[1].T @ factor
        self._data, self._piece = (np.vecdot(vectors @ own, vectors).clip(0) for own in (data[inside], piece))
        self.basis, self.inverse = np.zeros((len(vectors), leading)), np.zeros((leading, len(vectors)))
        self.basis[:, ~is_apart], self.inverse[~is_apart] = vectors, np.linalg.inv(vectors)
        self.cross = data[is_apart] @ self.basis.T
        self._apart_pieces = np.array([data, *pieces[1:]])[:, self.apart[:, None], self.apart]

    def __call__(self, prior: NormalPrior) -> Whitening:
        sds, apart = 1 / np.sqrt(self._data + prior.weights[:, self._largest, None] * self._piece), None
        if len(self.apart):
            explained = self.cross * sds[:, None]
            own = np.tensordot(prior.weights[:, 1 : len(self._apart_pieces)], self._apart_pieces[1:], 1)
            apart = Triangular(inverse_cholesky(self._apart_pieces[0] + own - explained @ explained.mT))
        return Whitening(self._curvature.coupling, Stretched(self, sds, apart), level_factors(self._curvature, prior))


@dataclass(frozen=True)
class Stretched:
    """A `Root`. Its white vectors end with the parameters that stand apart."""

    spectrum: Spectrum
    sds: np.ndarray  # (chains, vectors of the basis)
    apart: Triangular | None

    def colour(self, white: np.ndarray) -> np.ndarray:
        spectrum, count = self.spectrum, self.sds.shape[1]
        if self.apart is None:
            return (white * self.sds) @ spectrum.basis
        own = self.apart.colour(white[:, count:])
        vectors = ((white[:, :count] - own @ spectrum.cross * self.sds) * self.sds) @ spectrum.basis
        vectors[:, spectrum.apart] = own
        return vectors

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        along = gradient @ self.spectrum.basis.T * self.sds
        if self.apart is None:
            return along
        own = gradient[:, self.spectrum.apart] - (along * self.sds) @ self.spectrum.cross.T
        return np.hstack([along, self.apart.pull_back(own)])

    def whiten(self, vectors: np.ndarray, pulled_back: np.ndarray) -> np.ndarray:
        along = vectors @ self.spectrum.inverse / self.sds
        if self.apart is None:
            return along
        own = vectors[:, self.spectrum.apart]
        white = np.linalg.solve(self.apart.factors.mT, own[..., None])[..., 0]
        return np.hstack([along + own @ self.spectrum.cross * self.sds, white])

    def log_determinant(self) -> np.ndarray:
        """Less the basis's own, which is the same at any scales."""
        return np.log(self.sds).sum(axis=1) + (self.apart.log_determinant() if self.apart else 0)

    def where(self, chosen: np.ndarray, other: Stretched) -> Stretched:
        apart = self.apart.where(chosen, other.apart) if self.apart and other.apart else None
        return replace(self, sds=np.where(chosen[:, None], self.sds, other.sds), apart=apart)
