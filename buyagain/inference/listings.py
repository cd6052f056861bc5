"""Builds the API's responses about stored orders, products and the active model."""

from collections.abc import Iterable, Iterator

import numpy as np

from buyagain.bundle.manifest import Manifest
from buyagain.chunks import in_chunks
from buyagain.clock import to_datetime
from buyagain.engine.history import Orders
from buyagain.engine.kernel import Longs
from buyagain.engine.suggestions.item_graph import Demand
from buyagain.inference.catalogue import Catalogue, is_recommendable
from buyagain.inference.predictor import NO_FILTERS, Json, Predictor, as_item
from buyagain.inference.suggestions import offer_now
from buyagain.schemas import ActiveModel, HeldBack, Product, ProductQuery
from buyagain.store import records

_SEARCH_CHUNK_SIZE = 500


def stored_order(catalogue: Catalogue, order_id: str, order: Orders) -> Json:
    """Returns a `StoredOrder` as a dict."""
    products = catalogue.products
    # The numbers stay float32, so that JSON shows 0.1 and not 0.10000000149. NaN shows as null.
    items = [
        as_item(products[key]) | {"quantity": quantity, "price": price}
        for key, quantity, price in zip(order.products.tolist(), order.quantities, order.prices, strict=True)
    ]
    placed_at = to_datetime(int(order.times[0]), int(order.offsets[0]))
    return {"order_id": order_id, "placed_at": placed_at, "items": items}


def stored_products(predictor: Predictor, keys: Iterable[int]) -> list[Product]:
    catalogue, offered = predictor.catalogue, offer_now(predictor, NO_FILTERS).policy.offered
    found = []
    for key in keys:
        product = catalogue.products[key]
        flags = {"available": product.available is not False, "recommendable": bool(catalogue.recommendable[key])}
        held_back = None if offered[key] else _why_held_back(product)
        found.append(Product(product_id=product.id, held_back=held_back, **product._asdict() | flags))
    return found


def _why_held_back(product: records.Product) -> HeldBack:
    if not is_recommendable(product):
        return "not goods" if product.recommendable is None else "not recommendable"
    return "unavailable" if product.available is False else "silent"


def active_model(manifest: Manifest) -> ActiveModel:
    derived = {"model_version": manifest.version, "clock": manifest.traits.clock.name}
    return ActiveModel.model_validate(manifest.model_dump() | manifest.data.model_dump() | derived)


def keys_by_sales(predictor: Predictor) -> Longs:
    """Returns all product keys, with the recent best sellers first."""
    rows = predictor.tables.rows[1:]  # Key 0 is not a product.
    shares = predictor.bundle.items.graph.demand[rows, Demand.lately_share]
    return 1 + np.argsort(-shares, kind="stable")


def search_products(catalogue: Catalogue, keys: Longs, query: ProductQuery) -> Iterator[list[int]]:
    """Finds the product whose id is the search, then those whose names hold all of its words, in the order of `keys`.

    It yields the keys found so far after each chunk of the catalogue, so that a service can handle other requests in
    between. The last list is the result.
    """
    text, limit, words = query.search, query.limit, query.search.casefold().split()
    found = [catalogue.keys[text]] if text in catalogue.keys else []
    if (wanted := catalogue.matching(query)) is not None:
        keys, found = keys[wanted[keys]], [key for key in found if wanted[key]]
    yield found
    for chunk in in_chunks(keys, _SEARCH_CHUNK_SIZE):
        for key in chunk.tolist():
            product = catalogue.products[key]
            name = (product.name or product.id).casefold()
            # A removed product has an empty id, and the product with this very id is already listed.
            if product.id and text not in product.ids and all(word in name for word in words):
                found.append(key)
        yield found[:limit]
        if len(found) >= limit:
            return
