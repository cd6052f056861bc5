"""Normalises ids. An id is always text, so numbers are converted. E-mail addresses and phone numbers are hashed."""

import hashlib
import re
from collections.abc import Iterable
from numbers import Integral, Real

from buyagain.errors import InputError

_EMAIL = re.compile(r"\s*[^@\s]+@[^@\s]+\.[^@\s]+\s*")
# Only these forms cannot be another kind of id: +49 171 2345678, (555) 010-0001 and tel:01712345678.
_PHONE = re.compile(r"(\+|\((?=\d{2,5}\))|tel:\+?)[ ()./-]*(\d[ ()./-]*){7,15}", re.ASCII)
_LONGEST_NATIONAL = 10  # Digits.
_FLOAT_ID_LIMIT = 10**15  # A spreadsheet or a float keeps 15 digits, so a number from here up may have lost some.


def number_as_text(value: object) -> object:
    """12347 and 12347.0 both mean the id "12347", as in an import. Any other type of value is returned as it is."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    if isinstance(value, Integral):
        return str(int(value))
    number = float(value)
    if not abs(number) < _FLOAT_ID_LIMIT:
        raise ValueError("an id cannot be NaN, or a float that is too large to hold all its digits")
    return str(int(number)) if number.is_integer() else str(value)


def as_id(value: object) -> str:
    """Converts a value from the caller's code or data frame to an id."""
    try:
        text = "" if value is None else str(number_as_text(value))
    except ValueError as error:
        raise InputError(str(error)) from None
    if not text:
        raise InputError("an id cannot be empty")
    return text


def as_ids(values: Iterable[object] | float) -> list[str]:
    """Converts several values to ids. A single string or number counts as a list of one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [as_id(values)]
    return [as_id(value) for value in values]


def stored_id(customer_id: str) -> str:
    """Returns the id under which a customer is stored.

    An e-mail address or phone number is never stored. It is brought to one spelling and hashed with SHA-256, which a
    shop can also do for itself.
    """
    if "@" in customer_id and _EMAIL.fullmatch(customer_id):
        return hashlib.sha256(customer_id.strip().lower().encode()).hexdigest()
    if customer_id.startswith(("+", "(", "tel:")) and _PHONE.fullmatch(customer_id):
        return hashlib.sha256(_plain_number(customer_id).encode()).hexdigest()
    return customer_id


def _plain_number(phone: str) -> str:
    """The digits, after a plus sign if they start with a country's code. A spreadsheet may have dropped that sign."""
    digits = re.sub(r"\D", "", phone.replace("(0)", ""))
    is_national = len(digits) <= _LONGEST_NATIONAL or (digits.startswith("0") and not digits.startswith("00"))
    return digits if is_national and "+" not in phone else "+" + digits.removeprefix("00")


def is_hashed_address(customer_id: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", customer_id))
