"""Which rows are fitted, and why the others are not."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from polytomy.data.table import Labels, Table, as_labels, is_missing
from polytomy.errors import PolytomyError, plural
from polytomy.model.specification import Specification
from polytomy.rows.sample import Sample


@dataclass(frozen=True)
class Dropped:
    rows: int = 0  # in all
    outside: int = 0  # the survey's subset
    incomplete: int = 0
    weightless: int = 0
    missing: Counter[str] = field(default_factory=Counter)  # by column

    def __add__(self, other: Dropped) -> Dropped:
        return Dropped(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values())))

    def notes(self, specification: Specification) -> list[str]:
        """Raises if no row is left."""
        notes, formula, row = [], specification.formula, "task" if specification.choices else "row"
        if self.outside and specification.survey:
            notes.append(f"Left out {plural(self.outside, row)} outside the subset {specification.survey.subset!r}.")
        if self.incomplete:
            names = [name for name in (formula.outcome, *formula.variables) if self.missing[name]]
            missing = ", ".join(f"{name!r} in {self.missing[name]:,}" for name in names)
            notes.append(f"Dropped {self.incomplete:,} of {plural(self.rows, row)} with missing values: {missing}.")
        if self.weightless:
            weight = "every count" if formula.count_columns else repr(specification.weights)
            notes.append(f"Left out {plural(self.weightless, row)} where {weight} is zero.")
        if self.rows == self.outside + self.incomplete + self.weightless:
            raise PolytomyError(f"There are no usable rows to fit. {' '.join(notes) or 'The data has no rows.'}")
        return notes


def weights_in(table: Table, name: str, role: str, whole: bool = False) -> np.ndarray:
    """A column of counts or weights, checked."""
    values = np.asarray(table[name], np.float64)
    faults = {"is missing": is_missing(values), "is negative": values < 0, "is too large": values > 1e15}
    if whole:
        faults["is not a whole number"] = abs(values - np.round(values)) > 1e-9
    for fault, flagged in faults.items():
        if flagged.any():
            value = "" if fault == "is missing" else f" ({values[flagged][0]:g})"
            remedy = "For survey weights use Survey(weights=...)." if "whole" in fault else "Mend or drop those rows."
            raise PolytomyError(f"The {role} column {name!r} {fault}{value} in {table.locate(flagged)}. {remedy}")
    return values


def select_rows(specification: Specification, table: Table) -> tuple[Sample, Dropped]:
    """The sample may be empty."""
    formula, survey = specification.formula, specification.survey
    names = [*([] if formula.count_columns else [formula.outcome]), *specification.predictors]
    members = specification.subset.members(table) if specification.subset else np.ones(len(table), bool)
    complete, missing = members.copy(), Counter[str]()
    for name in names:
        absent = is_missing(table[name]) & members
        missing[name] = int(absent.sum())
        complete &= ~absent
    weights = np.ones(len(table))
    if specification.weights is not None:
        role, column = "weights" if survey else "counts", table.select([specification.weights]).take(complete)
        weights[complete] = weights_in(column, specification.weights, role, whole=survey is None)
    if formula.count_columns:
        counts = np.zeros((len(table), len(formula.count_columns)))
        columns = table.select(formula.count_columns).take(complete)
        counts[complete] = np.transpose(
            [weights_in(columns, name, "counts", whole=True) for name in formula.count_columns]
        )
        weights = counts.sum(axis=1)
    used = complete & (weights > 0)
    sizes = [len(table), *(int(own.sum()) for own in (members, complete, used))]
    dropped = Dropped(len(table), sizes[0] - sizes[1], sizes[1] - sizes[2], sizes[2] - sizes[3], missing)

    # Labelled before rows go, so that a code whose counts are all zero is a category that nobody chose.
    kept = table.select(names)
    kept = kept.assign({name: as_labels(kept[name]) for name in {formula.outcome, *formula.categorical} & set(names)})
    if formula.count_columns:  # a row for each category that it counts
        rows, category = np.nonzero(counts)
        kept, outcome = kept.take(rows), Labels(category.astype(np.int32), formula.count_columns)
        return Sample(replace(kept, columns={formula.outcome: outcome} | kept.columns), counts[rows, category]), dropped
    if not used.all():
        kept, weights = kept.take(used), weights[used]
    if survey and used.any():
        return Sample(kept, weights / weights.mean(), survey.design(table, used)), dropped
    return Sample(kept, weights), dropped
