"""A node's whole prior, and the normal distribution that it gives the coefficients once its scales are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import add
from types import ModuleType
from typing import Any

import numpy as np

from polytomy.engine.devices import Array
from polytomy.engine.priors.base import PriorBlock

_SMALL = 128  # parameters
_WORTH_STEPS, _ROUNDING = 150, 1e-14  # columns; of the largest entry in a row


@dataclass(frozen=True)
class Rotation:
    """A linear map of the first parameters to those on which the prior is stated: `kron(matrix, identity(repeat))`."""

    matrix: Array
    repeat: int

    @classmethod
    def of(cls, matrix: np.ndarray, repeat: int) -> Rotation:
        return cls(np.kron(matrix, np.eye(repeat)), 1) if len(matrix) * repeat <= _SMALL else cls(matrix, repeat)

    def __call__(self, vectors: Array, transpose: bool = False) -> Array:
        first = len(self.matrix) * self.repeat
        table = vectors[:, :first].T.reshape(len(self.matrix), -1)
        if self._steps is None:
            rotated = (self.matrix.T if transpose else self.matrix) @ table
        elif transpose:
            rotated = (self._steps.T @ table)[::-1].cumsum(axis=0)[::-1]
        else:
            rotated = self._steps @ table.cumsum(axis=0)
        return np.concatenate([rotated.reshape(first, -1).T, vectors[:, first:]], axis=1)

    @cached_property
    def _steps(self) -> Any:
        """Each entry less the next in its row, if that is sparse: a factor's levels are all treated alike."""
        if not isinstance(self.matrix, np.ndarray) or len(self.matrix) < _WORTH_STEPS:
            return None
        from scipy import sparse

        steps = -np.diff(self.matrix, append=0)
        steps[abs(steps) < _ROUNDING * abs(self.matrix).max(axis=1, keepdims=True)] = 0
        return sparse.csr_array(steps) if np.count_nonzero(steps) < steps.size / 20 else None


