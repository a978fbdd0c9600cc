"""What is asked of a table, and what each kind of source hands to the typing pass."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

import numpy as np
import pandas as pd

from polytomy.data.choices.form import TaskRequest
from polytomy.data.choices.wide import Series, find_series
from polytomy.data.labels import folded
from polytomy.data.recoding import Recoding
from polytomy.errors import PolytomyError, listing, suggestion


@dataclass(frozen=True)
class Role:
    """What a column is for. At prediction the other fields say what the fit saw in it."""

    kind: Literal["number", "labels", "predictor", "key", "unknown"]
    levels: tuple[str, ...] = ()
    least: float = 0.0  # the smallest magnitude
    size: float = 0.0  # the largest
    percent: bool = False
    single: bool = False  # numbers that single precision serves, in half the memory


NUMBER, LABELS = Role("number"), Role("labels")
SINGLE = Role("number", single=True)
PREDICTOR = Role("predictor")  # a number or labels, as its cells show; a doubt stops the model
KEY = Role("key")  # groups of rows: a number if it plainly is one, and otherwise labels
UNKNOWN = Role("unknown")  # for `read`: as a predictor, but a doubt is left for a later model


@dataclass(frozen=True)
class Request:
    roles: Mapping[str, Role] = field(default_factory=dict)  # these must exist, and come back under this spelling
    others: Role | None = None  # if given, every other column is read too
    ignored: tuple[str, ...] = ()  # these must exist, but are not among the others
    recoding: Recoding = field(default_factory=Recoding)
    new_rows: bool = False  # for a fit that exists: its recoding may name columns and codes that these rows lack
    pattern: str | None = None  # of a numbered series of columns, such as replicate weights, to be read as SINGLE
    optional: tuple[str, ...] = ()  # these are read too, as keys, if they exist under this very name
    tasks: TaskRequest | None = None  # if the rows hold choices among options

    def flat(self, names: Sequence[str]) -> Request:
        """For the columns themselves of a table of choices, which has these names."""
        if self.tasks is None:
            return self
        choices, roles = self.tasks.choices, dict(self.roles)
        roles |= dict.fromkeys(filter(None, [choices.available]), LABELS)
        if choices.option is None:
            roles.pop(choices.option_column, None)
        if not choices.is_wide:
            roles = dict.fromkeys(choices.task_columns, KEY) | roles
            roles |= {self.tasks.outcome: LABELS} if self.tasks.outcome in roles else {}
        labels, missing = dict(self.recoding.labels), dict(self.recoding.missing)
        for stem, columns in self.wide_series(names).items():
            # What is said of a column itself stands, beside or in place of what is said of its attribute.
            for by_name in list[dict[str, Any]]([roles, labels]):
                if stem in by_name:
                    said = by_name.pop(stem)
                    by_name |= {name: by_name.get(name, said) for name in columns.values()}
            if (codes := missing.pop(stem, None)) is not None:
                missing |= {name: [*codes, *missing.get(name, ())] for name in columns.values()}
        return replace(self, roles=roles, recoding=replace(self.recoding, labels=labels, missing=missing), tasks=None)

    def wide_series(self, names: Sequence[str]) -> Series:
        if self.tasks is None or not self.tasks.choices.is_wide:
            return {}
        stems = [*filter(self.tasks.may_vary, self.roles), *filter(None, [self.tasks.choices.available])]
        # An attribute that was alike for all options when it was fitted still has a column for each.
        stems += [name for name in self.roles if self.new_rows and name not in stems]
        series = find_series(stems, names)
        if (available := self.tasks.choices.available) and available not in series:
            raise PolytomyError(
                f"Choices(available={available!r}) needs a column for each option, named like '{available}.car' or "
                f"'{available}_car', and none that is named just {available!r}. If the data is long, give task=."
            )
        present = {*map(folded, names), *series, self.tasks.outcome, self.tasks.choices.option_column}
        for name in filter(self.tasks.may_vary, self.roles):
            if not present & {name, folded(name)}:
                raise PolytomyError(
                    f"There is no column {name!r}, nor one for each option, named like '{name}.car' or '{name}_1'. "
                    f"{suggestion(name, filter(None, names))}"
                )
        return series

    def among(self, columns: Sequence[str]) -> Request:
        """With only these columns as the others."""
        if self.others is None:
            return self
        taken = set(map(folded, (*self.roles, *self.ignored)))
        taken |= {folded(name) for name in columns if self._matches(name)}
        others = {name: self.others for name in columns if folded(name) not in taken}
        return replace(self, roles={**self.roles, **others}, others=None)

    def select(self, names: Sequence[str]) -> dict[int, str]:
        """Each wanted column's position -> the name that it will go by."""
        if self.tasks:
            return self.flat(names).select(names)
        found = {name: locate(name, names) for name in (*self.roles, *self.ignored)}
        chosen = {found[name]: name for name in self.roles}
        if len(chosen) < len(self.roles):
            twice = [name for name in self.roles if list(found.values()).count(found[name]) > 1]
            raise PolytomyError(f"The names {listing(twice)} are the same column. Spell it one way.")
        chosen |= {locate(name, names): name for name in self.series(names)}
        chosen |= {at: name for at, name in enumerate(names) if name in self.optional and at not in found.values()}
        if self.others:
            taken = set(found.values())
            chosen |= {position: name for position, name in enumerate(names) if name and position not in taken}
            if self.others != UNKNOWN and len(set(chosen.values())) < len(chosen):
                for name in chosen.values():
                    locate(name, names)  # raises, naming the columns that share a name
        return dict(sorted(chosen.items()))

    def series(self, names: Sequence[str]) -> list[str]:
        """The columns that match the pattern, and have no other role."""
        if self.pattern is None:
            return []
        taken = set(map(folded, self.roles))
        found = [name for name in names if self._matches(name) and folded(name) not in taken]
        if len(found) < 2:
            hint = suggestion(self.pattern, filter(None, names))
            raise PolytomyError(
                f"The pattern {self.pattern!r} matches {listing(found) or 'no column'}, not a series. {hint}"
            )
        # A stray match would pass for one more replicate, and spoil every interval.
        stems = [re.sub(r"\d+", "[0-9]*", name) for name in found]
        usual, count = Counter(map(folded, stems)).most_common(1)[0]
        if count > 1 and (strays := [name for name, stem in zip(found, stems) if folded(stem) != usual]):
            narrower = next(stem for stem in stems if folded(stem) == usual)
            raise PolytomyError(
                f"The pattern {self.pattern!r} matches a series of {count:,} columns, but also {listing(strays)}. "
                f"Write {narrower!r}, or list the columns."
            )
        series = [
            name for name in names if folded(re.sub(r"\d+", "[0-9]*", name)) == usual and folded(name) not in taken
        ]
        if left := [name for name in series if name not in found]:
            raise PolytomyError(
                f"The pattern {self.pattern!r} matches only {len(found):,} of a series of {len(series):,} columns, and "
                f"leaves out {listing(left, 3)}. Write {stems[0]!r}, or list the columns."
            )
        return found

    def _matches(self, name: str) -> bool:
        """R's "[0-9]+" is taken for "[0-9]*"."""
        return self.pattern is not None and fnmatchcase(folded(name), folded(self.pattern).replace("]+", "]*"))


