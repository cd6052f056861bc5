import pytest

from tests.support.store import Store


@pytest.fixture
def shop(tmp_path):
    """An empty shop in SQLite, for the tests that are about reading and not about the database."""
    with Store(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path) as opened:
        yield opened
