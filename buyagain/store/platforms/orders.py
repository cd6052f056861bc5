"""Applies the events of one order. The result does not depend on their order of arrival, or on repeats."""

from dataclasses import replace
from typing import Literal

import sqlalchemy as sa

from buyagain import clock
from buyagain.engine.history import END_OF_TIME, MINUTE
from buyagain.errors import InputError
from buyagain.limits import MAX_HOURS_AHEAD
from buyagain.platforms.events import OrderEvent, OrderRemoval, RefundEvent, Variant, qualified
from buyagain.store import schema
from buyagain.store.live import Item, NewOrder, Write
from buyagain.store.orders.moves import Held
from buyagain.store.orders.versions import NEVER, State
from buyagain.store.platforms import placing
from buyagain.store.platforms.accounts import Accounts
from buyagain.store.platforms.conventions import Conventions
from buyagain.store.platforms.known_orders import Facts, KnownLine, KnownOrder, KnownRefund, read_known_orders
from buyagain.store.platforms.listings import Listings
from buyagain.store.platforms.placing import Clue
from buyagain.vocabulary.statuses import Meaning, meaning_of_order

Status = Literal["applied", "unchanged", "outdated", "ignored"]

# WooCommerce sends queued events side by side, so one may overtake another by this much.
_OVERTAKING = 10 * MINUTE
_STATES = {Meaning.PURCHASE: State.PLACED, Meaning.UNPAID: State.UNPAID}


