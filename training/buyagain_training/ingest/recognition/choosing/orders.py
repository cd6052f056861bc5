"""Which column is the order's id."""

from buyagain.vocabulary.lexicon import UNKNOWN
from buyagain_training.ingest.recognition.choosing.chooser import ENOUGH_ORDERS, Chooser
from buyagain_training.ingest.recognition.names import concepts_of
from buyagain_training.ingest.recognition.sample import MOSTLY

_WITH_A_REMARK = {"order", UNKNOWN}
_TIME_OF_DAY = r"[1-9]\d?:\d\d|\d:(0[1-9]|[1-5]\d)|^\d{10}(\d{3})?$"


def choose_order(chooser: Chooser) -> None:
    if not chooser.is_open("order"):
        return
    named = chooser.named("order")
    line_ids = [one for one in named if "order" not in concepts_of(one) and _splits_visits(chooser, one)]
    # An invoice need not come from a sales order, so a column that few rows fill gives way to a full one.
    ids = [one for one in named if one not in line_ids]
    fullest = max(map(chooser.sample.count, ids), default=0)
    ids = [one for one in ids if chooser.sample.count(one) >= MOSTLY * fullest]
    if len(ids) > 1:
        ids = [one for one in ids if not _spans_days(chooser, one)] or ids
    chooser.choose_clearly("order", ids, chooser.sample.are_one_to_one)
    chooser.choose("order", [one for one in chooser.named("order", hints=True) if _could_be_order(chooser, one)])
    # A name may say more than is understood, as "Web Order No" does.
    worded = [
        one for one in chooser.unnamed() if _WITH_A_REMARK <= concepts_of(one) <= _WITH_A_REMARK | {"id", "number"}
    ]
    worded = [one for one in worded if concepts_of(one) != _WITH_A_REMARK and _has_one_customer(chooser, one)]
    chooser.choose("order", worded if len(worded) == 1 else [])
    found = [one for one in chooser.unnamed({"customer", "user", "payment"}) if _could_be_order(chooser, one)]
    if chooser.visit and chooser.is_open("order"):
        # A column that makes the same orders as the times do adds nothing that is sure.
        found = [one for one in found if chooser.sample.varies(one, chooser.visit) or not chooser.column("customer")]
    if found and chooser.is_open("order"):
        found.sort(key=lambda one: -len(chooser.sample.distinct(one)))
        if len(found) == 1 and concepts_of(found[0]) & {"id", "number"}:
            chooser.choose("order", found)
        else:
            chooser.doubt("order", f"{found[0]!r} may be the order's id", found)
    if line_ids and chooser.is_open("order"):
        reason = f"{line_ids[0]!r} differs between a customer's rows of one time, so it may be no order's id"
        chooser.doubt("order", reason, [])


def _spans_days(chooser: Chooser, column: str) -> bool:
    """Such as a customer's record id, or the number of a standing order."""
    date = chooser.column("date")
    return (
        date is not None
        and not chooser.sample.matches(date, _TIME_OF_DAY)
        and chooser.sample.mostly_varies(date, [column])
    )


def _has_one_customer(chooser: Chooser, column: str) -> bool:
    varies = any(chooser.sample.varies(one, [column]) for one in chooser.visit[:1])
    return chooser.sample.matches(column, r"\d") and not varies and not _splits_visits(chooser, column)


def _splits_visits(chooser: Chooser, column: str) -> bool:
    """Whether it is new in each row, although many rows have one customer and one time of day."""
    sample, visit = chooser.sample, chooser.visit
    if not (chooser.column("customer") and chooser.column("date") and sample.is_unique(column)):
        return False
    has_times = chooser.column("time") or sample.matches(visit[1], _TIME_OF_DAY)
    rows, visits = sample.values(visit[0]).count(), sample.count_groups(visit)
    return bool(has_times) and rows - visits >= max(ENOUGH_ORDERS, rows / 4)


def _could_be_order(chooser: Chooser, column: str) -> bool:
    """Whether rows share its values, and each value has one customer and one day."""
    sample, visit = chooser.sample, chooser.visit[:2]
    if not visit or sample.is_unique(column) or sample.matches(column, r"\d[.,:]\d|\s\D+\s"):
        return False
    if chooser.named("parent") and column in chooser.named("line", hints=True):
        return False
    is_id = sample.matches(column, r"\d") and len(sample.distinct(column)) >= sample.count_groups(visit) / 2
    # Where the rows of one order have times that differ, at least its customer is the same.
    agreeing = visit[:1] if chooser.column("customer") and sample.matches(visit[-1], _TIME_OF_DAY) else visit
    products = chooser.named("product") or chooser.named("name")
    is_repeated_row = bool(products) and sample.follows(products[0], [column])
    fits = is_id and not is_repeated_row and all(sample.follows(one, [column]) for one in agreeing)
    return fits and not sample.has_written_dates(column)
