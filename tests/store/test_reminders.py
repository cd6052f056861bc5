"""The record of reminders follows a customer through merges, backups and erasure."""

import pytest

from buyagain.engine.history import DAY
from buyagain.store.reminders import first_listed_at, listed_in, record_listed
from tests.support.store import Store


@pytest.fixture
def store(database_url, tmp_path):
    with Store(database_url, tmp_path) as opened:
        opened.import_rows("ana,1,2024-01-01,tea", "bob,2,2024-01-02,jam", "cyd,3,2024-01-03,jam")
        yield opened


def listed(store, audience="due"):
    return listed_in(store.database, audience, ["ana", "bob", "cyd"], [(0, 1000 * DAY)])


def test_lists_add_up_and_old_ones_are_forgotten(store):
    record_listed(store.database, "due", DAY, {"ana": ["tea"], "bob": ["jam"]})
    record_listed(store.database, "due", DAY, {"ana": ["oats"]})
    record_listed(store.database, "quiet", 2 * DAY, {"cyd": []})
    assert (listed(store), listed(store, "quiet")) == ({"ana": {"tea", "oats"}, "bob": {"jam"}}, {"cyd": set()})
    assert [first_listed_at(store.database, "due", start, 9 * DAY) for start in (0, DAY + 1)] == [DAY, None]
    record_listed(store.database, "due", 400 * DAY, {"bob": ["figs"]})
    assert listed(store) == {"bob": {"figs"}}


def test_merge_backup_and_erasure_cover_it(store):
    record_listed(store.database, "due", DAY, {"ana": ["tea"], "bob": ["jam"], "cyd": ["jam"]})
    store.merge("ana", "bob")
    backup = store.backup()
    store.erase("cyd")
    assert listed(store) == {"ana": {"tea", "jam"}}
    # This list was made before the merge and the erasure.
    record_listed(store.database, "due", 2 * DAY, {"bob": ["figs"], "cyd": ["figs"]})
    assert listed(store) == {"ana": {"tea", "jam", "figs"}}
    store.restore(backup)
    assert listed(store) == {"ana": {"tea", "jam"}}
    assert "cyd" not in store.dump()
