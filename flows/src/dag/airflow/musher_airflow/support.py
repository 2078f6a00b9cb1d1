"""The arguments of DAGs and operators that Musher cannot honour.

It is an error if a run would do something else than in Airflow, and a warning if only the place
where a task runs, or who may look at it, would differ. Those that only change how Airflow's own
pages look pass in silence.
"""

from __future__ import annotations

import getpass
from collections.abc import Iterator
from typing import Any

from airflow.sdk import DAG, BaseOperator
from airflow.sdk.definitions._internal.abstractoperator import DEFAULT_QUEUE

from musher_airflow import graph
from musher_airflow.problems import Problem


def _error(message: str, remedy: str) -> Problem:
    return Problem("unsupported", message, remedy)


def _warning(message: str, remedy: str) -> Problem:
    return Problem("differs", message, remedy, is_error=False)


def of_dag(dag: DAG) -> Iterator[Problem]:
    if dag.deadline:
        yield _error("Musher has no `deadline` alerts", "use `dagrun_timeout` and a callback")
    if dag.max_active_runs < 1 or dag.max_active_tasks < 1:
        message = "with a limit of 0 on its runs or tasks, the DAG would never run"
        yield _error(message, "raise it, and pause the DAG with `musher schedules pause`")
    if dag.sla_miss_callback:
        yield _warning("as in Airflow 3, `sla_miss_callback` is never called", "remove it")
    if dag.access_control:
        message = "`access_control` has no effect: the console's tokens cover every DAG"
        yield _warning(message, "serve DAGs that must be kept apart from another store")


def of_task(task: Any) -> Iterator[Problem]:
    """The messages do not name the task, so that one stands for all that share `default_args`."""
    classes = {it.__name__ for it in task.operator_class.__mro__}
    if "HITLOperator" in classes:
        message = f"`{task.operator_name}` waits for an answer in Airflow's own pages"
        yield _error(message, "use a sensor that waits for a file or a variable")
    if task.start_from_trigger and task.operator_class.execute is BaseOperator.execute:
        message = "an operator with `start_from_trigger` needs an `execute` here"
        yield _error(message, "add one that calls `self.defer`")
    if task.run_as_user and task.run_as_user != getpass.getuser():
        yield _error("Musher has no `run_as_user`", "remove it, and run Musher as that user")
    if task.wait_for_past_depends_before_skipping and task.depends_on_past:
        yield _error("Musher has no `wait_for_past_depends_before_skipping`", "remove it")
    if 0 in (task.max_active_tis_per_dag, task.max_active_tis_per_dagrun):
        yield _error("with a limit of 0 on its instances, the task would never run", "raise it")
    if task.executor_config or task.queue not in (None, DEFAULT_QUEUE):
        message = "`queue` and `executor_config` have no effect: tasks run where Musher does"
        yield _warning(message, "to limit tasks, give them a `pool`")
    if getattr(task, "has_sla", False):
        yield _warning("as in Airflow 3, `sla` has no effect", "use `execution_timeout`")
    if "ExternalTaskMarker" in classes:
        message = "clearing an `ExternalTaskMarker` clears nothing in the other DAG"
        yield _warning(message, "use `musher rerun` on that run too")
    if "SubDagOperator" in classes and task.retries:
        message = "a retry of a SubDAG runs all of its tasks again, and not only those that failed"
        yield _warning(message, "give it `retries=0`, or put its tasks in a `TaskGroup`")
    if graph.has_own_weight_rule(task):
        message = "a `weight_rule` of your own is asked once, for the task's first try"
        yield _warning(message, "use `priority_weight`")
