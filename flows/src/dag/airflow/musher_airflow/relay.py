"""Passing a runner's requests on to the Execution API, with the code of Airflow's supervisor."""

from __future__ import annotations

import os
import selectors
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import structlog
from airflow.providers.standard.operators.python import _BasePythonVirtualenvOperator
from airflow.sdk.api.client import Client, ServerResponseError
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms as messages
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.supervisor import ActivitySubprocess, length_prefixed_frame_reader

from musher_airflow import boxes, logs, sealing
from musher_airflow.assignment import Assignment

SOCKET_VARIABLE = "__AIRFLOW_SUPERVISOR_FD"
TICK_SECONDS = 0.05

log = structlog.get_logger(logger_name="task")


def ask(client: Client, assignment: Assignment, msg: Any) -> Any:
    return Direct(client, assignment).ask(msg)


def install() -> None:
    """The Python of a virtual environment asks over a socket, if it has Airflow."""
    name = "_execute_python_callable_in_subprocess"
    execute = getattr(_BasePythonVirtualenvOperator, name)

    @wraps(execute)
    def with_socket(*arguments: Any, **named: Any) -> Any:
        worker: Any = task_runner.SUPERVISOR_COMMS
        with _lend_socket(worker.client, worker.assignment):
            return execute(*arguments, **named)

    setattr(_BasePythonVirtualenvOperator, name, with_socket)


class Relay(ActivitySubprocess):
    """Seals what may be secret on its way to the store, and words a refusal as Musher did."""

    def _handle_request(self, msg: Any, log: Any, req_id: int) -> None:
        try:
            if isinstance(msg, messages.GetVariable):
                self.send_msg(self._variable(msg.key), request_id=req_id)
                return
            if isinstance(msg, messages.PutVariable) and msg.value is not None:
                msg = msg.model_copy(update={"value": sealing.seal(msg.value)})
            super()._handle_request(boxes.pack(msg), log, req_id)
        except ServerResponseError as error:
            detail = {"status_code": error.response.status_code, "message": str(error)}
            refusal = messages.ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail=detail)
        else:
            return
        self.send_msg(None, request_id=req_id, error=refusal)

    def _variable(self, key: str) -> Any:
        found = self.client.variables.get(key)
        if isinstance(found, messages.ErrorResponse):
            return found
        try:
            return messages.VariableResult(key=key, value=sealing.unseal(found.value or ""))
        except sealing.Unreadable as error:
            logs.write(f"[musher] the variable `{key}` cannot be read: {error}\n")
            # Airflow would take any other error for a variable that is not there.
            return messages.ErrorResponse(error=ErrorType.PERMISSION_DENIED)


class Direct(Relay):
    """For one request of this process."""

    def __init__(self, client: Client, assignment: Assignment) -> None:
        self.id, self.client = assignment.instance_id(), client
        self.answer: Any = None

    def ask(self, msg: Any) -> Any:
        self._handle_request(msg, log, 0)
        return boxes.unpack(self.answer)

    def send_msg(self, msg: Any, request_id: int, error: Any = None, **_: Any) -> None:
        if error is not None:
            raise AirflowRuntimeError(error)
        self.answer = msg


class OverSocket(Relay):
    """For the requests of a program that this process waits for."""

    def send_msg(self, msg: Any, request_id: int, error: Any = None, **options: Any) -> None:
        super().send_msg(boxes.unpack(msg), request_id, error, **options)

    def _check_subprocess_exit(self, *_: Any, **__: Any) -> None:
        pass


@contextmanager
def _lend_socket(client: Client, assignment: Assignment) -> Iterator[None]:
    ours, theirs = socket.socketpair()
    fields: dict[str, Any] = {"pid": os.getpid(), "process": None, "process_log": log.bind()}
    relay = OverSocket(id=assignment.instance_id(), client=client, stdin=ours, **fields)
    reader = length_prefixed_frame_reader(relay.handle_requests(log), relay._on_socket_closed)
    relay.selector.register(ours, selectors.EVENT_READ, reader)
    has_ended = threading.Event()

    def serve() -> None:
        while not has_ended.is_set():
            relay._service_subprocess(TICK_SECONDS)
        relay._service_subprocess(0)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    theirs.set_inheritable(True)
    os.environ[SOCKET_VARIABLE] = str(theirs.fileno())
    with ours, theirs:
        try:
            yield
        finally:
            del os.environ[SOCKET_VARIABLE]
            has_ended.set()
            thread.join(1)
