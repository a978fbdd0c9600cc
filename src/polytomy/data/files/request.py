"""What is asked of a file, what each format's reader hands on, and what comes back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.recoding import Recoding
from polytomy.errors import PolytomyError


@dataclass(frozen=True)
class Request:
    columns: tuple[str, ...] = ()  # must exist; they come back under this spelling
    everything: bool = False  # also read every other column
    ignored: tuple[str, ...] = ()  # must exist, but `everything` leaves them out
    numeric: frozenset[str] = frozenset()  # a word is an error; a value-labelled column gives its codes
    categorical: frozenset[str] = frozenset()  # words among numbers are fine; partial labels are applied
    recoding: Recoding = field(default_factory=Recoding)
    strict_recoding: bool = True  # whether recoding a column that the file lacks is an error


@dataclass(frozen=True)
class Loaded:
    frame: pd.DataFrame  # each column numeric, bool, datetime or categorical
    notes: list[str]
    lines: np.ndarray | range  # each row's number as the user sees it in the file


@dataclass
class Table:
    """The wanted columns as they are stored, keyed by their position among `names`."""

    names: list[str]
    columns: dict[int, pd.Series]
    lines: np.ndarray | range
    notes: list[str] = field(default_factory=list)
    column_notes: dict[int, str] = field(default_factory=dict)
    value_labels: dict[int, dict[Any, str]] = field(default_factory=dict)
    decimal: str | None = None  # the decimal mark of numbers written as text, where the file shows it
    typed: bool = True  # the format has types, category orders and a missing value of its own


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file, and none lists them all."""
    try:
        yield
    except (PolytomyError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).strip()[:200]
        advice = (
            'Give the encoding of its text, such as encoding="cp1252".'
            if isinstance(error, UnicodeError) or "encoding" in cause
            else "It may be cut off, or be another kind of file under this name. Save or download it again."
        )
        raise PolytomyError(f"The file cannot be read as {kind} ({cause!r}). {advice}") from error