def _consecutive(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


class JointPrior:
    def __init__(
        self,
        blocks: Sequence[PriorBlock],
        leading: int,
        rotation: Rotation | None = None,
        scale_order: Sequence[int] | None = None,
    ) -> None:
        """The blocks follow one another along the parameters, and only the last may lie past the `leading` ones.

        `scale_order` lists the blocks in the order of their scales, if that is another.
        """
        self.blocks, self.leading, self.rotation = blocks, leading, rotation
        self.spans = _consecutive([block.sets * len(block.mean) for block in blocks])
        self._scale_order = range(len(blocks)) if scale_order is None else scale_order
        ordered = [blocks[index] for index in self._scale_order]
        spans = dict(zip(self._scale_order, _consecutive([len(block.typical_scales) for block in ordered])))
        self.scale_spans = [spans[index] for index in range(len(blocks))]
        self.typical_scales = np.concatenate([block.typical_scales for block in ordered])
        self.mean = np.concatenate([np.tile(block.mean, block.sets) for block in blocks])
        self._learned = [(block, own) for block, own in zip(blocks, self.scale_spans) if own.start < own.stop]

    def given(self, scales: np.ndarray) -> NormalPrior:
        """At scales (chains, scales)."""
        weights = [block.weights(scales[:, own]) for block, own in self._learned]
        return NormalPrior(self, scales, np.concatenate([np.ones((len(scales), 1)), *weights], axis=1))

    @cached_property
    def typical(self) -> NormalPrior:
        return self.given(self.typical_scales[None])

    def scale_density(self, scales: np.ndarray) -> np.ndarray:
        return reduce(add, (block.scale_density(scales[:, own]) for block, own in self._learned))

    def update(self, position: np.ndarray, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        updated = scales.copy()
        for block, own, deviations in zip(self.blocks, self.scale_spans, self._deviations(position)):
            updated[:, own] = block.update(deviations, scales[:, own], rng)
        return updated

    def stated_density(self, position: np.ndarray, scales: np.ndarray) -> np.ndarray:
        parts = zip(self.blocks, self.scale_spans, self._deviations(position))
        return np.sum([block.stated_density(deviations, scales[:, own]) for block, own, deviations in parts], axis=0)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Parameters as the prior states them, before `unrotated`, and scales."""
        scales = np.hstack([self.blocks[index].draw_scales(rng, count) for index in self._scale_order])
        sets = []
        for block, own in zip(self.blocks, self.scale_spans):
            sets.append(block.draw(rng, scales[:, own].repeat(block.sets, axis=0)).T.reshape(count, -1))
        return np.hstack(sets), scales

    def unrotated(self, stated: np.ndarray) -> np.ndarray:
        if self.rotation is None:
            return stated
        return replace(self.rotation, matrix=np.linalg.inv(self.rotation.matrix))(stated)

    def precisions(self, weights: np.ndarray) -> list[np.ndarray]:
        """Of one set in each block: (width, width), or (chains, width, width) if the block learns its scales."""
        precisions, start = [], 1
        for block in self.blocks:
            count, width, _ = block.pieces.shape
            if not len(block.typical_scales):
                precisions.append(block.pieces[0])
                continue
            own, start = weights[:, start : start + count], start + count
            precisions.append((own @ block.pieces.reshape(count, -1)).reshape(-1, width, width))
        return precisions

    @cached_property
    def leading_pieces(self) -> np.ndarray:
        """Flattened: the precision of all the blocks with no scale, and then each piece of the others."""
        stack = [np.zeros((self.leading, self.leading))]
        for block, span in zip(self.blocks, self.spans):
            places = np.arange(span.start, span.stop).reshape(block.sets, -1)
            for piece in block.pieces if span.stop <= self.leading else ():
                if is_learned := len(block.typical_scales):
                    stack.append(np.zeros_like(stack[0]))
                stack[-1 if is_learned else 0][places[:, :, None], places[:, None]] = piece
        if self.rotation is not None:
            stack = [self.rotation(self.rotation(piece, transpose=True).T, transpose=True) for piece in stack]
        return np.reshape(stack, (len(stack), -1))

    def _deviations(self, position: np.ndarray) -> list[np.ndarray]:
        deviation = (position if self.rotation is None else self.rotation(position)) - self.mean
        return [deviation[:, span].reshape(len(position), own.sets, -1) for own, span in zip(self.blocks, self.spans)]


@dataclass(frozen=True)
class NormalPrior:
    joint: JointPrior
    scales: np.ndarray  # (chains, scales)
    weights: np.ndarray  # (chains, 1 + pieces): one, and then those of each block that learns its scales
    device: ModuleType | None = None  # where the positions are, if not on the host

    def where(self, chosen: np.ndarray, other: NormalPrior) -> NormalPrior:
        """This one for the chosen chains, and the other for the rest."""
        scales, weights = ((self.scales, other.scales), (self.weights, other.weights))
        return NormalPrior(self.joint, np.where(chosen[:, None], *scales), np.where(chosen[:, None], *weights))

    def __call__(self, position: Array, value: bool = True) -> tuple[Array, Array]:
        """The log density (chains,), less terms that hold no coefficient, and its gradient."""
        if self._quadratic is None:
            return self._by_block(position, value)
        constant, linear, precision = self._quadratic
        gradient = linear - position @ precision
        return 0.5 * (position * (gradient + linear)).sum(axis=1) + constant if value else None, gradient

    def leading_precision(self) -> np.ndarray:
        """(chains, leading, leading)."""
        pieces, leading = self.joint.leading_pieces, self.joint.leading
        return (self.weights[:, : len(pieces)] @ pieces).reshape(len(self.weights), leading, leading)

    def level_precision(self) -> np.ndarray:
        """(side, side, chains), of one level of the largest grouping factor."""
        pieces = self.joint.blocks[-1].pieces
        return pieces.T @ self.weights[:, -len(pieces) :].T

    def full_precision(self) -> np.ndarray:
        """(parameters, parameters), for one chain."""
        size = len(self.joint.mean)
        return self(np.zeros((1, size)))[1] - self(np.eye(size))[1]

    def _by_block(self, position: Array, value: bool) -> tuple[Array, Array]:
        (mean, rotation, precisions), chains, parts = self._arrays, len(position), []
        shortfall = mean - (position if rotation is None else rotation(position))
        for span, precision in zip(self.joint.spans, precisions):
            width = precision.shape[-1]
            sets = shortfall[:, span].reshape((chains, -1, width) if precision.ndim == 3 else (-1, width))
            parts.append((sets * precision if width == 1 else sets @ precision).reshape(chains, -1))
        gradient = np.concatenate(parts, axis=1)
        density = -0.5 * (shortfall * gradient).sum(axis=1) if value else None
        return density, gradient if rotation is None else rotation(gradient, transpose=True)

    @cached_property
    def _arrays(self) -> tuple[Array, Rotation | None, list[Array]]:
        mean, rotation, precisions = self.joint.mean, self.joint.rotation, self.joint.precisions(self.weights)
        if self.device is None:
            return mean, rotation, precisions
        rotation = rotation and replace(rotation, matrix=self.device.asarray(rotation.matrix))
        return self.device.asarray(mean), rotation, list(map(self.device.asarray, precisions))

    @cached_property
    def _quadratic(self) -> tuple[float, np.ndarray, np.ndarray] | None:
        """On small problems the number of NumPy calls is the cost, and one dense product is the fewest."""
        if len(self.joint.mean) > _SMALL or self.scales.size or self.device is not None:
            return None
        (constant,), (linear,) = self._by_block(np.zeros((1, len(self.joint.mean))), value=True)
        return constant, linear, self.leading_precision()[0]
