"""Looking at the data before any fit: `tabulate`, and its picture."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from polytomy.answers import tabulation
from polytomy.data.recoding import Recoding
from polytomy.display.progress import watched
from polytomy.fit import Names
from polytomy.spellings import OBSERVED_SPELLINGS, TABULATE_SPELLINGS, advising
from polytomy.survey.survey import Survey

if TYPE_CHECKING:
    from polytomy.display.plots.look import Options


@advising("tabulate", TABULATE_SPELLINGS)
@watched("Tabulating")
def tabulate(
    data: Any,
    outcome: str,
    by: Names = None,
    width: float | None = None,
    weights: str | None = None,
    labels: Mapping[str, Mapping[Any, Any]] | None = None,
    missing: Mapping[str, Any] | None = None,
    survey: Survey | None = None,
    imputations: str | None = None,
    level: float | None = None,
    bins: Sequence[float] | None = None,
    wide: bool | str = False,
) -> pd.DataFrame:
    """Counts and shares of the outcome, within groups of `by`. The result's `attrs` hold `notes` and `titles`.

    Args:
        width: Cut the first numeric column of `by` into bins this wide. `bins` gives their edges instead.
        weights: A column of counts or weights.
        labels: As in `read`, and likewise `missing`.
        survey: A design, for weighted shares with intervals at 95% or `level`, and each cell's unweighted `n`.
        imputations: As in `fit`.
        wide: True for a column of shares for each category; or name another figure, such as "count".

    Example:
        >>> polytomy.tabulate(poll, "vote", by="age", bins=[30, 45, 65], survey=polytomy.Survey("weight"))
    """
    recoding, binning = Recoding.of(labels, missing), tabulation.binning(width, bins)
    long = tabulation.tabulate_data(data, outcome, by, binning, weights, recoding, survey, imputations, level)
    return tabulation.widened(long, wide)


@advising("plot_observed", OBSERVED_SPELLINGS)
@watched("Drawing")
def plot_observed(
    data: Any,
    outcome: str,
    x: str | None = None,
    y: str | None = None,
    *,
    by: Names = None,
    bins: int | Sequence[float] | None = None,
    weights: str | None = None,
    labels: Mapping[str, Mapping[Any, Any]] | None = None,
    missing: Mapping[str, Any] | None = None,
    imputations: str | None = None,
    **options: "Unpack[Options]",  # noqa: UP037  It is imported late.
) -> Any:
    """Draw the data with no model: the outcome's shares along `x`, or the rows as points over two numbers.

    Args:
        by: Columns whose groups each get a line style, a panel or a bar.
        bins: For a numeric `x`, the most bins, or their edges.
        weights: A column of counts or weights.
        labels: As in `read`, and likewise `missing`.
        imputations: As in `fit`.
        options: Those of every picture, such as `title` and `ax`.

    Example:
        >>> polytomy.plot_observed(poll, "vote", "age", by="sex")
    """
    from polytomy.display.plots import raw
    from polytomy.display.plots.look import Look

    return raw.plot(data, outcome, x, y, by, bins, weights, imputations, Recoding.of(labels, missing), Look.of(options))
