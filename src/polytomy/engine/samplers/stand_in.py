"""The quadratic that stands in for the likelihood where scales are learned, and the frames that it gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.priors.joint import JointPrior, NormalPrior
from polytomy.engine.spectrum import Spectrum
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening

_MOST_FACTORISED = 400_000  # products for each chain's Schur complement
_MANY_LEVELS = 100


@dataclass(frozen=True)
class Frame:
    """Each chain's scales, and the change of variables that they imply."""

    prior: NormalPrior
    whitening: Whitening
    centre: np.ndarray  # (parameters,)
    offset: np.ndarray  # (chains, parameters): from there to the conditional mean, whitened
    stretch: np.ndarray  # (chains, 1), of all the coefficients
    constant: np.ndarray  # (chains,): the terms of the log density that hold no coefficient

    @property
    def scales(self) -> np.ndarray:
        return self.prior.scales

    def colour(self, white: np.ndarray) -> np.ndarray:
        position = self.whitening.colour(white + self.offset)
        position += self.centre
        position *= self.stretch
        return position

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        return self.whitening.pull_back(gradient * self.stretch)

    def where(self, chosen: np.ndarray, other: Frame) -> Frame:
        return Frame(
            self.prior.where(chosen, other.prior),
            self.whitening.where(chosen, other.whitening),
            self.centre,
            np.where(chosen[:, None], self.offset, other.offset),
            np.where(chosen[:, None], self.stretch, other.stretch),
            np.where(chosen, self.constant, other.constant),
        )


@dataclass(frozen=True)
class StandIn:
    """Under separation the likelihood is a cone, and the coefficients grow with their sd as no quadratic's would.

    So they are also stretched, by a `power` of the first scale over its usual value. A power of one is non-centred.
    """

    prior: JointPrior
    centre: np.ndarray  # (parameters,)
    score: np.ndarray  # (parameters,): the likelihood's gradient there
    curvature: Curvature
    whitener: Callable[[NormalPrior], Whitening]
    scales: np.ndarray  # (scales,): those that it was made for
    power: float = 0.0

    @classmethod
    def matching(cls, target: Target, positions: np.ndarray, curvature: Curvature, scales: np.ndarray) -> StandIn:
        """With the likelihood's average slope over these positions, for scales near these."""
        mean, prior = positions.mean(axis=0, keepdims=True), target.prior.given(scales[None])
        score = target(positions, prior, value=False)[1].mean(axis=0) - prior(mean, value=False)[1][0]
        whitener = Spectrum(curvature, prior) if _is_spectral(target) else partial(Whitening.of, curvature)
        return cls(target.prior, mean[0], score, curvature, whitener, scales)

    def frame(self, scales: np.ndarray) -> Frame:
        prior, stretch = self.prior.given(scales), (scales[:, :1] / self.scales[0]) ** self.power
        whitening = self.whitener(replace(prior, weights=prior.weights * stretch**2))
        offset = whitening.pull_back(self.score + stretch * prior(stretch * self.centre, value=False)[1])
        jacobian = whitening.log_determinant() + len(self.centre) * np.log(stretch[:, 0])
        return Frame(prior, whitening, self.centre, offset, stretch, jacobian + self.prior.scale_density(scales))

    def marginal(self, log_scales: np.ndarray) -> np.ndarray:
        """The log density of the scales, if the quadratic were the likelihood."""
        frame = self.frame(np.exp(log_scales))
        step = frame.whitening.colour(frame.offset)
        quadratic = np.vecdot(step, self.score - 0.5 * self.curvature.times(step))
        return quadratic + frame.prior(self.centre + step)[0] + frame.constant

    def whiten(self, frame: Frame, position: np.ndarray) -> np.ndarray:
        """The inverse of the frame's `colour`."""
        step = position / frame.stretch - self.centre
        prior_part = frame.prior(0 * step, value=False)[1] - frame.prior(step, value=False)[1]
        weighted = self.curvature.times(step) + frame.stretch**2 * prior_part
        return frame.whitening.whiten(step, weighted) - frame.offset


def _is_spectral(target: Target) -> bool:
    """Where it is exact, or where factorising is slow and the levels are so many that their sd is nearly known."""
    parameters = target.likelihood.parameters
    is_slow = parameters.leading**2 * parameters.size > _MOST_FACTORISED
    return not parameters.levels or (is_slow and parameters.levels >= _MANY_LEVELS)
