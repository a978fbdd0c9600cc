"""The one path from draws to probabilities, for every tree, in tiles that fit the cache."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from itertools import pairwise
from types import ModuleType
from typing import Any, cast

import numpy as np

from polytomy.data.table import Table
from polytomy.engine.blocks import CACHE_ELEMENTS, GPU_ELEMENTS
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.devices import Array, namespace, to_host
from polytomy.engine.families.base import SAFE_LOG_ODDS, Shares
from polytomy.engine.matrices import linear_predictors
from polytomy.errors import listing
from polytomy.model.design.matrix import NewLevel
from polytomy.model.model import Model
from polytomy.model.tree import Tree
from polytomy.parallel import spans
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.shifts import Multipliers
from polytomy.posterior.stack import StackedDesign

_WORTH_FLOAT32 = 2e8  # rows * draws * categories
_FEW_LEVELS = 16
_card, _copying = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class Tile:
    rows: slice
    draws: slice
    probabilities: Array  # (categories, draws, rows)


@dataclass(frozen=True)
class Move:
    """A change in linear terms. It shifts the rows' own log odds, and so needs no further product of the design."""

    distances: np.ndarray  # (terms, rows)
    slopes: np.ndarray  # (terms, logits, draws)
    signs: np.ndarray  # (rows,): whether each row's change counts for or against


def along_paths(tree: Tree, logits: Array, safe: bool = False) -> tuple[Array, list[Shares]]:
    """The categories' probabilities, as products of each node's shares. The logits are overwritten."""
    probabilities = np.empty_like(logits, shape=(len(tree.categories), *logits.shape[1:]))
    shares = [fork.family.shares(logits[fork.logits], safe) for fork in tree.forks]
    reaching: dict[tuple[int, ...], Array] = {}
    for fork, own in zip(tree.forks, shares):
        mass = reaching.pop(fork.categories, None)
        for index, share in zip(fork.order, own.branches):
            branch, reached = fork.branches[index], share if mass is None else share * mass
            if len(branch) == 1:
                probabilities[branch[0]] = reached
            else:
                reaching[branch] = reached
    return probabilities, shares


def runs(cells: np.ndarray) -> list[slice]:
    """The rows of each cell."""
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(cells)) + 1), len(cells)])]


def _taking_turns[Method: Callable[..., Any]](method: Method) -> Method:
    """Threads may build their rows side by side, but each one's tiles would fill a card."""

    @wraps(method)
    def in_turn(self: Predictor, *arguments: Any) -> Any:
        with nullcontext() if self.posterior.device == "cpu" else _card:
            return method(self, *arguments)

    return cast(Method, in_turn)


