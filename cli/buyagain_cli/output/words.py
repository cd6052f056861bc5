"""Wording that several commands share."""


def counted(count: int, noun: str) -> str:
    """Returns a phrase such as "1 order" or "1,200 orders"."""
    plural = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural}"
