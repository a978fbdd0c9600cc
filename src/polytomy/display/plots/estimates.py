"""The natural picture of each kind of answer."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.answers.answer import Answer
from polytomy.answers.summaries import densities
from polytomy.display.palette import NEUTRAL, Palette, Style
from polytomy.display.plots.canvas import Canvas, Figure, extent, first_few, log_axis
from polytomy.display.plots.forest import MOST_ROWS, draw_forest, draw_intervals, draw_terms, label_rows
from polytomy.display.plots.lines import MOST_GROUPS, draw_lines
from polytomy.display.plots.look import PLAIN, Look
from polytomy.display.plots.observed import key_labels
from polytomy.display.plots.shares import draw_bands, draw_bars
from polytomy.display.text import interval_name, title_lines
from polytomy.errors import PolytomyError
from polytomy.model.coefficients import SPREADS

Drawn = tuple[Canvas, list[str]]  # with sentences for the caption, the first of which is its key

_VALUES = ["outcome", "mean", "lower", "upper"]
_AXES = {"probability": "Probability", "difference": "Percentage points", "ratio": "Ratio", "rank": "Rank"}
_EVERYONE = "All rows"
_MOST_SCALES, _MOST_SINGLE_ROWS = 9, 20


def plot(answer: Answer, palette: Palette, level: float = 0.95, look: Look = PLAIN, stacked: bool = False) -> Figure:
    level, is_shares = arguments.probability("level", level), answer.unit == "probability" and "outcome" in answer.keys
    if not len(answer):
        raise PolytomyError("These estimates have no rows, so there is nothing to draw.")
    if stacked and not is_shares:
        raise PolytomyError(f"stacked draws probabilities, which sum to one. These are {answer.kind}: use predict().")
    if "row" in answer.keys and answer.is_whole and len(answer) > _MOST_SINGLE_ROWS * len(palette.categories):
        canvas, notes = _many_rows(answer, palette, look)
    elif stacked:
        canvas, notes = _stacked(answer, palette, look)
    elif answer.kind == "crossover":
        canvas, notes = _crossover(answer, level, look)
    elif answer.kind == "coefficients" and len(answer.keys) == 3:
        canvas, notes = _coefficients(answer, level, palette, look)
    else:
        canvas, notes = _quantities(answer, level, palette, look)
    if answer.kind == "coefficients":
        notes += [f"{line}." for line in title_lines(answer.titles, answer.titles)]
    return canvas.finish(answer.title, [notes[0], *filter(None, [answer.whom]), *notes[1:]], answer.converged)


def _key(answer: Answer, level: float, interval: str = "hdi") -> str:
    return f"Posterior {answer.centre}s, with {interval_name(level, interval)}."


def _centred(answer: Answer, level: float, interval: str = "hdi") -> pd.DataFrame:
    """With the centre to draw as its mean, and a column of outcomes in any case."""
    table = answer.table(level, interval)
    return table.assign(mean=table[answer.centre], outcome=table.get("outcome", answer.outcome or ""))


def _coefficients(answer: Answer, level: float, palette: Palette, look: Look) -> Drawn:
    table = _centred(answer, level)
    odds, hidden = answer.unit == "ratio", []
    kinds = pd.Series(answer.row_kinds)
    is_drawn = ~kinds.isin(SPREADS) | (not odds)  # an sd is not a ratio
    if table["term"].nunique() > MOST_ROWS and (kinds == "level").any():
        is_drawn &= kinds != "level"
        hidden = ["The single levels of group terms are left out; table() lists them."]
    if (kinds == "correlation").any() and (kinds != "correlation").any():
        is_drawn &= kinds != "correlation"
        hidden.append("The correlations are left out; plot.posterior() draws them.")
    if (kinds == "cut").any() and (kinds[is_drawn] != "cut").any():
        is_drawn &= kinds != "cut"
        hidden.append("The cuts are left out; plot.posterior() draws them.")
    table = table[is_drawn]
    series = [f"{outcome} vs {versus}" for outcome, versus in zip(table["outcome"], table["versus"])]
    points = table[_VALUES].assign(row=table["term"], series=series)
    canvas, notes = _intervals(points, palette, look, float(odds), answer.mixed_units)
    for own in canvas.axes if odds else ():
        log_axis(own)
    canvas.label(answer.measure)
    return canvas, [_key(answer, level), *notes, *hidden]


def _intervals(points: pd.DataFrame, palette: Palette, look: Look, reference: float | None, mixed_units: bool) -> Drawn:
    count = points["row"].nunique()
    if mixed_units and 1 < count <= _MOST_SCALES and len(look.axes) in (0, count):
        return draw_terms(points, palette, reference, look), ["Each panel has its own scale."]
    return draw_forest(points, palette, look, reference)


def _settings(answer: Answer) -> tuple[list[str], str | None]:
    """The `at` and `by` columns, and the numeric one, if any, that has values enough for a curve."""
    names = [name for name in answer.keys if name not in ("term", "contrast", "outcome", "versus")]
    columns = {name: pd.Index(answer.keys[name]) for name in names if name != "row"}
    counts = {name: own.nunique() for name, own in columns.items() if own.dtype.kind in "iuf"}
    along = max(counts, key=counts.__getitem__, default=None)
    return names, along if along is not None and counts[along] > 3 else None


def _quantities(answer: Answer, level: float, palette: Palette, look: Look) -> Drawn:
    """Lines along a number if there is one, and otherwise rows of intervals."""
    (names, along), notes, look = _settings(answer), [], replace(look, rising=answer.unit == "rank")
    if "row" in names and look.sort is False and len(answer) > MOST_ROWS * len(palette.categories):
        answer, notes = answer.head(MOST_ROWS * len(palette.categories)), ["Only the first rows are drawn."]
    keys = pd.DataFrame(answer.keys, range(len(answer)))
    if answer.changes_options and "option" in keys:  # as the outcomes bear the same names
        keys["option"] = "changing " + keys["option"]
    changes, others = _changes(answer, keys), [name for name in names if name != along]
    several = len(set(changes)) > 1
    if changes[0] and names and not several and look.title is None and not look.axes:
        look = replace(look, title=f"{answer.title} ({changes[0]})")
    groups = _labels(changes, key_labels(keys, others), several)
    is_curve = along is not None and look.sort is False and len(set(groups)) <= MOST_GROUPS
    # The ends of the shortest interval jump about from one point of a curve to the next.
    interval = "eti" if is_curve else "hdi"
    points = _centred(answer, level, interval)[_VALUES]
    points[_VALUES[1:]] *= 100 if answer.unit == "difference" else 1
    is_probability, axis = answer.unit == "probability", _AXES.get(answer.unit, "Estimate")
    reference = _reference(answer, points)
    if along is not None and is_curve:
        panels: bool | None = (several and not look.single) or None
        canvas = draw_lines(
            points.assign(x=keys[along], group=groups), palette, look, None, panels, is_probability, reference
        )
        canvas.label(answer.titles.get(along, along), axis)
        return canvas, [_key(answer, level, interval), *notes]
    series = points["outcome"] + " vs " + keys["versus"] if "versus" in keys else points["outcome"]
    points = points.assign(row=_labels(changes, _row_labels(answer, keys, names), several or not names), series=series)
    points = points.iloc[np.argsort(pd.factorize(pd.Series(changes))[0], kind="stable")]
    if is_probability or (changes[0] and names and not answer.mixed_units):
        # With a panel for each outcome, a change's groups stand side by side and their gap shows.
        panels = None if is_probability else not look.single and series.nunique() > 1
        canvas, more = draw_forest(points, palette, look, reference, is_probability, panels)
    else:
        canvas, more = _intervals(points, palette, look, reference, answer.mixed_units)
    for own in canvas.axes if reference == 1 else ():
        log_axis(own)
    for own in canvas.axes if answer.unit == "rank" else ():
        own.locator_params(axis="x", integer=True)
    canvas.label(axis)
    return canvas, [_key(answer, level), *notes, *more]


def _reference(answer: Answer, points: pd.DataFrame) -> float | None:
    """One for a ratio, unless it has a sign or, like a two-party share, is part of a whole."""
    if answer.unit == "ratio" and points["lower"].min() > 0:
        return 1.0 if answer.kind != "combinations" or points["upper"].max() > 1 or "ratios" in answer.subject else None
    return None if answer.unit in ("probability", "rank") else 0.0


def _changes(answer: Answer, keys: pd.DataFrame) -> list[str]:
    """What each row's effect is of; nothing, for other answers."""
    terms = [answer.titles.get(own, own) for own in keys.get("term", [""] * len(keys))]
    contrasts = ["per unit" if own == "slope" else own for own in keys.get("contrast", [""] * len(keys))]
    return [": ".join(filter(None, own)) for own in zip(terms, contrasts)]


