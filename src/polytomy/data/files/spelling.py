"""When two texts are the same to the person who typed them."""

import unicodedata

import numpy as np
import pandas as pd


def trimmed(text: str) -> str:
    """Text without the differences that no one can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        text = text.replace("\ufeff", "").replace("\u200b", "")
    return text.replace("\r\n", "\n").strip()


def folded(text: str) -> str:
    """Text without its case, the width of its letters or the length of its gaps."""
    return " ".join(unicodedata.normalize("NFKC", trimmed(text)).casefold().split())


def distinct_texts(values: pd.Series) -> list[str]:
    if values.dtype.kind != "O":
        return []
    distinct = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values.unique()
    return [value for value in distinct.tolist() if isinstance(value, str)]


def equal_to(values: pd.Series, text: str) -> np.ndarray:
    """Which cells read as this text, where a missing one reads as empty."""
    equal = np.zeros(len(values), bool) if text else values.isna().to_numpy()
    spellings = [value for value in distinct_texts(values) if trimmed(value) == text]
    return equal | values.isin(spellings).to_numpy() if spellings else equal
