"""The value labels that Stata, SPSS and SAS files carry."""

import pandas as pd

from polytomy.data.files.column import Column
from polytomy.data.labels import label_text
from polytomy.data.recoding import categorical
from polytomy.errors import listing


def apply_value_labels(values: pd.Series, stored: dict[str, str], column: Column) -> pd.Series:
    """Categories in code order, unless the column is a number with a few labels."""
    rows, distinct = pd.factorize(values, sort=True)
    codes = [label_text(code) for code in distinct]
    # Some archives label every age with its own digits, which names nothing.
    named = [code for code in codes if stored.get(code, code) != code]
    if values.dtype.kind != "O" and not column.categorical and len(named) <= len(codes) / 2:
        if named:
            shown = listing(f"{code} = {stored[code]}" for code in named)
            column.note(
                f"kept as numbers, since few of its values have labels ({shown}). "
                "If one of those is no answer, name it in missing=."
            )
        return values
    if not named:
        return values
    labels = [stored.get(code, code) for code in codes]
    if unlabelled := [code for code in codes if code not in stored]:
        column.note(f"codes with no label are categories of their own ({listing(unlabelled)}).")
    categories = list(dict.fromkeys(labels))
    if len(categories) < len(labels):
        shared = pd.Index(labels)
        column.note(f"codes that share a label are one category ({listing(shared[shared.duplicated()].unique())}).")
    return pd.Series(categorical(rows, labels, categories))
