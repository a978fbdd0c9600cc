"""The sampler for a node with learned scales: group effects, or slopes that share an sd.

A quadratic stands in for the likelihood. For given scales it yields a normal distribution of the coefficients,
and the chain holds them whitened by it. Moving the scales at fixed white coordinates carries the coefficients
along, so there is no funnel. Every move is tested against the true posterior.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.mode import Mode, find_mode
from polytomy.engine.priors.joint import NormalPrior
from polytomy.engine.samplers.base import Sampler, Tick
from polytomy.engine.samplers.hamiltonian import QUARTER_TURN, Hamiltonian, State
from polytomy.engine.samplers.scale_proposal import Marginals, ScoreProposal
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening

_SETTLED = 0.7  # a change in the log scales too small to be worth another mode
_NEAR = 0.7  # chains start inside the approximation, by this factor
_MANY_STEPS, _TIMID_ANGLE = 2.5, 1.3  # signs that the stand-in is poor


@dataclass(frozen=True)
class Frame:
    """Each chain's scales, and the change of variables that they imply."""

    prior: NormalPrior
    whitening: Whitening
    offset: np.ndarray  # (chains, parameters): the conditional mean, whitened
    constant: np.ndarray  # (chains,): the terms of the log density that hold no coefficient

    @property
    def scales(self) -> np.ndarray:
        return self.prior.scales

    def where(self, chosen: np.ndarray, other: "Frame") -> "Frame":
        return Frame(
            self.prior.where(chosen, other.prior),
            self.whitening.where(chosen, other.whitening),
            np.where(chosen[:, None], self.offset, other.offset),
            np.where(chosen, self.constant, other.constant),
        )


