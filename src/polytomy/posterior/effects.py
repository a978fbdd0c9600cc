"""Average changes in probability: slopes for numbers, and contrasts between values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polytomy import arguments
from polytomy.data.labels import label_text
from polytomy.data.table import Column, Table, shown
from polytomy.errors import PolytomyError
from polytomy.model.expressions import COMPARISONS, Expression, polynomial
from polytomy.model.model import Model
from polytomy.posterior.answer import Answer
from polytomy.posterior.averaging import Averager, averager_for
from polytomy.posterior.fitted import Fitted
from polytomy.posterior.population import Population, predictor_name, setting
from polytomy.posterior.probabilities import Predictor

SLOPE = "slope"
_STEP = 1e-8  # of the variable's range


@dataclass(frozen=True)
class Change:
    variable: str
    values: Column | None = None  # each later one against the first; None for the slope

    @property
    def contrasts(self) -> list[str]:
        if self.values is None:
            return [SLOPE]
        first, *others = map(label_text, shown(self.values).tolist())
        return [f"{other} - {first}" for other in others]


def effects(fitted: Fitted, variables: object, population: Population) -> Answer:
    model, count, size = fitted.model, fitted.draws.count, len(fitted.model.categories)
    changes = _changes(model, variables, set(population.grid.columns))
    averager, notes = averager_for(population, model)
    predictor, new = averager.predictor(fitted)
    linear = [change.variable for change in changes if change.values is None and is_linear(model, change.variable)]
    labels = [(change.variable, contrast) for change in changes for contrast in change.contrasts]
    settings = {c.variable: averager.setting(c.variable, c.values) for c in changes if c.values is not None}
    for own in settings.values():
        own.check(model)

    def block(cells: slice) -> np.ndarray:
        found = dict(zip(linear, _linear_slopes(predictor, averager, cells, linear))) if linear else {}
        parts = []
        for change in changes:
            if change.variable in found:
                parts.append(found[change.variable])
            elif change.values is None:
                parts.append(_slope(predictor, averager, cells, change.variable))
            else:
                parts += _contrasts(fitted, settings[change.variable], len(averager), cells)
        return np.stack(parts, axis=1).reshape(-1, count)

    keys = averager.keys(len(labels) * size) | {
        "term": [term for term, _ in labels for _ in range(size)] * len(averager),
        "contrast": [contrast for _, contrast in labels for _ in range(size)] * len(averager),
        "outcome": list(model.categories) * len(labels) * len(averager),
    }
    blocks = [partial(block, cells) for cells in averager.spans(max(len(labels), size - 1) * size * count)]
    title = f"Change in the probability of {model.outcome}"
    answer = Answer("effects", title, keys, blocks, fitted.draws.shape, notes=[*new, *notes])
    return replace(answer, whom=population.sentence, cell_weights=averager.totals).settled(len(answer))


def is_linear(model: Model, name: str) -> bool:
    """Whether the variable moves the log odds equally on every row."""
    formula, straight = model.specification.formula, (1, frozenset([("column", name)]))
    varying = [term for group in formula.groups for term in group.terms]
    if name in formula.grouping or any(name in factor.variables for term in varying for factor in term):
        return False
    terms = [term for term in formula.terms if any(name in factor.variables for factor in term)]
    return all(len(term) == 1 and not term[0].coding and polynomial(term[0].expression) == straight for term in terms)


def _moves_smoothly(expression: Expression, name: str) -> bool:
    if expression[0] in ("column", "constant", "//", *COMPARISONS):
        return expression == ("column", name)
    return any(_moves_smoothly(operand, name) for operand in expression[1:])


def _changes(model: Model, variables: object, fixed: set[str]) -> list[Change]:
    factors = model.specification.formula.factors
    if variables is None:
        wanted = [name for name in model.variables if any(name in factor.variables for factor in factors)]
        changes = [_default_change(model, name) for name in wanted or model.variables]
        changes = [change for change in changes if change.values is None or change.variable not in fixed]
    else:
        given = variables if isinstance(variables, Mapping) else dict.fromkeys(arguments.names("variables", variables))
        changes = []
        for name, values in given.items():
            predictor_name(model, name, "variables")
            pair = (
                None
                if values is None
                else setting(model, name, arguments.pair(f"The change in {name!r}", values), "variables")
            )
            changes.append(_default_change(model, name) if pair is None else Change(name, pair))
            if changes[-1].values is not None and name in fixed:
                raise PolytomyError(
                    f"at fixes {name!r}, so it cannot also be contrasted. Remove it from one of the two."
                )
    changes = [change for change in changes if change.contrasts]
    if not changes:
        raise PolytomyError("There is no predictor left to vary, so there are no effects. Use predict() instead.")
    return changes


def _default_change(model: Model, name: str) -> Change:
    variable, design = model.variables[name], model.design
    if variable.levels is not None:
        own = [coding.levels for f, coding in zip(design.formula.factors, design.codings) if f.bare == name]
        return Change(name, setting(model, name, next(filter(None, own), variable.levels), "variables"))
    if any(f.coding != "C" and _moves_smoothly(f.expression, name) for f in design.formula.factors):
        return Change(name)
    return Change(name, np.array([variable.low, variable.high]))  # a step has no slope


def _contrasts(fitted: Fitted, settings: Averager, size: int, cells: slice) -> list[np.ndarray]:
    predictor, _ = settings.predictor(fitted)
    if cells.stop - cells.start == size:
        first, *others = np.split(settings.probabilities(predictor, slice(0, len(settings))), len(settings) // size)
    else:
        starts = range(0, len(settings), size)
        first, *others = (settings.probabilities(predictor, slice(s + cells.start, s + cells.stop)) for s in starts)
    return [other - first for other in others]


def _step(model: Model, name: str) -> float:
    variable = model.variables[name]
    return max(_STEP * (variable.high - variable.low), 1e-11 * max(abs(variable.low), abs(variable.high))) or _STEP


def _slope(predictor: Predictor, averager: Averager, cells: slice, name: str) -> np.ndarray:
    """A central difference, which needs double precision."""
    exact, step = replace(predictor, work=0), _step(predictor.model, name)

    def summand(table: Table, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
        low, high = (np.asarray(table[name], float) + sign * step for sign in (-1, 1))
        try:
            below, above = (exact.design(table.assign({name: values}), anchor=table) for values in (low, high))
        except PolytomyError as error:
            raise PolytomyError(
                f"The slope in {name!r} is undefined where its term is not smooth, such as sqrt at zero. "
                f"Ask for a contrast instead: variables={{{name!r}: (low, high)}}."
            ) from error
        return exact.sums(above, own, weights / (high - low)) - exact.sums(below, own, weights / (high - low))

    return averager.average(summand, cells)


def _linear_slopes(predictor: Predictor, averager: Averager, cells: slice, names: list[str]) -> np.ndarray:
    """(variables, cells, categories, draws), from one pass that all these variables share."""
    model, count = predictor.model, len(names)
    probe = averager.first_row().take(np.zeros(count + 1, int))
    spans = np.array([model.variables[name].high - model.variables[name].low or 1.0 for name in names])
    moved = {name: probe[name] + spans[index] * (np.arange(count + 1) == index) for index, name in enumerate(names)}
    dense = predictor.design(probe.assign(moved)).dense
    columns = (dense[:, :-1] - dense[:, -1:]) / spans
    log_odds = np.einsum("cv,dcl->vld", columns, predictor.draws.flat()[0][:, : len(columns)], optimize=True)
    found = averager.average(lambda table, *rest: predictor.sensitivities(predictor.design(table), *rest), cells)
    return np.einsum("ckld,vld->vckd", found.reshape(len(found), len(model.categories), *log_odds.shape[1:]), log_odds)
