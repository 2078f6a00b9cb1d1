"""One process that runs the triggers of many deferred tasks, until Musher closes its connection.

It is sent `{id, start}` and `{id, kill}`, and sends what each trigger prints, and how it ends.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import sys
import threading
import traceback
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import greenback
import pendulum
import structlog
from airflow.sdk import serde
from airflow.sdk._shared.module_loading import import_string
from airflow.sdk.bases.operator import TRIGGER_FAIL_REPR, TriggerFailureReason
from airflow.sdk.execution_time import comms as messages
from airflow.sdk.execution_time import task_runner
from airflow.triggers.base import BaseTaskEndEvent
from setproctitle import setproctitle

from musher_airflow import client, fork, logs, relay, sealing
from musher_airflow.assignment import Assignment, time_of
from musher_airflow.task import ENDED_BY_TRIGGER

ON_KILL_SECONDS = 30

log = structlog.get_logger(logger_name="trigger")
_current: ContextVar[Assignment] = ContextVar("assignment")


def serve(_: dict[str, Any]) -> None:
    fork.detach()
    fork.answer(None)
    setproctitle("musher: triggerer")
    sys.stdout = sys.stderr = logs.Output()
    asyncio.run(Triggerer(socket.socket(fileno=fork.descriptors[0])).run())


class Triggerer:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.sending = threading.Lock()
        self.running: dict[str, tuple[asyncio.Task[None], Assignment]] = {}
        self.killed: set[str] = set()

    async def run(self) -> None:
        setattr(task_runner, "SUPERVISOR_COMMS", self)
        loop = asyncio.get_running_loop()

        def listen() -> None:
            """In a thread, so that not even a trigger which blocks outlives Musher."""
            with suppress(OSError, ValueError):
                for line in self.connection.makefile("rb"):
                    loop.call_soon_threadsafe(self.take, json.loads(line))
            os._exit(0)

        threading.Thread(target=listen).start()
        await asyncio.Event().wait()

    def take(self, request: dict[str, Any]) -> None:
        id = request["id"]
        if start := request.get("start"):
            assignment = Assignment(**start["assignment"])
            task = asyncio.create_task(self.wait(id, assignment, start))
            self.running[id] = task, assignment
        elif id in self.running:
            self.killed.update([id] if request["kill"] else [])
            # Not before it has begun, or it would never say that it has ended.
            asyncio.get_running_loop().call_soon(self.running[id][0].cancel)

    def tell(self, kind: str, **fields: Any) -> None:
        line = json.dumps({kind: fields}, ensure_ascii=False).encode(errors="replace") + b"\n"
        with self.sending, suppress(OSError):
            self.connection.sendall(line)

    async def wait(self, id: str, assignment: Assignment, start: dict[str, Any]) -> None:
        pending = ""

        def print_lines(text: str) -> None:
            nonlocal pending
            lines, newline, pending = (pending + text).rpartition("\n")
            if newline:
                self.tell("printed", id=id, text=logs.mask(lines + newline))

        _current.set(assignment)
        logs.sink.set(print_lines)
        resume = None
        try:
            method, arguments = await self.outcome(id, assignment, start)
            resume = {"next_method": method, "next_kwargs": sealing.seal(json.dumps(arguments))}
        except asyncio.CancelledError:
            pass
        except Exception:
            log.exception("The trigger's end cannot be stored")
            resume = {"next_method": TRIGGER_FAIL_REPR}
        finally:
            print_lines("\n" if pending else "")
            del self.running[id]
            self.killed.discard(id)
            self.tell("ended", id=id, resume=resume)

    async def outcome(
        self, id: str, assignment: Assignment, start: dict[str, Any]
    ) -> tuple[str, Any]:
        """The method that the task resumes with, and its serialized arguments."""
        deferral = start["trigger"]
        deadlines = filter(None, map(time_of, [deferral["deadline"], start["deadline"]]))
        deadline = min(deadlines, default=None)
        try:
            arguments = json.loads(sealing.unseal(deferral["arguments"]))
            trigger = import_string(deferral["classpath"])(**_decoded(arguments["trigger"]))
            trigger.task_instance = assignment.instance()
            trigger.trigger_id, trigger.timeout_after = hash(id) % (1 << 31), deadline
            log.info(f"Waiting for {deferral['classpath']}")
            firing = asyncio.create_task(self.first_event(id, trigger))
            seconds = max(0, (deadline - pendulum.now()).total_seconds()) if deadline else None
            try:
                has_ended, _ = await asyncio.wait([firing], timeout=seconds)
            finally:
                firing.cancel()
                await asyncio.wait([firing], timeout=ON_KILL_SECONDS)
            if not has_ended:
                return TRIGGER_FAIL_REPR, {"error": TriggerFailureReason.TRIGGER_TIMEOUT.value}
            if firing.cancelled():
                raise RuntimeError("the trigger was cancelled by its own code")
            event = firing.result()
            if isinstance(event, BaseTaskEndEvent):
                end = {"state": event.task_instance_state.value, "xcoms": event.xcoms or {}}
                return ENDED_BY_TRIGGER, serde.serialize(end)
            resumed = {**_decoded(arguments["task"]), "event": event.payload}
            return deferral["next_method"], serde.serialize(resumed)
        except Exception as error:
            log.exception("The trigger failed")
            cause = traceback.format_exception_only(error)[-1].strip()
            return TRIGGER_FAIL_REPR, {"error": f"Trigger failure: {logs.mask(cause)}"}

    async def first_event(self, id: str, trigger: Any) -> Any:
        # With this, code that is not async can wait for an answer without holding up the others.
        await greenback.ensure_portal()
        try:
            async for event in trigger.run():
                log.info("The trigger fired")
                return event
            raise RuntimeError("the trigger ended without an event")
        except SystemExit as error:
            raise RuntimeError("the trigger called `exit`") from error
        except asyncio.CancelledError:
            if id in self.killed:
                try:
                    await asyncio.wait_for(trigger.on_kill(), ON_KILL_SECONDS)
                except Exception:
                    log.exception("The trigger's `on_kill` failed")
            raise
        finally:
            with suppress(Exception):
                await trigger.cleanup()

    def send(self, msg: Any) -> Any:
        """With `asend`, this stands where a task has its supervisor."""
        if threading.current_thread() is threading.main_thread() and greenback.has_portal():
            return greenback.await_(self.asend(msg))
        return self.ask(msg)

    async def asend(self, msg: Any) -> Any:
        return await asyncio.to_thread(self.ask, msg)

    def ask(self, msg: Any) -> Any:
        # Airflow has added it to this process's masks already.
        if isinstance(msg, messages.MaskSecret):
            return None
        # A thread that a trigger started by itself does not know whose it is.
        assignment = _current.get(None) or next(iter(self.running.copy().values()))[1]
        return relay.ask(client.connect(assignment), assignment, msg)


def _decoded(serialized: Any) -> Any:
    return serde.deserialize(serialized or {})
