"""The outcome's categories: which are kept, and whether their order is one that somebody chose."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from polytomy.data.choices.form import Choices
from polytomy.data.doubts import NO_ANSWER, SCALE_POINT
from polytomy.data.labels import as_number, band, sorted_labels
from polytomy.data.recoding import making_missing
from polytomy.data.table import Marginal, Order, as_labels
from polytomy.errors import PolytomyError, listing
from polytomy.model import limits
from polytomy.model.node import Node, leaves, splits
from polytomy.model.specification import Specification

_MOST_FRACTIONS = 25  # more of them are a measurement
_CODE = re.compile(r"[789]|[5-9]\d|9\d\d+|([6-8])\1+")  # as surveys write "no answer" past a scale
# Any of these may be a scale's middle, but hardly its end.
_OFF_THE_SCALE = re.compile(
    rf"{NO_ANSWER.pattern}|unsure|undecided|decline to|n.?t (apply|remember|recall|heard)|^(other|blank)\b",
    re.IGNORECASE,
)


def find_categories(
    specification: Specification, marginal: Marginal, order: Order | None
) -> tuple[tuple[str, ...], Node | None, list[str]]:
    """The categories, their tree if it is not the plain softmax, and notes."""
    if specification.choices:
        return _options(specification, specification.choices, marginal)
    name, tree = specification.formula.outcome, specification.tree
    table, weights = marginal([name])
    labels = as_labels(table[name])
    chosen, named = labels.present(), leaves(tree) if tree else []
    inner = chosen[1:-1][:: len(chosen) // 5] if len(chosen) > _MOST_FRACTIONS else ()
    is_measured = bool(inner) and all((as_number(label) or 0) % 1 for label in inner)
    most = _MOST_FRACTIONS if is_measured else limits.CATEGORIES
    limits.check_levels(name, len(chosen), weights.sum(), most, "the outcome")

    has_scale = tree is not None and any(node.ordered for node in splits(tree))
    declared = list(labels.levels)
    if specification.keep_empty and set(chosen) <= set(named):
        declared += [label for label in dict.fromkeys(named) if label not in declared]
    kept = {*chosen, *(declared if specification.keep_empty else named)}
    categories = tuple(label for label in declared if label in kept)
    if has_scale:  # so that every table and picture runs along the scale
        categories = tuple(sorted(categories, key=[*named, *categories].index))
    if len(categories) > limits.CATEGORIES:
        limits.check_levels(name, len(categories), weights.sum(), limits.CATEGORIES, "the outcome")
    if len(categories) < 2:
        raise PolytomyError(
            f"The outcome {name!r} has the one category {chosen[0]!r} in the usable rows. A model needs at least two."
        )

    notes = []
    if dropped := [label for label in declared if label not in kept]:
        notes.append(
            f"Dropped categories of {name!r} that nobody chose: {listing(dropped)}. keep_empty=True keeps them."
        )
    if empty := [label for label in categories if label not in chosen]:
        notes.append(f"Nobody chose {listing(empty)}: the data only bounds such a category from above.")
    if specification.ordered:
        categories, remarks = _own_order(name, categories, order)
        notes += remarks
        _refuse_no_answers(specification, categories)
        tree = Node(categories, ordered=True)
    elif tree is None and order == "ordered" and len(categories) > 2:
        notes.append(
            f"{name!r} is an ordered categorical column, and a softmax ignores the order. ordered=True (in the shell, "
            "--ordered) fits it as a scale, with one slope for each term."
        )
    return categories, tree, notes


def _options(
    specification: Specification, choices: Choices, marginal: Marginal
) -> tuple[tuple[str, ...], None, list[str]]:
    """Every option that was on offer, as one that nobody chose still bears on the other coefficients."""
    name, column = specification.formula.outcome, choices.option_column
    options, chosen = (as_labels(marginal([own])[0][own]).present() for own in (column, name))
    if len(options) > limits.OPTIONS:
        raise PolytomyError(
            f"There are {len(options):,} different options; the limit is {limits.OPTIONS:,}. If {column!r} is an id "
            "and the attributes alone describe the options, leave option= out of Choices."
        )
    if len(options) < 2:
        raise PolytomyError(f"Every task offers the one option {options[0]!r}. Does task= name the right column?")
    if not (never := [option for option in options if option not in set(chosen)]):
        return options, None, []
    if choices.is_wide and not specification.keep_empty:
        raise PolytomyError(
            f"Nobody chose {listing(never)}, which the columns' names make an option. If it was on offer, give "
            "keep_empty=True. If it is no option, rename its columns."
        )
    return options, None, [f"Nobody chose {listing(never)}."]


def _own_order(name: str, categories: tuple[str, ...], order: Order | None) -> tuple[tuple[str, ...], list[str]]:
    """The scale from lowest to highest, and a note if its order may be an accident."""
    # Making a column categorical sorts it, unless somebody lists its categories.
    is_sorted = categories in (tuple(sorted(categories)), sorted_labels(categories))
    magnitudes = [_magnitude(label) for label in categories]
    if order in ("ordered", "listed") or _rise(magnitudes) or (order == "coded" and not is_sorted):
        return categories, []
    if order == "coded" or (order == "categorical" and (not is_sorted or _is_series(categories))):
        source = (
            "codes, which follow the alphabet" if order == "coded" else "categories, which are not marked as ordered"
        )
        return categories, [
            f"The scale runs from lowest to highest as {listing(categories, 12)}. That is the order of the column's "
            f"{source}; for another, list them in ordered=."
        ]
    if None not in magnitudes and len(set(magnitudes)) == len(categories):
        return tuple(label for _, label in sorted(zip(magnitudes, categories))), []
    raise PolytomyError(
        f"ordered=True needs an order that somebody chose, but {name!r} holds text, and the alphabet is no order: "
        f"{listing(categories)}. List its categories from lowest to highest, as in ordered=['Low', 'Middle', 'High'] "
        "(in the shell, --ordered Low,Middle,High)."
    )


def _magnitude(label: str) -> float | None:
    """Of a number, a band such as `3+`, a numbered point such as `1 - Never`, or a truth value."""
    if point := SCALE_POINT.fullmatch(label):
        return float(point[1])
    if ends := band(label):
        return ends[1] if ends[0] == -math.inf else ends[0]  # "under 5" comes after 0
    return {"False": 0.0, "True": 1.0}.get(label, as_number(label.strip("%$€£ ")))


def _rise(values: Sequence[float | None]) -> bool:
    numbers = [value for value in values if value is not None]
    return len(numbers) == len(values) and all(low < high for low, high in pairwise(numbers))


def _is_series(categories: tuple[str, ...]) -> bool:
    """Such as a, b, c or level1, level2, level3."""
    if all(len(label) == 1 for label in categories):
        return ord(categories[-1]) - ord(categories[0]) == len(categories) - 1
    stems = [label.rstrip("0123456789") for label in categories]
    return len(set(stems)) == 1 and _rise([as_number(label[len(stems[0]) :]) for label in categories])


def _refuse_no_answers(specification: Specification, categories: tuple[str, ...]) -> None:
    """Codes put "Don't know" past the end of a scale, where it would count as the strongest answer."""
    name, missing = specification.formula.outcome, specification.recoding.missing
    if missing.get(name) == []:
        return
    found = [label for label in categories if _OFF_THE_SCALE.search(label)]
    found = found if categories[0] in found or categories[-1] in found else []
    if found := found or _stray_codes(categories):
        raise PolytomyError(
            f"{name!r} holds {listing(found)}, which would be an end of the ordered scale but may mean no answer. "
            f"If so, make it missing with {making_missing(name, [*missing.get(name, ()), *found])}, or give it a "
            f"branch of its own: tree=[{found[0]!r}, polytomy.Node([...], ordered=True)]. If it is a point of the "
            "scale, list the categories in ordered=."
        )


def _stray_codes(categories: tuple[str, ...]) -> list[str]:
    """Such as 8 and 9 after 1 to 5, or -9 before them."""
    values = sorted(int(label) for label in categories if re.fullmatch(r"-?\d+", label))
    if len(values) < len(categories) or len({high - low for low, high in pairwise(values)}) == 1:
        return []
    negative = [value for value in values if value < 0]
    points = values[len(negative) :]
    # A scale that runs below zero has no hole there, or mirrors itself.
    is_mirrored = [-value for value in reversed(negative)] == [value for value in points if value]
    is_apart = len(points) > 1 and negative != list(range(points[0] - len(negative), points[0]))
    low = negative if is_apart and not is_mirrored and values[0] in (*range(-9, 0), *range(-99, -76)) else []
    for count in range(2, len(points)):
        is_run = points[count - 1] - points[0] == count - 1
        if is_run and points[count] > points[count - 1] + 1 and all(_CODE.fullmatch(str(v)) for v in points[count:]):
            return list(map(str, [*low, *points[count:]]))
    return list(map(str, low))
