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
from polytomy.engine.whitening import inverse_cholesky

type Likelihood = Callable[[np.ndarray, bool], State]  # at a position, with every prior but those of carried blocks

_FARTHEST = 40  # of a free scale. The density is nothing there, and further out a factor could overflow
_REPEATS = 1.2  # moves that it takes for one independent gradient
_FORCES = 20  # the latest moves, from which the metric is set
_MOST_DRIVERS = 64
_TURN = 2.5  # past a quarter, as the scales spread further than their curvature says


@dataclass(frozen=True)
class _Learned:
    block: PriorBlock
    span: slice  # of its parameters
    scales: slice

    def effects(self, position: np.ndarray) -> np.ndarray:
        """(chains, sets, width)."""
        return position[:, self.span].reshape(len(position), self.block.sets, len(self.block.mean))


class Carrying:
    """Its coordinates are the free scales and then any *drivers*: the leading parameters, whitened, which move too."""

    def __init__(self, prior: JointPrior, is_levelwise: bool, rng: np.random.Generator) -> None:
        self.hamiltonian = Hamiltonian(rng, turn=_TURN, acceptance=0.85, most_steps=12)
        rotated = 0 if prior.rotation is None else len(prior.rotation.matrix) * prior.rotation.repeat
        every = map(_Learned, prior.blocks, prior.spans, prior.scale_spans)
        self.learned = [own for own in every if len(own.block.typical_scales) and own.span.start >= rotated]
        self.moves_leading = is_levelwise and len(self.learned) == 1 and prior.leading <= _MOST_DRIVERS
        self._drivers = prior.leading * self.moves_leading
        sets = [own.block.sets for own in self.learned for _ in own.block.typical_scales]
        self._root = np.diag(1 / np.sqrt(1.0 + np.array([*sets, *[0] * self._drivers])))
        self._forces: deque[np.ndarray] = deque(maxlen=_FORCES)

    def fit(self, mode: Mode) -> None:
        slopes = mode.whitening.colour(np.eye(max(self._drivers, 1), len(mode.position)))[: self._drivers]
        self._centre, self._slopes = mode.position[: self._drivers], slopes[:, : self._drivers]
        self._inverse_slopes = np.linalg.inv(self._slopes)
        self._carriages = [_carriage(own, mode, slopes) for own in self.learned]
        if self._forces:
            self._rescale(np.concatenate(self._forces))
            self._forces.clear()

    def _rescale(self, forces: np.ndarray) -> None:
        """A gradient's covariance is the mean curvature. Its correlations are shrunk by as much as is noise."""
        (count, size), sds = forces.shape, forces.std(axis=0)
        excess = np.corrcoef(forces.T) - np.eye(size)
        noise = _REPEATS * size * (size - 1) / count
        curvature = np.outer(sds, sds) * (np.eye(size) + excess * max(1 - noise / (excess**2).sum(), 0))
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
        held = [frame.whiten(own.effects(start.position)) for own, frame in zip(self.learned, frames)]

        def completed(state: State, white: np.ndarray, scales: np.ndarray, frames: list[Carried]) -> State:
            densities, in_scales, in_drivers = zip(
                *(
                    frame.log_prior(effects, own.effects(state.position), own.effects(state.slope))
                    for own, frame, effects in zip(self.learned, frames, held)
                )
            )
            gradient = np.hstack([*in_scales, in_drivers[-1] + state.slope[:, :count] @ self._slopes.T])
            log_prior = np.sum(densities, axis=0)
            # So that they are accepted or not with it.
            position = np.column_stack([state.position, scales, log_prior])
            density = None if state.density is None else state.density + log_prior
            return state._replace(white=white, density=density, gradient=gradient @ self._root.T, position=position)

        def evaluate(white: np.ndarray, value: bool) -> State:
            free, drivers = np.split(np.nan_to_num(first + white @ self._root), [first.shape[1] - count], axis=1)
            position, scales = start.position.copy(), self._scales(free, old)
            position[:, :count], frames = self._centre + drivers @ self._slopes, self._frames(scales, drivers)
            for own, frame, effects in zip(self.learned, frames, held):
                position[:, own.span] = frame.colour(effects).reshape(len(white), -1)
            return completed(likelihood(position, value), white, scales, frames)

        state = completed(start, np.zeros_like(first), old, frames)
        self._forces.append(state.gradient)
        try:
            state, chance = self.hamiltonian.move(state, evaluate)
        except np.linalg.LinAlgError:  # some chain flew to a singular covariance
            chance = np.zeros(len(old))
        position, scales, log_prior = np.split(state.position, [size, -1], axis=1)
        return state._replace(position=position, density=state.density - log_prior[:, 0]), scales, chance

    def _frames(self, scales: np.ndarray, drivers: np.ndarray) -> list[Carried]:
        return [carriage.at(scales[:, own.scales], drivers) for own, carriage in zip(self.learned, self._carriages)]

    def _scales(self, free: np.ndarray, others: np.ndarray) -> np.ndarray:
        scales, start = others.copy(), 0
        for own in self.learned:
            count = len(own.block.typical_scales)
            scales[:, own.scales] = own.block.from_free(free[:, start : start + count].clip(-_FARTHEST, _FARTHEST))
            start += count
        return scales


def _carriage(own: _Learned, mode: Mode, slopes: np.ndarray) -> Carriage:
    curvatures, sets, width = mode.curvature.diagonal, own.block.sets, len(own.block.mean)
    if own.span.start < len(mode.curvature.dense):
        curvatures = np.einsum("gigj->gij", mode.curvature.dense[own.span, own.span].reshape(sets, width, sets, width))
    means = own.effects(mode.position[None])[0]
    return Carriage.of(own.block, mode.prior.scales[:, own.scales], curvatures, means, own.effects(slopes))
