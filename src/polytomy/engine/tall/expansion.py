"""A softmax likelihood as a quadratic for its light rows, exact terms for its heavy ones, and a remainder.

Each light row has a *rate* that is more than its remainder's size. With every row drawn Poisson(rate) times, the
product of `1 + remainder / rate` over the draws is positive, and its mean is the exponential of all the remainders.
"""

from copy import copy
from functools import cached_property

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS
from polytomy.engine.curvature import Curvature
from polytomy.engine.families.base import Likelihood
from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.stores import LocalStore
from polytomy.engine.tall import passes
from polytomy.engine.tall.bound import Bound, remainders
from polytomy.engine.tall.passes import Chosen, Drawn
from polytomy.parallel import parallel_map, spans

GATHERED_COST = 40  # of a drawn row, against a row in a block
_MOST_DRAWN = 1 << 23  # in one pass
_CHAINS_A_BATCH = 512


class Expansion(Likelihood):
    """Its value, gradient and curvature leave the remainder out."""

    is_estimated = True
    _stream: np.ndarray  # rows of the table, in the order that estimates will use them
    _fetched: int  # its first length

    def __init__(self, exact: SoftmaxLikelihood, bound: Bound, intensity: float, rng: np.random.Generator) -> None:
        """`intensity` is about the sum of the bound's scales over all the positions to come."""
        self.parameters, self.dtype, self.xp, self.rows = exact.parameters, exact.dtype, np, exact.rows
        self._exact, self._bound, self._rng, self._centre = exact, bound, rng, bound.centre.ravel()
        score, information, self._weight, drawn, heavy = exact.store.total(passes.expand, np.inf, bound, intensity, rng)
        colouring = np.kron(bound.colouring, np.eye(self.parameters.logits))
        self._score = colouring @ score.ravel()
        self._information = colouring @ information.reshape(colouring.shape) @ colouring.T
        blocks = Chosen.join(heavy).blocks(self.dtype) if heavy else []
        self._heavy = SoftmaxLikelihood(LocalStore(blocks), self.parameters, self.dtype)
        self.cost = self._heavy.cost
        self._hold(drawn)

    def __call__(
        self, position: np.ndarray, value: bool = True, gradient: bool = True, by_level: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        step = position - self._centre
        slope = self._score - step @ self._information
        height = 0.5 * np.vecdot(step, slope + self._score)
        if not self._heavy.rows:
            return height, slope
        heavy_height, heavy_slope = self._heavy(position, value, gradient)
        return height + heavy_height if value else height, slope + heavy_slope if gradient else slope

    def curvature(self, position: np.ndarray) -> Curvature:
        return Curvature.of(self._information, self.parameters) + self._heavy.curvature(position)

    def in_double(self) -> Expansion:
        double = copy(self)
        double._heavy = self._heavy.in_double()
        return double

    def remainder(self, position: np.ndarray) -> np.ndarray:
        displacements = self._bound.displacements(position)
        scales, found = self._bound.scales(displacements), np.empty(len(position))
        # Far out, a pass over every row is the cheaper estimate.
        is_near = scales * self._weight * GATHERED_COST < 4 * self.rows
        if not is_near.all():
            found[~is_near] = self._shortfall(position[~is_near]) - self._shortfall_at_the_centre
        near = np.flatnonzero(is_near)
        for span in spans(len(near), _CHAINS_A_BATCH):
            found[near[span]] = self._estimate(displacements[near[span]], scales[near[span]])
        return found

    def _shortfall(self, position: np.ndarray) -> np.ndarray:
        return self._exact(position, gradient=False)[0] - self(position, gradient=False)[0]

    @cached_property
    def _shortfall_at_the_centre(self) -> np.ndarray:
        return self._shortfall(self._centre[None])

    def _estimate(self, displacements: np.ndarray, scales: np.ndarray) -> np.ndarray:
        counts = self._rng.poisson(scales * self._weight)
        stream, starts = self._next(int(counts.sum())), np.cumsum(counts) - counts
        columns, found = self.parameters.columns, np.zeros(len(counts))
        # Chains that drew about equally many rows go together, padded to the most among them.
        order = np.argsort(counts)[np.count_nonzero(counts == 0) :]

        def estimate(span: slice) -> None:
            chains = order[span]
            places = np.arange(counts[chains[-1]])
            rows = self._table.take(stream.take(starts[chains, None] + places, mode="clip"), axis=0)
            changes = rows[..., :columns] @ displacements[chains].astype(rows.dtype)
            by_logit = (np.ascontiguousarray(own.transpose(2, 0, 1), float) for own in (changes, rows[..., columns:-1]))
            ratios = remainders(*by_logit) * rows[..., -1] * (places < counts[chains, None])
            found[chains] = np.log1p(ratios / scales[chains, None]).sum(axis=1)

        chains_a_tile = int(2 * CACHE_ELEMENTS / (self._table.shape[1] * max(counts.mean(), 1)))
        parallel_map(estimate, spans(len(order), chains_a_tile))
        return found

    def _next(self, count: int) -> np.ndarray:
        """Rows of the table that no estimate has used."""
        while count > len(self._stream):
            wanted = max(min(2 * self._fetched, _MOST_DRAWN), 2 * count)
            self._hold(self._exact.store.total(passes.draw, np.inf, self._bound, wanted / self._weight, self._rng)[0])
        taken, self._stream = self._stream[:count], self._stream[count:]
        return taken

    def _hold(self, drawn: list[Drawn]) -> None:
        """Shuffled, Poisson draws are independent draws."""
        self._table = np.concatenate([own.table for own in drawn])
        self._stream = np.arange(len(self._table), dtype=np.int32).repeat(np.concatenate([o.repeats for o in drawn]))
        self._rng.shuffle(self._stream)
        self._fetched = len(self._stream)
