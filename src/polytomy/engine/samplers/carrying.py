"""A Hamiltonian move of the learned scales, in which the effects under them are carried along."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polytomy.engine.mode import Mode
from polytomy.engine.priors.base import PriorBlock
from polytomy.engine.priors.joint import JointPrior, NormalPrior
from polytomy.engine.samplers.carriage import Carriage, Carried
from polytomy.engine.samplers.hamiltonian import Hamiltonian, State
from polytomy.engine.samplers.softened import Softened
from polytomy.engine.whitening import inverse_cholesky

type Likelihood = Callable[[np.ndarray, bool], State]  # at a position, with every prior but those of carried blocks

_FARTHEST = 40  # of a free scale. The density is nothing there, and further out a factor could overflow
_SECANTS = 100  # the latest steps, from which the metric is set
_RIDGE = 0.02
_MOST_DRIVERS = 64
_TURN = 2.5  # past a quarter, as the scales spread further than their curvature says


@dataclass(frozen=True)
class _Learned:
    block: PriorBlock
    span: slice  # of its parameters
    scales: slice

    @property
    def count(self) -> int:
        return len(self.block.typical_scales)

    def effects(self, position: np.ndarray) -> np.ndarray:
        """(chains, sets, width)."""
        return position[:, self.span].reshape(len(position), self.block.sets, len(self.block.mean))


class Carrying:
    """Its coordinates are the free scales and then any *drivers*: the leading parameters, whitened, which move too."""

    def __init__(self, prior: JointPrior, is_levelwise: bool, rng: np.random.Generator) -> None:
        self.hamiltonian = Hamiltonian(rng, turn=_TURN, acceptance=0.85, short_share=0.1, most_steps=12)
        rotated = 0 if prior.rotation is None else len(prior.rotation.matrix) * prior.rotation.repeat
        every = map(_Learned, prior.blocks, prior.spans, prior.scale_spans)
        self.learned = [own for own in every if own.count and own.span.start >= rotated]
        self.moves_leading = is_levelwise and len(self.learned) == 1 and prior.leading <= _MOST_DRIVERS
        self._drivers = prior.leading * self.moves_leading
        self._sds = np.flatnonzero([place < own.block.sds for own in self.learned for place in range(own.count)])
        sets = [own.block.sets for own in self.learned for _ in range(own.count)]
        self._root = np.diag(1 / np.sqrt(1.0 + np.array([*sets, *[0] * self._drivers])))
        self._secants: deque[np.ndarray] = deque(maxlen=_SECANTS)

    def fit(self, mode: Mode, scales: np.ndarray) -> None:
        """`scales` holds some draws of them."""
        self._softened = Softened.of(self.free(scales)[:, self._sds])
        slopes = mode.whitening.colour(np.eye(max(self._drivers, 1), len(mode.position)))[: self._drivers]
        self._centre, self._slopes = mode.position[: self._drivers], slopes[:, : self._drivers]
        self._inverse_slopes = np.linalg.inv(self._slopes)
        self._carriages = [_carriage(own, mode, slopes) for own in self.learned]
        if self._secants:
            self._rescale(*np.concatenate(self._secants, axis=1))
            self._secants.clear()

    def _rescale(self, steps: np.ndarray, changes: np.ndarray) -> None:
        """The curvature takes each step to the change in the gradient. Where none has gone, it stays as it was."""
        sizes = np.sqrt(np.vecdot(steps, steps) + np.vecdot(changes, changes))[:, None]
        is_finite = np.isfinite(sizes[:, 0]) & (sizes[:, 0] > 0)
        steps, changes = ((own / sizes)[is_finite] for own in (steps, changes))
        ridge = _RIDGE * np.eye(steps.shape[1])
        # The curvature solves curvature @ steps' steps @ curvature = changes' changes.
        factor = np.linalg.cholesky(steps.T @ steps + ridge)
        squares, axes = np.linalg.eigh(factor.T @ (changes.T @ changes + ridge) @ factor)
        axes = np.linalg.solve(factor.T, axes)
        curvature = axes * np.sqrt(squares) @ axes.T
        curvature += self._root @ self._root.T / 4  # where nothing pulls, a step of two is bold enough
        self._root = inverse_cholesky(curvature[None])[0] @ self._root

    def without_carried(self, prior: NormalPrior) -> NormalPrior:
        """Those blocks come last, and so do their weights."""
        weights = prior.weights.copy()
        weights[:, -sum(len(own.block.pieces) for own in self.learned) :] = 0
        return replace(prior, weights=weights)

    def free(self, scales: np.ndarray) -> np.ndarray:
        return np.hstack([own.block.free(scales[:, own.scales]) for own in self.learned])

    def move(self, start: State, old: np.ndarray, likelihood: Likelihood) -> tuple[State, np.ndarray, np.ndarray]:
        """From a state of that likelihood at some scales, to another, its scales, and the chances of accepting."""
        count, size = self._drivers, start.position.shape[1]
        drivers = (start.position[:, :count] - self._centre) @ self._inverse_slopes
        first, frames = np.hstack([self.free(old), drivers]), self._frames(old, drivers)
        first[:, self._sds] = self._softened.coordinates(first[:, self._sds])
        held = [frame.whiten(own.effects(start.position)) for own, frame in zip(self.learned, frames)]

        def completed(state: State, white: np.ndarray, scales: np.ndarray, frames: list[Carried]) -> State:
            densities, in_scales, in_drivers = zip(
                *(
                    frame.log_prior(effects, own.effects(state.position), own.effects(state.slope))
                    for own, frame, effects in zip(self.learned, frames, held)
                )
            )
            gradient = np.hstack([*in_scales, in_drivers[-1] + state.slope[:, :count] @ self._slopes.T])
            coordinates = (first + white @ self._root)[:, self._sds]
            jacobian, gradient[:, self._sds] = self._softened.pull_back(coordinates, gradient[:, self._sds])
            log_prior = np.sum(densities, axis=0) + jacobian
            # So that they are accepted or not with it.
            position = np.column_stack([state.position, scales, log_prior])
            density = None if state.density is None else state.density + log_prior
            return state._replace(white=white, density=density, gradient=gradient @ self._root.T, position=position)

        state = latest = completed(start, np.zeros_like(first), old, frames)

        def evaluate(white: np.ndarray, value: bool) -> State:
            nonlocal latest
            free, drivers = np.split(np.nan_to_num(first + white @ self._root), [first.shape[1] - count], axis=1)
            free[:, self._sds] = self._softened.log_sds(free[:, self._sds])
            position, scales = start.position.copy(), self._scales(free, old)
            position[:, :count], frames = self._centre + drivers @ self._slopes, self._frames(scales, drivers)
            for own, frame, effects in zip(self.learned, frames, held):
                position[:, own.span] = frame.colour(effects).reshape(len(white), -1)
            earlier, latest = latest, completed(likelihood(position, value), white, scales, frames)
            self._secants.append(np.array([white - earlier.white, earlier.gradient - latest.gradient]))
            return latest

        try:
            state, chance = self.hamiltonian.move(state, evaluate)
        except np.linalg.LinAlgError:
            # Some chain flew to a singular covariance. It would on the way back too, so all may stay where they are.
            chance = np.zeros(len(old))
            self.hamiltonian.divergences += 1
        position, scales, log_prior = np.split(state.position, [size, -1], axis=1)
        return state._replace(position=position, density=state.density - log_prior[:, 0]), scales, chance

    def _frames(self, scales: np.ndarray, drivers: np.ndarray) -> list[Carried]:
        return [carriage.at(scales[:, own.scales], drivers) for own, carriage in zip(self.learned, self._carriages)]

    def _scales(self, free: np.ndarray, others: np.ndarray) -> np.ndarray:
        scales, start = others.copy(), 0
        for own in self.learned:
            scales[:, own.scales] = own.block.from_free(free[:, start : start + own.count].clip(-_FARTHEST, _FARTHEST))
            start += own.count
        return scales


def _carriage(own: _Learned, mode: Mode, slopes: np.ndarray) -> Carriage:
    curvatures, sets, width = mode.curvature.diagonal, own.block.sets, len(own.block.mean)
    if own.span.start < len(mode.curvature.dense):
        curvatures = np.einsum("gigj->gij", mode.curvature.dense[own.span, own.span].reshape(sets, width, sets, width))
    means = own.effects(mode.position[None])[0]
    return Carriage.of(own.block, mode.prior.scales[:, own.scales], curvatures, means, own.effects(slopes))
