"""What `parent.py` triggers."""

import os
import time

from airflow.sdk import DAG, TaskGroup, task


def note(line):
    with open(os.environ["OUT"] + "/children", "a") as file:
        print(line, file=file)


with DAG("child", tags=["small"]), TaskGroup("unprefixed", prefix_group_id=False):

    @task
    def count(ti, dag_run, ds=None, prev_end_date_success=None):
        rows = dag_run.conf["rows"]
        ti.xcom_push(f"rows_{rows}", rows)
        if ti.try_number > 1:
            before = ti.get_previous_dagrun(), ti.get_previous_ti()
            note(f"again after {before[0].conf} {before[1].state} {bool(prev_end_date_success)}")
        return [rows, ds, dag_run.run_type.value]

    count()

with DAG("slow"):

    @task
    def outlast(ti):
        while not ti.get_dr_count("parent", states=["success", "failed"]):
            time.sleep(0.2)
        note("outlasted")

    outlast()
