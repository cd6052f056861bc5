"""The tables as they stand after the last migration. Times are microseconds since 1970, UTC."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, MetaData, Table, Text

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
)

products = Table(
    "products",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False, index=True),
    Column("id", Id, nullable=False, unique=True),
    Column("name", Text),
    Column("category", Text),
    Column("department", Text),
    Column("available", Boolean, nullable=False),
    Column("recommendable", Boolean, nullable=False),
    Column("described_at", BigInteger),
)

orders = Table(
    "orders",
    metadata,
    Column("customer_id", Id, primary_key=True),
    Column("order_id", Id, primary_key=True),
    Column("placed_at", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),  # breaks ties in time
    Column("packed", LargeBinary, nullable=False),  # see buyagain.engine.history
    Column("edited_at", BigInteger),  # through the API; an export that ends before this is out of date
    Column("updated_at", BigInteger),  # as the writer gave it, if it did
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

deletions = Table(
    "deletions",
    metadata,
    Column("marker", LargeBinary, primary_key=True),  # see buyagain.store.markers
    Column("erased_at", BigInteger, index=True),  # for a customer; null for an order
)
