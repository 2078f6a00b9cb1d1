"""Measures one section of docs/performance.md. Run it through ../compare, which installs."""

import argparse
import signal
import sys
from pathlib import Path

import engines
import events
import pipelines
import postgres
import report
import scale
import unattended
from machine import Machine

DOCS = Path(__file__).resolve().parents[2] / "docs"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--peers", required=True)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("section")
    options = parser.parse_args()
    # Unwinds, so that the peer is stopped and its data deleted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    machine = Machine(options.cache)
    if options.section == "peers":
        results = engines.measure(options.peers.split(","), machine)
        table = engines.table(results)
        if options.write:
            (DOCS / "speed.svg").write_text(engines.chart(results), encoding="utf-8")
    else:
        sections = {
            "scale": scale.table,
            "values": scale.values,
            "services": scale.services,
            "far": scale.far,
            "soak": scale.soak,
            "events": events.table,
            "postgres": postgres.table,
            "airflow": pipelines.table,
            "serve": unattended.table,
        }
        table = sections[options.section](machine)
    text = f"{table}\n\n{machine.describe()}"
    print(text, end="\n\n")
    if options.write:
        report.replace_section(DOCS / "performance.md", options.section, text)
    sys.exit(1 if machine.failures else 0)


if __name__ == "__main__":
    main()
