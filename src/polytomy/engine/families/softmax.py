"""The softmax: each logit is the log odds of a branch against the last one, the baseline.

Its likelihood is linear in the observed counts, so the pass over the rows needs only their totals. Threads, a GPU and
Dask workers all run the kernels here on their share of the blocks. Inside a block the arrays are (logits, chains,
rows), in the block's precision. Sums across blocks are float64.
"""

import math
import platform
import sys
from copy import copy
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS, GPU_ELEMENTS, Block, make_blocks
from polytomy.engine.curvature import Curvature
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.devices import Array, to_host
from polytomy.engine.families.base import SAFE_LOG_ODDS, Family, Likelihood
from polytomy.engine.matrices import Matrix, block_information, largest_sizes, linear_predictors
from polytomy.engine.parameters import Parameters
from polytomy.engine.stores import Kernel, Store
from polytomy.parallel import spans

_WORTH_LOOKING = 20_000  # elements
_WALL_WIDTH = 2.5  # in log odds


def exp2_is_vectorised() -> bool:
    """Then it takes half the time of exp, and otherwise several times as long.

    NumPy's AVX-512 loop calls Intel's SVML, which is linked only on Linux x86-64. Elsewhere that loop is chosen too,
    but takes one number at a time. Timing both would be simpler, but a seed's draws would then vary between runs.
    """
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return False
    loops = np.lib.introspect.opt_func_info("^exp2$", "float32").get("exp2", {})
    return any(name in loop["current"] for loop in loops.values() for name in ("AVX512", "X86_V4"))


FAST_BASE_TWO = exp2_is_vectorised()
_UNIT = math.log(2) if FAST_BASE_TWO else 1.0  # of the kernel's log odds


class Softmax(Family):
    name, link, is_scale = "Softmax regression", "softmax", False

    def shares(self, logits: Array, safe: bool = False) -> SoftmaxShares:
        return SoftmaxShares(logits, safe)

    def blocks(
        self, rows: DesignRows, counts: np.ndarray, parameters: Parameters, dtype: type, xp: ModuleType = np
    ) -> list[Block]:
        return make_blocks(rows, counts, dtype, xp, parameters=parameters)

    def likelihood(self, store: Store, parameters: Parameters, dtype: type, xp: ModuleType = np) -> SoftmaxLikelihood:
        return SoftmaxLikelihood(store, parameters, dtype, xp)


class SoftmaxShares:
    def __init__(self, logits: Array, safe: bool) -> None:
        total, baseline, _ = exponentiate(logits, safe)
        logits *= np.divide(1, total, out=total)
        if not safe:
            total *= baseline
        self._others = logits
        self.branches: Any = [*logits, total]

    def scores(self, taken: np.ndarray) -> np.ndarray:
        return (taken == np.arange(len(self._others))[:, None, None]) - self._others

    def summed_scores(self, branches: np.ndarray, weights: Array, rows: slice) -> np.ndarray:
        by_draw = weights.transpose(1, 0, 2)
        expected = to_host(by_draw @ self._others[:, :, rows].transpose(1, 2, 0))
        totals = to_host(by_draw @ np.ones_like(weights[0, 0]))
        is_own = branches[:, None] == np.arange(len(self._others))
        return (is_own * totals[..., None] - expected).transpose(1, 2, 0)


class Pass(NamedTuple):
    """What one pass over the rows computes, and how."""

    logits: int
    safe: bool
    binary: bool  # the log odds are to base two; a worker must follow its client's choice
    value: bool
    gradient: bool
    levels: int  # how many to give a value for, or zero for one value in all


