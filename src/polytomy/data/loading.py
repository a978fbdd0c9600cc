"""Any `data` argument to a typed Table, and a file to a data frame. Both take the same pass."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.choices.long import gathered, long_offers
from polytomy.data.choices.wide import wide_offers
from polytomy.data.files import File, file_source, naming
from polytomy.data.frames import MEMO, frame_source, memo
from polytomy.data.reading import Reading
from polytomy.data.recoding import Recoding
from polytomy.data.request import KEY, SINGLE, UNKNOWN, Request, Source, by_position
from polytomy.data.roles import typed
from polytomy.data.table import Labels, Note, Origin, Table
from polytomy.errors import listing
from polytomy.machine import threads

UNMATCHED = "no cell holds {values}, which missing= or labels= names."
_WORTH_THREADS = 50_000  # rows


def read(
    path: str | os.PathLike[str],
    columns: str | Iterable[str] | None = None,
    sheet: str | None = None,
    skip: int | Iterable[int] | None = None,
    *,
    labels: Mapping[str, Mapping[Any, Any]] | None = None,
    missing: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel, Parquet, Stata, SPSS, SAS or pandas HDF5 file, or a survey platform's export.

    Args:
        columns: The columns to read; by default, all.
        sheet: The name of a workbook's sheet.
        skip: Rows to leave out, numbered as a spreadsheet shows them.
        labels: Turns codes into categories, as in {"vote": {1: "Biden", 2: "Trump"}}. Codes left out become missing.
        missing: Makes codes or words missing, as in {"age": [98, 99]}. An empty list says that there are none.
        encoding: Of the file's text.
        decimal: "." or ",", for numbers such as 1.200 that read either way.

    Returns:
        A data frame. `attrs["titles"]` holds the questions or variable labels, and `attrs["notes"]` says what was
        skipped or made missing.

    Example:
        >>> poll.to_csv("poll.csv", index=False)
        >>> polytomy.read("poll.csv", columns=["vote", "age"], missing={"vote": ["Other"]})
    """
    return read_file(File.of(path, columns, sheet, skip, decimal), Recoding.of(labels, missing, encoding))


def read_file(file: File, recoding: Recoding) -> pd.DataFrame:
    request, names = Request(others=UNKNOWN, recoding=recoding), file.columns
    source, readings, values = _type(file, request)
    if names:
        readings, values = zip(*sorted(zip(readings, values), key=lambda pair: names.index(pair[0].name)))
    frame = pd.DataFrame(dict(enumerate(map(_as_series, values, readings))), range(len(source.lines)), copy=False)
    frame.columns = [own.name for own in readings]
    notes = [str(note) for note in _notes(source, readings, request)]
    if repeated := listing(frame.columns[frame.columns.duplicated()]):
        notes.append(f"Several columns share a name, which no model can use: {repeated}.")
    labelled = [own for own in readings if own.stored.value_labels and not own.labels]
    kept = {
        "value_labels": {own.name: own.stored.value_labels for own in labelled},
        "doubtful": {own.name: own.stored.decimal for own in readings if own.doubtful},
        "percent": [own.name for own in readings if own.percent],
        "coded": [own.name for own in readings if own.order == "coded"],
        "all_real": [own.name for own in readings if own.missing == []],
    }
    frame.attrs.update(titles=_titles(readings), notes=notes)
    if any(kept.values()):
        frame.attrs[MEMO] = json.dumps(kept)
    return frame


def load(data: Any, request: Request) -> Table:
    """The requested columns, typed, checked and copied, so that later edits of `data` change nothing."""
    source, readings, values = _type(data, request)
    percent = frozenset(own.name for own in readings if own.percent)
    all_real = frozenset(own.name for own in readings if own.missing == [])
    orders = {own.name: own.order for own in readings if own.order}
    origin = _origin(data, source, titles=_titles(readings), percent=percent, all_real=all_real, orders=orders)
    origin = replace(origin, value_labels={own.name: own.stored.value_labels for own in readings if not own.labels})
    columns = {reading.name: column for reading, column in zip(readings, values)}
    table = Table(columns, np.arange(len(source.lines)), origin, tuple(_notes(source, readings, request)))
    return table if request.tasks is None else _as_tasks(table, request, source.names)


def _as_tasks(table: Table, request: Request, names: Sequence[str]) -> Table:
    asked = request.tasks
    assert asked is not None
    asked = replace(asked, constant=asked.constant | {*request.series(names), *request.optional} - set(request.roles))
    series = request.wide_series(names)
    if origin := table.origin:  # what holds of all its columns holds of an attribute
        percent, all_real = (
            own | {stem for stem, columns in series.items() if own.issuperset(columns.values())}
            for own in (origin.percent, origin.all_real)
        )
        table = replace(table, origin=replace(origin, percent=percent, all_real=all_real))
    offers = (
        wide_offers(table, asked, series, request.roles, names) if asked.choices.is_wide else long_offers(table, asked)
    )
    # Such columns were read only to find the tasks, or to watch for stacked copies.
    incidental = {*asked.choices.columns, *request.optional} - set(request.roles)
    unwanted = {asked.choices.available} | {name for name in asked.choices.task_columns if name in incidental}
    offers = replace(offers, table=offers.table.select(name for name in offers.table.columns if name not in unwanted))
    return gathered(offers, asked, lambda name: name not in incidental)


def as_file(data: object) -> File | None:
    return data if isinstance(data, File) else File.of(data) if isinstance(data, str | os.PathLike) else None


def _origin(data: Any, source: Source, **about: Any) -> Origin:
    file, index = as_file(data), pd.RangeIndex(len(source.lines)) if source.index is None else source.index
    return Origin(index, file.name if file else None, source.lines if file else (), **about)


def _type(data: Any, request: Request) -> tuple[Source, Sequence[Reading], Sequence[Any]]:
    file = as_file(data)
    with naming(file):
        if file and file.columns is not None:
            request = request.among(file.columns)
        source = file_source(file, request) if file else frame_source(data, request)
        request = request.flat(source.names)
        strict, origin, readings = not request.new_rows, _origin(data, source), []
        labels = by_position(request.recoding.labels, source.names, strict)
        missing = by_position({name: [] for name in memo(data).get("all_real", ())}, source.names, False)
        missing |= by_position(request.recoding.missing, source.names, strict)
        roles = {**dict.fromkeys(request.series(source.names), SINGLE), **request.roles}
        for at, name in request.select(source.names).items():
            role = roles.get(name, request.others) or (KEY if name in request.optional else UNKNOWN)
            readings.append(Reading(name, source.columns[at], role, labels.get(at), missing.get(at), origin))
        with ThreadPoolExecutor(threads()) as pool:
            values = list((pool.map if len(source.lines) > _WORTH_THREADS else map)(typed, readings))
        return source, readings, values


def _notes(source: Source, readings: Sequence[Reading], request: Request) -> list[Note | str]:
    notes: list[Note | str] = list(source.notes)
    for own in readings:
        notes += own.notes
        unmatched = tuple(code for code in (*(own.missing or ()), *(own.labels or ())) if code not in own.matched)
        if unmatched and not request.new_rows:
            notes.append(Note(own.name, UNMATCHED, unmatched))
    return notes


def _titles(readings: Sequence[Reading]) -> dict[str, str]:
    titles = {own.name: " ".join(own.stored.title.split()) for own in readings}
    return {name: title for name, title in titles.items() if title and title != name}


def _as_series(column: Any, reading: Reading) -> Any:
    if isinstance(column, Labels):
        return pd.Categorical.from_codes(column.codes, list(column.levels), reading.order == "ordered", validate=False)
    return column
