"""Any `data` argument to a Table: a pandas, polars or Arrow table, or a file's path."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files import Request, read_file
from polytomy.data.labels import label_text
from polytomy.data.table import Column, Labels, Origin, Table, as_number, is_missing, sorted_labels
from polytomy.errors import PolytomyError, listing, suggestion

_NUMBERS_AS_TEXT = 12  # more distinct ones than this are no list of codes


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


@dataclass(frozen=True)
class Source:
    """The data as it was given to a fit."""

    data: Any
    stamp: tuple[int, int] | None = None  # a file's size and time

    @classmethod
    def of(cls, data: Any) -> "Source":
        if is_path(data):
            path = os.path.abspath(os.path.expanduser(data))
            return cls(path, _stamp(path))
        return cls(data.copy(deep=False) if isinstance(data, pd.DataFrame) else data)

    def unchanged(self) -> bool:
        return not is_path(self.data) or self.stamp == _stamp(self.data)


def _stamp(path: str) -> tuple[int, int] | None:
    return (os.path.getsize(path), os.stat(path).st_mtime_ns) if os.path.isfile(path) else None


def load(data: Any, request: Request) -> Table:
    """The requested columns, typed, checked and copied, so that later edits of `data` change nothing."""
    if is_path(data):
        loaded = read_file(data, request)
        frame, notes = loaded.frame, loaded.notes
        origin = Origin(frame.index, os.fspath(data), loaded.lines)
    else:
        frame, notes = request.recoding.apply(_to_pandas(data, request))
        origin = Origin(frame.index)
    rows = Table({}, np.arange(len(frame)), origin)
    columns = {name: _typed(name, frame[name], request, rows) for name in frame.columns}
    if not is_path(data):
        notes = [*notes, *(note for item in columns.items() for note in _near_twins(*item))]
    return Table(columns, rows.rows, origin, tuple(notes))


def wanted_columns(names: list[str], request: Request) -> list[str]:
    recoded = (*request.recoding.labels, *request.recoding.missing) if request.strict_recoding else ()
    for name in (*request.columns, *request.ignored, *recoded):
        if name not in names:
            raise PolytomyError(f"The data has no column {name!r}. {suggestion(name, names)}")
    chosen = [name for name in names if name in request.columns or (request.everything and name not in request.ignored)]
    for name, count in Counter(chosen).items():
        if count > 1:
            raise PolytomyError(f"The data has {count} columns named {name!r}. Rename or drop all but one.")
    return chosen


def _to_pandas(data: Any, request: Request) -> pd.DataFrame:
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame([data] if all(map(pd.api.types.is_scalar, data.values())) else data)
        except ValueError as error:
            raise PolytomyError(f"The columns given as data do not form a table: {error}.") from error
    if isinstance(data, pd.DataFrame):
        names = [str(name) for name in data.columns]
        chosen = wanted_columns(names, request)
        return data.iloc[:, [names.index(name) for name in chosen]].set_axis(chosen, axis=1)
    if is_dask(data):
        raise PolytomyError("This call cannot take a Dask DataFrame. Pass data.compute(), or a sample of it.")

    import narwhals as nw

    try:
        table = nw.from_native(data)
        names = table.collect_schema().names()
    except TypeError as error:
        raise PolytomyError(
            f"data must be a pandas, polars or Arrow table, or a file's path, not {type(data).__name__}."
        ) from error
    table = table.select([nw.nth(names.index(name)) for name in wanted_columns(names, request) or names[:1]])
    table = table.collect() if isinstance(table, nw.LazyFrame) else table
    if table.implementation.is_pyarrow():
        return table.to_pandas()
    columns = {}
    for name, dtype in table.schema.items():
        values = table[name].to_numpy()
        # Of polars' two categorical types only an Enum has an order of its own.
        columns[name] = pd.Categorical(values, dtype.categories) if dtype == nw.Enum else values
    return pd.DataFrame(columns)


def _typed(name: str, series: pd.Series, request: Request, rows: Table) -> Column:
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    kind = "categorical" if declared else pd.api.types.infer_dtype(series, skipna=True)
    if kind.startswith(("date", "time", "period")) and name not in request.categorical:
        raise PolytomyError(
            f"Column {name!r} holds dates or times, such as {str(series.iloc[0])!r} in {rows.locate(rows.rows == 0)}. "
            "Derive a number from it first, such as the year or the days since a start."
        )
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty") or (
        kind == "boolean" and name in request.numeric
    ):
        return _numbers(name, series, rows)
    if kind == "complex":
        raise PolytomyError(f"Column {name!r} holds complex numbers. Use real numbers or labels.")
    labels = _labels(name, series, declared)
    numbers = [as_number(level) for level in labels.levels]
    if name in request.numeric and None not in numbers:
        return np.array([*numbers, np.nan])[labels.codes]
    count = len(numbers) - numbers.count(None)
    numberlike = count > max(_NUMBERS_AS_TEXT, len(numbers) / 2) and not declared
    if name in request.numeric or (numberlike and name not in request.categorical):
        code = numbers.index(None) if None in numbers else 0
        remedy = "" if name in request.numeric else f", or write C({name}) if each value is a category"
        raise PolytomyError(
            f"Column {name!r} should hold numbers, but has the text {labels.levels[code]!r} in "
            f"{rows.locate(labels.codes == code)}. Convert it with pandas.to_numeric{remedy}."
        )
    return labels


def _numbers(name: str, series: pd.Series, rows: Table) -> np.ndarray:
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(getattr(series.dtype, "numpy_dtype", None), copy=True)
    dtype = np.float32 if series.dtype == np.float32 else np.float64
    values = series.to_numpy(dtype, copy=True, na_value=np.nan)
    infinite = np.isinf(values)
    if infinite.any():
        raise PolytomyError(
            f"Column {name!r} holds {values[infinite][0]} in {rows.locate(infinite)}. "
            "Replace it with a number, or make it missing."
        )
    return values


def _labels(name: str, series: pd.Series, declared: bool) -> Labels:
    if declared:
        codes, values = series.array.codes, series.array.categories
    else:
        try:
            codes, values = pd.factorize(series)
        except TypeError as error:
            raise PolytomyError(f"Column {name!r} holds lists or other containers, not labels.") from error
    raw = Labels(codes.astype(np.int32), tuple(label_text(value) for value in values.tolist()))
    kept = [level for level in raw.levels if level]  # an empty text is how Stata and forms say missing
    levels = tuple(dict.fromkeys(kept)) if declared else sorted_labels(kept)
    return Labels(raw.codes_in(levels), levels)


def _near_twins(name: str, column: Column) -> list[str]:
    if not isinstance(column, Labels):
        return []
    spellings: dict[str, list[str]] = {}
    for level in column.levels:
        spellings.setdefault(level.strip().casefold(), []).append(level)
    twins = [level for group in spellings.values() if len(group) > 1 for level in group]
    if not twins:
        return []
    return [f"In {name!r}, the labels {listing(twins)} differ only in case or spaces, and were kept apart."]


def weights_in(table: Table, name: str, role: str, whole: bool = False) -> np.ndarray:
    """A column of counts or weights, checked."""
    values = np.asarray(table[name], np.float64)
    faults = {"is missing": is_missing(values), "is negative": values < 0, "is too large": values > 1e15}
    if whole:
        faults["is not a whole number"] = abs(values - np.round(values)) > 1e-9
    for fault, flagged in faults.items():
        if flagged.any():
            value = "" if fault == "is missing" else f" ({values[flagged][0]:g})"
            remedy = "For survey weights use Survey(weights=...)." if "whole" in fault else "Mend or drop those rows."
            raise PolytomyError(f"The {role} column {name!r} {fault}{value} in {table.locate(flagged)}. {remedy}")
    return values
