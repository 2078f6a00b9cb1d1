"""Values in the form that `dag/data.rs` describes, with secrets kept out as in `vault.rs`."""

from __future__ import annotations

import datetime as dt
import json
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from .times import at_clock

KIND, ORDER = "__kind__", "__order__"


class TooLarge(ValueError):
    """A value is over the limit, which another try would not change."""


class Codec:
    """Turns values into what may be written to the disk, and back."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.bytes_max: int = request["value_bytes_max"]
        self.conceal = replacer(request["stand_ins"])
        self.reveal = replacer(request["references"])
        self.mask = replacer(dict.fromkeys(request["stand_ins"], "****"))

    def pack(self, key: str, value: object) -> object:
        packed = change_texts(encode(value), self.conceal)
        size = len(json.dumps(packed, ensure_ascii=False, separators=(",", ":")).encode())
        if size > self.bytes_max:
            raise TooLarge(
                f"`{key}` has {size} bytes, and a task may pass on {self.bytes_max} under one key;"
                " write it to a file, and pass on its path"
            )
        return packed

    def unpack(self, packed: object) -> Any:
        return decode(change_texts(packed, self.reveal))


def replacer(replacements: dict[str, str]) -> Callable[[str], str]:
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: replacements[found[0]], text)


def change_texts(value: object, change: Callable[[str], str]) -> object:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [change_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): change_texts(item, change) for key, item in value.items()}
    return value


def tagged(kind: str, value: object) -> dict[str, object]:
    return {KIND: kind, "value": value}


def encode(value: object) -> object:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return tagged("int", str(value))
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", str(value))
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return tagged(kind.__name__, [encode(item) for item in value])
    if isinstance(value, Mapping):
        return encode_mapping(value)
    if isinstance(value, dt.datetime):
        clock = dt.datetime.combine(value.date(), value.time()).isoformat()
        offset = value.isoformat()[len(clock) :]
        # A zone's name cannot tell the two readings of a time that a clock shows twice.
        is_repeated = value.replace(fold=1 - value.fold).utcoffset() != value.utcoffset()
        name = None if is_repeated else getattr(value.tzinfo, "key", None)
        return tagged("datetime", [clock, name or offset or None])
    if isinstance(value, dt.time):
        return tagged("time", value.isoformat())
    if isinstance(value, dt.date):
        return tagged("date", value.isoformat())
    if isinstance(value, dt.timedelta):
        return tagged("timedelta", round(value / dt.timedelta(microseconds=1)))
    if isinstance(value, Decimal):
        return tagged("decimal", str(value))
    raise TypeError(
        f"a task cannot pass on a `{type(value).__name__}`; use text, numbers, times, lists and"
        " dicts, or set `do_xcom_push: false`"
    )


def encode_mapping(mapping: Mapping[Any, object]) -> object:
    if not all(isinstance(key, str) and key not in (KIND, ORDER) for key in mapping):
        return tagged("map", [[encode(key), encode(item)] for key, item in mapping.items()])
    order = {} if list(mapping) == sorted(mapping) else {ORDER: list(mapping)}
    return {**{key: encode(item) for key, item in mapping.items()}, **order}


DECODERS: dict[str, Callable[[Any], object]] = {
    "int": int,
    "float": float,
    "decimal": Decimal,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "datetime": lambda parts: at_clock(*parts),
    "timedelta": lambda micros: dt.timedelta(microseconds=micros),
    "tuple": lambda items: tuple(decode(items)),
    "set": lambda items: set(decode(items)),
    "frozenset": lambda items: frozenset(decode(items)),
    "map": lambda pairs: dict(decode(pairs)),
}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if str(value.get(KIND)) in DECODERS:
        return DECODERS[value[KIND]](value["value"])
    return {key: decode(value[key]) for key in value.get(ORDER, value)}
