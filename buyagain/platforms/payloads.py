"""The types of the payloads' fields. Texts and ids are tidied as an import tidies them, so that both agree."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints

from buyagain import clock
from buyagain.ids import as_imported, is_hashed_address, number_as_text, phone_as_id, stored_id
from buyagain.limits import MAX_AMOUNT, MAX_ID_LENGTH, MAX_NAME_LENGTH, MAX_URL_LENGTH
from buyagain.schemas import URL_PATTERN
from buyagain.vocabulary.blanks import is_blank
from buyagain.vocabulary.customers import is_anonymous


def tidy_text(value: object) -> object:
    text = number_as_text(value)
    if not isinstance(text, str):
        return text
    tidied = as_imported(" ".join(text.replace("\0", "").splitlines())).strip()
    return None if is_blank(tidied) else tidied[:MAX_NAME_LENGTH]


def _unless_zero(value: object) -> object:
    """WooCommerce writes 0 for a guest, and for a product that is no variation."""
    text = tidy_text(value)
    return None if text == "0" else text


def _as_price(value: object) -> float | None:
    """An unreadable price is unknown, as in an import."""
    try:
        price = float(str(value))
    except ValueError:
        return None
    return price if 0 <= price <= MAX_AMOUNT else None


def as_url(value: object) -> str | None:
    url = value.strip().replace(" ", "%20") if isinstance(value, str) else ""
    return url if re.fullmatch(URL_PATTERN, url) and len(url) <= MAX_URL_LENGTH else None


def _in_range(time: datetime) -> datetime:
    if not 1970 < time.year < 2200:
        raise ValueError("must be between the years 1971 and 2199")
    return time


_T = TypeVar("_T")
# What is absent may be null or an empty text, and PHP writes an empty object as an empty list.
Maybe = Annotated[_T | None, BeforeValidator(lambda value: value or None)]
Many = Annotated[list[_T], BeforeValidator(lambda value: value or [])]
_Id = Annotated[str, StringConstraints(max_length=MAX_ID_LENGTH)]
Id = Annotated[_Id, BeforeValidator(tidy_text)]
OptionalId = Annotated[_Id | None, BeforeValidator(_unless_zero)]
Text = Annotated[str | None, BeforeValidator(tidy_text)]
Price = Annotated[float | None, BeforeValidator(_as_price)]
Quantity = Annotated[float, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
Url = Annotated[str | None, BeforeValidator(as_url)]
Time = Annotated[datetime, AfterValidator(_in_range)]


class Identified(BaseModel):
    id: Id


def instant(time: datetime) -> int:
    """A time without an offset is in UTC."""
    return clock.to_engine_time(time, UTC)[0]


def hashed_addresses(emails: Iterable[str | None], phones: Iterable[str | None] = ()) -> list[str]:
    """The customer ids that an import would make of them, in its order of preference."""
    addresses = [email for email in emails if email and not is_anonymous(email)]
    addresses += filter(None, map(phone_as_id, filter(None, phones)))
    return list(dict.fromkeys(filter(is_hashed_address, map(stored_id, addresses))))
