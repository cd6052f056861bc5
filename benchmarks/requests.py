"""For each route, a file of requests about a sample of the shop's customers."""

import json
import secrets
from collections import defaultdict
from pathlib import Path
from random import Random
from urllib.parse import quote

from buyagain.engine.history import unpack
from buyagain.store.opening import open_database

CUSTOMERS = 20_000
BATCH = 100
GUEST = "benchmark-guest-"  # writes are for customers whose ids start with this
NEXT_BASKET = "GET /users/{}/next-basket"
_PLAIN = ("/users?prefix=1", "/products?search=an", "/model", "/healthz", "/readyz", "/metrics", "/")


def sample_of(database_url: str) -> dict[str, bytes]:
    with open_database(database_url) as database:
        ids = [one for chunk in database.customers_in_chunks(50_000) for one in chunk]
        ids = Random(0).sample(ids, min(len(ids), CUSTOMERS))
        return dict(zip(ids, database.histories(ids), strict=True))


def write_requests(database_url: str, histories: dict[str, bytes], folder: Path) -> dict[str, Path]:
    """A cart is the first half of the customer's last order, and a product is one from that order."""
    with open_database(database_url) as database:
        ids = {key: product.id for key, product in database.products()}
    lines: dict[str, list[str]] = defaultdict(list, {f"GET {path}": [f"GET\t{path}"] for path in _PLAIN})

    def add(route: str, *values: str, body: object = None) -> None:
        line = route.replace(" ", "\t").format(*(quote(one, safe="") for one in values))
        lines[route].append(line if body is None else f"{line}\t{json.dumps(body)}")

    run, customers = secrets.token_hex(4), list(histories)
    for number, (customer, history) in enumerate(histories.items()):
        past, guest = unpack(history), f"{GUEST}{run}-{number // 2}"
        items = [{"product_id": ids[key]} for key in past.products[past.starts[-2] :].tolist()]
        cart, product = {"items": items[: (len(items) + 1) // 2]}, items[-1]["product_id"]
        for route in ("next-basket", "next-basket?include_new=true", "next-basket?explain=true", "discover", "orders"):
            add(f"GET /users/{{}}/{route}", customer)
        add("POST /users/{}/cart/next", customer, body=cart)
        add("POST /cart/next", body=cart)
        if number % BATCH == 0:
            add("POST /next-basket/batch", body={"requests": [{"user_id": one} for one in customers[number:][:BATCH]]})
        for route in ("/similar", "/bought-with", ""):
            add(f"GET /products/{{}}{route}", product)
        add("PUT /products/{}", product, body={"available": True})
        add(
            "PUT /users/{}/orders/{}",
            guest,
            str(number),
            body={"placed_at": f"2020-01-0{1 + number % 2}", "items": items},
        )
        if number % 2:
            add("DELETE /users/{}/orders/{}", guest, str(number))
            add("DELETE /users/{}", guest)
    files = {route: folder / f"requests-{number}.txt" for number, route in enumerate(lines)}
    for route, path in files.items():
        path.write_text("\n".join(lines[route]))
    return files
