"""Indexes the products' names by TF-IDF, and infers missing categories and departments from them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier

from buyagain.chunks import in_chunks
from buyagain.engine.kernel import frozen
from buyagain.engine.suggestions.similarity import NameIndex
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.words import Names, terms_of
from buyagain_training.data.dataset import NameFeatures

_MAX_WORDS, _MAX_CLASSES, _MAX_EXAMPLES = 50_000, 500, 60_000
_BLOCK_PRODUCTS = 10_000


def fit_name_features(catalogue: Catalogue) -> NameFeatures:
    words, names = index_names([product.name for product in catalogue.products])
    categories = infer_missing(words, [product.category for product in catalogue.products])
    departments = infer_missing(words, [product.department for product in catalogue.products])
    return NameFeatures(words, names, [categories, departments])


def index_names(names: Sequence[str | None]) -> tuple[sparse.csr_array, Names]:
    """Returns a product by word matrix of TF-IDF weights, whose rows have unit length or are empty, and its index."""
    weights, idf = sparse.csr_array((len(names), 1), dtype=np.float32), {}
    if any(map(terms_of, names)):
        vectorizer = TfidfVectorizer(analyzer=terms_of, max_features=_MAX_WORDS, dtype=np.float32)
        weights = sparse.csr_array(vectorizer.fit_transform([name or "" for name in names]))
        idf = dict(zip(vectorizer.get_feature_names_out(), vectorizer.idf_.tolist(), strict=True))
    by_word = weights.tocsc()
    arrays = by_word.indptr.astype(np.int32), by_word.indices.astype(np.int32), by_word.data
    return weights, Names(idf, NameIndex(*map(frozen, arrays)))


def infer_missing(words: sparse.csr_array, labels: Sequence[str | None]) -> list[str | None]:
    """Predicts the missing labels from the names, with a linear SVM.

    The result is None for a product that has a label, or has no name, or that no class claims with a positive margin.
    """
    inferred: list[str | None] = [None] * len(labels)
    named = np.flatnonzero(np.diff(words.indptr)).tolist()
    unlabelled = [product for product in named if labels[product] is None]
    label_counts = Counter(labels[product] for product in named if labels[product] is not None)
    classes = [label for label, _ in label_counts.most_common(_MAX_CLASSES)]
    if not unlabelled or len(classes) < 2:
        return inferred

    class_numbers = {label: number for number, label in enumerate(classes)}
    labelled = [product for product in named if labels[product] in class_numbers]
    # A catalogue may hold one name in hundreds of sizes. One example of it teaches as much, and far sooner.
    words_of_product = np.split(words.indices, words.indptr[1:-1])
    distinct = {(words_of_product[product].tobytes(), labels[product]): product for product in labelled}
    train = np.random.default_rng(0).permutation(list(distinct.values()))[:_MAX_EXAMPLES]
    classifier = SGDClassifier(alpha=0.3 / len(train), max_iter=8, tol=None, random_state=0, n_jobs=-1)
    classifier.fit(words[train], [class_numbers[labels[product]] for product in train])

    for products in in_chunks(unlabelled, _BLOCK_PRODUCTS):
        margins = classifier.decision_function(words[products])
        if margins.ndim == 1:
            # With two classes there is one margin, whose sign always picks a class. The offset leaves room for neither.
            margins = np.column_stack([-margins, margins]) - 0.5
        for product, best, margin in zip(products, margins.argmax(axis=1), margins.max(axis=1), strict=True):
            if margin > 0:
                inferred[product] = classes[classifier.classes_[best]]
    return inferred
