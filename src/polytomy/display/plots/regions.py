"""The most likely category over the plane of two predictors, and where the boundaries might lie."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polytomy import arguments
from polytomy.answers.bounded import held_note, systematic, typical
from polytomy.answers.population import range_notes
from polytomy.answers.settings import make_grid, predictor_name
from polytomy.display.palette import DASHES, Palette
from polytomy.display.plots.canvas import INK, Axes, Canvas, Entry, Figure
from polytomy.display.plots.curves import single_values
from polytomy.display.plots.look import PLAIN, Look
from polytomy.display.plots.observed import Observed, areas
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted
from polytomy.model.model import Model
from polytomy.model.tree import Fork
from polytomy.posterior.predictor import Predictor

_SIDE, _SHADING_DRAWS, _MOST_POINTS = 120, 200, 1500


def regions(
    fitted: Fitted,
    palette: Palette,
    x: str,
    y: str,
    at: Mapping[str, Any] | None = None,
    draws: int = 20,
    look: Look = PLAIN,
) -> Figure:
    model, draws = fitted.model, arguments.whole_number("draws", draws, 0, 100)
    model.refuse_choices("regions", "Use plot.curves().")
    across, up = _axis(model, x), _axis(model, y)
    if x == y:
        raise PolytomyError(f"regions needs two different predictors, not {x!r} twice.")
    for name in (x, y):
        fitted.patterns.refuse_alone([name])
    held = typical(fitted, [name for name in model.variables if name not in (x, y)], single_values(fitted, at, [x, y]))
    grid = make_grid(model, {y: up, x: across} | held)
    canvas = Canvas(look, size=(5.0, 4.7))
    own, new_levels = canvas.axes[0], model.design.new_levels(grid)

    predictor = Predictor(fitted.posterior.thinned(_SHADING_DRAWS), new_levels=new_levels)
    rows = predictor.design(grid)
    means = predictor.means(rows).T.reshape(-1, _SIDE, _SIDE)
    for category, lead in _leads(means):
        if (label := model.categories[category]) in look.chosen(model.categories):
            own.contourf(across, up, lead, [0, np.inf], colors=[palette.colors[label]], alpha=0.16, antialiased=True)

    entries = point_entries(palette, look)
    caption = ["Shading: the most likely category."]
    if draws:
        surfaces = replace(predictor, posterior=fitted.posterior.thinned(draws)).by_row(rows)
        surfaces = surfaces.transpose(2, 1, 0).reshape(-1, *means.shape)
        nodes = model.tree.forks
        for index, node in enumerate(nodes):
            dashes = DASHES[index] if len(nodes) <= len(DASHES) else "-"
            _draw_boundaries(own, across, up, surfaces, node, dashes)
            if 1 < len(nodes) <= len(DASHES):
                split = " | ".join(map(model.tree.name, node.branches))
                entries.append((split, {"color": INK, "linestyle": dashes, "linewidth": 1}))
        lines = "where each split's leading branches are level" if len(nodes) > 1 else "its boundaries"
        caption.append(f"Lines: {lines}, in {len(surfaces)} posterior draws.")
    if fitted.sample is not None:
        rows_drawn = "the rows of the first imputed copy" if fitted.sample.imputed else "the fitted rows"
        caption += draw_points(own, Observed.of(fitted.by_copy()[0]), palette, x, y, look, rows_drawn)
    caption += held_note(held) + range_notes(model, make_grid(model, held))
    own.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    canvas.label(model.title(x), model.title(y))
    canvas.legend(entries)
    title = f"Most likely {model.quoted(model.outcome)} by {model.quoted(x)} and {model.quoted(y)}"
    return canvas.finish(title, caption, fitted.record.converged)


def _axis(model: Model, name: str) -> np.ndarray:
    variable = model.variables[predictor_name(model, name, "regions")]
    if variable.levels is not None or variable.low == variable.high:
        raise PolytomyError(f"regions needs numbers that vary, and {name!r} is not one. Use curves(by={name!r}).")
    # Past the data, a term such as log(x) might not be defined.
    factors = model.formula.factors
    margin = 0.03 * (variable.high - variable.low) * all(f.bare for f in factors if name in f.variables)
    return np.linspace(variable.low - margin, variable.high + margin, _SIDE)


def _leads(masses: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each one that leads anywhere, and its log odds against its nearest rival: zero on the boundary."""
    logs = np.log(np.maximum(masses, np.finfo(float).tiny))
    second, first = np.partition(logs, -2, axis=0)[-2:]
    for index in np.unique(logs.argmax(axis=0)):
        yield index, logs[index] - np.where(logs[index] == first, second, first)


def _draw_boundaries(
    ax: Axes, across: np.ndarray, up: np.ndarray, surfaces: np.ndarray, node: Fork, dashes: str
) -> None:
    from contourpy import contour_generator  # it comes with matplotlib
    from matplotlib.collections import LineCollection

    lines: list[Any] = []
    for surface in surfaces:
        leads = list(_leads(np.stack([surface[list(branch)].sum(axis=0) for branch in node.branches])))
        for _, lead in leads[: 1 if len(node.branches) == 2 else None]:
            lines += contour_generator(across, up, lead).lines(0)
    alpha = 0.4 if len(node.branches) == 2 else 0.16  # with more, each boundary is drawn from both sides
    ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.6, linestyles=dashes, alpha=alpha))


def point_entries(palette: Palette, look: Look) -> list[Entry]:
    styles = {label: palette.style(label) for label in look.chosen(palette.categories)}
    return [(label, {"color": own.color, "marker": own.marker, "linestyle": ""}) for label, own in styles.items()]


def draw_points(ax: Axes, observed: Observed, palette: Palette, x: str, y: str, look: Look, rows: str) -> list[str]:
    """Returns a sentence on them, which calls them `rows`."""
    look.refuse_sort()
    chosen, weights = systematic(observed.weights, _MOST_POINTS)
    table, outcomes = observed.table.take(chosen), observed.outcomes[chosen].text()
    rng = np.random.default_rng(0)
    across, up = (_jittered(np.asarray(table[name], float), rng) for name in (x, y))
    even = np.ptp(observed.weights) == 0
    sizes = np.full(len(chosen), 18 if len(chosen) < 600 else 10) if even else areas(weights, 60)
    for label in look.chosen(palette.categories):
        style, own = palette.style(label), outcomes == label
        paint = {"color": style.color, "marker": style.marker, "edgecolors": "white", "linewidths": 0.3}
        ax.scatter(across[own], up[own], sizes[own], zorder=3, clip_on=False, **paint)
    which = rows if len(chosen) == len(observed.table) else f"a sample of {len(chosen):,} {rows.removeprefix('the ')}"
    moved = (across != table[x]).any() or (up != table[y]).any()
    return [f"Points: {which}{'' if even else ', sized by weight'}{', jittered' if moved else ''}."]


def _jittered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows on a scale of few steps would hide each other."""
    steps = np.unique(values)
    if not 1 < len(steps) <= min(30, len(values) / 3):
        return values
    return values + rng.uniform(-1, 1, len(values)) * min(0.3 * np.diff(steps).min(), 0.025 * np.ptp(steps))
