"""Vectors for products from two matrix factorisations: of who bought what, and of their names' words."""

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


def purchase_factors(dataset: Dataset, known: Mask) -> Floats:
    """Non-negative factors of the customers' purchase counts, of unit length by product key."""
    counts = dataset.purchases(known).log1p()
    model = NMF(min(_FACTORS, *counts.shape), init="nndsvda", max_iter=30, random_state=0)
    # It is stopped early on purpose, and an exact fit gives its unused error a negative square.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), np.errstate(invalid="ignore"):
        return np.asarray(normalize(model.fit(counts).components_.T), np.float32)


def name_factors(words: sparse.csr_array) -> Floats:
    left, strengths, _ = randomized_svd(words, min(_FACTORS, *words.shape), random_state=0)
    return np.asarray(normalize(left * strengths), np.float32)
