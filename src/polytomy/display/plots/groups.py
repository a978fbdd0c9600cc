"""The partially pooled estimates of a group term, beside the groups' raw shares."""

from dataclasses import replace

import numpy as np

from polytomy import arguments
from polytomy.answers.bounded import PICTURE_WORK, bounded
from polytomy.answers.population import Question, gather
from polytomy.answers.predictions import averaged
from polytomy.data.table import shown
from polytomy.display.palette import Palette
from polytomy.display.plots.canvas import Figure
from polytomy.display.plots.forest import draw_forest, most_rows
from polytomy.display.plots.look import PLAIN, Look
from polytomy.display.plots.observed import Observed, areas, joined, key_labels, shares_name
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted
from polytomy.rows.partitions import Partitions


def groups(
    fitted: Fitted,
    palette: Palette,
    name: str | None = None,
    level: float = 0.95,
    look: Look = PLAIN,
    work: float = PICTURE_WORK,
) -> Figure:
    model, level = fitted.model, arguments.probability("level", level)
    terms = {group.name: list(group.columns) for group in model.design.groups}
    if not terms:
        raise PolytomyError("groups() needs a group term, such as (1 | state), and this formula has none.")
    if (choices := model.specification.choices) and not choices.has_names:
        raise PolytomyError(
            "groups() draws each group's shares of named options, and these have no names. Each person's own "
            "coefficients are in coefficients()."
        )
    name = next(iter(terms)) if name is None else arguments.one_of("name", name, list(terms))
    by, (stacked, weights) = terms[name], fitted.rows("groups()").stacked()
    audience, (first_rows, group) = gather(fitted, None, Question.of(fitted, by=by)), stacked.distinct(by)
    sizes, most = np.bincount(group, weights), most_rows(len(model.categories))
    chosen = np.argsort(sizes, kind="stable")[np.linspace(0, len(sizes) - 1, min(len(sizes), most)).astype(int)]
    kept = np.isin(group, chosen).reshape(-1, len(audience.population.table))
    first, *others = (own.take(np.flatnonzero(rows)) for own, rows in zip(audience.populations, kept))
    audience = replace(audience, parts=Partitions(first), imputed=others)
    table = bounded(averaged, fitted.posterior, audience, work).table(level, "eti")
    labels = key_labels(table.iloc[:, : len(by)].set_axis(by, axis=1), by)
    points = table[["outcome", "mean", "lower", "upper"]].assign(group=labels, series=table["outcome"])
    points = points.merge(Observed.of(fitted, stacked).shares(by))
    if model.specification.survey:  # what a group's estimate rests on is its respondents, whatever they weigh
        names = joined([shown(stacked[own][first_rows]) for own in by], by, len(first_rows))
        points["count"] = points["group"].map(dict(zip(names, np.bincount(group) / fitted.posterior.copies)))
    points = points.sort_values("count", ascending=False, kind="stable")
    rows = [f"{label} ({count:,.0f})" for label, count in zip(points["group"], points["count"])]
    points = points.assign(row=rows, area=areas(np.sqrt(points["count"]), 60) + 8)
    canvas, _ = draw_forest(points, palette, look, probabilities=True, panels=not look.single)
    canvas.label("Probability")
    caption = [
        f"Coloured: posterior means for each group's own members, with {100 * level:g}% intervals.",
        f"Rings: {shares_name(fitted)}. Counts are in brackets.",
        *(["The largest groups come first."] if look.sort is False else []),
        *([f"{most} of the {len(sizes):,} groups are drawn, of all sizes."] if len(sizes) > most else []),
    ]
    return canvas.finish(
        f"Probability of {model.subject} in each {model.quoted(name)}", caption, fitted.record.converged
    )
