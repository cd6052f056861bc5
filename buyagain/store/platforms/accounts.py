"""Links a platform's number for a customer to the id that their history has. Only the platform joins two accounts."""

from collections.abc import Sequence

import sqlalchemy as sa

from buyagain.ids import is_hashed_address
from buyagain.platforms.events import Account, AccountEvent, AccountMerge, qualified
from buyagain.store import schema
from buyagain.store.live import Write
from buyagain.store.orders.customers import merge_customers
from buyagain.store.platforms.conventions import Conventions

_SHORTEST_OWN_NUMBER = 9  # Shopify's numbers are longer than this. A shorter id is from some other system.


class Accounts:
    def __init__(self, write: Write, conventions: Conventions) -> None:
        self._write, self._conventions = write, conventions
        self._is_shopify = conventions.platform == "shopify"

    def ids_of(self, account: Account | None) -> list[str]:
        """The ids that stand for the account's number. The API takes the first."""
        if not account:
            return []
        if not self._is_shopify:
            return [account.number]
        is_unmistakable = self._conventions.customers_by_number or len(account.number) >= _SHORTEST_OWN_NUMBER
        return [qualified("shopify", account.number), *[account.number] * is_unmistakable]

    def customer_of(self, account: Account | None, addresses: Sequence[str]) -> str | None:
        """The id that an export gives an order, unless that is another account's. This links what the order shows."""
        address = addresses[0] if addresses else None
        if not account:
            return address
        account_id, *bare = self.ids_of(account)
        for number in bare:
            # Matrixify's export has the bare number, and must find the same customer whichever comes first.
            if self._conventions.customers_by_number or self._has_orders(number):
                self._join(number, account_id)
        if self._conventions.customers_by_number:
            return account.number
        # Anyone can type another person's address at WooCommerce's checkout, so that must not show them a history.
        # At Shopify's, doing so makes the order that person's.
        is_safe = address and not self._is_known(account_id) and (self._is_shopify or not self._has_orders(address))
        own = account.addresses or (addresses[:1] if is_safe else [])
        self._link(account_id, [one for one in own if one == address or self._has_orders(one)])
        for number in bare if self._is_known(account_id) else ():
            self._join(account_id, number)
        return address if address and not self.is_anothers(address, account_id) else account_id

    def update(self, event: AccountEvent) -> bool:
        """Says whether the account has a history. Nothing is stored of one that has none."""
        account = event.account
        account_id = self.ids_of(account)[0]
        erasure = self._write.tombstones.find([account_id, *account.addresses])
        if erasure and erasure.erased_at is not None and (event.updated_at or 0) <= erasure.erased_at:
            return False
        if not self._conventions.customers_by_number:
            self._link(account_id, list(filter(self._has_orders, account.addresses)))
            if self._is_known(account_id):
                self._link(account_id, account.addresses[:1])  # Their next export will have the new address.
        return self._is_known(account_id)

    def merge(self, event: AccountMerge) -> bool:
        """Says whether the deleted account had a history."""
        theirs = list(filter(self._is_known, self.ids_of(event.deleted)))
        if not theirs:
            return False
        kept_ids = self.ids_of(event.kept)
        first, *others = *filter(self._is_known, kept_ids), *theirs, kept_ids[0]
        for other in others:
            self._join(first, other)
        return True

    def unlink(self, account: Account) -> bool:
        """Forgets an account's ids and addresses, unless it has orders. Says whether it did."""
        owner, *aliases = self._write.lock(self.ids_of(account)[0])
        if not aliases or self._has_orders(owner):
            return False
        for table in (schema.aliases, schema.imported_links):
            self._write.connection.execute(table.delete().where(table.c.customer_id == owner))
        return True

    def is_anothers(self, address: str, account_id: str) -> bool:
        """Whether the address leads to a history that is linked to another account."""
        ids = self._write.lock(address)
        if self._is_shopify:
            return account_id not in ids and any(one.startswith(qualified("shopify", "")) for one in ids)
        return account_id not in ids and not all(map(is_hashed_address, ids))

    def _link(self, account_id: str, addresses: Sequence[str]) -> None:
        for address in addresses:
            if not self.is_anothers(address, account_id):
                # The history keeps the id that it has, since exports and experiments know it by that.
                self._join(*((account_id, address) if self._is_known(account_id) else (address, account_id)))

    def _join(self, customer_id: str, other_id: str) -> None:
        owner, other = self._write.lock(customer_id)[0], self._write.lock(other_id)[0]
        if owner != other:
            merge_customers(self._write.ledgers, owner, other)

    def _is_known(self, customer_id: str) -> bool:
        return len(self._write.lock(customer_id)) > 1 or self._has_orders(customer_id)

    def _has_orders(self, customer_id: str) -> bool:
        owner = self._write.lock(customer_id)[0]
        found = (sa.exists().where(table.c.customer_id == owner) for table in (schema.orders, schema.order_versions))
        return bool(self._write.connection.scalar(sa.select(sa.or_(*found))))
