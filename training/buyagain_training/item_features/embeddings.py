"""item2vec: gensim's skip-gram, with baskets for sentences and products for words."""

import numpy as np
from gensim.models import Word2Vec

from buyagain.engine.kernel import Floats, Mask, frozen
from buyagain_training.data.dataset import Dataset

DIMENSIONS = 32
_LINES = 3_000_000  # read in all; more makes the neighbours little better
_MAX_EPOCHS = 10
_MIN_BASKETS = 3


def item2vec(dataset: Dataset, known: Mask) -> Floats:
    """Unit vectors by product key; zeros for a product that is in too few known baskets."""
    vectors = np.zeros((len(dataset.catalogue.products), DIMENSIONS), np.float32)
    orders = _sample(dataset, known & (dataset.sizes > 1))
    # One int object for each product, not for each line.
    keys = np.arange(len(vectors)).astype(object)
    baskets = [keys[dataset.products_of(order)].tolist() for order in orders.tolist()]
    # More workers would give different vectors from run to run.
    model = Word2Vec(vector_size=DIMENSIONS, sg=1, window=5, min_count=_MIN_BASKETS, workers=1, seed=0)
    model.build_vocab(baskets)
    if len(model.wv) > 1:
        epochs = min(max(_LINES // model.corpus_total_words, 1), _MAX_EPOCHS)
        model.train(baskets, total_examples=len(baskets), epochs=epochs)
        # All vectors share a direction that says nothing but crowds the cosines towards 1.
        centred = model.wv.vectors - model.wv.vectors.mean(axis=0)
        vectors[model.wv.index_to_key] = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    return frozen(vectors)


def _sample(dataset: Dataset, usable: Mask) -> np.ndarray:
    """Orders in random order. Those with a rare product are likelier, so that it gets a vector too."""
    products, sizes = dataset.orders.products[np.repeat(usable, dataset.sizes)], dataset.sizes[usable]
    orders, random = np.flatnonzero(usable), np.random.default_rng(0)
    if len(products) > _LINES:
        rarest = np.minimum.reduceat(np.bincount(products).astype(np.int32)[products], sizes.cumsum() - sizes)
        queue = np.argsort(random.exponential(size=len(orders)) * rarest)
        orders = orders[queue[sizes[queue].cumsum() <= _LINES]]
    return random.permutation(orders)
