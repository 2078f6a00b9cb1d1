"""The warm process, which has imported Airflow and forks for each request.

A request is a byte on the control socket, with a socket of its own attached. This process never
runs the user's DAG files, and has no threads.
"""

from __future__ import annotations

import gc
import importlib
import os
import pkgutil
import select
import signal
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

from musher_airflow import folder, fork
from musher_airflow.legacy import arguments, imports, meaning

JOBS = {
    "parse": "parse:parse",
    "check_params": "params:check",
    "launch": "launch:start",
    "triggers": "triggerer:serve",
    "timetable": "timetables:answer",
    "partitions": "assets:sort_partitions",
}
"""For each kind of request, the function that answers it. Its module may have a `warm_up`."""

COMMON_MODULES = (
    "airflow.providers.standard.operators.bash",
    "airflow.providers.standard.operators.empty",
    "airflow.providers.standard.operators.python",
)
DESCRIPTORS_MAX = 16


def warm_up() -> None:
    folder.install()
    imports.install()
    arguments.install()
    for name in COMMON_MODULES:
        importlib.import_module(name)
    for name in dict.fromkeys(job.partition(":")[0] for job in JOBS.values()):
        module = importlib.import_module(f"musher_airflow.{name}")
        if hasattr(module, "warm_up"):
            module.warm_up()
    # A collection in a fork would write to these objects' pages, and so copy them.
    gc.collect()
    gc.freeze()
    gc.enable()


def serve(control: socket.socket) -> None:
    """Returns when Musher has gone, or once this process is out of date and has no work left."""
    Server(control).run()


class Server:
    def __init__(self, control: socket.socket) -> None:
        self.control = control
        self.askers: dict[int, socket.socket] = {}
        """By the process id of their forks."""
        self.stamps = folder.stamps_of_loaded_files()
        self.wakeups, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        while self.is_open() or self.askers:
            poll = select.poll()
            poll.register(self.wakeups, select.POLLIN)
            if self.is_open():
                poll.register(self.control, select.POLLIN)
            for asker in self.askers.values():
                poll.register(asker, select.POLLHUP)
            ready = dict(poll.poll())
            for pid in [pid for pid, asker in self.askers.items() if asker.fileno() in ready]:
                self.abandon(pid)
            if self.wakeups.fileno() in ready:
                self.wakeups.recv(4096)
                self.reap()
            if self.control.fileno() in ready:
                self.accept()

    def is_open(self) -> bool:
        return self.control.fileno() >= 0

    def accept(self) -> None:
        _, descriptors, _, _ = socket.recv_fds(self.control, 1, DESCRIPTORS_MAX)
        if not descriptors or any(folder.stamp(it) != was for it, was in self.stamps.items()):
            # A request that no fork began is sent again, to a new helper.
            self.control.close()
        else:
            asker = socket.socket(fileno=descriptors.pop(0))
            try:
                pid = os.fork()
            except OSError as error:
                with asker, suppress(OSError):
                    asker.sendall(fork.line({"raised": f"cannot start a process: {error}"}))
            else:
                if pid == 0:
                    self.run_job(asker, descriptors)
                self.askers[pid] = asker
        for descriptor in descriptors:
            os.close(descriptor)

    def abandon(self, pid: int) -> None:
        """Ends a fork whose asker has hung up, and its group if it made one, unless it detached."""
        self.askers.pop(pid).close()
        with suppress(OSError):
            if os.getsid(pid) != pid:
                os.kill(pid, signal.SIGKILL)
                os.killpg(pid, signal.SIGKILL)

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if asker := self.askers.pop(pid, None):
                    message = fork.line({"ended": os.waitstatus_to_exitcode(status)})
                    with asker, suppress(OSError):
                        asker.send(message, socket.MSG_DONTWAIT)

    def run_job(self, asker: socket.socket, descriptors: list[int]) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self.control, self.wakeups, self.waker, *self.askers.values()):
                inherited.close()
            envelope = fork.begin(asker, descriptors)
            folder.enter()
            meaning.settle(envelope["is_legacy"])
            job = pkgutil.resolve_name(f"musher_airflow.{JOBS[envelope['kind']]}")
            fork.answer(job(envelope["request"]))
        except BaseException as error:
            fork.fail("".join(traceback.format_exception_only(error)).strip())
        finally:
            os._exit(0)
