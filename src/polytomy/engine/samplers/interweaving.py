"""The sampler for a node that learns a covariance, whose many scales no one proposal could move.

The coefficients move given the scales. The scales then move twice (Yu and Meng, 2011): carrying the effects along,
and then with the effects held, where the prior is conjugate.

A kick, a rotation and a kick follow a constant force exactly, so white coordinates need no centre: every move starts
them at zero.
"""

import numpy as np

from polytomy.engine.blocks import most_chains
from polytomy.engine.mode import Mode, find_mode
from polytomy.engine.priors.joint import NormalPrior
from polytomy.engine.samplers.base import Sampler, Tick
from polytomy.engine.samplers.carrying import Carrying
from polytomy.engine.samplers.hamiltonian import Hamiltonian, State
from polytomy.engine.samplers.levelwise import suits
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening, joined
from polytomy.parallel import spans

_DRIFT = 0.6  # sds, by which the scales' mean may differ from window to window once they have settled
_LEVELS_TURN = 1.9  # past a quarter, as a level with few observations is skewed
_STEADY = 2.0  # the factor by which a level's precision may vary between draws, for one whitening to serve them all


class InterweavingSampler(Sampler):
    """Its state's `slope` is the gradient in the position."""

    _moves = "Hamiltonian Monte Carlo, with interwoven moves of the scales"
    _windows, _burnt = (8, 12, 16, *[24] * 9), 1 / 3
    _steady: Whitening | None = None

    def __init__(self, target: Target, rng: np.random.Generator, tick: Tick) -> None:
        super().__init__(target, Hamiltonian(rng, acceptance=0.8, most_steps=64), tick)
        self._parameters, self._prior, self._is_levelwise = target.likelihood.parameters, target.prior, suits(target)
        self._by_level = Hamiltonian(rng, turn=_LEVELS_TURN, acceptance=0.9, short_share=0.12, most_steps=32)
        self._carrying = Carrying(target.prior, self._is_levelwise, rng)

    @property
    def best_chains(self) -> int:
        return most_chains(self._parameters)

    def begin(self, chains: int) -> None:
        super().begin(chains)
        self.mode = mode = find_mode(self.target, self._prior.typical)
        self._given = self._prior.given(np.tile(self._prior.typical_scales, (chains, 1)))
        self._carrying.fit(mode, np.outer([0.5, 1, 2], self._prior.typical_scales))

        def evaluate(white: np.ndarray, value: bool) -> State:
            return self._evaluate(mode.position + mode.whitening.colour(white), value)._replace(white=white)

        self._state = self._first_state(evaluate, self._rng.standard_normal((chains, self.target.size)))
        self._warm_up()
        self._window(self._windows[0], settled=3)

    def adapt_again(self, draws: np.ndarray) -> None:
        """Scales are often just slow to mix, and more care would then only make every move dearer."""
        self._retune(draws)

    @property
    def _divergences(self) -> int:
        """A level's counts as its share of a whole proposal."""
        by_level = int(self._by_level.divergences) // max(self._parameters.levels, 1)
        return super()._divergences + by_level + int(self._carrying.hamiltonian.divergences)

    def _draw(self) -> np.ndarray:
        return np.hstack([self._state.position, self._given.scales])

    def _fits_well(self, window: int, draws: np.ndarray) -> bool:
        free = self._carrying.free(draws[:, self.target.size :])
        drift = (free.mean(axis=0) - self._carrying.free(self.mode.prior.scales)[0]) / free.std(axis=0)
        if is_settled := bool(window > 2 and np.sqrt(np.mean(drift**2)) < _DRIFT):
            self._refit(draws)
        return is_settled

    def _refit(self, draws: np.ndarray) -> None:
        positions, scales = np.split(self._few(draws), [self.target.size], axis=1)
        curvature, prior = self.target.curvature(positions), self._prior.given(np.median(scales, axis=0)[None])
        gradients = (self.target(positions[own], prior, value=False)[1] for own in spans(len(positions), self._chains))
        whitening, gradient = Whitening.of(curvature, prior), sum(own.sum(axis=0) for own in gradients) / len(positions)
        # A Newton step takes most of the noise out of so few draws' mean, which a carriage would take for data.
        step = whitening.colour(whitening.pull_back(np.atleast_2d(gradient)))[0]
        self.mode = Mode(positions.mean(axis=0) + step, curvature, prior, whitening)
        self._carrying.fit(self.mode, draws[:, self.target.size :])
        self._steady = self.mode.whitening if self._is_steady(self._prior.given(scales)) else None

    def _is_steady(self, prior: NormalPrior) -> bool:
        """Whether the scales vary so little that the whitening need not follow them."""
        if not self._is_levelwise or len(self._carrying.learned) > 1:
            return False
        data = self.mode.curvature.diagonal.mean(axis=0)
        usual, each = (data + own.level_precision().T for own in (self.mode.prior, prior))
        ratios = abs(np.linalg.eigvals(np.linalg.solve(usual, each)))
        return bool(np.quantile(ratios.max(axis=1), 0.9) < _STEADY)

    def _tuning_move(self, iteration: int, age: int) -> None:
        for hamiltonian, chance in self._move():
            hamiltonian.tune(chance, age)

    def _move(self) -> list[tuple[Hamiltonian, np.ndarray]]:
        """Gives each move's chances of having accepted."""
        whitening, chances = self._steady or Whitening.of(self.mode.curvature, self._given), []
        if self._is_levelwise:
            chances.append((self._by_level, self._move_levels(whitening)))
        if not self._carrying.moves_leading:
            chances.append((self._hamiltonian, self._move_rest(whitening)))
            self._adopt(self._carrying.without_carried(self._given))
        self._state, scales, chance = self._carrying.move(self._state, self._given.scales, self._evaluate)
        self._adopt(self._prior.given(self._prior.update(self._state.position, scales, self._rng)))
        return [*chances, (self._carrying.hamiltonian, chance)]

    def _evaluate(self, position: np.ndarray, value: bool) -> State:
        by_level = np.empty((len(position), self._parameters.levels)) if value and self._is_levelwise else None
        density, slope = self.target(position, self._given, value, by_level=by_level)
        return State(None, density, None, position, by_level=by_level, slope=slope)

    def _move_levels(self, whitening: Whitening) -> np.ndarray:
        state, by_side = self._state, self._parameters.by_side
        leading, start = state.position[:, : self._parameters.leading], by_side(state.position)

        def of_levels(white: np.ndarray, whole: State) -> State:
            gradient = whitening.pull_back_levels(by_side(whole.slope))
            return State(white, whole.by_level, gradient, by_side(whole.position))

        def evaluate(white: np.ndarray, value: bool) -> State:
            return of_levels(white, self._evaluate(joined(leading, start + whitening.colour_levels(white)), value))

        moved, chance = self._by_level.move(of_levels(np.zeros(start.shape), state), evaluate)
        if self._carrying.moves_leading:  # which comes next
            self._given = self._carrying.without_carried(self._given)
        # The gradient in the leading parameters holds every level, and only some have moved.
        self._state = self._evaluate(joined(leading, moved.position), True)
        return chance

    def _move_rest(self, whitening: Whitening) -> np.ndarray:
        """The leading parameters, which the levels follow; or else all of them together."""
        start = self._state

        def whitened(white: np.ndarray, state: State) -> State:
            return state._replace(white=white, gradient=whitening.pull_back(state.slope))

        def evaluate(white: np.ndarray, value: bool) -> State:
            return whitened(white, self._evaluate(start.position + whitening.colour(white), value))

        moving = self._parameters.leading if self._is_levelwise else None
        self._state, chance = self._hamiltonian.move(whitened(np.zeros_like(start.position), start), evaluate, moving)
        return chance

    def _adopt(self, prior: NormalPrior) -> None:
        """Bring the state to another prior, with the likelihood as it is."""
        state, by_level = self._state, self._state.by_level
        density, gradient = map(np.subtract, prior(state.position), self._given(state.position))
        if by_level is not None:
            by_level = by_level + 0.5 * self._parameters.summed_by_level(state.position * gradient)
        self._state = state._replace(density=state.density + density, slope=state.slope + gradient, by_level=by_level)
        self._given = prior
