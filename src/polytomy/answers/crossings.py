"""A note for rows on which slopes that differ by cut squeeze a category of a scale out."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from polytomy.data.table import Table
from polytomy.engine.matrices import linear_predictors
from polytomy.errors import listing
from polytomy.posterior.predictor import Predictor

_DRAWS = 40  # a crossing in none of them would hardly move an interval's end
_CROSSED = 1e-5  # log odds, beyond rounding


def crossing_notes(predictor: Predictor, distinct_rows: Callable[[set[str]], Iterable[Table]]) -> list[str]:
    """`distinct_rows` gives chunks of rows that have every combination of the named columns in the question."""
    tree, each = predictor.model.tree, predictor.model.formula.each
    if not (each and tree.scales):
        return []
    probe = Predictor(replace(predictor.posterior.thinned(_DRAWS), device="cpu"), new_levels=predictor.new_levels)
    crossed = np.zeros(len(tree.categories) - 2, bool)  # between each logit and the next
    for table in distinct_rows({name for term in each for factor in term for name in factor.variables}):
        columns, matrix = probe.design(table).compact(np.float64)
        coefficients = probe.coefficients[columns]
        logits = linear_predictors(coefficients.reshape(len(coefficients), -1), matrix, coefficients.shape[1])
        crossed |= (np.diff(logits, axis=0) > _CROSSED).any(axis=(1, 2))
    squeezed = [
        tree.name(branch)
        for fork in tree.scales
        for branch, is_crossed in zip(fork.branches[1:-1], crossed[fork.first_logit :])
        if is_crossed
    ]
    note = (
        f"On some of these rows each() makes the cuts around {listing(squeezed)} cross "
        "in some draws. The probability between cuts that cross is taken as zero."
    )
    return [note] if squeezed else []
