"""What Musher says of the try that a process works for."""

from __future__ import annotations

import uuid
from dataclasses import dataclass

import pendulum
from airflow.sdk.api.datamodels._generated import TaskInstance


@dataclass(frozen=True)
class Assignment:
    socket: str
    token: str
    log: str
    file: str
    dag_id: str
    run_id: str
    task_id: str | None
    map_index: int | None
    try_number: int
    previous_date: str | None
    next_date: str | None
    is_of_schedule: bool

    def instance_id(self) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_URL, self.log)

    def instance(self) -> TaskInstance:
        return TaskInstance(
            id=self.instance_id(),
            dag_id=self.dag_id,
            run_id=self.run_id,
            task_id=self.task_id or "",
            map_index=-1 if self.map_index is None else self.map_index,
            try_number=self.try_number,
            dag_version_id=uuid.UUID(int=0),
        )


def time_of(text: str | None) -> pendulum.DateTime | None:
    time = None if text is None else pendulum.parse(text)
    return time.in_timezone("UTC") if isinstance(time, pendulum.DateTime) else None