@dataclass(frozen=True)
class Predictor:
    posterior: Posterior
    work: float = 0  # rows to be asked about; single precision serves only where the time would be felt
    new_levels: Sequence[NewLevel] = ()

    def __getstate__(self) -> dict[str, object]:
        """Without the arrays cached on a device, as a pickle may be opened where there is no GPU."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @property
    def model(self) -> Model:
        return self.posterior.model

    @property
    def count(self) -> int:
        """Of the draws."""
        return self.posterior.count

    @property
    def xp(self) -> ModuleType:
        return namespace(self.posterior.device)

    @cached_property
    def dtype(self) -> type:
        large = self.work * self.count * len(self.model.categories) > _WORTH_FLOAT32
        return self.model.precision(1) if large else np.float64

    @property
    def notes(self) -> list[str]:
        notes = []
        for group in self.model.design.groups:
            if new := [":".join(level) for columns, level in self.new_levels if columns == group.columns]:
                notes.append(
                    f"New levels of {group.name!r} are drawn from the distribution of its groups: {listing(new)}."
                )
        return notes

    @cached_property
    def coefficients(self) -> Array:
        """(columns, logits, draws)."""
        with _copying:  # or each thread would make its own
            if "coefficients" not in vars(self):
                vars(self)["coefficients"] = self.xp.asarray(self._stack.coefficients(self.posterior, self.dtype))
            return vars(self)["coefficients"]

    @cached_property
    def centred(self) -> Predictor:
        """With the posterior mean once for each of a survey design's resamples."""
        assert self.posterior.multipliers is not None
        kind = type(self) if self.model.options else Predictor  # so few draws need no subsample
        return kind(self.posterior.at_mean(len(self.posterior.multipliers)), self.work, self.new_levels)

    def of_draws(self, draws: slice) -> Predictor:
        """Some of these very coefficients: any new levels' effects are not drawn again."""
        part = Predictor(self.posterior.take(np.arange(self.count)[draws]), self.work, self.new_levels)
        vars(part).update(coefficients=np.ascontiguousarray(self.coefficients[..., draws]), dtype=self.dtype)
        return part

    @cached_property
    def _stack(self) -> StackedDesign:
        return StackedDesign(self.model, self.new_levels)

    def design(self, table: Table, anchor: Table | None = None) -> DesignRows:
        return self._stack.rows(table, anchor)

    def tiles(self, rows: DesignRows) -> Iterator[Tile]:
        for span, draws, logits, bound in self._log_odds(rows):
            yield Tile(span, draws, along_paths(self.model.tree, logits, bound < SAFE_LOG_ODDS)[0])

    def _log_odds(self, rows: DesignRows) -> Iterator[tuple[slice, slice, Array, float]]:
        """Some rows and draws, their log odds (logits, draws, rows), and a bound on the size of those."""
        xp, logits = self.xp, len(self.model.categories) - 1
        # Smaller tiles fit the cache better, but then the threads queue for the interpreter.
        elements = 2 * CACHE_ELEMENTS if xp is np else GPU_ELEMENTS
        most = 128 if len(np.unique(rows.slots[:, ::4])) > _FEW_LEVELS else 512  # as each level is a dense column
        few_draws = self.count < 8  # then Python's overhead on each tile is most of the work
        for span in spans(len(rows), 8192 if xp is not np else 8 * most if few_draws else most):
            columns, matrix = rows.take(span).compact(self.dtype, allow_sparse=False)
            matrix = xp.asarray(matrix)
            touched = self.coefficients[columns if isinstance(columns, slice) else xp.asarray(columns)]
            bound = float(abs(matrix).max(axis=1) @ self._largest[columns]) if xp is np else np.inf
            for draws in spans(self.count, max(elements // (logits * matrix.shape[1]), 8)):
                coefficients = touched[:, :, draws].reshape(len(touched), -1)
                yield span, draws, linear_predictors(coefficients, matrix, logits), bound

    @_taking_turns
    def by_row(self, rows: DesignRows) -> np.ndarray:
        """(rows, categories, draws)."""
        result: np.ndarray = np.empty((len(rows), len(self.model.categories), self.count), self.dtype)
        for tile in self.tiles(rows):
            result[tile.rows, :, tile.draws] = to_host(tile.probabilities).transpose(2, 0, 1)
        return result

    @_taking_turns
    def of_outcomes(self, rows: DesignRows, outcomes: np.ndarray) -> np.ndarray:
        """(rows, draws): the probability of one category for each row."""
        result: np.ndarray = np.empty((len(rows), self.count), self.dtype)
        for tile in self.tiles(rows):
            own = outcomes[tile.rows]
            result[tile.rows, tile.draws] = to_host(tile.probabilities)[own, :, np.arange(len(own))]
        return result

    @_taking_turns
    def means(self, rows: DesignRows) -> np.ndarray:
        """(rows, categories)."""
        total = np.zeros((len(rows), len(self.model.categories)))
        for tile in self.tiles(rows):
            ones = np.ones_like(tile.probabilities[0, :, 0])
            total[tile.rows] += to_host(ones @ tile.probabilities).T
        return total / self.count

    @_taking_turns
    def sums(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(cells, categories, draws): weighted sums over rows, whose cells run upwards from zero.

        Here and below, `weights` is (rows,), or (draws, rows) if each draw has its own.
        """
        total = np.zeros((cells[-1] + 1, len(self.model.categories), self.count))
        for tile in self.tiles(rows):
            if tile.draws.start == 0:
                held, summing = self._summing(cells[tile.rows], weights[..., tile.rows])
            part = (
                summing
                @ self._by_draw(tile.probabilities, weights, tile.draws, tile.rows).reshape(-1, summing.shape[1]).T
            )
            total[held, :, tile.draws] += to_host(part).reshape(len(part), total.shape[1], -1)
        return total

    def shifts(self, table: Table) -> np.ndarray:
        """(rows, logits, draws): each row's log odds, less the first row's."""
        columns, matrix = self.design(table).compact(float, allow_sparse=False)
        return np.tensordot((matrix - matrix[:, :1]).T, self.coefficients[columns], axes=1)

    def shifted_sums(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(cells, settings, categories, draws): a flat softmax's `sums`, with shifts (settings, logits, draws)."""
        (fork,), multipliers = self.model.tree.forks, Multipliers.of(shifts, self.dtype)
        total = np.zeros((cells[-1] + 1, self.count, len(shifts), len(fork.branches)))
        for span, draws, logits, _ in self._log_odds(rows):
            odds, own = multipliers.odds(logits, draws), cells[span]
            mass = weights[None, span] if weights.ndim == 1 else weights[draws, span]
            for run in runs(own):
                total[own[run.start], draws] += multipliers.sums(odds[..., run], mass[:, run], draws)
        return total[..., fork.branch_of(len(fork.branches))].transpose(0, 2, 3, 1)

    def differences(self, above: DesignRows, below: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The `sums` of some rows less those of the same rows, changed a little."""
        return self.sums(above, cells, weights) - self.sums(below, cells, weights)

    @_taking_turns
    def moved(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray, moves: Sequence[Move]) -> np.ndarray:
        """(cells, moves, categories, draws): weighted sums of the change in probability that each move makes."""
        tree, xp = self.model.tree, self.xp
        total = np.zeros((cells[-1] + 1, len(moves), len(tree.categories), self.count))
        reach = max(abs(own.distances).max(axis=1) @ abs(own.slopes).max(axis=(1, 2)) for own in moves)
        parts = [[xp.asarray(array, self.dtype) for array in (own.distances, own.slopes, own.signs)] for own in moves]
        for span, draws, odds, bound in self._log_odds(rows):
            held, summing = self._summing(cells[span], weights[..., span])
            safe = xp is np and min(bound, abs(odds).max()) + reach < SAFE_LOG_ODDS
            observed = along_paths(tree, odds.copy(), safe)[0]
            for place, (distances, slopes, signs) in enumerate(parts):
                shifted = odds + slopes[0, :, draws, None] * distances[0, span]
                for slope, distance in zip(slopes[1:], distances[1:]):
                    shifted += slope[:, draws, None] * distance[span]
                change = self._by_draw(along_paths(tree, shifted, safe)[0] - observed, weights, draws, span)
                part = (summing * signs[span]) @ change.reshape(-1, summing.shape[1]).T
                total[held, place, :, draws] += to_host(part).reshape(len(part), len(tree.categories), -1)
        return total

    def _summing(self, cells: np.ndarray, weights: np.ndarray) -> tuple[slice, Array]:
        """The cells that these rows lie in, and the matrix that sums the rows into them."""
        held = slice(cells[0], cells[-1] + 1)
        is_in = np.arange(held.start, held.stop)[:, None] == cells
        return held, self.xp.asarray(is_in * weights if weights.ndim == 1 else is_in, self.dtype)

    def _by_draw(self, values: Array, weights: np.ndarray, draws: slice, rows: slice) -> Array:
        """Apply the weights that no one matrix can, as they differ by draw."""
        return values if weights.ndim == 1 else values * self.xp.asarray(weights[draws, rows], self.dtype)

    @_taking_turns
    def sensitivities(self, rows: DesignRows, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(cells, categories * logits, draws): weighted sums of each probability's derivative in each logit."""
        forks, size = self.model.tree.forks, len(self.model.categories)
        total = np.zeros((cells[-1] + 1, size, size - 1, self.count))
        under = [np.sort(fork.categories) for fork in forks]
        branches = [fork.branch_of(size)[own] for fork, own in zip(forks, under)]
        for span, draws, logits, bound in self._log_odds(rows):
            if draws.start == 0:
                own, mass = cells[span], self.xp.asarray(weights[..., span], self.dtype)
                by_cell = runs(own)
            weighted, by_node = along_paths(self.model.tree, logits, bound < SAFE_LOG_ODDS)
            weighted *= mass if mass.ndim == 1 else mass[draws]
            for fork, shares, categories, taken in zip(forks, by_node, under, branches):
                reached = weighted if len(categories) == size else weighted[self.xp.asarray(categories)]
                for run in by_cell:
                    scores = shares.summed_scores(taken, reached[:, :, run], run)
                    total[own[run.start], categories, fork.logits, draws] += scores
        return total.reshape(len(total), -1, self.count)

    @cached_property
    def _largest(self) -> np.ndarray:
        return np.maximum(self.coefficients.max(axis=(1, 2)), -self.coefficients.min(axis=(1, 2)))
