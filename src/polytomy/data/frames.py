"""Tables in memory as sources: pandas, polars, Arrow, a dict of columns, or one row."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from polytomy.data.labels import sorted_labels
from polytomy.data.request import UNKNOWN, Request, Source, Stored
from polytomy.errors import PolytomyError

# The key in `attrs` under which `read` leaves what a later model needs. It is one JSON text, because pandas copies
# `attrs` at every step.
MEMO = "polytomy"


def is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def memo(data: object) -> dict[str, Any]:
    text = data.attrs.get(MEMO) if isinstance(data, pd.DataFrame | pd.Series) else None
    return json.loads(text) if isinstance(text, str) else {}


def as_pandas(data: Mapping[Any, Any] | pd.Series | pd.DataFrame) -> pd.DataFrame:
    if isinstance(data, pd.Series):
        return data.to_frame().T
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame([data] if all(map(pd.api.types.is_scalar, data.values())) else data)
    except ValueError as error:
        raise PolytomyError(f"The columns given as data do not form a table: {error}.") from error
    return data


def frame_source(data: Any, request: Request) -> Source:
    if isinstance(data, Mapping | pd.Series | pd.DataFrame):
        return _pandas_source(as_pandas(data), memo(data), request)
    if is_dask(data):
        raise PolytomyError("This call cannot take a Dask DataFrame. Pass data.compute(), or a sample of it.")
    if isinstance(data, pa.Table | pa.RecordBatch):
        return arrow_source(data.schema, data.select, len(data), request, from_file=False)

    import narwhals as nw

    try:
        table = nw.from_native(data)
        names = table.collect_schema().names()
    except (TypeError, AttributeError) as error:
        raise PolytomyError(
            f"data must be a pandas, polars or Arrow table, or a file's path, not {type(data).__name__}."
        ) from error
    wanted = list(request.select(names))
    table = table.select([nw.nth(position) for position in wanted or [0]])
    arrow = (table.collect() if isinstance(table, nw.LazyFrame) else table).to_arrow()
    columns = {position: Stored(_series(arrow, place), from_file=False) for place, position in enumerate(wanted)}
    return Source(names, columns, range(len(arrow)))


def _pandas_source(frame: pd.DataFrame, kept: dict[str, Any], request: Request) -> Source:
    names, titles = [str(name) for name in frame.columns], frame.attrs.get("titles")
    frame = pd.DataFrame(frame, copy=False)  # without its attrs, which each column would copy
    columns = {}
    for position in request.select(names):
        name = names[position]
        # A column that `read` left for a model to judge is judged as it would be in the file.
        unjudged = name in kept.get("doubtful", ())
        columns[position] = Stored(
            frame.iloc[:, position],
            str(titles.get(name) or "") if isinstance(titles, Mapping) else "",
            kept.get("value_labels", {}).get(name, {}),
            decimal=kept["doubtful"][name] if unjudged else ".",
            written=unjudged,
            from_file=unjudged,
            percent=name in kept.get("percent", ()),
            coded=name in kept.get("coded", ()),
        )
    return Source(names, columns, range(len(frame)), index=frame.index)


def arrow_source(schema: pa.Schema, take: Any, rows: int, request: Request, from_file: bool) -> Source:
    """`take` gives the table of the named columns."""
    about = schema.pandas_metadata or {}
    # pandas stores its index as columns. A named one can be asked for, but is no part of `.` in a formula.
    index = {name for name in about.get("index_columns", ()) if isinstance(name, str)}
    hidden = {name for name in index if name.startswith("__index_level_") or request.others != UNKNOWN}
    asked = {*request.roles, *(request.tasks.choices.columns if request.tasks else ())}
    names = ["" if name in hidden and name not in asked else name for name in schema.names]
    categorical = {own["field_name"] for own in about.get("columns", ()) if own["pandas_type"] == "categorical"}
    titles = about.get("attributes", {}).get("titles", {})
    wanted = list(request.select(names))
    table, columns = take([schema.names[position] for position in wanted]), {}
    for place, position in enumerate(wanted):
        values, name = _series(table, place), names[position]
        # Parquet gives categories of numbers back as plain numbers.
        values = values.astype("category") if name in categorical else values
        columns[position] = Stored(values, str(titles.get(name) or ""), from_file=from_file)
    return Source(names, columns, range(from_file, rows + from_file))


def _series(table: Any, place: int) -> pd.Series:
    column, about = table.column(place), table.schema.field(place).metadata or {}
    if pa.types.is_integer(column.type) and column.null_count:  # which pandas would pass through floats
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if pa.types.is_dictionary(column.type):  # older PyArrow cannot convert polars' unsigned codes
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
    values = column.to_pandas(date_as_object=False)
    if any(key.startswith(b"_PL_CATEGORICAL") for key in about):  # unlike polars' Enum, it has no order of its own
        return values.cat.reorder_categories(sorted_labels(values.cat.categories))
    return values
