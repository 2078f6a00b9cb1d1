"""Airflow's client of the Execution API, over Musher's sockets.

A request waits for as long as no engine answers, so a task outlasts a restart of any length.
"""

from __future__ import annotations

import http.client
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from http import HTTPStatus

import httpx
from airflow.sdk.api.client import Client

from musher_airflow.assignment import Assignment

PAUSE_SECONDS_MAX = 0.5
FOLDER_BYTES_MAX = 80
HASTY_SECONDS_MAX = 10.0

_waits: ContextVar[bool] = ContextVar("waits", default=True)
_has_waited = threading.Event()


class Unreachable(Exception):
    """No engine answered. Airflow's client would retry an error of `httpx`, and not this."""


def connect(assignment: Assignment, gives_up: Callable[[], bool] = lambda: False) -> Client:
    transport = Transport(assignment.socket, gives_up)
    # Only as a dry run does it load no certificates.
    client = Client(base_url=None, dry_run=True, token=assignment.token, transport=transport)
    client.base_url = httpx.URL("http://musher/")
    return client


def has_waited() -> bool:
    """Whether any request has had to wait for an engine since this was last asked."""
    answer = _has_waited.is_set()
    _has_waited.clear()
    return answer


@contextmanager
def without_waiting() -> Iterator[None]:
    token = _waits.set(False)
    try:
        yield
    finally:
        _waits.reset(token)


class Transport(httpx.BaseTransport):
    def __init__(self, path: str, gives_up: Callable[[], bool]) -> None:
        self.folder, self.name = os.path.split(path)
        self.gives_up = gives_up

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        pause = 0.01
        while True:
            for name in self._sockets():
                with suppress(OSError, http.client.HTTPException):
                    response = self._exchange(name, request)
                    if response.status_code != HTTPStatus.SERVICE_UNAVAILABLE:
                        self.name = name
                        return response
            if not _waits.get() or self.gives_up():
                raise Unreachable("Musher does not answer")
            _has_waited.set()
            time.sleep(pause)
            pause = min(2 * pause, PAUSE_SECONDS_MAX)

    def _sockets(self) -> Iterator[str]:
        """The one that last answered, and then those of any other engine."""
        yield self.name
        with suppress(OSError):
            names = os.listdir(self.folder)
            yield from (it for it in names if it != self.name and it.endswith(".socket"))

    def _exchange(self, name: str, request: httpx.Request) -> httpx.Response:
        with closing(http.client.HTTPConnection("musher")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(None if _waits.get() else HASTY_SECONDS_MAX)
            with _short_path(self.folder) as folder:
                connection.sock.connect(os.path.join(folder, name))
            path = request.url.raw_path.decode()
            # A request that is refused before it has been read whole still has its answer.
            with suppress(BrokenPipeError):
                connection.request(request.method, path, request.read(), dict(request.headers))
            answer = connection.getresponse()
            return httpx.Response(answer.status, headers=answer.getheaders(), content=answer.read())


@contextmanager
def _short_path(folder: str) -> Iterator[str]:
    """A socket's address has room for about a hundred bytes."""
    if len(os.fsencode(folder)) <= FOLDER_BYTES_MAX:
        yield folder
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as links:
        link = os.path.join(links, "to")
        os.symlink(os.path.abspath(folder), link)
        yield link
