"""Wording that several commands share."""


def counted(count: int, thing: str) -> str:
    """Such as "1 order" or "1,200 orders"."""
    return f"{count:,} {thing}{'s' * (count != 1)}"
