"""Says whether a customer is due, and what they are running out of. The route, the audiences and the library use it."""

from datetime import date
from typing import NamedTuple

import numpy as np

from buyagain.bundle.contents import Bundle
from buyagain.engine.basket.quantities import usual_quantities
from buyagain.engine.due.columns import OrderFeature
from buyagain.engine.due.model import DueModel, Timing, days_of_next_order
from buyagain.engine.history import END_OF_TIME, Orders, local_day, pack, unpack
from buyagain.engine.kernel import Doubles, Ints, Mask, frozen
from buyagain.errors import InputError
from buyagain.inference.control import control_ranking
from buyagain.inference.explanations import explain
from buyagain.inference.predictor import Json, PredictionRequest, Predictor
from buyagain.schemas import Control, DueQuery, DueStatus

_LATE_GAPS = 1.5  # A customer is late after so many of their usual gaps, and a day.
# They are quiet once they have waited longer than in any recent gap, but not before or after so many usual gaps.
_MIN_QUIET_GAPS, _MAX_QUIET_GAPS = 3, 8
_HOLIDAY_DAYS = 28  # Nobody is quiet sooner.

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


class Rhythm(NamedTuple):
    """The facts that a customer's status depends on. `OrderFeature` describes them."""

    visits: float
    days_since: float
    usual_gap: float
    longest_gap: float
    year_spend: float

    def gap_ends_within(self, days: int) -> bool:
        return self.days_since + days >= self.usual_gap

    def status(self, within: int) -> DueStatus:
        longest_gap = min(self.longest_gap, _MAX_QUIET_GAPS * self.usual_gap)
        if self.days_since > max(longest_gap, _MIN_QUIET_GAPS * self.usual_gap, _HOLIDAY_DAYS):
            return "quiet"
        if self.visits == 1:
            return "new"
        if self.days_since > _LATE_GAPS * self.usual_gap + 1:
            return "late"
        return "due" if self.gap_ends_within(within) else "on track"


_RHYTHM_COLUMNS = np.array([OrderFeature[name] for name in Rhythm._fields])


class Outlook(NamedTuple):
    """When one customer will order, as seen at one time."""

    history: bytes
    at: int
    offset: int
    past: Orders
    timing: Timing
    rhythm: Rhythm

    def summary(self, within: int) -> Json:
        """Returns the fields of a `Due` that are about the customer."""
        days, next_order = days_of_next_order(self.timing, self.at, self.offset), None
        if days:
            next_order = {"date": _date(days.median), "earliest": _date(days.earliest), "latest": _date(days.latest)}
        return {
            "order_probability": self.timing.probability(within),
            "next_order": next_order,
            "status": self.rhythm.status(within),
            "days_since_last": days_since_last(self.past, self.at, self.offset),
            "usual_gap_days": round(self.rhythm.usual_gap) if self.rhythm.visits > 1 else None,
        }


_NO_HISTORY: Json = {
    "order_probability": 0.0,
    "next_order": None,
    "status": "new",
    "days_since_last": None,
    "usual_gap_days": None,
    "items": [],
}


def days_since_last(past: Orders, at: int, offset: int) -> int:
    """They are counted on the shop's calendar, as they are in the products' reasons."""
    return max(local_day(at, offset) - local_day(int(past.times[-1]), int(past.offsets[-1])), 0)


def _date(day: int) -> date:
    return date.fromordinal(_EPOCH_ORDINAL + day)


def due_model_of(bundle: Bundle) -> DueModel:
    """Raises `InputError`, with the reason, if the bundle has none."""
    if bundle.due:
        return bundle.due
    if bundle.manifest.tables_as_of == END_OF_TIME:
        raise InputError("who is due cannot be predicted, because the model's orders have no real dates")
    raise InputError("this model is from an earlier release, and does not predict who is due. Run `buyagain train`.")


def outlook_of(predictor: Predictor, history: bytes, at: int, offset: int) -> Outlook | None:
    """Returns None if the customer has no order before that time."""
    model, past = due_model_of(predictor.bundle), unpack(history, at)
    if not len(past.products):
        return None
    timing = model.timing(past, at, offset)
    return Outlook(history, at, offset, past, timing, Rhythm(*timing.customer[_RHYTHM_COLUMNS].tolist()))


def likeliest_products(
    predictor: Predictor, outlook: Outlook, within: int, offered: Mask, count: int, control: Control | None = None
) -> tuple[Ints, Doubles]:
    """Raises `UnknownProductError` for a product that the catalogue lacks so far."""
    if control:
        policy = predictor.offer(outlook.at).policy._replace(offered=offered)
        ranking, _ = control_ranking(control, policy, predictor.goods_in(outlook.history), outlook.at)
        return ranking.keys[:count], ranking.probabilities[:count] * outlook.timing.probability(within)
    model = due_model_of(predictor.bundle)
    return model.likeliest(outlook.past, outlook.at, outlook.timing, within, predictor.tables, offered, count)


def quantities_and_explanations(predictor: Predictor, outlook: Outlook, keys: Ints) -> tuple[Doubles, list[Json]]:
    history, at = outlook.history, outlook.at
    quantities = usual_quantities(history, at, keys, predictor.tables)
    return quantities, explain(history, at, outlook.offset, keys.tolist(), dated=True)


def due(predictor: Predictor, request: PredictionRequest, history: bytes, query: DueQuery) -> Json:
    """Returns a `Due` as a dict."""
    at, offset = predictor.time_of(request, history)
    outlook = outlook_of(predictor, history, at, offset)
    about = {"user_id": request.user_id, "within": query.within}
    if outlook is None:
        return about | _NO_HISTORY | {"model_version": predictor.version}

    offered = predictor.offer(at, query).policy.offered
    if len(excluded := predictor.excluded(request)):
        offered = offered.copy()
        offered[excluded[excluded < len(offered)]] = False
    keys, probabilities = likeliest_products(
        predictor, outlook, query.within, frozen(offered), query.count, request.control
    )
    quantities, explanations = quantities_and_explanations(predictor, outlook, keys)
    items = predictor.items(keys, probability=probabilities, quantity=quantities)
    for item, explanation in zip(items, explanations, strict=True):
        item["reason"] = explanation["text"]
    return about | outlook.summary(query.within) | {"items": items, "model_version": predictor.version}


def warm_due(predictor: Predictor) -> None:
    """Loads or compiles the kernels, so that the first request is not slow."""
    if predictor.bundle.due:
        one = np.ones(1, np.float32)
        order = Orders(np.zeros(1, np.int64), np.zeros(1, np.int32), np.arange(2), np.zeros(1, np.int32), one, one)
        due(predictor, PredictionRequest(""), pack(order)[0], DueQuery())
