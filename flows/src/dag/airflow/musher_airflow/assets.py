"""What ties a DAG to others: the assets that it names and waits for, and its task groups."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from airflow.configuration import conf
from airflow.partition_mappers.base import is_rollup
from airflow.sdk import DAG
from airflow.serialization.encoders import coerce_to_core_timetable, encode_asset_like

from musher_airflow import loading
from musher_airflow.stored import Stored


def describe(dag: DAG) -> dict[str, Any]:
    timetable: Any = dag.timetable
    condition = timetable.asset_condition
    awaited = (
        encode_asset_like(condition) if condition and getattr(condition, "objects", 1) else None
    )
    lets = [it for task in dag.tasks for it in (*task.inlets, *task.outlets)]
    named = [encode_asset_like(it) for it in lets if hasattr(it, "watchers")]
    scheduling = list(_assets_in(awaited)) if awaited else []
    run_types = [str(getattr(it, "value", it)) for it in dag.allowed_run_types or ()]
    return {
        "links": {
            "assets": list({it["name"]: _asset(it) for it in named + scheduling}.values()),
            "condition": awaited and _condition(awaited),
            "is_partitioned": bool(awaited) and hasattr(timetable, "partition_mapper_config"),
            "groups": dict(_groups(dag)),
            "refuses_tasks": bool(run_types) and "operator_triggered" not in run_types,
        },
        "watched": [it["name"] for it in scheduling if it.get("watchers")],
    }


def _assets_in(encoded: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if encoded["__type"] == "asset":
        yield encoded
    for part in encoded.get("objects", ()):
        yield from _assets_in(part)


def _asset(encoded: dict[str, Any]) -> dict[str, Any]:
    extra = json.loads(json.dumps(encoded["extra"] or {}, default=str))
    return {**{key: encoded[key] for key in ("name", "uri", "group")}, "extra": extra}


def _condition(encoded: dict[str, Any]) -> dict[str, Any]:
    kind = encoded["__type"]
    if kind == "asset_alias":
        return {"alias": encoded["name"]}
    if "objects" not in encoded:
        key = "name" if "name" in encoded else "uri"
        return {key: encoded[key]}
    key = "all" if kind == "asset_all" else "any"
    # `a | b | c` nests as deep as it is long.
    parts = map(_condition, encoded["objects"])
    return {key: [it for part in parts for it in part.get(key, [part])]}


def _groups(dag: DAG) -> Iterator[tuple[str, list[str] | None]]:
    """Each with its tasks, unless those are just the ones that have its id in front."""
    for name, group in dag.task_group.get_task_group_dict().items():
        tasks = {it.task_id for it in group.iter_tasks()}
        prefixed = {it for it in dag.task_dict if it.startswith(f"{name}.")}
        if name:
            yield name, None if tasks == prefixed else sorted(tasks)


def sort_partitions(request: dict[str, Any]) -> dict[str, Any]:
    """Gives each new event its partitions of the DAG, and says what each of those now has.

    An event is an asset's name, its URI and a key. `known` has the earlier ones, by partition.
    """
    Stored(request["variables"])
    dag = loading.load_dag(request["file"], request["dag"])
    timetable: Any = coerce_to_core_timetable(dag.timetable)
    targets, touched = [], {}
    for event in request["new"]:
        targets.append(_targets(timetable.get_partition_mapper(name=event[0], uri=event[1]), event))
        for key in targets[-1]:
            touched[key] = request["known"].setdefault(key, [])
            touched[key].append(event)
    partitions = {key: _partition(timetable, key, events) for key, events in touched.items()}
    return {"targets": targets, "partitions": partitions}


def _targets(mapper: Any, event: list[str]) -> list[str]:
    """As in Airflow, a key that does not fit the mapper, or fans out too far, starts nothing."""
    try:
        mapped = mapper.to_downstream(event[2])
    except Exception:
        return []
    keys = [mapped] if isinstance(mapped, str) else list(mapped)
    most = conf.getint("scheduler", "partition_mapper_max_downstream_keys")
    return keys if len(keys) <= (mapper.max_downstream_keys or most) else []


def _partition(timetable: Any, key: str, events: list[list[str]]) -> dict[str, Any]:
    complete, dates = [], set()
    for name, uri in {(it[0], it[1]) for it in events}:
        mapper = timetable.get_partition_mapper(name=name, uri=uri)
        dates.add(mapper.to_partition_date(key))
        if is_rollup(mapper):
            keys, expected = {it[2] for it in events if it[0] == name}, mapper.to_upstream(key)
            verdict = mapper.wait_policy.is_satisfied_by_keys(matched=keys, expected=expected)
            if verdict.unreachable or not verdict.satisfied:
                continue
        complete.append(name)
    return {"complete": complete, "dates": [it.isoformat() for it in dates if it]}
