"""Bounded work for pictures and the report: a systematic sample of the rows, and thinned draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polytomy.data.labels import label_text
from polytomy.data.table import Labels, Table
from polytomy.errors import plural
from polytomy.posterior.fitted import Fitted
from polytomy.posterior.population import Population, gather, make_grid

PICTURE_WORK = 4e8  # probabilities computed for one picture
_FEWEST_DRAWS, _FEWEST_ROWS = 400, 100


def systematic(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` rows, chosen in proportion to weight, and the weight that each stands for."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    running = np.cumsum(weights, dtype=float)
    step = running[-1] / count
    # A different offset in each step, or rows that repeat with some period could all be alike.
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) * step
    rows, hits = np.unique(np.searchsorted(running, marks), return_counts=True)
    return rows, hits * step


def typical(fitted: Fitted, names: Sequence[str]) -> dict[str, Any]:
    """Each number's mean, and each category's commonest level, or its first if the fit holds no rows."""
    values: dict[str, Any] = {}
    for name in names:
        variable = fitted.model.variables[name]
        values[name] = variable.levels[0] if variable.levels else variable.mean
        if fitted.sample and isinstance(column := fitted.sample.table[name], Labels):
            values[name] = column.levels[np.bincount(column.codes, fitted.sample.weights).argmax()]
    return values


def held_note(values: Mapping[str, Any]) -> list[str]:
    parts = [
        f"{name} = {label_text(float(f'{value:.4g}') if isinstance(value, float) else value)}"
        for name, value in values.items()
    ]
    more = f" and {len(parts) - 6} more" if len(parts) > 6 else ""
    return [f"Held at {', '.join(parts[:6])}{more}."] if parts else []


def population_for(fitted: Fitted, at: Mapping[str, Any], by: list[str]) -> Population:
    """The fitted rows or, if the fit holds none, one typical row for each group."""
    model = fitted.model
    if fitted.sample is not None or not all(name in model.variables for name in by):
        population = gather(fitted, None, at, by)
        averaged = population.whom and set(model.variables) - {*at, *by}
        note = f"Averaged over {population.whom}{', within each group' if by else ''}."
        return replace(population, notes=[note] if averaged else [])
    held = typical(fitted, [name for name in model.variables if name not in at and name not in by])
    ends = {name: [model.variables[name].low, model.variables[name].high] for name in by}
    table = make_grid(model, held | {name: model.variables[name].levels or ends[name] for name in by})
    ones = np.ones(len(table))
    return Population(table, ones, ones > 0, make_grid(model, at), by, "", held_note(held))


@dataclass(frozen=True)
class Sketch:
    fitted: Fitted
    population: Population

    @classmethod
    def of(cls, fitted: Fitted, population: Population, work: float) -> "Sketch":
        """Exact where `work` allows. Draws are given up first, then rows, evenly from every group of `by`."""
        table, size = population.table, len(fitted.model.categories)
        columns = fitted.model.design.fixed.dense_count
        pairs = work / (len(population.grid) * size * (1 + columns / 50))
        first, cell = table.distinct(table.columns)
        table, weights, notes = table.take(first), np.bincount(cell, population.weights), population.notes
        leaders, group = table.distinct(population.by)
        most = max(int(pairs / _FEWEST_DRAWS), _FEWEST_ROWS, 20 * len(leaders))
        if len(table) > most:
            table, weights = _sampled(table, weights, group, most // len(leaders))
            sampled = f"A systematic sample of {plural(len(table), 'row')} stands in for them"
            notes = [*notes, f"{sampled}; the intervals leave out the error that this adds."]
        draws = fitted.draws.thinned(max(int(pairs / len(table)), _FEWEST_DRAWS))
        reduced = replace(population, table=table, weights=weights, complete=weights > 0, notes=notes)
        return cls(replace(fitted, draws=draws), reduced)


def _sampled(table: Table, weights: np.ndarray, group: np.ndarray, each: int) -> tuple[Table, np.ndarray]:
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    samples = [(own, *systematic(weights[own], each)) for own in members]
    rows = np.concatenate([own[chosen] for own, chosen, _ in samples])
    return table.take(rows), np.concatenate([mass for _, _, mass in samples])
