"""The few passes over all the rows. Each is a kernel for `Store.total`, and so one round trip to Dask's workers."""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.blocks import Block, make_blocks
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.families.softmax import indicator_covariances
from polytomy.engine.matrices import block_information, dense
from polytomy.engine.tall.bound import Bound, WhiteRows, leverages


@dataclass(frozen=True)
class Chosen:
    """Some rows, with every column of the design."""

    matrix: np.ndarray  # (columns, rows)
    counts: np.ndarray  # (branches, rows)
    chances: np.ndarray  # (rows,): of having been chosen

    @classmethod
    def of(cls, block: Block, rows: np.ndarray, columns: int, chances: np.ndarray) -> Chosen:
        matrix = np.zeros((columns, len(rows)))
        matrix[block.columns] = dense(block.matrix)[:, rows]
        return cls(matrix, block.counts[:, rows], chances)

    @classmethod
    def join(cls, parts: list[Chosen]) -> Chosen:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*(vars(part).values() for part in parts))))

    def blocks(self, dtype: type) -> list[Block]:
        """Weighted to stand for all the rows."""
        rows = DesignRows(self.matrix, np.empty((0, len(self.chances)), int), self.matrix[:0])
        return make_blocks(rows, self.counts / self.chances, dtype, places=np.arange(len(self.matrix)))


@dataclass(frozen=True)
class Drawn:
    """Light rows, drawn with replacement in proportion to their weights in the bound."""

    table: np.ndarray  # (distinct rows, columns + logits + 1): the white row, its shares, and its total over its weight
    repeats: np.ndarray  # (distinct rows,)


def gram(blocks: list[Block], columns: int, branches: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum of squares and products over the observations, and each branch's count."""
    products, counts = np.zeros((columns, columns)), np.zeros(branches)
    for block in blocks:
        rooted, own = dense(block.matrix) * np.sqrt(block.totals, dtype=float), np.arange(columns)[block.columns]
        products[own[:, None], own] += rooted @ rooted.T
        counts += block.counts.sum(axis=1)
    return products, counts


def subsample(
    blocks: list[Block], whitening: np.ndarray, by_leverage: float, by_branch: np.ndarray, rng: np.random.Generator
) -> tuple[list[Chosen]]:
    """Rows with high leverage or a rare branch are the likeliest, as they say what no others do."""
    parts = []
    for block in blocks:
        own = leverages(whitening[:, block.columns] @ dense(block.matrix))
        chances = np.maximum(by_leverage * own * block.totals, by_branch @ block.counts)
        rows = np.flatnonzero(rng.random(len(chances)) < chances)
        parts.append(Chosen.of(block, rows, len(whitening), np.minimum(chances[rows], 1)))
    return (parts,)


def expand(blocks: list[Block], bound: Bound, intensity: float, rng: np.random.Generator) -> tuple[object, ...]:
    """The light rows' score and information in white coordinates, their total weight, some of them, and the heavy."""
    (columns, logits), weight, drawn, heavy = bound.centre.shape, 0.0, [], []
    score, information = np.zeros((columns, logits)), np.zeros((columns, logits, columns, logits))
    for block in blocks:
        rows = bound.rows(block)
        is_light, shares = rows.leverages <= bound.most_leverage, rows.shares[:-1]
        totals = block.totals * is_light
        score += rows.white @ (block.counts[:-1] * is_light - shares * totals).T
        information += block_information(rows.white, indicator_covariances(shares) * totals)
        if len(outlying := np.flatnonzero(~is_light)):
            heavy.append(Chosen.of(block, outlying, columns, np.ones(len(outlying))))
        weights = bound.weights(rows, block.totals)
        weight += weights.sum()
        drawn.append(_drawn(rows, block.totals, weights, intensity, rng))
    return score, information, weight, drawn, heavy


def draw(blocks: list[Block], bound: Bound, intensity: float, rng: np.random.Generator) -> tuple[list[Drawn]]:
    """Each light row comes a Poisson number of times, whose mean is its weight times the `intensity`."""
    drawn = []
    for block in blocks:
        rows = bound.rows(block)
        drawn.append(_drawn(rows, block.totals, bound.weights(rows, block.totals), intensity, rng))
    return (drawn,)


def _drawn(
    rows: WhiteRows, totals: np.ndarray, weights: np.ndarray, intensity: float, rng: np.random.Generator
) -> Drawn:
    repeats = rng.poisson(intensity * weights)
    own = np.flatnonzero(repeats)
    parts = [rows.white.T[own], rows.shares[:-1].T[own], (totals[own] / weights[own])[:, None]]
    return Drawn(np.concatenate(parts, axis=1, dtype=rows.white.dtype), repeats[own])
