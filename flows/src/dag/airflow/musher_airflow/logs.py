"""A task's log, as plain text: what it printed, and its logging among that."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import structlog
from airflow.sdk._shared.logging import configure_logging
from airflow.sdk._shared.secrets_masker import _secrets_masker
from airflow.sdk.configuration import conf
from airflow.sdk.log import mask_logs

FORMAT = "[%(asctime)s] %(levelname)s %(message)s"
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
SAME_ON_EVERY_LINE = ("ti_id", "dag_id", "task_id", "run_id", "try_number", "map_index")
NOISE = ("::group::", "::endgroup::", "Pushing xcom", "XCom not found")
"""The first two fold parts of a log in Airflow's web pages."""

sink: ContextVar[Callable[[str], None] | None] = ContextVar("sink", default=None)
"""Takes the place of standard output, where one process works for many tasks."""


def install() -> None:
    configure_logging(
        log_level=conf.get("logging", "logging_level", fallback="INFO"),
        namespace_log_levels=conf.get("logging", "namespace_levels", fallback=None),
        log_format=FORMAT,
        log_timestamp_format=TIME_FORMAT,
        colors=False,
        output=Output(),
        extra_processors=[_tidy, mask_logs],
    )


def ignore_deprecations() -> None:
    """For a file that is known to be old, they would bury what it logs."""
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    warnings.filterwarnings("ignore", message="(?is).*deprecated")


def write(text: str) -> None:
    if other := sink.get():
        other(text)
        return
    data = memoryview(text.encode(errors="backslashreplace"))
    # A log that cannot be written is no reason to stop a task.
    with suppress(OSError):
        while data:
            data = data[os.write(1, data) :]


def mask(text: str) -> str:
    """Airflow knows the secrets that came from its backends, which Musher does not."""
    return str(_secrets_masker().redact(text))


class Output(io.TextIOWrapper):
    """A stream that leads to `write`."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO(), encoding="utf-8")

    def write(self, text: str) -> int:
        write(text)
        return len(text)


def _tidy(_: Any, __: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    # A record of the `logging` module cannot be dropped from here.
    if "_record" not in event and str(event.get("event")).startswith(NOISE):
        raise structlog.DropEvent
    for name in SAME_ON_EVERY_LINE:
        if name in event and event[name] == structlog.contextvars.get_contextvars().get(name):
            del event[name]
    return event
