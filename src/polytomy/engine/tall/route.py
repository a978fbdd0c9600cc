"""Whether an expansion is cheaper than the rows themselves, and where to take it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from polytomy.engine.blocks import Block
from polytomy.engine.curvature import Curvature
from polytomy.engine.families.base import Likelihood
from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.mode import Mode, find_mode
from polytomy.engine.stores import LocalStore
from polytomy.engine.tall import passes
from polytomy.engine.tall.bound import Bound, leverages
from polytomy.engine.tall.expansion import GATHERED_COST, Expansion
from polytomy.engine.tall.passes import Chosen
from polytomy.engine.target import Target

LEAST_ROWS = 30_000
_MOST_COLUMNS = 300
_ROWS_A_PARAMETER = 100  # in the subsample, whose curvature is then right to about a tenth
_RIDGE = 0.1  # observations; the columns are scaled
_SHORT_OF_ONE = 1 - 1e-6  # so that rounded counts cannot take away more than is there
_NEAR_ENOUGH = 0.1  # in log density. A survey's correction takes the quadratic's curvature for that at the mode
_RANGES = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0)  # of a row's change in log odds, past which it might be called heavy
_HEAVY_COST = 2  # as heavy rows are in every gradient too
_MOST_HEAVY = 1 << 24  # elements, which must come to this process
_TRIALS = 64
MOST_REMAINDER = 0.5  # its sd among them; past that the posterior is too far from normal, and most proposals fail
_TAIL, _MOST_IN_A_TAIL = 4.0, 1.0  # sds, and the remainder there: that of a rate with about 100 events
_SPARE = 1.3  # rows drawn beforehand, over those expected to serve
_MOST_FIRST_DRAWN = 1 << 22


@dataclass(frozen=True)
class _Plan:
    bound: Bound
    scale: float  # the bound's, at a typical draw
    drawn: float  # rows for each such draw
    heavy: float

    @property
    def cost(self) -> float:
        return GATHERED_COST * self.drawn + _HEAVY_COST * self.heavy


class _Guided(Likelihood):
    """All the rows' value and gradient, with a subsample's curvature."""

    def __init__(self, exact: Likelihood, guide: Likelihood) -> None:
        self._exact, self._guide, self.parameters = exact, guide, exact.parameters

    def __call__(
        self, position: np.ndarray, value: bool = True, gradient: bool = True, by_level: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._exact(position, value, gradient, by_level)

    def curvature(self, position: np.ndarray) -> Curvature:
        return self._guide.curvature(position)


def cheapest(target: Target, draws: int, rng: np.random.Generator) -> Target:
    """The same posterior, through an expansion if that costs less for this many draws."""
    exact, prior = target.likelihood.row_pass, target.prior.typical
    if type(exact) is not SoftmaxLikelihood or exact.xp is not np or exact.parameters.columns > _MOST_COLUMNS:
        return target
    size = _ROWS_A_PARAMETER * exact.parameters.size
    if exact.rows < max(LEAST_ROWS, 4 * size):
        return target

    def through(row_pass: Likelihood) -> Target:
        return Target(target.likelihood.with_row_pass(row_pass), target.prior)

    chosen, whitening, prevalence = _subsample(exact, size, rng)
    guide = SoftmaxLikelihood(LocalStore(chosen.blocks(exact.dtype)), exact.parameters, exact.dtype)
    rough = find_mode(through(guide), prior)
    mode = find_mode(through(_Guided(exact, guide)), prior, rough.position, _NEAR_ENOUGH)
    centre = exact.parameters.table(target.constrained(mode.position[None])[0])
    bound = Bound(centre, whitening.astype(exact.dtype), prevalence, np.ones(len(prevalence)))
    trials, tails = (target.constrained(own) for own in (_trials(mode, rng), _tails(mode)))
    plans = [own for own in _plans(bound, chosen, trials) if own.cost < exact.rows]
    for plan in _worth_trying(plans, exact.parameters.columns):
        intensity = plan.scale * min(_SPARE * draws, _MOST_FIRST_DRAWN / max(plan.drawn, 1))
        expansion = Expansion(exact, plan.bound, intensity, rng)
        # No gradient leads chains to what the quadratic misses, so that must be little even in the tails.
        spread, in_a_tail = expansion.remainder(trials).std(), abs(expansion.remainder(tails)).max()
        if spread < MOST_REMAINDER and in_a_tail < _MOST_IN_A_TAIL:
            return replace(through(expansion), guess=mode.position, exact=target)
    return replace(target, guess=mode.position)


def _worth_trying(plans: list[_Plan], columns: int) -> list[_Plan]:
    """The cheapest, and then the one with the most heavy rows, which comes first among the plans."""
    plans = [own for own in plans if own.heavy * columns < _MOST_HEAVY]
    if not plans:
        return []
    best = min(plans, key=lambda own: own.cost)
    return [best] if best is plans[0] else [best, plans[0]]


def _subsample(exact: SoftmaxLikelihood, size: int, rng: np.random.Generator) -> tuple[Chosen, np.ndarray, np.ndarray]:
    """Also a whitening of the ordinary rows, and each branch's share of the observations."""
    columns, branches = exact.parameters.columns, exact.parameters.logits + 1
    products, counts = exact.store.total(passes.gram, np.inf, columns, branches)
    products += np.diag(_RIDGE + 1e-7 * products.diagonal())  # the second term outweighs any rounding
    whitening, by_leverage = _whitening(products), size / columns
    by_branch = size / (branches * np.maximum(counts, 1))
    arguments: tuple[object, ...] = whitening.astype(exact.dtype), by_leverage, by_branch.astype(exact.dtype)
    chosen = Chosen.join(exact.store.total(passes.subsample, np.inf, *arguments, rng)[0])
    # A rare indicator's wide posterior moves no other row, and so should not loosen the bound on those.
    totals = chosen.counts.sum(axis=0, dtype=float)
    outlying = chosen.matrix * np.sqrt(totals * (by_leverage * leverages(whitening @ chosen.matrix) > 1))
    return chosen, _whitening(products - _SHORT_OF_ONE * outlying @ outlying.T), counts / counts.sum()


