"""Rows of the design, cut into blocks that fit the processor's cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from polytomy.engine.design_rows import DesignRows
from polytomy.engine.devices import Array
from polytomy.engine.matrices import Indexed, Matrix
from polytomy.engine.parameters import Parameters
from polytomy.parallel import spans

USUAL_CHAINS = 16
CACHE_ELEMENTS = 1 << 17  # half a megabyte of float32
GPU_ELEMENTS = 1 << 26
_GPU_ROWS = 1 << 16  # a float32 product over more would lose too many digits
_INDEXED_ROWS = 1024
_LEVELS_A_BLOCK = 16  # of those that are not stacked, as each is a dense column
_LEAST_STACKED, _MOST_DEPTH = 32, 64  # levels side by side, and rows in each
_MOST_PADDING = 1 / 8  # of a full block: about what it costs to start another


@dataclass(frozen=True)
class Levels:
    """Those of the largest grouping factor that a block's rows belong to."""

    numbers: np.ndarray
    starts: np.ndarray | None  # of each one's run of rows, unless they are stacked

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(chains, rows) to (chains, levels)."""
        if self.starts is None:
            return values.reshape(len(values), -1, len(self.numbers)).sum(axis=1)
        return np.add.reduceat(values, self.starts, axis=1)


@dataclass(frozen=True)
class Block:
    columns: Any  # a slice or an index array
    matrix: Matrix  # (touched columns, rows)
    totals: Array  # (rows,): observations on each row
    observed: Array  # (touched columns, logits): matrix @ counts, all that the likelihood needs of the outcome
    counts: np.ndarray  # (branches, rows), on the host: for choosing some of the rows
    levels: Levels | None = None


def most_chains(parameters: Parameters) -> int:
    """Many levels fill the arrays of few chains. And among thousands of R-hats, short chains' would fail by chance."""
    return USUAL_CHAINS // (1 if parameters.levels <= 250 else 2 if parameters.levels <= 2500 else 4)


def make_blocks(
    rows: DesignRows,
    counts: np.ndarray,
    dtype: type,
    xp: ModuleType = np,
    places: np.ndarray | None = None,
    parameters: Parameters | None = None,
) -> list[Block]:
    """`counts` is (branches, rows), with the baseline last. Rows that reach no branch are left out.

    `places` renumbers the columns, and must keep their order. Given the rows' `parameters`, blocks know their levels.
    """
    if not (is_reached := counts.any(axis=0)).all():
        rows, counts = rows.take(np.flatnonzero(is_reached)), counts[:, is_reached]
    most = max(CACHE_ELEMENTS // (USUAL_CHAINS * (len(counts) - 1)), 128)
    if xp is not np:
        most = 8 * _INDEXED_ROWS if len(rows.slots) else min(most * GPU_ELEMENTS // CACHE_ELEMENTS, _GPU_ROWS)
        return [_on_device(_placed(own, places), xp) for own in _plain(rows, counts, dtype, most, allow_sparse=False)]
    if parameters is not None and parameters.levels and len(rows):
        blocks = _by_level(rows, counts, dtype, most * USUAL_CHAINS // most_chains(parameters), parameters)
    else:
        blocks = _plain(rows, counts, dtype, min(most, _INDEXED_ROWS) if len(rows.slots) else most)
    return [_placed(own, places) for own in blocks]


def _block(columns: Any, matrix: Matrix, counts: np.ndarray, dtype: type, levels: Levels | None = None) -> Block:
    totals, matching = rounded(counts, dtype)
    return Block(columns, matrix, totals, matrix @ matching[:-1].T, counts.astype(dtype), levels)


def rounded(counts: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Each row's total in that precision, and counts that add up to it, so that the likelihood's halves agree."""
    exact = counts.sum(axis=0)
    totals: np.ndarray = exact.astype(dtype)
    return totals, counts * (totals / np.maximum(exact, np.finfo(float).tiny))


def _placed(block: Block, places: np.ndarray | None) -> Block:
    return block if places is None else replace(block, columns=places[block.columns])


def _on_device(block: Block, xp: ModuleType) -> Block:
    columns = block.columns if isinstance(block.columns, slice) else xp.asarray(block.columns)
    return Block(columns, xp.asarray(block.matrix), xp.asarray(block.totals), xp.asarray(block.observed), block.counts)


def _plain(rows: DesignRows, counts: np.ndarray, dtype: type, most: int, allow_sparse: bool = True) -> Iterator[Block]:
    for span in spans(len(rows), most):
        yield _block(*rows.take(span).compact(dtype, allow_sparse), counts[:, span], dtype)


def _by_level(rows: DesignRows, counts: np.ndarray, dtype: type, most: int, parameters: Parameters) -> Iterator[Block]:
    """Small levels are stacked, deepest first, and the others follow one another."""
    is_own = rows.slots[:, 0] >= parameters.leading_columns
    level = (rows.slots[is_own][0] - parameters.leading_columns) // parameters.width
    order = np.argsort(level, kind="stable")
    _, starts, sizes = np.unique(level[order], return_index=True, return_counts=True)
    is_small = sizes <= min(_MOST_DEPTH, most // _LEAST_STACKED)
    is_small &= is_small.sum() >= _LEAST_STACKED

    for grid, is_real in side_by_side(starts[is_small], sizes[is_small], most):
        chosen, own = order[grid.ravel()], level[order[grid[0]]]
        matrix = _stacked(rows.take(chosen), is_own, len(own), dtype)
        yield _block(*matrix, counts[:, chosen] * is_real.ravel(), dtype, Levels(own, None))

    large = order[np.repeat(~is_small, sizes)]
    rows_a_level = len(large) // max((~is_small).sum(), 1)
    for span in spans(len(large), min(most, max(_INDEXED_ROWS, _LEVELS_A_BLOCK * rows_a_level))):
        levels = Levels(*np.unique(level[large[span]], return_index=True))
        yield _block(*rows.take(large[span]).compact(dtype), counts[:, large[span]], dtype, levels)


def side_by_side(starts: np.ndarray, sizes: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of places, longest first, in grids (depth, runs) of at most `most`; and whether each place is real.

    A shorter run repeats its last.
    """
    waiting = np.argsort(-sizes, kind="stable")
    while len(waiting):
        depth = sizes[waiting[0]]
        padding = np.cumsum(depth - sizes[waiting[: most // depth]])
        count = np.searchsorted(padding, _MOST_PADDING * most, side="right")
        own, waiting, place = waiting[:count], waiting[count:], np.arange(depth)[:, None]
        yield starts[own] + np.minimum(place, sizes[own] - 1), place < sizes[own]


def _stacked(rows: DesignRows, is_own: np.ndarray, levels: int, dtype: type) -> tuple[np.ndarray, Indexed]:
    """As `DesignRows.compact`. `is_own` marks the slots of the levels."""
    columns, leading = DesignRows(rows.dense, rows.slots[~is_own], rows.values[~is_own]).compact(dtype)
    columns = np.arange(len(rows.dense)) if isinstance(columns, slice) else columns
    leading = leading if isinstance(leading, Indexed) else Indexed(leading)
    values: np.ndarray = np.ascontiguousarray(rows.values[is_own], dtype).reshape(is_own.sum(), -1, levels)
    return np.concatenate([columns, rows.slots[is_own, :levels].T.ravel()]), replace(leading, stacked=values)
