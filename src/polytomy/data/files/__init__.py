"""Files as survey analysts have them. Each format's reader gives the wanted columns untyped, as a `Source`."""

import importlib
import os
import re
import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from polytomy.data.files.file import NOT_A_TABLE, File, naming, reading_as
from polytomy.data.request import Request, Source
from polytomy.errors import PolytomyError, listing, suggestion

__all__ = ["File", "file_source", "naming"]

# Reader module -> suffixes. Any other file is taken for delimited text.
_READERS = {
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "hdf5": (".hdf", ".hdf5", ".h5"),
    "statistical": (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt", ".sas7bcat"),
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_FROM_R = "This is R's own format. In R, write the data with write.csv(), haven::write_dta() or arrow::write_parquet()."
_UNREADABLE = dict.fromkeys((".rds", ".rda", ".rdata"), _FROM_R) | {
    **dict.fromkeys((".pkl", ".pickle"), f"This is a pickle, which could run code if it were loaded. {NOT_A_TABLE}"),
    **dict.fromkeys((".qsf", ".sps", ".do", ".dct"), f"This file describes a survey, and holds no data. {NOT_A_TABLE}"),
    **dict.fromkeys((".feather", ".arrow"), "Load this file with pandas.read_feather, and pass the data frame."),
    **dict.fromkeys((".7z", ".rar", ".tar", ".tgz"), "This is an archive that must be unpacked first."),
}
_SIGNATURES = {
    rb"PK\x03\x04": "an Excel workbook (.xlsx) or a zip archive (.zip)",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook (.xls)",
    rb"PAR1\x15": "a Parquet file (.parquet)",
    rb"<stata_dta>": "a Stata file (.dta)",
    rb"\$FL[23]": "an SPSS file (.sav)",
    rb"HEADER RECORD\*": "a SAS transport file (.xpt)",
    rb"\x89HDF": "an HDF5 file (.h5)",
    rb"\x1f\x8b": "compressed (.gz)",
}


def file_source(file: File, request: Request) -> Source:
    path, suffix = file.path, file.path.suffix.lower()
    if path.is_dir():
        raise PolytomyError("This is a folder. Give the path of a file in it.")
    if not path.exists():
        beside = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
        raise PolytomyError(
            f"There is no such file. {suggestion(path.name, beside) if beside else 'Check its folder.'}"
        )
    if suffix in _UNREADABLE:
        raise PolytomyError(_UNREADABLE[suffix])
    if path.is_file() and path.stat().st_size == 0:
        raise PolytomyError("The file is empty. Save or download it again.")
    if suffix in (".zip", *_COMPRESSIONS) or not path.is_file():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return file_source(replace(file, path=_unpacked(path, Path(folder))), request)
    reader = next((name for name, suffixes in _READERS.items() if suffix in suffixes), "text")
    if file.sheet is not None and reader != "excel":
        raise PolytomyError("sheet= is for workbooks, and this file has no sheets.")
    if file.skip and reader not in ("excel", "text"):
        raise PolytomyError("skip= is for text files and workbooks. Here, drop the rows from the data frame.")
    if reader == "text":
        _refuse_other_formats(path)
    source: Source = importlib.import_module(f"{__name__}.{reader}").read_source(file, request)
    if not len(source.lines):
        raise PolytomyError("The file has column names but no rows. Export it again with its data.")
    if file.decimal:
        source.columns = {
            place: replace(own, decimal=file.decimal, decimal_is_stated=True) for place, own in source.columns.items()
        }
    return source


def _unpacked(path: Path, folder: Path) -> Path:
    """A plain copy, as the readers go over a file more than once. A pipe needs one too."""
    suffix, name = path.suffix.lower(), path.name
    with reading_as(f"a {suffix} archive"):
        if suffix == ".zip":
            archive = zipfile.ZipFile(path)
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1 or names[0].lower().endswith(".zip"):
                raise PolytomyError(f"The archive holds {listing(names) or 'nothing'}. Unpack the file to read.")
            packed, name = archive.open(names[0]), names[0]
        elif suffix in _COMPRESSIONS:
            packed, name = importlib.import_module(_COMPRESSIONS[suffix]).open(path), path.stem
        else:
            packed = path.open("rb")
        target = folder / f"data{Path(name).suffix}"
        with packed, target.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    return target


def _refuse_other_formats(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(200)
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, start):
            raise PolytomyError(f"This is not plain text but {kind}. Unpack it, or give it that extension.")
