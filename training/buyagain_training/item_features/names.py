"""What products' names say: their words by TF-IDF, and the category of a product that has none."""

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
from buyagain.inference.words import Names, words_of
from buyagain_training.data.dataset import NameFeatures

_MAX_WORDS, _MAX_CLASSES, _MAX_EXAMPLES = 50_000, 500, 60_000
_BLOCK = 10_000  # products


def fit_name_features(catalogue: Catalogue) -> NameFeatures:
    words, names = index_names([product.name for product in catalogue.products])
    categories = infer_missing(words, [product.category for product in catalogue.products])
    departments = infer_missing(words, [product.department for product in catalogue.products])
    return NameFeatures(words, names, [categories, departments])


def index_names(names: Sequence[str | None]) -> tuple[sparse.csr_array, Names]:
    """[product, word], where a row has unit length or is empty; and the same by word."""
    weights, rarities = sparse.csr_array((len(names), 1), dtype=np.float32), {}
    if any(map(words_of, names)):
        vectorizer = TfidfVectorizer(analyzer=words_of, max_features=_MAX_WORDS, dtype=np.float32)
        weights = sparse.csr_array(vectorizer.fit_transform([name or "" for name in names]))
        rarities = dict(zip(vectorizer.get_feature_names_out(), vectorizer.idf_.tolist(), strict=True))
    by_word = weights.tocsc()
    arrays = by_word.indptr.astype(np.int32), by_word.indices.astype(np.int32), by_word.data
    return weights, Names(rarities, NameIndex(*map(frozen, arrays)))


def infer_missing(words: sparse.csr_array, labels: Sequence[str | None]) -> list[str | None]:
    """For each product with a name and no label, the label that a linear SVM claims for it. None elsewhere."""
    inferred: list[str | None] = [None] * len(labels)
    named = np.flatnonzero(np.diff(words.indptr)).tolist()
    missing = [one for one in named if labels[one] is None]
    common = Counter(labels[one] for one in named if labels[one] is not None).most_common(_MAX_CLASSES)
    if not missing or len(common) < 2:
        return inferred
    classes = {label: number for number, (label, _) in enumerate(common)}
    examples = np.random.default_rng(0).permutation([one for one in named if labels[one] in classes])[:_MAX_EXAMPLES]
    classifier = SGDClassifier(alpha=0.3 / len(examples), max_iter=8, tol=None, random_state=0, n_jobs=-1)
    classifier.fit(words[examples], [classes[labels[one]] for one in examples])
    for some in in_chunks(missing, _BLOCK):
        margins = classifier.decision_function(words[some])
        margins = np.column_stack([-margins, margins]) - 0.5 if margins.ndim == 1 else margins
        for product, best, margin in zip(some, margins.argmax(axis=1), margins.max(axis=1), strict=True):
            if margin > 0:
                inferred[product] = common[classifier.classes_[best]][0]
    return inferred
