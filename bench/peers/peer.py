"""Starts a peer's processes, tuned and with every commit synced, and sends it batches."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

import order

HERE = Path(__file__).resolve().parent
LIMIT_S = 120
# The comparison has a network namespace to itself, so these are free.
HOST, PORT, ADMIN_PORT, APP_PORT, NODE_PORT = "127.0.0.1", "7101", "7102", "7103", "7104"
RESTATE_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "RESTATE_DISABLE_TELEMETRY": "true",
    "RESTATE_LOGGING": "ERROR",
    "RESTATE_INGRESS__BIND_ADDRESS": f"{HOST}:{PORT}",
    "RESTATE_ADMIN__BIND_ADDRESS": f"{HOST}:{ADMIN_PORT}",
    "RESTATE_LOG_SERVER__ROCKSDB_DISABLE_WAL_FSYNC": "false",
}
RESTATE_FLAGS = f"""--no-logo --node-name bench --log-filter error --default-num-partitions 1
    --listen-mode tcp --bind-ip {HOST} --advertised-host {HOST} --bind-port {NODE_PORT}""".split()
# The default of 20 polls a second would put a floor of 50 ms under every step.
TEMPORAL_FLAGS = f"""server start-dev --headless --ip {HOST} --port {PORT} --log-level error
    --sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=FULL
    --dynamic-config-value frontend.enableServerVersionCheck=false
    --dynamic-config-value system.enableActivityEagerExecution=true
    --dynamic-config-value history.transferProcessorMaxPollRPS=1000""".split()


def commands(name: str, cache: Path, data: Path, database: str | None) -> list[list[str | Path]]:
    """The peer's server, if it has one, then its app."""
    python = cache / "venv/bin/python"
    if name in ("memable", "durare", "dbos-rust"):
        return [[cache / "rivals/target/release/peer-rivals", name, database or data]]
    if name == "duroxide":
        return [[cache / "duroxide/target/release/peer-duroxide", data]]
    if name == "dbos":
        return [[python, "-B", HERE / "dbos_app.py", database or f"sqlite:///{data}/store.db"]]
    if name == "temporal":
        server = cache / "temporalio-cli/bin/temporal"
        return [
            [server, *TEMPORAL_FLAGS, "--db-filename", data / "store.db"],
            [python, "-B", HERE / "temporal_app.py", f"{HOST}:{PORT}"],
        ]
    (server,) = cache.glob("restate/node_modules/@restatedev/restate-server-*/bin/restate-server")
    return [
        [server, *RESTATE_FLAGS, "--base-dir", data],
        [cache / "nodejs/bin/node", cache / "restate/app.mjs", PORT, ADMIN_PORT, APP_PORT],
    ]


class Peer:
    def __init__(self, name: str, cache: Path, data: Path, database: str | None = None) -> None:
        self._commands = commands(name, cache, data, database)
        self._data, self._log = data, cache / name
        self._processes: list[subprocess.Popen[str]] = []

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> float:
        """Returns the milliseconds until it has finished one new workflow."""
        began = time.monotonic()
        with self._log.with_suffix(".log").open("w") as log:
            for command in self._commands:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE if command is self._commands[-1] else log,
                    stderr=log,
                    cwd=self._data,
                    env=os.environ | RESTATE_SETTINGS | {"PEER_ORDER": json.dumps(order.sample())},
                    text=True,
                )
                self._processes.append(process)
        self.ask("chain", count=1)
        return (time.monotonic() - began) * 1e3

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        while self._processes:
            process = self._processes.pop()
            process.send_signal(how)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(LIMIT_S)
            process.kill()
            process.wait()

    def ask(
        self, verb: str, in_flight: int = 1, steps: int = 3, count: int = 10**9, seconds: int = 8
    ) -> tuple[float, list[float]]:
        """Runs a batch. Returns its seconds, and each workflow's milliseconds."""
        app = self._processes[-1]
        print(verb, in_flight, steps, count, seconds, file=app.stdin, flush=True)
        deadline = threading.Timer(LIMIT_S, app.kill)
        deadline.start()
        try:
            for line in app.stdout or []:
                if line.startswith("REPLY "):
                    elapsed, latencies = json.loads(line.removeprefix("REPLY "))
                    return elapsed, latencies
        finally:
            deadline.cancel()
        raise RuntimeError(f"the app exited or took over {LIMIT_S} s; see {self._log}.log")

    def warm_up(self) -> None:
        self.ask("chain", in_flight=8, seconds=3)

    def rate(self, in_flight: int, verb: str = "chain") -> float:
        """Three-step workflows a second, counting the time to finish the last."""
        seconds, done = self.ask(verb, in_flight)
        return len(done) / seconds

    def rss_mib(self) -> float:
        pages = sum(
            int(Path(f"/proc/{p.pid}/statm").read_text().split()[1]) for p in self._processes
        )
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def bytes_at_rest(self) -> int:
        """Stops the peer, and leaves out SQLite's write-ahead log by folding it in."""
        self.stop(signal.SIGTERM)
        for path in self._data.glob("*.db"):
            with contextlib.closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return sum(path.stat().st_size for path in self._data.rglob("*") if path.is_file())
