"""Airflow 2's rules for XComs.

A pull that names no task, or no key, gives the newest value of any. One of several tasks leaves out
those that have no value, and one of a mapped task is a list even if it has a single item.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.definitions._internal.types import NOTSET
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.sdk.execution_time.xcom import XCom

ANY = "__musher_any__"
RESULT = "return_value"


def install() -> None:
    push = RuntimeTaskInstance.xcom_push

    def xcom_push(ti: Any, key: str, value: Any, *_: Any, **__: Any) -> None:
        """It took an `execution_date` and a `session`."""
        push(ti, key, value)

    setattr(RuntimeTaskInstance, "xcom_push", xcom_push)
    setattr(RuntimeTaskInstance, "xcom_pull", _pull)
    setattr(BaseOperator, "xcom_push", staticmethod(_push_in_context))
    setattr(BaseOperator, "xcom_pull", staticmethod(_pull_in_context))


def _pull(
    ti: Any,
    task_ids: str | Iterable[str] | None = None,
    dag_id: str | None = None,
    key: str | None = RESULT,
    include_prior_dates: bool | None = False,
    session: Any = None,
    *,
    map_indexes: Any = None,
    default: Any = None,
    run_id: str | None = None,
) -> Any:
    place: dict[str, Any] = {
        "dag_id": dag_id or ti.dag_id,
        "run_id": run_id or ti.run_id,
        "key": key or ANY,
        "include_prior_dates": bool(include_prior_dates),
    }

    def values(task_id: str) -> list[Any]:
        if map_indexes is None or map_indexes is NOTSET:
            return list(XCom.get_all(task_id=task_id, **place) or ())
        indexes = [map_indexes] if isinstance(map_indexes, int) else map_indexes
        found = (XCom.get_one(task_id=task_id, map_index=it, **place) for it in indexes)
        return [it for it in found if it is not None]

    if not (task_ids is None or isinstance(task_ids, str)):
        return [value for task_id in task_ids for value in values(task_id)]
    task_id = task_ids or ANY
    if isinstance(map_indexes, Iterable):
        return values(task_id)
    index = map_indexes if isinstance(map_indexes, int) else -1
    one = XCom.get_one(task_id=task_id, map_index=index, **place)
    if one is not None:
        return one
    # Without an index, the task may be a mapped one. A lone `None` is what an unmapped one pushed.
    found = [] if isinstance(map_indexes, int) else values(task_id)
    return None if found == [None] else found or default


def _push_in_context(context: Any, *arguments: Any, **named: Any) -> None:
    context["ti"].xcom_push(*arguments, **named)


def _pull_in_context(context: Any, *arguments: Any, **named: Any) -> Any:
    return context["ti"].xcom_pull(*arguments, **named)
