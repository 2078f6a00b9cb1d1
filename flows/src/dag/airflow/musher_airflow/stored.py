"""Variables and connections for a file that is imported outside any task."""

from __future__ import annotations

from typing import Any

from airflow.sdk.exceptions import AirflowSecretsBackendAccessDenied, ErrorType
from airflow.sdk.execution_time import comms, task_runner

from musher_airflow import sealing
from musher_airflow.problems import Unsupported


class Stored:
    """Stands where a task has its supervisor, whom Airflow asks after its secrets backends."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.sealed = variables
        self.asked: set[str] = set()
        self.has_listed = False
        self.changed: dict[str, str | None] = {}
        """Each task imports the file again, and only then do its changes last."""
        setattr(task_runner, "SUPERVISOR_COMMS", self)

    def send(self, msg: Any) -> Any:
        if isinstance(msg, comms.MaskSecret):
            return None
        if isinstance(msg, comms.GetConnection):
            return comms.ErrorResponse(error=ErrorType.CONNECTION_NOT_FOUND)
        if isinstance(msg, comms.GetVariable):
            value = self._get(msg.key)
            if value is None:
                return comms.ErrorResponse(error=ErrorType.VARIABLE_NOT_FOUND)
            return comms.VariableResult(key=msg.key, value=value)
        if isinstance(msg, comms.GetVariableKeys):
            self.has_listed = True
            values = {**self.sealed, **self.changed}.items()
            keys = sorted(k for k, v in values if v is not None and k.startswith(msg.prefix or ""))
            page = keys[msg.offset : msg.offset + msg.limit]
            return comms.VariableKeysResult(keys=page, total_entries=len(keys))
        if isinstance(msg, comms.PutVariable):
            self.changed[msg.key] = str(msg.value)
            return None
        if isinstance(msg, comms.DeleteVariable):
            self.changed[msg.key] = None
            return comms.OKResponse(ok=True)
        message = f"the file asks Airflow for `{type(msg).__name__}` while it is imported"
        raise Unsupported(message, "move that into a task")

    def _get(self, key: str) -> str | None:
        if key in self.changed:
            return self.changed[key]
        self.asked.add(key)
        try:
            return sealing.unseal(self.sealed[key]) if key in self.sealed else None
        except sealing.Unreadable as error:
            # Airflow takes any other exception for a variable that is not set.
            raise AirflowSecretsBackendAccessDenied(f"cannot read `{key}`: {error}") from None
