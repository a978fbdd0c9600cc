"""The small languages of the command line's options."""

import csv
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from polytomy.errors import PolytomyError
from polytomy.posterior.population import MOST_COMBINATIONS

_NUMBER = r"(-?\d+(?:\.\d+)?)"


def items(text: str) -> list[str]:
    """Separated by commas, with double quotes around an item that holds one."""
    return [item.strip() for item in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])]


def _assignment(text: str, option: str, example: str, separator: str = "=") -> tuple[str, str]:
    name, found, value = text.partition(separator)
    if not (found and name.strip() and value.strip()):
        raise PolytomyError(f'{option} cannot read {text!r}. Write it like {option} "{example}".')
    return name.strip(), value.strip()


def labels(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for text in texts:
        column, pairs = _assignment(text, "--labels", "vote:1=Biden,2=Trump", ":")
        for pair in re.split(r",(?=[^,=]*=)", pairs):  # a label may hold a comma
            code, label = _assignment(pair, "--labels", "vote:1=Biden,2=Trump")
            if found.setdefault(column, {}).setdefault(code, label) != label:
                raise PolytomyError(f"--labels gives the code {code!r} of {column!r} two labels. Keep one.")
    return found


def missing(texts: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts:
        column, codes = _assignment(text, "--missing", "vote=4,9")
        found.setdefault(column, []).extend(items(codes))
    return found


def settings(texts: Sequence[str], numeric: set[str]) -> dict[str, list[Any]]:
    """`--at`: listed values, or for a numeric column FIRST:LAST[:STEP], both ends included."""
    found: dict[str, list[Any]] = {}
    for text in texts:
        column, listed = _assignment(text, "--at", "age=30,60")
        match = re.fullmatch(rf"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?", listed) if column in numeric else None
        found.setdefault(column, []).extend(_sequence(text, match) if match else items(listed))
    return found


def _sequence(text: str, match: re.Match[str]) -> list[str]:
    first, last, step = (Decimal(number) for number in match.groups("1"))
    if step <= 0 or not 0 <= (last - first) / step < MOST_COMBINATIONS:
        raise PolytomyError(f"--at {text!r} must rise from first to last, in at most {MOST_COMBINATIONS:,} steps.")
    return [str(first + step * index) for index in range(int((last - first) // step) + 1)]


def changes(texts: Sequence[str]) -> dict[str, list[str] | None] | None:
    """Variables for `effects`, each NAME or NAME=FROM,TO."""
    parts = [text.partition("=") for text in texts]
    return {name: items(values) if found else None for name, found, values in parts} or None


def listed(texts: Sequence[str] | None) -> list[str] | None:
    """Several words, or one with commas."""
    return None if texts is None else items(texts[0]) if len(texts) == 1 else list(texts)


def tree(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PolytomyError(
            f"""--tree is not valid JSON ({error}). Write it like --tree '["a", ["b", "c"]]'."""
        ) from error


def slopes(text: str) -> float | str:
    return text if text == "learn" else float(text)
