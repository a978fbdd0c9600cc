"""Observed counts and shares, with no model."""

from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from polytomy import arguments
from polytomy.answers.answer import key_name
from polytomy.answers.population import fitted_columns, refuse_attributes
from polytomy.answers.share_intervals import share_intervals
from polytomy.data.labels import label_text
from polytomy.data.recoding import Recoding
from polytomy.data.request import KEY, LABELS, NUMBER, Request
from polytomy.data.table import Labels, Table, as_labels, is_missing, shown
from polytomy.errors import PolytomyError, plural
from polytomy.fitting.result import Fitted
from polytomy.model import limits
from polytomy.model.specification import design_roles
from polytomy.model.subset import Subset
from polytomy.rows.counting import crosstab
from polytomy.rows.imputed import check_one_design, load_watched
from polytomy.rows.sample import Sample, stack
from polytomy.rows.selection import weights_in
from polytomy.survey.base import SampleDesign
from polytomy.survey.survey import Survey

MISSING = "(missing)"
type Binning = float | np.ndarray | None  # a width, or edges


def tabulate_data(
    data: Any,
    outcome: str,
    by: object,
    cut: Binning,
    weights: str | None,
    recoding: Recoding,
    survey: Survey | None = None,
    imputations: str | None = None,
    level: float | None = None,
) -> pd.DataFrame:
    if not isinstance(outcome, str) or not isinstance(weights, str | None):
        raise PolytomyError("tabulate takes the names of columns for the outcome and the weights.")
    groups, roles = arguments.names("by", by), design_roles(survey, imputations)
    if survey and weights is not None:
        raise PolytomyError("weights and survey cannot be combined. Give the weights as Survey(weights=...).")
    if level is not None and survey is None:
        raise PolytomyError(
            "level is that of design-based intervals. Give a design, such as survey=Survey(weights='w')."
        )
    if imputations in (outcome, *groups):
        raise PolytomyError(f"{imputations!r} numbers the imputed copies, so it cannot be tabulated too.")
    weighting = survey.weights if survey else weights
    roles |= dict.fromkeys(groups, KEY) | {outcome: LABELS} | ({} if weighting is None else {weighting: NUMBER})
    request = Request(roles, recoding=recoding, pattern=survey.pattern if survey else None)
    copies = load_watched(data, request, imputations, outcome)
    first, notes = copies[0], list(map(str, copies[0].notes))
    if survey:
        sample, kept = _surveyed(survey.among(request, first), copies, outcome)
        copies = [own.select([*groups, outcome]).take(kept) for own in copies]
        result = tabulate(copies, outcome, groups, cut, sample.weights, sample.design, 0.95 if level is None else level)
        notes += sample.design.notes()
    else:
        check_one_design(copies, filter(None, [weights]), None)
        result = tabulate(
            copies, outcome, groups, cut, None if weights is None else weights_in(first, weights, "weights")
        )
    notes += result.attrs["notes"]
    result.attrs.update(notes=notes, weights=weights, titles=dict(first.origin.titles if first.origin else {}))
    return result


def _surveyed(survey: Survey, copies: list[Table], outcome: str) -> tuple[Sample, np.ndarray]:
    """The design of the rows that count, and which those are."""
    table, subset = copies[0], Subset.of(survey.subset) if survey.subset else None
    check_one_design(copies, survey.roles, subset)
    kept, weights = subset.members(table) if subset else np.ones(len(table), bool), np.ones(len(table))
    if survey.weights is not None:
        kept &= ~(is_missing(table[survey.weights]) & is_missing(table[outcome]))  # people who were never asked
        weights[kept] = weights_in(table.select([survey.weights]).take(kept), survey.weights, "weights")
    kept &= weights > 0
    if not kept.any():
        raise PolytomyError("There are no rows to tabulate: none is in the subset with a weight above zero.")
    return Sample(table.select([]).take(kept), weights[kept], survey.design(table, kept)), kept


def tabulate_fitted(fitted: Fitted, by: list[str], cut: Binning, level: float) -> pd.DataFrame:
    model, sample = fitted.model, fitted.rows("tabulate()")
    refuse_attributes(model, by)
    request = Request(
        dict.fromkeys(by, KEY), recoding=model.specification.recoding, new_rows=True, tasks=model.task_request
    )
    outcomes = {model.outcome: Labels(model.outcomes(sample.table), model.categories)}
    copies = [own.select(by).assign(dict(outcomes)) for own in fitted_columns(fitted, request)]
    weights = sample.weights if model.specification.is_counted or sample.design.adjusts else None
    result = tabulate(copies, model.outcome, by, cut, weights, sample.design, level)
    result.attrs["titles"] = dict(model.titles)
    return result