class OrderEvents:
    def __init__(self, write: Write, conventions: Conventions, order_id: str) -> None:
        self._write, self._conventions, self._order_id = write, conventions, order_id
        self._accounts = Accounts(write, conventions)
        platform_id = qualified(conventions.platform, order_id)
        found = read_known_orders(write.connection, schema.platform_orders.c.platform_id == platform_id)
        self._known = found[0] if found else KnownOrder(platform_id)
        self.sale: NewOrder | None = None  # This is set if the event has made the order a purchase.

    def update(self, event: OrderEvent) -> Status:
        known, before = self._known, self._known.as_row()
        clue = self._clue(event)
        updated_at = clock.to_engine_time(event.updated_at, self._write.shop.zone)[0]
        if max(clue.placed_at or 0, updated_at) > clock.latest_possible():
            raise InputError(f"the order's times must not be more than {MAX_HOURS_AHEAD} hours in the future")
        if known.facts.is_gone:
            return "ignored"
        held = placing.locate(self._write, known, clue)
        if not held and (not clue.customer_ids or self._is_erased(clue)):
            return "ignored"
        customer_id = self._accounts.customer_of(event.account, event.addresses)
        held = placing.locate(self._write, known, clue)  # A link may have merged its ledger into another.
        for refund in event.refunds:
            self._add_refund(refund)
        is_back = self._leave_the_bin(updated_at, event.is_restored)
        facts = self._facts_of(event, clue, updated_at)
        wins_a_tie = not event.is_first or facts.lines == known.facts.lines
        is_newest = (facts.precedence, wins_a_tie) > (known.facts.precedence, False)
        is_newest |= is_back and facts.updated_at == known.facts.updated_at
        if is_newest:
            known.facts, known.placed_at = facts, clue.placed_at
            self._take_ids(clue)
        if known.as_row() == before and held:
            return "unchanged" if is_newest else "outdated"
        if held and (not is_newest or self._has_moved_since(held)):
            customer_id = None
        if not self._store(held, customer_id):
            return "ignored"
        if is_newest and facts.state == State.PLACED and not facts.binned_at and not (held and held.order.is_served):
            items = [Item(line.product_id, line.quantity, line.price) for line in facts.lines]
            self.sale = NewOrder(known.customer_id, known.order_id, known.placed_at or 0, facts.offset, items, None)
        return "applied" if is_newest or is_back else "outdated"

    def refund(self, event: RefundEvent) -> Status:
        """One whose order has not arrived waits for it."""
        if self._known.facts.is_gone or not event.lines:
            return "ignored"
        if event.refund_id in self._known.facts.refunds:
            return "unchanged"
        self._add_refund(event)
        return "applied" if self._store(placing.locate(self._write, self._known, Clue([]))) else "ignored"

    def remove(self, event: OrderRemoval) -> Status:
        known, facts = self._known, self._known.facts
        if facts.is_gone:
            return "unchanged"
        clue = self._clue(event.order) if event.order else Clue(self._ids_in_exports())
        held = placing.locate(self._write, known, clue)
        self._take_ids(clue)
        if event.is_for_good:
            if held:
                placing.remove(self._write, held)
            known.placed_at = known.placed_at or clue.placed_at
            self._forget()
            return "applied"
        if facts.binned_at and not (held and held.order.is_served):
            return "unchanged"
        is_taken_back = clock.now() < (facts.early_restore_at or NEVER) + _OVERTAKING
        facts.early_restore_at = None
        if not is_taken_back:
            facts.binned_at, facts.awaits_restore = clock.now(), True
        self._store(held)
        return "outdated" if is_taken_back else "applied"

    def restore(self) -> Status:
        facts = self._known.facts
        if not facts.binned_at:
            return "unchanged"
        facts.binned_at, facts.awaits_restore = None, False
        return "applied" if self._store(placing.locate(self._write, self._known, Clue([]))) else "ignored"

    def _clue(self, event: OrderEvent) -> Clue:
        placed_at, offset = clock.to_engine_time(event.placed_at, self._write.shop.zone)
        order_ids = [event.number] if self._conventions.platform == "shopify" else [event.number, event.order_id]
        customer_ids = [*self._accounts.ids_of(event.account), *event.addresses]
        customer_ids += event.account.addresses if event.account else []
        other_spellings = [one for one in (event.order_id, event.number.removeprefix("#")) if one not in order_ids]
        return Clue(
            list(dict.fromkeys(order_ids)), list(dict.fromkeys(customer_ids)), placed_at, offset, other_spellings
        )

    def _ids_in_exports(self) -> list[str]:
        """For an event that has only an id. WooCommerce's is the order's number too, unless a plugin makes those."""
        if self._known.ids or self._conventions.platform == "shopify":
            return []
        has_own_numbers = sa.exists().where(schema.platform_orders.c.other_id > "")
        return [] if self._write.connection.scalar(sa.select(has_own_numbers)) else [self._order_id]

    def _take_ids(self, clue: Clue) -> None:
        ids = list(dict.fromkeys([*self._known.ids[:1], *clue.order_ids, *self._known.ids[1:]]))
        self._known.order_id, self._known.other_id, *_ = *ids, "", ""

    def _is_erased(self, clue: Clue) -> bool:
        refuses, ids = self._write.tombstones.refuses, clue.customer_ids
        return any(refuses(one, order_id, clue.placed_at or 0, ids) for one in ids for order_id in clue.order_ids)

    def _has_moved_since(self, held: Held) -> bool:
        """Whether an export that is newer than the event gives the order to some other customer."""
        known, latest = self._known, held.order.latest
        if latest.from_api or latest.as_of <= known.facts.updated_at or latest.state == State.MOVED:
            return False
        if any(known.mark_of(one) in known.facts.marks for one in self._write.lock(held.ledger.customer_id)):
            return False
        known.facts.marks = []
        return True

    def _leave_the_bin(self, updated_at: int, is_restored: bool) -> bool:
        """Says whether this is a restore that has not been seen before."""
        facts = self._known.facts
        # Two restores have one time if they are made in one second, or if both wait in WooCommerce's queue.
        may_be_another = updated_at == facts.restored_at and updated_at > (facts.binned_at or END_OF_TIME) - _OVERTAKING
        is_new_restore = is_restored and (updated_at > facts.restored_at or may_be_another)
        if is_new_restore:
            facts.early_restore_at = None if facts.awaits_restore else clock.now()
            facts.restored_at, facts.awaits_restore = updated_at, False
        if is_new_restore or updated_at > (facts.binned_at or updated_at):
            facts.binned_at = None
        return is_new_restore

    def _facts_of(self, event: OrderEvent, clue: Clue, updated_at: int) -> Facts:
        goods = [line for line in event.lines if line.quantity > 0]
        listings = self._listings([line.variant for line in goods])
        product_ids = [listings.sell(line.variant, clue.placed_at or 0) for line in goods]
        self._write.put_products(listings.changes)
        lines = [KnownLine(line.line_id, one, *line[2:]) for line, one in zip(goods, product_ids, strict=True) if one]
        unknown = Meaning.PURCHASE if event.is_paid else Meaning.UNPAID
        meaning = meaning_of_order(event.words, self._conventions.statuses, unknown)
        state = _STATES.get(meaning, State.CANCELLED) if lines and not event.is_cancelled else State.CANCELLED
        return replace(
            self._known.facts,
            updated_at=updated_at,
            state=state,
            offset=clue.offset,
            lines=lines,
            marks=list(map(self._known.mark_of, clue.customer_ids)),
            counted_refunds=[refund.refund_id for refund in event.refunds],
        )

    def _add_refund(self, event: RefundEvent) -> None:
        if event.refund_id in self._known.facts.refunds or not event.lines:
            return
        listings = self._listings([line.variant for line in event.lines])
        lines = []
        for line in event.lines:
            product = listings.find(line.variant)
            lines.append(KnownLine(line.line_id, product.id if product else "", max(line.quantity, 0)))
        self._known.facts.refunds[event.refund_id] = KnownRefund(event.made_at, lines)

    def _listings(self, variants: list[Variant]) -> Listings:
        return Listings(self._write.database, self._write.connection, self._conventions, variants)

    def _store(self, held: Held | None, customer_id: str | None = None) -> bool:
        """Says whether it was stored. An order that was deleted or erased through the API is not."""
        if not placing.place(self._write, self._known, held, customer_id):
            self._forget()
            return False
        self._write.database.upsert(self._write.connection, schema.platform_orders, [self._known.as_row()])
        return True

    def _forget(self) -> None:
        self._write.database.upsert(self._write.connection, schema.platform_orders, [self._known.forgotten().as_row()])
