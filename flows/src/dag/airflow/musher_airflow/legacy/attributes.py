"""The attributes that Airflow 3's classes have lost."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import pendulum
from airflow.sdk import DAG, AssetOrTimeSchedule, BaseOperator, TriggerRule
from airflow.task import trigger_rule
from airflow.utils.dates import cron_presets
from croniter import croniter

from musher_airflow import database
from musher_airflow.legacy import meaning

OF_THE_DATABASE = ("create_dagrun", "get_active_runs", "get_dagrun", "get_last_dagrun")


def install(old_rules: Mapping[str, TriggerRule]) -> None:
    for old, new in old_rules.items():
        for rules in (TriggerRule, trigger_rule.TriggerRule):
            setattr(rules, old.upper(), OldValue(rules(new.value)))
    of_dag: dict[str, Callable[[DAG], Any]] = {
        "concurrency": lambda dag: dag.max_active_tasks,
        "filepath": lambda dag: dag.relative_fileloc or os.path.basename(dag.fileloc),
        "full_filepath": lambda dag: dag.fileloc,
        "is_subdag": lambda _: False,
        "parent_dag": lambda _: None,
        "safe_dag_id": lambda dag: dag.dag_id.replace(".", "__dot__"),
        "schedule_interval": lambda dag: dag.schedule,
        "subdags": subdags,
    }
    for name, read in of_dag.items():
        setattr(DAG, name, OldProperty(read))
    setattr(DAG, "following_schedule", lambda dag, time: _neighbour(dag, time, 1))
    setattr(DAG, "previous_schedule", lambda dag, time: _neighbour(dag, time, -1))
    for name in OF_THE_DATABASE:
        setattr(DAG, name, database.refuse)
    setattr(DAG, "__rshift__", _adopt)
    setattr(BaseOperator, "xcom_push", staticmethod(_push))
    setattr(BaseOperator, "xcom_pull", staticmethod(_pull))
    _take_datasets()


def subdags(dag: DAG) -> list[DAG]:
    """Nested ones too."""
    own = (getattr(task, "subdag", None) for task in dag.tasks)
    return [it for inner in own if isinstance(inner, DAG) for it in (inner, *subdags(inner))]


class OldValue:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __get__(self, *_: Any) -> Any:
        meaning.note_old_use(sys._getframe(1))
        return self.value


class OldProperty:
    """Unlike a `property`, it gives way to a value that a subclass or a file assigns."""

    def __init__(self, read: Callable[[DAG], Any]) -> None:
        self.read = read

    def __get__(self, dag: DAG | None, _: Any = None) -> Any:
        return self if dag is None else self.read(dag)


def _neighbour(dag: DAG, time: datetime, direction: int) -> Any:
    """The tick of the schedule after a time, or before it."""
    schedule: Any = dag.schedule
    if not meaning.is_plain_schedule(schedule):
        return None
    if not isinstance(schedule, str):
        return pendulum.instance(time + direction * schedule)
    ticks = croniter(cron_presets.get(schedule, schedule), time.astimezone(dag.timezone))
    tick = ticks.get_next(datetime) if direction > 0 else ticks.get_prev(datetime)
    return pendulum.instance(tick).in_timezone("UTC")


def _adopt(dag: DAG, tasks: Any) -> Any:
    """In Airflow 1, `dag >> task` put the task in the DAG."""
    meaning.note_old_use(sys._getframe(1))
    for task in tasks if isinstance(tasks, (list, tuple)) else [tasks]:
        task.dag = dag
    return tasks


def _push(context: Any, key: str, value: Any) -> None:
    context["ti"].xcom_push(key=key, value=value)


def _pull(context: Any, task_ids: Any = None, dag_id: str | None = None, **options: Any) -> Any:
    return context["ti"].xcom_pull(task_ids=task_ids, dag_id=dag_id, **options)


def _take_datasets() -> None:
    construct = AssetOrTimeSchedule.__init__

    def __init__(self: AssetOrTimeSchedule, **arguments: Any) -> None:
        if "datasets" in arguments:
            arguments["assets"] = arguments.pop("datasets")
        construct(self, **arguments)

    setattr(AssetOrTimeSchedule, "__init__", __init__)
