"""A fit's effects in percentage points, and in plain sentences, for a reader who has not seen the model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from polytomy.display.sketch import Sketch, population_for, systematic
from polytomy.errors import listing, plural
from polytomy.model.model import Model
from polytomy.posterior.answer import Answer
from polytomy.posterior.effects import effects
from polytomy.posterior.fitted import Fitted

_MOST_LEVELS, _MOST_CHANGES, _MOST_NAMED = 12, 24, 3
_POINTS = ["mean", "sd", "lower", "upper"]


@dataclass(frozen=True)
class Story:
    answer: Answer
    table: pd.DataFrame  # in percentage points
    sentences: list[str]
    notes: list[str]


def predictors(model: Model) -> list[str]:
    """Those that vary, apart from the columns that only name groups."""
    used = {name for factor in model.specification.formula.factors for name in factor.variables}
    return [
        name
        for name, variable in model.variables.items()
        if name in used and (len(variable.levels or ()) > 1 or variable.low < variable.high)
    ]


def tell(fitted: Fitted, work: float) -> Story | None:
    """Each number moves across its middle half, so that its effect can be set beside a category's."""
    model, changes, count = fitted.model, dict[str, tuple[float, float] | None](), 0
    for name in predictors(model):
        levels = model.variables[name].levels
        contrasts = len(levels) - 1 if levels else 1
        if contrasts < _MOST_LEVELS and count + contrasts <= _MOST_CHANGES:
            changes[name], count = None if levels else _quartiles(fitted, name), count + contrasts
    if not changes:
        return None
    sketch = Sketch.of(fitted, population_for(fitted, {}, []), work / (count + len(changes)))
    answer = effects(sketch.fitted, changes, sketch.population)
    table = answer.table()
    table = table[["term", "contrast", "outcome"]].join(100 * table[_POINTS])
    sentences = [
        _sentence(_opening(model, name, contrast), rows)
        for (name, contrast), rows in table.groupby(["term", "contrast"], sort=False)
    ]
    notes = list(sketch.population.notes)
    if any(changes.values()):
        span = (
            "its lower quartile to its upper one, where these differ"
            if fitted.sample
            else "its least value to its greatest"
        )
        notes.append(f"A numeric predictor moves from {span}.")
    if omitted := [name for name in predictors(model) if name not in changes]:
        notes.append(f"Left out for length: {listing(omitted)}. effects() gives them.")
    return Story(answer, table, sentences, notes)


def _quartiles(fitted: Fitted, name: str) -> tuple[float, float]:
    variable = fitted.model.variables[name]
    if fitted.sample is not None:
        rows, weights = systematic(fitted.sample.weights, 50_000)
        values = np.asarray(fitted.sample.table[name])[rows].astype(float)
        low, high = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
        if low < high:
            digits = max(2 - int(np.floor(np.log10(high - low))), 0)
            measured = len(np.unique(values)) > 100  # otherwise the values may be codes, which must stay exact
            return (round(low, digits), round(high, digits)) if measured else (low, high)
    return variable.low, variable.high


def _opening(model: Model, name: str, contrast: str) -> str:
    levels = model.variables[name].levels
    for first in levels or ():  # a level may itself hold " - "
        if (second := contrast.removesuffix(f" - {first}")) in (levels or ()):
            return f"With {name} “{second}” rather than “{first}”"
    return f"With {name} at {contrast.replace(' - ', ' rather than ')}"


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
