"""What the fitted tasks say of one option's attribute, such as cost.air."""

from copy import copy
from dataclasses import replace

import numpy as np

from polytomy.data.choices.tasks import offered_pairs
from polytomy.data.table import as_labels
from polytomy.fitting.result import Fitted
from polytomy.model.model import Variable
from polytomy.rows.patterns import Patterns


def as_seen_by(fitted: Fitted, name: str) -> Fitted:
    """With that option's own range, mean and quartiles in place of the attribute's. Other names change nothing."""
    model, attribute = fitted.model, fitted.model.source(name)
    if model.options is None or attribute == name or model.variables[attribute].levels:
        return fitted
    column, option = model.options.column, model.options.settings[name][1]
    table, weights = fitted.rows(f"The range of {name!r}").stacked()
    table, weights = offered_pairs(table.select([column, attribute]), weights, column)
    is_own = as_labels(table[column]).codes_in((option,)) == 0
    table, weights, model = table.select([attribute]).take(is_own), weights[is_own], copy(model)
    values = np.asarray(table[attribute])
    model.variables = model.variables | {attribute: Variable.of(values, weights)}
    own, patterns = Patterns.find(table, weights, lambda names: (table, weights)), fitted.patterns
    few = {key: held for key, held in patterns.values.items() if key != attribute} | own.values
    patterns = replace(patterns, values=few, quartiles=patterns.quartiles | own.quartiles)
    return replace(fitted, posterior=replace(fitted.posterior, model=model), kept_patterns=patterns)
