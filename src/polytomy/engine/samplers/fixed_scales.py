"""The sampler for a node whose prior has no learned scale."""

import numpy as np

from polytomy.engine.blocks import USUAL_CHAINS
from polytomy.engine.curvature import Curvature
from polytomy.engine.devices import Array, to_host
from polytomy.engine.mode import find_mode
from polytomy.engine.rivals import Rivals, among_rivals
from polytomy.engine.samplers.base import Run, Sampler, Tick
from polytomy.engine.samplers.gaussian import Gaussian, refit
from polytomy.engine.samplers.hamiltonian import QUARTER_TURN, Hamiltonian, State
from polytomy.engine.samplers.independence import Independence
from polytomy.engine.samplers.roots import BlockRoot, DenseRoot, Root, level_places
from polytomy.engine.samplers.steering import steering
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening
from polytomy.parallel import spans

GPU_CHAINS = 64
_SATURATES_A_GPU = 100_000  # rows
_ELEMENTS_A_CALL = 5e8  # a fraction of a second, so that progress moves and Ctrl-C is prompt
_FEW_STEPS = 2.2  # a trajectory; a better Gaussian could save at most one of them
_BRIEF_STEPS = 12  # past these, even a brief run repays more windows
_NEARLY = 1.25
_MILD_SKEW = 0.5  # sd of the gradient that the Gaussian leaves unexplained
_WORTH_FLOAT32 = 128  # parameters


