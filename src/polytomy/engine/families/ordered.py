"""The cumulative logit (McCullagh, 1980): logit k is the log odds of a branch above branch k, so logits descend.

With the logits u and v on either side of a branch, its probability factorises:

    sigmoid(u) - sigmoid(v) = sigmoid(u) * sigmoid(-v) * (1 - exp(v - u))

The first two factors are logistic regressions, one at each cut, on the rows next to it. Stacked, they are a softmax of
two branches, whose fused kernel does the work. The third holds only the *gap* u - v, from which every shared slope
cancels: under proportional odds it costs nothing, however many the rows.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from polytomy.engine.blocks import CACHE_ELEMENTS, Block, make_blocks
from polytomy.engine.curvature import Curvature
from polytomy.engine.design_rows import DesignRows
from polytomy.engine.devices import Array, to_host
from polytomy.engine.families.base import SAFE_LOG_ODDS, Family, Likelihood
from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.parameters import Parameters
from polytomy.engine.stores import LocalStore, OfKind, Store
from polytomy.parallel import spans

_LEAST_SHARE = 1e-20  # so that every probability has a log, as under the softmax
_LEAST_GAP = 1e-30
_NARROW = 16  # columns, whose product costs less than the exponentials
_FEW_GAPS = 4096  # evaluating this many costs less than fetching them, or than cutting them up
_CLEAR_OF_THE_WALL = 30  # widths, beyond which the map into order moves nothing that a float can show


class Ordered(Family):
    name, link, is_scale = "Ordered logistic regression", "ordered", True

    def shares(self, logits: Array, safe: bool = False) -> OrderedShares:
        return OrderedShares(logits, safe)

    def blocks(
        self, rows: DesignRows, counts: np.ndarray, parameters: Parameters, dtype: type, xp: ModuleType = np
    ) -> list[Any]:
        logistic = _logistic_blocks(rows, counts, parameters, dtype, xp)
        if parameters.logits == 1 or not logistic:
            return logistic
        points, counts = _unshared_rows(rows, counts, parameters)
        return [*logistic, *_gap_blocks(points, counts[1:-1]), Extent(_corners(points), counts.sum(axis=1))]

    def likelihood(self, store: Store, parameters: Parameters, dtype: type, xp: ModuleType = np) -> OrderedLikelihood:
        return OrderedLikelihood(store, parameters, dtype, xp)

    def rearranged(self, table: np.ndarray, parameters: Parameters) -> np.ndarray | None:
        if parameters.logits > 1 and not parameters.shared[1:].all():
            return None
        return np.concatenate([-np.sort(-table[..., :1, :]), table[..., 1:, :]], axis=-2)


class OrderedShares:
    """On rows unlike the fitted ones, slopes that differ by cut can make logits cross. They then meet halfway."""

    def __init__(self, logits: Array, safe: bool) -> None:
        if not safe:
            np.clip(logits, -SAFE_LOG_ODDS, SAFE_LOG_ODDS, out=logits)
        odds = np.exp(logits, out=logits)
        # A difference of odds keeps its digits far out in either tail, where one of probabilities would not.
        middle = odds[:-1] - odds[1:]
        least = float(middle.min()) if middle.size else 1.0
        self._sources: list[Array] = []  # if any cross: the two logits that each is the mean of
        if least < 0:
            (low, earlier), (negated, later) = _running_least(odds), _running_least(-odds[::-1])
            odds, self._sources = np.sqrt(low) * np.sqrt(-negated[::-1]), [earlier, len(odds) - 1 - later[::-1]]
            middle = odds[:-1] - odds[1:]
        below = odds + 1
        self._odds, self._below = odds, np.reciprocal(below, out=below)
        middle *= below[:-1]
        middle *= below[1:]
        if least <= 0:
            np.maximum(middle, _LEAST_SHARE, out=middle)
        self.branches: Any = [below[0], *middle, odds[-1] * below[-1]]

    @cached_property
    def _densities(self) -> Array:
        densities = self._odds * self._below
        densities *= self._below
        return densities

    def scores(self, taken: np.ndarray) -> np.ndarray:
        cuts = np.arange(len(self._odds))[:, None, None]
        signs = (taken == cuts + 1).astype(float) - (taken == cuts)
        return signs * self._densities / np.array(self.branches)[taken, :, np.arange(len(taken))].T

    def summed_scores(self, branches: np.ndarray, weights: Array, rows: slice) -> np.ndarray:
        logits = len(self._odds)
        total = np.zeros((len(branches), logits, weights.shape[1]))
        for place, branch in enumerate(branches.tolist()):
            reaching = weights[place] / self.branches[branch][:, rows]
            for cut, sign in ((branch - 1, 1), (branch, -1)):
                if not 0 <= cut < logits:
                    continue
                if not self._sources:
                    total[place, cut] = sign * to_host(np.einsum("dr,dr->d", reaching, self._densities[cut, :, rows]))
                for source in self._sources:
                    half = sign / 2 * reaching * self._densities[cut, :, rows]
                    for logit in range(logits):
                        total[place, logit] += to_host((half * (source[cut, :, rows] == logit)).sum(axis=1))
        return total


def _running_least(values: Array) -> tuple[Array, Array]:
    """Along the first axis, the least so far and its place."""
    least, places = values.copy(), np.zeros_like(values, dtype=np.int16)
    for place in range(1, len(values)):
        places[place] = np.where(values[place] <= least[place - 1], place, places[place - 1])
        least[place] = np.minimum(values[place], least[place - 1])
    return least, places


@dataclass(frozen=True)
class Gaps:
    """Observations of some middle branches. A *point* is a distinct row of the columns whose slopes differ by cut."""

    which: slice  # of the middle branches
    points: np.ndarray  # (unshared columns, points)
    counts: np.ndarray  # (middle branches, points)


@dataclass(frozen=True)
class Extent:
    """What the order of the cuts depends on, for some of the rows."""

    corners: np.ndarray  # (unshared columns, points): if the logits descend at these points, they do at all
    counts: np.ndarray  # (branches,)


def _logistic_blocks(
    rows: DesignRows, counts: np.ndarray, parameters: Parameters, dtype: type, xp: ModuleType
) -> list[Block]:
    """Over the flat parameters: a row for each cut that it has an observation next to."""
    row, cut = np.nonzero((counts[:-1] + counts[1:]).T)
    width = parameters.span(slice(0, len(rows.dense))).stop
    # Blocks that mix the cuts are wider. But there are fewer of them, and each touches fewer levels of a factor.
    if width * len(row) <= 8 * CACHE_ELEMENTS or (len(rows.slots) and width <= 2 * len(rows.dense) + _NARROW):
        flat = parameters.flatten(rows.take(row), cut)
        return make_blocks(flat, counts[[cut + 1, cut], row], dtype, xp, parameters=parameters.flattened())
    blocks = []
    for own, places in enumerate(parameters.places.T):
        blocks += make_blocks(rows, counts[[own + 1, own]], dtype, xp, places, parameters)
    return blocks


def _unshared_rows(rows: DesignRows, counts: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The points that these rows hold, and their counts (branches, points)."""
    reached, columns = np.flatnonzero(counts.any(axis=0)), np.flatnonzero(~parameters.shared)
    matrix = rows.only(columns)[:, reached]
    order = np.lexsort(matrix)
    starts = _run_starts(matrix[:, order])
    return matrix[:, order[starts]], np.add.reduceat(counts[:, reached[order]], starts, axis=1)


