"""Airflow 1 made a plugin's operators, sensors and hooks importable from its own packages."""

from __future__ import annotations

from typing import Any

from airflow import plugins_manager

PACKAGES = ("airflow.operators", "airflow.sensors", "airflow.hooks")

_is_loading = False


def members(module: str) -> dict[str, Any]:
    """What plugins put in `airflow.operators`, say, or in `airflow.operators.THEIR_NAME`."""
    global _is_loading
    parts = module.split(".")
    if ".".join(parts[:2]) not in PACKAGES or len(parts) > 3 or _is_loading:
        return {}
    _is_loading = True
    try:
        plugins = plugins_manager._get_plugins()[0]
    finally:
        _is_loading = False
    chosen = [it for it in plugins if parts[2:] in ([], [str(it.name).lower()])]
    # Sensors were operators too.
    kinds = ["operators", "sensors"] if parts[1] == "operators" else [parts[1]]
    return {
        it.__name__: it for plugin in chosen for kind in kinds for it in getattr(plugin, kind, ())
    }