def _labels(changes: list[str], cells: list[str], named: bool) -> list[str]:
    if not named or not changes[0]:
        return cells
    return [change if cell in ("", _EVERYONE) else f"{change} ({cell})" for change, cell in zip(changes, cells)]


def _row_labels(answer: Answer, keys: pd.DataFrame, names: list[str]) -> list[str]:
    rows = [label or _EVERYONE for label in key_labels(keys, names)]
    if "row" in names and answer.repeats is not None:
        return [f"{label} (no. {repeat + 1})" for label, repeat in zip(rows, answer.repeats)]
    return rows


def _stacked(answer: Answer, palette: Palette, look: Look) -> Drawn:
    table, (names, along) = pd.DataFrame(answer.keys | {"mean": answer.mean()}), _settings(answer)
    groups, shares = key_labels(table, [name for name in names if name != along]), table[["outcome", "mean"]]
    if along is None or len(set(groups)) > MOST_GROUPS or look.sort is not False:
        canvas, notes = draw_bars(shares.assign(row=_row_labels(answer, table, names)), palette, look)
        return canvas, ["Posterior means.", *notes]
    canvas = draw_bands(shares.assign(x=table[along], group=groups), palette, look)
    canvas.label(answer.titles.get(along, along), "Probability")
    return canvas, ["Posterior means."]


