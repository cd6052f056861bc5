"""Chooses a column for each role in a layout that is not known, by the names and then by the values."""

from buyagain.vocabulary.statuses import as_availability
from buyagain_training.ingest.recognition.choosing.amounts import choose_amounts
from buyagain_training.ingest.recognition.choosing.chooser import Chooser, Doubt
from buyagain_training.ingest.recognition.choosing.claims import correct_claims
from buyagain_training.ingest.recognition.choosing.customers import choose_customer, choose_customer_by_values
from buyagain_training.ingest.recognition.choosing.orders import choose_order
from buyagain_training.ingest.recognition.choosing.products import choose_product, is_line_id, is_shared_by_lines
from buyagain_training.ingest.recognition.choosing.statuses import choose_words
from buyagain_training.ingest.recognition.choosing.times import choose_date, choose_sequence
from buyagain_training.ingest.recognition.names import concepts_of


def choose_for_orders(chooser: Chooser) -> None:
    """Each step may rely on the roles before it."""
    correct_claims(chooser)
    choose_date(chooser)
    choose_customer(chooser)
    choose_order(chooser)
    choose_customer_by_values(chooser)
    choose_product(chooser)
    choose_amounts(chooser)
    choose_words(chooser)
    chooser.choose("line", [one for one in chooser.named("line") if not is_shared_by_lines(chooser, one)])
    for role in ("returned_quantity", "parent", "category", "department"):
        chooser.choose(role, chooser.named(role))
    chooser.choose("line", [one for one in chooser.named("line", hints=True) if is_line_id(chooser, one)])
    choose_sequence(chooser)
    _doubt_missing_roles(chooser)


def choose_for_order_rows(chooser: Chooser) -> None:
    """This is for a table with a row for each order, whose lines are in another."""
    correct_claims(chooser)
    choose_date(chooser)
    choose_customer(chooser)
    choose_customer_by_values(chooser)
    choose_words(chooser)
    choose_sequence(chooser)
    _doubt_missing_roles(chooser)


def choose_for_catalogue(chooser: Chooser) -> None:
    chooser.choose("product", chooser.stored_first(chooser.named("product"), chooser.known.count_products))
    for role in chooser.roles:
        chooser.choose(role, chooser.named(role))
    statuses = (one for one in chooser.named("available", hints=True) if chooser.sample.distinct(one))
    chooser.choose(
        "available", [one for one in statuses if None not in map(as_availability, chooser.sample.distinct(one))]
    )
    chooser.choose("name", [one for one in chooser.sources.get("product", []) if "name" in chooser.claims.get(one, {})])
    if not chooser.sources.get("product"):
        chooser.doubts.append(Doubt("product", "", []))


def _doubt_missing_roles(chooser: Chooser) -> None:
    sample, order = chooser.sample, chooser.order
    if not chooser.sources.get("date") and not chooser.sources.get("sequence"):
        chooser.doubts.append(Doubt("date", "", list(filter(sample.has_written_dates, chooser.free()))))
    if not chooser.sources.get("customer"):
        chooser.doubts[:] = [one for one in chooser.doubts if one.role != "customer"]
        free = [one for one in chooser.free() if len(sample.distinct(one)) > 1 and not sample.has_written_dates(one)]
        found = [one for one in free if not order or not sample.varies(one, order)]
        chooser.doubts.insert(0, Doubt("customer", "", sorted(found, key=lambda one: "other" in concepts_of(one))))
