"""How the shop's imports know customers, orders and products. Events are read the same way."""

from typing import NamedTuple

import orjson
import sqlalchemy as sa

from buyagain.platforms.events import Platform
from buyagain.store import schema


class Conventions(NamedTuple):
    platform: Platform
    customers_by_number: bool  # Otherwise they go by their addresses, also where they have an account.
    shared_skus: frozenset[str]
    statuses: dict[str, str]  # As `--status` gave them.


def read_conventions(connection: sa.Connection, platform: Platform) -> Conventions:
    """Before any import, they are those of the platform's usual export."""
    stored = connection.scalars(sa.select(schema.layouts.c.answers).order_by(schema.layouts.c.first_serial))
    layouts = [one for one in map(orjson.loads, stored) if one.get("has_customer_ids") is not None]
    own = [one for one in layouts if one["platform"] == platform]
    # Shopify's numbers are in no other system's export. WooCommerce has too many exporters to know them all.
    # A shop that has moved to WooCommerce keeps its histories if it goes on knowing its customers by address.
    telling = own or ([] if platform == "shopify" else layouts)
    by_number = any(one["has_customer_ids"] for one in telling) if telling else platform == "woocommerce"
    shared_skus = frozenset(sku for one in layouts for sku in one["shared_ids"])
    statuses = {word.casefold(): meaning for one in layouts for word, meaning in one["statuses"].items()}
    return Conventions(platform, by_number, shared_skus, statuses)
