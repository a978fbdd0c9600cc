"""Choice tasks, cut into blocks of tasks that offer equally many options, so that no option is masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS, most_chains, rounded, side_by_side
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.option_rows import OptionRows, sparse_matrix
from polytomy.engine.parameters import Parameters
from polytomy.parallel import spans

_SPARSE_BEYOND = 48  # columns that are mostly zero


@dataclass(frozen=True)
class ChoiceBlock:
    """Each row is an option's columns less those of its task's first option, which is the baseline.

    Rows run (options but the first, depth, levels), where depth counts a level's tasks. With no levels there is one.
    """

    matrix: Any  # (rows, leading parameters), dense or sparse
    own: np.ndarray  # (levels, a level's rows, side): their values in their level's columns
    levels: np.ndarray
    totals: np.ndarray  # (tasks, 1): observations of each
    counts: np.ndarray  # (rows,)


def make_choice_blocks(rows: OptionRows, counts: np.ndarray, parameters: Parameters, dtype: type) -> list[ChoiceBlock]:
    """`counts` is (tasks, slots)."""
    sizes = rows.is_offered.sum(axis=1) * counts.any(axis=1)
    is_own, level = rows.pairs.slots[:, 0] >= parameters.leading, np.zeros(len(rows), int)
    if parameters.levels:
        level = (rows.pairs.slots[is_own][0, :: rows.options.shape[1]] - parameters.leading) // parameters.width
    blocks = []
    for size in np.unique(sizes[sizes > 1]):
        tasks, most = np.flatnonzero(sizes == size), max(CACHE_ELEMENTS // most_chains(parameters) // (size - 1), 8)
        for grid, is_real in _grids(level[tasks], most):
            chosen = tasks[grid.ravel()]
            own = counts[chosen, :size] * is_real.reshape(-1, 1)
            levels = level[tasks[grid[0]]] if parameters.levels else np.zeros(0, int)
            blocks.append(_block(rows, chosen, own, levels, is_own, parameters.leading, dtype))
    return blocks


def _grids(level: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Tasks (depth, levels), deepest level first, and whether each is real. A shorter level repeats its last."""
    order = np.argsort(level, kind="stable")
    _, starts, depths = np.unique(level[order], return_index=True, return_counts=True)
    for start, depth in zip(starts[depths > most], depths[depths > most]):
        for span in spans(depth, most):
            yield order[start:][span, None], np.ones(span.stop - span.start, bool)
    for grid, is_real in side_by_side(starts[depths <= most], depths[depths <= most], most):
        yield order[grid], is_real


def _block(
    rows: OptionRows,
    tasks: np.ndarray,
    counts: np.ndarray,
    levels: np.ndarray,
    is_own: np.ndarray,
    leading: int,
    dtype: type,
) -> ChoiceBlock:
    """`is_own` marks the design's slots that belong to the levels."""
    size = counts.shape[1]
    pairs = rows.pairs.take((tasks * rows.options.shape[1] + np.arange(size)[:, None]).ravel())
    outside = DesignRows(pairs.dense, pairs.slots[~is_own], pairs.values[~is_own])
    if leading - len(pairs.dense) > _SPARSE_BEYOND:
        matrix = sparse_matrix(outside, leading)
    else:
        matrix = outside.only(np.arange(leading)).T
    matrix = matrix[len(tasks) :] - matrix[np.tile(np.arange(len(tasks)), size - 1)]
    values = pairs.values[is_own].reshape(is_own.sum(), size, len(tasks))
    own = (values[:, 1:] - values[:, :1]).reshape(len(values), matrix.shape[0] // max(len(levels), 1), len(levels)).T

    totals, counts = rounded(counts.T, dtype)
    own = np.ascontiguousarray(own, dtype)
    return ChoiceBlock(matrix.astype(dtype), own, levels, totals[:, None], counts[1:].ravel())
