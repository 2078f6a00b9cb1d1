"""`airflow.models.Variable` as it was, which Airflow 3 hands on to a class with other manners."""

from __future__ import annotations

from typing import Any

from airflow import sdk
from airflow.models.variable import Variable
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType

from musher_airflow.legacy import meaning

_NO_DEFAULT: Any = object()


def install() -> None:
    setattr(Variable, "get", staticmethod(_get))
    setattr(Variable, "set", staticmethod(_set))
    setattr(Variable, "update", staticmethod(_update))


def _get(key: str, default_var: Any = _NO_DEFAULT, deserialize_json: bool = False) -> Any:
    if default_var is not _NO_DEFAULT:
        return sdk.Variable.get(key, default_var, deserialize_json)
    try:
        return sdk.Variable.get(key, deserialize_json=deserialize_json)
    except AirflowRuntimeError as error:
        if error.error.error != ErrorType.VARIABLE_NOT_FOUND:
            raise
        # While a file is being parsed, it has not yet shown which Airflow it is for.
        if meaning.is_legacy() or not meaning.is_settled():
            raise Missing(error.error) from None
        raise


def _set(
    key: str, value: Any, description: str | None = None, serialize_json: bool = False, **_: Any
) -> None:
    sdk.Variable.set(key, value if serialize_json else str(value), description, serialize_json)


def _update(key: str, value: Any, serialize_json: bool = False, **_: Any) -> None:
    _get(key)
    _set(key, value, serialize_json=serialize_json)


class Missing(AirflowRuntimeError, KeyError):
    """Airflow 2 raised the one, and Airflow 3 raises the other."""

    __str__ = Exception.__str__
