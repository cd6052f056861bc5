"""Where an export gets its baskets: from a running service, or from the model, here or on a Dask cluster."""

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
from buyagain.inference.predictor import Json, PredictionRequest, Predictor
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.settings import Settings
from buyagain.store.database import Database
from buyagain.store.opening import Address, close_kept_databases, database_at
from buyagain_training.distributed import open_cluster
from buyagain_training.runtime.parallel import cores, processes
from buyagain_training.runtime.progress import note

if TYPE_CHECKING:
    from buyagain.client import Client

Chunk = TypeVar("Chunk")
Piece = TypeVar("Piece")

_WORTH_A_PROCESS = 15_000  # baskets


class Origin(NamedTuple):
    url: str | None
    scheduler: str | None
    ensemble: bool


class Source(Protocol):
    def baskets(self, requests: list[PredictionRequest], options: BasketOptions) -> list[Json]: ...

    def kaggle_rows(self, requests: list[PredictionRequest]) -> str: ...


class Pieces(Protocol):
    def __call__(self, work: Callable[[Source, Chunk], Piece], chunks: Iterable[Chunk]) -> Iterable[Piece]:
        """In order."""


@contextmanager
def open_pieces(settings: Settings, database: Database, origin: Origin, baskets: int) -> Iterator[Pieces]:
    each: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
    with ExitStack() as stack:
        if origin.url:
            from buyagain.client import Client

            roles = settings.roles()
            key = min(roles, key=roles.__getitem__, default=None)  # a read key, if any
            remote = _Remote(stack.enter_context(Client(origin.url, key, timeout=60)))
            yield lambda work, chunks: map(partial(work, remote), chunks)
            return
        registry = ModelRegistry(settings.models_dir)
        job = _Job(Address.of(database), (registry.folder / registry.active()).absolute(), origin.ensemble)
        if origin.scheduler:
            cluster = stack.enter_context(open_cluster(origin.scheduler))
            if any(worker["nthreads"] > 1 for worker in cluster.workers().values()):
                note("An export uses one thread a worker, so `dask worker --nworkers N --nthreads 1` is faster.")
            each = cluster.map
        else:  # the ensemble has threads of its own
            count = 1 if origin.ensemble else min(cores(), baskets // _WORTH_A_PROCESS)
            each = stack.enter_context(processes(count)) if count > 1 else map
        stack.callback(close_kept_databases)
        yield lambda work, chunks: each(partial(job.run, work), chunks)


@dataclass(frozen=True)
class _Job:
    """All that another process needs. It names a version, so a model that is activated meanwhile does not get in."""

    address: Address
    bundle: Path
    ensemble: bool
    name: str = field(default_factory=secrets.token_hex)  # so that a worker keeps nothing from an earlier export

    def run(self, work: Callable[[Source, Chunk], Piece], chunk: Chunk) -> Piece:
        with _one_at_a_time:
            return work(_source_for(self), chunk)


_one_at_a_time = Lock()  # a Dask worker's threads share the predictor


@lru_cache(maxsize=1)
def _source_for(job: _Job) -> Source:
    start_without_blas()
    if not job.bundle.parent.is_dir():
        raise InputError(f"every worker needs the models folder at the same path, and one has no {job.bundle.parent}")
    return _InProcess(database_at(job.address), read_bundle(job.bundle), job.ensemble)


class _Remote:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def baskets(self, requests: list[PredictionRequest], options: BasketOptions) -> list[Json]:
        given = options.model_dump(include=set(BasketOptions.model_fields))
        baskets = self._client.next_baskets(map(_request, requests), **given)
        if any(basket.degraded for basket in baskets):
            raise UnavailableError("the service has lost its database, so its answers may be stale")
        return [basket.model_dump() for basket in baskets]

    def kaggle_rows(self, requests: list[PredictionRequest]) -> str:
        return self._client.kaggle_file(map(_request, requests)).removeprefix(kaggle_csv.HEADER)


def _request(request: PredictionRequest) -> BasketRequest:
    return BasketRequest(user_id=request.user_id, order_id=request.order_id, at=request.at)


class _InProcess:
    def __init__(self, database: Database, bundle: Bundle, ensemble: bool) -> None:
        self._database, self._catalogue_version = database, -1
        self._predictor, self._ensemble = Predictor(bundle, Catalogue(), None), None
        if ensemble:
            from buyagain_training.models.ensemble.teacher import Ensemble

            self._ensemble = Ensemble.load(bundle)

    def baskets(self, requests: list[PredictionRequest], options: BasketOptions) -> list[Json]:
        predictor, histories = self._predictor, self._database.histories([one.user_id for one in requests])
        # After the histories, so that the catalogue covers them while orders go on arriving.
        shop = self._database.shop()
        predictor.follow(shop.zone, self._database.products(self._catalogue_version))
        self._catalogue_version = shop.catalogue_version
        rankings = self._ensemble.answer(predictor, requests, histories) if self._ensemble else repeat(None)
        return list(map(predictor.next_basket, requests, histories, repeat(options), rankings))

    def kaggle_rows(self, requests: list[PredictionRequest]) -> str:
        return kaggle_csv.rows(self.baskets(requests, BasketOptions(none=True)))
