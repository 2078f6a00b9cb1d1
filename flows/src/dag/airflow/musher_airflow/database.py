"""Airflow's database, which is not there."""

from __future__ import annotations

from typing import Any, NoReturn

from airflow import settings
from airflow.sdk.execution_time import supervisor

MESSAGE = (
    "this code opens Airflow's database, and Musher has none; use the task's context, XComs, "
    "variables or connections instead"
)
NAMES = ("engine", "Session", "AsyncSession", "NonScopedSession")


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError(MESSAGE)


class Absent:
    """It can be imported and passed around, as old files do, but not used."""

    __call__ = refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse()

    def remove(self) -> None:
        """Airflow calls this and `dispose` to tidy up, as after a fork."""

    def dispose(self, **_: Any) -> None:
        pass


def block() -> None:
    """Does once, in the warm process, what Airflow would do for each task."""
    supervisor.block_orm_access()
    for name in NAMES:
        setattr(settings, name, Absent())
    setattr(settings, "async_engine", None)
    setattr(settings, "configure_orm", refuse)
