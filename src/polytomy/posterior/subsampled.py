"""Sums over many rows, in which every row meets the posterior mean and only a sample meets every draw.

All the rows give the sum to the first order in the coefficients. The sample estimates what that leaves out, without
bias. A few probing draws on every row measure how far each one strays, and its chance of being sampled is in proportion
to that: so rare levels are taken whole, and where the posterior is wide so are all the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytomy.engine.design_rows import DesignRows
from polytomy.posterior.linearised import LogOdds, RowFunction, Spread, strays
from polytomy.posterior.predictor import Move, Predictor, along_paths, runs

TOLERANCE = 0.008  # the sd of a draw's added error, in posterior sds: half the Monte Carlo error of 4,000 draws
LEAST_ROWS = 2000  # of a cell
_LEAST_SAMPLED = 64  # rows, by weight alone
_MOST_SAMPLED = 0.6  # of the rows, past which all are as cheap
_ROUNDS_EVENLY = 0.15  # of the rows, past which single precision may serve
_ROOM = 4  # times as precise, as steep scenarios weigh the rows differently however close they are
_NEWTON_STEPS = 5
_STEEP, _NUDGE = 2.0, 0.05  # in log odds: for an sd of a column, and for a small step
_TINY = 0.25  # a draw's probability, over that at the mean

# From some rows and their weights, to (cells, outputs, draws) or (cells, questions, outputs, draws).
Exact = Callable[[Predictor, np.ndarray, np.ndarray], np.ndarray]
Sides = Sequence[tuple[float, LogOdds]]  # each with its sign


@dataclass(frozen=True)
class Subsampled(Predictor):
    """On the CPU, for weights that all draws share.

    A small sample, or that of a lone scenario, is summed in double precision. Users subtract close scenarios, such as
    one dollar more, and its rounding does not average away as that of many rows does.
    """

    @cached_property
    def coefficients(self) -> np.ndarray:
        return self._double.coefficients

    def sums(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.sums(rows.take(chosen), cells[chosen], own)

        sides = [(1, self._log_odds_of(rows))]
        return self._estimate(exact, self._probabilities, [sides], cells, weights, positive=True)

    def shifted_sums(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.shifted_sums(rows.take(chosen), cells[chosen], own, shifts)

        ones = np.ones((1, len(rows)))
        settings = [[(1, self._log_odds_of(rows).moved(ones, own[None]))] for own in shifts]
        return self._estimate(exact, self._probabilities, settings, cells, weights, positive=True)

    def differences(self, above: DesignRows, below: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.differences(above.take(chosen), below.take(chosen), cells[chosen], own)

        sides = [(1, self._log_odds_of(above)), (-1, self._log_odds_of(below))]
        return self._estimate(exact, self._probabilities, [sides], cells, weights)

    def sensitivities(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def exact(predictor: Predictor, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            return predictor.sensitivities(rows.take(chosen), cells[chosen], own)

        return self._estimate(exact, self._derivatives, [[(1, self._log_odds_of(rows))]], cells, weights)

    def moved(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, moves: Sequence[Move]) -> np.ndarray:
        if np.bincount(cells).max() < LEAST_ROWS:
            return self._whole.moved(rows, cells, weights, moves)
        return np.stack([self._moved(rows, cells, weights, own) for own in moves], axis=1)

    def _moved(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, move: Move) -> np.ndarray:
        def exact(predictor: Predictor, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
            unsigned = Move(move.distances[:, chosen], move.slopes, np.ones(len(chosen)))
            return predictor.moved(rows.take(chosen), cells[chosen], own, [unsigned])[:, 0]

        sides = [(1, self._log_odds_of(rows).moved(move.distances, move.slopes)), (-1, self._log_odds_of(rows))]
        return self._estimate(exact, self._probabilities, [sides], cells, weights * move.signs)

    def _estimate(
        self,
        exact: Exact,
        function: RowFunction,
        questions: Sequence[Sides],
        cells: np.ndarray,
        weights: np.ndarray,
        positive: bool = False,
    ) -> np.ndarray:
        """`exact` and the sum of `function` over each question's sides must agree. One sample serves all."""
        inflations, sampled = np.ones(len(cells)), []
        for run in (run for run in runs(cells) if run.stop - run.start >= LEAST_ROWS):
            parts = [[own.take(run) for _, own in sides] for sides in questions]
            if (chances := self._chances(parts, weights[run])) is not None:
                inflations[run] = _inflations(chances)
                sampled.append(run)
        chosen = np.flatnonzero(inflations)
        is_scenario = positive and bool(sampled) and not questions[1:]
        predictor = self._double if is_scenario or len(chosen) <= _ROUNDS_EVENLY * len(cells) else self._whole
        found = exact(predictor, chosen, (weights * inflations)[chosen])
        by_question = found if found.ndim == 4 else found[:, None]
        for run in sampled:
            some = run.start + np.flatnonzero(inflations[run])
            for sides, own in zip(questions, by_question[cells[run.start]]):
                level, change = _linear_sum(function, sides, run, weights, len(own))
                sample_level, sample_change = _linear_sum(function, sides, some, weights * inflations, len(own))
                estimate = own + (level - sample_level) + (change - sample_change)
                if positive and (is_tiny := (own < _TINY * sample_level) | (estimate <= 0)).any():
                    # Such a draw would drown in an added correction, or fall below zero.
                    estimate = np.where(is_tiny, own * level / sample_level, estimate)
                    estimate *= weights[run].sum() / estimate.sum(axis=0)
                own[...] = estimate
        return found

    def _chances(self, questions: list[list[LogOdds]], weights: np.ndarray) -> np.ndarray | None:
        """Each row's, or None if all the rows are as cheap."""
        # A lone question may be set against another call's, and rounding must not give the two different samples.
        dtype, room = (self._whole.dtype, 1) if questions[1:] else (np.float64, _ROOM)
        judged = [([own], dtype, 1) for sides in questions for own in sides]
        if nudged := self._nudged(first := questions[0][0]):
            judged[0] = [first, nudged], np.float64, room
        chances = np.zeros(len(weights))
        for sides, dtype, room in judged:
            squares = strays(self._probabilities, sides, weights, dtype) * (room / TOLERANCE) ** 2
            chances = np.maximum(chances, _enough(squares, abs(weights)))
            if chances.mean() >= _MOST_SAMPLED:
                return None
        return chances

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
        tree, size = self.model.tree, len(self.model.categories)
        result = np.zeros((size, *logits.shape), logits.dtype)
        probabilities, by_node = along_paths(tree, logits)
        for fork, shares in zip(tree.forks, by_node):
            for category in fork.categories:
                scores = shares.scores(np.full(logits.shape[2], fork.branch_of(size)[category]))
                np.multiply(scores, probabilities[category], out=result[category, fork.logits])
        return result.reshape(-1, *logits.shape[1:])

    def _log_odds_of(self, rows: DesignRows) -> LogOdds:
        return LogOdds((rows,), (self._spread,))

    @cached_property
    def _whole(self) -> Predictor:
        return Predictor(self.posterior, self.work, self.new_levels) if self.work else self._double

    @cached_property
    def _double(self) -> Predictor:
        return Predictor(self.posterior, 0, self.new_levels)

    @cached_property
    def _spread(self) -> Spread:
        return Spread.of(self.coefficients)


