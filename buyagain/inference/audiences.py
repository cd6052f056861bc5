"""Chooses the customers who are due or have gone quiet, each with the products to remind them of."""

from collections.abc import Collection, Iterable
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

from buyagain.inference.due import Outlook, likeliest_products, outlook_of, quantities_and_explanations
from buyagain.inference.predictor import Json, Predictor, as_item
from buyagain.schemas import AudienceQuery, Control, Group
from buyagain.store.experiments import Experiment
from buyagain.store.records import Product

_MIN_SHARE_OF_ORDERS = 0.1  # A product is worth a reminder if they would buy it in at least this share of the cases.
_MIN_WAIT_DAYS = 3  # Whoever has just ordered needs no reminder, however soon they will be back.
_MIN_VISITS_OF_GOOD_CUSTOMER = 3
_MAX_QUIET_DAYS = 365  # After that a customer is not quiet but gone.


class Reminder(NamedTuple):
    product: Product
    probability: float
    quantity: float
    reason: str


class Member(NamedTuple):
    priority: tuple[float, float]  # The highest is listed first.
    customer_id: str
    summary: Json  # The fields of a `Due` that are about the customer.
    spend_at_stake: float | None
    reminders: list[Reminder]
    group: Group | None

    @property
    def product_ids(self) -> list[str]:
        return [one.product.id for one in self.reminders]

    def as_json(self) -> Json:
        """Returns an `AudienceMember` as a dict."""
        items = [
            as_item(product) | {"probability": probability, "quantity": quantity, "reason": reason}
            for product, probability, quantity, reason in self.reminders
        ]
        member = {"user_id": self.customer_id, **self.summary, "spend_at_stake": self.spend_at_stake, "items": items}
        return member | {"group": self.group} if self.group else member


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
        spend_at_stake = round(rhythm.year_spend, 2) or None
        return Member(priority, customer_id, outlook.summary(query.within), spend_at_stake, kept, group)

    def _reminders(self, outlook: Outlook, control: Control | None) -> list[Reminder]:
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
            Reminder(products[key], probability, quantity, why["text"]) for key, probability, quantity, why in columns
        ]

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
