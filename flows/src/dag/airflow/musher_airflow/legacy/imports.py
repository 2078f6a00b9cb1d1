"""Makes the old modules and names of names.txt importable. Airflow 3's own always come first."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from musher_airflow.legacy import meaning, plugins, table

ALWAYS_IMPORTED = (
    "airflow.decorators",
    "airflow.hooks",
    "airflow.io",
    "airflow.lineage",
    "airflow.macros",
    "airflow.models",
    "airflow.operators",
    "airflow.sensors",
    "airflow.utils.dates",
)
"""Old files reach these as attributes, after a bare `import airflow`."""


def install() -> None:
    sys.meta_path.insert(0, Finder())
    for name in ALWAYS_IMPORTED:
        importlib.import_module(name)
    # Importing a package puts its deprecated modules in place without the help of any finder.
    for name in table.MODULES.keys() & sys.modules.keys():
        _extend(sys.modules[name])


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("airflow."):
            return None
        is_known = name in table.MODULES or name in table.PACKAGES
        if not is_known and name.rpartition(".")[0] not in plugins.PACKAGES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None:
            if spec.loader is not None:
                spec.loader = Extending(spec.loader)
            return spec
        if not is_known and not plugins.members(name):
            return None
        return importlib.machinery.ModuleSpec(name, Old(), is_package=name in table.PACKAGES)


class Extending(importlib.abc.Loader):
    """Loads a module that Airflow 3 still has, and adds the names that it has lost."""

    def __init__(self, loader: importlib.abc.Loader) -> None:
        self.loader = loader

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__spec__.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        _extend(module)


class Old(importlib.abc.Loader):
    """Makes a module that Airflow 3 does not have."""

    def exec_module(self, module: ModuleType) -> None:
        _extend(module)


def _extend(module: ModuleType) -> None:
    own = vars(module).get("__getattr__")
    if getattr(own, "__module__", None) == __name__:
        return
    is_old = isinstance(vars(module).get("__loader__"), Old)

    def look_up(name: str) -> Any:
        if own is not None:
            with suppress(AttributeError):
                return own(name)
        if name == "__all__" and is_old:
            return table.public_names(module.__name__)
        if not name.startswith("__"):
            inner = f"{module.__name__}.{name}"
            if inner in sys.modules:
                return sys.modules[inner]
            with suppress(LookupError):
                value = _find(module.__name__, name)
                if not isinstance(value, ModuleType):
                    meaning.note_old_use(sys._getframe(1))
                return value
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    setattr(module, "__getattr__", look_up)


def _find(module: str, name: str) -> Any:
    with suppress(LookupError):
        return table.find(module, name)
    if f"{module}.{name}" in table.MODULES:
        return importlib.import_module(f"{module}.{name}")
    return plugins.members(module)[name]
