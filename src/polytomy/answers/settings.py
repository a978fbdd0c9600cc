"""Values that a question gives to predictors: `at`, and the two sides of a contrast."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.answers.levels import refuse_misspelt
from polytomy.answers.one_option import as_seen_by
from polytomy.data.labels import label_text, matching
from polytomy.data.table import Column, Labels, Table, as_labels
from polytomy.errors import PolytomyError, listing, suggestion
from polytomy.fitting.result import Fitted
from polytomy.model.design.coding import unseen_level
from polytomy.model.model import Model

MOST_COMBINATIONS = 1_000_000


def predictor_name(model: Model, name: object, argument: str) -> str:
    if isinstance(name, str) and model.options:
        if model.source(name) != name:
            return name
        available = model.specification.choices and model.specification.choices.available
        if name == model.options.column or (available and name.startswith((f"{available}.", f"{available}_"))):
            raise PolytomyError(
                "The options on offer cannot be set. To add or remove one, pass the changed tasks as data."
            )
        if model.varies_by_option(name) and argument != "variables":
            example = f"{name}.{model.categories[0]}"
            raise PolytomyError(f"{name!r} is an attribute, so say whose is meant, as in {example!r}.")
    if not isinstance(name, str) or name not in model.variables:
        hint = suggestion(str(name), model.formula.variables)
        raise PolytomyError(f"{argument} names {name!r}, which is not a predictor of this fit. {hint}")
    return name


def setting(model: Model, name: str, values: Sequence[Any], argument: str) -> Column:
    """Values that a user gave for a predictor, as a column of the fitted kind."""
    name = model.source(name)
    levels = model.variables[name].levels
    if not values or any(pd.isna(value) is True for value in values):
        raise PolytomyError(f"{argument} gives no value, or a missing one, for {name!r}.")
    if levels is None:
        try:
            numbers = np.asarray(pd.to_numeric(np.array(values, dtype=object)))
            if numbers.dtype.kind in "iufb" and np.isfinite(numbers).all():
                return numbers + 0
        except ValueError, TypeError:
            pass
        raise PolytomyError(f"{name!r} is numeric, so {argument} needs finite numbers for it, not {listing(values)}.")
    texts = [label_text(value) for value in values]
    texts = [own or text for own, text in zip(matching(texts, levels), texts)]
    labels = Labels(np.arange(len(texts), dtype=np.int32), tuple(texts))
    column = conform(model, name, Table({name: labels}, labels.codes))
    refuse_misspelt(name, texts, levels)
    return column


def conform(model: Model, name: str, table: Table) -> Column:
    """Give a categorical column the fitted levels, followed by any new ones that only a group term will see."""
    known = model.variables[name].levels
    if known is None:
        return table[name]
    labels, levels = as_labels(table[name]), tuple(known)
    new = (labels.codes_in(levels) < 0) & (labels.codes >= 0)
    if new.any():
        if model.formula.has_in_term(name):
            raise unseen_level(name, labels, new, known, table)
        levels += tuple(dict.fromkeys(labels[new].present()))
    return labels.ordered(levels)


def with_implied(fitted: Fitted, columns: Mapping[str, Column], fixed: Sequence[str] = ()) -> dict[str, Column]:
    """These settings, and those of the predictors that they determine: a state brings its region."""
    model, found = fitted.model, dict(columns)
    # The finest come first, as a county says more of the region than a state does.
    for name in sorted(columns, key=lambda name: -len(model.variables[model.source(name)].levels or ())):
        option = model.option_in(name)
        held = [model.source(own) for own in (*fixed, *found) if option in (None, model.option_in(own))]
        for other, values in fitted.patterns.moving_with(model.source(name), columns[name], held).items():
            found[other if option is None else f"{other}.{option}"] = setting(model, other, values, "at")
    return found


def spelt_out(fitted: Fitted, at: Any) -> Any:
    """`at`, with values in place of the words "all" and "mean". A level that has such a name keeps it."""
    if not isinstance(at, Mapping):
        return at
    found = dict(at)
    for name, given in at.items():
        source = fitted.model.source(predictor_name(fitted.model, name, "at"))
        variable = fitted.model.variables[source]
        words = {"all", "mean"} - set(variable.levels or ())
        if isinstance(given, str | list | tuple):
            parts = [
                _meant(as_seen_by(fitted, name), source, own) if isinstance(own, str) and own in words else [own]
                for own in arguments.as_list(given)
            ]
            found[name] = [value for part in parts for value in part]
    return found


def _meant(fitted: Fitted, name: str, word: str) -> Sequence[Any]:
    variable = fitted.model.variables[name]
    if word == "mean":
        if variable.levels is not None:
            raise PolytomyError(f"{name!r} is categorical, so it has no mean. Leave it out of at to average over it.")
        return [variable.mean]
    if not (values := variable.levels or fitted.patterns.values.get(name)):
        raise PolytomyError(f"{name!r} has too many values for 'all'. List some, or give a range.")
    return [int(own) if isinstance(own, float) and own.is_integer() else own for own in values]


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
