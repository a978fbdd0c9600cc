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
_CLOSE = 0.01  # such settings will be subtracted, and every row would round their factors alike


def spread(shifts: np.ndarray) -> float:
    """Of shifts (settings, logits, draws) about their mean, the baseline's zero included."""
    centred = shifts - shifts.mean(axis=0)
    return float((centred.max(axis=1, initial=0) - centred.min(axis=1, initial=0)).max())


@dataclass(frozen=True)
class Multipliers:
    centre: np.ndarray  # (logits, draws, 1): the mean shift, which goes into the rows' odds
    factors: np.ndarray  # (draws, settings, branches), from one up, so that no product underflows
    spread: float

    @classmethod
    def of(cls, shifts: np.ndarray, dtype: type) -> Multipliers:
        widest, centre = spread(shifts), shifts.mean(axis=0)
        logs = np.pad((shifts - centre).transpose(2, 0, 1), [(0, 0), (0, 0), (0, 1)])
        logs -= logs.min(axis=2, keepdims=True)
        factors = np.exp(logs, dtype=dtype if _CLOSE < widest < _NARROW else float, order="C")
        return cls(centre[..., None].astype(dtype), factors, widest)

    def odds(self, logits: np.ndarray, draws: slice) -> np.ndarray:
        """(draws, branches, rows), from logits (logits, draws, rows)."""
        odds = np.empty_like(self.factors, shape=(len(logits) + 1, *logits.shape[1:]))
        np.add(logits, self.centre[:, draws], out=odds[:-1])
        if odds[:-1].max() > _NARROW or odds[:-1].min() < -_NARROW:
            odds[-1] = 0
            odds -= odds.max(axis=0)
            np.exp(odds.clip(-SAFE_LOG_ODDS - self.spread, 0, out=odds), out=odds)
        else:
            odds[-1] = 1
            np.exp(odds[:-1], out=odds[:-1])
        return odds.swapaxes(0, 1)

    def sums(self, odds: np.ndarray, weights: np.ndarray, draws: slice) -> np.ndarray:
        """(draws, settings, branches): of the probabilities, under weights (draws or 1, rows)."""
        factors = self.factors[draws]
        sums, lift = np.empty(factors.shape), np.exp(self.spread)
        lifted = np.broadcast_to((lift * weights).astype(odds.dtype), odds[:, 0].shape)[:, None]
        is_thin = min(factors.shape[1:]) < 8  # for a matrix product to pay
        for own in spans(len(odds), CACHE_ELEMENTS // (factors.shape[1] * odds.shape[2])):
            totals = factors[own] @ odds[own]
            np.divide(lifted[own], totals, out=totals)
            sums[own] = np.vecdot(totals[:, :, None], odds[own, None]) if is_thin else totals @ odds[own].mT
        return sums / lift * factors
