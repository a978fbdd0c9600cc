"""Probabilities of the options on offer. A task costs as much as its own options, however many the model has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS
from polytomy.engine.option_rows import OptionRows
from polytomy.engine.samplers.base import VAST
from polytomy.model.design.matrix import NewLevel
from polytomy.parallel import spans
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.predictor import Predictor

_LEAST_PAIRS = 32  # of a tile
_LARGEST_CHANGE = 80  # in a utility, whose exponential fits single precision


def predictor_for(posterior: Posterior, work: float = 0, new_levels: Sequence[NewLevel] = ()) -> Predictor:
    return (ChoicePredictor if posterior.model.options else Predictor)(posterior, work, new_levels)


@dataclass(frozen=True)
class ChoicePredictor(Predictor):
    """Its rows are `OptionRows`."""

    @cached_property
    def coefficients(self) -> np.ndarray:
        """With thousands of people, a view: a copy would double the memory, and a tile reads only a few columns."""
        if self.new_levels or self.posterior.draws[0].size <= VAST:
            return super().coefficients
        return self.posterior.positions(0).T[:, None]

    def by_row(self, rows: Any) -> np.ndarray:
        result = np.zeros((len(rows), len(self.model.categories), self.count), self.dtype)
        for span, own, shares in self._shares(rows):
            task, slot = np.nonzero(own.is_offered)
            result[span.start + task, own.options[task, slot]] = shares[task, slot]
        return result

    def of_outcomes(self, rows: Any, outcomes: np.ndarray) -> np.ndarray:
        slot = (rows.options == outcomes[:, None]).argmax(axis=1)
        return np.concatenate([shares[np.arange(len(own)), slot[span]] for span, own, shares in self._shares(rows)])

    def means(self, rows: Any) -> np.ndarray:
        result = np.zeros((len(rows), len(self.model.categories)))
        for span, own, shares in self._shares(rows):
            np.add.at(result[span], (np.arange(len(own))[:, None], own.options), shares.mean(axis=2))
        return result

    def sums(self, rows: Any, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        from scipy import sparse

        size = len(self.model.categories)
        total = np.zeros(((cells[-1] + 1) * size, self.count))
        for span, own, shares in self._shares(rows):
            places, place = np.unique(cells[span, None] * size + own.options, return_inverse=True)
            shares *= self._by_task(weights, span)
            summing = sparse.csc_array((np.ones(place.size, self.dtype), place.ravel(), np.arange(place.size + 1)))
            is_run = places[-1] - places[0] == len(places) - 1  # which is added in place
            total[slice(places[0], places[-1] + 1) if is_run else places] += summing @ shares.reshape(place.size, -1)
        return total.reshape(-1, size, self.count)

    def one_at_a_time(
        self,
        rows: OptionRows,
        changed: OptionRows,
        options: np.ndarray,
        cells: np.ndarray,
        weights: np.ndarray,
        rates: np.ndarray | None,
    ) -> np.ndarray:
        """(cells, options, categories, draws): what the `sums` gain if each of these alone has its changed row.

        With `rates` (tasks, slots) it is their derivative instead, if a utility's is its change times its rate.
        """
        size = len(self.model.categories)
        total = np.zeros((cells[-1] + 1, len(options), size, self.count))
        for span, own, shares in self._shares(rows):
            # The columns' difference is taken in double precision, as for a slope it is tiny.
            (columns, before), (_, after) = (each.pairs.compact(float, False) for each in (own, changed.take(span)))
            moves = (after - before) * (1 if rates is None else rates[span].ravel())
            gain = (moves.T.astype(self.dtype) @ self.coefficients[columns, 0]).reshape(shares.shape)
            if rates is None:
                odds = np.exp(gain.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE, out=gain), out=gain)
                # One less a share near one would have no digits left.
                is_most = shares > 0.75
                rest = np.where(is_most, np.where(is_most, 0, shares).sum(axis=1, keepdims=True), 1 - shares)
                gain = (odds - 1) / (rest + odds * shares)
            gain *= shares
            gain *= self._by_task(weights, span)
            # Every other option gives this much of its share to the changed one.
            gain, shares = _by_option(own, gain, size)[:, options], _by_option(own, shares, size)
            for cell in np.unique(cells[span]):
                inside = slice(*np.searchsorted(cells[span], [cell, cell + 1]))
                total[cell] -= np.einsum("tod,tkd->okd", gain[inside], shares[inside])
        own_places = slice(None), np.arange(len(options)), options
        total[own_places] = 0
        total[own_places] = -total.sum(axis=2)
        return total

    def _by_task(self, weights: np.ndarray, span: slice) -> np.ndarray:
        """(tasks, 1, draws or 1)."""
        return np.atleast_2d(weights)[:, span].T[:, None].astype(self.dtype)

    def _shares(self, rows: OptionRows) -> Iterator[tuple[slice, OptionRows, np.ndarray]]:
        """Some tasks, and their probabilities (tasks, slots, draws)."""
        pairs = min(max(CACHE_ELEMENTS // self.count, _LEAST_PAIRS), 32 * _LEAST_PAIRS)
        for span in spans(len(rows), max(pairs // rows.options.shape[1], 1)):
            own = rows.take(span)
            yield span, own, own.shares(self._utilities(own))

    def _utilities(self, rows: OptionRows) -> np.ndarray:
        """(pairs, draws)."""
        columns, matrix = rows.pairs.compact(self.dtype, allow_sparse=False)
        return matrix.T @ self.coefficients[columns, 0]


def _by_option(rows: OptionRows, values: np.ndarray, size: int) -> np.ndarray:
    """(tasks, slots, draws) to (tasks, options, draws)."""
    if rows.options.shape[1] == size and rows.is_offered.all() and (rows.options == np.arange(size)).all():
        return values
    task, slot = np.nonzero(rows.is_offered)
    spread = np.zeros((len(rows), size, values.shape[2]), values.dtype)
    spread[task, rows.options[task, slot]] = values[task, slot]
    return spread
