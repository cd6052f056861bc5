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
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("dated", sa.Boolean),
        sa.Column("anchor", sa.BigInteger),
    )
    op.bulk_insert(shop, [{"secret": secrets.token_bytes(32), "epoch": 0, "catalogue_version": 0, "timezone": "UTC"}])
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
    )
    op.create_table(
        "orders",
        sa.Column("customer_id", _ID, primary_key=True),
        sa.Column("order_id", _ID, primary_key=True),
        sa.Column("placed_at", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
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