def _enough(squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Chances in proportion to each row's worst stray, and so high that no output's error has a variance above one.

    A row adds `square * (1 / chance - 1)` to that, from squares (outputs, rows). Newton's method finds the rate.
    """
    worst, rate = np.sqrt(squares.max(axis=0)) + np.finfo(float).tiny, 0.0
    for _ in range(_NEWTON_STEPS):
        is_sampled = rate * worst < 1
        rate = max(rate, (squares @ (is_sampled / worst) / (1 + squares @ is_sampled)).max())
    chances = rate * worst + weights * (_LEAST_SAMPLED / weights.sum())
    return np.fmin(chances, 1).clip(np.finfo(float).tiny)


def _inflations(chances: np.ndarray) -> np.ndarray:
    """Each has a mean of one, and most are zero.

    A row fades in as its chance grows. Were it to jump in, close scenarios would differ by its whole error.
    """
    fade = np.minimum(chances, 1 - chances).clip(np.finfo(float).tiny)
    lottery = np.random.default_rng(0).random(len(chances))
    return np.clip(chances - lottery + fade / 2, 0, fade) / fade / chances


def _linear_sum(
    function: RowFunction, sides: Sides, rows: slice | np.ndarray, weights: np.ndarray, outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    parts = [own.take(rows).linear_sum(function, sign * weights[rows], outputs) for sign, own in sides]
    level, change = (np.sum(own, axis=0) for own in zip(*parts))
    return level, change
