"""A file to read, and the errors that every format shares."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polytomy import arguments
from polytomy.data.labels import label_text
from polytomy.data.recoding import checked_encoding
from polytomy.errors import PolytomyError

NOT_A_TABLE = "Export the data as CSV, Excel, Parquet, Stata, SPSS or SAS."


@dataclass(frozen=True)
class File:
    name: str  # as the user gave it
    path: Path
    columns: tuple[str, ...] | None = None
    sheet: str | None = None
    skip: frozenset[int] | None = None
    decimal: str | None = None
    encoding: str | None = None  # of this file alone, whatever the fit was given

    @classmethod
    def of(
        cls,
        path: Any,
        columns: Any = None,
        sheet: Any = None,
        skip: Any = None,
        decimal: Any = None,
        encoding: Any = None,
    ) -> File:
        if not isinstance(path, str | os.PathLike):
            raise PolytomyError(f"Expected the path of a file, not a {type(path).__name__}.")
        if "://" in str(path):
            raise PolytomyError(f"{str(path)!r} is a web address. Download the file and give its path.")
        if skip is not None:
            skip = frozenset(arguments.whole_number("A row in skip", row, 1, 10**12) for row in arguments.as_list(skip))
        decimal = None if decimal is None else arguments.one_of("decimal", decimal, (".", ","))
        whole = Path(os.path.expanduser(path)).absolute()
        columns = None if columns is None else tuple(arguments.names("columns", columns))
        sheet = None if sheet is None else label_text(sheet)
        return cls(os.fspath(path), whole, columns, sheet, skip, decimal, checked_encoding(encoding))


@contextmanager
def naming(file: File | None) -> Iterator[None]:
    """Start each message with the file's name."""
    try:
        yield
    except (PolytomyError, OSError) as error:
        if file is None:
            raise
        cause = f"The file cannot be opened ({error.strerror or error})." if isinstance(error, OSError) else error
        raise PolytomyError(f"{file.name}: {cause}") from error.__cause__


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file, and none lists them all."""
    try:
        yield
    except PolytomyError, MemoryError, PermissionError:
        raise
    except Exception as error:
        cause = str(error).strip()[:200]
        advice = "It may be cut off, or be another kind of file under this name. Save or download it again."
        if "password" in cause:
            advice = "It is locked with a password. Open it, and save a copy without one."
        elif isinstance(error, UnicodeError) or "encoding" in cause or "character set" in cause:
            advice = 'Give the encoding of its text, such as encoding="cp1252".'
        raise PolytomyError(f"The file cannot be read as {kind} ({cause!r}). {advice}") from error
