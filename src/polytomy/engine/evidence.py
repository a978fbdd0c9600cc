"""The marginal likelihood of many softmax regressions on the same rows.

Ways of dividing the same categories into the same number of branches differ only in their observed statistics
and their prior. They therefore share one likelihood object, and climb to their modes together.
"""

from dataclasses import dataclass

import numpy as np

from polytomy.engine.families.softmax import SoftmaxLikelihood
from polytomy.engine.mode import climb
from polytomy.engine.samplers.independence import student_points

_FIRST_DRAWS, _MOST_DRAWS = 400, 25_600
_MOST_WORK = 2e8
_PRECISE = 0.04  # standard error of the log evidence


@dataclass(frozen=True)
class Problems:
    normaliser: SoftmaxLikelihood  # on the rows, with every observation counted in the baseline
    observed: np.ndarray  # (problems, parameters)
    means: np.ndarray  # (problems, parameters)
    precisions: np.ndarray  # (problems, parameters, parameters)

    def take(self, which: slice) -> Problems:
        return Problems(self.normaliser, self.observed[which], self.means[which], self.precisions[which])

    def density(self, position: np.ndarray, gradient: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Without the prior's constant. A single problem broadcasts over many positions."""
        position = self.normaliser.rounded(position)
        value, slope = self.normaliser(position, gradient=gradient)
        deviation = position - self.means
        if len(self.means) == 1:
            prior_gradient = -deviation @ self.precisions[0]
        else:
            prior_gradient = -(deviation[:, None] @ self.precisions)[:, 0]
        value = value + np.vecdot(position, self.observed) + 0.5 * np.vecdot(deviation, prior_gradient)
        return value, slope + self.observed + prior_gradient if gradient else slope

    def curvatures(self, position: np.ndarray) -> np.ndarray:
        return self.normaliser.curvatures(position) + self.precisions


def laplace(problems: Problems) -> tuple[np.ndarray, np.ndarray]:
    """The modes, and the log evidence of a normal approximation at each."""
    latest = problems.precisions

    def solve(position: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        nonlocal latest
        latest = problems.curvatures(position)
        return np.linalg.solve(latest, gradient[..., None])[..., 0]

    modes, heights = climb(problems.density, solve, problems.means, tolerance=0.01)
    return modes, heights + 0.5 * (np.linalg.slogdet(problems.precisions)[1] - np.linalg.slogdet(latest)[1])


def importance_sample(problem: Problems, mode: np.ndarray, rng: np.random.Generator) -> float:
    """One problem's log evidence, from Student-t draws that double until they are precise or too costly."""
    size = len(mode)
    root = np.linalg.inv(np.linalg.cholesky(problem.curvatures(mode[None])[0]))
    constant = 0.5 * (np.linalg.slogdet(problem.precisions[0])[1] - size * np.log(2 * np.pi))
    constant += np.log(root.diagonal()).sum()
    cost, log_weights = problem.normaliser.cost, np.empty(0)
    while True:
        white, proposal = student_points(rng, max(len(log_weights), _FIRST_DRAWS), size, 2 * size + 2)
        log_weights = np.append(log_weights, problem.density(mode + white @ root, gradient=False)[0] - proposal)
        weights = np.exp(log_weights - log_weights.max())
        error = weights.std() / weights.mean() / np.sqrt(len(weights))
        # Where draws are cheap, more precision is free.
        wanted = _PRECISE * min(max(cost / 400, 0.25), 1)
        if error < wanted or len(weights) >= min(_MOST_DRAWS, _MOST_WORK / max(cost, 1)):
            return float(constant + log_weights.max() + np.log(weights.mean()))
