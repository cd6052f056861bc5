"""Which ids are customers, and which stand for a till's sales to nobody in particular."""

from collections import defaultdict

import numpy as np
import polars as pl

from buyagain.ids import stored_id
from buyagain.store.known_shop import KnownShop
from buyagain.vocabulary.customers import is_anonymous
from buyagain_training.ingest.answers import Answers
from buyagain_training.ingest.parsing.columns import PHONE_START, Column, as_stored
from buyagain_training.ingest.questions import OpenQuestionsError, Question
from buyagain_training.ingest.rows import Rows
from buyagain_training.ingest.spellings import holds_ids, usual_spellings

_ZERO = r"^0+$"
# An account is asked about only where no person or trade customer is likely to order so.
_MIN_SHARE, _MIN_ORDERS, _MIN_OTHERS, _MIN_ORDERS_A_DAY = 0.25, 100, 20, 3


def drop_anonymous(rows: Rows, answers: Answers, anonymous_names: list[str]) -> None:
    """Blanks their ids. `anonymous_names` are ids that the table itself calls so. This settles `zero_is_customer`."""
    customers = rows.column("customer")
    ids = customers.values
    nobody = ["-1", *anonymous_names, *filter(is_anonymous, ids.filter(~ids.str.contains(r"^[^@]*\d|^[^@]{41}")))]
    if answers.anonymous is not None:
        nobody += answers.anonymous
        nobody += ids.filter(as_stored(ids).is_in(answers.anonymous)).to_list()
    elif (zeros := ids.filter(ids.str.contains(_ZERO))).len():
        is_customer = _is_numbered_from_zero(rows) if answers.zero_is_customer is None else answers.zero_is_customer
        nobody += [] if is_customer else zeros.to_list()
        # A few customers are too little to go by for good.
        if not is_customer or len(ids) > _MIN_OTHERS:
            answers.zero_is_customer = is_customer
    rows.columns["customer"] = customers.changed(lambda _: ids.set(ids.is_in(nobody).fill_null(False), None))


def spell_names_alike(rows: Rows, known: KnownShop) -> dict[str, list[str]]:
    """Where customers go by their names. Also gives each name's other spellings, by which an erasure may know it."""
    customers = rows.columns["customer"]
    sources = [one for mapping in rows.mappings for one in mapping.sources.get("customer", [])[:1]]
    may_be_name = customers.values.str.contains(" " if any(map(holds_ids, sources)) else "") & ~_are_phones(customers)
    usual = usual_spellings(customers, may_be_name, known.customer_ids)
    rows.columns["customer"] = customers.changed(lambda names: names.replace(usual)) if usual else customers
    spellings = defaultdict(list)
    for other, name in usual.items():
        spellings[name].append(other)
    return dict(spellings)


def _are_phones(customers: Column) -> pl.Series:
    return customers.values.str.contains(PHONE_START)


def _orders(rows: Rows) -> pl.DataFrame:
    """Near enough, a row for each order."""
    roles = "customer", "order", "date", "time", "sequence"
    frame = pl.DataFrame({role: rows.column(role).codes for role in roles}).filter(pl.col("customer") > 0)
    return frame.unique(["customer", "order"] if "order" in rows.columns else roles)


def _is_numbered_from_zero(rows: Rows) -> bool:
    """Whether the ids run 0, 1, 2, and 0 orders about as much as the others do."""
    ids = rows.column("customer").values
    numbers = ids.cast(pl.Int64, strict=False).drop_nulls()
    if len(numbers) < 0.9 * (len(ids) - 1) or not numbers.max() < 2 * len(numbers):  # type: ignore[operator]
        return False
    counts = np.bincount(_orders(rows)["customer"], minlength=len(ids))
    is_zero = ids.str.contains(_ZERO).fill_null(False).to_numpy()
    return bool(counts[is_zero].sum() <= counts[~is_zero].max(initial=1))


def check_largest_customer(rows: Rows, days: np.ndarray) -> None:
    """`days` are by row. A till's own account buys many times a day, and buys what the whole shop sells."""
    customers, products = rows.column("customer"), rows.column("product").codes
    lines = np.bincount(customers.codes, minlength=2)[1:]
    if len(lines) <= _MIN_OTHERS or lines.max() < max(_MIN_ORDERS, _MIN_SHARE / 2 * lines.sum()):
        return
    counts = np.bincount(_orders(rows)["customer"])
    largest, (second, most) = int(counts.argmax()), np.sort(counts)[-2:]
    theirs = customers.codes == largest
    stands_out = most >= max(_MIN_ORDERS, _MIN_SHARE * counts.sum(), 4 * second)
    comes_all_day = most >= _MIN_ORDERS_A_DAY * len(np.unique(days[theirs]))
    buys_everything = len(np.unique(products[theirs])) >= len(np.unique(products)) / 2
    if stands_out and comes_all_day and buys_everything:
        shown = customers.values[largest]
        raise OpenQuestionsError(
            Question(
                f"the customer {shown!r} has {most / counts.sum():.0%} of the orders, several a day. If that id stands "
                f"for sales to nobody in particular, give --anonymous {shown!r}. "
                "If it is a customer, give --anonymous ''.",
                ["--anonymous", shown],
            )
        )


def hash_contacts(customers: Column) -> tuple[Column, dict[str, list[str]]]:
    """Also gives, by its hash, each way in which the files spell a phone number."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for phone in customers.values.filter(_are_phones(customers)):
        spellings[stored_id(phone)] += {phone, phone.removeprefix("tel:")}
    return customers.changed(as_stored), dict(spellings)