class FixedScalesSampler(Sampler):
    _windows: tuple[int, ...] = (10, 14, 24, 48)
    _burnt = 1 / 4
    _rivals: Rivals | None = None  # a cheaper density to move on, which leaves the rest as a remainder

    def __init__(self, target: Target, rng: np.random.Generator, tick: Tick) -> None:
        super().__init__(target, Hamiltonian(rng, target.likelihood.xp), tick)
        self._prior, self._is_warm = target.beside_device(target.prior.typical), False
        self.mode = find_mode(target, target.prior.typical)
        self._levels = level_places(self.mode.curvature.dense, target.likelihood.parameters) if self._xp is np else None
        self._adopt(Gaussian(self.mode.position, self._root(self.mode.curvature, self.mode.whitening)))
        self._recentre()
        self._independence = Independence(self._densities, target.size, rng)

    @property
    def best_chains(self) -> int:
        if self._xp is not np and self.target.likelihood.rows < _SATURATES_A_GPU:
            return GPU_CHAINS
        if self._levels is not None:  # among thousands of R-hats, short chains' would fail by chance
            return USUAL_CHAINS // 2
        return USUAL_CHAINS if self._independence.works else super().best_chains

    def begin(self, chains: int) -> None:
        super().begin(chains)
        self._independence.begin(chains)

    @property
    def _moves(self) -> str:
        return "Hamiltonian Monte Carlo" if self._is_warm else "independence Metropolis"

    def run(self, length: int) -> Run:
        if self._independence.works:
            white = self._independence.run(length)
            if self._independence.works:
                flat = self._xp.asarray(white.reshape(-1, white.shape[2]))
                return Run(to_host(self._gaussian.colour(flat)).reshape(white.shape), True, 0)
        if self._is_warm:
            return super().run(length)
        self._start_hamiltonian()
        return super().run(length)._replace(continued=False)

    def adapt_again(self, draws: np.ndarray) -> None:
        self._independence.works, self._is_warm = False, True
        super().adapt_again(draws)

    def _root(self, curvature: Curvature, known: Whitening | None = None) -> Root:
        prior = self.target.prior.typical
        if self._levels is not None:
            return BlockRoot.of(curvature.dense, prior.leading_precision()[0], self._levels)
        return DenseRoot((known or Whitening.of(curvature, prior)).dense[0])

    def _adopt(self, gaussian: Gaussian) -> None:
        dtype = self.target.likelihood.dtype if self.target.size > _WORTH_FLOAT32 else np.float64
        self._gaussian = Gaussian(self._xp.asarray(gaussian.centre), gaussian.root.on(self._xp, dtype))
        self._steer()

    def _steer(self) -> None:
        self._steering = self._rivals and steering(self._rivals, self._prior, self._gaussian)

    def _evaluate(self, white: Array, value: bool = True) -> State:
        if self._steering:
            density, gradient = self._steering(white, value)
            position = self._gaussian.colour(white) if value else None
            remainder = self.target(position, self._prior, gradient=False)[0] - density if value else None
            return State(white, density, gradient, position, remainder)
        position = self._gaussian.colour(white)
        density, gradient = self.target(position, self._prior, value)
        remainder = self.target.remainder(position) if value else None
        return State(white, density, self._gaussian.pull_back(gradient), position, remainder)

    def _densities(self, white: np.ndarray) -> np.ndarray:
        densities = np.empty(len(white))
        cost = max(self.target.likelihood.cost, 100 * self.target.size)
        for span in spans(len(white), max(int(_ELEMENTS_A_CALL / cost), 64)):
            position = self._gaussian.colour(self._xp.asarray(white[span]))
            densities[span] = to_host(self.target(position, self._prior, gradient=False)[0])
            if (remainder := self.target.remainder(position)) is not None:
                densities[span] += remainder
            self._tick(len(position))
        return densities

    def _recentre(self) -> None:
        """Move from the mode towards the mean, if mild skew is all that parts them."""
        half = self._rng.standard_normal((16, self.target.size))
        state = self._evaluate(self._xp.asarray(np.vstack([half, -half])), value=False)
        if float((state.gradient + state.white).std()) < _MILD_SKEW:
            centre = self._gaussian.colour(state.gradient.mean(axis=0, keepdims=True))[0]
            self._gaussian = Gaussian(centre, self._gaussian.root)

    def _start_hamiltonian(self) -> None:
        """The spread of the trial proposals' weights tells how small a step, and how near a start, will work."""
        spread, self._is_warm = self._independence.spread, True
        if self._chains > USUAL_CHAINS:  # which learn as much in half the time
            self._windows = self._windows[:-1]
        self._hamiltonian.step = QUARTER_TURN / np.clip(np.sqrt(spread), 1, 16)
        white = self._xp.asarray(self._independence.white * (1 if spread < 10 else 0.3))
        self._state = self._first_state(self._evaluate, white)
        self._window(8 if self._warm_up() else 14, settled=3)

    def _window(self, length: int, settled: int = 0) -> np.ndarray:
        draws = super()._window(length, settled)
        if not settled:
            rivals = among_rivals(self.target.likelihood, self._few(draws), self._hamiltonian.steps, self._chains)
            if rivals or self._rivals:
                self._rivals = rivals
                self._steer()
                self._state = self._evaluate(self._state.white)
        return draws

    def _fits_well(self, window: int, draws: np.ndarray) -> bool:
        """Or as well as it ever will: two refits have saved next to no steps, and left no direction wide."""
        steps = self._hamiltonian.steps
        if window == 0:
            self._first_steps = steps
        elif self.is_brief and steps < _BRIEF_STEPS:
            return True
        is_round = self._hamiltonian.turn < _NEARLY * QUARTER_TURN
        is_last = window == len(self._windows) - 1
        return steps < _FEW_STEPS or (window == 2 and not is_last and is_round and _NEARLY * steps > self._first_steps)

    def _move(self) -> Array:
        self._state, chance = self._hamiltonian.move(self._state, self._evaluate)
        return chance

    def _draw(self) -> Array:
        return self._state.position

    def _tuning_move(self, iteration: int, age: int) -> None:
        chance = self._move()
        self._hamiltonian.tune(chance, age)
        earlier = self._accepted if iteration else 0.0
        self._accepted: np.ndarray = 0.6 * earlier + 0.4 * to_host(chance)
        if iteration % 5 == 4:  # a chain stuck where it was started is no part of the posterior
            stuck = self._accepted < 0.1 * self._accepted.mean()
            chains = np.where(stuck, self._accepted.argmax(), np.arange(self._chains))
            self._state = self._state.take(self._xp.asarray(chains))

    def _refit(self, draws: np.ndarray) -> None:
        gaussian, white, widest = refit(draws, self._root(self.target.curvature(self._few(draws))))
        self._adopt(gaussian)
        # Between what suits the widest direction and the rest, which a half turn would only reflect.
        self._hamiltonian.turn = QUARTER_TURN * min(max(np.sqrt(widest), 0.8 * widest), 4.0)
        self._state = self._evaluate(self._xp.asarray(white[-self._chains :]))
