"""Answers the reads: fetches histories and hands them to the model."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from buyagain import kaggle_csv
from buyagain.chunks import in_chunks
from buyagain.engine.reorder.features import UnknownProductError
from buyagain.errors import BusyError, InputError, UnavailableError
from buyagain.ids import stored_id
from buyagain.inference.predictor import Json, PredictionRequest, Predictor
from buyagain.schemas import BasketOptions
from buyagain_service import metrics
from buyagain_service.handlers.histories import Histories
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

Result = TypeVar("Result")

_LONG_HISTORY = 64 * 1024  # bytes; the model takes a few milliseconds on one that is longer
_SLICE = 32  # histories of a batch that are read at once
_TURN = 0.0005  # seconds that a batch works before other requests get their turn
_MAX_BATCHES = 8


class Recommender:
    def __init__(self, shop_state: ShopState, histories: Histories) -> None:
        self._shop_state, self._histories = shop_state, histories
        self._threads, self._batches = Threads(1), asyncio.Semaphore(_MAX_BATCHES)

    async def answer(self, work: Callable[..., Json], request: PredictionRequest, *arguments: object) -> Json:
        """`work` takes the predictor, the question, the customer's history and then the arguments."""
        if not request.user_id:
            return work(self._shop_state.predictor, request, b"", *arguments)
        degraded = self.degraded
        (history,) = await self._histories.read((stored_id(request.user_id),))
        return _marked(await self.predict(work, request, history, *arguments), degraded)

    async def next_baskets(self, requests: Sequence[PredictionRequest], options: BasketOptions) -> list[Json]:
        if self._batches.locked():
            raise BusyError(f"{_MAX_BATCHES} batches are running already")
        baskets, turn_ends = [], time.monotonic() + _TURN
        async with self._batches:
            for some in in_chunks(requests, _SLICE):
                degraded = self.degraded
                histories = await self._histories.read([stored_id(request.user_id) for request in some])
                for request, history in zip(some, histories, strict=True):
                    baskets.append(
                        _marked(await self.predict(Predictor.next_basket, request, history, options), degraded)
                    )
                    if time.monotonic() > turn_ends:
                        await asyncio.sleep(0)
                        turn_ends = time.monotonic() + _TURN
        return baskets

    async def kaggle_file(self, requests: Sequence[PredictionRequest], options: BasketOptions) -> str:
        if options.include_new:
            raise InputError("the Kaggle file holds only reorders, so it cannot go with include_new")
        if any(request.order_id is None for request in requests):
            raise InputError("the Kaggle file needs an order_id in every request")
        baskets = await self.next_baskets(requests, options.model_copy(update={"none": True}))
        if any("degraded" in basket for basket in baskets):
            raise UnavailableError  # the file has no way to mark an answer
        return kaggle_csv.HEADER + kaggle_csv.rows(baskets)

    @property
    def degraded(self) -> bool:
        """Whether a history that is read now may be stale."""
        return not self._shop_state.in_touch and self._histories.cached

    async def predict(self, work: Callable[..., Result], subject: object, history: bytes, *arguments: object) -> Result:
        """Runs the model on a history: off the loop if it is long, and again if it has products new to us."""
        refreshed = False
        while True:
            try:
                if len(history) < _LONG_HISTORY:
                    return work(self._shop_state.predictor, subject, history, *arguments)
                return await self._threads.run(
                    work, self._shop_state.predictor, subject, history, *arguments, timeout=10
                )
            except UnknownProductError:
                if refreshed:
                    raise
                await self._shop_state.refresh_for_request()
                refreshed = True


def _marked(answer: Json, degraded: bool) -> Json:
    if degraded:
        answer["degraded"] = True
        metrics.degraded_answers.inc()
    return answer
