"""A DAG's timetable. Musher works out the plain ones itself, and asks here for the others' runs."""

from __future__ import annotations

import itertools
import sys
import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import Any

import pendulum
from airflow.sdk import DAG
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables import events, interval, simple, trigger
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.utils.types import DagRunType
from dateutil.relativedelta import relativedelta

from musher_airflow import assets, loading
from musher_airflow.legacy import meaning
from musher_airflow.problems import Unsupported
from musher_airflow.stored import Stored

EARLIEST = pendulum.datetime(1970, 1, 1)
LATEST = pendulum.datetime(9999, 12, 29)
STEPS_MAX = 2000
"""How many runs are gone through from the start date, before jumping ahead to the latest."""
CLOCK_MODULES = ("airflow.timetables.", "airflow._shared.timezones", "airflow.sdk.timezone")


def describe(dag: DAG) -> dict[str, Any]:
    timetable, (start, end) = _by_time(dag), _span(dag)
    zone: Any = getattr(timetable, "_timezone", dag.timezone)
    if isinstance(timetable, trigger.MultipleCronTriggerTimetable):
        zone = timetable._timetables[0]._timezone
    about = getattr(timetable, "description", None) or timetable.summary
    name = type(timetable).__name__
    return {
        "plain": _plain(timetable, has_start=start is not None),
        "words": f"by its {name}" + ("" if about == name else f" ({str(about)[:200]})"),
        "zone": zone.name,
        "start": text_of(start),
        "end": text_of(end),
        "catchup": bool(dag.catchup) and start is not None,
        "failures_max": max(0, min(dag.max_consecutive_failed_dag_runs or 0, 2**31)),
        **assets.describe(dag),
    }


def _by_time(dag: DAG) -> Any:
    """The scheduler's form of what starts the DAG's runs by the clock."""
    timetable: Any = dag.timetable
    if timetable.asset_condition:
        timetable = getattr(timetable, "timetable", None) or simple.NullTimetable()
    elif not timetable.can_be_scheduled and _is_airflows(type(timetable)):
        timetable = simple.NullTimetable()
    if _is_airflows(type(timetable)) or not hasattr(timetable, "next_dagrun_info"):
        timetable = coerce_to_core_timetable(timetable)
    if not hasattr(timetable, "next_dagrun_info"):
        message = f"the timetable `{type(timetable).__name__}` has no `next_dagrun_info`"
        raise Unsupported(message, "derive it from `airflow.timetables.base.Timetable`")
    if type(timetable) is events.EventsTimetable:
        timetable.event_dates.sort()
    if meaning.is_legacy() and type(timetable) is interval.DeltaDataIntervalTimetable:
        # Without catch-up, Airflow 2 takes a month for 30 days, and counts those from 1970.
        delta: Any = timetable._delta
        if isinstance(delta, relativedelta):
            step = timetable._relativedelta_in_seconds(delta)
            vars(timetable)["_round"] = lambda now, _: pendulum.from_timestamp(
                now.timestamp() // step * step
            )
    return timetable


def _is_airflows(code: Any) -> bool:
    return str(code.__module__).startswith(("airflow.timetables.", "airflow.sdk."))


def _span(dag: DAG) -> tuple[datetime | None, datetime | None]:
    starts = [it.start_date for it in (dag, *dag.tasks) if it.start_date]
    ends = [it.end_date for it in (dag, *dag.tasks) if it.end_date]
    all_end = all(it.end_date for it in dag.tasks)
    return min(starts, default=None), max(ends, default=None) if all_end else dag.end_date


def _plain(timetable: Any, has_start: bool) -> dict[str, Any] | None:
    """The timetable in Musher's terms, if it has them."""
    # Airflow backfills these by their ticks, and Musher would by their logical dates.
    if getattr(timetable, "_interval", None):
        return None
    kind = type(timetable)
    step = _seconds(getattr(timetable, "_delta", None))
    make_up: Any = "latest"
    if kind is simple.NullTimetable:
        cadence = "none"
    elif kind is simple.OnceTimetable and (has_start or not meaning.is_legacy()):
        cadence, make_up = "@once", "latest" if has_start else "now"
    elif kind is simple.OnceTimetable:
        cadence = "none"
    elif kind in (interval.CronDataIntervalTimetable, trigger.CronTriggerTimetable):
        cadence = timetable._expression
        within = getattr(timetable, "_run_immediately", True)
        if not has_start and within is not True and not meaning.is_legacy():
            age = None if within is False else {"secs": _seconds(within) or 0, "nanos": 0}
            make_up = {"recent": age}
    elif kind in (interval.DeltaDataIntervalTimetable, trigger.DeltaTriggerTimetable) and step:
        cadence, make_up = f"{step}s", "now"
    else:
        return None
    fire = "tick" if isinstance(timetable, trigger._TriggerTimetable) else "end"
    return {"cadence": cadence, "fire": fire, "make_up": make_up}


def _seconds(length: object) -> int | None:
    """`None` unless it is a whole number of them, whatever the date."""
    if isinstance(length, pendulum.Duration) and (length.years or length.months):
        return None
    if isinstance(length, relativedelta):
        parts = {it: getattr(length, it) for it in ("days", "hours", "minutes", "seconds")}
        length = timedelta(**parts) if length == relativedelta(**parts) else None
    seconds = length.total_seconds() if isinstance(length, timedelta) else -1.0
    return int(seconds) if seconds >= 0 and seconds.is_integer() else None


