"""How a turn has ended, as Musher is told of it."""

from __future__ import annotations

import json
import re
import traceback
from datetime import datetime, timezone
from typing import Any

from airflow.sdk.api.datamodels._generated import TaskInstanceState
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms as messages

from musher_airflow import logs, sealing

LAST_MESSAGES = (
    messages.AwaitInputTask,
    messages.DeferTask,
    messages.RescheduleTask,
    messages.RetryTask,
    messages.SucceedTask,
    messages.TaskState,
)
MESSAGE_CHARS_MAX = 20_000


def body(last: Any, error: BaseException | None) -> dict[str, Any]:
    """The body of Airflow's state call, with a failure's message and a trigger sealed."""
    if isinstance(last, messages.SucceedTask):
        told = last.model_dump(mode="json")
        outlets = {it: told[it] or [] for it in ("task_outlets", "outlet_events")}
        return {"state": "success", "end_date": last.end_date, **outlets}
    if isinstance(last, messages.RescheduleTask):
        return {"state": "up_for_reschedule", "reschedule_date": last.reschedule_date}
    if isinstance(last, messages.DeferTask):
        return {"state": "deferred", "trigger": _trigger_of(last)}
    if isinstance(last, messages.AwaitInputTask):
        message = "Musher cannot wait for a person's input"
        return {"state": "failed", "message": message, "was_reported": False}
    if last is not None and last.state == TaskInstanceState.SKIPPED:
        return {"state": "skipped"}
    return {
        "state": "failed" if isinstance(last, messages.TaskState) else "up_for_retry",
        "message": "the task failed; its log says why" if error is None else _describe(error),
        "was_reported": last is not None,
        "retry_delay_seconds": getattr(last, "retry_delay_seconds", None),
    }


def remedy(error: BaseException) -> str | None:
    """What to do, where that is not what one would do in Airflow."""
    text = "".join(it for it in error.args if isinstance(it, str))
    if found := re.search(r"The conn_id `(.+?)` isn't defined", text):
        name = f"AIRFLOW_CONN_{found[1].upper()}"
        return f"set {name} in Musher's environment, to a URI or to JSON, or use a secrets backend"
    if ErrorType.VARIABLE_NOT_FOUND.value in text:
        if found := re.search(r"Variable (\S+) not found", text):
            name = f"AIRFLOW_VAR_{found[1].upper()}"
            return f"set {name} in Musher's environment, or use a secrets backend"
    return None


def _describe(error: BaseException) -> str:
    text: object = error
    if isinstance(error, AirflowRuntimeError):
        text = (error.error.detail or {}).get("message", error)
    try:
        described = f"{type(error).__name__}: {text}".removesuffix(": ")
    except Exception:
        described = traceback.format_exception_only(error)[0].strip()
    described = logs.mask(described)[:MESSAGE_CHARS_MAX].encode(errors="replace").decode()
    return "; ".join(filter(None, [described, remedy(error)]))


def _trigger_of(deferral: messages.DeferTask) -> dict[str, Any]:
    timeout = deferral.trigger_timeout
    arguments = {"trigger": deferral.trigger_kwargs, "task": deferral.next_kwargs}
    return {
        "classpath": deferral.classpath,
        "next_method": deferral.next_method,
        "arguments": sealing.seal(json.dumps(arguments)),
        "deadline": None if timeout is None else datetime.now(timezone.utc) + timeout,
    }
