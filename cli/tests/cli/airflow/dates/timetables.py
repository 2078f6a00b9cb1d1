"""A DAG for each kind of timetable. The test puts `VERSION` and its imports in front."""
# ruff: noqa: F821

import os
from datetime import datetime, timedelta

import pendulum
from airflow.operators.empty import EmptyOperator
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable
from dateutil.relativedelta import relativedelta
from weekdays import Weekdays

START = pendulum.datetime(2021, 1, 31, 6, 30, tz="America/New_York")
MONTH, HOUR = relativedelta(months=1), timedelta(hours=1)
EVENTS = [pendulum.datetime(2021, 3, day, 9) for day in (20, 2, 11, 14)]
SCHEDULES = {
    "cron": "15 4 * * mon-fri",
    "delta": timedelta(hours=31),
    "days": relativedelta(days=3),
    "months": MONTH,
    "once": "@once",
    "none": None,
    "continuous": "@continuous",
    "cron_interval": CronDataIntervalTimetable("0 1 * * *", "Asia/Seoul"),
    "delta_interval": DeltaDataIntervalTimetable(timedelta(days=2)),
    "month_interval": DeltaDataIntervalTimetable(MONTH),
    "cron_back": CronTriggerTimetable("0 1 * * 3", timezone="UTC", interval=HOUR),
    "cron_month_back": CronTriggerTimetable("0 1 5 * *", timezone="UTC", interval=MONTH),
    "delta_back": DeltaTriggerTimetable(timedelta(days=2), interval=HOUR),
    "events": EventsTimetable(EVENTS, restrict_to_events=True),
    "custom": Weekdays(),
}
if VERSION == 3:
    crons = sdk.MultipleCronTriggerTimetable("0 1 * * 1", "30 5 * * 4", timezone="Europe/Paris")
    SCHEDULES["crons"] = crons


def make(name, **arguments):
    can_be_filled = arguments.get("catchup") and name not in ("once", "none", "continuous")
    if "ONLY_PERIODIC" in os.environ and not can_be_filled:
        return
    name = f"v{VERSION}_{name}"
    with DAG(name, max_active_runs=1, **arguments) as globals()[name]:
        EmptyOperator(task_id="nothing")


for name, schedule in SCHEDULES.items():
    make(name, schedule=schedule, start_date=START, catchup=True, end_date=datetime(9999, 12, 31))
    make(f"{name}_latest", schedule=schedule, start_date=START, catchup=False)
make("ended", schedule=Weekdays(), start_date=START, catchup=True, end_date=datetime(2021, 2, 9))

if VERSION == 3:
    for name, within in {"no": False, "yes": True, "lately": timedelta(hours=9)}.items():
        daily = CronTriggerTimetable("@daily", timezone="UTC", run_immediately=within)
        make(f"immediately_{name}", schedule=daily)
    make("just_missed", schedule="30 8 * * *")
    make("delta_unstarted", schedule=HOUR)
    make("once_unstarted", schedule="@once")
    make("asset", schedule=sdk.Asset("a") | sdk.Asset("b"))
    either = sdk.AssetOrTimeSchedule(timetable=SCHEDULES["cron_back"], assets=[sdk.Asset("a")])
    make("asset_or_time", schedule=either, start_date=START, catchup=True)
    partitioned = sdk.CronPartitionTimetable("0 0 * * 1", timezone="UTC")
    make("partitioned", schedule=partitioned, start_date=START, catchup=True)
