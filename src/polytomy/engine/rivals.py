"""A cheaper and gentler softmax for Hamiltonian moves to steer by, where the predictors nearly settle the outcome.

A branch's *margin* is its log odds against the row's own branch, and the likelihood has a wall where that is zero. Most
walls are never reached, so only a row's *rivals* are kept. A few are so steep that they would set the step, so they are
softened. Both change the density very little, and the sampler tests each move against the true one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from polytomy.engine.blocks import Block
from polytomy.engine.families.base import Likelihood
from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.matrices import Indexed, linear_predictors
from polytomy.engine.pairs import PairLikelihood
from polytomy.engine.stores import LocalStore
from polytomy.parallel import parallel_map

# Costs, in logits of a block.
_WORTH_LOOKING = 20_000  # a trajectory
_A_PAIR, _A_CALL = 1.4, 2000
_THE_TEST = 0.7  # of a gradient
_SMALL, _WORTH_FOLDING = 50_000, 4  # parameters times pairs; steps

_MOST_ELEMENTS = 30_000_000
_LEFT_OUT, _SOFTENED = 0.1, 0.15  # the mean change in the log density, which is about the share of moves that it costs
_STEEP = 8  # the sd of a margin
_MOST_SOFTENED = 2000


@dataclass(frozen=True)
class Rivals:
    """The fields are as in a `PairLikelihood`."""

    whole: Likelihood
    design: Any
    counts: np.ndarray
    slopes: np.ndarray
    chains: int

    @property
    def is_small(self) -> bool:
        return _is_small(self.whole, self.slopes > 0)

    @cached_property
    def pairs(self) -> PairLikelihood:
        return PairLikelihood(self.whole, self.design, self.counts, self.slopes, self.chains)


def _is_small(likelihood: Likelihood, is_rival: np.ndarray) -> bool:
    depths = is_rival.sum(axis=0)
    return likelihood.parameters.size * depths.max() * np.count_nonzero(depths) < _SMALL


def among_rivals(likelihood: Likelihood, draws: np.ndarray, steps: float, chains: int) -> Rivals | None:
    """From draws (count, parameters), for moves of so many steps. None unless it saves time on a local softmax."""
    if type(likelihood) is not SoftmaxLikelihood or not isinstance(likelihood.store, LocalStore):
        return None
    fewest_steps = 2 * _THE_TEST if steps * likelihood.cost > _WORTH_LOOKING else _WORTH_FOLDING
    if likelihood.xp is not np or steps < fewest_steps:
        return None
    blocks, table = likelihood.store.blocks, likelihood.parameters.table(draws).transpose(1, 2, 0)
    table = np.pad(table, [(0, 0), (0, 1), (0, 0)]).astype(likelihood.dtype, order="C")
    counts = np.hstack([block.counts for block in blocks]).astype(float)
    means, sds = np.concatenate(parallel_map(lambda block: _moments(block, table), blocks), axis=2, dtype=float)
    risks = _risks(means, sds, counts)
    is_rival = _rivals(risks, counts, _LEFT_OUT / 10)  # on a small problem, more pairs cost less than rejections
    if not (is_small := _is_small(likelihood, is_rival)):
        is_rival = _rivals(risks, counts, _LEFT_OUT)
        is_small = _is_small(likelihood, is_rival)
    pairs = is_rival.sum()
    if not 0 < pairs * blocks[0].matrix.shape[0] < _MOST_ELEMENTS:
        return None

    def pays(gentler: float) -> bool:
        steered = (_A_PAIR * pairs + _A_CALL) / (likelihood.cost + _A_CALL)
        return is_small or steps * steered / gentler + _THE_TEST < steps

    sds *= is_rival & (counts == 0)
    if not pays(max(sds.max() / _STEEP, 1)):
        return None
    design = _design(blocks, len(table))
    slopes = is_rival * _softening(design, table, counts, sds)
    return Rivals(likelihood, design, counts, slopes, chains) if pays(1 / slopes[is_rival].min()) else None


def _moments(block: Block, table: np.ndarray) -> np.ndarray:
    """(2, branches, rows): each margin's mean and sd, over coefficients (columns, branches, draws)."""
    touched = table[block.columns]
    margins = linear_predictors(touched.reshape(len(touched), -1), block.matrix, table.shape[1])
    margins -= margins[block.counts.argmax(axis=0), :, np.arange(margins.shape[2])].T
    return np.array([margins.mean(axis=1), margins.std(axis=1)])


def _risks(means: np.ndarray, sds: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean of each branch's odds, capped at one, if its margin is normal."""
    scores = means / np.maximum(sds, 1e-3)
    risks = counts.sum(axis=0) * np.exp(np.logaddexp(log_ndtr(scores), means + sds**2 / 2 + log_ndtr(-scores - sds)))
    return np.where(counts > 0, np.inf, risks)


def _rivals(risks: np.ndarray, counts: np.ndarray, left_out: float) -> np.ndarray:
    """Every branch but each row's own, and those whose risks add up to `left_out`."""
    ordered = np.sort(risks, axis=None)
    is_kept = risks >= ordered[np.searchsorted(np.cumsum(ordered), left_out)]
    return is_kept & (np.arange(len(counts))[:, None] != counts.argmax(axis=0))


def _softening(design: Any, table: np.ndarray, counts: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Slopes that bring the largest sds down to one cap, which is as low as the draws allow."""
    slopes, count = np.ones(sds.shape), min((sds > _STEEP).sum(), _MOST_SOFTENED)
    if not count:
        return slopes
    steep = branch, row = np.unravel_index(np.argsort(-sds, axis=None)[:count], sds.shape)
    log_odds = (design[row] @ table.reshape(len(table), -1)).reshape(count, *table.shape[1:])
    margins = log_odds[np.arange(count), branch] - log_odds[np.arange(count), counts.argmax(axis=0)[row]]
    losses, totals = np.logaddexp(0, margins), counts.sum(axis=0)[row]
    cap, lowest = sds.max(), sds[steep][-1] if count == _MOST_SOFTENED else _STEEP
    while (cap := 0.85 * cap) > lowest:
        trial = np.minimum(cap / sds[steep], 1)
        if (totals @ abs(np.logaddexp(0, margins * trial[:, None]) - losses)).mean() > _SOFTENED:
            break
        slopes[steep] = trial
    return slopes


def _design(blocks: list[Block], columns: int) -> Any:
    """A sparse (rows, columns)."""
    from scipy import sparse

    parts = []
    for block in blocks:
        matrix = block.matrix
        own = sparse.csc_array(sparse.vstack([matrix.dense, matrix.sparse]) if isinstance(matrix, Indexed) else matrix)
        entries = own.data, np.arange(columns)[block.columns][own.indices], own.indptr
        parts.append(sparse.csr_array(entries, shape=(own.shape[1], columns)))
    return sparse.vstack(parts, "csr")
