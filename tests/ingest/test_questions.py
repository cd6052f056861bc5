"""What an import asks, and what it takes for purchases, customers and time zones without asking."""

import hashlib
from datetime import datetime, timedelta

import pytest

from buyagain.ids import stored_id
from buyagain.vocabulary.customers import is_anonymous
from buyagain.vocabulary.statuses import meaning_of_kind, meaning_of_status
from buyagain_training.ingest.questions import OpenQuestionsError
from tests.support.exports import orders_in, read, summary_of
from tests.support.layouts import LAYOUTS, LINES, assert_is_the_shop, write_lines, write_rows


def questions_about(path, **options):
    with pytest.raises(OpenQuestionsError) as caught:
        read(path, **options)
    return str(caught.value), [part for question in caught.value.questions for part in question.answer]


def test_every_question_is_asked_at_once(tmp_path):
    layout = "Zamówienie={order}|Klient={customer}|Kiedy={at:%d.%m.%Y}|Towar={name}|Ile={quantity}|Status=Gotowe"
    text, answer = questions_about(write_lines(tmp_path / "orders.csv", layout))
    assert answer[1::2] == ["customer=Klient", "order=Zamówienie", "product=Towar", "quantity=Ile", "Gotowe=MEANING"]
    assert "'Towar' ('Oat milk', 'Rye loaf', 'Six eggs')" in text
    assert "'Gotowe' (rows: 19)" in text
    columns = dict(one.split("=") for one in answer[1:-2:2])
    assert_is_the_shop(read(tmp_path / "orders.csv", columns=columns, statuses={"gotowe": "purchase"}))


def test_questions_about_values_come_together(tmp_path):
    rows = [["a", "03/04/2025", "tea", "1.234", "Z1"], ["a", "05/04/2025", "jam", "2", "paid"]]
    path = write_rows(tmp_path / "orders.csv", ["customer", "date", "item", "qty", "status"], rows)
    assert questions_about(path)[1] == ["--status", "Z1=MEANING", "--decimal", "MARK", "--day-first"]


@pytest.mark.parametrize(
    ("layout", "answer"),
    [
        ("Order={order}|Customer={customer}|Date={at}|SKU={sku}|Ile={quantity}", "quantity=Ile"),
        ("Order={order}|Customer={customer}|Date={at}|Item={position}|Towar={name}", "product=Towar"),
        ("Chit={order}|Customer={customer}|Date={at:%F}|SKU={sku}", "order=Chit"),
        ("Transaction ID={id}|Customer={customer}|Date={at}|SKU={sku}", "order="),
        ("Order={order}|User ID=7|Customer Name={person}|Date={at}|SKU={sku}", "customer=Customer Name"),
    ],
)
def test_a_doubt_that_would_change_the_result(tmp_path, layout, answer):
    assert questions_about(write_lines(tmp_path / "orders.csv", layout))[1] == ["--column", answer]


@pytest.mark.parametrize(
    "extra", ["Store={quantity}", "Rating={quantity}", "Lfd={position}", "Shelf={product}", "Vek=3{customer[1]}"]
)
def test_other_small_numbers_are_not_asked_about(tmp_path, extra):
    path = write_lines(tmp_path / "orders.csv", "Order={order}|Customer={customer}|Date={at}|SKU={sku}|" + extra)
    assert_is_the_shop(read(path), quantities=False)


def test_numbered_days():
    assert questions_about(LAYOUTS / "day_numbers.csv")[1][0] == "--first-day"
    summary = summary_of(LAYOUTS / "day_numbers.csv", first_day="2025-03-01")
    assert (summary.orders, summary.first_order[:16], summary.last_order[:16]) == (
        8,
        "2025-03-03T09:10",
        "2025-03-28T18:10",
    )
    assert summary_of(LAYOUTS / "day_numbers.csv", columns={"date": "", "sequence": "DAY"}).orders == 8


def test_a_list_that_the_values_do_not_prove(tmp_path):
    rows = [["a", "2025-03-13", "Tea, Jam"], ["b", "2025-03-14", "Rye, Oats"]]
    path = write_rows(tmp_path / "orders.csv", ["Customer", "Date", "Products"], rows)
    assert questions_about(path)[1] == ["--list-separator", ","]
    assert [summary_of(path, list_separator=one).products for one in (",", "none")] == [4, 2]


@pytest.mark.parametrize(
    ("meaning", "words"),
    {
        "purchase": "Completed|wc-on-hold|Awaiting Fulfillment|partly_refunded|Not shipped|Paiement accepté|発送済み",
        "pending": "wc-pending|Pending payment|Zahlung ausstehend|In attesa di pagamento|等待买家付款",
        "unpaid": "Not paid|checkout-draft|Quotation Sent|Fehlgeschlagen|未入金",
        "cancelled": "Customer Cancelled|Storniert|Annulée|Pago rechazado|Geannuleerd|Annullato|キャンセル|交易关闭",
        "return": "Refunded|Rückerstattet|Reembolsado",
        None: "3|Z1|Gotowe|Not accepted|Paid by magic",
    }.items(),
)
def test_statuses(meaning, words):
    assert [meaning_of_status(word) for word in words.split("|")] == [meaning] * len(words.split("|"))


def test_kinds():
    words = "view_item", "addtocart", "remove_from_cart", "transaction", "order_placed", "Credit Memo", "checkout"
    assert list(map(meaning_of_kind, words)) == ["ignore"] * 3 + ["purchase"] * 2 + ["return", None]


