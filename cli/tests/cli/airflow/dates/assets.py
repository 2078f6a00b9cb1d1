"""DAGs that wait for assets. Each run writes what it saw to a file of its DAG's name."""

import json
import os
import time
from pathlib import Path

from airflow.sdk import DAG, Asset, AssetAlias, PartitionedAssetTimetable, task

OUT = Path(os.environ["OUT"])
ORDERS = Asset("orders", uri="s3://shop/orders", extra={"team": "sales"})
STOCK, PRICES, DAYS = Asset("stock"), Asset("prices"), Asset("days")
EXPORTS = AssetAlias("exports")


def note(name, value):
    with open(OUT / name, "a") as file:
        print(json.dumps(value), file=file)


def consumer(name, schedule, **arguments):
    with DAG(name, schedule=schedule, **arguments):

        @task
        def look(dag_run, triggering_asset_events):
            of_assets = {k: v for k, v in triggering_asset_events.items() if k != EXPORTS}
            events = [it for events in of_assets.values() for it in events]
            seen = sorted([it.asset.name, it.extra.get("n"), it.source_task_id] for it in events)
            note(name, [dag_run.run_type, dag_run.logical_date, dag_run.partition_key, seen])
            while name == "either" and not (OUT / "gate").exists():
                time.sleep(0.05)

        look()


consumer("either", Asset.ref(uri="s3://shop/orders") | STOCK, max_active_runs=1)
consumer("both", ORDERS & (PRICES | Asset("never")))
consumer("aliased", [EXPORTS])
consumer("by_day", PartitionedAssetTimetable(assets=DAYS))

with DAG("produce"):

    @task(outlets=[ORDERS, STOCK])
    def load(dag_run, outlet_events):
        outlet_events[ORDERS].extra = {"n": dag_run.conf["n"], "key": os.environ["SHOP_TOKEN"]}

    load()

with DAG("finish"):

    @task(outlets=[PRICES, EXPORTS, DAYS])
    def export(outlet_events, asset_state_store):
        outlet_events[EXPORTS].add(Asset("s3://shop/export.csv"), extra={"n": "file"})
        outlet_events[DAYS].add_partitions("monday")
        asset_state_store[PRICES].set("seen", {"rows": 2**60})

    @task(inlets=[Asset.ref(name="orders"), EXPORTS, PRICES])
    def read(inlet_events, asset_state_store):
        orders = inlet_events[Asset.ref(name="orders")]
        assert orders[-1].extra["key"] == os.environ["SHOP_TOKEN"]
        assert orders[-1].source_dag_run.state == "success"
        assert asset_state_store[PRICES].get("seen") == {"rows": 2**60}
        asset_state_store[PRICES].delete("seen")
        assert asset_state_store[PRICES].get("seen") is None
        exports = [it.asset.uri for it in inlet_events[EXPORTS]]
        note("read", [[it.extra["n"] for it in orders], orders[0].asset.extra, exports])

    export() >> read()
