"""`export --audience`: the lists, the pause and the file of contacts."""

import csv
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from buyagain.errors import InputError
from buyagain.ids import stored_id
from buyagain_cli.main import app
from buyagain_training.audiences.contacts import read_contacts
from tests.support.due import END, NAMED

NAMES = {stored_id(address): address.partition("@")[0] for address in NAMED}


@pytest.fixture
def store(dated_store):
    return dated_store


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def export(audience, *options, day=0):
    """Returns the rows by customer. `day` counts from the end of the orders, and None means now."""
    at = [] if day is None else ["--at", (END + timedelta(day)).isoformat()]
    run("export", "list.csv", "--audience", audience, *at, *options)
    with Path("list.csv").open(newline="", encoding="utf-8") as file:
        return {NAMES.get(row["user_id"], row["user_id"]): row for row in csv.DictReader(file)}


def pairs(rows):
    return {(name, one) for name, row in rows.items() for rank in range(1, 6) if (one := row[f"product_{rank}_id"])}


def test_the_due_list_has_a_row_for_each_customer_to_remind(store):
    rows = export("due", "--dry-run")
    assert rows.keys() & set(NAMES.values()) == {"due", "late"}
    row = rows["due"]
    assert (row["status"], row["days_since_last"], row["product_1_id"], row["product_3_id"]) == ("due", "12", "tea", "")
    assert row["product_1_reason"] == "in 10 of the last 10 orders, about every 14 days, last 12 days ago"
    assert (row["product_1_name"], row["products"]) == ("'=Tea", "'=Tea; Jam")  # A spreadsheet must not run them.
    assert row["product_1_quantity"] == "3"
    probabilities = [float(row["order_probability"]) for row in rows.values()]
    assert probabilities == sorted(probabilities, reverse=True)

    assert list(export("due", "--dry-run", "--customers", 5)) == list(rows)[:5]
    assert "fresh" not in export("due", "--dry-run", "--within", 30)  # They ordered yesterday.
    assert "fresh" in export("due", "--dry-run", "--within", 30, day=3)
    assert {product for _, product in pairs(export("due", "--dry-run", "--category", "drinks"))} == {"tea"}
    run("export", "list.parquet", "--audience", "due", "--at", END.isoformat(), "--limit", 1)
    assert pl.read_parquet("list.parquet").columns[-1] == "product_1_image_url"
    assert "No product matches" in run("export", "list.csv", "--audience", "due", "--category", "drniks")
    with pytest.raises(InputError, match="which Excel opens"):
        run("export", "list.xlsx", "--audience", "due")


def test_the_quiet_list_is_of_good_customers_by_the_spend_at_stake(store):
    rows = export("quiet")
    assert next(iter(rows)) == "big"
    assert rows.keys() & set(NAMES.values()) == {"big", "small"}
    assert rows["small"]["spend_at_stake"] == f"{21 * 4 + 10}"  # Three teas and postage in each order, and ten jams.
    assert float(rows["big"]["spend_at_stake"]) == pytest.approx(94 * 1234.56, abs=0.05)
    spends = [float(row["spend_at_stake"]) for row in rows.values()]
    assert spends == sorted(spends, reverse=True)
    assert not rows.keys() & export("quiet", day=27).keys()
    assert "big" in export("quiet", day=28)
    assert not export("quiet", day=800)


def test_a_pause_holds_across_runs_but_not_within_a_day(store):
    export("due", "--dry-run", day=-7)
    assert export("due", "--dry-run") == export("due", "--dry-run", "--pause", 0)
    first = export("due")
    assert export("due") == first
    unpaused = pairs(export("due", "--dry-run", "--pause", 0, day=7))
    assert unpaused & pairs(first)
    assert pairs(export("due", "--dry-run", "--pause", 7, day=7)) == unpaused
    assert pairs(export("due", day=7)) == unpaused - pairs(first) != set()


def test_a_list_that_was_made_ahead_pauses_an_earlier_one(store):
    ahead = pairs(export("due", day=1))
    assert ahead & pairs(export("due", "--dry-run", "--pause", 0))
    assert not ahead & pairs(export("due"))


def test_only_those_in_the_file_are_paused(store):
    listed = export("due", "--customers", 3)
    assert export("due", "--dry-run", "--pause", 0, day=1).keys() - export("due", day=1).keys() <= listed.keys()


def test_a_rerun_today_gives_the_same_list(store):
    for number in range(1, 6):
        store.put("today", str(number), (datetime.now(UTC) - timedelta(10 * number)).isoformat(), "tea")
    first = export("due", day=None)
    store.put("today", "0", datetime.now(UTC).isoformat(), "tea")
    assert list(first) == ["today"]
    assert export("due", day=None) == first


