"""Where an export gets its baskets: from a running service, or from the model in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import NamedTuple, Protocol

from buyagain import kaggle_csv
from buyagain.bundle.shelf import Shelf
from buyagain.catalogue import Catalogue
from buyagain.client import Client
from buyagain.errors import UnavailableError
from buyagain.predictor import Json, Predictor, Question
from buyagain.schemas import BasketOptions, BasketRequest
from buyagain.settings import Settings
from buyagain.store.database import Database


class Origin(NamedTuple):
    url: str | None
    ensemble: bool


class Source(Protocol):
    def baskets(self, requests: list[BasketRequest], options: BasketOptions) -> list[Json]: ...

    def kaggle_rows(self, requests: list[BasketRequest]) -> str: ...


@contextmanager
def open_source(settings: Settings, database: Database, origin: Origin) -> Iterator[Source]:
    if origin.url is None:
        yield _InProcess(database, Shelf(settings.models_dir), origin.ensemble)
        return
    roles = settings.roles()
    with Client(
        origin.url, min(roles, key=roles.__getitem__, default=None), timeout=60
    ) as client:  # a read key, if any
        yield _Remote(client)


class _Remote:
    def __init__(self, client: Client) -> None:
        self._client = client

    def baskets(self, requests: list[BasketRequest], options: BasketOptions) -> list[Json]:
        baskets = self._client.next_baskets(requests, **options.model_dump(include=set(BasketOptions.model_fields)))
        if any(basket.degraded for basket in baskets):
            raise UnavailableError("the service has lost its database, so its answers may be stale")
        return [basket.model_dump() for basket in baskets]

    def kaggle_rows(self, requests: list[BasketRequest]) -> str:
        return self._client.kaggle_file(requests).removeprefix(kaggle_csv.HEADER)


class _InProcess:
    def __init__(self, database: Database, shelf: Shelf, ensemble: bool) -> None:
        self._database, self._catalogue_version = database, -1
        self._predictor = Predictor(shelf.load_active(), Catalogue(), database.shop().zone)
        self._ensemble = None
        if ensemble:
            from buyagain_training.ensemble import Ensemble

            self._ensemble = Ensemble.load(self._predictor.bundle)

    def baskets(self, requests: list[BasketRequest], options: BasketOptions) -> list[Json]:
        histories = self._database.histories([request.user_id for request in requests])
        # After the histories, so that the catalogue covers them while orders go on arriving.
        version = self._database.shop().catalogue_version
        self._predictor.catalogue.update(self._database.products(self._catalogue_version))
        self._predictor.catch_up()
        self._catalogue_version = version
        questions = list(map(Question.of, requests))
        rankings = self._ensemble.answer(self._predictor, questions, histories) if self._ensemble else repeat(None)
        return list(map(self._predictor.next_basket, questions, histories, repeat(options), rankings))

    def kaggle_rows(self, requests: list[BasketRequest]) -> str:
        return kaggle_csv.rows(self.baskets(requests, BasketOptions(none=True)))
