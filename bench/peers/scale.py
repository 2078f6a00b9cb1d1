"""Musher against itself, small and large."""

from typing import Any, NamedTuple

import report
from machine import Machine
from report import number


class Case(NamedTuple):
    arguments: str
    # Names the figures to show.
    text: str
    # A figure to divide by that of the case before.
    ratio: str | None = None


CHAIN = "{workflows_per_s} workflows/s, {cpu_us_per_workflow} µs of CPU each"
STEPS = "{steps_per_s} steps/s"
FAN_OUT = "{seconds_per_workflow} s each"
STEADY = "p50 {p50_ms} ms, p99 {p99_ms} ms"
READS = "a history in {history_ms} ms, a page from anywhere in {any_page_ms} ms"
SCALE = [
    Case("chain --workflows 100000", CHAIN),
    Case("chain --workflows 1000000", CHAIN, "workflows_per_s"),
    Case("latency", STEADY + ", {syncs_per_workflow} syncs each"),
    Case("steady --rate 5000 --seconds 10", STEADY),
    Case("steady --rate 5000 --seconds 10 --retention 2", STEADY, "p99_ms"),
    Case("long --steps 1000 --workflows 20", STEPS),
    Case("long --steps 20000", STEPS, "steps_per_s"),
    Case("fan-out --steps 10000 --workflows 20", FAN_OUT),
    Case("fan-out --steps 100000 --workflows 2", FAN_OUT, "seconds_per_workflow"),
    Case("parked --workflows 1000000", "{idle_cpu_percent}% CPU idle, restart in {restart_ms} ms"),
    Case("restart --workflows 1000000", "restart in {restart_ms} ms"),
    Case("timers --workflows 1000000", "{timers_per_s} fire a second; new runs' p99 {p99_ms} ms"),
    Case("overload --workflows 1000000", "{workflows_per_s} workflows/s, {refusals} refusals"),
    Case("reads --workflows 10000", READS),
    Case("reads --workflows 1000000", READS, "any_page_ms"),
]
VALUE = (
    "{cpu_against_serde} times the CPU of serde alone;"
    " {written_per_input_byte} bytes written for each byte of input"
)
RESTARTED = "{restarted_rss_mib} MiB after a restart"
BYSTANDER = (
    "a small run takes at most {replay_wait_ms} ms beside a replay of {replay_ms} ms,"
    " {slow_code_wait_ms} ms beside slow code, and {large_value_wait_ms} ms beside 64 MB;"
    " {stored_per_binary_byte} bytes stored for each byte of a `Binary`"
)
VALUES = [
    Case("values --bytes 2048", VALUE),
    Case("values --bytes 65536", VALUE),
    Case("values --bytes 1000000", VALUE),
    Case("waiting --workflows 6400", RESTARTED),
    Case("waiting --workflows 64000", RESTARTED, "rss_mib"),
    Case("parked --bytes 100000 --workflows 6400", RESTARTED),
    Case("parked --bytes 100000 --workflows 64000", RESTARTED, "rss_mib"),
    Case("agent", "{disk_mb} MB of disk for a transcript of {transcript_mb} MB, in {seconds} s"),
    Case("bystander", BYSTANDER),
]
SERVICES = [
    Case(
        "streams --seconds 20",
        "{items_per_s} items/s, " + STEADY + "; for each item {cpu_us_per_item} µs of CPU and"
        " {bytes_per_item} bytes; {items_per_sync} items to a sync",
    ),
    Case(
        "queued --workflows 1000000",
        "{backlog_rss_mib} MiB with all queued; the other tenant is done in {other_tenant_ms} ms,"
        " and the backlog at {workflows_per_s} workflows/s",
    ),
]
FAR = [
    Case("chain --workflows 100000", CHAIN),
    Case("chain --workflows 10000000", CHAIN, "workflows_per_s"),
    Case("long --steps 1000 --workflows 20", STEPS),
    Case("long --steps 200000", STEPS, "steps_per_s"),
]
SHORT = "steady --rate 5000 --seconds 10"
SOAK_MINUTES = 10
SOAK = f"steady --rate 5000 --seconds {SOAK_MINUTES * 60} --retention 60"


def table(machine: Machine, cases: list[Case] = SCALE) -> str:
    rows = []
    figures: dict[str, Any] = {}
    for case in cases:
        before, figures = figures, {}
        with machine.noting_failure(f"`load {case.arguments}`"):
            figures = machine.load(case.arguments)
            text = case.text.format_map({key: shown(value) for key, value in figures.items()})
            key = case.ratio if before else None
            ratio = f"{number(figures[key] / before[key])}×" if key else ""
            rows.append([f"`{case.arguments}`", text, ratio, number(figures["rss_mib"])])
    return report.table(["`load`", "Result", "Against the row above", "Peak MiB"], rows, labels=2)


def values(machine: Machine) -> str:
    return table(machine, VALUES)


def services(machine: Machine) -> str:
    return table(machine, SERVICES)


def far(machine: Machine) -> str:
    return table(machine, FAR)


def soak(machine: Machine) -> str:
    short, figures = machine.load(SHORT), machine.load(SOAK)
    rows = []
    for name, key in [("Disk, MiB", "disk_mib_over_time"), ("Memory, MiB", "rss_mib_over_time")]:
        each_minute = len(figures[key]) // SOAK_MINUTES
        rows.append([name, *map(number, figures[key][each_minute - 1 :: each_minute])])
    minutes = report.table(["Minute", *map(str, range(1, SOAK_MINUTES + 1))], rows)
    latency = STEADY.format_map({key: shown(value) for key, value in figures.items()})
    ratio = number(figures["p99_ms"] / short["p99_ms"])
    return (
        f"`load {SOAK}`: {latency}.\nThat is {ratio} times the p99 of `load {SHORT}`.\n\n{minutes}"
    )


def shown(value: object) -> str:
    return number(value) if isinstance(value, int | float) else str(value)
