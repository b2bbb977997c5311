"""Add each order's customer, fetched from an HTTP API. It needs aiohttp.

    python examples/enrich.py http://localhost:8080 orders.jsonl enriched.jsonl

An order is a line such as {"customer": 7, "total": 19.5}, and the API answers GET /customers/7
with JSON. Orders whose call fails are written to rejected.jsonl, beside the output.
"""

import os
import sys
from typing import Any
from urllib.parse import quote

import aiohttp

import flowmr as fm

Order = dict[str, Any]


def enriched(orders: fm.Flow[Order], api: str, rejected: str) -> fm.Flow[Order]:
    # Each worker opens one client, whose connections all of its calls share.
    client = fm.resource(lambda: aiohttp.ClientSession(raise_for_status=True))

    async def with_customer(order: Order) -> Order:
        session = await client.aget()
        customer = quote(str(order["customer"]), safe="")
        async with session.get(f"{api}/customers/{customer}") as response:
            return order | {"customer": await response.json()}

    return orders.map(with_customer, concurrency=32, rate=1000, on_error=fm.dead_letter(rejected))


if __name__ == "__main__":
    api, source, target = sys.argv[1:] if len(sys.argv) == 4 else sys.exit(__doc__)
    rejected = os.path.join(os.path.dirname(target), "rejected.jsonl")
    print(enriched(fm.read_jsonl(source), api, rejected).write_jsonl(target), "orders written")
