"""A softmax's probabilities under many settings, each of which shifts every row's log odds alike.

A setting multiplies each branch's odds by a number. So the rows' odds are exponentiated once, and every further
setting costs two small matrix products and one division a row.
"""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS
from polytomy.engine.families.base import SAFE_LOG_ODDS
from polytomy.parallel import spans

# Of the shifts among one draw's branches: what single and double precision can bear.
_NARROW, WIDEST = 30, 600


def spread(shifts: np.ndarray) -> float:
    """Of shifts (settings, logits, draws), the baseline's zero included."""
    return float((shifts.max(axis=1, initial=0) - shifts.min(axis=1, initial=0)).max())


@dataclass(frozen=True)
class Multipliers:
    factors: np.ndarray  # (draws, settings, branches), from one up, so that no product underflows
    spread: float

    @classmethod
    def of(cls, shifts: np.ndarray, dtype: type) -> Multipliers:
        widest, logs = spread(shifts), np.pad(shifts.transpose(2, 0, 1), [(0, 0), (0, 0), (0, 1)])
        logs -= logs.min(axis=2, keepdims=True)
        return cls(np.exp(logs, dtype=dtype if widest < _NARROW else float, order="C"), widest)

    def odds(self, logits: np.ndarray, bound: float) -> np.ndarray:
        """(draws, branches, rows), from logits (logits, draws, rows) no larger than `bound`."""
        odds = np.empty_like(self.factors, shape=(len(logits) + 1, *logits.shape[1:]))
        if bound < _NARROW:
            np.exp(logits, out=odds[:-1])
            odds[-1] = 1
        else:
            largest = logits.max(axis=0).clip(0, np.inf)
            np.subtract(logits, largest, out=odds[:-1])
            np.negative(largest, out=odds[-1])
            np.exp(odds.clip(-SAFE_LOG_ODDS - self.spread, 0, out=odds), out=odds)
        return odds.swapaxes(0, 1)

    def sums(self, odds: np.ndarray, weights: np.ndarray, draws: slice) -> np.ndarray:
        """(draws, settings, branches): of the probabilities, under weights (draws or 1, rows)."""
        factors = self.factors[draws]
        sums, lift = np.empty(factors.shape), np.exp(self.spread)
        lifted = np.broadcast_to((lift * weights).astype(odds.dtype), odds[:, 0].shape)[:, None]
        for own in spans(len(odds), CACHE_ELEMENTS // (factors.shape[1] * odds.shape[2])):
            totals = factors[own] @ odds[own]
            np.divide(lifted[own], totals, out=totals)
            sums[own] = np.vecdot(totals[:, :, None], odds[own, None])  # BLAS is slow at so thin a matrix product
        return sums / lift * factors
