"""A DAG and its tasks, in the shape of Musher's model.

Operators' arguments and the values of params stay out of it. They may be secret, and each task
imports the file again.
"""

from __future__ import annotations

import graphlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any

from airflow.configuration import conf
from airflow.sdk import DAG, TriggerRule, XComArg, timezone
from airflow.sdk._shared.module_loading import import_string
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.definitions import xcom_arg
from airflow.sdk.definitions._internal.types import is_arg_set

from musher_airflow import params, timetables
from musher_airflow.legacy import meaning
from musher_airflow.legacy.arguments import OLD_RULES

WEIGHT_RULES = ("downstream", "upstream", "absolute")
COUNT_MAX = 2**31 - 1
EPOCH = timezone.datetime(1970, 1, 1)


def describe(dag: DAG) -> dict[str, Any]:
    positions = {task_id: position for position, task_id in enumerate(dag.task_dict)}
    order = graphlib.TopologicalSorter({it.task_id: it.upstream_task_ids for it in dag.tasks})
    starts = [it.start_date for it in (dag, *dag.tasks) if it.start_date]
    span = min(starts, default=None), dag.end_date
    return {
        "id": dag.dag_id,
        "is_legacy": meaning.is_legacy(),
        "description": dag.description and redact(dag.description),
        "tags": sorted(str(redact(str(it))) for it in dag.tags),
        "timetable": timetables.describe(dag),
        "begins_paused": bool(dag.is_paused_upon_creation),
        "max_active_runs": _count(dag.max_active_runs),
        "max_active_tasks": _count(dag.max_active_tasks),
        "timeout": _duration(dag.dagrun_timeout or None),
        "fails_fast": dag.fail_fast,
        "param_defaults": params.defaults(dag),
        "checks_params": params.has_rules(dag),
        "callbacks": {
            "on_success": bool(dag.on_success_callback),
            "on_failure": bool(dag.on_failure_callback),
        },
        "tasks": [_task(it, positions, span) for it in dag.tasks],
        "weight_rules": [_weight_rule(it) for it in dag.tasks],
        "order": [positions[it] for it in order.static_order()],
    }


def _task(
    task: Any, positions: dict[str, int], span: tuple[datetime | None, datetime | None]
) -> dict[str, Any]:
    backoff = task.retry_exponential_backoff
    past = "downstream" if task.wait_for_downstream else "itself" if task.depends_on_past else None
    return {
        "id": task.task_id,
        "operator": _operator(task),
        "upstream": sorted(positions[it] for it in task.upstream_task_ids),
        "rule": TriggerRule(OLD_RULES.get(task.trigger_rule, task.trigger_rule)).value,
        "retries": {
            "count": _count(task.retries or 0),
            "delay": _duration(task.retry_delay or timedelta()),
            "backoff": 2.0 if backoff is True else float(backoff) if backoff else None,
            "delay_max": _duration(task.max_retry_delay or None),
        },
        "timeout": _duration(task.execution_timeout or None),
        # Its size is filled in from pools.json.
        "pool": {"name": task.pool or "default_pool", "slots": _count(task.pool_slots), "size": 0},
        "priority": max(-COUNT_MAX, min(_weight(task), COUNT_MAX)),
        "owner": redact(str(task.owner)),
        "params": {},
        "pushes_result": bool(getattr(task, "do_xcom_push", True)),
        "start": _time_unless(task.start_date, span[0]),
        "end": _time_unless(task.end_date, span[1]),
        "expansion": _expansion(task),
        "role": _role(task),
        "past": past,
        "active_max": _limit(task.max_active_tis_per_dag),
        "active_in_run_max": _limit(task.max_active_tis_per_dagrun),
        "active_in_dag_max": _limit_across_runs(task.dag),
    }


def _limit_across_runs(dag: DAG) -> int | None:
    """Airflow 2 counted all runs together. Its default is left out, as each task would pay for it."""
    is_stated = dag.max_active_tasks != conf.getint("core", "max_active_tasks_per_dag")
    is_shared = meaning.is_legacy() and dag.max_active_runs > 1
    return _limit(dag.max_active_tasks) if is_stated and is_shared else None


def _operator(task: Any) -> Any:
    has_work = task.on_execute_callback or task.on_success_callback or task.outlets or task.inlets
    if task.inherits_from_empty_operator and not has_work:
        return "empty"
    mails = task.email and (task.email_on_failure or task.email_on_retry)
    has_callbacks = bool(task.on_failure_callback or task.on_retry_callback or mails)
    return {"airflow": {"name": task.operator_name, "has_callbacks": has_callbacks}}


def _role(task: Any) -> Any:
    if task.is_teardown:
        return {"teardown": {"fails_run": bool(task.on_failure_fail_dagrun)}}
    return "setup" if task.is_setup else "work"


def has_own_weight_rule(task: Any) -> bool:
    return task.weight_rule is not None and task.weight_rule not in WEIGHT_RULES


def _weight_rule(task: Any) -> str:
    return next((it for it in WEIGHT_RULES if it == task.weight_rule), "absolute")


def _weight(task: Any) -> int:
    if has_own_weight_rule(task):
        rule = task.weight_rule
        strategy = import_string(rule)() if isinstance(rule, str) else rule
        first_try: Any = SimpleNamespace(
            task=task, task_id=task.task_id, dag_id=task.dag_id, try_number=1, map_index=-1
        )
        return int(strategy.get_weight(first_try))
    return 1 if task.priority_weight is None else int(task.priority_weight)


def _expansion(task: Any) -> dict[str, Any] | None:
    group = None if task.is_mapped else task.get_closest_mapped_task_group()
    if task.is_mapped:
        value = task._get_specified_expand_input().value
    elif group is not None:
        value = group._expand_input.value
    else:
        return None
    # `expand` has a mapping of arguments, and `expand_kwargs` a list or another task's result.
    parts = list(value.values()) if isinstance(value, Mapping) else [value]
    lengths = [_length(it) for it in parts]
    sources = (source.task_id for source, _ in XComArg.iter_xcom_references(value))
    return {
        "group": None if group is None else group.group_id,
        "length": lengths[0] if len(lengths) == 1 else {"product": lengths},
        "sources": sorted(set(sources)),
    }


def _length(value: Any) -> dict[str, Any]:
    if isinstance(value, xcom_arg.PlainXComArg):
        return {"of": value.operator.task_id}
    if isinstance(value, xcom_arg.MapXComArg):
        return _length(value.arg)
    if isinstance(value, xcom_arg.ZipXComArg):
        kind = "longest" if is_arg_set(value.fillvalue) else "shortest"
        return {kind: [_length(it) for it in value.args]}
    if isinstance(value, xcom_arg.ConcatXComArg):
        return {"sum": [_length(it) for it in value.args]}
    return {"fixed": _count(len(value))}


def _count(number: int) -> int:
    return max(0, min(int(number), COUNT_MAX))


def _limit(number: int | None) -> int | None:
    return None if number is None else _count(number)


def _duration(length: timedelta | None) -> dict[str, int] | None:
    if length is None:
        return None
    seconds, microseconds = divmod(max(0, round(length.total_seconds() * 1e6)), 1_000_000)
    return {"secs": seconds, "nanos": microseconds * 1000}


def _time_unless(time: datetime | None, usual: datetime | None) -> str | None:
    if time is None or time == usual:
        return None
    # Musher's dates begin in 1970.
    utc: datetime = max(timezone.convert_to_utc(time), EPOCH)
    return utc.isoformat()