def _run_starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, np.diff(ordered).any(axis=0)))


def _corners(points: np.ndarray) -> np.ndarray:
    """Among points that differ in one column alone, only its two ends matter. Take the column with most values."""
    along = np.argmax([len(np.unique(column)) for column in points])
    others = np.delete(points, along, axis=0)
    order = np.lexsort([points[along], *others])
    starts = _run_starts(others[:, order])
    ends = np.append(starts[1:], len(order)) - 1
    return points[:, order[np.union1d(starts, ends)]]


def _gap_blocks(points: np.ndarray, counts: np.ndarray) -> list[Gaps]:
    blocks = []
    for which in spans(len(counts), _FEW_GAPS // points.shape[1]):
        observed = np.flatnonzero(counts[which].any(axis=0))
        for span in spans(len(observed), _FEW_GAPS):
            blocks.append(Gaps(which, points[:, observed[span]], counts[which, observed[span]]))
    return blocks


def _gap_slopes(position: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(gaps, chains, unshared columns), whose product with a point is its gaps."""
    return -np.diff(position[:, places]).transpose(2, 0, 1)


def _add_by_gap(gradient: np.ndarray, places: np.ndarray, by_gap: np.ndarray) -> np.ndarray:
    """The transpose of `_gap_slopes`, added in place."""
    gradient[:, places[:, :-1]] += by_gap.transpose(1, 2, 0)
    gradient[:, places[:, 1:]] -= by_gap.transpose(1, 2, 0)
    return gradient


def _gap_likelihood(blocks: list[Gaps], slopes: np.ndarray, value: bool, gradient: bool) -> tuple[np.ndarray, ...]:
    """The sum of log(1 - exp(-gap)), (chains,), and its gradient in the slopes."""
    values, gradients = np.zeros(slopes.shape[1]), np.zeros(slopes.shape if gradient else ())
    for block in blocks:
        for chains in spans(slopes.shape[1], CACHE_ELEMENTS // block.counts.size):
            factors = -np.expm1(-np.maximum(slopes[block.which, chains] @ block.points, _LEAST_GAP))
            if value:
                values[chains] += (np.log(factors) @ block.counts[..., None]).sum(axis=(0, 2))
            if gradient:
                gradients[block.which, chains] += ((1 / factors - 1) * block.counts[:, None]) @ block.points.T
    return values, gradients


def _gap_information(blocks: list[Gaps], slopes: np.ndarray) -> tuple[np.ndarray]:
    """(gaps, unshared columns, unshared columns), at one chain's slopes."""
    total = np.zeros((len(slopes), slopes.shape[2], slopes.shape[2]))
    for block in blocks:
        factors = -np.expm1(-np.maximum(slopes[block.which] @ block.points, _LEAST_GAP))
        weights = (1 - factors) / factors**2 * block.counts[:, None]
        total[block.which] += (block.points * weights) @ block.points.T
    return (total,)


def _gap_curvature(store: Store, position: np.ndarray, parameters: Parameters) -> np.ndarray:
    """On the leading parameters, at the chains' mean: for a thin branch its average would be infinite."""
    places, curvature = parameters.places[~parameters.shared], np.zeros((parameters.leading, parameters.leading))
    slopes = _gap_slopes(position.mean(axis=0, keepdims=True), places)
    for gap, information in enumerate(store.total(_gap_information, 0, slopes)[0]):
        both = places[:, gap : gap + 2].T.ravel()
        curvature[np.ix_(both, both)] += np.kron([[1, -1], [-1, 1]], information)
    return curvature


def _gap_count(blocks: list[Gaps]) -> tuple[int]:
    return (sum(block.counts.size for block in blocks),)


class OrderedLikelihood(Likelihood):
    """It is defined where the logits descend on every row, which its `constraint` sees to."""

    def __init__(self, store: Store, parameters: Parameters, dtype: type, xp: ModuleType = np) -> None:
        self.parameters, self.dtype, self.xp = parameters, dtype, xp
        self._logistic: Likelihood = SoftmaxLikelihood(OfKind(store, Block), parameters.flattened(), dtype, xp)
        self._places = parameters.places[~parameters.shared]
        gaps = OfKind(store, Gaps)
        self._gap_count = gaps.total(_gap_count, 0)[0]
        self._gaps: Store = LocalStore(gaps.gathered()) if self._gap_count <= _FEW_GAPS else gaps
        self.rows, self.cost = self._logistic.rows, self._logistic.cost + self._gap_count
        if parameters.logits > 1:
            self.constraint = Ordering(parameters, OfKind(store, Extent).gathered())

    def __call__(
        self, position: Array, value: bool = True, gradient: bool = True, by_level: np.ndarray | None = None
    ) -> tuple[Array, Array]:
        total, slope = self._logistic(position, value, gradient, by_level)
        if not self._gap_count:
            return total, slope
        slopes, work = _gap_slopes(position, self._places), len(position) * self._gap_count
        values, by_gap = self._gaps.total(_gap_likelihood, work, slopes, value, gradient)
        return total + values if value else None, _add_by_gap(slope, self._places, by_gap) if gradient else None

    @property
    def row_pass(self) -> Likelihood:
        return self._logistic

    def with_row_pass(self, other: Likelihood) -> Likelihood:
        changed = copy(self)
        changed._logistic = other
        return changed

    def curvature(self, position: np.ndarray) -> Curvature:
        curvature = self._logistic.curvature(position)
        return replace(curvature, dense=curvature.dense + _gap_curvature(self._gaps, position, self.parameters))


class Ordering:
    """A one-to-one map from free positions to those whose logits descend on every fitted row.

    A gap's *slack* is its least value over the rows. The map widens the gap until the slack is `softplus(slack)`, on a
    scale of about the gap's posterior sd. Where the branch is well observed that changes nothing, and the posterior
    stays as normal as it was. Where it is thin or empty, the wall at zero becomes an exponential tail.
    """

    def __init__(self, parameters: Parameters, extents: list[Extent]) -> None:
        self.parameters, self.places = parameters, parameters.places[~parameters.shared]
        corners = _corners(np.hstack([own.corners for own in extents] or [np.eye(len(self.places), 1)]))
        radii = np.linalg.norm(corners[1:], axis=0)  # the first column is the intercept
        order = np.argsort(-radii, kind="stable")
        self._corners, self._radii = corners[:, order], radii[order]

        # The barrier is the likelihood of seeing each branch once at each corner, or in all once for each column.
        seen = np.full((parameters.logits - 1, len(radii)), min(len(self.places) / len(radii), 1))
        self._barrier = LocalStore([Gaps(slice(None), corners, seen)])

        counts = sum((own.counts for own in extents), np.ones(parameters.logits + 1))
        below = np.cumsum(counts)[:-1]
        logits = np.log(counts.sum() - below) - np.log(below)
        self.start = np.zeros(parameters.size)
        self.start[self.places[0]] = logits
        self.widths = -np.diff(logits) / np.sqrt(counts[1:-1])
        # (gaps, logits). A gap opens away from the middle, where the data holds the cuts most tightly.
        gap, cut = np.arange(len(logits) - 1)[:, None], np.arange(len(logits))
        self.opening = np.where(gap < abs(logits).argmin(), 1.0 * (cut <= gap), -1.0 * (cut > gap))

    def __call__(self, free: np.ndarray) -> InOrder:
        slopes = _gap_slopes(free, self.places)
        narrowest = self._narrowest(slopes)
        return InOrder(self, free, np.vecdot(slopes, narrowest).T / self.widths, narrowest)

    def barrier(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = _gap_slopes(position, self.places)
        value, by_gap = self._barrier.total(_gap_likelihood, 0, slopes, True, True)
        is_inside = (slopes @ self._corners).min(axis=(0, 2)) > 0
        return np.where(is_inside, value, -np.inf), _add_by_gap(np.zeros_like(position), self.places, by_gap)

    def barrier_curvature(self, position: np.ndarray) -> np.ndarray:
        return _gap_curvature(self._barrier, position, self.parameters)

    def inverse(self, position: np.ndarray) -> np.ndarray:
        slack = (_gap_slopes(position, self.places) @ self._corners).min(axis=2).T / self.widths
        free = position.copy()
        free[:, self.places[0]] += (np.log(-np.expm1(-slack)) * self.widths) @ self.opening
        return free

    def _narrowest(self, slopes: np.ndarray) -> np.ndarray:
        """(gaps, chains, unshared columns): the point at which each gap is least, wherever that could matter."""
        count = len(self._radii)
        if count > _FEW_GAPS // 16:  # only far points can come near the wall
            room = slopes[..., 0] - _CLEAR_OF_THE_WALL * self.widths[:, None]
            safe = np.fmin.reduce(room / np.maximum(np.linalg.norm(slopes[..., 1:], axis=2), _LEAST_GAP), axis=None)
            count = max(int(np.searchsorted(-self._radii, -safe, side="right")), 1)
        pieces = spans(slopes.shape[1], 8 * CACHE_ELEMENTS // (count * len(slopes)))
        least = [(slopes[:, chains] @ self._corners[:, :count]).argmin(axis=2) for chains in pieces]
        return self._corners.T[np.concatenate(least, axis=1)]


class InOrder:
    def __init__(self, ordering: Ordering, free: np.ndarray, slack: np.ndarray, narrowest: np.ndarray) -> None:
        """`slack` is (chains, gaps), in widths."""
        self._ordering, self._narrowest = ordering, narrowest
        widening = np.logaddexp(0, -slack)
        self._damping = -np.expm1(-widening)  # the part of a change in the slack that the map takes back
        self.position = free.copy()
        self.position[:, ordering.places[0]] += (widening * ordering.widths) @ ordering.opening
        self.log_jacobian = -widening.sum(axis=1)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        ordering = self._ordering
        by_slack = self._damping * (1 / ordering.widths - gradient[:, ordering.places[0]] @ ordering.opening.T)
        return _add_by_gap(gradient, ordering.places, by_slack.T[..., None] * self._narrowest)

    def jacobian(self) -> np.ndarray:
        ordering, jacobian = self._ordering, np.eye(self._ordering.parameters.leading)
        for gap, (points, damping) in enumerate(zip(self._narrowest, self._damping.T)):
            both, taken_back = ordering.places[:, gap : gap + 2].T.ravel(), damping @ points / len(points)
            jacobian[np.ix_(ordering.places[0], both)] -= np.outer(ordering.opening[gap], [*taken_back, *-taken_back])
        return jacobian
