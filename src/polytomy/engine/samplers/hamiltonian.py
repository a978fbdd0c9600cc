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
_SHORT_SHARE, _SHORT_STEP = 0.04, 0.35  # how many moves take a short step, and how short
_AT_WALLS = 0.3
_DIVERGENT = 1000.0


class State(NamedTuple):
    white: Array  # (chains, parameters)
    density: Array  # (chains,)
    gradient: Array  # (chains, parameters), with respect to `white`
    position: Array  # (chains, parameters): the coefficients themselves
    remainder: Array = None  # (chains,): any random part of the density, which has no gradient

    def where(self, chosen: Array, other: "State") -> "State":
        """This state for the chosen chains, and the other for the rest."""
        pairs = [(a, b) for a, b in zip(self, other) if a is not None]
        return State(*(np.where(chosen if a.ndim == 1 else chosen[:, None], a, b) for a, b in pairs))

    def take(self, chains: Array) -> "State":
        return State(*(part[chains] for part in self if part is not None))

    def remainder_over(self, other: "State") -> Array:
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
    divergences: int = 0  # in every move so far, tuning included

    @property
    def steps(self) -> float:
        return self.turn / self.step

    def move(self, state: State, evaluate: Evaluate) -> tuple[State, Array]:
        """One transition of every chain. Returns the new state and each chain's chance of having accepted.

        That chance leaves out the remainder, which no shorter step could mend.
        """
        chains = len(state.white)
        (jitter, lottery), threshold = self.rng.random((2, chains)), self.rng.standard_exponential(chains)
        # Jittered lengths avoid periodic orbits, and the odd short step frees a chain from a stiff corner.
        length = self.turn * (1 + (self.rng.random() - 0.4) * (0.2 if self.steps < 3 else 0.8))
        steps = min(max(int(length / self.step + self.rng.random()), 1), self.most_steps)
        angle = min(length / steps, 1.5 * self.step) * (0.85 + 0.3 * jitter)
        angle = self.xp.asarray(np.where(lottery < _SHORT_SHARE, _SHORT_STEP * angle, angle)[:, None])
        cosine, sine, kick = np.cos(angle), np.sin(angle), np.tan(angle / 2)

        momentum = self.xp.asarray(self.rng.standard_normal(state.white.shape))
        energy = 0.5 * (momentum * momentum).sum(axis=1) - state.density
        momentum += kick * (state.gradient + state.white)
        moved, two_kicks = state, 2 * kick
        for remaining in reversed(range(steps)):
            white = cosine * moved.white + sine * momentum
            momentum = cosine * momentum - sine * moved.white
            moved = evaluate(white, remaining == 0)
            momentum += (two_kicks if remaining else kick) * (moved.gradient + white)
        # fmin turns the NaN of an overflowed trajectory into a plain rejection.
        error = np.fmin(0.5 * (momentum * momentum).sum(axis=1) - moved.density - energy, _DIVERGENT)
        self.divergences += int((error == _DIVERGENT).sum())
        accepted = self.xp.asarray(threshold) > error - moved.remainder_over(state)
        return moved.where(accepted, state), np.exp(-np.maximum(error, 0))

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
