"""A plugin with a timetable that runs at eight on the day after each weekday."""

import pendulum
from airflow.plugins_manager import AirflowPlugin
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable


class Weekdays(Timetable):
    def infer_manual_data_interval(self, *, run_after):
        start = run_after.start_of("day").subtract(days=1)
        return DataInterval(start, start.add(days=1))

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.start.add(days=1) if last else restriction.earliest.start_of("day").add(days=1)
        if not restriction.catchup:
            start = max(start, pendulum.now("UTC").subtract(hours=32).start_of("day"))
        while start.weekday() > 4:
            start = start.add(days=1)
        if restriction.latest and start > restriction.latest:
            return None
        interval = DataInterval(start, start.add(days=1))
        return DagRunInfo(run_after=start.add(hours=32), data_interval=interval)

    def generate_run_id(self, *, run_type, data_interval, **others):
        return data_interval.start.format("dddd YYYY-MM-DD")


class Plugin(AirflowPlugin):
    name = "weekdays"
    timetables = [Weekdays]
