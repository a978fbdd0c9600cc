"""One self-contained HTML file about a fit, for a colleague to read."""

import base64
import html
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd

from polytomy.answers.bounded import audience_for, bounded
from polytomy.answers.changes import separate_values
from polytomy.answers.predictions import averaged
from polytomy.atomic import PathLike, check_writable, replacing
from polytomy.checks.findings import check
from polytomy.display import sentences, text
from polytomy.display.description import baselines, convergence, description, scale_lines
from polytomy.display.palette import Palette
from polytomy.display.plots import curves, estimates, graph, groups, parameters, regions, reliability
from polytomy.display.plots.canvas import Figure, plotting
from polytomy.display.tables import printable, render
from polytomy.errors import PolytomyError, listing
from polytomy.fitting.result import Fitted
from polytomy.version import __version__

Section = Callable[[Fitted, Palette], Iterator[str]]

_WORK = 1e8  # probabilities computed for one picture
_MOST_CURVES, _MOST_GROUP_TERMS, _LONG_TABLE = 4, 2, 40
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(fitted: Fitted, palette: Palette, path: PathLike) -> None:
    plotting()
    check_writable(path)
    sections = {title: body for title, part in _SECTIONS.items() if (body := _written(part, fitted, palette))}
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    style = files("polytomy.display").joinpath("report.css").read_text("utf-8")
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        _tag("title", fitted.model.formula.text),
        f"<style>\n{style}</style>\n</head>\n<body>",
        _tag("h1", fitted.model.titles.get(fitted.model.outcome, fitted.model.formula.text)),
        *(_tag("p", warning, "alarm") for warning in fitted.warnings),
        "<nav>" + "".join(f'<a href="#{anchors[title]}">{title}</a>' for title in sections) + "</nav>",
        *(f'<section id="{anchors[title]}">\n<h2>{title}</h2>\n{body}\n</section>' for title, body in sections.items()),
        f"<footer>Made with polytomy {__version__}, seed {fitted.posterior.seed}.</footer>\n</body>\n</html>\n",
    ]
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines), encoding="utf-8")


def _written(section: Section, fitted: Fitted, palette: Palette) -> str:
    """A question that this model cannot answer costs the rest of its section, not the report."""
    parts = []
    try:
        for part in section(fitted, palette):
            parts.append(part)
    except PolytomyError as error:
        parts.append(_tag("p", f"Not shown: {error}", "aside"))
    return "\n".join(parts)


def _tag(name: str, content: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{html.escape(printable(content))}</{name}>"


def _bullets(items: Iterable[str]) -> str:
    return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def _folded(summary: str, content: str) -> str:
    return f"<details>{_tag('summary', summary)}{content}</details>"


def _picture(figure: Figure, alternative: str) -> str:
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) if not axis.get_label_text()):
        axis.set_label_coords(0.5, 0.5)  # or matplotlib would measure every tick, again and again, to place no text
    width, height = np.round(100 * figure.get_size_inches()).astype(int)
    source = "data:image/png;base64," + base64.b64encode(figure.png(150)).decode()
    size = f'width="{width}" height="{height}"'
    return f'<figure><img alt="{html.escape(printable(alternative))}" {size} src="{source}"></figure>'


def _fitted(fitted: Fitted, palette: Palette) -> Iterator[str]:
    model, sample = fitted.model, fitted.sample
    yield _bullets(description(fitted))
    if model.titles:
        yield render(pd.DataFrame({"column": list(model.titles), "title": list(model.titles.values())}), "html")
    if sample is None:
        yield _tag("p", "This fit holds no rows, so there are no observed shares and no checks.", "aside")
        return
    outcomes, size = model.outcomes(sample.table), len(model.categories)
    weights = np.bincount(outcomes, sample.weights, size)
    weighted = model.specification.survey_weights
    counts = np.bincount(outcomes, minlength=size) if weighted else weights
    shares = {"share": weights / weights.sum()}
    yield render(pd.DataFrame({"category": model.categories, "observations": counts} | shares), "html")
    if weighted:
        yield _tag("p", f"Shares are weighted by {weighted!r}.", "aside")


def _notes(fitted: Fitted, palette: Palette) -> Iterator[str]:
    if fitted.record.notes:
        yield _bullets(fitted.record.notes)


