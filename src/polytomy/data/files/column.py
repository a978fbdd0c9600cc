"""One column on its way out of a file: what it is for, and how to point at its cells."""

from dataclasses import dataclass

import numpy as np

from polytomy.data.recoding import Recoding
from polytomy.errors import PolytomyError


@dataclass(frozen=True)
class Column:
    name: str
    used: bool  # a model will use it, whereas `read` also passes through columns that no one may want
    numeric: bool
    categorical: bool
    recoding: Recoding
    lines: np.ndarray | range
    notes: list[str]

    @property
    def relabelled(self) -> bool:
        return self.name in self.recoding.labels

    def note(self, sentence: str) -> None:
        self.notes.append(f"{self.name!r}: {sentence}")

    def fault(self, row: int, value: str, problem: str) -> PolytomyError:
        return PolytomyError(f"Column {self.name!r}, row {self.lines[row]}: {value[:80]!r} {problem}")

    def date_fault(self, row: int, value: str) -> PolytomyError:
        return self.fault(
            row,
            value,
            "is a date or a time, which a model cannot use as it stands. Make a column of numbers "
            "from it, such as the year or the days since the first interview, and use that.",
        )

    def how_to_blank(self, value: str) -> str:
        shell = f"{self.name}={value[:80]}"
        return f"missing={{{self.name!r}: [{value[:80]!r}]}} (in the shell, --missing {shell!r})"
