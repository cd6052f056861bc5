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

    @property
    def fields(self):
        """For a cell's format. `{status:paid/void}` is the first word in a purchase, and the second in `CALLED_OFF`."""
        same_order = [line for line in LINES + CALLED_OFF if line.order == self.order]
        return self._asdict() | {
            "total": self.total,
            "order_total": round(sum(line.total for line in same_order) + 4.95, 2),
            "order_lines": len(same_order),
            "phone": f"0171 234 560{self.customer[1]}",
            "status": _Either(self in CALLED_OFF),
            "odd": _Either(self.order % 2),
        }


class _Either(NamedTuple):
    position: int

    def __format__(self, words):
        return words.split("/")[self.position]


def _lines():
    for order, (customer, day, hour, quantities) in enumerate(_ORDERS, 1001):
        who = f"K{customer + 1}", NAMES[customer], f"{NAMES[customer].split()[0].lower()}@example.com"
        for position, (product, quantity) in enumerate(quantities.items(), 1):
            sku, name, price = PRODUCTS[product]
            at = datetime.fromisoformat(f"2025-03-{day:02} {hour:02}:10")
            yield Line(order, position, order * 10 + position, *who, at, 71 + product, sku, name, quantity, price)


LINES = list(_lines())
CALLED_OFF = [line._replace(order=1010, id=10_100 + line.position, at=line.at.replace(day=30)) for line in LINES[:2]]
ORDERS = [[line for line in LINES if line.order == order] for order in dict.fromkeys(line.order for line in LINES)]


def write_rows(path, header, rows, encoding="utf-8", delimiter=","):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    return path


def write_lines(path, layout, lines=LINES, **options):
    """`layout` is like "Order={order}|Day={at:%d.%m.%Y}": names and the formats of their cells."""
    columns = [column.split("=", 1) for column in layout.split("|")]
    rows = [[cell.format(**line.fields) for _, cell in columns] for line in lines]
    return write_rows(path, [name for name, _ in columns], rows, **options)


def assert_is_the_shop(data, quantities=True, prices=False):
    """Whatever the ids are, the same people have bought the same things on the same days."""
    product_numbers, customer_numbers, found = {}, {}, []
    by_time = sorted(orders_in(data).items(), key=lambda entry: (entry[1][0], entry[0][1]))
    for (customer, _), (time, items) in by_time:
        bought = [(product_numbers.setdefault(one, len(product_numbers)), quantity) for one, quantity in items]
        found.append((customer_numbers.setdefault(customer, len(customer_numbers)), time[:10], bought))
    expected = [
        (customer, f"2025-03-{day:02}", [(one, quantity if quantities else 1) for one, quantity in bought.items()])
        for customer, day, _, bought in _ORDERS
    ]
    assert found == expected, (found, data.skipped, data.answers)
    if prices:
        paid = {round(float(price), 2) for price in data.lines.prices[data.purchases[data.lines.orders]]}
        assert paid == {price for *_, price in PRODUCTS}, (paid, data.answers)
