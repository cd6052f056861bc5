"""What one import has settled holds for the next: its answers, and each product's id."""

import shlex

import pytest

from buyagain_training.ingest.questions import OpenQuestionsError
from tests.support.exports import import_files
from tests.support.layouts import LAYOUTS, LINES, write_lines, write_rows
from tests.support.processes import buyagain
from tests.support.store import Store

SKUS = "customer,order,date,sku,product name,price"
POLISH = "Zamówienie={order}|Klient={customer}|Kiedy={at:%d.%m.%Y}|Towar={name}|Ile={quantity}"


@pytest.fixture
def store(database_url, tmp_path):
    with Store(database_url, tmp_path) as opened:
        yield opened


def baskets(store):
    return [items for _, _, items in store.orders("a")]


def test_the_printed_command_imports_and_its_answers_are_remembered(tmp_path):
    write_lines(tmp_path / "week 1.csv", POLISH)
    write_lines(tmp_path / "week 2.csv", POLISH, LINES[:2])  # Its one date could be read either way.
    refusal = buyagain("import", "week 1.csv", "--dry-run", cwd=tmp_path)
    assert refusal.returncode == 1
    assert not (tmp_path / "buyagain.db").exists()
    command = [part for part in shlex.split(refusal.stderr.splitlines()[-1]) if part != "--dry-run"]
    output = buyagain(*command[1:], cwd=tmp_path).stdout
    assert "Read 4 customers, 9 orders and 19 lines.\nThey hold 5 products and 46 units, from 2025-03-03 to" in output
    assert "The largest customer, K4, has 33.3% of the orders." in output
    assert "order 1001 of K1, 2025-03-03 00:00\n    2 \N{MULTIPLICATION SIGN} Oat milk\n" in output
    assert "No column was found for: price, name, category, status." in output
    assert "and 5 units, from 2025-03-03" in buyagain("import", "week 2.csv", "--dry-run", cwd=tmp_path).stdout


def test_answers_last_until_they_are_undone(store):
    header = "customer,order,date,sku,qty,status"
    store.import_rows("a,1,03/04/2025,tea,1.5,Z1", header=header, day_first=True, statuses={"Z1": "purchase"})
    store.import_rows("a,2,05/06/2025,tea,1.234,Z1,x", header=f"{header},note")
    assert store.orders("a") == [("1", "2025-04-03", "tea*1.5"), ("2", "2025-06-05", "tea*1.234")]
    store.restore(store.backup())
    # Dates that can be read only one way count for more than what is remembered.
    store.import_rows("a,3,07/13/2025,tea,1,Z1", header=header)
    assert store.orders("a")[-1][1] == "2025-07-13"
    with pytest.raises(OpenQuestionsError):
        store.import_rows("a,4,05/06/2025,tea,Z1", header="user,receipt,day,item,state of order")
    for _ in range(3):
        store.undo()
    with pytest.raises(OpenQuestionsError, match="2 questions"):
        store.import_rows("a,1,03/04/2025,tea,1,Z1", header=header)


def test_an_encoding_is_remembered_for_text_that_is_not_unicode(store, tmp_path):
    for week, encoding in enumerate(["cp1250", "cp1250", "utf-8"]):
        row = ["a", f"2025-03-1{week}", "Żurek śląski", 1]
        path = write_rows(tmp_path / "orders.csv", ["customer", "date", "product", "Ilość"], [row], encoding)
        import_files([path], store.database, encoding=None if week else encoding)
    assert baskets(store) == ["Żurek śląski"] * 3


def test_a_stored_zone_holds_against_offsets_that_fit_several(store):
    store.import_rows("a,1,2025-01-13T09:00-07:00,tea", timezone="America/Phoenix")
    assert store.import_rows("a,2,2025-07-13T09:00-07:00,tea").timezone == "America/Phoenix"
    assert store.import_rows("a,3,2025-01-14T09:00-06:00,tea").timezone == "America/Phoenix"
    assert [time[-5:] for _, time, _ in store.orders("a")] == ["09:00"] * 3


def test_a_product_that_gets_a_sku_keeps_its_history_and_its_old_id(store):
    store.import_rows("a,1,2025-03-13,,Tea,2", header=SKUS)
    store.writer.put_products([{"id": "Tea", "available": False}])
    store.import_rows("a,2,2025-03-20,T1,Tea,2", header=SKUS)
    store.put("a", "3", "2025-03-21", "Tea")
    store.import_rows("a,0,2025-03-01,,Tea,2", header=SKUS)
    assert baskets(store) == ["T1"] * 4
    assert [(one.id, one.available) for one in store.products().values()] == [("T1", False)]
    backup = store.backup()
    store.writer.put_products([{"id": "T1", "category": "Drinks"}])
    store.undo(), store.undo()
    assert baskets(store) == ["Tea"] * 2
    assert [(one.id, one.category) for one in store.products().values()] == [("Tea", "Drinks")]
    store.restore(backup)
    assert baskets(store) == ["T1"] * 4


