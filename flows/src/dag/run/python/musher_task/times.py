"""A run's times: Pendulum's where it is installed, and otherwise its commoner methods."""

from __future__ import annotations

import calendar
import datetime as dt
import importlib
import importlib.util
import re
from typing import Any

UNITS = ["year", "month", "day", "hour", "minute", "second", "microsecond"]
# The tokens of `format`, each with its directive for `strftime`.
TOKENS = dict(
    pair.split("=")
    for pair in (
        "YYYY=%Y YY=%y MMMM=%B MMM=%b MM=%m M=%-m DDDD=%j DDD=%-j DD=%d D=%-d dddd=%A ddd=%a E=%u"
        " HH=%H H=%-H hh=%I h=%-I mm=%M m=%-M ss=%S SSSSSS=%f A=%p ZZ=%z"
    ).split()
)


def zone_named(name: str | dt.tzinfo) -> dt.tzinfo:
    if isinstance(name, dt.tzinfo):
        return name
    if name == "UTC" or name.startswith(("+", "-")):
        offset = "+00:00" if name == "UTC" else name
        return dt.datetime.strptime(offset, "%z").tzinfo or dt.timezone.utc
    zone: dt.tzinfo = importlib.import_module("zoneinfo").ZoneInfo(name)
    return zone


def at_clock(text: str, zone: str | None) -> dt.datetime:
    """Reads a fraction of any length, which `fromisoformat` does only from Python 3.11."""
    pattern = "%Y-%m-%dT%H:%M:%S" + (".%f" if "." in text else "")
    return dt.datetime.strptime(text, pattern).replace(tzinfo=zone_named(zone) if zone else None)


def of_run(text: str | None, zone: str) -> dt.datetime | None:
    if text is None:
        return None
    time = at_clock(text.rstrip("Z"), "UTC")
    if importlib.util.find_spec("pendulum"):
        converted: dt.datetime = importlib.import_module("pendulum").instance(time).in_tz(zone)
        return converted
    return DateTime.combine(time.date(), time.timetz()).in_timezone(zone)


class DateTime(dt.datetime):
    def in_timezone(self, tz: str | dt.tzinfo) -> DateTime:
        time = self.plain().astimezone(zone_named(tz))
        return DateTime.combine(time.date(), time.timetz())

    in_tz = in_timezone

    def plain(self) -> dt.datetime:
        return dt.datetime.combine(self.date(), self.timetz())

    def naive(self) -> DateTime:
        return self.replace(tzinfo=None)

    def set(self, **fields: Any) -> DateTime:
        return self.replace(**fields)

    def add(self, years: int = 0, months: int = 0, **units: float) -> DateTime:
        length = dt.timedelta(**units)
        if not (years or months or units.get("weeks") or units.get("days")):
            return self + length
        year, month = divmod((self.year + years) * 12 + self.month - 1 + months, 12)
        day = min(self.day, calendar.monthrange(year, month + 1)[1])
        time = self.plain().replace(year=year, month=month + 1, day=day) + length
        return DateTime.combine(time.date(), time.timetz())

    def subtract(self, **units: Any) -> DateTime:
        return self.add(**{unit: -amount for unit, amount in units.items()})

    def __add__(self, length: dt.timedelta) -> DateTime:
        """As in Pendulum, a length is elapsed time, whatever the clocks do meanwhile."""
        if self.tzinfo is None or not isinstance(length, dt.timedelta):
            return super().__add__(length)
        time = self.plain().astimezone(dt.timezone.utc) + length
        return DateTime.combine(time.date(), time.timetz()).in_timezone(self.tzinfo)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, dt.timedelta) else super().__sub__(other)

    def start_of(self, unit: str) -> DateTime:
        if unit == "week":
            return self.subtract(days=self.weekday()).start_of("day")
        smaller = UNITS[UNITS.index(unit) + 1 :]
        return self.set(**{it: int(it in ("month", "day")) for it in smaller})

    def end_of(self, unit: str) -> DateTime:
        step: dict[str, Any] = {f"{unit}s": 1}
        return self.start_of(unit).add(**step).subtract(microseconds=1)

    def format(self, fmt: str) -> str:
        def spell(found: re.Match[str]) -> str:
            if found[1] is not None:
                return found[1]
            others = {
                "Q": str(self.quarter),
                "X": str(self.int_timestamp),
                "SSS": f"{self.microsecond // 1000:03}",
                "Z": self.isoformat()[-6:],
            }
            return others.get(found[0]) or self.strftime(TOKENS[found[0]])

        return re.sub(r"\[([^]]*)]|([YQMDdEeHhmsSAaZzXxLWwGgk])\2*o?", spell, fmt)

    def to_date_string(self) -> str:
        return self.strftime("%Y-%m-%d")

    def to_time_string(self) -> str:
        return self.strftime("%H:%M:%S")

    def to_datetime_string(self) -> str:
        return self.strftime("%Y-%m-%d %H:%M:%S")

    def to_rfc3339_string(self) -> str:
        return self.isoformat()

    def to_iso8601_string(self) -> str:
        text = self.isoformat()
        return text.replace("+00:00", "Z") if self.timezone_name == "UTC" else text

    @property
    def timezone_name(self) -> str:
        return str(self.tzinfo)

    @property
    def timezone(self) -> dt.tzinfo | None:
        return self.tzinfo

    tz = timezone

    @property
    def int_timestamp(self) -> int:
        return int(self.timestamp())

    @property
    def quarter(self) -> int:
        return (self.month + 2) // 3

    @property
    def day_of_week(self) -> int:
        return self.weekday()

    @property
    def day_of_year(self) -> int:
        return self.timetuple().tm_yday

    @property
    def week_of_year(self) -> int:
        return self.isocalendar()[1]

    @property
    def days_in_month(self) -> int:
        return calendar.monthrange(self.year, self.month)[1]