@pytest.mark.parametrize(
    ("header", "bought", "not_bought"),
    [
        (["status"], ["processing"], ["pending"]),
        (["status", "payment_status"], ["pending", "paid"], ["new", "unpaid"]),
        (["financial_status", "fulfillment_status"], ["pending", "fulfilled"], ["pending", "unfulfilled"]),
        (["order status", "item status"], ["Shipped", "Pending"], ["Shipped", "Cancelled"]),
        (["is_paid"], ["TRUE"], ["FALSE"]),
        (["Stan"], ["Zrealizowane"], ["Anulowane"]),
        (["co"], ["buy"], ["pv"]),
        (["Storniert"], ["Nein"], ["Ja"]),
        (["cancelled_at"], ["0000-00-00 00:00:00"], ["March 14, 2025"]),
        (["Transaction Type", "Order Type"], ["Sale", "x"], ["Refund", "x"]),
    ],
)
def test_which_rows_are_purchases(tmp_path, header, bought, not_bought):
    rows = [["a", "2025-03-13", "tea", *bought], ["b", "2025-03-13", "tea", *not_bought]]
    path = write_rows(tmp_path / "orders.csv", ["customer", "date", "sku", *header], rows)
    assert [customer for customer, _ in orders_in(read(path))] == ["a"]


def test_an_event_that_is_not_known_is_asked_about(tmp_path):
    rows = [["a", "2025-03-13", "tea", "e1"], ["b", "2025-03-13", "tea", "e4"]]
    path = write_rows(tmp_path / "orders.csv", ["customer", "date", "sku", "behavior_type"], rows)
    assert questions_about(path)[1] == ["--status", "e1=MEANING", "--status", "e4=MEANING"]
    assert summary_of(path, statuses={"e1": "ignore", "e4": "purchase"}).skipped_by_reason == {"not a purchase": 1}


def test_words_for_nobody():
    nobody = ["Walk-In Customer", "CASH SALE", "Laufkundschaft", "Público en general", "散客", "guest@shop.example"]
    people = ["Johnny Cash", "Nana", "Guest 12", "ana@example.com", "General Mills"]
    assert list(filter(is_anonymous, nobody + people)) == nobody


def _till(path, ids, header=("customer",)):
    start = datetime.fromisoformat("2025-03-01 08:00")
    rows = [[*one, number, start + timedelta(hours=number), f"p{number % 7}"] for number, one in enumerate(ids)]
    return write_rows(path, [*header, "order", "date", "sku"], rows)


def test_zero_is_a_customer_only_where_the_ids_start_there(tmp_path):
    assert summary_of(_till(tmp_path / "a.csv", [[number % 5] for number in range(20)])).customers == 5
    assert summary_of(_till(tmp_path / "a.csv", [[0], [0], [0], [1], [2]])).customers == 2
    assert summary_of(_till(tmp_path / "a.csv", [[0], [5001], [5002], [-1]])).customers == 2


def test_a_walk_in_customer_with_an_id(tmp_path):
    ids = [[1, "Walk-in"]] * 4 + [[2, "Ada"], [3, "Guest"], [4, "Guest"], [5, "Guest"]]
    assert summary_of(_till(tmp_path / "a.csv", ids, ["Customer ID", "Customer Name"])).customers == 4


def test_an_account_that_buys_all_day_is_asked_about(tmp_path):
    path = _till(tmp_path / "a.csv", [[9999 if number % 2 else 100 + number % 60] for number in range(400)])
    assert questions_about(path)[1] == ["--anonymous", "9999"]
    assert [summary_of(path, anonymous=ids).customers for ids in (["9999"], [])] == [30, 31]


def test_a_phone_number_is_hashed_however_it_is_written():
    hashed = hashlib.sha256(b"+15550100002").hexdigest()
    assert {stored_id(one) for one in ("+15550100002", "+1 (555) 010-0002", "tel:15550100002")} == {hashed}
    assert [stored_id(one) for one in ("15550100002", "+5", "(a)")] == ["15550100002", "+5", "(a)"]
    assert stored_id("+15550100003") in {
        customer for customer, _ in orders_in(read(LAYOUTS / "shopify_phone_only.csv"))
    }


@pytest.mark.parametrize(
    ("times", "zone"),
    [
        (["2025-01-13T09:00-07:00", "2025-02-13T09:00-07:00"], None),
        (["2025-01-13T09:00+01:00"], None),
        (["2025-01-13T09:00+01:00", "2025-07-13T09:00+02:00"], "Europe/Berlin"),
        (["2025-01-13T09:00+05:30"], "Asia/Kolkata"),
    ],
)
def test_a_zone_is_taken_only_where_no_other_clock_fits(tmp_path, times, zone):
    data = read(write_rows(tmp_path / "orders.csv", ["user", "date", "sku"], [["a", time, "tea"] for time in times]))
    assert data.timezone == zone
    assert [time.replace(":00-", "-").replace(":00+", "+") for time, _ in orders_in(data).values()] == times


def test_lines_whose_orders_are_missing(tmp_path):
    write_lines(tmp_path / "lines.csv", "order_id={order}|sku={sku}")
    write_lines(tmp_path / "orders.csv", "order_id={order}|customer={customer}|date={at}", LINES[:1])
    with pytest.raises(Exception, match=r"lines.csv, row 4: its order is not in the table of orders \('1002'\)"):
        read(tmp_path)
