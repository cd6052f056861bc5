"""item2vec: gensim's skip-gram, with baskets for sentences and products for words."""

import numpy as np
from gensim.models import Word2Vec

from buyagain.engine.kernel import Floats, Mask, frozen
from buyagain_training.data.dataset import Dataset

DIMENSIONS = 32
_MAX_LINES = 3_000_000  # This is over all the epochs. More make the neighbours little better.
_MAX_EPOCHS = 10
_MIN_BASKETS = 3


def item2vec(dataset: Dataset, known: Mask) -> Floats:
    """Returns a unit vector for each product key, or zeros for a product that is in too few known baskets."""
    vectors = np.zeros((len(dataset.catalogue.products), DIMENSIONS), np.float32)
    orders = _sample_orders(dataset, known & (dataset.sizes > 1))
    # To save memory, all the lines of a product share one Python int.
    keys = np.arange(len(vectors)).astype(object)
    baskets = [keys[dataset.products_of(order)].tolist() for order in orders.tolist()]
    # More workers would give different vectors from run to run.
    model = Word2Vec(vector_size=DIMENSIONS, sg=1, window=5, min_count=_MIN_BASKETS, workers=1, seed=0)
    model.build_vocab(baskets)
    if len(model.wv) > 1:
        epochs = min(max(_MAX_LINES // model.corpus_total_words, 1), _MAX_EPOCHS)
        model.train(baskets, total_examples=len(baskets), epochs=epochs)
        # All vectors share a direction that says nothing but crowds the cosines towards 1.
        centred = model.wv.vectors - model.wv.vectors.mean(axis=0)
        vectors[model.wv.index_to_key] = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    return frozen(vectors)


def _sample_orders(dataset: Dataset, usable: Mask) -> np.ndarray:
    """Returns orders in random order. If there are too many, it favours those with a rare product, which needs them."""
    random = np.random.default_rng(0)
    orders, sizes = np.flatnonzero(usable), dataset.sizes[usable]
    products = dataset.orders.products[np.repeat(usable, dataset.sizes)]
    if len(products) > _MAX_LINES:
        sales = np.bincount(products).astype(np.int32)
        rarest_sales = np.minimum.reduceat(sales[products], sizes.cumsum() - sizes)
        # Sorting by scaled exponentials samples without replacement, with the weights 1 / rarest_sales.
        queue = np.argsort(random.exponential(size=len(orders)) * rarest_sales)
        orders = orders[queue[sizes[queue].cumsum() <= _MAX_LINES]]
    return random.permutation(orders)
