"""Tells a customer from a till's word for nobody in particular."""

from pathlib import Path

from buyagain.vocabulary.lexicon import Lexicon, read_data

ERASED_ADDRESS = "deleted@site.invalid"  # WordPress puts this in place of an address that it erases.
_ANONYMOUS = Lexicon(read_data(Path(__file__).with_suffix(".toml"))["anonymous"])


def is_anonymous(customer: str) -> bool:
    """Such as "Walk-In Customer", or an address like guest@example.com that staff type to get past a form."""
    return customer.casefold() in ("na", ERASED_ADDRESS) or _ANONYMOUS.read(customer.partition("@")[0]) == {"nobody"}
