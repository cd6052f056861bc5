"""Alembic migrations. Opening a database applies them."""
