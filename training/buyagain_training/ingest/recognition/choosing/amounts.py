"""Which columns are the quantity, the price of one and the line's total."""

from itertools import permutations

from buyagain.vocabulary.lexicon import UNKNOWN
from buyagain_training.ingest.recognition.choosing.chooser import Chooser
from buyagain_training.ingest.recognition.names import concepts_of

_NOT_SOLD = {"returned", "cancelled", "stock", "unit", "day", "time"}  # As in "Qty Returned" and "Stock Qty".
_ENOUGH_ROWS = 20


def choose_amounts(chooser: Chooser) -> None:
    sample = chooser.sample
    named = [one for one in chooser.named("quantity") if "quantity" in concepts_of(one) or sample.is_numeric(one)]
    chooser.choose_clearly("quantity", named)
    money = [one for hints in (False, True) for role in ("price", "total") for one in chooser.named(role, hints)]
    money = list(filter(sample.is_numeric, dict.fromkeys(money)))
    if chooser.is_open("quantity"):
        _choose_quantity_by_values(chooser, money)
    money = [one for one in money if one in chooser.free() and not _is_of_whole_order(chooser, one)]
    for column in money:
        role = "total" if _is_total(chooser, column, money) else "price"
        # Where the user has had a word on either, a mere hint must not undo it.
        if not chooser.settled & {"price", "total"} or column in chooser.named(role):
            chooser.choose(role, [column])
    for role in ("price", "total"):
        # A list of prices, beside a list of products, is no number yet.
        lists = [one for one in chooser.named(role) if not sample.is_numeric(one)]
        chooser.choose(role, [one for one in lists if not sample.matches(one, r"[\pL_]{4}")])


def _choose_quantity_by_values(chooser: Chooser, money: list[str]) -> None:
    sample = chooser.sample
    hinted = chooser.named("quantity", hints=True)
    worded = [one for one in chooser.free() if "quantity" in concepts_of(one) and one not in hinted]
    unknown = [one for one in chooser.unnamed({"id", "number", "line", "sequence"}) if UNKNOWN in concepts_of(one)]
    candidates = [one for one in dict.fromkeys(hinted + worded + unknown) if _could_be_quantity(chooser, one)]
    # Either factor explains a total, so whole numbers go first, even under a name such as "Total Purchases".
    vague = [one for one in money if all(claim.is_hint for claim in chooser.claims[one].values())]
    vague += (one for one in worded if "stock" in concepts_of(one))
    factors = [one for one in vague if sample.has_counts(one) and _is_factor(chooser, one, money)]
    explaining = [one for one in candidates if _explains_money(chooser, one, money)] + factors
    chooser.choose("quantity", sorted(explaining, key=lambda one: not sample.has_counts(one)))
    by_name = [one for one in candidates if concepts_of(one) & {"quantity", "units"}]
    chooser.choose("quantity", by_name if len(by_name) == 1 else [])
    counts = [one for one in candidates if sample.has_counts(one) and not _counts_something_else(chooser, one)]
    if counts and chooser.is_open("quantity"):
        # An "amount" of whole numbers is no sum of money if another column is.
        if counts[0] in hinted and not by_name and set(money) - {counts[0]}:
            chooser.choose("quantity", counts)
        else:
            chooser.doubt("quantity", f"{counts[0]!r} may be the quantity", counts)


def _could_be_quantity(chooser: Chooser, column: str) -> bool:
    if concepts_of(column) & _NOT_SOLD or not chooser.sample.is_numeric(column):
        return False
    customer = chooser.column("customer")
    describes_customer = UNKNOWN in concepts_of(column) and customer and chooser.sample.follows(column, [customer])
    return not describes_customer and not _is_of_whole_order(chooser, column)


def _is_factor(chooser: Chooser, column: str, money: list[str]) -> bool:
    others = [one for one in money if one != column]
    return any(chooser.sample.multiply_to(column, *pair) for pair in permutations(others, 2))


def _explains_money(chooser: Chooser, column: str, money: list[str]) -> bool:
    """Whether a price times it gives a total, or a product's total grows with it."""
    sample, product = chooser.sample, chooser.column("product")
    others = [one for one in money if one != column]
    if _is_factor(chooser, column, money):
        return True
    return sample.has_counts(column) and any(product and sample.is_line_total(one, column, product) for one in others)


def _counts_something_else(chooser: Chooser, column: str) -> bool:
    """Such as a pack's size, which goes with the product, or the line's position."""
    sample, product = chooser.sample, chooser.column("product")
    if product and len(sample) >= _ENOUGH_ROWS and sample.follows(column, [product]):
        return True
    return bool(chooser.order) and sample.count_positions(column, chooser.order) > 1


def _is_of_whole_order(chooser: Chooser, column: str) -> bool:
    """Such as the order's total, which is repeated on each of its rows or stands on its first alone."""
    concepts, sample = concepts_of(column), chooser.sample
    if not chooser.order or concepts & {"line", "unit", "product"} or concepts in ({"price"}, {"item", "price"}):
        return False
    if "order" in concepts and not sample.varies(column, chooser.order) and _has_other_money(chooser, column):
        return True
    is_on_one_row = sample.values(column).count() <= sample.count_groups(chooser.order) < 0.8 * len(sample)
    return is_on_one_row or sample.follows(column, chooser.order)


def _has_other_money(chooser: Chooser, column: str) -> bool:
    return any(one != column for one in chooser.named("price") + chooser.named("total"))


def _is_total(chooser: Chooser, column: str, money: list[str]) -> bool:
    """By its relation to another column or to the quantity, or else by its name."""
    sample, quantity, product = chooser.sample, chooser.column("quantity"), chooser.column("product")
    if quantity:
        for other in money:
            as_total, as_price = (
                sample.multiply_to(quantity, other, column),
                sample.multiply_to(quantity, column, other),
            )
            if as_total != as_price:
                return as_total
        seen = sample.is_line_total(column, quantity, product) if product else None
        if seen is not None and "unit" not in concepts_of(column):
            return seen
    return "price" not in chooser.claims[column]
