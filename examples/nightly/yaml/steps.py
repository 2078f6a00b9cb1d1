"""The work of the nightly load. Each step can be repeated for a date without harm."""

import csv
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen


def fetch(name: str) -> str:
    with urlopen(f"{os.environ['NIGHTLY_SOURCE']}/{name}", timeout=60) as answer:
        return str(answer.read(), "utf-8-sig")


def warehouse() -> sqlite3.Connection:
    return sqlite3.connect(Path(os.environ["NIGHTLY_HOME"], "warehouse.db"), timeout=60)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def list_tables() -> "list[str]":
    return list(json.loads(fetch("tables.json")))


def load(table: str, ds: str) -> int:
    header, *rows = csv.reader(fetch(f"{table}.csv").splitlines())
    name, columns = quoted(table), ", ".join(map(quoted, ["day", *header]))
    with closing(warehouse()) as db, db:
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
        db.execute(f"DELETE FROM {name} WHERE day = ?", [ds])
        db.executemany(
            f"INSERT INTO {name} VALUES (?{', ?' * len(header)})", [[ds, *row] for row in rows]
        )
    print(f"loaded {len(rows)} rows into {table}")
    return len(rows)


def check_quality(ds: str) -> None:
    query = """SELECT id FROM orders WHERE day = :day
               AND customer NOT IN (SELECT id FROM customers WHERE day = :day)"""
    with closing(warehouse()) as db:
        orphans = [row[0] for row in db.execute(query, {"day": ds})]
    if orphans:
        raise ValueError(f"these orders have no customer: {', '.join(orphans)}")
