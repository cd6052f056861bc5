"""Which columns say when an order was placed."""

from buyagain_training.ingest.recognition.choosing.chooser import Chooser
from buyagain_training.ingest.recognition.names import concepts_of


def choose_date(chooser: Chooser) -> None:
    sample = chooser.sample
    parts = [
        one for part in ("year", "month", "day") for one in chooser.claims if concepts_of(one) - {"order"} == {part}
    ]
    named = [one for one in chooser.named("date") if one not in parts or len(parts) < 3]
    dated = [one for one in named if sample.has_dates(one)]
    if not dated and len(parts) == 3 and chooser.is_open("date"):
        chooser.sources["date"] = [" + ".join(parts)]
    # Of a date and a timestamp that say the same, the timestamp says more.
    dated.sort(key=lambda one: (chooser.claim(one, "date"), -len(sample.distinct(one)[0])))
    chooser.choose_clearly("date", dated, sample.have_same_days)
    if chooser.is_open("date"):
        unnamed = [one for one in chooser.unnamed({"fulfilment"}) if not sample.is_numeric(one)]
        found = [one for one in unnamed if sample.has_dates(one) and not _goes_with_customer(chooser, one)]
        # Beside any other column of dates, such as a shipment's, there is no telling what this one is.
        is_alone = len(found) == 1 and sum(map(sample.has_written_dates, chooser.free())) == 1
        chooser.choose("date", found if is_alone else [])
    # Its values will be asked about, or refused with their row. A time of day or a weekday is no date at all.
    by_name = (one for one in named if "date" in concepts_of(one) or "day" in concepts_of(one))
    chooser.choose("date", [one for one in by_name if "date" in concepts_of(one) or sample.is_numeric(one)])
    if chooser.sources.get("date"):
        chooser.choose("time", chooser.named("time"))
        chooser.choose("zone", chooser.named("zone"))


def _goes_with_customer(chooser: Chooser, column: str) -> bool:
    """Such as a birthday, which is the same in all of a customer's orders."""
    customers, orders = chooser.named("customer"), chooser.named("order")
    if not (customers and orders):
        return False
    return chooser.sample.follows(column, customers[:1]) and chooser.sample.mostly_varies(orders[0], customers[:1])


def choose_sequence(chooser: Chooser) -> None:
    if chooser.sources.get("date"):
        return
    order = chooser.column("order") or ""
    chooser.choose("sequence", chooser.named("sequence") or [order] * ("sequence" in chooser.claims.get(order, {})))
    timely = (
        one
        for one in chooser.claims
        if concepts_of(one) & {"date", "at", "time"} or chooser.sample.has_written_dates(one)
    )
    if "date" in chooser.settled or not any(timely):
        chooser.choose("sequence", chooser.sources.get("order", []))
