"""Dates and times written as text."""

import re

import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m ?)?(?:[a-z]{1,4})?(?:[-+]\d\d?(?::?\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
DATE = re.compile(rf"(?:{_DAY})(?:[T ,]+{_TIME})?|\d\d?:\d\d:\d\d(?:\.\d+)?", re.IGNORECASE)
LAYOUTS = [
    "ISO8601",
    *(
        day + time
        for day in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%d%b%Y")
        for time in ("", " %H:%M", " %H:%M:%S")
    ),
]


def parse_dates(texts: list[str]) -> pd.DatetimeIndex | None:
    """The dates, if exactly one layout fits them all: 01/02/2024 alone fits two."""
    readings = []
    for layout in LAYOUTS:
        try:
            readings.append(pd.to_datetime(texts, format=layout))
        except ValueError:
            continue
    return readings[0] if len(readings) == 1 and isinstance(readings[0], pd.DatetimeIndex) else None
