"""Reads a short text, such as a column's name or an order's status, as a set of concepts, in any listed language."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

UNKNOWN = "unknown"  # The concept of a word that is not listed.
FILLER = "filler"  # The concept of a word that adds nothing, such as "of". It is left out of the result.

_MAX_TEXT = 80
_ENDINGS = "s", "es", "n", "en"  # These make plurals, and join the parts of German and Dutch compounds.
_MIN_STEM = 3
_UNKNOWN_COST = 100  # A listed word costs 1, so the best reading has the fewest unknown words, and then the fewest.
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_TOKEN = re.compile(r"[0-9]+|[a-z]+|[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_a-z\u3040-\u30ff\u3400-\u9fff]+")
_NUMBER_SIGNS = re.compile("[#№]|(?<![a-z])n ?[°º]", re.IGNORECASE)


def read_data(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def tokens(text: str) -> list[str]:
    """The words in lower case and without accents. In Chinese and Japanese each character is one."""
    decomposed = unicodedata.normalize("NFKD", _NUMBER_SIGNS.sub(" no ", text))
    bare = "".join(character for character in decomposed if not unicodedata.combining(character))
    return _TOKEN.findall(_CASE_CHANGE.sub(" ", bare).casefold())


class Lexicon:
    """Made from a table whose keys are concepts, with spaces between, and whose values are words with commas between.

    A text may run words together, as "Bestelldatum" and "订单日期" do, and a listed word may span several.
    """

    def __init__(self, table: Mapping[str, str]) -> None:
        self._concepts: dict[str, frozenset[str]] = {}
        for concepts, words in table.items():
            for word in filter(None, ("".join(tokens(one)) for one in words.split(","))):
                if self._concepts.setdefault(word, frozenset(concepts.split())) != set(concepts.split()):
                    raise ValueError(f"the word {word!r} is listed with two meanings")
        for word, meaning in list(self._concepts.items()):
            for ending in _ENDINGS if len(word) >= _MIN_STEM and word.isascii() else ():
                self._concepts.setdefault(word + ending, meaning)
        self._longest = max(map(len, self._concepts))
        self.read = lru_cache(maxsize=10_000)(self._read)

    def _read(self, text: str) -> frozenset[str]:
        if len(text) > _MAX_TEXT:
            return frozenset([UNKNOWN])
        words = tokens(text)
        letters = "".join(words)
        word_ends = dict(pairwise(accumulate(map(len, words), initial=0)))  # By where each word starts.
        # By position in the letters, the cost and the concepts of the best reading up to there.
        best: dict[int, tuple[int, frozenset[str]]] = {0: (0, frozenset())}
        for start in range(len(letters)):
            if start not in best:
                continue
            cost, concepts = best[start]
            steps = [(word_ends[start], _UNKNOWN_COST, frozenset([UNKNOWN]))] if start in word_ends else []
            for end in range(start + 1, min(start + self._longest, len(letters)) + 1):
                if not (meaning := self._concepts.get(letters[start:end])):
                    continue
                is_whole = start in word_ends and (end in word_ends or end == len(letters))
                # A listed word is made of whole words, or is a part of one. "SKU ID" does not hold "uid".
                is_part = end - start > 1 and not any(inner in word_ends for inner in range(start + 1, end))
                if is_whole or is_part:
                    steps.append((end, 1, meaning))
            for end, step_cost, meaning in steps:
                if end not in best or cost + step_cost < best[end][0]:
                    best[end] = cost + step_cost, concepts | meaning
        return best[len(letters)][1] - {FILLER}
