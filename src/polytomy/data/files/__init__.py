"""Files as survey analysts have them -> typed columns.

A reader for each format gives a `Table` of the wanted columns as they are stored. `columns.py` then
types and recodes each one, in the same way for every format.
"""

import importlib
import os
from pathlib import Path
from typing import Any

import pandas as pd

from polytomy.data.files.columns import finish_table
from polytomy.data.files.request import Loaded, Request, Table
from polytomy.data.recoding import Recoding
from polytomy.errors import PolytomyError, suggestion

__all__ = ["Loaded", "Request", "read", "read_file"]

# Reader module -> suffixes. Any other file is taken for delimited text.
READERS = {
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "hdf5": (".hdf", ".hdf5", ".h5"),
    "statistical": (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt", ".sas7bcat"),
}


def read(
    path: str | os.PathLike[str], labels: Any = None, missing: Any = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read a CSV, Excel, Parquet, Stata, SPSS, SAS or pandas HDF5 file.

    `labels={"vote": {1: "Biden", 2: "Trump"}}` turns codes into categories; codes left out become missing.
    `missing={"age": [98, 99]}` makes codes or words missing. `encoding` names the encoding of the text.
    Whatever was skipped or made missing is told in `frame.attrs["notes"]`.
    """
    loaded = read_file(path, Request(everything=True, recoding=Recoding.of(labels, missing, encoding)))
    loaded.frame.attrs["notes"] = loaded.notes
    return loaded.frame


def read_file(path: str | os.PathLike[str], request: Request) -> Loaded:
    if not isinstance(path, str | os.PathLike):
        raise PolytomyError(f"Expected the path of a file, not a {type(path).__name__}.")
    if "://" in str(path):
        raise PolytomyError(f"{str(path)!r} is a web address. Download the file and give its path.")
    try:
        return finish_table(_read_table(Path(os.path.expanduser(path)), request), request)
    except PolytomyError as error:
        raise PolytomyError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise PolytomyError(f"{path}: The file cannot be opened ({error.strerror or error}).") from error


def _read_table(path: Path, request: Request) -> Table:
    if path.is_dir():
        raise PolytomyError("This is a folder. Give the path of a file in it.")
    if not path.exists():
        beside = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
        hint = suggestion(path.name, beside) if beside else "Check the folder's name."
        raise PolytomyError(f"There is no such file. {hint}")
    if path.is_file() and path.stat().st_size == 0:
        raise PolytomyError("The file is empty. Save or download it again.")
    reader = next((name for name, suffixes in READERS.items() if path.suffix.lower() in suffixes), "text")
    table: Table = importlib.import_module(f"{__name__}.{reader}").read_table(path, request)
    if not len(table.lines):
        raise PolytomyError("The file has column names but no rows. Export it again with its data.")
    return table
