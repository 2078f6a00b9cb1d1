"""Musher and its peers on one PostgreSQL server, with its default settings."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import report
from machine import Machine
from peer import HOST, Peer
from report import number

PEERS = {"durare": "durare", "dbos-rust": "DBOS, Rust", "dbos": "DBOS, Python"}
# A thousand in flight can cost a peer more than they gain, so each is given the best of these.
IN_FLIGHT = [16, 64, 1000]
WORKFLOWS = 100_000
# What Musher has cost the server so far.
COSTS = {
    "Rows in `runs`": "SELECT count(*) FROM musher.runs",
    "Rows in `events`": "SELECT count(*) FROM musher.events",
    "Bytes of tables and indexes": "SELECT pg_database_size(current_database())",
    "Bytes of WAL": "SELECT pg_current_wal_lsn() - '0/0'",
    "Transactions that wrote": "SELECT pg_current_xact_id()",
}
SERVER_CPU = "The server's CPU, µs"


def table(machine: Machine) -> str:
    with machine.case("on PostgreSQL") as data, server(data) as url:
        rows = {label: measure_peer(name, url, data, machine) for name, label in PEERS.items()}
        store = f"{url}/postgres"
        few = machine.load("chain --workflows 20000 --in-flight 16", store)
        before = costs(store, data)
        many = machine.load(f"chain --workflows {WORKFLOWS}", store)
        each = {
            name: (cost - before[name]) / WORKFLOWS for name, cost in costs(store, data).items()
        }
        orders = machine.load("values --bytes 2048 --workflows 30000", store)
    rates = [figures["workflows_per_s"] for figures in (few, many, orders)]
    ours = [*rates, many["rss_mib"]]
    heads = ["At 16 in flight", "At best", "With 2 KB values", "Engine's memory, MiB"]
    cells = [["Musher", *map(number, ours)]]
    for label, (*theirs, memory) in rows.items():
        leads = zip(theirs, rates, strict=True)
        shown = [f"{number(rate)} ({number(own / rate)}×)" for rate, own in leads]
        cells.append([label, *shown, number(memory)])
    each["The engine's CPU, µs"] = many["cpu_us_per_workflow"]
    costs_table = report.table(
        ["For each of Musher's workflows", ""], [[name, number(it)] for name, it in each.items()]
    )
    return f"{report.table([version(), *heads], cells)}\n\n{costs_table}"


def measure_peer(name: str, url: str, data: Path, machine: Machine) -> list[float]:
    """Its rates with 16 in flight, at best and with 2 KB values, and then its memory."""
    database = name.replace("-", "_")
    subprocess.run([program("createdb"), f"--maintenance-db={url}/postgres", database], check=True)
    with Peer(name, machine.cache, data, database=f"{url}/{database}") as peer:
        peer.start()
        peer.warm_up()
        rates = {count: peer.rate(count) for count in IN_FLIGHT}
        best = max(rates, key=rates.__getitem__)
        return [rates[16], rates[best], peer.rate(best, "order"), peer.rss_mib()]


def costs(url: str, folder: Path) -> dict[str, float]:
    psql = [program("psql"), url, "--no-psqlrc", "--tuples-only", "--command"]
    counts = {name: float(subprocess.check_output([*psql, sql])) for name, sql in COSTS.items()}
    postmaster = (folder / "data/postmaster.pid").read_text().split()[0]
    return counts | {SERVER_CPU: cpu_s(postmaster) * 1e6}


def cpu_s(parent: str) -> float:
    """The CPU time of a process and of its children, living or finished."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if parent in (stat.parent.name, fields[1]):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def server(folder: Path) -> Iterator[str]:
    """Runs a new server on a free port, and gives its URL."""
    # PostgreSQL does not run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    with socket.create_server((HOST, 0)) as probe:
        port = str(probe.getsockname()[1])
    initdb = [program("initdb"), "--no-sync", "--auth=trust", "--username=bench", "-EUTF8", "data"]
    subprocess.run(initdb, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)
    postgres = [program("postgres"), "-D", "data", "-h", HOST, "-p", port, "-k", ""]
    with subprocess.Popen(
        [*postgres, "--log_min_messages=panic"], cwd=folder, user=user
    ) as process:
        try:
            ask = [program("pg_isready"), "--quiet", "-h", HOST, "-p", port]
            while subprocess.run(ask).returncode:
                if process.poll() is not None:
                    raise RuntimeError(f"PostgreSQL did not start on port {port}")
                time.sleep(0.1)
            yield f"postgres://bench@{HOST}:{port}"
        finally:
            process.send_signal(signal.SIGINT)


def version() -> str:
    words = subprocess.check_output([program("postgres"), "--version"], text=True).split()
    return f"PostgreSQL {words[2]}"


def program(name: str) -> str:
    # Debian keeps the server's programs off the path.
    found = max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=None)
    found = found or shutil.which(name)
    if not found:
        raise SystemExit(f"`{name}` was not found; install the PostgreSQL server")
    return found
