"""The posterior's mode and curvature, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polytomy.engine.curvature import Curvature
from polytomy.engine.priors.joint import NormalPrior
from polytomy.engine.target import Target
from polytomy.engine.whitening import Whitening

_MOST_STEPS = 60  # more are never needed, unless rounding keeps the tolerance out of reach


def climb(
    density: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
    position: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise a batch of concave functions. Returns the maxima's positions and heights.

    `solve(position, gradient)` is Newton's step. The climb ends when the step promises less than `tolerance`.
    """
    value, gradient = density(position)
    for _ in range(_MOST_STEPS):
        step = solve(position, gradient)
        promised = 0.5 * (step * gradient).sum(axis=1)
        if promised.max() < tolerance:
            return position + step, value + promised
        for _ in range(50):
            new_value, new_gradient = density(position + step)
            # Along a concave function a slope that is still uphill proves a gain, whatever the rounding.
            overshot = (new_value < value) & ((new_gradient * step).sum(axis=1) < 0) & (promised > 0.1)
            overshot |= ~np.isfinite(new_value)  # past a wall
            if not overshot.any():
                break
            step[overshot] *= 0.4
        position, value, gradient = position + step, new_value, new_gradient
    return position, value


@dataclass(frozen=True)
class Mode:
    position: np.ndarray  # (parameters,)
    curvature: Curvature  # less the prior's precision
    prior: NormalPrior  # at one chain's scales
    whitening: Whitening  # by both


def find_mode(target: Target, prior: NormalPrior, start: np.ndarray | None = None, tolerance: float = 0.02) -> Mode:
    """Under a constraint, the peak of the posterior with a barrier at its walls. `start` is a free position."""
    latest: Mode

    def solve(position: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        nonlocal latest
        curvature = target.interior_curvature(position)
        latest = Mode(position[0], curvature, prior, Whitening.of(curvature, prior))
        return latest.whitening.colour(latest.whitening.pull_back(gradient))

    start = target.guess if start is None else start
    position = target.start[None] if start is None else target.constrained(start[None])
    found, _ = climb(lambda position: target.interior(position, prior), solve, position, tolerance)
    if (constraint := target.likelihood.constraint) is None:
        return replace(latest, position=found[0])
    free = constraint.inverse(latest.position[None])  # the last step was never tried, and may cross a wall
    curvature = target.curvature(free)
    return Mode(free[0], curvature, prior, Whitening.of(curvature, prior))
