"""Triggers the DAGs of `children.py`, and looks at their runs in every way."""

from datetime import datetime, timezone

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task


def day(number):
    return datetime(2021, 3, number, tzinfo=timezone.utc)


def trigger(name, **arguments):
    arguments = {"trigger_dag_id": "child", "wait_for_completion": True, **arguments}
    return TriggerDagRunOperator(task_id=name, poke_interval=0.2, **arguments)


def sense(name, **arguments):
    return ExternalTaskSensor(task_id=name, external_dag_id="child", poke_interval=0.2, **arguments)


with DAG("parent"):
    seventh = {"trigger_run_id": "seventh", "logical_date": day(7)}
    first = trigger("first", conf={"rows": 7}, **seventh)
    others = [
        trigger("deferred", logical_date=day(6), conf={"rows": 6}, deferrable=True),
        trigger("undated", logical_date=None, trigger_run_id="undated", conf={"rows": 0}),
        sense("of_task", external_task_id="count"),
        sense("of_group", external_task_group_id="unprefixed", mode="reschedule"),
        sense("of_run", deferrable=True),
    ]
    first >> trigger("skipped", skip_when_already_exists=True, **seventh)
    first >> trigger("same_date", trigger_run_id="other", logical_date=day(7))
    trigger("unknown", trigger_dag_id="nowhere")
    trigger("unwaited", trigger_dag_id="slow", wait_for_completion=False)

    @task
    def look(ti, run_id):
        pull = {"dag_id": "child", "task_ids": "count", "run_id": "seventh"}
        assert ti.xcom_pull(**pull) == [7, "2021-03-07", "operator_triggered"]
        assert ti.xcom_pull(**{**pull, "run_id": "undated"})[:2] == [0, None]
        assert ti.xcom_pull(**pull, key="rows_6", include_prior_dates=True) in (6, [6])
        assert ti.get_dr_count("child", states=["success"]) == 3
        assert ti.get_dr_count("child", logical_dates=[day(5), day(6)]) == 1
        assert ti.get_dagrun_state("child", "manual__2021-03-06T00:00:00+00:00") == "success"
        assert ti.get_ti_count("child", task_ids=["count"], states=["success"]) == 3
        states = ti.get_task_states("child", task_group_id="unprefixed", run_ids=["seventh"])
        assert states == {"seventh": {"count": "success"}}
        assert "first" in [it["task_id"] for it in ti.get_task_breadcrumbs("parent", run_id)]
        assert ti.get_dag("child").tags == ["small"]

    first >> others
    others >> look() >> trigger("reset", reset_dag_run=True, **seventh)
