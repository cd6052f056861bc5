"""Which columns say whether a row is a purchase."""

from collections.abc import Callable

from buyagain.vocabulary.lexicon import UNKNOWN
from buyagain.vocabulary.statuses import (
    Meaning,
    as_availability,
    as_flag,
    is_about_payment,
    is_about_shipping,
    meaning_of_kind,
    meaning_of_status,
)
from buyagain_training.ingest.recognition.choosing.chooser import EMAIL, Chooser
from buyagain_training.ingest.recognition.names import concepts_of

_MAX_WORDS = 30  # A column of statuses has no more distinct values than this.
_OF_A_PRODUCT = {"product", "item", "article", "variant", "sku"}
# The status of one of these says nothing about the order.
_OF_SOMETHING_ELSE = {"customer", "user", "contact", "card", "email", "phone", "address", "billing", "stock", "other"}
_OF_SOMETHING_ELSE |= {"returned", "cancelled", "category"}


def choose_words(chooser: Chooser) -> None:
    for role in ("status", "line_status", "payment", "fulfilment"):
        named = [one for one in chooser.named(role) if not _is_of_something_else(chooser, one)]
        chooser.choose(role, sorted(named, key=lambda one: _share_known(chooser, one) < 0.5))
    for role in ("cancelled", "returned"):
        chooser.choose(role, chooser.named(role))
    _choose_by_values(chooser)
    flags = [one for one in chooser.named("payment", hints=True) if None not in _read(chooser, one, as_flag)]
    chooser.choose("payment", flags)
    _choose_kind(chooser)
    _choose_codes(chooser)
    _choose_reason(chooser)
    for role in ("status", "line_status"):
        if (column := chooser.column(role)) and _may_be_the_customers(chooser, column):
            chooser.doubt(role, f"{column!r} is the same in all of a customer's orders, so it may be their own", [])


def _choose_by_values(chooser: Chooser) -> None:
    """Under any name, a column of words such as "cancelled" must not be passed over."""
    worded = [one for one in chooser.free() if concepts_of(one) & {"status", "state"}]
    unnamed = chooser.unnamed({"product", "category", "name", "title", "payment", "fulfilment", "type", "event"})
    for column in dict.fromkeys(worded + unnamed):
        concepts = concepts_of(column)
        if _is_of_something_else(chooser, column) or _is_kind(chooser, column):
            continue
        has_news = _has_news(chooser, column)
        share_known = _share_known(chooser, column) if column in worded else 0
        # Under a name that is not understood it is taken too if it is the only status, to ask about its other words.
        is_the_only = share_known < 1 and not any(map(chooser.column, ("status", "payment")))
        if not has_news and not (share_known >= 0.5 and (UNKNOWN not in concepts or is_the_only)):
            continue
        if about := concepts & {"payment", "fulfilment"}:
            roles = [min(about)]
        else:
            roles = ["line_status"] if concepts & {"line", *_OF_A_PRODUCT} else ["status"]
        # A second column counts only if it has news.
        roles += ["status", "line_status"] if has_news and not about else []
        for role in [one for one in roles if chooser.is_open(one)][:1]:
            chooser.choose(role, [column])


def _has_news(chooser: Chooser, column: str) -> bool:
    """Anything may be "pending" or have "failed", such as a label's printing. Only an order is cancelled or unpaid."""
    if not _tells(chooser, column, meaning_of_status):
        return False
    concepts, words = concepts_of(column), chooser.sample.distinct(column)
    if UNKNOWN not in concepts or "payment" in concepts or any(map(is_about_payment, words)):
        return True
    telling = {Meaning.CANCELLED, Meaning.RETURN} | ({Meaning.UNPAID} if chooser.is_open("status") else set())
    return bool(telling.intersection(map(meaning_of_status, words)))


def _choose_reason(chooser: Chooser) -> None:
    """A reason for cancelling may be all that marks an order as cancelled. A status that tells it too is surer."""
    sample = chooser.sample
    reasons = list(filter(sample.count, chooser.named("cancelled", hints=True)))
    statuses = list(filter(None, map(chooser.column, ("status", "line_status", "payment"))))
    is_told = any(Meaning.CANCELLED in _read(chooser, one, meaning_of_status) for one in statuses)
    if not reasons or is_told or not chooser.is_open("cancelled"):
        return
    # It may also be why a subscription was ended, or a request that was turned down.
    if statuses or sample.count(reasons[0]) > len(sample) / 2:
        chooser.doubt("cancelled", f"{reasons[0]!r} may mark the orders that were cancelled", reasons)
    chooser.choose("cancelled", reasons)


