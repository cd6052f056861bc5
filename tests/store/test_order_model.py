"""Imports, PUTs, retries, cancellations, undos, merges, erasures and restores in any order, against a plain model.

The model knows which purchase each row and each PUT is about. The store has to work that out from ids and times.
"""

from datetime import date, timedelta
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from buyagain.errors import DeletedError, InputError
from buyagain.store import schema
from buyagain.store.undo import MAX_UNDOS
from tests.support.store import HEADER, NO_IDS, Store, export

ANN, BEN, GUEST = CUSTOMERS = "customer-ann", "customer-ben", "customer-guest"


class Purchase(NamedTuple):
    customers: tuple[str, ...]  # An export may give it to any of these. The API knows it by the first.
    order_id: str
    time: str
    product: str
    by_api: bool = True


PURCHASES = [
    Purchase((ANN,), "1001", "2025-12-01 18:30", "tea"),
    Purchase((BEN,), "1002", "2025-12-02 18:30", "tea"),
    Purchase((GUEST, ANN), "1003", "2025-12-03 09:15", "jam", by_api=False),
    # A till's receipts, whose numbers start again each day.
    Purchase((ANN,), "17", "2025-12-04 10:00", "milk", by_api=False),
    Purchase((ANN,), "17", "2025-12-05 09:50", "milk", by_api=False),
    Purchase((BEN,), "17", "2025-12-04 10:00", "rye", by_api=False),
]


class Claim(NamedTuple):
    """What one export or PUT said of a purchase. The fields up to `arrival` say which of two wins."""

    day: int
    cancelled: bool
    from_api: bool
    arrival: int
    purchase: Purchase
    customer: str
    quantity: int
    has_id: bool = True
    has_time: bool = True


class Model:
    def __init__(self):
        self.claims, self.imports, self.owners = [], [], {one: one for one in CUSTOMERS}
        self.gone, self.erased, self.undoable = set(), set(), 0

    def add(self, claim):
        if claim.customer not in self.erased:
            self.claims.append(claim)

    def claims_on(self, purchase):
        """A row without an id counts only as long as nothing with an id has been said."""
        claims = [claim for claim in self.claims if claim.purchase == purchase and purchase not in self.gone]
        return [claim for claim in claims if claim.has_id] or claims

    def orders(self, customer):
        found = []
        for purchase in PURCHASES:
            latest = max(claims := self.claims_on(purchase), default=None)
            if latest and not latest.cancelled and self.owners[latest.customer] == self.owners[customer]:
                timed = any(one.has_time and self.owners[one.customer] == self.owners[customer] for one in claims)
                items = purchase.product + f"*{latest.quantity}" * (latest.quantity != 1)
                found.append((purchase.time if timed else purchase.time[:10], items))
        return sorted(found)

    def erase(self, customer):
        ids = {one for one in CUSTOMERS if self.owners[one] == self.owners[customer]}
        self.gone |= {one for one in PURCHASES if (claims := self.claims_on(one)) and max(claims).customer in ids}
        self.claims = [claim for claim in self.claims if claim.customer not in ids]
        self.erased |= ids
        self.owners |= {one: one for one in ids}


def day_text(day):
    return str(date(2025, 12, 10) + timedelta(day))


days, quantities, customers = st.integers(0, 3), st.integers(1, 3), st.sampled_from(CUSTOMERS)
statuses = st.sampled_from(["paid", "paid", "paid", "cancelled", "failed", "zero"])
rows = st.dictionaries(st.sampled_from(PURCHASES), st.tuples(st.integers(0, 1), quantities, statuses), min_size=1)
exports = st.tuples(rows, days, st.sampled_from(["ids", "ids", "dates alone", "no ids"]))


