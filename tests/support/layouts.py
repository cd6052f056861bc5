"""One small shop's orders, to be written out in any layout."""

import csv
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tests.support.exports import orders_in

LAYOUTS = Path(__file__).parents[1] / "layouts"
NAMES = "Ada Quill", "Bo Fenn", "Cy Marsh", "Di Noor"
PRODUCTS = [
    ("OAT-1", "Oat milk", 2.1),
    ("RYE-2", "Rye loaf", 3.4),
    ("EGG-6", "Six eggs", 2.8),
    ("TEA-9", "Green tea", 4.5),
    ("JAM-3", "Plum jam", 3.9),
]
# The customer, the day and the hour, and the quantities by product.
_ORDERS = [
    (0, 3, 9, {0: 2, 1: 3}),
    (1, 4, 11, {2: 1, 3: 2, 0: 6}),
    (2, 13, 15, {4: 4}),
    (0, 17, 9, {1: 3, 0: 2}),
    (3, 18, 18, {3: 1, 4: 2}),
    (1, 21, 11, {0: 5, 2: 1}),
    (2, 25, 15, {4: 4, 1: 1}),
    (3, 28, 10, {3: 3, 2: 2}),
    (3, 28, 17, {3: 1, 0: 1, 1: 2}),
]


class Line(NamedTuple):
    order: int
    position: int
    id: int
    customer: str
    person: str
    email: str
    at: datetime
    product: int
    sku: str
    name: str
    quantity: int
    price: float

    @property
    def total(self):
        return round(self.quantity * self.price, 2)


def _lines():
    for order, (customer, day, hour, quantities) in enumerate(_ORDERS, 1001):
        who = f"K{customer + 1}", NAMES[customer], f"{NAMES[customer].split()[0].lower()}@example.com"
        for position, (product, quantity) in enumerate(quantities.items(), 1):
            sku, name, price = PRODUCTS[product]
            at = datetime.fromisoformat(f"2025-03-{day:02} {hour:02}:10")
            yield Line(order, position, order * 10 + position, *who, at, 71 + product, sku, name, quantity, price)


LINES = list(_lines())
ORDERS = [[line for line in LINES if line.order == order] for order in dict.fromkeys(line.order for line in LINES)]


def write_rows(path, header, rows, encoding="utf-8", delimiter=","):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    return path


def write_lines(path, layout, lines=LINES, **options):
    """`layout` is like "Order={order}|Day={at:%d.%m.%Y}": names and the formats of their cells."""
    columns = [column.split("=", 1) for column in layout.split("|")]
    rows = [[cell.format(**line._asdict(), total=line.total) for _, cell in columns] for line in lines]
    return write_rows(path, [name for name, _ in columns], rows, **options)


def assert_is_the_shop(data, quantities=True, prices=False):
    """Whatever the ids are, the same people have bought the same things on the same days."""
    product_numbers, customer_numbers, found = {}, {}, []
    by_time = sorted(orders_in(data).items(), key=lambda entry: (entry[1][0], entry[0][1]))
    for (customer, _), (time, items) in by_time:
        bought = [(product_numbers.setdefault(one, len(product_numbers)), quantity) for one, quantity in items]
        found.append((customer_numbers.setdefault(customer, len(customer_numbers)), time[:10], bought))
    assert found == [
        (customer, f"2025-03-{day:02}", [(one, quantity if quantities else 1) for one, quantity in bought.items()])
        for customer, day, _, bought in _ORDERS
    ]
    if prices:
        assert {round(float(price), 2) for price in data.lines.prices} == {price for *_, price in PRODUCTS}
