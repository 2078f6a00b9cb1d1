"""Musher and Airflow itself, each serving the same Python DAG files with its default settings."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import postgres
import report
from machine import Machine
from peer import HOST
from report import number

CHAIN_TASKS, MAPPED_TASKS, FILES = 40, 1000, 500
IDLE_S = 40
LIMIT_S = 900

HEAD = "from airflow.sdk import dag, task\n\n@task\ndef add(n):\n    return n + 1\n\n"
CHAIN = """@dag("{name}", schedule=None)
def chain():
    n = 0
    for _ in range({tasks}):
        n = add(n)

chain()
"""
MAPPED = f"""@task
def numbers():
    return list(range({MAPPED_TASKS}))

@task
def check(results):
    assert sum(results) == sum(range({MAPPED_TASKS + 1}))

@dag(schedule=None)
def mapped():
    check(add.expand(n=numbers()))

mapped()
"""
ROWS = [
    f"{CHAIN_TASKS} tasks in a row, s",
    "Memory while idle, MiB",
    f"{MAPPED_TASKS:,} mapped tasks, s",
    f"Loading {FILES} new files, s",
    "CPU while idle with them, % of a core",
    "Memory while idle with them, MiB",
]


class Server:
    """The processes that serve one folder. `data` holds the folder, and all that they write."""

    def __init__(self, cache: Path, data: Path) -> None:
        self.cache, self.data = cache, data
        self.programs = cache / "airflow/bin"
        self.environment = os.environ | {
            "AIRFLOW_HOME": str(data),
            "PATH": f"{self.programs}:{os.environ['PATH']}",
        }
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        raise NotImplementedError

    def count_dags(self) -> int:
        raise NotImplementedError

    def run(self, dag: str) -> float:
        """The seconds that a triggered run takes. It must succeed."""
        raise NotImplementedError

    def spawn(self, *command: str) -> None:
        with (self.data / "server.log").open("ab") as log:
            process = subprocess.Popen(
                command, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)

    def ask(self, *command: str) -> str:
        return subprocess.check_output(
            command, env=self.environment, stderr=subprocess.DEVNULL, text=True, timeout=LIMIT_S
        )

    def stop(self) -> None:
        for folder in self.tree():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(folder.name), signal.SIGKILL)
        for process in self.processes:
            process.wait()

    def tree(self) -> list[Path]:
        """The folders in /proc of its processes and of their descendants."""
        found = [Path(f"/proc/{process.pid}") for process in self.processes]
        for folder in found:
            for children in folder.glob("task/*/children"):
                with contextlib.suppress(OSError):
                    found += [Path("/proc", child) for child in children.read_text().split()]
        return found

    def memory_mib(self) -> float:
        """Pages that processes share are counted once."""
        kib = 0
        for folder in self.tree():
            with contextlib.suppress(OSError, IndexError):
                kib += int((folder / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        return kib / 1024

    def cpu_s(self) -> float:
        ticks = 0
        for folder in self.tree():
            with contextlib.suppress(OSError):
                fields = (folder / "stat").read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")


class Musher(Server):
    def command(self, *words: str) -> list[str]:
        return [str(self.cache / "musher"), "--store", str(self.data / "store"), *words]

    def start(self) -> None:
        self.environment["MUSHER_PYTHON"] = str(self.programs / "python")
        self.spawn(*self.command("serve", str(self.data / "dags"), "--listen", f"{HOST}:0"))
        until(lambda: (self.data / "store/console.json").exists())

    def count_dags(self) -> int:
        return len(self.ask(*self.command("schedules", "--json")).splitlines())

    def run(self, dag: str) -> float:
        began = time.monotonic()
        self.ask(*self.command("trigger", dag, "--wait"))
        return time.monotonic() - began


class Airflow(Server):
    url = ""

    def start(self) -> None:
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        database = self.url.replace("postgres:", "postgresql+psycopg2:")
        self.environment |= {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
            # By default it looks for new files every five minutes, which is all we would time.
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5",
        }
        self.ask("airflow", "db", "migrate")
        self.spawn("airflow", "api-server", "--host", HOST, "--port", str(port))
        self.spawn("airflow", "scheduler", "--skip-serve-logs")
        self.spawn("airflow", "triggerer", "--skip-serve-logs")
        self.spawn("airflow", "dag-processor")
        until(lambda: is_listening(port))

    def sql(self, query: str) -> str:
        return self.ask(postgres.program("psql"), self.url, "-XAtc", query).strip()

    def count_dags(self) -> int:
        return int(self.sql("SELECT count(DISTINCT dag_id) FROM serialized_dag"))

    def run(self, dag: str) -> float:
        """By its own records, so the seconds that its command takes to start are left out."""
        self.ask("airflow", "dags", "trigger", dag)
        ended = f"FROM dag_run WHERE dag_id = '{dag}' AND end_date IS NOT NULL"
        until(lambda: self.sql(f"SELECT 1 {ended}") != "")
        if self.sql(f"SELECT state {ended}") != "success":
            raise RuntimeError(f"the run of {dag} failed")
        return float(self.sql(f"SELECT extract(epoch FROM end_date - queued_at) {ended}"))


def table(machine: Machine) -> str:
    with machine.case("Python DAGs on Musher") as data:
        ours = list(measure(Musher(machine.cache, data)))
    with machine.case("Python DAGs on Airflow") as data, postgres.server(data) as url:
        airflow = Airflow(machine.cache, data)
        airflow.url = f"{url}/postgres"
        theirs = list(measure(airflow))
        name = f"Airflow {airflow.ask('airflow', 'version').split()[-1]}"
    rows = [
        [row, number(own), number(other), f"{number(other / own)}×" if own else ""]
        for row, own, other in zip(ROWS, ours, theirs, strict=True)
    ]
    return report.table(["", "Musher", name, "Musher's lead"], rows)


def measure(server: Server) -> Iterator[float]:
    """A figure for each of the rows."""
    dags = server.data / "dags"
    dags.mkdir()
    (dags / "first.py").write_text(HEAD + CHAIN.format(name="first", tasks=2))
    (dags / "chain.py").write_text(HEAD + CHAIN.format(name="chain", tasks=CHAIN_TASKS))
    (dags / "mapped.py").write_text(HEAD + MAPPED)
    try:
        server.start()
        until(lambda: server.count_dags() == 3)
        server.run("first")
        yield server.run("chain")
        time.sleep(5)
        yield server.memory_mib()
        yield server.run("mapped")
        began = time.monotonic()
        for file in range(FILES):
            (dags / f"more{file}.py").write_text(HEAD + CHAIN.format(name=f"more{file}", tasks=5))
        until(lambda: server.count_dags() == 3 + FILES)
        yield time.monotonic() - began
        time.sleep(5)
        cpu_s = server.cpu_s()
        time.sleep(IDLE_S)
        yield (server.cpu_s() - cpu_s) / IDLE_S * 100
        yield server.memory_mib()
    finally:
        server.stop()


def until(has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + LIMIT_S
    while not has_happened():
        if time.monotonic() > deadline:
            raise RuntimeError(f"a step took over {LIMIT_S} seconds")
        time.sleep(0.5)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
