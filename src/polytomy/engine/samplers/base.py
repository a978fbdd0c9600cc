"""What the samplers share: a warm-up in windows of growing length, and a run of Hamiltonian moves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polytomy.engine.blocks import USUAL_CHAINS
from polytomy.engine.devices import Array, to_host
from polytomy.engine.mode import Mode
from polytomy.engine.samplers.hamiltonian import Evaluate, Hamiltonian, State
from polytomy.engine.tall.route import MOST_REMAINDER
from polytomy.engine.target import Target

Tick = Callable[[float], None]  # told how many draws have just been made

VAST = 50_000_000  # numbers in a run, past which they are kept in single precision and never copied
_SMALL = 1200  # logits, or their equal in other work
_CURVATURE_DRAWS = 128
_MOST_HALVINGS = 30
_RETUNING = 20  # iterations


class Run(NamedTuple):
    draws: np.ndarray  # (chains, length, parameters + scales), at free positions
    continued: bool  # from the earlier runs
    divergences: int


class Sampler(ABC):
    mode: Mode  # the centre and the curvature that the chains are whitened by
    _windows: tuple[int, ...]  # their lengths
    is_brief = False  # its run will be so short that a long warm-up could not pay
    _burnt: float  # the share of a window that is too early to learn from

    def __init__(self, target: Target, hamiltonian: Hamiltonian, tick: Tick) -> None:
        self.target, self._hamiltonian, self._tick = target, hamiltonian, tick
        self._rng, self._xp = hamiltonian.rng, hamiltonian.xp

    @property
    def best_chains(self) -> int:
        """On a small problem the cost is NumPy's calls, and twice the chains come nearly free."""
        likelihood = self.target.likelihood
        return 2 * USUAL_CHAINS if likelihood.cost + 10 * self.target.size < _SMALL else USUAL_CHAINS

    def begin(self, chains: int) -> None:
        """Once, before the first run."""
        self._chains = chains

    @property
    def method(self) -> str:
        return self._moves + ", pseudo-marginal" * self.target.likelihood.row_pass.is_estimated

    @property
    @abstractmethod
    def _moves(self) -> str: ...

    def run(self, length: int) -> Run:
        earlier = self._divergences
        shape = self._chains, length, self._width
        draws = self._xp.empty(shape, np.float32 if math.prod(shape) > VAST else float)
        for index in range(length):
            self._move()
            draws[:, index] = self._draw()
            self._tick(self._chains)
        return Run(to_host(draws), True, self._divergences - earlier)

    @property
    def _width(self) -> int:
        return self.target.size + len(self.target.prior.typical_scales)

    @property
    def _divergences(self) -> int:
        return int(self._hamiltonian.divergences)

    def adapt_again(self, draws: np.ndarray) -> None:
        """Warm-up can miss a long tail or a stiff corner that these later draws (count, width) have met."""
        self._hamiltonian.grow_careful()
        self._retune(draws)

    def _retune(self, draws: np.ndarray) -> None:
        if self.target.exact and self.target.remainder(draws[:, : self.target.size]).std() > MOST_REMAINDER:
            self.target = self.target.exact
        self._refit(draws)
        self._window(_RETUNING)

    def _first_state(self, evaluate: Evaluate, white: Array) -> State:
        """The Gaussian knows only the walls that its centre touches, so a start beyond others is drawn back in."""
        state = evaluate(white, True)
        if self.target.likelihood.constraint is None:
            return state
        least = evaluate(0 * white, True).density - self.target.size  # twice what a typical draw loses
        for _ in range(_MOST_HALVINGS):
            is_inside = state.density > least
            if bool(is_inside.all()):
                break
            state = state.where(is_inside, evaluate(0.5 * state.white, True))
        return state

    def _warm_up(self) -> bool:
        """Tune in windows, refitting the approximation for as long as it fits badly. Returns whether it came to fit."""
        for number, length in enumerate(self._windows):
            draws = self._window(length)
            if self._fits_well(number, draws):
                return True
            self._refit(draws)
        return False

    def _window(self, length: int, settled: int = 0) -> np.ndarray:
        """Tuning moves, and their later draws. They begin as gently as if `settled` had gone before."""
        burnt = int(length * self._burnt)
        draws = self._xp.empty((length - burnt, self._chains, self._width), float)
        for iteration in range(length):
            self._tuning_move(iteration, iteration + settled)
            if iteration >= burnt:
                draws[iteration - burnt] = self._draw()
        return to_host(draws).reshape(-1, self._width)

    @staticmethod
    def _few(draws: np.ndarray) -> np.ndarray:
        """Enough to average a curvature over. The odd stride visits every chain."""
        return draws[:: len(draws) // _CURVATURE_DRAWS * 2 + 1]

    @abstractmethod
    def _move(self) -> object: ...

    @abstractmethod
    def _tuning_move(self, iteration: int, age: int) -> None: ...

    @abstractmethod
    def _draw(self) -> Array:
        """(chains, parameters + scales)."""

    @abstractmethod
    def _fits_well(self, window: int, draws: np.ndarray) -> bool: ...

    @abstractmethod
    def _refit(self, draws: np.ndarray) -> None: ...
