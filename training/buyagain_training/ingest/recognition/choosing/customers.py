"""Which columns say who bought."""

from functools import partial

from buyagain.ids import stored_id
from buyagain_training.ingest.recognition.choosing.chooser import EMAIL, ENOUGH_ORDERS, Chooser
from buyagain_training.ingest.recognition.names import concepts_of
from buyagain_training.ingest.recognition.sample import MOSTLY

_ONE_WORD, _FULL_NAME = r"^[^\s\d@]+$", r"^\pL[\pL.'-]*,?( \pL[\pL.'-]*){1,3}$"
_PHONE = r"^'?[+(]?\d[\d ()./-]{6,}$"  # A masked one, such as 138****1234, may be several people's.


def choose_customer(chooser: Chooser) -> None:
    if not chooser.is_open("customer"):
        return
    sample = chooser.sample
    named = [one for one in chooser.named("customer") if not _is_the_shops_own(chooser, one)]
    named, displaced = _best_first(chooser, named)
    usable = chooser.stored_first(named + displaced, partial(_count_stored_customers, chooser))
    chooser.choose_clearly("customer", usable, sample.are_two_ids_of_one)
    if not (chosen := chooser.column("customer")):
        return
    _doubt_if_staff(chooser, chosen)
    _doubt_if_new_in_each_order(chooser, chosen)
    # A guest is known by e-mail address, or else by phone number, or else by their browser.
    for concept in ("email", "phone", "pseudo"):
        backups = [one for one in usable + named if one in chooser.free() and concept in concepts_of(one)]
        chooser.sources["customer"] += backups[:1]
    if chosen in named:
        chooser.sources["customer"] += [one for one in displaced if one in chooser.free() and sample.count(one)]


def _is_the_shops_own(chooser: Chooser, column: str) -> bool:
    """One address or number for many customers is the shop's, and one name for many is a word such as "Guest"."""
    sample = chooser.sample
    if not concepts_of(column) & {"email", "phone", "name"}:
        return False
    finer = (one for one in chooser.named("customer") if sample.is_coarser(column, one))
    return any(len(sample.distinct(column)) == 1 or not _is_new_in_each_order(chooser, one) for one in finer)


def _best_first(chooser: Chooser, named: list[str]) -> tuple[list[str], list[str]]:
    """The values may overrule the order of the names. Also gives a column that then serves only as the last resort."""
    sample = chooser.sample
    filled = list(filter(sample.count, named))
    if len(filled) < 2 or _is_an_id(first := filled[0]):
        return named, []
    others = [one for one in named if one != first]
    phones = [one for one in others if "phone" in concepts_of(one) and sample.matches(one, _PHONE)]
    # Many people have one first name.
    if sample.matches(first, _ONE_WORD) and phones and sample.count(phones[0]) >= sample.count(first) / 2:
        return [phones[0], *(one for one in others if one != phones[0])], [first]
    # A shop may have addresses for only some of the customers whom it knows by name.
    names = [one for one in others if "name" in concepts_of(one) and MOSTLY * sample.count(one) > sample.count(first)]
    if names and concepts_of(first) & {"email", "phone"}:
        if sample.constancy(first, names[:1]) not in (None, 1):  # Two people have one name.
            return [one for one in named if one != names[0]], names[:1]
        return [names[0], *(one for one in named if one != names[0])], []
    return named, []


def _is_an_id(column: str) -> bool:
    return bool(concepts_of(column) & {"id", "number", "login"}) and "phone" not in concepts_of(column)


def _doubt_if_staff(chooser: Chooser, chosen: str) -> None:
    """A "user" may be the cashier, and an "account" the ledger's or the shop's own."""
    if "customer" in concepts_of(chosen):
        return
    sample = chooser.sample
    people = [one for one in _buyers_names(chooser) if not sample.matches(one, r"\d{3}$")]  # Not "Order 1001".
    others = [*chooser.named("customer"), *chooser.named("customer", hints=True), *people]
    finer = [one for one in others if sample.is_coarser(chosen, one) and not _varies_in_order(chooser, one)]
    if finer := [one for one in finer if len(sample.distinct(chosen)) == 1 or not _is_new_in_each_order(chooser, one)]:
        chooser.doubt("customer", f"{chosen!r} has few values beside {finer[0]!r}", [*finer, chosen])
    elif len(sample.distinct(chosen)) == 1 and "account" in chosen.casefold() and len(sample) >= ENOUGH_ORDERS:
        chooser.doubt("customer", f"{chosen!r} is the same in every row, so it may be the shop's own", [])


def _doubt_if_new_in_each_order(chooser: Chooser, chosen: str) -> None:
    """A marketplace may make up an address or an id for each order. Nobody would then ever have ordered twice."""
    sample = chooser.sample
    if _is_new_in_each_order(chooser, chosen):
        others = [one for one in chooser.named("customer") if len(sample.distinct(one)) > 1]
        if coarser := [one for one in others if sample.is_coarser(one, chosen) and not sample.matches(one, _ONE_WORD)]:
            chooser.doubt("customer", f"{chosen!r} is new in each order, and {coarser[0]!r} is not", [*coarser, chosen])


def _is_new_in_each_order(chooser: Chooser, column: str) -> bool:
    sample, order = chooser.sample, chooser.sources.get("order") or chooser.named("order")
    if not order or order[0] not in chooser.claims:
        return False
    return ENOUGH_ORDERS <= len(sample.distinct(column)) == sample.count_groups([column, order[0]])


def _count_stored_customers(chooser: Chooser, values: list[str]) -> int:
    return chooser.known.count_customers(list(map(stored_id, values)))


def _buyers_names(chooser: Chooser) -> list[str]:
    return [one for one in chooser.free() if concepts_of(one) == {"name"}]


def _varies_in_order(chooser: Chooser, column: str) -> bool:
    key = chooser.named("order")[:1] or chooser.order
    return bool(key) and chooser.sample.varies(column, key)


def choose_customer_by_values(chooser: Chooser) -> None:
    if not chooser.is_open("customer"):
        return
    sample, order = chooser.sample, chooser.order
    addresses = [one for one in chooser.unnamed() if sample.matches(one, EMAIL)]
    chooser.choose("customer", addresses if len(addresses) == 1 else [])
    chooser.choose(
        "customer", [one for one in chooser.named("customer", hints=True) if not _varies_in_order(chooser, one)]
    )
    # A bare "Name", or a report's heading, is the buyer's if something else is the product.
    headings = [one for one in chooser.free() if concepts_of(one) == {"heading"}]
    if order and (chooser.named("product") or chooser.named("name") or (headings and _buyers_names(chooser))):
        unclear = _buyers_names(chooser) + headings
        chooser.choose("customer", [one for one in unclear if chooser.column("order") and sample.follows(one, order)])
    if products := chooser.named("product") or chooser.named("name"):
        people = [one for one in _buyers_names(chooser) if sample.matches(one, _FULL_NAME)]
        buyers = [one for one in people if sample.mostly_varies(one, products[:1])]
        chooser.choose("customer", buyers if not chooser.column("order") else [])
    names = [
        next((one for one in chooser.free() if concepts_of(one) - {"billing", "customer"} == {part, "name"}), None)
        for part in ("first", "last")
    ]
    if all(names):
        chooser.choose("customer", [" + ".join(filter(None, names))])
