"""Each task notes in its run's journal that it has begun, and `last` checks what the others gave."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Variable, dag, get_current_context, task
from airflow.triggers.base import BaseTrigger, TriggerEvent


def folder() -> Path:
    return Path(get_current_context()["params"]["folder"])


def note(word: str) -> None:
    with (folder() / "journal").open("a") as journal:
        journal.write(f"{word}\n")


class Released(BaseTrigger):
    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "dag.Released", {"path": self.path}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not Path(self.path).exists():
            await asyncio.sleep(0.05)
        yield TriggerEvent("released")


class Deferring(BaseOperator):
    def execute(self, context: Any) -> None:
        note("deferring")
        self.defer(trigger=Released(str(folder() / "release")), method_name="resume")

    def resume(self, context: Any, event: str) -> str:
        note("resumed")
        return event


def hold(name: str) -> None:
    note(name)
    while not (folder() / "release").exists():
        print("holding" * 1000)
        time.sleep(0.05)


@task
def first() -> int:
    note("first")
    return 20


@task
def asking(number: int) -> int:
    """It needs the engine after its release."""
    hold("asking")
    Variable.set("folder", str(folder()))
    return number + 1


@task
def silent(number: int) -> None:
    """It can end without the engine."""
    hold("silent")


@task
def last(number: int, nothing: None, event: str) -> None:
    note("last")
    assert (number, event, Variable.get("folder")) == (21, "released", str(folder()))


@dag(schedule=None, params={"folder": ""})
def chaos() -> None:
    number = first()
    last(asking(number), silent(number), Deferring(task_id="deferring").output)


chaos()
