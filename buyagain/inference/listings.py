"""Builds the API's responses about stored orders, products and the active model."""

from collections.abc import Iterator

import numpy as np

from buyagain.bundle.manifest import Manifest
from buyagain.chunks import in_chunks
from buyagain.clock import to_datetime
from buyagain.engine.history import Orders
from buyagain.engine.kernel import Longs
from buyagain.engine.suggestions.item_graph import Demand
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import Json, Predictor
from buyagain.schemas import ActiveModel, Product

_SEARCH_CHUNK_SIZE = 500


def stored_order(catalogue: Catalogue, order_id: str, order: Orders) -> Json:
    """Returns a `StoredOrder` as a dict."""
    products = catalogue.products
    # The numbers stay float32, so that JSON shows 0.1 and not 0.10000000149. NaN shows as null.
    items = [
        {"product_id": products[key].id, "name": products[key].name, "quantity": quantity, "price": price}
        for key, quantity, price in zip(order.products.tolist(), order.quantities, order.prices, strict=True)
    ]
    placed_at = to_datetime(int(order.times[0]), int(order.offsets[0]))
    return {"order_id": order_id, "placed_at": placed_at, "items": items}


def stored_product(catalogue: Catalogue, key: int) -> Product:
    product = catalogue.products[key]
    return Product(product_id=product.id, **product._asdict())


def active_model(manifest: Manifest) -> ActiveModel:
    derived = {"model_version": manifest.version, "clock": manifest.traits.clock.name}
    return ActiveModel.model_validate(manifest.model_dump() | manifest.data.model_dump() | derived)


def keys_by_sales(predictor: Predictor) -> Longs:
    """Returns all product keys, with the recent best sellers first."""
    rows = predictor.tables.rows[1:]  # Key 0 is not a product.
    shares = predictor.ranker.graph.demand[rows, Demand.lately_share]
    return 1 + np.argsort(-shares, kind="stable")


def search_products(catalogue: Catalogue, keys: Longs, text: str, limit: int) -> Iterator[list[int]]:
    """Finds the product whose id is `text`, then those whose names hold all of its words, in the order of `keys`.

    It yields the keys found so far after each chunk of the catalogue, so that a service can handle other requests in
    between. The last list is the result.
    """
    words = text.casefold().split()
    found = [catalogue.keys[text]] if text in catalogue.keys else []
    yield found
    for chunk in in_chunks(keys, _SEARCH_CHUNK_SIZE):
        for key in chunk.tolist():
            product = catalogue.products[key]
            name = (product.name or product.id).casefold()
            # A removed product has an empty id, and the product with this very id is already listed.
            if product.id not in ("", text) and all(word in name for word in words):
                found.append(key)
        yield found[:limit]
        if len(found) >= limit:
            return
