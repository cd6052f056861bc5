"""An import's side of the agreement with events: it follows what they have said, and stores the ids that they use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from buyagain.chunks import in_chunks
from buyagain.platforms.events import Account, Platform, qualified
from buyagain.store import schema
from buyagain.store.database import Database
from buyagain.store.orders.aliases import Aliases
from buyagain.store.orders.tombstones import Tombstones
from buyagain.store.orders.versions import NEVER, State, Version
from buyagain.store.platforms.known_orders import KnownOrder, read_known_orders
from buyagain.store.platforms.placing import SAME_ORDER

_CHUNK = 50_000


class ExportedId(NamedTuple):
    platform_id: str
    order_id: str
    placed_at: int | None


def remember_order_ids(database: Database, connection: sa.Connection, ids: Sequence[ExportedId]) -> None:
    """A refund or a deletion names its order by the platform's id alone. These rows are of no customer."""
    table = schema.platform_orders
    for some in in_chunks(ids, _CHUNK):
        query = table.select().where(database.among(table.c.platform_id, [one.platform_id for one in some]))
        stored = {row.platform_id: row for row in connection.execute(query)}
        rows = []
        for platform_id, order_id, placed_at in some:
            old = stored.get(platform_id)
            row = platform_id, "", order_id, "", placed_at, old and old.facts
            # Where an event has named the order, its word stands.
            if not old or not (tuple(old) == row or (old.facts and old.order_id)):
                rows.append(row)
        database.upsert(connection, table, rows)


def follow_events(
    database: Database, connection: sa.Connection, by_customer: Mapping[str, list[Version]], platform: Platform | None
) -> tuple[dict[str, list[Version]], list[Version]]:
    """Gives each version the customer and id that its order's events have. Also gives those that they have removed."""
    c = schema.platform_orders.c
    ids = {version.order_id for versions in by_customer.values() for version in versions}
    known: dict[str, list[KnownOrder]] = defaultdict(list)
    spellings = [(c.order_id, ""), (c.other_id, "")]
    if not platform:
        # The shop's own database may know Shopify's #1001 as 1001, or by its long id.
        spellings += [(c.order_id, "#"), (c.platform_id, qualified("shopify", ""))]
    for column, prefix in spellings:
        is_named = database.among(column, [prefix + one for one in ids])
        for order in read_known_orders(connection, is_named & c.facts.is_not(None)):
            known[getattr(order, column.name).removeprefix(prefix)].append(order)
    kept: dict[str, list[Version]] = defaultdict(list)
    removed = []
    for version in (version for versions in by_customer.values() for version in versions):
        matches = [order for order in known.get(version.order_id, ()) if _is_of(order, version, platform)]
        match = min(matches, key=lambda one: _distance(one, version), default=None)
        if match and (match.facts.is_gone or version.as_of <= (match.facts.binned_at or NEVER - 1)):
            removed.append(version)
            continue
        if match and match.customer_id:
            # An export that is newer and names some other customer tells of a move whose event was lost.
            is_theirs = version.as_of <= match.facts.updated_at or _is_marked(match, version)
            sent_for = match.facts.sent_for if is_theirs else version.sent_for
            version = version._replace(sent_for=sent_for, order_id=match.order_id)
        kept[version.sent_for].append(version)
    return kept, removed


def _is_of(order: KnownOrder, version: Version, platform: Platform | None) -> bool:
    """Another system's export may have the same id for another order, so it needs the customer too."""
    if not version.has_id:
        return False
    is_near = _distance(order, version) <= SAME_ORDER or version.state == State.RETURN
    if platform and order.platform_id.startswith(qualified(platform, "")):
        return is_near or not order.other_id
    return is_near and _is_marked(order, version)


def _is_marked(order: KnownOrder, version: Version) -> bool:
    return order.mark_of(version.sent_for) in order.facts.marks


def _distance(order: KnownOrder, version: Version) -> int:
    return 0 if order.placed_at is None or version.placed_at == NEVER else abs(order.placed_at - version.placed_at)


def link_shopify_accounts(
    database: Database, connection: sa.Connection, tombstones: Tombstones, accounts: Iterable[Account], serial: int
) -> int:
    """Makes shopify:NUMBER an alias of the first of each account's ids that has orders, and counts the new links.

    It joins no histories, since an undo could not part them again.
    """
    prefix, count = qualified("shopify", ""), 0
    for some in in_chunks(list(accounts), _CHUNK):
        ids = {one for account in some for one in (prefix + account.number, *account.addresses)}
        aliases = Aliases(database, connection, ids)
        column = schema.orders.c.customer_id
        owners = sa.select(column).distinct().where(database.among(column, set(map(aliases.owner_of, ids))))
        buyers = set(connection.scalars(owners))
        free = {one for one in buyers if not any(other.startswith(prefix) for other in aliases.ids_of(one))}
        links: dict[str, str] = {}
        for account in some:
            alias = prefix + account.number
            owner = next((one for one in map(aliases.owner_of, account.addresses) if one in free), None)
            is_new = alias not in links and alias not in buyers and aliases.ids_of(alias) == [alias]
            if owner and is_new and not tombstones.find([alias]):
                links[alias] = owner
                free.remove(owner)
        database.upsert(connection, schema.aliases, list(links.items()))
        database.upsert(connection, schema.imported_links, [(*link, serial) for link in links.items()])
        count += len(links)
    return count
