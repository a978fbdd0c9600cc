"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014) on a nearly standard normal target.

The standard normal part of the motion is solved exactly, as a rotation of position into momentum. Only the
remainder acts through kicks, so a quarter turn gives a nearly independent draw in one or two steps. A
Metropolis test makes the result exact however poor the whitening is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from polytomy.engine.devices import Array

QUARTER_TURN = math.pi / 2
_SHORT_STEP = 0.35  # of the usual one
_AT_WALLS = 0.3
_DIVERGENT = 1000.0


class State(NamedTuple):
    """Every shape may end in an axis of levels. Each level of a chain is then accepted on its own."""

    white: Array  # (chains, parameters)
    density: Array  # (chains,)
    gradient: Array  # (chains, parameters), with respect to `white`
    position: Array  # (chains, parameters): the coefficients themselves
    remainder: Array = None  # (chains,): any random part of the density, which has no gradient
    by_level: Array = None  # (chains, levels): the density's terms, where they are wanted
    slope: Array = None  # (chains, parameters): the gradient with respect to `position`, where it is kept

    def where(self, chosen: Array, other: State) -> State:
        """This state for the chosen chains, and the other for the rest."""
        masks = {chosen.ndim: chosen, chosen.ndim + 1: chosen[:, None]}
        return State(*(None if a is None else np.where(masks[a.ndim], a, b) for a, b in zip(self, other)))

    def take(self, chains: Array) -> State:
        return State(*(None if part is None else part[chains] for part in self))

    def remainder_over(self, other: State) -> Array:
        return 0.0 if self.remainder is None else self.remainder - other.remainder


Evaluate = Callable[[Array, bool], State]  # (white, whether the density is wanted)


@dataclass
class Hamiltonian:
    rng: np.random.Generator
    xp: ModuleType = np
    step: float = QUARTER_TURN
    turn: float = QUARTER_TURN  # the typical length of a trajectory
    acceptance: float = 0.85  # what `tune` aims for
    most_steps: int = 256
    short_share: float = 0.04  # of the moves
    divergences: Array = 0  # in every move so far, tuning included; it stays on the device

    @property
    def steps(self) -> float:
        return self.turn / self.step

    def move(self, state: State, evaluate: Evaluate, moving: int | None = None) -> tuple[State, Array]:
        """One transition of every chain, in all its parameters or in the first `moving`.

        Also gives each chain's chance of having accepted, but for the remainder, which no shorter step could mend.
        """
        jitter, lottery = self.rng.random((2, len(state.white), *[1] * (state.white.ndim - 1)))
        # Jittered lengths avoid periodic orbits, and the odd short step frees a chain from a stiff corner.
        length = self.turn * (1 + (self.rng.random() - 0.4) * (0.2 if self.steps < 3 else 0.8))
        steps = min(max(int(length / self.step + self.rng.random()), 1), self.most_steps)
        angle = min(length / steps, 1.5 * self.step) * (0.85 + 0.3 * jitter)
        angle = np.where(lottery < self.short_share, _SHORT_STEP * angle, angle)
        turns = self.xp.asarray(np.array([np.cos(angle), np.sin(angle), np.tan(angle / 2)]))
        momentum = self.xp.asarray(self.rng.standard_normal(state.white[:, :moving].shape))
        energy = 0.5 * (momentum * momentum).sum(axis=1) - state.density
        moved, momentum = _trajectory(state, momentum, turns, steps, evaluate)
        # fmin turns the NaN of an overflowed trajectory into a plain rejection.
        error = np.fmin(0.5 * (momentum * momentum).sum(axis=1) - moved.density - energy, _DIVERGENT)
        self.divergences += (error == _DIVERGENT).sum()
        threshold = self.xp.asarray(self.rng.standard_exponential(error.shape))
        return moved.where(threshold > error - moved.remainder_over(state), state), np.exp(-np.maximum(error, 0))

    def grow_careful(self) -> None:
        """Halve the rate of rejections that `tune` aims for."""
        self.acceptance = min((1 + self.acceptance) / 2, 0.96)
        self.step *= 0.7

    def tune(self, chance: Array, iteration: int) -> None:
        """Robbins-Monro on the log step."""
        gain = 1.5 / (1 + iteration) ** 0.6
        # A wall that even the most steps cannot resolve is better met with bold moves, most of which fail.
        wanted = self.acceptance if self.steps < self.most_steps else _AT_WALLS
        self.step *= math.exp(gain * (float(chance.mean()) - wanted))
        self.step = min(max(self.step, 1e-5), self.turn)


def _trajectory(state: State, momentum: Array, turns: Array, steps: int, evaluate: Evaluate) -> tuple[State, Array]:
    """Where it ends, and the momentum there. Parameters past those that have a momentum are held."""
    (cosine, sine, kick), moving = turns, momentum.shape[1]
    white, held, two_kicks = state.white[:, :moving], state.white[:, moving:], 2 * kick
    momentum = momentum + kick * (state.gradient[:, :moving] + white)
    for remaining in reversed(range(steps)):
        white, momentum = cosine * white + sine * momentum, cosine * momentum - sine * white
        state = evaluate(np.hstack([white, held]) if held.size else white, remaining == 0)
        momentum += (two_kicks if remaining else kick) * (state.gradient[:, :moving] + white)
    return state, momentum
