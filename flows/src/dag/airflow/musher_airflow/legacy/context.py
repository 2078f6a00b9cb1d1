"""The names that Airflow 2 had in a task's context."""

from __future__ import annotations

import os
from datetime import timedelta
from importlib import import_module
from typing import Any

import lazy_object_proxy
from airflow.configuration import conf
from airflow.sdk.execution_time import macros
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from musher_airflow.assignment import Assignment, time_of
from musher_airflow.legacy import instances, latest_only, xcom

HIVE_MACROS = "airflow.providers.apache.hive.macros.hive"
DATE_VARIABLE = "AIRFLOW_CTX_EXECUTION_DATE"


def install(assignment: Assignment) -> None:
    """For this process, which runs a task of a file with Airflow 2's meaning."""
    instances.install(assignment)
    new = RuntimeTaskInstance.get_template_context

    def get_template_context(ti: RuntimeTaskInstance, *_: Any, **__: Any) -> Any:
        context: Any = new(ti)
        if "execution_date" not in context and "dag_run" in context:
            context.update(_old_names(assignment, ti, context))
            os.environ[DATE_VARIABLE] = context["execution_date"].isoformat()
        return context

    setattr(RuntimeTaskInstance, "get_template_context", get_template_context)
    setattr(macros, "hive", lazy_object_proxy.Proxy(lambda: import_module(HIVE_MACROS)))
    xcom.install()
    latest_only.install()


def _old_names(assignment: Assignment, ti: RuntimeTaskInstance, context: Any) -> dict[str, Any]:
    run = context["dag_run"]
    date = run.execution_date
    previous, following = time_of(assignment.previous_date), time_of(assignment.next_date)
    if run.external_trigger:
        previous = following = date
    names = {
        "conf": conf,
        "execution_date": date,
        "next_execution_date": following,
        "prev_execution_date": previous,
        "prev_execution_date_success": lazy_object_proxy.Proxy(
            lambda: instances.previous_execution_date(ti, state="success")
        ),
        "test_mode": False,
        "triggering_dataset_events": lazy_object_proxy.Proxy(lambda: _events_by_uri(context)),
    }
    days = {
        "yesterday": date - timedelta(days=1),
        "tomorrow": date + timedelta(days=1),
        "prev": previous,
        "next": following,
    }
    for name, day in days.items():
        names[f"{name}_ds"] = day and day.strftime("%Y-%m-%d")
        names[f"{name}_ds_nodash"] = day and day.strftime("%Y%m%d")
    return names


def _events_by_uri(context: Any) -> dict[str, list[Any]]:
    events: dict[str, list[Any]] = {}
    for event in context["dag_run"].consumed_asset_events:
        events.setdefault(event.asset.uri, []).append(event)
    return events
