"""The values of a formula's expressions on rows."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from polytomy.data.labels import label_text
from polytomy.data.table import Labels, Table
from polytomy.errors import PolytomyError, suggestion
from polytomy.model.formula.expressions import COMPARISONS, JUMPS, Expression, Factor

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"//": np.floor_divide, "%": np.mod, "log": np.log, "sqrt": np.sqrt},
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater},
    **{">=": np.greater_equal, "and": np.logical_and, "or": np.logical_or},
}


def moments(values: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
    """Mean and sd (n - 1) along the last axis, of rows repeated as often as their weights say."""
    total = weights.sum()
    mean = values @ weights / total
    deviations = values - mean[..., None]
    return mean, np.sqrt((deviations * deviations) @ weights / max(total - 1, 1))


@dataclass
class Evaluator:
    table: Table
    learned: dict[str, list[float]]  # the mean and sd behind each center() and scale()
    weights: np.ndarray | None = None  # given only while learning
    anchor: Evaluator | None = field(default=None)  # steps are read here, so that a slope never spans one

    def numbers(self, factor: Factor) -> np.ndarray:
        """Finite float64 values, one for each row."""
        with np.errstate(all="ignore"):
            return self._finite(self._number(factor.expression, factor), factor)

    def _finite(self, values: np.ndarray, factor: Factor) -> np.ndarray:
        usable = abs(values) < 1e150
        if usable.all():
            return values
        bad = np.broadcast_to(~usable, len(self.table))
        inputs = [(name, self.table[name]) for name in factor.variables]
        example = " and ".join(f"{name} is {data[bad][0]:g}" for name, data in inputs if not isinstance(data, Labels))
        raise PolytomyError(
            f"The term {factor.text!r} is undefined or infinite in {self.table.locate(bad)}, where {example}. "
            "Drop those rows or shift the values, as in log(x + 1)."
        )

    def _number(self, expression: Expression, factor: Factor) -> np.ndarray:
        value = self._value(expression, factor)
        if isinstance(value, Labels | str):
            raise PolytomyError(f"The term {factor.text!r} uses the text {expression[1]!r} as a number.")
        return np.asarray(value, np.float64)

    def _value(self, expression: Expression, factor: Factor) -> Any:
        operation, *operands = expression
        if operation == "column":
            return self.table[operands[0]]
        if operation == "constant":
            return operands[0]
        if self.anchor and operation in JUMPS:
            return self.anchor._value(expression, factor)
        if operation in ("==", "!="):
            left, right = (self._value(operand, factor) for operand in operands)
            if isinstance(left, Labels) or isinstance(right, Labels):
                return self._same_label(left, right, factor) == (operation == "==")
        values = [self._number(operand, factor) for operand in operands]
        if operation in ("center", "scale"):
            return self._standardised(operation, operands[0], values[0], factor)
        if operation in COMPARISONS:  # a comparison would hide an undefined operand
            values = [self._finite(value, factor) for value in values]
        function = _OPERATIONS[operation]
        return function(*values) if len(values) == 1 else reduce(function, values)

    def _standardised(self, operation: str, operand: Expression, values: np.ndarray, factor: Factor) -> np.ndarray:
        key = json.dumps(operand)
        if key not in self.learned:
            assert self.weights is not None
            values = np.broadcast_to(self._finite(values, factor), len(self.table))
            mean, sd = moments(values, self.weights)
            self.learned[key] = [float(mean), float(sd)] if np.ptp(values) else [float(values[0]), 1.0]
        mean, sd = self.learned[key]
        return values - mean if operation == "center" else (values - mean) / sd

    def _same_label(self, left: Any, right: Any, factor: Factor) -> np.ndarray:
        labels, other = (left, right) if isinstance(left, Labels) else (right, left)
        if isinstance(other, Labels):
            return labels.codes == other.codes_in(labels.levels)
        if isinstance(other, np.ndarray):
            raise PolytomyError(
                f"The term {factor.text!r} compares labels with a column of numbers. A label goes in quotes."
            )
        label = label_text(other)
        if label in labels.levels:
            return labels.codes == labels.levels.index(label)
        if self.weights is not None:
            raise PolytomyError(
                f"In {factor.text!r}, no row has the label {label!r}. {suggestion(label, labels.levels)}"
            )
        return np.zeros(len(labels), bool)
