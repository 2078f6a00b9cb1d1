"""Values that cannot be passed on as they are.

One with a number that JSON lacks goes in a box, as the text that Python writes for it. So does one
that holds a secret which Airflow knows of, and then the text is sealed, with the secrets that the
task which opens it must mask.
"""

from __future__ import annotations

import json
from typing import Any

from airflow.sdk._shared.secrets_masker import _secrets_masker
from airflow.sdk.execution_time import comms as messages

from musher_airflow import sealing

PLAIN, SEALED = "__musher_json__", "__musher_sealed__"


def pack(msg: Any) -> Any:
    if not isinstance(msg, (messages.SetXCom, messages.SetTaskStateStore)):
        return msg
    if secrets := _secrets_in(msg.value):
        sealed = sealing.seal(json.dumps([msg.value, sorted(secrets)]))
        return msg.model_copy(update={"value": {SEALED: sealed}})
    if _is_box(msg.value) or not _is_json(msg.value):
        return msg.model_copy(update={"value": {PLAIN: json.dumps(msg.value)}})
    return msg


def unpack(msg: Any) -> Any:
    if isinstance(msg, (messages.XComResult, messages.TaskStateStoreResult)):
        msg.value = _open(msg.value)
    elif isinstance(msg, messages.XComSequenceIndexResult):
        msg.root = _open(msg.root)
    elif isinstance(msg, messages.XComSequenceSliceResult):
        msg.root = [_open(it) for it in msg.root]
    return msg


def _secrets_in(value: Any) -> set[str]:
    pattern, left = _secrets_masker().replacer, [value]
    found: set[str] = set()
    while pattern and left:
        value = left.pop()
        if isinstance(value, str):
            found.update(pattern.findall(value))
        if isinstance(value, (list, dict)):
            left += [*value, *value.values()] if isinstance(value, dict) else value
    return found


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return False
    return True


def _is_box(value: Any) -> bool:
    return isinstance(value, dict) and (PLAIN in value or SEALED in value)


def _open(value: Any) -> Any:
    if not _is_box(value):
        return value
    if PLAIN in value:
        return json.loads(value[PLAIN])
    value, secrets = json.loads(sealing.unseal(value[SEALED]))
    for secret in secrets:
        _secrets_masker().add_mask(secret)
    return value
