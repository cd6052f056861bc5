"""Product vectors from two matrix factorisations: one of who bought what, and one of the words in the names."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from buyagain.engine.kernel import Floats, Mask
from buyagain_training.data.dataset import Dataset

_FACTORS = 16


def purchase_counts(dataset: Dataset, known: Mask) -> sparse.csr_array:
    """Returns a customer by product matrix of the number of known orders that hold the product."""
    known_lines = np.repeat(known, dataset.sizes)
    customers = np.repeat(dataset.customers[known].astype(np.int32), dataset.sizes[known])
    products = dataset.orders.products[known_lines]
    shape = len(dataset.histories), len(dataset.catalogue.products)
    return sparse.csr_array((np.ones(len(products), np.float32), (customers, products)), shape)


def purchase_factors(dataset: Dataset, known: Mask) -> Floats:
    """Returns a unit vector for each product key, from a non-negative factorisation of the purchase counts."""
    counts = purchase_counts(dataset, known).log1p()
    model = NMF(min(_FACTORS, *counts.shape), init="nndsvda", max_iter=30, random_state=0)
    # The fit is stopped early on purpose. An exact fit can make its error, which we do not use, come out as NaN.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), np.errstate(invalid="ignore"):
        return np.asarray(normalize(model.fit(counts).components_.T), np.float32)


def name_factors(words: sparse.csr_array) -> Floats:
    """Returns a unit vector for each product key, from a truncated SVD of the names' TF-IDF weights."""
    left_vectors, singular_values, _ = randomized_svd(words, min(_FACTORS, *words.shape), random_state=0)
    return np.asarray(normalize(left_vectors * singular_values), np.float32)
