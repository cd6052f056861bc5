"""Versions of orders, aliases, and what an import needs to be undone."""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_NEVER = -(2**62)
# Revision 1 gave an order from the API its arrival time as its sequence, and one from a file a small number.
_CREATED_BY_API = "sequence > 1000000000000"
_WRITTEN_BY_API = f"({_CREATED_BY_API} OR edited_at IS NOT NULL)"


def upgrade() -> None:
    now = time.time_ns() // 1000
    _create_tables()
    for name in ("last_serial", "last_export_at", "migrated_as_of"):
        op.add_column("shop", sa.Column(name, sa.BigInteger, nullable=False, server_default=sa.text("0")))
    _date_the_imports(now)
    with op.batch_alter_table("products") as products:
        products.alter_column("id", existing_type=_ID, nullable=True)
        for flag in ("available", "recommendable"):
            products.alter_column(flag, existing_type=sa.Boolean, nullable=True)
    _extend_products(now)
    _convert_deletions(now)
    _convert_orders(now)
    _alias_phone_numbers()
    if op.get_bind().dialect.name == "postgresql":
        _keep_no_samples()


def _extend_products(now: int) -> None:
    """Revision 1 could not tell a flag that the shop had set to true from one that it had never set."""
    kinds: dict[str, sa.types.TypeEngine[Any]] = {"former_id": _ID, "price": sa.Double(), "url": sa.Text()}
    kinds |= {"image_url": sa.Text(), "cart_id": _ID, "listing_id": _ID, "is_stock_in_doubt": sa.Boolean()}
    for name, kind in (kinds | {"listed_at": sa.BigInteger(), "stocked_at": sa.BigInteger()}).items():
        op.add_column("products", sa.Column(name, kind))
    for name in ("former_id", "cart_id", "listing_id"):
        op.create_index(f"ix_products_{name}", "products", [name])
    op.execute(f"UPDATE products SET stocked_at = {now} WHERE NOT available")
    op.execute("UPDATE products SET available = nullif(available, TRUE), recommendable = nullif(recommendable, TRUE)")


def _date_the_imports(now: int) -> None:
    """Revision 1 did not record its exports' times, so the latest order that one of them brought stands for them."""
    latest = f"SELECT max(placed_at) FROM orders WHERE NOT {_WRITTEN_BY_API} AND placed_at <= {now}"
    op.execute(f"UPDATE shop SET last_export_at = coalesce(({latest}), 0) WHERE calendar <> 'weekdays'")
    op.execute("UPDATE shop SET migrated_as_of = last_export_at")


def _convert_deletions(now: int) -> None:
    """Without dates, an erased customer's orders are new if their number is past every number so far."""
    op.execute(f"""
        INSERT INTO tombstones (keyed_hash, erased_at, until)
        SELECT marker, erased_at, CASE
            WHEN erased_at IS NULL THEN {now}
            WHEN (SELECT calendar FROM shop) = 'sequence' THEN (SELECT last_export_at FROM shop)
            ELSE erased_at
        END FROM deletions
    """)
    op.drop_table("deletions")


def _convert_orders(now: int) -> None:
    """Only the rows that the API wrote, or that came without an id, are rewritten."""
    op.add_column("orders", sa.Column("has_id", sa.Boolean, nullable=False, server_default=sa.true()))
    op.add_column("orders", sa.Column("versioned", sa.Boolean, nullable=False, server_default=sa.false()))
    _copy_api_versions(now)
    op.execute(f"UPDATE orders SET versioned = TRUE, edited_at = NULL, updated_at = NULL WHERE {_WRITTEN_BY_API}")
    op.execute("""
        UPDATE orders SET has_id = FALSE
        WHERE (order_id LIKE '____-__-__' OR order_id LIKE '____-__-__T__:__:__')
        AND NOT versioned AND (SELECT calendar FROM shop) = 'dates'
    """)
    # Both columns are empty now. To drop them and add others would rewrite the whole table on SQLite.
    op.alter_column("orders", "edited_at", new_column_name="as_of")
    op.alter_column("orders", "updated_at", new_column_name="serial")
    from_api = sa.text(_CREATED_BY_API)
    op.create_index("ix_orders_from_api", "orders", ["sequence"], sqlite_where=from_api, postgresql_where=from_api)


def _copy_api_versions(now: int) -> None:
    """An edit that was dated in the future counts as made now."""
    from buyagain.store.orders.versions import Version  # The digests must be those that the running code works out.

    connection = op.get_bind()
    table = sa.Table("order_versions", sa.MetaData(), autoload_with=connection)
    calendar, last_export_at = connection.execute(sa.text("SELECT calendar, last_export_at FROM shop")).one()
    latest_time = last_export_at if calendar == "sequence" else now
    query = "SELECT customer_id, order_id, placed_at, sequence, packed, edited_at, updated_at FROM orders WHERE "
    found = connection.execute(sa.text(query + _WRITTEN_BY_API).execution_options(yield_per=10_000))
    for some in found.partitions():
        rows = []
        for customer_id, order_id, placed_at, sequence, packed, edited_at, updated_at in some:
            as_of = _NEVER if edited_at is None else min(edited_at, latest_time)
            version = Version(customer_id, order_id, placed_at, sequence, packed, as_of, 1, from_api=True)
            version = version._replace(updated_at=None if updated_at is None else min(updated_at, now))
            fields = {"customer_id": customer_id, "digest": version.digest, **version._asdict()}
            rows.append({name: fields[name] for name in table.c.keys()})  # noqa: SIM118
        connection.execute(table.insert(), rows)


