"""The sampler for a node that learns a covariance, whose many scales no one proposal could move.

The coefficients move given the scales. The scales then move twice (Yu and Meng, 2011): carrying the effects along,
which suits levels that say little, and with the effects held, which suits levels that say much.

A kick, a rotation and a kick follow a constant force exactly, so the white coordinates need no centre: every move
starts them at zero.
"""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.blocks import most_chains
from polytomy.engine.mode import Mode, find_mode
from polytomy.engine.priors.base import PriorBlock
from polytomy.engine.priors.joint import NormalPrior
from polytomy.engine.samplers.base import Sampler, Tick
from polytomy.engine.samplers.hamiltonian import Hamiltonian, State
from polytomy.engine.samplers.levelwise import suits
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening, inverse_cholesky, joined

_NUDGE = 1e-5
_DRIFT = 0.6  # sds, by which the scales' mean may differ from window to window once they have settled
_STEADY = 2.0  # the factor by which a level's precision may vary between draws, for one whitening to serve them all


@dataclass(frozen=True)
class _Learned:
    block: PriorBlock
    span: slice  # of its parameters
    scales: slice

    def effects(self, position: np.ndarray) -> np.ndarray:
        """(chains, sets, width)."""
        return position[:, self.span].reshape(len(position), self.block.sets, -1)


