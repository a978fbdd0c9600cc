"""Bounded work for pictures and the report: every row sets the level, and a sample gives the spread between draws."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polytomy.answers import questions
from polytomy.answers.answer import Answer
from polytomy.answers.averaging import Average
from polytomy.answers.changes import separate_values
from polytomy.answers.pooling import pooled
from polytomy.answers.population import Audience, Population, Question, gather
from polytomy.answers.settings import make_grid, setting, with_implied
from polytomy.data.labels import label_text
from polytomy.data.table import Labels, Table
from polytomy.errors import PolytomyError, listing
from polytomy.fitting.result import Fitted
from polytomy.posterior.posterior import Posterior
from polytomy.rows.counting import collapse
from polytomy.rows.partitions import Partitions

PICTURE_WORK = 4e8  # probabilities computed for one picture
_FEWEST_DRAWS, _FEWEST_ROWS = 400, 100
_FEWEST_ANCHORS, _ANCHOR_WORK = 7, 1e6  # points along a curve at which every row is averaged; points * rows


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


def typical(fitted: Fitted, names: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each number's mean, and each category's commonest level.

    `given` holds settings that stand. What one value determines follows it, as a region follows its state.
    """
    model, values = fitted.model, dict(given)
    for name in sorted(names, key=lambda name: (name not in given, -len(model.variables[name].levels or ()))):
        if name not in values:
            values[name] = _typical_value(fitted, name, [other for other in names if other not in given])
        for other, mapping in fitted.patterns.implied.get(name, {}).items():
            if other in names and mapping.get(label_text(values[name])) is not None:
                values.setdefault(other, mapping[label_text(values[name])])
    return {name: values[name] for name in names}


def _typical_value(fitted: Fitted, name: str, free: Sequence[str]) -> Any:
    variable = fitted.model.variables[name]
    if not variable.levels:
        return variable.mean
    unknown = [other for other, mapping in fitted.patterns.implied.get(name, {}).items() if not mapping]
    if unknown and not fitted.model.formula.has_in_term(name):
        return "a new level"  # which may lie in any region
    if lacking := [other for other in unknown if other in free]:
        raise PolytomyError(f"The saved file lacks {listing(lacking)} for each {name!r}. Set them all in at.")
    return fitted.patterns.commonest.get(name, variable.levels[0])


def held_note(values: Mapping[str, Any]) -> list[str]:
    parts = [
        f"{name} = {label_text(float(f'{value:.4g}') if isinstance(value, float) else value)}"
        for name, value in values.items()
    ]
    more = f" and {len(parts) - 6} more" if len(parts) > 6 else ""
    return [f"Held at {', '.join(parts[:6])}{more}."] if parts else []


def audience_for(fitted: Fitted, at: Mapping[str, Any], by: list[str]) -> Audience:
    """The fitted rows or, if the fit has none, one typical row for each group. Its notes are for a caption."""
    model, question = fitted.model, Question.of(fitted, at, by)
    if model.options:
        fitted.rows("A picture of choices")
    if fitted.sample is not None or fitted.is_distributed or not all(name in model.variables for name in by):
        audience = gather(fitted, None, replace(question, scope=", within each group" if by else ""))
        averaged = set(model.variables) - {*question.grid.columns, *by} or set(by) - set(model.variables)
        return replace(audience, whom="", notes=[audience.whom] if averaged and audience.whom else [])
    groups = make_grid(model, {name: separate_values(fitted, name) or _ends(fitted, name) for name in by})
    groups = groups.assign(with_implied(fitted, groups.columns))
    held = typical(fitted, [name for name in question.predictors if name not in groups.columns], {})
    table = groups.assign({name: setting(model, name, [value] * len(groups), "at") for name, value in held.items()})
    return Audience(Partitions(question.population(model, (table, np.ones(len(table))))), "", held_note(held))


def _ends(fitted: Fitted, name: str) -> list[float]:
    return [fitted.model.variables[name].low, fitted.model.variables[name].high]


