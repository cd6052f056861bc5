"""Scores the served model on each new order. This runs in the background, so no request waits for it."""

import asyncio

import numpy as np

from buyagain.engine.basket.choice import among
from buyagain.engine.basket.metrics import score_order
from buyagain.errors import UnavailableError
from buyagain.inference.predictor import Predictor
from buyagain.store.live import NewOrder
from buyagain_service import metrics
from buyagain_service.handlers.histories import HistoryReader
from buyagain_service.handlers.recommender import Recommender
from buyagain_service.shop_state import ShopState

_MAX_QUEUED = 500


class LiveAccuracy:
    def __init__(self, shop_state: ShopState, histories: HistoryReader, recommender: Recommender) -> None:
        self._shop_state = shop_state
        self._histories = histories
        self._recommender = recommender
        self._queue: asyncio.Queue[NewOrder] = asyncio.Queue(_MAX_QUEUED)

    def submit(self, order: NewOrder) -> None:
        try:
            self._queue.put_nowait(order)
        except asyncio.QueueFull:
            metrics.live_skipped.inc()

    async def score_next(self) -> None:
        order = await self._queue.get()
        try:
            (history,) = await self._histories.read((order.customer_id,))
            await self._recommender.predict(_score, order, history.packed)
        except UnavailableError:
            metrics.live_skipped.inc()
            raise


def _score(predictor: Predictor, order: NewOrder, history: bytes) -> None:
    """The history already contains the order, but the model sees only the orders placed strictly before it."""
    history, policy = predictor.goods_in(history), predictor.offer(order.placed_at).policy
    ranking = predictor.rank(history, order.placed_at, order.offset)
    candidates = policy.eligible(ranking.keys)
    if not len(candidates):
        return
    prediction = policy.prediction(ranking, history, order.placed_at)
    key_by_id = predictor.catalogue.keys
    bought_keys = {key_by_id.get(item.product_id, 0) for item in order.items}
    bought = np.array(list(bought_keys), np.int32)
    # A substitute that was shown and bought counts as a hit, even if it is new to the customer.
    reordered = bought[among(bought, candidates) | among(bought, prediction.default)]
    outcome = score_order(prediction, reordered)
    metrics.live_kaggle_f1.labels(predictor.version).observe(outcome.kaggle_f1)
    if len(reordered):
        metrics.live_f1.labels(predictor.version).observe(outcome.f1)
