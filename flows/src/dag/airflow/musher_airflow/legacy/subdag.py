"""SubDAGs. Each is a DAG with no schedule, which its operator triggers and waits for."""

from __future__ import annotations

import enum
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG
from airflow.sdk.definitions.timetables.simple import NullTimetable

from musher_airflow.problems import Unsupported

POLL_SECONDS = 2
WAYS_OF_WAITING = ("mode", "poke_interval", "exponential_backoff", "max_wait", "executor")
"""It was a sensor, and before that it had an executor of its own. Now it defers."""


class SkippedStatePropagationOptions(enum.Enum):
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


class SubDagOperator(TriggerDagRunOperator):
    template_fields = ()

    def __init__(self, *, subdag: DAG, **arguments: Any) -> None:
        for name in ("propagate_skipped_state", "soft_fail"):
            if arguments.pop(name, None):
                message = f"Musher has no `{name}` for a SubDAG"
                raise Unsupported(message, "put its tasks in a `TaskGroup`")
        for name in WAYS_OF_WAITING:
            arguments.pop(name, None)
        if seconds := arguments.pop("timeout", None):
            arguments.setdefault("execution_timeout", timedelta(seconds=seconds))
        super().__init__(
            trigger_dag_id=subdag.dag_id,
            reset_dag_run=True,
            wait_for_completion=True,
            deferrable=True,
            poke_interval=POLL_SECONDS,
            **arguments,
        )
        self.subdag = subdag
        # Airflow freezes some of these.
        vars(subdag).update(
            schedule=None,
            states_schedule=True,
            timetable=NullTimetable(),
            catchup=False,
            is_paused_upon_creation=False,
            is_subdag=True,
            parent_dag=self.get_dag(),
        )

    def execute(self, context: Any) -> None:
        self.logical_date, self.trigger_run_id = context["logical_date"], context["run_id"]
        super().execute(context)
