"""What a table holds: fits, answers and observed shares, each as estimates with a row and a column."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from polytomy.answers.answer import Answer
from polytomy.answers.coefficients import coefficients
from polytomy.data.labels import label_text, short_text
from polytomy.fitting.result import Fitted
from polytomy.model.choice_node import ChoiceNode
from polytomy.model.coefficients import SPREADS, Wanted, scale_sides
from polytomy.model.design.columns import Columns, Piece
from polytomy.model.formula.expressions import Factor
from polytomy.posterior.coefficients import node_parts

_TERMS, _INTERCEPT, _CUTS, _SDS = range(4)  # the order of a model's rows


@dataclass(frozen=True)
class Row:
    label: str
    heading: str = ""  # of the run of rows that it belongs to
    part: int = _TERMS


@dataclass(frozen=True)
class Entry:
    row: Row
    column: tuple[str, str]  # the outcome, and what it is against
    figures: tuple[float, float, float, float] | None = None  # centre, sd, lower and upper; None for a reference level
    unit: str = ""  # an answer's, or "count"

    @property
    def is_share(self) -> bool:
        return self.unit in ("probability", "difference")


@dataclass(frozen=True)
class Asked:
    scale: str
    level: float
    interval: str
    titles: Mapping[str, str]
    reference: object = None


def of_fit(fitted: Fitted, asked: Asked) -> Iterator[Entry]:
    model, answer = fitted.model, coefficients(fitted, asked.reference, asked.scale, levels=False)
    titles, table = {**model.titles, **asked.titles}, answer.table(asked.level, asked.interval)
    rows, references = {}, {}
    for fixed in (node.fixed.base if isinstance(node, ChoiceNode) else node.design.fixed for node in model.nodes):
        names = iter(fixed.names)
        for piece in fixed.pieces:
            reference, own = _rows_of(fixed, piece, titles)
            for row in own:
                rows[name := next(names)], references[name] = row, reference
    wanted, figures = Wanted(model.tree.reference(asked.reference), asked.scale, levels=False), table.itertuples()
    for index, node in enumerate(model.nodes):
        parts = node_parts(fitted.posterior, index, wanted)
        # A scale's cuts and a node's sds stand in its first column.
        first = scale_sides(model.tree, node.fork) if node.fork.family.is_scale else None
        first = first or next(((own.outcome, own.versus) for own in parts if own.kind == "fixed"), ("", ""))
        for part, own in zip([each for each in parts for _ in each.terms], figures):
            column = (part.outcome, part.versus) if part.kind == "fixed" else first
            if part.kind == "cut":
                row = Row(part.outcome, "Cuts", _CUTS)
            elif part.kind in SPREADS:
                row = Row(own.term, SPREADS[part.kind], _SDS)
            else:
                row = rows[own.term]
                if reference := references[own.term]:
                    yield Entry(reference, column)
            if part.kind == "by cut":
                row = Row(f"{row.label}, {part.outcome}" if row.heading else part.outcome, row.heading or row.label)
            centre = own.median if answer.centre == "median" and part.kind not in SPREADS else own.mean
            yield Entry(row, column, (centre, own.sd, own.lower, own.upper))


def _rows_of(fixed: Columns, piece: Piece, titles: Mapping[str, str]) -> tuple[Row | None, list[Row]]:
    """A piece's reference level, if it has one, and a row for each of its columns."""
    if not piece.factors:
        return None, [Row("Intercept", part=_INTERCEPT)]
    heading = " × ".join(_title(fixed.factors[factor], titles) for factor in piece.spelling)
    parts = []
    for factor in piece.factors:
        coding = fixed.codings[factor]
        numbered = [str(index + 1) for index in range(coding.width)] if coding.basis else [""]
        parts.append(coding.levels[factor not in piece.full :] if coding.levels else numbered)
    labels = [
        " × ".join(filter(None, (own[piece.factors.index(f)] for f in piece.spelling))) for own in product(*parts)
    ]
    levels = fixed.codings[piece.factors[0]].levels
    reference = Row(levels[0], heading) if levels and len(piece.factors) == 1 and not piece.full else None
    return reference, [Row(label, heading) if label else Row(heading) for label in labels]


