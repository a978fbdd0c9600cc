"""Stata, SPSS and SAS files, with their value labels and missing codes."""

from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from polytomy.data.files.header import positions
from polytomy.data.files.request import Request, Table, reading_as
from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, listing, plural, require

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


def read_table(path: Path, request: Request) -> Table:
    suffix = path.suffix.lower()
    if suffix == ".sas7bcat":
        raise PolytomyError("This is a SAS catalogue: labels, with no data. Give the .sas7bdat file beside it.")
    kind, function, reports_missing = FORMATS[suffix]
    if suffix == ".xpt" and path.stat().st_size % 80:
        # The format keeps no count of its rows, so a cut-off file would otherwise read as a shorter one.
        raise PolytomyError("The file is cut off, or is not a SAS transport file. Download it again.")
    pyreadstat = require("pyreadstat", "files", f"Reading {kind}")
    read = getattr(pyreadstat, function)
    encoding = {"encoding": request.recoding.encoding} if request.recoding.encoding and suffix != ".por" else {}
    options: dict[str, Any] = {**encoding, "user_missing": True} if reports_missing else encoding
    with reading_as(kind):
        names = read(str(path), metadataonly=True, **encoding)[1].column_names
        wanted = {names[position]: position for position in positions(names, request)}
        frame, about = read(str(path), usecols=list(wanted) or names[:1], **options)
    table = Table(names, {}, range(1, len(frame) + 1), decimal=".")
    labels = about.variable_value_labels
    if suffix == ".sas7bdat":
        labels = _catalogue_labels(pyreadstat, path, about.variable_to_label, encoding, table.notes)
    for name, position in wanted.items():
        values = frame[name]
        table.value_labels[position] = labels.get(name, {})
        if (missing := _declared_missing(values, name, about)).any():
            codes = [labels.get(name, {}).get(code) or label_text(code) for code in values[missing].unique()]
            table.column_notes[position] = (
                f"{plural(missing.sum(), 'value')} that the file declares missing ({listing(codes)})."
            )
            values = values.mask(missing)
        table.columns[position] = values
    return table


def _declared_missing(values: pd.Series, name: str, about: Any) -> pd.Series:
    """Stata and SAS have tagged missing values such as `.a`; SPSS has codes and ranges."""
    missing = values.isin(about.missing_user_values.get(name, []))
    for span in about.missing_ranges.get(name, []):
        if span["lo"] == span["hi"]:
            missing |= values.isin([span["lo"]])
        elif values.dtype.kind in "iuf":
            missing |= values.between(span["lo"], span["hi"])
    return missing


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
