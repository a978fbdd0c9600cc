"""The user's `labels=` and `missing=`: codes into categories, and codes into missing values."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from polytomy.data.labels import label_text
from polytomy.errors import PolytomyError, listing, plural


@dataclass(frozen=True)
class Recoding:
    """Everything is text, so that a saved fit can keep it as JSON and recode new files alike."""

    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # column -> code -> label
    missing: dict[str, list[str]] = field(default_factory=dict)  # column -> codes
    encoding: str | None = None

    @classmethod
    def of(cls, labels: Any = None, missing: Any = None, encoding: Any = None) -> "Recoding":
        """Check the arguments as users write them. A code is given by its value or its text."""
        return cls(_checked_labels(labels), _checked_missing(missing), _checked_encoding(encoding))

    def apply(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """Recode those of the columns that the frame has, leaving the caller's frame alone."""
        frame = frame.copy(deep=False)
        notes: list[str] = []
        for name in dict.fromkeys([*self.missing, *self.labels]):
            if name not in frame.columns:
                continue
            if isinstance(frame[name], pd.DataFrame):
                raise PolytomyError(f"There are several columns named {name!r}. Rename all but one.")
            values = self.blank_missing(name, frame[name], notes, {})
            frame[name] = self.relabel(name, values, notes, {}) if name in self.labels else values
        return frame, notes

    def blank_missing(self, name: str, values: pd.Series, notes: list[str], stored: Mapping[str, str]) -> pd.Series:
        """`stored` holds a file's own value labels, by which a code may be named too."""
        declared = {_key(code) for code in self.missing.get(name, ())}
        if not declared:
            return values
        candidates = values.dropna()
        if values.dtype.kind in "iuf" and not stored:
            # Spares spelling out a million different numbers.
            candidates = candidates[candidates.isin(pd.to_numeric(list(declared), errors="coerce"))]
        found = [value for value in candidates.unique() if declared & set(_names(value, stored))]
        if not found:
            return values
        hit = values.isin(found)
        codes = listing(map(label_text, found))
        notes.append(f"{name!r}: {plural(hit.sum(), 'value')} set to missing, as asked ({codes}).")
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.remove_categories(found)
        kept = values.mask(hit)
        if kept.dtype.kind == "O" and any(isinstance(value, str) for value in found):
            # Words may have been all that kept a column of numbers from being numeric.
            return kept.infer_objects()
        return kept

    def relabel(self, name: str, values: pd.Series, notes: list[str], stored: Mapping[str, str]) -> pd.Series:
        """Categories come in the order given. A value that is already one of them is kept."""
        categories = list(dict.fromkeys(self.labels[name].values()))
        by_label = {_key(label): label for label in categories}
        by_code = {_key(code): label for code, label in self.labels[name].items()}
        rows, distinct = pd.factorize(values)
        labels = [
            next((known[key] for known in (by_code, by_label) for key in names if key in known), None)
            for names in (_names(value, stored) for value in distinct)
        ]
        result = pd.Series(categorical(rows, labels, categories), index=values.index)
        if lost := sorted(label_text(value) for value, label in zip(distinct, labels) if label is None):
            count = plural(result.isna().sum() - values.isna().sum(), "value")
            notes.append(f"{name!r}: {count} set to missing for want of a label ({listing(lost)}).")
        return result


def categorical(rows: np.ndarray, labels: Iterable[str | None], categories: list[str]) -> pd.Categorical:
    """`rows` indexes `labels`, with -1 for missing. A label outside `categories` is missing too."""
    place = {category: index for index, category in enumerate(categories)}
    lookup = [-1 if label is None else place.get(label, -1) for label in labels]
    return pd.Categorical.from_codes(np.array([*lookup, -1], np.int32)[rows], categories, validate=False)


def _key(value: object) -> str:
    """One spelling for 1, 1.0, "1.0" and " 01"."""
    text = label_text(value).strip()
    digits = text.removeprefix("-")
    if digits.isdecimal() and len(digits) < 40:
        return str(int(text))
    return label_text(float(text)) if digits.replace(".", "", 1).isdecimal() else text


def _names(value: object, stored: Mapping[str, str]) -> list[str]:
    text = label_text(value)
    return [_key(text), _key(stored[text])] if text in stored else [_key(text)]


def _checked_labels(labels: Any) -> dict[str, dict[str, str]]:
    example = 'labels={"vote": {1: "Biden", 2: "Trump"}}'
    checked = {}
    for name, codes in _by_column(labels, example).items():
        if not isinstance(codes, Mapping) or not codes:
            raise PolytomyError(f"The labels for {name!r} are {codes!r}. Map codes to labels: {example}.")
        checked[name] = {label_text(code): label_text(label) for code, label in codes.items()}
        if len({_key(code) for code in codes}) < len(codes):
            raise PolytomyError(f"The labels for {name!r} name a code twice ({listing(codes)}). Keep one.")
        for code, label in codes.items():
            if label is None or not label_text(label).strip():
                raise PolytomyError(
                    f"Code {code!r} of {name!r} has an empty label. Give it one, "
                    "or leave the code out to make it missing."
                )
    return checked


def _checked_missing(missing: Any) -> dict[str, list[str]]:
    checked = {}
    for name, codes in _by_column(missing, 'missing={"vote": [8, 9]}').items():
        several = isinstance(codes, Iterable) and not isinstance(codes, str)
        checked[name] = [label_text(code) for code in (codes if several else [codes])]
    return checked


def _by_column(argument: Any, example: str) -> dict[str, Any]:
    if argument is None:
        return {}
    if not isinstance(argument, Mapping) or not all(isinstance(name, str) for name in argument):
        raise PolytomyError(f"Codes are given by column name, as in {example}, not as {argument!r}.")
    return dict(argument)


def _checked_encoding(encoding: Any) -> str | None:
    if encoding is None:
        return None
    try:
        codecs.lookup(encoding)
        "".encode(encoding)  # refuses codecs such as "zip", which are not for text
    except (LookupError, TypeError, ValueError):
        raise PolytomyError(
            f'There is no encoding {encoding!r}. Give a name such as "utf-8", "cp1250" or "shift_jis".'
        ) from None
    return str(encoding)
