"""What happens to every option's share when an attribute of one option changes."""

from functools import partial
from typing import Any

import numpy as np

from polytomy.answers.averaging import Averager
from polytomy.answers.changes import Change, compared, nudges
from polytomy.data.choices import tasks
from polytomy.data.table import Table
from polytomy.model.model import Model
from polytomy.posterior.choice_predictor import ChoicePredictor
from polytomy.posterior.predictor import Predictor


def changed_options(model: Model, change: Change) -> list[str]:
    return list(model.categories) if change.option is None else [change.option]


def option_effects(change: Change, averager: Averager, predictor: Predictor, cells: slice) -> list[np.ndarray]:
    """(cells, categories, draws), for each contrast and within it for each changed option."""

    def gains(place: int | None = None) -> np.ndarray:
        return averager.average(lambda own: partial(_gains, change, place, own), predictor, cells)

    sides = [np.zeros(1), gains()] if change.values is None else list(map(gains, range(len(change.values))))
    if change.is_ratio:
        shares = averager.probabilities(predictor, cells)[:, None]
        sides = [shares + own for own in sides]
    return [own for contrast in compared(change, sides) for own in contrast.swapaxes(0, 1)]


def _gains(
    change: Change, place: int | None, predictor: Predictor, table: Table, cells: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    assert isinstance(predictor, ChoicePredictor) and predictor.model.options
    model, name, rates, anchor = predictor.model, change.variable, None, None
    table = predictor.model.options.settled(table)
    shape = len(table), tasks.slots(table)
    if place is not None:  # among the change's values
        changed = {own: values[np.full(shape, place)] for own, values in change.moving.items()}
    elif change.shift is not None:
        changed = {name: np.asarray(table[name]) + change.shift}
    else:
        values, anchor = np.asarray(table[name], float), table
        nudged = values + nudges(model, name, tasks.pairs(table)).reshape(shape)
        changed, rates = {name: nudged}, (values if change.is_elasticity else 1) / (nudged - values)
    before: Any = predictor.design(table)
    after: Any = predictor.design(table.assign(changed), anchor)
    options = np.array(list(map(model.categories.index, changed_options(model, change))))
    return predictor.one_at_a_time(before, after, options, cells, weights, rates)
