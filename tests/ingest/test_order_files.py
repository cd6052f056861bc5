"""Any shop's export, from file to what would be stored."""

import gzip
import json
import zipfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from buyagain.clock import to_engine_time
from buyagain.errors import InputError
from buyagain_training.ingest.readers.files import files_in
from tests.support.exports import ANA, BEN, SAMPLES, cancelled_in, orders_in, read, summary_of


@pytest.fixture
def from_text(tmp_path):
    def write_and_read(*texts, **options):
        paths = [tmp_path / f"orders{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read(*paths, **options)

    return write_and_read


@pytest.mark.parametrize(
    ("name", "counts", "skipped"),
    [
        ("shopify", (2, 3, 5), {"no customer": 1, "cancelled or failed": 2}),
        ("square_items", (1, 2, 3), {"no customer": 1, "quantity zero or less": 1}),
        ("woocommerce", (3, 3, 4), {"cancelled or failed": 1}),
        ("invoices", (1, 2, 3), {"no customer": 1, "quantity zero or less": 1}),
        ("till_log", (2, 3, 4), {}),
    ],
)
def test_the_samples_counts(name, counts, skipped):
    summary = summary_of(SAMPLES / f"{name}.csv")
    assert (summary.customers, summary.orders, summary.lines, summary.skipped_by_reason) == (*counts, skipped)


def test_the_samples_values():
    shopify, square, woo, invoices, till = (
        read(SAMPLES / f"{name}.csv") for name in ("shopify", "square_items", "woocommerce", "invoices", "till_log")
    )
    assert orders_in(shopify)[ANA, "#2001"] == (
        "2026-03-01T09:15:00-05:00",
        [("OAT-1", 2), ("Rye Bread", 1), ("00417", 1)],
    )
    assert cancelled_in(shopify) == [(BEN, "#2004")]
    assert (shopify.timezone, square.timezone) == (None, "America/New_York")
    assert orders_in(square) == {
        ("CUSTA", "TX3"): ("2026-07-08T23:40:10-04:00", [("Flat White - Large", 1)]),
        ("CUSTA", "TX1"): ("2026-07-01T08:30:00-04:00", [("Flat White - Small", 2), ("Cold Brew", 1)]),
    }
    assert orders_in(woo)["8", "71"] == ("2026-04-03T07:00:00+00:00", [("S21", 2), ("S22", 1)])
    assert (BEN, "72") in orders_in(woo)
    assert woo.products.filter(id="S22")["name"].item() == "Chews: Beef"
    assert woo.lines.prices[:2].tolist() == [1.5, 3]
    assert orders_in(invoices)["1200", "7001"] == ("2026-02-01T08:26:00+00:00", [("0042A", 12), ("0042", 1.5)])
    assert invoices.products["name"].to_list() == ["Teelichter", "Servietten weiß"]
    assert orders_in(till)["007", "2026-01-05"][1] == [("whole milk", 1), ("rolls/buns", 1)]
    assert ("7", "2026-01-05") in orders_in(till)


FRAME = pl.DataFrame(
    {
        "Customer ID": [1200, 1200, 1300],
        "Order No": [1, 1, 2],
        "Order Date": pl.Series(["2026-01-02 08:30", "2026-01-02 08:30", "2026-01-03 09:00"]).str.to_datetime(),
        "SKU": ["007", "7", "7"],
        "Qty": [1.234, 2, 0.5],
        "Description": ["Café €", '12" pizza', '12" pizza'],
    }
)


def as_workbook(path):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Exported for buyagain")
        sheet = book.add_worksheet("Sales")
        for number, row in enumerate([["Sales report"], [], FRAME.columns, *FRAME.rows()]):
            sheet.write_row(number + 1, 2, row)
        for title, rows in (
            ("Returns", [FRAME.columns, FRAME.row(0)]),
            ("Customers", [["Customer ID", "Title", "Created At"], [1200, "Mrs", "2025-01-01"]]),
            ("Pivot", [["Customer ID", "SKU", "Sum of Qty"], [1200, "7", 2]]),
        ):
            other = book.add_worksheet(title)
            for number, row in enumerate(rows):
                other.write_row(number, 0, row)
        sheet.merge_range(4, 2, 5, 2, 1200)
        sheet.merge_range(4, 3, 5, 3, 1)


def as_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        for number, part in enumerate((FRAME[:1], FRAME[1:])):  # one order's lines are divided between the two
            archive.writestr(f"export/{number}.csv", part.write_csv())
        archive.writestr("__MACOSX/._0.csv", b"\0\5")


def as_nested_json(path):
    orders = FRAME.group_by("Customer ID", "Order No", "Order Date", maintain_order=True)
    nested = orders.agg(items=pl.struct(sku="SKU", quantity="Qty", product_name="Description"))
    nested.select(
        "Order No", "Order Date", "items", customer=pl.struct(id="Customer ID"), tax_lines=[1, 2]
    ).write_ndjson(path)


def as_text(encoding="utf-8", before="", **options):
    return lambda path: path.write_bytes((before + FRAME.write_csv(**options)).encode(encoding))


FORMS = {
    "plain.csv": as_text(),
    "tabs.tsv": as_text(separator="\t", quote_style="never"),
    "excel.csv": as_text("utf-8-sig", "sep=;\r\n", separator=";", decimal_comma=True, line_terminator="\r\n"),
    "western.csv": as_text("cp1252"),
    "unicode.txt": as_text("utf-16", separator="\t"),
    "mac.csv": as_text(line_terminator="\r"),
    "titled.csv": as_text(before="Sales by customer, January\n\n"),
    "twice.csv": lambda path: path.write_text(FRAME[:2].write_csv() + FRAME[2:].write_csv(), encoding="utf-8"),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.write_csv().encode())),
    "parts.zip": as_zip,
    "book.xlsx": as_workbook,
    "typed [1].parquet": FRAME.write_parquet,
    "lines.jsonl": FRAME.write_ndjson,
    "array.json": FRAME.write_json,
    "nested.jsonl": as_nested_json,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same(tmp_path, name):
    FORMS[name](tmp_path / name)
    data = read(tmp_path / name)
    assert orders_in(data) == {
        ("1200", "1"): ("2026-01-02T08:30:00+00:00", [("007", 1.234), ("7", 2)]),
        ("1300", "2"): ("2026-01-03T09:00:00+00:00", [("7", 0.5)]),
    }
    assert data.products["name"].to_list() == ["Café €", '12" pizza']
    assert data.skipped == ({"return or discount": 1} if name == "book.xlsx" else {})


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl", "a.zip", "a.csv.gz", "a.csv"])
@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n\0\xff\x81\x8d" * 9])
def test_a_file_that_is_something_else(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


STYLES = [
    "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p",
    "%d/%m/%y, %H:%M:%S", "%d-%b-%Y %H.%M.%S", "%B %d, %Y at %I:%M:%S%p", "%a, %d %b %Y %H:%M:%S GMT",
    "%Y%m%d %H:%M:%S", "%Y%m%d%H%M%S", "%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S IST",
    lambda time: f"{time.timestamp():.0f}", lambda time: f"{time.timestamp() * 1000:.0f}",
    lambda time: f"{time.timestamp() / 86400 + 25569:.8f}",
]  # fmt: skip
moments = st.integers(10**9, 1_780_000_000).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))


