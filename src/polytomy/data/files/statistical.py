"""Stata, SPSS and SAS files, with their value labels and missing codes."""

import codecs
import mmap
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.files.file import File, reading_as
from polytomy.data.labels import label_text, trimmed
from polytomy.data.request import Request, Source, Stored
from polytomy.errors import PolytomyError, require

# Suffix -> the format's name, pyreadstat's function, and whether that can report user-defined missing codes.
FORMATS = {
    ".dta": ("a Stata file", "read_dta", True),
    ".sav": ("an SPSS file", "read_sav", True),
    ".zsav": ("an SPSS file", "read_sav", True),
    ".por": ("an SPSS portable file", "read_por", False),
    ".sas7bdat": ("a SAS file", "read_sas7bdat", True),
    ".xpt": ("a SAS transport file", "read_xport", False),
}
BUILT_IN_SAS_FORMATS = {"", "$", "$CHAR", "BEST", "F", "Z", "COMMA", "DOLLAR", "DATE", "DATETIME", "TIME"}
# Stata counts time from 1960. Its formats say in what steps, here in milliseconds.
STATA_TIME = re.compile(r"%-?(?:t([cCdwmqh])|d)")
STATA_STEPS = {"c": 1, "C": 1, "d": 86_400_000}


def read_source(file: File, request: Request) -> Source:
    path, suffix = file.path, file.path.suffix.lower()
    if suffix == ".sas7bcat":
        raise PolytomyError("This is a SAS catalogue: labels, with no data. Give the .sas7bdat file beside it.")
    kind, function, reports_missing = FORMATS[suffix]
    if suffix == ".xpt":
        _check_transport(path)
    pyreadstat = require("pyreadstat", "files", f"Reading {kind}")
    read = getattr(pyreadstat, function)
    given = file.encoding or request.recoding.encoding
    # iconv knows Python's official names for encodings, but not its aliases.
    encoding = {"encoding": codecs.lookup(given).name.replace("_", "-")} if given and suffix != ".por" else {}
    with reading_as(kind):
        if encoding and request.new_rows and not file.encoding and _is_unicode(path):
            encoding = {}  # the encoding was that of the fitted file
        names = read(str(path), metadataonly=True, **encoding)[1].column_names
        wanted = {names[position]: position for position in request.select(names)}
        options = encoding | ({"user_missing": True} if reports_missing else {})
        frame, about = read(str(path), usecols=list(wanted) or names[:1], **options)
    source, labels = Source(names, {}, range(1, len(frame) + 1)), about.variable_value_labels
    if suffix == ".sas7bdat":
        labels = _catalogue_labels(pyreadstat, path, about.variable_to_label, encoding, source.notes)
    for name, position in wanted.items():
        values, time = frame[name], STATA_TIME.match(about.original_variable_types.get(name) or "")
        named = {trimmed(label_text(code)): trimmed(label) for code, label in labels.get(name, {}).items()}
        source.columns[position] = Stored(
            _stata_dates(values, time[1] or "d") if time and values.dtype.kind in "iuf" else values,
            about.column_names_to_labels.get(name) or "",
            {code: label for code, label in named.items() if label},
            _declared_missing(values, name, about),
        )
    return source


def _check_transport(path: Path) -> None:
    """The format keeps no count of its rows, so a cut-off file would read as shorter, and a second table as rows."""
    if path.stat().st_size % 80:
        raise PolytomyError("The file is cut off, or is not a SAS transport file. Download it again.")
    with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (members := len(re.findall(rb"HEADER RECORD\*{7}MEMB", data))) > 1:
            raise PolytomyError(f"The file holds {members} data sets (members). Export the wanted one on its own.")


def _is_unicode(path: Path) -> bool:
    with path.open("rb") as opened:
        start = opened.read(1 << 22)
    return re.match(rb"<stata_dta><header><release>1(1[89]|2\d)", start) is not None or b"UTF-8" in start


def _stata_dates(values: pd.Series, step: str) -> pd.Series:
    """pyreadstat converts only the plainest of Stata's formats."""
    if step in STATA_STEPS:
        return pd.Timestamp("1960") + pd.to_timedelta(values * float(STATA_STEPS[step]), "ms")
    years, part = np.divmod(values.fillna(0).to_numpy(int), {"w": 52, "m": 12, "q": 4, "h": 2}[step])
    months = 12 * years + part * {"w": 0, "m": 1, "q": 3, "h": 6}[step]
    starts = np.datetime64("1960-01") + months.astype("timedelta64[M]")
    days = starts.astype("datetime64[D]") + part * np.timedelta64(7 if step == "w" else 0, "D")
    return pd.Series(days.astype("datetime64[s]")).where(values.notna())


def _declared_missing(values: pd.Series, name: str, about: Any) -> frozenset[str]:
    """Stata and SAS have tagged missing values such as `.a`; SPSS has codes and ranges."""
    codes = list(about.missing_user_values.get(name, []))
    for span in about.missing_ranges.get(name, []):
        if span["lo"] == span["hi"]:
            codes.append(span["lo"])
        elif values.dtype.kind in "iuf":
            codes += values[values.between(span["lo"], span["hi"])].unique().tolist()
    return frozenset(trimmed(label_text(code)) for code in codes)


def _catalogue_labels(
    pyreadstat: ModuleType, path: Path, formats: dict[str, str], encoding: dict[str, str], notes: list[str]
) -> dict[str, dict[Any, str]]:
    """SAS keeps labels in a second file, named after the data or, by default, `formats.sas7bcat`."""
    formats = {name: _without_width(given) for name, given in formats.items()}
    beside = [file for file in path.parent.iterdir() if file.suffix.lower() == ".sas7bcat"]
    found = [file for file in beside if file.stem.lower() == path.stem.lower()]
    found = found or [file for file in beside if file.stem.lower().endswith("formats")]
    if len(found) != 1:
        if set(formats.values()) - BUILT_IN_SAS_FORMATS:
            notes.append(f"If the file has value labels, put their catalogue beside it as {path.stem}.sas7bcat.")
        return {}
    with reading_as(f"a SAS file with the catalogue {found[0].name}"):
        stored = pyreadstat.read_sas7bcat(str(found[0]), **encoding)[1].value_labels
    catalogue = {_without_width(given): codes for given, codes in stored.items()}
    labels = {name: catalogue[format_name] for name, format_name in formats.items() if format_name in catalogue}
    if labels:
        notes.append(f"Value labels come from {found[0].name}.")
    return labels


def _without_width(sas_format: str) -> str:
    return sas_format.rstrip(".0123456789").upper()
