"""The numeric columns of a data frame that pandas wrote to HDF5.

`pandas.read_hdf` unpickles, which would run whatever code the file holds, so the arrays are read directly.
"""

from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files.file import File, reading_as
from polytomy.data.labels import trimmed
from polytomy.data.request import Request, Source, Stored
from polytomy.errors import PolytomyError, listing, require

WAY_OUT = "If you trust the file, load it with pandas.read_hdf and pass the data frame."


def read_source(file: File, request: Request) -> Source:
    h5py = require("h5py", "files", "Reading an HDF5 file")
    with reading_as("pandas' HDF5"), h5py.File(file.path, "r") as opened:
        group = _only_frame(opened)
        if group["axis0"].compression == "unknown":
            raise PolytomyError(f"The data is compressed by a method other than zlib. {WAY_OUT}")
        stored = _names(group["axis0"])
        names = [trimmed(name) for name in stored]
        wanted = {stored[position]: position for position in request.select(names)}
        columns: dict[int, Stored] = {}
        for block in range(group.attrs["nblocks"]):
            items = _names(group[f"block{block}_items"])
            chosen = [index for index, name in enumerate(items) if name in wanted]
            if not chosen:
                continue
            values = _block(h5py, group[f"block{block}_values"], chosen, items)
            columns |= {wanted[items[index]]: Stored(pd.Series(cells)) for index, cells in zip(chosen, values.T)}
        return Source(names, columns, range(1, len(columns[min(columns)].values if columns else group["axis1"]) + 1))


def _only_frame(file: Any) -> Any:
    keys: list[str] = []
    file.visit(keys.append)
    frames = [key for key in keys if _text(file[key].attrs.get("pandas_type", "")) == "frame"]
    if len(frames) != 1:
        found = f"several data frames ({listing(frames)})" if frames else "no data frame in pandas' fixed format"
        raise PolytomyError(f"The file holds {found}. {WAY_OUT}")
    return file[frames[0]]


def _block(h5py: ModuleType, dataset: Any, chosen: list[int], items: list[str]) -> Any:
    """The chosen columns of a block, as an array (row, column)."""
    kind = _text(dataset.attrs.get("value_type", ""))
    if "shape" in dataset.attrs:
        raise PolytomyError("The data frame in the file has no rows. Export it again with its data.")
    if dataset.dtype.kind not in "iufb" or dataset.ndim != 2:
        raise PolytomyError(
            f"Column {items[chosen[0]]!r} is stored as pickled Python objects, which could run code if "
            f"they were loaded. {WAY_OUT}"
        )
    if isinstance(dataset.id.get_type(), h5py.h5t.TypeBitfieldID) and dataset.dtype.itemsize == 1:
        # PyTables keeps truth values as a bit field, which h5py cannot convert.
        bits = np.empty(dataset.shape, np.uint8)
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, bits, dataset.id.get_type())
        return bits[:, chosen] != 0
    values = dataset[:, chosen] if len(chosen) < len(items) else dataset[:]
    if kind.startswith(("datetime64", "timedelta64")):
        return values.view(kind if "[" in kind else f"{kind}[ns]")
    return values


def _names(dataset: Any) -> list[str]:
    if dataset.dtype.kind == "O":
        raise PolytomyError(f"The column names are stored as pickled Python objects. {WAY_OUT}")
    return [_text(name) for name in dataset[:]]


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
