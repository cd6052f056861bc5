import pytest

from tests.support.platforms import Shop


@pytest.fixture
def shop(tmp_path):
    with Shop(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path) as one:
        yield one


@pytest.fixture
def any_shop(database_url, tmp_path):
    with Shop(database_url, tmp_path) as one:
        yield one
