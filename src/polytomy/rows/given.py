"""The data as it was given to a fit, kept for questions about columns that the model does not use."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polytomy.data.files import File
from polytomy.data.frames import as_pandas
from polytomy.data.loading import as_file
from polytomy.rows.imputed import is_listed


@dataclass(frozen=True)
class Given:
    data: Any
    stamps: list[tuple[int, int] | None]  # each file's size and time

    @classmethod
    def of(cls, data: Any) -> Given:
        kept = list(map(_kept, data)) if is_listed(data) else _kept(data)
        return cls(kept, _stamps(kept))

    def unchanged(self) -> bool:
        return self.stamps == _stamps(self.data)


def _kept(data: Any) -> Any:
    """A table in memory is kept as it is now, whatever is later done to the user's own."""
    if file := as_file(data):
        return file
    if isinstance(data, Mapping | pd.Series | pd.DataFrame):
        # pandas copies a column only once it is written to.
        return as_pandas(data).copy(deep=False)
    return data.clone() if hasattr(data, "clone") else data


def _stamps(data: Any) -> list[tuple[int, int] | None]:
    paths = [own.path for own in (data if is_listed(data) else [data]) if isinstance(own, File)]
    return [(os.path.getsize(path), os.stat(path).st_mtime_ns) if path.is_file() else None for path in paths]
