"""A DAG's `params`: their defaults, and whether a run may begin with the values it was given."""

from __future__ import annotations

import json
from typing import Any

from airflow.sdk import DAG
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import ParamValidationError

from musher_airflow import loading
from musher_airflow.stored import Stored

DEFAULT_BYTES_MAX = 4096


def defaults(dag: DAG) -> dict[str, Any]:
    """For a trigger's form. It has null for one that is missing, large or not JSON."""
    return {
        name: redact(_plain(it.value), name) if it.has_value else None
        for name, it in zip(dag.params, dag.params.values(), strict=True)
    }


def _plain(value: object) -> Any:
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return None
    return json.loads(text) if len(text) <= DEFAULT_BYTES_MAX else None


def has_rules(dag: DAG) -> bool:
    has_rule = any(it.schema or not it.has_value for it in dag.params.values())
    return has_rule or bool(dag.allowed_run_types)


def check(request: dict[str, Any]) -> str | None:
    """Gives the reason why not."""
    Stored(request["variables"])
    dag = loading.load_dag(request["file"], request["dag_id"])
    allowed: Any = dag.allowed_run_types
    kinds = sorted(it.value for it in allowed or ())
    # A run that another DAG or an asset began may be of any of Airflow's other kinds.
    if kinds and request["kind"] == "backfill" and "backfill" not in kinds:
        return f"its `allowed_run_types` are {', '.join(kinds)}, so it cannot be backfilled"
    if kinds and request["kind"] == "manual" and "manual" not in kinds:
        return f"its `allowed_run_types` are {', '.join(kinds)}, so it cannot be triggered"
    try:
        dag.params.update(request["conf"])
        dag.params.validate()
    except ParamValidationError as error:
        # The lines after the first repeat the schema and the value.
        return str(redact(str(error).splitlines()[0]))
    return None