def _whitening(products: np.ndarray) -> np.ndarray:
    return solve_triangular(np.linalg.cholesky(products), np.eye(len(products)), lower=True)


def _trials(mode: Mode, rng: np.random.Generator) -> np.ndarray:
    """Free positions, about as far out as the posterior's."""
    return mode.position + mode.whitening.colour(rng.standard_normal((_TRIALS, len(mode.position))))


def _tails(mode: Mode) -> np.ndarray:
    """Free positions far out on either side of each parameter, with the others following it."""
    white = mode.whitening.pull_back(np.eye(len(mode.position)))
    steps = _TAIL * mode.whitening.colour(white / np.linalg.norm(white, axis=1, keepdims=True))
    return mode.position + np.vstack([steps, -steps])


def _plans(bound: Bound, chosen: Chosen, trials: np.ndarray) -> list[_Plan]:
    """Lines between light rows and heavy ones, with their costs as the subsample tells them."""
    displacements = bound.displacements(trials)
    squares, diameters = bound.sizes(displacements)
    totals = chosen.counts.sum(axis=0) / chosen.chances
    rows = bound.rows(Block(slice(None), chosen.matrix, totals, None, chosen.counts))
    plans = []
    for reach in _RANGES:
        own = replace(bound, spreads=squares.mean(axis=0), most_leverage=(reach / diameters.mean()) ** 2)
        scale, heavy = own.scales(displacements).mean(), (rows.leverages > own.most_leverage) @ (1 / chosen.chances)
        plans.append(_Plan(own, scale, scale * own.weights(rows, totals).sum(), heavy))
    return plans
