"""The rows of a survey that are to be analysed: a column, or an expression as inside I()."""

import re
from dataclasses import dataclass

import numpy as np

from polytomy.data.labels import as_number, label_text
from polytomy.data.request import KEY, NUMBER, Role
from polytomy.data.table import Column, Labels, Table, is_missing
from polytomy.errors import PolytomyError
from polytomy.model.formula.evaluation import Evaluator
from polytomy.model.formula.expressions import Expression, Factor, parse_factor, walk

_LOGIC = re.compile(r"[=<>&|`~!]|%in%|\s(and|or|in)\s|^not\s|^\w+\(.*,.*\)$")  # or else it is a column's name
_TRUTH = {"true": 1.0, "false": 0.0}
_EXAMPLE = (
    """Write it like '(sex == "Female") & (age < 65)', with a name that has spaces or signs in backticks. For "not", """
    "write x == 0 or x != 1; for a set of values, join comparisons with |."
)


@dataclass(frozen=True)
class Subset:
    text: str
    expression: Expression

    @classmethod
    def of(cls, text: str) -> Subset:
        if not _LOGIC.search(text):
            return cls(text, ("column", text))
        try:
            factor = parse_factor(text.strip())
        except PolytomyError as error:
            raise PolytomyError(f"The subset {text!r} cannot be read. {error} {_EXAMPLE}") from error
        return cls(text, factor.expression)

    @property
    def column(self) -> str | None:
        return Factor(self.expression).bare

    @property
    def roles(self) -> dict[str, Role]:
        conditions = [Factor(own) for own in _conditions(self.expression)]
        roles = {name: KEY for own in conditions for name in own.variables}
        return roles | {name: NUMBER for own in conditions for name in own.numeric_variables}

    def members(self, table: Table) -> np.ndarray:
        """A row is inside only if the values that it has say so."""
        return self._holds(self.expression, table)

    def _holds(self, expression: Expression, table: Table) -> np.ndarray:
        operation, *operands = expression
        if operation in ("and", "or"):
            parts = [self._holds(own, table) for own in operands]
            return np.all(parts, axis=0) if operation == "and" else np.any(parts, axis=0)
        values = self._values(Factor(expression, text=self.text), table)
        if (odd := (values != 0) & (values != 1)).any():
            what = f"column {operands[0]!r}" if operation == "column" else repr(self.text)
            raise PolytomyError(f"The subset {what} must be true or false (1 or 0), but is not in {table.locate(odd)}.")
        return values == 1

    def _values(self, condition: Factor, table: Table) -> np.ndarray:
        """Zero where a value is missing."""
        table, known = table.select(condition.variables), np.ones(len(table), bool)
        constants = [part[1] for part in walk(condition.expression) if part[0] == "constant"]
        for name, own in table.columns.items():
            known &= ~is_missing(own)
            is_named = isinstance(own, Labels) and any(label_text(value) in own.levels for value in constants)
            if isinstance(own, Labels) and (name in condition.numeric_variables or not is_named):
                table = table.assign({name: _codes(name, own, table, constants)})
        if condition.bare and isinstance(table[condition.bare], Labels):
            return 2.0 * known
        values = np.zeros(len(table))
        values[known] = Evaluator(table.take(known), {}, np.ones(known.sum())).numbers(condition)
        return values


def _codes(name: str, labels: Labels, table: Table, constants: list[object]) -> Column:
    """The numbers that some labels stand for, if they all do and the condition names no label."""
    codes = {label: code for code, label in (table.origin.value_labels.get(name, {}) if table.origin else {}).items()}
    numbers = [_TRUTH.get(level.lower(), as_number(codes.get(level, level))) for level in labels.levels]
    if None in numbers or any(isinstance(own, str) for own in constants):
        return labels
    return np.array([*numbers, np.nan])[labels.codes]


def _conditions(expression: Expression) -> list[Expression]:
    if expression[0] not in ("and", "or"):
        return [expression]
    return [own for operand in expression[1:] for own in _conditions(operand)]
