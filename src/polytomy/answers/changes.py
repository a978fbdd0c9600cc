"""Which change in a predictor sums up its effect. `effects`, the pictures and the report all ask here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from polytomy.answers.settings import setting
from polytomy.data.labels import label_text
from polytomy.data.table import Column, Table, shown
from polytomy.errors import PolytomyError
from polytomy.fitting.result import Fitted
from polytomy.model.formula.evaluation import Evaluator
from polytomy.model.formula.expressions import JUMPS, Expression, Factor, polynomial, walk
from polytomy.model.model import Model

_MOST_STEPS, _MOST_CORNERED = 12, 8
_NEAR_A_POLE = 1e-3  # of the distance from it at the mean
_NUDGE, _NUDGE_NEAR_A_POLE = 1e-8, 1e-5  # of the variable's range; of the distance to the pole
LEAST_PROBABILITY = 1e-100  # an empty cell's can underflow


@dataclass(frozen=True)
class Change:
    variable: str
    values: Column | None = None  # each later one against the first; None for a slope or a shift
    moving: dict[str, Column] = field(default_factory=dict)  # the variable's values, and those of what it determines
    notes: tuple[str, ...] = ()
    shift: float | None = None  # added to each row's own value
    every_pair: bool = False  # of the values
    is_ratio: bool = False
    is_elasticity: bool = False
    option: str | None = None  # the only one whose attribute changes; by default, each in turn

    @property
    def is_slope(self) -> bool:
        return self.values is None and self.shift is None

    @property
    def places(self) -> list[tuple[int, int]]:
        """Of each contrast's two sides among the values: the one changed to, and the one changed from."""
        count = 2 if self.values is None else len(self.values)
        return [(to, start) for start, to in combinations(range(count), 2) if self.every_pair or not start]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each contrast's two sides: the value changed to, and the one changed from."""
        labels = [] if self.values is None else list(map(label_text, shown(self.values).tolist()))
        return [(labels[to], labels[start]) for to, start in self.places] if labels else []

    @property
    def contrasts(self) -> list[str]:
        if self.values is None:
            return [
                ("elasticity" if self.is_elasticity else "slope")
                if self.shift is None
                else f"{'+' * (self.shift > 0)}{label_text(self.shift)}"
            ]
        return [(" / " if self.is_ratio else " - ").join(pair) for pair in self.pairs]


def default_changes(fitted: Fitted, name: str) -> list[Change]:
    """Each level against the first; or else a slope where there is one, and a contrast across each step."""
    model, factors = fitted.model, _factors(fitted.model, name)
    if (values := separate_values(fitted, name)) is not None:
        return [Change(name, setting(model, name, values, "variables"))]
    pairs = steps(fitted, name)
    changes = [Change(name, np.array(pair)) for pair in pairs or ()]
    if any(factor.coding != "C" and _moves_smoothly(factor.expression, name) for factor in factors):
        if not _has_slope(fitted, name):
            return [middle_half(fitted, name), *changes]
        changes.insert(0, Change(name))
    return changes if changes and pairs is not None else [*changes, middle_half(fitted, name)]


def separate_values(fitted: Fitted, name: str) -> list[str] | list[float] | None:
    """The values of a predictor that has nothing between them, the baseline first."""
    variable, design = fitted.model.variables[name], fitted.model.design
    coded = [coding.levels for factor, coding in design.learned.codings.items() if factor.bare == name]
    values = fitted.patterns.values.get(name, [])
    return next(filter(None, coded), variable.levels) or (values if len(values) == 2 else None)


def middle_half(fitted: Fitted, name: str) -> Change:
    """From the lower quartile to the upper one or, where those are equal, over the whole range."""
    variable = fitted.model.variables[name]
    low, high = fitted.patterns.quartiles.get(name, [0, 0])
    return Change(name, np.array([low, high] if low < high else [variable.low, variable.high]))


def steps(fitted: Fitted, name: str) -> list[tuple[float, float]] | None:
    """The values on either side of each jump in a number's terms. None if they are many, or move with other columns."""
    parts = [part for factor in _factors(fitted.model, name) for part in _jumps(factor.expression, name)]
    if not parts:
        return []
    if any(Factor(part).variables != (name,) for part in parts):
        return None
    grid = np.array(fitted.patterns.values.get(name) or _fine_grid(fitted.model, name, parts), float)
    try:
        found = np.array([evaluate(fitted.model, part, Table({name: grid}, np.arange(len(grid)))) for part in parts])
    except PolytomyError:  # undefined between the fitted values
        return None
    before = np.flatnonzero(np.diff(found).any(axis=0))
    return list(zip(grid[before].tolist(), grid[before + 1].tolist())) if len(before) <= _MOST_STEPS else None


