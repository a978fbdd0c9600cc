"""A model and its draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.model.model import Model
from polytomy.parallel import spans


@dataclass(frozen=True)
class Posterior:
    model: Model
    draws: Sequence[np.ndarray]  # for each node (chains, draws, parameters + scales), on the design's sampled columns
    seed: int = 0  # for the effects of new group levels
    device: str = "cpu"
    copies: int = 1  # of imputed data; each has an equal run of the chains
    multipliers: np.ndarray | None = None  # (resamples, draws): each draw's blend of a survey design's resamples

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be opened where there is no GPU, so it predicts on the CPU, as a saved file does."""
        vars(self).update(state, device="cpu")

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and draws in each."""
        return self.draws[0].shape[0], self.draws[0].shape[1]

    @property
    def count(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def fingerprint(self) -> bytes:
        """Its first draws, which no other posterior shares."""
        return self.draws[0][:, 0, :4].tobytes()

    def positions(self, node: int) -> np.ndarray:
        """(draws, parameters), with the chains laid end to end."""
        return self._flat(node)[:, : self.model.nodes[node].parameters.size]

    def scales(self, node: int) -> np.ndarray:
        return self._flat(node)[:, self.model.nodes[node].parameters.size :]

    def with_positions(self, positions: Sequence[np.ndarray]) -> Posterior:
        flat = [np.hstack([own, self.scales(node)]) for node, own in enumerate(positions)]
        return replace(self, draws=[np.ascontiguousarray(own).reshape(*self.shape, -1) for own in flat])

    def with_draws(self, draws: Sequence[np.ndarray]) -> Posterior:
        """One chain of other draws, each node's as (draws, parameters + scales)."""
        return replace(self, draws=[own[None] for own in draws], copies=1, multipliers=None)

    def by_copy(self) -> list[Posterior]:
        if self.copies == 1:
            return [self]
        parts = zip(*(np.split(own, self.copies) for own in self.draws))
        runs = spans(self.count, self.count // self.copies)
        return [
            replace(self, draws=own, seed=self.seed + index, copies=1, multipliers=self._multipliers(runs[index]))
            for index, own in enumerate(parts)
        ]

    def take(self, chosen: np.ndarray) -> Posterior:
        taken = self.with_draws([self._flat(node)[chosen] for node in range(len(self.draws))])
        return replace(taken, multipliers=self._multipliers(chosen))

    def thinned(self, count: int) -> Posterior:
        """About this many draws, evenly spaced."""
        return self.take(np.linspace(0, self.count - 1, min(count, self.count)).astype(int))

    def batch(self, first: int, batches: int) -> Posterior:
        """One of several interleaved batches, moved to the mean of all and widened by the spread that this loses."""
        taken = self.take(np.arange(first, self.count, batches))
        widening = np.sqrt((1 - 1 / self.count) / (1 - 1 / taken.count))
        own = (taken.positions(node) for node in range(len(self.draws)))
        moved = [mean + widening * (draws - draws.mean(axis=0)) for mean, draws in zip(self._means, own)]
        return taken.with_positions(moved)

    @cached_property
    def _means(self) -> list[np.ndarray]:
        return [self.positions(node).mean(axis=0, dtype=float) for node in range(len(self.draws))]

    def at_mean(self, count: int = 1) -> Posterior:
        """With this many draws, all alike."""
        return self.with_draws([np.tile(own.mean(axis=(0, 1)), (count, 1)) for own in self.draws])

    def _multipliers(self, chosen: slice | np.ndarray) -> np.ndarray | None:
        return None if self.multipliers is None else self.multipliers[:, chosen]

    def _flat(self, node: int) -> np.ndarray:
        return self.draws[node].reshape(self.count, -1)
