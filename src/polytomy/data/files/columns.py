"""From columns as they are stored to typed, labelled and recoded ones."""

from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files.cells import infinity_fault, type_cells
from polytomy.data.files.column import Column
from polytomy.data.files.distinct import Cells
from polytomy.data.files.header import locate, select
from polytomy.data.files.request import Loaded, Request, Table
from polytomy.data.files.spelling import trimmed
from polytomy.data.files.value_labels import apply_value_labels
from polytomy.data.labels import label_text
from polytomy.data.recoding import Recoding
from polytomy.errors import PolytomyError

NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")


def finish_table(table: Table, request: Request) -> Loaded:
    chosen = select(table.names, request)
    recoding = Recoding(
        _respelt(request.recoding.labels, table.names, chosen, request.strict_recoding),
        _respelt(request.recoding.missing, table.names, chosen, request.strict_recoding),
    )
    notes = list(table.notes)
    finished = {}
    for name, position in chosen.items():
        column = Column(
            name,
            used=bool(request.columns),
            numeric=name in request.numeric,
            categorical=name in request.categorical,
            recoding=recoding,
            lines=table.lines,
            notes=notes,
        )
        finished[name] = _finish_column(table, position, column)
    return Loaded(pd.DataFrame(finished, index=pd.RangeIndex(len(table.lines)), copy=False), notes, table.lines)


def _respelt(by_column: dict[str, Any], names: list[str], chosen: dict[str, int], strict: bool) -> dict[str, Any]:
    """Key the user's recoding by the names that the columns come back under."""
    by_position = {locate(name, names, required=strict): codes for name, codes in by_column.items()}
    return {name: by_position[position] for name, position in chosen.items() if position in by_position}


def _finish_column(table: Table, position: int, column: Column) -> pd.Series:
    if position in table.column_notes:
        column.note(table.column_notes[position])
    stored = {
        trimmed(label_text(code)): trimmed(label)
        for code, label in table.value_labels.get(position, {}).items()
        if trimmed(label)
    }
    values = _typed(table.columns[position], column, table, has_labels=bool(stored))
    values = column.recoding.blank_missing(column.name, values, column.notes, stored)
    if column.relabelled:
        if column.numeric:
            raise PolytomyError(
                f"Column {column.name!r} must hold numbers here, but labels= makes categories of it. "
                "Leave it out of labels=."
            )
        return column.recoding.relabel(column.name, values, column.notes, stored)
    if stored and not column.numeric:
        values = apply_value_labels(values, stored, column)
    if values.dtype.kind in "mM" and column.used and values.notna().any():
        row = int(values.notna().argmax())
        raise column.date_fault(row, str(values.iloc[row]).removesuffix(" 00:00:00"))
    return _checked_numbers(values, column) if values.dtype.kind in "iuf" else values


def _typed(values: pd.Series, column: Column, table: Table, has_labels: bool) -> pd.Series:
    if values.dtype.kind in "iufmM" or values.dtype == bool:
        return values
    if values.isna().all():
        return pd.Series(np.nan, values.index)
    if values.dtype == object:
        kind = pd.api.types.infer_dtype(values)
        if kind in NUMBER_KINDS:
            return values.where(values.notna(), np.nan).astype(float)
        if kind != "string":
            # Lists and other cells that cannot be hashed.
            values = values.map(label_text, na_action="ignore")
    declared = table.typed and isinstance(values.dtype, pd.CategoricalDtype)
    if (declared or has_labels) and not column.numeric:
        cells = Cells.of(values)
        return cells.series(cells.texts if declared else sorted(cells.texts))
    return type_cells(values, column, table.decimal, table.typed)


def _checked_numbers(values: pd.Series, column: Column) -> pd.Series:
    """64 bits wide, so that squaring a one-byte age cannot overflow; whole numbers as integers."""
    if values.dtype.kind != "f" and not values.hasnans:
        return values.astype(np.int64) if values.dtype != np.int64 and values.max() < 2**63 else values
    floats = values.to_numpy() if values.dtype == float else values.to_numpy(float, na_value=np.nan)
    if (infinite := np.isinf(floats)).any():
        row = int(infinite.argmax())
        raise infinity_fault(column, row, str(floats[row]))
    # The first rows settle most columns without a pass over the rest.
    whole = all(((part == np.trunc(part)) & (np.abs(part) < 2**53)).all() for part in (floats[:100], floats))
    return pd.Series(floats.astype(np.int64) if whole else floats, copy=False)
