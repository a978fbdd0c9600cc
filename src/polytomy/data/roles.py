"""The one typing pass: a stored column and its role give numbers or labels. No other column has a say."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from polytomy.data import doubts, numbers
from polytomy.data.dates import DATE, parse_dates
from polytomy.data.labels import as_number, label_text, matching, sorted_labels, trimmed
from polytomy.data.reading import Doubt, Reading
from polytomy.data.table import Column, Labels
from polytomy.errors import PolytomyError

_WHOLE = re.compile(r"(-?\d+)\.0+", re.ASCII)
_UNSURE = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}
_EXACT = 2**53  # beyond this, floats skip whole numbers
_READ_AS_MISSING = "{count} read as missing ({values})."
_DATE_ADVICE = "Make a column of numbers from it, such as the year or the days since the first interview, and use that."


def typed(reading: Reading) -> Column | pd.Series:
    """A Series comes back only for the role `unknown`: dates, truth values, or text that a model must judge."""
    stored, kind = reading.stored, reading.role.kind
    if kind == "unknown" and stored.values.dtype.kind in "mM":
        return stored.values
    if reading.labels is None and kind != "labels" and (values := _stored_numbers(reading)) is not None:
        return _numbers(values, reading)
    cells = _cells(reading)
    cells = cells.without(reading.absent(cells.levels, cells.counts())) if reading.missing or stored.missing else cells
    if reading.labels is not None:
        cells = _relabelled(cells, reading)
        if kind == "number" and any(as_number(label) is None for label in cells.levels):
            raise PolytomyError(f"Column {reading.name!r} must hold numbers here, but labels= gives it words.")
        return np.array([*map(float, cells.levels), np.nan])[cells.codes] if kind == "number" else cells
    if kind == "labels" or (kind != "number" and reading.declared):
        return _labels(cells, reading)
    try:
        return _as_numbers(cells, reading) if kind == "number" else _as_shown(cells, reading)
    except Doubt as doubt:
        if kind in ("number", "predictor"):
            raise
        if kind == "key":
            return _labels(cells, reading)
        _defer(doubt, reading)
        return pd.Series(cells.text(), dtype="str")


def _defer(doubt: Doubt, reading: Reading) -> None:
    reading.doubtful = True
    cause = doubt.cause.replace("{", "{{").replace("}", "}}")
    reading.note(f"left as it is written, for a model that uses it to judge. {cause}.")


def _stored_numbers(reading: Reading) -> np.ndarray | None:
    values = reading.stored.values
    if values.dtype == object and pd.api.types.infer_dtype(values) in ("floating", "empty"):
        values = values.where(values.notna(), np.nan).astype(float)
    if values.dtype.kind in "iu" and not values.hasnans:
        return values.to_numpy(getattr(values.dtype, "numpy_dtype", None), copy=True)
    if values.dtype.kind == "f" or (values.dtype.kind in "iu" and not values.max(skipna=True) > _EXACT):
        single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
        return values.to_numpy(np.float32 if single else float, copy=True, na_value=np.nan)
    if (found := numbers.plain_numbers(values)) is not None and found[1]:
        reading.note(_READ_AS_MISSING, found[1], found[2])
    return found and found[0]


def _cells(reading: Reading) -> Labels:
    """The column as its distinct texts, so that the work is done once for each and not for every row."""
    values = reading.stored.values
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, index = values.array.codes, values.array.categories
    else:
        try:
            codes, index = pd.factorize(values, sort=values.dtype.kind in "iuf")
        except TypeError:
            if reading.role.kind != "unknown":
                raise PolytomyError(f"Column {reading.name!r} holds lists or other containers, not labels.") from None
            codes, index = pd.factorize(values.map(str, na_action="ignore"))
    distinct = index.tolist()
    if floats := [place for place, value in enumerate(distinct) if isinstance(value, float)]:
        for place, number in zip(floats, numbers.as_entered(np.array([distinct[place] for place in floats])).tolist()):
            distinct[place] = number
            if _EXACT <= abs(number) < np.inf and reading.role.kind == "labels":
                problem = "has more digits than a decimal number keeps"
                raise reading.doubt(codes == place, f"{number:.0f}", problem, "Store such ids as text.")
    texts = [label_text(value) for value in distinct]
    # An empty text is how Stata and forms say missing.
    return Labels(codes.astype(np.int32), tuple(texts)).renamed(
        map(trimmed, texts) if reading.stored.from_file else texts
    )


def _as_shown(cells: Labels, reading: Reading) -> Column | pd.Series:
    """For a column that may be numbers or labels, whichever its cells show."""
    kept = cells.without(list(map(numbers.is_marker, cells.levels)))
    texts = list(map(trimmed, kept.levels))
    bare = numbers.without_unit(texts)[0]
    words = [text for text, number in zip(kept.levels, bare) if not numbers.is_number(number)]
    if not words and reading.stored.values.dtype.kind != "b":
        widths = set(map(len, texts))
        codes = [text for text in texts if len(text) > 15 or (len(widths) == 1 and doubts.PADDED.fullmatch(text))]
        if codes and all(map(str.isdecimal, texts)):
            reading.note("codes such as {values} were read as categories. Inside I() they are numbers.", codes[:1])
            return _labels(kept if reading.stored.written else cells, reading)
        return _as_numbers(cells, reading)
    if reading.stored.value_labels:
        return _labels(cells, reading)
    is_date = np.array([bool(DATE.fullmatch(text)) for text in texts], bool)
    if is_date.any() and kept.counts()[is_date].sum() > kept.counts()[~is_date].sum():
        if reading.role.kind == "unknown" and (dates := parse_dates(texts)) is not None:
            return pd.Series(dates.take(kept.codes, allow_fill=True, fill_value=pd.NaT))
        raise reading.doubt_cell(kept, kept.levels[is_date.argmax()], "is a date or a time", _DATE_ADVICE)
    is_truth = _TRUTH.keys() >= set(map(str.lower, texts))
    if is_truth and reading.role.kind == "unknown" and kept.codes.min() >= 0:
        return pd.Series(np.array([text.lower() == "true" for text in texts])[kept.codes])
    doubts.refuse_mostly_numbers(kept, words, reading)
    return _labels(cells, reading)


def _without_markers(cells: Labels, markers: Collection[str], reading: Reading) -> Labels:
    marked = np.array([text in markers for text in cells.levels], bool)
    if marked.any():
        found = [text for text in cells.levels if text in markers]
        reading.note(_READ_AS_MISSING, found, cells.counts()[marked].sum())
    return cells.without(marked)


def _as_numbers(cells: Labels, reading: Reading) -> Column:
    stored = reading.stored
    codes = {label: code for code, label in stored.value_labels.items()} if reading.declared else {}
    cells = cells.without(cells.counts() == 0).renamed_by(lambda text: codes.get(text, trimmed(text)))
    cells = _without_markers(cells, set(filter(numbers.is_marker, cells.levels)), reading)
    texts = [_TRUTH.get(text.lower(), text) for text in cells.levels]
    texts, unit = numbers.without_unit(
        [own[1] if (own := doubts.SCALE_POINT.fullmatch(text)) else text for text in texts]
    )
    if words := [text for text, number in zip(cells.levels, texts) if not numbers.is_number(number)]:
        if DATE.fullmatch(words[0]) and len(words) > len(texts) / 2:
            raise reading.doubt_cell(cells, words[0], "is a date or a time", _DATE_ADVICE)
        raise doubts.word_among_numbers(cells, words, reading)
    mark = _decimal_mark(cells, texts, unit, reading)
    values = numbers.parse(texts, mark)
    if reading.role.kind != "number":
        doubts.refuse_codes_among_decimals(cells, values, reading)
    if unit:
        reading.percent = unit == "%"
        reading.note("read as numbers, without the sign {values}.", [unit])
    if (mark, stored.decimal) != (",", ",") and any("," in text for text in texts):
        reading.note(f"commas were read as {'decimal marks' if mark == ',' else 'thousands separators'}.")
    return _numbers(np.append(values, np.nan)[cells.codes], reading)


def _decimal_mark(cells: Labels, texts: list[str], unit: str, reading: Reading) -> str:
    proofs, stored, role = numbers.proofs(texts), reading.stored, reading.role
    if len(proofs) > 1:
        problem = f"has a decimal comma, but {proofs['.']!r} has a decimal point"
        raise reading.doubt_cell(cells, cells.levels[texts.index(proofs[","])], problem, "Use one throughout.")
    # Cells such as 1,500, whose one mark is a decimal one or else groups thousands.
    unsure = [text for text in texts if _UNSURE.fullmatch(text)]
    if not unsure or (stored.decimal_is_stated and not proofs):
        return next(iter(proofs), stored.decimal if unsure else None) or "."
    seen, other = (",", ".") if "," in unsure[0] else (".", ",")
    small, large = (numbers.parse(unsure[:1], mark)[0] for mark in (seen, other))
    fitting = [own for own, value in ((seen, small), (other, large)) if role.least / 10 <= abs(value) <= 10 * role.size]
    # Round thousands and money would seldom have three decimals.
    is_round = sum(text.endswith("00") for text in unsure) > len(unsure) / 2
    looks_grouped = (seen == "," and is_round) or unit not in ("", "%")
    if proofs:
        mark = next(iter(proofs))
        rows = dict(zip(texts, cells.counts()))
        is_outvoted = sum(rows[text] for text in unsure) > 0.9 * sum(rows[text] for text in texts if seen in text)
        if mark == other or stored.decimal_is_stated or not (looks_grouped and is_outvoted):
            return mark
    elif len(fitting) == 1:
        return fitting[0]
    elif all(seen in text for text in unsure):
        # Between semicolons a comma is presumed decimal only in a fixed format, and not in 1,135 beside 950.
        if stored.decimal == seen and not looks_grouped and (seen == "." or unsure == texts):
            return seen
        if stored.decimal == "." == other:
            return other
    raise reading.doubt_cell(
        cells,
        cells.levels[texts.index(unsure[0])],
        f"may be {small:g} or {large:g}, and its column does not settle which",
        'Name the decimal mark, as in decimal="," (in the shell, --decimal), or correct the cells that differ.',
    )


def _numbers(values: np.ndarray, reading: Reading) -> Column:
    """Numbers without their missing codes, or labels where the file names most of them."""
    stored, kind = reading.stored, reading.role.kind
    values = values if reading.role.single else numbers.as_entered(values)
    special = [*(reading.missing or ()), *stored.missing, *stored.value_labels]
    codes: list[str] = []
    if special:
        held = np.isin(
            values, [float(code) for code in special if as_number(code) is not None or code in ("inf", "-inf")]
        )
        found, counts = np.unique(values[held], return_counts=True)
        absent = reading.absent([label_text(value) for value in found], counts)
        values = np.where(np.isin(values, found[absent]), np.nan, values) if absent.any() else values
        # Some archives label every age with its own digits, which names nothing.
        codes = [code for code in map(label_text, found[~absent]) if stored.value_labels.get(code, code) != code]
    if codes and kind != "number" and stored.from_file:
        places, distinct = pd.factorize(values, sort=True)
        if len(codes) > len(distinct) / 2:
            return _labels(Labels(places.astype(np.int32), tuple(map(label_text, distinct))), reading)
        named = [f"{code} = {stored.value_labels[code]}" for code in codes]
        reading.note("kept as numbers, since few of its values have labels ({values}).", named)
    reading.percent |= stored.percent
    if kind in ("number", "predictor"):
        doubts.refuse_labelled_no_answers(values, codes, reading)
        if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            raise reading.doubt(infinite, str(values[infinite][0]), "is infinite", "Correct it, or make it missing.")
        if reading.percent or reading.role.percent:
            doubts.refuse_other_percent(values, reading)
    return values.astype(np.float32) if reading.role.single else _whole_as_integers(values)


def _whole_as_integers(values: np.ndarray) -> np.ndarray:
    """64 bits wide, so that squaring a one-byte age cannot overflow."""
    if values.dtype.kind != "f":
        return values if values.dtype == np.uint64 else values.astype(np.int64, copy=False)
    # The first rows settle most columns without a pass over the rest.
    whole = all(((part == np.trunc(part)) & (abs(part) < _EXACT)).all() for part in (values[:100], values))
    return values.astype(np.int64) if whole else values


def _without_markers_of_labels(cells: Labels, reading: Reading, answers: Sequence[str]) -> Labels:
    if not reading.stored.written or reading.missing == []:
        return cells
    among_numbers = all(map(numbers.fits_among_numbers, cells.levels))
    markers = set(filter(numbers.is_marker, cells.levels)) if among_numbers else numbers.MISSING_AMONG_LABELS
    return _without_markers(cells, markers - set(answers), reading)


def _one_spelling(cells: Labels, reading: Reading) -> Labels:
    """A spreadsheet writes the code 1 as `1.0`, and True as `TRUE`."""
    if reading.declared:
        return cells
    if reading.stored.from_file and _TRUTH.keys() >= set(map(str.lower, cells.levels)):
        return cells.renamed_by(str.title)
    return cells.renamed_by(lambda text: whole[1] if (whole := _WHOLE.fullmatch(text)) else text)


def _labels(cells: Labels, reading: Reading) -> Labels:
    levels, value_labels = reading.role.levels, reading.stored.value_labels
    if not reading.declared:
        cells = _one_spelling(_without_markers_of_labels(cells, reading, levels), reading)
        cells = cells.ordered(sorted_labels(cells.levels))
        if value_labels and reading.stored.from_file:  # a data frame's numbers may have been recoded since
            cells = _with_value_labels(cells, reading)
        else:
            _judge_labels(cells, reading)
    if levels:
        if reading.stored.values.dtype.kind in "iuf":
            doubts.refuse_respelt_codes(cells, reading)
        by_label = matching(cells.levels, levels)
        codes = {label: code for code, label in value_labels.items()}
        by_code = matching([codes.get(text, text) for text in cells.levels], levels)
        found = min(by_label, by_code, key=lambda own: own.count(None))
        cells = cells.renamed(own or text for own, text in zip(found, cells.levels))
    return cells


def _judge_labels(cells: Labels, reading: Reading) -> None:
    try:
        if reading.role.kind != "key":
            doubts.refuse_placeholders(cells, reading)
        if not reading.role.levels:  # a fit knows its own labels, and refuses others
            doubts.refuse_twins(cells, reading)
    except Doubt as doubt:
        if reading.role.kind != "unknown":
            raise
        _defer(doubt, reading)


def _with_value_labels(cells: Labels, reading: Reading) -> Labels:
    """Categories in code order."""
    value_labels = reading.stored.value_labels
    labels = [value_labels.get(code, code) for code in cells.levels]
    if unlabelled := [code for code in cells.levels if code not in value_labels]:
        reading.note("codes with no label are categories of their own ({values}).", unlabelled)
    if len(set(labels)) < len(labels):
        shared = pd.Index(labels)
        reading.note("codes that share a label are one category ({values}).", shared[shared.duplicated()].unique())
    return cells.renamed(labels)


def _relabelled(cells: Labels, reading: Reading) -> Labels:
    """Categories in the order given. A word that is already one of them is kept, but a number is always a code."""
    assert reading.labels is not None
    labels, categories = reading.labels, tuple(dict.fromkeys(reading.labels.values()))
    cells = _without_markers_of_labels(cells, reading, [*labels, *categories])
    cells = cells if set(cells.levels) <= set(labels) else _one_spelling(cells, reading)
    words = [label for label in categories if as_number(label) is None]
    by_code, by_label = reading.named(cells.levels, labels), reading.named(cells.levels, words)
    found = [label if code is None else labels[code] for code, label in zip(by_code, by_label)]
    lost = np.array([label is None for label in found], bool) & (cells.counts() > 0)
    if lost.any():
        texts = sorted(text for text, hit in zip(cells.levels, lost) if hit)
        reading.note("{count} set to missing for want of a label ({values}).", texts, cells.counts()[lost].sum())
    reading.matched.update(code for code, label in labels.items() if label in by_label or not code)
    result = cells.renamed(found).ordered(categories)
    if "" in labels:  # an option that was not ticked is a blank
        blank = (reading.stored.values.isna() | reading.stored.values.isin([""])).to_numpy()
        result = Labels(np.where(blank, categories.index(labels[""]), result.codes), categories)
    return result
