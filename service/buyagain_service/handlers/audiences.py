"""Previews the lists of `export --audience`. It records nothing, so it starts no pause."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

from buyagain.clock import to_engine_time
from buyagain.inference.audiences import Audience, Member
from buyagain.inference.due import due_model_of
from buyagain.inference.predictor import Json, Predictor
from buyagain.limits import MAX_SUGGESTIONS
from buyagain.schemas import AudienceQuery
from buyagain.store.database import Database
from buyagain_service.handlers.jobs import Jobs
from buyagain_service.handlers.recommender import TIME_SLICE_SECONDS, Recommender
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

_CHUNK_SIZE = 200
_READ_SECONDS = 10
_SHORTLIST_SIZE = 2 * MAX_SUGGESTIONS  # Some will have ordered by the time that the list is asked for again.


class _Shortlist(NamedTuple):
    total: int
    customer_ids: list[str]


class AudienceService:
    def __init__(self, database: Database, shop_state: ShopState, recommender: Recommender) -> None:
        self._database = database
        self._shop_state = shop_state
        self._recommender = recommender
        self._pool = ThreadPool(1)
        self._jobs = Jobs[_Shortlist]()

    async def preview(self, query: AudienceQuery) -> Json | None:
        """Returns an `AudiencePreview` as a dict, or None while the customers are being gone through.

        Only ids are kept from that pass. Their rows are made afresh, so whoever has since ordered or been erased is
        gone, and so is a product that is no longer on offer.
        """
        state = self._shop_state
        due_model_of(state.predictor.bundle)
        key = query.model_dump_json(exclude={"customers"}), state.predictor.version, state.experiment, state.shop.epoch
        shortlist = await self._jobs.result(key, lambda: self._shortlist(query))
        if shortlist is None:
            return None
        members = [member async for member in self._members(query, shortlist.customer_ids)]
        members.sort(key=lambda member: member.priority, reverse=True)
        return {
            "total": shortlist.total - len(shortlist.customer_ids) + len(members),
            "users": [member.as_json() for member in members[: query.customers]],
            "model_version": state.predictor.version,
        }

    async def _shortlist(self, query: AudienceQuery) -> _Shortlist:
        """Holds one chunk of histories at a time, so its memory does not grow with the shop."""
        total, last_id = 0, ""
        best: list[tuple[tuple[float, float], str]] = []
        while ids := await self._pool.run(self._database.customers, last_id, _CHUNK_SIZE, timeout=_READ_SECONDS):
            found = [(member.priority, member.customer_id) async for member in self._members(query, ids)]
            total += len(found)
            best = nlargest(_SHORTLIST_SIZE, best + found, key=itemgetter(0))
            last_id = ids[-1]
        return _Shortlist(total, [customer_id for _, customer_id in best])

    async def _members(self, query: AudienceQuery, customer_ids: Sequence[str]) -> AsyncIterator[Member]:
        at, offset = to_engine_time(query.at, self._shop_state.shop.zone)

        def member_of(predictor: Predictor, customer_id: str, history: bytes) -> Member | None:
            return Audience(predictor, query, at, offset, self._shop_state.experiment).member(customer_id, history)

        # This reads past the cache, which would otherwise fill up with customers who are not shopping.
        histories = await self._pool.run(self._database.owned_histories, customer_ids, timeout=_READ_SECONDS)
        yield_at = time.monotonic() + TIME_SLICE_SECONDS
        for customer_id, history in zip(customer_ids, histories, strict=True):
            is_merged = history.owner != customer_id
            if not is_merged and (member := await self._recommender.predict(member_of, customer_id, history.packed)):
                yield member
            if time.monotonic() > yield_at:
                await asyncio.sleep(0)
                yield_at = time.monotonic() + TIME_SLICE_SECONDS
