"""The write routes. Each test writes through one service and reads through another."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from buyagain.client import Client, OrderItem
from buyagain.errors import DeletedError
from buyagain.store import schema
from buyagain.store.opening import open_database
from buyagain.store.orders.tombstones import keyed_hash
from tests.support import shop
from tests.support.checks import bought
from tests.support.processes import eventually
from tests.support.store import import_folder

THEN = datetime(2020, 1, 1, 10, tzinfo=UTC)


@pytest.fixture
def user():
    return f"user-{secrets.token_hex(4)}"


def test_the_next_read_reflects_each_write(replicas, user):
    writer, reader = replicas.writer, replicas.reader
    new = f"new-{user}"
    assert bought(reader, user) == set()
    assert writer.put_order(user, "a", datetime.now(UTC), ["1", new]).status == "created"
    # The first read fills the cache, and the second reads from it.
    assert bought(reader, user) == bought(reader, user) == {"1", new}
    assert writer.put_order(user, "late", THEN, ["2"]).status == "created"
    assert bought(reader, user) == {"1", "2", new}
    assert writer.put_order(user, "late", THEN, ["2"]).status == "unchanged"
    assert writer.put_order(user, "late", THEN, ["3"]).status == "replaced"
    assert bought(reader, user) == {"1", "3", new}
    assert [order.order_id for order in reader.orders(user)] == ["a", "late"]
    writer.delete_order(user, "a")
    assert bought(reader, user) == {"3"}


def test_an_order_from_a_slightly_fast_clock_counts_at_once(replicas, user):
    for product, ahead in (("1", timedelta(seconds=20)), ("2", timedelta(hours=1))):
        replicas.writer.put_order(user, product, datetime.now(UTC) + ahead, [product])
    assert bought(replicas.reader, user) == {"1"}


def test_the_quantity_is_the_median_of_recent_purchases(replicas, user):
    for day, quantity in enumerate([9, 9, 9, 0.3, 6, 0.3, 0.1, 2]):
        replicas.writer.put_order(user, str(day), THEN + timedelta(day), [OrderItem(product_id="1", quantity=quantity)])
    assert replicas.reader.next_basket(user).items[0].quantity == 0.3


def test_the_order_of_arrival_does_not_matter(replicas, user):
    orders = [(str(i), THEN + timedelta(days=3 * i), [str(1 + i % 3), "9"]) for i in range(6)]
    for name, arrivals in ((user, orders), (f"{user}-2", orders[::-1] * 2)):
        for order in arrivals:
            replicas.writer.put_order(name, *order)
    first, second = (replicas.reader.next_basket(name, at=THEN + timedelta(days=20)) for name in (user, f"{user}-2"))
    assert first.items
    assert first.items == second.items


def test_an_older_version_never_replaces_a_newer(replicas, user):
    replicas.writer.put_order(user, "a", THEN, ["2"], updated_at=THEN + timedelta(hours=1))
    assert replicas.writer.put_order(user, "a", THEN, ["1"], updated_at=THEN).status == "outdated"
    assert bought(replicas.reader, user) == {"2"}


def test_a_history_comes_back_as_it_was_sent(replicas, user):
    items = [OrderItem(product_id="5", quantity=1, price=2), OrderItem(product_id="4", quantity=0.1)]
    replicas.writer.put_order(user, "z", THEN, [*items, OrderItem(product_id="5", quantity=3, price=4)])
    replicas.writer.put_order(user, "a", THEN, ["1"])
    tied, order = replicas.reader.orders(user)  # Of two orders with the same time, the later arrival is the newer.
    assert (tied.order_id, order.placed_at) == ("a", THEN)
    lines = [(item.product_id, item.quantity, item.price) for item in order.items]
    assert lines == [("5", 4, 3.5), ("4", 0.1, None)]
    page = replicas.services[1].http.get(f"/users/{user}/orders?limit=1").json()
    assert (len(page["orders"]), page["next_offset"]) == (1, 1)


@pytest.mark.parametrize(
    "odd_id", ["a/b", "x/orders/1", "#1001 ?&=+", "%2F", "..", "naïve 買", "'; DROP TABLE orders;--", "a,b\n"]
)
def test_ids_are_opaque(replicas, odd_id):
    replicas.writer.put_order(odd_id, odd_id, THEN, [odd_id, "1"])
    assert replicas.writer.put_product(odd_id, name=odd_id).product_id == odd_id
    assert [order.order_id for order in replicas.reader.orders(odd_id)] == [odd_id]
    assert [item.product_id for item in replicas.reader.next_basket(odd_id, exclude=[odd_id]).items] == ["1"]
    assert replicas.reader.similar(odd_id).items == []
    replicas.writer.erase_user(odd_id)
    assert bought(replicas.reader, odd_id) == set()


def test_concurrent_writes_with_new_products_are_all_stored(replicas, user):
    def put(number):
        """Three customers take turns, and each new product is sent to both services at about the same time."""
        # On a busy machine a write can wait too long for its lock. It then gets 503, and a client tries again.
        with Client(replicas.services[number % 2].url, retries=5) as client:
            client.put_order(f"{user}{number % 3}", str(number), THEN, [f"{user}-{number // 2}"])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(put, range(30)))
    for customer in range(3):
        expected = {f"{user}-{number // 2}" for number in range(customer, 30, 3)}
        assert bought(replicas.reader, f"{user}{customer}") == expected


@pytest.mark.parametrize("field", ["available", "recommendable"])
def test_a_product_that_is_not_on_offer_is_left_out(replicas, folder, field):
    writer, reader = replicas.writer, replicas.reader
    first = reader.next_basket("5").items[0]
    neighbour = reader.similar(first.product_id).items[0].product_id
    assert writer.put_product(first.product_id, **{field: False}).name == first.name
    assert first.product_id not in bought(writer, "5")
    eventually(lambda: first.product_id not in bought(reader, "5"))
    assert reader.next_basket("5", limit=1).items
    others = [item.product_id for item in reader.similar(neighbour, limit=100).items]
    assert len(others) == 100
    assert first.product_id not in others
    import_folder(folder, replicas.settings["database_url"])
    assert not getattr(reader.product(first.product_id), field)
    writer.put_product(first.product_id, **{field: True})
    eventually(lambda: first.product_id in bought(reader, "5"))


def test_an_import_into_a_running_service_shows_at_once(replicas, tmp_path):
    for products in ([1], [2, 3]):
        order = shop.Order(1, 9001, "prior", 1, 0, 10, None, products)
        import_folder(shop.write_folder(tmp_path, [order]), replicas.settings["database_url"])
        assert bought(replicas.reader, "9001") == set(map(str, products))


def test_a_deleted_order_stays_deleted(replicas, folder, user):
    replicas.writer.delete_order(user, "not here yet")
    with pytest.raises(DeletedError):
        replicas.writer.put_order(user, "not here yet", THEN, ["1"])
    gone, *kept = replicas.reader.orders("6")
    for _ in range(2):
        replicas.writer.delete_order("6", gone.order_id)
    assert import_folder(folder, replicas.settings["database_url"]).deleted_orders >= 1
    assert replicas.reader.orders("6") == kept


def test_erasure_leaves_no_trace_and_refuses_old_orders(replicas, folder, user, request):
    writer, reader = replicas.writer, replicas.reader
    url = replicas.settings["database_url"]
    future = datetime.now(UTC) + timedelta(days=1)
    writer.put_order(user, f"order-of-{user}", future, ["1"])
    erased_ids = (user, "8")  # Customer 8 also has an order to predict.
    for user_id in erased_ids:
        reader.next_basket(user_id)  # This puts the history in the cache.
        writer.erase_user(user_id)
    import_folder(folder, url)
    with open_database(url) as database, database.transaction() as connection:
        rows = [row for table in schema.metadata.tables.values() for row in connection.execute(sa.select(table))]
        assert "8" not in [order.customer_id for order in database.orders_to_predict()]
        secret = database.shop().secret
    assert user not in repr(rows)
    if "redis_url" in replicas.settings:
        keys = [b"buyagain:" + keyed_hash(secret, user_id) for user_id in erased_ids]
        assert not request.getfixturevalue("redis").client.exists(*keys)
    assert reader.orders("8") == reader.next_basket("8").items == []
    for order_id, placed_at in ((f"order-of-{user}", future), ("old", THEN)):
        with pytest.raises(DeletedError):
            writer.put_order(user, order_id, placed_at, ["1"])
    writer.put_order(user, "back again", datetime.now(UTC), ["2"])
    assert bought(reader, user) == {"2"}


def test_a_write_that_cannot_get_its_lock_gets_503(replicas, user):
    http = replicas.services[0].http
    body = {"placed_at": THEN.isoformat(), "items": [{"product_id": 1}]}
    with open_database(replicas.settings["database_url"]) as database, database.writing(user):
        response = http.put(f"/users/{user}/orders/1", json=body)
        assert replicas.writer.next_basket("1").items
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert http.put(f"/users/{user}/orders/1", json=body).json()["status"] == "created"


def test_a_long_history_is_read_in_full(replicas, tmp_path):
    orders = [
        shop.Order(10_000 + i, 9002, "prior", i, i, 10, 1, list(range(1 + i % 200, 21 + i % 200))) for i in range(1200)
    ]
    import_folder(shop.write_folder(tmp_path, orders), replicas.settings["database_url"])
    assert len(bought(replicas.reader, "9002")) == 219
    assert [int(order.order_id) for order in replicas.reader.orders("9002")] == list(range(11_199, 9_999, -1))


def test_merged_ids_share_one_history(replicas, user):
    writer, reader = replicas.writer, replicas.reader
    guest = f"{user}@example.com"
    for number, user_id in enumerate((user, guest), 1):
        writer.put_order(user_id, str(number), THEN, [str(number)])
        assert bought(reader, user_id) == bought(reader, user_id) == {str(number)}
    for _ in range(2):
        assert writer.merge_users(user, guest).stored_as == user
        assert bought(reader, user) == bought(reader, guest) == {"1", "2"}
    for number, user_id in enumerate((user, guest), 3):
        writer.put_order(user_id, str(number), THEN, [str(number)])
        assert bought(reader, user) == bought(reader, guest) == {str(product) for product in range(1, number + 1)}
    assert reader.orders(guest) == reader.orders(user)
    assert [(found.user_id, found.orders) for found in reader.find_users(guest)] == [(user, 4)]
    writer.erase_user(guest)
    for user_id in (user, guest):
        assert bought(reader, user_id) == set()
        with pytest.raises(DeletedError):
            writer.put_order(user_id, "late", THEN, ["1"])


def test_the_client_reaches_ids_that_an_import_would_have_spelt_differently(replicas):
    """The API stores any text as it is, and the client of release 0.1.0 sent it so."""
    client, http = replicas.writer, replicas.services[0].http
    for spelling in ("7001", "7001.0", "%207001"):
        order = {"placed_at": "2020-01-01T10:00", "items": [{"product_id": spelling.replace("%20", " ")}]}
        assert http.put(f"/users/{spelling}/orders/{spelling}", json=order).is_success
    client.put_product("7001", name="Tea")  # This makes the worker read the catalogue again.
    for given, stored in {"7001.0": "7001.0", " 7001": " 7001", "7001.00": "7001", "7001 ": "7001"}.items():
        assert client.put_order(given, given, "2020-01-01T10:00", [given]).status == "unchanged"
        assert [order.order_id for order in client.orders(given)] == [stored]
        assert client.product(given).product_id == stored
    client.erase_user("7001.0")
    assert [one.user_id for one in client.find_users("7001")] == ["7001"]
