"""Which orders are one, and which version wins, across files and the API."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from buyagain.errors import DeletedError, InputError
from buyagain.store import schema
from buyagain.store.importing import Import
from buyagain.store.undo import MAX_UNDOS
from tests.support.exports import ANA, SAMPLES
from tests.support.store import NO_IDS, Store, export, now_text

UNDATED = "customer,order number,sku"


@pytest.fixture
def store(tmp_path):
    with Store(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path) as opened:
        yield opened


@pytest.fixture
def in_any_order(tmp_path):
    """What is stored after some steps. It must be the same for every order of them."""

    def run(*steps):
        results = []
        for number, order in enumerate(permutations(steps)):
            with Store(f"sqlite:///{tmp_path / f'{number}.db'}", tmp_path) as store:
                for step in order:
                    store.import_files(step) if isinstance(step, str) else store.put(*step)
                results.append(store.everything())
        if all(isinstance(step, str) for step in steps):
            for number, order in enumerate(permutations(steps)):
                with Store(f"sqlite:///{tmp_path / f'together-{number}.db'}", tmp_path) as store:
                    store.import_files(*order)
                    results.append(store.everything())
        assert all(result == results[0] for result in results)
        return results[0]

    return run


@pytest.mark.parametrize("second", ["2025-12-08", "2025-12-02"])
def test_a_receipt_number_that_comes_again_is_another_order(in_any_order, second):
    days = export("a,17,2025-12-01,milk"), export(f"a,17,{second},milk")
    week = export("a,17,2025-12-01,milk", f"a,17,{second},milk")
    assert in_any_order(*days, week) == {"a": [("17", "2025-12-01", "milk"), (f"17 {second}", second, "milk")]}


@pytest.mark.parametrize("first_number", [1, 1001])
def test_daily_till_files(store, first_number):
    """Regulars come in much the same order each day, and buy the same."""
    for day in range(1, 13):
        rows = (f"c{(n + day % 3) % 10},{first_number + n},2025-12-{day:02} {8 + n}:00,milk" for n in range(10))
        store.import_rows(*rows)
    assert [len(orders) for orders in store.everything().values()] == [12] * 10


def test_two_tills_with_the_same_numbers_on_one_day(in_any_order):
    tills = ([f"{till}{n},{n},2025-12-01,p{n if n == 1 else f'{till}{n}'}" for n in range(1, 6)] for till in "ab")
    assert len(in_any_order(*(export(*rows) for rows in tills))) == 10


def test_a_voided_or_deleted_receipt_leaves_its_namesakes(store):
    store.import_rows("a,17,2025-12-01,milk", "a,17,2025-12-08,milk")
    assert store.import_rows("a,17,2025-12-08,milk,1,void").cancelled_orders == 1
    assert store.orders("a") == [("17", "2025-12-01", "milk")]
    store.delete("a", "17")
    summary = store.import_rows("a,17,2025-12-01,milk", "a,17,2025-12-15,milk")
    store.delete("a", "17")
    assert (summary.deleted_orders, store.orders("a")) == (1, [("17 2025-12-15", "2025-12-15", "milk")])
    assert store.put("a", "17 2025-12-15", "2025-12-15 10:00", "rye") == "replaced"
    store.delete("a", "17 2025-12-15")
    store.import_rows("a,17,2025-12-15,milk")
    assert store.orders("a") == []


def test_a_corrected_date_is_the_same_order(in_any_order):
    before, after = export("a,1001,2025-12-01,tea"), export("a,1001,2025-12-05,tea")
    assert in_any_order(before, after) == {"a": [("1001", "2025-12-05", "tea")]}


def test_in_the_api_an_id_is_one_order_whatever_its_date(store):
    store.import_rows("a,17,2025-12-01,tea")
    assert store.put("a", "17", "2025-12-05 10:00", "jam") == "replaced"
    assert store.put("a", "17", "2025-12-09 10:00", "rye") == "replaced"
    store.import_rows("a,17,2025-12-01,tea")
    assert store.orders("a") == [("17", "2025-12-09 10:00", "rye")]
    store.put("b", "5", "2025-12-01 10:00", "tea")
    store.import_rows("b,5,2025-12-03 10:00,tea,2")
    assert store.orders("b") == [("5", "2025-12-03 10:00", "tea*2")]


@pytest.mark.parametrize(("updated_at", "kept"), [("2025-12-03", True), ("2025-12-01 12:00", False)])
def test_a_failure_counts_only_if_it_is_newer(in_any_order, updated_at, kept):
    failed = export("a,1,2025-12-01 10:00,tea,1,failed", "b,2,2025-12-02 10:00,tea")
    assert ("a" in in_any_order(failed, ("a", "1", "2025-12-01 10:00", "tea", updated_at))) == kept


@pytest.mark.parametrize("updated_at", [None, "2025-12-01 10:00"])
@pytest.mark.parametrize(("newer", "expected"), [("tea,1,cancelled", []), ("tea,1,failed", []), ("jam", ["jam"])])
def test_a_late_retry_changes_nothing(store, updated_at, newer, expected):
    put = "a", "1", "2025-12-01 10:00", "tea", updated_at
    store.put(*put)
    store.import_rows(f"a,1,2025-12-01 10:00,{newer}", "b,2,2025-12-02 10:00,tea")
    assert store.put(*put) == "outdated"
    assert [items for *_, items in store.orders("a")] == expected


@pytest.mark.parametrize(("status", "answer"), [("failed", "created"), ("cancelled", "outdated")])
def test_a_failed_order_may_be_paid_later(store, status, answer):
    store.import_rows(f"a,1,2025-12-01 10:00,tea,1,{status}")
    assert store.put("a", "1", "2025-12-01 10:00", "tea") == answer


def test_without_updated_at_the_later_put_wins(store):
    statuses = [store.put("a", "1", "2025-12-01 10:00", items) for items in ("tea", "jam", "tea", "tea")]
    assert statuses == ["created", "replaced", "replaced", "unchanged"]
    assert store.put("a", "1", "2025-12-01 10:00", "rye", "2025-12-02") == "replaced"


def test_a_cancellation_has_its_own_time(store):
    header = "customer,order,date,sku,cancelled at"
    store.import_rows("a,1,2025-11-01,tea", "a,2,2025-12-01,tea", header=header)
    assert store.import_rows("a,1,2025-11-01,tea,yes", header=header).outdated_orders == 1
    assert store.import_rows("a,1,2025-11-01,tea,2025-12-02", header=header).cancelled_orders == 1
    assert store.import_rows("a,2,,tea,yes", header=header).cancelled_orders == 1
    assert store.orders("a") == []


def test_an_export_without_ids_finds_the_apis_orders(in_any_order):
    timed = export("a,2025-12-01 18:45,tea", "a,2025-12-01 18:45,jam", "a,2025-12-02 18:30,rye", header=NO_IDS)
    found = in_any_order(timed, ("a", "1", "2025-12-01 18:30", "jam tea"), ("a", "2", "2025-12-02 18:30", "oat"))
    assert sorted(order_id for order_id, *_ in found["a"]) == ["1", "2", "2025-12-02T18:30:00"]


def test_dates_alone_stand_for_all_the_orders_of_the_day(in_any_order):
    day = export("a,2025-12-01,tea", "a,2025-12-01,jam", header=NO_IDS)
    found = in_any_order(day, ("a", "1", "2025-12-01 09:00", "tea"), ("a", "2", "2025-12-01 18:30", "jam"))
    assert found == {"a": [("1", "2025-12-01 09:00", "tea"), ("2", "2025-12-01 18:30", "jam")]}


@pytest.mark.parametrize("time", ["2025-12-01", "2025-12-01 18:31"])
def test_an_export_without_ids_neither_revives_nor_deletes(store, time):
    for customer in "ab":
        store.put(customer, "1", "2025-12-01 18:30", "tea")
    store.delete("a", "1")
    assert store.import_rows(f"a,{time},tea", f"b,{time},tea,1,cancelled", header=NO_IDS).new_or_changed_orders == 0
    assert store.everything() == {"b": [("1", "2025-12-01 18:30", "tea")]}


def test_dates_alone_keep_the_time_of_day(in_any_order):
    put = "a", "1", "2025-12-01 18:30", "tea", "2025-12-01 18:30"
    assert in_any_order(export("a,1,2025-12-01,tea,2", "b,2,2025-12-02,tea"), put)["a"] == [
        ("1", "2025-12-01 18:30", "tea*2")
    ]


def test_the_newest_export_wins(in_any_order):
    first = export("a,1,2025-12-01,tea", "a,2,2025-12-02,tea", "a,3,2025-12-03,tea")
    second = export(
        "a,1,2025-12-01,tea,2", "a,2,2025-12-02,tea,1,cancelled", "a,3,2025-12-03,tea,0", "b,4,2025-12-04,tea"
    )
    third = export("a,1,2025-12-01,tea", "b,5,2025-12-05,tea")
    assert in_any_order(first, second, third)["a"] == [("1", "2025-12-01", "tea")]


def test_between_exports_of_one_time(store, in_any_order):
    assert in_any_order(export("a,1,2025-12-01,tea"), export("a,1,2025-12-01,tea,1,cancelled")) == {}
    for quantity in (2, 3, 2):
        store.import_rows(f"a,1,2025-12-01,tea,{quantity}")
        assert store.orders("a") == [("1", "2025-12-01", f"tea*{quantity}")]
    names = ["orders_export (1).csv", "orders_export.csv"]
    summary = store.import_files(export("a,1,2025-12-01,tea,5"), export("a,1,2025-12-01,tea,4"), names=names)
    assert (summary.orders, summary.skipped_by_reason) == (1, {"replaced by a later file": 1})
    assert store.orders("a") == [("1", "2025-12-01", "tea*5")]


def test_two_exports_that_are_each_in_two_parts(store):
    first, second = ["a,1,2025-12-01,tea", "a,2,2025-12-02,tea"], ["a,2,2025-12-02,jam", "a,3,2025-12-03,tea"]
    store.import_files(export(*first), export(*second), export(*first), export(*second, "a,4,2025-12-04,tea"))
    assert [items for *_, items in store.orders("a")] == ["tea", "tea jam", "tea", "tea"]


def test_the_newer_exports_name_wins_for_the_same_sale(store):
    header = "customer,order,date,sku,product name"
    store.import_rows("a,1,2025-12-01,1,New", "a,2,2025-12-09,2,Jam", header=header)
    store.import_rows("a,1,2025-12-01,1,Old", header=header)
    assert store.products()["1"].name == "New"


@pytest.mark.parametrize("ahead", [timedelta(hours=2), timedelta(days=35 * 365)])
def test_a_row_from_the_future_does_no_harm(store, ahead):
    header, future = "customer,order,date,sku,product name", datetime.now(UTC) + ahead
    rows = "a,1,2025-12-01T10:00:00Z,tea,Old", f"b,2,{future.isoformat()},tea,Old"
    store.put("a", "1", "2025-12-01 10:00", "jam", "2025-12-05")
    summary = store.import_rows(*rows, header=header)
    assert summary.skipped_by_reason == ({"dated in the future": 1} if ahead.days else {})
    assert store.orders("a") == [("1", "2025-12-01 10:00", "jam")]
    store.writer.put_products([{"id": "tea", "name": "New"}])
    assert store.products()["tea"].name == "New"


@pytest.mark.parametrize("field", ["placed_at", "updated_at"])
def test_the_api_refuses_the_future(store, field):
    times = {"placed_at": "2025-12-01", field: (datetime.now(UTC) + timedelta(hours=25)).isoformat()}
    with pytest.raises(InputError, match=f"{field}: .* 24 hours"):
        store.put("a", "1", items="tea", **times)


GUEST = export("ana@example.com,1001,2025-12-01 10:00,tea", "b,1002,2025-12-02 10:00,tea")
REGISTERED = export("7,1001,2025-12-01 10:00,tea", "7,1003,2025-12-03 10:00,jam")


def test_an_order_moves_with_the_newer_export(in_any_order):
    found = in_any_order(GUEST, REGISTERED)
    assert {customer: len(orders) for customer, orders in found.items()} == {"7": 2, "b": 1}


def test_an_order_moves_in_a_tills_files_only_to_the_second(store):
    store.import_rows(*(f"c{day},17,2025-12-0{day} 10:00:41,tea" for day in range(1, 8)))
    assert store.import_rows("new,17,2025-12-07 10:00:41,tea").moved_orders == 1
    assert ("c7" in store.everything(), len(store.everything())) == (False, 7)


def test_a_guest_registers_in_woocommerce(store):
    texts = [(SAMPLES / f"guest_registers{part}.csv").read_text() for part in ("", "_linked")]
    for text, customers in zip(texts, (5, 4), strict=True):
        store.import_files(text)
        assert (len(store.everything()), sum(map(len, store.everything().values()))) == (customers, 10)


@pytest.mark.parametrize("remove", [lambda store: store.delete(ANA, "1001"), lambda store: store.erase(ANA)])
def test_a_move_brings_nothing_back(store, remove):
    store.import_files(GUEST)
    remove(store)
    assert store.import_files(REGISTERED).deleted_orders == 1
    assert [order_id for order_id, *_ in store.orders("7")] == ["1003"]


@pytest.mark.parametrize(
    "remove",
    [lambda store: store.delete(ANA, "1001"), lambda store: store.delete("7", "1001"), lambda store: store.erase("7")],
)
def test_undoing_a_move_brings_nothing_back(store, remove):
    store.import_files(GUEST)
    store.import_files(REGISTERED)
    remove(store)
    assert "1001" not in str(store.everything())
    store.undo()
    store.import_files(GUEST)
    assert list(store.everything()) == ["b"]


def test_a_put_to_a_moved_order_never_doubles_it(store):
    put = "ana@example.com", "1001", "2025-12-01 10:00"
    store.put(*put, "tea")
    store.import_files(REGISTERED)
    assert store.put(*put, "tea") == "outdated"
    assert store.put(*put, "tea*2", "2025-12-09") == "created"
    assert {customer: [order[0] for order in orders] for customer, orders in store.everything().items()} == {
        ANA: ["1001"],
        "7": ["1003"],
    }


def test_merged_customers_keep_orders_that_share_an_id(store):
    store.put("old", "1", "2025-12-01 10:00", "tea")
    store.put("new", "1", "2025-12-05 10:00", "jam")
    for customer, product in (("old", "rye"), ("new", "oat")):
        store.import_rows(f"{customer},2025-12-09,{product}", header=NO_IDS)
    store.merge("new", "old")
    assert store.put("old", "1", "2025-12-01 10:00", "tea") == "unchanged"
    assert store.put("old", "1", "2025-12-01 10:00", "tea*2") == "replaced"
    assert sorted(items for *_, items in store.orders("old")) == ["jam", "oat", "rye", "tea*2"]
    for order_id, *_ in store.orders("new"):
        store.delete("new", order_id)
    assert store.everything() == {}


def test_without_dates_each_customer_has_an_order_1(store):
    store.import_rows("a,1,tea", header=UNDATED)
    store.import_rows("b,1,tea", "b,2,jam", header=UNDATED)
    store.erase("a")
    store.import_rows("c,1,tea", header=UNDATED)
    assert list(store.everything()) == ["b", "c"]


def test_without_dates_an_erased_customer_can_order_again(store):
    store.import_rows("a,2,tea", "a,3,tea", "b,9,tea", header=UNDATED)
    for _ in range(2):
        store.erase("a")
    assert store.import_rows("a,1,tea", "a,3,tea", "a,4,jam", header=UNDATED).deleted_orders == 2
    assert [(order_id, items) for order_id, _, items in store.orders("a")] == [("4", "jam")]


def test_an_erased_customer_can_get_the_same_receipt_number_again(store):
    store.import_rows("a,17,2025-12-01T10:00:00Z,tea")
    store.erase("a")
    store.import_rows("a,17,2025-12-01T10:00:00Z,tea", f"a,17,{now_text()},jam")
    assert [items for *_, items in store.orders("a")] == ["jam"]


def test_undo_takes_back_wrong_flags(store):
    text = export("a,03/04/2025,tea", "a,05/04/2025,jam", header=NO_IDS)
    for _ in range(2):
        store.import_files(text, day_first=False, timezone="Asia/Tokyo")
    store.import_files(text, day_first=True, columns={"customer": "sku", "product": "customer"})
    assert store.undo()[2:5] == (2, 0, 1)
    assert (list(store.everything()), list(store.products())) == (["a"], ["jam", "tea"])
    store.undo()
    assert (store.everything(), store.products(), store.database.shop()[4:7]) == ({}, {}, (None, None, None))
    store.import_files(text, day_first=True)
    assert [time for _, time, _ in store.orders("a")] == ["2025-04-03", "2025-04-05"]


def test_undo_keeps_the_apis_later_writes(store):
    header = "customer,order,date,sku,product name,category"
    store.import_rows("a,1,2025-12-01,tea,Tea,Drinks", "a,2,2025-12-02,tea", "a,3,2025-12-02,tea", header=header)
    wrong = "a,1,2025-12-01,jam", "a,2,2025-12-02,oat", "a,4,2025-12-09,tea,Wrong,Wrong", "a,5,2025-12-09,rye,Wrong"
    store.import_rows(*wrong, "a,6,2025-12-09,fig", "a,6,2025-12-09,nut", header=header)
    assert store.put("a", "2", "2025-12-02", "oat") == "unchanged"
    assert store.put("a", "5", "2025-12-09", "rye*2", "2025-12-08") == "outdated"
    store.delete("a", "3")
    store.writer.put_products([{"id": "tea", "name": "Green tea"}])
    store.writer.put_products([{"id": "fig", "available": False}])
    store.undo()
    assert [(order_id, items) for order_id, _, items in store.orders("a")] == [
        ("1", "tea"),
        ("2", "oat"),
        ("5", "rye*2"),
    ]
    assert {one: product[1:3] for one, product in store.products().items()} == {
        "tea": ("Green tea", "Drinks"),
        **dict.fromkeys(["fig", "oat", "rye"], (None, None)),
    }
    assert not store.products()["fig"].available


def test_imports_past_the_limit_stay_and_take_no_more_room(store):
    for day in range(1, MAX_UNDOS + 9):
        store.import_rows("a,1,2025-11-01,tea", f"b,{day + 1},2025-12-{day:02},tea")
    with store.database.transaction() as connection:
        assert len(connection.execute(schema.confirmations.select()).all()) == MAX_UNDOS + 1
    for _ in range(MAX_UNDOS):
        store.undo()
    with pytest.raises(InputError, match="no import to undo"):
        store.undo()
    store.import_rows("a,1,2025-11-01,jam", "c,99,2025-12-07,tea")
    assert (store.orders("a"), len(store.orders("b"))) == ([("1", "2025-11-01", "tea")], 8)


def test_puts_beside_an_import_are_neither_lost_nor_doubled(postgres, tmp_path, monkeypatch):
    """The import has written its own rows, and has not committed."""
    end = Import.end

    def put_then_end(writes):
        assert store.put("a", "1", "2025-12-01 18:30", "tea") == "created"
        end(writes)

    with Store(postgres.new_database(), tmp_path) as store:
        store.import_rows("b,2025-11-01,tea", header=NO_IDS)
        store.put("b", "2", "2025-11-02", "tea")
        monkeypatch.setattr(Import, "end", put_then_end)
        monkeypatch.setattr(Import, "put_products", lambda *_: [1])  # It would lock the catalogue.
        store.import_rows("a,2025-12-01 18:31,tea", header=NO_IDS)
        assert store.orders("a") == [("1", "2025-12-01 18:30", "tea")]


def test_a_deleted_order_keeps_no_amounts(store):
    store.put("a", "1", "2025-12-01", "tea*1234")
    store.delete("a", "1")
    store.import_rows("a,1,2025-12-01,tea,1234")
    with pytest.raises(DeletedError):
        store.put("a", "1", "2025-12-20", "tea")
    with store.database.transaction() as connection:
        assert {len(row.packed) for row in connection.execute(schema.order_versions.select())} == {16}


@pytest.mark.parametrize("second", ["wine", "coffee"])
def test_two_tills_give_one_customer_the_same_number(store, second):
    rows = "a,17,2025-12-01 08:05,coffee", f"a,17,2025-12-01 17:40,{second}"
    store.import_rows(*rows)
    store.import_rows(rows[1])
    assert [items for *_, items in store.orders("a")] == ["coffee", second]


def test_a_till_that_mostly_sells_to_nobody_may_count_from_any_number(store):
    for day in ("2025-12-01", "2025-12-08"):
        store.import_rows(*(f"{'a' * (number == 1017)},{number},{day},milk" for number in range(1001, 1041)))
    assert len(store.orders("a")) == 2


def test_erasing_a_phantom_customer_leaves_the_real_ones_their_orders(store):
    text = export("a,5001,2025-12-01,tea,Store", "b,5002,2025-12-01,jam,Store", header="customer,order,date,sku,branch")
    store.import_files(text)
    store.import_files(text, columns={"customer": "branch"})
    store.erase("Store")
    store.undo()
    assert list(store.everything()) == ["a", "b"]


def test_an_erasure_refuses_the_order_under_any_id_but_no_other_order(store):
    store.import_rows("a,1017,2025-12-07 09:30,milk")
    store.erase("a")
    store.import_rows("b,1017,2025-12-07 17:30,wine")
    with pytest.raises(DeletedError):
        store.put("a@example.com", "1017", "2025-12-07 09:30", "milk")
    assert list(store.everything()) == ["b"]


def test_a_put_that_only_repeats_an_export_is_no_edit(store):
    store.import_rows("a,1,2025-12-01 10:00,tea")
    store.put("a", "1", "2025-12-01 10:00:09", "tea")
    assert store.import_rows("a,1,2025-12-01 10:00,tea,1,cancelled", "b,2,2025-12-09,tea").cancelled_orders == 1


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_the_same_file_with_its_time_zone_corrects_the_orders(store, zone):
    store.import_rows("a,1,2025-12-01 10:00,tea")
    assert store.import_rows("a,1,2025-12-01 10:00,tea", timezone=zone).new_or_changed_orders == 1


def test_a_visit_without_ids_stands_for_all_its_orders(store):
    store.put("a", "1", "2025-12-01 18:30", "tea")
    store.put("a", "2", "2025-12-01 18:45", "milk")
    store.delete("a", "2")
    store.import_rows("a,2025-12-01 18:30,tea", "a,2025-12-01 18:45,milk", header=NO_IDS)
    assert store.orders("a") == [("1", "2025-12-01 18:30", "tea")]


def test_after_a_merge_an_export_may_change_the_order_under_the_new_id(store):
    store.import_rows("old,5001,2025-12-01 10:00,small")
    store.put("old", "1", "2025-12-02 10:00", "tea")
    store.put("new", "1", "2025-12-09 10:00", "jam")
    store.merge("new", "old")
    store.delete("old", "1")
    store.import_rows("new,5001,2025-12-01 10:00,large,1,cancelled")
    assert store.put("new", "1", "2025-12-09 10:00", "jam*2") == "replaced"
    assert [items for *_, items in store.orders("old")] == ["jam*2"]


def test_without_dates_a_later_export_is_newer_than_a_put(store):
    header = f"{UNDATED},status"
    store.import_rows("a,1,tea", header=header)
    assert store.put("a", "1", "2025-12-01", "jam", "2025-12-02") == "replaced"
    assert store.import_rows("a,1,tea", header=header).new_or_changed_orders == 0
    assert store.import_rows("a,1,jam,cancelled", "b,2,tea", header=header).cancelled_orders == 1
    assert store.put("a", "1", "2025-12-01", "jam", "2025-12-02") == "outdated"


def test_dates_alone_can_cancel_an_order_of_the_same_day(store):
    store.put("a", "1", "2025-12-01 18:30", "tea", "2025-12-01 18:31")
    assert store.import_rows("a,1,2025-12-01,tea,1,cancelled").cancelled_orders == 1
