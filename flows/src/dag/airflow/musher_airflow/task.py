"""One turn of a task, in Airflow's own runner."""

from __future__ import annotations

import os
import pkgutil
import signal
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle
from airflow.sdk import DAG, serde
from airflow.sdk.api.datamodels._generated import TaskInstanceState
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowSkipException,
    AirflowTaskTerminated,
    TaskDeferred,
)
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from musher_airflow import endings, folder, loading, logs
from musher_airflow.legacy import meaning
from musher_airflow.worker import Worker

ENDED_BY_TRIGGER = "__musher_end__"
"""In place of the method that a task resumes with, if its trigger has said how it ends."""


def install() -> None:
    setattr(task_runner, "parse", _parse)
    # Musher would not keep them.
    setattr(task_runner, "_serialize_rendered_fields", lambda _: {})
    _wrap("_execute_task", _execute)


def run(worker: Worker) -> None:
    def noting_errors(original: Callable[..., Any], **named: Any) -> Any:
        try:
            return original(**named)
        except BaseException as error:
            _note(worker, error)
            raise

    def prepare(original: Callable[..., Any], *arguments: Any) -> Any:
        signal.signal(signal.SIGTERM, partial(terminate, signal.getsignal(signal.SIGTERM)))
        return original(*arguments)

    def terminate(call_on_kill: Any, number: int, frame: FrameType | None) -> None:
        """Airflow 3 lets a task go on after `on_kill`, until it is killed."""
        if os.getpid() != worker.pid:
            # A fork of the task has inherited the handler.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        try:
            call_on_kill(number, frame)
        finally:
            if worker.stop_file.exists():
                raise AirflowTaskTerminated("the task was stopped")
        if meaning.is_legacy():
            raise AirflowException("the task received SIGTERM")

    def run_task(original: Callable[..., Any], *arguments: Any) -> Any:
        worker.await_leave()
        state, msg, error = original(*arguments)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if worker.is_abandoned() or os.getpid() != worker.pid:
            # The run knows why it stopped the task, and so which callback is due.
            sys.exit()
        if error is not None:
            _note(worker, error)
        worker.begin_callbacks()
        return state, msg, error

    # The runner makes its channel as `CommsDecoder[…](log=…)`.
    setattr(task_runner, "CommsDecoder", defaultdict(lambda: lambda log: worker))
    setattr(task_runner, "get_startup_details", partial(noting_errors, worker.details))
    _wrap("startup", noting_errors)
    _wrap("_prepare", prepare)
    _wrap("run", run_task)
    task_runner.main()


def _note(worker: Worker, error: BaseException) -> None:
    worker.error = error
    if remedy := endings.remedy(error):
        logs.write(f"[musher] {remedy}\n")


def instance_of(dag: DAG, details: Any, **fields: Any) -> RuntimeTaskInstance:
    """The `ti` of a start message, with any of its fields replaced."""
    fields = {
        **details.ti.model_dump(exclude_unset=True),
        "max_tries": details.ti_context.max_tries,
        "start_date": details.start_date,
        "state": TaskInstanceState.RUNNING,
        **fields,
    }
    if fields["task_id"] not in dag.task_dict:
        raise LookupError(f"{dag.fileloc} no longer has the task `{fields['task_id']}`")
    return RuntimeTaskInstance.model_construct(
        task=dag.task_dict[fields["task_id"]],
        bundle_instance=LocalDagBundle(name=details.bundle_info.name, path=folder.root()),
        _ti_context_from_server=details.ti_context,
        **fields,
    )


def _parse(details: Any, log: Any) -> RuntimeTaskInstance:
    """Airflow's would hide why a file cannot be imported, and try again for three minutes."""
    dag = loading.load_dag(details.dag_rel_path, details.ti.dag_id)
    meaning.apply(dag)
    task_runner._register_deserialization_allowed_classes(dag, log)
    return instance_of(dag, details)


def _execute(original: Callable[..., Any], context: Any, ti: Any, log: Any) -> Any:
    """Does what Airflow's scheduler would for a task that begins or ends in its trigger."""
    server, start = ti._ti_context_from_server, getattr(ti.task, "start_trigger_args", None)
    if server.next_method == ENDED_BY_TRIGGER:
        told: Any = serde.deserialize(server.next_kwargs)
        return _end_as_told(ti, **told)
    if server.next_method is None and start and getattr(ti.task, "start_from_trigger", False):
        arguments = dict(start.trigger_kwargs or {})
        arguments.update(
            {it: getattr(ti.task, it) for it in arguments if it in ti.task.template_fields}
        )
        raise TaskDeferred(
            trigger=pkgutil.resolve_name(start.trigger_cls)(**arguments),
            method_name=start.next_method,
            kwargs=start.next_kwargs,
            timeout=start.timeout,
        )
    return original(context=context, ti=ti, log=log)


def _end_as_told(ti: Any, state: str, xcoms: dict[str, Any]) -> Any:
    result = xcoms.pop("return_value", None)
    for key, value in xcoms.items():
        ti.xcom_push(key, value)
    if state == TaskInstanceState.SKIPPED:
        raise AirflowSkipException("its trigger skipped it")
    if state == TaskInstanceState.FAILED:
        raise AirflowException("its trigger failed it")
    return result


def _wrap(name: str, wrapper: Callable[..., Any]) -> None:
    setattr(task_runner, name, partial(wrapper, getattr(task_runner, name)))
