"""Follows the models folder. A new bundle is checked and warmed beside the old one, then takes its place."""

import logging
import time

from buyagain.bundle.contents import Bundle
from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import BundleError
from buyagain.inference.predictor import Predictor
from buyagain_service import metrics
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import Threads

log = logging.getLogger(__name__)

_RETRY = 5.0  # seconds; a bundle that was refused may still be on its way to a shared folder


def first_bundle(registry: ModelRegistry) -> Bundle:
    """The active one or, if that is damaged, the one that running workers will have kept."""
    return registry.latest_loadable(registry.activated()) or registry.load_active()


def announce(predictor: Predictor) -> None:
    rule = predictor.bundle.manifest.rule
    log.info("Serving model %s%s", predictor.version, f", with baskets by the rule {rule!r}" if rule else "")


class ModelMonitor:
    def __init__(self, registry: ModelRegistry, shop_state: ShopState) -> None:
        self._registry, self._shop_state, self._threads = registry, shop_state, Threads(1)
        self._loaded = shop_state.predictor.bundle.name
        self._refused, self._retry_at = "", 0.0

    async def check(self) -> None:
        activated = await self._threads.run(self._registry.activated, timeout=60)
        wanted = activated[-1] if activated else self._loaded
        if wanted == self._loaded or (wanted == self._refused and time.monotonic() < self._retry_at):
            return
        try:
            predictor = await self._threads.run(
                lambda: self._shop_state.warm_predictor(self._registry.load(wanted)), timeout=600
            )
        except BundleError as error:
            if wanted != self._refused:
                metrics.refused_models.inc()
                log.error("Model %s goes on: %s", self._loaded, error)
            self._refused, self._retry_at = wanted, time.monotonic() + _RETRY
            return
        predictor.catch_up()
        self._shop_state.predictor, self._loaded, self._refused = predictor, wanted, ""
        announce(predictor)
