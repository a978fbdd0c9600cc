"""The softmax over each task's own options: the conditional logit (McFadden, 1974).

Its parameters are one flat vector, so only the passes over the blocks differ from the plain softmax's. Inside a block
the arrays are (options but the first, tasks, chains).
"""

from typing import Any

import numpy as np

from polytomy.engine.choice_blocks import ChoiceBlock
from polytomy.engine.families.softmax import Pass, SoftmaxLikelihood, exponentiate

_MOST_AVERAGED = 16  # chains, for a curvature


def _log_odds(block: ChoiceBlock, batch: np.ndarray) -> np.ndarray:
    """`batch` is (parameters, chains)."""
    leading, (levels, depth, side) = block.matrix.shape[1], block.own.shape
    odds = block.matrix @ batch[:leading]
    if levels:
        effects = np.empty((depth, levels, batch.shape[1]), odds.dtype)
        np.matmul(
            block.own, batch[leading:].reshape(-1, side, batch.shape[1])[block.levels], out=effects.swapaxes(0, 1)
        )
        odds += effects.reshape(odds.shape)
    return odds.reshape(-1, len(block.totals), batch.shape[1])


def _add_sums(total: np.ndarray, block: ChoiceBlock, weights: np.ndarray) -> None:
    """To (parameters, chains), add the rows under weights (rows, chains)."""
    leading, (levels, depth, side) = block.matrix.shape[1], block.own.shape
    total[:leading] += block.matrix.T @ weights
    if levels:
        by_level = weights.reshape(depth, levels, -1).swapaxes(0, 1)
        total[leading:].reshape(-1, side, weights.shape[1])[block.levels] += block.own.mT @ by_level


def _normalisers(blocks: list[ChoiceBlock], batches: list[np.ndarray], wanted: Pass) -> tuple[Any, ...]:
    values = [np.zeros((batch.shape[1], wanted.levels) if wanted.levels else batch.shape[1]) for batch in batches]
    expected = [np.zeros(batch.shape if wanted.gradient else ()) for batch in batches]
    batches = list(map(np.ascontiguousarray, batches))
    for block in blocks:
        for batch, value, sums in zip(batches, values, expected):
            odds = _log_odds(block, batch)
            total, _, shift = exponentiate(odds, wanted.safe, wanted.binary)
            if wanted.gradient:
                odds *= block.totals / total
                _add_sums(sums, block, odds.reshape(-1, batch.shape[1]))
            if wanted.value:
                logs = (np.log2 if wanted.binary else np.log)(total, out=total)
                if shift is not None:  # can be huge under separation, so float32 must not sum it
                    logs = np.add(logs, shift, dtype=np.float64)
                if wanted.levels:
                    value[:, block.levels] += (logs * block.totals).reshape(-1, len(block.levels), len(value)).sum(0).T
                else:
                    value += block.totals[:, 0] @ logs
    return (*values, *expected)


def _statistics(blocks: list[ChoiceBlock], zeros: np.ndarray) -> tuple[Any, ...]:
    observed, reach = np.zeros_like(zeros), np.zeros(len(zeros))
    for block in blocks:
        _add_sums(observed, block, block.counts[:, None])
        sizes, leading = abs(block.matrix).max(axis=0), block.matrix.shape[1]
        reach[:leading] = np.maximum(reach[:leading], sizes if isinstance(sizes, np.ndarray) else sizes.toarray())
        if len(block.levels):
            own = reach[leading:].reshape(-1, block.own.shape[2])
            own[block.levels] = np.maximum(own[block.levels], abs(block.own).max(axis=1))
    return observed, [reach], sum(len(block.counts) for block in blocks)


def _information(blocks: list[ChoiceBlock], batch: np.ndarray, logits: int, leading: int, side: int) -> tuple[Any, ...]:
    """A task's is the covariance of its rows under its probabilities: their mean square, less their mean's square."""
    batch = np.ascontiguousarray(batch[:, :: batch.shape[1] // _MOST_AVERAGED // 2 * 2 + 1])
    chains, levels = batch.shape[1], (len(batch) - leading) // side
    dense, by_level = np.zeros((leading, leading)), np.zeros((levels, side, leading + side))
    for block in blocks:
        shares = _log_odds(block, batch)
        shares /= exponentiate(shares)[0]
        rows = block.matrix.astype(float), block.own.swapaxes(0, 1).reshape(len(block.counts), -1).astype(float)
        terms = [(rows, (shares.mean(axis=2) * block.totals.T).ravel())]
        terms += [(_means(rows, shares[..., chain]), block.totals[:, 0] / -chains) for chain in range(chains)]
        for (matrix, own), weights in terms:
            dense += _as_dense(matrix.T @ (matrix * weights[:, None]))
            if count := len(block.levels):
                weighted = (own * weights[:, None]).reshape(-1, count, side).transpose(1, 2, 0)
                whole = np.hstack([_as_dense(matrix), own]).reshape(-1, count, leading + side)
                by_level[block.levels] += weighted @ whole.swapaxes(0, 1)
    cross = by_level[..., :leading].reshape(levels * side, leading)
    return np.hstack([dense, cross.T]), np.ascontiguousarray(by_level[..., leading:])


def _means(rows: tuple[Any, np.ndarray], shares: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of each task's rows, under shares (options but the first, tasks)."""
    if isinstance(rows[0], np.ndarray):
        return tuple(np.einsum("ot,otc->tc", shares, own.reshape(*shares.shape, own.shape[1])) for own in rows)
    from scipy import sparse

    task = np.tile(np.arange(shares.shape[1]), len(shares))
    summing = sparse.csr_array((shares.ravel(), (task, np.arange(len(task)))))
    return tuple(_as_dense(summing @ own) for own in rows)


def _as_dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class ChoiceLikelihood(SoftmaxLikelihood):
    passes = (_statistics, _normalisers, _information)
