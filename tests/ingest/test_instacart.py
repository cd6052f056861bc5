import os
import zipfile
from itertools import pairwise

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from buyagain import clock
from buyagain.clock import to_datetime
from buyagain.engine.history import DAY, unpack
from buyagain.errors import InputError
from buyagain.inference.catalogue import Catalogue
from buyagain.store import schema
from buyagain.store.importing import Import
from buyagain.store.migrating import VERSION_TABLE
from buyagain.store.opening import open_database
from buyagain.vocabulary.non_goods import non_good_kind
from buyagain_training.ingest.sources.complete_journey import CompleteJourney
from tests.support import shop
from tests.support.exports import import_source
from tests.support.store import dump, import_folder

FEW = shop.simulate(8)


def stored(url):
    """By customer: each order's time and product ids."""
    with open_database(url) as database:
        products, found = Catalogue(database.products()).products, {}
        for user, history in database.all_histories():
            past = unpack(history)
            baskets = [[int(products[key].id) for key in past.products[a:b]] for a, b in pairwise(past.starts)]
            found[int(user)] = list(zip(map(to_datetime, past.times.tolist()), baskets, strict=True))
        return found


@pytest.fixture
def few(tmp_path):
    return shop.write_folder(tmp_path / "few", FEW)


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'shop.db'}"


def test_everything_arrives_and_twice_changes_nothing(folder, orders, database_url):
    known, tests = [o for o in orders if o.kind != "test"], [o for o in orders if o.kind == "test"]
    summary = import_folder(folder, database_url)
    assert (summary.customers, summary.orders, summary.lines) == (300, len(known), sum(len(o.products) for o in known))
    found = [one for _, theirs in sorted(stored(database_url).items()) for one in theirs]
    assert [(time.isoweekday() % 7, time.hour, products) for time, products in found] == [
        (order.day % 7, order.hour, order.products) for order in known
    ]
    with open_database(database_url) as database:
        waiting = database.orders_to_predict()
        assert database.products()[0][1][:4] == ("1", 'Crème, "no. 1"', "aisle 1", "department 1")
    assert [(one.order_id, to_datetime(one.placed_at).hour) for one in waiting] == [
        (str(o.order_id), o.hour) for o in tests
    ]
    assert all(clock.now() - 8 * DAY < one.placed_at < clock.now() for one in waiting)
    before = dump(database_url)
    assert import_folder(folder, database_url).new_or_changed_orders == 0
    assert dump(database_url) == before


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from([0, 0, 1, 7, 29, 30, 33, 36]), st.integers(0, 23)), min_size=2, max_size=7))
def test_relative_times_lose_nothing(tmp_path_factory, steps):
    orders, day = [], 0
    for number, (gap, hour) in enumerate(steps, 1):
        day += gap
        orders.append(shop.Order(number, 1, "prior", number, day, hour, gap if orders else None, [number]))
    path = tmp_path_factory.mktemp("times")
    import_folder(shop.write_folder(path, orders[::-1]), f"sqlite:///{path / 'shop.db'}")
    times, baskets = zip(*stored(f"sqlite:///{path / 'shop.db'}")[1], strict=True)
    assert list(baskets) == [order.products for order in orders]
    assert [time.isoweekday() % 7 for time in times] == [order.day % 7 for order in orders]
    assert [(b.date() - a.date()).days for a, b in pairwise(times)] == [order.gap for order in orders[1:]]
    assert all(a < b for a, b in pairwise(times))
    assert times[-1] < to_datetime(clock.now())


def test_older_and_newer_exports_fit_together(tmp_path, url):
    full = [order._replace(kind="prior") for order in FEW]
    early = shop.write_folder(tmp_path / "early", [order for order in full if order.number <= 3])
    import_folder(early, url)
    import_folder(shop.write_folder(tmp_path / "full", full), url)
    whole = stored(url)
    assert [products for _, products in whole[1]] == [order.products for order in full if order.user_id == 1]
    assert import_folder(early, url).new_or_changed_orders == 0
    assert stored(url) == whole


def test_a_test_order_whose_answer_is_stored_is_not_predicted(tmp_path, few, url):
    import_folder(few, url)
    import_folder(shop.write_folder(tmp_path / "answers", [order._replace(kind="prior") for order in FEW]), url)
    assert dump(url)["orders_to_predict"] == []
    assert import_folder(few, url).skipped_by_reason == {"test order whose products are in the database": 2}
    assert dump(url)["orders_to_predict"] == []


