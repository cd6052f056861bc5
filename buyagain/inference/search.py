"""Finds products by their ids, or by the starts of the words in their names."""

import re
import unicodedata
from collections.abc import Iterator

from buyagain.chunks import in_chunks
from buyagain.engine.kernel import Longs
from buyagain.inference.listings import held_back_masks
from buyagain.inference.predictor import Predictor
from buyagain.schemas import ProductQuery

_CHUNK_SIZE = 500
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
# Latin, Greek, Cyrillic and Armenian. Other scripts join words or prefixes with no space, so they match anywhere.
_LETTER = "[a-z\u00df-\u02af\u0370-\u058f]"


def _folded(text: str) -> str:
    """In lower case and without accents."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN_LETTERS)


def _start_of_word(word: str) -> re.Pattern[str]:
    """A change between letters and digits starts a word too, so that "ml" finds "500ml"."""
    same_kind = next((kind for kind in (_LETTER, r"\d") if re.match(kind, word)), None)
    literal = re.escape(word)
    # With the word ahead of the look-behind, the search skips straight to where the word occurs.
    return re.compile(f"{literal}(?<!{same_kind}{literal})" if same_kind else literal)


def search_products(predictor: Predictor, keys: Longs, query: ProductQuery) -> Iterator[list[int]]:
    """Finds the product whose id is the search, then those whose names match all its words, in the order of `keys`.

    It yields the keys found so far after each chunk of the catalogue, so that a service can handle other requests in
    between. The last list is the result: the page, and one more product if there is a next page.
    """
    catalogue, products, text = predictor.catalogue, predictor.catalogue.products, query.search
    wanted = held_back_masks(predictor)[query.held_back] if query.held_back else catalogue.exists
    if (matching := catalogue.matching(query)) is not None:
        wanted = wanted & matching
    patterns = list(map(_start_of_word, _folded(text).split()))
    by_id = catalogue.keys.get(text, 0)
    found = [by_id] if wanted[by_id] else []
    end = query.offset + query.limit + 1
    yield found[query.offset :]
    for chunk in in_chunks(keys[wanted[keys]], _CHUNK_SIZE):
        named = [(key, _folded(products[key].name or products[key].id)) for key in chunk.tolist() if key != by_id]
        for pattern in patterns:
            named = [(key, name) for key, name in named if pattern.search(name)]
        found += [key for key, _ in named]
        yield found[query.offset : end]
        if len(found) >= end:
            return
