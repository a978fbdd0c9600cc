"""Whom a question is about: `data`, `at`, `by` and `weights`, checked against the fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.data.files import Request
from polytomy.data.frames import load, weights_in
from polytomy.data.labels import label_text
from polytomy.data.table import Column, Labels, Table, as_labels, is_missing
from polytomy.engine.threads import spans
from polytomy.errors import PolytomyError, listing, plural, suggestion
from polytomy.model.coding import unseen_level
from polytomy.model.design import combinations
from polytomy.model.model import Model
from polytomy.posterior.fitted import Fitted

MOST_COMBINATIONS = 1_000_000


@dataclass(frozen=True)
class Population:
    table: Table  # the predictors that `at` does not set, and the `by` columns
    weights: np.ndarray
    complete: np.ndarray  # rows with no missing predictor
    grid: Table  # every combination of `at`
    by: list[str]
    whom: str  # in words
    notes: list[str]

    @property
    def sentence(self) -> str:
        return f"Averaged over {self.whom}." if self.whom else ""


def predictor_name(model: Model, name: object, argument: str) -> str:
    if not isinstance(name, str) or name not in model.variables:
        raise PolytomyError(
            f"{argument} names {name!r}, which is not a predictor of this fit. {suggestion(str(name), model.variables)}"
        )
    return name


def setting(model: Model, name: str, values: Sequence[Any], argument: str) -> Column:
    """Values that a user gave for a predictor, as a column of the fitted kind."""
    levels = model.variables[name].levels
    if not values or any(pd.isna(value) is True for value in values):
        raise PolytomyError(f"{argument} gives no value, or a missing one, for {name!r}.")
    if levels is None:
        try:
            numbers = np.asarray(pd.to_numeric(np.array(values, dtype=object)))
            if numbers.dtype.kind in "iufb" and np.isfinite(numbers).all():
                return numbers + 0
        except (ValueError, TypeError):
            pass
        raise PolytomyError(f"{name!r} is numeric, so {argument} needs finite numbers for it, not {listing(values)}.")
    texts = [label_text(value) for value in values]
    labels = Labels(np.arange(len(texts), dtype=np.int32), tuple(texts))
    return _conform(model, name, Table({name: labels}, labels.codes))


def make_grid(model: Model, at: object) -> Table:
    if not isinstance(at, Mapping | None):
        raise PolytomyError(f"at takes a dict such as {{'age': [30, 60]}}, not {type(at).__name__}.")
    given = {predictor_name(model, name, "at"): values for name, values in (at or {}).items()}
    count = math.prod(len(values) if isinstance(values, range) else 1 for values in given.values())
    if count <= MOST_COMBINATIONS:
        axes = {name: setting(model, name, arguments.as_list(values), "at") for name, values in given.items()}
        count = math.prod(map(len, axes.values()))
    if count > MOST_COMBINATIONS:
        raise PolytomyError(f"at has {count:,} combinations; the limit is {MOST_COMBINATIONS:,}. Use a coarser grid.")
    rows = np.arange(count)
    places = np.unravel_index(rows, [len(axis) for axis in axes.values()]) if axes else ()
    return Table({name: axis[place] for (name, axis), place in zip(axes.items(), places)}, rows)


def gather(
    fitted: Fitted, data: Any = None, at: object = None, by: object = None, weights: object = None
) -> Population:
    model, grid, groups = fitted.model, make_grid(fitted.model, at), arguments.names("by", by)
    if not isinstance(weights, str | None):
        raise PolytomyError(f"weights takes a column's name, not {type(weights).__name__}.")
    for name in groups:
        if name in grid.columns:
            raise PolytomyError(f"{name!r} is in both at and by. at sets a column, and by groups on it: choose one.")
    predictors = [name for name in model.variables if name not in grid.columns]
    request = _request(model, [*predictors, *groups], weights)
    if data is not None:
        table = load(data, request)
        mass, whom = np.ones(len(table)), f"the {plural(len(table), 'row')} given"
    elif not request.columns and grid.columns:
        table, mass, whom = Table({}, np.arange(1)), np.ones(1), ""
    else:
        table, mass = fitted_columns(fitted, request), fitted.rows("With no data given, this").weights
        whom = f"the {fitted.record.nobs:,} fitted observations"
        if model.specification.survey and model.specification.weights and weights is None:
            whom += f", weighted by {model.specification.weights!r}"
    complete = np.ones(len(table), bool)
    for name in predictors:
        table = table.assign({name: _conform(model, name, table)})
        complete &= ~is_missing(table[name])
    if weights is not None:
        mass, whom = weights_in(table, weights, "weights"), f"{whom}, weighted by {weights!r}"
    notes = [*(table.notes if data is not None else ()), *fitted.warnings]
    if data is not None or grid.columns:
        notes += _range_notes(model, table, predictors) + _range_notes(model, grid, list(grid.columns))
    return Population(table, mass, complete, grid, groups, whom, notes)


def fitted_columns(fitted: Fitted, request: Request) -> Table:
    """The fitted rows, with any columns that the model does not use fetched from the data as it was given."""
    table = fitted.rows("With no data given, this").table
    further = tuple(name for name in request.columns if name not in table.columns)
    if not further:
        return table
    if fitted.source is None or not fitted.source.unchanged():
        raise PolytomyError(
            f"The fit holds only the model's own columns, not {listing(further)}. Pass the data again to use others."
        )
    return table.assign(load(fitted.source.data, replace(request, columns=further)).take(table.rows).columns)


def _request(model: Model, names: Sequence[str], weights: str | None) -> Request:
    weighting = [] if weights is None else [weights]
    numeric = {name for name, variable in model.variables.items() if variable.levels is None}
    return Request(
        columns=tuple(dict.fromkeys([*names, *weighting])),
        numeric=frozenset([*numeric, *weighting]),
        categorical=frozenset(set(model.variables) - numeric),
        recoding=model.specification.recoding,
        strict_recoding=False,
    )


def _conform(model: Model, name: str, table: Table) -> Column:
    """Give a categorical column the fitted levels, followed by any new ones that only a group term will see."""
    known = model.variables[name].levels
    if known is None:
        return table[name]
    labels, levels = as_labels(table[name]), tuple(known)
    new = (labels.codes_in(levels) < 0) & (labels.codes >= 0)
    if new.any():
        if any(name in factor.variables for factor in model.specification.formula.factors):
            raise unseen_level(name, labels, new, known, table)
        levels += tuple(dict.fromkeys(labels[new].present()))
    return Labels(labels.codes_in(levels), levels)


def _range_notes(model: Model, table: Table, names: Sequence[str]) -> list[str]:
    notes = []
    splined = {name for f in model.specification.formula.factors if f.coding in ("bs", "cr") for name in f.variables}
    for name in names:
        variable, column = model.variables[name], table[name]
        if not isinstance(column, Labels) and ((column < variable.low) | (column > variable.high)).any():
            notes.append(
                f"Some values of {name!r} lie outside the fitted range of {variable.low:g} to {variable.high:g}, so "
                f"they are extrapolated{': the spline goes on as a straight line' * (name in splined)}."
            )
    return notes


def check_design(model: Model, table: Table) -> None:
    """Raise now, not at some later `table()`, if a term is undefined on these complete rows."""
    if not all(factor.bare and not factor.coding for factor in model.specification.formula.factors):
        unseen = model.design.unseen_levels(table)
        for span in spans(len(table), 1 << 15):
            model.design.rows(table.take(span), unseen)


def check_strata(model: Model, table: Table) -> None:
    """A population table that lacks some fitted group levels, and has others, has spelt them differently."""
    for group in model.design.groups:
        if set(group.columns) <= set(table.columns):
            found = combinations(table, group.columns)[0]
            new, absent = (
                [level for level in found if level not in group.starts],
                group.starts.keys() - set(found),
            )
            if new and absent and 2 * len(found) >= len(group.levels):
                raise PolytomyError(
                    f"The table's levels of {group.name!r} do not match the fit's: it has "
                    f"{listing(map(':'.join, new))}, which the fit never saw, and lacks "
                    f"{listing(map(':'.join, sorted(absent)))}. Recode one to match the other. If both are meant, "
                    "add the lacking levels to the table with weight zero."
                )