def test_a_shared_sku_stays_parted_in_a_week_when_only_one_of_its_products_sells(store):
    assert store.import_rows("a,1,2025-03-13,X,Tea,2", "a,1,2025-03-13,X,Jam,3", header=SKUS).shared_product_ids == [
        "X"
    ]
    store.import_rows("a,2,2025-03-20,X,Jam,3", header=SKUS)
    assert baskets(store) == ["Tea Jam", "Jam"]


@pytest.mark.parametrize(
    ("sales", "products"),
    [
        (["Tea,2", "Tea,2", "Green tea,3"], 1),
        (["Tea,2", "Thé vert,2", "Tea,2"], 1),
        (["Tea,2", "TEA,3", "Tea,2"], 1),
        (["Tea,2", "Jam,3", "Tea,2"], 2),
        (["Tea,", "Jam,", "Tea,"], 2),
    ],
    ids=["renamed", "translated", "respelt", "shared", "shared, with no prices"],
)
def test_a_sku_with_two_names(tmp_path, sales, products):
    with Store(f"sqlite:///{tmp_path / 'shop.db'}", tmp_path) as store:
        rows = (f"a,{day},2025-03-{day},X,{sale}" for day, sale in enumerate(sales, 13))
        assert store.import_rows(*rows, header=SKUS).products == products


def test_variants_under_one_product_id(store):
    header = "customer,order,date,product_id,sku,product name"
    rows = "a,1,2025-03-13,7,S,Tea", "a,1,2025-03-13,7,L,Tea", "a,1,2025-03-13,8,OLD,Jam", "a,2,2025-03-14,8,NEW,Jam"
    store.import_rows(*rows, header=header)
    store.import_rows("a,3,2025-03-20,7,L,Tea", header=header)
    assert baskets(store) == ["S L 8", "8", "L"]


def test_a_stored_id_that_turns_out_to_have_variants_does_not_stay_as_a_double(shop):
    header = "customer,order,date,product_id,sku,product name"
    first = "a,1,2025-03-13,7,S,Tea - Small"
    shop.import_rows(first, header=header)
    shop.import_rows("a,2,2025-03-20,7,L,Tea - Large", "a,2,2025-03-20,7,S,Tea - Small", header=header)
    assert (baskets(shop), set(shop.products())) == (["S", "L S"], {"S", "L"})
    shop.put("a", "3", "2025-03-21", "7")
    shop.import_rows(first, header=header)
    assert baskets(shop) == ["S", "L S", "S"]


def test_a_stored_name_that_turns_out_to_have_sizes(shop):
    shop.import_rows("a,1,2025-03-13,Tea", header="customer,order,date,product")
    rows = "a,2,2025-03-20,Tea,S", "a,3,2025-03-21,Tea,L", "a,4,2025-03-22,Tea,L"
    shop.import_rows(*rows, header="customer,order,date,product,size")
    assert baskets(shop) == ["Tea - L", "Tea - S", "Tea - L", "Tea - L"]


def test_a_sku_that_is_first_seen_in_a_cancelled_order(shop):
    shop.import_rows("a,1,2025-03-13,,Tea,2", header=f"{SKUS},status")
    shop.import_rows("a,2,2025-03-20,T1,Tea,2,void", "a,2,2025-03-20,J1,Jam,3,void", header=f"{SKUS},status")
    assert {one.id: one.name for one in shop.products().values()} == {"T1": "Tea", "J1": "Jam"}


def test_a_name_keeps_the_spelling_that_is_stored(shop):
    header = "customer,order,date,product"
    shop.import_rows("Ada Quill,1,2025-03-13,oat milk", "Bo Fenn,2,2025-03-13,Jam", header=header)
    shop.erase("Bo Fenn")
    rows = "ADA QUILL,3,2025-03-20,Oat Milk", "bo fenn,2,2025-03-13,Jam", "Bo Fenn,4,2025-03-01,Jam"
    shop.import_rows(*rows, header=header)
    assert shop.everything() == {"Ada Quill": [("1", "2025-03-13", "oat milk"), ("3", "2025-03-20", "oat milk")]}


def test_a_guest_who_registers(store):
    for name, customers in (("guest_registers.csv", 5), ("guest_registers_linked.csv", 4)):
        import_files([LAYOUTS / name], store.database)
        assert (len(store.everything()), sum(map(len, store.everything().values()))) == (customers, 10)
