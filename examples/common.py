"""What the examples share: their command line, and how they show results."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class Example:
    def __init__(self, description: str | None, name: str, **files: str) -> None:
        """`files` names the data arguments, each with its help."""
        parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
        for argument, explanation in files.items():
            parser.add_argument(argument, nargs="?", type=Path, help=explanation)
        parser.add_argument("--output", type=Path, default=Path("output", name), help="folder for the pictures")
        given = parser.parse_args()
        self.paths: list[Path] = [path for argument in files if (path := getattr(given, argument))]
        if 0 < len(self.paths) < len(files):
            parser.error(f"give all of {', '.join(files)}, or none")
        self.name, self.output = name, given.output
        self.output.mkdir(parents=True, exist_ok=True)
        if not self.paths:
            print("No data given, so these results are from simulated data. --help says where to get it.")

    def save(self, name: str, figure: Any) -> None:
        figure.savefig(self.output / f"{self.name}_{name}.png", dpi=110)


def show(heading: str, result: object) -> None:
    body = result.round(3).to_string() if isinstance(result, pd.DataFrame) else result
    print(f"\n== {heading}\n{body}")


def choose(rng: np.random.Generator, log_odds: dict[Any, Any]) -> pd.Categorical:
    """One category for each row, by the softmax of its log odds."""
    table = np.column_stack(np.broadcast_arrays(*log_odds.values()))
    return pd.Categorical.from_codes((table + rng.gumbel(size=table.shape)).argmax(axis=1), list(log_odds))
