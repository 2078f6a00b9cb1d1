"""Work that Airflow would do in every task, done once before any is forked."""

from __future__ import annotations

import importlib
import warnings
from functools import cache

from airflow.sdk import plugins_manager, task
from airflow.sdk.api.client import get_hostname

IMPORTED_LATE = ("airflow.sdk.definitions.asset.metadata", "jinja2.ext")


def run() -> None:
    for name in IMPORTED_LATE:
        importlib.import_module(name)
    get_hostname()
    # Finding it makes Airflow look through every installed provider.
    getattr(task, "python")
    # These are the plugins of installed packages. The user's own are read anew by each task.
    load = cache(getattr(plugins_manager, "_load_entrypoint_plugins"))
    setattr(plugins_manager, "_load_entrypoint_plugins", load)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        load()
