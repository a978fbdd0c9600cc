"""What `print` and a notebook show of a fit or an answer."""

import html
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polytomy.answers.answer import Answer
from polytomy.answers.coefficients import coefficients
from polytomy.checks.calibration import OVERALL
from polytomy.checks.findings import Checked
from polytomy.data.labels import label_text
from polytomy.display.description import baselines, convergence, description, scale_lines
from polytomy.display.tables import printable, render
from polytomy.errors import listing, plural
from polytomy.fitting.result import Fitted
from polytomy.model.coefficients import SCALES, SPREADS

MOST_ROWS = 200
_DETAIL = ["mode", "mcse", "ess_tail"]


@dataclass(frozen=True)
class Page:
    """Paragraphs of lines, and tables, from top to bottom."""

    parts: Sequence[Sequence[str] | pd.DataFrame]

    def text(self) -> str:
        def wrapped(line: str) -> str:
            return textwrap.fill(
                printable(line), 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )

        blocks = (
            render(part) if isinstance(part, pd.DataFrame) else "\n".join(map(wrapped, part)) for part in self.parts
        )
        return "\n\n".join(filter(None, blocks))

    def html(self) -> str:
        def block(part: Sequence[str] | pd.DataFrame) -> str:
            if isinstance(part, pd.DataFrame):
                return render(part, "html")
            return "".join(f'<p style="margin:0.5em 0">{html.escape(printable(line))}</p>' for line in part)

        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(block, self.parts))}</div>'


def note_lines(notes: Sequence[str]) -> list[str]:
    return [f"Note: {note}" for note in notes]


def readable(table: pd.DataFrame, answer: Answer) -> pd.DataFrame:
    """The columns of the answer's table that a person reads; programs get them all."""
    hidden = ["median"] if answer.centre == "mean" else ["mean", "sd"]
    table = table.drop(columns=[*hidden, *(_DETAIL if answer.kind == "coefficients" else ())])
    if answer.kind == "coefficients" and answer.converged:
        table = table.drop(columns=["ess_bulk", "rhat"])
    table.attrs["searched"] = answer.searched
    return keyed(table, len(answer.keys))


def by_outcome(table: pd.DataFrame, answer: Answer) -> pd.DataFrame:
    """Coefficients under a heading for each outcome, in place of the two columns that would repeat it."""
    if answer.row_kinds is None or not {"outcome", "versus", "term"} <= set(answer.keys):
        return table
    named = {"cut": "Cuts", **SPREADS}
    has_nodes = table["outcome"][answer.row_kinds == "scale"].nunique() > 1
    headings = [
        named[kind] + f", among {outcome}" * (kind in SPREADS and has_nodes)
        if kind in named
        else f"{outcome} vs {versus}"
        for kind, outcome, versus in zip(answer.row_kinds, table["outcome"], table["versus"])
    ]
    grouped = table.assign(term=table["term"].mask(answer.row_kinds == "cut", table["outcome"]))
    grouped = keyed(grouped.drop(columns=["outcome", "versus"]), 1)
    grouped.attrs["sections"] = {at: own for at, own in enumerate(headings) if not at or own != headings[at - 1]}
    return grouped


def keyed(table: pd.DataFrame, keys: int) -> pd.DataFrame:
    """Say how many columns are keys. They bear the user's names, which say nothing of their digits."""
    table.attrs["keys"] = keys
    return table


def title_lines(titles: Mapping[str, str], names: Iterable[str]) -> list[str]:
    """What the names in a table stand for."""
    return [
        f"{name}: {titles[name]}"
        for name in dict.fromkeys(names)
        if name in titles and titles[name].lower() != name.lower()
    ]


def answer_heading(answer: Answer, level: float = 0.95, interval: str = "hdi") -> list[str]:
    named = answer.titles if answer.kind == "coefficients" else [*answer.keys, *answer.keys.get("term", ())]
    return [heading(answer.title, level, interval), *title_lines(answer.titles, named)]


def heading(title: str, level: float = 0.95, interval: str = "hdi") -> str:
    return f"{title}, with {interval_name(level, interval)}"