def _many_rows(answer: Answer, palette: Palette, look: Look) -> Drawn:
    means = answer.mean().reshape(-1, len(palette.categories))
    means = means[~np.isnan(means[:, 0])]
    if not len(means):
        raise PolytomyError("Every row has a missing predictor, so there is nothing to draw.")
    order = np.lexsort((-means.max(axis=1), means.argmax(axis=1)))
    edges = np.linspace(0, len(means), min(len(means), 200) + 1).astype(int)
    heights = np.add.reduceat(means[order], edges[:-1]) / np.diff(edges)[:, None]
    steps = {"x": edges.repeat(means.shape[1]), "mean": np.vstack([heights, heights[-1]]).ravel(), "group": ""}
    steps["outcome"] = list(palette.categories) * len(edges)
    canvas = draw_bands(pd.DataFrame(steps), palette, look, steps=True)
    canvas.label("Rows, sorted by their most likely category", "Probability")
    return canvas, [f"Posterior means for {len(means):,} rows."]


def _crossover(answer: Answer, level: float, look: Look) -> Drawn:
    look.refuse_sort()
    look.chosen([""])  # it has no outcomes to pick from
    rows, notes = first_few(range(len(answer)), 30, "rows")
    answer = answer.head(len(rows))
    table, draws = answer.table(level), answer.draws().reshape(-1, len(rows)).T
    labels = [
        f"{label + ': ' if label else ''}{share:.0%} of draws cross"
        for label, share in zip(key_labels(table, list(answer.keys)), table["p_cross"])
    ]
    canvas = Canvas(look, size=(4.8, 0.7 * len(rows) + 0.7), margin=extent(labels, 34)[0])
    own, places = canvas.axes[0], np.arange(len(rows)) + 0.3
    crossing = {row: values[np.isfinite(values)] for row, values in enumerate(draws)}
    shapes = {row: densities(values[None]) for row, values in crossing.items() if len(values) >= 20}
    tallest = max((heights.max() * table["p_cross"][row] for row, (_, heights) in shapes.items()), default=1)
    for row, (grid, heights) in shapes.items():
        top = places[row] - 0.72 * heights[0] * table["p_cross"][row] / tallest
        own.fill_between(grid[0], places[row], top, color=NEUTRAL, alpha=0.3, linewidth=0)
    assert answer.searched is not None
    low, high = answer.searched
    # What lies beyond the range is drawn to its edge, with an arrow.
    inside = table[["median", "lower", "upper"]].clip(low, high)
    centres = inside["median"].where(np.isfinite(table["median"]))
    draw_intervals(own, inside.assign(mean=centres), places, Style())
    for end, edge, arrow in (("lower", low, "<"), ("upper", high, ">")):
        for place in places[(table[end] == (np.inf if end == "upper" else -np.inf)).to_numpy()]:
            own.plot([edge], [place], marker=arrow, color=NEUTRAL, markersize=6)
    label_rows(own, labels)
    if not table["p_cross"].any():
        own.set_xlim(low, high + 0.03 * (high - low))
    canvas.label(answer.titles.get(answer.along, answer.along))
    beyond = f"An arrow: the interval goes on beyond the range searched, {low:g} to {high:g}."
    return canvas, [_key(answer, level), *[beyond] * bool(np.isinf(table[["lower", "upper"]]).any(axis=None)), *notes]
