"""Bounds on importing a file. One that breaks them still tells where it was."""

from __future__ import annotations

import faulthandler
import os
import resource
from contextlib import suppress
from typing import NoReturn

from airflow import settings

from musher_airflow import fork

MEMORY_BYTES = 2 << 30
THREAD_BYTES = 64 << 20
"""Numerical libraries reserve about this much for each core, and hardly touch it."""


def impose(file: str) -> None:
    # The helper ends the whole group, with any program that the file started.
    os.setpgid(0, 0)
    faulthandler.enable(fork.last_words())
    seconds = settings.get_dagbag_import_timeout(file)
    if seconds > 0:
        # Unlike a signal, this cannot be caught, and does not wait for a call into C to return.
        faulthandler.dump_traceback_later(seconds, exit=True, file=fork.last_words())
    limit = MEMORY_BYTES + THREAD_BYTES * (os.cpu_count() or 1)
    # This fails where there is a lower limit already.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    _trace_sudden_exits()


def _trace_sudden_exits() -> None:
    pid, leave = os.getpid(), os._exit

    def traced(status: int) -> NoReturn:
        if os.getpid() == pid:
            with suppress(OSError):
                faulthandler.dump_traceback(fork.last_words())
        leave(status)

    os._exit = traced
