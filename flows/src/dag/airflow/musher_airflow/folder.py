"""The folder of DAGs and those of plugins: the user's own code."""

from __future__ import annotations

import importlib.machinery
import os
import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, ModuleType
from typing import Any

from airflow import configuration, plugins_manager, settings
from airflow.sdk import plugins_manager as task_plugins_manager

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = tuple(
    it + os.sep
    for it in sys.path
    if it.endswith("-packages") or settings.__file__ == os.path.join(it, "airflow", "settings.py")
)


def root() -> str:
    return str(settings.DAGS_FOLDER)


@cache
def possible_plugin_folders() -> list[str]:
    beside = os.path.join(os.path.dirname(root()), "plugins")
    folders = (str(settings.PLUGINS_FOLDER), beside, os.path.join(root(), "plugins"))
    return list(dict.fromkeys(folders))


def plugin_folders() -> list[str]:
    """Anyone may write to a folder such as `/tmp`, so a stranger's `plugins` is passed over."""
    configured = str(settings.PLUGINS_FOLDER)
    owners = (0, os.geteuid(), os.stat(root()).st_uid if os.path.isdir(root()) else 0)
    found = filter(os.path.isdir, possible_plugin_folders())
    return [it for it in found if it == configured or os.stat(it).st_uid in owners]


def is_own(path: str) -> bool:
    """Whether a file is the user's own, and not part of Python or of an installed package."""
    if path.startswith(root() + os.sep) and (root() + os.sep).startswith(_INSTALLED):
        return True
    return os.path.isabs(path) and not path.startswith((*_INSTALLED, _STANDARD_LIBRARY))


def install() -> None:
    """Runs once, in the warm process."""
    _ignore_cached_bytecode()
    for manager in (plugins_manager, task_plugins_manager):
        name = "_load_plugins_from_plugin_directory"
        setattr(manager, name, _in_every_folder(getattr(manager, name)))
    if sys.prefix != sys.base_prefix:
        # As if the virtual environment had been activated, which is how Airflow is run.
        programs = os.path.dirname(sys.executable)
        os.environ["PATH"] = os.pathsep.join([programs, os.environ.get("PATH", os.defpath)])


def enter() -> None:
    """Runs in each fork, so that the warm process remembers nothing of what the folders hold."""
    for folder in (root(), *plugin_folders()):
        sys.path_importer_cache.pop(folder, None)
        if folder not in sys.path:
            sys.path.append(folder)


def load_plugins() -> None:
    """A plugin that fails is only logged, as in Airflow. Many are for its web pages alone."""
    if plugin_folders():
        task_plugins_manager.integrate_macros_plugins()


def _ignore_cached_bytecode() -> None:
    """Python would take an edit of the same size, within the same second, for no edit."""
    loader = importlib.machinery.SourceFileLoader
    cached = loader.get_code

    def get_code(self: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
        if is_own(self.path):
            return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
        return cached(self, name)

    setattr(loader, "get_code", get_code)


def _in_every_folder(load: Callable[..., Any]) -> Callable[..., Any]:
    def load_all(plugins_folder: str, **options: Any) -> tuple[list[Any], dict[str, str]]:
        found = [load(plugins_folder=it, **options) for it in plugin_folders()]
        errors = {file: error for _, errors in found for file, error in errors.items()}
        return [plugin for plugins, _ in found for plugin in plugins], errors

    return load_all


def loaded_files() -> list[str]:
    """The files of the user's modules that have been imported."""
    # Reading `__file__` as an attribute would wake modules that load lazily.
    modules = [it for it in list(sys.modules.values()) if issubclass(type(it), ModuleType)]
    files = (object.__getattribute__(it, "__dict__").get("__file__") for it in modules)
    return [it for it in files if isinstance(it, str) and is_own(it)]


def stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def stamps_of_loaded_files() -> dict[str, tuple[int, int, int] | None]:
    """What Airflow read as it started: its settings, and any modules that they name."""
    return {it: stamp(it) for it in (str(configuration.AIRFLOW_CONFIG), *loaded_files())}
