"""Watches the model registry. A newly activated model is loaded and warmed up while the old one keeps serving."""

import logging
import time

from buyagain.bundle.contents import Bundle
from buyagain.bundle.last_training import read_last_training
from buyagain.bundle.registry import ModelRegistry
from buyagain.errors import BundleError
from buyagain.inference.predictor import Predictor
from buyagain_service import metrics
from buyagain_service.shop_state import ShopState
from buyagain_service.threads import ThreadPool

log = logging.getLogger(__name__)

# A bundle that fails to load is tried again, because it may still be being copied to a shared folder.
_RETRY_SECONDS = 5.0


def load_initial_bundle(registry: ModelRegistry) -> Bundle:
    """Loads the active bundle. If it is damaged, falls back to the last good one, as running workers do."""
    return registry.latest_loadable(registry.activated()) or registry.load_active()


def log_served_model(predictor: Predictor) -> None:
    rule = predictor.bundle.manifest.rule
    log.info("Serving model %s%s", predictor.version, f", with baskets by the rule {rule!r}" if rule else "")


class ModelMonitor:
    def __init__(self, registry: ModelRegistry, shop_state: ShopState) -> None:
        self._registry = registry
        self._shop_state = shop_state
        self._pool = ThreadPool(1)
        self._served_version = shop_state.predictor.bundle.name
        self._failed_version = ""
        self._retry_at = 0.0
        self._read_training_state()

    async def check(self) -> None:
        """Switches to the active model if it is not the one being served."""
        await self._pool.run(self._read_training_state, timeout=60)
        activated = await self._pool.run(self._registry.activated, timeout=60)
        version = activated[-1] if activated else self._served_version
        if version == self._served_version:
            return
        if version == self._failed_version and time.monotonic() < self._retry_at:
            return
        try:
            predictor = await self._pool.run(self._load, version, timeout=600)
        except BundleError as error:
            if version != self._failed_version:
                metrics.refused_models.inc()
                log.error("Model %s goes on: %s", self._served_version, error)
            self._failed_version = version
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return
        predictor.sync_catalogue()  # The catalogue may have changed while the model was loading.
        predictor.set_silence(self._shop_state.predictor.silence)
        self._shop_state.predictor = predictor
        self._served_version = version
        self._failed_version = ""
        log_served_model(predictor)

    def _read_training_state(self) -> None:
        """It is for the metrics, which are rendered on the event loop and must not wait for a shared folder."""
        self.last_training = read_last_training(self._registry.folder)
        self.rolled_back = self._registry.is_rolled_back()

    def _load(self, version: str) -> Predictor:
        return self._shop_state.warm_predictor(self._registry.load(version))