class LearnedScalesSampler(Sampler):
    _moves = "Hamiltonian Monte Carlo with Metropolis moves of the scales"
    _windows, _burnt = (8, 16, 32), 1 / 3

    def __init__(self, target: Target, chains: int, rng: np.random.Generator, tick: Tick) -> None:
        super().__init__(target, chains, Hamiltonian(rng, acceptance=0.8, most_steps=24), tick)
        self._prior = target.prior
        self._prior_linear = self._prior.typical(np.zeros((1, target.size)))[1][0]  # its gradient at zero
        self._proposal = ScoreProposal.standard(len(self._prior.typical_scales))
        self._interweave = False
        self._start()
        if not self._warm_up():
            log_scales = np.log(self._window(self._windows[-1])[:, target.size :])
            self._proposal.refit(self._marginals.scores(log_scales))

    def adapt_again(self, draws: np.ndarray) -> None:
        self._interweave = True
        self._hamiltonian.turn = min(1.3 * self._hamiltonian.turn, 2 * QUARTER_TURN)
        super().adapt_again(draws)

    def _start(self) -> None:
        """Alternate between the coefficients' mode and the stand-in's best scales."""
        centre, position = np.log(self._prior.typical_scales), None
        widths = np.full(len(centre), 3.0)
        for _ in range(4):
            mode = find_mode(self.target, self._prior.given(np.exp(centre)[None]), position)
            position = mode.position
            self._expand(position[None], mode.curvature, centre, widths)
            moved = abs(self._marginals.at(0) - centre).max()
            centre, widths = self._marginals.at(0), self._widths()
            self._tick(0)
            if moved < _SETTLED:
                break
        scores = _NEAR * self._rng.standard_normal((self._chains, len(centre)))
        self._frame = self._frame_at(np.exp(self._marginals.log_scales(scores)[0]))
        white = _NEAR * self._rng.standard_normal(self._frame.offset.shape)
        self._state = self._first_state(partial(self._evaluate, self._frame), white)

    def _fits_well(self, window: int) -> bool:
        """The first window always refits: on thin data the mode's expansion misses where the draws lie."""
        self._interweave = self._hamiltonian.steps > _MANY_STEPS or self._proposal.angle < _TIMID_ANGLE
        return window > 0 and not self._interweave

    def _refit(self, draws: np.ndarray) -> None:
        positions, log_scales = self._few(draws[:, : self.target.size]), np.log(draws[:, self.target.size :])
        self._expand(positions, self.target.curvature(positions), log_scales.mean(axis=0), self._widths())
        self._proposal.refit(self._marginals.scores(log_scales))
        self._reframe(self._frame.scales)

    def _widths(self) -> np.ndarray:
        return np.minimum(3 * (self._marginals.at(1) - self._marginals.at(-1)), 4.0)

    def _expand(self, positions: np.ndarray, curvature: Curvature, centre: np.ndarray, widths: np.ndarray) -> None:
        """Make the stand-in match the likelihood's average slope and curvature over these positions."""
        mean, prior = positions.mean(axis=0, keepdims=True), self._prior.typical
        score = self.target(positions, prior, value=False)[1].mean(axis=0) - prior(mean, value=False)[1][0]
        self._curvature, self._linear = curvature, score + curvature.times(mean)[0] + self._prior_linear
        self._marginals = Marginals.profile(self._stand_in_density, centre, widths)
        likeliest = self._prior.given(np.exp(self._marginals.at(0))[None])
        self.mode = Mode(mean[0], curvature, likeliest, Whitening.of(curvature, likeliest))

    def _stand_in_density(self, log_scales: np.ndarray) -> np.ndarray:
        frame = self._frame_at(np.exp(log_scales))
        return frame.constant + 0.5 * (frame.offset**2).sum(axis=1)

    def _frame_at(self, scales: np.ndarray) -> Frame:
        prior = self._prior.given(scales)
        whitening = Whitening.of(self._curvature, prior)
        offset = whitening.pull_back(np.tile(self._linear, (len(scales), 1)))
        return Frame(prior, whitening, offset, whitening.log_determinant() + self._prior.scale_density(scales))

    def _reframe(self, scales: np.ndarray) -> None:
        """Keep the coefficients, and whiten them anew."""
        self._frame, position = self._frame_at(scales), self._state.position
        prior_part = self._prior_linear - self._frame.prior(position, value=False)[1]
        white = self._frame.whitening.pull_back(self._curvature.times(position) + prior_part) - self._frame.offset
        self._state = self._evaluate(self._frame, white)._replace(remainder=self._state.remainder)

    def _evaluate(self, frame: Frame, white: np.ndarray, value: bool = True) -> State:
        position = frame.whitening.colour(white + frame.offset)
        density, gradient = self.target(position, frame.prior, value)
        density, remainder = (density + frame.constant, self.target.remainder(position)) if value else (None, None)
        return State(white, density, frame.whitening.pull_back(gradient), position, remainder)

    def _draw(self) -> np.ndarray:
        return np.hstack([self._state.position, self._frame.scales])

    def _move(self) -> tuple[np.ndarray, np.ndarray]:
        self._state, chance = self._hamiltonian.move(self._state, partial(self._evaluate, self._frame))
        if self._interweave:
            self._move_scales_at_fixed_coefficients()
        return chance, self._move_scales_at_fixed_white()

    def _tuning_move(self, iteration: int, age: int) -> None:
        coefficient_chance, scale_chance = self._move()
        self._hamiltonian.tune(coefficient_chance, age)
        self._proposal.tune(scale_chance, age)

    def _move_scales_at_fixed_white(self) -> np.ndarray:
        scores = self._marginals.scores(np.log(self._frame.scales))
        proposed, correction = self._proposal(scores, self._rng)
        log_scales, jacobian = self._marginals.log_scales(proposed)
        frame = self._frame_at(np.exp(log_scales))
        state = self._evaluate(frame, self._state.white)
        ratio = state.density - self._state.density + jacobian - self._marginals.log_scales(scores)[1] + correction
        ratio += state.remainder_over(self._state)
        chance = np.exp(np.minimum(np.fmax(ratio, -700), 0)) * self._marginals.covers(log_scales)
        accepted = self._rng.random(self._chains) < chance
        self._frame, self._state = frame.where(accepted, self._frame), state.where(accepted, self._state)
        return chance

    def _move_scales_at_fixed_coefficients(self) -> None:
        """The centred move, which mixes exactly where the stand-in is poor (Yu and Meng's interweaving, 2011)."""
        old = self._frame.scales
        new = self._prior.update(self._state.position, old, self._rng)
        self._reframe(np.where(self._marginals.covers(np.log(new))[:, None], new, old))
