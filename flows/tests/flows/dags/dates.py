"""Says which intervals Airflow gives. Cases come as JSON on stdin, and answers go to a file."""

import json
import sys
from pathlib import Path
from typing import Any

import pendulum
from airflow import DAG


def seconds(interval: Any) -> list[int]:
    return [int(interval.start.timestamp()), int(interval.end.timestamp())]


def answer(cron: str, zone: str, second: int) -> dict[str, Any]:
    dag = DAG("d", schedule=cron, start_date=pendulum.datetime(2015, 1, 1, tz=zone))
    time = pendulum.from_timestamp(second, tz=zone)
    runs = dag.iter_dagrun_infos_between(time.start_of("day"), time.end_of("day"))
    return {
        "that_day": [seconds(run.data_interval) for run in runs],
        "manual": seconds(dag.timetable.infer_manual_data_interval(run_after=time)),
    }


if __name__ == "__main__":
    answers = [answer(*case) for case in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(answers))
