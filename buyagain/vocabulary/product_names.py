"""Reads from a product's name what kind of thing it is. product_names.toml has the words."""

import re
from pathlib import Path

from buyagain.vocabulary.lexicon import read_data

_DATA = read_data(Path(__file__).with_suffix(".toml"))
_WORD = re.compile(r"[^\W\d_]{2,}")  # A word is two or more letters of any alphabet.
_REMARK = re.compile(rf" [-–|/] |[,(:]| (?:{'|'.join(_DATA['prepositions'].split())})[ /]", re.IGNORECASE)  # noqa: RUF001
_PLURAL = re.compile(r"(?<=..)(?:(ie)s?|(?<=[ox])es?|(?<=[cs]h)es?|(?<!s)s)$")


def singular(word: str) -> str:
    """A word and its plural give the same, which need not be a word: "berry" for "berries", "cooky" for "cookie"."""
    return _PLURAL.sub(lambda ending: "y" if ending[1] else "", word) if len(word) > 3 else word


def words_of(name: str | None) -> list[str]:
    """In lower case and in the singular."""
    return list(map(singular, _WORD.findall((name or "").casefold())))


_TRAILING = set(words_of(_DATA["trailing"]))
_MARKERS = {word: number for number, line in enumerate(_DATA["markers"]) for word in words_of(line)}


def head_of(name: str | None) -> list[str]:
    """The word that says what it is, after any that narrows it: "chicken broth" of "Fresh Chicken Broth, 1 l"."""
    for part in _REMARK.split(name or ""):
        if telling := [word for word in words_of(part) if word not in _TRAILING]:
            return telling[-2:]
    return words_of(name)[-1:]


def markers_of(name: str | None) -> set[int]:
    """The occasions, diets and users that the product is meant for."""
    return {_MARKERS[word] for word in words_of(name) if word in _MARKERS}