def test_a_run_that_fails_records_nothing(store, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr("os.fsync", fail)
    before = store.dump()
    with pytest.raises(OSError, match="full"):
        export("due")
    assert store.dump() == before


def test_contacts_are_joined_and_only_the_subscribed_are_listed(store, tmp_path):
    (tmp_path / "people.csv").write_text(
        "First Name;E-Mail;Accepts Email Marketing;Accepts SMS Marketing;status\n"
        "=Dee; DUE@Shop.example ;yes;no;gold\nLate;late@shop.example;no;yes;\nEve;eve@else.example;yes;yes;\n"
    )
    (row,) = export("due", "--contacts", tmp_path / "people.csv").values()
    found = row["First Name"], row["E-Mail"], row["contact_status"], row["status"]
    assert found == ("'=Dee", "DUE@Shop.example", "gold", "due")
    assert "shop.example" not in store.dump().lower()
    assert {"due", "late"} & export("due", day=1).keys() == {"late"}


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("email\ndue@shop.example\nlate@shop.example", {"due", "late"}),
        ("who,unsubscribed\ndue@shop.example,\nlate@shop.example,TRUE", {"due"}),
        ("email,Unsubscribed At\ndue@shop.example,\nlate@shop.example,2024-05-01", {"due"}),
        ("email,do_not_email\ndue@shop.example,0\nlate@shop.example,1.0", {"due"}),
        ("email,subscribed\ndue@shop.example,1\nlate@shop.example,", {"due"}),
        ("email,Newsletter\ndue@shop.example,Ja\nlate@shop.example,Nein", {"due"}),
        ("Email,Email Marketing Consent\ndue@shop.example,SUBSCRIBED\nlate@shop.example,NEVER_SUBSCRIBED", {"due"}),
        ("Email Address,Status,OPTIN_TIME\ndue@shop.example,subscribed,2024\nlate@shop.example,cleaned,2024", {"due"}),
        ("email,opt_in\ndue@shop.example,y\nlate@shop.example,y\nLATE@shop.example,n", {"due"}),
        ("customer_id,email,opt_in\nc1,a@b.example,y\nc2,x@b.example,y\n,x@b.example,n\nc3,,y", {"c1"}),
        ("customer,email,orders\nc1,a@b.example,c5\nguest,due@shop.example,c6", {"c1", "due"}),
        ("Referred By,Referrer Email,Email\nlate@shop.example,late@shop.example,due@shop.example", {"due"}),
        ("Contact ID,email\nc1,due@shop.example\nc2,eve@else.example", {"due"}),
        ("id,email\nc1,eve@else.example", {"c1"}),
        ("email,status\ndue@shop.example,subscribed\nlate@shop.example,\nx@y.example,unsubscribed", {"due"}),
        ("name,phone\nAl,+49 171 2345678\nBo,0000000000", {"c9"}),
        ("email,subscribed\nold@shop.example,yes\ndue@shop.example,yes,no", {"c8"}),
    ],
)
def test_who_a_file_of_contacts_allows(store, tmp_path, text, allowed):
    store.merge("c8", "old@shop.example")
    store.merge("c9", "+491712345678")
    (tmp_path / "people.csv").write_text(text)
    contacts = read_contacts(tmp_path / "people.csv", store.database)
    assert {NAMES.get(one, one) for one in contacts.customer_ids()} == allowed


def test_an_archive_may_hold_the_unsubscribed_in_a_file_of_their_own(store, tmp_path):
    with zipfile.ZipFile(tmp_path / "members.zip", "w") as archive:
        archive.writestr("subscribed_members_export_1a.csv", "Email Address,Name\ndue@shop.example,Dee")
        archive.writestr("unsubscribed_members_export_1a.csv", "Email Address,Name\nlate@shop.example,Lee")
    assert read_contacts(tmp_path / "members.zip", store.database).customer_ids() == [stored_id("due@shop.example")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("email,subscribed\ndue@shop.example,perhaps", "'perhaps' in the column 'subscribed'"),
        ("Email Address,LEID\neve@else.example,c1", "no customer of the shop"),
        ("who,whom\ndue@shop.example,late@shop.example", "Rename the column"),
        ("town,size\nBonn,3", "no column of customer ids"),
        ("", "no column of customer ids"),
        ("email\neve@else.example", "no customer of the shop"),
    ],
)
def test_an_unclear_file_of_contacts_is_refused(store, tmp_path, text, message):
    (tmp_path / "people.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        export("due", "--contacts", tmp_path / "people.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--audience due --within 181", "--within"),
        ("--audience due --customers 0", "--customers"),
        ("--audience due --format kaggle", "csv or parquet"),
        ("--audience due --contacts list.csv", "the file of contacts"),
        ("--format csv --dry-run", "need --audience"),
    ],
)
def test_wrong_options_are_refused(store, options, message):
    with pytest.raises(InputError, match=message):
        run("export", "list.csv", *options.split())


def test_evaluate_and_the_report_give_the_scores(store):
    output = run("evaluate")
    assert all(word in output for word in ("log loss", "AUC", "Poisson-Gamma", "usual gap", "next order's date"))
    run("report", "report.html")
    assert "Log loss for an order within 7 days" in Path("report.html").read_text(encoding="utf-8")
