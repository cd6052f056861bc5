"""The first tables."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    shop = op.create_table(
        "shop",
        sa.Column("secret", sa.LargeBinary, primary_key=True),
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("cache", sa.Text),
        sa.Column("catalogue_version", sa.BigInteger, nullable=False),
        sa.Column("timezone", sa.Text),
        sa.Column("calendar", sa.Text),
        sa.Column("anchor", sa.BigInteger),
    )
    op.bulk_insert(shop, [{"secret": secrets.token_bytes(32), "epoch": 0, "catalogue_version": 0}])
    op.create_table(
        "products",
        sa.Column("key", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("version", sa.BigInteger, nullable=False, index=True),
        sa.Column("id", _ID, nullable=False, unique=True),
        sa.Column("name", sa.Text),
        sa.Column("category", sa.Text),
        sa.Column("department", sa.Text),
        sa.Column("available", sa.Boolean, nullable=False),
        sa.Column("recommendable", sa.Boolean, nullable=False),
        sa.Column("described_at", sa.BigInteger),
    )
    op.create_table(
        "orders",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("order_id", _ID, primary_key=True),
        sa.Column("placed_at", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.Column("edited_at", sa.BigInteger),
        sa.Column("updated_at", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "orders_to_predict",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("order_id", _ID, primary_key=True),
        sa.Column("placed_at", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deletions",
        sa.Column("marker", sa.LargeBinary, primary_key=True),
        sa.Column("erased_at", sa.BigInteger, index=True),
    )
    if op.get_bind().dialect.name == "postgresql":  # its planner would keep samples of these, past an erasure
        op.execute("ALTER TABLE orders ALTER order_id SET STATISTICS 0, ALTER packed SET STATISTICS 0")
        op.execute("ALTER TABLE orders_to_predict ALTER order_id SET STATISTICS 0, ALTER customer_id SET STATISTICS 0")
