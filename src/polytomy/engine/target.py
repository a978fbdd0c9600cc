"""The posterior as samplers see it: a density on free positions, with any constraint mapped away."""

from dataclasses import dataclass, replace

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.devices import Array, to_host
from polytomy.engine.families.base import Likelihood
from polytomy.engine.priors.joint import JointPrior, NormalPrior

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Target:
    likelihood: Likelihood
    prior: JointPrior
    guess: np.ndarray | None = None  # a free position near the mode
    exact: Target | None = None  # the same posterior from every row, if this one has a remainder

    @property
    def size(self) -> int:
        return self.likelihood.parameters.size

    @property
    def start(self) -> np.ndarray:
        constraint = self.likelihood.constraint
        return np.zeros(self.size) if constraint is None else constraint.start

    def __call__(
        self,
        free: Array,
        prior: NormalPrior,
        value: bool = True,
        gradient: bool = True,
        by_level: np.ndarray | None = None,
    ) -> tuple[Array, Array]:
        """The log density given the prior's scales, and its gradient. Both leave out the `remainder`.

        `by_level` is as in a likelihood, with the prior's terms.
        """
        if self.likelihood.constraint is None:
            return self._density(free, prior, value, gradient, by_level)
        mapped = self.likelihood.constraint(to_host(free))
        density, slope = self._density(mapped.position, prior, value, gradient, by_level)
        back = np.asarray if isinstance(free, np.ndarray) else self.likelihood.xp.asarray
        density = back(density + mapped.log_jacobian) if value else None
        return density, back(mapped.pull_back(slope)) if gradient else None

    def remainder(self, free: Array) -> Array:
        """Any random part of the log density, or else None. A sampler must keep the one that it accepted."""
        row_pass = self.likelihood.row_pass
        return row_pass.remainder(self.constrained(free)) if row_pass.is_estimated else None

    def beside_device(self, prior: NormalPrior) -> NormalPrior:
        """The prior to use with positions on the likelihood's device. A constraint works on the host."""
        stays = self.likelihood.xp is np or self.likelihood.constraint is not None
        return prior if stays else replace(prior, device=self.likelihood.xp)

    def constrained(self, free: np.ndarray) -> np.ndarray:
        return free if self.likelihood.constraint is None else self.likelihood.constraint(free).position

    def curvature(self, free: np.ndarray) -> Curvature:
        """Minus the Hessian, typical of these chains, less the prior's precision."""
        if self.likelihood.constraint is None:
            return self.likelihood.curvature(free)
        mapped = self.likelihood.constraint(free)
        own, jacobian = self.interior_curvature(mapped.position), mapped.jacobian()
        # The map moves only coefficients whose sd is fixed, so what it does to the prior is the same at any scales.
        precision = self.prior.typical.leading_precision()[0]
        dense = jacobian.T @ (own.dense + precision) @ jacobian - precision
        # Against a wall the Jacobian cancels a vast curvature, and rounding must not leave a negative one.
        dense += np.diag(_ROUNDING * own.dense.diagonal())
        return replace(own, dense=dense, cross=own.cross @ jacobian)

    def interior(self, position: np.ndarray, prior: NormalPrior) -> tuple[np.ndarray, np.ndarray]:
        """The density with a barrier in place of the map. It is smooth and concave, and peaks near the mean."""
        density, gradient = self._density(position, prior, True, True)
        if self.likelihood.constraint is None:
            return density, gradient
        barrier, repulsion = self.likelihood.constraint.barrier(position)
        return density + barrier, gradient + repulsion

    def interior_curvature(self, position: np.ndarray) -> Curvature:
        own, constraint = self.likelihood.curvature(position), self.likelihood.constraint
        return own if constraint is None else replace(own, dense=own.dense + constraint.barrier_curvature(position))

    def _density(
        self, position: Array, prior: NormalPrior, value: bool, gradient: bool, by_level: np.ndarray | None = None
    ) -> tuple[Array, Array]:
        log_likelihood, score = self.likelihood(position, value, gradient, by_level)
        log_prior, prior_gradient = prior(position, value)
        if by_level is not None:  # the levels' prior has a mean of zero
            by_level += 0.5 * self.likelihood.parameters.summed_by_level(position * prior_gradient)
        return log_likelihood + log_prior if value else None, score + prior_gradient if gradient else None
