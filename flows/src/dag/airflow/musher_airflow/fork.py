"""What a job may do in the process that was forked for it."""

from __future__ import annotations

import json
import os
import socket
from typing import Any

descriptors: list[int] = []
"""Those that came with the request. They are closed by `exec`, unless made inheritable."""

_asker: socket.socket | None = None
_has_answered = False


def begin(asker: socket.socket, others: list[int]) -> Any:
    """Tells the asker that its request is taken, so that it will not ask twice, and reads it."""
    global _asker
    _asker = asker
    for descriptor in (asker.fileno(), *others):
        os.set_inheritable(descriptor, False)
    descriptors.extend(others)
    asker.sendall(line("began"))
    with asker.makefile("rb") as reader:
        return json.loads(reader.readline())


def line(message: Any) -> bytes:
    """It has a line to itself, even after one that a dying process cut short."""
    text = json.dumps(message, ensure_ascii=False, allow_nan=False)
    return b"\n" + text.encode(errors="replace") + b"\n"


def answer(value: Any) -> None:
    """Answers at once. Whatever the job then returns is ignored."""
    _reply({"answer": value})


def fail(message: str) -> None:
    _reply({"raised": message})


def _reply(message: Any) -> None:
    global _has_answered
    if _asker is not None and not _has_answered:
        encoded = line(message)
        _has_answered = True
        _asker.sendall(encoded)


def last_words() -> int:
    """A descriptor for text that the asker gets if the fork dies without an answer."""
    return 2 if _asker is None else _asker.fileno()


def detach() -> None:
    """Lets this process outlive its asker and the helper."""
    os.setsid()
