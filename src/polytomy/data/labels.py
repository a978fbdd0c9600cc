"""The text of a category's label."""

import numpy as np


def label_text(value: object) -> str:
    """Whole-number codes read `1`, never `1.0`, so a value and its text name the same category."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e18:
        return str(int(value))
    return str(value)
