"""Reading one file into its DAGs and its problems."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from airflow.exceptions import AirflowClusterPolicySkipDag
from airflow.sdk import DAG, Param, task
from airflow.timetables._cron import CronMixin

from musher_airflow import graph, limits, loading, problems, support
from musher_airflow.inputs import Inputs
from musher_airflow.legacy import arguments, meaning
from musher_airflow.problems import Problem
from musher_airflow.stored import Stored


def warm_up() -> None:
    """Airflow finds its providers and loads more of itself as the first DAG is made."""
    with DAG("warm_up", schedule=None, params={"number": Param(1, type="integer")}) as dag:
        task(task_id="first")(warm_up)()
    dag.params.validate()
    # Putting a cron expression into words takes as long as all else in reading a small file.
    setattr(CronMixin, "_describe_with_dom_dow_fix", lambda _, expression: expression)


def parse(request: dict[str, Any]) -> dict[str, Any]:
    file = request["file"]
    limits.impose(file)
    stored, inputs = Stored(request["variables"]), Inputs()
    lines = arguments.record_lines(file)
    found: list[Problem] = []
    described, ids = [], None
    try:
        dags = loading.import_file(file)
    except BaseException as error:
        found.append(problems.of_exception(error, file))
    else:
        ids = []
        is_shown = meaning.decide(file, inputs.read, request["is_legacy"])
        for dag in dags:
            line = lines.get(id(dag))
            try:
                of_dag = _check(dag, is_shown, lines)
                if not any(it.is_error for it in of_dag):
                    described.append({**graph.describe(dag), "line": line})
                found += of_dag
            except AirflowClusterPolicySkipDag:
                continue
            except Exception as error:
                found.append(problems.of_exception(error, file, line))
            ids.append(dag.dag_id)
    return {
        "dags": described,
        "ids": ids,
        "problems": [asdict(it) for it in dict.fromkeys(found)],
        "inputs": inputs.finish(has_failed=any(it.is_error for it in found)),
        "asks_outside": inputs.asks_outside,
        "variables": {"keys": sorted(stored.asked), "all": stored.has_listed},
    }


def _check(dag: DAG, is_shown: bool, lines: dict[int, int]) -> list[Problem]:
    line = lines.get(id(dag))
    doubt = None if is_shown else meaning.doubt(dag)
    if doubt:
        message = f"the file does not show which Airflow it was written for, and {doubt}"
        remedy = "give `--airflow 2` or `--airflow 3`, or set MUSHER_AIRFLOW"
        return [Problem("which-airflow", message, remedy, line)]
    meaning.apply(dag)
    loading.admit(dag)
    places: dict[Problem, int | None] = dict.fromkeys(support.of_dag(dag), line)
    for operator in dag.tasks:
        for problem in support.of_task(operator):
            places.setdefault(problem, lines.get(id(operator), line))
    return [replace(problem, line=place) for problem, place in places.items()]