def interval_name(level: float, interval: str) -> str:
    return f"{100 * level:g}% {'highest-density' if interval == 'hdi' else 'equal-tailed'} intervals"


def answer_page(answer: Answer) -> Page:
    shown = answer.head(MOST_ROWS)
    more = [f"... and {plural(len(answer) - len(shown), 'more row')} in table()."] if len(shown) < len(answer) else []
    return Page(
        [answer_heading(shown), by_outcome(readable(shown.table(), shown), shown), [*more, *note_lines(answer.notes)]]
    )


def summary_table(fitted: Fitted, level: float = 0.95, interval: str = "hdi", **asked: Any) -> pd.DataFrame:
    """The coefficients without the single levels of group terms, and with a survey's design effects."""
    answer = replace(coefficients(fitted, levels=False, **asked), converged=fitted.record.converged)
    table = readable(answer.table(level, interval), answer)
    if fitted.record.adjustment and asked.get("scale") != "standardized":
        plain = coefficients(fitted, levels=False)
        known = pd.DataFrame(plain.keys)[~np.isin(plain.row_kinds, list(SPREADS))].assign(
            deff=fitted.record.adjustment.design_effects
        )
        table = table.merge(known, how="left")
    # A long scale goes by its ends, or its name would be wider than the rest of the table.
    tree = fitted.model.tree
    short = {tree.name(fork.categories): tree.ends(fork) for fork in tree.scales if len(fork.branches) > 3}
    return by_outcome(table.replace({"outcome": short, "versus": short}) if short else table, answer)


def fit_page(fitted: Fitted, notes: bool = True, level: float = 0.95, interval: str = "hdi", **asked: Any) -> Page:
    """`asked` holds arguments of `coefficients`."""
    table = summary_table(fitted, level, interval, **asked)
    title = heading(SCALES[asked.get("scale", "log_odds")], level, interval)
    hidden = ["Each group's own effects are in the full table of coefficients."] if fitted.model.design.groups else []
    closing = [
        *scale_lines(fitted.model, asked.get("scale", "log_odds")),
        *hidden,
        *note_lines(fitted.record.notes if notes else []),
        convergence(fitted),
    ]
    return Page(
        [
            description(fitted),
            title_lines(fitted.model.titles, fitted.model.titles),
            [title, *baselines(fitted.model)],
            table,
            closing,
        ]
    )


def check_page(checked: Checked) -> Page:
    findings = [f"Finding: {finding}" for finding in checked.findings] or ["The checks found no fault."]
    overall = checked.shares[checked.shares["variable"] == OVERALL].drop(columns=["variable", "bin", "count"])
    confusion = checked.confusion.round().rename_axis(index="").reset_index(allow_duplicates=True)
    tests = checked.proportional_odds
    tests = tests.drop(columns="scale") if tests["scale"].nunique() == 1 else tests
    odds = [["Tests of proportional odds: a small p says that the term's slope differs from cut to cut"], tests] * bool(
        len(tests)
    )
    return Page(
        [
            findings,
            checked.remarks,
            *odds,
            ["Shares observed and predicted, with the 95% range in replicated data"],
            overall,
            ["Observed categories (down) by the most likely one out of sample (across)"],
            keyed(confusion, len(confusion.columns)),
        ]
    )


def codebook(frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each column of a file that was read."""

    def holds(values: pd.Series) -> str:
        known = values.dropna()
        if values.dtype.kind in "iufM" and len(known):
            return f"{label_text(known.min())} to {label_text(known.max())}"
        return listing(values.cat.categories if values.dtype == "category" else known.unique().tolist(), 4)

    titles, columns = frame.attrs["titles"], [values for _, values in pd.DataFrame(frame).items()]
    table = {
        "column": list(frame.columns),
        "answers": [values.count() for values in columns],
        "values": [textwrap.shorten(holds(values), 60, placeholder=" ...") for values in columns],
    }
    return pd.DataFrame(table | ({"title": [titles.get(name, "") for name in frame.columns]} if titles else {}))
