"""Builds the API's responses about stored orders, products and the active model."""

from collections.abc import Iterable

import numpy as np

from buyagain.bundle.manifest import Manifest
from buyagain.clock import to_datetime
from buyagain.engine.history import Orders
from buyagain.engine.kernel import Longs, Mask
from buyagain.engine.suggestions.item_graph import Demand
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import NO_FILTERS, Json, Predictor, as_item
from buyagain.inference.suggestions import offer_now
from buyagain.schemas import ActiveModel, HeldBack, Product


def stored_order(catalogue: Catalogue, order_id: str, order: Orders) -> Json:
    """Returns a `StoredOrder` as a dict."""
    products, recommendable = catalogue.products, catalogue.recommendable
    # The numbers stay float32, so that JSON shows 0.1 and not 0.10000000149. NaN shows as null.
    items = [
        as_item(products[key]) | {"quantity": quantity, "price": price, "recommendable": bool(recommendable[key])}
        for key, quantity, price in zip(order.products.tolist(), order.quantities, order.prices, strict=True)
    ]
    placed_at = to_datetime(int(order.times[0]), int(order.offsets[0]))
    return {"order_id": order_id, "placed_at": placed_at, "items": items}


def stored_products(predictor: Predictor, keys: Iterable[int]) -> list[Product]:
    catalogue, masks = predictor.catalogue, held_back_masks(predictor)
    found = []
    for key in keys:
        product = catalogue.products[key]
        flags = {"available": product.available is not False, "recommendable": bool(catalogue.recommendable[key])}
        held_back = next((reason for reason, mask in masks.items() if mask[key]), None)
        found.append(Product(product_id=product.id, held_back=held_back, **product._asdict() | flags))
    return found


def held_back_masks(predictor: Predictor) -> dict[HeldBack, Mask]:
    """Marks the products that are not offered now, each under one reason."""
    catalogue, selling = predictor.catalogue, offer_now(predictor, NO_FILTERS).policy.offered
    return {
        "silent": catalogue.exists & catalogue.offered & ~selling,
        "unavailable": catalogue.exists & catalogue.recommendable & ~catalogue.offered,
        "not goods": catalogue.exists & ~catalogue.recommendable & ~catalogue.refused,
        "not recommendable": catalogue.exists & catalogue.refused,
    }


def active_model(manifest: Manifest) -> ActiveModel:
    derived = {"model_version": manifest.version, "clock": manifest.traits.clock.name}
    return ActiveModel.model_validate(manifest.model_dump() | manifest.data.model_dump() | derived)


def keys_by_sales(predictor: Predictor) -> Longs:
    """Returns all product keys, with the recent best sellers first."""
    rows = predictor.tables.rows[1:]  # Key 0 is not a product.
    shares = predictor.bundle.items.graph.demand[rows, Demand.lately_share]
    return 1 + np.argsort(-shares, kind="stable")
