"""The names that Airflow offers a function."""

from __future__ import annotations

import datetime as dt
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .times import of_run
from .values import Codec, decode

RESULT_KEY = "return_value"
PAUSE_SECONDS_MAX = 0.02
NO_DEFAULT = object()


class TaskInstance(SimpleNamespace):
    """Airflow's `ti`."""

    def xcom_push(self, key: str, value: object) -> None:
        push = {"task": self.task_id, "try_number": self.try_number, "key": key}
        if self.map_index >= 0:
            push["map_index"] = self.map_index
        self._ask({"push": {**push, "value": self._codec.pack(key, value)}})

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RESULT_KEY,
        include_prior_dates: bool = False,
        *,
        default: object = None,
    ) -> object:
        if dag_id not in (None, self.dag_id) or include_prior_dates:
            raise ValueError("`xcom_pull` reads only this run; keep the value in a file")
        if task_ids is None or isinstance(task_ids, str):
            return next(iter(self._ask({"pull": {"task": task_ids, "key": key}})), default)
        return [it for task in task_ids for it in self._ask({"pull": {"task": task, "key": key}})]

    def _ask(self, question: dict[str, object]) -> list[object]:
        """Waits for the engine, which may be restarting."""
        path = Path(self._exchange, uuid.uuid4().hex)
        path.write_text(json.dumps(question))
        path.rename(path.with_suffix(".question"))
        reply_path, pause = path.with_suffix(".reply"), 0.0005
        while not reply_path.exists():
            time.sleep(pause)
            pause = min(pause * 1.2, PAUSE_SECONDS_MAX)
        reply = json.loads(reply_path.read_bytes())
        reply_path.unlink()
        if "error" in reply:
            raise ValueError(reply["error"])
        found: list[object] = self._codec.unpack(reply["found"])
        return found


class Lookup:
    """`var.value`, `var.json` or `conn`."""

    def __init__(self, find: Callable[[str], object]) -> None:
        self._find = find

    def get(self, key: str, default: object = NO_DEFAULT) -> object:
        try:
            return self._find(key)
        except KeyError:
            if default is NO_DEFAULT:
                raise KeyError(f"the environment does not define `{key}`") from None
            return default

    def __getattr__(self, key: str) -> object:
        if key.startswith("_"):
            raise AttributeError(key)
        return self.get(key)


def variable(name: str) -> str:
    return os.environ[f"AIRFLOW_VAR_{name.upper()}"]


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return dt.datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_add(ds: str, days: int) -> str:
    return (dt.date.fromisoformat(str(ds)) + dt.timedelta(days)).isoformat() if days else str(ds)


def context_of(request: dict[str, Any], codec: Codec) -> dict[str, object]:
    dag, task, texts = request["dag"], request["task"], request["texts"]
    times = {name: of_run(text, "UTC") for name, text in request["times"].items()}
    ids = {"dag_id": dag["dag_id"], "run_id": texts["run_id"]}
    dag_run = SimpleNamespace(conf=request["conf"], run_type=request["run_type"], **ids, **times)
    del times["run_after"], times["start_date"]
    local_times = {f"local_{it}": of_run(request["times"][it], dag["timezone"]) for it in times}
    instance = TaskInstance(
        task_id=task["task_id"],
        try_number=request["try_number"],
        max_tries=task["retries"],
        map_index=-1 if request["map_index"] is None else request["map_index"],
        log_url=os.environ.get("MUSHER_RUN_URL", ""),
        logical_date=dag_run.logical_date,
        execution_date=dag_run.logical_date,
        _exchange=Path(request["folder"], "exchange"),
        _codec=codec,
        **ids,
    )
    dag_params, task_params = decode(request["params"])
    connections = {it["conn_id"]: SimpleNamespace(**it) for it in request["connections"]}
    return {
        **{name: None if text == "None" else text for name, text in texts.items()},
        **times,
        **local_times,
        "ti": instance,
        "task_instance": instance,
        "task_instance_key_str": f"{dag['dag_id']}__{task['task_id']}__{texts['ds_nodash']}",
        "task": SimpleNamespace(dag_id=dag["dag_id"], **task),
        "dag": SimpleNamespace(**dag),
        "dag_run": dag_run,
        "params": {**dag_params, **task_params, **request["conf"]},
        "macros": SimpleNamespace(
            ds_add=ds_add,
            ds_format=ds_format,
            datetime=dt.datetime,
            timedelta=dt.timedelta,
            json=json,
            time=time,
            uuid=uuid,
        ),
        "var": {"value": Lookup(variable), "json": Lookup(lambda it: json.loads(variable(it)))},
        "conn": Lookup(lambda it: connections[it.lower()]),
    }
