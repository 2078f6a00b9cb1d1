"""Whether a file means what Airflow 2 would take it to, or what Airflow 3 would."""

from __future__ import annotations

import ast
import configparser
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from airflow.configuration import AIRFLOW_CONFIG, conf
from airflow.sdk import DAG
from airflow.sdk.definitions.timetables import interval
from dateutil.relativedelta import relativedelta

from musher_airflow import folder

NEW_MODULES = ("airflow.sdk", "airflow.Asset")
LIKELY_NEW_MODULE = "airflow.providers.standard"
"""It came with Airflow 3, but can be installed beside Airflow 2."""
OLD_CONTEXT_NAME = re.compile(
    r"\b(?:(?:next_|prev_)?execution_date|prev_execution_date_success"
    r"|(?:yesterday|tomorrow|prev|next)_ds(?:_nodash)?|triggering_dataset_events)\b"
)
OLD_DEFAULT_ARGS = ("provide_context", "schedule_interval", "task_concurrency")

_is_legacy: bool | None = None
_old_uses: dict[str, set[int]] = {}
"""For each of the user's files, the lines that used something which Airflow 3 lacks."""


class Unstated(int):
    """Airflow 3's default for `catchup`, told apart from the same value in a file."""


def is_legacy() -> bool:
    return bool(_is_legacy)


def is_settled() -> bool:
    return _is_legacy is not None


def settle(is_legacy: bool | None) -> None:
    """It is `None` until a file that is being parsed has been imported."""
    global _is_legacy
    _is_legacy = is_legacy


def note_old_use(frame: FrameType | None) -> None:
    """Counts for the nearest of the user's code, unless a library is merely being imported."""
    while frame is not None and not is_settled():
        file = frame.f_code.co_filename
        if folder.is_own(file):
            _old_uses.setdefault(file, set()).add(frame.f_lineno)
            return
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back


def decide(file: str, inputs: Collection[str], default: bool | None) -> bool:
    """Settles the meaning of a file that has been imported, and tells whether it is certain.

    The file itself counts before the modules and YAML that it read.
    """
    others = sorted(it for it in inputs if it != file and folder.is_own(it))
    own = _signs(file)
    all_signs = own.union(*map(_signs, others))
    verdict = _verdict(own, default) if own & {"old", "new"} else _verdict(all_signs, default)
    # Whatever loads under both uses Airflow 2's imports, so its context is the likelier.
    settle(True if verdict is None else verdict)
    return verdict is not None


def _verdict(signs: set[str], default: bool | None) -> bool | None:
    if signs & {"old", "new"}:
        return default if {"old", "new"} <= signs else "old" in signs
    if "likely new" in signs:
        return bool(default)
    return True if "likely old" in signs else default


def _signs(file: str) -> set[str]:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        if file.endswith((".yml", ".yaml")):
            text = Path(file).read_text(errors="replace")
            return {"likely new"} if "airflow.sdk" in text or LIKELY_NEW_MODULE in text else set()
        if file.lower().endswith(".py"):
            return set(_signs_in(ast.parse(Path(file).read_bytes()), _old_uses.get(file, set())))
    return set()


def _signs_in(tree: ast.Module, old_lines: set[int]) -> Iterator[str]:
    nodes = list(ast.walk(tree))
    # Code that tries one import and then another is written for both.
    guarded = {
        line
        for node in nodes
        if isinstance(node, ast.Try) and any(_imported(it) for it in node.body)
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
    if old_lines - guarded:
        yield "old"
    for node in nodes:
        for name in _imported(node):
            if getattr(node, "lineno") not in guarded:
                if name.startswith(NEW_MODULES):
                    yield "new"
                elif name.startswith(LIKELY_NEW_MODULE):
                    yield "likely new"
        if _hints_at_old(node):
            yield "likely old"


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [it.name for it in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{it.name}" for it in node.names]
    return []


def _hints_at_old(node: ast.AST) -> bool:
    """Airflow 3 would load such a file, but ignore the argument or fail the task."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        templates = re.findall(r"\{[{%](.{0,500}?)[}%]\}", node.value, re.DOTALL)
        # An attribute, as in `params.execution_date`, may be the user's own.
        names = (it for text in templates for it in re.findall(r"(?<![.'\"\w])\w+", text))
        return any(map(OLD_CONTEXT_NAME.fullmatch, names))
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        is_context = getattr(node.value, "id", None) in ("context", "kwargs", "ctx")
        return is_context and bool(OLD_CONTEXT_NAME.fullmatch(str(node.slice.value)))
    if isinstance(node, ast.Dict):
        return any(getattr(key, "value", None) in OLD_DEFAULT_ARGS for key in node.keys)
    return False


def doubt(dag: DAG) -> str | None:
    """How the DAG's dates would differ between Airflow 2 and 3."""
    name = f"`{dag.dag_id}`"
    if _lacks_schedule(dag):
        return f"{name} would run daily in 2, and only when triggered in 3"
    if is_plain_schedule(dag.schedule) and "DataInterval" not in type(dag.timetable).__name__:
        return f"{name} would date a run by the start of its interval in 2, and by the end in 3"
    is_periodic = getattr(dag.timetable, "periodic", True) and dag.timetable.can_be_scheduled
    is_periodic = is_periodic and not re.search("Once|Asset|Continuous", repr(type(dag.timetable)))
    if isinstance(dag.catchup, Unstated) and is_periodic and _has_start(dag):
        if bool(dag.catchup) != _catches_up_in_2():
            return f"{name} would catch up in 2, and not in 3"
    return None


def apply(dag: DAG) -> None:
    """Gives a DAG the defaults of the meaning that has been settled."""
    # Airflow freezes `schedule`, and checks `catchup` before the tasks have given their dates.
    fields = vars(dag)
    if is_legacy():
        if _lacks_schedule(dag):
            fields["schedule"] = timedelta(days=1)
        schedule: Any = dag.schedule
        if is_plain_schedule(schedule):
            fields["timetable"] = (
                interval.CronDataIntervalTimetable(schedule, dag.timezone)
                if isinstance(schedule, str)
                else interval.DeltaDataIntervalTimetable(schedule)
            )
        if isinstance(dag.catchup, Unstated):
            fields["catchup"] = _catches_up_in_2() and _has_start(dag)
    fields["catchup"] = bool(dag.catchup)


def _has_start(dag: DAG) -> bool:
    return bool(dag.start_date or any(it.start_date for it in dag.tasks))


def _lacks_schedule(dag: DAG) -> bool:
    """With no start date either, Airflow 2 would never run it."""
    return not vars(dag).get("states_schedule", True) and _has_start(dag)


def is_plain_schedule(schedule: object) -> bool:
    is_plain = isinstance(schedule, (str, timedelta, relativedelta))
    return is_plain and schedule not in ("@once", "@continuous")


@cache
def _catches_up_in_2() -> bool:
    """The user's setting counts, but not in the file of defaults that Airflow 3 writes."""
    file = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error, UnicodeError):
        file.read(AIRFLOW_CONFIG)
    is_in_file = file.has_option("scheduler", "catchup_by_default") and "dag_processor" not in file
    if is_in_file or "AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT" in os.environ:
        return conf.getboolean("scheduler", "catchup_by_default")
    return True
