"""Data for the tests of pictures, and ways to read what a figure holds."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text


def simulate(labels, rows=600):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, rows))
    angles = np.arange(len(labels)) * 2 * np.pi / len(labels)
    log_odds = 1.5 * (np.outer(x, np.cos(angles)) + np.outer(z, np.sin(angles)))
    codes = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)
    return pd.DataFrame(
        {
            "y": pd.Categorical.from_codes(codes, labels),
            "x": x,
            "z": z,
            "g": rng.choice(["f", "m"], rows),
            "step": rng.integers(0, 4, rows),
            "area": rng.choice(list("pqrst"), rows, p=[0.5, 0.25, 0.15, 0.07, 0.03]),
            "w": rng.integers(1, 3, rows) * np.where(codes == 0, 4, 1),
        }
    )


DATA = simulate(list("abc"))


def texts(figure):
    return [text.get_text().replace("\n", " ") for text in figure.findobj(Text) if text.get_visible()]


def drawn(ax, kind):
    return [collection for collection in ax.collections if isinstance(collection, kind)]


def new_axes():
    return Figure().add_subplot()
