"""Each category's probability along one predictor: as curves over the observed shares, or stacked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.answers.bounded import PICTURE_WORK, audience_for, bounded, held_note
from polytomy.answers.changes import separate_values, step_sides
from polytomy.answers.one_option import as_seen_by
from polytomy.answers.population import Audience, range_notes
from polytomy.answers.predictions import averaged
from polytomy.answers.settings import make_grid, predictor_name, setting, spelt_out
from polytomy.data.table import concatenate, shown
from polytomy.display.palette import Palette
from polytomy.display.plots.canvas import Figure
from polytomy.display.plots.forest import MOST_ROWS, draw_forest
from polytomy.display.plots.lines import check_groups, draw_lines
from polytomy.display.plots.look import PLAIN, Look
from polytomy.display.plots.observed import Observed, areas, checked_bins, key_labels, shares_name
from polytomy.display.plots.shares import draw_bands, draw_bars
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted

_POINTS = 49


def single_values(fitted: Fitted, at: Mapping[str, Any] | None, drawn: list[str]) -> dict[str, Any]:
    """`at`, checked to hold one value for each of some predictors that the picture does not itself vary."""
    grid = make_grid(fitted.model, spelt_out(fitted, at))
    if clash := [name for name in drawn if name in grid.columns]:
        raise PolytomyError(f"at fixes {clash[0]!r}, which the picture varies. Remove it from at.")
    if len(grid) > 1:
        raise PolytomyError("In a picture, at takes one value for each predictor, such as {'age': 40}.")
    return {name: shown(column).tolist()[0] for name, column in grid.columns.items()}


@dataclass(frozen=True)
class Asked:
    """As the user gave them."""

    variable: str | None
    by: object = None
    at: Mapping[str, Any] | None = None
    within: object = None
    level: float = 0.95
    work: float = PICTURE_WORK


@dataclass(frozen=True)
class _Along:
    """Averaged probabilities over the values of a predictor, within groups."""

    table: pd.DataFrame  # outcome, mean, lower and upper; the labels group and row; and x, if there is a predictor
    is_continuous: bool
    is_held: bool  # other predictors are set, so the estimates describe other people than the observed shares do
    audience: Audience
    title: str
    caption: list[str]


def _along(fitted: Fitted, asked: Asked) -> _Along:
    variable, groups = asked.variable, arguments.names("by", asked.by)
    level = arguments.probability("level", asked.level)
    model, names = fitted.model, [*([] if variable is None else [variable]), *groups]
    if variable in groups or model.outcome in groups:
        raise PolytomyError(f"by cannot name {variable!r} or the outcome, which the picture already shows.")
    values, is_continuous = ({}, False) if variable is None else _values(fitted, variable, asked.within)
    if asked.within is not None and not is_continuous:
        raise PolytomyError("within is a range to draw along, so it needs a numeric predictor with a curve.")
    held = single_values(fitted, asked.at, names)
    audience = audience_for(fitted, values | held, groups)
    if values and audience.parts.here is not None:  # before the work
        check_groups(len(audience.population.table.distinct(groups)[0]))
    found = bounded(averaged, fitted.posterior, audience, asked.work).table(level, "eti")
    keys = found.iloc[:, : len(names) + len(held)].set_axis([*values, *held, *groups], axis=1)
    table = found[["outcome", "mean", "lower", "upper"]].assign(
        group=key_labels(keys, groups), row=key_labels(keys, names)
    )
    title = f"Probability of {model.subject}{' by ' * bool(names)}{' and '.join(map(model.quoted, names))}"
    caption = [*held_note(held), *range_notes(model, make_grid(model, values | held)), *audience.notes]
    is_held = bool(held) or any(model.source(name) != name for name in values)  # the option may not have been on offer
    return _Along(table.assign(x=keys[variable]) if values else table, is_continuous, is_held, audience, title, caption)


def _values(fitted: Fitted, variable: str, within: object) -> tuple[dict[str, Any], bool]:
    """Where to draw a predictor, and whether it has values between those."""
    source = fitted.model.source(predictor_name(fitted.model, variable, "The picture"))
    fitted = as_seen_by(fitted, variable)
    known = fitted.model.variables[source]
    if known.levels is None and known.low == known.high:
        raise PolytomyError(f"{variable!r} is {known.low:g} in every fitted row, so it has no curve.")
    fitted.patterns.refuse_alone([source])
    if (separate := separate_values(fitted, source)) is not None:
        return {variable: (known.levels or separate)[: MOST_ROWS + 1]}, False
    low, high = known.low, known.high
    if within is not None:
        low, high = map(float, np.asarray(setting(fitted.model, variable, arguments.pair("within", within), "within")))
        if low >= high:
            raise PolytomyError(f"within takes the low end and then the high one, not {within!r}.")
    sides = [side for side in step_sides(fitted, source) if low < side < high]
    return {variable: np.union1d(np.linspace(low, high, _POINTS), sides)}, True


def _widened(values: pd.Series) -> tuple[float, float]:
    """Their range, and enough more that rounding loses no point at an end."""
    margin = 1e-6 * (values.max() - values.min())
    return values.min() - margin, values.max() + margin


def shares(fitted: Fitted, palette: Palette, asked: Asked, look: Look = PLAIN) -> Figure:
    along, variable = _along(fitted, asked), asked.variable
    if variable is not None and along.is_continuous:
        canvas, notes = draw_bands(along.table, palette, look), list[str]()
        canvas.label(fitted.model.title(variable), "Probability")
    else:
        canvas, notes = draw_bars(along.table.assign(row=along.table["row"].replace("", "All rows")), palette, look)
    caption = ["Posterior means.", *along.caption, *(["Only the first rows are drawn."] if notes else [])]
    return canvas.finish(along.title, caption, fitted.record.converged)


def curves(
    fitted: Fitted,
    palette: Palette,
    asked: Asked,
    look: Look = PLAIN,
    bins: object = None,
    observed: bool = True,
    panels: bool | None = None,
) -> Figure:
    model, groups, level, cut = fitted.model, arguments.names("by", asked.by), asked.level, checked_bins(bins)
    variable, along = predictor_name(model, asked.variable, "curves"), _along(fitted, asked)
    table, caption, rows = along.table, along.caption, None
    if fitted.sample is not None and observed and not along.is_held:
        by_columns = concatenate([own.table.select(groups) for own in along.audience.populations]).columns
        rows = fitted.sample.stacked()[0].assign(by_columns)

    if along.is_continuous:
        seen = None
        if rows is not None:
            seen = Observed.of(fitted, rows).shares(groups, np.asarray(rows[variable]), cut)
            seen = seen.assign(area=areas(seen["count"], 80))[seen["x"].between(*_widened(table["x"]))]
        canvas = draw_lines(table, palette, look, seen, panels)
        canvas.label(model.title(variable), "Probability")
        key = f"Lines: posterior means, with {100 * level:g}% intervals."
    else:
        points = table.assign(series=table["outcome"])
        if rows is not None:
            seen = Observed.of(fitted, rows).shares([variable, *groups])
            seen = seen.assign(row=seen["group"], area=areas(seen["count"], 80))
            points = points.merge(seen[["row", "outcome", "share", "area"]], how="left")
        canvas, omitted = draw_forest(points, palette, look, probabilities=True, panels=panels)
        caption += [f"Only the first levels of {variable} are drawn."] if omitted else []
        canvas.label("Probability")
        key = f"Posterior means, with {100 * level:g}% intervals."
    if rows is not None:
        key += f" {'Points' if along.is_continuous else 'Rings'}: {shares_name(fitted)}, sized by count."
    return canvas.finish(along.title, [key, *caption], fitted.record.converged)
