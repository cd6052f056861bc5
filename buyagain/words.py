"""The words of a product's name."""

import re

_WORD = re.compile(r"[^\W\d_]{2,}")


def words_of(name: str | None) -> list[str]:
    return _WORD.findall(name.casefold()) if name else []
