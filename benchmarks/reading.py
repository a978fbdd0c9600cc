"""Time `polytomy.read` against `pandas.read_csv` on a survey-like CSV: python benchmarks/reading.py"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from polytomy import read

# Name -> options of `to_csv`, and those that pandas must be told to read it back.
DIALECTS: dict[str, tuple[dict[str, str], dict[str, str]]] = {
    "commas": ({}, {}),
    "semicolons, decimal commas, CRLF": (
        {"sep": ";", "decimal": ",", "lineterminator": "\r\n"},
        {"sep": ";", "decimal": ","},
    ),
    "commas, `NA` for missing": ({"na_rep": "NA"}, {}),
}


def survey(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "vote": random.choice(["Biden", "Trump", "Other", "Didn't vote"], rows),
            "age": random.integers(18, 90, rows),
            "gender": random.choice(["Female", "Male"], rows),
            "region": random.choice(["Northeast", "Midwest", "South", "West, Pacific"], rows),
            "education": random.integers(0, 21, rows),
            "income": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(10, 1, rows).round(2)),
            "weight": random.lognormal(0, 0.5, rows).round(6),
        }
    )


def best_times(readers: list[Callable[[], object]], repeats: int) -> np.ndarray:
    """The readers take turns, so that a busy moment costs them all alike."""
    times = np.empty((repeats, len(readers)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        readers[index]()
        times[repeat, index] = time.perf_counter() - start
    return times.min(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    frame = survey(arguments.rows)
    print(f"{arguments.rows:,} rows, {frame.shape[1]} columns, best of {arguments.repeats}\n")
    print("| file | `pandas.read_csv` | `polytomy.read` | ratio | three columns |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "survey.csv"
        for name, (writing, reading) in DIALECTS.items():
            frame.to_csv(path, index=False, **writing)
            readers: list[Callable[[], object]] = [
                partial(pd.read_csv, path, **reading),
                partial(read, path),
                partial(read, path, ["vote", "age", "gender"]),
            ]
            peer, ours, three = best_times(readers, arguments.repeats)
            print(f"| {name} | {peer:.2f} s | {ours:.2f} s | {ours / peer:.2f} | {three:.2f} s |")


if __name__ == "__main__":
    main()