def _join(parts: list[Array] | tuple[Array, ...]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def exponentiate(
    odds: Array, safe: bool = False, binary: bool = False, out: Array = None
) -> tuple[Array, Array, Array]:
    """Turn log odds into odds in place. Returns their total, the baseline's odds and the shift taken out first.

    With `binary` the logs are to base two. The total goes in the flat `out` if that is given.
    """
    power, floor = (np.exp2, -SAFE_LOG_ODDS / math.log(2)) if binary else (np.exp, -SAFE_LOG_ODDS)
    # The caller's bound is loose, and looking is far cheaper than shifting.
    may_look = isinstance(odds, np.ndarray) and odds.size > _WORTH_LOOKING  # a card would have to be waited for
    if safe or (may_look and odds.max() < -floor and odds.min() > floor):
        shift, baseline = None, 1.0
    else:
        shift = odds.max(axis=0) if len(odds) > 1 else odds[0].copy()
        shift.clip(0, np.inf, out=shift)
        odds -= shift
        odds.clip(floor, 0, out=odds)  # against a number, this is vectorised and np.maximum is not
        baseline = power((-shift).clip(floor, 0))
    power(odds, out=odds)
    total = np.add(odds[0], baseline, out=None if out is None else out[: odds[0].size].reshape(odds[0].shape))
    if len(odds) > 4:
        total += odds[1:].sum(axis=0)
    else:
        for branch in range(1, len(odds)):
            total += odds[branch]
    return total, baseline, shift


def _normalisers(blocks: list[Block], batches: list[Array], wanted: Pass) -> tuple[Array, ...]:
    """Each batch's log normalisers, summed to (chains,) or (chains, levels), and its expected statistics.

    Those and the batch are (columns, logits * chains). A part that is not asked for comes back as zero.
    """
    logits, value, gradient = wanted.logits, wanted.value, wanted.gradient
    by_level = (wanted.levels,) if wanted.levels else ()
    zeros = np.zeros if isinstance(batches[0], np.ndarray) else partial(_zeros_beside, batches[0])
    values = [zeros((batch.shape[1] // logits, *by_level)) for batch in batches]
    expected = [zeros(batch.shape) if gradient else 0.0 for batch in batches]
    # Reused, because some allocators (a Dask worker's is one) would map fresh pages for every block.
    size = max(batch.shape[1] for batch in batches) * max((len(block.totals) for block in blocks), default=0)
    scratch = np.empty_like(batches[0], shape=size + size // logits)
    for block in blocks:
        for index, batch in enumerate(batches):
            odds = linear_predictors(batch[block.columns], block.matrix, logits, scratch)
            total, _, shift = exponentiate(odds, wanted.safe, wanted.binary, scratch[size:])
            if gradient:
                share = np.divide(block.totals, total, out=None if value else total)
                odds *= share
                expected[index][block.columns] += block.matrix @ odds.reshape(batch.shape[1], -1).T  # type: ignore[index]
            if value:
                logs = (np.log2 if wanted.binary else np.log)(total, out=total)
                if shift is not None:  # can be huge under separation, so float32 must not sum it
                    logs = np.add(logs, shift, dtype=np.float64)
                if by_level and block.levels:
                    values[index][:, block.levels.numbers] += block.levels.sums(logs * block.totals)
                else:
                    values[index] += logs @ block.totals
    return (*values, *expected)


def _zeros_beside(array: Array, shape: tuple[int, ...]) -> Array:
    return np.zeros_like(array, np.float64, shape=shape)


def _statistics(blocks: list[Block], zeros: Array) -> tuple[Array, ...]:
    """The observed statistics (columns, logits), each column's largest size, and the number of rows."""
    observed, reach = np.zeros_like(zeros), np.zeros_like(zeros[:, 0])
    for block in blocks:
        observed[block.columns] += block.observed
        reach[block.columns] = np.maximum(reach[block.columns], largest_sizes(block.matrix))
    return observed, [reach], sum(len(block.totals) for block in blocks)


def _information(blocks: list[Block], batch: Array, logits: int, leading: int, width: int) -> tuple[Array, ...]:
    """Minus the Hessian, averaged over the batch's chains, in float64.

    Columns after the `leading` ones belong to one grouping factor, `width` to a level. No row touches two of
    its levels, so the result is the leading rows of the matrix, (leading * logits, parameters), and the
    remaining diagonal blocks, (levels, width * logits, width * logits).
    """
    columns, side = len(batch), width * logits
    top = np.zeros_like(batch, shape=(leading, logits, columns, logits))
    diagonal = np.zeros_like(batch, shape=((columns - leading) // width, side, side))
    for block in blocks:
        weights = _row_covariances(batch[block.columns], block.matrix, logits) * block.totals
        local = block_information(block.matrix, weights)
        if isinstance(block.columns, slice):
            top[block.columns, :, block.columns] += local
            continue
        split = int((block.columns < leading).sum())
        top[block.columns[:split, None], :, block.columns] += local[:split].transpose(0, 2, 1, 3)
        levels = (block.columns[split::width] - leading) // width
        if len(local) < len(block.columns):
            diagonal[levels] += block.matrix.level_information(weights).reshape(-1, side, side)
        else:
            own = local[split:, :, split:].reshape(len(levels), side, len(levels), side)
            diagonal[levels] += own.diagonal(axis1=0, axis2=2).transpose(2, 0, 1)
    return top.reshape(leading * logits, columns * logits), diagonal


def _informations(blocks: list[Block], batch: Array, logits: int) -> tuple[Array, ...]:
    """Minus the Hessian of each chain apart."""
    columns, chains = len(batch), batch.shape[1] // logits
    result = np.zeros((chains, columns, logits, columns, logits))
    for block in blocks:
        rooted = block.matrix * np.sqrt(block.totals, dtype=np.float64)
        shares = linear_predictors(batch, block.matrix, logits)
        shares /= exponentiate(shares)[0]
        scaled = (shares.transpose(1, 0, 2)[:, None] * rooted[:, None]).reshape(chains, columns * logits, -1)
        result -= (scaled @ scaled.transpose(0, 2, 1)).reshape(result.shape)
        own = (scaled.reshape(-1, rooted.shape[1]) @ rooted.T).reshape(result.shape[:-1])
        for logit in range(logits):
            result[:, :, logit, :, logit] += own[:, :, logit]
    return (result.reshape(chains, columns * logits, -1),)


def _row_covariances(batch: Array, matrix: Matrix, logits: int) -> Array:
    """The covariance of one observation's branch indicators, typical of the chains: (logits, logits, rows)."""
    log_odds = linear_predictors(batch, matrix, logits)
    if log_odds.shape[1] > 1:
        return _among_walls(log_odds)
    log_odds /= exponentiate(log_odds)[0]
    return indicator_covariances(log_odds[:, 0])


def indicator_covariances(shares: Array) -> Array:
    """From the shares (logits, rows) of all branches but the baseline."""
    covariances = shares[:, None] * -shares
    for branch, own in enumerate(shares):
        covariances[branch, branch] += own
    return covariances


def _among_walls(log_odds: Array) -> Array:
    """The chains' average, less what only a steep wall adds: the precision of a normal as wide as their draws.

    Two branches add the product of their shares. If their log odds range widely, that falls as one over the sd, but
    a wall takes only one over its square from a normal's width. So it is discounted by that sd.
    """
    logits, chains, rows = log_odds.shape
    by_row = np.zeros_like(log_odds, shape=(rows, logits + 1, chains))
    by_row[:, :-1] = log_odds.transpose(2, 0, 1)
    by_row -= by_row.mean(axis=2, keepdims=True)
    covariances = by_row @ by_row.transpose(0, 2, 1) / chains
    variances = covariances.diagonal(axis1=1, axis2=2)
    between = (variances[:, :, None] + variances[:, None] - 2 * covariances) / _WALL_WIDTH**2

    total, baseline, _ = exponentiate(log_odds)
    by_row[:, :-1], by_row[:, -1] = (log_odds / total).transpose(2, 0, 1), (baseline / total).T
    products = by_row @ by_row.transpose(0, 2, 1) / (chains * np.sqrt(np.sqrt(1 + between**2)))
    result = -products[:, :-1, :-1].transpose(1, 2, 0)
    for branch in range(logits):
        products[:, branch, branch] = 0
        result[branch, branch] = products[:, branch].sum(axis=1)
    return result


class SoftmaxLikelihood(Likelihood):
    passes: tuple[Kernel, Kernel, Kernel] = (_statistics, _normalisers, _information)

    def __init__(self, store: Store, parameters: Parameters, dtype: type, xp: ModuleType = np) -> None:
        self.store, self.parameters, self.dtype, self.xp = store, parameters, dtype, xp
        self._statistics, self._normalisers, self._information = self.passes
        zeros = xp.zeros((parameters.columns, parameters.logits))
        observed, reaches, self.rows = store.total(self._statistics, np.inf, zeros)
        self.observed, self.cost = observed.ravel(), self.rows * parameters.logits
        self._reach = xp.stack(reaches).max(axis=0).astype(dtype)
        self._batch = max((CACHE_ELEMENTS if xp is np else GPU_ELEMENTS) // max(self.cost, 1), 64)

    def __call__(
        self, position: Array, value: bool = True, gradient: bool = True, by_level: np.ndarray | None = None
    ) -> tuple[Array, Array]:
        if self.xp is not np and isinstance(position, np.ndarray):
            found = self(self.xp.asarray(position), value, gradient)
            return to_host(found[0]) if value else None, to_host(found[1]) if gradient else None
        # Both halves see the same rounded position: their difference is far smaller than either.
        position, parameters = (position / _UNIT).astype(self.dtype), self.parameters
        batches = [self._arrange(position[span]) for span in spans(len(position), self._batch)]
        # On a card, looking would make the host wait for it.
        safe = self.xp is np and all(_UNIT * (self._reach @ abs(own)).max() < SAFE_LOG_ODDS for own in batches)
        levels = 0 if by_level is None else parameters.levels
        wanted = Pass(parameters.logits, safe, FAST_BASE_TWO, value, gradient, levels)
        parts = self.store.total(self._normalisers, len(position) * self.cost, batches, wanted)
        normalisers, expected = _join(parts[: len(batches)]), parts[len(batches) :]
        if by_level is not None:
            linear = parameters.summed_by_level(position * self.observed)
            np.multiply(_UNIT, linear - normalisers, out=by_level)
            normalisers = normalisers.sum(axis=1)
        return (
            _UNIT * (position @ self.observed - normalisers) if value else None,
            self.observed - _join([part.reshape(parameters.size, -1).T for part in expected]) if gradient else None,
        )

    def in_double(self) -> SoftmaxLikelihood:
        double = copy(self)
        double.dtype = np.float64
        return double

    def rounded(self, position: np.ndarray) -> np.ndarray:
        """The position at which a call really evaluates."""
        return (position / _UNIT).astype(self.dtype).astype(float) * _UNIT

    def curvature(self, position: np.ndarray) -> Curvature:
        """For one chain, minus the Hessian. For several, see `_among_walls`."""
        parameters, batch = self.parameters, self._arrange(self.xp.asarray(position))
        work = self.cost * (len(position) + parameters.leading)
        shape = parameters.logits, parameters.leading_columns, parameters.width
        top, diagonal = map(to_host, self.store.total(self._information, work, batch, *shape))
        return Curvature(top[:, : len(top)], np.ascontiguousarray(top[:, len(top) :].T), diagonal)

    def curvatures(self, position: np.ndarray) -> np.ndarray:
        """For each chain apart, (chains, parameters, parameters), on dense blocks."""
        work = self.rows * position.size
        return self.store.total(_informations, work, self._arrange(position), self.parameters.logits)[0]

    def _arrange(self, position: Array) -> Array:
        """(chains, parameters) to the kernels' (columns, logits * chains)."""
        return position.T.reshape(self.parameters.columns, -1)
