"""Predictions and effects, sent to wherever the rows are."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from polytomy.data.frames import is_dask
from polytomy.posterior import effects as local_effects
from polytomy.posterior import predictions
from polytomy.posterior.answer import Answer
from polytomy.posterior.averaging import Average
from polytomy.posterior.fitted import Fitted
from polytomy.posterior.population import gather


def predict(fitted: Fitted, data: Any, at: object, by: object, weights: object) -> Answer:
    if at or by is not None or weights is not None:
        return _average(predictions.averaged, fitted, data, at, by, weights)
    if _elsewhere(fitted, data):
        from polytomy.posterior import distributed

        raise distributed.row_by_row_refusal()
    return predictions.row_by_row(fitted, gather(fitted, data, at))


def effects(fitted: Fitted, variables: object, data: Any, at: object, by: object, weights: object) -> Answer:
    changes = local_effects.asked_changes(fitted, variables, list(at) if isinstance(at, Mapping) else [])
    return _average(partial(local_effects.effects, changes), fitted, data, at, by, weights)


def _average(average: Average, fitted: Fitted, data: Any, at: object, by: object, weights: object) -> Answer:
    if _elsewhere(fitted, data):
        from polytomy.posterior import distributed

        return distributed.averaged(average, fitted, data, at, by, weights)
    return average(fitted, gather(fitted, data, at, by, weights, averaged=True))


def _elsewhere(fitted: Fitted, data: Any) -> bool:
    return is_dask(fitted.source.data if data is None and fitted.source else data)
