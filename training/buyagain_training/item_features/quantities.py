"""How much of each product a buyer usually takes, and how much is odd."""

import numpy as np

from buyagain.engine.kernel import Doubles, Mask
from buyagain_training.data.dataset import Dataset

# A quantity is odd if it is over both of these multiples: of the median buyer's, and of a large buyer's.
_TIMES_MEDIAN, _TIMES_LARGE = 4, 1.5
_LARGE_BUYER = 0.9  # This is a quantile of the buyers.
_TIMES_SHOP = 5  # Of a product with under two buyers, it is odd if it is over this multiple of the shop's largest few.


def quantity_ranges(dataset: Dataset, known: Mask) -> tuple[Doubles, Doubles]:
    """By product key, the median quantity and the limit past which one is odd.

    Each buyer counts once, by their first purchase, so a trade account cannot make its own quantities the usual ones.
    """
    product_count = len(dataset.catalogue.products)
    lines = np.repeat(known, dataset.sizes) & dataset.first_purchases if dataset.traits.quantities else np.zeros(0, int)
    keys, quantities = dataset.orders.products[lines], dataset.orders.quantities[lines].astype(np.float64)
    if not len(keys):
        return np.ones(product_count), np.full(product_count, float(_TIMES_SHOP))
    ascending = quantities[np.lexsort((quantities, keys))]
    buyers = np.bincount(keys, minlength=product_count)
    starts = np.cumsum(buyers) - buyers

    def quantile(share: float) -> Doubles:
        return np.asarray(ascending.take(starts + (share * (buyers - 1)).astype(np.int64), mode="clip"))

    medians = quantile(0.5)
    limits = np.maximum(_TIMES_MEDIAN * medians, _TIMES_LARGE * quantile(_LARGE_BUYER))
    shop_median, shop_large = np.quantile(quantities, [0.5, 0.99], method="lower")
    return np.where(buyers > 1, medians, shop_median), np.where(buyers > 1, limits, _TIMES_SHOP * shop_large)
