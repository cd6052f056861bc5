"""An alias is a customer id that was merged into another. It goes on answering for the joined customer."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from buyagain.store import schema
from buyagain.store.database import Database


class Aliases:
    """What is known of some customer ids: whose they are, and which other ids those customers have."""

    def __init__(self, database: Database, connection: sa.Connection, customer_ids: Collection[str]) -> None:
        alias, owner = schema.aliases.c
        owners = sa.select(owner).where(database.among(alias, customer_ids)).correlate(None)
        theirs = schema.aliases.select().where(database.among(owner, customer_ids))
        rows = connection.execute(sa.union(theirs, schema.aliases.select().where(owner.in_(owners)))).all()
        self._owners: dict[str, str] = {row.alias: row.customer_id for row in rows}
        self._aliases = defaultdict(list)
        for one, customer_id in sorted(self._owners.items()):
            self._aliases[customer_id].append(one)

    def owner_of(self, customer_id: str) -> str:
        """The id under which the customer's orders are stored."""
        return self._owners.get(customer_id, customer_id)

    def ids_of(self, customer_id: str) -> list[str]:
        """All the customer's ids, with the owner's first."""
        owner = self.owner_of(customer_id)
        return [owner, *self._aliases.get(owner, ())]
