"""DAGs for Airflow 2: one waits for a dataset, and one has a timetable of its own."""

import os
from datetime import datetime

from airflow import DAG, Dataset
from airflow.operators.bash import BashOperator
from weekdays import Weekdays

OUT = os.environ["OUT"]

with DAG("old", schedule=[Dataset("prices")], start_date=datetime(2021, 1, 1)):
    line = "{{ run_id[:17] }} {{ triggering_dataset_events | length }} {{ ds | length }}"
    BashOperator(task_id="look", bash_command=f"echo '{line}' >> {OUT}/old")

span = {"start_date": datetime(2021, 3, 4), "end_date": datetime(2021, 3, 8)}
with DAG("weekdays", schedule=Weekdays(), **span):
    line = "{{ run_id }} {{ data_interval_end | ds }}"
    BashOperator(task_id="look", bash_command=f"echo '{line}' >> {OUT}/weekdays")
