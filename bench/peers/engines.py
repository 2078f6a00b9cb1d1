"""The same workloads on each engine."""

import json
import statistics
import subprocess
import time

import report
from machine import Machine
from peer import Peer
from report import number

Figures = dict[str, float]

NAMES = {
    "musher": "Musher",
    "prototype": "Bare prototype",
    "memable": "memable",
    "durare": "durare, SQLite",
    "restate": "Restate",
    "dbos": "DBOS, SQLite",
    "duroxide": "duroxide, SQLite",
    "temporal": "Temporal, dev server",
}
COLUMNS = {
    "workflows_per_s": "Workflows/s",
    "lead": "Musher's lead",
    "orders_per_s": "With 2 KB values",
    "p50_ms": "Latency p50, ms",
    "steps_per_s": "Steps/s in one run",
    "bytes_per_workflow": "Bytes per workflow",
    "workflows": "Runs parked",
    "rss_mib": "Their memory, MiB",
    "restart_ms": "Restart with them, ms",
}
WORKLOADS = ["chain", "order", "latency", "long", "parked", "disk"]
# The programs that time themselves: for each workload, their arguments and the figures to keep.
SELF_TIMED = {
    "musher": {
        "chain": ("chain --workflows 1000000", ["workflows_per_s", "bytes_per_workflow"]),
        "order": ("values --bytes 2048", ["workflows_per_s"]),
        "latency": ("latency --workflows 3000", ["p50_ms"]),
        "long": ("long --steps 1000 --workflows 5", ["steps_per_s"]),
        "parked": ("parked --workflows 10000", ["workflows", "rss_mib", "restart_ms"]),
    },
    "prototype": {
        "chain": ("1000 200000", ["workflows_per_s", "bytes_per_workflow"]),
        "latency": ("1 3000", ["p50_ms"]),
    },
}


def measure(names: list[str], machine: Machine) -> dict[str, Figures]:
    results: dict[str, Figures] = {name: {} for name in names}
    # By workload, so that figures which are compared are taken close together.
    for workload in WORKLOADS:
        for name in names:
            with machine.noting_failure(f"{name} {workload}"):
                if name not in SELF_TIMED:
                    results[name] |= measure_peer(name, workload, machine)
                elif workload in SELF_TIMED[name]:
                    results[name] |= measure_program(name, workload, machine)
    return results


def measure_program(name: str, workload: str, machine: Machine) -> Figures:
    arguments, keys = SELF_TIMED[name][workload]
    if name == "musher":
        figures = machine.load(arguments)
    else:
        with machine.case(f"{name} {workload}") as data:
            program = machine.cache / "prototype/target/release/prototype"
            figures = json.loads(subprocess.check_output([program, data, *arguments.split()]))
    if workload == "order":
        return {"orders_per_s": figures["workflows_per_s"]}
    return {key: figures[key] for key in keys}


def measure_peer(name: str, workload: str, machine: Machine) -> Figures:
    with machine.case(f"{name} {workload}") as data, Peer(name, machine.cache, data) as peer:
        peer.start()
        if workload == "disk":
            empty = peer.bytes_at_rest()
            peer.start()
            _, done = peer.ask("chain", in_flight=64, seconds=5)
            return {"bytes_per_workflow": (peer.bytes_at_rest() - empty) / len(done)}
        if workload == "parked":
            # Only Restate can park them all in a time worth waiting.
            seconds = 60 if name == "restate" else 8
            _, done = peer.ask("park", in_flight=64, count=10_000, seconds=seconds)
            time.sleep(2)
            rss_mib = peer.rss_mib()
            peer.stop()
            return {"workflows": len(done), "rss_mib": rss_mib, "restart_ms": peer.start()}
        peer.warm_up()
        if workload == "latency":
            return {"p50_ms": statistics.median(peer.ask("chain", seconds=3)[1])}
        if workload == "long":
            return {"steps_per_s": 1000 / peer.ask("chain", steps=1000, count=1)[0]}
        # Temporal's development server takes minutes to drain a thousand.
        rate = peer.rate(250 if name == "temporal" else 1000, workload)
        return {"orders_per_s" if workload == "order" else "workflows_per_s": rate}


def rates(results: dict[str, Figures]) -> dict[str, float]:
    return {name: f["workflows_per_s"] for name, f in results.items() if "workflows_per_s" in f}


def table(results: dict[str, Figures]) -> str:
    rows, rate = [], rates(results)
    for name, figures in results.items():
        cells = {key: number(value) for key, value in figures.items()}
        if name != "musher" and {name, "musher"} <= rate.keys():
            cells["lead"] = f"{number(rate['musher'] / rate[name])}×"
        rows.append([NAMES[name], *(cells.get(key, "") for key in COLUMNS)])
    return f"{report.table(['', *COLUMNS.values()], rows)}\n\n{winners(results)}"


def winners(results: dict[str, Figures]) -> str:
    """Names each column in which a peer does better than Musher."""
    ours, sentences = results.get("musher", {}), []
    for key in ours.keys() - {"workflows"}:
        sign = 1 if key.endswith("_per_s") else -1
        better = [
            NAMES[name]
            for name, figures in results.items()
            if key in figures and sign * figures[key] > sign * ours[key] and name != "prototype"
        ]
        if better:
            sentences.append(f"Better than Musher in “{COLUMNS[key]}”: {'; '.join(better)}.")
    return "\n".join(sorted(sentences)) or "No peer does better than Musher in any column."


def chart(results: dict[str, Figures]) -> str:
    """The prototype is not an engine, and is left out."""
    bars = {NAMES[name]: rate for name, rate in rates(results).items() if name != "prototype"}
    title = "Three-step workflows a second, with every commit synced"
    return report.chart(title, bars, highlight=NAMES["musher"])
