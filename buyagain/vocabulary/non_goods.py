"""Tells postage, tips, fees and the like from goods, by their names. non_goods.toml has the words."""

import re
from functools import lru_cache
from pathlib import Path

from buyagain.vocabulary.lexicon import read_data, tokens

Words = tuple[str, ...]

_DATA = read_data(Path(__file__).with_suffix(".toml"))
# After one of these comes a remark, as in "Gift card - birthday" and "Delivery (zone 2)".
_REMARK = re.compile(r" [-–|/] |[(:]")  # noqa: RUF001
# A category of this kind holds nothing else. One called "Delivery" or "Fuel" may hold meals or firewood.
_COUPONS = "adjustment"
_SURE_CATEGORIES = {"fee", "deposit", _COUPONS}


def _words(text: str) -> Words:
    return tuple(word.removesuffix("s") if len(word) > 3 else word for word in tokens(text) if not word.isdigit())


def _phrases(place: str) -> dict[Words, str]:
    """By phrase, its kind."""
    tables = {kind: table for kind, table in _DATA.items() if isinstance(table, dict)}
    return {_words(one): kind for kind, table in tables.items() for one in table.get(place, "").split(",") if one}


_ENDING, _STARTING, _ALONE = map(_phrases, ("ending", "starting", "alone"))
_MODIFIERS, _COMES_WITH = ({*_words(_DATA[name])} for name in ("modifiers", "comes_with"))
_LONGEST = max(map(len, {*_ENDING, *_STARTING, *_ALONE}))
# Every phrase has one of these, so a name with none needs no closer look.
_KEY_WORDS = {max(phrase, key=len) for phrase in {*_ENDING, *_STARTING, *_ALONE}}
_LETTERS = re.compile(r"[a-z]+")


def non_good_kind(name: str | None, category: str | None = None) -> str | None:
    """Such as "postage" or "gift card", or None for goods."""
    kind_of_category = _kind_of_category(category) if category else None
    if kind_of_category in _SURE_CATEGORIES or (kind_of_category and not name):
        return kind_of_category
    return _kind_of_text(name) if name and _may_be_one(name) else None


def _may_be_one(name: str) -> bool:
    """This is the quick way to pass over most of a large catalogue."""
    words = _LETTERS.findall(name.lower())
    return not name.isascii() or any(word in _KEY_WORDS or word[:-1] in _KEY_WORDS for word in words) or len(words) == 1


@lru_cache(maxsize=10_000)
def _kind_of_category(category: str) -> str | None:
    words = _words(category)
    if words[:1] == ("coupon",):
        return _COUPONS
    # A category called "Discount" or "Samples" holds goods.
    return kind if (kind := _ENDING.get(words) or _ALONE.get(words)) != _COUPONS else None


def _kind_of_text(name: str) -> str | None:
    whole, before_remark = _words(name[:200]), _words(_REMARK.split(name[:200], maxsplit=1)[0])
    # A remark after one ambiguous word may well name goods, as in "Tip - Top bread".
    is_ambiguous = _ALONE.get(before_remark) in ("tip", "adjustment")
    words = whole if is_ambiguous else before_remark
    for size in range(min(_LONGEST, len(words)), 0, -1):
        if kind := _STARTING.get(words[:size]):
            return kind
        for start in range(len(words) - size + 1):
            before, phrase, after = words[:start], words[start : start + size], words[start + size :]
            if not _MODIFIERS.issuperset(after):
                continue
            if _MODIFIERS.issuperset(before) and (kind := _ALONE.get(phrase) or _ENDING.get(phrase)):
                return kind
            if phrase in _ENDING and not _COMES_WITH.intersection(before):
                return _ENDING[phrase]
    return None
