"""Where an answer's draws come from: a batch at a time, so that they need never be in memory together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from polytomy.parallel import spans

Batch = Callable[[], np.ndarray]  # (quantities, draws), with the chains laid end to end

BLOCK_ELEMENTS = 1 << 20


class Source(Protocol):
    """Numbered quantities. It must pickle."""

    def __call__(self, quantities: np.ndarray) -> np.ndarray:
        """(quantities, draws), of any few of them."""

    @property
    def blocks(self) -> Sequence[slice]:
        """Runs that cover them all, each cheap to compute together."""


@dataclass(frozen=True)
class Batches:
    """Quantities that can only be computed a whole batch at a time."""

    batches: Sequence[Batch]
    sizes: Sequence[int]

    @classmethod
    def holding(cls, *arrays: np.ndarray) -> Batches:
        return cls([partial(np.asarray, own) for own in arrays], list(map(len, arrays)))

    @property
    def blocks(self) -> list[slice]:
        return [slice(stop - size, stop) for size, stop in zip(self.sizes, np.cumsum(self.sizes).tolist())]

    def __call__(self, quantities: np.ndarray) -> np.ndarray:
        stops = np.cumsum(self.sizes)
        owner = np.searchsorted(stops, quantities, side="right")
        places, parts = quantities - (stops - self.sizes)[owner], []
        for index in np.unique(owner):
            values, own = self.batches[index](), places[owner == index]
            parts.append(values if np.array_equal(own, np.arange(len(values))) else values[own])
        return np.concatenate(parts)[np.argsort(np.argsort(owner, kind="stable"))] if parts[1:] else parts[0]


def even_blocks(quantities: int, draws: int) -> list[slice]:
    return spans(quantities, BLOCK_ELEMENTS // draws)