@settings(max_examples=5)
@pytest.mark.parametrize("style", STYLES, ids=range(len(STYLES)))
@given(times=st.lists(moments, max_size=8))
def test_dates_in_any_style(tmp_path_factory, style, times):
    # Two-digit years are told from days by varying less.
    times = [*times, *(datetime(2026, 3, day, tzinfo=UTC) for day in range(15, 26))]
    path = tmp_path_factory.mktemp("dates") / "orders.csv"
    texts = [style(time) if callable(style) else time.strftime(style) for time in times]
    pl.DataFrame({"user": range(len(times)), "date": texts, "item": "tea"}).write_csv(path)
    assert [time for time, _ in orders_in(read(path)).values()] == [time.isoformat() for time in times]


def test_day_or_month_first_is_never_guessed(from_text):
    text = "user,date,item\na,03/04/2026,tea\n"
    with pytest.raises(InputError, match=r"03/04/2026.*--day-first or --month-first"):
        from_text(text)
    assert list(orders_in(from_text(text, day_first=False))) == [("a", "2026-03-04")]
    assert ("a", "2026-04-03") in orders_in(from_text(text, "user,date,item\nb,13/04/2026,tea\n"))
    with pytest.raises(InputError, match="mixed"):
        from_text(f"{text}a,13/04/2026,tea\na,04/13/2026,tea\n")


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1,234", "1,234.50"], [1234, 1234.5]),
        (["1.000", "2.000"], [1, 2]),
        (["1 234,5", "1'000", "2 kg", "+3", "1e2", "€ 4,00", ""], [1234.5, 1000, 2, 3, 100, 4, 1]),
        (["(2)", "2-", "-$2.00", "\N{MINUS SIGN}2", "0", "1"], [1, -2, -2, -2, -2]),
    ],
)
def test_amounts(from_text, texts, values):
    data = from_text("user;date;item;qty\n" + "".join(f"a;2026-01-01;p{i};{text}\n" for i, text in enumerate(texts)))
    signs = [1 if is_purchase else -1 for is_purchase in data.purchases[data.lines.orders]]
    assert (data.lines.quantities * signs).tolist() == pytest.approx(values)


