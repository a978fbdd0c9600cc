"""A softmax's likelihood over chosen pairs of a row and a branch, whose log odds are against the row's own branch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS
from polytomy.engine.curvature import Curvature
from polytomy.engine.families.base import SAFE_LOG_ODDS, Likelihood
from polytomy.engine.stores import LocalStore

_DENSE = 1 / 8  # of the rows, if a column is not zero on more
_TILE_SIZES, _TILE_OVERHEAD = 8 * np.arange(2, 33), 24  # pairs


@dataclass(frozen=True)
class PairBlock:
    """In tiles that each set one branch against one other, so that a tile is one matrix product."""

    dense: np.ndarray  # (tiles, pairs in a tile, dense columns)
    contrasts: np.ndarray  # (tiles, logits): one for the later branch, and minus one for the earlier
    scattered: Any  # a sparse (pairs, parameters) of the other columns
    row: np.ndarray  # (pairs,)
    summing: Any  # a sparse (rows, pairs), which skips the padding
    totals: np.ndarray  # (rows, 1)

    @cached_property
    def gathering(self) -> Any:
        """SciPy builds and checks a new matrix for each transpose."""
        return self.scattered.T


class PairLikelihood(Likelihood):
    def __init__(self, whole: Likelihood, design: Any, counts: np.ndarray, slopes: np.ndarray, chains: int) -> None:
        """`design` is a sparse (rows, columns). `counts` and `slopes` are (branches, rows).

        A row's own branch is its commonest. A slope multiplies another's log odds, and zero leaves that one out.
        """
        self._whole, self.parameters, self.dtype, self.xp = whole, whole.parameters, whole.dtype, np
        own, totals = counts.argmax(axis=0), counts.sum(axis=0)
        self._observed = beyond_own(design, counts)
        is_dense = np.bincount(design.indices, minlength=design.shape[1]) > _DENSE * len(own)
        self._dense = self.parameters.places[is_dense].T

        rows = np.flatnonzero(slopes.any(axis=0))
        rows = rows[np.argsort(own[rows], kind="stable")]  # so that a block has few kinds of tile
        ends = np.cumsum(np.count_nonzero(slopes, axis=0)[rows])
        self.rows, self.cost = len(rows), int(ends[-1])
        count = max(2 * round(self.cost * chains / (2 * CACHE_ELEMENTS)), 1)
        pieces = np.split(rows, np.searchsorted(ends, np.arange(1, count) * self.cost / count))
        self._store = LocalStore([_block(design[at], is_dense, own[at], slopes[:, at], totals[at]) for at in pieces])

    def __call__(
        self, position: np.ndarray, value: bool = True, gradient: bool = True, by_level: np.ndarray | None = None
    ) -> tuple[Any, Any]:
        assert by_level is None
        batch = np.ascontiguousarray(position.T, self.dtype)
        logs, dense, expected = self._store.total(_pass, len(position) * self.cost, batch[self._dense], batch, value)
        expected[self._dense] += dense
        return position @ self._observed - logs if value else None, self._observed - expected.T

    def curvature(self, position: np.ndarray) -> Curvature:
        return self._whole.curvature(position)


def beyond_own(design: Any, counts: np.ndarray) -> np.ndarray:
    """The likelihood's linear part, from the observations that are not in their row's own branch."""
    is_own = np.arange(len(counts))[:, None] == counts.argmax(axis=0)
    return (design.T @ (counts - is_own * counts.sum(axis=0))[:-1].T).ravel()


def _block(design: Any, is_dense: np.ndarray, own: np.ndarray, slopes: np.ndarray, totals: np.ndarray) -> PairBlock:
    from scipy import sparse

    (branch, row), branches, dtype = np.nonzero(slopes), len(slopes), design.dtype
    # A pair and its reverse share tiles, with the sign in the row.
    place, kinds, size = _tiled(np.minimum(branch, own[row]) * branches + np.maximum(branch, own[row]))
    indicators = np.eye(branches, branches - 1, dtype=dtype)
    contrasts = indicators[kinds % branches] - indicators[kinds // branches]
    rows = np.zeros(len(kinds) * size, np.intp)
    rows[place] = row
    signed = np.sign(branch - own[row]) * slopes[branch, row]
    spreading = sparse.csr_array((signed.astype(dtype), (place, row)), (len(rows), len(own)))
    dense = (spreading @ design[:, is_dense].toarray()).reshape(len(kinds), size, is_dense.sum())

    others = (spreading @ design[:, ~is_dense]).tocoo()
    entry, logit = np.nonzero(contrasts[others.row // size])
    pair, column = others.row[entry], np.flatnonzero(~is_dense)[others.col[entry]]
    entries = others.data[entry] * contrasts[pair // size, logit], (pair, column * (branches - 1) + logit)
    scattered = sparse.csr_array(entries, (len(rows), len(is_dense) * (branches - 1)))
    return PairBlock(dense, contrasts, scattered, rows, abs(spreading.T).sign(), totals[:, None].astype(dtype))


def _tiled(kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Places in equal tiles that each hold one kind. Also each tile's kind, and their size."""
    order = np.argsort(kinds, kind="stable")
    distinct, starts, counts = np.unique(kinds[order], return_index=True, return_counts=True)
    options = -(-counts // _TILE_SIZES[:, None])
    best = (options.sum(axis=1) * (_TILE_SIZES + _TILE_OVERHEAD)).argmin()
    tiles, size, place = options[best], int(_TILE_SIZES[best]), np.empty_like(order)
    place[order] = np.arange(len(order)) + np.repeat((np.cumsum(tiles) - tiles) * size - starts, counts)
    return place, np.repeat(distinct, tiles), size


def _pass(blocks: list[PairBlock], dense: np.ndarray, batch: np.ndarray, value: bool) -> tuple[np.ndarray, ...]:
    """The log normalisers' sum, and its gradient in `dense` (logits, columns, chains) and in `batch`'s other rows."""
    chains, flat = batch.shape[1], dense.reshape(len(dense), -1)
    logs, by_dense, by_others = np.zeros(chains), np.zeros(flat.shape), np.zeros(batch.shape)
    for block in blocks:
        tiles = block.dense @ (block.contrasts @ flat).reshape(len(block.dense), -1, chains)
        odds = tiles.reshape(-1, chains)
        if block.scattered.nnz:
            odds += block.scattered @ batch
        np.exp(odds.clip(-SAFE_LOG_ODDS, SAFE_LOG_ODDS, out=odds), out=odds)
        total = block.summing @ odds
        total += 1
        odds *= (block.totals / total).take(block.row, axis=0)
        by_dense += block.contrasts.T @ (block.dense.mT @ tiles).reshape(len(tiles), -1)
        if block.scattered.nnz:
            by_others += block.gathering @ odds
        if value:
            logs += block.totals[:, 0] @ np.log(total)
    return logs, by_dense.reshape(dense.shape), by_others