def _effects(fitted: Fitted, palette: Palette) -> Iterator[str]:
    if story := sentences.tell(fitted, 3 * _WORK):
        yield _tag("p", "Each comparison changes one predictor and leaves the others as they are.")
        yield _bullets(story.sentences)
        yield _tag("p", " ".join([*story.notes, "These are associations, and need not be causes."]), "aside")
        answer = replace(story.answer, notes=fitted.warnings)
        yield _picture(estimates.plot(answer, palette), "Effects in percentage points, with intervals")
        yield _folded("Table of effects, in percentage points", render(story.table, "html"))


def _probabilities(fitted: Fitted, palette: Palette) -> Iterator[str]:
    model, names = fitted.model, sentences.predictors(fitted.model)
    most = _MOST_CURVES if len(model.categories) <= 8 else 2
    for name in names[:most]:
        try:
            name += f".{sentences.example_option(fitted, name)}" if model.varies_by_option(name) else ""
            asked = curves.Asked(name, work=_WORK)
            if model.tree.scales:
                yield _picture(curves.shares(fitted, palette, asked), f"Shares by {model.title(name)}")
            yield _picture(curves.curves(fitted, palette, asked), f"Probabilities by {model.title(name)}")
        except PolytomyError as error:
            yield _tag("p", f"Not shown: {error}", "aside")
    if names[most:]:
        yield _tag("p", f"Not drawn: {listing(names[most:])}. plot.curves() draws any of them.", "aside")
    if len(names) == 2 and not model.options and all(separate_values(fitted, name) is None for name in names):
        yield _picture(regions.regions(fitted, palette, names[0], names[1]), "The most likely category")
    if not names and not model.design.groups:
        answer = bounded(averaged, fitted.posterior, audience_for(fitted, {}, []), _WORK)
        yield _picture(estimates.plot(replace(answer, notes=fitted.warnings), palette), "Each category's probability")


def _groups(fitted: Fitted, palette: Palette) -> Iterator[str]:
    names = list(dict.fromkeys(group.name for group in fitted.model.design.groups)) if fitted.sample else []
    if (choices := fitted.model.specification.choices) and not choices.has_names:
        return
    for name in names[:_MOST_GROUP_TERMS]:
        yield _picture(groups.groups(fitted, palette, name, work=_WORK), f"Estimates and raw shares by {name}")
    if others := names[_MOST_GROUP_TERMS:]:
        yield _tag("p", f"Not drawn: {listing(others)}. plot.groups() draws any of them.", "aside")


def _checks(fitted: Fitted, palette: Palette) -> Iterator[str]:
    if fitted.sample is not None:
        checked = check(fitted)
        yield text.check_page(checked).html()
        picture = reliability.draw_calibration(fitted, palette, checked.calibration, most=12)
        yield _picture(picture, "Observed shares against predicted probabilities")


def _coefficients(fitted: Fitted, palette: Palette) -> Iterator[str]:
    heading = [text.heading("Log odds"), *baselines(fitted.model)]
    yield _tag("p", " ".join([*(f"{line}." for line in heading), *scale_lines(fitted.model)]))
    table = text.summary_table(fitted)
    whole = render(table, "html")
    yield _folded(f"Table of all {len(table):,} coefficients", whole) if len(table) > _LONG_TABLE else whole
    yield _picture(parameters.posterior(fitted, palette, most=24), "Posterior densities of the coefficients")


def _model(fitted: Fitted, palette: Palette) -> Iterator[str]:
    yield _picture(graph.graph(fitted, palette), "The outcome tree, the priors and the likelihood")


def _convergence(fitted: Fitted, palette: Palette) -> Iterator[str]:
    yield _tag("p", convergence(fitted), "" if fitted.record.converged else "alarm")
    yield _picture(parameters.trace(fitted, most=3), "Chains and rank histograms")


_SECTIONS: dict[str, Section] = {
    "What was fitted": _fitted,
    "Notes": _notes,
    "Effects": _effects,
    "Probabilities": _probabilities,
    "Groups": _groups,
    "Checks": _checks,
    "Coefficients": _coefficients,
    "Model": _model,
    "Convergence": _convergence,
}
