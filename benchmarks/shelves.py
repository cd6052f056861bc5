"""Measures two things that a mean score hides: whether substitutes fit, and whether a visitor's cart matters.

    python -m benchmarks.shelves WORK [PATTERNS]

WORK holds a database and a model. PATTERNS is a CSV file with a `product_id` and a model-labelled `pattern`.
A substitute fits if its name matches the pattern, and it is in the same department or in none.
"""

import csv
import re
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean

from buyagain.client import Client
from buyagain.schemas import Product
from tests.support.processes import Service

_NO_DEPARTMENT = (None, "missing")


def substitutes(client: Client, patterns: Path) -> None:
    fits = []
    with patterns.open() as file:
        for row in csv.DictReader(file):
            departments = (client.product(row["product_id"]).department, *_NO_DEPARTMENT)
            similar = [client.product(item.product_id) for item in client.similar(row["product_id"], limit=3).items]
            matches = [re.search(row["pattern"], one.name or "", re.IGNORECASE) for one in similar]
            fits.append(
                [bool(match) and one.department in departments for match, one in zip(matches, similar, strict=True)]
            )
    first, first_three = fmean(one[0] for one in fits), fmean(sum(one) / 3 for one in fits)
    print(f"Of {len(fits)} products, the first substitute fits for {first:.1%}, the first three for {first_three:.1%}.")


def best_sellers(client: Client) -> list[Product]:
    """A page of suggestions is short, so this takes them from a new visitor's longest basket."""
    items = client.next_basket("a new visitor", include_new=True, top=500).items
    return [client.product(item.product_id) for item in items]


def visitors_carts(client: Client) -> None:
    """Each cart holds one best seller. Sorting by probability shows what would lead without regard to popularity."""
    lists = [client.cart_next(None, [product.product_id]).items for product in best_sellers(client)]
    for title, firsts in {
        "as served": Counter(items[0].name for items in lists),
        "by probability": Counter(max(items, key=lambda item: item.probability).name for items in lists),
    }.items():
        commonest = firsts.most_common(3)
        share = sum(count for _, count in commonest) / len(lists)
        names = ", ".join(str(name) for name, _ in commonest)
        print(f"{title}: {len(firsts)} products lead the {len(lists)} lists, and three lead {share:.0%}: {names}")


if __name__ == "__main__":
    with Service(cwd=sys.argv[1]) as service, Client(service.url, timeout=60) as client:
        visitors_carts(client)
        for path in sys.argv[2:]:
            substitutes(client, Path(path))
