"""The sampler for a node with learned scales: group effects, or slopes that share an sd.

A quadratic stands in for the likelihood. For given scales it yields a normal distribution of the coefficients,
and the chain holds them whitened by it. Moving the scales at fixed white coordinates carries the coefficients
along, so there is no funnel. Every move is tested against the true posterior.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.mode import Mode, find_mode
from polytomy.engine.samplers.base import Sampler, Tick
from polytomy.engine.samplers.hamiltonian import QUARTER_TURN, Hamiltonian, State
from polytomy.engine.samplers.scale_proposal import Marginals, ScoreProposal
from polytomy.engine.samplers.stand_in import Frame, StandIn
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening

_SETTLED = 0.7  # a change in the log scales too small to be worth another mode
_NEAR = 0.7  # chains start inside the approximation, by this factor
_MANY_STEPS, _TIMID_ANGLE = 1.8, 1.3  # signs that the stand-in is poor
_DEAR_STEPS = 6
_AMONG_WALLS = 0.88  # the acceptance to aim for, as chains stick there
_DRIFT = 0.5  # sds, by which the scales' mean may differ from window to window once they have settled
_NUDGE = 1.02  # of a scale, for a derivative


class LearnedScalesSampler(Sampler):
    _windows, _burnt = (8, 12, 16, 24, *[32] * 6), 1 / 3
    _stand_in: StandIn
    _marginals: Marginals
    _needs_gradient = True  # or else moves follow the stand-in's, which costs no pass over the rows

    def __init__(self, target: Target, rng: np.random.Generator, tick: Tick) -> None:
        super().__init__(target, Hamiltonian(rng, acceptance=0.8, most_steps=64), tick)
        self._prior = target.prior
        self._proposal = ScoreProposal.standard(len(self._prior.typical_scales))
        self._interweave, self._is_first, self._is_careful = False, True, False

    @property
    def _moves(self) -> str:
        return "Hamiltonian Monte Carlo with Metropolis moves of the scales"

    def begin(self, chains: int) -> None:
        super().begin(chains)
        self._start()
        if not self._warm_up():
            self._window(self._windows[1])

    @property
    def mode(self) -> Mode:  # type: ignore[override]
        curvature, likeliest = self._stand_in.curvature, self._prior.given(np.exp(self._marginals.at(0))[None])
        return Mode(self._stand_in.centre, curvature, likeliest, Whitening.of(curvature, likeliest))

    def adapt_again(self, draws: np.ndarray) -> None:
        """Where a scale is only slow to mix, more care would just make every move dearer."""
        if self._is_careful:
            self._retune(draws)
            return
        self._interweave = self._is_careful = True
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
            if moved < _SETTLED:
                break
        scores = _NEAR * self._rng.standard_normal((self._chains, len(centre)))
        self._frame = self._stand_in.frame(np.exp(self._marginals.log_scales(scores)[0]))
        white = _NEAR * self._rng.standard_normal(self._frame.offset.shape)
        self._state = self._first_state(partial(self._evaluate, self._frame), white)

    def _fits_well(self, window: int, draws: np.ndarray) -> bool:
        """The first window always refits: on thin data the mode's expansion misses where the draws lie.

        Where no stand-in fits well, the warm-up ends once the scales have stopped drifting.
        """
        log_scales = np.log(draws[:, self.target.size :])
        drift = abs(log_scales.mean(axis=0) - np.log(self._stand_in.scales)) / log_scales.std(axis=0)
        # The centred move seldom earns its cost, unless the others fail or cost far more.
        self._interweave = self._proposal.angle < _TIMID_ANGLE or self._hamiltonian.steps > _DEAR_STEPS
        if window == 0 or (self._is_poor and window < 3) or drift.max() > _DRIFT + (not self._is_poor):
            return False
        self._proposal.refit(self._marginals.scores(log_scales))
        return True

    @property
    def _is_poor(self) -> bool:
        return self._hamiltonian.steps > _MANY_STEPS or self._proposal.angle < _TIMID_ANGLE

    def _refit(self, draws: np.ndarray) -> None:
        few, log_scales = self._few(draws), np.log(draws[:, self.target.size :])
        positions, scales = few[:, : self.target.size], few[:, self.target.size :]
        self._expand(positions, self.target.curvature(positions), log_scales.mean(axis=0), self._widths())
        if self._is_poor:
            self._hamiltonian.acceptance = max(self._hamiltonian.acceptance, _AMONG_WALLS)
            if scales.shape[1] == 1:
                self._stand_in = replace(self._stand_in, power=self._best_power(positions, scales))
            white = self._stand_in.whiten(self._stand_in.frame(scales), positions)
            self._lengthen(QUARTER_TURN * float(np.clip(white.var(axis=0).mean(), 1, 2.5)))
        if not self._is_first:  # those draws still lag behind the stand-in
            self._proposal.refit(self._marginals.scores(log_scales))
        self._is_first = False
        self._reframe(self._frame.scales)

    def _lengthen(self, turn: float) -> None:
        """Between walls the draws spread further than their curvature says, and take longer to cross."""
        self._hamiltonian.turn = turn

    def _best_power(self, positions: np.ndarray, scales: np.ndarray) -> float:
        """The one under which the density changes most evenly, over these draws, as the scale moves."""

        def changes(power: float) -> np.ndarray:
            stand_in = replace(self._stand_in, power=power)
            white = stand_in.whiten(stand_in.frame(scales), positions)
            low, high = (self._evaluate(stand_in.frame(scales * own), white).density for own in (1 / _NUDGE, _NUDGE))
            return high - low

        unstretched = changes(0)
        covariance = np.cov(unstretched, changes(1) - unstretched)
        return float(np.clip(np.nan_to_num(-covariance[0, 1] / covariance[1, 1]), 0, 1))

    def _widths(self) -> np.ndarray:
        return np.minimum(3 * (self._marginals.at(1) - self._marginals.at(-1)), 4.0)

    def _expand(self, positions: np.ndarray, curvature: Curvature, centre: np.ndarray, widths: np.ndarray) -> None:
        self._stand_in = StandIn.matching(self.target, positions, curvature, np.exp(centre))
        self._marginals = Marginals.profile(self._stand_in.marginal, centre, widths)

    def _reframe(self, scales: np.ndarray) -> None:
        """Keep the coefficients, and whiten them anew."""
        self._frame = self._stand_in.frame(scales)
        white = self._stand_in.whiten(self._frame, self._state.position)
        remainder = self._state.remainder if self.target.exact else None
        self._state = self._evaluate(self._frame, white)._replace(remainder=remainder)

    def _evaluate(self, frame: Frame, white: np.ndarray, value: bool = True) -> State:
        position = frame.colour(white)
        by_level = self._room_for_levels(len(white)) if value else None
        density, gradient = self.target(position, frame.prior, value, self._needs_gradient, by_level)
        gradient = frame.pull_back(gradient) if self._needs_gradient else -white
        density, remainder = (density + frame.constant, self.target.remainder(position)) if value else (None, None)
        return State(white, density, gradient, position, remainder, by_level)

    def _room_for_levels(self, chains: int) -> np.ndarray | None:
        return None

    def _draw(self) -> np.ndarray:
        return np.hstack([self._state.position, self._frame.scales])

    def _move(self) -> None:
        self._state, self._chance = self._hamiltonian.move(self._state, partial(self._evaluate, self._frame))
        self._move_scales(self._state.white)

    def _tuning_move(self, iteration: int, age: int) -> None:
        self._move()
        self._hamiltonian.tune(self._chance, age)
        self._proposal.tune(self._scale_chance, age)

    def _move_scales(self, white: np.ndarray, correction: np.ndarray | float = 0.0) -> None:
        """Together with any move to these white coordinates, whose proposal needs this log `correction`."""
        scores = self._marginals.scores(np.log(self._frame.scales))
        proposed, own_correction = self._proposal(scores, self._rng)
        log_scales, jacobian = self._marginals.log_scales(proposed)
        is_covered = self._marginals.covers(log_scales)
        frame = self._stand_in.frame(np.where(is_covered[:, None], np.exp(log_scales), self._frame.scales))
        state = self._evaluate(frame, white)
        ratio = state.density - self._state.density + state.remainder_over(self._state)
        ratio += jacobian - self._marginals.log_scales(scores)[1] + own_correction + correction
        self._scale_chance = np.exp(np.minimum(np.fmax(ratio, -700), 0)) * is_covered
        accepted = self._rng.random(self._chains) < self._scale_chance
        self._frame, self._state = frame.where(accepted, self._frame), state.where(accepted, self._state)
        if self._interweave:
            self._move_scales_at_fixed_coefficients()

    def _move_scales_at_fixed_coefficients(self) -> None:
        """The centred move, which mixes exactly where the stand-in is poor (Yu and Meng's interweaving, 2011)."""
        old = self._frame.scales
        new = self._prior.update(self._state.position, old, self._rng)
        self._reframe(np.where(self._marginals.covers(np.log(new))[:, None], new, old))
