"""Temporal's side of the comparison."""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from batch import Batch
from order import Order, changed, sample

ORDER = sample()
QUEUE = "bench"


@activity.defn
async def step(value: int) -> int:
    return value + 1


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, value: int, steps: int) -> int:
        limit = timedelta(minutes=1)
        for _ in range(steps):
            value = await workflow.execute_activity(step, value, start_to_close_timeout=limit)
        return value


@activity.defn
async def change(order: Order) -> Order:
    return changed(order)


@workflow.defn
class OrderChain:
    @workflow.run
    async def run(self, order: Order, steps: int) -> Order:
        limit = timedelta(minutes=1)
        for _ in range(steps):
            order = await workflow.execute_activity(change, order, start_to_close_timeout=limit)
        return order


@workflow.defn
class Sleeper:
    @workflow.run
    async def run(self) -> None:
        await asyncio.sleep(3600)


async def connect(address: str) -> Client:
    while True:
        try:
            return await Client.connect(address)
        except RuntimeError:
            await asyncio.sleep(0.02)


async def park(client: Client, name: str) -> None:
    handle = await client.start_workflow(
        Sleeper.run, id=name, task_queue=QUEUE, request_eager_start=True
    )
    async for event in handle.fetch_history_events(wait_new_event=True):
        if event.HasField("timer_started_event_attributes"):
            return
    raise AssertionError(f"{name} ended without sleeping")


async def chain(client: Client, name: str, value: int, steps: int) -> None:
    result = await client.execute_workflow(
        Chain.run, args=[value, steps], id=name, task_queue=QUEUE, request_eager_start=True
    )
    assert result == value + steps


async def order_chain(client: Client, name: str, steps: int) -> None:
    result = await client.execute_workflow(
        OrderChain.run, args=[ORDER, steps], id=name, task_queue=QUEUE, request_eager_start=True
    )
    assert result["steps"] == steps


async def slot(client: Client, batch: Batch) -> None:
    for name, value in batch.jobs():
        if batch.verb == "park":
            await park(client, name)
        elif batch.verb == "order":
            await order_chain(client, name, batch.steps)
        else:
            await chain(client, name, value, batch.steps)


async def main(address: str) -> None:
    client = await connect(address)
    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Chain, OrderChain, Sleeper],
        activities=[step, change],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=2000,
    ):
        while line := await asyncio.to_thread(sys.stdin.readline):
            batch = Batch(line)
            await asyncio.gather(*(slot(client, batch) for _ in range(batch.in_flight)))
            batch.reply()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
