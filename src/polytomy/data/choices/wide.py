"""Rows that each hold a task, with a column for each attribute of each option."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from polytomy.data.choices.form import TaskRequest
from polytomy.data.choices.long import Offers, flags
from polytomy.data.labels import folded, sorted_labels
from polytomy.data.table import Labels, Table, as_labels, concatenate, is_missing
from polytomy.errors import PolytomyError, listing

SEPARATORS = "._"

type Series = dict[str, dict[str, str]]  # attribute -> option -> column


def find_series(stems: Iterable[str], names: Sequence[str]) -> Series:
    """The columns of those stems that are no column themselves."""
    present, series = set(map(folded, names)), dict[str, dict[str, str]]()
    stems = sorted((stem for stem in stems if folded(stem) not in present), key=len, reverse=True)
    for name in names:
        for stem in stems:
            head, separator, option = name[: len(stem)], name[len(stem) : len(stem) + 1], name[len(stem) + 1 :]
            if folded(head) == folded(stem) and option and separator in SEPARATORS:
                if (other := series.setdefault(stem, {}).setdefault(option, name)) != name:
                    raise PolytomyError(f"The columns {other!r} and {name!r} are for the same option. Drop one.")
                break
    # cost_fuel_car belongs to another attribute than cost, where car is an option.
    options = {option for own in series.values() for option in own}
    endings = tuple(separator + option for option in options for separator in SEPARATORS)
    shared = set.intersection(*map(set, series.values())) if len(series) > 1 else set()
    kept = {option for option in options if option in shared or not option.endswith(endings)}
    return {stem: {key: name for key, name in own.items() if key in kept} for stem, own in series.items()}


def wide_offers(
    table: Table, asked: TaskRequest, series: Series, wanted: Collection[str], names: Sequence[str]
) -> Offers:
    """`wanted` holds the columns that were asked for by their own names, and `names` all that the data has."""
    outcome = as_labels(table[asked.outcome]) if asked.outcome in table.columns else None
    known = outcome.levels if outcome is not None else asked.options
    spelling = {folded(label): label for label in known}
    series = {
        stem: {
            key if key in known else spelling.get(folded(key), key): name
            for key, name in own.items()
            if name not in wanted or folded(key) in spelling
        }
        for stem, own in series.items()
    }
    for stem in (stem for stem, own in series.items() if not own):
        raise PolytomyError(f"There is no column {stem!r}, nor one for each option, named like '{stem}.car'.")
    found = {option for own in series.values() for option in own} or set(known)
    options = (*(label for label in known if label in found), *sorted_labels(found - set(known)))
    if not series and options == ("0", "1"):
        raise PolytomyError(
            f"{asked.outcome!r} is 0 or 1, and no attribute has a column for each option. If the data is long, with a "
            "row for each option, give Choices(task=...)."
        )
    _check_complete(series, options, asked.choices.available)
    doubt = _passed_over(series, wanted, names)
    table = replace(table, notes=(*table.notes, *doubt))
    plain = [name for name in table.columns if name in wanted and asked.may_vary(name) and name != asked.outcome]
    _refuse_both(plain, options, names)

    task, place = np.tile(np.arange(len(table)), len(options)), np.repeat(np.arange(len(options)), len(table))
    in_series = {name for own in series.values() for name in own.values() if name not in wanted}
    columns = table.select(name for name in table.columns if name not in in_series).take(task).columns
    is_available = np.ones(len(task), bool)
    for stem, own in series.items():
        if stem == asked.choices.available:
            is_available = np.concatenate([_available(table, own[option]) for option in options])
        else:
            columns[stem] = _stacked(table, stem, [own[option] for option in options])
    chosen = None
    if outcome is not None:
        codes = outcome.codes_in(options)
        if (is_unknown := (codes < 0) & (outcome.codes >= 0)).any():
            label, stem = outcome[is_unknown].text()[0], next(iter(series))
            raise PolytomyError(
                f"{asked.outcome!r} is {label!r} in {table.locate(outcome.text() == label)}, but there is no column "
                f"{f'{stem}.{label}'!r}. The columns are for the options {listing(options)}."
                + "".join(f" {own}" for own in doubt)
            )
        chosen = np.where(codes[task] < 0, -1, codes[task] == place)
    long = Table(columns, table.rows[task], table.origin)
    return Offers(long, replace(table, columns={}), task, Labels(place.astype(np.int32), options), is_available, chosen)


def _passed_over(series: Series, wanted: Collection[str], names: Sequence[str]) -> list[str]:
    """With one attribute alone, nothing shows whether cost_shared_car is a car's shared cost or a shared car's cost."""
    if len(series) != 1:
        return []
    ((stem, own),) = series.items()
    starts, used = tuple(folded(stem + separator) for separator in SEPARATORS), {*wanted, *own.values()}
    if not (others := [name for name in names if folded(name).startswith(starts) and name not in used]):
        return []
    return [
        f"Passed over {listing(others)}, as another attribute than {stem!r}. If an option is meant, give it a name "
        "that does not end in another option's."
    ]


def _refuse_both(plain: Sequence[str], options: Sequence[str], names: Sequence[str]) -> None:
    """A file often holds the chosen option's price too."""
    known = {folded(name): name for name in names}
    for name, separator, option in product(plain, SEPARATORS, options):
        if other := known.get(folded(name + separator + option)):
            raise PolytomyError(
                f"There is a column {name!r} beside columns such as {other!r}, so {name!r} could mean either. "
                f"To use each option's own, drop or rename the column {name!r}."
            )


def _check_complete(series: Series, options: Sequence[str], available: str | None) -> None:
    for stem, own in series.items():
        for option in (option for option in options if option not in own):
            filling = "1 where it is on offer" if stem == available else "zeros if it does not apply"
            other = next(columns[option] for columns in series.values() if option in columns)
            raise PolytomyError(
                f"The option {option!r} has the column {other!r}, but none for {stem!r}. Add {f'{stem}.{option}'!r}, "
                f"with {filling}. If {option!r} is no option, rename {other!r}."
            )


def _available(table: Table, name: str) -> np.ndarray:
    found = flags(table, name, "on offer")
    if (found < 0).any():
        raise PolytomyError(f"The column {name!r} is missing in {table.locate(found < 0)}. Make it 1 or 0.")
    return found == 1


def _stacked(table: Table, stem: str, names: Sequence[str]) -> Labels | np.ndarray:
    texts = [name for name in names if isinstance(table[name], Labels) and not is_missing(table[name]).all()]
    numbers = [name for name in names if not isinstance(table[name], Labels)]
    # One number among labels is a filler for an option to which the attribute does not apply.
    if texts and numbers and pd.Series(np.concatenate([table[name] for name in numbers])).nunique() > 1:
        raise PolytomyError(
            f"The column {texts[0]!r} holds text, such as {as_labels(table[texts[0]]).present()[0]!r}, where "
            f"{numbers[0]!r} holds numbers. Make it numbers too, or write C({stem}) if these are all categories."
        )
    return concatenate([Table({stem: table[name]}, table.rows) for name in names])[stem]