def tabulate(
    copies: list[Table],
    outcome: str,
    by: list[str],
    cut: Binning,
    weights: np.ndarray | None,
    design: SampleDesign | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """One row for each group and category. Shares are among the rows whose outcome is known."""
    level, own_weights = arguments.probability("level", level), np.ones(len(copies[0])) if weights is None else weights
    table, mass = stack(copies, own_weights)
    if outcome in by:
        raise PolytomyError(f"The outcome {outcome!r} cannot also be in by.")
    labels = as_labels(table[outcome])
    if len(labels.levels) > limits.CATEGORIES:
        limits.check_levels(outcome, len(labels.levels), len(table), limits.CATEGORIES, "the outcome")
    if cut is not None:
        if not (numeric := [name for name in by if not isinstance(table[name], Labels)]):
            raise PolytomyError("width and bins cut a number into bins, so by must name a numeric column.")
        values = np.asarray(table[numeric[0]], float)
        table = table.assign(
            {numeric[0]: _between(values, cut) if isinstance(cut, np.ndarray) else _binned(values, cut)}
        )
    first, group = table.distinct(by, sort=True)
    size = len(labels.levels) + 1
    limits.check_memory(100.0 * size * len(first), "This table", "Group by fewer or coarser columns.")
    counts = crosstab(
        group, labels.codes % size, None if weights is None and not copies[1:] else mass, (len(first), size)
    )
    known = counts[:, :-1].sum(axis=1, keepdims=True)
    shares = np.divide(counts, known, out=np.full(counts.shape, np.nan), where=known > 0)
    shares[:, -1] = np.nan
    kept = np.ones(counts.shape, bool)
    kept[:, -1] = counts[:, -1] > 0
    rows, categories = np.nonzero(kept)
    results, notes = {"count": counts, "share": shares}, []
    if design and design.adjusts:
        groups, outcomes = (own.reshape(len(copies), -1) for own in (group, labels.codes))
        ends = share_intervals(design, own_weights, groups, outcomes, shares[:, :-1], level)
        results["lower"], results["upper"] = (np.pad(own, ((0, 0), (0, 1)), constant_values=np.nan) for own in ends)
        unweighted = crosstab(group, labels.codes % size, None, counts.shape)
        results["n"] = unweighted / len(copies) if copies[1:] else unweighted
        freedom = "at most " * bool(by or copies[1:]) + plural(design.degrees_of_freedom, "degree")
        notes.append(f"The {100 * level:g}% intervals are design-based, with {freedom} of freedom.")
        if (np.isnan(results["lower"]) & ~np.isnan(shares)).any():
            notes.append("A group that lies within one cluster has no interval.")
    notes += [f"The figures are averages over {len(copies)} imputed copies."] if copies[1:] else []
    keys = {}
    for name in by:
        column = table[name][first[rows]]
        values = np.where(is_missing(column), MISSING, shown(column)) if isinstance(column, Labels) else column
        keys[key_name(name, by, {"outcome", *results})] = values
    names = np.array([*labels.levels, MISSING], dtype=object)[categories]
    result = pd.DataFrame(keys | {"outcome": names} | {name: values[kept] for name, values in results.items()})
    result.attrs.update(notes=notes, outcome=outcome)
    return result


def widened(table: pd.DataFrame, wide: object) -> pd.DataFrame:
    """With a column for each category, if `wide` is true or names the figure to put there."""
    if wide is False or wide is None:
        return table
    place = list(table).index("outcome")
    figure = arguments.one_of("wide", "share" if wide is True else wide, list(table.columns[place + 1 :]))
    known = table[table[figure].notna() | (table["outcome"] != MISSING)]
    keys, outcomes = known.iloc[:, :place], list(known["outcome"].unique())
    row = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy() if place else np.zeros(len(known), int)
    cells = np.zeros((row.max(initial=-1) + 1, len(outcomes)), table[figure].dtype)
    cells[row, pd.Index(outcomes).get_indexer(known["outcome"])] = known[figure]
    keys = keys[~pd.Series(row).duplicated().to_numpy()].reset_index(drop=True)
    keys.columns = [key_name(name, outcomes, set(outcomes)) for name in keys]
    result = pd.concat([keys, pd.DataFrame(cells, columns=outcomes)], axis=1)
    result.attrs.update(table.attrs, keys=place, figure=figure)
    return result


def binning(width: object, bins: object) -> Binning:
    if width is not None and bins is not None:
        raise PolytomyError("Give width or bins, not both.")
    if width is not None and (not isinstance(width, Real) or not 0 < float(width) < np.inf):
        raise PolytomyError(f"width={width!r} must be a positive number.")
    return float(width) if width is not None else None if bins is None else arguments.edges("bins", bins)


def _binned(values: np.ndarray, width: float) -> Labels:
    """Bins that start at multiples of the width and hold their lower edge."""
    codes, starts = pd.factorize(np.floor(np.round(values / width, 9)), sort=True)
    whole = width.is_integer() and not (np.nan_to_num(values) % 1).any()
    edges = [[float(f"{edge * width:.12g}") for edge in (start, start + 1)] for start in starts]
    return Labels(codes.astype(np.int32), tuple(_bin_name(low, high, whole) for low, high in edges))


def _between(values: np.ndarray, edges: np.ndarray) -> Labels:
    """Bins that hold their lower edge, and an open one at either end for whatever lies beyond."""
    whole, ends = not (np.append(np.nan_to_num(values), edges) % 1).any(), edges.tolist()
    inner = [_bin_name(low, high, whole) for low, high in pairwise(ends)]
    names = (f"under {label_text(ends[0])}", *inner, f"{label_text(ends[-1])} and over")
    return Labels(np.where(np.isnan(values), -1, np.digitize(values, edges)).astype(np.int32), names)


def _bin_name(low: float, high: float, whole: bool) -> str:
    if not whole:
        return f"[{label_text(low)}, {label_text(high)})"
    return label_text(low) if high - low == 1 else f"{label_text(low)} to {label_text(high - 1)}"
