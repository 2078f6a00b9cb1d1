"""DBOS's side of the comparison."""

import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy
from dbos import DBOS, SetWorkflowID

from batch import Batch
from order import Order, changed, sample

ORDER = sample()


@DBOS.step()
def step(value: int) -> int:
    return value + 1


@DBOS.workflow()
def chain(value: int, steps: int) -> int:
    for _ in range(steps):
        value = step(value)
    return value


@DBOS.step()
def change(order: Order) -> Order:
    return changed(order)


@DBOS.workflow()
def order_chain(order: Order, steps: int) -> Order:
    for _ in range(steps):
        order = change(order)
    return order


# Async, so that a sleeping workflow holds a task and not a thread.
@DBOS.workflow()
async def sleeper() -> None:
    await DBOS.sleep_async(3600)


def sync_every_commit(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")


def slot(batch: Batch) -> None:
    for name, value in batch.jobs():
        if batch.verb == "park":
            with SetWorkflowID(name):
                DBOS.start_workflow(sleeper)
            while not DBOS.list_workflow_steps(name):
                time.sleep(0.05)
        elif batch.verb == "order":
            with SetWorkflowID(name):
                assert order_chain(ORDER, batch.steps)["steps"] == batch.steps
        else:
            # A direct call is as durable as `start_workflow`, and saves a hand-off.
            with SetWorkflowID(name):
                assert chain(value, batch.steps) == value + batch.steps


def main(url: str) -> None:
    is_sqlite = url.startswith("sqlite:")
    if is_sqlite:
        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", sync_every_commit)
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url.replace("postgres://", "postgresql://", 1),
            "log_level": "ERROR",
            # Threads queue for a connection, and do not sleep in SQLite's busy handler.
            "sys_db_pool_size": 2 if is_sqlite else 20,
        }
    )
    DBOS.launch()
    for batch in map(Batch, sys.stdin):
        with ThreadPoolExecutor(batch.in_flight) as pool:
            list(pool.map(slot, [batch] * batch.in_flight))
        batch.reply()


if __name__ == "__main__":
    main(sys.argv[1])
