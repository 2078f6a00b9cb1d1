"""Airflow 2's rule for `LatestOnlyOperator`: a run is the latest during the interval after its own."""

from __future__ import annotations

from typing import Any

import pendulum
from airflow.providers.standard.operators import latest_only
from airflow.timetables.base import DataInterval, TimeRestriction


def install() -> None:
    setattr(latest_only.LatestOnlyOperator, "choose_branch", _choose_branch)


def _choose_branch(operator: Any, context: Any) -> list[str]:
    if context["dag_run"].external_trigger or _is_latest(operator.dag, context):
        return list(operator.get_direct_relative_ids(upstream=False))
    operator.log.info("This is not the latest run, so the tasks after this one are skipped")
    return []


def _is_latest(dag: Any, context: Any) -> bool:
    own = DataInterval(context["data_interval_start"], context["data_interval_end"])
    following = latest_only._get_dag_timetable(dag).next_dagrun_info(
        last_automated_data_interval=own,
        restriction=TimeRestriction(earliest=None, latest=None, catchup=True),
    )
    if following is None or following.data_interval is None:
        return True
    return bool(following.data_interval.start < pendulum.now("UTC") <= following.data_interval.end)
