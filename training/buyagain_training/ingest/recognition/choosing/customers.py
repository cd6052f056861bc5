"""Which columns say who bought."""

from functools import partial

from buyagain.ids import stored_id
from buyagain_training.ingest.recognition.choosing.chooser import EMAIL, Chooser
from buyagain_training.ingest.recognition.names import concepts_of


def choose_customer(chooser: Chooser) -> None:
    if not chooser.is_open("customer"):
        return
    sample = chooser.sample
    named = chooser.named("customer")
    descriptive = [one for one in named if concepts_of(one) & {"email", "phone", "name"}]
    # One address or number for many customers is the shop's own.
    named = [one for one in named if one not in descriptive or not any(sample.is_coarser(one, o) for o in named)]
    chooser.choose_clearly("customer", chooser.stored_first(named, partial(_count_stored_customers, chooser)))
    if not (chosen := chooser.column("customer")):
        return
    if "customer" not in concepts_of(chosen):
        # A "user" may be the cashier, and an "account" the ledger's.
        others = [*chooser.named("customer"), *chooser.named("customer", hints=True), *_buyers_names(chooser)]
        if finer := [one for one in others if sample.is_coarser(chosen, one) and not _varies_in_order(chooser, one)]:
            chooser.doubt("customer", f"{chosen!r} has few values beside {finer[0]!r}", [*finer, chosen])
    # A guest is known by e-mail address, or else by phone number.
    for concept in ("email", "phone"):
        chooser.sources["customer"] += [one for one in named if one in chooser.free() and concept in concepts_of(one)][
            :1
        ]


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
    names = [
        next((one for one in chooser.free() if concepts_of(one) - {"billing", "customer"} == {part, "name"}), None)
        for part in ("first", "last")
    ]
    if all(names):
        chooser.choose("customer", [" + ".join(filter(None, names))])
