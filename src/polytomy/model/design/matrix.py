"""The whole design: fixed columns, then one set of columns for every level of each grouping factor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polytomy.data.table import Labels, Marginal, Table, as_labels
from polytomy.engine.design_rows import DesignRows
from polytomy.errors import PolytomyError
from polytomy.model import limits
from polytomy.model.design.coding import Coding, learn_codings
from polytomy.model.design.columns import Columns
from polytomy.model.formula.evaluation import Evaluator
from polytomy.model.formula.expressions import Factor
from polytomy.model.formula.terms import Formula, Term
from polytomy.model.prior import Prior

Coded = tuple[Sequence[Factor], Sequence[Coding], bool]  # and whether the prior is symmetric
Level = tuple[str, ...]  # one label for each of a grouping's columns
NewLevel = tuple[tuple[str, ...], Level]  # a grouping's columns, and a level that the fit never saw


def combinations(table: Table, names: Sequence[str]) -> tuple[list[Level], np.ndarray]:
    """The combinations of labels that occur, in order, and each row's."""
    first, inverse = table.distinct(names, sort=True)
    return list(zip(*(as_labels(table[name][first]).text().tolist() for name in names))), inverse


@dataclass(frozen=True)
class Learned:
    """What a formula found in the fitted rows. Every node's design is built from it."""

    codings: dict[Factor, Coding]
    moments: dict[str, list[float]]  # the mean and sd behind each center() and scale()
    levels: dict[tuple[str, ...], list[Level]]  # of each grouping

    @classmethod
    def of(cls, formula: Formula, marginal: Marginal) -> Learned:
        moments: dict[str, list[float]] = {}
        codings, levels = learn_codings(formula.factors, marginal, moments), {}
        for group in formula.groups:
            table, weights = marginal(group.columns)
            name, levels[group.columns] = ":".join(group.columns), combinations(table, group.columns)[0]
            count = len(levels[group.columns])
            # Pooling copes with small groups, but one observation each says nothing of their intercepts.
            if count > weights.sum() - 0.5 and () in group.terms:
                limits.check_levels(name, count, weights.sum(), count, "a grouping factor")
            fixed = [term[0].bare for term in formula.terms if len(term) == 1]
            if name in fixed and () in group.terms and isinstance(table[name], Labels):
                raise PolytomyError(f"{name!r} is both a predictor and a group term. Keep {name} or (1 | {name}).")
        return cls(dict(zip(formula.factors, codings)), moments, levels)


@dataclass(frozen=True, eq=False)
class Group:
    columns: tuple[str, ...]
    varying: Columns  # what each level has a coefficient on
    levels: list[Level]
    start: int  # its first column in the design
    correlated: bool = False

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.levels) * self.varying.count)

    @cached_property
    def starts(self) -> dict[Level, int]:
        return {level: self.start + index * self.varying.count for index, level in enumerate(self.levels)}


class Design:
    def __init__(self, formula: Formula, prior: Prior, learned: Learned) -> None:
        self.formula, self.learned = formula, learned
        self._widest_prior = max(sd for sd in (prior.intercept, prior.slopes) if not isinstance(sd, str))
        coded = list(learned.codings), list(learned.codings.values()), prior.symmetric
        self._stated_form = "prior" if prior.standardize else "raw"
        self.fixed: Columns = self._columns(formula.terms, formula.each, coded, "sampled")
        varying = [self._columns(group.terms, (), coded, self._stated_form) for group in formula.groups]
        levels = [learned.levels[group.columns] for group in formula.groups]
        sizes = [columns.count * len(own) for columns, own in zip(varying, levels)]
        # The largest factor goes last, where the engine eliminates it level by level.
        order = sorted(range(len(sizes)), key=sizes.__getitem__)
        starts = dict(zip(order, np.cumsum([self.fixed.count, *sorted(sizes)]).tolist()))
        self.groups = [
            Group(term.columns, varying[index], levels[index], starts[index], term.correlated)
            for index, term in enumerate(formula.groups)
            if sizes[index]
        ]
        self.largest_group = max(self.groups, key=lambda group: group.start, default=None)
        self.columns = self.fixed.count + sum(sizes)
        if not self.columns:
            raise PolytomyError(f"The formula {formula.text!r} leaves nothing to estimate. Keep the intercept.")

    def _columns(self, terms: Sequence[Term], each: Sequence[Term], coded: Coded, form: str) -> Any:
        return Columns(terms, *coded, form, each)

    def precision(self, totals_squared: float) -> type:
        """The float type for sampling, given the sum of the cells' squared counts.

        Rounding moves the log likelihood by about 1e-7 times that sum's root, and by more where large terms cancel:
        on uncentred columns, or on collinear ones under a vast prior.
        """
        offsets = (columns.cancellation for columns in (self.fixed, *(group.varying for group in self.groups)))
        magnified = max(*offsets, self._widest_prior / 20)
        return np.float32 if totals_squared * magnified**2 < 1e9 and magnified < 50 else np.float64

    @cached_property
    def locality(self) -> tuple[str, ...]:
        """Sorting rows by these columns makes each block touch few of the indexed columns."""
        if self.largest_group:
            return self.largest_group.columns
        fixed = self.fixed
        indexed = [factor for piece in fixed.pieces if piece.indexed for factor in piece.factors]
        return fixed.factors[max(indexed, key=lambda f: fixed.codings[f].width)].variables if indexed else ()

    def new_levels(self, table: Table) -> list[NewLevel]:
        found = [(group, combinations(table, group.columns)[0]) for group in self.groups]
        return [(group.columns, level) for group, levels in found for level in levels if level not in group.starts]

    def places(self, new_levels: Iterable[NewLevel]) -> dict[NewLevel, slice]:
        """Columns, after the design's own, for those of these levels whose grouping it has."""
        widths, places, start = {group.columns: group.varying.count for group in self.groups}, {}, self.columns
        for columns, level in new_levels:
            if columns in widths:
                places[columns, level] = slice(start, start + widths[columns])
                start += widths[columns]
        return places

    def rows(
        self, table: Table, places: dict[NewLevel, slice] | None = None, anchor: Table | None = None
    ) -> DesignRows:
        """The design on complete rows. Steps and labels are read from `anchor` where it is given."""
        moments, new = self.learned.moments, places or {}
        evaluator = Evaluator(table, moments, anchor=None if anchor is None else Evaluator(anchor, moments))
        fixed = self.fixed.rows(evaluator)
        slots, values = [fixed.slots], [fixed.values]
        for group in self.groups:
            levels, inverse = combinations(table if anchor is None else anchor, group.columns)
            starts = [group.starts[own] if own in group.starts else new[group.columns, own].start for own in levels]
            slots.append(np.array(starts, np.int64)[inverse] + np.arange(group.varying.count)[:, None])
            own = group.varying.rows(evaluator)
            values.append(own.only(np.arange(group.varying.count)) if len(own.slots) else own.dense)
        return DesignRows(fixed.dense, np.concatenate(slots), np.concatenate(values))
