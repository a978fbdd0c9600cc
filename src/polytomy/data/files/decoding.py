"""From a text file's path to its text."""

import importlib
import math
import zipfile
from pathlib import Path

from charset_normalizer import from_bytes

from polytomy.data.files.request import reading_as
from polytomy.errors import PolytomyError, listing

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
# In order of preference. Left to choose among all, the library takes Windows-1252 for 1250.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SIGNATURES = {
    b"PK\x03\x04": "an Excel workbook (.xlsx) or a zip archive (.zip)",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (.xls)",
    b"PAR1\x15": "a Parquet file (.parquet)",
    b"<stata_dta>": "a Stata file (.dta)",
    b"$FL2": "an SPSS file (.sav)",
    b"HEADER RECORD*": "a SAS transport file (.xpt)",
    b"\x89HDF": "an HDF5 file (.h5)",
    b"\x1f\x8b": "compressed (.gz)",
}
NOT_A_TABLE = "Export the data as CSV, Excel, Parquet, Stata, SPSS or SAS."


def read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    """The text, with every line ending a line feed."""
    data = _read_bytes(path)
    for signature, kind in SIGNATURES.items():
        if data.startswith(signature):
            raise PolytomyError(f"This is not plain text but {kind}. Unpack it, or give it that extension.")
    text = _decode(data, encoding) if encoding else _detect(data, notes)
    if "\0" in text:
        raise PolytomyError(
            f'This is not a text file, or it needs an encoding= such as "utf-16-le". {NOT_A_TABLE}'
        )
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if (
        text[:200]
        .lstrip()
        .lower()
        .startswith(("<!doctype", "<html", "<?xml", "<table", "%pdf", "{", "[{", "[\n"))
    ):
        raise PolytomyError(f"This is a document, not a table: it starts {text[:30]!r}. {NOT_A_TABLE}")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix in COMPRESSIONS:
        with reading_as(f"a {suffix} archive"):
            return bytes(importlib.import_module(COMPRESSIONS[suffix]).decompress(path.read_bytes()))
    if suffix == ".zip":
        with reading_as("a zip archive"), zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise PolytomyError(
                    f"The archive holds {listing(names) or 'nothing'}. Unpack the one to read."
                )
            return archive.read(names[0])
    return path.read_bytes()


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError as error:
        raise PolytomyError(f"The text is not {encoding} ({error}). Give another encoding=.") from error


def _detect(data: bytes, notes: list[str]) -> str:
    # A table is not prose, so the library's measure of how much like prose a reading is must not count.
    matches = from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, steps=1, chunk_size=64, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise PolytomyError(
            f"This is not text in UTF-8, UTF-16 or Windows-1252. If it is text, give encoding=. {NOT_A_TABLE}"
        )
    if match.encoding == "cp1252":
        notes.append("The text was read as Windows-1252. If accented letters look wrong, give encoding=.")
    return str(match)
