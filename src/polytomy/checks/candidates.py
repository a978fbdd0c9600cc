"""What a formula may have left out: a curve in a number, an interaction, or slopes that differ along a scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from polytomy.data.table import Labels, Table
from polytomy.engine.design_rows import DesignRows
from polytomy.model.formula.evaluation import moments
from polytomy.model.model import Model
from polytomy.model.node_model import NodeModel
from polytomy.rows.sample import Sample

_MOST_LEVELS = 12
_FARTHEST = 3  # sds, so that one outlier cannot decide
_POWER_SCALES = np.array([[1], [1.5], [3]])  # about the sds of a standard number's first three powers

Values = Callable[[Table], np.ndarray]  # (columns, rows)


@dataclass(frozen=True, eq=False)
class Candidate:
    kind: Literal["curve", "interaction", "by cut"]
    names: tuple[str, ...]  # its variables, or for "by cut" its term as a formula writes it
    width: int
    values: Callable[[Table, DesignRows], np.ndarray]  # from some rows, and the node's design on them


def form_candidates(model: Model, sample: Sample) -> list[Candidate]:
    in_terms = {name for term in model.formula.terms for factor in term for name in factor.variables}
    marginal = model.marginal(sample.predictors, sample.weights)
    curves, plain = [], dict[str, tuple[int, Values]]()
    for name in (name for name in model.variables if name in in_terms - set(model.specification.option_columns)):
        table, weights = marginal([name])
        column, levels = table[name], model.variables[name].levels
        if isinstance(column, Labels):
            if levels and 1 < len(levels) <= _MOST_LEVELS:
                plain[name] = len(levels) - 1, partial(_indicators, name, tuple(levels))
        elif (distinct := len(np.unique(column))) > 1:
            plain[name] = 1, partial(_standardised, name, *moments(column.astype(float), weights))
            curves += [Candidate("curve", (name,), 3, partial(_powers, plain[name][1]))] * (distinct > 2)
    interactions = []
    for first, second in combinations(plain, 2):
        (width, values), (other_width, others) = plain[first], plain[second]
        interactions.append(
            Candidate("interaction", (first, second), width * other_width, partial(_products, values, others))
        )
    found = [*curves, *interactions]
    return [_for_choices(model, own) for own in found] if model.options else found


def _for_choices(model: Model, candidate: Candidate) -> Candidate:
    """What describes a whole task can matter only by option."""
    if any(map(model.varies_by_option, candidate.names)):
        return candidate
    assert model.options
    is_option = partial(_indicators, model.options.column, model.categories)
    width = candidate.width * (len(model.categories) - 1)
    return replace(candidate, width=width, values=partial(_by_option, candidate.values, is_option))


def _by_option(
    values: Callable[[Table, DesignRows], np.ndarray], is_option: Values, table: Table, rows: DesignRows
) -> np.ndarray:
    return (values(table, rows)[:, None] * is_option(table)).reshape(-1, len(table))


def cut_candidates(node: NodeModel) -> list[Candidate]:
    """Each term whose slope a scale's cuts share."""
    fixed, candidates = node.design.fixed, []
    for piece in fixed.pieces if node.fork.family.is_scale and node.logits > 1 else ():
        if not piece.by_cut and fixed.width(piece):
            term = ":".join(fixed.factors[factor].source for factor in piece.spelling)
            candidates.append(
                Candidate("by cut", (term,), fixed.width(piece), partial(_own_columns, fixed.places(piece)))
            )
    return candidates


def _indicators(name: str, levels: tuple[str, ...], table: Table) -> np.ndarray:
    column = table[name]
    assert isinstance(column, Labels)
    return (column.codes_in(levels) == np.arange(1, len(levels))[:, None]).astype(float)


def _standardised(name: str, mean: float, sd: float, table: Table) -> np.ndarray:
    return np.clip((np.asarray(table[name]) - mean) / sd, -_FARTHEST, _FARTHEST)[None]


def _powers(values: Values, table: Table, rows: DesignRows) -> np.ndarray:
    return values(table) ** np.arange(1, 4)[:, None] / _POWER_SCALES


def _products(first: Values, second: Values, table: Table, rows: DesignRows) -> np.ndarray:
    return (first(table)[:, None] * second(table)).reshape(-1, len(table))


def _own_columns(columns: np.ndarray, table: Table, rows: DesignRows) -> np.ndarray:
    return rows.only(columns)
