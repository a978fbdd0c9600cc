"""Predictions and effects, sent to wherever the rows are."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polytomy.answers import predictions
from polytomy.answers.answer import Answer
from polytomy.answers.asked_changes import asked_changes
from polytomy.answers.averaging import NO_ROWS, Average
from polytomy.answers.combining import SCALES
from polytomy.answers.effects import effects
from polytomy.answers.merging import merged
from polytomy.answers.pooling import pooled
from polytomy.answers.population import Audience, Population, Question, gather
from polytomy.arguments import one_of
from polytomy.data.frames import is_dask
from polytomy.data.table import shown
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted
from polytomy.posterior.posterior import Posterior
from polytomy.rows.partitions import refuse_with_dask

EFFECT_SCALES = (*SCALES, "elasticity")


def ask_predictions(fitted: Fitted, data: Any, at: object, by: object, weights: object) -> Answer:
    fitted = _informed(fitted, data) if at else fitted
    question = Question.of(fitted, at, by, weights)
    if question.averaged:
        return averaged(predictions.averaged, fitted.posterior, gather(fitted, data, question))
    if is_dask(data) or (data is None and fitted.is_distributed):
        raise PolytomyError(
            "Row-by-row predict cannot be used with a Dask DataFrame: the result would gather every row. Give by= or "
            "at=, or write: data.map_partitions(lambda rows: fit.predict(rows).table(), "
            "meta=fit.predict(data.head(0)).table())"
        )
    audience = gather(fitted, data, question)
    copies = audience.populations
    if data is None and fitted.model.formula.count_columns:  # which the fit holds once for each category
        copies = [own.take(np.unique(own.table.rows, return_index=True)[1]) for own in copies]
    answer = predictions.row_by_row(audience.offered(fitted.posterior), copies)
    return replace(answer, notes=[*audience.notes, *answer.notes])


def ask_effects(
    fitted: Fitted, variables: object, data: Any, at: object, by: object, weights: object, scale: str, pairs: bool
) -> Answer:
    fitted = _informed(fitted, data)
    question = Question.of(fitted, at, [] if by is None else by, weights)
    if one_of("scale", scale, EFFECT_SCALES) == "elasticity":
        rows = fitted.given.data if data is None and fitted.given else data
        refuse_with_dask(rows, "scale='elasticity'", "the partitions' elasticities do not add up")
    first, *others = changes = asked_changes(fitted, variables, question.at, bool(pairs), scale)
    sets_the_rest = not others and set(fitted.model.variables) - set(question.at) == {first.variable}
    if fitted.sample is None and data is by is weights is None and sets_the_rest and first.values is not None:
        audience = gather(fitted, {first.variable: shown(first.values)[:1]}, question)  # any row will do
        audience = replace(audience, whom="", notes=[note for note in audience.notes if note != audience.whom])
    else:
        audience = gather(fitted, data, question)
    return averaged(partial(effects, changes), fitted.posterior, audience)


def averaged(average: Average, posterior: Posterior, audience: Audience) -> Answer:
    """Each partition or imputed copy answers for its own rows, and the answers are put together."""
    answer: Answer | None
    if audience.imputed:
        answer = pooled([average(*own) for own in audience.paired(posterior)])
    else:
        answer = audience.parts.reduce(
            partial(_if_any, partial(average, audience.offered(posterior))), partial(merged, posterior.model)
        )
    if answer is None:
        raise PolytomyError(NO_ROWS)
    rows_vary = bool(audience.imputed or (audience.parts.here and audience.population.resampling))
    return replace(answer, whom=audience.whom, notes=[*answer.notes, *audience.notes], rows_vary=rows_vary)


def _if_any(average: Callable[[Population], Answer], population: Population) -> Answer | None:
    return average(population) if (population.complete & (population.weights > 0)).any() else None


def _informed(fitted: Fitted, data: Any) -> Fitted:
    """A file may hold neither rows nor their patterns. The rows given are then the best guide to those."""
    if data is None or is_dask(data) or fitted.sample or fitted.patterns.quartiles or fitted.patterns.commonest:
        return fitted
    try:
        population = gather(fitted, data, Question.of(fitted)).population
    except PolytomyError:  # they lack a column that `at` sets, or the question itself will say what is wrong
        return fitted
    table, weights = population.table.take(population.complete), population.weights[population.complete]
    if not len(table):
        return fitted
    found = fitted.patterns_in(table, weights)
    return replace(fitted, kept_patterns=replace(found, values=fitted.patterns.values))
