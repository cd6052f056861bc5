"""Writes a file of requests for each route, about a sample of the shop's customers."""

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
GUEST_PREFIX = "benchmark-guest-"  # Orders are written only for customers whose ids start with this.
NEXT_BASKET = "GET /users/{}/next-basket"
_FIXED_PATHS = ("/users?prefix=1", "/products?search=an", "/model", "/activity", "/healthz", "/readyz", "/metrics", "/")


def sample_histories(database_url: str) -> dict[str, bytes]:
    with open_database(database_url) as database:
        all_ids = [customer_id for chunk in database.customers_in_chunks(50_000) for customer_id in chunk]
        ids = Random(0).sample(all_ids, min(len(all_ids), CUSTOMERS))
        return dict(zip(ids, database.histories(ids), strict=True))


def write_requests(database_url: str, histories: dict[str, bytes], folder: Path) -> dict[str, Path]:
    """Returns the files by route. Carts, products and new orders are all taken from each customer's last order."""
    with open_database(database_url) as database:
        product_ids = {key: product.id for key, product in database.products()}
        is_dated = database.shop().calendar == "dates"
    lines: dict[str, list[str]] = defaultdict(list, {f"GET {path}": [f"GET\t{path}"] for path in _FIXED_PATHS})

    def add(route: str, *path_ids: str, body: object = None) -> None:
        escaped_ids = [quote(path_id, safe="") for path_id in path_ids]
        line = route.replace(" ", "\t").format(*escaped_ids)
        lines[route].append(line if body is None else f"{line}\t{json.dumps(body)}")

    run_id = secrets.token_hex(4)  # A deleted order cannot be stored again, so each run needs new guests.
    customers = list(histories)
    for number, (customer, history) in enumerate(histories.items()):
        orders = unpack(history)
        last_order_keys = orders.products[orders.starts[-2] :].tolist()
        items = [{"product_id": product_ids[key]} for key in last_order_keys]
        cart = {"items": items[: (len(items) + 1) // 2]}
        product = items[-1]["product_id"]
        for route in ("next-basket", "next-basket?include_new=true", "next-basket?explain=true", "discover", "orders"):
            add(f"GET /users/{{}}/{route}", customer)
        if is_dated:
            add("GET /users/{}/due", customer)
        add("POST /users/{}/cart/next", customer, body=cart)
        add("POST /cart/next", body=cart)
        if number % BATCH == 0:
            batch = [{"user_id": user_id} for user_id in customers[number : number + BATCH]]
            add("POST /next-basket/batch", body={"requests": batch})
        for route in ("/similar", "/bought-with", ""):
            add(f"GET /products/{{}}{route}", product)
        add("PUT /products/{}", product, body={"available": None})
        add("PUT /products", body={"items": [item | {"available": None} for item in items]})

        # Each guest gets two orders. One is deleted, and the other is left for the guest's erasure.
        guest = f"{GUEST_PREFIX}{run_id}-{number // 2}"
        order = {"placed_at": f"2020-01-0{1 + number % 2}", "items": items}
        add("PUT /users/{}/orders/{}", guest, str(number), body=order)
        if number % 2:
            add("POST /users/{}/merge", guest, body={"user_id": f"{guest}-alias"})
            add("DELETE /users/{}/orders/{}", guest, str(number))
            add("DELETE /users/{}", guest)
    files = {route: folder / f"requests-{number}.txt" for number, route in enumerate(lines)}
    for route, path in files.items():
        path.write_text("\n".join(lines[route]))
    return files
