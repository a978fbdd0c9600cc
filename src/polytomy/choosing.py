"""Choosing among models: `compare`, `search_trees` and its picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from polytomy.arguments import seed_number, whole_number
from polytomy.checks import loo
from polytomy.data.recoding import Recoding
from polytomy.display.progress import ProgressLine, watched
from polytomy.errors import PolytomyError
from polytomy.fit import Fit
from polytomy.model.prior import Prior
from polytomy.model.specification import Specification
from polytomy.spellings import TREE_SPELLINGS, advising
from polytomy.survey.survey import Survey

if TYPE_CHECKING:
    from polytomy.display.plots.look import Options


@watched("Scoring")
def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits to the same rows by leave-one-out accuracy.

    Returns:
        The columns model, elpd, difference (from the best), se (of that difference) and weight (for stacking).

    Example:
        >>> polytomy.compare({terms: polytomy.fit(f"vote ~ {terms}", poll) for terms in ("age", "age + sex")})
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise PolytomyError("compare takes a dict of names and fits, such as {'age': a, 'both': b}.")
    return loo.compare({name: fit._fitted for name, fit in fits.items()})


@advising("search_trees", TREE_SPELLINGS)
def search_trees(
    formula: str,
    data: Any,
    *,
    prior: Prior | None = None,
    counts: str | None = None,
    survey: Survey | None = None,
    top: int = 250,
    seed: int = 0,
    progress: bool | None = None,
    labels: Mapping[str, Mapping[Any, Any]] | None = None,
    missing: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    ordered: bool = False,
    imputations: str | None = None,
) -> pd.DataFrame:
    """The posterior probability of each outcome tree, when all are equally likely beforehand.

    With no `prior`, the evidence is averaged over slope sds of 2.5, 5 and 10. The other arguments are as in `fit`,
    but `ordered`, survey designs, imputed copies and group terms are refused.

    Returns:
        The `top` trees, best first, in the columns tree, log_evidence and probability. `attrs` holds `notes`, and
        `groupings`: sets of categories with the probability that each is a branch of its own.

    Example:
        >>> trees = polytomy.search_trees("vote ~ age + sex", poll)
        >>> polytomy.fit("vote ~ age + sex", poll, tree=trees["tree"][0])
    """
    from polytomy.checks.search.trees import search

    if ordered is not False:
        raise PolytomyError(
            "search_trees cannot use ordered: it looks only among softmax splits. Fit the scales that you have in "
            "mind, and use compare()."
        )
    recoding = Recoding.of(labels, missing, encoding)
    specification = Specification.of(
        formula, prior=prior or Prior(), counts=counts, survey=survey, recoding=recoding, imputations=imputations
    )
    with ProgressLine(progress, "Searching") as line:
        return search(specification, data, prior is None, whole_number("top", top, 1, 10**5), seed_number(seed), line)


def plot_trees(table: pd.DataFrame, top: int = 3, **options: "Unpack[Options]") -> Any:  # noqa: UP037  It is imported late.
    """Draw the leading trees of `search_trees`, with the probability of each grouping.

    Example:
        >>> polytomy.plot_trees(polytomy.search_trees("vote ~ sex", poll))
    """
    from polytomy.display.plots import trees
    from polytomy.display.plots.look import Look

    return trees.plot_trees(table, top, Look.of(options))
