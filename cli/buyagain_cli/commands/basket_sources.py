"""The sources of an export's baskets: a running service, or the model itself, locally or on a Dask cluster."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import repeat
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from buyagain import kaggle_csv
from buyagain.bundle.contents import Bundle
from buyagain.bundle.registry import ModelRegistry
from buyagain.bundle.storage import read_bundle
from buyagain.engine.kernel import start_without_blas
from buyagain.errors import InputError, UnavailableError
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.experiments import for_group
from buyagain.inference.predictor import Json, PredictionRequest, Predictor
from buyagain.inference.silence import read_silence
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.settings import Settings
from buyagain.store.database import Database
from buyagain.store.experiments import Experiment, running_experiment
from buyagain.store.opening import Address, close_worker_databases, database_at
from buyagain_training.distributed import open_cluster
from buyagain_training.runtime.parallel import cores, processes
from buyagain_training.runtime.progress import note

if TYPE_CHECKING:
    from buyagain.client import Client

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_MIN_BASKETS_PER_PROCESS = 15_000  # An export starts at most one process for every so many baskets.


class Origin(NamedTuple):
    """The options that say where an export's predictions come from."""

    url: str | None
    scheduler: str | None
    ensemble: bool


class BasketSource(Protocol):
    def baskets(self, requests: list[PredictionRequest], options: BasketOptions) -> list[Json]: ...

    def kaggle_rows(self, requests: list[PredictionRequest]) -> str: ...


class ChunkMapper(Protocol):
    def __call__(self, function: Callable[[BasketSource, Chunk], Result], chunks: Iterable[Chunk]) -> Iterable[Result]:
        """Calls `function(source, chunk)` for each chunk, perhaps in other processes. The results keep their order."""


@contextmanager
def open_chunk_mapper(
    settings: Settings, database: Database, origin: Origin, basket_count: int
) -> Iterator[ChunkMapper]:
    parallel_map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
    with ExitStack() as stack:
        if origin.url:
            from buyagain.client import Client

            roles = settings.roles()
            # Prefer a read key to a write key: "read" sorts before "write".
            api_key = min(roles, key=roles.__getitem__, default=None)
            client = stack.enter_context(Client(origin.url, api_key, timeout=60))
            source = _ServiceSource(client)
            yield lambda function, chunks: map(partial(function, source), chunks)
            return
        registry = ModelRegistry(settings.models_dir)
        bundle_path = (registry.folder / registry.active()).absolute()
        job = _Job(Address.of(database), bundle_path, origin.ensemble)
        if origin.scheduler:
            cluster = stack.enter_context(open_cluster(origin.scheduler))
            if any(worker["nthreads"] > 1 for worker in cluster.workers().values()):
                note("An export uses one thread a worker, so `dask worker --nworkers N --nthreads 1` is faster.")
            parallel_map = cluster.map
        else:
            # The ensemble already uses several threads, so it stays in this process.
            process_count = 1 if origin.ensemble else min(cores(), basket_count // _MIN_BASKETS_PER_PROCESS)
            parallel_map = stack.enter_context(processes(process_count)) if process_count > 1 else map
        stack.callback(close_worker_databases)
        yield lambda function, chunks: parallel_map(partial(job.run, function), chunks)


@dataclass(frozen=True)
class _Job:
    """All that another process needs to predict. It names one bundle, so activating another does not affect it."""

    address: Address
    bundle_path: Path
    ensemble: bool
    # This makes each job unique, so that a worker does not reuse the source that it cached for an earlier export.
    nonce: str = field(default_factory=secrets.token_hex)

    def run(self, function: Callable[[BasketSource, Chunk], Result], chunk: Chunk) -> Result:
        with _predictor_lock:
            return function(_source_for(self), chunk)


_predictor_lock = Lock()  # A Dask worker's threads share one predictor.


@lru_cache(maxsize=1)
def _source_for(job: _Job) -> BasketSource:
    start_without_blas()
    models_folder = job.bundle_path.parent
    if not models_folder.is_dir():
        raise InputError(f"every worker needs the models folder at the same path, and one has no {models_folder}")
    return _ModelSource(database_at(job.address), read_bundle(job.bundle_path), job.ensemble)


class _ServiceSource:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def baskets(self, requests: list[PredictionRequest], options: BasketOptions) -> list[Json]:
        # `options` may be a subclass with more fields, which the batch route does not take.
        option_values = options.model_dump(include=set(BasketOptions.model_fields), exclude_defaults=True)
        baskets = self._client.next_baskets(map(_as_basket_request, requests), **option_values)
        if any(basket.degraded for basket in baskets):
            raise UnavailableError("the service has lost its database, so its answers may be stale")
        return [basket.model_dump() for basket in baskets]

    def kaggle_rows(self, requests: list[PredictionRequest]) -> str:
        return self._client.kaggle_file(map(_as_basket_request, requests)).removeprefix(kaggle_csv.HEADER)


def _as_basket_request(request: PredictionRequest) -> BasketRequest:
    return BasketRequest(user_id=request.user_id, order_id=request.order_id, at=request.at)


class _ModelSource:
    def __init__(self, database: Database, bundle: Bundle, ensemble: bool) -> None:
        self._database = database
        self._catalogue_version = -1  # The first chunk loads the whole catalogue.
        self._predictor = Predictor(bundle, Catalogue(), None, read_silence(database))
        self._ensemble = None
        if ensemble:
            from buyagain_training.models.ensemble.teacher import Ensemble

            self._ensemble = Ensemble.load(bundle)

    def baskets(self, requests: list[PredictionRequest], options: BasketOptions) -> list[Json]:
        return self._baskets(requests, options, running_experiment(self._database))

    def _baskets(
        self, requests: list[PredictionRequest], options: BasketOptions, experiment: Experiment | None
    ) -> list[Json]:
        predictor = self._predictor
        owned = self._database.owned_histories([request.user_id for request in requests])
        histories = [history.packed for history in owned]
        # Orders may still be arriving, so read the catalogue after the histories. It then has all their products.
        shop = self._database.shop()
        predictor.apply_changes(shop.zone, self._database.products(self._catalogue_version))
        self._catalogue_version = shop.catalogue_version
        rankings = self._ensemble.answer(predictor, requests, histories) if self._ensemble else repeat(None)
        return [
            for_group(Predictor.next_basket, experiment, history)(predictor, request, history.packed, options, ranking)
            for request, history, ranking in zip(requests, owned, rankings, strict=False)
        ]

    def kaggle_rows(self, requests: list[PredictionRequest]) -> str:
        # The file is for scoring the model and reaches no customer, so nobody is held back.
        return kaggle_csv.rows(self._baskets(requests, BasketOptions(none=True), experiment=None))