def machine_on(store):
    class Orders(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.model, self.puts, self.arrivals, self.last_files = Model(), [], 0, None
            with store.database.transaction() as connection:
                for table in set(schema.metadata.tables.values()) - {schema.shop}:
                    connection.execute(table.delete())

        @rule(files=st.lists(exports, min_size=1, max_size=2))
        def import_exports(self, files):
            texts, claims = [], []
            for said, day, style in files:
                self.arrivals += 1
                # A sale to nobody sets the export's time, and one that differs makes each import a new one.
                lines = [
                    f",{'9,' * (style != 'no ids')}{day_text(day)},tea",
                    f"other,{'5000,' * (style != 'no ids')}2025-11-01,tea,{self.arrivals}",
                ]
                for purchase, (which, quantity, status) in said.items():
                    if style == "no ids" and (len(purchase.customers) > 1 or purchase.product == "rye"):
                        continue
                    customer = purchase.customers[which % len(purchase.customers)]
                    order_id = f"{purchase.order_id}," * (style != "no ids")
                    time = purchase.time[:10] if style == "dates alone" else purchase.time
                    cells = "0,paid" if status == "zero" else f"{quantity},{status}"
                    lines.append(f"{customer},{order_id}{time},{purchase.product},{cells}")
                    facts = purchase, customer, quantity, style != "no ids", style != "dates alone"
                    claims.append(Claim(day, status != "paid", False, self.arrivals, *facts))
                texts.append(export(*lines, header=NO_IDS if style == "no ids" else HEADER))
            store.import_files(*texts)
            for claim in claims:
                self.model.add(claim)
            self.model.imports.append(claims)
            self.model.undoable = min(self.model.undoable + 1, MAX_UNDOS)

        @rule(purchase=st.sampled_from([one for one in PURCHASES if one.by_api]), day=days, quantity=quantities)
        def put(self, purchase, day, quantity):
            self.puts.append((purchase, day, quantity))
            self.arrivals += 1
            customer, items = purchase.customers[0], f"{purchase.product}*{quantity}"
            if purchase in self.model.gone or customer in self.model.erased:
                with pytest.raises(DeletedError):
                    store.put(customer, purchase.order_id, purchase.time, items, day_text(day))
                return
            status = store.put(customer, purchase.order_id, purchase.time, items, day_text(day))
            self.model.add(Claim(day, False, True, self.arrivals, purchase, customer, quantity))
            latest = max(self.model.claims_on(purchase))
            assert (status == "outdated") == (latest.cancelled or latest.quantity != quantity)

        @precondition(lambda self: self.puts)
        @rule(data=st.data())
        def retry(self, data):
            self.put(*data.draw(st.sampled_from(self.puts)))

        @rule(purchase=st.sampled_from(PURCHASES))
        def delete(self, purchase):
            latest = max(self.model.claims_on(purchase), default=None)
            if latest and latest.has_id and not latest.cancelled:
                for order_id, time, items in store.orders(latest.customer):
                    if time[:10] == purchase.time[:10] and items.startswith(purchase.product):
                        store.delete(latest.customer, order_id)
                self.model.gone.add(purchase)

        @rule()
        def undo(self):
            if not self.model.undoable:
                with pytest.raises(InputError, match="no import to undo"):
                    store.undo()
                return
            store.undo()
            undone, self.model.undoable = self.model.imports.pop(), self.model.undoable - 1
            self.model.claims = [claim for claim in self.model.claims if claim not in undone]

        @rule(customer=customers, other=customers)
        def merge(self, customer, other):
            store.merge(customer, other)
            owners = self.model.owners
            owners |= {one: owners[customer] for one in CUSTOMERS if owners[one] == owners[other]}

        @rule(customer=customers)
        def erase(self, customer):
            ids = [one for one in CUSTOMERS if self.model.owners[one] == self.model.owners[customer]]
            store.erase(customer)
            self.model.erase(customer)
            assert not any(one in store.dump() for one in ids)

        @rule()
        def back_up_and_restore(self):
            store.restore(store.backup())

        @invariant()
        def agrees_with_the_model(self):
            for customer in CUSTOMERS:
                assert sorted(order[1:] for order in store.orders(customer)) == self.model.orders(customer)

    return Orders


def test_any_sequence_of_writes_gives_what_the_model_does(database_url, tmp_path):
    with Store(database_url, tmp_path) as store:
        run_state_machine_as_test(
            machine_on(store),
            settings=settings(max_examples=10 if "sqlite" in database_url else 5, stateful_step_count=20),
        )
