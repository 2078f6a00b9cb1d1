"""What importing a file looks at, so that it is read again when any of that changes."""

from __future__ import annotations

import os
import sys
from typing import Any

from musher_airflow import folder

SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/", "/usr/share/")
OUTSIDE_EVENTS = frozenset(
    {"socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system"}
)


class Inputs:
    def __init__(self) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.asks_outside = False
        """Whether it used the network or ran a program, whose answers cannot be watched."""
        self.is_watching = True
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_watching:
            return
        if event in OUTSIDE_EVENTS:
            self.asks_outside = self.asks_outside or _is_for_own_code()
        elif event in ("open", "os.listdir", "os.scandir"):
            if not isinstance(arguments[0], (str, bytes, os.PathLike)):
                return
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self.written.add(path)
            # The import system lists a folder to find a module, which is no reason to watch it.
            elif event == "open" or "importlib" not in sys._getframe(1).f_code.co_filename:
                self.read.add(path)

    def finish(self, has_failed: bool) -> list[str]:
        self.is_watching = False
        # A file that rewrites what it reads would be read again without end.
        paths = {it for it in self.read - self.written if folder.is_own(it)}
        paths = {it for it in paths if not it.startswith(SYSTEM_FOLDERS)}
        if has_failed:
            # A module that was missing may yet appear in any folder that was searched.
            paths.update(it for it in sys.path_importer_cache if folder.is_own(it + os.sep))
            paths.update(sys.path, folder.possible_plugin_folders())
        return sorted(paths)


def _is_for_own_code() -> bool:
    """Libraries run programs as they are imported, to learn about the machine."""
    frame: Any = sys._getframe()
    while frame is not None:
        if folder.is_own(frame.f_code.co_filename):
            return True
        if frame.f_code.co_name == "<module>":
            return False
        frame = frame.f_back
    return False
