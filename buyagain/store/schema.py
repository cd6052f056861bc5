"""The tables as they stand after the last migration. Times are microseconds since 1970, UTC."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
    true,
)

metadata = MetaData()

# Byte order in both databases, so that both give customers in the same order and train the same model.
Id = Text().with_variant(Text(collation="C"), "postgresql")

shop = Table(
    "shop",
    metadata,
    Column("secret", LargeBinary, primary_key=True),
    Column("epoch", BigInteger, nullable=False),
    Column("cache", Text),
    Column("catalogue_version", BigInteger, nullable=False),
    Column("timezone", Text),
    Column("calendar", Text),
    Column("anchor", BigInteger),
    Column("last_serial", BigInteger, nullable=False, server_default=text("0")),
    Column("last_export_at", BigInteger, nullable=False, server_default=text("0")),
    Column("migrated_as_of", BigInteger, nullable=False, server_default=text("0")),
)

products = Table(
    "products",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False, index=True),
    Column("id", Id, unique=True),  # Null once the product is removed. Its key is never used again.
    Column("name", Text),
    Column("category", Text),
    Column("department", Text),
    Column("available", Boolean),  # This and the next are null where the shop has not said.
    Column("recommendable", Boolean),
    Column("described_at", BigInteger),
    Column("former_id", Id, index=True),
    Column("price", Double),
    Column("url", Text),
    Column("image_url", Text),
    Column("listed_at", BigInteger),
    Column("stocked_at", BigInteger),
    Column("cart_id", Id, index=True),
    Column("listing_id", Id, index=True),
    Column("is_stock_in_doubt", Boolean),
)

# An order that the API has created has its time of arrival as its sequence. One from a file has a small number.
IS_FROM_API = text("sequence > 1000000000000")

# The orders that are served. Most have one version, from an export, and their row here is that version. The row of
# any other is `versioned`: it is worked out from `order_versions`.
orders = Table(
    "orders",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("order_id", Id, primary_key=True),
    Column("placed_at", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),  # This breaks ties in time.
    Column("packed", LargeBinary, nullable=False),  # See buyagain.engine.history.
    Column("as_of", BigInteger),  # This and `serial` are null where revision 1 stored the order.
    Column("serial", BigInteger),
    Column("has_id", Boolean, nullable=False, server_default=true()),
    Column("versioned", Boolean, nullable=False, server_default=false()),
    Index("ix_orders_from_api", "sequence", sqlite_where=IS_FROM_API, postgresql_where=IS_FROM_API),
    sqlite_with_rowid=False,
)

# The columns after the first two are the fields of buyagain.store.orders.versions.Version.
order_versions = Table(
    "order_versions",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("sent_for", Id, nullable=False),
    Column("order_id", Id, nullable=False),
    Column("placed_at", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("packed", LargeBinary, nullable=False),
    Column("as_of", BigInteger, nullable=False),
    Column("serial", BigInteger, nullable=False),
    Column("has_id", Boolean, nullable=False),
    Column("from_api", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("updated_at", BigInteger),
    Column("previous_day", BigInteger),
    Column("moved_to", Id),
    Index(
        "ix_order_versions_moved_to",
        "moved_to",
        sqlite_where=text("moved_to IS NOT NULL"),
        postgresql_where=text("moved_to IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

# The stored versions that a later export held again. This spares rewriting every order to record its new time.
confirmations = Table(
    "confirmations",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("as_of", BigInteger, primary_key=True),
    Column("serial", BigInteger, primary_key=True),
    Column("digests", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

orders_to_predict = Table(
    "orders_to_predict",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("order_id", Id, primary_key=True),
    Column("placed_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The ids that were merged into another customer's.
aliases = Table(
    "aliases",
    metadata,
    Column("alias", Id, primary_key=True),
    Column("customer_id", Id, nullable=False, index=True),
    sqlite_with_rowid=False,
)

# The aliases that imports have added, for an undo.
imported_links = Table(
    "imported_links",
    metadata,
    Column("alias", Id, primary_key=True),
    Column("customer_id", Id, nullable=False, index=True),
    Column("first_serial", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# See buyagain.store.platforms.known_orders.
platform_orders = Table(
    "platform_orders",
    metadata,
    Column("platform_id", Id, primary_key=True),
    Column("customer_id", Id, nullable=False, index=True),
    Column("order_id", Id, nullable=False, index=True),
    Column("other_id", Id, nullable=False, index=True),
    Column("placed_at", BigInteger),
    Column("facts", Text),  # As JSON. It is null where only an export has named the order.
)

# Customers who were written to while an import ran on Postgres. The import settles their orders again as it ends.
unsettled_customers = Table(
    "unsettled_customers",
    metadata,
    Column("customer_id", Id, primary_key=True),
    sqlite_with_rowid=False,
)

# See buyagain.store.orders.tombstones.
tombstones = Table(
    "tombstones",
    metadata,
    Column("keyed_hash", LargeBinary, primary_key=True),
    Column("erased_at", BigInteger, index=True),  # This is set for a customer, and null for an order.
    Column("until", BigInteger),  # Orders in files are refused if they were placed up to this time.
)

# The secrets of restored backups, whose tombstones cannot be read without them.
other_secrets = Table("other_secrets", metadata, Column("secret", LargeBinary, primary_key=True))

# The imports that can be undone, each with the shop's settings from before it.
imports = Table(
    "imports",
    metadata,
    Column("first_serial", BigInteger, primary_key=True, autoincrement=False),
    Column("imported_at", BigInteger, nullable=False),
    Column("description", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("timezone", Text),
    Column("calendar", Text),
    Column("anchor", BigInteger),
    Column("last_export_at", BigInteger, nullable=False),
)

# What an import replaced in `products`, as JSON. It is null for a product that the import added.
replaced_products = Table(
    "replaced_products",
    metadata,
    Column("id", Id, primary_key=True),
    Column("first_serial", BigInteger, primary_key=True),
    Column("fields", Text),
    sqlite_with_rowid=False,
)

# The same for `orders_to_predict`. The time is null for an order that the import added.
replaced_orders_to_predict = Table(
    "replaced_orders_to_predict",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("order_id", Id, primary_key=True),
    Column("first_serial", BigInteger, primary_key=True),
    Column("placed_at", BigInteger),
    sqlite_with_rowid=False,
)

# How an import read each layout of its files, as JSON, so that the next one need not ask again.
layouts = Table(
    "layouts",
    metadata,
    Column("layout", Id, primary_key=True),  # A hash of the columns' names.
    Column("first_serial", BigInteger, primary_key=True),
    Column("answers", Text, nullable=False),
    sqlite_with_rowid=False,
)

# What the exports of each audience have listed, so that a customer is not reminded of one thing week after week.
reminders = Table(
    "reminders",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("audience", Id, primary_key=True),
    Column("listed_at", BigInteger, primary_key=True),
    Column("product_ids", Text, nullable=False),  # As JSON. Keys would not survive a restore.
    sqlite_with_rowid=False,
)

# The columns are the fields of buyagain.store.experiments.Experiment. No customer's group is stored.
experiments = Table(
    "experiments",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("key", LargeBinary, nullable=False),
    Column("share", Double, nullable=False),
    Column("control", Text, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("planned_end", BigInteger, nullable=False),
    Column("stopped_at", BigInteger),
)

# Erasure empties every table that has this column.
BY_CUSTOMER = [table for table in metadata.sorted_tables if "customer_id" in table.c]
