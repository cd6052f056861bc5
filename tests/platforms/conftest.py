"""The tests share their databases, since a new one takes longer to make than most of them take to run."""

import pytest

from tests.support.platforms import Shop


@pytest.fixture(scope="package")
def _on_sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms")
    with Shop(f"sqlite:///{folder / 'shop.db'}", folder) as one:
        yield one


@pytest.fixture(scope="package")
def _on_postgres(tmp_path_factory, postgres):
    with Shop(postgres.new_database(), tmp_path_factory.mktemp("platforms")) as one:
        yield one


@pytest.fixture
def shop(_on_sqlite):
    return _on_sqlite.emptied()


@pytest.fixture(params=["sqlite", "postgres"])
def any_shop(request):
    return request.getfixturevalue(f"_on_{request.param}").emptied()
