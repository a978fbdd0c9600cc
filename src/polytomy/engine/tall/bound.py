"""A bound on what a quadratic leaves out of each row's softmax likelihood.

Let a displacement change a row's log odds by `c`, whose range over the branches is R. Along it the third derivative
of the log normaliser is at most R times the second (Bach, 2010), so the remainder of one observation has

    |remainder| <= Var(c) * R * growth(R),    growth(R) = (exp(R) - 1 - R - R**2 / 2) / R**3.

With the row whitened to `u`, and `h = u @ u` its leverage, Cauchy-Schwarz splits that into a *weight*, which depends
on the row alone, times a *scale*, which depends on the displacement alone. It holds for any whitening.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytomy.engine.blocks import Block
from polytomy.engine.families.softmax import SoftmaxShares
from polytomy.engine.matrices import dense

_MARGIN = 1.2  # rates above the bound keep every factor of the estimate clear of zero


@dataclass(frozen=True)
class WhiteRows:
    """A block's rows as the bound sees them."""

    white: np.ndarray  # (columns, rows)
    shares: np.ndarray  # (branches, rows), at the centre
    leverages: np.ndarray  # (rows,)


@dataclass(frozen=True)
class Bound:
    centre: np.ndarray  # (columns, logits): where the quadratic touches the likelihood
    whitening: np.ndarray  # (columns, columns), in the blocks' precision
    prevalence: np.ndarray  # (branches,): each one's share of the observations
    spreads: np.ndarray  # (branches,): any positive numbers will do, and the typical `squares` do best
    most_leverage: float = np.inf  # rows past it are *heavy*: they stay out of the quadratic

    @cached_property
    def colouring(self) -> np.ndarray:
        return np.linalg.inv(self.whitening.astype(float))

    def rows(self, block: Block) -> WhiteRows:
        matrix = dense(block.matrix)
        white = self.whitening[:, block.columns] @ matrix
        logits = self.centre[block.columns].T.astype(matrix.dtype) @ matrix
        return WhiteRows(white, np.array(SoftmaxShares(logits, safe=False).branches), leverages(white))

    def weights(self, rows: WhiteRows, totals: np.ndarray) -> np.ndarray:
        """(rows,), and zero for the heavy ones."""
        light = totals * (rows.leverages <= self.most_leverage)
        return (self.spreads @ rows.shares) * (light * rows.leverages * np.sqrt(rows.leverages))

    def displacements(self, position: np.ndarray) -> np.ndarray:
        """(chains, columns, logits), such that `white row @ displacement` is the change in its log odds."""
        return self.colouring.T @ (position.reshape(-1, *self.centre.shape) - self.centre)

    def sizes(self, displacements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squares (chains, branches) of each branch's distance from their mean, and the most between any two."""
        branches = np.concatenate([displacements, np.zeros_like(displacements[..., :1])], axis=2)
        branches -= (branches @ self.prevalence)[..., None]
        products = branches.transpose(0, 2, 1) @ branches
        squares = products.diagonal(axis1=1, axis2=2)
        return squares, np.sqrt((squares[:, None] + squares[..., None] - 2 * products).max(axis=(1, 2)))

    def scales(self, displacements: np.ndarray) -> np.ndarray:
        """(chains,)."""
        squares, diameters = self.sizes(displacements)
        ranges = diameters * np.sqrt(self.most_leverage)
        return _MARGIN * (squares / self.spreads).max(axis=1) * diameters * _growth(ranges)


def leverages(white: np.ndarray) -> np.ndarray:
    return np.einsum("cr,cr->r", white, white)


def remainders(changes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of one observation's log likelihood beyond its quadratic. Both arguments are (logits, ...)."""
    weighted = shares * changes
    mean, square = weighted.sum(axis=0), np.einsum("l...,l...->...", weighted, changes)
    return mean + 0.5 * (square - mean * mean) - np.log1p(np.einsum("l...,l...->...", shares, np.expm1(changes)))


def _growth(ranges: np.ndarray) -> np.ndarray:
    """It rises with the range, so a floor keeps it a bound and spares the cancellation near zero."""
    ranges = np.clip(ranges, 0.01, 500)
    return (np.expm1(ranges) - ranges - ranges**2 / 2) / ranges**3
