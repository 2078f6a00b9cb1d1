"""Starts the helper, whose sources come on standard input so that no file has to outlast it.

This module must run on any Python 3 that a user might name, to say what is missing there.
"""

from __future__ import annotations

import gc
import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import socket
import sys
import traceback
from importlib import metadata
from typing import Any

PACKAGE = "musher_airflow"


class Embedded(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports the package from memory."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"{PACKAGE}/{name}": text for name, text in sources.items()}

    def get_filename(self, name: str) -> str:
        stem = name.replace(".", "/")
        return f"{stem}.py" if f"{stem}.py" in self.sources else f"{stem}/__init__.py"

    def get_data(self, path: str) -> bytes:
        return self.sources[path].encode()

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if self.get_filename(name) not in self.sources:
            return None
        return importlib.util.spec_from_loader(name, self)


def mismatch(api_version: str) -> str | None:
    """Why this Python's Airflow will not do. Importing Airflow 2 would write files."""
    try:
        version = metadata.version("apache-airflow-core")
    except metadata.PackageNotFoundError:
        try:
            return f"has Airflow {metadata.version('apache-airflow')}, and not Airflow 3"
        except metadata.PackageNotFoundError:
            return "has no Airflow"
    from airflow.sdk.api.datamodels import _generated

    found = getattr(_generated, "API_VERSION", "unknown")
    if found == api_version:
        return None
    return (
        f"has Airflow {version}, whose Execution API is version {found}; "
        f"Musher is tested with {api_version}"
    )


def main() -> None:
    start = json.loads(sys.stdin.buffer.readline())
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.argv[:] = ["musher"]
    sys.meta_path.insert(0, Embedded(start["sources"]))
    # Importing makes little garbage, and looking for it would take a fifth of the time.
    gc.disable()
    try:
        refusal = mismatch(start["api_version"])
        if refusal is None:
            from musher_airflow import server

            server.warm_up()
    except BaseException as error:
        cause = traceback.format_exception_only(type(error), error)[-1].strip()
        refusal = f"cannot import Airflow: {cause}"
    control.sendall(json.dumps(refusal).encode() + b"\n")
    if refusal is None:
        server.serve(control)
    # Airflow's exit handlers have nothing to save, and are slow.
    os._exit(0)


main()
