"""Average changes in probability: slopes for numbers, and contrasts between values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polytomy.answers.answer import Answer
from polytomy.answers.averaging import Averager, Summand, averager_for
from polytomy.answers.changes import LEAST_PROBABILITY, Change, compared, is_linear, nudges
from polytomy.answers.option_effects import changed_options, option_effects
from polytomy.answers.population import Population
from polytomy.data.choices.tasks import pairs
from polytomy.data.table import Column, Table
from polytomy.engine.devices import to_host
from polytomy.errors import PolytomyError
from polytomy.model import limits
from polytomy.model.model import Model
from polytomy.posterior.posterior import Posterior
from polytomy.posterior.predictor import Move, Predictor

_EVERY_OPTION = "all"  # whose value changes, if it describes the whole task
_TINY_STEP = 0.001  # of a predictor's range

Contrast = tuple[Averager, Predictor]  # with the change's values as its slowest settings
Sides = dict[str, np.ndarray]  # for each linear term that a contrast moves, its two values


def effects(changes: Sequence[Change], posterior: Posterior, population: Population) -> Answer:
    """Of changes that have been `vetted`."""
    model, size = posterior.model, len(posterior.model.categories)
    averager = averager_for(population, model)
    predictor = averager.predictor(posterior)
    contrasts: dict[int, Contrast] = {}
    linear: dict[int, Sides] = {}
    notes = averager.notes(predictor)
    for place, change in enumerate(changes):
        notes += change.notes
        if change.values is None or model.varies_by_option(change.variable):
            continue
        if not change.is_ratio and all(_is_shiftable(*own, averager, model) for own in change.moving.items()):
            linear[place] = {name: np.asarray(values, float) for name, values in change.moving.items()}
            notes += averager.setting(change.moving).notes(predictor) if model.formula.each else []
        else:
            settings = averager.setting(change.moving)
            settings.check(model)
            contrasts[place] = settings, settings.predictor(posterior, compares_settings=True)
            notes += settings.notes(contrasts[place][1])
    labels = [
        (change, contrast, option)
        for change in changes
        for contrast in change.contrasts
        for option in (changed_options(model, change) if model.varies_by_option(change.variable) else [_EVERY_OPTION])
        for _ in range(size)
    ]
    cell_size = max(len(labels), 0 if model.options else (size - 1) * size) * posterior.count
    remedy = "Ask about fewer variables"
    remedy += ", or about one option's attribute, such as 'cost.air'." if model.options else "."
    limits.check_memory(40.0 * cell_size, "These effects", remedy)
    asked, contrasted, options = zip(*labels * len(averager))
    keys = averager.keys(len(labels)) | {"term": [change.variable for change in asked], "contrast": list(contrasted)}
    if changes_options := any(model.varies_by_option(change.variable) for change in changes):
        keys = {f"{name}_" if name == "option" else name: own for name, own in keys.items()} | {"option": list(options)}
    keys["outcome"] = list(model.categories) * (len(asked) // size)
    kinds = ["slope" if change.is_slope else "contrast" for change, _, _ in labels]
    batch = partial(_batch, changes, contrasts, linear, averager, predictor)
    first = changes[0]
    measure = "Elasticity of" if first.is_elasticity else "Ratio of" if first.is_ratio else "Change in"
    answer = Answer(
        "effects",
        f"{measure} the probability of {model.subject}",
        keys,
        averager.batches(batch, len(labels), cell_size),
        posterior.shape,
        notes=list(dict.fromkeys(notes)),
        unit="" if first.is_elasticity else "ratio" if first.is_ratio else "difference",
        titles=model.titles,
        row_kinds=np.tile(kinds, len(averager)),
        mixed_units="slope" in kinds and not first.is_elasticity and len({change.variable for change in changes}) > 1,
        changes_options=changes_options,
        weighing=averager.weighing(len(labels)),
    )
    if model.options and (first.is_elasticity or first.is_ratio):  # an option that is not on offer has neither
        is_offered = np.tile(averager.offered(model), len(labels) // size).ravel()
        answer = replace(answer, take=np.where(is_offered, np.arange(len(asked)), -1))
    return answer.settled()


def _batch(
    changes: Sequence[Change],
    contrasts: dict[int, Contrast],
    linear: dict[int, Sides],
    averager: Averager,
    predictor: Predictor,
    cells: slice,
) -> np.ndarray:
    is_elasticity, model = changes[0].is_elasticity, predictor.model
    slopes = [own.variable for own in changes if own.is_slope and not is_elasticity and is_linear(model, own.variable)]
    found = dict(zip(slopes, _linear_slopes(predictor, averager, cells, slopes))) if slopes else {}
    shifted = dict(zip(linear, _linear_contrasts(predictor, averager, cells, list(linear.values())))) if linear else {}
    parts = []
    for place, change in enumerate(changes):
        if model.varies_by_option(change.variable):
            parts += option_effects(change, averager, predictor, cells)
        elif place in contrasts:
            parts += compared(change, _at_each_value(*contrasts[place], len(averager), cells))
        elif change.shift is not None:
            precise = replace(predictor, work=0) if _is_tiny(model, change.variable, change.shift) else predictor
            sides = [averager.probabilities(precise, cells, {change.variable: own}) for own in (0, change.shift)]
            parts += compared(change, sides)
        elif place in shifted:
            parts.append(shifted[place])
        elif change.variable in found:
            parts.append(found[change.variable])
        else:
            parts.append(_slope(predictor, averager, cells, change.variable, is_elasticity))
    stacked = np.stack(parts, axis=1)
    if is_elasticity:
        stacked /= np.maximum(averager.probabilities(predictor, cells), LEAST_PROBABILITY)[:, None]
    return stacked.reshape(-1, predictor.count)


def _is_tiny(model: Model, name: str, step: float) -> bool:
    """Single precision would lose it."""
    return 0 < abs(step) < _TINY_STEP * (model.variables[name].high - model.variables[name].low)


def _at_each_value(settings: Averager, predictor: Predictor, size: int, cells: slice) -> list[np.ndarray]:
    if cells.stop - cells.start == size:
        return np.split(settings.probabilities(predictor, slice(0, len(settings))), len(settings) // size)
    starts = range(0, len(settings), size)
    return [settings.probabilities(predictor, slice(start + cells.start, start + cells.stop)) for start in starts]


def _slope(predictor: Predictor, averager: Averager, cells: slice, name: str, in_the_log: bool) -> np.ndarray:
    """A central difference, which needs double precision."""
    model = predictor.model

    def summand(exact: Predictor, table: Table, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
        try:
            by_option = pairs(model.options.settled(table)) if model.options else table
            steps = nudges(model, name, by_option).reshape(len(table), -1).min(axis=1)
            low, high = (np.asarray(table[name], float) + sign * steps for sign in (-1, 1))
            below, above = (exact.design(table.assign({name: values}), anchor=table) for values in (low, high))
        except PolytomyError as error:
            raise PolytomyError(
                f"The slope in {name!r} is undefined where its term is not smooth, such as sqrt at zero. "
                f"Ask for a contrast instead: variables={{{name!r}: (low, high)}}."
            ) from error
        return exact.differences(
            above, below, own, weights * (np.asarray(table[name]) if in_the_log else 1) / (high - low)
        )

    return averager.average(lambda own: partial(summand, own), replace(predictor, work=0), cells)


def _log_odds_slopes(predictor: Predictor, averager: Averager, names: list[str]) -> np.ndarray:
    """(variables, logits, draws), for variables that move the log odds equally on every row."""
    model, count = predictor.model, len(names)
    probe = averager.first_row().take(np.zeros(count + 1, int))
    spans = np.array([model.variables[name].high - model.variables[name].low or 1.0 for name in names])
    steps = spans[:, None] * np.eye(count, count + 1)
    moved = {name: np.asarray(probe[name]) + step for name, step in zip(names, steps)}
    dense = predictor.design(probe.assign(moved)).dense
    columns = (dense[:, :-1] - dense[:, -1:]) / spans
    return np.tensordot(columns.T, to_host(predictor.coefficients[: len(columns)]), axes=1)


def _linear_slopes(predictor: Predictor, averager: Averager, cells: slice, names: list[str]) -> np.ndarray:
    """(variables, cells, categories, draws), from one pass that all these variables share."""

    def summand(own: Predictor, log_odds: np.ndarray, table: Table, *rest: np.ndarray) -> np.ndarray:
        found = own.sensitivities(own.design(table), *rest)
        by_logit = found.reshape(len(found), len(own.model.categories), *log_odds.shape[1:])
        return np.einsum("ckld,vld->cvkd", by_logit, log_odds)

    found = averager.average(
        lambda own: partial(summand, own, _log_odds_slopes(own, averager, names)), predictor, cells
    )
    return found.swapaxes(0, 1)


def _is_shiftable(name: str, values: Column, averager: Averager, model: Model) -> bool:
    is_pair = isinstance(values, np.ndarray) and len(values) == 2
    return is_pair and name in averager.rows.columns and is_linear(model, name)


def _linear_contrasts(predictor: Predictor, averager: Averager, cells: slice, changes: list[Sides]) -> np.ndarray:
    """(changes, cells, categories, draws), from one pass that they all share."""
    is_tiny = any(_is_tiny(predictor.model, name, np.ptp(own)) for sides in changes for name, own in sides.items())
    predictor = replace(predictor, work=0 if is_tiny else predictor.work * len(changes))
    return averager.average(partial(_moving, averager, changes), predictor, cells).swapaxes(0, 1)


def _moving(averager: Averager, changes: list[Sides], predictor: Predictor) -> Summand:
    names = list(dict.fromkeys(name for sides in changes for name in sides))
    slopes = dict(zip(names, _log_odds_slopes(predictor, averager, names)))

    def summand(table: Table, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
        moves, starts = list[Move](), []
        for sides in changes:
            values = np.array([table[name] for name in sides])
            before, after = np.array(list(sides.values())).T[..., None]
            is_before, rates = (values == before).all(axis=0), np.array([slopes[name] for name in sides])
            starts.append(len(moves))
            if (is_before | (values == after).all(axis=0)).all():  # as with an indicator, a row has one side already
                moves.append(Move(np.where(is_before, after, before) - values, rates, np.where(is_before, 1, -1)))
            else:
                moves += [
                    Move(side - values, rates, np.full(len(table), sign)) for side, sign in ((after, 1), (before, -1))
                ]
        return np.add.reduceat(predictor.moved(predictor.design(table), own, weights, moves), starts, axis=1)

    return summand