def test_a_decimal_mark_is_never_guessed(from_text):
    text = "user;date;item;qty\na;2026-01-01;tea;1.234\na;2026-01-01;jam;2\n"
    with pytest.raises(InputError, match=r"1\.234.*--decimal"):
        from_text(text)
    assert from_text(text, decimal=",").lines.quantities.tolist() == [1234, 2]


@settings(max_examples=15)
@given(
    st.lists(moments, min_size=1, max_size=6),
    st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Sydney"]),
)
def test_times_agree_with_the_api_however_the_file_gives_them(tmp_path_factory, times, name):
    zone, path = ZoneInfo(name), tmp_path_factory.mktemp("zones") / "orders.csv"
    local = [time.astimezone(zone).replace(fold=0) for time in times]
    for texts, given_zone in (
        ([time.replace(tzinfo=None).isoformat() for time in local], name),
        ([time.astimezone(UTC).isoformat() for time in local], name),
        ([time.isoformat() for time in local], None),
    ):
        pl.DataFrame({"user": range(len(times)), "date": texts, "item": "tea"}).write_csv(path)
        data = read(path, timezone=given_zone)
        assert data.orders["placed_at", "offset"].rows() == [
            to_engine_time(t, data.timezone and ZoneInfo(data.timezone)) for t in local
        ]
        assert data.orders["placed_at", "offset"].rows() == [to_engine_time(time, zone) for time in local]


def test_a_time_that_the_clocks_skipped(from_text):
    data = from_text("user,date,item\na,2026-03-29 02:30,tea\n", timezone="Europe/Berlin")
    assert (
        data.orders["placed_at"].item()
        == to_engine_time(datetime.fromisoformat("2026-03-29 02:30"), ZoneInfo("Europe/Berlin"))[0]
    )


def test_without_order_ids_a_visit_is_an_order(from_text):
    rows = ["08:30,tea", "08:31,jam", "17:00,tea"]
    data = from_text("user,date,time,item\n" + "".join(f"a,2026-01-05,{row}\n" for row in rows))
    assert {order: len(items) for (_, order), (_, items) in orders_in(data).items()} == {
        "2026-01-05T08:30:00": 2,
        "2026-01-05T17:00:00": 1,
    }


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_orders_of_one_date_keep_their_sequence(from_text, step):
    rows = ["a,z,2026-01-05,tea", "a,b,2026-01-05,tea", "a,m,2026-01-05,tea", "a,c,2026-01-06,tea"]
    data = from_text("\n".join(["user,order,date,item", *rows[::step]]))
    assert data.orders.sort("placed_at", "sequence")["order_id"].to_list() == ["z", "b", "m", "c"]


def test_receipt_numbers_that_start_again(from_text):
    rows = ["a,1,2026-01-05,tea", "b,1,2026-01-06,jam", ",1,2026-01-07,rye", "a,1,2026-01-09,oat"]
    data = from_text("\n".join(["member,receipt,date,item", *rows]))
    assert data.orders["customer_id", "order_id"].rows() == [("a", "1"), ("a", "1"), ("b", "1")]
    assert data.skipped == {"no customer": 1}


def test_order_numbers_in_place_of_dates(from_text):
    data = from_text("user,order number,item\na,#10,tea\na,#9,jam\nb,#9,rye\n")
    assert data.orders.sort("customer_id", "placed_at")["order_id"].to_list() == ["#9", "#10", "#9"]


