"""Loads the shop's exports into the warehouse."""

import os
from datetime import datetime, timedelta

import steps
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, task

with DAG(
    "nightly",
    schedule="0 3 * * *",
    start_date=datetime(2021, 3, 7),
    catchup=False,
    dagrun_timeout=timedelta(hours=6),
):
    wait_for_export = PythonSensor(
        task_id="wait_for_export",
        python_callable=lambda ds: os.path.exists(f"{os.environ['NIGHTLY_HOME']}/{ds}.ready"),
        mode="reschedule",
        poke_interval=5,
        timeout=timedelta(hours=4),
    )
    tables = task(steps.list_tables, retries=2)()
    loaded = task(steps.load, retries=2).expand(table=tables)
    wait_for_export >> tables
    loaded >> task(steps.check_quality)()