def text_of(moment: datetime | None) -> str | None:
    """Musher's dates have narrower bounds than Python's."""
    if moment is None:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return max(EARLIEST, min(aware, LATEST)).astimezone(timezone.utc).isoformat()


def _time(text: str) -> pendulum.DateTime:
    return pendulum.instance(datetime.fromisoformat(text.replace("Z", "+00:00"))).in_timezone("UTC")


def answer(request: dict[str, Any]) -> list[dict[str, Any]]:
    """Answers the `Question` of a Musher calendar."""
    Stored(request["variables"])
    dag = loading.load_dag(request["file"], request["dag"])
    timetable, ((kind, asked),) = _by_time(dag), request["question"].items()
    start = _time(request["start"])
    has_start = start > EARLIEST or _span(dag)[0] is not None
    run_type = DagRunType.SCHEDULED
    if kind == "next":
        end = request["end"] and _time(request["end"])
        limits = TimeRestriction(start if has_start else None, end, request["catchup"])
        runs = _next(timetable, limits, asked)
    elif kind == "manual":
        date, run_type = _time(asked), DagRunType.MANUAL
        runs = [DagRunInfo(date, timetable.infer_manual_data_interval(run_after=date))]
    elif kind == "latest":
        runs = _latest(timetable, start, _time(asked["until"]), asked["limit"])
    elif timetable.periodic:
        limits = TimeRestriction(_time(asked["from"]), _time(asked["to"]), True)
        runs = list(itertools.islice(_runs(timetable, limits), asked["limit"]))
        run_type = DagRunType.BACKFILL_JOB
    else:
        raise ValueError(f"the schedule `{timetable.summary}` has no dates to fill; trigger a run")
    return [_listed(timetable, it, run_type) for it in runs]


def _runs(
    timetable: Any, limits: TimeRestriction, last: DagRunInfo | None = None
) -> Iterator[DagRunInfo]:
    while run := timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=limits):
        if last and (run.run_after, run.data_interval) == (last.run_after, last.data_interval):
            raise ValueError(f"the timetable gives the run at {run.run_after} over and over")
        yield (last := run)


def _next(timetable: Any, limits: TimeRestriction, asked: dict[str, Any]) -> list[DagRunInfo]:
    now, last, ahead = _time(asked["now"]), asked["last"], asked["ahead"]
    if last:
        covered = DataInterval(_time(last["interval_start"]), _time(last["interval_end"]))
        last = DagRunInfo(_time(last["run_after"]), None if timetable.partitioned else covered)
    # The interval of a continuous run ends when it is asked for.
    limit = asked["limit"] if timetable.periodic else 1
    clock = _Clock(timetable, now)
    runs = []
    for run in itertools.islice(_runs(timetable, limits, last), limit):
        ahead -= run.run_after > now
        if ahead < 0:
            break
        runs.append(run)
        clock.now = max(clock.now, pendulum.instance(run.run_after))
    return runs


def _latest(
    timetable: Any, start: pendulum.DateTime, until: pendulum.DateTime, limit: int
) -> list[DagRunInfo]:
    if not timetable.periodic:
        return []

    def runs_from(first: pendulum.DateTime) -> Iterator[DagRunInfo]:
        runs = _runs(timetable, TimeRestriction(first, None, True))
        return itertools.takewhile(lambda it: (it.logical_date or it.run_after) <= until, runs)

    runs = list(itertools.islice(runs_from(start), max(STEPS_MAX, limit + 1)))
    if len(runs) < max(STEPS_MAX, limit + 1):
        return runs[-limit:]
    span = (runs[-1].run_after - runs[0].run_after).total_seconds() * limit / len(runs) + 1
    while True:
        span *= 2
        first = pendulum.from_timestamp(max(start.timestamp(), until.timestamp() - span))
        latest = deque(runs_from(first), limit)
        if len(latest) == limit or first <= start:
            return list(latest)


def _listed(timetable: Any, run: DagRunInfo, run_type: DagRunType) -> dict[str, Any]:
    start, end = run.data_interval or (run.run_after, run.run_after)
    date = run.run_after if run_type is DagRunType.MANUAL else start
    times = {"logical_date": date, "interval_start": start, "interval_end": end}
    details = {
        "is_undated": run.data_interval is None,
        "partition_key": run.partition_key,
        "partition_date": text_of(run.partition_date),
    }
    name = None
    if not _is_airflows(timetable.generate_run_id) or run.partition_key:
        extra = {"logical_date": date} if meaning.is_legacy() else {}
        name = timetable.generate_run_id(
            run_type=run_type,
            run_after=run.run_after,
            data_interval=run.data_interval,
            partition_key=run.partition_key,
            **extra,
        )
    return {
        "occurrence": {
            key: text_of(it) for key, it in {**times, "run_after": run.run_after}.items()
        },
        "name": name,
        "details": {key: value for key, value in details.items() if value},
    }


class _Clock:
    """Has a timetable see the time that Musher asks about, for the rest of this fork."""

    def __init__(self, timetable: Any, now: pendulum.DateTime) -> None:
        self.now = now
        own = {it.__module__ for it in type(timetable).__mro__}
        for name, module in list(sys.modules.items()):
            if (name in own or name.startswith(CLOCK_MODULES)) and "utcnow" in vars(module):
                vars(module)["utcnow"] = lambda: self.now
        vars(time)["time"] = lambda: self.now.timestamp()
        read = staticmethod(lambda tz=None: self.now.in_timezone(tz or pendulum.local_timezone()))
        setattr(pendulum.DateTime, "now", read)
