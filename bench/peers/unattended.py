"""`musher serve` left alone: with many waits, and then with many DAGs, edits and kills."""

import datetime
import json
import time
from collections.abc import Iterator
from pathlib import Path

import report
from machine import Machine
from peer import HOST
from pipelines import Musher, until
from report import number

WAITING_DAGS, WAITS_EACH, IDLE_S = 100, 100, 120
DAGS, MINUTES, EDITS_A_MINUTE, MINUTES_BETWEEN_KILLS = 200, 12, 20, 3

WAITING = """{name}:
  schedule: "@once"
  start_date: 2021-03-07
  catchup: true
  max_active_tasks: {waits}
  tasks:
"""
WAIT = "    wait{n}: {{operator: FileSensor, filepath: ../inbox/{n}, poke_interval: 60}}\n"
MINUTELY = """{name}:
  description: version {version}
  schedule: "* * * * *"
  start_date: {start}
  catchup: true
  tasks:
    note: {{operator: BashOperator, cwd: .., bash_command: "echo {name} {{{{ ts }}}} >> ledger"}}
"""


class Served(Musher):
    def start(self) -> None:
        (self.data / "store/console.json").unlink(missing_ok=True)
        options = ["--listen", f"{HOST}:0", "--keep", "1m", "--alert-command", "cat >&2"]
        self.spawn(*self.command("serve", str(self.data / "dags"), *options))
        until(lambda: (self.data / "store/console.json").exists())

    def kill(self) -> None:
        """Its tasks go on."""
        process = self.processes.pop()
        process.kill()
        process.wait()

    def define(self, name: str, text: str) -> None:
        (self.data / "dags").mkdir(exist_ok=True)
        (self.data / "draft").write_text(text)
        (self.data / "draft").replace(self.data / f"dags/{name}.yml")

    def count(self, status: str) -> int:
        words = ["list", "--json", "--workflow", "musher.dag", "--limit", "1000", "--status"]
        return len(self.ask(*self.command(*words, status)).splitlines())


def table(machine: Machine) -> str:
    with machine.case("waits for files") as data:
        waits = idle(Served(machine.cache, data))
    with machine.case("per-minute DAGs") as data:
        rows = list(soak(Served(machine.cache, data)))
        dates = check_ledger(data / "ledger")
    heads = ["Minute", "Disk, MiB", "Files and folders", "Memory, MiB"]
    return f"{waits}\n\n{report.table(heads, rows)}\n\nAll {dates:,} dates ran, and none ran twice."


def idle(server: Served) -> str:
    waits = "".join(WAIT.format(n=n) for n in range(WAITS_EACH))
    for name in (f"waiting{n}" for n in range(WAITING_DAGS)):
        server.define(name, WAITING.format(name=name, waits=WAITS_EACH) + waits)
    try:
        server.start()
        until(lambda: server.count("running") == WAITING_DAGS)
        time.sleep(30)
        cpu_s = server.cpu_s()
        time.sleep(IDLE_S)
        share, memory = (server.cpu_s() - cpu_s) / IDLE_S * 100, server.memory_mib()
        (server.data / "inbox").mkdir()
        for n in range(WAITS_EACH):
            (server.data / f"inbox/{n}").touch()
        # A wait that was not being looked at would not end.
        until(lambda: server.count("running") == 0)
        if server.count("failed,stalled") or not server.count("completed"):
            raise RuntimeError("the waits did not end well")
    finally:
        server.stop()
    total = WAITING_DAGS * WAITS_EACH
    return f"{total:,} waits took {number(share)}% of a core, and {number(memory)} MiB."


def soak(server: Served) -> Iterator[list[str]]:
    start = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M}:00"
    names = [f"minutely{n}" for n in range(DAGS)]

    def define(some: list[str], version: int) -> None:
        for name in some:
            server.define(name, MINUTELY.format(name=name, version=version, start=start))

    define(names, 0)
    try:
        server.start()
        for minute in range(1, MINUTES + 1):
            # One second after the tick, the runs are in full flight.
            time.sleep(61 - time.time() % 60)
            define(names[minute * EDITS_A_MINUTE % DAGS :][:EDITS_A_MINUTE], minute)
            if minute % MINUTES_BETWEEN_KILLS == 1:
                server.kill()
                server.start()
            time.sleep(max(0, 50 - time.time() % 60))
            if minute % MINUTES_BETWEEN_KILLS == 0:
                yield [str(minute), *sizes(server.data / "store"), number(server.memory_mib())]
        if json.loads(server.ask(*server.command("schedules", "--json")).split("\n")[0])["active"]:
            raise RuntimeError("the runs have fallen behind")
    finally:
        server.stop()


def sizes(folder: Path) -> list[str]:
    blocks = [path.stat().st_blocks for path in folder.rglob("*") if path.exists()]
    return [number(sum(blocks) / 2048), f"{len(blocks):,}"]


def check_ledger(path: Path) -> int:
    lines = path.read_text().splitlines()
    dates = {line.split()[1] for line in lines}
    if len(dates) < MINUTES or not len(lines) == len(set(lines)) == DAGS * len(dates):
        raise RuntimeError(f"{len(lines)} runs, {len(set(lines))} different, {len(dates)} dates")
    return len(lines)
