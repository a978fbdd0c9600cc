"""The coefficients' draws: their densities, and their chains."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.answers import summaries
from polytomy.answers.coefficients import coefficients
from polytomy.answers.combining import some_rows
from polytomy.data.labels import label_text
from polytomy.display.palette import Palette
from polytomy.display.plots.canvas import (
    ALARM,
    FONT,
    INK,
    Axes,
    Canvas,
    Figure,
    even_columns,
    extent,
    first_few,
    literal,
    log_axis,
    percent,
    plotting,
)
from polytomy.display.plots.look import PLAIN, Look
from polytomy.display.text import title_lines
from polytomy.engine.diagnostics import diagnose, within_copies
from polytomy.errors import PolytomyError, suggestion
from polytomy.fitting.result import Fitted
from polytomy.model.coefficients import SCALES, SPREADS
from polytomy.rows.counting import crosstab

_MOST_CONTRASTS, _RANK_BINS, _MOST_STEPS = 12, 10, 1000
_WORST, _MOST_DENSITIES = 8, 16  # coefficients of a large model; chains


def _selection(
    fitted: Fitted, terms: object, outcomes: object, reference: object = None, scale: str = "log_odds"
) -> tuple[pd.DataFrame, np.ndarray]:
    """The chosen rows of the coefficient table, indexed into its draws (coefficient, chain, draw)."""
    answer = coefficients(fitted, reference, scale, levels=terms is not None)
    whole = keys = pd.DataFrame(answer.keys | {"kind": answer.row_kinds})
    for column, given in (("term", terms), ("outcome", outcomes)):
        if given is not None:
            wanted, known = (
                [label_text(value) for value in arguments.as_list(given)],
                list(whole[column].unique()),
            )
            if unknown := [name for name in wanted if name not in known]:
                raise PolytomyError(
                    f"{column}s names {unknown[0]!r}, which has no row. {suggestion(unknown[0], known)}"
                )
            keys = keys[keys[column].isin(wanted)]
    if keys.empty:
        raise PolytomyError("terms and outcomes leave no coefficient to draw.")
    keys = keys.assign(series=keys["outcome"] + " vs " + keys["versus"])
    return keys.reset_index(drop=True), some_rows(answer, keys.index.to_numpy()).draws().transpose(2, 0, 1)


def posterior(
    fitted: Fitted,
    palette: Palette,
    terms: object = None,
    reference: object = None,
    scale: str = "log_odds",
    point: str = "mean",
    level: float = 0.95,
    truth: object = None,
    look: Look = PLAIN,
    most: int = 60,
) -> Figure:
    level, point = arguments.probability("level", level), arguments.one_of("point", point, ("mean", "mode"))
    look.refuse_sort()
    keys, draws = _selection(fitted, terms, look.outcomes, reference, scale)
    keys = keys.assign(truth=_true_values(keys, truth))
    # A scale's cuts share a row of panels, and so do a term's slopes at those cuts.
    is_along = keys["kind"].isin(["cut", "by cut"])
    keys = keys.assign(
        series=keys["series"].mask(is_along, keys["term"]), term=keys["term"].mask(is_along, keys["outcome"])
    )
    series, notes = first_few(
        keys["series"].unique(), min(_MOST_CONTRASTS, most // 3), "outcomes", "outcomes= picks others"
    )
    rows = [keys[keys["series"] == name] for name in series]
    each, more = first_few(range(max(map(len, rows))), most // len(series), "terms", "terms= picks others")
    columns = even_columns(len(each), 5)
    lines = [row[start : start + columns][: len(each) - start] for row in rows for start in each[::columns]]
    lines = [line for line in lines if len(line)]
    size = (1.9, 1.25 + 0.16 * extent(pd.concat(lines)["term"], 22)[1])
    canvas = Canvas(look, len(lines) * columns, columns, size, extent(series, 18, 5)[0] + 0.2)
    for number, line in enumerate(lines):
        axes = canvas.axes[number * columns : (number + 1) * columns]
        for own, (index, key) in zip(axes, line.iterrows()):
            ratio = scale == "odds" and key["kind"] not in SPREADS
            _draw_density(own, draws[index].reshape(1, -1), palette.style(key["outcome"]).color, point, level, ratio)
            if np.isfinite(key["truth"]):
                own.axvline(key["truth"], 0, 0.8, color=ALARM, linewidth=1.2, linestyle="--")
            canvas.heading(own, key["term"], 22)
        name = literal(line["series"].iloc[0], 18, 5)
        axes[0].set_ylabel(name, rotation=0, ha="right", va="center", fontsize=FONT, labelpad=8)
        for spare in axes[len(line) :]:
            spare.set_visible(False) if canvas.borrowed else spare.remove()
    centre = "median" if scale == "odds" and point == "mean" else point
    key = f"Posterior densities, each with its {centre} and {100 * level:g}% highest-density interval."
    key += " Dashes: the true values." * (truth is not None)
    title = f"{SCALES[scale]} of {fitted.model.quoted(fitted.model.outcome)}"
    named = [f"{line}." for line in title_lines(fitted.model.titles, fitted.model.variables)]
    return canvas.finish(title, [key, *notes, *more, *named], fitted.record.converged)


def _true_values(keys: pd.DataFrame, truth: Any) -> np.ndarray:
    """For each coefficient, or NaN."""
    values = np.full(len(keys), np.nan)
    if not isinstance(truth, Mapping | None):
        raise PolytomyError(
            f"truth takes a dict such as {{'x': 2}} or {{'x': {{'b': 2}}}}, not {type(truth).__name__}."
        )
    for term, given in (truth or {}).items():
        for outcome, value in given.items() if isinstance(given, Mapping) else [(None, given)]:
            rows = (keys["term"] == term) & (outcome is None or keys["outcome"] == label_text(outcome))
            if not rows.any() or not isinstance(value, Real):
                named = repr(term) if outcome is None else f"{term!r} for {outcome!r}"
                raise PolytomyError(f"truth needs a number for a coefficient that is drawn, unlike {named}: {value!r}.")
            values[rows.to_numpy()] = value
    return values


def _draw_density(ax: Axes, draws: np.ndarray, color: str, point: str, level: float, ratio: bool) -> None:
    """A ratio is drawn and summarised by its log."""
    draws = np.log(np.maximum(draws, 1e-300)) if ratio else draws
    (grid,), (heights,) = summaries.densities(draws)
    mean, sd, median, lower, upper = summaries.summarise(draws, level, "hdi")[0]
    centre, heights = (
        summaries.modes(draws)[0] if point == "mode" else median if ratio else mean,
        heights / heights.max(),
    )
    if ratio:
        grid, (centre, lower, upper) = np.exp(grid), np.exp([centre, lower, upper])
        sd = min(sd, 1) * lower
    ax.fill_between(grid, heights, color=color, alpha=0.25, linewidth=0)
    ax.plot(grid, heights, color=color, linewidth=1.2)
    ax.plot([lower, upper], [0.04, 0.04], color=INK, linewidth=2.2, solid_capstyle="butt")
    ax.plot([centre], [0.04], "o", color="white", markeredgecolor=INK, markersize=4, clip_on=False)
    digits = max(1 - int(np.floor(np.log10(sd))), 0) if 0 < sd < np.inf else 2
    form = f"z.{digits}f" if digits < 6 and abs(centre) < 1e5 else ".2g"
    summary = f"{centre:{form}} [{lower:{form}}, {upper:{form}}]"
    ax.text(
        0.5,
        0.99,
        summary,
        transform=ax.transAxes,
        ha="center",
        va="top",
        fontsize=FONT - 1.5,
        in_layout=False,
    )
    ax.set(ylim=(0, 1.3), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=3)
    if ratio:
        log_axis(ax)
    ax.tick_params(labelsize=FONT - 1)


def trace(fitted: Fitted, terms: object = None, most: int = 24, look: Look = PLAIN) -> Figure:
    look.refuse_sort()
    (keys, draws), copies = _selection(fitted, terms, look.outcomes), fitted.posterior.copies
    draws = within_copies(draws, copies)
    most, found = arguments.whole_number("most", most, 1, 100), diagnose(draws[keys.index])
    keys = keys.assign(ess=np.minimum(found.ess_bulk, found.ess_tail), rhat=found.rhat)
    caption = ["Chains that agree have like densities, overlap in the middle, and have ranks that follow the dashes."]
    if copies > 1:
        caption.append(f"Each of the {copies} imputed copies' draws are centred on zero, as their means should differ.")
    if len(keys) > most:
        count = min(most, _WORST)
        caption.append(f"These are the {count} of {len(keys):,} coefficients with the least effective sample size.")
        keys = keys.sort_values("ess", kind="stable", na_position="first")[:count]
    names = keys["term"] + ": " + keys["series"]
    size = (2.9, 1.0 + 0.17 * extent(names, 34)[1])
    canvas = Canvas(look, 3 * len(keys), 3, size, width_ratios=(1, 1.5, 0.8))
    for place, (index, key) in enumerate(keys.iterrows()):
        density, path, ranks = canvas.axes[3 * place : 3 * place + 3]
        _draw_chains(density, path, ranks, draws[index])
        canvas.heading(density, names[index], 34)
        canvas.heading(ranks, f"ESS {key['ess']:,.0f}, R-hat {key['rhat']:.3f}")
    for own, label in zip(
        canvas.axes[-3:], ("Value" if copies == 1 else "Value, less its copy's mean", "Draw", "Rank among all draws")
    ):
        own.set_xlabel(label, fontsize=FONT + 0.5)
    return canvas.finish("Densities, chains and ranks", caption, fitted.record.converged)


def _draw_chains(density: Axes, path: Axes, ranks: Axes, chains: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    count, length = chains.shape
    bins = np.argsort(np.argsort(chains, axis=None)).reshape(count, length) * _RANK_BINS // chains.size
    shares = crosstab(np.arange(count).repeat(length), bins.ravel(), None, (count, _RANK_BINS)) / length
    steps, edges = np.arange(0, length, -(-length // _MOST_STEPS)), np.linspace(0, 1, _RANK_BINS + 1)
    colors = plotting().colormaps["cividis"](np.linspace(0, 0.85, count))
    curves = [
        (density, summaries.densities(chains[:_MOST_DENSITIES], 64), 0.7),
        (path, (steps, chains[:, steps]), 0.4),
        (ranks, (edges.repeat(2)[1:-1], shares.repeat(2, axis=1)), 0.7),
    ]
    for ax, points, width in curves:  # one collection draws far quicker than a line for each chain
        lines = np.stack(np.broadcast_arrays(*points), axis=-1)
        ax.add_collection(LineCollection(lines, colors=colors, linewidths=width, alpha=0.75))
        ax.autoscale()
    density.set(yticks=[], ylim=(0, None))
    density.spines["left"].set_visible(False)
    density.locator_params(axis="x", nbins=4)
    ranks.axhline(1 / _RANK_BINS, color=INK, linewidth=0.9, linestyle="--")
    ranks.set(xlim=(0, 1), ylim=(0, max(2 / _RANK_BINS, 1.05 * ranks.dataLim.y1)))
    ranks.set_xticks([0, 1], ["lowest", "highest"])
    percent(ranks.yaxis, 2)
    path.margins(x=0)
    path.locator_params(nbins=4)
