"""Which columns say what was bought."""

from buyagain_training.ingest.recognition.choosing.chooser import ENOUGH_ORDERS, Chooser
from buyagain_training.ingest.recognition.names import concepts_of


def choose_product(chooser: Chooser) -> None:
    sample, is_open = chooser.sample, chooser.is_open("product")
    names = [one for one in chooser.named("name") if "product" not in chooser.claims[one]]
    names += (one for one in chooser.named("name", hints=True) if _is_products_name(chooser, one))
    named = chooser.named("product") if is_open else []
    ids = [one for one in named if not _is_no_product(chooser, one, [*named, *names])]
    ids = chooser.stored_first(ids, chooser.known.count_products)
    if ids and names and "variant" in concepts_of(ids[0]) and "variant_id" in chooser.claims[ids[0]]:
        ids = _with_product_of_variant(chooser, ids, names[0])
    chooser.choose_clearly("product", ids, sample.are_two_ids_of_one)
    chooser.choose("product", [one for one in chooser.free() if concepts_of(one) == {"heading"}])
    product = chooser.column("product") or ""
    is_unsure = is_open and product and chooser.order and _is_weak(product)
    if is_unsure and sample.count_positions(product, chooser.order) >= ENOUGH_ORDERS:
        chooser.doubt("product", f"{product!r} counts 1, 2, 3 through each order", _likely_products(chooser))
    elif is_open and product and names and _is_unrelated(chooser, product, names[0]):
        chooser.doubt("product", f"{product!r} does not go with the names in {names[0]!r}", [names[0], product])
    names = [one for one in [*chooser.named("name"), *names] if one != product and _has_text(chooser, one)]
    chooser.choose(
        "name", names if product else chooser.stored_first(list(dict.fromkeys(names)), chooser.known.count_products)
    )
    if "product" not in chooser.flagged:
        _choose_variant(chooser, product)
    if is_open:
        # A product without an id is known by its name.
        chooser.sources["product"] = chooser.sources.get("product", []) + chooser.sources.get("name", [])
    if "name" in chooser.claims.get(product, {}):
        chooser.choose("name", [product])
    if not chooser.sources.get("product"):
        chooser.settled.discard("product")
        chooser.doubt("product", "", _likely_products(chooser))


def _has_text(chooser: Chooser, column: str) -> bool:
    return not chooser.sample.matches(column, r"^\d+$")


def _is_products_name(chooser: Chooser, column: str) -> bool:
    """A bare "Name" that goes with the product, and is not the buyer's or the order's."""
    products = chooser.named("product") or chooser.sources.get("product") or []
    if products and products[0] in chooser.claims and chooser.sample.varies(column, products[:1]):
        return False
    if chooser.order and chooser.sample.follows(column, chooser.order):
        return False
    customer = chooser.column("customer")
    if products or not customer or "memo" in concepts_of(column):
        return True
    # With nothing else for the product, the values must show that it is not the customer's name.
    return chooser.sample.mostly_varies(column, [customer]) or chooser.sample.mostly_varies(customer, [column])


def _with_product_of_variant(chooser: Chooser, ids: list[str], name: str) -> list[str]:
    """A variant's code such as "L" means something only beside its product. Gives the ids that are left."""
    sample, variant = chooser.sample, ids[0]
    own_ids = [one for one in chooser.free() if _is_bare_id_of(chooser, one, name)]
    is_code = sample.mostly_varies(name, [variant]) or sample.matches(variant, r"^\D+$")
    if not is_code and not (own_ids and "number" in concepts_of(variant)):
        return ids
    chooser.choose("variant", [variant])
    chooser.choose("product", own_ids)
    return ids[1:]


def _is_bare_id_of(chooser: Chooser, column: str, name: str) -> bool:
    sample = chooser.sample
    is_bare = concepts_of(column) in ({"number"}, {"id"})
    return is_bare and sample.follows(column, [name]) and not sample.mostly_varies(name, [column])


def _is_unrelated(chooser: Chooser, product: str, name: str) -> bool:
    """Whether a column of small numbers that is taken for the product says nothing about the name."""
    sample = chooser.sample
    is_unrelated = sample.mostly_varies(name, [product]) and sample.mostly_varies(product, [name])
    return _is_weak(product) and sample.has_counts(product) and is_unrelated


def _is_weak(column: str) -> bool:
    """An "item" may be a product, or a line of an order."""
    return not concepts_of(column) & {"product", "article", "stock", "sku", "barcode", "variant"}


def _is_no_product(chooser: Chooser, column: str, others: list[str]) -> bool:
    """Whether it numbers the lines, or counts an order's items, as another column shows."""
    sample = chooser.sample
    others = [one for one in others if one != column and sample.distinct(one)]
    may_be_lines = _is_weak(column) or "order" in concepts_of(column)
    if not (may_be_lines and others):
        return False
    counts = bool(chooser.order) and sample.count_positions(column, chooser.order) > 0
    is_new_in_each_row = sample.is_unique(column)
    return any(sample.varies(column, [one]) for one in others) and (counts or is_new_in_each_row)


def _choose_variant(chooser: Chooser, product: str) -> None:
    """A product's id may stand for several variants, each with an id or SKU of its own."""
    if concepts_of(product) & {"id", "number"} and not concepts_of(product) & {"sku", "barcode", "variant"}:
        finer = [one for one in chooser.named("product") if "sku" in concepts_of(one)][:1] + chooser.named("variant_id")
        if finer and chooser.is_open("variant_id"):
            chooser.sources["variant_id"] = finer[:2]
    chooser.choose("variant", chooser.named("variant"))
    key = product or chooser.column("name")
    options = [one for one in chooser.named("variant", hints=True) if key and chooser.sample.varies(one, [key])]
    chooser.choose("variant", [" + ".join(options)] if options else [])


def _likely_products(chooser: Chooser) -> list[str]:
    sample, order = chooser.sample, chooser.order
    found = [
        one
        for one in chooser.unnamed({"status", "state", "valid", "paid"})
        if not sample.has_counts(one) and not sample.matches(one, r"^\d+[.,]\d+$")
    ]
    found = [
        one for one in found if not (order and sample.follows(one, order)) and not chooser.sample.has_written_dates(one)
    ]
    customer = chooser.column("customer")
    found = [one for one in found if not (customer and sample.follows(one, [customer]))]
    return sorted(found, key=lambda one: (sample.is_unique(one), -len(sample.distinct(one))))


def is_shared_by_lines(chooser: Chooser, column: str) -> bool:
    """Whether an order's different products have one value, as in "POS" for the till, or an item's "order_id"."""
    sample, product, order = chooser.sample, chooser.column("product"), chooser.order
    return bool(product and order and sample.follows(column, order) and sample.mostly_varies(product, order))


def is_line_id(chooser: Chooser, column: str) -> bool:
    """Whether all the rows that share one of its values are the same line."""
    product = chooser.column("product")
    return bool(product) and not any(
        chooser.sample.varies(one, [column]) for one in filter(None, [product, *chooser.order])
    )
