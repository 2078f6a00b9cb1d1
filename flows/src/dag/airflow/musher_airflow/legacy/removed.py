"""What Airflow 3 has nothing in the place of. names.txt says where each used to be."""

from __future__ import annotations

import importlib.util
import os
import shutil
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from typing import Any, TypeVar

from airflow._shared.timezones import timezone
from airflow.configuration import conf
from airflow.utils.dates import cron_presets
from croniter import croniter

F = TypeVar("F", bound=Callable[..., Any])

AUTO = "auto"
RemovedInAirflow3Warning = DeprecationWarning
TemporaryDirectory = tempfile.TemporaryDirectory
parse_execution_date = timezone.parse

SETTINGS_READERS = (
    "get",
    "getboolean",
    "getfloat",
    "getint",
    "getsection",
    "has_option",
    "as_dict",
)
TABLES = ("SlaMiss", "TaskFail", "DagPickle", "DatasetEvent", "DatasetModel", "DatasetDagRunQueue")
"""Classes of Airflow's database. Files import them for annotations, or for queries that will fail."""
SQL_OPERATORS = {
    "JdbcOperator": ("jdbc", "jdbc_conn_id"),
    "MsSqlOperator": ("microsoft.mssql", "mssql_conn_id"),
    "MySqlOperator": ("mysql", "mysql_conn_id"),
    "OracleOperator": ("oracle", "oracle_conn_id"),
    "PostgresOperator": ("postgres", "postgres_conn_id"),
    "SnowflakeOperator": ("snowflake", "snowflake_conn_id"),
    "SqliteOperator": ("sqlite", "sqlite_conn_id"),
    "TrinoOperator": ("trino", "trino_conn_id"),
    "VerticaOperator": ("vertica", "vertica_conn_id"),
}
"""Each with its provider, and its name for `conn_id`."""
HOOK_ARGUMENTS = ("warehouse", "role", "schema", "authenticator", "session_parameters")


def days_ago(
    n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0
) -> datetime:
    day = timezone.utcnow() - timedelta(days=n)
    return day.replace(hour=hour, minute=minute, second=second, microsecond=microsecond)


def date_range(
    start_date: datetime,
    end_date: datetime | None = None,
    num: int | None = None,
    delta: Any = None,
) -> list[datetime]:
    """Up to `end_date`, or else `num` dates, which go back in time if that is negative."""
    if not delta:
        return []
    if end_date and (num or start_date > end_date):
        raise ValueError("give either `num`, or an `end_date` that is after `start_date`")
    is_backwards = num is not None and num < 0
    last = timezone.coerce_datetime(end_date or timezone.utcnow())
    date: datetime = timezone.coerce_datetime(start_date)
    dates: list[datetime] = []
    while len(dates) < abs(num) if num else date <= last:
        dates.append(date)
        if isinstance(delta, str):
            ticks = croniter(cron_presets.get(delta, delta), date)
            date = ticks.get_prev(datetime) if is_backwards else ticks.get_next(datetime)
        else:
            date += -abs(delta) if is_backwards else abs(delta)
    return sorted(dates)


def apply_defaults(function: F) -> F:
    """Every operator has had its defaults applied without this since Airflow 2.1."""
    return function


def is_venv_installed() -> bool:
    return bool(importlib.util.find_spec("virtualenv") or shutil.which("virtualenv"))


def mkdirs(path: str, mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)


class SequentialExecutor:
    """Files gave one to a `SubDagOperator`."""


get_default_executor = SequentialExecutor


def _sql_operator(name: str) -> type:
    provider, argument = SQL_OPERATORS[name]
    importlib.import_module(f"airflow.providers.{provider}")
    base = importlib.import_module("airflow.providers.common.sql.operators.sql")

    def construct(self: Any, **arguments: Any) -> None:
        default = arguments["default_args"].get(argument, argument.replace("conn_id", "default"))
        arguments.setdefault("conn_id", arguments.pop(argument, default))
        for_hook = {it: arguments.pop(it) for it in HOOK_ARGUMENTS if it in arguments}
        if settings := arguments.pop("runtime_parameters", None):
            for_hook["options"] = " ".join(f"-c {key}={value}" for key, value in settings.items())
        if for_hook:
            arguments["hook_params"] = {**for_hook, **(arguments.get("hook_params") or {})}
        base.SQLExecuteQueryOperator.__init__(self, **arguments)
        setattr(self, argument, self.conn_id)

    members = {"__init__": construct, "__module__": __name__}
    made: type = type(base.SQLExecuteQueryOperator)(name, (base.SQLExecuteQueryOperator,), members)
    return made


@cache
def __getattr__(name: str) -> Any:
    if name in SQL_OPERATORS:
        return _sql_operator(name)
    if name in SETTINGS_READERS:
        return getattr(conf, name)
    if name in TABLES:
        return type(name, (), {})
    raise AttributeError(name)
