"""Multiply imputed data: copies of the same rows, given as a list of tables or stacked in one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polytomy.data.loading import as_file, load
from polytomy.data.request import LABELS, Request
from polytomy.data.table import Column, Table, as_labels, concatenate, differs, is_missing, values_of
from polytomy.errors import PolytomyError, listing
from polytomy.model.specification import Specification
from polytomy.model.subset import Subset
from polytomy.rows.partitions import refuse_with_dask
from polytomy.rows.sample import Sample

_MOST_COPIES = 500
# How Stata, mice, SPSS and SAS number their copies, with 0 for the original; and names that may mean the same.
_NUMBERINGS, _LIKELY_NUMBERINGS = ("_mi_m", ".imp", "Imputation_", "_Imputation_"), ("imp", "imputation", "imp_id")
_IN_ORDER = "Every copy must hold the same rows in the same order."


def is_listed(data: object) -> bool:
    return isinstance(data, list | tuple)


def load_copies(data: Any, request: Request, imputations: str | None) -> list[Table]:
    """Equally long, and with the same levels. Data that was not imputed is one copy."""
    if is_listed(data) and imputations is not None:
        raise PolytomyError("imputations names a column of one stacked table. A list of copies needs none.")
    if not is_listed(data) and imputations is None:
        return [load(data, request)]
    for own in data if is_listed(data) else [data]:
        refuse_with_dask(own, "Imputation", "each copy is fitted on its own")
    copies = _listed(data, request) if imputations is None else _stacked(data, request, imputations)
    if len(copies) < 2:
        source = "The list holds" if imputations is None else f"The column {imputations!r} numbers"
        raise PolytomyError(f"{source} {'only one copy' if copies else 'no copy'}, and imputation needs two or more.")
    (first_name, first), *others = copies.items()
    notes = tuple(dict.fromkeys(note for own in copies.values() for note in own.notes))
    # mice, Stata and SPSS can put the data as it was, with its gaps, before the completed copies.
    is_marked = imputations in _NUMBERINGS and first_name == "0"
    if len(others) > 1 and (is_marked or _gaps(first) > max(_gaps(own) for _, own in others)):
        notes += (f"Left out copy {first_name}, which is the original data, before imputation.",)
        if len(first) > len(others[0][1]):
            raise PolytomyError(
                f"The copies are shorter than the original data, copy {first_name}. {_IN_ORDER} In Stata, use "
                "'mi convert flong' before saving."
            )
        (first_name, first), *others = others
    for name, own in others:
        if len(own) != len(first):
            raise PolytomyError(
                f"The copies differ in length: copy {first_name} has {len(first):,} rows, and copy {name} has "
                f"{len(own):,}. {_IN_ORDER}"
            )
        if odd := [
            key for key, column in own.columns.items() if values_of(column).shape != values_of(first[key]).shape
        ]:
            raise PolytomyError(
                f"Copies {first_name} and {name} differ in their options, or in whether {odd[-1]!r} varies."
            )
    tables = [replace(first, notes=notes), *(own for _, own in others)]
    whole = concatenate(tables)
    return [
        replace(own, columns=whole.take(slice(index * len(own), (index + 1) * len(own))).columns)
        for index, own in enumerate(tables)
    ]


def load_watched(data: Any, request: Request, imputations: str | None, outcome: str) -> list[Table]:
    """As `load_copies`, but refusing stacked copies that were given as one table."""
    copies = load_copies(
        data, watching(request) if imputations is None and not is_listed(data) else request, imputations
    )
    refuse_stacked(copies[0], request, outcome)
    return copies


def watching(request: Request) -> Request:
    """One that also reads any column that may number stacked copies, for `refuse_stacked`."""
    return replace(request, optional=(*_NUMBERINGS, *_LIKELY_NUMBERINGS))


def refuse_stacked(table: Table, request: Request, outcome: str) -> None:
    """Stacked copies that are taken for one table count each person many times."""
    for name in (name for name in watching(request).optional if name in table.columns and name not in request.roles):
        copy = as_labels(table[name]).codes
        if len(numbers := np.unique(copy)) < 2:
            continue
        one, other = (table[outcome][copy == number] for number in numbers[-2:])
        if name in _NUMBERINGS or (len(one) == len(other) >= 20 and not differs(one, other).any()):
            raise PolytomyError(
                f"The column {name!r} shows that this table stacks imputed copies of the same rows. Give "
                f"imputations={name!r} (in the shell, --imputations {name}), or keep the rows of one copy."
            )


def refuse_stacked_on_dask(frame: Any, request: Request) -> None:
    for name in _NUMBERINGS:
        if name in frame.columns and name not in request.roles and frame[name].nunique().compute() > 1:
            raise PolytomyError(
                f"The column {name!r} shows that this table stacks imputed copies of the same rows. Pass "
                f"data.compute() with imputations={name!r}, or keep the rows of one copy."
            )


def _listed(data: Sequence[Any], request: Request) -> dict[str, Table]:
    _check_count(len(data), "The list given as data holds")
    copies: dict[str, Table] = {}
    for number, own in enumerate(data, 1):
        if _is_row(own):
            raise PolytomyError(
                "data must be a table or a list of imputed copies of one, not lists of values. Make those into a "
                "data frame."
            )
        try:
            copies[str(number)] = table = load(own, request)
        except PolytomyError as error:
            raise PolytomyError(str(error) if as_file(own) else f"Copy {number}: {error}") from error
        if odd := table.columns.keys() ^ copies["1"].columns.keys():
            raise PolytomyError(f"Only one of copies 1 and {number} has the column {listing(sorted(odd))}.")
    return copies


def _is_row(item: object) -> bool:
    values = item.values() if isinstance(item, dict) else [item]
    return is_listed(item) or (not as_file(item) and all(map(np.isscalar, values)))


def _stacked(data: Any, request: Request, imputations: str) -> dict[str, Table]:
    tasks = request.tasks and replace(request.tasks, copies=imputations)
    table = load(data, replace(request, roles={**request.roles, imputations: LABELS}, tasks=tasks))
    if (missing := is_missing(table[imputations])).any():
        raise PolytomyError(f"The column {imputations!r} does not say which copy {table.locate(missing)} is in.")
    labels = as_labels(table[imputations])
    _check_count(len(labels.present()), f"The column {imputations!r} numbers")
    table = table.select(name for name in table.columns if name != imputations)
    return {name: table.take(np.flatnonzero(labels.codes == labels.levels.index(name))) for name in labels.present()}


def _check_count(count: int, source: str) -> None:
    if count > _MOST_COPIES:
        raise PolytomyError(f"{source} {count:,} imputed copies; the limit is {_MOST_COPIES}. Are those single rows?")


def _gaps(table: Table) -> int:
    return sum(int(is_missing(column).sum()) for column in table.columns.values())


def check_one_design(copies: Sequence[Table], columns: Iterable[str], subset: Subset | None) -> None:
    for name in columns:
        flags = [differs(copies[0][name], own[name]) for own in copies[1:]]
        _refuse_differences(copies, flags, f"{name!r}, which belongs to the design")
    if subset:
        first, *others = map(subset.members, copies)
        remedy = "Define the subset by columns that were observed in every row."
        _refuse_differences(copies, [first != own for own in others], "who is in the subset", remedy)


def _refuse_differences(copies: Sequence[Table], flags: list[np.ndarray], what: str, remedy: str = _IN_ORDER) -> None:
    for number, (own, flagged) in enumerate(zip(copies[1:], flags), 2):
        if flagged.any():
            raise PolytomyError(
                f"The imputed copies differ in {what}. Copy {number} of {len(copies)} departs from the first in "
                f"{own.locate(flagged)}. {remedy}"
            )


def with_copies(specification: Specification, sample: Sample, copies: Sequence[Table]) -> tuple[Sample, str]:
    """The first copy's sample with the others' values, and a note that says which columns those are."""
    first, formula = copies[0], specification.formula
    _refuse_differences(
        copies,
        [differs(first[formula.outcome_column], own[formula.outcome_column]) for own in copies[1:]],
        f"their outcome {formula.outcome!r}",
        f"{_IN_ORDER} If the outcome was imputed too, make those values missing again: the rows that lack it say "
        "next to nothing about the model.",
    )
    design_columns = [name for name in specification.design_columns if name != specification.imputations]
    check_one_design(copies, design_columns, specification.subset)
    rows, imputed = np.searchsorted(first.rows, sample.table.rows), dict[str, list[Column]]()
    for name in formula.variables:
        flags = [is_missing(own[name]) != is_missing(first[name]) for own in copies[1:]]
        _refuse_differences(copies, flags, f"where {name!r} is missing", "Complete every copy, or drop those rows.")
        columns = [own[name][rows] for own in copies[1:]]
        if any(differs(sample.table[name], own).any() for own in columns):
            imputed[name] = columns
    others = [{name: columns[index] for name, columns in imputed.items()} for index in range(len(copies) - 1)]
    differing = f"which differ in {listing(imputed)}" if imputed else "which are alike in all the model's columns"
    return replace(sample, imputed=others), f"The draws are pooled over {len(copies)} imputed copies, {differing}."
