"""What `ti` and `dag_run` could do while they were rows of Airflow 2's database."""

from __future__ import annotations

import logging
from operator import attrgetter
from typing import Any

from airflow.models.taskinstancekey import TaskInstanceKey
from airflow.sdk import timezone
from airflow.sdk.api.datamodels._generated import (
    AssetEventDagRunReference,
    DagRun,
    DagRunState,
    DagRunType,
    TaskInstanceState,
)
from airflow.sdk.bases.skipmixin import SkipMixin
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from musher_airflow import client, database
from musher_airflow.assignment import Assignment, time_of

OF_THE_OPERATOR = ("pool", "pool_slots", "priority_weight", "executor_config", "operator_name")


def install(assignment: Assignment) -> None:
    # The first `ti` that is asked for its context, which leads to the DAG.
    own: list[Any] = []
    get_context = RuntimeTaskInstance.get_template_context

    def get_template_context(ti: RuntimeTaskInstance) -> Any:
        own[:] = own or [ti]
        return get_context(ti)

    def get_task_instances(run: DagRun, state: Any = None, session: Any = None) -> list[Any]:
        if (run.dag_id, run.run_id) != (assignment.dag_id, assignment.run_id):
            database.refuse()
        found = client.connect(assignment).get("musher/instances").json()
        tasks = own[0].task.dag.task_dict
        instances = [_sibling(own[0], it) for it in found if it["id"]["task"] in tasks]
        states = [state] if isinstance(state, str) else state
        return [it for it in instances if not states or it.state in list(states)]

    def is_triggered(run: DagRun) -> bool:
        """The run of `musher run` is like that of `airflow dags test`, which nobody triggered."""
        is_tried_out = run.run_id == assignment.run_id and not assignment.is_of_schedule
        return run.run_type == "operator_triggered" or run.run_type == "manual" and not is_tried_out

    _add(
        DagRun,
        execution_date=property(
            lambda it: timezone.coerce_datetime(it.logical_date or it.run_after)
        ),
        external_trigger=property(is_triggered),
        is_backfill=property(lambda it: it.run_type == "backfill"),
        consumed_dataset_events=property(lambda it: it.consumed_asset_events),
        dag=property(lambda _: own[0].task.dag),
        get_dag=lambda it: it.dag,
        get_state=lambda it: it.state,
        get_task_instances=get_task_instances,
        get_task_instance=_get_task_instance,
        get_previous_dagrun=lambda _, state=None, session=None: own[0].get_previous_dagrun(state),
        set_state=database.refuse,
    )
    _add(
        RuntimeTaskInstance,
        get_template_context=get_template_context,
        dag_run=property(lambda it: it._ti_context_from_server.dag_run),
        get_dagrun=lambda it, session=None: it.dag_run,
        execution_date=property(lambda it: it.dag_run.execution_date),
        logical_date=property(lambda it: it.dag_run.execution_date),
        current_state=_current_state,
        duration=property(_duration),
        key=property(_key),
        log=logging.getLogger("airflow.task"),
        operator=property(lambda it: it.task.task_type),
        prev_attempted_tries=property(lambda it: it.try_number),
        next_try_number=property(lambda it: it.try_number + 1),
        is_eligible_to_retry=lambda it: it.try_number <= it.max_tries,
        previous_ti=property(lambda it: it.get_previous_ti()),
        get_previous_execution_date=previous_execution_date,
        refresh_from_db=lambda *_, **__: None,
        test_mode=False,
        job_id=None,
        set_state=database.refuse,
        **{name: property(attrgetter(f"task.{name}")) for name in OF_THE_OPERATOR},
    )
    for names in (DagRunState, DagRunType, TaskInstanceState):
        _add(names, __str__=lambda it: it.value)
    _add(AssetEventDagRunReference, dataset=property(lambda it: it.asset))
    _let_skip_take_old_arguments(own)


def previous_execution_date(ti: Any, state: Any = None, session: Any = None) -> Any:
    previous = ti.get_previous_ti(state=state)
    return previous and timezone.coerce_datetime(previous.logical_date)


def _add(model: type, **members: Any) -> None:
    for name, member in members.items():
        setattr(model, name, member)


def _sibling(own: Any, found: dict[str, Any]) -> Any:
    task = own.task.dag.task_dict[found["id"]["task"]]
    sibling = own.model_copy(
        update={
            "task": task,
            "task_id": task.task_id,
            "map_index": found["id"].get("map_index", -1),
            "state": found["state"] and TaskInstanceState(found["state"]),
            "try_number": found["try_number"],
            "max_tries": found["max_tries"],
            "start_date": time_of(found["started_at"]),
            "end_date": time_of(found["ended_at"]),
        }
    )
    sibling._cached_template_context = None
    return sibling


def _get_task_instance(run: Any, task_id: str, session: Any = None, *, map_index: int = -1) -> Any:
    instances = run.get_task_instances()
    return next(
        (it for it in instances if (it.task_id, it.map_index) == (task_id, map_index)), None
    )


def _current_state(ti: Any, session: Any = None) -> Any:
    found = ti.dag_run.get_task_instance(ti.task_id, map_index=ti.map_index)
    return found and found.state


def _duration(ti: Any) -> float | None:
    return (ti.end_date - ti.start_date).total_seconds() if ti.start_date and ti.end_date else None


def _key(ti: Any) -> TaskInstanceKey:
    return TaskInstanceKey(ti.dag_id, ti.task_id, ti.run_id, ti.try_number, ti.map_index)


def _let_skip_take_old_arguments(own: list[Any]) -> None:
    new = SkipMixin.skip

    def skip(self: SkipMixin, *arguments: Any, **named: Any) -> None:
        """It was `skip(dag_run, execution_date, tasks)`, and is `skip(ti, tasks)`."""
        new(self, own[0], named["tasks"] if "tasks" in named else arguments[:3][-1])

    setattr(SkipMixin, "skip", skip)
