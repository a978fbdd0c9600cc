"""The sampler for a node whose largest grouping factor has many levels.

Given everything else the levels are independent. They move together, but each is accepted on its own, so the step
need not shrink as they grow in number. The rest then moves with the levels' white coordinates held.
"""

from functools import partial

import numpy as np

from polytomy.engine.blocks import most_chains
from polytomy.engine.samplers.base import Tick
from polytomy.engine.samplers.hamiltonian import Hamiltonian, State
from polytomy.engine.samplers.learned_scales import LearnedScalesSampler
from polytomy.engine.target import Target
from polytomy.engine.whitening import joined

LEAST_LEVELS = 60
_MOST_WITH_THE_SCALES = 64  # leading parameters
_MANY_STEPS = 1.3
_LEAST_ACCEPTED = 0.6  # of the moves that take both
_SHORT_SHARE = 0.12
_MOST_LEVELS, _EVERY_LEVEL = 0.96, 0.85  # chances of accepting a move that has no gradient
_TRIAL_MOVES = 4


def suits(target: Target) -> bool:
    likelihood = target.likelihood
    return likelihood.parameters.levels >= LEAST_LEVELS and likelihood.xp is np and not likelihood.row_pass.is_estimated


class LevelwiseSampler(LearnedScalesSampler):
    def __init__(self, target: Target, rng: np.random.Generator, tick: Tick) -> None:
        self._parameters, self._by_level = (
            target.likelihood.parameters,
            Hamiltonian(rng, acceptance=0.93, short_share=_SHORT_SHARE, most_steps=32),
        )
        # A few leading parameters are so nearly normal that fresh ones can be proposed with the scales, at no cost.
        self._is_together, self._accepted = self._parameters.leading <= _MOST_WITH_THE_SCALES, 1.0
        super().__init__(target, rng, tick)

    @property
    def _moves(self) -> str:
        kind = "Hamiltonian Monte Carlo" if self._needs_gradient else "Metropolis"
        return f"{kind} level by level, with Metropolis moves of the scales"

    @property
    def best_chains(self) -> int:
        return most_chains(self._parameters)

    def begin(self, chains: int) -> None:
        """Where every level is all but normal, the gradient does not repay its cost."""
        super().begin(chains)
        if not self._is_together or self._is_poor:
            return
        self._use_gradient(False)
        chances = []
        for _ in range(_TRIAL_MOVES):
            self._move_levels()
            chances.append(self._level_chance)
        by_level = np.mean(chances, axis=(0, 1))
        if by_level.mean() < _MOST_LEVELS or by_level.min() < _EVERY_LEVEL:
            self._use_gradient(True)

    def _use_gradient(self, is_used: bool) -> None:
        """With it come the steps that can overshoot, and so more short ones."""
        self._needs_gradient, self._by_level.short_share = is_used, _SHORT_SHARE if is_used else _SHORT_SHARE / 4
        self._state = self._evaluate(self._frame, self._state.white)

    def adapt_again(self, draws: np.ndarray) -> None:
        self._is_together = False
        self._use_gradient(True)
        self._by_level.grow_careful()
        super().adapt_again(draws)

    def _fits_well(self, window: int, draws: np.ndarray) -> bool:
        self._is_together &= self._accepted > _LEAST_ACCEPTED * min(window / 2, 1)
        return window > 1 and super()._fits_well(window, draws)

    @property
    def _divergences(self) -> int:
        """A level's counts as its share of a whole proposal."""
        return super()._divergences + int(self._by_level.divergences) // self._parameters.levels

    @property
    def _is_poor(self) -> bool:
        return super()._is_poor or self._by_level.steps > _MANY_STEPS

    def _lengthen(self, turn: float) -> None:
        self._by_level.turn = turn

    def _room_for_levels(self, chains: int) -> np.ndarray:
        return np.empty((chains, self._parameters.levels))

    def _move(self) -> None:
        self._move_levels()
        if self._is_together:
            leading, white = self._parameters.leading, self._state.white.copy()
            fresh = self._rng.standard_normal((self._chains, leading))
            correction = 0.5 * (fresh**2 - white[:, :leading] ** 2).sum(axis=1)
            white[:, :leading] = fresh
            self._move_scales(white, correction)
        else:
            self._move_leading()
            self._move_scales(self._state.white)

    def _tuning_move(self, iteration: int, age: int) -> None:
        self._move()
        self._by_level.tune(self._level_chance, age)
        if self._is_together:
            self._accepted = 0.7 * self._accepted + 0.3 * self._scale_chance.mean()
        else:
            self._hamiltonian.tune(self._chance, age)
            self._proposal.tune(self._scale_chance, age)

    def _move_levels(self) -> None:
        """It leaves the gradient in the leading parameters out of date."""
        frame, state, leading = self._frame, self._state, self._parameters.leading
        own, stretch = self._parameters.by_side(state.position), frame.stretch[..., None]
        white, gradient = (part[:, leading:].reshape(own.shape) for part in (state.white, state.gradient))
        mean = own - stretch * frame.whitening.colour_levels(white)

        def evaluate(white: np.ndarray, value: bool) -> State:
            own = mean + stretch * frame.whitening.colour_levels(white)
            by_level = self._room_for_levels(self._chains) if value else None
            position = joined(state.position[:, :leading], own)
            slope = self.target(position, frame.prior, value, self._needs_gradient, by_level)[1]
            if not self._needs_gradient:
                return State(white, by_level, -white, own)
            slope = frame.whitening.pull_back_levels(self._parameters.by_side(slope))
            return State(white, by_level, stretch * slope, own)

        moved, self._level_chance = self._by_level.move(State(white, state.by_level, gradient, own), evaluate)
        self._state = State(
            np.hstack([state.white[:, :leading], moved.white.reshape(self._chains, -1)]),
            state.density + (moved.density - state.by_level).sum(axis=1),
            np.hstack([state.gradient[:, :leading], moved.gradient.reshape(self._chains, -1)]),
            joined(state.position[:, :leading], moved.position),
            by_level=moved.density,
        )

    def _move_leading(self) -> None:
        state = self._evaluate(self._frame, self._state.white)
        self._state, self._chance = self._hamiltonian.move(
            state, partial(self._evaluate, self._frame), self._parameters.leading
        )
