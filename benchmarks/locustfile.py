"""Simulates a storefront: 95% next-basket reads and 5% new orders. The orders are stored, so use a scratch database.

locust -f benchmarks/locustfile.py --host http://localhost:8000 --customers ids.txt
"""

import random
import uuid
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from locust import FastHttpUser, events, task


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    parser.add_argument("--customers", default="", help="A file of URL-escaped ids. The default is 1 to 2,000.")
    parser.add_argument("--api-key", default="", is_secret=True, help="A write key, if the service has keys.")


@cache
def customers(path: str) -> list[str]:
    return Path(path).read_text().split() if path else [str(number) for number in range(1, 2_001)]


class Storefront(FastHttpUser):
    def on_start(self) -> None:
        options = self.environment.parsed_options
        self.ids = customers(options.customers)
        self.products = ["1"]  # An order holds the products of the last basket that was not empty.
        self.headers = {"Authorization": f"Bearer {options.api_key}"} if options.api_key else {}

    @task(19)
    def next_basket(self) -> None:
        user_id = random.choice(self.ids)
        response = self.client.get(f"/users/{user_id}/next-basket", name="next-basket", headers=self.headers)
        if response.status_code == 200:
            self.products = [item["product_id"] for item in response.json()["items"]] or self.products

    @task(1)
    def order(self) -> None:
        items = [{"product_id": product} for product in self.products]
        path = f"/users/{random.choice(self.ids)}/orders/{uuid.uuid4()}"
        body = {"placed_at": datetime.now(UTC).isoformat(), "items": items}
        self.client.put(path, json=body, name="order", headers=dict(self.headers))
