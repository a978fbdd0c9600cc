"""What one node of the tree estimates: its columns, its parameters and their prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytomy.engine.parameters import Parameters
from polytomy.engine.priors.base import PriorBlock, UnitNormal
from polytomy.engine.priors.correlated import Correlated
from polytomy.engine.priors.half_normal import HalfNormalScales
from polytomy.engine.priors.joint import JointPrior, Rotation
from polytomy.engine.priors.normal import Normal
from polytomy.errors import PolytomyError
from polytomy.model import limits
from polytomy.model.design.matrix import Design, Group
from polytomy.model.prior import LEARNED_SLOPES_SCALE, Prior
from polytomy.model.regression import Regression
from polytomy.model.tree import Fork


@dataclass(frozen=True)
class NodeModel:
    fork: Fork
    design: Design
    stated: Prior
    restated: PriorBlock | None = None  # of all the fixed columns, if single terms have priors of their own

    @property
    def logits(self) -> int:
        return len(self.fork.branches) - 1

    def shared(self, form: str) -> np.ndarray:
        """Which of the fixed columns, in the order of this form, have one slope for all the logits."""
        return ~self.design.fixed.by_cut(form) & self.fork.family.is_scale

    @cached_property
    def parameters(self) -> Parameters:
        design, largest = self.design, self.design.largest_group
        varying = np.full(design.columns - design.fixed.count, self.fork.family.is_scale)
        shared = np.concatenate([self.shared("sampled"), varying])
        if largest is None:
            return Parameters(self.logits, shared)
        return Parameters(self.logits, shared, len(largest.levels), largest.varying.count)

    @property
    def regression(self) -> Regression:
        return Regression(self.fork, self.parameters, self.design.rows)

    @property
    def fixed_size(self) -> int:
        """How many parameters belong to the fixed columns, which come first."""
        return self.parameters.span(slice(0, self.design.fixed.count)).stop

    @property
    def learns_slopes(self) -> bool:
        fixed = self.design.fixed
        return self.stated.slopes == "learn" and fixed.count > fixed.has_intercept

    @cached_property
    def prior(self) -> JointPrior:
        """Its scales are the slopes' if that is learned, and then each group term's."""
        return self._joint([self.restated] if self.restated else self.fixed_priors, self._rotation())

    @property
    def fixed_priors(self) -> list[PriorBlock]:
        return [block for block in (self.intercept_prior, self.slope_prior) if block]

    def flat_prior(self, sd: float) -> JointPrior:
        """With one sd for all the sampler's fixed columns. Its scales are those of the group terms."""
        unit = self._slope_unit
        return self._joint([Normal(self.fixed_size // unit.logits, unit, sd)], None)

    @cached_property
    def intercept_prior(self) -> PriorBlock | None:
        """A symmetric prior favours each branch by its number of categories."""
        if not self.design.fixed.has_intercept:
            return None
        symmetric = self.stated.symmetric and not self.fork.family.is_scale
        sizes = np.log([len(self.fork.branches[index]) for index in self.fork.order])
        mean = (sizes[:-1] - sizes[-1]) * symmetric
        return Normal(1, UnitNormal(self.logits, symmetric), self.stated.intercept, mean)

    @cached_property
    def slope_prior(self) -> PriorBlock | None:
        unit, sd = self._slope_unit, self.stated.slopes
        sets = (self.fixed_size - self.logits * self.design.fixed.has_intercept) // unit.logits
        if not sets:
            return None
        if isinstance(sd, str):
            return HalfNormalScales(sets, [unit], np.zeros(1, int), LEARNED_SLOPES_SCALE)
        return Normal(sets, unit, sd)

    @cached_property
    def group_priors(self) -> list[PriorBlock]:
        return list(map(self._group_prior, self.design.groups))

    def group_units(self, group: Group) -> list[UnitNormal]:
        """For each of the formula's columns in a group term."""
        return [UnitNormal(self._slope_unit.logits, symmetric=True)] * group.varying.count

    def _group_prior(self, group: Group) -> PriorBlock:
        units, count = self.group_units(group), len(group.levels)
        if not group.correlated or len(units) == 1:
            return HalfNormalScales(count, units, group.varying.scale_of, self.stated.groups)
        if len({own.logits for own in units}) > 1:
            raise PolytomyError(
                f"In the group term of {group.name!r}, each option's own effects cannot be correlated with an "
                f"attribute's. Write (0 + price | {group.name}) to vary the attributes alone, or || for "
                "independent effects."
            )
        if len(units) > limits.CORRELATED:
            raise PolytomyError(
                f"The group term of {group.name!r} has {len(units)} correlated columns; the limit is "
                f"{limits.CORRELATED}. Write || for independent effects."
            )
        return Correlated(count, units[0], len(units), self.stated.groups)

    def new_level(self, group: Group, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Effects (the group's columns, logits or 1, draws), for each draw of the node's scales."""
        block = self.group_priors[self.design.groups.index(group)]
        own = scales[:, self.prior.scale_spans[self.prior.blocks.index(block)]]
        return block.draw(rng, own).reshape(group.varying.count, -1, len(scales))

    def prior_draws(self, rng: np.random.Generator, count: int) -> np.ndarray | None:
        """(count, parameters + scales), or None if the family's constraint leaves no direct way to them."""
        stated, scales = self.prior.draw(rng, count)
        # Independent cuts, restricted to be in order, are those cuts sorted.
        table = self.fork.family.rearranged(self.parameters.table(stated), self.parameters)
        return None if table is None else np.hstack([self.prior.unrotated(self.parameters.vector(table)), scales])

    @property
    def _slope_unit(self) -> UnitNormal:
        """On a scale every slope is independent, whether it is shared or one cut's."""
        return UnitNormal(1 if self.fork.family.is_scale else self.logits, self.stated.symmetric)

    def _joint(self, fixed: list[PriorBlock], rotation: Rotation | None) -> JointPrior:
        starts = [group.start for group in self.design.groups]
        blocks = [*fixed, *(self.group_priors[index] for index in np.argsort(starts))]
        scale_order = [blocks.index(block) for block in (*fixed, *self.group_priors)]
        return JointPrior(blocks, self.parameters.leading, rotation, scale_order)

    def _rotation(self) -> Rotation | None:
        fixed = self.design.fixed
        if not fixed.count or (self.stated.standardize and fixed.dense_count == fixed.count):
            return None
        matrix = fixed.to_prior if self.stated.standardize else fixed.to_raw
        if not self.fork.family.is_scale:
            return Rotation.of(matrix, self.logits)
        sampled, stated = (Parameters(self.logits, self.shared(form)) for form in ("sampled", "prior"))
        return Rotation(stated.vector(matrix @ sampled.table(np.eye(sampled.size))).T, 1)
