"""Encrypting what may be secret before Musher stores it.

The key is Airflow's `fernet_key`. Where none is set, one is made and kept in Airflow's home, as
Airflow's own command would do.
"""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from airflow.configuration import AIRFLOW_HOME, conf
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

KEY_FILE = Path(AIRFLOW_HOME, "musher-fernet.key")


class Unreadable(Exception):
    pass


def seal(text: str) -> str:
    keys = _keys() or _make_key()
    return MultiFernet(keys).encrypt(text.encode(errors="surrogatepass")).decode()


def unseal(sealed: str) -> str:
    if keys := _keys():
        with suppress(InvalidToken):
            return MultiFernet(keys).decrypt(sealed).decode(errors="surrogatepass")
    raise Unreadable(
        "it was stored under another Fernet key; add that key to AIRFLOW__CORE__FERNET_KEY, after "
        f"a comma. If none was set, it is in {KEY_FILE.name}, in the AIRFLOW_HOME of that time"
    )


def _keys() -> list[Fernet]:
    """The first seals, and any may open."""
    keys = (conf.get("core", "fernet_key", fallback="") or "").split(",")
    with suppress(FileNotFoundError):
        keys.append(KEY_FILE.read_text())
    return [Fernet(it.strip()) for it in keys if it.strip()]


def _make_key() -> list[Fernet]:
    KEY_FILE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=KEY_FILE.parent) as draft:
        draft.write(Fernet.generate_key())
        draft.flush()
        os.fsync(draft.fileno())
        # Of two tasks that make one at once, the first wins.
        with suppress(FileExistsError):
            os.link(draft.name, KEY_FILE)
    folder = os.open(KEY_FILE.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
    return _keys()