def step_sides(fitted: Fitted, name: str) -> list[float]:
    """The values that a grid must hold, so that it misses no step."""
    return [side for pair in steps(fitted, name) or () for side in pair]


def is_linear(model: Model, name: str) -> bool:
    """Whether the variable moves the log odds equally on every row."""
    formula, straight = model.formula, (1, frozenset([("column", name)]))
    varying = [term for group in formula.groups for term in group.terms]
    if (
        model.options
        or name in formula.grouping
        or any(name in factor.variables for term in varying for factor in term)
    ):
        return False
    terms = [term for term in formula.terms if any(name in factor.variables for factor in term)]
    return all(len(term) == 1 and not term[0].coding and polynomial(term[0].expression) == straight for term in terms)


def singular_parts(model: Model, name: str) -> list[Expression]:
    """The operands at whose zero a term's slope is infinite: under a log, a root or a fraction's line."""
    found = []
    for factor in _factors(model, name):
        for operation, *operands in walk(factor.expression):
            is_root = operation == "**" and not (operands[1][0] == "constant" and operands[1][1] in range(100))
            if operation in ("log", "sqrt", "/") or is_root:
                found.append(operands[1 if operation == "/" else 0])
    return [part for part in found if _moves_smoothly(part, name)]


def evaluate(model: Model, part: Expression, table: Table) -> np.ndarray:
    return Evaluator(table, model.design.learned.moments).numbers(Factor(part))


def _factors(model: Model, name: str) -> list[Factor]:
    return [factor for factor in model.formula.factors if name in factor.variables]


def _moves_smoothly(expression: Expression, name: str) -> bool:
    if expression[0] in ("column", "constant", *JUMPS):
        return expression == ("column", name)
    return any(_moves_smoothly(operand, name) for operand in expression[1:])


def _has_slope(fitted: Fitted, name: str) -> bool:
    """False for sqrt(kids) or log(earnings + 1) with zeros, where the rows nearest the pole would be all of it."""
    model = fitted.model
    for part in singular_parts(model, name):
        names = Factor(part).variables
        if len(names) > _MOST_CORNERED or any(model.variables[own].levels for own in names):
            continue
        ends = [(model.variables[own].low, model.variables[own].high) for own in names]
        usual = [model.variables[own].mean for own in names]
        points = np.array([usual, *product(*ends)]).T
        try:
            sizes = abs(evaluate(model, part, Table(dict(zip(names, points)), np.arange(points.shape[1]))))
        except PolytomyError:  # no fitted row need lie in such a corner
            continue
        if sizes[1:].min() <= _NEAR_A_POLE * sizes[0]:
            return False
    return True


def _jumps(expression: Expression, name: str) -> Iterator[Expression]:
    operation, variables = expression[0], Factor(expression).variables
    if operation == "column" or name not in variables:
        return
    if operation in JUMPS and (variables == (name,) or operation not in ("and", "or")):
        yield expression
    else:
        for operand in expression[1:]:
            yield from _jumps(operand, name)


def _fine_grid(model: Model, name: str, parts: list[Expression]) -> list[float]:
    """Round numbers across the fitted range, and the formula's own thresholds."""
    low, high = model.variables[name].low, model.variables[name].high
    if low == high:
        return [low]
    digits = 2 - int(np.floor(np.log10(high - low)))
    constants = [own[1] for part in parts for own in walk(part) if own[0] == "constant" and not isinstance(own[1], str)]
    if high - low > 2 and not any(value % 1 for value in (low, high, *constants)):
        digits = min(digits + 1, 0)
    grid = np.round(np.arange(np.floor(low * 10.0**digits), high * 10.0**digits + 1) / 10.0**digits, max(digits, 0))
    return sorted({value for value in (*grid.tolist(), *constants, low, high) if low <= value <= high})


def compared(change: Change, sides: list[np.ndarray]) -> list[np.ndarray]:
    if not change.is_ratio:
        return [sides[to] - sides[start] for to, start in change.places]
    floored = [np.maximum(own, LEAST_PROBABILITY) for own in sides]
    return [floored[to] / floored[start] for to, start in change.places]


def nudges(model: Model, name: str, table: Table) -> np.ndarray:
    """How far to move each row: a little, and less where the term is about to become infinite."""
    variable, values = model.variables[name], np.asarray(table[name], float)
    usual = max(_NUDGE * (variable.high - variable.low), 1e-11 * max(abs(variable.low), abs(variable.high))) or _NUDGE
    steps = np.full(len(table), usual)
    for part in singular_parts(model, name):
        here, there = (evaluate(model, part, table.assign({name: values + step})) for step in (0, usual))
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = usual * abs(here / (there - here))
        steps = np.fmin(steps, np.where(here == 0, usual, _NUDGE_NEAR_A_POLE * distance))
    return steps
