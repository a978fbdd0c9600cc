"""A pandas index as plain data for JSON, and back. Only the kinds named here are ever built from a file."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from polytomy.storage.model_schema import Plain

Zone = str | float | None  # a name that pandas knows, or a fixed offset in seconds


def pack(index: pd.Index) -> tuple[Plain, dict[str, np.ndarray]]:
    """Its description, and the array that holds it if it is plain numbers."""
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iuf":
        return {"kind": "numbers", "names": [_encode_label(index.name)]}, {"index": index.to_numpy()}
    return encode(index), {}


def unpack(plain: Plain, arrays: dict[str, np.ndarray]) -> pd.Index:
    if plain["kind"] == "numbers":
        return pd.Index(arrays["index"], name=decode_label(plain["names"][0]))
    return decode(plain)


def encode(index: pd.Index) -> Plain:
    return _contents(index) | {"names": [_encode_label(name) for name in index.names]}


def decode(plain: Plain) -> pd.Index:
    return _rebuilt(plain).set_names([decode_label(name) for name in plain["names"]])


def _contents(index: pd.Index) -> Plain:
    if isinstance(index, pd.MultiIndex):
        used = index.remove_unused_levels()  # the labels of rows that were left out are not the file's to keep
        return {"kind": "multi", "levels": list(map(encode, used.levels)), "codes": [c.tolist() for c in used.codes]}
    if isinstance(index, pd.CategoricalIndex):
        categories, codes = encode(index.categories), index.codes.tolist()
        return {"kind": "categorical", "categories": categories, "codes": codes, "ordered": bool(index.ordered)}
    if isinstance(index, pd.IntervalIndex):
        return {"kind": "interval", "left": encode(index.left), "right": encode(index.right), "closed": index.closed}
    if isinstance(index, pd.PeriodIndex):
        return {"kind": "period", "ticks": index.asi8.tolist(), "frequency": index.freqstr}
    if isinstance(index, pd.DatetimeIndex):
        return {"kind": "datetime", "ticks": index.asi8.tolist(), "unit": index.unit, "zone": _encode_zone(index.tz)}
    if isinstance(index, pd.TimedeltaIndex):
        return {"kind": "timedelta", "ticks": index.asi8.tolist(), "unit": index.unit}
    return {"kind": "labels", "labels": list(map(_encode_label, index.tolist())), "type": _type_name(index.dtype)}


def _rebuilt(plain: Plain) -> pd.Index:
    match plain["kind"]:
        case "multi":
            return pd.MultiIndex(list(map(decode, plain["levels"])), plain["codes"])
        case "categorical":
            return pd.Index(pd.Categorical.from_codes(plain["codes"], decode(plain["categories"]), plain["ordered"]))
        case "interval":
            return pd.IntervalIndex.from_arrays(decode(plain["left"]), decode(plain["right"]), plain["closed"])
        case "period":
            return pd.PeriodIndex.from_ordinals(plain["ticks"], freq=plain["frequency"])
        case "datetime":
            instants = pd.Index(np.array(plain["ticks"], np.int64).view(f"datetime64[{plain['unit']}]"))
            zone = _decode_zone(plain["zone"])
            return instants if zone is None else instants.tz_localize("UTC").tz_convert(zone)
        case "timedelta":
            return pd.Index(np.array(plain["ticks"], np.int64).view(f"timedelta64[{plain['unit']}]"))
    labels = pd.Index(list(map(decode_label, plain["labels"])), dtype=object, tupleize_cols=False)
    try:
        return labels.astype(plain["type"])
    except TypeError, NotImplementedError:  # pandas cannot name every Arrow type
        return labels


def _type_name(dtype: Any) -> str:
    # `str` leaves out which of its two stores holds the text.
    return f"string[{dtype.storage}]" if str(dtype) == "string" else str(dtype)


def _encode_zone(zone: dt.tzinfo | None) -> Zone:
    if zone is None:
        return None
    if file := getattr(zone, "_filename", None):  # before version 4, dateutil keeps a zone's name only there
        _, folder, name = file.rpartition("zoneinfo/")
        return f"dateutil/{name}" if folder or not name.startswith("/") else "UTC"
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # from zoneinfo, or from pytz
        return name
    offset = zone.utcoffset(None)
    # A zone with no name and no one offset, such as this machine's own, keeps its instants.
    return "UTC" if offset is None else offset.total_seconds()


def _decode_zone(zone: Zone) -> dt.tzinfo | None:
    if isinstance(zone, float):
        return dt.timezone(dt.timedelta(seconds=zone))
    return None if zone is None else pd.DatetimeTZDtype(tz=zone).tz


def _encode_label(label: Any) -> Any:
    """JSON's own values stand for themselves. Any other is a list of its kind and its content."""
    if label is None or isinstance(label, str | int | float):
        return label
    if label is pd.NA or label is pd.NaT:
        return ["NA" if label is pd.NA else "NaT", None]
    if isinstance(label, tuple | frozenset):
        return ["tuple" if isinstance(label, tuple) else "frozenset", list(map(_encode_label, label))]
    if isinstance(label, pd.Timestamp):  # common enough that an index for each would be slow
        return ["Timestamp", [int(label.asm8.view(np.int64)), label.unit, _encode_zone(label.tzinfo)]]
    if isinstance(label, pd.Timedelta | pd.Period | pd.Interval | np.datetime64 | np.timedelta64):
        return ["pandas", encode(pd.Index([label]))]
    if isinstance(label, np.number | np.bool_) and not isinstance(label, np.longdouble):
        return _encode_label(label.item())
    if isinstance(label, dt.datetime):
        return ["datetime", [label.isoformat(), _encode_zone(label.tzinfo)]]
    if isinstance(label, dt.timedelta):
        return ["timedelta", [label.days, label.seconds, label.microseconds]]
    if isinstance(label, bytes):
        return ["bytes", label.hex()]
    kind = type(label).__name__
    return [kind, str(label)] if kind in _FROM_TEXT else str(label)


def decode_label(plain: Any) -> Any:
    if not isinstance(plain, list):
        return plain
    kind, content = plain
    return _BUILDERS[kind](content)


def _timestamp(ticks: int, unit: Any, zone: Zone) -> pd.Timestamp:
    instant = pd.Timestamp(np.datetime64(ticks, unit))
    return instant if zone is None else instant.tz_localize("UTC").tz_convert(_decode_zone(zone))


def _datetime(text: str, zone: Zone) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(_decode_zone(zone))


_FROM_TEXT: dict[str, Callable[[Any], object]] = {
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "complex": complex,
    "Decimal": Decimal,
    "Fraction": Fraction,
    "UUID": UUID,
}
_BUILDERS: dict[str, Callable[[Any], object]] = {
    **_FROM_TEXT,
    "NA": lambda _: pd.NA,
    "NaT": lambda _: pd.NaT,
    "tuple": lambda parts: tuple(map(decode_label, parts)),
    "frozenset": lambda parts: frozenset(map(decode_label, parts)),
    "pandas": lambda plain: decode(plain)[0],
    "Timestamp": lambda parts: _timestamp(*parts),
    "datetime": lambda parts: _datetime(*parts),
    "timedelta": lambda parts: dt.timedelta(*parts),
    "bytes": bytes.fromhex,
}
