"""`search_trees`: score splits, correct the leading ones, and rank the trees."""

from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from polytomy.checks.search.climbing import climb
from polytomy.checks.search.forest import Forest, splits_of
from polytomy.checks.search.scores import Scores, Split, members
from polytomy.errors import PolytomyError
from polytomy.model import limits
from polytomy.model.specification import Specification
from polytomy.model.tree import Branch
from polytomy.parallel import single_threaded_blas
from polytomy.progress import Progress
from polytomy.rows.imputed import is_listed
from polytomy.rows.partitions import refuse_with_dask
from polytomy.rows.preparation import prepare

EXACT_CATEGORIES = 7
SLOPE_SCALES = (2.5, 5.0, 10.0)
_LEADING = 0.01  # a split at least this probable is corrected by importance sampling
_MOST_CORRECTED = 60
_ALL_CORRECTED = 4  # splits, which is all there are for three categories


def search(
    specification: Specification, data: Any, average: bool, top: int, seed: int, progress: Progress
) -> pd.DataFrame:
    """With `average`, the slopes' prior sd is averaged over SLOPE_SCALES."""
    _refuse_unsupported(specification)
    refuse_with_dask(data, "search_trees", "it passes over the rows thousands of times")
    if is_listed(data) or specification.imputations is not None:
        raise PolytomyError(
            "search_trees cannot use imputed copies: each has its own evidence, and no rule pools them. Search one "
            "copy, then fit the leading trees to them all and use compare()."
        )
    # The search is among softmax splits, whatever the order.
    prepared = replace(prepare(specification, data), order=None)
    sample = prepared.samples.here
    assert sample is not None
    with single_threaded_blas():
        model, notes = prepared.learn()
        limits.check_memory(16.0 * len(sample.table) * model.design.columns, "This search", "Use fewer rows.")
        root = tuple(range(len(model.categories)))
        scores = Scores(model, sample, SLOPE_SCALES if average else [float(specification.prior.slopes)], seed, progress)
        if len(root) <= EXACT_CATEGORIES:
            subsets = (subset for size in range(len(root), 1, -1) for subset in combinations(root, size))
            scores.add(split for subset in subsets for split in splits_of(subset))
        else:
            notes.append(
                f"With more than {EXACT_CATEGORIES} categories the search is heuristic: a better tree may exist. "
                "It cannot give probabilities, but at_most is an upper bound on each."
                + ("" if climb(scores, root) else " It stopped at its budget of work, before a local best.")
            )
        forest = _corrected(scores, root)

    trees = list(islice(forest.best(), top))
    evidence = np.array([height for height, _ in trees])
    nested = [_nested({members(split): split for split in splits}, root, model.categories) for _, splits in trees]
    table = pd.DataFrame({"tree": nested, "log_evidence": evidence, "probability": np.exp(evidence - forest.log_total)})
    shown = {members(split) for _, splits in trees for split in splits} - {root}
    sets = forest.probabilities()[0]
    groupings = [
        ([model.categories[k] for k in own], sets[own]) for own in sorted(shown, key=lambda own: (-sets[own], own))
    ]
    if len(root) > EXACT_CATEGORIES:  # the trees that it never met are missing from the total
        table, groupings = table.assign(probability=np.nan, at_most=table["probability"]), []
    table.attrs.update(categories=list(model.categories), groupings=groupings, notes=notes)
    return table


def _refuse_unsupported(specification: Specification) -> None:
    if specification.survey is not None:
        raise PolytomyError(
            "search_trees cannot use a survey design: a weighted likelihood is no probability of the data, so it has "
            "no evidence. Fit the trees that you have in mind, and use compare()."
        )
    if specification.prior.terms:
        raise PolytomyError(
            "search_trees cannot use Prior(terms=): what a coefficient means differs from tree to tree."
        )
    if specification.formula.groups or specification.prior.slopes == "learn":
        raise PolytomyError(
            "search_trees cannot use group terms or a learned sd: their posterior is too far from normal for its "
            "evidence to be trusted. Search without them, then fit the leading trees and use compare()."
        )


def _corrected(scores: Scores, root: Branch) -> Forest:
    """A correction can bring other splits into the lead, so repeat until the leaders are all corrected."""
    while True:
        forest = Forest(scores.evidence, root)
        chances = forest.probabilities()[1]
        leading = {split for split, chance in chances.items() if chance > _LEADING or len(chances) <= _ALL_CORRECTED}
        pending = sorted((leading | set(next(forest.best())[1])) - scores.corrected, key=lambda s: (-chances[s], s))
        pending = pending[: max(_MOST_CORRECTED, len(root)) - len(scores.corrected)]
        if not pending:
            return forest
        for split in pending:
            scores.correct(split)


def _nested(splits: dict[Branch, Split], categories: Branch, labels: tuple[str, ...]) -> list[Any]:
    return [labels[branch[0]] if len(branch) == 1 else _nested(splits, branch, labels) for branch in splits[categories]]