def test_rows_that_are_no_purchase(from_text):
    rows = [
        "a,1,2026-01-05,tea,1,Completed,sale",
        "a,1,2026-01-05,jam,1,Cancelled,sale",
        "a,2,2026-01-06,tea,1,wc-failed,sale",
        "a,3,2026-01-07,tea,1,partially_refunded,sale",
        "a,3,2026-01-07,jam,1,,Return",
        "Guest,4,2026-01-08,tea,0,cancelled,sale",
        "NULL,5,2026-01-08,tea,1,,sale",
        "a,6,2026-02-30,tea,1,,sale",
        "a,7,2026-01-09,tea,=1+1,,sale",
        "a,8,2026-01-09,,1,,sale",
        "a,9,2026-01-09,tea, green,1,,sale",
    ]
    data = from_text("\n".join(["user,order,date,item,qty,status,type", *rows]))
    assert {order: items for (_, order), (_, items) in orders_in(data).items()} == {
        "1": [("tea", 1)],
        "3": [("tea", 1)],
    }
    assert cancelled_in(data) == [("a", "2")]
    assert data.skipped == {
        "more cells than the header": 1,
        "no customer": 2,
        "cancelled or failed": 2,
        "return or discount": 1,
        "no product": 1,
        "unreadable date": 1,
        "unreadable quantity": 1,
    }


def test_a_later_file_replaces_an_order(from_text):
    header = "user,order,date,item,qty,status\n"
    first = f"{header}a,1,2026-01-05,tea,1,paid\na,1,2026-01-05,jam,1,paid\n"
    first += "a,2,2026-01-06,tea,1,paid\na,3,2026-01-07,rye,1,paid\n"
    second = f"{header}a,1,2026-01-05,tea,2,paid\na,2,2026-01-06,tea,1,cancelled\na,3,2026-01-07,rye,-1,paid\n"
    data = from_text(first, second)
    assert {order: items for (_, order), (_, items) in orders_in(data).items()} == {
        "1": [("tea", 2)],
        "3": [("rye", 1)],
    }


def test_the_latest_name_and_the_catalogue(from_text, tmp_path):
    text = (
        "user,date,sku,product name,category\na,2026-01-09,1,New,\na,2026-01-05,1,Old,Tea\na,2026-01-05,2,Jam,Sweet\n"
    )
    assert from_text(text).products["id", "name", "category"].rows() == [("1", "New", "Tea"), ("2", "Jam", "Sweet")]
    (catalogue := tmp_path / "catalogue.csv").write_text("ID,Name,Aisle\n2,Fig jam,\n3,Rye,Bread\n")
    assert from_text(text, catalogue=catalogue).products["id", "name", "category"].rows() == [
        ("1", "New", "Tea"),
        ("2", "Fig jam", "Sweet"),
        ("3", "Rye", "Bread"),
    ]
    catalogue.write_text("ID,Name\nX2,Fig jam\n")
    with pytest.raises(InputError, match="none of the products"):
        from_text(text, catalogue=catalogue)


def test_columns_that_are_named_by_hand(from_text):
    text = "Wer,Wann genau,Was,Qty\na,2026-01-05,tea,5\n"
    data = from_text(text, columns={"customer": "wer", "date": "WANN_GENAU", "product": "Was", "quantity": ""})
    assert orders_in(data) == {("a", "2026-01-05"): ("2026-01-05T00:00:00+00:00", [("tea", 1)])}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,date,item\na,2026-01-05,tea", "(?s)--column customer=NAME.*Its columns are: who, date, item"),
        ("user_id,member_id,date,item\na,b,2026-01-05,tea", "both 'user_id' and 'member_id'"),
        ("user,item\na,tea", "--column date=NAME"),
        ("user,order,shipping date,item\na,1,2026-01-05,tea", "--column date=NAME"),
        ("user,date,item\n", "no rows"),
        ("user,date,item\n,2026-01-05,tea", "every row was left out: 1 for no customer"),
        ("user,date,item\na,soon,tea", r"row 2: unreadable date \('soon'\)"),
        ('user,date,item\na,2026-01-05,"tea\nb,2026-01-05,jam\n', "row 2: a quote opens here"),
        ("user,date,item\na,24-01-13,tea\na,24-02-20,tea", "--year-first"),
        ("user,order,sku,shipped_at\na,1,tea,2026-01-05", "--column date=NAME"),
        ("receipt,user_id,card_no,date,sku\n1,a,b,2026-01-05,tea", "both 'user_id' and 'card_no'"),
        ("user,date,ean\na,2026-01-05,4.00638E+12", "rounded by a spreadsheet"),
        ("user,date,item\n" + "".join(f"a,2026-01-05,p{i}\n" for i in range(5001)), "the limit is 5,000"),
    ],
    ids=lambda value: value[:25],
)
def test_what_is_unclear_is_named(from_text, text, message):
    with pytest.raises(InputError, match=message):
        from_text(text)


