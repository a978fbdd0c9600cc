"""Survey weights for a model with group terms.

The sandwich corrects coefficients only after sampling, too late for a group term's sd, which would take the design's
noise for real differences. So the weights are first scaled to be worth what they truly tell about each group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from polytomy.engine.mode import find_mode
from polytomy.engine.target import Target
from polytomy.errors import PolytomyError, plural
from polytomy.model.model import Model
from polytomy.rows.sample import Sample
from polytomy.survey.base import ScoreTotals
from polytomy.survey.clustered import Clustered

# In the level of a typical respondent. docs/surveys.md has the simulation behind them.
LEAST_CLUSTERS, _FEW_RESPONDENTS = 15, 10


def check_layout(model: Model, sample: Sample) -> list[str]:
    """Refuse levels that a few large clusters make up, whose shares miss too often. Returns notes."""
    notes, weighted = [], np.ptp(sample.weights) > 0
    for group in model.design.groups:
        level = sample.table.distinct(group.columns)[1]
        respondents, clusters = (np.median(own[level]) for own in (np.bincount(level), sample.design.units_in(level)))
        # A level that runs through nearly every cluster has the whole design's degrees of freedom.
        enough = min(LEAST_CLUSTERS, 0.75 * sample.design.units_in(0 * level)[0])
        if clusters < enough and respondents >= 2 * clusters:
            effects = "1" if group.varying.scale_names == ["Intercept"] else "..."
            raise PolytomyError(
                f"({effects} | {group.name}) cannot be used with this survey design: a typical level has "
                f"{plural(clusters, 'cluster')}. With fewer than {LEAST_CLUSTERS}, the levels' differences cannot be "
                "told from the clusters', and their intervals miss too often. Drop the group term, as the design "
                "already allows for clusters; or keep only the weights, and give the clusters a group term."
            )
        if weighted and respondents <= _FEW_RESPONDENTS:
            notes.append(
                f"A typical level of {group.name!r} has {plural(respondents, 'respondent')}. With weights and so few, "
                "its sd tends to be overstated, and the levels' own intervals too wide. In simulations, 95% intervals "
                "for slopes and overall shares held the truth 90% to 95% of the time."
            )
    return notes


def within_groups(model: Model, sample: Sample) -> np.ndarray | None:
    """Factors that take out of the weights how heavily each level of the largest group term was sampled.

    That is judged from the level's other members, since a row's own weight may depend on its outcome.
    """
    if model.design.largest_group is None:
        return None
    level, logs = sample.table.distinct(model.design.largest_group.columns)[1], np.log(sample.weights)
    logs -= logs.mean()
    sizes, totals = np.bincount(level), np.bincount(level, logs)
    if len(sizes) in (1, len(level)):
        return None
    # The variances within and between levels, by the method of moments.
    within = ((logs - (totals / sizes)[level]) ** 2).sum() / (len(level) - len(sizes))
    between = ((totals**2 / sizes).sum() - within * (len(sizes) - 1)) / (len(level) - sizes @ sizes / len(level))
    if between <= 1e-9:
        return None
    others = sizes[level] - 1
    factors = np.exp(-between * (totals[level] - logs) / np.maximum(between * others + within, 1e-12))
    return factors / np.mean(factors * sample.weights)


@dataclass(frozen=True)
class Restoration:
    """The way back to the survey's own weights, for all but the effects of the levels that they were scaled within.

    Groups may have been sampled for reasons that bear on the outcome, which the scaled weights no longer know. One
    Newton step therefore solves the other coefficients' equations under the full weights (as in You and Rao, 2002).
    """

    model: Model
    factors: np.ndarray  # from `within_groups`
    targets: Sequence[Target]  # under weights without those factors

    @property
    def is_level(self) -> np.ndarray:
        largest, found = self.model.design.largest_group, []
        for node in self.model.nodes:
            found.append(np.zeros(node.parameters.size, bool))
            for group in node.design.groups:
                found[-1][node.parameters.span(group.span)] = largest is not None and group.columns == largest.columns
        return np.concatenate(found)

    def totals(self, scaled: ScoreTotals) -> ScoreTotals:
        """Of the scores in those equations."""
        is_level = self.is_level

        def totals(rows: np.ndarray, summing: Any) -> np.ndarray:
            return np.where(is_level, scaled(rows, summing), scaled(rows, summing * (1 / self.factors[rows])))

        return totals

    def step(
        self, scaled: Sequence[Target], centres: list[np.ndarray], information: np.ndarray, prior: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far the coefficients move, and the matrix that turns these scores into ones that act as the scaled do."""
        is_level, points = self.is_level, [centre[None] for centre in centres]
        full = block_diag(*(own.likelihood.curvature(point).full() for own, point in zip(self.targets, points)))
        inverse = np.linalg.inv(np.where(is_level[:, None], information, full) + prior)
        with_full, with_scaled = (
            np.concatenate([own.likelihood(point, value=False)[1][0] for own, point in zip(targets, points)])
            for targets in (self.targets, scaled)
        )
        return inverse @ ((with_full - with_scaled) * ~is_level), (information + prior) @ inverse


def design_effect(model: Model, sample: Sample, targets: list[Target]) -> float:
    """How many times noisier the design makes the groups' shares than the weighted likelihood supposes."""
    is_level = np.concatenate([np.arange(node.parameters.size) >= node.fixed_size for node in model.nodes])
    modes = [target.constrained(find_mode(target, target.prior.typical).position[None])[0] for target in targets]
    pooled = [mode * (np.arange(len(mode)) < node.fixed_size) for node, mode in zip(model.nodes, modes)]
    weighted_only = replace(sample, design=Clustered.of_rows(len(sample.weights)))

    def variance(rows: Sample, centres: list[np.ndarray]) -> float:
        covariance = rows.score_covariance(model, [node.regression for node in model.nodes], centres)
        assert covariance is not None
        return float(covariance.diagonal()[is_level].sum())

    curvatures = [target.likelihood.curvature(own[None]) for target, own in zip(targets, pooled)]
    information = np.concatenate([own.full().diagonal() for own in curvatures])[is_level].sum()
    if not information:
        return 1.0
    # The weights' part is measured without the groups' effects, which would soak up the heaviest rows' residuals.
    effect = variance(weighted_only, pooled) / information
    if sample.design.units is not None:
        effect *= variance(sample, modes) / variance(weighted_only, modes)
    return max(float(effect), 1.0)
