"""Chooses the customers who are due or have gone quiet, each with the products to remind them of."""

from collections.abc import Collection, Iterable
from heapq import nlargest
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import polars as pl
from pydantic import Field

from buyagain.inference.due import Outlook, likeliest_products, outlook_of, quantities_and_explanations
from buyagain.inference.predictor import Predictor
from buyagain.limits import MAX_SUGGESTIONS, MAX_WINDOW_DAYS
from buyagain.schemas import Control, Filters, Time
from buyagain.store.experiments import Experiment
from buyagain.store.records import Product

_MIN_SHARE_OF_ORDERS = 0.1  # A product is worth a reminder if they would buy it in at least this share of the cases.
_MIN_WAIT_DAYS = 3  # Whoever has just ordered needs no reminder, however soon they will be back.
_MIN_VISITS_OF_GOOD_CUSTOMER = 3
_MAX_QUIET_DAYS = 365  # After that a customer is not quiet but gone.

_CUSTOMER_COLUMNS = {
    "user_id": pl.String,
    "status": pl.String,
    "order_probability": pl.Float64,
    "next_order_date": pl.Date,
    "days_since_last": pl.Int64,
    "usual_gap_days": pl.Int64,
    "spend_at_stake": pl.Float64,
    "products": pl.String,
    "model_version": pl.String,
}
_PRODUCT_COLUMNS = {
    "id": pl.String,
    "name": pl.String,
    "probability": pl.Float64,
    "quantity": pl.Float64,
    "reason": pl.String,
    "price": pl.Float64,
    "url": pl.String,
    "image_url": pl.String,
}


class AudienceQuery(Filters):
    audience: Literal["due", "quiet"]
    within: int = Field(7, ge=1, le=MAX_WINDOW_DAYS)
    customers: int | None = Field(None, ge=1)
    limit: int = Field(5, ge=1, le=MAX_SUGGESTIONS)  # Of products a customer.
    at: Time | None = None


class _Reminder(NamedTuple):
    product: Product
    probability: float
    quantity: float
    reason: str


class Member(NamedTuple):
    priority: tuple[float, float]  # The highest is listed first.
    customer_id: str
    product_ids: list[str]
    cells: list[Any]  # Their row of the table.


class Audience:
    """`at` and `offset` are the time of the list, and the shop's UTC offset then."""

    def __init__(
        self, predictor: Predictor, query: AudienceQuery, at: int, offset: int, experiment: Experiment | None = None
    ) -> None:
        self._predictor, self._query, self._at, self._offset = predictor, query, at, offset
        self._experiment = experiment
        self.paused = 0  # How many customers the pause has kept off the list.

    def member(self, customer_id: str, history: bytes, listed: Collection[str] | None = None) -> Member | None:
        """Takes the id under which the orders are stored.

        `listed` holds the products of any earlier lists with this customer whose pause still holds.
        """
        predictor, query, experiment = self._predictor, self._query, self._experiment
        group = experiment.group_of(customer_id) if experiment else None
        control = experiment.control if experiment and group == "control" else None
        if control == "nothing":  # They are not listed, so no pause starts for them either.
            return None
        outlook = outlook_of(predictor, history, self._at, self._offset)
        is_due = query.audience == "due"
        if outlook is None or not (self._is_due(outlook) if is_due else self._is_quiet(outlook)):
            return None
        if listed is not None and not is_due:
            self.paused += 1
            return None

        reminders = self._reminders(outlook, control)
        # No weaker products take the paused ones' places, or each week's reminder would be further from the mark.
        kept = [one for one in reminders if not listed or not any(name in listed for name in one.product.ids)]
        if not kept and (is_due or query.category or query.only):
            self.paused += bool(reminders)
            return None

        rhythm, probability = outlook.rhythm, outlook.timing.probability(query.within)
        # Without prices, the number of their visits stands for what they are worth.
        priority = (probability, rhythm.year_spend) if is_due else (rhythm.year_spend, rhythm.visits)
        cells = self._cells(customer_id, outlook, kept) + ([group] if group else [])
        return Member(priority, customer_id, [one.product.id for one in kept], cells)

    def _reminders(self, outlook: Outlook, control: Control | None) -> list[_Reminder]:
        predictor, query = self._predictor, self._query
        offered = predictor.offer(self._at, query).policy.offered
        keys, probabilities = likeliest_products(predictor, outlook, query.within, offered, query.limit, control)
        if query.audience == "due":
            likely = probabilities >= _MIN_SHARE_OF_ORDERS * outlook.timing.probability(query.within)
            keys, probabilities = keys[likely], probabilities[likely]
        quantities, explanations = quantities_and_explanations(predictor, outlook, keys)
        columns = zip(keys.tolist(), probabilities.tolist(), quantities.tolist(), explanations, strict=True)
        products = predictor.catalogue.products
        return [
            _Reminder(products[key], probability, quantity, why["text"]) for key, probability, quantity, why in columns
        ]

    def _cells(self, customer_id: str, outlook: Outlook, reminders: list[_Reminder]) -> list[Any]:
        summary = outlook.summary(self._query.within)
        names = dict.fromkeys(one.product.name or one.product.id for one in reminders)
        cells = [
            customer_id,
            summary["status"],
            summary["order_probability"],
            summary["next_order"] and summary["next_order"]["date"],
            summary["days_since_last"],
            summary["usual_gap_days"],
            round(outlook.rhythm.year_spend, 2) or None,
            "; ".join(names) or None,
            self._predictor.version,
        ]
        for product, probability, quantity, reason in reminders:
            cells += [product.id, product.name, probability, quantity, reason]
            cells += [product.price, product.url, product.image_url]
        return cells + [None] * (len(_PRODUCT_COLUMNS) * (self._query.limit - len(reminders)))

    def _is_due(self, outlook: Outlook) -> bool:
        """Their usual gap must end in the window or have ended, but not so long ago that they are quiet."""
        rhythm, within = outlook.rhythm, self._query.within
        has_waited = rhythm.days_since >= _MIN_WAIT_DAYS
        return has_waited and rhythm.gap_ends_within(within) and rhythm.status(within) != "quiet"

    def _is_quiet(self, outlook: Outlook) -> bool:
        rhythm = outlook.rhythm
        was_good = rhythm.visits >= _MIN_VISITS_OF_GOOD_CUSTOMER
        return was_good and rhythm.status(self._query.within) == "quiet" and rhythm.days_since <= _MAX_QUIET_DAYS

    def best(self, members: Iterable[Member | None]) -> list[Member]:
        """Ranks the members, and keeps as many as were asked for. Equal ones keep their order."""
        found = filter(None, members)
        if self._query.customers:
            return nlargest(self._query.customers, found, key=attrgetter("priority"))
        return sorted(found, key=attrgetter("priority"), reverse=True)

    def table(self, members: Iterable[Member]) -> pl.DataFrame:
        """Returns a row for each customer, since that is what mailing tools import."""
        numbers = range(1, self._query.limit + 1)
        products = {f"product_{number}_{name}": kind for number in numbers for name, kind in _PRODUCT_COLUMNS.items()}
        columns = _CUSTOMER_COLUMNS | products | ({"group": pl.String} if self._experiment else {})
        return pl.DataFrame([one.cells for one in members], pl.Schema(columns), orient="row")