@pytest.mark.parametrize("step", [1, -1])
def test_a_shopify_order_that_repeats_its_email_is_cancelled_whole(from_text, step):
    header = "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Cancelled at"
    rows = ["#2,ana@example.com,paid,2024-01-14,1,Tea,2024-01-15", "#2,ana@example.com,,2024-01-14,1,Milk,"]
    data = from_text("\n".join([header, *rows[::step]]))
    assert (orders_in(data), cancelled_in(data)) == ({}, [(ANA, "#2")])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("customer_id,email,date,sku", "0,ana@example.com,2026-01-05,tea", (ANA, "tea", 1)),
        ("customer_id,customer_unique_id,order_purchase_timestamp,product_id", "x,a,2026-01-05,tea", ("a", "tea", 1)),
        ("line_item_id,user,created_ts,product,Sales Qty", "99,a,2026-01-05,tea,3", ("a", "tea", 3)),
        ("user,date,sku,refunded,returned,status", "a,2026-01-05,tea,$0.00,No,Refunded (partial)", ("a", "tea", 1)),
        (
            "TRANSACTION_DT,CUSTOMER_ID,PRODUCT_SUBCLASS,PRODUCT_ID,AMOUNT,SALES_PRICE",
            "1/25/2001,a,1,tea,2,9",
            ("a", "tea", 2),
        ),
    ],
)
def test_the_right_columns_are_chosen(from_text, header, row, expected):
    (((customer, _), (_, [item])),) = orders_in(from_text(f"{header}\n{row}")).items()
    assert (customer, *item) == expected


@pytest.mark.parametrize(
    ("column", "value"),
    [("status", "Customer Cancelled"), ("event_type", "view"), ("line_total", "-3"), ("is_return", "TRUE")],
)
def test_other_marks_of_a_row_that_is_no_purchase(from_text, column, value):
    data = from_text(f"user,date,sku,{column}\na,2026-01-05,tea,{value}\nb,2026-01-05,tea,\n")
    assert list(orders_in(data)) == [("b", "2026-01-05")]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["5", "1635"], ["00:05:00", "16:35:00"]),
        (["8", "16"], ["08:00:00", "16:00:00"]),
        (["83105", "0.4375"], ["08:31:05", "10:30:00"]),
    ],
)
def test_times_of_day_as_numbers(from_text, times, expected):
    data = from_text("user,date,time,sku\n" + "".join(f"{i},2026-01-05,{time},tea\n" for i, time in enumerate(times)))
    assert [time[11:19] for time, _ in orders_in(data).values()] == expected


def test_plain_dates_stay_on_their_day(from_text):
    assert list(orders_in(from_text("user,date,sku\na,24-01-13,tea", year_first=True))) == [("a", "2024-01-13")]
    data = from_text("user,date,sku\na,1705104000000,tea", timezone="America/New_York")
    assert orders_in(data)["a", "2024-01-13"][0] == "2024-01-13T00:00:00-05:00"


def test_a_folders_files_go_by_their_numbers(tmp_path):
    for name in ("week10.csv", "week9.csv", "~$week9.csv", "notes.md"):
        (tmp_path / name).touch()
    assert [path.name for path in files_in(tmp_path)] == ["week9.csv", "week10.csv"]


def test_json_as_python_writes_it(tmp_path):
    path, record = tmp_path / "orders.jsonl", {"user": "a", "date": "2026-01-05", "sku": "tea", "qty": float("nan")}
    expected = {("a", "2026-01-05"): ("2026-01-05T00:00:00+00:00", [("tea", 1)])}
    documents = json.dumps({"orders": [record]}, indent=2), f'\n{{"orders": [\n{json.dumps(record)}\n]}}'
    for text in (f"\r{json.dumps(record)}\r\r", *documents):
        path.write_bytes(text.encode())
        assert orders_in(read(path)) == expected
    path.write_text(f"{json.dumps(record)}\n\n// exported by hand\n")
    with pytest.raises(InputError, match="line 3: not JSON"):
        read(path)
