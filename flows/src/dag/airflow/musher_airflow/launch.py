"""Turns a fork of the helper into a launch, which outlives both the helper and Musher.

This process becomes `supervisor.pl`, and its child runs a task or callbacks. Airflow's own
supervisor would be a third process, and cost as much again as the task's does.
"""

from __future__ import annotations

import os
import socket
import sys
import traceback
from typing import Any, NoReturn

from musher_airflow import callbacks, database, fork, logs, relay, task, warming
from musher_airflow.legacy import variables
from musher_airflow.worker import Worker


def warm_up() -> None:
    logs.install()
    database.block()
    relay.install()
    task.install()
    variables.install()
    warming.run()


def start(request: dict[str, Any]) -> NoReturn:
    lock, log = fork.descriptors
    supervision = request["supervision"]
    fork.detach()
    fork.answer(None)
    os.dup2(log, 2)
    try:
        os.chdir(request["folder"])
        orders, orders_writer = os.pipe()
        output, output_writer = os.pipe()
        to_child, to_supervisor = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            for descriptor in (log, orders, output, to_child.detach()):
                os.close(descriptor)
            os.dup2(output_writer, 1)
            os.dup2(output_writer, 2)
            os.close(output_writer)
            with open(orders_writer, "wb") as writer:
                writer.write(bytes(supervision["request"]))
            Worker(request, to_supervisor).do(callbacks.run if request["callback"] else task.run)
        os.dup2(orders, 0)
        os.dup2(lock, 1)
        passed = (output, to_child.fileno())
        for descriptor in passed:
            os.set_inheritable(descriptor, True)
        command = [*supervision["command"], str(pid), *map(str, passed)]
        os.execve(command[0], command, {})
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    os._exit(1)