def zipped(path):
    with zipfile.ZipFile(f"{path}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
        archive.writestr(f"__MACOSX/._{path.name}", b"\0\5\26\7")
    path.unlink()


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


SAVED_AS = {
    "zipped": zipped,
    "windows": rewritten(lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")),
    "semicolons": rewritten(lambda text: text.replace(b",", b";").replace(b"me; ", b"me, ").replace(b".0\n", b",0\n")),
    "title and blank rows": rewritten(lambda text: b"Export\n\n" + text + b"\n\n"),
    "loud header": rewritten(
        lambda text: text[: text.index(b"\n")].upper().replace(b"_", b" ") + text[text.index(b"\n") :]
    ),
    "windows-1252": rewritten(lambda text: text.decode().encode("cp1252")),
    "no last newline": rewritten(bytes.rstrip),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(few, url, tmp_path, form):
    import_folder(few, url)
    before = dump(url)
    saved_at = (few / "products.csv").stat().st_mtime_ns
    for path in list(few.iterdir()):
        SAVED_AS[form](path)
    os.utime(next(few.glob("products.*")), ns=(saved_at, saved_at))
    assert import_folder(few, url).orders == sum(order.kind != "test" for order in FEW)
    assert dump(url) == before


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("orders", b"order_dow", b"day", "orders.csv has no column order_dow"),
        ("orders", b"\n2,1,prior,2,", b"\n1,1,prior,2,", "row 3: order_id '1' is there twice"),
        ("orders", b"\n2,1,prior,2,", b"\n2,1,prior,1,", "row 3: order_number '1' is there twice"),
        ("orders", b"\n2,1,prior,2,", b"\n2,,prior,2,", "row 3: user_id is empty"),
        ("orders", b"\n2,1,prior,2,", b"\n2,1,later,2,", "'later' is not prior, train or test"),
        ("orders", b"\n2,1,prior,2,", b"\n2,1,prior,two,", "'two' is not a whole number"),
        ("orders", b"\n2,1,prior,2,", b"\n999,1,prior,99,1,1,1\n2,1,prior,2,", "'999' has no lines"),
        ("order_products__prior", b"\n1,", b"\n777,", "row 2: order_id '777' is not a prior or train order"),
        ("order_products__train", b"reordered\n", b"reordered\n1,999,1,0\n", "'999' is not in products.csv"),
        ("products", b"\n1,", b"\n1,,", "row 2: product_id '1' is in a row with more cells"),
        ("aisles", b"\n1,aisle 1\n", b"\n", "is not in aisles.csv"),
    ],
)
def test_a_bad_file_is_named_with_its_row(few, url, name, old, new, message):
    rewritten(lambda text: text.replace(old, new, 1))(few / f"{name}.csv")
    with pytest.raises(InputError, match=message):
        import_folder(few, url)
    assert dump(url)["orders"] == []


def test_an_import_that_fails_late_leaves_nothing(few, database_url, monkeypatch):
    before = dump(database_url)
    monkeypatch.setattr(Import, "put_orders_to_predict", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        import_folder(few, database_url)
    assert dump(database_url) == before


def test_the_migrations_make_the_schema(database_url):
    with open_database(database_url, create=True) as database, database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        connection.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = 'future'"))
    with pytest.raises(InputError, match="newer buyagain"):
        open_database(database_url)


def test_another_programs_tables_are_left_alone(url):
    with sa.create_engine(url).begin() as connection:
        connection.execute(sa.text("CREATE TABLE orders (id INTEGER)"))
    with pytest.raises(InputError, match="another program's table"):
        open_database(url, create=True)


def test_the_demo_data(few, url):
    with open_database(url, create=True) as database:
        summary = import_source(CompleteJourney(), database)
        named = {product.id: product for _, product in database.products() if product.name}
        times = unpack(b"".join(history for _, history in database.all_histories()))
    assert (summary.customers, summary.orders, summary.lines) == (2_469, 155_518, 1_460_438)
    assert summary.skipped_by_reason == {"quantity zero or less": 8_869}
    assert len({product.name for product in named.values()}) == len(named)
    fuel = named["6534178"].name
    assert (fuel, non_good_kind(fuel)) == ("GASOLINE-REG UNLEADED (6534178)", "fuel")
    assert clock.now() - 8 * DAY < times.times.max() < clock.now()
    assert set(times.offsets.tolist()) == {-240, -300}
    with pytest.raises(InputError, match="another shop"):
        import_folder(few, url)
