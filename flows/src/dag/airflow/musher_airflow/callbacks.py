"""Callbacks and mail that no task's runner has seen to: a DAG's, and those of a task that was killed.

Airflow's DAG processor would run them, and they get the context that it gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import structlog
from airflow.sdk import DAG
from airflow.sdk.api.datamodels._generated import DagRunState, TaskInstanceState
from airflow.sdk.exceptions import AirflowException
from airflow.sdk.execution_time import comms as messages
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.callback_runner import create_executable_runner
from airflow.sdk.execution_time.context import OutletEventAccessors, set_current_context

from musher_airflow import loading, task
from musher_airflow.assignment import time_of
from musher_airflow.worker import Worker

log = structlog.get_logger(logger_name="task")


def run(worker: Worker) -> None:
    callback, details = worker.callback, worker.details()
    try:
        dag = loading.load_dag(worker.assignment.file, worker.assignment.dag_id)
        worker.await_leave()
        if callback["of"] == "task":
            _of_task(dag, details, callback["message"], callback["will_retry"])
        else:
            _of_dag(dag, details, callback)
    except Exception:
        log.exception("The callbacks could not be run")
        raise
    worker.send(messages.SucceedTask(end_date=datetime.now(timezone.utc)))


def _of_task(dag: DAG, details: Any, message: str, will_retry: bool) -> None:
    state = TaskInstanceState.UP_FOR_RETRY if will_retry else TaskInstanceState.FAILED
    ti = task.instance_of(dag, details, state=state, end_date=datetime.now(timezone.utc))
    context: Any = ti.get_template_context()
    context["exception"] = error = AirflowException(message)
    _call(ti.task.on_retry_callback if will_retry else ti.task.on_failure_callback, context)
    if ti.task.email_on_retry if will_retry else ti.task.email_on_failure:
        task_runner._send_error_email_notification(ti.task, ti, context, error, log)


def _of_dag(dag: DAG, details: Any, callback: dict[str, Any]) -> None:
    run, last = details.ti_context.dag_run, callback["last"]
    run.state = DagRunState.SUCCESS if callback["has_succeeded"] else DagRunState.FAILED
    run.end_date = datetime.now(timezone.utc)
    context: Any = {"dag": dag, "run_id": run.run_id, "dag_run": run}
    if last is not None and last["id"]["task"] in dag.task_dict:
        ti = task.instance_of(
            dag,
            details,
            task_id=last["id"]["task"],
            map_index=last["id"].get("map_index", -1),
            try_number=last["try_number"],
            max_tries=last["max_tries"],
            state=last["state"] and TaskInstanceState(last["state"]),
            start_date=time_of(last["started_at"]),
            end_date=time_of(last["ended_at"]),
        )
        context = ti.get_template_context()
    context["reason"] = callback["reason"]
    _call(
        dag.on_success_callback if callback["has_succeeded"] else dag.on_failure_callback, context
    )


def _call(callbacks: Any, context: Any) -> None:
    """One that fails does not keep the next from running."""
    for callback in callbacks if isinstance(callbacks, Sequence) else filter(None, [callbacks]):
        try:
            with set_current_context(context):
                create_executable_runner(callback, OutletEventAccessors(), logger=log).run(context)
        except Exception:
            log.exception("A callback failed", callback=getattr(callback, "__name__", callback))