class InterweavingSampler(Sampler):
    _moves = "Hamiltonian Monte Carlo, with centred and non-centred moves of the scales"
    _windows, _burnt = (8, 12, 16, *[24] * 9), 1 / 3
    _steady: Whitening | None = None

    def __init__(self, target: Target, rng: np.random.Generator, tick: Tick) -> None:
        super().__init__(target, Hamiltonian(rng, acceptance=0.8, most_steps=64), tick)
        self._parameters, self._prior, self._is_levelwise = target.likelihood.parameters, target.prior, suits(target)
        self._by_level = Hamiltonian(rng, acceptance=0.85, short_share=0.12, most_steps=32)
        self._carrying = Hamiltonian(rng, acceptance=0.7, short_share=0.12, most_steps=8)
        rotation = target.prior.rotation
        rotated = 0 if rotation is None else len(rotation.matrix) * rotation.repeat
        every = map(_Learned, target.prior.blocks, target.prior.spans, target.prior.scale_spans)
        self._carried = [own for own in every if len(own.block.typical_scales) and own.span.start >= rotated]

    @property
    def best_chains(self) -> int:
        return most_chains(self._parameters)

    def begin(self, chains: int) -> None:
        super().begin(chains)
        self.mode = find_mode(self.target, self._prior.typical)
        scales = np.tile(self._prior.typical_scales, (chains, 1))
        self._given, self._root = self._prior.given(scales), self._carrying_root(scales[:1])

        def evaluate(white: np.ndarray, value: bool) -> State:
            return self._evaluate(white, self.mode.position + self.mode.whitening.colour(white), self._given, value)

        self._state = self._first_state(evaluate, self._rng.standard_normal((chains, self.target.size)))
        self._warm_up()
        self._window(self._windows[0], settled=3)

    def adapt_again(self, draws: np.ndarray) -> None:
        self._by_level.grow_careful()
        super().adapt_again(draws)

    @property
    def _divergences(self) -> int:
        return super()._divergences + int(self._by_level.divergences) // max(self._parameters.levels, 1)

    def _draw(self) -> np.ndarray:
        return np.hstack([self._state.position, self._given.scales])

    def _fits_well(self, window: int, draws: np.ndarray) -> bool:
        free = self._free(draws[:, self.target.size :])
        drift = abs(free.mean(axis=0) - self._free(self.mode.prior.scales)[0]) / free.std(axis=0)
        if is_settled := window > 2 and np.sqrt(np.mean(drift**2)) < _DRIFT:
            self._refit(draws)
        return is_settled

    def _refit(self, draws: np.ndarray) -> None:
        positions, scales = np.split(self._few(draws), [self.target.size], axis=1)
        curvature, prior = self.target.curvature(positions), self._prior.given(np.median(scales, axis=0)[None])
        self.mode = Mode(positions.mean(axis=0), curvature, prior, Whitening.of(curvature, prior))
        self._root = self._carrying_root(scales)
        self._steady = self.mode.whitening if self._is_steady(self._prior.given(scales)) else None

    def _is_steady(self, prior: NormalPrior) -> bool:
        """Whether the scales vary so little that the whitening need not follow them."""
        if not self._is_levelwise or len(self._carried) > 1:
            return False
        data = np.median(self.mode.curvature.diagonal, axis=0)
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
        chances.append((self._hamiltonian, self._move_rest(whitening)))
        chances.append((self._carrying, self._carry()))
        self._hold()
        return chances

    def _evaluate(self, white: np.ndarray, position: np.ndarray, prior: NormalPrior, value: bool) -> State:
        """Its `gradient` is still to be pulled back."""
        by_level = np.empty((len(position), self._parameters.levels)) if value and self._is_levelwise else None
        density, slope = self.target(position, prior, value, by_level=by_level)
        return State(white, density, slope, position, by_level=by_level, slope=slope)

    def _move_levels(self, whitening: Whitening) -> np.ndarray:
        state, by_side = self._state, self._parameters.by_side
        leading, start = state.position[:, : self._parameters.leading], by_side(state.position)

        def of_levels(white: np.ndarray, whole: State) -> State:
            gradient = whitening.pull_back_levels(by_side(whole.slope))
            return State(white, whole.by_level, gradient, by_side(whole.position))

        def evaluate(white: np.ndarray, value: bool) -> State:
            position = joined(leading, start + whitening.colour_levels(white))
            return of_levels(white, self._evaluate(white, position, self._given, value))

        moved, chance = self._by_level.move(of_levels(np.zeros(start.shape), state), evaluate)
        # The gradient in the leading parameters holds every level, and only some have moved.
        self._state = self._evaluate(state.white, joined(leading, moved.position), self._given, True)
        return chance

    def _move_rest(self, whitening: Whitening) -> np.ndarray:
        """The leading parameters, which the levels follow, or else all together."""
        start = self._state

        def evaluate(white: np.ndarray, value: bool) -> State:
            state = self._evaluate(white, start.position + whitening.colour(white), self._given, value)
            return state._replace(gradient=whitening.pull_back(state.slope))

        state = start._replace(white=np.zeros_like(start.position), gradient=whitening.pull_back(start.slope))
        if self._is_levelwise and not self._parameters.leading:
            return np.ones(1)
        self._state, chance = self._hamiltonian.move(
            state, evaluate, self._parameters.leading if self._is_levelwise else None
        )
        return chance

    def _carry(self) -> np.ndarray:
        """Move the scales with the standardised effects held."""
        start, old, first = self._state, self._given, self._free(self._given.scales)
        units = [
            own.effects(start.position) @ np.linalg.inv(own.block.roots(old.scales[:, own.scales])).mT
            for own in self._carried
        ]

        def completed(whole: State, prior: NormalPrior) -> State:
            """The effects' own prior is the same all along, so only the scales' and the likelihood pull."""
            score, density, gradients = whole.slope - prior(whole.position, value=False)[1], 0.0, list[np.ndarray]()
            for own, unit in zip(self._carried, units):
                part, gradient = own.block.free_density(prior.scales[:, own.scales], own.effects(score).mT @ unit)
                density, gradients = density + part, [*gradients, gradient]
            return whole._replace(
                density=None if whole.density is None else whole.density + density,
                gradient=np.hstack(gradients) @ self._root.T,
                position=np.hstack([whole.position, prior.scales, density[:, None]]),  # type: ignore[index]
            )

        def evaluate(white: np.ndarray, value: bool) -> State:
            position, scales = start.position.copy(), self._scales(first + white @ self._root, old.scales)
            for own, unit in zip(self._carried, units):
                position[:, own.span] = (unit @ own.block.roots(scales[:, own.scales]).mT).reshape(len(unit), -1)
            prior = self._prior.given(scales)
            return completed(self._evaluate(white, position, prior, value), prior)

        moved, chance = self._carrying.move(completed(start._replace(white=np.zeros_like(first)), old), evaluate)
        position, scales, density = np.split(moved.position, [self.target.size, -1], axis=1)
        self._state = moved._replace(position=position, density=moved.density - density[:, 0])
        self._given = self._prior.given(scales)
        return chance

    def _hold(self) -> None:
        """Draw the scales given the effects. The likelihood stays as it is."""
        state, old = self._state, self._given
        self._given = self._prior.given(self._prior.update(state.position, old.scales, self._rng))
        (density, gradient), (old_density, old_gradient) = (own(state.position) for own in (self._given, old))
        change, by_level = gradient - old_gradient, state.by_level
        if by_level is not None:
            by_level = by_level + 0.5 * self._parameters.summed_by_level(state.position * change)
        self._state = state._replace(
            density=state.density + density - old_density, slope=state.slope + change, by_level=by_level
        )

    def _free(self, scales: np.ndarray) -> np.ndarray:
        return np.hstack([own.block.free(scales[:, own.scales]) for own in self._carried])

    def _scales(self, free: np.ndarray, others: np.ndarray) -> np.ndarray:
        scales, start = others.copy(), 0
        for own in self._carried:
            count = len(own.block.typical_scales)
            # Past these bounds the density is nothing, and a factor could be singular in floating point.
            scales[:, own.scales] = own.block.from_free(np.nan_to_num(free[:, start : start + count]).clip(-60, 60))
            start += count
        return scales

    def _carrying_root(self, scales: np.ndarray) -> np.ndarray:
        """Of the free scales' covariance in that move, by Gauss and Newton's approximation over these draws."""
        from scipy.linalg import block_diag

        curvatures = []
        for own in self._carried:
            block, some = own.block, scales[:: -(-len(scales) // 16), own.scales]
            free, count = block.free(some), some.shape[1]
            nudged = block.from_free((free[:, None] + _NUDGE * np.eye(count)).reshape(-1, count))
            slopes = (
                block.roots(nudged).reshape(len(some), count, -1, len(block.mean)) - block.roots(some)[:, None]
            ) / _NUDGE
            weighted = self._summed_information(own) @ slopes @ np.linalg.inv(block.unit_precision)
            likelihood = np.einsum("daij,dbij->ab", weighted, slopes, optimize=True) / len(some)
            # A gradient's variance is the mean curvature, so this is the prior's where that is all that holds them.
            pulls = block.free_density(some, np.zeros_like(slopes[:, 0]))[1]
            curvatures.append(likelihood + np.diag(1 + pulls.var(axis=0)))
        return inverse_cholesky(block_diag(*curvatures)[None])[0]

    def _summed_information(self, own: _Learned) -> np.ndarray:
        """(width, width): the likelihood's curvature in one set, summed over the sets."""
        curvature, sets = self.mode.curvature, own.block.sets
        if own.span.start >= self._parameters.leading:
            return curvature.diagonal.sum(axis=0)
        return np.einsum("gigj->ij", curvature.dense[own.span, own.span].reshape(sets, -1, sets, len(own.block.mean)))