def bounded(average: Average, posterior: Posterior, audience: Audience, work: float) -> Answer:
    """An average for a picture or the report."""
    if audience.parts.here is None:
        return questions.averaged(average, posterior.thinned(_FEWEST_DRAWS), audience)
    pairs = audience.paired(posterior)
    fewest = -(-_FEWEST_DRAWS // len(pairs))
    answers = [_within_work(average, own, population, work / len(pairs), fewest) for own, population in pairs]
    if not audience.imputed:
        return answers[0]
    count = min(own.shape[1] for own in answers)
    draws = [own.gather(np.asarray, own.shape[1])[:, :count] for own in answers]
    return pooled([replace(own.with_draws(kept), shape=(1, count)) for own, kept in zip(answers, draws)])


def _within_work(average: Average, posterior: Posterior, population: Population, work: float, fewest: int) -> Answer:
    """Exactly where `work` allows. Draws are given up first, down to `fewest`; then rows, evenly from every group."""
    model, distinct = posterior.model, collapse(population.table)
    pairs = work / (len(population.grid) * len(model.categories) * (1 + model.design.fixed.dense_count / 50))
    table, weights = distinct.table, distinct.totals(population.weights)
    shares = population.weights / np.maximum(weights, np.finfo(float).tiny)[distinct.place]
    resampling = population.resampling and population.resampling.merged(distinct.place, len(distinct), shares)
    whole = some = replace(population, table=table, weights=weights, complete=weights > 0, resampling=resampling)
    leaders, group = table.distinct(population.by)
    most = max(int(pairs / fewest), _FEWEST_ROWS, 20 * len(leaders))
    if len(table) > most:
        table, weights = _sampled(table, weights, group, most // len(leaders))
        some = replace(population, table=table, weights=weights, complete=weights > 0, resampling=None)
    thinned = posterior.thinned(max(int(pairs / len(table)), fewest))
    answer = average(thinned, some)
    if some is whole:
        return answer
    draws = answer.gather(np.asarray, thinned.count) + _shortfall(average, posterior, thinned, whole, some)
    return answer.with_draws(draws.clip(0, 1) if answer.kind == "predictions" else draws)


def _shortfall(
    average: Average, posterior: Posterior, thinned: Posterior, whole: Population, some: Population
) -> np.ndarray:
    """How far the sample's averages lie from those of all rows, at the posterior mean. It varies little by draw.

    For a survey it also holds each thinned draw's error from the sampling of those rows.
    """
    centre = resampled = posterior.at_mean()
    blends = np.ones((1, 1))
    if whole.resampling and thinned.multipliers is not None:  # a draw with no resample, and then one with each
        count = len(thinned.multipliers)
        resampled = replace(posterior.at_mean(1 + count), multipliers=np.eye(count, 1 + count, 1))
        blends = np.vstack([1 - thinned.multipliers.sum(axis=0, dtype=float), thinned.multipliers])
    along, places = next(iter(whole.grid.columns.values()), None), np.arange(len(whole.grid))
    count = max(_FEWEST_ANCHORS, min(int(_ANCHOR_WORK / len(whole.table) / resampled.count), len(places)))
    anchors = places if isinstance(along, Labels) else np.unique(np.linspace(0, places[-1], count).round().astype(int))
    full = average(resampled, replace(whole, grid=whole.grid.take(anchors))).gather(np.asarray, resampled.count)
    gaps = full - average(centre, replace(some, grid=some.grid.take(anchors))).mean()[:, None]
    between = np.array([np.interp(places, anchors, own) for own in np.eye(len(anchors))]).T
    return (between @ gaps.reshape(len(anchors), -1)).reshape(-1, resampled.count) @ blends


def _sampled(table: Table, weights: np.ndarray, group: np.ndarray, each: int) -> tuple[Table, np.ndarray]:
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    samples = [(own, *systematic(weights[own], each)) for own in members]
    rows = np.concatenate([own[chosen] for own, chosen, _ in samples])
    return table.take(rows), np.concatenate([mass for _, _, mass in samples])