def _alias_phone_numbers() -> None:
    """Phone numbers are hashed wherever they come in. One that is stored already stays, with its hash as an alias."""
    from buyagain.ids import stored_id

    connection = op.get_bind()
    query = "SELECT DISTINCT customer_id FROM orders WHERE substr(customer_id, 1, 1) IN ('+', '(', 't') ORDER BY 1"
    owners: dict[str, str] = {}
    for customer_id in connection.scalars(sa.text(query)).all():
        if (hashed := stored_id(customer_id)) == customer_id:
            continue
        if (owner := owners.setdefault(hashed, customer_id)) != customer_id:
            _join_spellings(connection, owner, customer_id)
    for alias, owner in owners.items():
        connection.execute(sa.text("INSERT INTO aliases VALUES (:alias, :owner)"), {"alias": alias, "owner": owner})


def _join_spellings(connection: sa.Connection, owner: str, other: str) -> None:
    """One number that was stored with different spacing is one customer. An order that both have is kept once."""
    ids = {"owner": owner, "other": other}
    both_have = "SELECT order_id FROM orders WHERE customer_id = :owner"
    for table in ("order_versions", "orders"):
        connection.execute(
            sa.text(f"DELETE FROM {table} WHERE customer_id = :other AND order_id IN ({both_have})"), ids
        )
        connection.execute(sa.text(f"UPDATE {table} SET customer_id = :owner WHERE customer_id = :other"), ids)
    connection.execute(sa.text("INSERT INTO aliases VALUES (:other, :owner)"), ids)


def _keep_no_samples() -> None:
    """Postgres's planner would keep samples of these columns, past an erasure."""
    personal = {
        "order_versions": ["sent_for", "order_id", "packed", "moved_to"],
        "aliases": ["alias", "customer_id"],
        "imported_links": ["alias", "customer_id"],
        "platform_orders": ["customer_id", "facts"],
        "unsettled_customers": ["customer_id"],
        "reminders": ["customer_id", "product_ids"],
        "replaced_orders_to_predict": ["customer_id", "order_id"],
    }
    for table, columns in personal.items():
        op.execute(f"ALTER TABLE {table} {', '.join(f'ALTER {column} SET STATISTICS 0' for column in columns)}")


def _create_tables() -> None:
    op.create_table(
        "order_versions",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("sent_for", _ID, nullable=False),
        sa.Column("order_id", _ID, nullable=False),
        sa.Column("placed_at", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.Column("as_of", sa.BigInteger, nullable=False),
        sa.Column("serial", sa.BigInteger, nullable=False),
        sa.Column("has_id", sa.Boolean, nullable=False),
        sa.Column("from_api", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("updated_at", sa.BigInteger),
        sa.Column("previous_day", sa.BigInteger),
        sa.Column("moved_to", _ID),
        sqlite_with_rowid=False,
    )
    moved = sa.text("moved_to IS NOT NULL")
    op.create_index(
        "ix_order_versions_moved_to", "order_versions", ["moved_to"], sqlite_where=moved, postgresql_where=moved
    )
    op.create_table(
        "confirmations",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("as_of", sa.BigInteger, primary_key=True),
        sa.Column("serial", sa.BigInteger, primary_key=True),
        sa.Column("digests", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "aliases",
        sa.Column("alias", _ID, primary_key=True),
        sa.Column("customer_id", _ID, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "imported_links",
        sa.Column("alias", _ID, primary_key=True),
        sa.Column("customer_id", _ID, nullable=False, index=True),
        sa.Column("first_serial", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "platform_orders",
        sa.Column("platform_id", _ID, primary_key=True),
        sa.Column("customer_id", _ID, nullable=False, index=True),
        sa.Column("order_id", _ID, nullable=False, index=True),
        sa.Column("other_id", _ID, nullable=False, index=True),
        sa.Column("placed_at", sa.BigInteger),
        sa.Column("facts", sa.Text),
    )
    op.create_table("unsettled_customers", sa.Column("customer_id", _ID, primary_key=True), sqlite_with_rowid=False)
    op.create_table(
        "tombstones",
        sa.Column("keyed_hash", sa.LargeBinary, primary_key=True),
        sa.Column("erased_at", sa.BigInteger, index=True),
        sa.Column("until", sa.BigInteger),
    )
    op.create_table(
        "reminders",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("audience", _ID, primary_key=True),
        sa.Column("listed_at", sa.BigInteger, primary_key=True),
        sa.Column("product_ids", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "experiments",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("share", sa.Double, nullable=False),
        sa.Column("control", sa.Text, nullable=False),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("planned_end", sa.BigInteger, nullable=False),
        sa.Column("stopped_at", sa.BigInteger),
    )
    op.create_table("other_secrets", sa.Column("secret", sa.LargeBinary, primary_key=True))
    op.create_table(
        "imports",
        sa.Column("first_serial", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("imported_at", sa.BigInteger, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text),
        sa.Column("calendar", sa.Text),
        sa.Column("anchor", sa.BigInteger),
        sa.Column("last_export_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "layouts",
        sa.Column("layout", _ID, primary_key=True),
        sa.Column("first_serial", sa.BigInteger, primary_key=True),
        sa.Column("answers", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "replaced_products",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("first_serial", sa.BigInteger, primary_key=True),
        sa.Column("fields", sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "replaced_orders_to_predict",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("order_id", _ID, primary_key=True),
        sa.Column("first_serial", sa.BigInteger, primary_key=True),
        sa.Column("placed_at", sa.BigInteger),
        sqlite_with_rowid=False,
    )
