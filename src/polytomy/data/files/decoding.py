"""From a text file's path to UTF-8 that can be read from the top as often as needed."""

import codecs
import importlib
import io
import math
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from polytomy.data.files.request import reading_as
from polytomy.errors import PolytomyError, listing

# The file itself where it is fit to parse, which lets pandas read it on several cores; or else its bytes.
Source = Path | bytes

BLOCK_BYTES = 1 << 19  # small enough to stay in the processor's cache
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
DOCUMENT = re.compile(rb'\s*(<!doctype|<html|<\?xml|<table|%pdf|\{\\rtf|\[?\s*\{\s*")', re.IGNORECASE)
NOT_A_TABLE = "Export the data as CSV, Excel, Parquet, Stata, SPSS or SAS."


def opened(source: Source) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def blocks(source: Source) -> Iterator[bytes]:
    """The bytes in pieces that end where lines do."""
    with opened(source) as file:
        while block := file.read(BLOCK_BYTES):
            yield block + file.readline()


def head(source: Source) -> bytes:
    with opened(source) as file:
        return file.read(1 << 17)


def utf8_source(path: Path, encoding: str | None, notes: list[str]) -> Source:
    source = _unpacked(path)
    start = head(source)
    for signature, kind in SIGNATURES.items():
        if start.startswith(signature):
            raise PolytomyError(f"This is not plain text but {kind}. Unpack it, or give it that extension.")
    encoding = encoding or _encoding(source, notes)
    # pandas loses its place in files whose lines end in a bare carriage return.
    if codecs.lookup(encoding).name != "utf-8" or re.search(rb"\r[^\n]", start):
        with reading_as(f"{encoding} text"), io.TextIOWrapper(opened(source), encoding) as file:
            source = file.read().encode()
        start = head(source)
    if DOCUMENT.match(start.removeprefix(codecs.BOM_UTF8)):
        opening = start[:30].decode(errors="replace")
        raise PolytomyError(f"This is a document, not a table: it starts {opening!r}. {NOT_A_TABLE}")
    return source


def _unpacked(path: Path) -> Source:
    suffix = path.suffix.lower()
    if suffix in COMPRESSIONS:
        with reading_as(f"a {suffix} archive"):
            return bytes(importlib.import_module(COMPRESSIONS[suffix]).decompress(path.read_bytes()))
    if suffix == ".zip":
        with reading_as("a zip archive"), zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                held = listing(names) or "nothing"
                raise PolytomyError(f"The archive holds {held}. Unpack the file to read.")
            return archive.read(names[0])
    return path if path.is_file() else path.read_bytes()  # a pipe can be read only once


def _encoding(source: Source, notes: list[str]) -> str:
    sample = next((block for block in blocks(source) if not block.isascii()), None)
    if sample is None:
        return "utf-8"  # nothing to decode
    from charset_normalizer import from_bytes

    # Little-endian UTF-16 has one more byte after a line feed's.
    sample += b"\0" * (len(sample) % 2 if sample.startswith(codecs.BOM_UTF16_LE) else 0)
    # A table is not prose, so the library's measure of how much like prose a reading is must not count.
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default=None)
    if encoding is None:
        raise PolytomyError(
            f"This is not text in UTF-8, UTF-16 or Windows-1252. If it is text, give encoding=. {NOT_A_TABLE}"
        )
    if encoding == "cp1252":
        notes.append("The text was read as Windows-1252. If accented letters look wrong, give encoding=.")
    return encoding
