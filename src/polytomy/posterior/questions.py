"""Predictions and effects, sent to wherever the rows are."""

from typing import Any

from polytomy.data.frames import is_dask
from polytomy.posterior import effects as local_effects
from polytomy.posterior import predictions
from polytomy.posterior.answer import Answer
from polytomy.posterior.fitted import Fitted
from polytomy.posterior.population import gather


def predict(fitted: Fitted, data: Any, at: object, by: object, weights: object) -> Answer:
    if _elsewhere(fitted, data):
        from polytomy.posterior import distributed

        return distributed.predict(fitted, data, at, by, weights)
    return predictions.predict(fitted, data, at, by, weights)


def effects(fitted: Fitted, variables: object, data: Any, at: object, by: object, weights: object) -> Answer:
    if _elsewhere(fitted, data):
        from polytomy.posterior import distributed

        return distributed.effects(fitted, variables, data, at, by, weights)
    return local_effects.effects(fitted, variables, gather(fitted, data, at, by, weights))


def _elsewhere(fitted: Fitted, data: Any) -> bool:
    return is_dask(fitted.source.data if data is None and fitted.source else data)
