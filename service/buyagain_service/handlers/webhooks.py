"""Checks a webhook's signature, reads its event and stores it."""

import asyncio
import base64
import hmac
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError
from starlette.exceptions import HTTPException

from buyagain.errors import BusyError, InputError, NotFoundError, UnavailableError
from buyagain.platforms import shopify, woocommerce
from buyagain.platforms.events import Change, Event, Notice, Platform
from buyagain.schemas import describe_validation_error
from buyagain.settings import Settings
from buyagain.store.live import Writer
from buyagain.store.platforms.writer import Applied, apply_event
from buyagain_service import metrics
from buyagain_service.handlers.orders import OrderService
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
_WRITE_SECONDS = 4


class _Sender(NamedTuple):
    readers: Mapping[str, Callable[[bytes], Event]]  # By topic.
    patience: float  # For how many seconds a write is tried again, which leaves the last try time to end.


# Shopify waits 5 s, and sends the event again later. WooCommerce waits 60 s, and never does.
_SENDERS: dict[Platform, _Sender] = {
    "shopify": _Sender(shopify.READERS, patience=2.5),
    "woocommerce": _Sender(woocommerce.READERS, patience=50),
}


class WebhookService:
    def __init__(
        self, settings: Settings, writer: Writer, orders: OrderService, shop_state: ShopState, write_pool: ThreadPool
    ) -> None:
        self._shop_state = shop_state
        self._writer = writer
        self._orders = orders
        self._write_pool = write_pool
        self._parse_pool = ThreadPool(1)
        # Events are stored one at a time. They wait here, and not in the threads that the API's writes need too.
        self._turn = asyncio.Lock()
        secrets = {
            "shopify": [settings.shopify_secret, settings.shopify_notifications_secret],
            "woocommerce": [settings.woocommerce_secret],
        }
        self._secrets = {platform: [one.encode() for one in given if one] for platform, given in secrets.items()}

    def check_is_on(self, platform: Platform) -> None:
        if not self._secrets[platform]:
            raise NotFoundError(f"this webhook is off. Set BUYAGAIN_{platform.upper()}_SECRET to turn it on.")

    async def receive(self, platform: Platform, topic: str, signature: str, body: bytes) -> str:
        """Returns what became of the event, once that is durable."""
        if platform == "woocommerce" and woocommerce.is_ping(body):
            return "ignored"
        readers = _SENDERS[platform].readers
        status = "refused"
        try:
            self._check_signature(platform, signature, body)
            if not topic:
                raise InputError("the request has no header with its topic")
            # Any other answer to an unknown topic would count as a failure, and get the webhook turned off.
            status = await self._handle(platform, topic, body) if topic in readers else "ignored"
        except UnavailableError:
            status = "failed"
            raise
        finally:
            metrics.webhook_events.labels(platform, topic if topic in readers else "other", status).inc()
        return status

    def _check_signature(self, platform: Platform, signature: str, body: bytes) -> None:
        expected = (base64.b64encode(hmac.digest(secret, body, "sha256")) for secret in self._secrets[platform])
        if not any(hmac.compare_digest(one, signature.encode()) for one in expected):
            raise HTTPException(401, f"the signature does not match the body and BUYAGAIN_{platform.upper()}_SECRET")

    async def _handle(self, platform: Platform, topic: str, body: bytes) -> str:
        try:
            event = await self._parse_pool.run(_SENDERS[platform].readers[topic], body, timeout=_WRITE_SECONDS)
        except ValidationError as error:
            reason = describe_validation_error(error.errors())
            log.warning("The payload of a %s event could not be read. %s", topic, reason)
            raise InputError(reason) from None
        if isinstance(event, Notice):
            log.warning("%s", event.text)
            return "logged"
        applied = await self._store(platform, event)
        await self._orders.after_write(applied.epoch)
        # This worker shows a changed product at once. The event is stored, so a failure here is none of its own.
        with suppress(UnavailableError):
            await self._shop_state.refresh_for_request()
        if applied.sale:
            await self._orders.note_purchase(applied.sale, is_edit=False)
        return applied.status

    async def _store(self, platform: Platform, event: Change) -> Applied:
        """An event is safe to repeat, so this outlasts an import or a short outage."""
        deadline = time.monotonic() + _SENDERS[platform].patience
        while True:
            try:
                return await self._try_to_store(platform, event, deadline)
            except UnavailableError:
                if time.monotonic() + _RETRY_SECONDS >= deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _try_to_store(self, platform: Platform, event: Change, deadline: float) -> Applied:
        async with self._turn:
            if time.monotonic() > deadline + _WRITE_SECONDS:
                raise BusyError("too many events are waiting to be stored")
            return await self._write_pool.run(apply_event, self._writer, platform, event, timeout=_WRITE_SECONDS)
