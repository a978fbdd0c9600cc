"""A column of text as its distinct cells, so that work is done once for each text and not for each row."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polytomy.data.files.spelling import trimmed
from polytomy.data.labels import label_text
from polytomy.data.recoding import categorical


@dataclass(frozen=True)
class Cells:
    texts: list[str]  # distinct and trimmed
    counts: np.ndarray  # how many rows hold each text
    rows: np.ndarray  # each row's index into texts, or -1 where it is missing

    @classmethod
    def of(cls, values: pd.Series) -> "Cells":
        if isinstance(values.dtype, pd.CategoricalDtype):
            rows, distinct = values.array.codes, values.cat.categories
        else:
            rows, distinct = pd.factorize(values)
        texts = [label_text(value) for value in distinct.tolist()]
        counts = np.bincount(rows + 1, minlength=len(texts) + 1)[1:]
        return cls(texts, counts, rows).renamed(map(trimmed, texts))

    def renamed(self, texts: Iterable[str]) -> "Cells":
        """Equal texts merge, and an empty one is missing."""
        kept = np.array([text if text and count else None for text, count in zip(texts, self.counts)], object)
        lookup, distinct = pd.factorize(kept)
        if len(distinct) == len(kept):
            return Cells(distinct.tolist(), self.counts, self.rows)
        counts = np.bincount(lookup + 1, self.counts, len(distinct) + 1)[1:].astype(int)
        return Cells(distinct.tolist(), counts, self.spread(lookup.astype(self.rows.dtype), -1))

    def where(self, test: Iterable[object]) -> np.ndarray:
        return np.fromiter(map(bool, test), bool, len(self.texts))

    def count(self, chosen: np.ndarray) -> int:
        return int(self.counts[chosen].sum())

    def first(self, chosen: np.ndarray) -> tuple[int, str]:
        """The first row that holds one of the chosen texts, and that text."""
        row = int(self.spread(chosen, False).argmax())
        return row, self.texts[self.rows[row]]

    def spread(self, by_text: np.ndarray, missing: object) -> np.ndarray:
        return np.append(by_text, np.array(missing, by_text.dtype)).take(self.rows)

    def series(self, categories: list[str]) -> pd.Series:
        if categories == self.texts:
            return pd.Series(pd.Categorical.from_codes(self.rows, categories, validate=False), copy=False)
        return pd.Series(categorical(self.rows, self.texts, categories), copy=False)