def _title(factor: Factor, titles: Mapping[str, str]) -> str:
    return titles.get(factor.text) or titles.get(factor.bare or "", factor.text)


def of_answer(answer: Answer, asked: Asked) -> Iterator[Entry]:
    table = answer.table(asked.level, asked.interval)
    figures = zip(table[answer.centre], table["sd"], table["lower"], table["upper"])
    rows, columns = _places(table[list(answer.keys)], {**answer.titles, **asked.titles}, answer.subject or "All")
    for row, column, own in zip(rows, columns, figures):
        yield Entry(row, column, own, answer.unit)


def of_shares(table: pd.DataFrame, asked: Asked) -> list[Entry]:
    """From `tabulate`, with a last column for what each row's shares are of."""
    titles, table = {**table.attrs.get("titles", {}), **asked.titles}, table[table["share"].notna()]
    rows, columns = _places(table.iloc[:, : list(table).index("outcome") + 1], titles, "All")
    figures = table.assign(sd=np.nan).reindex(columns=["share", "sd", "lower", "upper"]).itertuples(index=False)
    entries = [Entry(row, column, tuple(own), "probability") for row, column, own in zip(rows, columns, figures)]
    sums = (
        table.assign(n=table.get("n", table["count"])).groupby(pd.factorize(pd.Series(rows))[0])[["share", "n"]].sum()
    )
    heading = "Total" if table.attrs.get("weights") else "N"
    for row, (share, count) in zip(dict.fromkeys(rows), sums.itertuples(index=False)):
        if np.isclose(share, 1):  # or else some categories were filtered out, and their respondents with them
            entries.append(Entry(row, (heading, ""), (count, np.nan, np.nan, np.nan), "count"))
    return entries


def _places(keys: pd.DataFrame, titles: Mapping[str, str], whole: str) -> tuple[list[Row], list[tuple[str, str]]]:
    """Outcomes run across. Of the other keys the last names a row, and the rest its heading."""
    texts = {name: _distinct_texts(keys[name].tolist()) for name in keys}
    blank = [""] * len(keys)
    columns = list(zip(texts.pop("outcome", blank), texts.pop("versus", blank)))
    if "term" in texts:
        texts["term"] = [titles.get(term, term) for term in texts["term"]]
    if "contrast" in texts:
        texts["contrast"] = ["per unit" if own == "slope" else own for own in texts["contrast"]]
    # An effect within groups reads best as one change over its groups.
    names = sorted(texts, key=lambda name: name not in ("term", "contrast"))
    if not names:
        return [Row(whole)] * len(keys), columns
    *outer, last = names
    rows = []
    for values in zip(*(texts[name] for name in names)):
        said = [
            own if name in ("term", "contrast") else f"{titles.get(name, name)}: {own}"
            for name, own in zip(outer, values)
        ]
        named = [] if last in ("term", "contrast") else [titles.get(last, last)]
        rows.append(Row(values[-1], ", ".join([*said, *(f"by {own}" if said else own for own in named)])))
    return _numbered(rows, columns), columns


def _distinct_texts(values: list[Any]) -> list[str]:
    """Short ones, unless those would make two values one."""
    short, full = list(map(short_text, values)), list(map(label_text, values))
    return short if len(set(short)) == len(set(full)) else full


def _numbered(rows: list[Row], columns: list[tuple[str, str]]) -> list[Row]:
    """Rows of data may share a name, but each needs a line of its own."""
    places = list(zip(rows, columns))
    totals, seen, numbered = Counter(places), Counter[object](), []
    for place in places:
        seen[place] += 1
        row = place[0]
        numbered.append(replace(row, label=f"{row.label} (no. {seen[place]})") if totals[place] > 1 else row)
    return numbered