def locate(name: str, names: Sequence[str]) -> int:
    """The position of a column: by its exact name, or else ignoring case and spaces."""
    found = [index for index, candidate in enumerate(names) if candidate == name]
    found = found or [index for index, candidate in enumerate(names) if folded(candidate) == folded(name)]
    if len(found) > 1:
        raise PolytomyError(
            f"The name {name!r} fits columns {listing(index + 1 for index in found)} "
            f"({listing(names[index] for index in found)}). Rename all but one."
        )
    if not found:
        raise PolytomyError(f"There is no column {name!r}. {suggestion(name, filter(None, names))}")
    return found[0]


def by_position(by_name: Mapping[str, Any], names: Sequence[str], required: bool) -> dict[int, Any]:
    found = {}
    for name, codes in by_name.items():
        with suppress(*() if required else (PolytomyError,)):
            found[locate(name, names)] = codes
    return found


@dataclass(frozen=True)
class Stored:
    """One column, untyped, as its source holds it."""

    values: pd.Series
    title: str = ""
    value_labels: Mapping[str, str] = field(default_factory=dict)  # code -> label
    missing: frozenset[str] = frozenset()  # codes that the file declares missing
    decimal: str | None = "."  # the decimal mark to presume where the cells prove none
    decimal_is_stated: bool = False
    written: bool = False  # typed into a sheet, where NA stands for a missing value and nothing is categorical
    from_file: bool = True
    percent: bool = False
    coded: bool = False  # `read` made it categorical, in the order of its codes


@dataclass
class Source:
    """The wanted columns of a file or a data frame, keyed by their position among `names`."""

    names: list[str]
    columns: dict[int, Stored]
    lines: np.ndarray | range  # each row's number, as the user sees it
    notes: list[str] = field(default_factory=list)
    index: pd.Index | None = None  # a data frame's
