"""Normalises ids. An id is always text, so numbers are converted. E-mail addresses and phone numbers are hashed."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import SupportsFloat

from buyagain.errors import InputError

_EMAIL = re.compile(r"\s*[^@\s]+@[^@\s]+\.[^@\s]+\s*")
# Only these forms cannot be another kind of id: +49 171 2345678, (555) 010-0001 and tel:01712345678.
_PHONE = re.compile(r"(\+|\((?=\d{2,5}\))|tel:\+?)[ ()./-]*(\d[ ()./-]*){7,15}", re.ASCII)
# Both Python and polars can read these three.
NOT_DIALLED, DIALLED, DUMMY_NUMBER = r"[^0-9+]", r"^\+?\d{7,15}$", r"^\+?(0+|1+|9+)$"
_LONGEST_NATIONAL = 10  # Digits.
_FLOAT_ID_LIMIT = 10**15  # A spreadsheet or a float keeps 15 digits, so a number from here up may have lost some.
_NARROW_FLOAT_LIMITS = {2: 2**11, 4: 2**24}  # The same for NumPy's float16 and float32, by their size in bytes.
_PADDING = " \t\r\n\0\x1a\xa0\u200b\u202f\ufeff"
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0{1,2}")


def may_be_rounded(number: SupportsFloat) -> bool:
    """Says whether a float is too large for its type to tell it from the next whole number."""
    return abs(float(number)) >= _NARROW_FLOAT_LIMITS.get(getattr(number, "itemsize", 8), _FLOAT_ID_LIMIT)


def is_missing(value: object) -> bool:
    """Says whether it is None, NaN, or pandas's NA or NaT."""
    if isinstance(value, Real | Decimal):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def number_as_text(value: object) -> object:
    """12347 and 12347.0 both mean the id "12347", as in an import. Any other type of value is returned as it is."""
    if isinstance(value, str | bool) or not isinstance(value, Real | Decimal):
        return value
    if isinstance(value, Integral):
        return str(int(value))
    if is_missing(value):
        raise ValueError("an id cannot be NaN")
    if isinstance(value, Decimal):
        whole = value.to_integral_value()
        return f"{whole if value == whole else value:f}"
    if may_be_rounded(value):
        raise ValueError(f"an id this large has lost digits as a {type(value).__name__}. Give it as text or an int.")
    number = float(value)
    return str(int(number)) if number.is_integer() else str(value)


def bytes_as_text(value: bytes) -> str:
    """Bytes that are not UTF-8, such as a binary UUID, become hexadecimal."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def as_id(value: object) -> str:
    """Converts a value from the caller's code or data frame to an id. Text stays as it is."""
    if isinstance(value, bytes):
        value = bytes_as_text(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InputError(f"an id must be text or a number, and not a {type(value).__name__}")
    try:
        text = "" if is_missing(value) else str(number_as_text(value))
    except ValueError as error:
        raise InputError(str(error)) from None
    if not text:
        raise InputError("an id cannot be empty, None or NaN")
    return text


def as_ids(values: object) -> list[str]:
    """Converts several values to ids. A single one counts as a list of one. Missing ones are skipped, as on import."""
    if hasattr(values, "columns"):
        raise InputError("ids must be a list or one column, and not a frame")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    return [as_id(value) for value in values if not is_missing(value)]


def as_imported(text: str) -> str:
    """Returns the id that an import makes of this text: " 12347 " and "12347.0" both become "12347".

    The API stores text as it is, so use the result only if the text is not itself a stored id.
    """
    tidied = unicodedata.normalize("NFC", text.strip(_PADDING)).replace("\xa0", " ")
    whole = _WHOLE_NUMBER.fullmatch(tidied)
    return whole[1] if whole else tidied or text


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


def phone_as_id(text: str) -> str | None:
    """A number from a field for phone numbers, in a form that `stored_id` hashes. None where it is no number."""
    digits = re.sub(NOT_DIALLED, "", text.replace("(0)", ""))
    return f"tel:{digits}" if re.match(DIALLED, digits) and not re.match(DUMMY_NUMBER, digits) else None


def is_hashed_address(customer_id: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", customer_id))
