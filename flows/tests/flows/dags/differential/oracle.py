"""Loads each folder inside CASES with Airflow and dag-factory, and writes what they made of it.

    oracle.py CASES ANSWERS [--run]

With `--run`, each DAG's tasks are executed, and its answer is what they wrote to `seen`.
"""

from __future__ import annotations

import datetime as dt
import json
import logging
import math
import os
import sys
from pathlib import Path
from typing import Any

from airflow.models import DAG, BaseOperator
from airflow.models.xcom_arg import PlainXComArg
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from dagfactory import load_yaml_dags


def tagged(kind: str, value: object) -> dict[str, object]:
    return {"__kind__": kind, "value": value}


def encode(value: object) -> object:
    """In the form that `dag/data.rs` describes."""
    if isinstance(value, PlainXComArg):
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", str(value).replace("nan", "NaN"))
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return tagged("int", str(value))
    if isinstance(value, dt.datetime):
        clock = value.replace(tzinfo=None).isoformat()
        zone = value.isoformat()[len(clock) :] or None
        return tagged("datetime", [clock.rstrip("0") if value.microsecond else clock, zone])
    if isinstance(value, dt.date):
        return tagged("date", value.isoformat())
    if isinstance(value, dt.timedelta):
        return tagged("timedelta", value // dt.timedelta(microseconds=1))
    if isinstance(value, tuple):
        return tagged("tuple", [encode(item) for item in value])
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            return tagged("map", [[encode(key), encode(item)] for key, item in value.items()])
        order = {} if list(value) == sorted(value) else {"__order__": list(value)}
        return {**{key: encode(item) for key, item in value.items()}, **order}
    if value is None or isinstance(value, (str, int, float)):
        return value
    return tagged("other", repr(value))


def instant(time: dt.datetime | None) -> str | None:
    return time.astimezone(dt.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ") if time else None


def length(span: dt.timedelta | None) -> dict[str, int] | None:
    if span is None:
        return None
    return {"secs": span // dt.timedelta(seconds=1), "nanos": span.microseconds * 1000}


def describe_operator(task: BaseOperator) -> object:
    if isinstance(task, BashOperator):
        return {
            "command": task.bash_command,
            "env": task.env,
            "appends_env": task.append_env,
            "folder": task.cwd,
            "skip_codes": list(task.skip_on_exit_code),
        }
    if isinstance(task, PythonOperator):
        results = {name: it for name, it in task.op_kwargs.items() if isinstance(it, PlainXComArg)}
        return {
            "op_args": encode(list(task.op_args)),
            "op_kwargs": encode(dict(task.op_kwargs)),
            "results": {name: [it.operator.task_id, it.key] for name, it in results.items()},
            "multiple_outputs": task.multiple_outputs,
        }
    return None


def describe_task(task: BaseOperator) -> dict[str, object]:
    return {
        "operator": describe_operator(task),
        "upstream": sorted(task.upstream_task_ids),
        "rule": task.trigger_rule.value,
        "retries": {
            "count": task.retries,
            "delay": length(task.retry_delay),
            "backoff": 2.0 if task.retry_exponential_backoff else None,
            "delay_max": length(task.max_retry_delay),
        },
        "timeout": length(task.execution_timeout),
        "priority": task.priority_weight_total,
        "owner": task.owner,
        "params": {name: encode(value) for name, value in task.params.dump().items()},
        "pushes_result": task.do_xcom_push,
        "start": instant(task.start_date),
        "end": instant(task.end_date),
    }


def describe(dag: DAG) -> dict[str, object]:
    first = dag.next_dagrun_info(None) if dag.catchup else None
    return {
        "description": dag.description,
        "tags": dag.tags,
        "params": encode(dag.params.dump()),
        "max_active_runs": dag.max_active_runs,
        "max_active_tasks": dag.max_active_tasks,
        "timeout": length(dag.dagrun_timeout),
        "begins_paused": bool(dag.is_paused_upon_creation),
        "catchup": dag.catchup,
        "zone": dag.timezone.name,
        "first_run": first and [instant(first.logical_date), instant(first.run_after)],
        "tasks": {task.task_id: describe_task(task) for task in dag.tasks},
    }


def run(dag: DAG, folder: Path) -> str | None:
    """Gives None if a task fails."""
    try:
        for task in dag.tasks:
            task.execute({})
        return (folder / "seen").read_bytes().decode()
    except Exception:  # noqa: BLE001
        return None
    finally:
        (folder / "seen").unlink(missing_ok=True)


def answer(folder: Path, runs: bool) -> dict[str, object]:
    syntax = folder / "ignore-syntax"
    if syntax.exists():
        os.environ["AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX"] = syntax.read_text()
    dags: dict[str, Any] = {}
    load_yaml_dags(dags, dags_folder=str(folder), defaults_config_path=str(folder))
    return {
        name: run(dag, folder) if runs else describe(dag)
        for name, dag in dags.items()
        # dag-factory also takes the keys of a defaults.yml for DAGs.
        if str(name).startswith("dag_")
    }


def main() -> None:
    logging.disable()
    cases, answers, *options = sys.argv[1:]
    folders = sorted(Path(cases).iterdir())
    # Every case has the same `jobs.py`, if it has one.
    sys.path.append(str(folders[0]))
    Path(answers).write_text(json.dumps([answer(it, "--run" in options) for it in folders]))


if __name__ == "__main__":
    main()
