"""What is wrong with a DAG file, and where."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
from dataclasses import dataclass
from types import FrameType

from airflow.sdk._shared.secrets_masker import redact

from musher_airflow import database, folder

MESSAGE_CHARS_MAX = 2000
PROVIDER_GROUPS = ("apache", "atlassian", "cncf", "common", "dbt", "microsoft")
"""These hold providers, whose names have two parts."""


class Unsupported(Exception):
    """Something that Airflow has, and Musher does not."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.remedy = remedy


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    suggestion: str | None = None
    line: int | None = None
    is_error: bool = True


def line_in(file: str, frame: FrameType | None) -> int | None:
    """The innermost line of a file among a frame and its callers."""
    while frame is not None and frame.f_code.co_filename != file:
        frame = frame.f_back
    return None if frame is None else frame.f_lineno


def of_exception(error: BaseException, file: str, line: int | None = None) -> Problem:
    places = [(it.f_code.co_filename, at) for it, at in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or 1))
    own = [(path, at) for path, at in places if path == file or folder.is_own(path)]
    line = next((at for path, at in reversed(own) if path == file), line)
    code, message, remedy = _explain(error)
    if own and own[-1][0] != file:
        message += f" (at {os.path.relpath(own[-1][0], folder.root())}:{own[-1][1]})"
    return Problem(code, str(redact(message))[:MESSAGE_CHARS_MAX], remedy, line)


def _explain(error: BaseException) -> tuple[str, str, str | None]:
    if isinstance(error, Unsupported):
        return "unsupported", str(error), error.remedy
    if isinstance(error, SyntaxError):
        return "syntax", f"{type(error).__name__}: {error.msg}", None
    if isinstance(error, SystemExit):
        remedy = 'put what should run only as a script under `if __name__ == "__main__":`'
        return "import-exit", f"the file exits while it is imported, with {error.code!r}", remedy
    if isinstance(error, MemoryError):
        message = "the file takes too much memory while it is imported"
        return "import-memory", message, "move that work into a task"
    if database.MESSAGE in str(error):
        message, _, remedy = database.MESSAGE.partition("; ")
        return "database", message, remedy
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError) and error.name:
        return "missing-module", message, _how_to_install(error)
    if re.search(r"Variable .* not found", message):
        remedy = "set `AIRFLOW_VAR_` and its name in capitals, or give `Variable.get` a default"
        return "import-error", message, remedy
    if re.search(r"conn_id .* isn't defined", message):
        return "import-error", message, "set `AIRFLOW_CONN_` and its id in capitals"
    return "import-error", message, None


def _wanted_module(error: ModuleNotFoundError) -> str:
    """The error names only the first package on the way that is missing."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        text = linecache.getline(frame.f_code.co_filename, line)
        if frame.f_code.co_name == "import_module":
            text = frame.f_locals["name"]
        if found := re.search(rf"\b{re.escape(str(error.name))}[\w.]*", text):
            return found[0]
    return str(error.name)


def _how_to_install(error: ModuleNotFoundError) -> str:
    pip = f"{sys.executable} -m pip install"
    parts = _wanted_module(error).split(".")
    if parts[:2] == ["airflow", "providers"] and len(parts) > 2:
        length = 4 if parts[2] in PROVIDER_GROUPS else 3
        if len(str(error.name).split(".")) > length:
            return "the installed provider no longer has it; its changelog names what replaced it"
        name = "-".join(parts[2:length]).replace("_", "-")
        return f"run `{pip} apache-airflow-providers-{name}`"
    if parts[0] == "airflow":
        return "Airflow 3 has no such module"
    return f"put it in {folder.root()}, or install its package with `{pip}`"
