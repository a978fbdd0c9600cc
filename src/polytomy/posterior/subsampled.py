"""Sums over many rows, in which every row meets the posterior mean and only a sample meets every draw.

All the rows give the sum to the first order in the coefficients. The sample estimates what that leaves out, without
bias. A few probing draws on every row measure how far each one strays, and its chance of being sampled is in proportion
to that: so rare levels are taken whole, and where the posterior is wide so are all the rows.

The draws are dealt into batches, and the sample rotates from one to the next. Its error then averages out of a summary.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from polytomy.engine.design_rows import DesignRows
from polytomy.parallel import spans
from polytomy.posterior.linearised import LogOdds, Spread, Tangent, by_nudging, strays
from polytomy.posterior.predictor import Move, Predictor, along_paths, runs
from polytomy.posterior.rotation import Split, Subsample, enough, rotating

# The sd of a draw's added error, in posterior sds. It widens an interval by a thousandth. Fewer batches get less.
TOLERANCE, MOST_BATCHES = 0.04, 16
_LEAST_BATCH = 200  # draws
LEAST_ROWS = 2000  # of a cell
_MOST_SAMPLED = 0.6  # of the rows, past which all are as cheap
_MANY_SETTINGS = 32  # for these, a sixth of that: each needs its own linear sums
_SURELY_LEVELS = 8  # settings: too many to be the ends of a tiny step
_MOST_STRAYS = 8_000_000  # at a time
_ROUNDS_EVENLY = 1000  # sampled rows, past which single precision may serve
_SCENARIO = 0.5  # of the tolerance, for what users mostly subtract
_CONTRAST = 2.5  # of it, for a step that only stands in for the contrasts
_STEEP, _NUDGE = 2.0, 0.05  # in log odds: for an sd of a column, and for a small step
_TINY = 0.25  # a draw's probability, over that at the mean

# From a predictor of some draws, those draws, some rows and their weights, to (cells, [settings,] outputs, draws).
Exact = Callable[[Predictor, slice, np.ndarray, np.ndarray], np.ndarray]
LinearSum = Callable[[Subsample], tuple[np.ndarray, np.ndarray]]
Sides = Sequence[tuple[float, LogOdds]]  # each with its sign


@dataclass(frozen=True)
class Subsampled(Predictor):
    """On the CPU, for weights that all draws share.

    A small sample, or that of a lone scenario, is summed in double precision. Users subtract close scenarios, such as
    one dollar more, and its rounding does not average away as that of many rows does.
    """

    compares_settings: bool = False  # only with one another, and never with those of another call

    @cached_property
    def coefficients(self) -> np.ndarray:
        return self._double.coefficients

    def sums(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, draws: slice, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.sums(rows.take(chosen), cells[chosen], own)

        sides = [(1, self._log_odds_of(rows))]
        return self._estimate(exact, self._tangent, sides, cells, weights, positive=True)

    def shifted_sums(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, draws: slice, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.shifted_sums(rows.take(chosen), cells[chosen], own, shifts[..., draws])

        sides = [(1, replace(self._log_odds_of(rows), shifts=Spread.of(shifts)))]
        return self._estimate(exact, self._tangent, sides, cells, weights, positive=True)

    def differences(self, above: DesignRows, below: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, draws: slice, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.differences(above.take(chosen), below.take(chosen), cells[chosen], own)

        sides = [(1, self._log_odds_of(above)), (-1, self._log_odds_of(below))]
        return self._estimate(exact, self._tangent, sides, cells, weights)

    def sensitivities(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, draws: slice, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.sensitivities(rows.take(chosen), cells[chosen], own)

        return self._estimate(
            exact, partial(by_nudging, self._derivatives), [(1, self._log_odds_of(rows))], cells, weights
        )

    def moved(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, moves: Sequence[Move]) -> np.ndarray:
        if np.bincount(cells).max() < LEAST_ROWS:
            return self._whole.moved(rows, cells, weights, moves)
        return np.stack([self._moved(rows, cells, weights, own) for own in moves], axis=1)

    def _moved(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, move: Move) -> np.ndarray:
        def exact(predictor: Predictor, draws: slice, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            unsigned = Move(move.distances[:, chosen], move.slopes[..., draws], np.ones(len(chosen)))
            return predictor.moved(rows.take(chosen), cells[chosen], own, [unsigned])[:, 0]

        sides = [(1, self._log_odds_of(rows).moved(move.distances, move.slopes)), (-1, self._log_odds_of(rows))]
        return self._estimate(exact, self._tangent, sides, cells, weights * move.signs)

    def _estimate(
        self,
        exact: Exact,
        tangent: Tangent,
        sides: Sides,
        cells: np.ndarray,
        weights: np.ndarray,
        positive: bool = False,
    ) -> np.ndarray:
        """`exact` must agree with the `tangent`'s values, summed over the sides."""
        chances, sampled = np.ones(len(cells)), []
        for run in (run for run in runs(cells) if run.stop - run.start >= LEAST_ROWS):
            if (found := self._chances([own.take(run) for _, own in sides], weights[run], positive)) is not None:
                chances[run] = found
                sampled.append(run)
        if not sampled:
            return exact(self._whole, slice(None), np.arange(len(cells)), weights)
        is_scenario = positive and sides[0][1].settings == 1
        predictor = self._double if is_scenario or chances.sum() < _ROUNDS_EVENLY else self._whole
        samples = rotating(chances, weights, self._batches)
        by_batch = [exact(predictor.of_draws(own.draws), *own) for own in samples]
        result = np.empty((*by_batch[0].shape[:-1], self.count))
        for sample, found in zip(samples, by_batch):
            result[..., sample.draws] = found
        are_levels = self.compares_settings and sides[0][1].settings >= _SURELY_LEVELS
        linear_sum = partial(_linear_sum, tangent, sides, result.shape[-2], self._whole.dtype if are_levels else float)
        for run in sampled:
            sums = result[cells[run.start]].reshape(-1, *result.shape[-2:])
            _correct(sums, linear_sum, Split.of(samples, chances, weights, run), positive)
        return result

    def _chances(self, sides: list[LogOdds], weights: np.ndarray, positive: bool) -> np.ndarray | None:
        """Each row's, or None if all the rows are as cheap."""
        chances, most = None, _MOST_SAMPLED / (1 if sides[0].settings < _MANY_SETTINGS else 6)
        for squares in self._strays(sides, weights, positive):
            chances = enough(squares, abs(weights), chances)
            if chances.mean() >= most:
                return None
        return chances

    def _strays(self, sides: list[LogOdds], weights: np.ndarray, positive: bool) -> Iterator[np.ndarray]:
        """In units of the tolerance, for all that the one sample must serve."""
        is_lone, tolerance = sides[0].settings == 1, TOLERANCE * np.sqrt(self._batches / MOST_BATCHES)
        tolerance *= _SCENARIO if positive and is_lone else 1
        judge, unlike = partial(strays, function=self._probabilities, weights=weights), sides[0].unlike()
        is_contrast = self.compares_settings and not is_lone
        if is_contrast and (nudged := self._nudged(first := sides[0].under(unlike[:1]))):
            yield judge([first, nudged], np.float64, _CONTRAST * tolerance)
        for group in spans(len(unlike), _MOST_STRAYS // (len(weights) * len(self.model.categories))):
            for place, own in enumerate(side.under(unlike[group]) for side in sides):
                if not (is_contrast or place) and (nudged := self._nudged(own)):
                    yield judge([own, nudged], np.float64, tolerance, _NUDGE * positive)
                else:  # rounding must not give a lone question another sample than a close one's
                    yield judge([own], np.float64 if is_lone else self._whole.dtype, tolerance)

    def _nudged(self, log_odds: LogOdds) -> LogOdds | None:
        """Along the steepest column, if any is steep. A step along it is far surer than any row's part in that step."""
        rows = log_odds.designs[0]
        sds = rows.dense[:, :: max(len(rows) // LEAST_ROWS, 1)].std(axis=1)
        sizes = abs(self._spread.mean[: len(sds)]).max(axis=1)
        if (sizes * sds).max(initial=0) < _STEEP:
            return None
        steepest = (sizes * sds).argmax()
        return log_odds.moved(np.full((1, len(rows)), _NUDGE / sizes[steepest]), self.coefficients[steepest, None])

    def _probabilities(self, logits: np.ndarray) -> np.ndarray:
        return along_paths(self.model.tree, logits)[0]

    def _derivatives(self, logits: np.ndarray) -> np.ndarray:
        """Of each probability in each logit: (categories * logits, points, rows)."""
        return self._tangent(logits)[1].reshape(-1, *logits.shape[1:])

    def _tangent(self, logits: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        tree, size = self.model.tree, len(self.model.categories)
        slopes = np.zeros((size, *logits.shape), logits.dtype)
        probabilities, by_node = along_paths(tree, logits)
        if weights is not None:
            probabilities *= weights
        for fork, shares in zip(tree.forks, by_node):
            for category in fork.categories:
                scores = shares.scores(np.full(logits.shape[2], fork.branch_of(size)[category]))
                np.multiply(scores, probabilities[category], out=slopes[category, fork.logits])
        return probabilities, slopes

    def _log_odds_of(self, rows: DesignRows) -> LogOdds:
        return LogOdds((rows,), (self._spread,))

    @cached_property
    def _batches(self) -> int:
        return int(np.clip(self.count // _LEAST_BATCH, 1, MOST_BATCHES))

    @cached_property
    def _whole(self) -> Predictor:
        return Predictor(self.posterior, self.work, self.new_levels) if self.work else self._double

    @cached_property
    def _double(self) -> Predictor:
        return Predictor(self.posterior, 0, self.new_levels)

    @cached_property
    def _spread(self) -> Spread:
        return Spread.of(self.coefficients)


def _correct(sums: np.ndarray, linear_sum: LinearSum, rows: Split, positive: bool) -> None:
    """Add to one cell's `sums` (settings, outputs, draws) what its samples miss of the linear part."""
    level, change = linear_sum(rows.uncertain)
    certain = linear_sum(rows.certain)[0] if positive else 0.0
    for sample in rows.samples:
        own, (sample_level, sample_change) = sums[..., sample.draws], linear_sum(sample)
        estimate = own + (level - sample_level) + (change[..., sample.draws] - sample_change)
        if positive and (is_tiny := (own < _TINY * (certain + sample_level)) | (estimate <= 0)).any():
            # Such a draw would drown in an added correction, or fall below zero.
            estimate = np.where(is_tiny, own * (certain + level) / (certain + sample_level), estimate)
            estimate *= (certain + level).sum(axis=1, keepdims=True) / estimate.sum(axis=1, keepdims=True)
        own[...] = estimate


def _linear_sum(
    tangent: Tangent, sides: Sides, outputs: int, dtype: type, sample: Subsample
) -> tuple[np.ndarray, np.ndarray]:
    draws, rows, weights = sample
    parts = [own.take(rows).linear_sum(tangent, sign * weights, draws, outputs, dtype) for sign, own in sides]
    level, change = (np.sum(own, axis=0) for own in zip(*parts))
    return level, change
