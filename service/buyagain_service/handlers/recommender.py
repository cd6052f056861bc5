"""Serves recommendations: it fetches the customers' histories and runs the model on them."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from buyagain import kaggle_csv
from buyagain.chunks import in_chunks
from buyagain.engine.reorder.features import UnknownProductError
from buyagain.errors import BusyError, InputError, UnavailableError
from buyagain.ids import stored_id
from buyagain.inference.experiments import for_group
from buyagain.inference.predictor import Json, PredictionRequest, Predictor
from buyagain.schemas import BasketOptions
from buyagain.store.experiments import Experiment
from buyagain.store.records import OwnedHistory
from buyagain_service import metrics
from buyagain_service.handlers.histories import HistoryReader
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

Result = TypeVar("Result")

_LONG_HISTORY_BYTES = 64 * 1024  # On a longer history the model would block the event loop for milliseconds.
_CHUNK_SIZE = 32  # A batch request reads this many histories at a time.
TIME_SLICE_SECONDS = 0.0005  # A batch request runs for this long before it lets other requests run.
_MAX_BATCHES = 8


class Recommender:
    def __init__(self, shop_state: ShopState, histories: HistoryReader) -> None:
        self._shop_state = shop_state
        self._histories = histories
        self._pool = ThreadPool(1)
        self._batch_slots = asyncio.Semaphore(_MAX_BATCHES)

    async def recommend(self, function: Callable[..., Json], request: PredictionRequest, *arguments: object) -> Json:
        """Reads the customer's history, and returns `function(predictor, request, history, *arguments)`."""
        if not request.user_id:  # An anonymous visitor has no history.
            return function(self._shop_state.predictor, request, b"", *arguments)
        (history,), degraded = await self._read((stored_id(request.user_id),))
        answering = for_group(function, self._shop_state.experiment, history)
        result = await self.predict(answering, request, history.packed, *arguments)
        return _mark_if_degraded(result, degraded)

    async def next_baskets(self, requests: Sequence[PredictionRequest], options: BasketOptions) -> list[Json]:
        return await self._baskets(requests, options, self._shop_state.experiment)

    async def _baskets(
        self, requests: Sequence[PredictionRequest], options: BasketOptions, experiment: Experiment | None
    ) -> list[Json]:
        if self._batch_slots.locked():
            raise BusyError(f"{_MAX_BATCHES} batches are running already")
        baskets = []
        yield_at = time.monotonic() + TIME_SLICE_SECONDS
        async with self._batch_slots:
            for chunk in in_chunks(requests, _CHUNK_SIZE):
                histories, degraded = await self._read([stored_id(request.user_id) for request in chunk])
                for request, history in zip(chunk, histories, strict=True):
                    answering = for_group(Predictor.next_basket, experiment, history)
                    basket = await self.predict(answering, request, history.packed, options)
                    baskets.append(_mark_if_degraded(basket, degraded))
                    if time.monotonic() > yield_at:
                        await asyncio.sleep(0)
                        yield_at = time.monotonic() + TIME_SLICE_SECONDS
        return baskets

    async def kaggle_file(self, requests: Sequence[PredictionRequest], options: BasketOptions) -> str:
        if options.include_new:
            raise InputError("the Kaggle file holds only reorders, so it cannot go with include_new")
        if any(request.order_id is None for request in requests):
            raise InputError("the Kaggle file needs an order_id in every request")
        # The file is for scoring the model and reaches no customer, so nobody is held back.
        baskets = await self._baskets(requests, options.model_copy(update={"none": True}), experiment=None)
        if any("degraded" in basket for basket in baskets):
            raise UnavailableError  # The file format has no way to mark a row as possibly stale.
        return kaggle_csv.HEADER + kaggle_csv.rows(baskets)

    async def _read(self, customer_ids: Sequence[str]) -> tuple[Sequence[OwnedHistory], bool]:
        """Returns the histories, and whether they may be stale."""
        degraded = self.degraded
        histories = await self._histories.read(customer_ids)
        return histories, degraded or self._shop_state.is_read_only  # This read may be the first to find that out.

    @property
    def degraded(self) -> bool:
        """Whether a read may now be stale, as one is from a read-only server, or from the cache past the lease."""
        state = self._shop_state
        return state.is_read_only or (not state.lease_valid and self._histories.uses_cache)

    async def predict(
        self, function: Callable[..., Result], request: object, history: bytes, *arguments: object
    ) -> Result:
        """Returns `function(predictor, request, history, *arguments)`, computed in a thread if the history is long.

        If the history has a product that this worker has not seen yet, it refreshes the catalogue and retries once.
        """
        refreshed = False
        while True:
            predictor = self._shop_state.predictor
            try:
                if len(history) < _LONG_HISTORY_BYTES:
                    return function(predictor, request, history, *arguments)
                return await self._pool.run(function, predictor, request, history, *arguments, timeout=10)
            except UnknownProductError:
                if refreshed:
                    raise
                await self._shop_state.refresh_for_request()
                refreshed = True


def _mark_if_degraded(result: Json, degraded: bool) -> Json:
    if degraded:
        result["degraded"] = True
        metrics.degraded_answers.inc()
    return result
