"""A value of 2 KB, like the one that `load values` uses."""

import random
from typing import TypedDict

ITEMS = 18
WORDS = ["steel", "cotton", "garden", "portable", "blue", "kitchen", "oak", "wireless", "lamp"]


class Item(TypedDict):
    sku: str
    name: str
    quantity: int
    price: float
    discount: int | None
    in_stock: bool


class Order(TypedDict):
    id: int
    steps: int
    items: list[Item]


def sample() -> Order:
    dice = random.Random(1)
    items = [
        Item(
            sku=f"SKU-{dice.getrandbits(32):08X}",
            name=" ".join(dice.choices(WORDS, k=4)),
            quantity=dice.randrange(1, 100),
            price=dice.randrange(100, 100_000) / 100,
            discount=dice.choice([None, dice.randrange(50)]),
            in_stock=dice.random() < 0.5,
        )
        for _ in range(ITEMS)
    ]
    return Order(id=1, steps=0, items=items)


def changed(order: Order) -> Order:
    items: list[Item] = [{**item, "quantity": item["quantity"] + 1} for item in order["items"]]
    return Order(id=order["id"], steps=order["steps"] + 1, items=items)