def _is_way_of_delivery(chooser: Chooser, column: str) -> bool:
    """A "Shipping" that holds for a whole order is how its goods were sent, and no row for postage."""
    words = chooser.sample.distinct(column)[:_MAX_WORDS]
    not_bought = [word for word in words if meaning_of_kind(word) not in (None, Meaning.PURCHASE)]
    if not not_bought or not all(map(is_about_shipping, not_bought)):
        return False
    if words == not_bought and chooser.sample.count(column) < len(chooser.sample):
        return False  # Only the rows for postage have a word.
    return bool(chooser.order) and chooser.sample.constancy(column, chooser.order) in (None, 1)


def _choose_kind(chooser: Chooser) -> None:
    named = [one for one in chooser.named("kind") if not _is_way_of_delivery(chooser, one)]
    chooser.choose("kind", [one for one in named if not _is_no_kind(chooser, one)])
    for column in chooser.named("kind", hints=True):
        if _is_way_of_delivery(chooser, column):
            continue
        is_all_purchases = set(_read(chooser, column, meaning_of_kind)) == {Meaning.PURCHASE}
        if is_all_purchases or _tells(chooser, column, meaning_of_kind):
            chooser.choose("kind", [column])
    for column in chooser.unnamed({"product", "category", "name", "title", "payment", "fulfilment", "status", "state"}):
        if _is_of_something_else(chooser, column) or _is_way_of_delivery(chooser, column):
            continue
        if _tells(chooser, column, meaning_of_kind) and Meaning.PURCHASE in _read(chooser, column, meaning_of_kind):
            chooser.choose("kind", [column])


def _choose_codes(chooser: Chooser) -> None:
    """Where nothing else says what became of an order, a status in numbers is taken, so that it is asked about."""
    if not any(map(chooser.column, ("status", "payment", "cancelled"))):
        coded = [one for one in chooser.named("status", hints=True) if chooser.sample.matches(one, r"^\d+$")]
        varied = [one for one in coded if len(chooser.sample.distinct(one)) > 1]
        chooser.choose("status", [one for one in varied if not _is_of_something_else(chooser, one)])


def _read(chooser: Chooser, column: str, meaning_of: Callable[[str], object]) -> list[object]:
    words = chooser.sample.distinct(column)
    return list(map(meaning_of, words)) if len(words) <= _MAX_WORDS else [None]


def _share_known(chooser: Chooser, column: str) -> float:
    """Of its words, as statuses. "OK" may be Oklahoma."""
    meanings = _read(chooser, column, lambda word: None if word == "OK" else meaning_of_status(word))
    return 1 - meanings.count(None) / len(meanings) if meanings else 0


def _tells(chooser: Chooser, column: str, meaning_of: Callable[[str], Meaning | None]) -> bool:
    """Whether at least half of its words are known, and some of them mean that nothing was bought."""
    meanings = _read(chooser, column, meaning_of)
    is_known = meanings.count(None) <= len(meanings) / 2 and not chooser.sample.matches(column, EMAIL)
    return is_known and bool(set(meanings) - {None, Meaning.PURCHASE})


def _is_kind(chooser: Chooser, column: str) -> bool:
    """Such as "view", "cart" and "purchase", which could be mistaken for statuses."""
    is_status = concepts_of(column) & {"status", "state"}
    return not is_status and any(
        meaning_of_kind(word) is Meaning.IGNORE and not meaning_of_status(word)
        for word in chooser.sample.distinct(column)[:_MAX_WORDS]
    )


def _is_of_something_else(chooser: Chooser, column: str) -> bool:
    """Such as a subscription's status, whether the product is still listed, or the state in an address."""
    concepts = concepts_of(column)
    if concepts & _OF_SOMETHING_ELSE:
        return True
    if concepts & _OF_A_PRODUCT and None not in _read(chooser, column, as_availability):
        return True
    is_in_address = any(one & {"place", "address"} and "email" not in one for one in chooser.neighbours(column, 2, 2))
    is_plain_status = "status" in column.casefold() or "order" in concepts
    return is_in_address and not is_plain_status and _share_known(chooser, column) < 0.5


def _may_be_the_customers(chooser: Chooser, column: str) -> bool:
    """Members are "active" or "cancelled" too. Then nobody has orders with both."""
    sample, customer = chooser.sample, chooser.column("customer")
    if not customer or not chooser.order or concepts_of(column) & {"order", "receipt", "sale", "line"}:
        return False
    if not any(map(as_availability, sample.distinct(column)[:_MAX_WORDS])):
        return False
    is_constant = sample.follows(column, [customer]) and sample.count_groups(chooser.order) > sample.count_groups(
        [customer]
    )
    return is_constant and _tells(chooser, column, meaning_of_status)


def _is_no_kind(chooser: Chooser, column: str) -> bool:
    """A "transaction type" may be the means of payment. An event is always what happened."""
    meanings = _read(chooser, column, meaning_of_kind)
    is_coded = chooser.sample.matches(column, r"^\w$") and len(meanings) > 1
    is_unknown = None in meanings and not set(meanings) - {None, Meaning.PURCHASE}
    return is_unknown and not is_coded and "event" not in concepts_of(column)
