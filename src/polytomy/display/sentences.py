"""A fit's effects in percentage points, and in plain sentences, for a reader who has not seen the model."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from polytomy.answers.answer import Answer
from polytomy.answers.asked_changes import vetted
from polytomy.answers.bounded import audience_for, bounded
from polytomy.answers.changes import Change, default_changes, middle_half
from polytomy.answers.effects import effects
from polytomy.answers.one_option import as_seen_by
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, listing, plural
from polytomy.fitting.result import Fitted
from polytomy.model.model import Model, Variable

_MOST_LEVELS, _MOST_CHANGES, _MOST_NAMED = 12, 24, 3
_POINTS = ["mean", "sd", "lower", "upper"]


@dataclass(frozen=True)
class Story:
    answer: Answer
    table: pd.DataFrame  # in percentage points
    sentences: list[str]
    notes: list[str]


def predictors(model: Model) -> list[str]:
    return [name for name in model.in_terms if _varies(model.variables[name])]


def _varies(variable: Variable) -> bool:
    return len(variable.levels or ()) > 1 or variable.low < variable.high


def tell(fitted: Fitted, work: float) -> Story | None:
    """The changes of `effects()`, but a slope is told across the middle half, to stand beside a category's effect."""
    model, changes, count = fitted.model, list[Change](), 0
    refusals, omitted, fixed, has_slope = list[PolytomyError](), [], [], False
    for name in predictors(model):
        try:
            fitted.patterns.refuse_alone([name])
        except PolytomyError as error:
            refusals.append(error)
            continue
        option = example_option(fitted, name) if model.varies_by_option(name) else None
        seen = fitted if option is None else as_seen_by(fitted, f"{name}.{option}")
        if not _varies(seen.model.variables[name]):  # an option always has the same value, so nothing is typical
            fixed.append(name)
            continue
        own = default_changes(seen, name)
        contrasts = sum(len(change.contrasts) for change in own)
        if contrasts >= _MOST_LEVELS or count + contrasts > _MOST_CHANGES:
            omitted.append(name)
            continue
        told = [replace(middle_half(seen, name) if change.is_slope else change, option=option) for change in own]
        try:
            changes += {tuple(change.pairs): vetted(fitted, change) for change in told}.values()
        except PolytomyError as error:
            refusals.append(error)
            continue
        has_slope |= own[0].is_slope
        count += contrasts
    if not changes:
        if refusals:
            raise refusals[0]
        return None
    audience = audience_for(fitted, {}, [])
    answer = bounded(partial(effects, changes), fitted.posterior, audience, work / (count + len(changes)))
    size, sides = len(model.categories), [(change, pair) for change in changes for pair in change.pairs]
    labels = [pair if model.variables[change.variable].levels else _rounded(*pair) for change, pair in sides]
    answer = replace(
        answer, keys=answer.keys | {"contrast": [" - ".join(pair) for pair in labels for _ in range(size)]}
    )
    if "option" in answer.keys:
        terms = [_name(change) for change, _ in sides for _ in range(size)]
        answer = replace(
            answer, keys={name: own for name, own in answer.keys.items() if name != "option"} | {"term": terms}
        )
    table = answer.table()
    table = table[["term", "contrast", "outcome"]].join(100 * table[_POINTS])
    openings = [_opening(model, change, *pair) for change, pair in sides]
    sentences = [_sentence(opening, table[place * size :][:size]) for place, opening in enumerate(openings)]
    notes = [f"Not shown: {error}" for error in refusals]
    if has_slope:
        span = (
            "lower quartile to its upper one, where these differ"
            if fitted.patterns.quartiles
            else "least value to its greatest"
        )
        notes.append(f"A numeric predictor moves from its {span}.")
    if fixed:
        notes.append(
            f"Not shown, as each option always has the same value: {listing(fixed)}. Name a change in effects()."
        )
    if omitted:
        notes.append(f"Left out for length: {listing(omitted)}. effects() gives them.")
    return Story(answer, table, sentences, [*audience.notes, *notes])


def example_option(fitted: Fitted, attribute: str) -> str:
    """The one whose attribute the report changes: of the most chosen, the first in which that varies."""
    model, sample = fitted.model, fitted.rows("The effect of an attribute")
    order = np.argsort(-np.bincount(model.outcomes(sample.table), sample.weights), kind="stable")
    options = [model.categories[place] for place in order[:_MOST_LEVELS]]
    seen = ((own, as_seen_by(fitted, f"{attribute}.{own}").model.variables[attribute]) for own in options)
    return next((own for own, variable in seen if _varies(variable)), options[0])


def _name(change: Change) -> str:
    return change.variable if change.option is None else f"{change.variable}.{change.option}"


def _opening(model: Model, change: Change, changed: str, original: str) -> str:
    name = change.variable
    subject = model.quoted(name) + (f" of the option “{change.option}”" if change.option else "")
    if model.variables[name].levels:
        return (
            f"With {subject}{':' * (name in model.titles or bool(change.option))} “{changed}” rather than “{original}”"
        )
    return "With {} at {} rather than {}".format(subject, *_rounded(changed, original))


def _rounded(*sides: str) -> list[str]:
    """Two numbers, to as few digits as show how far apart they are. Whole ones, which may be years, stay."""
    one, other = map(float, sides)
    decimals = max(1 - math.floor(math.log10(abs(one - other) or 1)), 0)
    return [label_text(round(own, decimals)) for own in (one, other)]


def _sentence(opening: str, rows: pd.DataFrame) -> str:
    clear = rows[(rows["lower"] > 0) | (rows["upper"] < 0)]
    if clear.empty:
        return f"{opening}, no category's probability is clearly different."
    parts: list[str] = []
    for row in clear.sort_values("mean", key=abs, ascending=False)[:_MOST_NAMED].itertuples():
        low, high = sorted([abs(row.lower), abs(row.upper)])
        digits = 1 if high >= 0.5 else 3
        direction = "more" if row.lower > 0 else "less"
        unit, interval = ("", "") if parts else (" percentage", "95% interval ")
        parts.append(
            f"“{row.outcome}” is {abs(row.mean):.{digits}f}{unit} points {direction} "
            f"likely ({interval}{low:.{digits}f} to {high:.{digits}f})"
        )
    more = len(clear) - len(parts)
    closing = f" The table below shows {plural(more, 'smaller difference')} too." if more else ""
    return f"{opening}, {'; '.join(parts)}.{closing}"
