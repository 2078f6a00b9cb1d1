"""The process of a task or of callbacks, and what Airflow's supervisor would do for it.

That one reports a task's state before its callbacks have run. Here it is reported after them, so
that a run which has ended has nothing left to do.
"""

from __future__ import annotations

import array
import asyncio
import atexit
import fcntl
import json
import os
import re
import signal
import sys
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from socket import socket as Socket
from typing import Any, NoReturn

from airflow.sdk._shared.secrets_masker import _secrets_masker
from airflow.sdk.api.client import ServerResponseError
from airflow.sdk.api.datamodels._generated import BundleInfo
from airflow.sdk.execution_time import comms as messages
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.supervisor import TASK_OVERTIME_THRESHOLD
from setproctitle import setproctitle

from musher_airflow import client, endings, logs, relay, sealing
from musher_airflow.assignment import Assignment
from musher_airflow.legacy import context as legacy_context
from musher_airflow.legacy import meaning

BUNDLE = BundleInfo(name="dags-folder")
LOGGING_SECONDS_MAX = 1.0


class Worker:
    """It is also the runner's `SUPERVISOR_COMMS`."""

    socket = None
    """The runner closes this as it ends, if there is one."""

    def __init__(self, request: dict[str, Any], supervisor: Socket) -> None:
        self.assignment = Assignment(**request["assignment"])
        self.callback: Any = request["callback"]
        self.stop_file = Path(request["supervision"]["stop_file"])
        self.end_file = Path(request["end_file"])
        self.supervisor = supervisor
        self.pid = os.getpid()
        self.client = client.connect(self.assignment, self.is_abandoned)
        self.masked: set[str] = set()
        self.last_message: Any = None
        """The one in which the runner has said how the turn ends."""
        self.error: BaseException | None = None

    def is_abandoned(self) -> bool:
        return self.stop_file.exists() or not self.end_file.parent.exists()

    def do(self, work: Callable[[Worker], None]) -> NoReturn:
        # The title also keeps whoever looks for the helper from taking this process for it.
        setproctitle(f"musher: starting {self.assignment.dag_id}.{self.assignment.task_id}")
        # Those of the helper are not this process's to run.
        atexit._clear()
        for name, descriptor in (("stdout", 1), ("stderr", 2)):
            stream = open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)
        setattr(task_runner, "SUPERVISOR_COMMS", self)
        self.share_masks()
        if meaning.is_legacy():
            logs.ignore_deprecations()
            legacy_context.install(self.assignment)
        try:
            work(self)
        except BaseException as error:
            self.error = self.error or error
        atexit._run_exitfuncs()
        self.end()

    def await_leave(self) -> None:
        """Nothing may be done until the supervisor has recorded that this process runs."""
        if not self.supervisor.recv(1):
            os._exit(1)

    def details(self) -> messages.StartupDetails:
        """What Airflow's supervisor would send first."""
        ti, now = self.assignment.instance(), datetime.now(timezone.utc)
        context = self.client.task_instances.start(ti.id, self.pid, now)
        if isinstance(context.next_kwargs, str):
            context.next_kwargs = json.loads(sealing.unseal(context.next_kwargs))
        return messages.StartupDetails.model_construct(
            ti=ti,
            dag_rel_path=self.assignment.file,
            bundle_info=BUNDLE,
            ti_context=context,
            start_date=context.start_date or now,
            sentry_integration="",
        )

    def send(self, msg: Any) -> Any:
        if isinstance(msg, messages.MaskSecret):
            self.share_masks()
        elif isinstance(msg, endings.LAST_MESSAGES):
            self.last_message = msg
        else:
            answer = relay.ask(self.client, self.assignment, msg)
            self.share_masks()
            return answer
        return None

    async def asend(self, msg: Any) -> Any:
        return await asyncio.to_thread(self.send, msg)

    def share_masks(self) -> None:
        """Airflow knows secrets that Musher does not, such as those from its backends."""
        new = _secrets_masker().patterns - self.masked
        self.masked |= new
        for pattern in new:
            secret = re.sub(r"(?s)\\(.)", r"\1", pattern)
            with suppress(OSError):
                self.supervisor.sendall(secret.encode(errors="backslashreplace") + b"\0")

    def begin_callbacks(self) -> None:
        """Whatever they do, the turn ends as it would have without them."""
        self.end_file.write_text(self.ending())

        def end_overtime(*_: object) -> None:
            if client.has_waited():
                signal.setitimer(signal.ITIMER_REAL, TASK_OVERTIME_THRESHOLD)
                return
            logs.write("[musher] the callbacks have passed `task_success_overtime`\n")
            self.end()

        client.has_waited()
        signal.signal(signal.SIGALRM, end_overtime)
        signal.setitimer(signal.ITIMER_REAL, TASK_OVERTIME_THRESHOLD)

    def ending(self) -> str:
        return json.dumps(endings.body(self.last_message, self.error), default=datetime.isoformat)

    def end(self) -> NoReturn:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        # A fork that the task has made may come here too.
        if os.getpid() == self.pid and not self.is_abandoned():
            ending = self.ending()
            _await_logging()
            if self.callback or not self.report(ending):
                _save(self.end_file, ending)
            else:
                # Secrets of the environment are not yet masked in it.
                self.end_file.unlink(missing_ok=True)
        os._exit(0)

    def report(self, ending: str) -> bool:
        path = f"task-instances/{self.assignment.instance_id()}/state"
        try:
            with client.without_waiting():
                self.client.patch(path, content=ending)
        except (client.Unreachable, ServerResponseError):
            return False
        return True


def _await_logging() -> None:
    """Whoever hears of the end may read the log at once."""
    unread, deadline = array.array("i", [0]), time.monotonic() + LOGGING_SECONDS_MAX
    with suppress(OSError):
        while fcntl.ioctl(1, termios.FIONREAD, unread) == 0 and unread[0]:
            if time.monotonic() > deadline:
                break
            time.sleep(0.0005)


def _save(file: Path, text: str) -> None:
    with file.open("w") as writer:
        writer.write(text)
        writer.flush()
        os.fsync(writer.fileno())
    folder = os.open(file.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
