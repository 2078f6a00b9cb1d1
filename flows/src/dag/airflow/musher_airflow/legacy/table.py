"""Reads names.txt, the table of what Airflow 3 has moved, renamed or removed."""

from __future__ import annotations

import importlib
import pkgutil
from contextlib import suppress
from dataclasses import dataclass

TYPE_PACKAGES = ("operators", "sensors", "hooks")


@dataclass(frozen=True)
class Move:
    to: str
    names: dict[str, str]
    """From the old name to the new. `*` stands for all others, unchanged."""


MODULES: dict[str, list[Move]] = {}
ARGUMENTS: dict[str, dict[str, str]] = {}
"""By the name of a class, from an old argument to the new one, or to nothing."""


def _full(module: str) -> str:
    """The table leaves out `airflow.`, and writes `~` for `providers.`."""
    if module in ("removed", "subdag"):
        return f"{__package__}.{module}"
    return module if module == "airflow" else "airflow." + module.replace("~", "providers.")


def _read() -> None:
    text = (pkgutil.get_data(__name__, "names.txt") or b"").decode()
    for row in text.replace("\n ", " ").splitlines():
        if not row or row.startswith("#"):
            continue
        old, _, rest = row.partition(" ")
        words = rest.split()
        target = None if old.endswith(":") else _full(words.pop(0))
        names = {it.split("=")[0]: it.split("=")[-1] for it in words or ["*"]}
        for name in old.rstrip(":").split(","):
            if target is None:
                ARGUMENTS.setdefault(name, {}).update(names)
            else:
                MODULES.setdefault(_full(name), []).append(Move(target, names))


def _packages() -> set[str]:
    """Those that old modules were in. A provider that is not installed must stay missing."""
    parents = {it.rsplit(".", up)[0] for it in MODULES for up in range(1, it.count("."))}
    return {it for it in parents if "providers" not in it or it.endswith(TYPE_PACKAGES)}


_read()
PACKAGES = _packages()


def find(module: str, name: str) -> object:
    """Raises `LookupError` if there was no such name, and `ImportError` for a missing provider."""
    moves = MODULES.get(module, [])
    places = [(it.to, it.names[name]) for it in moves if name in it.names]
    for target, new in places + [(it.to, name) for it in moves if "*" in it.names]:
        with suppress(AttributeError):
            return getattr(importlib.import_module(target), new)
    raise LookupError(name)


def public_names(module: str) -> list[str]:
    """What `from module import *` gives."""
    names: list[str] = []
    for move in MODULES.get(module, []):
        names += (it for it in move.names if it != "*")
        if "*" in move.names:
            names += (it for it in dir(importlib.import_module(move.to)) if it[0] != "_")
    return names
